"""What the page asks of a session, as JSON. Classes go in lists, as JavaScript reorders numeric keys."""

import io
import re
import tempfile
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request, send_file

from dal import UserError, printable, require
from dal_label.session import AUDIT_SIZE, MANY_CLASSES, Item, Session
from dal_label.ui import lines, menu
from dal_label.ui.lines import Grid
from dal_text.files.spelling import class_name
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


def guesses(session: Session, item: Item, classes: list[str]) -> list[str]:
    """Among few classes a guess saves little, so none nudges a screener or a second look at a label."""
    if len(classes) < MANY_CLASSES and (session.wanted or item.label):
        return []
    return [name for name in session.likeliest(item) if name in classes]


def as_question(session: Session, item: Item) -> Json:
    """A text, with the classes to offer for it."""
    classes = session.classes()
    likeliest = guesses(session, item, classes)
    keys = {name: key for key, name in menu.key_menu(session.keys(), likeliest).items()}
    hues = {name: at for at, name in enumerate(classes)}
    offered = [dict(name=name, key=keys.get(name), at=hues[name]) for name in menu.ranked(classes, likeliest)]
    guess = likeliest[0] if likeliest else None
    title, parts, details = session.origin(item)
    text = dict(title=readable(title), parts=list(map(readable, parts)), details=details)
    return entry(item) | text | dict(classes=offered, likeliest=guess)


def sent(name: str, kind: Any, of: Any = object) -> Any:
    """A field of the request's JSON object. The values in a list or object must be `of` that type."""
    try:
        body = request.get_json()
    except RecursionError:
        abort(400, "the request is nested too deeply")
    value = body.get(name, ...) if isinstance(body, dict) else ...
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    if not isinstance(value, kind) or not all(isinstance(one, of) for one in inner):
        abort(400, f"`{name}` is missing or of the wrong type")
    return value


def counting(name: str, value: object) -> int:
    if not re.fullmatch("[1-9][0-9]{0,8}", str(value)):
        abort(400, f"`{name}` must be a whole number from 1 to 999,999,999")
    return int(str(value))


def routes(session: Session) -> Blueprint:
    api = Blueprint("api", __name__)

    @api.get("/status")
    def status() -> Json:
        now = session.status()
        hits = now.screening.hits if now.screening else []
        finds = dict(at=[read for read, hit in enumerate(hits, 1) if hit], read=len(hits))
        counts = [(sum(hits), "found"), (now.labelled, "labelled"), (now.skipped, "skipped")]
        counts += [(now.disputes, "disputed"), (now.audit_left, "to audit")]
        remarks = [text for kind, text in session.notices if kind == "remark"]  # results would go stale
        return now._asdict() | dict(
            notices=list(dict.fromkeys(remarks)),
            work=next((text for kind, text in reversed(session.notices) if kind == "work"), ""),
            name=session.folder.resolve().name,
            counts=[pair for pair in counts if pair[0]] + [(now.left, "left")],
            labels=list(now.labels.items()),
            audit_usual=AUDIT_SIZE,
            advice=lines.advice(now).partition(":"),
            label_more=now.label_more,
            finds=now.screening and finds,
            screening=None,  # it is long, and `finds` has all that the page shows of it
            warning=LOST if now.lost else FILE_CHANGED if now.file_changed else "",
        )

    # ---- Asking and answering. A change names its text, and the answers to it that were `seen`.

    @api.get("/next/<any(label, audit):queue>")
    def next_question(queue: str) -> Json:
        """An audited text whose labels disagree waits in Review."""
        if queue == "label":
            batch = session.next_batch()
        else:
            batch = [item for item in session.audit_batch() if not item.votes]
        return dict(question=as_question(session, batch[0]) if batch else None)

    @api.get("/question/<id_>")
    def question(id_: str) -> Json:
        return dict(question=as_question(session, session.item(id_)))

    @api.post("/answer")
    @api.post("/answer/<any(label, audit):queue>")
    def answer(queue: str = "") -> Json:
        """With a queue, the reply brings its next question too."""
        label, seen = sent("label", str | None), sent("seen", dict, of=str | None)
        if label and (now := session.class_for(label)) not in (label, class_name(printable(label))):
            raise UserError(f"{label!r} was renamed {now!r}: choose that class, or another name")
        item = session.answer(sent("id", str), label, seen, offered=queue == "label")
        return dict(saved=entry(item)) | (next_question(queue) if queue else {})

    @api.post("/undo")
    def undo() -> Json:
        return entry(session.undo(sent("id", str), sent("seen", dict, of=str | None)))

    @api.post("/audit")
    def draw_audit() -> Json:
        session.draw_audit(counting("size", sent("size", int)))
        return {}

    @api.post("/rename")
    def rename() -> Json:
        """Classes merge only if `merging` names them. Otherwise the reply does."""
        old, new = sent("old", list, of=str), class_name(sent("new", str))
        require(old != [new], "that is its name already")
        merging = [name for name in session.classes() if name in old or name == new]
        if len(merging) > 1 and merging != sent("merging", list):
            return dict(merging=merging)
        return session.rename(old, new)._asdict()

    # ---- Lists

    @api.get("/<any(search, answers, disputes, aside, doubts):name>")
    def listing(name: str) -> Json:
        count, words = counting("count", request.args["count"]), request.args.get("words", "")
        if name == "doubts":
            doubts = session.doubts(count + 1)
            entries = [entry(session.item(doubt.id)) | dict(rival=doubt.rival) for doubt in doubts]
        else:
            entries = [entry(item, words) for item in listed(session, name, words, count + 1)]
        return dict(entries=entries[:count], more=len(entries) > count)

    # ---- The report and the downloads. What needs the model waits for a training.

    @api.get("/report")
    def report() -> Json:
        """The terminal's report: for each question, its answer, and then lines and tables."""
        if not session.wanted:  # a screening's report needs no model
            session.train()
        sections = []
        for section in lines.sections(session.report(doubts=0), session.status(), on_page=True):
            details = [one._asdict() if isinstance(one, Grid) else one for one in section.details if one]
            sections.append(section._asdict() | dict(details=details))
        return dict(sections=sections)

    @api.get("/<any(labelled, predicted, included):name>.<any(xlsx, csv, jsonl, ris):ending>")
    def download(name: str, ending: str) -> Response:
        if name == "predicted":
            session.train()
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"{name}.{ending}")
            session.export(file, included=name == "included", predictions=name == "predicted")
            return send_file(io.BytesIO(file.read_bytes()), as_attachment=True, download_name=file.name)

    @api.get("/answers.jsonl")
    def log() -> Response:
        return send_file(io.BytesIO(session.saved_log()), as_attachment=True, download_name="answers.jsonl")

    return api
