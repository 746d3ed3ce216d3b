"""Random work on one folder, against a plain model of what its answers should be.

The model has no log. It keeps a class as a number, so a rename is no more than a change of the number's name.
"""

import os
import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from dal_label.session import Session
from dal_label.store.answers import TERMINAL, text_id
from dal_label.store.settings import Options
from using import fill, sheet, tickets, undo, write_rows

pytestmark = pytest.mark.slow

TEXTS = list(tickets(16))
FIRST_NAMES = ["ant", "bee", "cat", "dog"]
NAMES = [*FIRST_NAMES, "eel"]
LOG = Path("job/answers.jsonl")


@dataclass
class PlainSheet:
    names: list  # of each class, when the sheet was written
    cells: dict  # each text's class, or None
    taken: dict = field(default_factory=dict)  # each text's cell, as it last counted


class Work:
    """Each step is done both to the folder and to the model."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.names = list(FIRST_NAMES)
        self.file = dict.fromkeys(TEXTS)
        self.votes = {}
        self.replaced = {}  # for each text, the votes that its answers replaced
        self.sheets = {}
        self.session = None
        self.open(FIRST_NAMES)

    def any_class(self):
        return self.draw.randrange(len(self.names))

    def open(self, classes=()):
        if self.session:
            self.session.close()
        rows = [(text, "" if c is None else FIRST_NAMES[c]) for text, c in self.file.items()]
        write_rows("tickets.csv", [("text", "label"), *rows])
        self.session = Session.open(Path("job"), Path("tickets.csv"), Options({}, classes, dict(query=4)))
        for name, plain in self.sheets.items():
            for text, c in plain.cells.items():
                if c is not None and text in self.file and plain.taken.get(text) != plain.names[c]:
                    plain.taken[text] = plain.names[c]
                    opinions = {place: c for place, c in self.votes.get(text, {}).items() if c is not None}
                    self.votes[text] = opinions | {name + ".csv": c}
                    self.replaced.pop(text, None)

    def change_file(self):
        """Rows go, return, move, and gain or lose a label."""
        texts = self.draw.sample(TEXTS, self.draw.choice([3, 10, 16, 16]))
        self.file = {text: self.any_class() if self.draw.random() < 0.1 else None for text in texts}
        self.open()

    def kill_while_opening(self):
        """The log ends at any byte of what an opening added."""
        size = LOG.stat().st_size
        self.open()
        self.session.close()
        os.truncate(LOG, self.draw.randint(size, LOG.stat().st_size))
        self.open()

    def kill_while_answering(self):
        size = LOG.stat().st_size
        for item in self.session.answers.next_batch()[:1]:
            self.session.answers.give(item.id, self.names[0])
            os.truncate(LOG, self.draw.randint(size, LOG.stat().st_size - 2))
        self.open()

    def answer(self):
        texts = [text for text, c in self.file.items() if c is None]
        for text in self.draw.sample(texts, min(1, len(texts))):
            c = self.draw.choice([None, *range(len(self.names))])
            self.session.answers.give(text_id(text), None if c is None else self.names[c])
            if c is None and self.said(text) - {None}:  # a skip erases no label
                return None
            if text in self.votes:
                self.replaced.setdefault(text, []).append(self.votes[text])
            self.votes[text] = {TERMINAL: c}
            return text

    def undo(self):
        latest = self.answer() if self.draw.random() < 0.5 else None
        undoable = [
            text for text in self.votes if self.file.get(text, 0) is None and len(self.said(text)) == 1
        ]
        undone = undo(self.session)
        assert (undone and undone.text) in ([latest] if latest else undoable or [None])
        if undone and self.replaced.get(undone.text):
            self.votes[undone.text] = self.replaced[undone.text].pop()
        elif undone:
            del self.votes[undone.text]

    def rename(self):
        old, new = self.names[self.any_class()], self.draw.choice(NAMES)
        merges = new in self.names
        if old != new and not (merges and len(set(self.names)) < 4):
            self.session.answers.rename([old], new)
            self.names = [new if name == old else name for name in self.names]

    def write_sheet(self):
        self.open()
        if written := self.session.sheets.write_batch():
            texts = [text for _, _, text in sheet(written.path.stem)]
            assert not any(text in self.votes or self.file[text] is not None for text in texts)
            assert not any(text in plain.cells for text in texts for plain in self.sheets.values())
            self.sheets[written.path.stem] = PlainSheet(self.names, dict.fromkeys(texts))

    def fill_sheet(self):
        """A sheet, or a colleague's new copy of it, gets labels or corrections."""
        if not self.sheets:
            return
        name = self.draw.choice(list(self.sheets))
        plain = self.sheets[name]
        if self.draw.random() < 0.3:
            name = self.draw.choice(["anna", f"{name} "]) + f"({len(self.sheets)})"
            plain = self.sheets[name] = PlainSheet(plain.names, dict.fromkeys(plain.cells))
        for text in self.draw.sample(list(plain.cells), self.draw.randint(1, len(plain.cells))):
            plain.cells[text] = self.any_class()
        fill(
            name,
            [(text_id(text), "" if c is None else plain.names[c], text) for text, c in plain.cells.items()],
        )

    def said(self, text):
        return {None if c is None else self.names[c] for c in self.votes.get(text, {}).values()}

    def expected(self, text):
        if self.file[text] is not None:
            return self.names[self.file[text]]
        said = self.said(text)
        return said.pop() if len(said) == 1 else None

    def check(self):
        session = self.session
        expected = {text: self.expected(text) for text in self.file}
        assert {text: session.texts.item(text_id(text)).label for text in self.file} == expected
        assert session.status().labels == {name: [*expected.values()].count(name) for name in self.names}
        unlabelled = [text for text, c in self.file.items() if c is None]
        disputed = {text for text in unlabelled if len(self.said(text)) > 1}
        assert {item.text for item in session.texts.disputes()} == disputed
        left = {text for text in unlabelled if text not in self.votes}
        batch = {item.text for item in session.answers.next_batch()}
        assert batch <= left
        assert len(batch) == min(4, len(left))


STEPS = {
    Work.answer: 2,
    Work.undo: 2,
    Work.rename: 3,
    Work.write_sheet: 2,
    Work.fill_sheet: 4,
    Work.change_file: 2,
    Work.open: 1,
    Work.kill_while_opening: 1,
    Work.kill_while_answering: 1,
}


@pytest.mark.parametrize("seed", range(25))
def test_no_order_of_work_loses_or_changes_an_answer(seed):
    work = Work(seed)
    for step in work.draw.choices(list(STEPS), list(STEPS.values()), k=50):
        step(work)
        work.check()
    work.file = dict.fromkeys(TEXTS)
    work.open()
    work.check()
    work.session.close()
