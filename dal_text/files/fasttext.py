"""fastText's lines: a text with its class as a word, as in `__label__spam win a prize`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from dal import UserError
from dal_text.files.header import as_number, naming
from dal_text.files.source import Row, Source, Wanted, count_lines, lines
from dal_text.files.spelling import tidy

PREFIX = "__label__"
# Only at the ends of a line, as a text may speak of the prefix. A separator after one shows a table.
FIRST = re.compile(rf"\s*(?:{PREFIX}[^\s,;|]+(?:\s+|$)(?:,\s+)?)+")
LAST = re.compile(rf"(?<!\S)(?:{PREFIX}[^\s,;|]+(?:\s+|$))++$")


def is_fasttext(path: Path, wanted: Wanted, encoding: str) -> bool:
    """Whether the first line has such a label, or any line of a file that is no table."""
    if wanted.text != ("text",) or wanted.header == "yes" or isinstance(as_number(wanted.label), int):
        return False
    filled = (line for line in lines(path, encoding) if line.strip())
    first = next(filled, "")
    if split(first)[1]:
        return True
    is_header = naming(re.split('[,;|\t"]', first), ["text", "label"])
    is_table = is_header or path.suffix.lower() in (".csv", ".tsv")
    return not is_table and any(split(line)[1] for line in filled)


def split(line: str) -> tuple[str, list[str]]:
    """The text and the labels."""
    words = []
    if PREFIX in line:
        if first := FIRST.match(line):
            words += first[0].split()
            line = line[first.end() :]
        if last := LAST.search(line, max(0, len(line) - 10_000)):
            words += last[0].split()
            line = line[: last.start()]
    return line.strip(), [word.removeprefix(PREFIX) for word in words if word != ","]


class FastText(Source):
    def __init__(self, path: Path, wanted: Wanted, encoding: str) -> None:
        super().__init__(path, wanted)
        self.encoding = encoding
        self.columns = ["text", "label"]
        self.remarks.append("fastText's lines")

    def most_rows(self) -> int:
        return count_lines(self.path)

    def rows(self) -> Iterator[Row]:
        for number, line in enumerate(lines(self.path, self.encoding), 1):
            text, labels = split(line)
            if PREFIX in text:
                fix = "put it first, with a space after it"
                raise UserError(f"{self.where(number)} has a {PREFIX} within its text: {fix}")
            yield number, [text, json.dumps(labels, ensure_ascii=False) if labels[1:] else "".join(labels)]

    def text_of_key(self, key: str) -> str:
        return tidy(split(key)[0])
