"""What is plotted: a point for each round of each run."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any, NamedTuple

import dal
from dal_runs.settings import RunSettings, configure

CEILING = "all labels"  # stands in the place of an acquisition, for a model trained on the whole pool
ANY = "*"  # the value of a setting that is unknown, or has no bearing on the run
STRATEGY = {"loop", "posterior"}  # with the acquisition, these are what the thesis compares
ALWAYS_NAMED = STRATEGY | {"learner", "encoder", "find"}


class Method(NamedTuple):
    """An acquisition, and settings that differ from the preset's. With all of them it is called a recipe."""

    acq: str
    settings: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def of(acq: str, /, **settings: object) -> Method:
        pairs = [(dal.printable(name), dal.printable(str(value))) for name, value in settings.items()]
        return Method(dal.printable(acq), tuple(sorted(pairs)))

    def __str__(self) -> str:
        return " ".join([self.acq, *(f"{name}={value}" for name, value in self.settings)])

    def get(self, name: str) -> str | None:
        return dict(self.settings).get(name)

    def given(self, **settings: object) -> Method:
        return Method.of(self.acq, **dict(self.settings) | settings)

    def only(self, names: Container[str]) -> Method:
        return Method(self.acq, tuple(pair for pair in self.settings if pair[0] in names))


class Key(NamedTuple):
    """What the runs in one panel of a figure, or in one table, have in common."""

    dataset: str
    preset: str
    split: str


class Point(NamedTuple):
    """A round of a run, and a line of curves.csv."""

    key: Key
    recipe: Method
    seed: int
    labels: int  # or, under --by, that setting's value
    metrics: dict[str, float]


RANDOM = Method("random")
CEAL = Method.of("bald", loop="ceal")


def metrics_of(row: dict[str, Any]) -> dict[str, float]:
    """A row's numbers. Those of a group are named as in `recall:positive`."""
    flat = {name: value for name, value in row.items() if name not in ("round", "labels")}
    for name, group in row.items():
        if isinstance(group, dict):
            flat |= {f"{name}:{part}": value for part, value in group.items()}
    numbers = {name: value for name, value in flat.items() if type(value) in (int, float)}
    return {dal.printable(name): value for name, value in numbers.items() if math.isfinite(value)}


def preset_of(key: Key) -> RunSettings:
    return configure(dataset=key.dataset, preset=key.preset if key.preset in dal.PRESETS else "thesis")
