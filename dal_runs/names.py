"""A method's name, which the terminal, the tables and the figures share, and the method's baseline."""

from __future__ import annotations

from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

import dal
from dal_runs.settings import OF_THE_METHOD, RunSettings, traits

CEILING = "all labels"  # stands in the place of an acquisition, for a model trained on the whole pool
STRATEGY = ("loop", "posterior")  # with the acquisition, these are what the thesis compares
Pairs = tuple[tuple[str, str], ...]


class Method(NamedTuple):
    """An acquisition, and the settings that set it apart."""

    acq: str
    settings: Pairs = ()
    usual: Pairs = ()  # settings at the preset's value: they are in its name, but ask nothing of a baseline

    @staticmethod
    def of(acq: str, /, **settings: object) -> Method:
        pairs = [(dal.printable(name), dal.printable(str(value))) for name, value in settings.items()]
        return Method(dal.printable(acq), tuple(sorted(pairs)))

    def __str__(self) -> str:
        """As in `bald, ceal, query=10 on mine.py:fit`."""
        values = dict(self.settings + self.usual)
        learner = values.pop("learner", None)
        words = [self.acq, *(values.pop(name) for name in STRATEGY if name in values)]
        for name in ("preset", *OF_THE_METHOD, *values):
            if name in values:
                words.append(f"{name}={values.pop(name)}")
        return ", ".join(words) + (f" on {learner}" if learner else "")

    def get(self, name: str) -> str | None:
        return dict(self.settings).get(name)

    def given(self, **settings: object) -> Method:
        return Method.of(self.acq, **dict(self.settings) | settings)._replace(usual=self.usual)

    def only(self, names: Container[str]) -> Method:
        return Method(self.acq, tuple(pair for pair in self.settings if pair[0] in names))


def named(s: RunSettings, settings: dal.Values) -> Method:
    """The run's acquisition and learner, with these of its settings."""
    acq = Path(s.acq).name
    if s.all_labels:
        acq = CEILING
    elif s.find:
        acq = f"find {s.find}"
    learner = {} if s.learner == "lstm" else {"learner": Path(s.learner).name}
    return Method.of(acq, **settings | learner)


def method_name(s: RunSettings) -> str:
    """The name of a run among the others of its command."""
    return str(named(s, traits(s)))


def baseline_of(method: Method, against: Method, methods: Iterable[Method]) -> Method | None:
    """The method of `against` that shares most of this one's settings, and has no others.

    It may be another learner's only if the method's learner has no run of `against`, even with older code.
    """
    least = set(against.settings)
    most = least | set(method.settings)
    runs = [m for m in methods if m != method and m.acq == against.acq and least <= set(m.settings)]
    alike = [m for m in runs if m.get("learner") == method.get("learner")]
    fits = [m for m in alike or runs if set(m.settings) <= most]
    return max(fits, key=lambda m: len(m.settings), default=None)


def title(s: RunSettings) -> str:
    return "demo (synthetic)" if s.dataset == "demo" else Path(s.dataset).name
