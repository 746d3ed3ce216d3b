"""How far the labelling has come, and whether to label more."""

from typing import NamedTuple

from dal_label.stopping import Stopping, stopping
from dal_label.store import folder
from dal_label.store.job import Job
from dal_label.training import Settling
from dal_text.files.contents import Counts
from dal_text.files.spelling import quoted


class Screening(NamedTuple):
    """The search for one class, under --find. A text is included, excluded, unread or aside (undecided)."""

    wanted: str
    hits: list[bool]  # whether each decided text was a find: the file's labels, then in the order of asking
    aside: int
    unread: int
    stopping: Stopping  # as it would be if none of the texts that are aside were wanted
    due: list[str]  # the keys of the texts to read first, as that leads to the stop soonest
    meanings: str  # which classes exclude a text and which leave it undecided, if that needs saying
    read: Counts | None  # records and duplicates, if the log says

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


def meanings(job: Job) -> str:
    """What a screening's other classes count as. It is empty if there is just one, which excludes."""
    undecided = job.undecided_classes()
    excluding = [name for name in job.classes() if name not in (job.wanted, *undecided)]
    if not job.wanted or (len(excluding) < 2 and not undecided):
        return ""
    counted = f"Counted as excluded: {quoted(excluding) or 'no class'}."
    if not undecided:
        return f"{counted} If one means undecided, rename it to 'maybe: its name'."
    fix = "If one is a reason to exclude, rename it to 'exclude: its name'"
    return f"{counted} Undecided, and asked again before the stop: {quoted(undecided)}. {fix}."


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


def shortest_way(job: Job, decided: dict[str, str], aside: list[str]) -> tuple[Stopping, list[str]]:
    """The test, and the texts that must be read first for it to take the fewest.

    Texts that joined late need a new run. Or they are all read, and then an earlier run goes on.
    """
    unread = len(job.keys) - len(decided) - len(aside)
    joined = ((job.by_id.get(id_, ""), moment) for id_, moment in job.log.arrived.items())
    met = {*decided, *aside}
    arrivals = {key: moment for key, moment in joined if key in job.rows and key not in met}
    latest, *earlier = sorted({0, *arrivals.values()}, reverse=True)
    best, first = tested(job, decided, unread, latest), []
    for since in earlier:
        new = [key for key, moment in arrivals.items() if moment > since]
        if len(new) >= best.more:
            break
        more = len(new) + tested(job, decided, unread - len(new), since).more
        if more < best.more:
            best, first = Stopping(best.p, more), new
    return best, first


def screening(job: Job) -> Screening:
    decided, aside = job.decided(), put_aside(job)
    unread = len(job.keys) - len(decided) - len(aside)
    test, first = shortest_way(job, decided, aside)
    due = first if test.more else aside
    asked = dict.fromkeys(job.present(job.log.asked))
    order = [key for key in decided if key not in asked] + [key for key in asked if key in decided]
    hits = [decided[key] == job.wanted for key in order]
    read = folder.counts_of(job.log)
    return Screening(job.wanted, hits, len(aside), unread, test, due, meanings(job), read)


class Status(NamedTuple):
    """`texts` is the sum of `labelled`, `skipped`, `disputes`, `left` and `audit_left`."""

    version: int  # grows with each change of the answers
    texts: int  # distinct ones
    labels: dict[str, int]  # for each class: from the file, the answers and the audit
    taught: int  # of those, the labels that a model learns from
    trainable: bool  # from labels of two classes, or from the classes' names
    names: int  # of classes, that stand in while fewer than two classes have labels; else 0
    has_model: bool  # at hand, even if it lags behind the answers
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
