"""Train the thesis's baseline on all of IMDB, once for every split, where `dal.py train` measures one.

    python experiments/all_labels.py SEED lstm experiments/author.py:recipe
    python experiments/all_labels.py --new-films --units 128 SEED lstm

Each learner adds a line to runs/all-labels.csv or runs/new-films.csv, with any --units in the name. It is
skipped if it has a line for that seed, so delete its lines after editing it.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import dal  # noqa: E402
from dal_runs.data import (
    load_corpus,  # noqa: E402
    prepare,  # noqa: E402
)
from dal_runs.methods import method_of  # noqa: E402
from dal_runs.settings import (
    Settings,  # noqa: E402
    configure,  # noqa: E402
)

SPLITS = ("validation", "test")


def with_new_films(corpus: dal.Corpus) -> dal.Corpus:
    """A further split: the last tenth of each class's training reviews.

    A film's reviews of one class have consecutive numbers, so sorting by file name mostly holds them out
    together. Its reviews of the other class, if it has any, may stay in the pool.
    """
    training = sorted(corpus.splits["pool"] + corpus.splits["validation"])
    held = set()
    for label in set(corpus.labels):
        rows = [row for row in training if corpus.labels[row] == label]
        held |= set(rows[len(rows) * 9 // 10 :])
    splits = {name: [row for row in rows if row not in held] for name, rows in corpus.splits.items()}
    return corpus._replace(splits=splits | {"new films": sorted(held)})


def accuracies(s: Settings, splits: tuple[str, ...] = SPLITS) -> list[float]:
    corpus, raw = load_corpus(s, raw=s.learner != "lstm")
    if "new films" in splits:
        corpus = with_new_films(corpus)
    study = prepare(corpus, raw, s)
    start = dal.start_set(study.task.pool, corpus.labels, s.init, s.seed)
    (done,) = dal.rounds(study.task, method_of(study, s), start, corpus.oracle, s)
    return [dal.measure(done, study, corpus.splits[split], s)["accuracy"] for split in splits]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--new-films", action="store_true", help="also hold out whole films")
    parser.add_argument("--units", type=int, help="a smaller LSTM than the thesis's trains sooner")
    parser.add_argument("seed", type=int)
    parser.add_argument("learners", nargs="+")
    args = parser.parse_args()
    name = "new-films" if args.new_films else "all-labels"
    table = Path(f"runs/{name}-{args.units}.csv" if args.units else f"runs/{name}.csv")
    size = dict(units=args.units) if args.units else {}
    splits = ("new films", *SPLITS) if args.new_films else SPLITS
    if not table.exists():
        table.parent.mkdir(exist_ok=True)
        table.write_text(f"learner,seed,{','.join(splits)}\n")
    for learner in args.learners:
        if f"\n{learner},{args.seed}," not in table.read_text():
            given = dict(dataset="imdb", preset="thesis", sort_batches=True, learner=learner, seed=args.seed)
            found = accuracies(dal.settle_device(configure("train", **given, **size)), splits)
            with table.open("a") as file:
                print(learner, args.seed, *found, sep=",", file=file)
    print(table.read_text())


if __name__ == "__main__":
    main()
