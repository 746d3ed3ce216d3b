"""The stored answers, and what they make of a file's texts.

answers.jsonl holds an event a line:

    format               the version of the lines after it
    classes, seen        classes that the user declared; classes met in the file, which only fixes their keys
    settings, source     what the model is trained with; where the texts are, and how they are read
    text, label          an answer (null for a skip), from `sheet` if it names one, where it is spelt `cell`
    text, undo           the text has no answer any more or, with `restore`, those that its last one replaced
    text, withdraw       the answer of that sheet no longer counts
    sheet, sha256, ids   a sheet as it was last written or read (null once it has left the folder); after a
                         reading, `unmatched` has the label of each of its ids that the file lacked
    audit, among         the ids of texts that are kept out of training; how many texts the file then had
    rename, to           classes that take another name
    hint                 the key of advice that has been given once

In format 1 a text's last answer won. Since then a sheet corrects only itself, and may disagree with others.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import dal
from dal import UserError, require
from dal_label.messages import remark
from dal_label.reading.spelling import class_in, class_name
from dal_label.reading.table import MAX_CLASSES, counted

FORMAT = 2
TERMINAL = "the page or terminal"
Answers = dict[int, str | None]
Event = dict[str, Any]


def text_id(text: str) -> str:
    return "t" + hashlib.sha256(text.encode()).hexdigest()[:15]  # the letter keeps it from becoming a number


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def append_whole(path: Path, content: bytes) -> None:
    """Add all of `content` to a file, on disk, or none of it: later lines must not follow half a line."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        with suppress(OSError):
            os.truncate(path, size)
        raise UserError(
            f"cannot write {path} ({error.strerror}), so that was not saved: make room"
        ) from error


def without_list_spelling(event: Event) -> Event:
    """Format 1 took a file's label ["bug"] for a class of that spelling, which is now read as bug."""

    def name(label: str) -> str:
        return class_in(label) if label.startswith(("[", "(", "{")) else label

    event = event | {"classes": list(filter(None, map(name, event.get("classes", []))))}
    return event | {"label": name(event["label"]) or None} if event.get("label") else event


class WrittenSheet(NamedTuple):
    name: str
    ids: frozenset[str]
    renames: int  # how many came before it


class Turn(NamedTuple):
    """A text's answers after one event."""

    number: int
    renames: int  # how many came before it
    votes: dict[str, str | None]


class Log:
    """answers.jsonl, replayed. Events are only ever added, and reach the file if it is `writable`."""

    def __init__(self, path: Path, writable: bool = True) -> None:
        self.path = path
        self.writable = writable
        self.format = 1
        self.votes: dict[str, dict[str, str | None]] = {}  # each text's answers, by where they were given
        self.answers: dict[str, str | None] = {}  # where those agree; the latest last; None for a skip
        self._turns: dict[str, list[Turn]] = {}  # each text's, as far back as an undo can go
        self._numbers = itertools.count()
        self.declared: list[str] = []
        self.listed: dict[str, None] = {}  # every class declared or seen in the file, in the order of keys
        self.typed: dict[str, None] = {}  # and every class that was ever an answer
        self.renames: list[tuple[list[str], str]] = []  # the old names and the new one, in order
        self.renamed: dict[str, str] = {}  # what all of them together make of each old name
        self.from_sheets: dict[tuple[str, str], str] = {}  # what each sheet last said of each text
        self.sheets: dict[str, Event] = {}
        self.written: list[WrittenSheet] = []
        self._texts_at: dict[str, str | None] = {}  # the digest of the folder's texts at each sheet's event
        self.audit: dict[str, None] = {}  # ids, in the random order of their drawing
        self.before_audit: set[str] = set()  # the texts that had an answer when the audit was first drawn
        self.audit_among: int | None = None  # and the number of all texts then; dal 0.3 did not note it
        self.asked: dict[str, None] = {}  # ids in the order of asking, which no correction or sort changes
        self.settings: dict[str, Any] = {}
        self.source: dict[str, Any] = {}
        self.hints: set[str] = set()
        self.outran_old_model = False  # format 1's models do not say which answers they have seen
        whole, newline, self.torn = (path.read_bytes() if path.exists() else b"").rpartition(b"\n")
        self.size = len(whole + newline)
        for number, line in enumerate(whole.splitlines(), 1):
            try:
                self.apply(json.loads(line) if line.strip() else {})
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
                raise UserError(f"{path}, line {number} cannot be read ({error}): mend it") from error

    def reopen(self) -> Log:
        """Get ready to add. A last line without its newline is kept if whole, and dropped if half written."""
        self.path.touch()
        os.truncate(self.path, self.size)
        with suppress(ValueError):
            self._write([json.loads(self.torn)])
        return self

    def unread(self, sheet: Path) -> bool:
        return self.sheets.get(sheet.name, {}).get("sha256") != checksum(sheet)

    def may_have_news(self, sheet: Path, ids: Container[str] | None = None) -> bool:
        """Whether a sheet has changed, or has rows for which there was no text and now is one among `ids`.

        Without `ids`, any such row counts.
        """
        if self.unread(sheet):
            return True
        event = self.sheets[sheet.name]
        if "unmatched" not in event:  # dal 0.3 did not list them
            return self._texts_at[sheet.name] not in (None, self.source.get("texts"))
        return any(ids is None or id_ in ids for id_ in event["unmatched"])

    def answers_any(self, texts: Iterable[str]) -> bool:
        """Whether one of the texts has an answer, here or waiting in a sheet."""
        rows = (row for sheet in self.sheets.values() for row in sheet.get("unmatched", {}).items())
        waiting = {id_ for id_, label in rows if label}
        return any(text in self.votes or text_id(text) in waiting for text in texts)

    def add(self, *events: Event) -> None:
        migration = [{"format": FORMAT}] if self.format < FORMAT else []
        if events:
            self._write([*migration, *events])

    def _write(self, events: list[Event]) -> None:
        if self.writable:
            append_whole(self.path, "".join(json.dumps(event) + "\n" for event in events).encode())
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        self.format = event.get("format", self.format)
        if self.format > FORMAT:
            raise ValueError("a newer dal wrote it")
        event = without_list_spelling(event) if self.format == 1 else event
        self.declared += event.get("classes", [])
        self.listed |= dict.fromkeys(event.get("classes", []) + event.get("seen", []))
        if "audit" in event and not self.audit:
            self.before_audit, self.audit_among = set(self.votes), event.get("among")
        self.audit |= dict.fromkeys(event.get("audit", []))
        self.settings = event.get("settings", self.settings)
        self.source = event.get("source", self.source)
        if "sha256" in event:
            self._record_sheet(event["sheet"], event)
        if "hint" in event:
            self.hints.add(event["hint"])
        if "rename" in event:
            self._rename(event["rename"], event["to"])
        if event.get("restore") and len(self._turns.get(event["text"], [])) > 1:
            self._restore(event["text"])
        elif "text" in event:
            self._vote(event["text"], event)

    def _record_sheet(self, name: str, event: Event) -> None:
        if self.format == 1 and name not in self.sheets:
            self.outran_old_model = False  # a new sheet came straight after a training
        is_new = event["sha256"] and not self.sheets.get(name, {}).get("sha256")
        if is_new and "unmatched" not in event:
            self.written.append(WrittenSheet(name, frozenset(event["ids"]), len(self.renames)))
        self.asked |= dict.fromkeys(event["ids"])
        self.sheets[name] = event
        self._texts_at[name] = self.source.get("texts")

    def _vote(self, text: str, event: Event) -> None:
        sheet = event.get("sheet")
        self.asked[text_id(text)] = None
        votes = self.votes.pop(text, {})
        if "withdraw" in event:
            votes.pop(event["withdraw"], None)
        elif event.get("undo"):
            votes = {}
        elif sheet and self.format > 1:
            votes = {place: label for place, label in votes.items() if label}  # a skip is no opinion
            votes[sheet] = event["label"]
        else:
            votes = {sheet or TERMINAL: event["label"]}
        if sheet:
            self.from_sheets[sheet, text] = event["cell" if "cell" in event else "label"]
        self.typed |= dict.fromkeys(filter(None, votes.values()))
        self.outran_old_model = self.format > 1 or bool(sheet)
        self.answers.pop(text, None)
        earlier = self._turns.pop(text, [])
        if votes:
            self.votes[text] = votes
            self._tally(text)
            turn = Turn(next(self._numbers), len(self.renames), dict(votes))
            self._turns[text] = [turn] if sheet or "withdraw" in event else [*earlier, turn]

    def _restore(self, text: str) -> None:
        """Take back a correction. The text also returns to its place, so the next undo goes further back."""
        self._turns[text].pop()
        _, renames, votes = self._turns[text][-1]
        self.votes[text] = {at: label and self.renamed_since(label, renames) for at, label in votes.items()}
        self.answers.pop(text, None)
        self._tally(text)
        self.answers = dict(sorted(self.answers.items(), key=lambda pair: self._turns[pair[0]][-1].number))

    def _tally(self, text: str) -> None:
        """A text has an answer if all of its votes agree."""
        labels = set(self.votes[text].values())
        if len(labels) == 1:
            self.answers[text] = labels.pop()

    def _rename(self, old: list[str], new: str) -> None:
        def now_called(name: Any) -> Any:
            return new if name in old else name

        self.renames.append((old, new))
        self.renamed = dict.fromkeys(old, new) | {name: now_called(now) for name, now in self.renamed.items()}
        self.declared = list(map(now_called, self.declared))
        self.listed = dict.fromkeys(map(now_called, self.listed))
        self.typed = dict.fromkeys(map(now_called, self.typed))
        if self.settings.get("find") in old:
            self.settings = self.settings | {"find": new}
        for text, votes in self.votes.items():
            self.votes[text] = {place: now_called(label) for place, label in votes.items()}
            self._tally(text)
        self.outran_old_model = True

    def renamed_since(self, name: str, start: int = 0, stop: int | None = None) -> str:
        """What became of the class that had this name after the first `start` renames."""
        for old, new in self.renames[start:stop]:
            if name in old:
                name = new
        return name

    def disputes(self) -> dict[str, dict[str, str | None]]:
        return {text: votes for text, votes in self.votes.items() if text not in self.answers}

    def fingerprint(self, settings: dict[str, Any] | None = None) -> str:
        """A digest of all that a model learns from. A model that was saved with another is out of date."""
        taught = [(text, label) for text, label in self.answers.items() if label]
        taught = [(text, label) for text, label in taught if text_id(text) not in self.audit]
        chosen = sorted((self.settings if settings is None else settings).items())
        return dal.digest(sorted(taught), self.source.get("texts"), sorted(self.renamed.items()), chosen)

    lesson = fingerprint  # its name in dal 0.3


class Job:
    """A file's distinct texts, the labels that it came with, and the answers given since."""

    def __init__(self, given: dict[str, str], log: Log, classes: Iterable[str] = ()) -> None:
        self.log = log
        self.by_id = dict(sorted((text_id(text), text) for text in given))
        self.texts = list(self.by_id.values())  # so that the order of the file's rows changes nothing
        self.rows = {text: row for row, text in enumerate(self.texts)}
        self.given = {text: log.renamed.get(given[text], given[text]) for text in self.texts if given[text]}
        self.given_classes = sorted(set(self.given.values()))
        self._declare(classes)

    def _declare(self, names: Iterable[str]) -> None:
        known = self.classes()
        current = dict.fromkeys(self.current_name(name, known) for name in map(class_name, names) if name)
        self.admit(current, "--classes and the labels")
        if new := [name for name in current if name not in self.log.declared]:
            self.log.add({"classes": new})
        if new := [name for name in self.given_classes if name not in self.log.listed]:
            self.log.add({"seen": new})

    def admit(self, names: Iterable[str], where: str) -> None:
        """Refuse names that would pass the limit on classes."""
        count = len({*self.classes(), *names})
        problem = f"{where} would make {count:,} classes, past the limit of {MAX_CLASSES}"
        require(count <= MAX_CLASSES, f"{problem}: use fewer, or merge some with `rename`")

    def classes(self) -> list[str]:
        """Those declared or in use, in an order that keeps each one's key."""
        log = self.log
        used = {label for votes in log.votes.values() for label in votes.values()}
        offered = {*log.declared, *self.given_classes, *used}
        return [
            name for name in log.listed | dict.fromkeys(self.given_classes) | log.typed if name in offered
        ]

    def current_name(self, name: str, classes: list[str]) -> str:
        """The class that a person means today by `name`, which may be an old one."""
        return name if name in classes else self.log.renamed.get(name, name)

    def rename(self, old: list[str], new: str) -> None:
        self.log.add({"rename": old, "to": new})
        self.given = {text: new if label in old else label for text, label in self.given.items()}
        self.given_classes = sorted(set(self.given.values()))

    def is_open(self, text: str) -> bool:
        """Whether a batch may ask about the text."""
        return text not in self.given and text not in self.log.votes and text_id(text) not in self.log.audit

    def latest_answers(self) -> Iterator[str]:
        """The texts with an answer or skip that counts, the latest first."""
        return (text for text in reversed(self.log.answers) if text in self.rows and text not in self.given)

    def audited(self) -> list[str]:
        return [self.by_id[id_] for id_ in self.log.audit if id_ in self.by_id]

    def disputes(self) -> dict[str, dict[str, str | None]]:
        disputes = self.log.disputes()
        return {text: disputes[text] for text in disputes if text in self.rows and text not in self.given}

    def known(self) -> dict[str, str | None]:
        """The file's labels, which override answers, then the answers in order. None: skipped or disputed."""
        texts = [text for text in self.log.votes if text in self.rows and text not in self.given]
        return self.given | {text: self.log.answers.get(text) for text in texts}

    def labels(self) -> Answers:
        """What the loop may know. To it, the audit sample has been skipped."""
        known = self.known() | dict.fromkeys(self.audited())
        return {self.rows[text]: label for text, label in known.items()}

    def taught(self) -> dict[str, str]:
        """The texts and labels that a model learns from."""
        return {self.texts[row]: label for row, label in self.labels().items() if label}

    def chosen_labels(self) -> list[str]:
        """The answers that a model learns from, in the order of asking."""
        texts = (self.by_id[id_] for id_ in self.log.asked if id_ in self.by_id and id_ not in self.log.audit)
        return [label for text in texts if text not in self.given and (label := self.log.answers.get(text))]

    def trainable(self) -> bool:
        return len(set(self.taught().values())) > 1

    def count(self) -> int:
        return len(self.taught())

    def remark_on_renamed(self, names: Iterable[str]) -> None:
        renamed = self.log.renamed
        for old in sorted(set(map(class_name, names)) & renamed.keys() - set(self.classes())):
            remark(f"{old!r} was renamed, and is read as {renamed[old]!r}: give a new class another name.")

    def remark_on_unused(self) -> None:
        answers = {text: label for text, label in self.log.answers.items() if label}
        if absent := sum(text not in self.rows for text in answers):
            remark(f"Not used: {counted(absent, 'answer')} for texts that are no longer in the file.")
        if overruled := sum(self.given.get(text, label) != label for text, label in answers.items()):
            remark(f"Not used: {counted(overruled, 'answer')} for texts that have another label in the file.")
