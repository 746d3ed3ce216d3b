"""Excel workbooks, read by openpyxl once their size is known to be safe."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

import openpyxl
from openpyxl.utils.cell import coordinate_to_tuple

from dal import MAX_TEXTS, UserError, read_errors, require
from dal_text.files.header import TOP, filled, find_header, find_text, with_numbers
from dal_text.files.source import MAX_CHARACTERS, SAMPLE, Row, SeveralWorksheets, Source, Uncalculated, Wanted
from dal_text.files.spelling import class_name, quoted

MAX_UNPACKED = 250_000_000  # bytes of XML, and also characters in the cells
MAX_CELLS = 20_000_000
LAST_ROW = 1_048_576  # Excel's
MAX_ROW_BYTES = 16_000_000  # openpyxl holds a whole row, or a whole part that has no rows, as a tree
MAX_ROW_ELEMENTS = 300_000
UNREAD = re.compile(r"xl/(media|embeddings|pivotCache|printerSettings|externalLinks|model)/|xl/calcChain")
STRICT = "http://purl.oclc.org/ooxml/spreadsheetml/main"
AS_CSV = "save the worksheet as CSV, or use a sample"


class Part:
    """One file of a workbook's archive: its size is checked, and what openpyxl's streaming omits is noted."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.merged: list[str] = []
        self.formulas: list[str] = []  # but for those of text, whose result may well be empty
        self.cell: dict[str, str] = {}
        self.strict = False
        self.stale = False  # the program that wrote it asks for every formula to be calculated on opening
        self.rows = 0
        self.filled = 0  # rows with a value
        self.last_filled = 0
        self.strings = 0
        self.elements = 0
        self.size = 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self.start
        parser.StartDoctypeDeclHandler = lambda *_: require(False, f"{path} is not a plain workbook: use CSV")
        while block := file.read(2**16):
            self.size += len(block)
            parser.Parse(block)
            fix = "save it as a plain Excel workbook (.xlsx), or as CSV"
            require(not self.strict, f"{path} is in Strict Open XML, which dal cannot read: {fix}")
            small = self.size <= MAX_ROW_BYTES and self.elements <= MAX_ROW_ELEMENTS
            require(small, f"{path} has a row or a part that is too large: {AS_CSV}")
            require(self.filled <= MAX_TEXTS + TOP, f"{path} has more than {MAX_TEXTS:,} rows: {AS_CSV}")
            few = self.rows <= LAST_ROW and self.strings <= 4 * MAX_TEXTS
            require(few, f"{path} has more rows or strings than a workbook may: {AS_CSV}")

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self.elements += 1
        tag = name.rpartition(":")[2]
        if tag == "c":
            self.cell = attributes
        elif tag in ("v", "is"):
            self.filled += self.last_filled != self.rows
            self.last_filled = self.rows
        elif tag in ("row", "si"):
            self.rows += tag == "row"
            self.strings += tag == "si"
            self.elements = self.size = 0
        elif tag == "f" and "r" in self.cell and self.cell.get("t") != "str":
            self.formulas.append(self.cell["r"])
        elif tag == "mergeCell":
            self.merged.append(attributes["ref"])
        elif tag == "workbook":
            self.strict = STRICT in attributes.values()
        elif tag == "calcPr":
            self.stale = attributes.get("fullCalcOnLoad") in ("1", "true")


def checked_parts(path: Path) -> dict[str, Part]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not UNREAD.match(member.filename)]
        size = sum(member.file_size for member in members)
        limit = f"unpacks to {size // 10**6:,} MB, past the limit of {MAX_UNPACKED // 10**6} MB"
        require(size <= MAX_UNPACKED, f"{path} {limit}: {AS_CSV}")
        parts = {}
        for member in members:
            if member.filename.endswith((".xml", ".rels")):
                with archive.open(member) as file:
                    parts[member.filename] = Part(path, file)
        return parts


@contextmanager
def one_line_if_damaged(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which do not matter here
            yield
    except UserError:
        raise
    except Exception:
        with read_errors(path, "save it again as an Excel workbook (.xlsx) with no password, or as CSV"):
            raise


class Workbook(Source):
    unit = "row"

    def __init__(self, path: Path, wanted: Wanted, worksheet: str) -> None:
        super().__init__(path, wanted)
        with one_line_if_damaged(path), path.open("rb") as file:
            parts = checked_parts(path)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                sheet = self.choose(book.worksheets, worksheet)
                self.grid = dict(self.filled_rows(sheet))
            part = parts[sheet._worksheet_path]
            self.mark_uncalculated(part.formulas, stale=any(part.stale for part in parts.values()))
            self.fill_merged(part.merged)
        if len(book.worksheets) > 1:
            self.remarks.append(f"worksheet {quoted([sheet.title])}")
        sample = [(number, self.grid[number]) for number in sorted(self.grid)[:SAMPLE]]
        self.wanted = with_numbers(wanted, sample)
        self.use_text(find_text(sample, self.wanted))
        width = max(map(len, self.grid.values()), default=0)
        require(width * len(self.grid) <= MAX_CELLS, f"{path} has more than {MAX_CELLS:,} cells: {AS_CSV}")
        self.use_header(find_header(path, sample, self.wanted), width)

    def choose(self, sheets: list[Any], name: str) -> Any:
        titles = [sheet.title for sheet in sheets]
        if name:
            by_title = [sheet for sheet in sheets if class_name(sheet.title) == class_name(name)]
            by_number = [sheet for number, sheet in enumerate(sheets, 1) if str(number) == name]
            found = [sheet for sheet in sheets if sheet.title == name] or by_title or by_number
            require(found, f"{self.path} has no worksheet {name!r}: give one of {quoted(titles, 30)}")
            return found[0]
        used = [sheet for sheet in sheets if any(self.filled_rows(sheet))]
        shown = [sheet for sheet in used if sheet.sheet_state == "visible"] or used
        require(shown, f"{self.path} has no texts: all its worksheets are empty")
        names = quoted([sheet.title for sheet in shown], 30)
        if len(shown) != 1:
            raise SeveralWorksheets(f"{self.path} has the worksheets {names}: say which with --worksheet")
        return shown[0]

    def filled_rows(self, sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # programs declare too few cells, or billions
        slots = characters = 0
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            cells = as_cells(values)
            lengths = list(map(len, cells))
            if max(lengths, default=0) > MAX_CHARACTERS:
                raise UserError(f"{self.where(number)} exceeds {MAX_CHARACTERS:,} characters: shorten it")
            slots += len(cells) + len(values) // 10  # cells that are only formatted take time too
            characters += sum(lengths)  # a string is stored once, however many cells show it
            if number > LAST_ROW or slots > MAX_CELLS or characters > MAX_UNPACKED:
                limits = f"{LAST_ROW:,} rows, {MAX_CELLS:,} cells or {MAX_UNPACKED:,} characters"
                raise UserError(f"{self.where(number)} passes the limit of {limits}: {AS_CSV}")
            if filled(cells):
                yield number, cells

    def put(self, number: int, column: int, cell: str) -> None:
        """Fill a cell, if it is empty."""
        cells = self.grid.setdefault(number, [])
        cells += [""] * (column - len(cells))
        cells[column - 1] = cells[column - 1] or cell

    def mark_uncalculated(self, formulas: list[str], stale: bool) -> None:
        """A program that cannot calculate stores no result, or like XlsxWriter a 0 in its place."""
        for number, column in map(coordinate_to_tuple, formulas):
            if stale and self.grid.get(number, [])[column - 1 : column] == ["0"]:
                self.grid[number][column - 1] = ""
            self.put(number, column, Uncalculated())

    def fill_merged(self, ranges: list[str]) -> None:
        """A cell that is merged down several rows, such as one label for all of them, belongs to each."""
        last = max(self.grid, default=0)
        for cells in ranges:
            corners = cells.split(":")
            top, column = coordinate_to_tuple(corners[0])
            bottom, _ = coordinate_to_tuple(corners[-1])
            for value in self.grid.get(top, [])[column - 1 : column]:
                for number in range(top + 1, min(bottom, last) + 1):
                    if number in self.grid:
                        self.put(number, column, value)

    def rows(self) -> Iterator[Row]:
        for number in range(self.header_line + 1, max(self.grid, default=0) + 1):
            yield number, self.grid.get(number, [])


def as_cells(values: tuple[Any, ...]) -> list[str]:
    """A row's cells as far as its last value."""
    left = len(values) - values.count(None)
    cells = []
    for value in values:
        if not left:
            break
        left -= value is not None
        cells.append(as_cell(value))
    return cells


def as_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):  # a workbook spells a control character as _x000D_, and openpyxl leaves it so
        return re.sub(r"_x(00[01][0-9A-Fa-f])_", lambda code: chr(int(code[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that a spreadsheet shows
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
