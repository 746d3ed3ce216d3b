"""The records of one or more files as one table, with a row for each paper."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from dal import MAX_TEXTS, require
from dal_label.reading.paper import TAGS, Paper, titles_differ, with_copies
from dal_label.reading.source import Column, Row, Source, Wanted, agreed
from dal_label.reading.spelling import class_name, counted, tidy
from dal_label.reading.tagged import Fields, records

DECISION = "dal_label:"  # a keyword that starts so holds a person's label


def tagged_papers(path: Path, encoding: str, label_column: Column) -> Iterator[Paper]:
    """The label is in dal's own keyword, or under the RIS tag that `label_column` names."""
    for line, fields in records(path, encoding):
        if label_column == "label":
            labels = [
                word.removeprefix(DECISION) for word in fields.get("KW", []) if word.startswith(DECISION)
            ]
        else:
            labels = fields.get(str(label_column).upper(), [])
        yield Paper(path, line, fields, [label.strip() for label in labels])


class Papers(Source):
    """Answers are keyed by the text, so of a paper's copies one whose text `is_known` is the one shown."""

    unit = "paper"

    def __init__(
        self, path: Path, wanted: Wanted, papers: Iterable[Paper], is_known: Callable[[str], bool]
    ) -> None:
        text = ("title", "abstract") if wanted.text == ("text",) else wanted.text
        super().__init__(path, wanted._replace(text=text, label="label"))
        self.columns = [*TAGS, "label"]
        read = list(itertools.islice(papers, MAX_TEXTS + 1))
        require(len(read) <= MAX_TEXTS, f"there are more than {MAX_TEXTS:,} records: use a sample")
        labelled = wanted.label == "label" or any(any(paper.labels) for paper in read)
        fix = "give a table's column or a RIS tag, or leave it out"
        require(labelled, f"no record has a --label-column {wanted.label!r}: {fix}")
        self.records = Counter(str(paper.path) for paper in read)
        self.groups = with_copies(read)
        self.merged = len(read) - len(self.groups)
        self.remarks.append(counted(len(read), "record"))
        self.note_unlike_titles()
        for copies in self.groups:
            copies.sort(key=lambda paper: (not is_known(self.text_of(paper)), not paper.cell("abstract")))

    def text_of(self, paper: Paper) -> str:
        numbered = {str(number): name for number, name in enumerate(TAGS, 1)}
        names = [numbered.get(name, name) for name in map(class_name, self.wanted.text)]
        return tidy(" ".join(paper.cell(name) for name in names if name in TAGS))

    def note_unlike_titles(self) -> None:
        if doubted := [copies[-1].where for copies in self.groups if titles_differ(copies)]:
            which = f"the records of {counted(len(doubted), 'paper')}, such as {doubted[0]}"
            fix = "if they are different papers, remove that DOI"
            self.notices.append(f"Merged by their DOI, though their titles differ, are {which}: {fix}.")

    def where(self, number: int) -> str:
        return self.groups[number - 1][0].where

    def fields(self, number: int) -> Fields:
        """The record of the copy that is shown, with what only the others have, but for their text."""
        first, *others = self.groups[number - 1]
        fields = dict(first.fields)
        for other in others:
            for column in ("authors", "year", "journal", "doi"):
                if not any(tag in fields for tag in TAGS[column]):
                    fields |= {tag: other.fields[tag] for tag in TAGS[column] if tag in other.fields}
        return fields

    def rows(self) -> Iterator[Row]:
        for number, copies in enumerate(self.groups, 1):
            paper = Paper(self.path, number, self.fields(number), [])
            label = agreed(label for copy in copies for label in copy.labels)
            yield number, [*map(paper.cell, TAGS), label]
