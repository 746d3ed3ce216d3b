"""The page's requests: what each asks of a session."""

import io
import re
import tempfile
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request, send_file

from dal import UserError, printable, require
from dal_label.session import Item, Session
from dal_label.ui import lines
from dal_label.ui.lines import Grid
from dal_label.ui.web.display import Json, as_question, as_status, entry
from dal_label.ui.web.repeats import Repeats
from dal_text.files.spelling import class_name, class_names, class_spelling


def listed(session: Session, name: str, words: str, label: str, count: int) -> list[Item]:
    if name == "search":
        return session.texts.search(words, count)
    if name in ("answers", "given"):
        return session.texts.answered(count, label, in_file=name == "given")
    disputes = session.texts.disputes()
    if name == "disputes":
        return disputes[:count]
    disputed = {item.id for item in disputes}
    return [item for item in session.texts.put_aside() if item.id not in disputed][:count]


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
    once = Repeats().once

    @api.get("/status")
    def status() -> Json:
        return as_status(session)

    # ---- Asking and answering. A change names its text, and the answers to it that were `seen`.

    @api.get("/next/<any(label, audit):queue>")
    def next_question(queue: str) -> Json:
        """An audited text whose labels disagree waits in Review."""
        if queue == "label":
            batch = session.answers.next_batch()
        else:
            batch = [item for item in session.audit.batch() if not item.votes]
        return dict(question=as_question(session, batch[0], in_list=False) if batch else None)

    @api.get("/question/<id_>")
    def question(id_: str) -> Json:
        return dict(
            question=as_question(session, session.texts.item(id_), in_list="queue" not in request.args)
        )

    @api.post("/answer")
    @api.post("/answer/<any(label, audit):queue>")
    @once
    def answer(queue: str = "") -> Json:
        """With a queue, the reply brings its next question too."""
        label, seen = sent("label", str | None), sent("seen", dict, of=str | None)
        if label and class_name(now := session.answers.class_for(label)) not in class_names(
            [label, printable(label)]
        ):
            raise UserError(f"{label!r} was renamed {now!r}: choose that class, or another name")
        item = session.answers.give(sent("id", str), label, seen, offered=bool(queue))
        return dict(saved=entry(item)) | (next_question(queue) if queue else {})

    @api.post("/undo")
    @once
    def undo() -> Json:
        return entry(session.answers.undo(sent("id", str), sent("seen", dict, of=str | None)))

    @api.post("/audit")
    @once
    def draw_audit() -> Json:
        session.audit.draw(counting("size", sent("size", int)))
        return {}

    @api.post("/rename")
    @once
    def rename() -> Json:
        """Classes merge only if `merging` names them. Otherwise the reply does."""
        old, new = sent("old", list, of=str), class_spelling(sent("new", str))
        require(old != [new], "that is its name already")
        merging = [
            name for name in session.answers.classes() if name in old or class_name(name) == class_name(new)
        ]
        if len(merging) > 1 and merging != sent("merging", list):
            return dict(merging=merging)
        return session.answers.rename(old, new)._asdict()

    # ---- Lists

    @api.get("/<any(search, answers, given, disputes, aside, doubts):name>")
    def listing(name: str) -> Json:
        count, words = counting("count", request.args["count"]), request.args.get("words", "")
        if name == "doubts":
            doubts = session.results.doubts(count + 1)
            entries = [entry(session.texts.item(doubt.id)) | dict(rival=doubt.rival) for doubt in doubts]
        else:
            items = listed(session, name, words, request.args.get("label", ""), count + 1)
            entries = [entry(item, words) for item in items]
        return dict(entries=entries[:count], more=len(entries) > count)

    # ---- The report and the downloads. What needs the model waits for a training.

    @api.get("/report")
    def report() -> Json:
        """The terminal's report: for each question, its answer, and then lines and tables."""
        if not session.wanted:  # a screening's report needs no model
            session.learning.train(from_names=False)
        sections = []
        for section in lines.sections(session.results.report(doubts=0), session.status(), on_page=True):
            details = [one._asdict() if isinstance(one, Grid) else one for one in section.details if one]
            sections.append(section._asdict() | dict(details=details))
        return dict(sections=sections)

    @api.get("/<any(labelled, predicted, included):name>.<any(xlsx, csv, jsonl, ris):ending>")
    def download(name: str, ending: str) -> Response:
        if name == "predicted":
            session.learning.train()
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"{name}.{ending}")
            session.results.export(file, included=name == "included", predictions=name == "predicted")
            return send_file(io.BytesIO(file.read_bytes()), as_attachment=True, download_name=file.name)

    @api.get("/answers.jsonl")
    def log() -> Response:
        return send_file(
            io.BytesIO(session.results.saved_log()), as_attachment=True, download_name="answers.jsonl"
        )

    return api
