"""A person's file of texts, read as a table."""

from __future__ import annotations

import csv
import itertools
import json
import math
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from dal import MAX_TEXTS, UserError, require

__all__ = ["Table", "class_name"]

MAX_CHARACTERS, MAX_CLASSES = 1_000_000, 200


def class_name(label: object) -> str:
    """One spelling for a class: `Pos` and `pos ` give `pos`, `1.0` gives `1`, and a blank gives ``."""
    label = label.tolist() if isinstance(label, Tensor) else label
    blank = label is None or (isinstance(label, float | np.floating) and math.isnan(label))  # as in pandas
    name = tidy(unicodedata.normalize("NFKC", "" if blank else str(label))).lower()
    return re.sub(r"^(-?)0*(\d+)([.,]00?)?$", r"\1\2", name)


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "").split())


class Record(NamedTuple):
    line: int
    cells: list[str]  # as they are in the file, one for each column
    text: str  # with single spaces; it identifies the text
    label: str  # by class_name; "" if the row has none


class Table:
    """A person's file of texts: CSV, TSV, JSON Lines, or one text a line. Iterating streams its Records."""

    def __init__(
        self,
        path: str | Path,
        text_column: str = "text",
        label_column: str = "label",
        encoding: str = "utf-8",
    ) -> None:
        self.path, self.encoding, self.separator, self.header_line = Path(path).expanduser(), encoding, "", 0
        self.format = self.path.suffix.lower().replace(".ndjson", ".jsonl")
        require(self.path.is_file(), f"{path} is not a file: check the path")
        known = self.format in (".csv", ".tsv", ".jsonl", ".txt", "")
        require(known, f"{path} is not a .csv, .tsv, .jsonl or .txt file: save it as one of those")
        if self.format == ".jsonl":
            self.columns = list({key: None for _, record in self._objects() for key in record})
        else:
            self.columns = self._header(text_column)
        self.text_at = self.column(text_column)
        self.label_at = self.column(label_column, needed=label_column != "label")

    def column(self, name: str, needed: bool = True) -> int | None:
        """The position of a column, whatever its letter case."""
        found = [at for at, column in enumerate(self.columns) if class_name(column) == class_name(name)]
        require(len(found) < 2, f"{self.path} has {len(found)} columns named {name!r}: rename all but one")
        fix = f"give --text-column and --label-column from {str(self.columns)[:400]}"
        require(found or not needed, f"{self.path} has no column {name!r}: {fix}")
        return found[0] if found else None

    def _lines(self) -> Iterator[str]:
        fix = "give its encoding with --encoding, such as cp1252 or utf-16"
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                for number, line in enumerate(iter(partial(file.readline, MAX_CHARACTERS + 1), ""), 1):
                    require("\0" not in line, f"{self.path}, line {number} has a NUL: remove it, or {fix}")
                    limit = f"exceeds {MAX_CHARACTERS:,} characters: shorten it"
                    require(len(line) <= MAX_CHARACTERS, f"{self.path}, line {number} {limit}")
                    yield line.lstrip("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise UserError(f"{self.path} cannot be read as {self.encoding}: {fix}") from error

    def _header(self, text_column: str) -> list[str]:
        """The first line that names the text column, which also shows the separator."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
        plain, widest = self.format in (".txt", ""), list[str]()
        separators = "\t" if plain else ",;\t|"  # a spreadsheet saves tab-separated columns as .txt
        for number, line in enumerate(itertools.islice(self._lines(), 30), 1):
            for separator in separators + "\x1f" * (not plain):  # the last leaves a lone column whole
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                widest = max(widest, list(filter(None, cells)), key=len)
                split = len(cells) > 1 or separator == "\x1f"
                if split and class_name(text_column) in map(class_name, cells):
                    self.separator, self.header_line = separator, number
                    return cells
        return [text_column] if plain else widest

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(self._lines(), 1):
            record: object = None if line.strip() else {}
            with suppress(ValueError, RecursionError):
                record = json.loads(line, parse_constant=lambda nan: None)
            if not isinstance(record, dict):
                raise UserError(f"{self.path}, line {number} is not a JSON object: mend it")
            yield number, record

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        if self.format == ".jsonl":
            for number, record in self._objects():
                values = ("" if record.get(key) is None else record[key] for key in self.columns)
                cells = [v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values]
                yield number, [cell.encode(errors="replace").decode() for cell in cells]  # half an emoji
        elif not self.separator:
            yield from ((number, [line.rstrip("\r\n")]) for number, line in enumerate(self._lines(), 1))
        else:
            body, number = itertools.islice(self._lines(), self.header_line, None), self.header_line + 1
            reader = csv.reader(body, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    if self.separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                        raise csv.Error("a quote seems to swallow the next rows")  # many a TSV is unquoted
                    yield number, cells
                    number = self.header_line + reader.line_num + 1
            except csv.Error as error:
                raise UserError(
                    f"{self.path}, line {number}: {error}: quote the text, doubling its own quotes"
                ) from error

    def __iter__(self) -> Iterator[Record]:
        width = len(self.columns)
        for number, cells in self._rows():
            extra = "".join(cells[width:]).strip()
            require(not extra, f"{self.path}, line {number} has more than {width} cells: quote its text")
            cells = (cells + [""] * width)[:width]
            if "".join(cells).strip() and not (self.separator and cells == self.columns):
                label = "" if self.label_at is None else class_name(cells[self.label_at])
                yield Record(number, cells, tidy(cells[self.text_at or 0]), label)

    def labels(self) -> dict[str, str]:
        """Each distinct text with its class: "" if it has none, or if its copies disagree."""
        given: dict[str, set[str]] = defaultdict(set)
        classes = {""}
        for line, _, text, label in self:
            classes.add(label)
            too_many = f"{self.path} passes {MAX_CLASSES} classes on line {line}"
            require(len(classes) <= MAX_CLASSES + 1, f"{too_many}: is --label-column an id? Name another")
            if text:
                given[text].update(filter(None, [label]))
            require(len(given) <= MAX_TEXTS, f"{self.path} has more than {MAX_TEXTS:,} texts: use a sample")
        require(given, f"{self.path} has no texts: check --text-column")
        ids = len(classes) > len(given) >= 20
        require(not ids, f"no two texts in {self.path} share a class: is --label-column an id? Name another")
        if torn := sum(len(names) > 1 for names in given.values()):
            print(f"{torn:,} texts count as unlabelled: their copies disagree.", file=sys.stderr)
        for name in sorted(classes):
            if name != (bare := name.rstrip(".,;:!?")) and bare and bare in classes:
                print(f"{bare!r} and {name!r} count as two classes: if one, mend the file.", file=sys.stderr)
        return {text: min(names) if len(names) == 1 else "" for text, names in given.items()}
