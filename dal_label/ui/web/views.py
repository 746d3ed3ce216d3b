"""A session's data as the page shows it. Classes go in lists, as JavaScript reorders numeric keys."""

import re
from typing import Any

from dal_label.report import Doubt
from dal_label.session import AUDIT_SIZE, MANY_CLASSES, Item, Session
from dal_label.ui import lines, menu
from dal_text.messages import WINDOWS_PUNCTUATION

Json = dict[str, Any]
EXCERPT = 240  # characters of a text in a list
LEAD = 60  # of them, before the word that was searched for
FILE_CHANGED = "Your file has changed. The page and its downloads keep to the old one until dal starts again."
LOST = "The folder has gone. Progress can still download your answers."
# The formatting that publishers and web forms leave behind. In "the <p> tag", it is a word of the text.
BREAKS = re.compile(r"(?:(?i:</?(?:jats:)?(?:p|br|h[1-6]|sec|title) ?/?>)(?! [a-z])\s*)+")
STYLES = re.compile(r"<((?:jats:)?(?:i|b|em|strong|italic|bold|sub|sup))>([^<]*)</\1>", re.IGNORECASE)


def readable(text: str) -> str:
    text = STYLES.sub(r"\2", text.translate(WINDOWS_PUNCTUATION))
    return BREAKS.sub("\n", text).strip()


def excerpt(text: str, words: str) -> str:
    found = re.search("|".join(map(re.escape, words.split())), text, re.IGNORECASE)
    start = found.start() - LEAD if found and found.end() > EXCERPT - LEAD else 0
    start = max(start, 0)
    before = "…" if start else ""
    after = "…" if len(text) > start + EXCERPT else ""
    return before + text[start : start + EXCERPT] + after


def entry(item: Item, words: str = "") -> Json:
    """A text in a list."""
    return item._asdict() | dict(text=excerpt(readable(item.text), words))


def listed(session: Session, name: str, words: str, count: int) -> list[Item]:
    if name == "search":
        return session.search(words, count)
    if name == "answers":
        return session.answered(count)
    disputes = session.disputes()
    if name == "disputes":
        return disputes[:count]
    disputed = {item.id for item in disputes}
    return [item for item in session.put_aside() if item.id not in disputed][:count]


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
    title, parts, details = session.origin(item)
    text = dict(title=readable(title), parts=list(map(readable, parts)), details=details)
    return entry(item) | text | dict(classes=offered, likeliest=guess)


def status(session: Session) -> Json:
    now = session.status()
    hits = now.screening.hits if now.screening else []
    finds = dict(at=[read for read, hit in enumerate(hits, 1) if hit], read=len(hits))
    counts = [(sum(hits), "found"), (now.labelled, "labelled"), (now.skipped, "skipped")]
    counts += [(now.disputes, "disputed"), (now.audit_left, "to audit")]
    remarks = [text for kind, text in session.notices if kind == "remark"]  # results would go stale
    return dict(
        notices=list(dict.fromkeys(remarks)),
        work=next((text for kind, text in reversed(session.notices) if kind == "work"), ""),
        name=session.folder.resolve().name,
        version=now.version,
        counts=[pair for pair in counts if pair[0]] + [(now.left, "left")],
        left=now.left,
        skipped=now.skipped,
        disputes=now.disputes,
        labels=list(now.labels.items()),
        audit=dict(size=now.audit_size, labelled=now.audit_labelled, open=now.audit_left, usual=AUDIT_SIZE),
        advice=lines.advice(now).partition(":"),
        label_more=now.label_more,
        changes=now.changes,
        finds=now.screening and finds,
        trainable=now.trainable,
        training=now.training,
        failure=now.failure,
        lost=bool(now.lost),
        warning=LOST if now.lost else FILE_CHANGED if now.file_changed else "",
    )


def report(session: Session) -> list[Json]:
    """The terminal's report: for each question, its answer, and then lines and tables."""
    sections = []
    for section in lines.sections(session.report(doubts=0), session.status(), on_page=True):
        details = [one._asdict() if isinstance(one, lines.Grid) else one for one in section.details if one]
        sections.append(section._asdict() | dict(details=details))
    return sections
