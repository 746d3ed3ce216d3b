"""Texts, classes and status as the page shows them. Classes go in lists: JavaScript sorts numeric keys."""

import re
from typing import Any

from dal_label.markup import plain_marks, readable
from dal_label.session import Item, Session
from dal_label.status import Status
from dal_label.ui import lines, menu
from dal_label.work.audit import AUDIT_SIZE
from dal_label.work.learning import MANY_CLASSES

Json = dict[str, Any]
EXCERPT = 240  # characters of a text in a list
LEAD = 60  # of them, before the word that was searched for
FILE_CHANGED = "Your file has changed. The page and its downloads keep to the old one until dal starts again."
LOST = "The folder has gone. Progress can still download your answers."


def excerpt(text: str, words: str) -> str:
    any_word = "|".join(map(re.escape, plain_marks(words).split()))
    found = re.search(any_word, plain_marks(text), re.IGNORECASE)
    start = found.start() - LEAD if found and found.end() > EXCERPT - LEAD else 0
    start = max(start, 0)
    before = "…" if start else ""
    after = "…" if len(text) > start + EXCERPT else ""
    return before + text[start : start + EXCERPT] + after


def entry(item: Item, words: str = "") -> Json:
    """A text in a list."""
    return item._asdict() | dict(text=excerpt(readable(item.text), words))


def guesses(session: Session, item: Item, classes: list[str]) -> list[str]:
    """No guess nudges a second look at a label, or a screener with few classes, whom it would save little."""
    if item.label or (session.wanted and len(classes) < MANY_CLASSES):
        return []
    return [name for name in session.learning.likeliest(item) if name in classes]


def as_question(session: Session, item: Item, in_list: bool) -> Json:
    """A text, with the classes to offer for it. In a list they keep their places and their keys."""
    classes, undecided = session.answers.classes(), session.answers.undecided_classes()
    likeliest = guesses(session, item, classes)
    first = [] if in_list else likeliest
    keys = {name: key for key, name in menu.key_menu(session.answers.keys(), first).items()}
    hues = {name: at for at, name in enumerate(classes)}
    offered = [
        dict(name=name, key=keys.get(name), at=hues[name], undecided=name in undecided)
        for name in menu.ranked(classes, first)
    ]
    guess = likeliest[0] if likeliest else None
    title, parts, details = session.texts.origin(item)
    details = [(name, readable(cell)) for name, cell in details]
    text = dict(title=readable(title), parts=list(map(readable, parts)), details=details)
    return entry(item) | text | dict(classes=offered, likeliest=guess)


def counts(status: Status) -> list[tuple[int, str]]:
    """The figures at the top of the page."""
    if screening := status.screening:
        done = [(sum(screening.hits), "found"), (len(screening.hits), "screened")]
        others = [(screening.aside, "undecided")]
    else:
        done = [(status.labelled, "labelled")]
        others = [(status.skipped, "skipped"), (status.disputes, "disputed"), (status.audit_left, "to audit")]
    left = screening.unread if screening else status.left
    return [pair for pair in done + others if pair[0]] + [(left, "left")]


def as_status(session: Session) -> Json:
    now = session.status()
    hits = now.screening.hits if now.screening else []
    finds = dict(at=[read for read, hit in enumerate(hits, 1) if hit], read=len(hits))
    remarks = [text for kind, text in session.notices if kind == "remark"]  # results would go stale
    return now._asdict() | dict(
        notices=list(dict.fromkeys(remarks)),
        work=next((text for kind, text in reversed(session.notices) if kind == "work"), ""),
        name=session.folder.resolve().name,
        counts=counts(now),
        labels=list(now.labels.items()),
        audit_usual=AUDIT_SIZE,
        advice=lines.advice(now).partition(":"),
        basis=lines.basis(now.names, now.taught) if now.names else "",
        label_more=now.label_more,
        undecided=now.screening.aside if now.screening else 0,
        finds=now.screening and finds,
        screening=None,  # it is long, and `finds` has all that the page shows of it
        warning=LOST if now.lost else FILE_CHANGED if now.file_changed else "",
    )
