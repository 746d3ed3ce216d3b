"""--init 0: round 0 has no label and trains nothing, so the method chooses its first texts too."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

import dal
from dal import Learner, Lesson, Model, Round, Row, Study, Texts
from dal_runs.settings import Settings


@dataclass(frozen=True)
class Untrained:
    """The model before any label. It finds every class equally likely, for every text."""

    study: Study

    def passes(self, texts: Texts, count: int) -> Tensor:
        """A pass for each class, sure of that class. Passes that agreed would make CEAL trust them."""
        return torch.eye(len(self.study.task.classes))[:, None].expand(-1, len(texts), -1)

    def predict(self, texts: Texts) -> Tensor:
        classes = len(self.study.task.classes)
        return torch.full((len(texts), classes), 1 / classes)

    def features(self, texts: Texts) -> Tensor:
        """The sums of word vectors that covering compares, which need no label."""
        return dal.tfidf(texts, self.study.lexicon.idf_V) @ self.study.task.table_VD.cpu()


def round_zero(study: Study, s: Settings) -> tuple[Row, Round]:
    done = Round(0, Untrained(study), study.task.classes, {}, [], {})
    row = dal.measure(done, study, dal.tested_rows(study, s, final=s.rounds == 0), s)
    seconds = dict(score=0.0, train=0.0, test=0.0)
    return row | dict(seconds=seconds, queried=[]), done


def without_untrained(learner: Learner, lesson: Lesson) -> Model:
    """The first training has no weights to go on from."""
    return learner(lesson._replace(last=None) if isinstance(lesson.last, Untrained) else lesson)
