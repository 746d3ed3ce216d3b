"""Labelling with keys, from a terminal on any system or from a pipe."""

import shutil
import sys
import time
from collections.abc import Collection, Iterator

import wcwidth
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.input import Input, create_input
from prompt_toolkit.keys import Keys

from dal import printable
from dal_label.rows import Origin
from dal_label.session import MANY_CLASSES, Item, Session
from dal_label.ui.console import say
from dal_label.ui.menu import DIGITS, key_menu, matches, perhaps_meant
from dal_text.files.columns import MAX_CLASSES
from dal_text.files.spelling import tidy
from dal_text.messages import SHOWN, shortened

DETAIL = 200  # characters that are shown of another column's cell
END = ""  # of the input


def interactive() -> bool:
    return sys.stdin.isatty()


def read_key(prompt: str, keys: Collection[str]) -> str:
    """The first of `keys` that is pressed, in either letter case; or END."""
    for key in terminal_keys(prompt) if interactive() else piped_keys(prompt):
        if key.lower() in keys:
            return key.lower()
    return END


def piped_keys(prompt: str) -> Iterator[str]:
    print(prompt, end="", flush=True)
    while (key := sys.stdin.read(1)) not in ("", "\x04"):
        yield key


def terminal_keys(prompt: str) -> Iterator[str]:
    keyboard = create_input()
    with keyboard.raw_mode():
        while burst(keyboard):  # keys typed ahead are dropped, so none lands on a text not yet seen
            pass
        print(prompt, end="", flush=True)
        while not keyboard.closed:
            keys = burst(keyboard)
            if Keys.ControlC in keys:
                raise KeyboardInterrupt
            if Keys.ControlD in keys:
                return
            if len(keys) == 1 and not isinstance(keys[0], Keys):  # not a paste, an arrow or a function key
                yield keys[0]
            time.sleep(0.005)


def burst(keyboard: Input) -> list[str]:
    return [press.key for press in keyboard.read_keys() + keyboard.flush_keys()]


class Classes(Completer):
    def __init__(self, classes: list[str]) -> None:
        self.classes = classes

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        for name in matches(document.text_before_cursor, self.classes):
            yield Completion(name, -len(document.text_before_cursor), display=printable(name))


def read_class(classes: list[str]) -> str:
    """A line, which a terminal offers to complete from `classes`."""
    if not interactive():
        print("class: ", end="", flush=True)
        return sys.stdin.readline().strip()
    print(end="\r", flush=True)  # prompt_toolkit takes its line to start in the first column
    session: PromptSession[str] = PromptSession("class: ", completer=Classes(classes), input=create_input())
    try:
        return session.prompt(pre_run=session.default_buffer.start_completion).strip()
    except EOFError:
        return ""


def wrapped(text: str) -> list[str]:
    """A text's own lines, which a terminal breaks further at spaces."""
    lines = [shortened(tidy(line)) for line in text[:SHOWN].splitlines() if line.strip()]
    if len(text) > SHOWN:
        lines[-1] += " […]"
    if not interactive():
        return lines
    width = shutil.get_terminal_size().columns
    return [part for line in lines for part in wcwidth.wrap(line, width, break_on_hyphens=False)]


def shown(origin: Origin) -> list[str]:
    """The row's other columns, the title and the text, with an empty line after each."""
    details = [tidy(f"{name}: {cell}") for name, cell in origin.details]
    line = " | ".join(shortened(detail, DETAIL) for detail in details)
    blocks = filter(None, [line, origin.title, *origin.parts])
    return [line for block in blocks for line in (*wrapped(block), "")]


def laid_out(menu: dict[str, str]) -> str:
    """Lines that break between entries, never within one."""
    width = shutil.get_terminal_size().columns
    lines = [""]
    for key, name in menu.items():
        entry = f"[{key}] {printable(name)}"
        if lines[-1] and len(lines[-1]) + len(entry) > width and interactive():
            lines.append("")
        lines[-1] += entry + "  "
    return "\n".join(map(str.rstrip, lines))


class Terminal:
    def __init__(self, session: Session, auditing: bool = False) -> None:
        self.session = session
        self.auditing = auditing
        self.finished = False

    def ask(self, items: list[Item], offered: bool = False) -> None:
        """Ask until all are answered or the user quits."""
        queue = items[::-1]
        while queue and not self.finished:
            command, label = self.question(queue[-1], len(queue))
            if command in ("q", END):
                self.finished = True
                say("quit")
            elif command == "u":
                queue += self.undo()
            elif command == "s" or label:
                item = queue.pop()
                self.session.answer(item.id, label, item.votes, offered)
                say(label or "skipped")

    def undo(self) -> list[Item]:
        """Take back the last answer, and say which. Returns its text, if that must be asked again."""
        last = self.session.last_answer(self.auditing)
        if last is None:
            say("nothing to undo")
            return []
        item = self.session.undo(last.id, last.votes)
        back = f", back to {item.label or 'skipped'}" if item.is_answered else ""
        say(f"undo of {last.label or 'a skip'}{back}: {shortened(item.text, DETAIL)}")
        return [] if item.is_answered else [item]

    def heading(self, item: Item, left: int) -> list[str]:
        if self.auditing:
            title = f"--- audit: {left:,} left ---"
        else:
            title = f"--- {self.session.status().labelled:,} labelled, {left} left in this batch ---"
        votes = [f"{label or 'skipped'} in {place}" for place, label in item.votes.items()]
        why = "Put aside earlier" if item.is_answered else "The answers disagree"
        earlier = [printable(f"{why}: {', '.join(votes)}")] if votes else []
        return ["", title, *shown(self.session.origin(item)), *earlier]

    def question(self, item: Item, left: int) -> tuple[str, str | None]:
        """The key that was pressed, and the class that it led to, if any."""
        classes = self.session.classes()
        likeliest = self.session.likeliest(item) if len(classes) >= MANY_CLASSES else []
        menu = key_menu(self.session.keys(), likeliest, keys_may_move=interactive())
        lines = self.heading(item, left)
        if not set(likeliest[:5]) <= set(menu.values()):
            lines.append(printable("Likeliest: " + ", ".join(likeliest[:5])))
        by_name = "new class or a class by name"
        if others := len(classes) - len(menu):
            by_name = f"type a name ({others} more classes)"
        lines += [laid_out(menu), f"[n] {by_name}  [s] skip  [u] undo  [q] quit", "> "]
        key = read_key("\n".join(lines), [*menu, *"nsuq"])
        if key != "n":
            return key, menu.get(key)
        order = list(dict.fromkeys(likeliest + classes))
        return key, self.named(read_class(order), order)

    def named(self, typed: str, classes: list[str]) -> str | None:
        name = self.session.class_for(typed)
        if not name or name in classes:
            return name
        full = len(classes) >= MAX_CLASSES
        if full:
            say(f"{name!r} would pass the limit of {MAX_CLASSES} classes.")
        meant = perhaps_meant(name, classes)
        if not meant or not interactive():
            return None if full else name
        menu = dict(zip(DIGITS, meant, strict=False))
        choices = menu if full else menu | {"y": name}
        commands = "[b] back" if full else "[y] yes, a new class  [b] back"
        prompt = f"{name!r} is not a class yet.\n{laid_out(menu)}\n{commands}\n> "
        return choices.get(read_key(prompt, [*choices, "b"]))
