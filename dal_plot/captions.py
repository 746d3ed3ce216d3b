"""The titles of panels, and what their reader is told about the runs."""

import itertools
import math
import textwrap
from collections import defaultdict

from dal_plot.points import ANY, CEILING, Key, Point, preset_of
from dal_runs.settings import RunSettings, unlike_preset

AUROCS = dict(wrong="wrong over right", foreign="{} over familiar", hard="wrong over {}")


def title(key: Key) -> str:
    dataset = "demo (synthetic)" if key.dataset == "demo" else key.dataset
    return f"{dataset}, {key.preset} preset"


def remarks(key: Key, points: list[Point]) -> str:
    """What a panel's reader should know: how all its runs differ from the preset, and if CEAL did nothing."""
    points = [point for point in points if point.key == key and point.recipe.acq != CEILING]
    values = defaultdict(set)
    recipes = {point.recipe for point in points}
    for recipe, name in itertools.product(recipes, RunSettings.flags()):
        if recipe.get(name) != ANY:
            values[name].add(recipe.get(name))
    usual = preset_of(key)
    shared = {name: value for name, (value, *others) in values.items() if value and not others}
    lines = unlike_preset(shared, usual)
    last = max((point.labels for point in points), default=math.inf)
    end = usual.init + usual.rounds * usual.query
    if last < end:
        lines.append(f"up to {last:,} labels (preset: {end:,})")
    given = [point.metrics["pseudo_labels"] for point in points if "pseudo_labels" in point.metrics]
    if given and not any(given):
        lines.append("CEAL gave no pseudo-label")
    return textwrap.fill("; ".join(line.replace(" ", "\xa0") for line in lines), 72)


def metric_label(key: Key, metric: str) -> str:
    """The metric's name, after its split if it is measured on held-out texts."""
    kind, _, corpus = metric.partition(":")
    if kind in AUROCS:
        return f"AUROC: {AUROCS[kind].format(corpus)}"
    held_out = kind in ("accuracy", "calibration", "macro_f1", "majority", "recall")
    return f"{key.split} {metric}" if held_out else metric
