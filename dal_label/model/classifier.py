"""The loop with a person or a program as its oracle, and the trained model that it gives."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_label.model import blend, find, method, ridge, tokeniser
from dal_label.model.tfidf import Wording
from dal_label.reading.in_memory import Rows, as_strings
from dal_label.reading.spelling import class_name
from dal_runs import data, models
from dal_runs.data import RawTexts
from dal_runs.methods import method_of
from dal_runs.settings import Settings, configure

__all__ = ["Classifier", "learn"]

NOT_STORED = "a model from your own learner is not stored: keep its labels, and train it again"


class Classifier:
    """A trained model with all that it needs for new texts. `learn` yields them, and run folders hold one."""

    def __init__(self, model: dal.Model, classes: list[str], lexicon: dal.Lexicon, s: Settings) -> None:
        self._model = model
        self._lexicon = lexicon
        self._settings = s
        self.classes = classes
        self.notes: dict[str, Any] = {}  # plain values that are saved and loaded with it

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: at for at, word in enumerate(self._lexicon.words)}

    @cached_property
    def _whole(self) -> dal.Model:
        """The model with the spare words in its table, and a last, zero row for every other word."""
        stored = models.state(self._model)
        if "table" not in stored:
            return self._model
        table_VD = stored["table"]
        spare_VD = self._lexicon.spare_VD.to(table_VD)
        spare_VD = F.pad(spare_VD, (0, table_VD.shape[1] - spare_VD.shape[1], 0, 1))
        return method.restore(stored | {"table": torch.cat([table_VD, spare_VD])}, self._settings)

    def _encode(self, texts: Sequence[str]) -> dal.Texts:
        s = self._settings
        texts = as_strings(texts)
        split = tokeniser.tokenise if s.tokeniser == "own" else dal.tokenise
        unknown = len(self._lexicon.words)
        ids = [[self._ids.get(word, unknown) for word in split(text)[: s.max_words]] for text in texts]
        flat = torch.tensor([*itertools.chain(*ids), unknown])
        return RawTexts.beside(dal.Texts.of(flat, torch.tensor(list(map(len, ids)))), texts)

    def predict(self, texts: Sequence[str]) -> Tensor:
        """Probabilities [N, C] with dropout off, in the order of `classes`."""
        return self._whole.predict(self._encode(texts))

    def sample(self, texts: Sequence[str]) -> Tensor:
        """Probabilities [T, N, C] for `acquire`. Every call uses the same T networks."""
        model = self._whole
        encoded = self._encode(texts)
        with dal.stream(self._settings.seed, "predict"):
            return model.passes(encoded, self._settings.passes)

    def save(self, folder: str | Path) -> None:
        """Replace the folder's model."""
        dal.require(self._settings.learner == "lstm", NOT_STORED)
        buffer = io.BytesIO()
        try:
            torch.save(self.notes, buffer)
            torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
        except Exception as error:
            raise dal.UserError("the notes could not be loaded again: use plain Python values") from error
        content = models.state(self._model) | dict(classes=self.classes, notes=self.notes)
        models.save_model(Path(folder).expanduser(), content, self._lexicon, self._settings)

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto", encoder: str | Path | None = None) -> Classifier:
        """`encoder` is the new place of the model's encoder, if that has moved."""
        stored = models.load_model(Path(folder).expanduser())
        if encoder:
            stored = blend.with_encoder_at(stored, str(encoder))
        dal.require(stored["settings"].learner == "lstm", f"{folder}: {NOT_STORED}")
        s = replace(stored["settings"], device=str(device), backend="torch", precision="float32")
        s = dal.settle_device(s)
        classifier = cls(method.restore(stored, s), stored["classes"], stored["lexicon"], s)
        classifier.notes = stored["notes"]
        return classifier


class Asking:
    """The user's oracle as the loop needs it: its answers are checked, and always leave two classes."""

    def __init__(
        self,
        oracle: dal.Oracle,
        rows: Rows,
        known: dal.Labels,
        task: dal.Task,
        select: dal.Selection,
        s: Settings,
    ) -> None:
        self.oracle = oracle
        self.rows = rows
        self.known = known
        self.task = task
        self.select = select
        self.s = s

    def __call__(self, queried: list[int]) -> dal.Labels:
        """All answers so far, or none if the oracle has ended. The first round queries nothing."""
        if queried and not self.ask(queried):
            return {}
        while len(set(filter(None, self.known.values()))) < 2:
            if len(self.known) == self.rows.count or not self.ask(self.without_a_model()):
                return {}
        return self.known

    def without_a_model(self) -> list[int]:
        if find.only_finds(self.known, self.s.find):
            return find.like_the_finds(self.task, self.select, self.known, self.s)
        order = start_order(self.rows.count, self.s.seed)
        return [row for row in order if row not in self.known][: self.s.init or self.s.query]

    def ask(self, queried: list[int]) -> bool:
        answers = self.rows.answered(self.oracle(queried))
        self.known = self.known | answers
        return bool(answers)


def pool_of(count: int) -> list[int]:
    """All rows, in an order in which the first are a random sample."""
    return dal.shuffled(list(range(count)), "pool")


def start_order(count: int, seed: int) -> list[int]:
    """All rows, in the random order in which they are asked about while there is no model."""
    return dal.shuffled(pool_of(count), seed, 0, "start")


def prepare(texts: list[str], s: Settings) -> tuple[dal.Study, Settings]:
    """The texts as an unlabelled pool with its word vectors, and the settings with their back end."""
    method.check(s)
    corpus = data.parse_examples([(text, "") for text in texts], s)
    study = data.prepare(corpus._replace(splits={"pool": pool_of(len(texts))}), texts, s)
    return study, replace(s, backend=dal.settle_backend(study.task, s))


def learn(
    texts: Sequence[str], oracle: dal.Oracle, labels: Mapping[int, str | None] | None = None, **settings: Any
) -> Iterator[Classifier]:
    """The loop with your own oracle. Yields a Classifier after each training.

    `oracle(rows)` is given positions in `texts` and returns {row: class}. It may correct earlier rows; None
    passes on a row for good; an empty answer ends the loop. `labels` are the answers known beforehand, in the
    order of asking; NaN there means not labelled yet. Beside texts in a pandas Series, labels and answers may
    be Series too, which are matched by their index. Until two classes are known, rows are chosen at random,
    or under `find` by their likeness to the finds. `settings` are the command line's.
    """
    unset = {name for name in ("encoder", "find") if settings.get(name) is None}
    settings = {name: value for name, value in settings.items() if name not in unset}
    if "find" in settings:
        settings["find"] = class_name(settings["find"])  # a class may be given as a number
    s = dal.settle_device(configure(**{"dataset": "own texts"} | settings))
    dal.require(not s.stop, "`stop` is for simulations: leave the loop when `settling` says so")
    dal.require(callable(oracle), "`oracle` must be a function: known answers go in `labels`")
    strings = as_strings(texts)
    rows = Rows(texts, len(strings), s)
    known = rows.known(labels)
    study, s = prepare(strings, s)
    learner, select = method_of(study, s)
    asking = Asking(oracle, rows, known, study.task, select, s)
    for done in dal.rounds(study.task, (learner, select), [], asking, s):
        yield Classifier(done.model, done.classes, study.lexicon, s)


def held_out(texts: Sequence[str], labels: Sequence[str]) -> Tensor:
    """Probabilities [N, C] for the sorted classes, each from a model that lacks that text's label."""
    places = {name: at for at, name in enumerate(sorted(set(labels)))}
    labels_N = torch.tensor([places[label] for label in labels])
    points = Wording.fit(texts, Settings.max_words).points(texts)
    _, scores_NC = ridge.fit(points, labels_N, len(places), 1, 0.2)
    (factor,) = ridge.factors([scores_NC], labels_N, [5])
    return (factor * scores_NC).softmax(-1)
