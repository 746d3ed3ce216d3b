"""Functions of dal 0.3.1 that today's code has no use for, for programs that call them."""

from __future__ import annotations

import dal
from dal_runs.search import search_name
from dal_runs.settings import FLAGS, choices_of


def kind(name: str) -> type:
    return dal.value_type(FLAGS[name])


def help_text(name: str) -> str:
    return dal.flag_help(FLAGS[name], choices_of(name))


def search_key(given: dal.Values, seed: int) -> str:
    """The hash that ends the name of a search's folder."""
    return search_name({name: given[name] for name in given.keys() - {"jobs"}}, seed)[-8:]
