"""What the reader of a figure or a table is told: what was measured, and what each method was given."""

import argparse
import itertools
import math
from collections import defaultdict
from dataclasses import replace

from dal_plot.panels import Panel, readings_of, shown
from dal_plot.points import ANY, Key, Point, is_held_out, preset_of, value_of
from dal_runs.names import CEILING, Method
from dal_runs.settings import RunSettings, unlike_preset

AUROCS = dict(wrong="wrong over right", foreign="{} over familiar", hard="wrong over {}")
Remarks = dict[Key, list[str]]


def remarks(key: Key, points: list[Point]) -> list[str]:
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
    return lines


def remarks_of(points: list[Point]) -> Remarks:
    return {key: remarks(key, points) for key in {point.key for point in points}}


def remarks_on(panel: Panel, about: Remarks) -> list[str]:
    """The remarks on a panel's runs. Where it joins several presets, each remark names its own."""
    keys = sorted({reading.point.key for curves in panel.values() for reading in readings_of(curves)})
    if len(keys) == 1:
        return about[keys[0]]
    return [f"under {key.preset}, {line}" for key in keys for line in about[key]]


def aids_of(key: Key, recipe: Method) -> tuple[bool, bool]:
    """Whether the run had covering, and whether it had the warm-up."""
    scores = replace(preset_of(key), acq=recipe.acq).scores_each
    if not scores or recipe.acq == CEILING or recipe.acq.startswith("find ") or recipe.get("find"):
        return False, False
    shortlist, warm_up, init = (value_of(key, recipe, name) for name in ("shortlist", "warm_up", "init"))
    warms_up = warm_up != ANY and (init == ANY or int(init) < int(warm_up))
    return shortlist not in (ANY, "1"), shortlist != "1" and warms_up


def aids(panel: Panel, args: argparse.Namespace) -> list[str]:
    """Sentences on what the methods were given beside their scores."""
    covering, warm_up = [], []
    for method, curves in panel.items():
        runs = {(reading.point.key, reading.point.recipe) for reading in readings_of(curves)}
        covers, warms_up = map(any, zip(*(aids_of(*run) for run in runs), strict=True))
        if covers:
            covering.append(shown(method, args))
        if warms_up:
            warm_up.append(shown(method, args))
    sentences = []
    if covering:
        what = "Covering, which takes varied texts from a shortlist of the best-scored"
        sentences.append(f"{what}, was given to: {'; '.join(covering)}.")
    if warm_up:
        what = "The warm-up, in which covering alone chooses the first texts"
        sentences.append(f"{what}, was given to: {'; '.join(warm_up)}.")
    if sentences:
        sentences.append("A gain over random includes this; one over cover, which has no score, does not.")
    return sentences


def conditions(panel: Panel, about: Remarks, args: argparse.Namespace) -> list[str]:
    """Sentences for a table's caption: its tested texts, its runs' shared settings, and their aids."""
    sentences = []
    sizes = {reading.tested for curves in panel.values() for reading in readings_of(curves)}
    counts = [f"{size:,.0f}" for size in sorted(filter(None, sizes))]
    if len(counts) == 1:
        sentences.append(f"Every round was tested on {counts[0]} texts.")
    elif counts:
        sentences.append(f"Rounds were tested on {' or '.join(counts)} texts.")
        sentences.append("A gain compares only rounds that were tested on the same.")
    if shared := remarks_on(panel, about):
        sentences.append(f"In these runs: {'; '.join(shared)}.")
    return sentences + aids(panel, args)


def metric_label(key: Key, metric: str) -> str:
    """The metric's name, after its split if it is measured on held-out texts."""
    kind, _, corpus = metric.partition(":")
    if kind in AUROCS:
        return f"AUROC: {AUROCS[kind].format(corpus)}"
    return f"{key.split} {metric}" if is_held_out(metric) else metric
