"""The door for logs of formats 1 to 3. Each function gives the events of the next format.

Format 3's events are all valid in format 4, which is all that the code behind the door knows.
"""

from typing import Any

from dal_text.files.spelling import class_in

FORMAT = 4
Event = dict[str, Any]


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
