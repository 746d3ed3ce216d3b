"""What a table's rows say of each distinct text or paper."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from dal import require
from dal_text.files.columns import MAX_CLASSES
from dal_text.files.source import Disputed, Rejected
from dal_text.files.spelling import check_single, class_name


class Record(NamedTuple):
    line: int
    cells: list[str]  # as they are in the file, one for each column
    text: str  # with single spaces
    label: str  # by class_name; "" if the row has none


class Contents(NamedTuple):
    """By key. A text's key is the text, and a paper's is given by `Identities`."""

    texts: dict[str, str]
    labels: dict[str, str]  # "" if there is none, or if copies disagree
    disputes: dict[str, dict[str, str]]  # the classes of copies or annotations that disagree, by their places
    aliases: dict[str, str]  # for a known key, that of the paper with which it has merged
    citations: dict[str, str]  # for a folder to store, and to give back as `known`


class Copy(NamedTuple):
    """One of several records that were merged. A text is its own title."""

    where: str
    title: str
    authors: str = ""
    year: str = ""
    doi: str = ""


class Counts(NamedTuple):
    """What became of the files' records: they sum to the other three counts."""

    records: dict[str, int]  # by file
    duplicates: int
    textless: int
    texts: int


def sole(labels: Iterable[str]) -> str:
    """The class of those that have one, unless they differ."""
    classes = set(labels) - {""}
    return classes.pop() if len(classes) == 1 else ""


class RowLabels:
    """The labels of each key's rows. `where` names a line, and `label_of` gives a cell's class."""

    def __init__(
        self, where: Callable[[int], str], label_of: Callable[[str], str], vouched: Collection[str]
    ) -> None:
        self.where, self.label_of, self.vouched = where, label_of, vouched
        self.rows: dict[str, list[tuple[int, str]]] = {}  # the line and the label of each
        self.annotated: dict[str, dict[str, str]] = defaultdict(dict)  # labels that differ within a row
        self.rejected: set[tuple[str, str]] = set()  # keys, with a class that a person said is wrong
        self.classes: dict[str, tuple[str, str]] = {}  # each as it is first written, and where

    def add(self, key: str, record: Record, cell: str) -> None:
        self.rows.setdefault(key, []).append((record.line, record.label))
        if record.label and record.label not in self.classes:
            self.meet(cell, self.where(record.line))
        if isinstance(cell, Disputed):
            self.annotated[key] |= {where: self.meet(one, where) for where, one in cell.cells.items()}
        if isinstance(cell, Rejected):
            self.rejected.add((key, self.label_of(cell)))

    def meet(self, cell: str, where: str) -> str:
        """A cell's class, which is checked if it is new."""
        label = self.label_of(cell)
        if label and label not in self.classes:
            written = cell.strip() if class_name(cell) == label else label
            self.classes[label] = written, where
            check_single(written, where, self.vouched)
            path, _, line = where.rpartition(", ")
            too_many = f"{path} passes {MAX_CLASSES} classes on {line}"
            require(len(self.classes) <= MAX_CLASSES, f"{too_many}: is --label-column an id? Name another")
        return label

    def denied(self) -> set[str]:
        """The keys with a label that one row accepts, and another rejects."""
        return {key for key, name in self.rejected if name and name == sole(dict(self.rows[key]).values())}

    def settled(self) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
        """The labels and the disputes of `Contents`."""
        labels, disputes = {}, {}
        for key, rows in self.rows.items():
            names = [label for _, label in rows] + list(self.annotated.get(key, {}).values())
            labels[key] = sole(names)
            if any(names) and not labels[key]:
                votes = {self.where(line): label for line, label in rows} | self.annotated.get(key, {})
                disputes[key] = {where: label for where, label in votes.items() if label}
        return labels | dict.fromkeys(self.denied(), ""), disputes
