"""dal's loop taken apart, for a caller that decides when to train and when to choose."""

from __future__ import annotations

from typing import Any

import dal
from dal_label.model import find
from dal_label.model.classifier import Classifier, prepare
from dal_runs.methods import method_of
from dal_runs.settings import configure


class Rounds:
    """Calling `train` and `choose` in turn gives the models and the queries of `learn`."""

    def __init__(self, texts: list[str], settings: dict[str, Any]) -> None:
        self.settings = settings
        schedule = dict(dataset="own texts", init=settings["query"], rounds=len(texts))
        self.study, self.s = prepare(texts, dal.settle_device(configure(**settings | schedule)))
        self.learner, self.select = method_of(self.study, self.s)
        self.last: dal.Round | None = None
        self.adopted = False  # whether the last round's model was loaded, and not trained here
        self.guesses: dal.Labels = {}  # CEAL's pseudo-labels for the next training

    def train(self, labels: dal.Labels) -> Classifier:
        dal.settle_device(self.s)  # some of what it sets holds only in the thread that calls it
        number = self.last.number + 1 if self.last else 0
        earlier = None if self.adopted else self.last
        taught = self.guesses | labels
        done = dal.teach(self.study.task, self.learner, taught, number, earlier, self.s.seed)
        self.last = done._replace(labels=labels)
        self.adopted = False
        self.guesses = {}
        return Classifier(done.model, done.classes, self.study.lexicon, self.s)

    def adopt(self, model: Classifier, labels: dal.Labels) -> bool:
        """Take a stored model of these labels as round 0, if it numbers the words as these texts do."""
        if model._lexicon.words != self.study.lexicon.words:
            return False
        self.last = dal.Round(0, model._model, model.classes, labels, [], {})
        self.adopted = True
        return True

    def like_the_finds(self, labels: dal.Labels) -> list[int]:
        """The next batch while the only labels are finds, and so there is no model."""
        if len(labels) == len(self.study.task.pool):
            return []
        dal.settle_device(self.s)
        return find.like_the_finds(self.study.task, self.select, labels, self.s)

    def choose(self, taken: list[int]) -> list[int]:
        """The next batch by the last round's model, from the rows that are not `taken`."""
        assert self.last
        labels = {row: self.last.labels.get(row) for row in taken}
        if len(labels) == len(self.study.task.pool):
            return []
        dal.settle_device(self.s)
        last = self.last._replace(labels=labels)
        rows, self.guesses = dal.choose(self.study.task, self.select, last, self.s)
        return rows
