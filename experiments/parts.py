"""What each part of `fast` adds, on the last labels of stored runs of one corpus, as lines of CSV.

    python experiments/parts.py runs/fast/trec-*-bald-*

The LSTM and the teacher are the stored ones. The teacher's variants are fitted here, on the same labels.
"""

import copy
import sys
from collections.abc import Iterator
from pathlib import Path

import keeping  # noqa: F401
import torch
from torch import Tensor

import dal
from dal_runs.data import study_for
from dal_runs.folders import read_config, read_rows
from dal_runs.settings import RunSettings
from dal_text.storing import load_model, restore


def without_pairs(pool: dal.Pool) -> dal.Pool:
    changed = copy.copy(pool)
    pairs = len(pool.terms.pairs_P)
    changed.terms = dal.Terms(pool.terms.pairs_P[:0], pool.terms.idf_F[pairs:])
    changed.tfidf_NF, changed.tfidf_FN = dal.with_transpose(changed.terms.tfidf(pool.texts))
    changed.tables = [table_FD[pairs - len(pool.terms.idf_F) :] for table_FD in pool.tables]
    return changed


def variants(model: dal.Mix, lesson: dal.Lesson, pool: dal.Pool, texts: dal.Texts) -> dict[str, Tensor]:
    """Each variant's scores [N, C] for the texts."""
    both_NC, lstm_NC = model.with_and_without_linear(texts)
    without_topics = copy.copy(pool)
    without_topics.tables = pool.tables[:1]
    teachers: dict[str, dal.Teacher | dal.Linear] = {
        "teacher alone": model.teacher,
        "teacher without self-training": dal.fit_linear(lesson, pool.terms, pool.tables),
        "teacher without pairs": dal.self_trained(without_pairs(pool), lesson),
        "teacher without topics": dal.self_trained(without_topics, lesson),
    }
    logits = {name: teacher.logits(texts)[0] for name, teacher in teachers.items()}
    return {"both": both_NC, "LSTM alone": lstm_NC} | logits


def accuracies(folders: list[Path]) -> Iterator[tuple[str, int, str, float]]:
    """The corpus, the seed, a variant and its accuracy, for runs of one corpus."""
    s = dal.settle_device(RunSettings.restore(read_config(folders[0])))
    study = study_for([s])
    task = study.task
    pool = dal.Pool(task, study.idf_V)
    truth_N = torch.tensor([task.classes.index(label) for label in study.corpus.labels])
    tested = study.corpus.splits[s.split]
    for folder in folders:
        stored = load_model(folder)
        model = restore(stored, s)
        assert isinstance(model, dal.Mix)
        rows = [at for row in read_rows(folder) for at in row["queried"]]
        lesson = dal.Lesson(0, rows, task.texts[rows], truth_N[rows], task.classes, None)
        for name, scores_NC in variants(model, lesson, pool, task.texts[tested]).items():
            right_N = scores_NC.argmax(-1) == truth_N[tested]
            yield s.dataset, stored["settings"].seed, name, round(int(right_N.sum()) / len(tested), 5)


if __name__ == "__main__":
    for line in accuracies([Path(name) for name in sys.argv[1:]]):
        print(*line, sep=",", flush=True)
