"""What dal_label tells a person, and how it quotes their texts and classes.

Below the front ends nothing prints. It sends a `Notice` to the listener that `listening` has set.
"""

import difflib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

from dal import printable

SHOWN = 4000  # characters of a text, in the terminal or a sheet
# Text that was once misread as Latin-1 has control characters in place of Windows's quotes and dashes.
WINDOWS_PUNCTUATION = {code: bytes([code]).decode("cp1252", "replace") for code in range(0x80, 0xA0)}


class Notice(NamedTuple):
    """One line of plain text, which may quote the person's own.

    A `result` says what became of their answers, and a `remark` is a warning or an aside. `work` names a slow
    step as it begins, and is empty when the step has ended.
    """

    kind: Literal["result", "remark", "work"]
    text: str


Listener = Callable[[Notice], None]


def to_standard_error(notice: Notice) -> None:
    """The listener where none is set, as when a program reads a `Table`."""
    if notice.text:
        print(printable(notice.text), file=sys.stderr, flush=True)


LISTENER: ContextVar[Listener] = ContextVar("listener", default=to_standard_error)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's notices to `listener`."""
    token = LISTENER.set(listener)
    try:
        yield
    finally:
        LISTENER.reset(token)


def announce(text: str) -> None:
    LISTENER.get()(Notice("result", text))


def remark(text: str) -> None:
    LISTENER.get()(Notice("remark", text))


@contextmanager
def working(text: str) -> Iterator[None]:
    LISTENER.get()(Notice("work", text))
    try:
        yield
    finally:
        LISTENER.get()(Notice("work", ""))


def shortened(text: str, limit: int = SHOWN) -> str:
    start = printable(text[:limit].translate(WINDOWS_PUNCTUATION))
    return start + " […]" if len(text) > limit else start


def nearest(name: str, classes: Iterable[str], count: int = 1) -> list[str]:
    """The classes that `name` may stand for: first those that contain it, then those spelt most like it."""

    def likeness(other: str) -> tuple[bool, float]:
        typed, known = name.lower(), other.lower()
        ratio = difflib.SequenceMatcher(None, typed[:100], known[:100]).ratio()
        return len(typed) > 2 and typed in known, ratio

    return sorted(classes, key=likeness, reverse=True)[:count]


def unknown_class(name: str, classes: Iterable[str]) -> str:
    return repr(shortened(name, 60)) + "".join(f" (nearest: {other!r})" for other in nearest(name, classes))
