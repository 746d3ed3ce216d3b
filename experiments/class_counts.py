"""How often the report's intervals hold each class's true size: a few models, each under many audits.

    python experiments/class_counts.py docs/results/class-counts.csv

Each model's rows are added to the table, and are not made again. BANKING77 must be in $DAL_DATA.
"""

from __future__ import annotations

import itertools
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

from own_texts import load, stored  # noqa: E402

import dal  # noqa: E402
from dal_label import learn  # noqa: E402
from dal_label.counts import class_counts  # noqa: E402
from dal_label.report import classify  # noqa: E402
from dal_runs.tables import comma_separated, markdown  # noqa: E402

CORPORA = ["banking77", "subj", "subj-rare"]
SEEDS = 2
AUDITS = 250  # for each model, of each kind
KINDS = [("last", 20), ("last", 100), ("last", 400), ("first", 100)]  # when it is drawn, and its size
BATCH, BATCHES = 250, 4
RESERVE = 0.15  # the share of the texts that is never labelled, so that an audit can be drawn first
RARE = 0.03  # the share to which subj-rare cuts one class
Pairs = list[tuple[str, str]]  # each text's class, and its prediction


def examples(corpus: str) -> dict[str, str]:
    truth = dict(load(corpus.removesuffix("-rare"), "test").pool)
    if corpus.endswith("-rare"):
        rare = max(truth.values())
        cut = [text for text in truth if truth[text] == rare]
        for text in cut[round((len(truth) - len(cut)) * RARE / (1 - RARE)) :]:
            del truth[text]
    return truth


def labelled_file(truth: dict[str, str], seed: int) -> tuple[list[str], Pairs, Pairs]:
    """The labels that the default model asks for, and what it then makes of the rest and of the reserve."""
    texts = random.Random(seed).sample(list(truth), len(truth))
    reserve = dict.fromkeys(range(round(RESERVE * len(texts))))
    labels: dal.Labels = {}

    def oracle(rows: list[int]) -> dal.Labels:
        labels.update({row: truth[texts[row]] for row in rows})
        return {row: labels[row] for row in rows}

    *_, model = learn(texts, oracle, reserve, init=BATCH, query=BATCH, rounds=BATCHES - 1, seed=seed)
    pairs = list(zip(map(truth.__getitem__, texts), classify(model, texts), strict=True))
    rest = [pair for row, pair in enumerate(pairs) if row not in labels and row not in reserve]
    return [pairs[row][0] for row in labels], rest, pairs[: len(reserve)]


def audited(
    labels: list[str], rest: Pairs, reserve: Pairs, when: str, size: int, seed: int
) -> dict[str, float]:
    """The file is the labelled texts and the rest, and the audit if that comes from the reserve."""
    draw = random.Random(f"{seed} {when} {size}")
    held = defaultdict(list)
    flawless = []
    errors: dict[str, list[float]] = defaultdict(list)
    for _ in range(AUDITS):
        if when == "first":
            audit, others = draw.sample(reserve, size), rest
        else:
            order = draw.sample(rest, len(rest))
            audit, others = order[:size], order[size:]
        found = Counter(label for label, _ in audit)
        known = [*labels, *found.elements()]
        sizes = Counter(known) + Counter(label for label, _ in others)
        counts = class_counts(known, [guess for _, guess in others], audit, labels if when == "first" else [])
        intervals = {one.name: one.interval for one in counts if one.interval}
        for name, true in sizes.items():
            low, high = intervals.get(name, (0, 0))  # a class that was never met has no row
            held[name].append(low <= true <= high)
        if all(label == guess for label, guess in audit):
            flawless.append(fmean(held[name][-1] for name in sizes))
        for one in counts:
            errors["predicted"].append(abs(one.labelled + one.predicted - sizes[one.name]))
            errors["scaled"].append(
                abs(one.labelled + found[one.name] * len(others) / size - sizes[one.name])
            )
            errors["corrected"].append(abs(one.estimate - sizes[one.name]))
            errors["width"].append(intervals[one.name][1] - intervals[one.name][0])
    smallest = sorted(sizes, key=sizes.__getitem__)[: max(1, len(sizes) // 7)]
    return dict(
        texts=sizes.total(),
        accuracy=fmean(label == guess for label, guess in rest),
        covered=fmean(map(fmean, held.values())),
        smallest=fmean(fmean(held[name]) for name in smallest),
        worst=min(map(fmean, held.values())),
        flawless=len(flawless),
        flawless_covered=sum(flawless),
    ) | {name: fmean(values) for name, values in errors.items()}


def summary(rows: list[dict[str, str]]) -> list[str]:
    def values(name: str) -> list[float]:
        return [float(row[name]) for row in rows]

    flawless = sum(values("flawless"))
    return [
        rows[0]["corpus"],
        f"{rows[0]['size']}, {rows[0]['when']}",
        f"{fmean(values('covered')):.3f}",
        f"{fmean(values('smallest')):.3f}",
        f"{min(values('worst')):.3f}",
        f"{sum(values('flawless_covered')) / flawless:.3f} ({flawless:.0f})" if flawless else "",
        *(f"{fmean(values(name)):,.0f}" for name in ("width", "corrected", "predicted", "scaled")),
    ]


def main() -> None:
    flags = dal.Parser("class_counts", description=__doc__)
    flags.add_argument("table", type=Path)
    table = flags.parse_args().table
    rows = stored(table)
    for corpus, seed in itertools.product(CORPORA, range(SEEDS)):
        if any((row["corpus"], row["seed"]) == (corpus, str(seed)) for row in rows):
            continue
        file = labelled_file(examples(corpus), seed)
        for when, size in KINDS:
            figures = {name: f"{value:.5g}" for name, value in audited(*file, when, size, seed).items()}
            rows.append(dict(corpus=corpus, seed=str(seed), when=when, size=str(size)) | figures)
        dal.write(table, comma_separated([list(rows[0]), *(list(row.values()) for row in rows)]))
    groups = defaultdict(list)
    for row in rows:
        groups[row["corpus"], row["when"], row["size"]].append(row)
    header = "Corpus,Audit,Covered,Smallest,Worst,Flawless,Width,In all,Predicted,Audit alone".split(",")
    print(markdown([header, *map(summary, groups.values())]))


if __name__ == "__main__":
    sys.exit(dal.guarded("class_counts", main))
