"""Turn run folders into figures and tables.

    python plot.py runs                    prints tables; writes curves.png, selection-*.png and curves.csv
    python plot.py figures/curves.csv      the curves and tables again, without the run folders

Runs that have not finished are drawn as far as they have come.
"""

from __future__ import annotations

import argparse
import csv
import json
import math
import re
import sys
from collections import Counter, defaultdict
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import dal

CEILING = "all labels"
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a", "#b2182b"]
BUDGETS = {"imdb": [225, 1225], "subj": [210, 1010], "trec": [210, 1010]}
THESIS = {  # Moura 2018: the mean of three runs at the nearest number of labels, and the full-data baselines
    "imdb": {
        "random": {225: 0.541, 1225: 0.639}, "bald": {225: 0.553, 1225: 0.683},
        "entropy": {225: 0.542, 1225: 0.642}, "variation-ratio": {225: 0.544, 1225: 0.636},
        "bald loop=ceal": {225: 0.550, 1225: 0.695}, CEILING: {22500: 0.889},
    },
    "subj": {
        "random": {210: 0.782, 1010: 0.830}, "bald": {210: 0.804, 1010: 0.849},
        "entropy": {210: 0.804, 1010: 0.848}, "variation-ratio": {210: 0.795, 1010: 0.849},
        "bald loop=ceal": {210: 0.789, 1010: 0.841}, CEILING: {8100: 0.885},
    },
}  # fmt: skip


class Point(NamedTuple):
    """A line of curves.csv."""

    dataset: str
    preset: str
    split: str
    method: str
    seed: int
    labels: int
    accuracy: float
    calibration: float


class Run(NamedTuple):
    config: dict[str, Any]
    rows: list[dict[str, Any]]
    method: str = ""


Curves = dict[int, dict[int, Point]]  # by seed, then by number of labels
Panel = dict[str, Curves]  # by method
Key = tuple[str, str, str]  # dataset, preset, split


# ---- Reading


def key_of(run: Run) -> Key:
    return Path(run.config["dataset"]).name, run.config["preset"], run.config["split"]


def settings_of(run: Run) -> dal.Settings:
    return dal.Settings(**{f.name: run.config[f.name] for f in fields(dal.Settings) if f.name in run.config})


def departures(run: Run) -> set[str]:
    """What sets a run apart from its preset, beside the acquisition and the seed."""
    s = settings_of(run)
    usual = asdict(dal.configure("train" if s.all_labels else "simulate", dataset=s.dataset, preset=s.preset))
    neutral = {"acq", "seed", "rounds", "out", "data_dir"}
    if not (s.warms_up or replace(s, warm_up=usual["warm_up"]).warms_up):
        neutral.add("warm_up")
    changed = {name for name, value in asdict(s).items() if value != usual[name]} - neutral
    return {f"{name}={getattr(s, name)}" for name in changed} | {f"corpus={run.config['corpus'][:6]}"}


def read_runs(folders: list[Path]) -> list[Run]:
    """Every simulation under the folders. A method is named by what sets its runs apart from the others."""
    runs = []
    for log in sorted({log.resolve() for folder in folders for log in folder.rglob("rounds.jsonl")}):
        if "-search-" not in log.parent.parent.name:
            config = dal.read_config(log.parent)
            with dal.reading(log, "restore it, or leave its folder out"):
                runs.append(Run(config, [json.loads(line) for line in log.read_bytes().splitlines()]))
    groups: dict[tuple[Key, bool], list[Run]] = defaultdict(list)
    for run in runs:
        groups[key_of(run), settings_of(run).all_labels].append(run)
    named = []
    for group in groups.values():
        own = [departures(run) for run in group]
        shared = {item for item in set.intersection(*own) if not item.startswith(("loop=", "posterior="))}
        for run, items in zip(group, own, strict=True):
            named.append(
                run._replace(method=" ".join([dal.method(settings_of(run)), *sorted(items - shared)]))
            )
    return named


def read_points(runs: list[Run], tables: list[Path]) -> list[Point]:
    points = [
        Point(
            *key_of(run), run.method, run.config["seed"], row["labels"], row["accuracy"], row["calibration"]
        )
        for run in runs
        for row in run.rows
    ]
    kinds = (str, str, str, str, int, int, float, float)
    for path in tables:
        with dal.reading(path, "give run folders, or a curves.csv"), path.open(encoding="utf-8-sig") as file:
            for row in csv.DictReader(file, restval=""):
                points.append(
                    Point._make(kind(row[name]) for kind, name in zip(kinds, Point._fields, strict=True))
                )
    return sorted(points)


def panels_of(points: list[Point]) -> dict[Key, Panel]:
    panels: dict[Key, Panel] = defaultdict(dict)
    for point in sorted(points, key=lambda p: (p[:3], not p.method.startswith("random"))):
        panels[point[:3]].setdefault(point.method, {}).setdefault(point.seed, {})[point.labels] = point
    return panels


# ---- Statistics


def half_interval(values: list[float]) -> float:
    """Half the width of Student's 95% interval for the mean; not a number for one value."""
    if len(values) < 2:
        return math.nan
    freedom, angles = len(values) - 1, (np.arange(100_000) + 0.5) * math.pi / 200_000
    mass = np.cumsum(np.cos(angles) ** (freedom - 1))  # t's density, with t = sqrt(freedom) * tan(angle)
    quantile = math.sqrt(freedom) * math.tan(angles[np.searchsorted(mass, 0.95 * mass[-1])])
    return float(quantile * np.std(values, ddof=1) / math.sqrt(len(values)))


def by_labels(curves: Curves) -> dict[int, list[float]]:
    budgets = sorted({labels for curve in curves.values() for labels in curve})
    return {n: [curve[n].accuracy for curve in curves.values() if n in curve] for n in budgets}


def gains(panel: Panel, method: str, against: str) -> Curves:
    """The method's accuracy less the other's, for the same seed and labels; with its settings, if run."""
    twin = " ".join([against, *method.split()[1:]])
    baseline = panel.get(twin if twin in panel and twin != method else against, {})
    paired: Curves = defaultdict(dict)
    for seed, curve in panel[method].items() if method != against else ():
        for n in curve.keys() & baseline.get(seed, {}).keys():
            paired[seed][n] = curve[n]._replace(accuracy=curve[n].accuracy - baseline[seed][n].accuracy)
    return paired


def curve_means(curves: Curves, field: str = "accuracy") -> list[float]:
    """Each seed's mean over the budgets that all seeds have reached."""
    shared = [n for n, values in by_labels(curves).items() if len(values) == len(curves)]
    return [float(np.mean([getattr(curve[n], field) for n in shared])) for curve in curves.values() if shared]


# ---- Figures


def title(key: Key) -> str:
    return f"{key[0]}{' (synthetic)' * (key[0] == 'demo')}, {key[1]} preset"


def colours(methods: list[str]) -> dict[str, str]:
    others = sorted({method for method in methods if method != "random" and not method.startswith(CEILING)})
    return defaultdict(lambda: "#666666", {name: COLOURS[n % len(COLOURS)] for n, name in enumerate(others)})


def band(axes: Axes, series: dict[int, list[float]], halves: list[float], colour: str, label: str) -> None:
    x, mean = list(series), np.array([np.mean(values) for values in series.values()])
    axes.plot(x, mean, color=colour, label=label, marker="o", markersize=3)
    axes.fill_between(x, mean - halves, mean + halves, color=colour, alpha=0.14, linewidth=0)


def draw_curves(panels: dict[Key, Panel], against: str) -> Figure:
    paired = any(gains(panel, method, against) for panel in panels.values() for method in panel)
    figure = Figure((max(6, 4.3 * len(panels)), 3.6 + 2.8 * paired), layout="constrained")
    grid = figure.subplots(1 + paired, len(panels), squeeze=False, sharex="col")
    colour = colours([method for panel in panels.values() for method in panel])
    for column, (key, panel) in zip(grid.T, panels.items(), strict=True):
        for method, curves in panel.items():
            series, label = by_labels(curves), f"{method} (n = {len(curves)})"
            if method.startswith(CEILING):
                column[0].axhline(
                    np.mean(curve_means(curves)), color="black", linestyle="--", lw=1, label=label
                )
                continue
            spreads = [float(np.std(v, ddof=1)) if len(v) > 1 else math.nan for v in series.values()]
            band(column[0], series, spreads, colour[method], label)
            if gain := by_labels(gains(panel, method, against)):
                band(column[1], gain, list(map(half_interval, gain.values())), colour[method], method)
        column[0].set(title=title(key), ylabel=f"{key[2]} accuracy ± s.d. over n seeds")
        column[0].legend(loc="lower right", fontsize="small", frameon=False)
        column[-1].set_xlabel("labels")
        if paired:
            column[1].axhline(0, color=colour[against], linewidth=1)
            column[1].set_ylabel(f"gain over {against}, 95% interval")
    return figure


def draw_selection(key: Key, runs: list[Run], corpus: dal.Corpus) -> Figure:
    """What gets selected (§6.1.3): each round's queries against the pool."""
    texts, pool, size = corpus.texts(), corpus.splits["pool"], len(corpus.vocabulary)
    rare_V = dal.word_counts(texts[pool], size).indices()[1].bincount(minlength=size) < 5

    def length(rows: list[int]) -> float:
        return float(texts.lengths_N[rows].float().mean())

    def rare(rows: list[int]) -> float:
        counts_NV = dal.word_counts(texts[rows], size)
        return float(counts_NV.values()[rare_V[counts_NV.indices()[1]]].sum() / counts_NV.values().sum())

    figure = Figure((13, 3.8), layout="constrained")
    figure.suptitle(f"What gets selected: {title(key)}")
    *lines, balance = figure.subplots(1, 3)
    methods, colour = list(dict.fromkeys(run.method for run in runs)), colours([run.method for run in runs])
    asked = {m: [row for run in runs if run.method == m for row in run.rows[1:]] for m in methods}
    names = ("words in a text", "share of words that are in under 5 pool texts")
    for axes, measure, name in zip(lines, (length, rare), names, strict=True):
        for method, rows in asked.items():
            series = defaultdict(list)
            for row in rows:
                series[row["labels"]].append(measure(row["queried"]))
            band(axes, series, [float(np.std(values)) for values in series.values()], colour[method], method)
        axes.axhline(measure(pool), color="black", linestyle="--", linewidth=1, label="pool")
        axes.set(xlabel="labels", ylabel=name)
    lines[0].legend(fontsize="small", frameon=False)
    classes = [name for name, _ in Counter(corpus.labels[row] for row in pool).most_common(12)]
    bars = {"pool": pool} | {m: [id_ for row in rows for id_ in row["queried"]] for m, rows in asked.items()}
    for n, (method, ids) in enumerate(bars.items()):
        counts, width = Counter(corpus.labels[id_] for id_ in ids), 0.8 / len(bars)
        x = np.arange(len(classes)) - 0.4 + (n + 0.5) * width
        balance.bar(x, [counts[c] / len(ids) for c in classes], width, color=colour[method] if n else "black")
    balance.set_xticks(range(len(classes)), [visible(name)[:20] for name in classes], rotation=30, ha="right")
    balance.set_ylabel("share of the queried texts")
    return figure


# ---- Tables


def visible(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def markdown(rows: list[list[str]]) -> str:
    cells = [[re.sub(r"([\\|`*<\[$])", r"\\\1", visible(cell)) for cell in row] for row in rows]
    return "\n".join("| " + " | ".join(row) + " |" for row in (cells[0], ["---"] * len(rows[0]), *cells[1:]))


def spread(values: list[float]) -> str:
    if not values:
        return ""
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else "")


def results_table(
    key: Key, panel: Panel, budgets: list[int] | None, target: float | None, against: str
) -> str:
    """Accuracies are mean ± standard deviation over seeds; the gain has its 95% interval."""
    learners = {
        method: by_labels(curves) for method, curves in panel.items() if not method.startswith(CEILING)
    }
    baseline = learners.get(against) or next(iter(learners.values()), {0: [1.0]})
    reached = {labels for series in learners.values() for labels in series}
    budgets = budgets or sorted(reached & {*BUDGETS.get(key[0], []), max(baseline)})
    target = target or math.floor(1000 * np.mean(baseline[max(baseline)])) / 1000
    header = ["method", "seeds", *(f"at {n:,}" for n in budgets), "over the curve", f"gain over {against}"]
    rows = [[*header, f"labels to reach {target:.3f}", "calibration error"]]
    for method, curves in panel.items():
        series, thesis = by_labels(curves), THESIS.get(key[0], {}).get(method, {}) if key[2] == "test" else {}
        at = {n: spread(v) + (f" (thesis {thesis[n]:.3f})" if n in thesis else "") for n, v in series.items()}
        gain = curve_means(gains(panel, method, against))
        interval = f" ± {half_interval(gain):.4f}" if len(gain) > 1 else ""
        needed = next((f"{n:,}" for n, values in series.items() if np.mean(values) >= target), "not reached")
        calibration = spread([curve[max(curve)].calibration for curve in curves.values()])
        cells = [spread(curve_means(curves)), f"{np.mean(gain):+.4f}{interval}" if gain else "", needed]
        if method.startswith(CEILING):
            method, cells = f"{method} ({max(series):,}): {at[max(series)]}", [""] * 3
        rows.append([method, str(len(curves)), *(at.get(n, "") for n in budgets), *cells, calibration])
    return f"### {visible(title(key))}, {key[2]} accuracy\n\n{markdown(rows)}\n"


def top_texts(runs: list[Run], corpus: dal.Corpus, number: int | None) -> str:
    """The three texts that each method ranked first in a round, in its run with the lowest seed."""
    if number is None:
        warm_up, longest = max(settings_of(run).warm_up for run in runs), max((r.rows for r in runs), key=len)
        number = next((row["round"] + 1 for row in longest[:-1] if row["labels"] >= warm_up), 1)
    rows, texts = [["method", "class", f"text queried for round {number}"]], corpus.texts()
    for run in {run.method: run for run in sorted(runs, key=lambda run: -run.config["seed"])}.values():
        for id_ in run.rows[number]["queried"][:3] if number < len(run.rows) else ():
            words = texts.words[texts.starts_N[id_] :][: int(texts.lengths_N[id_])]
            text = " ".join(corpus.vocabulary[word] for word in words[:30]) + " …" * (len(words) > 30)
            rows.append([run.method, corpus.labels[id_], text])
    return markdown(rows) + "\n"


def plot(args: argparse.Namespace) -> None:
    for path in args.paths:
        dal.require(path.exists(), f"{path} does not exist: give run folders, or a curves.csv")
    runs = read_runs([path for path in args.paths if path.is_dir()])
    points = read_points(runs, [path for path in args.paths if path.is_file()])
    dal.require(points, "no finished round was found: give the --out folder of a simulation")
    dal.require((args.round or 0) >= 0, "--round is negative: give 0 or more")
    panels = panels_of(points)
    methods = sorted({point.method for point in points if not point.method.startswith(CEILING)})
    dal.require(args.against in (None, *methods), f"--against {args.against} is none of {methods}: give one")
    against = args.against or "random"
    args.out.mkdir(parents=True, exist_ok=True)
    draw_curves(panels, against).savefig(args.out / "curves.png", dpi=110)
    if runs:
        with (args.out / "curves.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([Point._fields, *points])
    for key, panel in panels.items():
        print(results_table(key, panel, args.budgets, args.target, against))
        if selecting := [run for run in runs if key_of(run) == key and len(run.rows) > 1]:
            try:
                corpus = dal.load_corpus(settings_of(selecting[0]))
                same = {run.config["corpus"] for run in selecting} == {dal.digest(*corpus)}
                dal.require(same, "its texts are not those that all these runs saw")
            except dal.UserError as error:
                print(f"No selection figure for {key[0]}: {error}", file=sys.stderr)
                continue
            draw_selection(key, selecting, corpus).savefig(
                args.out / f"selection-{'-'.join(key)}.png", dpi=100
            )
            print(top_texts(selecting, corpus, args.round))
    print(f"Figures are in {args.out}", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    flags = dal.Parser("dal-plot", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("paths", nargs="+", type=Path, metavar="DIR", help="run folders, or a curves.csv")
    flags.add_argument("--out", type=Path, default=Path("figures"), help="default: figures")
    flags.add_argument(
        "--budgets", nargs="+", type=int, help="numbers of labels at which to give the accuracy"
    )
    flags.add_argument("--against", metavar="METHOD", help="gains are over this method (default: random)")
    flags.add_argument("--target", type=float, help="accuracy to reach (default: that method's last)")
    flags.add_argument(
        "--round", type=int, help="whose top texts are listed (default: the first chosen by scores)"
    )
    try:
        with matplotlib.rc_context(
            {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
        ):
            plot(flags.parse_args(argv))
    except (dal.UserError, OSError) as error:
        print(f"dal-plot: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
