"""What is plotted: a point for each round of each run."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import dal
from dal_runs.names import Method
from dal_runs.settings import RunSettings, configure

ANY = "*"  # the value of a setting that is unknown, or has no bearing on the run
RANDOM = Method("random")
SOFTMAX, CEAL = Method.of("entropy", posterior="softmax"), Method.of("bald", loop="ceal")
HELD_OUT = ("accuracy", "lstm_accuracy", "calibration", "macro_f1", "majority", "recall")


class Key(NamedTuple):
    """What the runs in one panel of a figure, or in one table, have in common."""

    dataset: str
    preset: str
    split: str


class Point(NamedTuple):
    """A round of a run, and a line of curves.csv."""

    key: Key
    recipe: Method  # with all its departures from the preset, and digests of its data and code
    seed: int
    labels: int  # or, under --by, that setting's value
    metrics: dict[str, float]


def title(key: Key) -> str:
    dataset = "demo (synthetic)" if key.dataset == "demo" else key.dataset
    return f"{dataset}, {key.preset} preset"


def flattened(values: dict[str, Any]) -> dict[str, Any]:
    """The members of a group are named as in `recall:positive`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat |= {f"{name}:{part}": member for part, member in flattened(value).items()}
        else:
            flat[name] = value
    return flat


def metrics_of(row: dict[str, Any]) -> dict[str, float]:
    """A row's numbers."""
    flat = flattened({name: value for name, value in row.items() if name not in ("round", "labels")})
    numbers = {name: value for name, value in flat.items() if type(value) in (int, float)}
    return {dal.printable(name): value for name, value in numbers.items() if math.isfinite(value)}


def is_held_out(metric: str) -> bool:
    """Whether the metric is measured on the tested texts."""
    return metric.partition(":")[0] in HELD_OUT


def preset_of(key: Key, method: Method = RANDOM, command: str = "simulate") -> RunSettings:
    """The settings that a recipe departs from: the preset's, and what `cover` or a posterior implies."""
    given = dict(dataset=key.dataset, preset=key.preset if key.preset in dal.PRESETS else "thesis")
    given["acq"] = "cover" if method.acq == "cover" else "random"
    if (posterior := method.get("posterior")) and posterior in dal.CHOICES["posterior"]:
        given["posterior"] = posterior
    return replace(configure(command, **given), posterior=RunSettings.posterior)


def value_of(key: Key, recipe: Method, name: str) -> str:
    """A run's value of a setting, or ANY."""
    return recipe.get(name) or str(getattr(preset_of(key, recipe), name))
