"""--find: ask for the likeliest texts of one class."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

import dal
from dal_text.files.spelling import class_name
from dal_text.model import least_squares
from dal_text.model.blend import Blend, Reader
from dal_text.model.encoder import encoder_for
from dal_text.model.ridge import Points
from dal_text.model.tfidf import SHARES
from dal_text.settings import Settings
from dal_text.study import strings

RANKED = 20_000  # a larger pool is ranked on a fresh sample of this size in each round
ENCODER_SHARE = 0.5
SHORT = 50  # words in the average text
# The shares of the kinds of terms, and the loss. In abstracts, pieces of words only take time.
FOR_ABSTRACTS = (0.45, 0.45), least_squares.Loss(penalty=5, ratio=30)
FOR_SHORT_TEXTS = SHARES, least_squares.Loss(penalty=0.5, ratio=1)
TYPICAL = 4  # the bonus for being typical, in standard deviations of the scores, times the number of labels
TYPICAL_AT_FIRST = 0.25  # the bonus itself, while only finds are known


def method(task: dal.Task, s: Settings) -> dal.Method:
    sample = task.texts[task.pool[:RANKED]]
    shares, loss = FOR_SHORT_TEXTS if sample.lengths_N.float().mean() < SHORT else FOR_ABSTRACTS
    encoder = encoder_for(s.encoder, s) if s.encoder else None
    reader = Reader.fit(strings(sample), encoder, ENCODER_SHARE, s, shares)
    learner = partial(train, reader, loss, s)
    return learner, partial(likeliest, reader, learner, task, s)


def train(reader: Reader, loss: least_squares.Loss, s: Settings, lesson: dal.Lesson) -> Blend:
    wanted_C = [class_name(name) == class_name(s.find) for name in lesson.classes]
    head = least_squares.fit(reader.points(strings(lesson.texts)), lesson.labels_N.numpy(), wanted_C, loss)
    return Blend(reader, head, 1.0, None, 0.0, s)


def standardised(values_N: Tensor) -> Tensor:
    return (values_N - values_N.mean()) / values_N.std(correction=0).clamp(min=1e-9)


def mean_similarity(points: Points, others: Points) -> Tensor:
    return points.times(others.sum(np.full(len(others), 1 / len(others))))


def only_finds(labels: dal.Labels, wanted: str) -> bool:
    """Whether there are labels, and all are of the wanted class. No model can be trained on those."""
    return {class_name(label) for label in set(labels.values()) if label} == {class_name(wanted)}


def likeliest(
    reader: Reader, learner: dal.Learner, task: dal.Task, s: Settings, candidates: dal.Candidates, count: int
) -> list[int]:
    """Random rows until the class has been met. While labels are few, typical texts get a bonus: the
    likeliest are then just the neighbours of one or two finds, and teach little about the rest.

    While there is no model, as only finds are known, the likeliest are the most similar to those.
    """
    last = candidates.last
    if class_name(s.find) not in map(class_name, set(last.labels.values())):
        return candidates.rows[:count]
    free = [row for row in task.pool if row not in last.labels]
    rows = dal.shuffled(free, s.seed, last.number, "find")[: max(RANKED, s.pool_sample)]
    points = reader.points(strings(task.texts[rows]))
    if last.model:
        model: Any = last.model
        if model.reader is not reader:  # it was loaded, and training is quicker than reading the pool anew
            last = dal.teach(task, learner, last.labels, last.number, None, s.seed)
            model = last.model
        wanted = list(map(class_name, last.classes)).index(class_name(s.find))
        scores_N = points.times(model.head.weight_FC[:, wanted])
        bonus = TYPICAL / len(last.labels)
    else:
        finds = [row for row, label in last.labels.items() if label]
        scores_N = mean_similarity(points, reader.points(strings(task.texts[finds])))
        bonus = TYPICAL_AT_FIRST
    scores_N = standardised(scores_N) + bonus * standardised(mean_similarity(points, points))
    return [rows[at] for at in dal.best(scores_N, count)]
