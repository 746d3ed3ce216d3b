"""The records of one or more files as one table, with a row for each paper."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from dal import require
from dal_text.files.identities import Identities
from dal_text.files.paper import COLUMNS, Paper, joined
from dal_text.files.source import Column, Hint, Row, Source, Wanted, agreed, placed
from dal_text.files.spelling import class_name, counted
from dal_text.files.tagged import Fields, records

DECISION = "dal_label:"  # a keyword that starts so holds a person's label
# What ASReview and Rayyan write into a record's notes, and the classes that it stands for.
TOOLS = re.compile(r"ASReview_(?:relevant|irrelevant|not_seen)|RAYYAN-INCLUSION: *\{[^}]*\}")
VERDICT = re.compile(r'(?:ASReview_|=>\s*")(\w+)')
VERDICTS = dict(relevant="include", irrelevant="exclude", not_seen="", included="include", excluded="exclude")
Records = dict[Path, list[Paper]]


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
