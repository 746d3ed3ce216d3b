"""Train the thesis's baseline on all of IMDB, once for every split, where `dal.py train` measures one.

    python experiments/all_labels.py docs/results/all-labels.csv lstm experiments/author.py:recipe
    python experiments/all_labels.py docs/results/new-films.csv lstm --new-films --units 128

Each learner that the table lacks is trained with seed 0, and added.
"""

import keeping

import dal
from dal_runs.data import load_corpus
from dal_runs.settings import RunSettings, configure
from dal_text.method import method_of
from dal_text.study import prepare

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


def accuracies(s: RunSettings, splits: tuple[str, ...] = SPLITS) -> list[float]:
    corpus, raw = load_corpus(s, raw=s.learner != "lstm")
    if "new films" in splits:
        corpus = with_new_films(corpus)
    study = prepare(corpus, raw, s)
    start = dal.start_set(study.task.pool, corpus.labels, s.init, s.seed)
    (done,) = dal.rounds(study.task, method_of(study, s), start, corpus.oracle, s)
    return [dal.measure(done, study, corpus.splits[split], s)["accuracy"] for split in splits]


def main() -> None:
    flags = keeping.table_argument(__doc__)
    flags.add_argument("learners", nargs="+")
    flags.add_argument("--new-films", action="store_true", help="also hold out whole films")
    flags.add_argument("--units", type=int, default=285, help="a smaller LSTM trains sooner")
    args = flags.parse_args()
    splits = ("new films", *SPLITS) if args.new_films else SPLITS

    def measure(**key: object) -> list[keeping.Row]:
        s = configure("train", dataset="imdb", preset="thesis", sort_batches=True, units=args.units, **key)
        return [dict(zip(splits, accuracies(dal.settle_device(s), splits), strict=True))]

    print(keeping.filled(args.table, [dict(learner=name, seed=0) for name in args.learners], measure))


if __name__ == "__main__":
    main()
