"""The records of one or more files as one table, with a row and a key for each paper."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from dal import digest, require
from dal_text.files.citation import SHORT_TITLE, Citation, Groups
from dal_text.files.paper import COLUMNS, Paper, joined
from dal_text.files.source import Column, Hint, Row, Source, Wanted, agreed, placed
from dal_text.files.spelling import class_name, counted, tidy
from dal_text.files.tagged import Fields, records

DECISION = "dal_label:"  # a keyword that starts so holds a person's label
# What ASReview and Rayyan write into a record's notes, and the classes that it stands for.
TOOLS = re.compile(r"ASReview_(?:relevant|irrelevant|not_seen)|RAYYAN-INCLUSION: *\{[^}]*\}")
VERDICT = re.compile(r'(?:ASReview_|=>\s*")(\w+)')
VERDICTS = dict(relevant="include", irrelevant="exclude", not_seen="", included="include", excluded="exclude")
Records = dict[Path, list[Paper]]
Name = TypeVar("Name")


def tagged_papers(path: Path, encoding: str, column: Column) -> Iterator[Paper]:
    """The label is in dal's own keyword, or under the RIS tag that `column` names."""
    tag = "KW" if column == "label" else str(column).upper()
    for line, fields in records(path, encoding):
        labels = fields.get(tag, [])
        if column == "label":
            labels = [word.removeprefix(DECISION).strip() for word in labels if word.startswith(DECISION)]
        yield Paper(f"{path}, line {line}", fields, labels)


def decisions(fields: Fields) -> list[str]:
    return TOOLS.findall(" ".join(fields.get("N1", [])))


def classes_in(note: str, classes: Collection[str]) -> list[str]:
    """A folder of dal 0.4 may have the note itself as a class."""
    if class_name(note) in classes and "not_seen" not in note:
        return [note]
    return [VERDICTS.get(word.lower(), word) for word in VERDICT.findall(note)]


class Papers(Source):
    unit = "paper"

    def __init__(self, files: Records, wanted: Wanted, known: Mapping[str, str], classes: set[str]) -> None:
        text = ("title", "abstract") if wanted.text == ("text",) else wanted.text
        super().__init__(next(iter(files)), wanted._replace(text=text, label="label"))
        self.columns = [*COLUMNS, "label"]
        read = [paper for papers in files.values() for paper in papers]
        if class_name(wanted.label) == "n1" and any(decisions(paper.fields) for paper in read):
            for paper in read:  # other notes are then no labels, in any of the files
                paper.labels = [c for note in decisions(paper.fields) for c in classes_in(note, classes)]
        labelled = wanted.label == "label" or any(paper.labels for paper in read)
        fix = "give a table's column or a RIS tag, or leave it out"
        require(labelled, f"no record has a --label-column {wanted.label!r}: {fix}")
        numbered = {str(number): name for number, name in enumerate(COLUMNS, 1)}
        names = [numbered.get(name, name) for name in map(class_name, text)]
        self.identities = Identities(read, [name for name in names if name in COLUMNS], known)
        self.records = {str(path): len(papers) for path, papers in files.items()}
        textless = [[paper] for paper in read if not self.identities.key(paper)]
        self.copies = [*self.identities.copies.values(), *textless]
        self.remarks.append(counted(len(read), "record"))
        for path, papers in files.items():
            self.note_gaps(path, papers)

    def note_gaps(self, path: Path, papers: list[Paper]) -> None:
        if not any(paper.cell("abstract") for paper in papers):
            fix = "export it with its abstracts, or name their column `abstract`"
            self.notices.append(Hint(f"{path} gives no abstract, so only its titles are read: {fix}."))
        if decided := sum(not paper.labels and bool(decisions(paper.fields)) for paper in papers):
            which = f"ASReview's or Rayyan's notes on {counted(decided, 'record')} of {path}"
            self.notices.append(f"Not used: {which}. --label-column N1 reads them as include and exclude.")

    def where(self, number: int) -> str:
        return self.copies[number - 1][0].where

    def rows(self) -> Iterator[Row]:
        for number, copies in enumerate(self.copies, 1):
            labels = {at: cell for copy in copies for at, cell in placed(copy.where, copy.labels).items()}
            yield number, [*map(joined(copies).cell, COLUMNS), agreed(labels)]


class Identities:
    """Each paper's key, under which a folder stores its answers.

    The key is the text that the paper had when the folder first met it. The folder keeps the citation of that
    record, by which the paper is known again among other files, or with another abstract.
    `known` has a folder's keys, each with its stored citation, or with "" if only that text is known.
    """

    def __init__(self, papers: list[Paper], columns: Sequence[str], known: Mapping[str, str]) -> None:
        self.columns = columns
        self.groups = Groups(paper.citation for paper in papers)
        self.records: dict[int, list[Paper]] = defaultdict(list)  # by group, in the files' order
        for paper in papers:
            self.records[self.groups.numbers[paper.citation]].append(paper)
        self.keys: dict[int, str] = {}
        self.copies: dict[str, list[Paper]] = {}  # by key; the one that is shown is first
        self.texts: dict[str, str] = {}
        self.aliases: dict[str, str] = {}
        self.citations = {key: stored for key, stored in known.items() if stored}
        found = self.recognise(known)
        for number, copies in self.records.items():
            self.add(number, copies, found[number], known)

    def add(self, number: int, copies: list[Paper], keys: list[str], known: Mapping[str, str]) -> None:
        copies.sort(key=lambda paper: (not paper.cell("abstract"), paper.text(self.columns) not in keys[:1]))
        text = joined(copies).text(self.columns)
        if not text:
            return
        stored = json.dumps(copies[0].citation)
        is_taken = text in known or text in self.texts
        key, *others = keys or [f"{text} #{digest(stored)[:12]}" if is_taken else text]
        self.keys[number] = key
        self.copies[key] = copies
        self.texts[key] = text
        self.aliases |= dict.fromkeys(others, key)
        for name in (key, *others):
            self.citations.setdefault(name, stored)

    def key(self, paper: Paper) -> str:
        """Empty for a record without a text."""
        return self.keys.get(self.groups.numbers.get(paper.citation, -1), "")

    def recognise(self, known: Mapping[str, str]) -> dict[int, list[str]]:
        """The known keys of each group."""
        cited = {key: Citation(*json.loads(stored)) for key, stored in known.items() if stored}
        numbers = {key: self.groups.find(citation) for key, citation in cited.items()}
        by_text = self.by_former_text() if len(cited) < len(known) else {}
        numbers |= {key: by_text.get(key) for key in known if key not in cited}
        pairs = ((c, n) for c, n in self.groups.numbers.items() if self.groups.clues(c).abstract_words)
        whole = unambiguous(((c.title, c.abstract), number) for c, number in pairs)
        for key, citation in cited.items():
            if numbers[key] is None:  # its DOI or its pages may have been corrected
                numbers[key] = whole.get((citation.title, citation.abstract))
        rewritten = self.by_all_but_abstract(self.records.keys() - numbers.values())
        found = defaultdict(list)
        for key in known:
            number = numbers[key]
            if number is None and key in cited:
                number = rewritten.get(cited[key]._replace(abstract=""))
            if number is not None:
                found[number].append(key)
        return found

    def by_all_but_abstract(self, numbers: set[int]) -> dict[Citation, int]:
        """These groups by their other cells, if those can tell a paper whose abstract has been rewritten."""
        pairs = ((c, n) for c, n in self.groups.numbers.items() if n in numbers)
        clues = self.groups.clues
        telling = ((c, n) for c, n in pairs if c.authors or c.doi or len(clues(c).title_words) >= SHORT_TITLE)
        return unambiguous((citation._replace(abstract=""), number) for citation, number in telling)

    def by_former_text(self) -> dict[str, int]:
        """The groups by what dal 0.4 took for their texts. It showed the first of namesakes, kept "[No
        abstract available]", and missed some columns of abstracts."""
        papers = [(paper, number) for number, copies in self.records.items() for paper in copies]
        found = unambiguous((paper.text(["title"]), number) for paper, number in papers)
        for paper, number in reversed(papers):
            found[paper.text(self.columns)] = number
        for paper, number in reversed(papers):
            found[tidy(" ".join(map(paper.written, self.columns)))] = number
        return found


def unambiguous(pairs: Iterable[tuple[Name, int]]) -> dict[Name, int]:
    numbers = defaultdict(set)
    for name, number in pairs:
        numbers[name].add(number)
    return {name: found.pop() for name, found in numbers.items() if len(found) == 1}
