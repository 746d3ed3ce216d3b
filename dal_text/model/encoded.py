"""A sentence encoder's vectors, as one more block of the teacher's features."""

from typing import NamedTuple, Self

import torch.nn.functional as F
from torch import Tensor

import dal
from dal_text.messages import remark
from dal_text.model.encoder import Encoder
from dal_text.study import strings

FIRST, LAST = 40, 130  # words that are encoded of a longer text: its subject, and its conclusion
SELF_TRAINED_ON = 3000  # texts at the front of the pool
LENGTH = 3  # of a text's vector, beside a TF-IDF vector of length 1


def ends_of(text: str) -> str:
    words = text.split()
    return text if len(words) <= FIRST + LAST else " ".join(words[:FIRST] + words[-LAST:])


class Encoded(NamedTuple):
    encoder: Encoder
    prefix: str
    centre_D: Tensor  # some encoders give all texts much the same vector

    @classmethod
    def fit(cls, encoder: Encoder, task: dal.Task) -> Self:
        texts = strings(task.texts[task.pool[:SELF_TRAINED_ON]])
        ends = list(map(ends_of, texts))
        if ends != texts:
            remark(f"Of a longer text, the encoder reads the first {FIRST} and the last {LAST} words.")
        return cls(encoder, encoder.prefix, encoder.encode(ends).mean(0))

    def features(self, texts: dal.Texts) -> Tensor:
        vectors_ND = self.encoder.encode(list(map(ends_of, strings(texts))), self.prefix)
        return LENGTH * F.normalize(vectors_ND - self.centre_D)


def on_vectors(block: Encoded, pool_ND: Tensor, lesson: dal.Lesson) -> list[dal.Linear]:
    """Logistic regression, and the classes' centres under the soft labels that it gives the pool."""
    features = [block.features(lesson.texts)]
    weight_DC, bias_1C = dal.logistic_regression(features, lesson.labels_N, len(lesson.classes))
    fitted = dal.evened(dal.Linear(block, weight_DC, bias_1C[0]), pool_ND, len(lesson.rows))
    soft_NC = dal.soft_labels(pool_ND @ weight_DC + fitted.bias_C, dal.SELF_TRAINING_SCALE)
    centres_DC = pool_ND.T @ (F.normalize(soft_NC, 1, 0) - 1 / len(pool_ND))
    logits_NC = pool_ND @ centres_DC
    centres = dal.Linear(block, centres_DC, -logits_NC.mean(0))
    return [fitted, centres.times(1 / dal.logit_scale(dal.centred(logits_NC)))]
