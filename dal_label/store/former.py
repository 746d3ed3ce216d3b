"""The door for logs of formats 1 to 3 and the models beside them. What lies behind it knows only format 4."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dal_text import stability
from dal_text.files.source import Files, MissingColumn
from dal_text.files.spelling import class_in
from dal_text.files.table import Table
from dal_text.messages import remark

if TYPE_CHECKING:
    from dal_label.store.answers import Event, Log

FORMAT = 4
Notes = dict[str, Any]  # a model's


# ---- Events. Each function gives those of the next format. Format 3's are all valid in format 4.


def listed_class(label: str) -> str:
    return class_in(label) if label.startswith(("[", "(", "{")) else label


def from_format_1(event: Event) -> list[Event]:
    """A class may be spelt as a list, ["bug"], and a sheet's answer replaces all others to its text."""
    event = event | {"classes": list(filter(None, map(listed_class, event.get("classes", []))))}
    if event.get("label"):
        event["label"] = listed_class(event["label"]) or None
    if "text" in event and event.get("sheet"):
        return [{"text": event["text"], "undo": True}, event]
    return [event]


def from_format_2(event: Event) -> Event:
    """One encoding stands for all of the files."""
    source = event.get("source", {})
    reading = source.get("reading", {})
    if "," in reading.get("encoding", ","):
        return event
    encodings = [reading["encoding"]] * (1 + len(source.get("more", [])))
    return event | {"source": source | {"reading": reading | {"encoding": ",".join(encodings)}}}


class Door:
    """Translates one log's events in their order, and keeps what they say about a model of their time."""

    def __init__(self) -> None:
        self.format = 1  # until a line says otherwise
        self.declared = 0  # how many classes were declared in formats whose models note none
        self.has_outrun_model = False  # a model of format 1 does not say which answers it has seen
        self._sheets: set[str] = set()

    def translated(self, event: Event) -> list[Event]:
        self.format = event.get("format", self.format)
        if self.format > FORMAT:
            raise ValueError("a newer dal wrote it")
        self._follow_trainings(event)
        events = from_format_1(event) if self.format < 2 else [event]
        if self.format < 3:
            events = list(map(from_format_2, events))
        if self.format < 4:
            self.declared += len(events[-1].get("classes", []))
        return events

    def _follow_trainings(self, event: Event) -> None:
        """In format 1, a training came after the terminal's answers, and straight before each new sheet."""
        if "sha256" in event and self.format == 1 and event["sheet"] not in self._sheets:
            self._sheets.add(event["sheet"])
            self.has_outrun_model = False
        if "rename" in event:
            self.has_outrun_model = True
        if "text" in event:
            self.has_outrun_model = self.format > 1 or bool(event.get("sheet"))


# ---- A model's notes


def with_changes(notes: Notes) -> Notes:
    """Notes without a list of each round's changed predictions still tell the last round's."""
    changed, _ = stability.settling(notes.get("predictions", []))
    return notes if changed is None else {"changes": [(notes.get("labels", 0), changed)]} | notes


def todays_notes(notes: Notes, log: Log) -> Notes:
    """A model that has read no names stays current until more classes are declared."""
    missing: Notes = dict(lesson=None, renames=0, declared=log.declared[: log.door.declared])
    if not ("lesson" in notes or log.door.has_outrun_model or log.source):
        missing["lesson"] = log.fingerprint(log.settings)
    return missing | with_changes(notes)


# ---- The folder and its files


def make_private(log: Log) -> None:
    """Logs of formats 1 and 2 were begun with the usual permissions. The person's other files keep theirs."""
    if not log.version or log.format > 2:
        return
    folder = log.path.parent
    names = {log.path.name, "texts.json.gz", "merged-records.csv", "lock", "model.pt", *log.sheets}
    paths = list(folder.iterdir())
    own = [path for path in paths if path.name in names or path.match("vectors-*.pt")]
    own += [folder] if own == paths else []
    exposed = [path for path in own if not path.is_symlink() and path.stat().st_mode & 0o077]
    if os.name != "posix" or log.path not in exposed or log.path.stat().st_uid != os.getuid():
        return
    for path in exposed:
        with suppress(PermissionError):  # a colleague's sheet
            path.chmod(path.stat().st_mode & 0o700)
    remark(f"The answers, texts and model in {folder} are now private: to share them, use chmod.")


def todays_reading(files: Files, reading: dict[str, Any], log: Log) -> dict[str, Any]:
    """Where format 2 notes no counts, it may name a text column for a file that has no columns."""
    if "text_column" in reading and "counts" not in log.source:
        try:
            Table(files, **reading)
        except MissingColumn:
            return {name: value for name, value in reading.items() if name != "text_column"}
    return reading


def must_read_again(log: Log) -> bool:
    """In formats 1 and 2, a screening's copy of its texts has merged papers that are not one."""
    return bool(log.settings.get("find")) and log.format < 3
