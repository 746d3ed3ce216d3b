"""Which of the audit's labels make a random sample."""

import itertools

from dal_label.store.answers import TERMINAL
from dal_label.store.job import Job
from dal_label.store.sheets import series

MOST_BLANK = 0.1  # the share of a sheet's rows up to which blank ones are skips; a sheet has no other way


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
