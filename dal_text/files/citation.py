"""Which records are copies of one paper.

A missed copy costs a minute and a false one a paper, so records merge only when nothing speaks against it.
"""

import html
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable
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
# What R, pandas, SQL, spreadsheets and the databases write where they have no value. `Na` is a surname.
PLACEHOLDER = re.compile(r"NA|<NA>|#?N/A|n/a|NaN|nan|NULL|null|None|\\N")
NO_AUTHOR = re.compile(r"\[?(no author\w*( name)? (available|indicated|listed)|anon\.?)\]?", re.IGNORECASE)
SECOND_DOI = re.compile(r"(?<=.)[,;|(\[]*(doi:?|(https?://)?(dx\.)?doi\.org/)?10\.\d{4,9}/.*")


def without_placeholder(cell: str) -> str:
    return "" if PLACEHOLDER.fullmatch(cell) or NO_AUTHOR.fullmatch(cell) else cell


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
    """The first, if the cell has several."""
    plain = html.unescape(unquote(cell)).lower()
    found = re.search(r"10\.\d{4,9}/.+", re.sub(r"\[doi\].*|; .*|\s", "", plain))
    return SECOND_DOI.sub("", found[0][:500]).rstrip(".,;") if found else ""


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
        in_order = words(citation.abstract)
        self.opening = " ".join(in_order[:8])
        abstract = set(in_order)
        self.abstract_words = abstract if len(abstract) > 2 else set()  # not a mere remark, such as "Letter"
        self.numbers = set(filter(str.isdigit, self.abstract_words))
        self.names = {word for word in words(citation.authors) if len(word) > 1} - FILLERS
        journal = set(words(citation.journal)) - FILLERS
        self.journal_stems = {word[:3] for word in journal if len(word) > 2}  # an abbreviation has the same
        self.year = citation.year
        self.doi = bare_doi(citation.doi)
        self.volume = first_number(citation.volume)
        self.first_page = first_number(citation.pages)
        self.issue = first_number(citation.issue)
        self.place = f"{self.volume}:{self.first_page}" if self.volume and self.first_page else ""
        self.addresses = {self.doi, self.place} - {""}  # a supplement's abstracts may share either
        self.is_ahead_of_print = not self.volume and self.first_page in ("", "1")
        self.described = any([citation.authors, citation.year, citation.journal, citation.doi])


def differ(one: str, other: str) -> bool:
    return bool(one and other) and one != other


def agree(one: str, other: str) -> bool:
    return bool(one) and one == other


def alike(one: str, other: str) -> bool:
    matcher = SequenceMatcher(None, one[:500], other[:500], autojunk=False)
    return matcher.real_quick_ratio() >= ALIKE and matcher.quick_ratio() >= ALIKE and matcher.ratio() >= ALIKE


def overlap(one: set[str], other: set[str]) -> float:
    """The share of the smaller set that is in the larger; 1 if it is empty."""
    return len(one & other) / min(len(one), len(other)) if one and other else 1


def conflict(one: Clues, other: Clues) -> bool:
    """Whether records cannot be one paper. Print may follow the web by a year, or more under one DOI."""
    if agree(one.doi, other.doi):
        if one.title == other.title and same_abstract(one, other):
            return False
        if one.is_ahead_of_print or other.is_ahead_of_print:
            return not overlap(one.names, other.names)
    if one.year and other.year and abs(int(one.year) - int(other.year)) > 1:
        return True
    if differ(one.doi, other.doi) or differ(one.first_page, other.first_page):
        return True
    if differ(one.volume, other.volume) and not same_page(one, other):
        return True
    return not overlap(one.names, other.names)


def same_page(one: Clues, other: Clues) -> bool:
    """Whether one abstract is on one page in one year. Some volumes are a supplement's number."""
    return agree(one.first_page, other.first_page) and one.year == other.year and same_abstract(one, other)


def same_abstract(one: Clues, other: Clues) -> bool:
    return bool(one.abstract_words and other.abstract_words) and not abstracts_differ(one, other)


def abstracts_differ(one: Clues, other: Clues) -> bool:
    """An interim and a final report may differ only in their numbers."""
    numbers = overlap(one.numbers, other.numbers)
    return numbers < ALIKE or overlap(one.abstract_words, other.abstract_words) < ALIKE


def titles_nearly_agree(one: Clues, other: Clues) -> bool:
    """Words may be added or spelt otherwise, but not negated, or replaced as `adults` by `children`."""
    if one.title == other.title:
        return True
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
    one_source = (one.doi and other.doi) or overlap(one.journal_stems, other.journal_stems)
    return bool(one_source) and not abstracts_differ(one, other) and titles_nearly_agree(one, other)


def in_doubt(one: Clues, other: Clues) -> bool:
    """Whether a shared title is too little, as for a meeting's abstract and the later article."""
    if abstracts_differ(one, other) or overlap(one.journal_stems, other.journal_stems) < 0.8:
        return True
    if differ(one.issue, other.issue):
        return True
    shared = one.names & other.names or one.abstract_words & other.abstract_words
    return len(one.title_words) < SHORT_TITLE and one.described and other.described and not shared


def is_update(old: Clues, new: Clues) -> bool:
    """Whether a record that has come in place of another is the same paper, with corrected cells."""
    same_title = bool(old.title and new.title) and titles_nearly_agree(old, new)
    same_address = not old.addresses.isdisjoint(new.addresses)
    if same_abstract(old, new):
        return same_title or same_address
    is_telling = len(old.title_words) >= SHORT_TITLE or bool(old.names & new.names)
    if same_title and same_address:  # in a supplement, only the page may tell two abstracts apart
        is_paged = not (old.is_ahead_of_print or new.is_ahead_of_print)
        other_page = differ(old.first_page, new.first_page) and not differ(old.volume, new.volume)
        return not (is_paged and other_page) and (is_telling or agree(old.doi, new.doi))
    if old.title != new.title or conflict(old, new) or differ(old.issue, new.issue):
        return False
    journals = old.journal_stems, new.journal_stems  # an article is no update of a meeting's abstract
    same_journal = all(journals) == any(journals) and overlap(*journals) >= 0.8
    return same_journal and is_telling


class Groups:
    """Citations in groups, one for each paper. The fullest go first, so a bare one links no two papers."""

    def __init__(self, citations: Iterable[Citation]) -> None:
        self.clues = cache(Clues)
        self.groups: list[list[Clues]] = []
        self.numbers: dict[Citation, int] = {}  # of each one's group
        self._by_mark: dict[str, dict[int, None]] = defaultdict(dict)
        for citation in sorted(dict.fromkeys(citations), key=lambda cells: cells.count("")):
            number = self.find(citation)
            if number is None:
                number = len(self.groups)
                self.groups.append([])
            clues = self.clues(citation)
            self.groups[number].append(clues)
            self.numbers[citation] = number
            for mark in filter(None, [*clues.addresses, clues.title, clues.opening]):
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

    def successor(self, citation: Citation, among: Container[int]) -> int | None:
        """The one group `among` these that is an update of a citation which has no copy here."""
        old = self.clues(citation)
        groups = self._marked([*old.addresses, old.title, old.opening])
        fits = [at for at in groups if at in among and any(is_update(old, new) for new in groups[at])]
        return fits[0] if len(fits) == 1 else None

    def _open_to(self, clues: Clues, marks: Iterable[str]) -> dict[int, list[Clues]]:
        """The groups with one of these marks, and with no record in conflict."""
        groups = self._marked(marks).items()
        return {at: copies for at, copies in groups if not any(conflict(clues, copy) for copy in copies)}

    def _marked(self, marks: Iterable[str]) -> dict[int, list[Clues]]:
        latest = (itertools.islice(reversed(self._by_mark.get(mark, {})), MOST_COMPARED) for mark in marks)
        return {at: self.groups[at][:MOST_COMPARED] for at in itertools.chain(*latest)}
