"""How far the labelling has come, and whether to label more."""

from typing import NamedTuple

from dal_label.stopping import Stopping, stopping
from dal_label.store import folder
from dal_label.store.job import Job
from dal_label.training import Settling
from dal_text.files.contents import Counts


class Screening(NamedTuple):
    """The search for one class, under --find. Each text is included, excluded, aside or unread."""

    wanted: str
    hits: list[bool]  # whether each decided text was a find: the file's labels, then in the order of asking
    aside: int
    unread: int
    stopping: Stopping  # as it would be if none of the texts that are aside were wanted
    due: list[str]  # the keys of the texts that alone stand in the way of stopping
    undecided: list[str]  # the classes that put a text aside
    read: Counts | None  # records and duplicates; None until a folder of dal 0.3 is labelled in again

    @property
    def may_stop(self) -> bool:
        return not (self.stopping.more or self.aside)


def put_aside(job: Job) -> list[str]:
    """The skipped texts. In a screening, also the undecided, the disputed, and a sheet's blank rows."""
    if not job.wanted:
        return [key for key, label in job.known.items() if not label and key not in job.disputed]
    decided = job.decided()
    offered = job.present(id_ for id_, (wanted, _) in job.log.offered.items() if wanted == job.wanted)
    while offered and offered[-1] not in job.known:  # these have not been reached yet
        offered.pop()
    return [key for key in dict.fromkeys([*job.known, *offered]) if key not in decided]


def tested(job: Job, decided: dict[str, str], unread: int, since: int) -> Stopping:
    """The test, on the answers in the offered order `since` the last of the `unread` texts joined the pool.

    Texts that joined later still are no sample of those.
    """
    log = job.log
    pools = {}
    for id_, (wanted, pool) in list(log.offered.items())[since:]:
        if wanted == job.wanted and log.arrived.get(id_, 0) <= since and job.by_id.get(id_) in decided:
            pools[job.by_id[id_]] = pool
    hits = [decided[key] == job.wanted for key in pools]
    return stopping(hits, list(decided.values()).count(job.wanted), unread, list(pools.values()))


def screening(job: Job) -> Screening:
    decided, aside = job.decided(), put_aside(job)
    unread = len(job.keys) - len(decided) - len(aside)
    joined = ((job.by_id.get(id_, ""), moment) for id_, moment in job.log.arrived.items())
    met = {*decided, *aside}
    arrivals = {key: moment for key, moment in joined if key in job.rows and key not in met}
    latest = max(arrivals.values(), default=0)
    test = tested(job, decided, unread, latest)
    due = [] if test.more else aside
    new = [key for key, moment in arrivals.items() if moment == latest]
    before = max(set(arrivals.values()) - {latest}, default=0)
    if 0 < len(new) < test.more and not tested(job, decided, unread - len(new), before).more:
        test, due = Stopping(test.p, len(new)), new  # reading just those is quicker than a new run
    asked = dict.fromkeys(job.present(job.log.asked))
    order = [key for key in decided if key not in asked] + [key for key in asked if key in decided]
    hits = [decided[key] == job.wanted for key in order]
    read = folder.counts_of(job.log)
    return Screening(job.wanted, hits, len(aside), unread, test, due, job.undecided_classes(), read)


class Status(NamedTuple):
    """`texts` is the sum of `labelled`, `skipped`, `disputes`, `left` and `audit_left`."""

    version: int  # grows with each change of the answers
    texts: int  # distinct ones
    labels: dict[str, int]  # for each class: from the file, the answers and the audit
    taught: int  # of those, the labels that a model learns from
    trainable: bool
    skipped: int
    disputes: int
    left: int  # that a batch can still ask about
    audit_size: int
    audit_labelled: int
    audit_left: int
    settling: Settling | None
    changes: list[tuple[int, float]]  # each counted round's labels, and its share of changed predictions
    screening: Screening | None  # under --find
    training: bool  # in the background
    failure: str  # why the last training in the background failed, if it did
    file_changed: bool  # since it was read
    lost: str  # why nothing more can be saved, if the log has gone

    @property
    def labelled(self) -> int:
        return sum(self.labels.values())

    @property
    def label_more(self) -> bool:
        """True until the predictions have settled or, under --find, screening may stop."""
        if self.screening:
            return not self.screening.may_stop
        return self.left > 0 and not (self.settling and self.settling.settled)
