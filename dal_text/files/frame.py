"""A pandas frame."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dal_text.files.source import Row, Source, Wanted, as_cell

FRAME = Path("the frame")  # in messages


def is_frame(value: object) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "columns")


class Frame(Source):
    unit = "row"

    def __init__(self, frame: Any, wanted: Wanted) -> None:
        super().__init__(FRAME, wanted)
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
