"""Which texts go on a sheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dal_label.report import Doubt
from dal_label.status import put_aside
from dal_label.store.sheets import Sheets
from dal_label.work.answering import Answering
from dal_label.work.audit import Audit
from dal_label.work.learning import MANY_CLASSES, Learning
from dal_label.work.state import State


class Sheet(NamedTuple):
    path: Path
    texts: int


class SheetWriting:
    def __init__(
        self, state: State, sheets: Sheets, answers: Answering, learning: Learning, audit: Audit
    ) -> None:
        self._state, self._job = state, state.job
        self._sheets, self._answers, self._learning, self._audit = sheets, answers, learning, audit

    def waiting(self) -> Path | None:
        """The sheet to fill in before another is written, if there is one."""
        with self._state.lock:
            return self._sheets.waiting(self._state.due())

    def suggests(self, suggest: bool | None) -> bool:
        """Whether a batch gets the model's guesses. Unless `suggest` says, it does with many classes."""
        return len(self._answers.classes()) >= MANY_CLASSES if suggest is None else suggest

    def write_batch(self, workbook: bool = False, suggest: bool | None = None) -> Sheet | None:
        """Choose a batch among the texts that are on no sheet, and write it, if any text is left.

        Texts that are due in a screening get a review sheet instead.
        """
        with self._learning.using_model() as trainer:
            with self._state.lock:
                if due := self._state.due():
                    return self._write("review", due, workbook)
                asked = self._sheets.asked()
            trainer.choose(without=asked)
            with self._state.lock:
                keys = self._answers.next_keys(without=asked)
                if self._job.wanted and not keys:
                    keys = self._answers.next_keys(without=())
                suggestions = None
                if self.suggests(suggest) and trainer.model:
                    rankings = map(self._learning.likeliest, self._state.items(keys))
                    suggestions = ["".join(names[:1]) for names in rankings]
                return self._write("batch", keys, workbook, suggestions)

    def write_audit(self, workbook: bool = False) -> Sheet | None:
        """Write the audit's open texts that are on no sheet yet, if there are any."""
        with self._state.lock:
            asked = self._sheets.asked("audit")
            keys = [self._state.key(item.id) for item in self._audit.batch()]
            return self._write("audit", [key for key in keys if key not in asked], workbook)

    def write_review(self, doubts: Sequence[Doubt], workbook: bool = False) -> Sheet | None:
        """Write the texts that are disputed, skipped, undecided or doubted, if there are any."""
        with self._state.lock:
            doubted = [self._state.key(doubt.id) for doubt in doubts]
            keys = [*self._job.disputed, *put_aside(self._job), *doubted]
            return self._write("review", list(dict.fromkeys(keys)), workbook)

    def _write(
        self, kind: str, keys: list[str], workbook: bool, suggestions: list[str] | None = None
    ) -> Sheet | None:
        with self._state.changing():
            return Sheet(self._sheets.write(kind, keys, workbook, suggestions), len(keys)) if keys else None
