"""Train the thesis's baseline on all of IMDB, once for both splits, where `dal.py train` measures one.

    python experiments/all_labels.py SEED lstm experiments/author.py:recipe

Each learner adds a line to runs/all-labels.csv, unless it has one for that seed.
"""

from __future__ import annotations

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import dal  # noqa: E402

TABLE = Path("runs/all-labels.csv")
SPLITS = ("validation", "test")


def accuracies(s: dal.Settings) -> list[float]:
    study = dal.study_for([s])
    start = dal.start_set(study.task.pool, study.corpus.labels, s.init, s.seed)
    (done,) = dal.rounds(study.task, dal.method_of(study, s), start, study.corpus.oracle, s)
    return [dal.measure(done, study, study.corpus.splits[split], s)["accuracy"] for split in SPLITS]


if __name__ == "__main__":
    seed, *learners = sys.argv[1:]
    if not TABLE.exists():
        TABLE.parent.mkdir(exist_ok=True)
        TABLE.write_text(f"learner,seed,{','.join(SPLITS)}\n")
    for learner in learners:
        if f"\n{learner},{seed}," not in TABLE.read_text():
            given = dict(dataset="imdb", preset="thesis", sort_batches=True, learner=learner, seed=int(seed))
            found = accuracies(dal.settle_device(dal.configure("train", **given)))
            with TABLE.open("a") as file:
                print(learner, seed, *found, sep=",", file=file)
    print(TABLE.read_text())
