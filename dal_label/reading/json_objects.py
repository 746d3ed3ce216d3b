"""JSON: an object a line, an array of objects or strings, or such an array under a key."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from dal import MAX_TEXTS, UserError, require
from dal_label.reading.annotations import PRODIGY_ANSWERS, choices_path, follow, votes
from dal_label.reading.columns import position, text_columns
from dal_label.reading.header import SAMPLE, as_number
from dal_label.reading.source import (
    ENCODING_FIX,
    MAX_CHARACTERS,
    MAX_COLUMNS,
    Ignored,
    Rejected,
    Row,
    Source,
    Wanted,
    agreed,
    lines,
    placed,
    text_file,
)
from dal_label.reading.spelling import class_name, quoted

DECODER = json.JSONDecoder(parse_constant=lambda nan: None, strict=False)
SPACE = re.compile(r"[\s\ufeff]*")
AS_RECORDS = "save a list with an object for each text (in pandas, orient='records')"
TOO_DEEP = (
    "is nested too deeply, past the limit of 500 levels: flatten it"  # Python's own limit is above that
)
MANY_KEYS = (
    f"passes the limit of {MAX_COLUMNS:,} different keys: give every text an object with the same keys"
)
LONG_NUMBER = "has a number that is too long: put it in quotes"


class Scanner:
    """JSON values one at a time, from a window on the file, so that an array's size costs no memory."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self.path = path
        self.file = file
        self.window = ""
        self.at = 0
        self.line = 1
        self.ended = False

    def peek(self) -> str:
        """The next character that is not white space, with room for a whole value behind it."""
        while True:
            if not self.ended and len(self.window) - self.at <= MAX_CHARACTERS:
                more = self.file.read(2 * MAX_CHARACTERS)
                require("\0" not in more, f"{self.path} has a NUL: remove it, or {ENCODING_FIX}")
                self.window = self.window[self.at :] + more
                self.at = 0
                self.ended = not more
            space = SPACE.match(self.window, self.at)
            if not space or space.end() == self.at:
                return self.window[self.at : self.at + 1]
            self.move_to(space.end())

    def move_to(self, end: int) -> None:
        self.line += self.window.count("\n", self.at, end)
        self.at = end

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.at += found
        return found

    def fault(self, cause: str) -> UserError:
        return UserError(f"{self.path}, line {self.line} {cause}")

    def value(self) -> Any:
        self.peek()
        too_long = f"starts a value that exceeds {MAX_CHARACTERS:,} characters: shorten it"
        try:
            value, end = DECODER.raw_decode(self.window, self.at)
        except RecursionError as error:
            raise self.fault(TOO_DEEP) from error
        except json.JSONDecodeError as error:
            reached = len(self.window) if error.msg.startswith("Unterminated") else error.pos
            if reached - self.at > MAX_CHARACTERS - 10:
                raise self.fault(too_long) from error
            self.move_to(error.pos)
            raise self.fault(f"is not valid JSON ({error.msg}): mend it") from error
        except ValueError as error:
            raise self.fault(LONG_NUMBER) from error
        if end - self.at > MAX_CHARACTERS:
            raise self.fault(too_long)
        self.move_to(end)
        return value

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of an array or object, which the caller must then read."""
        self.take(opening)
        for count in itertools.count(1):
            if self.take(closing):
                return
            if opening == "{" and count > MAX_COLUMNS:
                raise self.fault(MANY_KEYS)
            if count > MAX_TEXTS:
                raise self.fault(
                    f"has an array of more than {MAX_TEXTS:,} items: use a sample, or JSON Lines"
                )
            yield
            if not self.take(",") and self.peek() != closing:
                raise self.fault(f"is not valid JSON (it lacks ',' or '{closing}'): mend it")

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self.members("[", "]"))

    def keys(self) -> Iterator[str]:
        for _ in self.members("{", "}"):
            key = self.value()
            if not isinstance(key, str) or not self.take(":"):
                raise self.fault("is not valid JSON (it lacks a key or ':'): mend it")
            yield key

    def skip(self) -> bool:
        """Pass over a value, and say whether it was an array that holds objects."""
        if self.peek() == "[":
            return sum(isinstance(item, dict) for item in self.items()) > 0
        self.value()
        return False


class Objects(Source):
    def __init__(self, path: Path, wanted: Wanted, encoding: str) -> None:
        super().__init__(path, wanted)
        self.encoding = encoding
        self.by_line = path.suffix.lower() != ".json"
        self.wrapper: str | None = None
        with text_file(path, encoding) as file:
            scanner = Scanner(path, file)
            if scanner.peek() == "{" and not self.by_line:
                self.wrapper = self.find_wrapper(scanner)
            if self.wrapper is not None or scanner.peek() == "[":
                self.unit = "item"
        keys: dict[str, Any] = {}
        sample: list[dict[str, Any]] = []
        answers = set()
        choices = ""
        for number, record in itertools.islice(self.objects(), MAX_TEXTS + 1):
            keys.update(record)
            if len(keys) > MAX_COLUMNS:
                raise UserError(f"{self.where(number)} {MANY_KEYS}")
            if record and len(sample) < SAMPLE:
                sample.append(record)
            if record.get("answer") is not None:
                answers.add(record["answer"] in PRODIGY_ANSWERS)
            choices = choices or choices_path(record)
        self.from_prodigy = answers == {True}
        spelt = set(map(class_name, keys))
        if wanted.text_is_open and "text" not in spelt:
            self.use_text(find_text(sample, wanted))
        if wanted.label == "label" and "label" not in spelt and choices:
            self.wanted = self.wanted._replace(label=choices)
            self.remarks.append(f"labels from {quoted([choices])}")
        self.nested = [
            name for name in self.wanted.names if name not in keys and name.partition(".")[0] in keys
        ]
        self.columns = [*keys, *self.nested]

    def find_wrapper(self, scanner: Scanner) -> str | None:
        """The key of the rows, if the file is one object such as {"data": [...]}."""
        texts = {class_name(column) for column in self.wanted.text}
        arrays = []
        for key in scanner.keys():
            if class_name(key) in texts:
                by_column = scanner.peek() in ("[", "{")
                require(not by_column, f"{self.path} has several values under {key!r}: {AS_RECORDS}")
                return None
            if scanner.skip():
                arrays.append(key)
        if scanner.peek() or not arrays:
            return None
        require(
            len(arrays) == 1, f"{self.path} has lists under {quoted(arrays)}: save one in a file by itself"
        )
        self.remarks.append(f"under {quoted(arrays)}")
        return arrays[0]

    def objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        by_line = self.by_line and self.unit == "line"
        for number, value in self.line_values() if by_line else self.scanned_values():
            if self.unit == "item" and isinstance(value, str | None):
                value = {"text": value} if value is not None else {}
            if not isinstance(value, dict):
                raise UserError(f"{self.where(number)} is not a JSON object: mend it, or {AS_RECORDS}")
            yield number, value

    def line_values(self) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(lines(self.path, self.encoding), 1):
            try:
                yield number, DECODER.decode(line) if line.strip() else {}
            except RecursionError as error:
                raise UserError(f"{self.where(number)} {TOO_DEEP}") from error
            except json.JSONDecodeError as error:
                fix = "mend it, or if its objects span lines, give the file the ending .json"
                raise UserError(f"{self.where(number)} is not valid JSON ({error.msg}): {fix}") from error
            except ValueError as error:
                raise UserError(f"{self.where(number)} {LONG_NUMBER}") from error

    def scanned_values(self) -> Iterator[tuple[int, Any]]:
        with text_file(self.path, self.encoding) as file:
            scanner = Scanner(self.path, file)
            if self.wrapper is not None:
                for key in scanner.keys():
                    if key == self.wrapper:
                        yield from enumerate(scanner.items(), 1)
                    else:
                        scanner.skip()
            elif self.unit == "item":
                yield from enumerate(scanner.items(), 1)
                if scanner.peek():
                    raise scanner.fault(f"goes on after the end of the array: {AS_RECORDS}")
            else:
                while scanner.peek():
                    yield scanner.line, scanner.value()

    def rows(self) -> Iterator[Row]:
        positions = {key: at for at, key in enumerate(self.columns)}
        label_at = self.label_position()
        for number, record in self.objects():
            cells = [""] * len(positions)
            if new := [key for key in record if key not in positions]:
                raise UserError(f"{self.where(number)} is the first to have {new[0]!r}: move it to the top")
            try:
                for key, value in record.items():
                    cells[positions[key]] = as_cell(value)
                for name in self.nested:
                    cells[positions[name]] = self.nested_cell(number, record, name)
            except RecursionError as error:
                raise UserError(f"{self.where(number)} {TOO_DEEP}") from error
            if self.from_prodigy and label_at is not None:
                cells[label_at] = judged(cells[label_at], record.get("answer"))
            yield number, cells

    def nested_cell(self, number: int, record: dict[str, Any], path: str) -> str:
        if path == self.wanted.label:
            return agreed(placed(self.where(number), map(as_cell, votes(record, path))))
        return as_cell(follow(record, path))

    def label_position(self) -> int | None:
        number = as_number(self.wanted.label)
        if isinstance(number, int):
            return number - 1 if 0 < number <= len(self.columns) else None
        return position(self.columns, [class_name(number)])


def find_text(sample: list[dict[str, Any]], wanted: Wanted) -> tuple[str, ...]:
    """The keys of the text where none is called `text`. Label Studio keeps a task's own keys under `data`."""
    flat = []
    for record in sample:
        inner = record["data"] if isinstance(record.get("data"), dict) else {}
        both = record | {f"data.{key}": value for key, value in inner.items()}
        flat.append({key: value for key, value in both.items() if isinstance(value, str)})
    keys = list({key: None for record in flat for key in record})[:MAX_COLUMNS]
    if "data.text" in keys:
        return ("data.text",)
    return text_columns(keys, [[record.get(key, "") for key in keys] for record in flat], wanted.label)


def judged(cell: str, answer: Any) -> str:
    """In Prodigy a label is a question, and only the answer `accept` confirms it."""
    if answer == "ignore":
        return Ignored(cell)
    return Rejected(cell) if answer == "reject" and cell != answer else cell


def as_cell(value: Any) -> str:
    if value is None:
        return ""
    cell = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return cell.encode(errors="replace").decode()  # half an emoji cannot be written out
