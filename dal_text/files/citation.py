"""Which records are copies of one paper.

A missed copy costs a minute and a false one a paper, so records merge only when nothing speaks against it.
"""

import html
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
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


@dataclass(frozen=True)
class Citation:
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

    @cached_property
    def title_words(self) -> list[str]:
        return words(TITLE_NOTES.sub("", TITLE_NOTES.sub("", self.title)))

    @cached_property
    def bare_title(self) -> str:
        return "".join(self.title_words)

    @cached_property
    def bare_doi(self) -> str:
        plain = html.unescape(unquote(self.doi)).lower()
        found = re.search(r"10\.\d{4,9}/.+", re.sub(r"\[doi\].*|; .*|\s", "", plain))
        return found[0].rstrip(".,;") if found else ""

    @cached_property
    def bare_volume(self) -> str:
        return first_number(self.volume)

    @cached_property
    def first_page(self) -> str:
        return first_number(self.pages)

    @cached_property
    def names(self) -> set[str]:
        return {word for word in words(self.authors) if len(word) > 1} - FILLERS

    @cached_property
    def journal_stems(self) -> set[str]:
        """An abbreviation has the same."""
        return {word[:3] for word in words(self.journal) if len(word) > 2 and word not in FILLERS}

    @cached_property
    def abstract_words(self) -> set[str]:
        """Empty for a mere remark, such as "Letter"."""
        found = set(words(self.abstract))
        return found if len(found) > 2 else set()

    @cached_property
    def addresses(self) -> set[object]:
        """Its DOI, and its volume with its first page. A supplement's abstracts may share either."""
        place = self.bare_volume, self.first_page
        return set(filter(None, [self.bare_doi, all(place) and place]))


def differ(one: str, other: str) -> bool:
    return bool(one and other) and one != other


def alike(one: str, other: str) -> bool:
    return SequenceMatcher(None, one[:500], other[:500], autojunk=False).ratio() >= ALIKE


def overlap(one: set[str], other: set[str]) -> float:
    """The share of the smaller set that is in the larger; 1 if it is empty."""
    return len(one & other) / min(len(one), len(other)) if one and other else 1


def conflict(one: Citation, other: Citation) -> bool:
    """Whether two records cannot be one paper. Print may follow the web by a year."""
    if one.year and other.year and abs(int(one.year) - int(other.year)) > 1:
        return True
    if differ(one.bare_doi, other.bare_doi) or differ(one.first_page, other.first_page):
        return True
    if differ(one.bare_volume, other.bare_volume) and not same_page(one, other):
        return True
    return not overlap(one.names, other.names)


def same_page(one: Citation, other: Citation) -> bool:
    """Whether one abstract is on one page in one year. Some volumes are a supplement's number."""
    filled = one.first_page and one.abstract_words and other.abstract_words
    same = (one.year, one.first_page) == (other.year, other.first_page)
    return bool(filled) and same and not abstracts_differ(one, other)


def abstracts_differ(one: Citation, other: Citation) -> bool:
    """An interim and a final report may differ only in their numbers."""
    both = [one.abstract_words, other.abstract_words]
    numbers = [set(filter(str.isdigit, found)) for found in both]
    return min(overlap(*both), overlap(*numbers)) < ALIKE


def titles_nearly_agree(one: Citation, other: Citation) -> bool:
    """Words may be added or spelt otherwise, but not negated, or replaced as `adults` by `children`."""
    shared = set(one.title_words) & set(other.title_words)
    ours, theirs = ("".join(word for word in c.title_words if word not in shared) for c in (one, other))
    return NEGATIONS.isdisjoint([ours, theirs]) and (not ours or not theirs or alike(ours, theirs))


def confirmed(one: Citation, other: Citation) -> bool:
    """Whether records have one address, and what they hold agrees."""
    if one.addresses.isdisjoint(other.addresses):
        return False
    if not (one.bare_title and other.bare_title) and not (one.bare_doi and other.bare_doi):
        return False
    if one.bare_title == other.bare_title and len(one.title_words) >= SHORT_TITLE:
        return True
    if same_page(one, other):
        return alike(one.bare_title, other.bare_title) or titles_nearly_agree(one, other)
    same = one.bare_title == other.bare_title or titles_nearly_agree(one, other)
    one_source = (one.bare_doi and other.bare_doi) or overlap(one.journal_stems, other.journal_stems)
    return same and bool(one_source) and not abstracts_differ(one, other)


def in_doubt(one: Citation, other: Citation) -> bool:
    """Whether a shared title is too little, as for a meeting's abstract and the later article."""
    if abstracts_differ(one, other) or overlap(one.journal_stems, other.journal_stems) < 0.8:
        return True
    if differ(first_number(one.issue), first_number(other.issue)):
        return True
    shared = one.names & other.names or one.abstract_words & other.abstract_words
    described = all(any([paper.authors, paper.year, paper.journal, paper.doi]) for paper in (one, other))
    return len(one.title_words) < SHORT_TITLE and described and not shared


class Groups:
    """Citations in groups, one for each paper. The fullest go first, so a bare one links no two papers."""

    def __init__(self, citations: Iterable[Citation]) -> None:
        self.groups: list[list[Citation]] = []
        self.numbers: dict[Citation, int] = {}  # of each one's group
        self._by_mark: dict[object, dict[int, None]] = defaultdict(dict)
        for citation in sorted(dict.fromkeys(citations), key=fullness, reverse=True):
            number = self.find(citation)
            if number is None:
                number = len(self.groups)
                self.groups.append([])
            self.groups[number].append(citation)
            self.numbers[citation] = number
            for mark in filter(None, [*citation.addresses, citation.bare_title]):
                self._by_mark[mark][number] = None

    def find(self, citation: Citation) -> int | None:
        """The number of the one group that a citation is a copy of. None too if it could be of several."""
        if citation in self.numbers:
            return self.numbers[citation]
        fits = self._open_to(citation, citation.addresses)
        fits = {at: copies for at, copies in fits.items() if any(confirmed(citation, c) for c in copies)}
        if not fits:
            fits = self._open_to(citation, [citation.bare_title])
            fits = {at: fits[at] for at in fits if not any(in_doubt(citation, c) for c in fits[at])}
        return next(iter(fits)) if len(fits) == 1 else None

    def _open_to(self, citation: Citation, marks: Iterable[object]) -> dict[int, list[Citation]]:
        """The groups with one of these marks, and with no record in conflict."""
        found = {}
        for mark in marks:
            for number in itertools.islice(reversed(self._by_mark.get(mark, {})), MOST_COMPARED):
                copies = self.groups[number][:MOST_COMPARED]
                if not any(conflict(citation, copy) for copy in copies):
                    found[number] = copies
        return found


def fullness(citation: Citation) -> int:
    return sum(bool(getattr(citation, name)) for name in Citation.__match_args__)
