"""What BALD asks for on Subj under the thesis's text, beside what random would ask of the same model.

    python experiments/asked.py docs/results/asked.csv --seeds 0 1 2

It measures the seeds that the table lacks, and draws the table beside it.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import keeping
from keeping import Row
from matplotlib.figure import Figure

import dal
import plot
from dal_runs.data import load_corpus
from dal_runs.gains import deviation
from dal_runs.settings import RunSettings, configure
from dal_text.method import method_of
from dal_text.study import prepare

SETTINGS: dict[str, Any] = dict(preset="thesis", dataset="subj", acq="bald", query=100, rounds=5)
MEASURES = {"words": "words read", "subjective": "share subjective", "wrong": "share wrongly predicted"}


def described(rows: list[int], asking: dal.Round, study: dal.Study) -> Row:
    texts = study.task.texts[rows]
    truth = [study.corpus.labels[row] for row in rows]
    return dict(
        words=round(float(texts.lengths_N.float().mean()), 4),
        subjective=truth.count("subjective") / len(rows),
        wrong=round(1 - dal.metrics(asking.model.predict(texts), truth, asking.classes)["accuracy"], 4),
    )


def measured(s: RunSettings) -> Iterator[Row]:
    """Run BALD. The candidates are a random sample of the pool, so all of them together stand for random."""
    s = dal.settle_device(s)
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


def curves_of(rows: list[Row], measure: str) -> dict[str, plot.Curves]:
    curves: dict[str, plot.Curves] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        curves[row["texts"]][int(row["seed"])][int(row["labels"])] = float(row[measure])
    return curves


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


def main() -> None:
    flags = keeping.table_argument(__doc__)
    flags.add_argument("--seeds", nargs="+", type=int, required=True)
    args = flags.parse_args()
    keys = [dict(seed=seed) for seed in args.seeds]
    table = keeping.filled(args.table, keys, lambda **key: measured(configure(**SETTINGS, **key)))
    draw(table.to_dict("records")).savefig(args.table.with_suffix(".png"), dpi=110)
    print(table.groupby("texts")[list(MEASURES)].mean())


if __name__ == "__main__":
    sys.exit(dal.guarded("asked.py", main))
