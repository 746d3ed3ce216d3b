"""What each method asked for (§6.1.3): a figure, a table and a list of all queried texts."""

import argparse
import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import dal
from dal import note
from dal_plot.drawing import draw_band, legend_below, shift_of, styles
from dal_plot.output import Captioned, as_csv, output_path, save, show_table
from dal_plot.panels import Names, Panel, readings_of, shown
from dal_plot.points import ANY, Key, title, value_of
from dal_plot.stored_runs import StoredRun, seen_by
from dal_runs.gains import deviation
from dal_runs.names import Method
from dal_text import disk
from dal_text.files.spelling import class_name

Legend = dict[Method, str]  # what each method is called


def draw_selection(
    key: Key, runs: dict[Method, list[StoredRun]], legend: Legend, corpus: dal.Corpus
) -> Figure:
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
        wrong = [class_name(corpus.labels[at]) != class_name(guess) for at, guess in pairs if guess]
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
            draw_band(axes, series, deviation, style[method], legend[method], shift_of(n, len(runs)))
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

    Not every row has predictions and scores: a start set has none, nor has a run of a lone dal.py.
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
    runs: dict[Method, list[StoredRun]],
    legend: Legend,
    corpus: dal.Corpus,
    texts: list[str],
    number: int | None,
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
            queries = queries_of(run.rows[number], corpus, texts, 30)
            rows += [[legend[method], *cells] for cells in queries[:3]]
    return rows


def write_queries(
    path: Path, runs: dict[Method, list[StoredRun]], legend: Legend, corpus: dal.Corpus, texts: list[str]
) -> None:
    """Every text that was queried after a start set."""
    lines = [["method", "seed", "round", "row", "class", "predicted", "score", "text"]]
    for method, group in runs.items():
        for run in group:
            for row in run.rows[1:]:
                about = [legend[method], str(run.settings.seed), str(row["round"])]
                for id_, cells in zip(row["queried"], queries_of(row, corpus, texts, 100), strict=True):
                    lines.append([*about, str(id_), *cells])
    disk.write(path, as_csv(Captioned(path.stem, "", lines, "")))


def as_shown(run: StoredRun, panels: dict[Key, Panel], args: argparse.Namespace) -> str | None:
    """The name that the curves give this run, with its value of --by; None if they leave it out."""
    recipe = run.recipe.given(**{args.by: ANY}) if args.by else run.recipe
    for panel in panels.values():
        for method, curves in panel.items():
            if any((point.key, point.recipe) == (run.key, recipe) for *_, point in readings_of(curves)):
                value = value_of(run.key, run.recipe, args.by) if args.by else ANY
                return shown(method, args) + ("" if value == ANY else f", {args.by}={value}")
    return None


def show_selection(
    key: Key, runs: list[StoredRun], names: Names, panels: dict[Key, Panel], args: argparse.Namespace
) -> None:
    """Under --show, only the runs that the curves' `panels` hold."""
    by_method = defaultdict(list)
    legend: Legend = {}
    for run in runs:
        method = names[key, run.recipe]
        if name := as_shown(run, panels, args) if args.show else str(method):
            by_method[method].append(run)
            legend[method] = name
    if not by_method:
        return
    try:
        corpus, texts = seen_by([run for group in by_method.values() for run in group])
    except dal.UserError as error:
        note(f"No selection figure for {key.dataset}: {error}")
        return
    save(draw_selection(key, by_method, legend, corpus), "-".join(["selection", *key]), args)
    write_queries(output_path(args.out, "-".join(["queries", *key]), "csv"), by_method, legend, corpus, texts)
    rows = queried_rows(by_method, legend, corpus, texts, args.round)
    caption = (
        "The three texts that each method chose first, in its run with the lowest seed, with their true "
        "class. A score is blank where none was used, as in the warm-up, or none was recorded."
    )
    show_table(Captioned("-".join(["queried", *key]), f"{title(key)}: queried texts", rows, caption), args)
