"""A user's own learner, which takes strings, as one of dal.py's."""

import inspect
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import dal
from dal import Lesson, Task, Texts, Values, are_probabilities, as_float64, require
from dal_text.own_code import all_seeded
from dal_text.settings import Settings
from dal_text.study import strings


class Context(NamedTuple):
    """What a user's learner gets if it has a parameter called `context`."""

    pool: list[str]  # the texts that may be queried, without their labels
    classes: list[str]
    settings: Settings
    last: Any  # in the continuous loop, what the learner returned the round before


class OwnModel(NamedTuple):
    """What the user's learner returned, as a Model."""

    model: Any
    lesson: Lesson
    s: Settings
    columns_C: Tensor | None = None  # the class of each of its columns

    def probs(self, method: Any, texts: Texts) -> Tensor:
        """The checked result of `method`, as [T, N, C].

        It may have a column for every class or, as in scikit-learn, for each that it has seen; both sorted,
        unless `columns_C` gives their order.
        """
        shape = f"{len(texts)} texts, {len(self.lesson.classes)} classes"
        problem = f"the model from {self.s.learner} must give probabilities as [{shape}] or [passes, {shape}]"
        require(callable(method), f"{self.s.learner} must return a function of texts, or have predict_proba")
        with all_seeded():
            given = as_float64(method(strings(texts)), problem).cpu()
        given_TNC = given[None] if given.ndim == 2 else given
        require(given_TNC.ndim == 3 and given_TNC.shape[1] == len(texts), problem)
        probs_TNC = given_TNC.new_zeros(len(given_TNC), len(texts), len(self.lesson.classes))
        columns_C = torch.arange(probs_TNC.shape[2])
        if self.columns_C is not None:
            columns_C = self.columns_C
        elif given_TNC.shape != probs_TNC.shape:
            columns_C = self.lesson.labels_N.unique()
        require(given_TNC.shape[2] == len(columns_C) and are_probabilities(given_TNC), problem)
        return probs_TNC.index_copy(2, columns_C, given_TNC)

    def predictor(self) -> Any:
        return getattr(self.model, "predict_proba", self.model)

    def predict(self, texts: Texts) -> Tensor:
        return self.probs(self.predictor(), texts).mean(0).float()

    def fit_to_lesson(self) -> float:
        """The sum of the probabilities that it gives its training labels."""
        return float(self.predict(self.lesson.texts).gather(1, self.lesson.labels_N[:, None]).sum())

    def passes(self, texts: Texts, count: int) -> Tensor:
        if self.s.posterior == "softmax":
            return self.predict(texts)[None]
        return self.probs(self.model.sample if hasattr(self.model, "sample") else self.predictor(), texts)

    def features(self, texts: Texts) -> Tensor:
        lacks = f"--acq {self.s.acq} needs features, and the model from {self.s.learner} has none"
        fix = "give it a method features(texts), or use --acq margin"
        require(callable(getattr(self.model, "features", None)), f"{lacks}: {fix}")
        problem = f"features(texts) from {self.s.learner} must give each text a dense row of finite numbers"
        with all_seeded():
            features_NF = as_float64(self.model.features(strings(texts)), problem).cpu()
        require(features_NF.ndim == 2 and len(features_NF) == len(texts), problem)
        require(features_NF.isfinite().all(), problem)
        return features_NF

    def state(self) -> Values:
        """Nothing: a user's model is not stored, and a run that resumes trains it again."""
        return {}


def class_key(name: object) -> object:
    """One spelling for a class that a learner may have turned into a number, or into another letter case."""
    try:
        return float(str(name))
    except ValueError:
        return str(name).strip().lower()


def in_declared_order(model: OwnModel) -> OwnModel:
    """The model with its columns in the order of scikit-learn's `classes_`, if that names the classes.

    The classes 0 to 10 are also what a LabelEncoder makes of the sorted strings "0", "1", "10", "2"...
    So between two orders, the one that fits the training labels is taken.
    """
    lesson = model.lesson
    estimator = getattr(model.model, "__self__", model.model)  # the learner may return `predict_proba` itself
    places = {class_key(name): c for c, name in enumerate(lesson.classes)}
    declared = list(getattr(estimator, "classes_", ()))
    columns = [places.get(class_key(name), -1) for name in declared]
    names_them = sorted(columns) in (lesson.labels_N.unique().tolist(), list(range(len(lesson.classes))))
    if not names_them or columns == sorted(columns):
        return model
    reordered = model._replace(columns_C=torch.tensor(columns))
    if declared != list(range(len(declared))):
        return reordered
    return max(reordered, model, key=OwnModel.fit_to_lesson)


def own_learner(task: Task, s: Settings, lesson: Lesson) -> OwnModel:
    learner = s.own["learner"]
    if "context" in inspect.signature(learner).parameters:
        last = lesson.last.model if lesson.last and s.loop == "continuous" else None
        learner = partial(learner, context=Context(strings(task.texts[task.pool]), lesson.classes, s, last))
    with all_seeded():
        trained = learner(strings(lesson.texts), [lesson.classes[c] for c in lesson.labels_N])
    model = in_declared_order(OwnModel(trained, lesson._replace(last=None), s))
    first = lesson.number == s.first_trained
    if first and s.acq in dal.FROM_FEATURES:
        model.features(lesson.texts[:2])  # refuses a model without them, before a round is stored
    if first and (needs := dal.disagreement(s)):
        several = len(model.passes(lesson.texts[:2], s.passes)) > 1
        require(several, f"{needs} measures disagreement, and {s.learner} gives one pass: use --acq margin")
    return model
