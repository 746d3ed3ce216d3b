"""Texts and labels as Python programs hold them: in lists, dicts, arrays or pandas Series."""

import numbers
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import dal
from dal_text.files import spelling
from dal_text.files.spelling import Spellings, as_labels, class_name, class_names, class_spelling, quoted
from dal_text.messages import unknown_class


def as_strings(texts: Any) -> list[str]:
    table = isinstance(texts, Mapping) or hasattr(texts, "columns") or hasattr(texts, "column_names")
    kind = type(texts).__name__
    dal.require(not table, f'the texts are a whole {kind}: pass its column of texts, as in table["text"]')
    listed = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str | bytes) else []
    dal.require(listed, "give a list of one or more texts")
    for at, text in enumerate(listed):
        dal.require(isinstance(text, str), f"texts[{at}] is a {type(text).__name__}: give a string")
    return listed


def is_series(value: Any) -> bool:
    return hasattr(value, "iloc") and value.ndim == 1


def single(label: Any) -> str:
    """A label's class. As in files, a list of one stands for its member, and an empty one for no label."""
    if getattr(label, "ndim", 0) or isinstance(label, np.ndarray):  # also a tensor, or a row of a data frame
        label = label.tolist()
    if not isinstance(label, list | tuple | set | frozenset):
        return class_spelling(label)
    names = list(Spellings(map(single, label)))
    fix = "dal takes one class for a text"
    vector = len(label) > 1 and all(isinstance(member, numbers.Number) for member in label)
    dal.require(not vector, f"a label lists {len(label)} numbers: {fix}, so take the argmax if it is one-hot")
    dal.require(len(names) < 2, f"a label lists {quoted(sorted(names))}: {fix}")
    return "".join(names)


class GivenLabels:
    """Turns the keys of given labels into positions among the texts. A Series has two kinds of key, its
    positions and its index, and wherever it is unclear which is meant the labels are refused."""

    def __init__(self, texts: Any, count: int, blank: object, classes: object) -> None:
        self.count = count
        self.blank = class_names(blank)
        self.vouched = class_names(classes) - self.blank
        self.spellings = Spellings(as_labels(classes))
        self.classes = {name for name in self.spellings if class_name(name) in self.vouched}  # so far
        self.is_closed = not all(spelling.seems_blank(name, self.vouched) for name in self.vouched)
        self.index = list(texts.index) if is_series(texts) else None
        numbered = ((at, key) for at, key in enumerate(self.index or ()) if isinstance(key, numbers.Number))
        self.ambiguous = any(at != key for at, key in numbered)

    def known(self, labels: Any) -> dal.Labels:
        """The labels given beforehand. None in a dict passes on a row; any other blank leaves it open."""
        if labels is None:
            return {}
        dal.require(
            not (self.ambiguous and isinstance(labels, Mapping) and labels),
            "the keys of `labels` could be positions or the index of the texts' Series: "
            "give `labels` as a Series too, or call reset_index(drop=True) on the whole data frame",
        )
        given = self.by_position(labels)
        passed = {row for row, label in given.items() if label is None and not is_series(labels)}
        names = self.named(given)
        self.admit(names)
        return {row: name for row, name in names.items() if name or row in passed}

    def answered(self, answers: Any) -> tuple[dal.Labels, dict[int, str]]:
        """The oracle's answers, and apart from them those with a class that `classes` leaves out.

        Any blank passes on its row, which would else be asked about for ever.
        """
        if self.ambiguous and isinstance(answers, Mapping) and answers:
            advice = "the oracle's rows are positions, not the index of the texts' Series: use .iloc[row]"
            warnings.warn(advice, stacklevel=2)
        names = self.named(self.by_position(answers))
        unknown = {row: name for row, name in names.items() if name and name not in self.classes}
        refused = unknown if self.is_closed else {}
        return {row: name for row, name in names.items() if row not in refused}, refused

    def refusal(self, refused: dict[int, str]) -> str:
        names = {row: unknown_class(refused[row], self.classes) for row in list(refused)[:8]}
        return "; ".join(f"row {row} has the unknown class {name}" for row, name in names.items())

    def named(self, labels: dict[int, Any]) -> dal.Labels:
        written = {row: single(label) for row, label in labels.items()}
        names = {label: self.spellings.meet(label) for label in dict.fromkeys(written.values())}
        classes = {
            label: name for label, name in names.items() if name and class_name(name) not in self.blank
        }
        return {row: classes.get(label) for row, label in written.items()}

    def admit(self, labels: dal.Labels) -> None:
        """Take the labels' classes, unless one may stand for no class, for several, or for another."""
        self.classes.update(filter(None, labels.values()))
        doubt, names = spelling.first_doubt(sorted(self.classes), self.vouched)
        fix = f"pass blank={names}" if doubt == spelling.NO_CLASS else "mend the labels"
        otherwise = "name every class in classes="
        untrained = len(self.classes) < 2  # and -1 may yet be met beside 1
        dal.require(not doubt or untrained, f"{quoted(names)} {doubt}: if so {fix}, and if not {otherwise}")

    def by_position(self, labels: Any) -> dict[int, Any]:
        if is_series(labels):
            return self.aligned(labels)
        if isinstance(labels, list | tuple) and not labels:
            return {}
        valid = isinstance(labels, Mapping) and all(row in range(self.count) for row in labels)
        dal.require(valid, "labels must be a dict from positions in `texts` to classes")
        return {int(row): label for row, label in labels.items()}

    def aligned(self, labels: Any) -> dict[int, Any]:
        """A Series of labels is matched with the texts by its index."""
        keys = list(labels.index)
        index = list(range(self.count)) if self.index is None else self.index
        if keys == index:
            return dict(enumerate(labels))
        fix = "pass the texts and the labels as columns of one data frame, after reset_index(drop=True)"
        dal.require(self.index, f"the labels have an index of their own, and the texts have none: {fix}")
        places = {key: at for at, key in enumerate(index)}
        unique = len(places) == len(index) and len(set(keys)) == len(keys)
        dal.require(unique, f"the index of the texts or the labels has repeats: {fix}")
        dal.require(places.keys() >= set(keys), f"the labels' index has keys that the texts' lacks: {fix}")
        if len(keys) == len(index) and not self.ambiguous:
            advice = "the labels are in another order than the texts, and are matched by their index"
            warnings.warn(f"{advice}: if only the texts' index was reset, {fix}", stacklevel=2)
        return {places[key]: label for key, label in zip(keys, labels, strict=True)}
