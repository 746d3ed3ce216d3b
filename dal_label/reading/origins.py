"""The row that each text came from, to show beside it."""

from __future__ import annotations

from typing import NamedTuple

from dal_label.reading.table import Record, Table

LONGEST_TITLE = 400  # characters


class Origin(NamedTuple):
    """A text as its file has it, with its line breaks."""

    title: str  # the first of several text columns, if it is short; else empty
    parts: list[str]  # the other text columns
    details: list[tuple[str, str]]  # the name and cell of each filled column that is neither text nor label


class Origins:
    """Give `add` to `Table.read`."""

    def __init__(self, table: Table) -> None:
        self._key = table.key
        self._text_ats = table.text_ats
        names = [name.strip() or f"column {at + 1}" for at, name in enumerate(table.columns)]
        self._others = {
            at: name for at, name in enumerate(names) if at not in (*table.text_ats, table.label_at)
        }
        self._cells: dict[str, tuple[str, ...]] = {}

    def add(self, record: Record) -> None:
        text = record.text  # a cell that equals it shares its memory
        self._cells[self._key(record)] = tuple(text if cell == text else cell for cell in record.cells)

    def of(self, key: str) -> Origin:
        cells = [cell.strip() for cell in self._cells[key]]
        parts = [cells[at] for at in self._text_ats]
        has_title = len(parts) > 1 and len(parts[0]) <= LONGEST_TITLE
        title = parts.pop(0) if has_title else ""
        details = [(name, cells[at]) for at, name in self._others.items() if cells[at]]
        return Origin(title, list(filter(None, parts)), details)
