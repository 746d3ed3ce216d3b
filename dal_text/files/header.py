"""Which of a table's first rows, if any, names its columns."""

import re
from pathlib import Path

from dal import UserError
from dal_text.files.columns import ABSTRACTS, is_id_or_date, paper_columns, text_columns
from dal_text.files.source import Column, Row, Wanted
from dal_text.files.spelling import class_name, quoted

TOP = 30  # filled rows among which a header is sought
USUAL_NAMES = set(
    "abstract answer body category class comment content description document id label labels message query "
    "question review sentence sentiment subject summary tag target text texts title topic tweet".split()
)


def as_number(column: Column) -> Column:
    """Digits give a position. Four or more, such as a year, are a name."""
    digits = isinstance(column, str) and re.fullmatch(r"\d{1,3}", column.strip())
    return int(column) if digits else column


def with_numbers(wanted: Wanted, rows: list[Row]) -> Wanted:
    """Take digits as positions, unless they are the header's own names, as in pandas's `0,1`."""
    first = {class_name(cell) for cell in rows[0][1]} - {""} if rows else set()
    digits = {class_name(column) for column in wanted.names if as_number(column) != column}
    if wanted.header != "no" and digits <= first and is_digits_header(first):
        return wanted
    return wanted._replace(text=tuple(map(as_number, wanted.text)), label=as_number(wanted.label))


def is_digits_header(names: set[str]) -> bool:
    return len(names) > 1 and all(name.isdigit() or name in USUAL_NAMES for name in names)


def naming(cells: list[str], names: list[str]) -> int:
    """How many of these columns a row names."""
    named = {class_name(cell) for cell in cells if len(cell) < 10_000}
    return sum(class_name(name) in named for name in names)


def find_header(path: Path, rows: list[Row], wanted: Wanted) -> Row | None:
    """The header among a table's first filled rows; failing that, the row that best shows the columns."""
    if wanted.header == "no" or not rows:
        return None
    top = rows[:TOP]
    if wanted.names:
        best = max(top, key=lambda row: naming(row[1], wanted.names))
        return best if naming(best[1], wanted.names) else max(top, key=lambda row: filled(row[1]))
    widest = max(filled(cells) for _, cells in top)
    at = next(at for at, (_, cells) in enumerate(top) if filled(cells) >= min(2, widest))  # below any title
    if wanted.header == "yes" or is_header(path, [cells for _, cells in rows[at:]], wanted):
        return rows[at]
    return None


def find_text(rows: list[Row], wanted: Wanted) -> tuple[str, ...]:
    """The columns of the text, if none is called `text` and neither they nor the header are in doubt."""
    table = [cells for _, cells in rows]
    if not wanted.text_is_open or len(table) < 2 or any(naming(cells, ["text"]) for cells in table[:TOP]):
        return ()
    for cells in table[:TOP]:
        if names := paper_columns(cells):
            return names
    usual_width = sorted(map(filled, table))[len(table) // 2]
    at = next(at for at, cells in enumerate(table) if filled(cells) >= usual_width)  # below any title
    header, *body = table[at:]
    body = body[survey_rows(header, body) :]
    return text_columns(header, body, wanted.label) if names_columns(header, body) else ()


def names_columns(header: list[str], body: list[list[str]]) -> bool:
    """Whether a row is surely a header: it has a usual name, or a word above a column of ids or dates."""
    signs = False
    for number, name in enumerate(map(class_name, header), 1):
        below = [cell for cells in body if (cell := cell_at(cells, number))]
        if name in below[:1] or (name in below and name not in USUAL_NAMES):
            return False
        above_ids = name and not is_id_or_date(name) and below and all(map(is_id_or_date, below))
        signs = signs or name in USUAL_NAMES or name in ABSTRACTS or bool(above_ids and len(header) > 1)
    return signs


def survey_rows(header: list[str], body: list[list[str]]) -> int:
    """How many rows below a survey's header still belong to it: Qualtrics has two, SurveyMonkey one."""
    for count, cells in enumerate(body[:2], 1):
        if any(re.match(r"""\s*\{["']ImportId["']""", cell) for cell in cells):
            return count
    first = body[0] if body else []
    return int(("ResponseId" in header and "Response ID" in first) or "Open-Ended Response" in first)


def filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def is_header(path: Path, rows: list[list[str]], wanted: Wanted) -> bool:
    """Whether the first row is a header, when the columns are given by number. A doubt is the user's."""
    first, *rest = rows
    names = {class_name(cell) for cell in first} - {""}
    label = cell_at(first, wanted.label)
    text = " ".join(cell_at(first, column) for column in wanted.text)
    if text in USUAL_NAMES or is_digits_header(names):
        return True
    if label and any(cell_at(cells, wanted.label) == label for cells in rest):
        return False
    if label in USUAL_NAMES or len(names & USUAL_NAMES) > 1:
        return True
    lone_class = label and not label.lstrip("-").isdigit() and len(rest) >= 20
    if not lone_class and (len(text.split()) > 2 or any(name.lstrip("-").isdigit() for name in names)):
        return False
    if not text.strip():  # no such column, which the table reports
        return False
    raise UserError(f"{path} starts with {quoted(first)}: give --header yes for a header, else --header no")


def cell_at(cells: list[str], column: Column) -> str:
    return class_name(cells[column - 1]) if isinstance(column, int) and 0 < column <= len(cells) else ""
