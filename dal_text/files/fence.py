"""Finds a table or JSON within a Markdown fence, as chat programs and wikis give it."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dal import UserError, require
from dal_text.files.header import TOP
from dal_text.files.source import lines

MARKDOWN = (".md", ".markdown")
JSON_MARKS = ("json", "jsonl", "ndjson")
MARKS = ("csv", "tsv", *JSON_MARKS)
FENCE = re.compile(r" {0,3}(?:`{3,}|~{3,}) *(\w*)\s*")


class Fence(NamedTuple):
    """The numbers of its first and last line, between which the data is, and its mark, such as csv."""

    opening: int
    closing: int
    mark: str

    def __str__(self) -> str:
        return f"the fence of lines {self.opening} to {self.closing}"


def lines_within(fence: Fence | None, path: Path, encoding: str) -> Iterator[str]:
    """The file's lines up to the fence's end. Those before its data are empty, so each keeps its number."""
    if not fence:
        return lines(path, encoding)
    inside = itertools.islice(lines(path, encoding), fence.opening, fence.closing - 1)
    return itertools.chain(["\n"] * fence.opening, inside)


def find_fence(path: Path, encoding: str) -> Fence | None:
    """Texts can hold fences too. So in other files than Markdown, one must come first or say it is data."""
    is_markdown = path.suffix.lower() in MARKDOWN
    opening = closing = last = filled = 0
    mark = ""
    is_quoted = False  # within a cell that spans lines
    for number, line in enumerate(lines(path, encoding), 1):
        fence = FENCE.fullmatch(line)
        last = number if fence else last
        if is_quoted or not fence:
            is_prose = closing or (is_markdown and not opening)
            is_quoted ^= not is_prose and line.count('"') % 2 == 1
        elif closing:
            raise UserError(f"{path}, line {number} starts a second fence: save one table by itself")
        elif opening:
            closing = number
        elif is_markdown or not filled or fence[1].lower() in MARKS:
            opening, mark = number, fence[1].lower()
        filled += bool(line.strip())
        if not (opening or is_markdown) and filled > TOP:
            break
    if not opening:
        require(not is_markdown, f"{path} has no table in a ``` fence: save it as .csv or .txt")
        return None
    cut = f"{path} ends within the fence of line {opening}, and may lack more"
    require(last > opening, f"{cut}: end it with ```")
    return Fence(opening, closing or last, mark)  # a TSV's stray quote hides the closing
