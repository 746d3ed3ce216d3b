"""What a table's rows say of each distinct text or paper."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple, NoReturn

from dal import UserError
from dal_text.files.columns import MAX_CLASSES
from dal_text.files.source import Disputed, Rejected
from dal_text.files.spelling import check_classes, check_single, class_names, is_compound


class Record(NamedTuple):
    line: int
    cells: list[str]  # as they are in the file, one for each column
    text: str  # with single spaces
    label: str  # in the first spelling that the file has for its class; "" if the row has none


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
        self.classes: dict[str, str] = {}  # each with the place where it first stands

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
            self.classes[label] = where
            check_single(label, where, self.vouched)
            if len(self.classes) > MAX_CLASSES:
                self._refuse_so_many(where)
        return label

    def _refuse_so_many(self, where: str) -> NoReturn:
        """A few classes make hundreds of labels if cells may join them."""
        path, _, line = where.rpartition(", ")
        names = class_names(self.classes)
        if 2 * sum(is_compound(name, names) for name in names) > len(names):
            check_classes(Path(path), self.classes, self.vouched)
        too_many = f"{path} passes {MAX_CLASSES} classes on {line}"
        raise UserError(f"{too_many}: is --label-column an id? Name another")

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
