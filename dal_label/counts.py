"""How many texts each class has: the labels, plus the predictions as the audit corrects them.

This is prediction-powered inference (Angelopoulos et al. 2023), stratified by the predicted class. Its usual
normal interval has no width after a flawless audit, and is too narrow for a small class. So the mistakes for
and against a class each get an exact interval, and the two are joined as a root sum of squares.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from scipy.stats import hypergeom

TAIL = 0.025  # on each side of a 95% interval
TRUST = 10  # in the estimate, a predicted class starts with this many right audit texts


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


def corrected(predicted: Counter[str], audit: Sequence[tuple[str, str]], names: list[str]) -> list[int]:
    """Deal each predicted class's texts to the classes that the audit found there. The total is kept.

    Without `TRUST`, one mistake would move all the texts of a class that the audit met only once.
    """
    audited = Counter(guess for _, guess in audit)
    sizes = {name: predicted[name] * TRUST / (audited[name] + TRUST) for name in names}
    for label, guess in audit:
        sizes[label] += predicted[guess] / (audited[guess] + TRUST)
    ends = [round(end) for end in accumulate(sizes.values(), initial=0.0)]
    return [end - start for start, end in pairwise(ends)]


def class_counts(
    labels: Iterable[str],
    predictions: Iterable[str],
    audit: Sequence[tuple[str, str]],
    later_labels: Iterable[str] = (),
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
    counts = []
    for name, estimate in zip(names, corrected(predicted, audit, names), strict=True):
        ends = None
        if audit:
            others = unlabelled - predicted[name]
            missed = mistakes(true[name] - right[name], len(audit) - guessed[name], others)
            false = mistakes(guessed[name] - right[name], guessed[name], predicted[name])
            missed = missed._replace(low=max(0, missed.low - later[name]))
            false = false._replace(low=max(0, false.low - (later.total() - later[name])))
            low, high = interval(predicted[name], missed, false)
            low = max(0, min(low, estimate))
            high = min(unlabelled, max(high, estimate))
            ends = labelled[name] + low, labelled[name] + high
        counts.append(ClassCount(name, labelled[name], predicted[name], labelled[name] + estimate, ends))
    return sorted(counts, key=lambda one: -one.estimate)
