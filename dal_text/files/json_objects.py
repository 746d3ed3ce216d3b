"""JSON: an object or a list a line, an array of those or of strings, or such an array under a key."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dal import MAX_TEXTS, UserError, require
from dal_text.files import source
from dal_text.files.annotations import PRODIGY_ANSWERS, choices_path, follow, votes
from dal_text.files.columns import paper_columns, text_columns
from dal_text.files.fence import Fence, lines_within
from dal_text.files.header import as_number, naming
from dal_text.files.source import MAX_BYTES, MAX_CHARACTERS, MAX_COLUMNS, SAMPLE, Row, Source, as_cell
from dal_text.files.spelling import class_name, quoted

DECODER = json.JSONDecoder(parse_constant=lambda nan: None, strict=False)
FILLED = re.compile(r"[^\s\ufeff]")
AS_RECORDS = "save a list with an object for each text (in pandas, orient='records')"
TOO_DEEP = "is nested too deeply, past the limit of 500 levels: flatten it"  # Python's own is above that
LINES_OF_LISTS = re.compile(r"[\s\ufeff]*\[[^][{\r\n][^\r\n]*\][ \t]*[\r\n]\s*\[")


def starts_as_json(path: Path, encoding: str) -> bool:
    with source.text_file(path, encoding) as file:
        return bool(re.match(r"[\s\ufeff]*[\[{]", file.read(MAX_CHARACTERS)))


class Objects(Source):
    def __init__(self, path: Path, wanted: source.Wanted, encoding: str, fence: Fence | None) -> None:
        super().__init__(path, wanted)
        self.encoding = encoding
        self.fence = fence
        if fence:
            self.remarks.append(f"only {fence}")
        self.parsed = None if self.is_streamed() else self.unwrapped(self.document())
        self.places = self.places_in_lists()
        keys: dict[str, Any] = dict.fromkeys(self.places)
        sample: list[dict[str, Any]] = []
        answers = set()
        choices = ""
        for number, record in itertools.islice(self.objects(), MAX_TEXTS + 1):
            keys.update(record)
            if len(keys) > MAX_COLUMNS:
                limit = f"passes the limit of {MAX_COLUMNS:,} different keys"
                raise UserError(f"{self.where(number)} {limit}: give every text an object with the same keys")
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
        absent = [name for name in self.wanted.names if name not in keys]
        self.nested = [name for name in absent if name.partition(".")[0] in keys]
        self.columns = [*keys, *self.nested]

    def is_streamed(self) -> bool:
        """Whether the file is read a line at a time."""
        if self.fence:
            return False
        with source.text_file(self.path, self.encoding) as file:
            start = file.read(MAX_CHARACTERS)
        is_whole = re.match(r"[\s\ufeff]*\[", start) or self.path.suffix.lower() == ".json"
        return not is_whole or bool(LINES_OF_LISTS.match(start))

    def values(self, text: str, line: int, fix: str) -> Iterator[tuple[int, Any]]:
        """Each JSON value in a text that starts on this line, with its own line."""
        start = end = 0
        while found := FILLED.search(text, end):
            here = line + text.count("\n", start, found.start())
            try:
                value, end = DECODER.raw_decode(text, found.start())
            except RecursionError as error:
                raise UserError(f"{self.where(here)} {TOO_DEEP}") from error
            except json.JSONDecodeError as error:
                where = self.where(line + text.count("\n", start, min(error.pos, len(text.rstrip()))))
                raise UserError(f"{where} is not valid JSON ({error.msg}): {fix}") from error
            except ValueError as error:
                raise UserError(f"{self.where(here)} has a number that is too long: quote it") from error
            start, line = found.start(), here
            yield line, value

    def document(self) -> list[tuple[int, Any]]:
        require(self.path.stat().st_size <= MAX_BYTES, f"{self.path} exceeds 1 GB: save it as JSON Lines")
        if self.fence:
            text = "".join(lines_within(self.fence, self.path, self.encoding))
        else:
            text = source.whole_text(self.path, self.encoding)
        return list(itertools.islice(self.values(text, 1, "mend it"), MAX_TEXTS + 1))

    def unwrapped(self, values: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        """The items of the file's array, which may be under a key, as in {"data": [...]}; else its values."""
        items = values[0][1] if values else None
        if isinstance(items, dict):
            of_paper = paper_columns(list(items))
            for key in of_paper or [k for k in items if class_name(k) in map(class_name, self.wanted.text)]:
                by_column = isinstance(items[key], list | dict)
                require(not by_column, f"{self.path} has several values under {key!r}: {AS_RECORDS}")
                return values
            lists = {key: set(map(type, held)) for key, held in items.items() if isinstance(held, list)}
            keys = [key for key in lists if dict in lists[key]] or [
                key for key in lists if list in lists[key]
            ]
            if keys and len(values) == 1:
                require(len(keys) == 1, f"{self.path} has lists under {quoted(keys)}: save one by itself")
                self.remarks.append(f"under {quoted(keys)}")
                items = items[keys[0]]
        too_many = f"{self.path} has more than {MAX_TEXTS:,} items: use a sample, or JSON Lines"
        require(len(items if isinstance(items, list) else values) <= MAX_TEXTS, too_many)
        if not isinstance(items, list):
            return values
        if len(values) > 1:
            raise UserError(f"{self.where(values[1][0])} goes on after the end of the array: {AS_RECORDS}")
        self.unit = "item"
        return list(enumerate(items, 1))

    def line_values(self) -> Iterator[tuple[int, Any]]:
        fix = "mend it, or if its objects span lines, give the file the ending .json"
        for number, line in enumerate(source.lines(self.path, self.encoding), 1):
            yield from list(self.values(line, number, fix)) or [(number, {})]

    def items(self) -> Iterator[tuple[int, Any]]:
        return self.line_values() if self.parsed is None else iter(self.parsed)

    def places_in_lists(self) -> list[str]:
        """The keys for the members of items that are lists. The first list may be a header."""
        number, first = next(((number, item) for number, item in self.items() if item), (0, None))
        if not isinstance(first, list):
            return []
        cells = [member if isinstance(member, str) else "" for member in first]
        if self.wanted.header == "yes" or (self.wanted.header == "auto" and naming(cells, self.wanted.names)):
            require(len(set(cells)) == len(cells), f"{self.where(number)} repeats a name: rename all but one")
            self.header_line = number
            return cells
        if len(first) <= 2 and not any(isinstance(as_number(column), int) for column in self.wanted.needed):
            self.remarks.append("lists of [text, label]")
            return ["text", "label"]
        return [f"column {at}" for at in range(1, len(first) + 1)]

    def objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, value in self.items():
            if number <= self.header_line:
                continue
            if self.places and isinstance(value, list):
                if len(value) > len(self.places):
                    raise UserError(f"{self.where(number)} has more than {len(self.places)} members: mend it")
                value = dict(zip(self.places, value, strict=False))
            if self.unit == "item" and isinstance(value, str | None):
                value = {"text": value} if value is not None else {}
            if not isinstance(value, dict):
                raise UserError(f"{self.where(number)} is not a JSON object: mend it, or {AS_RECORDS}")
            yield number, value

    def most_rows(self) -> int:
        return source.count_lines(self.path) if self.parsed is None else len(self.parsed)

    def rows(self) -> Iterator[Row]:
        positions = {key: at for at, key in enumerate(self.columns)}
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
            self.check_length(number, cells[: len(cells) - len(self.nested)])
            yield number, cells

    def nested_cell(self, number: int, record: dict[str, Any], path: str) -> str:
        if path == self.wanted.label:
            return source.agreed(source.placed(self.where(number), map(as_cell, votes(record, path))))
        return as_cell(follow(record, path))


def find_text(sample: list[dict[str, Any]], wanted: source.Wanted) -> tuple[str, ...]:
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
