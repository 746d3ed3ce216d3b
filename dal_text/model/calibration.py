"""Probabilities that mean something, from the chosen labels alone.

Chosen labels are the hardest, so a model that learns from them is too unsure of the rest, and its accuracy on
them says little. A cheap stand-in for the LSTM gives a held-out score for every label. Those calibrate the
stand-in, whose confidence on unlabelled texts then estimates the accuracy there. One temperature brings the
LSTM's mean confidence to that estimate, and so changes no predicted class.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_text import storing
from dal_text.model import ridge
from dal_text.model.ridge import Points, Ridge

PROBE = 500  # texts on which confidence is measured
VECTOR_SHARE = 0.3  # of the similarity of two texts; their words have the rest


class Trust(NamedTuple):
    """Bounds on a model's mean confidence, relative to the accuracy that the stand-in estimates."""

    lead: tuple[float, float]  # the confidence lies above the estimate by at least and at most this much
    dissent: float  # the estimate is at most this far above the stand-in's probability of the model's classes


ANY_MODEL = Trust(lead=(0.01, 0.04), dissent=0.05)
# A self-trained teacher sees more than the stand-in does, so it may disagree freely: 1 sets no bound.
SELF_TRAINED = Trust(lead=(0.01, 0.1), dissent=1)


def logits_of(probs: Tensor) -> Tensor:
    return probs.clamp(min=1e-35).log()


class Cued(NamedTuple):
    """A regression on points whose words are weighted as the teacher weights its cues."""

    regression: Ridge
    gain_V: Tensor

    def scores(self, points: Points) -> Tensor:
        return self.regression.scores(with_gains(points, self.gain_V))


def with_gains(points: Points, gain_V: Tensor) -> Points:
    """The points with each word's feature times its gain, and back at a length of 1 if that is passed."""
    sparse_NV = points.sparse_NV @ scipy.sparse.diags(gain_V.numpy())
    squares_N = sparse_NV.power(2).sum(1).A1 + points.dense_ND.square().sum(1).numpy()
    shrink_N = squares_N.clip(min=1) ** -0.5
    dense_ND = points.dense_ND * torch.from_numpy(shrink_N)[:, None]
    return Points(scipy.sparse.diags(shrink_N) @ sparse_NV, dense_ND)


class StandIn:
    """Ridge regression on what the LSTM and its teacher see: a text's words and their vectors."""

    def __init__(self, study: dal.Study) -> None:
        self.task = study.task
        self.idf_V = study.idf_V
        self.centre_D = study.embed(study.task.pool[:2000]).mean(0)

    def points(self, texts: dal.Texts) -> Points:
        tfidf_NV = dal.tfidf(texts, self.idf_V)
        summed_ND = F.normalize(tfidf_NV @ self.task.table_VD.cpu() - self.centre_D)
        cells = tfidf_NV.values().numpy(), tfidf_NV.indices().numpy()
        sparse_NV = scipy.sparse.csr_matrix(cells, tuple(tfidf_NV.shape))
        return Points(math.sqrt(1 - VECTOR_SHARE) * sparse_NV, math.sqrt(VECTOR_SHARE) * summed_ND)

    def fit(self, lesson: dal.Lesson) -> tuple[Cued, Tensor]:
        gain_V = dal.cue_gains(dal.tfidf(lesson.texts, self.idf_V), lesson)
        points = with_gains(self.points(lesson.texts), gain_V)
        regression, held_out_MC = ridge.fit(points, lesson.labels_N, len(lesson.classes), 1, 0.2)
        return Cued(regression, gain_V), held_out_MC

    def unlabelled(self, lesson: dal.Lesson) -> list[int]:
        taught = set(lesson.rows)
        return [row for row in self.task.pool[: PROBE + len(taught)] if row not in taught][:PROBE]

    def unmet_share(self, lesson: dal.Lesson) -> float:
        """The share of texts whose class has no label yet, and so cannot be predicted rightly.

        Good and Turing's estimate of it is the share of the labels that are their class's only one. Two
        more labels are counted, so that a few never give a share of 1.
        """
        if self.task.classes and len(lesson.labels_N.unique()) == len(self.task.classes):
            return 0  # a simulation knows its classes, and has met them all
        labels = dict(zip(lesson.rows, lesson.labels_N.tolist(), strict=True))
        return list(Counter(labels.values()).values()).count(1) / (len(labels) + 2)

    def probe(self, lesson: dal.Lesson) -> dal.Texts:
        """Unlabelled texts, or any if few are left."""
        rows = self.unlabelled(lesson)
        return self.task.texts[rows if len(rows) >= PROBE // 10 else self.task.pool[:PROBE]]


def early_counts(labels_M: Tensor) -> Tensor:
    """How much each label counts, with a mean of 1. The earlier it came, the more like a random text it is.

    Its place is taken within its class, so that a file that is sorted by class gives the same.
    """
    sizes_C = labels_M.bincount()
    places_M = F.one_hot(labels_M).cumsum(0).gather(1, labels_M[:, None])[:, 0] / sizes_C[labels_M]
    counts_M = (places_M + max(0.1, 100 / len(labels_M))) ** -2
    return counts_M / counts_M.mean()


def confidence(logits_NC: Tensor) -> float:
    return float(logits_NC.softmax(-1).amax(-1).mean())


def factor_for(logits_NC: Tensor, wanted: float) -> float:
    """The factor of the logits, between 1/20 and 20, at which their mean confidence is `wanted`."""
    low, high = 1 / 20, 20.0
    for _ in range(20):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if confidence(middle * logits_NC) < wanted else (low, middle)
    return middle


class Calibrated(NamedTuple):
    model: dal.Model
    factor: float  # 1 / temperature

    def passes(self, texts: dal.Texts, count: int) -> Tensor:
        return (self.factor * logits_of(self.model.passes(texts, count))).softmax(-1)

    def predict(self, texts: dal.Texts) -> Tensor:
        return (self.factor * logits_of(self.model.predict(texts))).softmax(-1)

    @property
    def with_and_without_linear(self) -> Callable[[dal.Texts], Tensor] | None:
        both = getattr(self.model, "with_and_without_linear", None)
        return both and (lambda texts: (self.factor * logits_of(both(texts))).softmax(-1))

    def state(self) -> dal.Values:
        return storing.state(self.model) | {"calibration": self.factor}


def calibrated(learner: dal.Learner, stand_in: StandIn, trust: Trust, lesson: dal.Lesson) -> Calibrated:
    model = learner(lesson._replace(last=lesson.last and lesson.last.model))
    regression, held_out_MC = stand_in.fit(lesson)
    (factor,) = ridge.factors([held_out_MC], lesson.labels_N, [5], early_counts(lesson.labels_N))
    probe = stand_in.probe(lesson)
    theirs_NC = factor * regression.scores(stand_in.points(probe))
    logits_NC = logits_of(model.predict(probe))
    few_left = len(stand_in.unlabelled(lesson)) < len(probe)
    accuracy = confidence(factor * held_out_MC if few_left else theirs_NC)
    endorsed = float(theirs_NC.softmax(-1).gather(1, logits_NC.argmax(1, keepdim=True)).mean())
    accuracy = min(accuracy, endorsed + trust.dissent)  # a poor model must not get the stand-in's confidence
    least, most = (accuracy + min(lead, 10 * lead * (1 - accuracy)) for lead in trust.lead)  # at most 1
    wanted = min(max(confidence(logits_NC), least), most)
    wanted *= 1 - stand_in.unmet_share(lesson)
    return Calibrated(model, factor_for(logits_NC, wanted))


def uncalibrated(select: dal.Selection, candidates: dal.Candidates, count: int) -> list[int]:
    """Select by the model as it was trained, so that calibration changes no query."""
    model = candidates.last.model
    if isinstance(model, Calibrated):
        candidates.last = candidates.last._replace(model=model.model)
    return select(candidates, count)
