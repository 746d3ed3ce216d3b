"""What a person is shown: their texts, made safe for a terminal or a spreadsheet, and signs of work."""

from __future__ import annotations

import difflib
import re
import sys
import threading
from collections.abc import Iterable

from tqdm import tqdm

from dal import printable

SHOWN = 4000  # characters of a text, in the terminal or a sheet


def shortened(text: str, limit: int = SHOWN) -> str:
    return printable(text[:limit]) + " […]" * (len(text) > limit)


def as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula. Plain numbers stay numbers."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-]?[\d.,]+", cell)
    return "'" + cell if formula else cell


def nearest(name: str, classes: Iterable[str], count: int = 1) -> list[str]:
    """The classes that `name` may stand for: first those that contain it, then those spelt most like it."""

    def likeness(other: str) -> tuple[bool, float]:
        return len(name) > 2 and name in other, difflib.SequenceMatcher(None, name[:100], other[:100]).ratio()

    return sorted(classes, key=likeness, reverse=True)[:count]


def unknown_class(name: str, classes: Iterable[str]) -> str:
    return repr(shortened(name, 60)) + "".join(f" (nearest: {other!r})" for other in nearest(name, classes))


def say(line: str) -> None:
    print(printable(line), flush=True)


def note(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


class Status:
    """A line on standard error that names the work in hand. In a terminal it counts the seconds."""

    def __init__(self) -> None:
        self._done = threading.Event()
        self._clock: threading.Thread | None = None

    def __enter__(self) -> Status:
        return self

    def __exit__(self, *error: object) -> None:
        self.clear()

    def show(self, work: str) -> None:
        self.clear()
        if not sys.stderr.isatty():
            note(work + "…")
            return
        bar = tqdm(desc=work, bar_format="{desc}… {elapsed}", leave=False)
        self._done.clear()
        self._clock = threading.Thread(target=self._tick, args=[bar], daemon=True)
        self._clock.start()

    def clear(self) -> None:
        self._done.set()
        if self._clock:
            self._clock.join()

    def _tick(self, bar: tqdm) -> None:
        with bar:
            while not self._done.wait(0.5):
                bar.refresh()
