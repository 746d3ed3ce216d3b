"""Means over seeds and over curves, and gains. A budget is a number of labels."""

import json
from collections import defaultdict
from typing import Any

import numpy as np

import dal
from dal_plot.panels import Curves, Panel
from dal_plot.points import ANY, Key, Point, title, value_of
from dal_runs.names import CEILING, Method, baseline_of

Series = dict[int, list[float]]  # by number of labels, the values of the seeds


def by_labels(curves: Curves) -> Series:
    """For each budget, the values of the seeds that have reached it."""
    budgets = sorted({labels for curve in curves.values() for labels in curve})
    return {n: [curve[n].value for curve in curves.values() if n in curve] for n in budgets}


def differences(curves: Curves, baseline: Curves) -> Curves:
    """The curves minus the baseline's, wherever both have the same seed, budget and tested texts."""
    by_seed: Curves = defaultdict(dict)
    for seed, curve in curves.items():
        for n, reading in curve.items():
            other = baseline.get(seed, {}).get(n)
            if other and other.tested == reading.tested:
                by_seed[seed][n] = reading._replace(value=reading.value - other.value)
    return dict(by_seed)


def gains(panel: Panel, method: Method, against: Method) -> Curves:
    """The method's curves minus its baseline's; empty if it has no baseline."""
    baseline = baseline_of(method, against, panel)
    if baseline is None or method.acq == CEILING:
        return {}
    return differences(panel[method], panel[baseline])


def common_budgets(curves: Curves) -> list[int]:
    return [n for n, values in by_labels(curves).items() if len(values) == len(curves)]


def curve_means(curves: Curves) -> list[float]:
    """Each seed's mean over the budgets that all seeds have reached."""
    common = common_budgets(curves)
    return [float(np.mean([curve[n].value for n in common])) for curve in curves.values() if common]


def by_setting(points: list[Point], name: str) -> list[Point]:
    """A point for each run, at its value of the setting: its means over the budgets that its panel shares.

    A run that the setting cannot affect has a point at every value.
    """
    panels: dict[Key, dict[tuple[Method, int], Any]] = defaultdict(lambda: defaultdict(dict))
    for key, recipe, seed, labels, metrics in points:
        if recipe.acq != CEILING:
            panels[key][recipe, seed][labels] = metrics
    means = []
    for key, runs in panels.items():
        budgets = set.intersection(*map(set, runs.values()))
        enough = len(budgets) >= min(2, max(map(len, runs.values())))
        dal.require(
            enough, f"the runs of {title(key)} share too few numbers of labels: give them more rounds"
        )
        values = {recipe: value_of(key, recipe, name) for recipe, _ in runs}
        numbers = {recipe: json.loads(value) for recipe, value in values.items() if value != ANY}
        for (recipe, seed), curve in runs.items():
            recorded = set.intersection(*(set(curve[n]) for n in budgets))
            metrics = {metric: float(np.mean([curve[n][metric] for n in budgets])) for metric in recorded}
            places = [numbers[recipe]] if recipe in numbers else set(numbers.values())
            means += [Point(key, recipe.given(**{name: ANY}), seed, x, metrics) for x in places]
    dal.require(means, f"{name} has no effect on these runs: give --by another setting")
    return means
