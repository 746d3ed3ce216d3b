"""One record of a paper, and which records are copies of the same paper."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

from dal_label.reading.columns import ABSTRACTS, TITLES, position
from dal_label.reading.tagged import Fields

TAGS = dict(  # each column with its tags in RIS, of which the first that is filled counts
    title=("TI", "T1", "CT", "BT"),
    abstract=("AB", "N2"),
    authors=("AU", "A1"),
    year=("PY", "Y1", "DA"),
    journal=("JF", "JO", "T2", "JA"),
    doi=("DO", "DI"),
    id=("AN", "ID"),
)
NAMES = dict(  # and with its names in the databases' tables
    title=TITLES,
    abstract=ABSTRACTS,
    authors=("authors", "author", "au"),
    year=("year", "publication year", "py"),
    journal=("journal", "source title", "publication title", "journal/book", "so"),
    doi=("doi", "di"),
    id=("id", "record_id", "pmid", "eid", "ut"),
)
SHORT_TITLE = 5  # words: unrelated papers share such titles as "Editorial" and "Reply to the editor"
MAX_NAMESAKES = 100  # papers of one title with which a record is compared


@dataclass
class Paper:
    path: Path
    line: int
    fields: Fields
    labels: list[str]
    unit: str = "line"

    @property
    def where(self) -> str:
        return f"{self.path}, {self.unit} {self.line}"

    def cell(self, column: str) -> str:
        values = next((self.fields[tag] for tag in TAGS[column] if tag in self.fields), [])
        if column == "year":
            return "".join(re.findall(r"\d{4}", " ".join(values))[:1])
        return (" " if column in ("title", "abstract") else "; ").join(dict.fromkeys(values))

    @cached_property
    def doi(self) -> str:
        found = re.search(r"10\.\d{4,9}/\S+", unquote(self.cell("doi")))
        return found[0].lower().rstrip(".,;") if found else ""

    @cached_property
    def title_words(self) -> list[str]:
        return words(re.sub(r"</?(i|b|em|sub|sup|inf)>", "", self.cell("title")))


@lru_cache(8)
def positions(columns: tuple[str, ...]) -> dict[str, int | None]:
    return {column: position(columns, names) for column, names in NAMES.items()}


def fields_of(columns: Sequence[str], cells: Sequence[str]) -> Fields:
    """A table's row as a record."""
    fields = {"TY": ["JOUR"]}
    for column, at in positions(tuple(columns)).items():
        if at is not None and (cell := " ".join(cells[at].split())):
            parts = cell.split(";") if column == "authors" else [cell]
            fields[TAGS[column][0]] = [part.strip() for part in parts if part.strip()]
    return fields


def words(text: str) -> list[str]:
    """Without letter case, accents or punctuation, in which databases differ."""
    return re.findall(
        r"[^\W_]+", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    )


def are_distinct(one: Paper, other: Paper) -> bool:
    """Whether two records of one title are different papers. Print may follow the web by a year."""
    if one.doi and other.doi:
        return one.doi != other.doi
    years = [int(year) for paper in (one, other) if (year := paper.cell("year"))]
    if years and max(years) - min(years) > 1:
        return True
    if len(one.title_words) >= SHORT_TITLE:
        return False
    ours, theirs = (
        {word for word in words(paper.cell("authors")) if len(word) > 2} for paper in (one, other)
    )
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def with_copies(papers: list[Paper]) -> list[list[Paper]]:
    """The records in groups, one for each paper, in the order of their first appearance."""
    by_doi: dict[str | int, list[Paper]] = defaultdict(list)
    for at, paper in enumerate(papers):
        by_doi[paper.doi or at].append(paper)
    groups: list[list[Paper]] = []
    by_title: dict[str, list[list[Paper]]] = defaultdict(list)
    for copies in by_doi.values():
        titles = [title for title in dict.fromkeys("".join(paper.title_words) for paper in copies) if title]
        namesakes = [group for title in titles for group in by_title[title][-MAX_NAMESAKES:]]
        group = next((group for group in namesakes if may_join(group, copies)), [])
        if not group:
            groups.append(group)
        group.extend(copies)
        for title in titles:
            if not any(group is other for other in by_title[title][-MAX_NAMESAKES:]):
                by_title[title].append(group)
    return groups


def may_join(group: list[Paper], copies: list[Paper]) -> bool:
    """A record with a DOI speaks for its group, so that one without cannot link two papers."""
    return not are_distinct(next((paper for paper in group if paper.doi), group[0]), copies[0])


def titles_differ(copies: list[Paper]) -> bool:
    """Whether records share under half of their titles' words, as the abstracts of one supplement do."""
    titles = [set(paper.title_words) for paper in copies if paper.title_words]
    return any(2 * len(title & titles[0]) < min(len(title), len(titles[0])) for title in titles)
