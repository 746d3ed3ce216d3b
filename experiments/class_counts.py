"""How often the report's intervals hold each class's true size: a few models, each under many audits.

    python experiments/class_counts.py docs/results/class-counts.csv

Each model's rows are added to the table, and are not made again. BANKING77 must be in $DAL_DATA.
`Covered` is the share of the intervals that hold the true size. The next three are that for the smallest
classes, for the worst class, and after flawless audits (with their number). The last four are means in texts:
the interval's width, and the error of `in all`, of the uncorrected predictions, and of the audit scaled up.
"""

import random
import sys
from collections import Counter, defaultdict
from statistics import fmean

import keeping
import pandas
from own_texts import learnt, load

import dal
from dal_label.counts import class_counts
from dal_label.report import classify
from dal_text.tables import markdown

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
    classes = [truth[text] for text in texts]
    reserve = round(RESERVE * len(texts))
    known: dal.Labels = dict.fromkeys(range(reserve))
    model = learnt(texts, classes, known, init=BATCH, query=BATCH, rounds=BATCHES - 1, seed=seed)
    pairs = list(zip(classes, classify(model, texts), strict=True))
    rest = [pair for row, pair in enumerate(pairs) if row not in known]
    return [classes[row] for row in known if row >= reserve], rest, pairs[:reserve]


def audited(labels: list[str], rest: Pairs, reserve: Pairs, when: str, size: int, seed: int) -> keeping.Row:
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
            scaled = found[one.name] * len(others) / size
            errors["scaled"].append(abs(one.labelled + scaled - sizes[one.name]))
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


def measure(corpus: str, seed: int) -> list[keeping.Row]:
    file = labelled_file(examples(corpus), seed)
    return [dict(when=when, size=size) | audited(*file, when, size, seed) for when, size in KINDS]


def summary(corpus: str, when: str, size: int, rows: pandas.DataFrame) -> list[str]:
    shares = [f"{share:.3f}" for share in (rows.covered.mean(), rows.smallest.mean(), rows.worst.min())]
    flawless = rows.flawless.sum()
    shares.append(f"{rows.flawless_covered.sum() / flawless:.3f} ({flawless:.0f})" if flawless else "")
    texts = [f"{rows[name].mean():,.0f}" for name in ("width", "corrected", "predicted", "scaled")]
    return [corpus, f"{size}, {when}", *shares, *texts]


def main() -> None:
    keys = [dict(corpus=corpus, seed=seed) for corpus in CORPORA for seed in range(SEEDS)]
    table = keeping.filled(keeping.table_argument(__doc__).parse_args().table, keys, measure)
    groups = table.groupby(["corpus", "when", "size"], sort=False)
    header = "Corpus,Audit,Covered,Smallest,Worst,Flawless,Width,In all,Predicted,Audit alone".split(",")
    print(markdown([header, *(summary(corpus, when, size, rows) for (corpus, when, size), rows in groups)]))


if __name__ == "__main__":
    sys.exit(dal.guarded("class_counts", main))
