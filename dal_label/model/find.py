"""--find: ask for the likeliest texts of one class."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import dal
from dal_label.model import ridge
from dal_label.model.blend import Blend, Reader
from dal_label.model.ridge import Points
from dal_label.reading.spelling import class_name
from dal_runs.data import strings
from dal_runs.settings import Settings

RANKED = 20_000  # a larger pool is ranked on a fresh sample of this size in each round
ENCODER_SHARE = 0.5
NOISE = 0.5
TYPICAL = 4  # the bonus for being typical, in standard deviations of the scores, times the number of labels
TYPICAL_AT_FIRST = 0.25  # the bonus itself, while only finds are known


def learner(reader: Reader, s: Settings, lesson: dal.Lesson) -> Blend:
    """Ridge regression in which every class counts alike, however few its labels."""
    labels_M = lesson.labels_N
    noise_M = NOISE * labels_M.bincount()[labels_M] * len(labels_M.unique()) / len(labels_M)
    points = reader.points(strings(lesson.texts))
    regression, held_out_MC = ridge.fit(points, labels_M, len(lesson.classes), 1, noise_M)
    (factor,) = ridge.factors([held_out_MC], labels_M, [5])
    return Blend(reader, regression, factor, None, 0.0, s)


def standardised(values_N: Tensor) -> Tensor:
    return (values_N - values_N.mean()) / values_N.std(correction=0).clamp(min=1e-9)


def mean_similarity(points: Points, others: Points) -> Tensor:
    sparse_N = points.sparse_NV @ others.sparse_NV.mean(0).A1
    return torch.from_numpy(sparse_N).float() + points.dense_ND @ others.dense_ND.mean(0)


def only_finds(labels: dal.Labels, wanted: str) -> bool:
    """Whether there are labels, and all are of the wanted class. No model can be trained on those."""
    return {class_name(label) for label in labels.values() if label} == {class_name(wanted)}


def like_the_finds(task: dal.Task, select: dal.Selection, labels: dal.Labels, s: Settings) -> list[int]:
    """The batch to ask about while there are `only_finds`."""
    no_model: Any = None
    return dal.choose(task, select, dal.Round(0, no_model, [], labels, [], {}), s)[0]


def likeliest(
    reader: Reader, task: dal.Task, s: Settings, candidates: dal.Candidates, count: int
) -> list[int]:
    """Random rows until the class has been met. While labels are few, typical texts get a bonus: the
    likeliest are then just the neighbours of one or two finds, and teach little about the rest.

    While there is no model, as only finds are known, the likeliest are the most similar to those.
    """
    last = candidates.last
    names = list(map(class_name, last.classes))
    if class_name(s.find) not in map(class_name, last.labels.values()):
        return candidates.rows[:count]
    free = [row for row in task.pool if row not in last.labels]
    rows = dal.shuffled(free, s.seed, last.number, "find")[: max(RANKED, s.pool_sample)]
    points = reader.points(strings(task.texts[rows]))
    if isinstance(last.model, Blend):
        scores_N = last.model.ridge.scores(points)[:, names.index(class_name(s.find))]
        bonus = TYPICAL / len(last.labels)
    else:
        finds = [row for row, label in last.labels.items() if label]
        scores_N = mean_similarity(points, reader.points(strings(task.texts[finds])))
        bonus = TYPICAL_AT_FIRST
    scores_N = standardised(scores_N) + bonus * standardised(mean_similarity(points, points))
    return [rows[at] for at in dal.best(scores_N, count)]
