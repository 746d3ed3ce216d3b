"""What BALD asks for on Subj under the thesis's text, beside what random would ask of the same model.

    python experiments/asked.py docs/results/asked.csv --seeds 0 1 2

It measures the seeds that the table lacks, prints the differences from random, and draws the table beside it.
"""

from __future__ import annotations

import argparse
import csv
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

sys.path.insert(0, str(Path(__file__).parents[1]))

import dal  # noqa: E402
import plot  # noqa: E402
from dal_runs.data import (
    load_corpus,  # noqa: E402
    prepare,  # noqa: E402
)
from dal_runs.gains import deviation, format_gain, format_mean  # noqa: E402
from dal_runs.methods import method_of  # noqa: E402
from dal_runs.settings import (
    Settings,  # noqa: E402
    configure,  # noqa: E402
)
from dal_runs.tables import markdown  # noqa: E402

SETTINGS: dict[str, Any] = dict(preset="thesis", dataset="subj", acq="bald", query=100, rounds=5)
MEASURES = {"words": "words read", "subjective": "share subjective", "wrong": "share wrongly predicted"}
COLUMNS = ["seed", "labels", "texts", *MEASURES, "accuracy"]  # the test accuracy of the model that asks
Row = dict[str, Any]


def described(rows: list[int], asking: dal.Round, study: dal.Study) -> Row:
    texts = study.task.texts[rows]
    truth = [study.corpus.labels[row] for row in rows]
    return dict(
        words=round(float(texts.lengths_N.float().mean()), 4),
        subjective=truth.count("subjective") / len(rows),
        wrong=round(1 - dal.metrics(asking.model.predict(texts), truth, asking.classes)["accuracy"], 4),
    )


def measured(s: Settings) -> Iterator[Row]:
    """Run BALD. The candidates are a random sample of the pool, so all of them together stand for random."""
    study = prepare(*load_corpus(s), s)
    learner, select = method_of(study, s)
    found: list[Row] = []

    def watched(candidates: dal.Candidates, count: int) -> list[int]:
        chosen = select(candidates, count)
        asking = candidates.last
        accuracy = dal.measure(asking, study, study.corpus.splits[s.split], s)["accuracy"]
        groups = {"random": candidates.rows, "BALD": chosen, "BALD's first 10": chosen[:10]}
        for name, rows in groups.items():
            about = dict(seed=s.seed, labels=len(asking.labels), texts=name, accuracy=accuracy)
            found.append(about | described(rows, asking, study))
        return chosen

    start = dal.start_set(study.task.pool, study.corpus.labels, s.init, s.seed)
    for _ in dal.rounds(study.task, (learner, watched), start, study.corpus.oracle, s):
        yield from found
        found.clear()


def read(table: Path) -> list[Row]:
    return list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []


def curves_of(rows: list[Row], measure: str) -> dict[str, plot.Curves]:
    curves: dict[str, plot.Curves] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        curves[row["texts"]][int(row["seed"])][int(row["labels"])] = float(row[measure])
    return curves


def summary(rows: list[Row]) -> list[list[str]]:
    """Means over the rounds, and BALD's difference from random, paired by seed."""
    lines = [["", "Random", "BALD", "Difference"]]
    for measure, name in MEASURES.items():
        curves = curves_of(rows, measure)
        means = [format_mean(plot.curve_means(curves[texts]), digits=2) for texts in ("random", "BALD")]
        differences = plot.curve_means(plot.differences(curves["BALD"], curves["random"]))
        lines.append([name.capitalize(), *means, format_gain(differences, digits=2)])
    return lines


def draw(rows: list[Row]) -> Figure:
    figure = Figure((11, 3.4), layout="constrained")
    looks = [("#666666", "-"), (plot.COLOURS[0], "-"), (plot.COLOURS[0], ":")]
    for axes, (measure, name) in zip(figure.subplots(1, 3), MEASURES.items(), strict=True):
        for (texts, curves), (colour, dash) in zip(curves_of(rows, measure).items(), looks, strict=True):
            style = dict(color=colour, linestyle=dash, marker="o")
            plot.draw_band(axes, plot.by_labels(curves), deviation, style, texts)
        axes.set(xlabel="labels of the model that asks", ylabel=f"{name}\n± s.d. over seeds")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=list(axes.lines), loc="outside upper center", ncols=3, frameon=False)
    return figure


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, required=True)
    args = parser.parse_args(argv)
    for seed in args.seeds:
        rows = read(args.table)
        if str(seed) not in {row["seed"] for row in rows}:
            rows += measured(dal.settle_device(configure(**SETTINGS, seed=seed)))
            lines = [COLUMNS, *([str(row[name]) for name in COLUMNS] for row in rows)]
            dal.write(args.table, "".join(",".join(line) + "\n" for line in lines))
    rows = read(args.table)
    draw(rows).savefig(args.table.with_suffix(".png"), dpi=110)
    print(markdown(summary(rows)))


if __name__ == "__main__":
    sys.exit(dal.guarded("asked.py", main))
