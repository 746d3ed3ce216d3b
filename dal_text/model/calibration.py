"""Probabilities that mean something, from the chosen labels alone.

Chosen labels are the hardest, so a model that learns from them is too unsure of the rest, and its accuracy on
them says little. The teacher's held-out scores calibrate the teacher, whose confidence on unlabelled texts
then estimates the accuracy there. One temperature brings the model's mean confidence to that estimate, and
so changes no predicted class.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_text.model.held_out import Judged, says

USUAL = 0.6  # the factor of the teacher's logits before any label bears them out
DISSENT = 0.05  # another model's estimate is at most this far above the teacher's probability of its classes
IMAGINED = 2  # labels of classes that are met, so that a few labels never make all classes seem unmet


def logits_of(probs: Tensor) -> Tensor:
    return probs.clamp(min=1e-35).log()


def early_counts(labels_M: Tensor) -> Tensor:
    """How much each label counts, with a mean of 1. The earlier it came, the more like a random text it is.

    Its place is taken within its class, so that a file that is sorted by class gives the same.
    """
    if not len(labels_M):
        return torch.zeros(0)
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


def probe_of(task: dal.Task, lesson: dal.Lesson) -> dal.Texts | None:
    """Unlabelled texts, unless few are left."""
    taught = set(lesson.rows)
    rows = [row for row in task.pool[: dal.PROBE + len(taught)] if row not in taught][: dal.PROBE]
    return task.texts[rows] if len(rows) >= min(dal.PROBE // 10, len(task.pool)) else None


def calibrated(model: dal.Model, judged: Judged, task: dal.Task, lesson: dal.Lesson) -> Calibrated:
    """The judged teacher is the model's own, or else stands in for it."""
    teacher, labels_M, held_out_MC, met_M = judged
    counts_M = early_counts(labels_M) * met_M
    factor = says(held_out_MC[:, None], labels_M, counts_M, torch.tensor([USUAL]))
    probe = probe_of(task, lesson)
    texts = probe or task.texts[task.pool[: dal.PROBE]]
    logits_NC = logits_of(model.predict(texts))
    # With no unlabelled texts left, the held-out ones are a fair sample.
    if isinstance(model, dal.Mix):  # its logits have its teacher's scale
        accuracy = confidence(factor * (logits_NC if probe else held_out_MC))
    else:
        theirs_NC = factor * teacher.logits(texts)[0]
        endorsed = float(theirs_NC.softmax(-1).gather(1, logits_NC.argmax(1, keepdim=True)).mean())
        accuracy = min(confidence(theirs_NC if probe else factor * held_out_MC), endorsed + DISSENT)
    # Good and Turing's estimate of the share of texts whose class has no label, and cannot be predicted
    unmet = float((1 - met_M).sum()) / (len(met_M) + IMAGINED)
    return Calibrated(model, factor_for(logits_NC, accuracy * (1 - unmet)))
