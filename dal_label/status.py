"""How far the labelling has come, and whether to label more."""

from __future__ import annotations

from typing import NamedTuple

from dal_label.stopping import Stopping, stopping
from dal_label.store.answers import Job
from dal_label.training import Settling


class Finds(NamedTuple):
    """The search for one class, under --find."""

    wanted: str
    hits: list[bool]  # whether each answer, in the order of asking, was a find
    known: int  # all texts of the class, with the file's and the audit's
    unread: int  # texts without a label, skipped and disputed ones too

    @classmethod
    def of(cls, job: Job, wanted: str) -> Finds:
        hits = [label == wanted for label in job.chosen_labels()]
        labels = list(filter(None, job.known().values()))
        return cls(wanted, hits, labels.count(wanted), len(job.texts) - len(labels))

    def stopping(self) -> Stopping:
        return stopping(tuple(self.hits), self.known, self.unread)


class Status(NamedTuple):
    texts: int  # distinct ones
    left: int  # that can still be asked about
    labels: dict[str, int]  # for each class, those that a model learns from
    disputes: int
    audit_size: int
    audit_labelled: int
    settling: Settling | None
    finds: Finds | None  # under --find
    training: bool  # in the background
    failure: str  # why the last training in the background failed, if it did

    @property
    def labelled(self) -> int:
        return sum(self.labels.values())

    @property
    def trainable(self) -> bool:
        return sum(count > 0 for count in self.labels.values()) > 1

    @property
    def label_more(self) -> bool:
        """True until the predictions have settled or, under --find, screening may stop."""
        if self.finds:
            return not self.finds.stopping().may_stop
        return self.left > 0 and not (self.settling and self.settling.settled)
