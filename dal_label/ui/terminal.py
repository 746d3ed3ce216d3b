"""The terminal as the oracle."""

from __future__ import annotations

import shutil
from collections.abc import Callable

from dal import printable
from dal_label.reading.table import MAX_CLASSES, class_name
from dal_label.store.answers import Job
from dal_label.ui import keyboard
from dal_label.ui.display import nearest, say, shortened

KEYS = "123456789abcdefghijklmoprtvwxyz"  # n, q, s and u are commands
DIGITS = KEYS[:9]
Ranker = Callable[[list[str]], list[list[str]]]  # each text's classes, the likeliest first


def key_menu(classes: list[str], likeliest: list[str]) -> dict[str, str]:
    """Each class keeps its key while there are keys for all. Past that, digits go to the likeliest."""
    order = [*likeliest, *(name for name in classes if name not in likeliest)]
    if len(classes) > len(KEYS) and likeliest and keyboard.interactive():
        return dict(zip(DIGITS, order, strict=False))
    keys = dict(zip(classes, KEYS, strict=False))
    if len(classes) <= len(DIGITS):  # a short menu is quickest to use if it keeps still
        order = classes
    return {keys[name]: name for name in order if name in keys}


def laid_out(menu: dict[str, str]) -> str:
    """Lines that break between entries, never within one."""
    width = shutil.get_terminal_size().columns
    lines = [""]
    for key, name in menu.items():
        entry = f"[{key}] {printable(name)}"
        if lines[-1] and len(lines[-1]) + len(entry) > width and keyboard.interactive():
            lines.append("")
        lines[-1] += entry + "  "
    return "\n".join(map(str.rstrip, lines))


class Terminal:
    def __init__(self, job: Job, auditing: bool = False) -> None:
        self.job = job
        self.auditing = auditing
        self.finished = False

    def ask(self, texts: list[str], rank: Ranker | None = None) -> list[str]:
        """Ask until all are answered or the user quits. Returns the texts whose answers have changed."""
        log = self.job.log
        queue = texts[::-1]
        touched = []
        while queue and not self.finished:
            text = queue[-1]
            command, label = self.question(text, len(queue), rank([text])[0] if rank else [])
            if command in ("q", keyboard.END):
                self.finished = True
                say("quit")
            elif command == "u":
                last = self.last_answered()
                say("undo" if last else "nothing to undo")
                if last:
                    log.add({"text": last, "undo": True})
                    queue.append(last)
                    touched.append(last)
            elif command == "s" or label:
                log.add({"text": text, "label": label})
                touched.append(queue.pop())
                say(label or "skipped")
        return touched

    def last_answered(self) -> str | None:
        job = self.job
        audited = set(job.audited())
        ours = (text for text in reversed(job.log.answers) if text in job.rows and text not in job.given)
        return next((text for text in ours if (text in audited) == self.auditing), None)

    def offered(self) -> list[str]:
        wanted = self.job.log.settings.get("find")
        return list(dict.fromkeys(filter(None, [*self.job.classes(), wanted])))

    def heading(self, text: str, left: int) -> list[str]:
        if self.auditing:
            title = f"--- audit: {left:,} left ---"
        else:
            title = f"--- {self.job.count():,} labelled, {left} left in this batch ---"
        votes = [f"{label} in {place}" for place, label in self.job.log.votes.get(text, {}).items()]
        disagreement = [printable("The answers disagree: " + ", ".join(votes))] if votes else []
        return ["", title, shortened(text), "", *disagreement]

    def question(self, text: str, left: int, ranked: list[str]) -> tuple[str, str | None]:
        """The key that was pressed, and the class that it led to, if any."""
        classes = self.offered()
        likeliest = [name for name in ranked if name in classes]
        menu = key_menu(classes, likeliest)
        lines = self.heading(text, left)
        if not set(likeliest[:5]) <= set(menu.values()):
            lines.append(printable("Likeliest: " + ", ".join(likeliest[:5])))
        by_name = "new class or a class by name"
        if others := len(classes) - len(menu):
            by_name = f"type a name ({others} more classes)"
        lines += [laid_out(menu), f"[n] {by_name}  [s] skip  [u] undo  [q] quit", "> "]
        key = keyboard.read_key("\n".join(lines), [*menu, *"nsuq"])
        if key != "n":
            return key, menu.get(key)
        order = list(dict.fromkeys(likeliest + classes))
        return key, self.named(keyboard.read_class(order), order)

    def named(self, typed: str, classes: list[str]) -> str | None:
        if class_name(typed) in classes:
            return class_name(typed)
        name = self.job.current_name(class_name(printable(typed)), classes)
        if not name or name in classes:
            return name
        full = len(classes) >= MAX_CLASSES
        if full:
            say(f"{name!r} would pass the limit of {MAX_CLASSES} classes.")
        meant = keyboard.matches(name, classes)
        if len(classes) > len(DIGITS):  # among many, an unknown name is more often a slip than a new class
            meant = meant or nearest(name, classes, 5)
        if not meant or not keyboard.interactive():
            return None if full else name
        menu = dict(zip(DIGITS, meant, strict=False))
        choices = menu if full else menu | {"y": name}
        commands = "[b] back" if full else "[y] yes, a new class  [b] back"
        prompt = f"{name!r} is not a class yet.\n{laid_out(menu)}\n{commands}\n> "
        return choices.get(keyboard.read_key(prompt, [*choices, "b"]))
