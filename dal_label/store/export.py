"""Writes what other programs open as it is meant: CSV with its mark, workbooks, JSON Lines and RIS."""

import codecs
import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from dal import require
from dal_text.files.paper import Paper
from dal_text.files.tagged import Fields
from dal_text.tables import as_text

MAX_ROWS, MAX_COLUMNS, MAX_CELL = 1_048_576, 16_384, 32_767  # Excel's limits
TEXT_WIDTH = 100  # characters
LINE_HEIGHT, MAX_HEIGHT = 15, 409  # points
SINGLE = ("TI", "T1", "AB", "N2")  # RIS tags of which other programs keep only one line


def write_csv(file: IO[bytes], rows: Iterable[Sequence[str]]) -> None:
    text = codecs.getwriter("utf-8-sig")(file)  # the mark tells Excel that it is UTF-8
    csv.writer(text).writerows(map(as_text, row) for row in rows)


def as_csv(rows: Iterable[Sequence[str]]) -> bytes:
    content = io.BytesIO()
    write_csv(content, rows)
    return content.getvalue()


def write_json_lines(file: IO[bytes], rows: Iterator[list[str]]) -> None:
    """An object for each row below the header, with the cells exactly as they are."""
    header = next(rows)
    names = [f"{name} ({at + 1})" if name in header[:at] else name for at, name in enumerate(header)]
    for row in rows:
        file.write(json.dumps(dict(zip(names, row, strict=True))).encode() + b"\n")


@contextmanager
def workbook(file: IO[bytes], **options: bool) -> Iterator[tuple[Any, Any]]:
    try:
        with xlsxwriter.Workbook(file, options) as book:
            page = book.add_worksheet("texts")
            page.freeze_panes(1, 0)
            yield book, page
    except FileCreateError as error:
        raise error.args[0] from error  # the OSError that it wraps


def write_text(page: Any, row: int, column: int, text: str, style: Any) -> None:
    if not text:
        page.write_blank(row, column, None, style)
    elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup
        page.write_rich_string(row, column, text[:1], text[1:2], text[2:], style)
    else:
        page.write_string(row, column, text, style)


def as_sheet(rows: Sequence[Sequence[str]], classes: Sequence[str]) -> bytes:
    """A workbook to fill in, of the columns id, label, text, and perhaps suggestion and file_id."""
    file = io.BytesIO()
    with workbook(file, in_memory=True) as (book, page):
        plain = book.add_format({"num_format": "@", "valign": "top"})  # so that a typed `1-2` is no date
        wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        bold = book.add_format({"bold": True})
        class_width = min(50, max([14, *map(len, classes)]) + 2)
        widths = [19, class_width, TEXT_WIDTH, class_width, class_width]
        styles = [plain, plain, wrapped, plain, plain]
        for column, width in enumerate(widths):
            page.set_column(column, column, width)
        for row, cells in enumerate(rows):
            lines = math.ceil(len(cells[2]) / TEXT_WIDTH)
            page.set_row(row, min(MAX_HEIGHT, LINE_HEIGHT * lines + 4))
            for column, cell in enumerate(cells):
                write_text(page, row, column, cell, styles[column] if row else bold)
        if classes:  # on a hidden worksheet, as a list within the drop-down may have only 255 characters
            names = book.add_worksheet("classes")
            names.hide()
            for row, name in enumerate(classes):
                write_text(names, row, 0, name, plain)
            rule = dict(validate="list", source=f"=classes!$A$1:$A${len(classes)}", error_type="warning")
            message = "This is not one of the classes. To keep it, add it with --classes."
            page.data_validation(1, 1, len(rows) - 1, 1, rule | dict(error_message=message))
    return file.getvalue()


def write_table(file: IO[bytes], rows: Iterable[Sequence[str]], numeric: range) -> None:
    """A workbook of any length, in which all is text but the `numeric` columns."""
    fix = "give --output a name that ends in .csv"
    with workbook(file, constant_memory=True) as (book, page):
        style = book.add_format()
        for row, cells in enumerate(rows):
            require(row < MAX_ROWS, f"a workbook holds only {MAX_ROWS:,} rows: {fix}")
            require(len(cells) <= MAX_COLUMNS, f"a workbook holds only {MAX_COLUMNS:,} columns: {fix}")
            longest = max(map(len, cells))
            require(longest <= MAX_CELL, f"row {row + 1} has a cell past {MAX_CELL:,} characters: {fix}")
            for column, cell in enumerate(cells):
                if cell and row and column in numeric:
                    page.write_number(row, column, float(cell))
                elif cell:
                    write_text(page, row, column, cell, style)


def standard_ris(given: Fields) -> Fields:
    """With its DOI under DO, its last page under EP, and any tag that RIS cannot hold as a note."""
    fields = {"TY": ["JOUR"]} | {tag: values for tag, values in given.items() if len(tag) == 2}
    notes = [f"{tag}: {value}" for tag, values in given.items() if len(tag) > 2 for value in values]
    fields["N1"] = fields.get("N1", []) + notes
    fields |= {tag: [" ".join(dict.fromkeys(fields[tag]))] for tag in SINGLE if tag in fields}
    if doi := Paper("", given, []).cell("doi"):
        fields.setdefault("DO", [doi])
    pages = re.fullmatch(r"([A-Za-z]?)(\d+) ?[-–]+ ?\1?(\d+)", " ".join(fields.get("SP", [])))
    if pages and "EP" not in fields:  # PubMed writes 101-12 for 101 to 112
        letter, first, last = pages.groups()
        fields |= {"SP": [letter + first], "EP": [letter + first[: -len(last)] + last]}
    return fields


def write_ris(file: IO[bytes], papers: Iterable[tuple[Fields, Mapping[str, str]]]) -> None:
    """Each paper comes with its decisions, such as {"label": "include"}, which replace any earlier ones."""
    for fields, decisions in papers:
        keywords = [word for word in fields.get("KW", []) if not word.startswith("dal_")]
        keywords += [f"dal_{name}: {value}" for name, value in decisions.items() if value]
        record = standard_ris(fields) | {"KW": keywords, "ER": [""]}
        lines = [f"{tag}  - {' '.join(value.split())}\r\n" for tag in record for value in record[tag]]
        file.write("".join([*lines, "\r\n"]).encode())
