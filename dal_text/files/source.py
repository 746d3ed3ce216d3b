"""Readers that turn each kind of file into rows of cells, and what they have in common."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from dal import UserError, require
from dal_text.files.columns import text_columns
from dal_text.files.spelling import class_in, class_name, label_in, quoted

MAX_CHARACTERS = 1_000_000
MAX_BYTES = 10**9  # of what is unpacked or parsed at once
SAMPLE = 200  # filled rows that show what kind of table it is
MAX_COLUMNS = 16_384  # as in Excel
ENCODING_FIX = "give its encoding with --encoding, such as cp1252, or utf-16 for Excel's Unicode text"

Column = str | int  # a name, or a number from 1
Row = tuple[int, list[str]]  # its number in the file, and its cells


class Several(tuple[Path, ...]):
    """Files that are read as one."""

    def __str__(self) -> str:
        return ", ".join(map(str, self))


Files = Path | Several


def each(files: Files) -> tuple[Path, ...]:
    return files if isinstance(files, Several) else (files,)


def as_one(paths: Sequence[Path]) -> Files:
    return paths[0] if len(paths) == 1 else Several(paths)


class Wanted(NamedTuple):
    """The columns that the user asked for, and whether they said that there is a header."""

    text: tuple[Column, ...]
    label: Column
    header: str

    @property
    def needed(self) -> tuple[Column, ...]:
        """A file may lack the label column, unless the user chose one."""
        return self.text if self.label == "label" else (*self.text, self.label)

    @property
    def text_is_open(self) -> bool:
        """Whether the user has left it to dal to find the text."""
        return self.text == ("text",) and self.header == "auto"

    @property
    def names(self) -> list[str]:
        return [column for column in self.needed if isinstance(column, str)]


class MissingColumn(UserError):
    """The file lacks a column that was asked for."""


class SeveralWorksheets(UserError):
    """A workbook has several filled worksheets, and none was named."""


class Undecodable(UserError):
    """A file is not in the encoding that was given."""


class Hint(str):
    """A notice that is only advice, and so is worth giving once."""


class Source:
    """A file as a table. `rows` streams those below the header, empty ones too."""

    unit = "line"
    from_prodigy = False  # whether the column `answer` says if a label holds

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self.path = path
        self.wanted = wanted
        self.columns: list[str] = []
        self.header_line = 0  # 0 if no row names the columns
        self.remarks: list[str] = []  # choices made in reading, for the summary
        self.notices: list[str] = []
        self.found_text: list[str] = []  # the columns that were taken as the text without being named

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def most_rows(self) -> int:
        """A bound that is quickly known, or 0 if the reader has its own limit."""
        return 0

    def where(self, number: int) -> str:
        return f"{self.path}, {self.unit} {number}"

    def text_of_key(self, key: str) -> str:
        """The text that a folder's key stands for. A key may be a whole line, with more than the text."""
        return key

    def check_length(self, number: int, cells: list[str]) -> None:
        if sum(map(len, cells)) > MAX_CHARACTERS:
            raise UserError(f"{self.where(number)} exceeds {MAX_CHARACTERS:,} characters: shorten it")

    def use_columns(self, names: list[str]) -> None:
        """For a kind of table that always names its columns."""
        require(len(names) <= MAX_COLUMNS, f"{self.path} has more than {MAX_COLUMNS:,} columns: drop some")
        self.columns = names
        if self.wanted.text_is_open and "text" not in map(class_name, names):
            sample = [cells for _, cells in itertools.islice(self.rows(), SAMPLE)]
            self.use_text(text_columns(names, sample, self.wanted.label))

    def use_text(self, names: tuple[str, ...]) -> None:
        """Take these columns as the text, in a file that has none called `text`."""
        if names:
            self.found_text = list(names)
            self.wanted = self.wanted._replace(text=names)
            self.remarks.append(f"text from {quoted(names)}")

    def use_header(self, header: Row | None, width: int) -> None:
        if header is None:
            self.columns = [f"column {number}" for number in range(1, width + 1)]
            self.remarks.append("no header")
            return
        self.header_line, cells = header
        self.columns = cells + [""] * (width - len(cells))
        if self.header_line > 1:
            self.remarks.append(f"header in {self.unit} {self.header_line}")


class Uncalculated(str):
    """The empty cell of a formula whose result the file does not hold."""


class Disputed(str):
    """A cell with the labels of several people or copies, which differ."""

    cells: dict[str, str]  # by where they stand


def placed(where: str, labels: Iterable[str]) -> dict[str, str]:
    """Several people's labels in one row, each under a place of its own. Those who gave none do not count."""
    cells = [cell for cell in labels if class_in(cell)]
    return {where + f" ({at + 1})" * (len(cells) > 1): cell for at, cell in enumerate(cells)}


def agreed(cells: dict[str, str]) -> str:
    classes: dict[str, str] = {}
    for cell in cells.values():
        classes.setdefault(class_in(cell), cell)
    if len(classes) < 2:
        return "".join(classes.values())
    disputed = Disputed("; ".join(map(label_in, classes.values())))
    disputed.cells = cells
    return disputed


class Ignored(str):
    """A cell with a label that was put to a person, who did not accept it."""


class Rejected(Ignored):
    """A cell with a label that a person said is wrong."""


def as_cell(value: Any) -> str:
    """A value of JSON, Parquet or a frame. Bytes that are no UTF-8, such as an image, give an empty cell."""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return ""
    if hasattr(value, "tolist"):  # of numpy
        value = value.tolist()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool | list | tuple | dict):
        value = json.dumps(value, ensure_ascii=False, default=as_cell)
    return str(value).encode(errors="replace").decode()  # half an emoji cannot be written out


def not_text(path: Path, encoding: str, nul_at: str = "") -> UserError:
    """Why a file cannot be decoded, or has a NUL. In UTF-16, NULs are many but never stand in long runs."""
    with path.open("rb") as file:
        start = file.read(4096)
    is_wide = 4 * start.count(0) > len(start) and b"\0" * 8 not in start
    if is_wide or start.startswith((b"\xff\xfe", b"\xfe\xff")) or not (nul_at or 0 in start):
        return Undecodable(f"{path} cannot be read as {encoding}: {ENCODING_FIX}")
    cause = "has a NUL byte, so it is damaged or not text"
    return UserError(f"{nul_at or path} {cause}: remove such bytes, or export it again")


@contextmanager
def text_file(path: Path, encoding: str) -> Iterator[TextIO]:
    with path.open("rb") as raw:
        packed = raw.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    require(not packed, f"{path} is a workbook or an archive, not text: save it as .xlsx or .csv")
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except (UnicodeError, LookupError) as error:
        raise not_text(path, encoding) from error


def whole_text(path: Path, encoding: str, most: int = -1) -> str:
    with text_file(path, encoding) as file:
        text = file.read(most)
    if "\0" in text:
        number = text.count("\n", 0, text.index("\0")) + 1
        raise not_text(path, encoding, f"{path}, line {number}")
    return text


def lines(path: Path, encoding: str) -> Iterator[str]:
    with text_file(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), 1):
            if "\0" in line:
                raise not_text(path, encoding, f"{path}, line {number}")
            if len(line) > MAX_CHARACTERS:
                raise UserError(f"{path}, line {number} exceeds {MAX_CHARACTERS:,} characters: shorten it")
            yield line.lstrip("\ufeff")


def count_lines(path: Path) -> int:
    """About as many as the file has, in any encoding and with any line ends."""
    feeds = returns = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            feeds += block.count(b"\n")
            returns += block.count(b"\r")
    return max(feeds, returns) + 1
