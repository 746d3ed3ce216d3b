"""One record of a paper, from a tagged export or from a table's row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from dal_text.files.citation import Citation, without_placeholder
from dal_text.files.columns import ABSTRACTS, DOIS, TITLES, position
from dal_text.files.spelling import tidy
from dal_text.files.tagged import Fields

TAGS = dict(  # each column with its tags in RIS, of which the first that is filled counts
    title=("TI", "T1", "CT", "BT"),
    abstract=("AB", "N2"),
    authors=("AU", "A1"),
    year=("PY", "Y1", "DA"),
    journal=("JF", "JO", "T2", "JA"),
    doi=("DO", "DI", "L3"),
    id=("AN", "ID"),
    volume=("VL",),
    pages=("SP",),
    issue=("IS",),
)
COLUMNS = list(TAGS)[:7]  # those that a row for a paper has
OPENALEX = "authorships.author.display_name"
DATES = ("publication date", "publicationdate")
NAMES = dict(  # and with its names in the databases' tables
    title=TITLES,
    abstract=ABSTRACTS,
    authors=("authors", "author", "au", "author names", "author(s)", "author/s", "contributors", OPENALEX),
    year=("year", "publication year", "py", "publication_year", "published year", *DATES),
    journal=("journal", "source title", "publication title", "journal title", "journal/book", "so"),
    doi=DOIS,
    id=("id", "record_id", "pmid", "eid", "ut"),
    volume=("volume", "vl", "biblio.volume"),
    issue=("issue", "is", "biblio.issue"),
    pages=("pages", "page start", "start page", "first page", "bp", "biblio.first_page", "pagestart"),
)
POOLED = ("KW", "UR", "L1", "L2", "L4", "N1")  # keywords, links and notes
NO_ABSTRACT = re.compile(r"\W*(no abstract|abstract (is )?not|n/?a)( is)?( available| provided)?\W*", re.I)


@dataclass
class Paper:
    where: str
    fields: Fields
    labels: list[str]

    def written(self, column: str) -> str:
        values = next((self.fields[tag] for tag in TAGS[column] if tag in self.fields), [])
        return (" " if column in ("title", "abstract") else "; ").join(dict.fromkeys(values))

    def cell(self, column: str) -> str:
        cell = without_placeholder(self.written(column))
        if column == "year":
            return "".join(re.findall(r"\d{4}", cell)[:1])
        if column == "doi" and not self.fields.keys() & {"DO", "DI"}:  # L3 holds other links too
            return cell if re.search(r"10\.\d{4,9}/", cell) else ""
        return "" if column == "abstract" and NO_ABSTRACT.fullmatch(cell) else cell

    def text(self, columns: Sequence[str]) -> str:
        return tidy(" ".join(map(self.cell, columns)))

    @cached_property
    def citation(self) -> Citation:
        return Citation(*map(self.cell, Citation._fields))


def joined(copies: list[Paper]) -> Paper:
    """The first record with the keywords and links of all, and with the cells that only the others have."""
    paper = Paper(copies[0].where, dict(copies[0].fields), [])
    for other in copies[1:]:
        filled = {tag for column, tags in TAGS.items() if paper.cell(column) for tag in tags}
        paper.fields = {
            tag: cells for tag, cells in paper.fields.items() if without_placeholder(" ".join(cells))
        }
        for tag, values in other.fields.items():
            if tag in POOLED:
                paper.fields[tag] = list(dict.fromkeys(paper.fields.get(tag, []) + values))
            elif tag not in filled and tag not in TAGS["abstract"]:
                paper.fields.setdefault(tag, values)
    return paper


@lru_cache(8)
def positions(columns: tuple[str, ...]) -> dict[str, int]:
    found = {column: position(columns, names) for column, names in NAMES.items()}
    return {column: at for column, at in found.items() if at is not None}


def fields_of(columns: Sequence[str], cells: Sequence[str]) -> Fields:
    """A table's row as a record."""
    fields = {"TY": ["JOUR"]}
    for column, at in positions(tuple(columns)).items():
        if cell := " ".join(cells[at].split()):
            parts = re.split("[;|]", cell) if column == "authors" else [cell]
            fields[TAGS[column][0]] = [part.strip() for part in parts if part.strip()]
    return fields
