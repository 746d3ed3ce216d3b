"""Labelling in the terminal: one question after another."""

from dal import printable
from dal_label.session import Item, Session
from dal_label.ui.console import say
from dal_label.ui.keyboard import END, interactive, read_class, read_key
from dal_label.ui.layout import DETAIL, laid_out, shown
from dal_label.ui.lines import one_line
from dal_label.ui.menu import DIGITS, key_menu, perhaps_meant
from dal_label.work.learning import MANY_CLASSES
from dal_text.files.columns import MAX_CLASSES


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
                self.session.answers.give(item.id, label, item.votes, offered or self.auditing)
                say(label or "skipped")

    def undo(self) -> list[Item]:
        """Take back the last answer, and say which. Returns its text, if that must be asked again."""
        last = self.session.texts.last_answer(self.auditing)
        if last is None:
            say("nothing to undo")
            return []
        item = self.session.answers.undo(last.id, last.votes)
        back = f", back to {item.label or 'skipped'}" if item.is_answered else ""
        say(f"undo of {last.label or 'a skip'}{back}: {one_line(item.text, DETAIL)}")
        return [] if item.is_answered else [item]

    def heading(self, item: Item, left: int) -> list[str]:
        if self.auditing:
            title = f"--- audit: {left:,} left ---"
        else:
            title = f"--- {self.session.status().labelled:,} labelled, {left} left in this batch ---"
        votes = [f"{label or 'skipped'} in {place}" for place, label in item.votes.items()]
        why = "Asked before" if item.is_answered else "The answers disagree"
        earlier = [printable(f"{why}: {', '.join(votes)}")] if votes else []
        return ["", title, *shown(self.session.texts.origin(item)), *earlier]

    def question(self, item: Item, left: int) -> tuple[str, str | None]:
        """The key that was pressed, and the class that it led to, if any."""
        classes = self.session.answers.classes()
        likeliest = self.session.learning.likeliest(item) if len(classes) >= MANY_CLASSES else []
        menu = key_menu(self.session.answers.keys(), likeliest, keys_may_move=interactive())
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
        name = self.session.answers.class_for(typed)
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
