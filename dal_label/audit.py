"""The audit: a random sample that is never trained on, and is asked in the random order of its drawing."""

import itertools
import random

from dal import require
from dal_label.store.answers import TERMINAL
from dal_label.store.job import Job
from dal_label.store.sheets import series

AUDIT_SIZE = 100
NO_AUDIT = "a screening has no audit, as its test for stopping needs every paper: use `report`, or --no-find"
MOST_BLANK = 0.1  # the share of a sheet's rows up to which blank ones are skips; a sheet has no other way


def draw(job: Job, size: int | None) -> None:
    """Bring the audit up to `size`. By default one that exists stays.

    Texts that wait on a sheet are the hardest, so they can be drawn too.
    """
    require(not job.wanted, NO_AUDIT)
    log, audited = job.log, job.audited()
    free = [id_ for key, id_ in job.ids.items() if job.is_open(key)]
    require(free or audited, "every text has been asked about: give `report` another labelled file instead")
    count = min((size or len(audited) or AUDIT_SIZE) - len(audited), len(free))
    if count > 0:
        generator = random.Random(f"audit {log.settings.get('seed', 0)} {len(log.audit)}")
        log.add({"audit": generator.sample(free, count), "among": len(job.texts)})


def own_sheets(job: Job) -> dict[str, list[str]]:
    """The audit's sheets and their copies, each with its texts."""
    found = {}
    for name, sheet in job.log.sheets.items():
        if series(name)[0] != "batch" and job.log.audit.keys() >= set(sheet["ids"]):
            found[name] = job.present(sheet["ids"])
    return found


def reached(job: Job) -> list[str]:
    """The audit's texts as far as it has come in its order. Only these are a random sample.

    A text that was labelled out of turn, as under Search, counts once the audit has passed its place. To
    leave it out for good would bias the sample too.
    """
    audited, sheets = job.audited(), own_sheets(job)
    passed = set(job.known)
    for keys in sheets.values():
        blank = set(keys) - job.known.keys()
        if len(blank) <= MOST_BLANK * len(keys):
            passed |= blank
    run = list(itertools.takewhile(passed.__contains__, audited))

    def was_picked(key: str) -> bool:
        return key in job.log.picked or job.votes(key).keys().isdisjoint([TERMINAL, *sheets])

    while 0 < len(run) < len(audited) and was_picked(run[-1]):
        run.pop()
    return run
