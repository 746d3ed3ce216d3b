"""The stored answers."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import dal
from dal import UserError

FORMAT = 1
Answers = dict[int, str | None]


def text_id(text: str) -> str:
    return "t" + hashlib.sha256(text.encode()).hexdigest()[:15]  # the letter keeps it from becoming a number


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Log:
    """answers.jsonl: an event a line, only ever added to. Replaying it gives the answers, keyed by text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.answers: dict[str, str | None] = {}  # the latest last; None for a skipped text
        self.declared: list[str] = []
        self.from_sheets: dict[tuple[str, str], str] = {}  # what each sheet last said of each text
        self.sheets: dict[str, dict[str, Any]] = {}  # each sheet's checksum and ids, as last written or read
        self.settings: dict[str, Any] = {}
        whole, newline, self.torn = (path.read_bytes() if path.exists() else b"").rpartition(b"\n")
        self.size = len(whole + newline)
        for number, line in enumerate(whole.splitlines(), 1):
            try:
                self.apply(json.loads(line))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise UserError(f"{path}, line {number} cannot be read ({error}): mend it") from error

    def reopen(self) -> Log:
        """Get ready to add. A last line without its newline is kept if whole, and dropped if half written."""
        self.path.touch()
        os.truncate(self.path, self.size)
        if not self.size:
            self.add({"format": FORMAT})
        with suppress(ValueError):
            self.add(json.loads(self.torn))
        return self

    def unread(self, sheet: Path) -> bool:
        return self.sheets.get(sheet.name, {}).get("sha256") != checksum(sheet)

    def apply(self, event: dict[str, Any]) -> None:
        if event.get("format", FORMAT) > FORMAT:
            raise ValueError("a newer dal wrote it")
        self.declared += event.get("classes", [])
        self.settings = event.get("settings", self.settings)
        if "sha256" in event:
            self.sheets[event["sheet"]] = event
        if "text" in event:
            self.answers.pop(event["text"], None)
            if not event.get("undo"):
                self.answers[event["text"]] = event["label"]
            if "sheet" in event:
                self.from_sheets[event["sheet"], event["text"]] = event["label"]

    def add(self, *events: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(event) + "\n" for event in events)
            file.flush()
            os.fsync(file.fileno())
        for event in events:
            self.apply(event)


class Job:
    """A file's distinct texts, the labels that it came with, and the answers given since."""

    def __init__(self, given: dict[str, str], log: Log, classes: list[str]) -> None:
        self.texts = sorted(given, key=text_id)  # so that the order of the file's rows changes nothing
        self.rows = {text: row for row, text in enumerate(self.texts)}
        self.given, self.log = {text: label for text, label in given.items() if label}, log
        named = dict.fromkeys([*map(dal.class_name, classes), *sorted(set(self.given.values()))])
        if new := [name for name in named if name and name not in log.declared]:
            log.add({"classes": new})

    def labels(self) -> Answers:
        """Where the file has a label, it counts: it may have been corrected there."""
        known = self.log.answers | self.given
        return dict(sorted((self.rows[text], label) for text, label in known.items() if text in self.rows))

    def count(self) -> int:
        return sum(map(bool, self.labels().values()))

    def classes(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.log.declared, *self.log.answers.values()])))
