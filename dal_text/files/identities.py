"""Each paper's key, by which a folder knows it again in other files and in updated records."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from dal import digest
from dal_text.files.citation import Citation, Groups, without_placeholder
from dal_text.files.paper import Paper, joined
from dal_text.files.spelling import tidy

Name = TypeVar("Name")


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
        cells = {key: json.loads(stored) for key, stored in known.items() if stored}
        cited = {key: Citation(*map(without_placeholder, cells[key])) for key in cells}
        numbers = {key: self.groups.find(citation) for key, citation in cited.items()}
        by_text = self.by_former_text() if len(cited) < len(known) else {}
        numbers |= {key: by_text.get(key) for key in known if key not in cited}
        pairs = ((c, n) for c, n in self.groups.numbers.items() if self.groups.clues(c).abstract_words)
        whole = unambiguous(((c.title, c.abstract), number) for c, number in pairs)
        for key, citation in cited.items():
            if numbers[key] is None:  # its DOI or its pages may have been corrected
                numbers[key] = whole.get((citation.title, citation.abstract))
        unclaimed = self.records.keys() - numbers.values()
        found = defaultdict(list)
        for key in known:
            number = numbers[key]
            if number is None and key in cited:
                number = self.groups.successor(cited[key], unclaimed)
            if number is not None:
                found[number].append(key)
        return found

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
