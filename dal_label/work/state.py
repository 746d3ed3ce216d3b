"""What the parts of a session share: the answers with their lock, the file's rows, and the listener."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dal import require
from dal_label.rows import FileRows
from dal_label.status import Screening, screening
from dal_label.store.answers import Votes
from dal_label.store.job import Job
from dal_text.messages import Listener, listening


class Item(NamedTuple):
    """A text, and what is known of it."""

    id: str
    text: str
    label: str | None  # None if it is unanswered, skipped or disputed
    votes: Votes  # with the file's labels, unless an answer has replaced them
    in_file: bool  # whether the votes are the file's alone
    audited: bool

    @classmethod
    def of(cls, job: Job, key: str, audited: bool) -> Item:
        in_file = bool(job.given(key)) and not job.turn(key)
        return cls(job.ids[key], job.texts[key], job.label(key), job.votes(key), in_file, audited)

    @property
    def is_answered(self) -> bool:
        """Whether it has answers, or a skip, and they agree."""
        return len(set(self.votes.values())) == 1


class State:
    def __init__(self, job: Job, file_rows: FileRows | None, tell: Listener) -> None:
        self.job, self.file_rows, self.tell = job, file_rows, tell
        self.lock = threading.RLock()  # on the answers
        self.closed = False
        self._screened: tuple[int, Screening] | None = None  # with the log's version

    @property
    def rows(self) -> FileRows:
        assert self.file_rows, "only `Session.open` reads the file's rows"
        return self.file_rows

    @property
    def writable(self) -> bool:
        return bool(self.job.log.file) and not self.closed

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.lock, listening(self.tell):
            folder = self.job.log.path.parent
            require(self.writable, f"{folder} is in use, read-only or closed: nothing was saved")
            yield

    def key(self, id_: str) -> str:
        require(id_ in self.job.by_id, f"no text has the id {id_!r:.40}: it may have left the file")
        return self.job.key_of(self.job.by_id[id_])

    def items(self, keys: Iterable[str]) -> list[Item]:
        with self.lock:
            audited = set(self.job.audited())
            return [Item.of(self.job, key, key in audited) for key in keys]

    def item(self, id_: str) -> Item:
        return self.items([self.key(id_)])[0]

    def screening(self) -> Screening | None:
        version = self.job.log.version
        if self.job.wanted and (not self._screened or self._screened[0] != version):
            self._screened = version, screening(self.job)
        return self._screened[1] if self._screened else None

    def due(self) -> list[str]:
        """The keys that a screening must ask about before any other."""
        found = self.screening()
        return found.due if found else []
