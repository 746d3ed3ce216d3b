"""What the page asks of a session. Each route makes a call or two, and gives the result as JSON."""

import io
import re
import tempfile
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request, send_file

from dal import UserError, printable, require
from dal_label.session import Session
from dal_label.ui.web import views
from dal_label.ui.web.views import Json
from dal_text.files.spelling import class_name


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
        return views.status(session)

    # ---- Asking and answering. A change names its text, and the answers to it that were `seen`.

    @api.get("/next/<any(label, audit):queue>")
    def next_question(queue: str) -> Json:
        """An audited text whose labels disagree waits in Review."""
        if queue == "label":
            batch = session.next_batch()
        else:
            batch = [item for item in session.audit_batch() if not item.votes]
        return dict(question=views.question(session, batch[0]) if batch else None)

    @api.get("/question/<id_>")
    def question(id_: str) -> Json:
        return dict(question=views.question(session, session.item(id_)))

    @api.post("/answer")
    @api.post("/answer/<any(label, audit):queue>")
    def answer(queue: str = "") -> Json:
        """With a queue, the reply brings its next question too."""
        label, seen = sent("label", str | None), sent("seen", dict, of=str | None)
        if label and (now := session.class_for(label)) not in (label, class_name(printable(label))):
            raise UserError(f"{label!r} was renamed {now!r}: choose that class, or another name")
        item = session.answer(sent("id", str), label, seen, offered=queue == "label")
        return dict(saved=views.entry(item)) | (next_question(queue) if queue else {})

    @api.post("/undo")
    def undo() -> Json:
        return views.entry(session.undo(sent("id", str), sent("seen", dict, of=str | None)))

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
            entries = [views.doubted(session, doubt) for doubt in session.doubts(count + 1)]
        else:
            entries = [views.entry(item, words) for item in views.listed(session, name, words, count + 1)]
        return dict(entries=entries[:count], more=len(entries) > count)

    # ---- The report and the downloads. What needs the model waits for a training.

    @api.get("/report")
    def report() -> Json:
        if not session.wanted:  # a screening's report needs no model
            session.train()
        return dict(sections=views.report(session))

    @api.get("/<any(labelled, predicted, included):name>.<any(xlsx, csv, jsonl, ris):ending>")
    def download(name: str, ending: str) -> Response:
        if name == "predicted":
            session.train()
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"{name}.{ending}")
            session.export(file, included=name == "included", predictions=name == "predicted")
            return attachment(file.read_bytes())

    @api.get("/answers.jsonl")
    def log() -> Response:
        return attachment(session.saved_log())

    return api


def attachment(content: bytes) -> Response:
    return send_file(io.BytesIO(content), as_attachment=True, download_name=Path(request.path).name)
