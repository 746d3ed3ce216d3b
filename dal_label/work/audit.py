"""The audit: a random sample that is never trained on, and is asked in the random order of its drawing."""

import random

from dal import require
from dal_label.work.state import Item, State

AUDIT_SIZE = 100
NO_AUDIT = "a screening has no audit, as its test for stopping needs every paper: use `report`, or --no-find"


class Audit:
    def __init__(self, state: State) -> None:
        self._state, self._job = state, state.job

    def draw(self, size: int | None = None) -> None:
        """Bring the audit up to `size`. By default one that exists stays.

        Texts that wait on a sheet are the hardest, so they can be drawn too.
        """
        with self._state.changing():
            job, log, audited = self._job, self._job.log, self._job.audited()
            require(not job.wanted, NO_AUDIT)
            free = [id_ for key, id_ in job.ids.items() if job.is_open(key)]
            problem = "every text has been asked about: give `report` another labelled file instead"
            require(free or audited, problem)
            count = min((size or len(audited) or AUDIT_SIZE) - len(audited), len(free))
            if count > 0:
                generator = random.Random(f"audit {log.settings.get('seed', 0)} {len(log.audit)}")
                log.add({"audit": generator.sample(free, count), "among": len(job.texts)})

    def batch(self) -> list[Item]:
        """The audit's texts that are unanswered or disputed."""
        with self._state.lock:
            job = self._job
            keys = (key for key in job.audited() if key not in job.known or key in job.disputed)
            return self._state.items(keys)
