"""--find: ask for the likeliest texts of one class."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import dal
from dal_text.files.spelling import class_name
from dal_text.model import least_squares
from dal_text.model.encoded import LENGTH, Encoded
from dal_text.model.features import PIECES_UP_TO, Points, Wording
from dal_text.settings import Settings

RANKED = 20_000  # a larger pool is ranked on a fresh sample of this size in each round
# The size of the dense features beside the terms, and the loss.
FOR_ABSTRACTS = 0.35, least_squares.Loss(penalty=5, ratio=30)
FOR_SHORT_TEXTS = 0.5, least_squares.Loss(penalty=0.5, ratio=1)
TYPICAL = 4  # the bonus for being typical, in standard deviations of the scores, times the number of labels
TYPICAL_AT_FIRST = 0.25  # the bonus itself, while only finds are known


class Ranker(NamedTuple):
    """The model of --find: a teacher with no LSTM."""

    teacher: dal.Teacher
    drop: float  # the rate at which a pass drops its features

    def predict(self, texts: dal.Texts) -> Tensor:
        return self.teacher.logits(texts)[0].softmax(-1)

    def passes(self, texts: dal.Texts, count: int) -> Tensor:
        return self.teacher.logits(texts, count if self.drop else 1, self.drop).softmax(-1)


def standardised(values_N: Tensor) -> Tensor:
    return (values_N - values_N.mean()) / values_N.std(correction=0).clamp(min=1e-9)


def mean_similarity(points: Points, others: Points) -> Tensor:
    return points.times(others.sum(np.full(len(others), 1 / len(others))))


def only_finds(labels: dal.Labels, wanted: str) -> bool:
    """Whether there are labels, and all are of the wanted class. No model can be trained on those."""
    return {class_name(label) for label in set(labels.values()) if label} == {class_name(wanted)}


class Finder:
    """The learner and the selection of --find: a quick solver, on the teacher's features."""

    def __init__(self, pool: dal.Pool, encoded: Encoded | None, s: Settings) -> None:
        is_short = pool.texts.lengths_N.float().mean() < PIECES_UP_TO
        size, self.loss = FOR_SHORT_TEXTS if is_short else FOR_ABSTRACTS
        self.task = pool.task
        self.wording = Wording(pool, size)
        self.encoded = encoded
        self.s = s
        self.latest: tuple[Ranker, Tensor] | None = None  # the last model, with its weights for `Points`

    def read(self, texts: dal.Texts) -> Points:
        points = self.wording.points(texts)
        if not self.encoded:
            return points
        vectors_ND = self.encoded.features(texts) / LENGTH
        return Points(points.sparse_NF, torch.cat([points.dense_ND, vectors_ND], 1))

    @cached_property
    def kept(self) -> tuple[dict[int, int], Points]:
        """The points of a whole pool that is small enough, and each row's place among them."""
        return {row: at for at, row in enumerate(self.task.pool)}, self.read(self.task.texts[self.task.pool])

    def points(self, rows: list[int]) -> Points:
        if len(self.task.pool) > RANKED:
            return self.read(self.task.texts[rows])
        places, points = self.kept
        return points[[places[row] for row in rows]]

    def learn(self, lesson: dal.Lesson) -> Ranker:
        wanted_C = [class_name(name) == class_name(self.s.find) for name in lesson.classes]
        points = self.points(lesson.rows)
        weight_KC, bias_C = least_squares.fit(points, lesson.labels_N.numpy(), wanted_C, self.loss)
        of_words = len(self.wording.terms.idf_F) + len(self.wording.centre_D)
        words_KC, encoder_DC = weight_KC.tensor_split([of_words])
        linears = [self.wording.linear(words_KC, bias_C)]
        if self.encoded:
            linears.append(dal.Linear(self.encoded, encoder_DC / LENGTH, torch.zeros_like(bias_C)))
        drop = 0 if self.s.posterior == "softmax" else self.s.drop_word
        self.latest = Ranker(dal.Teacher(linears), drop), weight_KC
        return self.latest[0]

    def select(self, candidates: dal.Candidates, count: int) -> list[int]:
        """Random rows until the class has been met. While labels are few, typical texts get a bonus: the
        likeliest are then just the neighbours of one or two finds, and teach little about the rest.

        While there is no model, as only finds are known, the likeliest are the most similar to those.
        """
        last, s = candidates.last, self.s
        if class_name(s.find) not in map(class_name, set(last.labels.values())):
            return candidates.rows[:count]
        free = [row for row in self.task.pool if row not in last.labels]
        rows = dal.shuffled(free, s.seed, last.number, "find")[: max(RANKED, s.pool_sample)]
        points = self.points(rows)
        if last.model:
            scores_N = points.times(self.weights_for(last))
            bonus = TYPICAL / len(last.labels)
        else:
            finds = [row for row, label in last.labels.items() if label]
            scores_N = mean_similarity(points, self.points(finds))
            bonus = TYPICAL_AT_FIRST
        scores_N = standardised(scores_N) + bonus * standardised(mean_similarity(points, points))
        return [rows[at] for at in dal.best(scores_N, count)]

    def weights_for(self, last: dal.Round) -> Tensor:
        """[K], of the wanted class. A model that was loaded has them folded, and is quick to train again."""
        if not self.latest or self.latest[0] is not last.model:
            last = dal.teach(self.task, self.learn, last.labels, last.number, None, self.s.seed)
        assert self.latest
        return self.latest[1][:, list(map(class_name, last.classes)).index(class_name(self.s.find))]
