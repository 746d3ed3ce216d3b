"""How many texts each class has: the labels, plus the predictions as the audit corrects them.

The intervals are prediction-powered inference (Angelopoulos et al. 2023), stratified by the predicted class.
Its usual normal interval has no width after a flawless audit, and is too narrow for a small class. So the
mistakes for and against a class each get an exact interval, and the two are joined as a root sum of squares.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from scipy.stats import hypergeom

TAIL = 0.025  # on each side of a 95% interval


class ClassCount(NamedTuple):
    name: str
    labelled: int  # by the person, with the file's labels and the audit's
    predicted: int  # among the texts that have no label
    estimate: int  # of all its texts; without an audit, the sum of those two
    interval: tuple[int, int] | None  # at 95%; None without an audit


class Mistakes(NamedTuple):
    """How many of a group of unlabelled texts are predicted wrongly."""

    low: int
    expected: float
    high: int


@lru_cache(2**16)
def mistakes(wrong: int, audited: int, unlabelled: int) -> Mistakes:
    """The numbers under which an audit with this many `wrong` is in neither tail of the hypergeometric."""
    if not audited:
        return Mistakes(0, 0, unlabelled)
    group = audited + unlabelled

    def is_enough(more: int) -> bool:
        return bool(hypergeom.sf(wrong - 1, group, wrong + more, audited) > TAIL)

    def is_too_many(more: int) -> bool:
        return bool(hypergeom.cdf(wrong, group, wrong + more, audited) <= TAIL)

    possible = range(unlabelled + 1)
    low = bisect_left(possible, True, key=is_enough)
    high = bisect_left(possible, True, key=is_too_many) - 1
    return Mistakes(low, unlabelled * wrong / audited, high)


def interval(predicted: int, missed: Mistakes, false: Mistakes) -> tuple[int, int]:
    """For the unlabelled texts of a class: those predicted, plus those `missed`, less the `false` ones."""
    centre = predicted + missed.expected - false.expected
    below = math.hypot(missed.expected - missed.low, false.high - false.expected)
    above = math.hypot(missed.high - missed.expected, false.expected - false.low)
    return math.floor(centre - below), math.ceil(centre + above)


def corrected(predicted: list[int], intervals: list[tuple[int, int]]) -> list[int]:
    """Move each count only as far as its interval demands, as an audit's noise often exceeds a model's bias.

    The total is kept: what is gained or lost is shared out by the room that the intervals leave.
    """
    sizes = [min(max(count, low), high) for count, (low, high) in zip(predicted, intervals, strict=True)]
    excess = sum(sizes) - sum(predicted)
    rooms = [n - low if excess > 0 else high - n for n, (low, high) in zip(sizes, intervals, strict=True)]
    shared = [size - excess * room / max(sum(rooms), 1) for size, room in zip(sizes, rooms, strict=True)]
    ends = [round(end) for end in accumulate(shared, initial=0.0)]
    return [end - start for start, end in pairwise(ends)]


def class_counts(
    labels: list[str], predictions: list[str], audit: list[tuple[str, str]], later_labels: Iterable[str] = ()
) -> list[ClassCount]:
    """The largest class first.

    `labels` are all that the person gave, and `predictions` those of the other texts. `audit` has the label
    and the prediction of each audited text. `later_labels` were given to chosen texts after the audit was
    drawn: each may have removed a mistake of a kind that the audit still shows.
    """
    labelled, predicted, later = Counter(labels), Counter(predictions), Counter(later_labels)
    true = Counter(label for label, _ in audit)
    guessed = Counter(guess for _, guess in audit)
    right = Counter(label for label, guess in audit if label == guess)
    names = sorted({*labelled, *predicted, *true, *guessed})
    unlabelled = predicted.total()
    intervals = []
    for name in names:
        missed = mistakes(true[name] - right[name], len(audit) - guessed[name], unlabelled - predicted[name])
        false = mistakes(guessed[name] - right[name], guessed[name], predicted[name])
        missed = missed._replace(low=max(0, missed.low - later[name]))
        false = false._replace(low=max(0, false.low - (later.total() - later[name])))
        low, high = interval(predicted[name], missed, false)
        intervals.append((max(0, low), min(unlabelled, high)))
    estimates = corrected([predicted[name] for name in names], intervals)
    counts = []
    for name, estimate, (low, high) in zip(names, estimates, intervals, strict=True):
        ends = (labelled[name] + low, labelled[name] + high) if audit else None
        counts.append(ClassCount(name, labelled[name], predicted[name], labelled[name] + estimate, ends))
    return sorted(counts, key=lambda one: -one.estimate)
