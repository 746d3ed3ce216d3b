"""Looks texts up, and lists them."""

import itertools

from dal_label.rows import Origin
from dal_label.status import put_aside
from dal_label.work.state import Item, State


class Lookup:
    def __init__(self, state: State) -> None:
        self._state, self._job = state, state.job

    def item(self, id_: str) -> Item:
        return self._state.item(id_)

    def origin(self, item: Item) -> Origin:
        """A text's title, line breaks and other columns."""
        return self._state.rows.origin(self._state.key(item.id))

    def search(self, words: str, limit: int = 50) -> list[Item]:
        """The text with this id, or those whose rows hold all of the words, the best first."""
        return self._state.items(self._job.present([words.strip()]) or self._state.rows.search(words, limit))

    def answered(self, limit: int = 50, label: str = "", in_file: bool = False) -> list[Item]:
        """The texts that were answered or skipped, the latest first; or those whose label is the file's.

        With `label`, only those of that class.
        """
        with self._state.lock:
            job = self._job
            keys = job.latest_answers()
            if in_file:
                keys = (key for key in job.contents.texts if job.known.get(key) and not job.turn(key))
            keys = (key for key in keys if not label or job.known[key] == label)
            return self._state.items(itertools.islice(keys, limit))

    def last_answer(self, audit: bool = False) -> Item | None:
        """The latest answer or skip, of the audit or of the labelling."""
        with self._state.lock:
            items = (self._state.items([key])[0] for key in self._job.latest_answers())
            return next((item for item in items if item.audited == audit), None)

    def disputes(self) -> list[Item]:
        """The texts whose labels disagree. An `answer` settles one."""
        return self._state.items(self._job.disputed)

    def put_aside(self) -> list[Item]:
        """The skipped texts and, in a screening, all others that were offered and are not decided."""
        with self._state.lock:
            return self._state.items(put_aside(self._job))
