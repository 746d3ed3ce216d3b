"""What the page asks of a session. Each route makes a call or two, and gives the result as JSON."""

from __future__ import annotations

import io
import tempfile
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request, send_file

from dal_label.messages import Listener, Notice
from dal_label.session import Session
from dal_label.ui import lines, menu
from dal_label.ui.web import views
from dal_label.ui.web.views import Json

PAGE = 50  # texts in a list, before the person asks for more


class Board:
    """A listener that keeps for the page what it passes on to another."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self.work = ""
        self.notices: list[str] = []

    def __call__(self, notice: Notice) -> None:
        if notice.kind == "work":
            self.work = notice.text
        elif notice.text not in self.notices:
            self.notices.append(notice.text)
        self._listener(notice)


def sent(name: str, kind: Any) -> Any:
    """A field of the request's JSON object."""
    body = request.get_json()
    if not isinstance(body, dict) or name not in body or not isinstance(body[name], kind):
        abort(400, f"`{name}` is missing or of the wrong type")
    return body[name]


def sent_names(name: str) -> list[str]:
    return [str(one) for one in sent(name, list)]


def routes(session: Session, board: Board) -> Blueprint:
    api = Blueprint("api", __name__)

    @api.get("/status")
    def status() -> Json:
        return views.status(session) | dict(work=board.work, notices=board.notices)

    @api.get("/advice")
    def advice() -> Json:
        """Apart from the status, as the test for stopping takes a while."""
        return dict(advice=lines.advice(session.status()))

    # ---- Asking and answering

    @api.get("/next/<any(label, audit):queue>")
    def next_question(queue: str) -> Json:
        batch = session.audit_batch() if queue == "audit" else session.next_batch()
        return dict(question=views.question(session, batch[0]) if batch else None, left=len(batch))

    @api.get("/question/<id_>")
    def question(id_: str) -> Json:
        return views.question(session, session.item(id_))

    @api.post("/answer")
    @api.post("/answer/<any(label, audit):queue>")
    def answer(queue: str = "") -> Json:
        """With a queue, the reply brings its next question too."""
        seen = {str(place): label and str(label) for place, label in sent("seen", dict).items()}
        item = session.answer(sent("id", str), sent("label", str | None), seen, queue == "label")
        return dict(saved=views.entry(item)) | (next_question(queue) if queue else {})

    @api.post("/undo")
    def undo() -> Json:
        last = session.last_answer(sent("audit", bool))
        item = last and session.undo(last.id, last.votes)
        return dict(undone=item and views.entry(item), restored=item and item.is_answered)

    @api.post("/audit")
    def draw_audit() -> Json:
        session.draw_audit(sent("size", int))
        return {}

    # ---- Classes

    @api.post("/matches")
    def matches() -> Json:
        """The classes that typing finds, in the order of `ranked`; or else the nearest; and the new one."""
        classes = session.classes()
        order = [name for name in dict.fromkeys(sent_names("ranked") + classes) if name in classes]
        name = session.class_for(sent("typed", str))
        found = menu.matches(name, order)
        nearest = [] if found else menu.perhaps_meant(name, order)
        return dict(found=found, nearest=nearest, new=None if name in classes else name)

    @api.post("/rename")
    def rename() -> Json:
        return session.rename(sent_names("old"), sent("new", str))._asdict()

    # ---- Lists

    def count() -> int:
        return max(request.args.get("count", PAGE, type=int), 1)

    @api.get("/search")
    def search() -> Json:
        words = request.args["words"]
        return views.listing(session.search(words, count() + 1), count(), words)

    @api.get("/answers")
    def answers() -> Json:
        return views.listing(session.answered(0, count() + 1), count())

    @api.get("/disputes")
    def disputes() -> Json:
        return views.listing(session.disputes(), count())

    # ---- The model. These are slow, and wait for a training.

    @api.get("/doubts")
    def doubts() -> Json:
        return dict(entries=[views.doubted(session, doubt) for doubt in session.doubts()], more=False)

    @api.get("/report")
    def report() -> Json:
        session.train()
        return dict(blocks=views.report(session))

    @api.get("/<any(labelled, included):name>.<any(csv, xlsx, ris):ending>")
    def download(name: str, ending: str) -> Response:
        session.train()
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"{name}.{ending}")
            session.export(file, included=name == "included")
            return send_file(io.BytesIO(file.read_bytes()), as_attachment=True, download_name=file.name)

    return api
