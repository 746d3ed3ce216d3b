"""Turn run folders and benchmark results into figures and tables. It is four programs:

    1 Curves       python plot.py runs                  learning curves and gains; also from a curves.csv
    2 Selection    (the same command)                   the kind of text that each method asked for
    3 Uncertainty  python plot.py runs --uncertainty    how well it flags wrong predictions and foreign texts
    4 Benchmarks   python plot.py A.json B.json         one or more results of `bench.py --json`

Tables are printed as Markdown. Runs that have not finished are drawn as far as they have come.
"""

from __future__ import annotations

import argparse
import csv
import itertools
import json
import math
import re
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator
from matplotlib.transforms import offset_copy

import dal
from dal import note
from dal_runs import uncertainty
from dal_runs.data import load_corpus
from dal_runs.folders import read_config, read_rows
from dal_runs.gains import deviation, format_gain, format_mean, half_interval
from dal_runs.settings import OF_THE_METHOD, RunSettings, configure, departures, unlike_preset, without_effect
from dal_text import disk
from dal_text.tables import comma_separated, escape_latex, escape_markdown, latex, markdown

# ==== What the programs share ===============================================================================

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#7b3294", "#56b4e9", "#8c510a", "#b2182b"]
DASHES = ["-", "--", ":", "-."]
LOOK: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
LOOK["pdf.fonttype"] = 42


class Captioned(NamedTuple):
    name: str  # of its file, without the suffix
    heading: str
    rows: list[list[str]]  # the header first
    caption: str


def as_markdown(table: Captioned) -> str:
    heading, caption = map(escape_markdown, (table.heading, table.caption))
    return f"### {heading}\n\n{markdown(table.rows)}\n{caption}\n"


def as_csv(table: Captioned) -> str:
    return "\ufeff" + comma_separated(table.rows)  # the mark tells Excel that it is UTF-8


def as_latex(table: Captioned) -> str:
    caption = escape_latex(f"{table.heading}. {table.caption}")
    return f"\\begin{{table}}\n\\centering\n\\caption{{{caption}}}\n{latex(table.rows)}\\end{{table}}\n"


TABLE_FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_latex}


def output_path(folder: Path, name: str, suffix: str) -> Path:
    """Characters that a file's name may not hold on some system become underscores."""
    name = re.sub(r'[<>:"/\\|?*\ufffd]', "_", name)
    return folder / f"{name}.{suffix}"


def show_table(table: Captioned, args: argparse.Namespace) -> None:
    """Print the table, and write it in each format that --tables names."""
    print(as_markdown(table))
    for suffix in args.tables:
        disk.write(output_path(args.out, table.name, suffix), TABLE_FORMATS[suffix](table))


def save(figure: Figure, name: str, args: argparse.Namespace) -> None:
    for suffix in ["png", "pdf"] if args.pdf else ["png"]:
        with disk.replacing(output_path(args.out, name, suffix)) as file:
            figure.savefig(file, format=suffix, dpi=150)


# ==== Program 1. Curves =====================================================================================

CEILING = "all labels"  # stands in the place of an acquisition, for a model trained on the whole pool
ANY = "*"  # the value of a setting that is unknown, or has no bearing on the run
STRATEGY = {"loop", "posterior"}  # with the acquisition, these are what the thesis compares
ALWAYS_NAMED = STRATEGY | {"learner", "encoder", "find"}
LOWER_IS_BETTER = ("calibration", "changed", "seconds:")
AUROCS = dict(wrong="wrong over right", foreign="{} over familiar", hard="wrong over {}")
BUDGETS = {"imdb": [225, 1225], "subj": [210, 1010], "trec": [210, 1010]}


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


class StoredRun(NamedTuple):
    key: Key
    recipe: Method
    settings: RunSettings
    corpus: str  # a digest
    rows: list[dict[str, Any]]
    folder: Path


Names = dict[tuple[Key, Method], Method]  # for each recipe, the shorter form that tables and legends show
Curves = dict[int, dict[int, float]]  # by seed, then by number of labels
Panel = dict[Method, Curves]  # the curves that are drawn together
Series = dict[int, list[float]]  # by number of labels, the values of the seeds
Style = dict[str, Any]

RANDOM = Method("random")
CEAL = Method.of("bald", loop="ceal")
# The three runs that Moura (2018) published: their mean over the rounds within 25 labels. On IMDB they end at
# about 1,204 labels, which stands for 1,225.
AUTHOR = {
    "imdb": {
        RANDOM: {225: 0.541, 725: 0.588, 1225: 0.643},
        Method("bald"): {225: 0.557, 725: 0.636, 1225: 0.674},
        Method("entropy"): {225: 0.540, 725: 0.595, 1225: 0.640},
        Method("variation-ratio"): {225: 0.541, 725: 0.601, 1225: 0.638},
        Method.of("entropy", posterior="softmax"): {225: 0.559, 725: 0.612, 1225: 0.649},
        CEAL: {225: 0.552, 725: 0.657, 1225: 0.698},
        Method(CEILING): {22500: 0.889},
    },
    "subj": {
        RANDOM: {210: 0.780, 510: 0.811, 1010: 0.829},
        Method("bald"): {210: 0.797, 510: 0.827, 1010: 0.848},
        Method("entropy"): {210: 0.809, 510: 0.832, 1010: 0.850},
        Method("variation-ratio"): {210: 0.794, 510: 0.825, 1010: 0.841},
        Method.of("entropy", posterior="softmax"): {210: 0.821, 510: 0.824, 1010: 0.841},
        CEAL: {210: 0.789, 510: 0.816, 1010: 0.843},
        Method(CEILING): {8100: 0.885},
    },
}


# ---- Reading run folders


def departures_from_preset(s: RunSettings) -> dict[str, Any]:
    """The settings that would change the run's rows if they were put back to the preset's."""
    preset = s.preset if s.preset in dal.PRESETS else "thesis"
    acq = "cover" if s.acq == "cover" else "random"  # cover implies a shortlist
    usual = configure("train" if s.all_labels else "simulate", dataset=s.dataset, preset=preset, acq=acq)
    usual = replace(usual, preset=s.preset, acq=s.acq, seed=s.seed, race=usual.race and s.learner == "lstm")
    usual = replace(usual, takes_context=s.takes_context)
    own = departures(s)
    names = [name for name, back in usual.plain().items() if departures(replace(s, **{name: back})) != own]
    if s.vectors != usual.vectors:  # dal tells these by a digest that it does not store
        names.append("vectors")
    return {name: own.get(name, getattr(s, name)) for name in names}


def recipe_of(s: RunSettings, config: dict[str, Any]) -> Method:
    """The run's acquisition, its departures from the preset, and short digests of its data and code."""
    unknown = config.keys() - s.plain().keys() - {"format", "versions", "hardware"}
    settings = departures_from_preset(s) | {name: config[name] for name in unknown}
    settings |= dict.fromkeys(without_effect(s), ANY)
    if settings.get("posterior") == ANY:
        del settings["posterior"]
    settings |= dict(corpus=config["corpus"][:6], scores=config.get("scores", "")[:6] or ANY)
    versions = config["versions"]
    settings["source"] = versions["source"][:6] if "source" in versions else versions["dal"]
    if s.code:
        settings["code"] = s.code[:6]
    if s.learner != "lstm":
        settings["learner"] = Path(s.learner).name
    if s.all_labels:
        return Method.of(CEILING, **settings)
    if s.acq == "random" and s.rounds == 0:  # a random start set of any size is a point of random's curve
        settings |= dict(init=ANY, query=ANY, precision=ANY)
    return Method.of(Path(s.acq).name, **settings)


def read_runs(folders: list[Path]) -> list[StoredRun]:
    """Every run under the folders, except the trials of a search. None of the user's code is run."""
    runs = []
    for folder in sorted({log.resolve().parent for top in folders for log in top.rglob("rounds.jsonl")}):
        config = read_config(folder)
        rows = read_rows(folder)
        with dal.read_errors(folder, "restore it, or leave it out"):
            s = RunSettings.restore(config)
            key = Key(*map(dal.printable, (Path(s.dataset).name, s.preset, s.split)))
            intact = [type(row["labels"]) is int and type(row["queried"]) is list for row in rows]
            dal.require(all(intact), "a round is damaged")
            trial = s.all_labels and s.split == "validation" and not all(row["queried"] for row in rows)
            if not trial:
                runs.append(StoredRun(key, recipe_of(s, config), s, config["corpus"], rows, folder))
    return runs


def metrics_of(row: dict[str, Any]) -> dict[str, float]:
    """A row's numbers. Those of a group are named as in `recall:positive`."""
    flat = {name: value for name, value in row.items() if name not in ("round", "labels")}
    for name, group in row.items():
        if isinstance(group, dict):
            flat |= {f"{name}:{part}": value for part, value in group.items()}
    numbers = {name: value for name, value in flat.items() if type(value) in (int, float)}
    return {dal.printable(name): value for name, value in numbers.items() if math.isfinite(value)}


# ---- Writing and reading curves.csv

COLUMNS = [*Key._fields, "method", "seed", "labels"]  # then the metrics, and the recipe as JSON


def write_table(path: Path, points: list[Point], names: Names) -> None:
    recorded = sorted({name for point in points for name in point.metrics})
    metrics = list(dict.fromkeys(["accuracy", "calibration", *recorded]))
    lines: list[list[Any]] = [[*COLUMNS, *metrics, "recipe"]]
    for key, recipe, seed, labels, values in points:
        stored = json.dumps({"acq": recipe.acq} | dict(recipe.settings))
        lines.append([*key, str(names[key, recipe]), seed, labels, *map(values.get, metrics), stored])
    cells = [["" if cell is None else str(cell) for cell in line] for line in lines]
    disk.write(path, comma_separated(cells))


def point_from(line: dict[str, str]) -> Point:
    dal.require(line.keys() >= {*COLUMNS}, f"it lacks one of the columns {', '.join(COLUMNS)}")
    if "recipe" in line:
        settings = json.loads(line["recipe"])
        acq = settings.pop("acq")
    else:  # dal 0.2 stored only the name
        acq, *pairs = re.split(r" (\w+)=", line["method"])
        settings = dict(zip(pairs[::2], pairs[1::2], strict=True))
    key = Key(line["dataset"], line["preset"], line["split"])
    numbers = {name: float(line[name]) for name in line.keys() - {*COLUMNS, "recipe"} if name and line[name]}
    return Point(key, Method.of(acq, **settings), int(line["seed"]), int(line["labels"]), metrics_of(numbers))


def read_table(path: Path) -> list[Point]:
    with dal.read_errors(path, "give run folders, a curves.csv, or bench.py's JSON"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = [line for line in csv.reader(file) if any(line)]
        guard = re.compile(r"^'(?='*\s*[=+\-@])")  # the apostrophe that `as_text` puts before a formula
        header, *rows = [[dal.printable(guard.sub("", cell)) for cell in line] for line in lines]
        return [point_from(dict(zip(header, row, strict=True))) for row in rows]


# ---- Methods and panels


def scope_of(name: str, recipe: Method) -> object:
    """Two recipes are compared on the setting `name` only if this is equal for both.

    A digest of code is bound to differ between runs of different functions, and says nothing there.
    """
    own_acq = recipe.acq if ":" in recipe.acq else None
    return {"scores": recipe.acq, "code": (own_acq, recipe.get("learner"))}.get(name)


def short_name(recipe: Method, group: set[Method]) -> Method:
    """The recipe without the settings on which its whole group agrees."""

    def varies(name: str) -> bool:
        peers = [other for other in group if scope_of(name, other) == scope_of(name, recipe)]
        values = {other.get(name) for other in peers} - {ANY}
        return recipe.get(name) != ANY and len(values) > 1

    return recipe.only(ALWAYS_NAMED | {name for name, _ in recipe.settings if varies(name)})


def names_of(things: Iterable[Point | StoredRun]) -> Names:
    """Each recipe's short name within its panel. Models trained on all labels are a group apart."""
    groups = defaultdict(set)
    for thing in things:
        groups[thing.key, thing.recipe.acq == CEILING].add(thing.recipe)
    return {(key, one): short_name(one, group) for (key, _), group in groups.items() for one in group}


def panels_of(points: list[Point], names: Names, metric: str) -> dict[Key, Panel]:
    """The metric's curves, with random's first in each panel."""

    def order(point: Point) -> tuple[Key, bool, Method, int]:
        return point.key, point.recipe.acq != "random", names[point.key, point.recipe], point.seed

    panels: dict[Key, Panel] = defaultdict(dict)
    for point in sorted(points, key=order):
        if metric in point.metrics:
            curves = panels[point.key].setdefault(names[point.key, point.recipe], {})
            curves.setdefault(point.seed, {}).setdefault(point.labels, point.metrics[metric])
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
        elif metric in metrics and metrics[metric] != curve[labels]:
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


def baseline_of(panel: Panel, method: Method, against: Method) -> Method | None:
    """The run of `against` that shares most of the method's settings, and has no others.

    It may be another learner's only if the method's learner has no run of `against`, even with older code.
    """
    least = set(against.settings)
    most = least | set(method.settings)
    runs = [m for m in panel if m != method and m.acq == against.acq and least <= set(m.settings)]
    alike = [m for m in runs if m.get("learner") == method.get("learner")]
    fits = [m for m in alike or runs if set(m.settings) <= most]
    return max(fits, key=lambda m: len(m.settings), default=None)


# ---- Means and gains. A budget is a number of labels


def by_labels(curves: Curves) -> Series:
    """For each budget, the values of the seeds that have reached it."""
    budgets = sorted({labels for curve in curves.values() for labels in curve})
    return {n: [curve[n] for curve in curves.values() if n in curve] for n in budgets}


def differences(curves: Curves, baseline: Curves) -> Curves:
    """The curves minus the baseline's, wherever both have the same seed and budget."""
    by_seed = {}
    for seed, curve in curves.items():
        other = baseline.get(seed, {})
        if budgets := sorted(curve.keys() & other.keys()):
            by_seed[seed] = {n: curve[n] - other[n] for n in budgets}
    return by_seed


def gains(panel: Panel, method: Method, against: Method) -> Curves:
    """The method's curves minus its baseline's; empty if it has no baseline."""
    baseline = baseline_of(panel, method, against)
    if baseline is None or method.acq == CEILING:
        return {}
    return differences(panel[method], panel[baseline])


def common_budgets(curves: Curves) -> list[int]:
    return [n for n, values in by_labels(curves).items() if len(values) == len(curves)]


def curve_means(curves: Curves) -> list[float]:
    """Each seed's mean over the budgets that all seeds have reached."""
    common = common_budgets(curves)
    return [float(np.mean([curve[n] for n in common])) for curve in curves.values() if common]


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
        values = {recipe: recipe.get(name) or getattr(preset_of(key), name) for recipe, _ in runs}
        numbers = {recipe: json.loads(str(value)) for recipe, value in values.items() if value != ANY}
        for (recipe, seed), curve in runs.items():
            recorded = set.intersection(*(set(curve[n]) for n in budgets))
            metrics = {metric: float(np.mean([curve[n][metric] for n in budgets])) for metric in recorded}
            places = [numbers[recipe]] if recipe in numbers else set(numbers.values())
            means += [Point(key, recipe.given(**{name: ANY}), seed, x, metrics) for x in places]
    dal.require(means, f"{name} has no effect on these runs: give --by another setting")
    return means


# ---- The figure


def title(key: Key) -> str:
    dataset = "demo (synthetic)" if key.dataset == "demo" else key.dataset
    return f"{dataset}, {key.preset} preset"


def preset_of(key: Key) -> RunSettings:
    return configure(dataset=key.dataset, preset=key.preset if key.preset in dal.PRESETS else "thesis")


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


def shown(method: Method, args: argparse.Namespace) -> str:
    """The method's name, or the one that --show gives it."""
    return next((names[-1] for names in args.show if names[0] == str(method)), str(method))


def styles(methods: Iterable[Method]) -> dict[Method, Style]:
    """A colour for each strategy and a dash for each variant of it; a colour each if the dashes run out."""
    variant = {m: tuple(pair for pair in m.settings if pair[0] not in STRATEGY) for m in methods}
    variants = sorted(set(variant.values()), key=lambda settings: (len(settings), settings))
    enough_dashes = len(variants) <= len(DASHES)
    family = {m: m.only(STRATEGY) if enough_dashes else m for m in variant}
    palette = zip(itertools.cycle("s^vPX*<>"), itertools.cycle(COLOURS))
    looks = dict(zip(sorted(set(family.values()) - {RANDOM}), palette, strict=False))
    looks[RANDOM] = ("o", "#666666")
    style = {}
    for method in variant:
        marker, colour = looks[family[method]]
        dash = DASHES[variants.index(variant[method])] if enough_dashes else "-"
        style[method] = dict(marker=marker, color=colour, linestyle=dash)
    return style


def shift_of(n: int, methods: int) -> float:
    """The sideways shift of method n's error bars, in points. It is 0 where a few bands are clearer."""
    return 2.5 * (n - methods / 2 + 0.25) if methods > 3 else 0


def draw_band(
    axes: Axes, series: Series, half_width: Callable[..., float], style: Style, label: str, shift: float = 0
) -> None:
    """Draw the mean at each budget, and `half_width` above and below it.

    That is a band or, with a `shift` in points to keep them clear of other methods', a few bars.
    """
    x = list(series)
    mean = np.array([np.mean(values) for values in series.values()])
    half = np.array([half_width(values) for values in series.values()])
    every = max(1, len(x) // 10)
    axes.plot(x, mean, label=label, markersize=4, markevery=every, linewidth=1.3, **style)
    if shift or len(x) == 1:
        bars = axes.vlines(x[::every], (mean - half)[::every], (mean + half)[::every], style["color"])
        bars.set(
            transform=offset_copy(axes.transData, axes.get_figure(True), shift, units="points"), alpha=0.45
        )
    else:
        axes.fill_between(x, mean - half, mean + half, color=style["color"], alpha=0.14, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def legend_below(axes: Axes, lines: Iterable[Any]) -> None:
    axes.legend(
        handles=list(lines), loc="upper left", bbox_to_anchor=(0, 0), borderaxespad=0, fontsize="small",
        frameon=False, handlelength=3, borderpad=0, title="\n\n",  # the empty title clears the axis's labels
    )  # fmt: skip


def draw_author(axes: Axes, key: Key, panel: Panel, style: dict[Method, Style]) -> None:
    """Draw those of the thesis's means that are in view, for the strategies that the panel has too."""
    (left, right), (low, high) = axes.get_xlim(), axes.get_ylim()
    axes.set(xlim=(left, right), ylim=(low, high))
    for strategy, means in AUTHOR.get(key.dataset, {}).items():
        ours = [style[m]["color"] for m in without_ceiling(panel) if m.only(STRATEGY) == strategy]
        for x, y in means.items():
            if ours and left <= x <= right and low <= y <= high:
                axes.scatter(
                    x, y, color=ours[0], marker="D", edgecolor="black", s=24, zorder=3, clip_on=False
                )
    if key.dataset in AUTHOR:
        axes.plot([], "D", color="white", markeredgecolor="black", label="Moura 2018 (n = 3), where in view")


def in_view(curves: Curves, args: argparse.Namespace) -> Series:
    """The budgets within --xlim, so that the others do not stretch the vertical axis."""
    left, right = args.xlim or (-math.inf, math.inf)
    return {n: values for n, values in by_labels(curves).items() if left <= n <= right}


def draw_panel(
    column: list[Axes], panel: Panel, style: dict[Method, Style], against: Method, args: argparse.Namespace
) -> None:
    """The curves in the first axes, and their gains in the second."""
    ceiling_dashes = itertools.cycle(DASHES[1:])
    for n, (method, curves) in enumerate(panel.items()):
        label = f"{shown(method, args)} (n = {len(curves)})"
        if method.acq == CEILING:
            level = float(np.mean([curve[max(curve)] for curve in curves.values()]))
            column[0].axhline(level, color="black", linestyle=next(ceiling_dashes), lw=1, label=label)
            continue
        shift = shift_of(n, len(without_ceiling(panel)))
        draw_band(column[0], in_view(curves, args), deviation, style[method], label, shift)
        if gain := in_view(gains(panel, method, against), args):
            draw_band(column[1], gain, half_interval, style[method], label, shift)
    if args.by:
        values = sorted({x for curves in panel.values() for x in in_view(curves, args)})
        column[0].set_xscale("log" if values and 0 < 10 * values[0] <= values[-1] else "linear")
        column[0].set_xticks(values, map(str, values))
        column[0].minorticks_off()
    column[0].set(xlim=args.xlim, ylim=args.ylim)


def draw_curves(
    panels: dict[Key, Panel], about: dict[Key, str], against: Method, args: argparse.Namespace
) -> Figure:
    """A column for each panel: its curves above, and their gains below. `about` has their `remarks`."""
    has_gains = any(gains(panel, method, against) for panel in panels.values() for method in panel)
    style = styles(method for panel in panels.values() for method in panel if method.acq != CEILING)
    figure = Figure(layout="constrained")
    figure.suptitle(dal.printable(args.title))
    grid = figure.subplots(2 if has_gains else 1, len(panels), squeeze=False, sharex="col")
    for column, (key, panel) in zip(grid.T, panels.items(), strict=True):
        draw_panel(column, panel, style, against, args)
        if args.author and key.split == "test":
            draw_author(column[0], key, panel, style)
        column[0].set_title("\n".join(filter(None, [title(key), about.get(key)])), fontsize="medium")
        mean = ", over the curve" if args.by in OF_THE_METHOD else ""
        column[0].set_ylabel(f"{metric_label(key, args.metric)}{mean}\n± s.d. over n seeds")
        column[-1].set_xlabel(args.by or "labels")
        legend_below(column[-1], column[0].lines)
        if has_gains:
            column[1].axhline(0, color="#666666", linewidth=1)
            column[1].set_ylabel(f"gain over {shown(against, args)}\nwith its 95% interval")
    labels = [[str(line.get_label()) for line in axes.lines] for axes in grid[0]]
    width = sum(max(5.5, 1.5 + 0.07 * max(map(len, column))) for column in labels)
    height = (6.2 if has_gains else 3.6) + 0.18 * max(map(len, labels))
    figure.set_size_inches(max(7, width), height)
    return figure


# ---- The tables

SPREADS = "± is the standard deviation over seeds. A gain is paired by seed, with its 95% interval."
SPREADS += " Of several baselines, it is over the one that has the method's settings."


def budget_count(curves: Curves) -> str:
    count = len(common_budgets(curves))
    return "1 budget" if count == 1 else f"{count} budgets"


def gain_cell(panel: Panel, method: Method, against: Method) -> str:
    """The mean gain over the curve. It names the baseline unless that is `against` itself."""
    means = curve_means(gains(panel, method, against))
    baseline = baseline_of(panel, method, against)
    if not means or baseline is None:
        return ""
    if method.get("learner") and not baseline.get("learner"):
        return f"{format_gain(means)} over {baseline} with the default learner"
    if baseline != against:
        return f"{format_gain(means)} over {baseline}"
    return format_gain(means)


def budget_cells(key: Key, method: Method, curves: Curves, metric: str) -> dict[int, str]:
    """The mean at each budget, with the thesis's figure where it has one."""
    cells = {n: format_mean(values, 3) for n, values in by_labels(curves).items()}
    if key.split == "test" and metric == "accuracy":
        thesis = AUTHOR.get(key.dataset, {}).get(method.only(STRATEGY), {})
        for n in cells.keys() & thesis.keys():
            cells[n] += f" (thesis {thesis[n]:.3f})"
    return cells


def labels_to_reach(target: float, curves: Curves, lower_is_better: bool) -> str:
    for n, values in by_labels(curves).items():
        mean = np.mean(values)
        if mean <= target if lower_is_better else mean >= target:
            return f"{n:,}"
    return "not reached"


def without_ceiling(panel: Panel) -> Panel:
    return {method: curves for method, curves in panel.items() if method.acq != CEILING}


def table_heading(key: Key, metric: str) -> str:
    heading = f"{title(key)}, {metric_label(key, metric)}"
    return f"{heading} (lower is better)" if metric.startswith(LOWER_IS_BETTER) else heading


def methods_table(
    key: Key, panel: Panel, calibration: Panel, against: Method, args: argparse.Namespace
) -> Captioned:
    """A row for each method. The last point of `against` gives the default budget and target."""
    active = without_ceiling(panel)
    reference = min(active or panel, key=lambda method: (method != against, method.acq != against.acq))
    last, last_values = max(by_labels(panel[reference]).items())
    reached = {labels for curves in active.values() for labels in by_labels(curves)}
    budgets = args.budgets or sorted(reached & {*BUDGETS.get(key.dataset, []), last})
    lower_is_better = args.metric.startswith(LOWER_IS_BETTER)
    target = args.target
    if target is None:
        towards_worse = math.ceil if lower_is_better else math.floor  # so that the reference reaches it
        target = towards_worse(1000 * np.mean(last_values)) / 1000
    uneven = len({tuple(common_budgets(curves)) for curves in active.values()}) > 1

    header = ["method", "seeds", *(f"at {n:,}" for n in budgets), "over the curve"]
    header += [f"gain over {shown(against, args)}", f"labels to reach {target:.3f}", "calibration error"]
    rows = [header]
    for method, curves in panel.items():
        at = budget_cells(key, method, curves, args.metric)
        if method in active:
            name = shown(method, args)
            overall = format_mean(curve_means(curves), 3)
            if uneven:
                overall += f" ({budget_count(curves)})"
            cost = labels_to_reach(target, curves, lower_is_better)
            cells = [overall, gain_cell(panel, method, against), cost]
        else:
            name = f"{shown(method, args)} ({max(at):,}): {at[max(at)]}"
            cells = ["", "", ""]
        errors = calibration.get(method, {})
        error = format_mean([curve[max(curve)] for seed, curve in errors.items() if seed in curves], 3)
        rows.append([name, str(len(curves)), *(at.get(n, "") for n in budgets), *cells, error])
    return Captioned("-".join(["methods", *key, args.metric]), table_heading(key, args.metric), rows, SPREADS)


def pairs_table(key: Key, panel: Panel, args: argparse.Namespace) -> Captioned | None:
    """The gain of every method over every other; None if no two share a seed and a budget."""
    active = without_ceiling(panel)
    pairs = {(a, b): differences(active[a], active[b]) for a, b in itertools.permutations(active, 2)}
    pairs = {pair: curves for pair, curves in pairs.items() if common_budgets(curves)}
    if not pairs:
        return None
    uneven = len({tuple(common_budgets(curves)) for curves in [*pairs.values(), *active.values()]}) > 1
    cells = {pair: format_gain(curve_means(curves)) for pair, curves in pairs.items()}
    if uneven:
        cells = {pair: f"{cell} on {budget_count(pairs[pair])}" for pair, cell in cells.items()}
    rows = [["gain of", *(f"over {shown(other, args)}" for other in active)]]
    for method in active:
        rows.append([shown(method, args), *(cells.get((method, other), "") for other in active)])
    caption = "The row's method minus the column's, over the curve and paired by seed. "
    caption += "The 95% intervals in brackets are not widened for the number of pairs."
    heading = f"{table_heading(key, args.metric)}: all pairs"
    return Captioned("-".join(["pairs", *key, args.metric]), heading, rows, caption)


def setting_table(key: Key, panel: Panel, against: Method, args: argparse.Namespace) -> Captioned:
    """A row for each method and value of the setting that --by names."""
    rows = [["method", args.by, "seeds", "over the curve", f"gain over {shown(against, args)}"]]
    for method, curves in panel.items():
        gain = {x: format_gain(values) for x, values in by_labels(gains(panel, method, against)).items()}
        for x, values in by_labels(curves).items():
            cells = [str(x), str(len(values)), format_mean(values, 3), gain.get(x, "")]
            rows.append([shown(method, args), *cells])
    caption = f"Means over the numbers of labels that all these runs have. {SPREADS}"
    return Captioned("-".join([args.by, *key, args.metric]), table_heading(key, args.metric), rows, caption)


def find_method(name: str | None, methods: Iterable[Method]) -> Method:
    """The method that --against names. An acquisition alone stands for it with each method's settings."""
    if name is None:
        return RANDOM
    known = {str(m): m for method in methods if method.acq != CEILING for m in (method, Method(method.acq))}
    dal.require(name in known, f"--against {name} is none of {', '.join(sorted(known))}: give one")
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
        dal.require(name in known, f"--show {name} is none of {', '.join(known)}: give one, in quotes")
        chosen[key] |= {method: curves for method, curves in panel.items() if str(method) == name}
    against = find_method(args.against, itertools.chain(*panels.values()))
    for key, panel in chosen.items():
        baselines = [baseline_of(panels[key], method, against) for method in panel]
        panel |= {method: panels[key][method] for method in baselines if method}
    return {key: panel for key, panel in chosen.items() if panel}


def show_curves(points: list[Point], args: argparse.Namespace) -> None:
    metrics = {name for point in points for name in point.metrics}
    listed = ", ".join(sorted(metrics, key=lambda name: (":" in name, name)))
    dal.require(args.metric in metrics, f"no run recorded --metric {args.metric}: give one of {listed}")
    about = {key: remarks(key, points) for key in {point.key for point in points}}
    note_left_out(points, args.metric)
    points = by_setting(points, args.by) if args.by else points
    panels = chosen_panels(points, args.metric, args)
    calibrations = panels_of(points, names_of(points), "calibration")
    calibrations = join_presets(calibrations) if args.together else calibrations
    against = find_method(args.against, [*names_of(points).values(), *itertools.chain(*panels.values())])

    name = "-".join(filter(None, ["curves", args.metric != "accuracy" and args.metric, args.by]))
    save(draw_curves(panels, about, against, args), name, args)
    for key, panel in panels.items():
        if args.by:
            show_table(setting_table(key, panel, against, args), args)
            continue
        show_table(methods_table(key, panel, calibrations.get(key, {}), against, args), args)
        if pairs := pairs_table(key, panel, args):
            show_table(pairs, args)


# ==== Program 2. Selection: what each method asked for (§6.1.3) =============================================


def draw_selection(key: Key, runs: dict[Method, list[StoredRun]], corpus: dal.Corpus) -> Figure:
    """The length, rare words, wrong predictions and classes of the queried texts, beside the pool's."""
    texts = corpus.texts()
    pool = corpus.splits["pool"]
    size = len(corpus.vocabulary)
    rare_V = dal.word_counts(texts[pool], size).indices()[1].bincount(minlength=size) < 5

    def length(row: dal.Row) -> float:
        return float(texts.lengths_N[row["queried"]].float().mean())

    def rare_share(row: dal.Row) -> float:
        counts_NV = dal.word_counts(texts[row["queried"]], size)
        counts, words = counts_NV.values(), counts_NV.indices()[1]
        return float(counts[rare_V[words]].sum() / counts.sum())

    def wrong_share(row: dal.Row) -> float:
        pairs = zip(row["queried"], row.get("predicted", []), strict=False)
        wrong = [corpus.labels[at] != predicted for at, predicted in pairs if predicted]
        return sum(wrong) / len(wrong) if wrong else math.nan

    figure = Figure((15, 4 + 0.18 * len(runs)), layout="constrained")
    figure.suptitle(f"What gets selected: {title(key)}")
    *lines, balance = figure.subplots(1, 4)
    style = styles(runs)
    asked = {method: [row for run in group for row in run.rows[1:]] for method, group in runs.items()}
    names = ("words in a text", "share of words in under 5 pool texts", "share wrongly predicted")
    for axes, measure, name in zip(lines, (length, rare_share, wrong_share), names, strict=True):
        for n, (method, rows) in enumerate(asked.items()):
            series = defaultdict(list)
            for row in sorted(rows, key=lambda row: row["labels"]):
                series[row["labels"]].append(measure(row))
            draw_band(axes, series, deviation, style[method], str(method), shift_of(n, len(runs)))
        axes.axhline(measure(dict(queried=pool)), color="black", linestyle="--", linewidth=1, label="pool")
        axes.set(xlabel="labels", ylabel=f"{name}\n± s.d. over seeds")
    legend_below(lines[0], lines[0].lines)

    classes = [name for name, _ in Counter(corpus.labels[row] for row in pool).most_common(12)]
    bars = [(pool, dict(color="black"))]
    for method, rows in asked.items():
        queried = [id_ for row in rows for id_ in row["queried"]]
        bars.append((queried, style[method]))
    width = 0.8 / len(bars)
    for n, (ids, look) in enumerate(bars):
        counts = Counter(corpus.labels[id_] for id_ in ids)
        x = np.arange(len(classes)) - 0.4 + (n + 0.5) * width
        dash = look.get("linestyle", "-")
        shares = [counts[name] / len(ids) for name in classes]
        balance.bar(x, shares, width, color=look["color"], edgecolor=look["color"], ls=dash, fill=dash == "-")
    balance.set_xticks(range(len(classes)), [dal.printable(c)[:20] for c in classes], rotation=30, ha="right")
    balance.set_ylabel("share of the queried texts")
    return figure


def queries_of(row: dict[str, Any], corpus: dal.Corpus, texts: list[str], words: int) -> list[list[str]]:
    """For each text that a round queried: its class, the predicted one, its score, and its first words.

    A start set, a run of a lone dal.py and one of dal 0.3.1 or earlier have no predictions or scores.
    """
    blanks = [None] * len(row["queried"])
    queries = zip(row["queried"], row.get("predicted", blanks), row.get("scores", blanks), strict=True)
    lines = []
    for id_, predicted, score in queries:
        # With an exponent, a table would take a negative score for text.
        number = "" if score is None else np.format_float_positional(score, trim="-")
        parts = texts[id_].split(maxsplit=words)
        start = " ".join(parts[:words]) + (" …" if len(parts) > words else "")
        lines.append([corpus.labels[id_], predicted or "", number, start])
    return lines


def queried_rows(
    runs: dict[Method, list[StoredRun]], corpus: dal.Corpus, texts: list[str], number: int | None
) -> list[list[str]]:
    """The three texts that each method ranked first in a round, in its run with the lowest seed."""
    firsts = {method: min(group, key=lambda run: run.settings.seed) for method, group in runs.items()}
    if number is None:
        warm_up = max(run.settings.warm_up for run in firsts.values())
        longest = max((run.rows for run in firsts.values()), key=len)
        number = next((row["round"] + 1 for row in longest[:-1] if row["labels"] >= warm_up), 1)
    rows = [["method", "class", "predicted", "score", f"text queried for round {number}"]]
    for method, run in firsts.items():
        if number < len(run.rows):
            rows += [[str(method), *cells] for cells in queries_of(run.rows[number], corpus, texts, 30)[:3]]
    return rows


def write_queries(
    path: Path, runs: dict[Method, list[StoredRun]], corpus: dal.Corpus, texts: list[str]
) -> None:
    """Every text that was queried after a start set."""
    lines = [["method", "seed", "round", "row", "class", "predicted", "score", "text"]]
    for method, group in runs.items():
        for run in group:
            for row in run.rows[1:]:
                about = [str(method), str(run.settings.seed), str(row["round"])]
                for id_, cells in zip(row["queried"], queries_of(row, corpus, texts, 100), strict=True):
                    lines.append([*about, str(id_), *cells])
    disk.write(path, as_csv(Captioned(path.stem, "", lines, "")))


def seen_by(runs: list[StoredRun]) -> tuple[dal.Corpus, list[str]]:
    """The runs' corpus, and its strings."""
    corpus, texts = load_corpus(runs[0].settings, raw=True)
    same = {run.corpus for run in runs} == {dal.digest(*corpus)}
    dal.require(same, f"the texts of {runs[0].key.dataset} are not those that all these runs saw")
    return corpus, texts


def show_selection(key: Key, runs: list[StoredRun], names: Names, args: argparse.Namespace) -> None:
    try:
        corpus, texts = seen_by(runs)
    except dal.UserError as error:
        note(f"No selection figure for {key.dataset}: {error}")
        return
    by_method = defaultdict(list)
    for run in runs:
        by_method[names[key, run.recipe]].append(run)
    save(draw_selection(key, by_method, corpus), "-".join(["selection", *key]), args)
    write_queries(output_path(args.out, "-".join(["queries", *key]), "csv"), by_method, corpus, texts)
    rows = queried_rows(by_method, corpus, texts, args.round)
    caption = (
        "The three texts that each method chose first, in its run with the lowest seed, with their true "
        "class. A score is blank where none was used, as in the warm-up, or none was recorded."
    )
    show_table(Captioned("-".join(["queried", *key]), f"{title(key)}: queried texts", rows, caption), args)


# ==== Program 3. Uncertainty ================================================================================


def uncertainty_points(runs: list[StoredRun], args: argparse.Namespace) -> Iterator[Point]:
    """A point for each stored model, score and T. The score stands in the place of the acquisition."""
    groups = defaultdict(list)
    for run in runs:
        if run.settings.learner == "lstm" and (run.folder / "model.pt").exists():
            groups[run.corpus].append(run)
        else:
            note(f"Left out {run.folder}: it holds no model")
    for group in groups.values():
        corpus, texts = seen_by(group)
        read = partial(uncertainty.foreign_texts, args.text_column, texts, group[0].settings)
        foreign = {Path(name).stem: read(name) for name in args.foreign}
        for key, recipe, s, _, rows, folder in dal.progress(group, "models"):
            examples = [(texts[row], corpus.labels[row]) for row in corpus.splits[s.split]]
            recipe = recipe.given(chosen_by=recipe.acq, labels=rows[-1]["labels"])
            for score, count, figures in uncertainty.measured(folder, s, examples, foreign, args.passes):
                reading = recipe._replace(acq=score).given(T=count)
                yield Point(key, reading, s.seed, rows[-1]["labels"], metrics_of(figures))


def uncertainty_table(key: Key, panels: dict[str, Panel], args: argparse.Namespace) -> Captioned:
    """A row for each model, score and T, and a column for each metric of `panels`."""
    rows = [["score", "T", "seeds", *(metric_label(key, metric) for metric in panels)]]
    for method, curves in sorted(panels["accuracy"].items(), key=lambda pair: pair[0].settings):
        columns = [by_labels(panel.get(method, {})) for panel in panels.values()]
        for count in list(columns[0])[: 1 if method.acq == "softmax" else None]:
            cells = [format_mean(column.get(count, []), 3) for column in columns]
            rows.append([shown(method, args), str(count), str(len(curves)), *cells])
    caption = (
        "softmax is the entropy of one network with dropout off, and entropy that of the mean of T passes. "
        "The AUROC of A over B is the chance that a text of kind A has the higher score: 0.5 is a coin's. "
        "Wrong and right are the model's predictions for familiar texts. A foreign text is compared only "
        "with texts of its length. Calibration is an error. ± is the standard deviation over seeds."
    )
    return Captioned("-".join(["uncertainty", *key]), f"{title(key)}: uncertainty", rows, caption)


def show_uncertainty(points: list[Point], args: argparse.Namespace) -> None:
    """A table for each panel, and for each metric a figure against T."""
    dal.require(all(point.recipe.get("T") for point in points), "--uncertainty reads no curves.csv: omit it")
    about = {key: remarks(key, points) for key in {point.key for point in points}}
    at_every_t = [p._replace(recipe=p.recipe.given(T=ANY)) for p in points if p.recipe.acq == "softmax"]
    points = by_setting([p._replace(labels=0) for p in points + at_every_t], "T")  # the recipe has the labels
    args.by, args.against = "T", "softmax"
    recorded = sorted({name for point in points for name in point.metrics})
    metrics = dict.fromkeys(["accuracy", "calibration", "wrong", *recorded])
    panels = {metric: found for metric in metrics if (found := chosen_panels(points, metric, args))}
    for metric, found in panels.items():
        args.metric = metric
        save(draw_curves(found, about, Method("softmax"), args), f"uncertainty-{metric}", args)
    for key in panels["accuracy"]:
        own = {metric: found[key] for metric, found in panels.items() if key in found}
        show_table(uncertainty_table(key, own, args), args)


# ==== Program 4. Benchmarks =================================================================================

OURS, THEIRS = COLOURS[1], "#777777"


class Timing(NamedTuple):
    """The speed of one case that bench.py timed."""

    speed: float  # words a second, in the median repeat
    slowest: float
    fastest: float
    ratio: str  # to the baseline of its own run
    work: str
    ours: bool
    point: dict[str, int]  # of a sweep


class Bench(NamedTuple):
    """One file of results."""

    name: str
    timings: dict[str, dict[str, Timing]]  # by workload, with the sweeps as one; then by case
    failures: list[str]


def timing_of(case: dict[str, Any], result: dict[str, Any]) -> Timing:
    speeds = [case["words_per_second"] * case["median"] / seconds for seconds in case["seconds"]]
    ratio = "" if case["ratio"] is None else f"×{case['ratio']:.2f}"
    if case.get("interval"):
        ratio += " ({:.2f} to {:.2f})".format(*case["interval"])
    if case.get("noisy"):
        ratio += " noisy"
    work = "{texts:,} texts × {passes} passes, {units} units".format(**result)
    ours = case.get("role", "ours" if case.get("ours") else "peer") != "peer"
    point = result.get("point", {})
    return Timing(case["words_per_second"], min(speeds), max(speeds), ratio, work, ours, point)


def read_bench(path: Path) -> Bench:
    with dal.read_errors(path, "give what `python bench.py --json` prints"):
        report = json.loads(path.read_bytes())
        dal.require("results" in report, "it holds no results")
        about = [report[key] for key in ("processor", "hardware", "precision")]
        about.append(f"dal {report['versions']['dal']}")
        about += filter(None, [report.get("commit"), report.get("date", "")[:10]])
        failures = [f"{point} failed: {reason}" for point, reason in report["failed"].items()]
        timings: dict[str, dict[str, Timing]] = defaultdict(dict)
        for number, result in enumerate(report["results"]):
            workload = dal.printable(result["title"])
            swept = result.get("point", number > 0)  # in dal 0.2, all results but the first are sweeps
            for position, case in enumerate(result["cases"]):
                name = dal.printable(case["case"])
                if case.get("baseline", position == 0):
                    name += " (baseline)"
                group, name = ("sweeps", f"{workload}: {name}") if swept else (workload, name)
                timings[group][name] = timing_of(case, result)
            unavailable = result.get("unavailable", {}).items()
            failures += [f"{name} could not run on {workload}: {reason}" for name, reason in unavailable]
        dal.require(timings, "no case was timed")
        return Bench(dal.printable(f"{path.name}: {', '.join(about)}"), dict(timings), failures)


def side_by_side(benches: list[Bench]) -> dict[str, dict[str, list[Timing | None]]]:
    """By workload and case, each file's timing."""
    groups: dict[str, dict[str, list[Timing | None]]] = defaultdict(dict)
    for number, bench in enumerate(benches):
        for workload, cases in bench.timings.items():
            for name, timing in cases.items():
                groups[workload].setdefault(name, [None] * len(benches))[number] = timing
    return dict(sorted(groups.items(), key=lambda group: group[0] == "sweeps"))


def draw_bars(axes: Axes, cases: dict[str, list[Timing | None]]) -> None:
    for row, timings in enumerate(cases.values()):
        thickness = 0.8 / len(timings)
        for n, timing in [(n, timing) for n, timing in enumerate(timings) if timing]:
            y = row - 0.4 + (n + 0.5) * thickness
            axes.barh(y, timing.speed, thickness, color=OURS if timing.ours else THEIRS, alpha=0.6**n)
            axes.hlines(y, timing.slowest, timing.fastest, color="black", linewidth=1)
            axes.text(timing.fastest, y, f"  {timing.ratio}", va="center", fontsize="small")
    axes.set_yticks(range(len(cases)), list(cases), fontsize="small")
    axes.set(xmargin=0.3, ylim=(len(cases) - 0.5, -0.5), xlabel="words a second")
    axes.xaxis.set_major_formatter(EngFormatter())


def scaling_curves(benches: list[Bench]) -> dict[str, dict[tuple[int, str], dict[int, Timing]]]:
    """The sweeps of the workload: by a point's first name and its other values, then by file and case."""
    panels: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for n, bench in enumerate(benches):
        for name, timing in bench.timings.get("sweeps", {}).items():
            if timing.point and not timing.point.keys() & dal.BLOCKS:
                (axis, value), *others = timing.point.items()
                label = ", ".join([axis, *(f"at {other}={size}" for other, size in others)])
                case = name.partition(": ")[2].removesuffix(" (baseline)")
                panels[dal.printable(label)][n, case][value] = timing
    return panels


def draw_scaling(axes: Axes, curves: dict[tuple[int, str], dict[int, Timing]]) -> None:
    for dash, ((n, case), timings) in zip(itertools.cycle(DASHES[1:]), curves.items()):
        x, line = zip(*sorted(timings.items()), strict=True)
        look: Style = dict(color=OURS, linestyle="-") if line[0].ours else dict(color=THEIRS, linestyle=dash)
        axes.loglog(x, [one.speed for one in line], "o", alpha=0.6**n, label=None if n else case, **look)
        axes.set_xticks(x, map(str, x))
    axes.minorticks_off()
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=EngFormatter())


def draw_bench(benches: list[Bench]) -> Figure:
    """Bars for each workload, and below them a scaling curve for each sweep."""
    groups, curves = side_by_side(benches), scaling_curves(benches)
    groups.pop("sweeps", None)
    heights = [1 + 0.22 * len(benches) * len(cases) for cases in groups.values()]
    figure = Figure((11, sum(heights) + 3 * bool(curves) + 0.8), layout="constrained")
    halves = figure.add_gridspec(2, height_ratios=[sum(heights) + 0.01, 3 if curves else 0.01])
    above, below = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    grid = above.add_gridspec(len(heights) or 1, height_ratios=heights or None)
    for row, (workload, cases) in enumerate(groups.items()):
        draw_bars(above.add_subplot(grid[row], title=workload), cases)
    for column, (label, lines) in enumerate(curves.items(), 1):
        axes = below.add_subplot(1, len(curves), column, ylabel="words a second" if column == 1 else "")
        axes.set_xlabel(label, fontsize="small")
        draw_scaling(axes, lines)
    if curves:
        below.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    about = [bench.name + " (paler)" * bool(n) for n, bench in enumerate(benches)]
    about.append("A bar is the median repeat. × is its ratio to the fastest peer, with the 95% interval.")
    figure.suptitle("\n".join(about), fontsize="small")
    return figure


def speed_ratio(timing: Timing | None, first: Timing | None) -> str:
    """How many times as fast as the first file's a timing is. It names its work if that differs."""
    if not (timing and first):
        return ""
    ratio = f"×{timing.speed / first.speed:.2f}"
    return ratio if timing.work == first.work else f"{ratio} (on {timing.work})"


def workload_tables(benches: list[Bench]) -> list[Captioned]:
    """A table for each workload. The files are called A, B and so on."""
    letters = [chr(ord("A") + n) for n in range(len(benches))]
    header = ["case", *(f"{letter}: {what}" for letter in letters for what in ("words/s", "ratio"))]
    header += [f"{letter} over A" for letter in letters[1:]]
    files = [f"{letter} is {bench.name}." for letter, bench in zip(letters, benches, strict=True)]
    caption = " ".join([*files, "A ratio is to the baseline of the same run; its range is the 95% interval."])
    tables = []
    for number, (workload, cases) in enumerate(side_by_side(benches).items(), 1):
        rows = [header]
        for name, timings in cases.items():
            row = [name]
            for timing in timings:
                row += [f"{timing.speed:,.0f}", timing.ratio] if timing else ["", ""]
            row += [speed_ratio(timing, timings[0]) for timing in timings[1:]]
            rows.append(row)
        tables.append(Captioned(f"bench-{number}", workload, rows, caption))
    return tables


def show_benchmarks(benches: list[Bench], args: argparse.Namespace) -> None:
    save(draw_bench(benches), "bench", args)
    for table in workload_tables(benches):
        show_table(table, args)
    for bench in benches:
        for failure in bench.failures:
            print(escape_markdown(f"- {bench.name}: {failure}"))


# ==== The command line ======================================================================================


def plot_runs(paths: list[Path], args: argparse.Namespace) -> None:
    """Programs 1 to 3, on run folders and stored tables. Only run folders say which texts were queried."""
    runs = read_runs([path for path in paths if path.is_dir()])
    rounds = [(run, row) for run in runs for row in run.rows]
    points = [Point(r.key, r.recipe, r.settings.seed, row["labels"], metrics_of(row)) for r, row in rounds]
    points = list(uncertainty_points(runs, args)) if args.uncertainty else points
    points += [point for path in paths if not path.is_dir() for point in read_table(path)]
    dal.require(points, "no finished round was found: give the --out folder of a simulation")
    points.sort(key=lambda point: (point.key, point.recipe, point.seed, point.labels))
    points = [point for point, _ in itertools.groupby(points)]  # a table may hold the folders' rows too
    names = names_of(points)
    if runs or len(paths) > 1:
        write_table(args.out / ("uncertainty.csv" if args.uncertainty else "curves.csv"), points, names)
    if args.uncertainty:
        return show_uncertainty(points, args)
    show_curves(points, args)
    selecting = [run for run in runs if len(run.rows) > 1]
    for key in sorted({run.key for run in selecting}):
        show_selection(key, [run for run in selecting if run.key == key], names, args)


def parser() -> dal.Parser:
    flags = dal.Parser("dal-plot", description=__doc__)
    add = flags.add_argument
    show = "show this method, perhaps under another name; repeat it for each (default: all)"
    add("paths", nargs="+", type=Path, metavar="PATH", help="run folders, a curves.csv, or bench.py's JSON")
    add("--out", type=Path, default=Path("figures"), help="default: figures")
    add("--metric", default="accuracy", help="also macro_f1, calibration, found_share, recall:CLASS, …")
    add("--budgets", nargs="+", type=int, help="numbers of labels at which to give the metric")
    add("--against", metavar="METHOD", help="gains are over this method (default: random)")
    add("--target", type=float, help="the value to reach (default: that method's last)")
    add("--round", type=int, help="whose top texts are listed (default: the first chosen by scores)")
    add("--show", nargs="+", action="append", default=[], metavar=("METHOD", "NAME"), help=show)
    add("--by", metavar="SETTING", help="draw against a setting such as passes or query, not against labels")
    add("--title", default="", help="of the curves' figure")
    for axis in "xy":
        add(f"--{axis}lim", nargs=2, type=float, metavar=("LOW", "HIGH"), help=f"of the curves' {axis} axis")
    add("--together", action="store_true", help="put all presets of a corpus in one panel")
    add("--author", action="store_true", help="add Moura's (2018) accuracies on imdb and subj, as points")
    add("--pdf", action="store_true", help="write each figure as PDF too")
    add("--tables", nargs="+", default=[], choices=TABLE_FORMATS, help="write each table as such files too")
    add = flags.add_argument_group("The uncertainty report").add_argument
    add("--uncertainty", action="store_true", help="measure each run's last model, in place of the curves")
    add("--foreign", nargs="+", default=[], metavar="CORPUS", help="imdb, subj, trec, or a file of texts")
    add("--text-column", nargs="+", default=["text"], help="of such a file (default: text)")
    add("--passes", nargs="+", type=int, default=[2, 10, 100], metavar="T", help="default: 2 10 100")
    return flags


def plot(argv: list[str] | None) -> None:
    args = parser().parse_args(argv)
    for path in args.paths:
        dal.require(path.exists(), f"{path} does not exist: give run folders, a table, or bench.py's JSON")
    dal.require((args.round or 0) >= 0, "--round is negative: give 0 or more")
    dal.require(args.metric == "accuracy" or not args.author, "--author is for accuracy: leave out --metric")
    dal.require(not args.author or not (args.by or args.uncertainty), "--author is for curves against labels")
    dal.require(args.uncertainty or not args.foreign, "--foreign is for the report: add --uncertainty")
    dal.require(min(args.passes) > 1, "--passes must be 2 or more: one pass is always shown, as softmax")
    for low, high in filter(None, [args.xlim, args.ylim]):
        dal.require(-math.inf < low < high < math.inf, "--xlim and --ylim take a number, then a higher one")
    if args.by:
        args.by = args.by.replace("-", "_")
        is_number = args.by in OF_THE_METHOD and type(getattr(RunSettings, args.by)) in (int, float)
        dal.require(is_number, f"--by {args.by} is no number of the method: try passes or query")
    reports = [path for path in args.paths if path.is_file() and path.suffix.lower() == ".json"]
    benches = list(map(read_bench, reports))
    with matplotlib.rc_context(LOOK):
        if others := [path for path in args.paths if path not in reports]:
            plot_runs(others, args)
        if benches:
            show_benchmarks(benches, args)
    note(f"Figures are in {args.out}")


def main(argv: list[str] | None = None) -> int:
    return dal.guarded("dal-plot", lambda: plot(argv))


if __name__ == "__main__":
    sys.exit(main())
