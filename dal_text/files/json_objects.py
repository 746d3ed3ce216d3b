"""JSON: an object a line, an array of objects or strings, or such an array under a key.

Also which labels count in what labelling tools export: Label Studio, Argilla and Prodigy.
"""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dal import MAX_TEXTS, UserError, require
from dal_text.files import source
from dal_text.files.columns import paper_columns, text_columns
from dal_text.files.header import SAMPLE
from dal_text.files.source import ENCODING_FIX, MAX_CHARACTERS, MAX_COLUMNS, Row, Source
from dal_text.files.spelling import as_list, class_name, quoted

DECODER = json.JSONDecoder(parse_constant=lambda nan: None, strict=False)
FILLED = re.compile(r"[^\s\ufeff]")
MAX_BYTES = 10**9  # of a file that is parsed whole, which JSON Lines are not
AS_RECORDS = "save a list with an object for each text (in pandas, orient='records')"
TOO_DEEP = "is nested too deeply, past the limit of 500 levels: flatten it"  # Python's own is above that
ANNOTATIONS = ("annotations", "completions")  # Label Studio's key for a list with a member for each person
CHOICES = "result.value.choices"
UNFINISHED = ("draft", "discarded")  # the status of a response in Argilla
PRODIGY_ANSWERS = ("accept", "reject", "ignore")


class Objects(Source):
    def __init__(self, path: Path, wanted: source.Wanted, encoding: str) -> None:
        super().__init__(path, wanted)
        self.encoding = encoding
        with source.text_file(path, encoding) as file:
            is_array = re.match(r"[\s\ufeff]*\[", file.read(MAX_CHARACTERS))
        self.parsed = self.unwrapped(self.document()) if is_array or path.suffix.lower() == ".json" else None
        keys: dict[str, Any] = {}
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
        with source.text_file(self.path, self.encoding) as file:
            text = file.read()
        require("\0" not in text, f"{self.path} has a NUL: remove it, or {ENCODING_FIX}")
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
            keys = [key for key, held in items.items() if isinstance(held, list) and dict in map(type, held)]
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

    def objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, value in self.line_values() if self.parsed is None else self.parsed:
            if self.unit == "item" and isinstance(value, str | None):
                value = {"text": value} if value is not None else {}
            if not isinstance(value, dict):
                raise UserError(f"{self.where(number)} is not a JSON object: mend it, or {AS_RECORDS}")
            yield number, value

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
            if sum(map(len, cells[: len(cells) - len(self.nested)])) > MAX_CHARACTERS:
                raise UserError(f"{self.where(number)} exceeds {MAX_CHARACTERS:,} characters: shorten it")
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


def as_cell(value: Any) -> str:
    if value is None:
        return ""
    cell = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return cell.encode(errors="replace").decode()  # half an emoji cannot be written out


def follow(value: Any, path: str) -> Any:
    """The value at a path such as `data.text` or `labels.0`. A list of one stands for its member."""
    key, _, rest = path.partition(".")
    if isinstance(value, dict):
        value = value.get(key)
    elif not isinstance(value, list):
        return None
    elif key.isdecimal() and len(key) < 8:
        value = value[int(key)] if int(key) < len(value) else None
    else:
        members = [item for item in value if isinstance(item, dict) and item.get("status") not in UNFINISHED]
        found = [follow(item, path) for item in members]
        found = [item for item in found if item is not None]
        return found[0] if len(found) == 1 else found or None
    return follow(value, rest) if rest else value


def is_cancelled(annotation: Any) -> bool:
    return isinstance(annotation, dict) and bool(annotation.get("was_cancelled") or annotation.get("skipped"))


def votes(record: dict[str, Any], path: str) -> list[Any]:
    """The values at a path: one for each annotation that was not cancelled, or else just the one."""
    key, _, rest = path.partition(".")
    if key not in ANNOTATIONS or not isinstance(record.get(key), list):
        return [follow(record, path)]
    kept = [None if is_cancelled(annotation) else annotation for annotation in record[key]]
    if rest.partition(".")[0].isdecimal():
        return [follow(kept, rest)]
    return [follow(annotation, rest) for annotation in kept]


def submitted(cell: str, status: str, where: str) -> str:
    """The label of Argilla's flat export, which has a list of responses, and another with their statuses."""
    responses, statuses = as_list(cell) or [cell], as_list(status) or [status]
    pairs = zip(responses, itertools.cycle(statuses))
    kept = [str(label) for label, state in pairs if label is not None and state not in UNFINISHED]
    return source.agreed(source.placed(where, kept))


def judged(cell: str, answer: str) -> str:
    """In Prodigy a label is a question, and only the answer `accept` confirms it."""
    if answer == "ignore":
        return source.Ignored(cell)
    return source.Rejected(cell) if answer == "reject" and cell != answer else cell


def choices_path(record: dict[str, Any]) -> str:
    """The path to the classes, if this is a task of Label Studio's that has some."""
    paths = [f"{key}.{CHOICES}" for key in ANNOTATIONS if key in record]
    return next((path for path in paths if any(votes(record, path))), "")
