"""When screening may stop, by the test of Callaghan and Müller-Hansen (2020).

It takes the last texts read for a random sample of those that were then unread, and asks how likely so few
finds would be if the target were missed. That errs on the safe side while the likeliest texts come first.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr
from scipy.stats import hypergeom

RECALL = 95  # the target, in percent of the wanted texts
LEVEL = 0.05  # of the test
WINDOWS = 32  # that get the exact probability, which is slow; the binomial's says which are the best


class Stopping(NamedTuple):
    p: float  # of the hypothesis that the target is missed
    more: int  # texts that would have to be read without a find; 0 if screening may stop

    @property
    def may_stop(self) -> bool:
        return self.p < LEVEL


def p_value(hits: Sequence[bool], found: int, unread: int, misses: int = 0) -> float:
    """`hits` says of each text, in the order of asking, whether it was a find. `found` also counts the finds
    that came in another way. `misses` of the `unread` texts are taken to be read next, without a find.
    """
    unread -= misses
    hidden = found * 100 // RECALL + 1 - found  # the fewest unread finds with which the target is missed
    if hidden > unread:
        return 0.0
    # Of the last texts that hold k finds, the longest run says most. It starts after the find before them.
    drawn_K = np.append(np.flatnonzero(np.array(hits[::-1])), len(hits)) + misses
    finds_K = np.arange(len(drawn_K))
    roughly_K = bdtr(finds_K, finds_K + hidden, drawn_K / (drawn_K + unread))
    best = roughly_K.argsort()[:WINDOWS]
    drawn_K, finds_K = drawn_K[best], finds_K[best]
    return float(hypergeom.cdf(finds_K, unread + drawn_K, finds_K + hidden, drawn_K).min())


@lru_cache(1)
def stopping(hits: tuple[bool, ...], found: int, unread: int) -> Stopping:
    def would_stop(misses: int) -> bool:
        return p_value(hits, found, unread, misses) < LEVEL

    return Stopping(p_value(hits, found, unread), bisect_left(range(unread + 1), True, key=would_stop))
