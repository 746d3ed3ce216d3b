"""Rows with fewer cells than the header: empty cells left off, or a line break that was not quoted."""

from __future__ import annotations

from dal import UserError
from dal_label.reading.columns import ID_NAME, TIME_NAME, is_id_or_date
from dal_label.reading.source import Hint, Source

FIX = "put quotes around a text that has line breaks"


class ShortRows:
    """Watches one pass, and refuses a short row where the other rows show that it is part of a text."""

    def __init__(self, source: Source, text_first: bool) -> None:
        self.source = source
        self.width = len(source.columns)
        self.text_first = text_first
        self.last: list[str] = []
        self.first_short = 0
        self.short = 0
        self.whole = 0
        self.stray = 0  # a line that is a footer if no row follows it
        # Where the text comes first:
        self.continued = 0  # the first whole row that follows a line of one cell
        self.padded = 0  # whole rows whose last cell is empty
        self.id_columns = {  # named for ids or dates, and with one in every whole row
            at
            for at, name in enumerate(source.columns)
            if ID_NAME.fullmatch(name) or TIME_NAME.fullmatch(name)
        }

    def add(self, number: int, cells: list[str]) -> None:
        short = len(cells) < self.width
        self.short += short
        self.whole += not short
        if short and not self.first_short:
            self.first_short = number
        last, self.last = self.last, cells
        if self.text_first and not short:
            self.note_whole_row(number, cells, last)
        elif last and not self.text_first:
            self.check_start(number, cells, last)

    def check_start(self, number: int, cells: list[str], last: list[str]) -> None:
        """Where rows start with an id or a date, a line that does not is the rest of a text."""
        if self.stray and is_id_or_date(cells[0]):
            raise self.broken(self.stray)
        if min(len(cells), len(last)) >= self.width:
            return
        if is_id_or_date(last[0]) and cells[0].strip() and not is_id_or_date(cells[0]):
            if len(last) < self.width:
                raise self.broken(number)
            self.stray = number

    def note_whole_row(self, number: int, cells: list[str], last: list[str]) -> None:
        if len(last) == 1 < self.width and not self.continued:
            self.continued = number
        self.padded += not cells[self.width - 1].strip()
        self.id_columns = {at for at in self.id_columns if is_id_or_date(cells[at])}

    def broken(self, number: int) -> UserError:
        return UserError(f"{self.source.where(number)} seems to be the rest of the row before it: {FIX}")

    def finish(self) -> list[Hint]:
        """A lone first cell is no row if the others all have an id or a date, or keep their empty cells."""
        if self.continued and (self.id_columns or self.padded > self.short):
            raise self.broken(self.continued)
        if not self.short or not self.whole:
            return []
        where = self.source.where(self.first_short)
        cause = f"is the first row with fewer than {self.width} cells, and the rest are taken as empty"
        return [Hint(f"{where} {cause}: if a text was cut there, {FIX}.")]
