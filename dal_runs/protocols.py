"""Protocols beyond the thesis's: an oracle that errs (--label-noise), a cold start (--init 0), and --stop."""

from dataclasses import dataclass

import torch
from torch import Tensor

import dal
from dal import Labels, Learner, Lesson, Model, Oracle, Round, Row, Study, Texts
from dal_runs.metrics import measure
from dal_runs.settings import RunSettings
from dal_text.stability import STEADY_ROUNDS, WATCHED, settling


def oracle_of(study: Study, s: RunSettings) -> Oracle:
    """A wrong answer is any other class. It depends on the seed and the row, so all methods meet the same."""
    truth, classes = study.corpus.labels, study.task.classes
    with dal.stream(s.seed, "label noise"):
        wrong_N = torch.rand(len(truth)) < s.label_noise
        shifts = (wrong_N * torch.randint(1, len(classes), wrong_N.shape)).tolist()

    def oracle(rows: list[int]) -> Labels:
        return {row: classes[(classes.index(truth[row]) + shifts[row]) % len(classes)] for row in rows}

    return oracle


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
        return dal.tfidf(texts, self.study.idf_V) @ self.study.task.table_VD.cpu()


def round_zero(study: Study, learner: Learner, s: RunSettings) -> tuple[Row, Round]:
    """Round 0 of a cold start has no label, so the method chooses its first texts too."""
    done = Round(0, Untrained(study), study.task.classes, {}, [], {})
    if s.names:
        done = dal.teach(study.task, learner, {}, 0, None, s.seed)
    row = measure(done, study, dal.tested_rows(study, s, final=s.rounds == 0), s)
    seconds = dict(score=0.0, train=0.0, test=0.0)
    return row | dict(seconds=seconds, queried=[]), done


def without_untrained(learner: Learner, lesson: Lesson) -> Model:
    """The first training has no weights to go on from."""
    return learner(lesson._replace(last=None) if isinstance(lesson.last, Untrained) else lesson)


class Stability:
    """Follows the classes that a simulation's rounds predict for the first texts of the pool."""

    def __init__(self, task: dal.Task, predictions: list[list[str]], stop: bool) -> None:
        self.sample = task.texts[task.pool[:WATCHED]]
        self.predictions = predictions  # of the last few rounds
        self.stop = stop

    def row(self) -> Row:
        changed, settled = settling(self.predictions)
        return dict(changed=changed, settled=settled)

    def has_stopped(self) -> bool:
        return self.stop and self.row()["settled"]

    def ends_after(self, done: Round) -> bool:
        """Add the round's predictions, and say whether the run ends with it."""
        class_N = done.model.predict(self.sample).argmax(-1)
        self.predictions = [*self.predictions[-STEADY_ROUNDS:], [done.classes[c] for c in class_N]]
        return self.has_stopped()
