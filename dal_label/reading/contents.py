"""What a table's rows say of each distinct text or paper."""

from __future__ import annotations

from typing import NamedTuple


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
