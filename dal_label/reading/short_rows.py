"""Rows with fewer cells than the header: empty cells left off, or a line break that was not quoted."""

from __future__ import annotations

from dal import UserError
from dal_label.reading.columns import is_id_or_date
from dal_label.reading.source import Hint, Source

FIX = "put quotes around a text that has line breaks"


class ShortRows:
    """Watches one pass. Where rows start with an id or a date, a line that does not is the rest of a text."""

    def __init__(self, source: Source, text_first: bool) -> None:
        self.source = source
        self.width = len(source.columns)
        self.text_first = text_first
        self.last: list[str] = []
        self.first_short = 0
        self.short = 0
        self.whole = 0
        self.stray = 0  # a line that is a footer if no row follows it

    def add(self, number: int, cells: list[str]) -> None:
        short = len(cells) < self.width
        self.short += short
        self.whole += not short
        if short and not self.first_short:
            self.first_short = number
        last, self.last = self.last, cells
        if self.text_first or not last:
            return
        if self.stray and is_id_or_date(cells[0]):
            raise self.broken(self.stray)
        if not short and len(last) >= self.width:
            return
        if is_id_or_date(last[0]) and cells[0].strip() and not is_id_or_date(cells[0]):
            if len(last) < self.width:
                raise self.broken(number)
            self.stray = number

    def broken(self, number: int) -> UserError:
        return UserError(f"{self.source.where(number)} seems to be the rest of the row before it: {FIX}")

    def hints(self) -> list[Hint]:
        if not self.short or not self.whole:
            return []
        where = self.source.where(self.first_short)
        cause = f"is the first row with fewer than {self.width} cells, and the rest are taken as empty"
        return [Hint(f"{where} {cause}: if a text was cut there, {FIX}.")]
