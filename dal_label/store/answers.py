"""answers.jsonl: a log of events, one a line, which docs/own-texts.md lists.

An event's `text` is the text's key: a plain text itself, or the text that a paper had when it was first read.
"""

import errno
import hashlib
import json
import os
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import dal
from dal import UserError, require
from dal_label.store.former_log import FORMAT, Door, Event

TERMINAL = "the page or terminal"
Votes = dict[str, str | None]  # a text's labels, by where they were given; None is a skip


def text_id(key: str) -> str:
    return "t" + hashlib.sha256(key.encode()).hexdigest()[:15]  # the letter keeps it from becoming a number


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class WrittenSheet(NamedTuple):
    name: str
    ids: frozenset[str]
    renames: int  # how many came before it


class Turn(NamedTuple):
    """A text's answers after one event."""

    number: int
    renames: int  # how many came before it
    votes: Votes
    over: list[str]  # the file's labels that they replace
    second_look: bool  # whether the text had a label before


class Log:
    """answers.jsonl, replayed. Events are only ever added, and reach the file after `reopen`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file: IO[bytes] | None = None
        self.door = Door()
        self.version = 0  # the number of events
        self.votes: dict[str, Votes] = {}  # by key
        self.turns: dict[str, list[Turn]] = {}  # as far back as an undo can go
        self._reviewed: dict[str, list[Turn]] = {}  # those that a review sheet is about to replace
        self.declared: list[str] = []
        self.listed: dict[str, None] = {}  # every class that was declared or seen in the file
        self.typed: dict[str, None] = {}  # and every class that was ever an answer
        self.shortcuts: dict[str, str] = {}  # each class's key on the keyboard
        self.used_shortcuts: set[str] = set()  # also those of classes that were merged into others
        self.renames: list[tuple[list[str], str]] = []  # the old names and the new one, in order
        self.renamed: dict[str, str] = {}  # what all of them together make of each old name
        self.renamed_by_hand: set[str] = set()  # the old names, but for those that only followed a spelling
        self.from_sheets: dict[tuple[str, str], str] = {}  # what each sheet last said of each text
        self.sheets: dict[str, Event] = {}
        self.written: list[WrittenSheet] = []
        self._texts_at: dict[str, str | None] = {}  # the digest of the folder's texts at each sheet's event
        self.audit: dict[str, None] = {}  # ids, in the random order of their drawing
        self.before_audit: set[str] = set()  # the keys that had an answer when the audit was first drawn
        self.audit_among = 0  # and the number of all texts then, if that is known
        self.picked: set[str] = set()  # the keys of the audit's texts that were first answered out of turn
        self.asked: dict[str, None] = {}  # ids in the order of asking, which no correction or sort changes
        self.offered: dict[str, tuple[str, int]] = {}  # those that --find ranked: its class, the pool's size
        self.arrived: dict[str, int] = {}  # how many had been offered when an id joined the pool
        self._departed: dict[str, int] = {}  # and when it left the file
        self.settings: dict[str, Any] = {}
        self.source: dict[str, Any] = {}
        self.hints: set[str] = set()
        whole, newline, self._torn = (path.read_bytes() if path.exists() else b"").rpartition(b"\n")
        self._size = len(whole + newline)
        for number, line in enumerate(whole.splitlines(), 1):
            try:
                self._read(json.loads(line) if line.strip() else {})
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
                raise UserError(f"{path}, line {number} cannot be read ({error}): mend it") from error

    @property
    def format(self) -> int:
        """That of the last line."""
        return self.door.format

    def reopen(self, file: IO[bytes]) -> None:
        """Add to `file`. A last line without its newline is kept if whole, and dropped if half written."""
        self.file = file
        file.truncate(self._size)
        with suppress(ValueError):
            self._write([json.loads(self._torn)])

    def lost(self) -> str:
        """Why nothing more can be saved, if the file that was opened is no longer at `path`."""
        with suppress(OSError):
            if not self.file or os.path.samestat(os.fstat(self.file.fileno()), self.path.stat()):
                return ""
        return f"the log {self.path} has been moved, replaced or deleted"

    def in_order(self) -> list[str]:
        """The keys that have votes, the latest last. After an undo, a text is back in its earlier place."""
        return sorted(self.votes, key=lambda key: self.turns[key][-1].number)

    @property
    def answers(self) -> Votes:
        """The label, or None for a skip, of each text whose votes agree."""
        labels = {key: set(self.votes[key].values()) for key in self.in_order()}
        return {key: names.pop() for key, names in labels.items() if len(names) == 1}

    def can_return(self, name: str) -> bool:
        """Whether a class is in any answer, also one that undos could bring back."""
        turns = (turn for history in self.turns.values() for turn in history)
        labels = {(label, turn.renames) for turn in turns for label in turn.votes.values() if label}
        return any(self.renamed_since(label, renames) == name for label, renames in labels)

    def unread(self, sheet: Path) -> bool:
        return self.sheets.get(sheet.name, {}).get("sha256") != checksum(sheet)

    def may_have_news(self, sheet: Path, ids: Container[str] | None = None) -> bool:
        """Whether a sheet has changed, or has rows that had no text and now have one among `ids`, or any."""
        if self.unread(sheet):
            return True
        event = self.sheets[sheet.name]
        if "unmatched" not in event:  # as when it was written, and has not been read since
            return self._texts_at[sheet.name] not in (None, self.source.get("texts"))
        return any(ids is None or id_ in ids for id_ in event["unmatched"])

    def answers_any(self, keys: Iterable[str]) -> bool:
        """Whether one of the texts has an answer, here or waiting in a sheet."""
        rows = (row for sheet in self.sheets.values() for row in sheet.get("unmatched", {}).items())
        waiting = {id_ for id_, label in rows if label}
        return any(key in self.votes or text_id(key) in waiting for key in keys)

    def add(self, *events: Event) -> None:
        migration = [{"format": FORMAT}] if self.format < FORMAT else []
        if events:
            self._write([*migration, *events])

    def _write(self, events: list[Event]) -> None:
        if self.file:
            self._append(self.file.fileno(), "".join(json.dumps(event) + "\n" for event in events))
        for event in events:
            self._read(event)

    def _append(self, descriptor: int, lines: str) -> None:
        """Put all of `lines` on disk, or none: later lines must not follow half a line."""
        require(not self.lost(), f"{self.lost()}, so that was not saved: put it back")
        size = os.fstat(descriptor).st_size
        try:
            with open(descriptor, "ab", closefd=False) as file:
                file.write(lines.encode())
            os.fsync(descriptor)
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(descriptor, size)
            fix = ": make room" if error.errno == errno.ENOSPC else ""
            problem = f"cannot write {self.path} ({error.strerror}), so that was not saved"
            raise UserError(problem + fix) from error

    def _read(self, line: Event) -> None:
        for event in self.door.translated(line):
            self._apply(event)

    def _apply(self, event: Event) -> None:
        self.version += 1
        self.declared += event.get("classes", [])
        self.listed |= dict.fromkeys(event.get("classes", []) + event.get("seen", []))
        if "audit" in event and not self.audit:
            self.before_audit, self.audit_among = set(self.votes), event.get("among", 0)
        self.audit |= dict.fromkeys(event.get("audit", []))
        self.settings = event.get("settings", self.settings)
        self.source = event.get("source", self.source)
        if "sha256" in event:
            self._record_sheet(event["sheet"], event)
        if "hint" in event:
            self.hints.add(event["hint"])
        if "rename" in event:
            self._rename(event["rename"], event["to"])
            self.renamed_by_hand.update([] if event.get("respelt") else event["rename"])
        self.shortcuts |= event.get("keys", {})
        self.used_shortcuts.update(event.get("keys", {}).values())
        if "forget" in event:
            self.typed.pop(event["forget"], None)
            self.used_shortcuts.discard(self.shortcuts.pop(event["forget"], ""))
        self._follow_pool(event)
        if "text" in event:
            self._vote(event["text"], event)

    def _follow_pool(self, event: Event) -> None:
        for before, id_ in enumerate(event.get("offered", [])):
            self.offered.setdefault(id_, (event["find"], event["among"] - before))
        for id_ in event.get("removed", []):
            self._departed[id_] = len(self.offered)
        for id_ in event.get("added", []):
            if self._departed.get(id_) != len(self.offered):  # or nothing was offered while it was away
                self.arrived[id_] = len(self.offered)

    def _record_sheet(self, name: str, event: Event) -> None:
        is_new = event["sha256"] and not self.sheets.get(name, {}).get("sha256")
        if is_new and "unmatched" not in event:
            self.written.append(WrittenSheet(name, frozenset(event["ids"]), len(self.renames)))
        self.asked |= dict.fromkeys(event["ids"])
        self.sheets[name] = event
        self._texts_at[name] = self.source.get("texts")

    def _vote(self, key: str, event: Event) -> None:
        sheet = event.get("sheet")
        self.asked[text_id(key)] = None
        turns = self.turns.pop(key, [])
        votes = self.votes.pop(key, {})
        if event.get("picked"):
            self.picked.add(key)
        elif not votes:
            self.picked.discard(key)
        if sheet:
            self.from_sheets[sheet, key] = event["cell" if "cell" in event else "label"]
        if event.get("undo"):
            turns = turns[:-1] if event.get("restore") else []
        elif "withdraw" in event or sheet:  # a sheet corrects only itself
            votes = {place: label for place, label in votes.items() if label}  # a skip is no opinion
            earlier = self._reviewed.pop(key, []) if sheet else self._reviewed.setdefault(key, turns)
            if "withdraw" in event:
                votes.pop(event["withdraw"], None)
            else:
                votes[event["sheet"]] = event["label"]
            turn = self._turn(votes, {"over": turns[-1].over if turns else []} | event)
            turns = [*earlier, turn] if votes else []
        else:
            turns.append(self._turn({TERMINAL: event["label"]}, event))
        if turns:
            renames, votes = turns[-1].renames, turns[-1].votes
            self.turns[key] = turns
            self.votes[key] = {at: name and self.renamed_since(name, renames) for at, name in votes.items()}
            self.typed |= dict.fromkeys(filter(None, self.votes[key].values()))

    def _turn(self, votes: Votes, event: Event) -> Turn:
        return Turn(self.version, len(self.renames), votes, event.get("over", []), "again" in event)

    def _rename(self, old: list[str], new: str) -> None:
        def now_called(name: Any) -> Any:
            return new if name in old else name

        self.renames.append((old, new))
        self.renamed = dict.fromkeys(old, new) | {name: now_called(now) for name, now in self.renamed.items()}
        self.declared = list(map(now_called, self.declared))
        self.listed = dict.fromkeys(map(now_called, self.listed))
        self.typed = dict.fromkeys(map(now_called, self.typed))
        self.shortcuts = {name: shortcut for name, shortcut in self.shortcuts.items() if name not in old}
        self.offered = {id_: (now_called(wanted), pool) for id_, (wanted, pool) in self.offered.items()}
        if self.settings.get("find") in old:
            self.settings = self.settings | {"find": new}
        for key, votes in self.votes.items():
            self.votes[key] = {place: now_called(label) for place, label in votes.items()}

    def renamed_since(self, name: str, start: int = 0, stop: int | None = None) -> str:
        """What became of the class that had this name after the first `start` renames."""
        for old, new in self.renames[start:stop]:
            if name in old:
                name = new
        return name

    def fingerprint(self, settings: dict[str, Any]) -> str:
        """A digest of all that a model learns from. A model that was saved with another is out of date."""
        audit = {} if settings.get("find") else self.audit
        taught = [(key, label) for key, label in self.answers.items() if label and text_id(key) not in audit]
        taught += [(key, repr(turns[-1].over)) for key, turns in self.turns.items() if turns[-1].over]
        chosen = sorted(settings.items())
        return dal.digest(sorted(taught), self.source.get("texts"), sorted(self.renamed.items()), chosen)
