"""The terminal as the oracle."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import dal
from dal_label.answers import Answers, Job
from dal_label.display import printable, shortened

KEYS = "123456789abcdefghijklmoprtvwxyz"  # n, q, s and u are commands


@contextmanager
def single_keys() -> Iterator[None]:
    """Keys arrive without Enter. Those typed ahead are dropped, so none lands on a text not yet seen."""
    if not sys.stdin.isatty():
        yield
        return
    import termios  # Windows has neither, and can still use sheets
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin, termios.TCSAFLUSH)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def read_key(prompt: str, keys: str) -> str:
    with single_keys():
        print(prompt, end="", flush=True)
        while True:
            # An arrow or function key arrives as one burst of several bytes, which then matches no key.
            key = (
                os.read(sys.stdin.fileno(), 32).decode("latin-1") if sys.stdin.isatty() else sys.stdin.read(1)
            )
            if key in ("", "\x04"):
                return "q"
            if key.strip().lower() in list(keys):
                return key.strip().lower()


class Terminal:
    def __init__(self, job: Job) -> None:
        self.job, self.finished = job, False

    def __call__(self, rows: list[int]) -> Answers:
        job, log = self.job, self.job.log
        queue, touched = [job.texts[row] for row in reversed(rows)], []
        while queue and not self.finished:
            classes = dict(zip(KEYS, job.classes(), strict=False))
            menu = "  ".join(f"[{key}] {printable(name)}" for key, name in classes.items())
            commands = "[n] new class or a class by name  [s] skip  [u] undo  [q] quit"
            title = f"--- {job.count():,} labelled, {len(queue)} left in this batch ---"
            key = read_key(
                f"\n{title}\n{shortened(queue[-1])}\n\n{menu}\n{commands}\n> ", "".join(classes) + "nsuq"
            )
            label = classes.get(key)
            if key == "n":
                print("class: ", end="", flush=True)
                if not (label := dal.class_name(printable(sys.stdin.readline().strip()))):
                    continue
            if key == "q":
                self.finished = True
                print("quit")
            elif key == "u":
                text = next((t for t in reversed(log.answers) if t in job.rows and t not in job.given), None)
                print("undo" if text else "nothing to undo")
                if text:
                    log.add({"text": text, "undo": True})
                    queue.append(text)
                    touched.append(text)
            else:
                log.add({"text": queue[-1], "label": label})
                touched.append(queue.pop())
                print(printable(label or "skipped"))
        if touched:
            print("Training…", file=sys.stderr, flush=True)
        return {job.rows[text]: log.answers.get(text) for text in touched}
