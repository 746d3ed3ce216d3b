"""A session's data as the page shows it. Classes go in lists, as JavaScript reorders numeric keys."""

from __future__ import annotations

import re
from typing import Any

from dal_label.report import Doubt
from dal_label.session import AUDIT_SIZE, MANY_CLASSES, Item, Session
from dal_label.ui import lines, menu

Json = dict[str, Any]
EXCERPT = 240  # characters of a text in a list
LEAD = 60  # of them, before the word that was searched for
WAYS = lines.Ways(to_test="label a sample under Audit", to_export="The download")


def excerpt(text: str, words: str) -> str:
    found = re.search("|".join(map(re.escape, words.split())), text, re.IGNORECASE)
    start = found.start() - LEAD if found and found.end() > EXCERPT - LEAD else 0
    start = max(start, 0)
    before = "…" if start else ""
    after = "…" if len(text) > start + EXCERPT else ""
    return before + text[start : start + EXCERPT] + after


def entry(item: Item, words: str = "") -> Json:
    """A text in a list."""
    return item._asdict() | dict(text=excerpt(item.text, words))


def listing(items: list[Item], count: int, words: str = "") -> Json:
    return dict(entries=[entry(item, words) for item in items[:count]], more=len(items) > count)


def doubted(session: Session, doubt: Doubt) -> Json:
    return entry(session.item(doubt.id)) | dict(rival=doubt.rival)


def guesses(session: Session, item: Item, classes: list[str]) -> list[str]:
    """Among few classes a guess saves little, so none nudges a screener or a second look at a label."""
    if len(classes) < MANY_CLASSES and (session.wanted or item.label):
        return []
    return [name for name in session.likeliest(item) if name in classes]


def question(session: Session, item: Item) -> Json:
    """A whole text, with the classes to offer for it."""
    classes = session.classes()
    likeliest = guesses(session, item, classes)
    keys = {name: key for key, name in menu.key_menu(session.keys(), likeliest).items()}
    hues = {name: at for at, name in enumerate(classes)}
    offered = [dict(name=name, key=keys.get(name), at=hues[name]) for name in menu.ranked(classes, likeliest)]
    guess = likeliest[0] if likeliest else None
    return entry(item) | session.origin(item)._asdict() | dict(classes=offered, likeliest=guess)


def status(session: Session) -> Json:
    now = session.status()
    finds = None
    if now.screening:
        hits = now.screening.hits
        at = [number for number, hit in enumerate(hits, 1) if hit]
        finds = dict(at=at, read=len(hits), known=len(at), line=lines.of_finds(now.screening))
    return dict(
        name=session.folder.resolve().name,
        texts=now.texts,
        left=now.left,
        labelled=now.labelled,
        labels=list(now.labels.items()),
        trainable=now.trainable,
        disputes=now.disputes,
        audit=dict(size=now.audit_size, labelled=now.audit_labelled, step=AUDIT_SIZE),
        changes=session.changes(),
        finds=finds,
        training=now.training,
        failure=now.failure,
    )


def report(session: Session) -> list[str | Json]:
    """The terminal's report, line by line and table by table."""
    blocks = lines.of_report(session.report(doubts=0), session.status(), WAYS)
    return [block._asdict() if isinstance(block, lines.Grid) else block for block in blocks]
