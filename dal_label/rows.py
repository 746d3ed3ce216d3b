"""The rows of a person's files, kept as they were read, so that the page and its downloads show one state."""

import heapq
import re
import unicodedata
from functools import cached_property
from typing import NamedTuple

from dal_label.markup import plain_marks, readable
from dal_text.files.table import Table

LONGEST_TITLE = 400  # characters
PUNCTUATION = "\"'“”‘’„«».,;:!?()[]"


def folded(text: str) -> str:
    """Without letter case, accents, or the address before a DOI."""
    text = plain_marks(text)
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    return re.sub(r"(https?://)?(dx\.)?doi\.org/|doi:", "", text) if "doi" in text else text


class Origin(NamedTuple):
    """A text as its file has it, with its line breaks."""

    title: str  # the first of several text columns, if it is short; else empty
    parts: list[str]  # the other text columns
    details: list[tuple[str, str]]  # the name and cell of each filled column that is neither text nor label


class FileRows:
    def __init__(self, table: Table) -> None:
        self.table = table
        self._stamps = self._stamps_now()
        table.refuse_too_many()
        self.records = list(table.every_row())
        self._shown: dict[str, list[str]] = {}  # the cells that are shown for each key
        self.contents = table.read(lambda record: self._shown.update({table.key(record): record.cells}))

    def origin(self, key: str) -> Origin:
        table = self.table
        cells = [cell.strip() for cell in self._shown[key]]
        parts = [cells[at] for at in table.text_ats]
        title = parts.pop(0) if len(parts) > 1 and len(parts[0]) <= LONGEST_TITLE else ""
        others = [at for at, cell in enumerate(cells) if cell and at not in (*table.text_ats, table.label_at)]
        details = [(table.columns[at].strip() or f"column {at + 1}", cells[at]) for at in others]
        return Origin(title, list(filter(None, parts)), details)

    def _stamps_now(self) -> list[tuple[int, int]]:
        paths = [*self.table.paths, *self.table.path.glob("*/")]  # of a folder, only which files it has
        return [(path.stat().st_mtime_ns, path.stat().st_size) for path in paths if path.exists()]

    def have_changed(self) -> bool:
        return self._stamps_now() != self._stamps

    @cached_property
    def _searched(self) -> list[tuple[str, str]]:
        """Each row's key, with every cell but the label."""
        rows = []
        for record in self.records:
            cells = [cell for at, cell in enumerate(record.cells) if at != self.table.label_at]
            if key := self.table.key(record):
                rows.append((key, folded("\0".join(map(readable, cells)))))
        return rows

    def search(self, query: str, limit: int) -> list[str]:
        """The keys of the rows that hold every word: first as a whole cell, then as a phrase, then whole."""
        words = [word.strip(PUNCTUATION) or word for word in folded(query).split()]
        phrase = r"[^\w\0]*".join(map(re.escape, words))
        patterns = [rf"(?<![^\0])[^\w\0]*{phrase}[^\w\0]*(?![^\0])", rf"(?<!\w){phrase}(?!\w)"]
        patterns += [rf"(?<!\w){re.escape(word)}(?!\w)" for word in words]
        whole_cell, as_phrase, *whole_words = map(re.compile, patterns)
        ranks: dict[str, tuple[bool, bool, int]] = {}
        for key, row in self._searched:
            if all(word in row for word in words):
                is_phrase = bool(as_phrase.search(row))
                is_cell = is_phrase and bool(whole_cell.search(row))
                rank = is_cell, is_phrase, sum(bool(word.search(row)) for word in whole_words)
                ranks[key] = max(rank, ranks.get(key, rank))
        return heapq.nlargest(limit, ranks, key=ranks.__getitem__)
