"""Names the methods, and groups their points into panels: the curves that are shown together."""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import dal
from dal import note
from dal_plot.points import ANY, RANDOM, Key, Point, is_held_out, preset_of, title
from dal_plot.stored_runs import StoredRun
from dal_runs.names import CEILING, STRATEGY, Method, baseline_of
from dal_runs.settings import OF_THE_METHOD

ALWAYS_NAMED = {*STRATEGY, "learner", "find"}


class Reading(NamedTuple):
    """One metric of a point."""

    value: float
    tested: float | None  # how many texts it was measured on, if any
    point: Point


Names = dict[tuple[Key, Method], Method]  # for each recipe, the shorter form that tables and legends show
Curves = dict[int, dict[int, Reading]]  # by seed, then by number of labels
Panel = dict[Method, Curves]  # the curves that are drawn together


def scope_of(name: str, recipe: Method) -> object:
    """Two recipes are compared on the setting `name` only if this is equal for both.

    A digest of code is bound to differ between runs of different functions, and one of the corpus between
    runs that cut it into other words. They say nothing there.
    """
    own_acq = recipe.acq if ":" in recipe.acq else None
    code = own_acq, recipe.get("learner")
    corpus = recipe.get("max_words"), recipe.get("tokeniser")
    return {"scores": recipe.acq, "code": code, "corpus": corpus}.get(name)


def short_name(key: Key, recipe: Method, group: set[Method]) -> Method:
    """The recipe without the settings on which its whole group agrees.

    As in the terminal, a preset's value is named too if the same strategy has a run with another.
    """

    def varies(name: str) -> bool:
        peers = [other for other in group if scope_of(name, other) == scope_of(name, recipe)]
        values = {other.get(name) for other in peers} - {ANY}
        return recipe.get(name) != ANY and len(values) > 1

    short = recipe.only(ALWAYS_NAMED | {name for name, _ in recipe.settings if varies(name)})
    variants = [other for other in group if other.only(ALWAYS_NAMED) == recipe.only(ALWAYS_NAMED)]
    changed = {name for other in variants for name, value in other.settings if value != ANY}
    unchanged = [name for name in OF_THE_METHOD if name in changed and recipe.get(name) is None]
    usual = {name: str(getattr(preset_of(key, recipe), name)) for name in unchanged}
    return short._replace(usual=tuple(pair for pair in usual.items() if pair[1]))


def names_of(things: Iterable[Point | StoredRun]) -> Names:
    """Each recipe's short name within its panel. Models trained on all labels are a group apart."""
    groups = defaultdict(set)
    for thing in things:
        groups[thing.key, thing.recipe.acq == CEILING].add(thing.recipe)
    return {(key, one): short_name(key, one, group) for (key, _), group in groups.items() for one in group}


def panels_of(points: list[Point], names: Names, metric: str) -> dict[Key, Panel]:
    """The metric's curves, with random's first in each panel."""

    def order(point: Point) -> tuple[Key, bool, Method, int]:
        return point.key, point.recipe.acq != "random", names[point.key, point.recipe], point.seed

    panels: dict[Key, Panel] = defaultdict(dict)
    for point in sorted(points, key=order):
        if metric in point.metrics:
            curves = panels[point.key].setdefault(names[point.key, point.recipe], {})
            tested = point.metrics.get("tested") if is_held_out(metric) else None
            reading = Reading(point.metrics[metric], tested, point)
            curves.setdefault(point.seed, {}).setdefault(point.labels, reading)
    return panels


def note_left_out(points: list[Point], metric: str) -> None:
    """Name the runs whose points are not in the panels, and say why."""
    names = names_of(points)
    panels = panels_of(points, names, metric)
    reasons = defaultdict(set)
    for key, recipe, seed, labels, metrics in points:
        method = names[key, recipe]
        curve = panels.get(key, {}).get(method, {}).get(seed)
        if curve is None:
            reasons[f"{title(key)}, {method}: no {metric} was recorded"].add(seed)
        elif metric in metrics and metrics[metric] != curve[labels].value:
            reasons[f"{title(key)}, {method}: a second result for the same number of labels"].add(seed)
    for reason, seeds in reasons.items():
        note(f"Left out of {reason} (seed {', '.join(map(str, sorted(seeds)))})")


def join_presets(panels: dict[Key, Panel]) -> dict[Key, Panel]:
    """One panel for all the presets of a corpus."""
    joined: dict[Key, Panel] = defaultdict(dict)
    for key, panel in panels.items():
        presets = [other.preset for other in panels if other._replace(preset=key.preset) == key]
        preset = {"preset": key.preset} if len(presets) > 1 else {}
        shared = joined[key._replace(preset=" or ".join(presets))]
        shared |= {m.given(**preset): curves for m, curves in panel.items()}
    return joined


def readings_of(curves: Curves) -> list[Reading]:
    return [reading for curve in curves.values() for reading in curve.values()]


def shown(method: Method, args: argparse.Namespace) -> str:
    """The method's name, or the one that --show gives it."""
    return next((names[-1] for names in args.show if names[0] == str(method)), str(method))


def without_ceiling(panel: Panel) -> Panel:
    return {method: curves for method, curves in panel.items() if method.acq != CEILING}


def find_method(name: str | None, methods: Iterable[Method]) -> Method:
    """The method that --against names. An acquisition alone stands for it with each method's settings."""
    if name is None:
        return RANDOM
    known = {str(m): m for method in methods if method.acq != CEILING for m in (method, Method(method.acq))}
    dal.require(name in known, f"--against {name} is none of {'; '.join(sorted(known))}: give one")
    return known[name]


def chosen_panels(points: list[Point], metric: str, args: argparse.Namespace) -> dict[Key, Panel]:
    """The metric's panels, with all methods, or with those that --show names and their baselines."""
    panels = panels_of(points, names_of(points), metric)
    panels = join_presets(panels) if args.together else panels
    if not args.show:
        return panels
    known = sorted({str(method) for panel in panels.values() for method in panel})
    chosen: dict[Key, Panel] = defaultdict(dict)
    for (name, *labels), (key, panel) in itertools.product(args.show, panels.items()):
        dal.require(len(labels) < 2 and not {*labels} & {*known}, "give each method a --show of its own")
        dal.require(name in known, f"--show {name} is none of {'; '.join(known)}: give one, in quotes")
        chosen[key] |= {method: curves for method, curves in panel.items() if str(method) == name}
    against = find_method(args.against, itertools.chain(*panels.values()))
    for key, panel in chosen.items():
        baselines = [baseline_of(method, against, panels[key]) for method in panel]
        panel |= {method: panels[key][method] for method in baselines if method}
    return {key: panel for key, panel in chosen.items() if panel}
