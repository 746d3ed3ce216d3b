"""Serves the page to the person who started it, and to nobody else."""

import gc
import mimetypes
import os
import secrets
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from waitress import wasyncore
from waitress.server import BaseWSGIServer, create_server
from werkzeug.exceptions import HTTPException

from dal import UserError, printable
from dal_label.session import Session
from dal_label.ui.console import say
from dal_label.ui.web.api import routes

ADDRESS = "127.0.0.1"
THREADS = 8  # more than a browser's six connections, so that a slow report holds up no answer
SWITCH_INTERVAL = 0.0005  # seconds. At Python's 0.005, a request waits that long for a training at each step
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def application(session: Session, token: str) -> Flask:
    """Every address starts with the token. A cookie would also go to the other servers on this computer."""
    mimetypes.add_type("text/javascript", ".js")  # Windows's registry may say otherwise
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(TRUSTED_HOSTS=[ADDRESS, "localhost"], MAX_CONTENT_LENGTH=2**20)
    app.register_blueprint(routes(session), url_prefix=f"/{token}/api")

    @app.get(f"/{token}/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.before_request
    def admit() -> None:
        own = f"http://{request.host}"
        if request.headers.get("Origin", own) != own:
            abort(403, "only dal's own page may ask")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "open the link that dal printed when it last started")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(UserError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> Response:
        return Response(printable(str(error)), 409, mimetype="text/plain")

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> Response:
        return Response(error.description, error.code, mimetype="text/plain")

    return app


def listen(session: Session, connections: dict[int, Any]) -> tuple[BaseWSGIServer, str]:
    """A server on a free port, which has yet to `run`, and the page's link."""
    token = secrets.token_urlsafe(24)
    app = application(session, token)
    server = create_server(app, connections, host=ADDRESS, port=0, threads=THREADS)
    assert isinstance(server, BaseWSGIServer)
    return server, f"http://{ADDRESS}:{server.getsockname()[1]}/{token}/"


def open_browser(link: str, file: Path) -> None:
    """Any user can read a program's arguments, so the browser gets a private `file` with the link."""
    file.unlink(missing_ok=True)  # one that was left behind may not be private
    file.touch(0o600, exist_ok=False)
    file.write_text(f'<meta http-equiv="refresh" content="0; url={link}">')
    has_display = sys.platform in ("win32", "darwin") or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")
    if has_display:  # or a text browser would take over the terminal
        threading.Thread(target=webbrowser.open, args=[file.resolve().as_uri()], daemon=True).start()


def serve(session: Session) -> None:
    """Open the page, and serve it until Ctrl+C. Then no connection stays open for it to wait on."""
    connections: dict[int, Any] = {}
    server, link = listen(session, connections)
    file = session.folder / "dal-link.html"
    try:
        say(f"Label at {link}")
        say("Every answer is saved as you give it. Ctrl+C here stops the page.")
        open_browser(link, file)
        sys.setswitchinterval(SWITCH_INTERVAL)
        gc.freeze()  # or each full collection would go through all of torch, for a fifth of a second
        session.learning.train_in_background()
        server.run()
    finally:
        wasyncore.close_all(connections)
        file.unlink(missing_ok=True)
