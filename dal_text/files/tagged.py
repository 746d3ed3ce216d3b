"""Tagged exports of papers: RIS, PubMed's and Web of Science's. All are read into RIS's tags.

rispy is not used. It has no reader for PubMed, and version 0.10 silently drops a record that lacks its last
line, and all but the first paragraph of an abstract that repeats its tag.
"""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dal import UserError, require
from dal_text.files.header import TOP
from dal_text.files.source import MAX_CHARACTERS, lines

ENDINGS = (".ris", ".nbib", ".medline", ".ciw", ".isi")
Fields = dict[str, list[str]]  # RIS tags, each with its values
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # a terminal's
UNSEEN = "\x0c\x1a\u200b\u200e\u200f\u2060\ufeff"  # page and file ends, and marks that have no width

RIS_LISTS = ("AU", "A1", "A2", "A3", "A4", "KW", "UR")  # in these, each further line is another value
PUBMED_START = re.compile(r"PMID\s?[-–—]\s*\d+$|OWN\s*[-–—]\s*ERIC$")
PUBMED_TAGS = dict(PMID="AN", TI="TI", AB="AB", FAU="AU", JT="T2", DP="PY", VI="VL", IP="IS", PG="SP")
PUBMED_TAGS |= dict(IS="SN", LA="LA", PT="M3", MH="KW", OT="KW", CN="AU", PB="PB")
PUBMED_SPARE_TAGS = dict(BTI="TI", TT="TI", OAB="AB", AU="AU", TA="T2", OID="AN")  # if the usual is missing
WOS_TAGS = dict(UT="AN", TI="TI", AB="AB", AF="AU", SO="T2", PY="PY", VL="VL", IS="IS", BP="SP", EP="EP")
WOS_TAGS |= dict(SN="SN", LA="LA", DT="M3", DE="KW", ID="KW", DI="DO", PU="PB")
WOS_TYPES = dict(B="BOOK", S="SER", C="CPAPER", P="PAT")
WOS_PARTS = {"Proceedings Paper": "CPAPER", "Book Chapter": "CHAP"}  # of a book or a series
NO_TITLE = re.compile(r"\W*not available\W*", re.IGNORECASE)  # PubMed's, for one that nobody has translated
OTHER_FORMATS = {  # their lines must not pass for texts either
    "BibTeX": r"^@\w+ ?\{[^\s,]*,\s*\w+\s*=",
    "EndNote's tagged format": r"^%0 \w.*\n%\w ",
    "RefWorks's tagged format": r"^RT \w.*\n(SR|ID|A1|T1) ",
    "Ovid's tagged format": r"^<\d+>\s*\n(UI|VN|DB|AN) +- ",
}


def from_ris(given: Fields) -> Fields:
    return {tag: split(values, "\n") if tag in RIS_LISTS else values for tag, values in given.items()}


def from_pubmed(given: Fields) -> Fields:
    fields = renamed(given, PUBMED_SPARE_TAGS) | renamed(given, PUBMED_TAGS)
    ids = [" ".join(value.split()) for value in given.get("LID", []) + given.get("AID", [])]
    fields["DO"] = [id_.removesuffix(" [doi]") for id_ in ids if "[doi]" in id_ or "doi.org/" in id_][:1]
    fields["PY"] = re.findall(r"\d{4}", " ".join(fields.get("PY", [])))[:1]
    if "BTI" in given and "TI" in given:
        return {"TY": ["CHAP"], **fields, "T2": given["BTI"]}
    return {"TY": ["BOOK" if "BTI" in given else "JOUR"], **fields}


def from_wos(given: Fields) -> Fields:
    fields = renamed(given, dict(AU="AU")) | renamed(given, WOS_TAGS)
    fields["AU"] = split(fields.get("AU", []), "\n")
    fields["KW"] = split(fields.get("KW", []), ";")
    kinds = [WOS_TYPES.get(given["PT"][0], "JOUR")]
    if kinds != ["JOUR"]:
        kinds += [kind for name, kind in WOS_PARTS.items() if name in " ".join(given.get("DT", []))]
    return {"TY": kinds[-1:], **fields}


def renamed(given: Fields, tags: dict[str, str]) -> Fields:
    fields: Fields = {}
    for theirs, ours in tags.items():
        if theirs in given:
            fields.setdefault(ours, []).extend(given[theirs])
    return fields


def split(values: list[str], separator: str) -> list[str]:
    return [part for value in values for part in value.split(separator)]


@dataclass(frozen=True)
class Format:
    start: re.Pattern[str]  # a record's first line
    tag: re.Pattern[str]  # the start of a line with a tag; any other line continues the one before
    to_ris: Callable[[Fields], Fields]
    closed: bool = True  # whether a record ends with ER

    def ends(self, line: str, previous: str) -> bool:
        """Without ER, a record ends at a new paragraph that is neither tagged nor indented."""
        if self.closed:
            return bool(re.fullmatch(r"ER\s*[-–—]?", line))
        if line.startswith("FN "):  # an export of Web of Science was joined on
            return True
        return not previous and bool(line[:1].strip()) and not self.tag.match(line)


FORMATS = (
    Format(re.compile(r"TY\s{2,}[-–—]"), re.compile(r"([A-Z][A-Z0-9]{1,4})\s{2,}[-–—]"), from_ris),
    Format(re.compile(r"TY\s?- ?[A-Z]+$"), re.compile(r"([A-Z][A-Z0-9])\s*[-–—](?=\s|$)"), from_ris),
    Format(PUBMED_START, re.compile(r"([A-Z]{2,4})\s*[-–—](?=\s|$)"), from_pubmed, closed=False),
    Format(re.compile(r"PT\s+[A-Z]$"), re.compile(r"([A-Z][A-Z0-9])(?=\s|$)"), from_wos),
)


@dataclass
class Entry:
    """A record while it is read."""

    format: Format
    line: int
    tags: list[tuple[str, list[str]]] = field(default_factory=list)  # each with its lines
    size: int = 0

    def add(self, line: str) -> None:
        self.size += len(line)
        if tagged := self.format.tag.match(line):
            self.tags.append((tagged[1], [line[tagged.end() :].strip()]))
        elif self.tags:
            self.tags[-1][1].append(line.strip())

    def fields(self) -> Fields:
        given: Fields = {}
        for tag, parts in self.tags:
            given.setdefault(tag, []).append("\n".join(parts))
        if "TT" in given and NO_TITLE.fullmatch(" ".join(given.get("TI", []))):
            given["TI"] = given["TT"]
        fields = self.format.to_ris(given)
        fields = {tag: [" ".join(v.split()) for v in values if v.strip()] for tag, values in fields.items()}
        return {tag: values for tag, values in fields.items() if values}


def visible_lines(path: Path, encoding: str) -> Iterator[str]:
    """The lines without the invisible characters that would hide a tag."""
    return (COLOUR_CODE.sub("", line).lstrip(UNSEEN).rstrip() for line in lines(path, encoding))


def format_of(line: str) -> Format | None:
    """The format of the record that this line starts, if it does."""
    return next((format_ for format_ in FORMATS if format_.start.match(line)), None)


def is_tagged(path: Path, encoding: str) -> bool:
    """Whether a file holds such records. Most databases give them the ending .txt."""
    if path.suffix.lower() not in (*ENDINGS, ".txt", "") or not path.is_file():
        return False
    top = list(itertools.islice(filter(None, visible_lines(path, encoding)), TOP))
    for line, following in itertools.pairwise(top):
        if (format_ := format_of(line)) and format_.tag.match(following):
            return True
    for name, pattern in OTHER_FORMATS.items():
        found = re.search(pattern, "\n".join(top), re.MULTILINE)
        require(not found, f"{path} is in {name}, which dal cannot read: export the papers as RIS")
    problem = f"{path} has no record of RIS, PubMed or Web of Science"
    require(path.suffix.lower() not in ENDINGS, f"{problem}: export the papers again as RIS")
    return False


def records(path: Path, encoding: str) -> Iterator[tuple[int, Fields]]:
    """Each record with its first line. Between records databases put numbers, links and their own names."""
    entry: Entry | None = None
    previous = ""
    for number, line in enumerate(visible_lines(path, encoding), 1):
        if format_ := format_of(line):
            if entry:
                yield entry.line, entry.fields()
            entry = Entry(format_, number)
        if entry is None:
            if re.match(r"(TI|T1|AB|N2)(\s|-)", line):
                fix = "restore the record's first line, such as `TY  - JOUR`, or export the papers again"
                raise UserError(f"{path}, line {number} is outside any record: {fix}")
        elif entry.format.ends(line, previous):
            yield entry.line, entry.fields()
            entry = None
        elif line:
            entry.add(line)
            if entry.size > MAX_CHARACTERS:
                limit = f"starts a record that exceeds {MAX_CHARACTERS:,} characters"
                raise UserError(f"{path}, line {entry.line} {limit}: shorten it")
        previous = line
    if entry:
        cut = f"{path} ends within the record of line {entry.line}, and may lack more"
        require(not entry.format.closed, f"{cut}: export the papers again, or end it with a line `ER`")
        yield entry.line, entry.fields()
