"""Which records are copies of one paper.

A missed copy costs a minute and a false one a paper, so records merge only when nothing speaks against it.
"""

import html
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

SHORT_TITLE = 5  # words: unrelated papers share such titles as "Editorial" and "Reply to the editor"
ALIKE = 0.9  # the share in which two spellings of a word, or two copies of an abstract, agree
MOST_COMPARED = 100  # papers of one title, DOI or page, and copies of each
TITLE_NOTES = re.compile(r"(?<=[.?])\s*\[[^][]*+\]\W*+$|\s\[\d+ refs\]")  # as in "Bees. [Review] [40 refs]"
NEGATIONS = {"no", "non", "not", "without"}
FILLERS = {"and", "the", "of", "journal", "et", "al", "anonymous", "unknown"}


def words(text: str) -> list[str]:
    """Without markup, letter case, accents or punctuation, and with β as beta: databases differ in these."""
    text = re.sub(r"</?(i|b|em|sub|sup|inf)>", "", html.unescape(text))
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    text = re.sub("[α-ω]", lambda letter: unicodedata.name(letter[0]).split()[-1].lower(), text)
    return re.findall(r"\d+|[^\W\d_]+", text)


def first_number(cell: str) -> str:
    """Nothing for a damaged cell, such as the pages 6-10 that a spreadsheet has made 06-Oct."""
    found = re.match(r"[^\d-]*+0*+(\d++)(?!\)|-[A-Z][a-z]{2}\b)", cell)
    return found[1] if found else ""


def bare_doi(cell: str) -> str:
    plain = html.unescape(unquote(cell)).lower()
    found = re.search(r"10\.\d{4,9}/.+", re.sub(r"\[doi\].*|; .*|\s", "", plain))
    return found[0].rstrip(".,;") if found else ""


class Citation(NamedTuple):
    """The cells that tell papers apart."""

    title: str
    abstract: str
    authors: str
    year: str
    journal: str
    doi: str
    volume: str
    pages: str
    issue: str


class Clues:
    """What is compared of a citation."""

    def __init__(self, citation: Citation) -> None:
        self.title_words = words(TITLE_NOTES.sub("", TITLE_NOTES.sub("", citation.title)))
        self.title = "".join(self.title_words)
        abstract = set(words(citation.abstract))
        self.abstract_words = abstract if len(abstract) > 2 else set()  # not a mere remark, such as "Letter"
        self.names = {word for word in words(citation.authors) if len(word) > 1} - FILLERS
        journal = set(words(citation.journal)) - FILLERS
        self.journal_stems = {word[:3] for word in journal if len(word) > 2}  # an abbreviation has the same
        self.year = citation.year
        self.doi = bare_doi(citation.doi)
        self.volume = first_number(citation.volume)
        self.first_page = first_number(citation.pages)
        self.issue = first_number(citation.issue)
        place = self.volume, self.first_page  # a supplement's abstracts may share this, or their DOI
        self.addresses = set(filter(None, [self.doi, all(place) and place]))
        self.described = any([citation.authors, citation.year, citation.journal, citation.doi])


def differ(one: str, other: str) -> bool:
    return bool(one and other) and one != other


def alike(one: str, other: str) -> bool:
    return SequenceMatcher(None, one[:500], other[:500], autojunk=False).ratio() >= ALIKE


def overlap(one: set[str], other: set[str]) -> float:
    """The share of the smaller set that is in the larger; 1 if it is empty."""
    return len(one & other) / min(len(one), len(other)) if one and other else 1


def conflict(one: Clues, other: Clues) -> bool:
    """Whether two records cannot be one paper. Print may follow the web by a year."""
    if one.year and other.year and abs(int(one.year) - int(other.year)) > 1:
        return True
    if differ(one.doi, other.doi) or differ(one.first_page, other.first_page):
        return True
    if differ(one.volume, other.volume) and not same_page(one, other):
        return True
    return not overlap(one.names, other.names)


def same_page(one: Clues, other: Clues) -> bool:
    """Whether one abstract is on one page in one year. Some volumes are a supplement's number."""
    filled = one.first_page and one.abstract_words and other.abstract_words
    same = (one.year, one.first_page) == (other.year, other.first_page)
    return bool(filled) and same and not abstracts_differ(one, other)


def abstracts_differ(one: Clues, other: Clues) -> bool:
    """An interim and a final report may differ only in their numbers."""
    both = [one.abstract_words, other.abstract_words]
    numbers = [set(filter(str.isdigit, found)) for found in both]
    return min(overlap(*both), overlap(*numbers)) < ALIKE


def titles_nearly_agree(one: Clues, other: Clues) -> bool:
    """Words may be added or spelt otherwise, but not negated, or replaced as `adults` by `children`."""
    shared = set(one.title_words) & set(other.title_words)
    ours, theirs = ("".join(word for word in c.title_words if word not in shared) for c in (one, other))
    return NEGATIONS.isdisjoint([ours, theirs]) and (not ours or not theirs or alike(ours, theirs))


def confirmed(one: Clues, other: Clues) -> bool:
    """Whether records have one address, and what they hold agrees."""
    if one.addresses.isdisjoint(other.addresses):
        return False
    if not (one.title and other.title) and not (one.doi and other.doi):
        return False
    if one.title == other.title and len(one.title_words) >= SHORT_TITLE:
        return True
    if same_page(one, other):
        return alike(one.title, other.title) or titles_nearly_agree(one, other)
    same = one.title == other.title or titles_nearly_agree(one, other)
    one_source = (one.doi and other.doi) or overlap(one.journal_stems, other.journal_stems)
    return same and bool(one_source) and not abstracts_differ(one, other)


def in_doubt(one: Clues, other: Clues) -> bool:
    """Whether a shared title is too little, as for a meeting's abstract and the later article."""
    if abstracts_differ(one, other) or overlap(one.journal_stems, other.journal_stems) < 0.8:
        return True
    if differ(one.issue, other.issue):
        return True
    shared = one.names & other.names or one.abstract_words & other.abstract_words
    return len(one.title_words) < SHORT_TITLE and one.described and other.described and not shared


class Groups:
    """Citations in groups, one for each paper. The fullest go first, so a bare one links no two papers."""

    def __init__(self, citations: Iterable[Citation]) -> None:
        self.clues = cache(Clues)
        self.groups: list[list[Clues]] = []
        self.numbers: dict[Citation, int] = {}  # of each one's group
        self._by_mark: dict[object, dict[int, None]] = defaultdict(dict)
        for citation in sorted(dict.fromkeys(citations), key=lambda cells: cells.count("")):
            number = self.find(citation)
            if number is None:
                number = len(self.groups)
                self.groups.append([])
            clues = self.clues(citation)
            self.groups[number].append(clues)
            self.numbers[citation] = number
            for mark in filter(None, [*clues.addresses, clues.title]):
                self._by_mark[mark][number] = None

    def find(self, citation: Citation) -> int | None:
        """The number of the one group that a citation is a copy of. None too if it could be of several."""
        if citation in self.numbers:
            return self.numbers[citation]
        clues = self.clues(citation)
        groups = self._open_to(clues, clues.addresses)
        fits = [at for at, copies in groups.items() if any(confirmed(clues, c) for c in copies)]
        if not fits:
            groups = self._open_to(clues, [clues.title])
            fits = [at for at, copies in groups.items() if not any(in_doubt(clues, c) for c in copies)]
        return fits[0] if len(fits) == 1 else None

    def _open_to(self, clues: Clues, marks: Iterable[object]) -> dict[int, list[Clues]]:
        """The groups with one of these marks, and with no record in conflict."""
        found = {}
        for mark in marks:
            for number in itertools.islice(reversed(self._by_mark.get(mark, {})), MOST_COMPARED):
                copies = self.groups[number][:MOST_COMPARED]
                if not any(conflict(clues, copy) for copy in copies):
                    found[number] = copies
        return found
