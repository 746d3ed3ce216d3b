"""Finds the texts that an unquoted line break or separator has cut in two."""

import itertools
import re
from contextlib import suppress

from dal import UserError
from dal_text.files.columns import is_id_or_date
from dal_text.files.header import filled
from dal_text.files.source import SAMPLE, Hint, Source
from dal_text.files.spelling import quoted

LINE_BREAKS = "put quotes around a text that has line breaks"
UNNAMED = re.compile(r"\s*|Unnamed: \d+|\.\.\.\d+")  # or as pandas and R name such a column


def spill_columns(source: Source, text_ats: list[int], label_at: int | None, shifts: bool) -> list[int]:
    """The unnamed columns that the rest of a text would fill: those after it, and if that `shifts` the
    row's other cells, those at the end. A column that the first rows all fill is no such overflow."""
    sample: list[list[str]] = []
    with suppress(UserError):  # a bad row is reported in its turn
        sample.extend(cells for _, cells in itertools.islice(source.rows(), SAMPLE) if filled(cells))

    def is_spare(at: int) -> bool:
        if at in (*text_ats, label_at) or (source.header_line and not UNNAMED.fullmatch(source.columns[at])):
            return False
        count = sum(filled(cells[at : at + 1]) for cells in sample)
        return count < len(sample) if source.header_line else 2 * count <= len(sample)

    width = len(source.columns)
    after_text = [
        at for text_at in text_ats for at in itertools.takewhile(is_spare, range(text_at + 1, width))
    ]
    at_end = list(itertools.takewhile(is_spare, reversed(range(width))))
    first_at_end = at_end[-1:] if shifts and source.header_line else []
    return sorted({*after_text, *first_at_end})


def spilled(where: str, cells: list[str], at: int, ats: list[int]) -> UserError:
    """For a row that fills a spill column. `ats` are all of those, with the text's own."""
    cause = f"has {quoted([cells[at]])} in the unnamed column {at + 1}, so its text may be cut"
    fix = "keep each text in one cell (in CSV, quote it), or name that column in a header"
    if ats == list(range(ats[0], ats[-1] + 1)):
        fix += f"; --text-column {' '.join(str(at + 1) for at in ats[:30])} joins them"
    return UserError(f"{where} {cause}: {fix}")


class ShortRows:
    """Watches one pass for rows with too few cells, and refuses one that may be the rest of a text."""

    def __init__(self, source: Source, text_ats: list[int]) -> None:
        self.source = source
        self.width = len(source.columns)
        self.text_ats = text_ats
        self.last: list[str] = []
        self.first_short = 0
        self.short = 0
        self.whole = 0
        self.stray = 0  # a line that is a footer if no row follows it
        self.continued = 0  # the first line that may go on with the text in which the row before it ended

    def add(self, number: int, cells: list[str]) -> None:
        short = len(cells) < self.width
        self.short += short
        self.whole += not short
        if short and not self.first_short:
            self.first_short = number
        last, self.last = self.last, cells
        if last and 0 not in self.text_ats and (self.stray or is_id_or_date(last[0])):
            self.check_start(number, cells, last)
        elif not self.continued and len(last) - 1 in self.text_ats and self.may_continue(cells, last):
            self.continued = number

    def check_start(self, number: int, cells: list[str], last: list[str]) -> None:
        """Where rows start with an id or a date, a line that does not is the rest of a text."""
        if self.stray and is_id_or_date(cells[0]):
            raise self.broken(self.stray)
        if min(len(cells), len(last)) >= self.width:
            return
        if is_id_or_date(last[0]) and cells[0].strip() and not is_id_or_date(cells[0]):
            if len(last) < self.width or self.width - 1 in self.text_ats:
                raise self.broken(number)
            self.stray = number

    def may_continue(self, cells: list[str], last: list[str]) -> bool:
        """Whether the two rows would be one whole row, or this one has no text of its own."""
        return self.width > 1 and (len(last) + len(cells) - 1 == self.width or len(cells) <= self.text_ats[0])

    def broken(self, number: int) -> UserError:
        where = self.source.where(number)
        fix = f"{LINE_BREAKS}, or give every row its {self.width} cells"
        return UserError(f"{where} seems to be the rest of the row before it: {fix}")

    def finish(self) -> list[Hint]:
        """Some people leave off empty cells. Then such rows are many, and the last line is mostly one."""
        habit = 2 * self.short > self.whole and self.text_ats[0] < len(self.last) < self.width
        if self.continued and self.whole and not habit:
            raise self.broken(self.continued)
        if not self.short or not self.whole:
            return []
        where = self.source.where(self.first_short)
        cause = f"is the first row with fewer than {self.width} cells, and the rest are taken as empty"
        return [Hint(f"{where} {cause}: if a text was cut there, {LINE_BREAKS}.")]
