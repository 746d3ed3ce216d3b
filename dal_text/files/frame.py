"""A pandas frame."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dal_text.files.source import Column, Row, Source, Wanted, as_cell

FRAME = Path("the frame")  # in messages


def is_frame(value: object) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "columns")


class Frame(Source):
    unit = "row"

    def __init__(self, frame: Any, wanted: Wanted) -> None:
        def as_meant(column: Column) -> Column:
            """pandas numbers unnamed columns from 0, and such a number is the column's name."""
            return str(column) if column in frame.columns else column

        text = tuple(map(as_meant, wanted.text))
        super().__init__(FRAME, wanted._replace(text=text, label=as_meant(wanted.label)))
        self.frame = frame.convert_dtypes()  # whole numbers are floats in a column that has a gap
        self.use_columns(list(map(str, frame.columns)))

    def most_rows(self) -> int:
        return len(self.frame)

    def rows(self) -> Iterator[Row]:
        values = self.frame.astype(object).where(self.frame.notna(), None)
        for number, row in enumerate(values.itertuples(index=False, name=None), 1):
            cells = list(map(as_cell, row))
            self.check_length(number, cells)
            yield number, cells
