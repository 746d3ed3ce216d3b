"""Reads keys and names, from a terminal on any system or from a pipe."""

import sys
import time
from collections.abc import Collection, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.input import Input, create_input
from prompt_toolkit.keys import Keys

from dal import printable
from dal_label.ui.menu import matches

END = ""  # of the input
TOO_EARLY = "Not taken: what you typed before this question was shown."
AT_ONCE = "(not taken: several keys came at once)"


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
        *question, cursor = prompt.split("\n")
        if list(iter(lambda: burst(keyboard), [])):  # no key may land on a text that was not yet seen
            question.append(TOO_EARLY)
        print(*question, cursor, sep="\n", end="", flush=True)
        while not keyboard.closed:
            keys = burst(keyboard)
            if Keys.ControlC in keys:
                raise KeyboardInterrupt
            if Keys.ControlD in keys:
                return
            if len(keys) == 1 and not isinstance(keys[0], Keys):  # not a paste, an arrow or a function key
                yield keys[0]
            elif len(keys) > 1:
                print(AT_ONCE, cursor, sep="\n", end="", flush=True)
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
