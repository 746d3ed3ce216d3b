"""Slow work beside the answering."""

from __future__ import annotations

import threading
from collections.abc import Callable


class Background:
    """A thread that runs `work` when asked. Requests during a run lead to one more run."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._wanted = False
        self._running = False
        self._stopped = False
        self._thread = threading.Thread(target=self._serve, name="training", daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        with self._changed:
            return self._wanted or self._running

    def request(self) -> None:
        with self._changed:
            self._wanted = True
            self._changed.notify_all()

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or not self.busy)

    def stop(self) -> None:
        """Let a run end that has begun, and start no other."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        self._thread.join()

    def _serve(self) -> None:
        while self._next_request():
            self._work()

    def _next_request(self) -> bool:
        with self._changed:
            self._running = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._wanted or self._stopped)
            self._wanted = False
            self._running = not self._stopped
            return self._running
