"""When screening may stop, by the test of Callaghan and Müller-Hansen (2020).

It takes the last texts read for a random sample of those that were then unread, and asks how likely so few
finds would be if the target were missed. That errs on the safe side while the likeliest texts come first.
"""

from bisect import bisect_left
from collections.abc import Sequence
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


def p_value(
    hits: Sequence[bool], found: int, unread: int, misses: int = 0, pools: Sequence[int] = ()
) -> float:
    """`hits` says of each text, in the order of asking, whether it was a find. `found` also counts the finds
    that came in another way. `misses` of the `unread` texts are taken to be read next, without a find.
    `pools` has the size of the pool that each text was drawn from, if texts also left it in other ways.
    """
    hidden = found * 100 // RECALL + 1 - found  # the fewest unread finds with which the target is missed
    if hidden > unread - misses:
        return 0.0
    last_I = np.arange(len(hits) + 1)  # a run is the last i texts
    finds_I = np.cumsum([0, *hits[::-1]])
    pool_I = np.maximum(unread + last_I, [0, *pools[::-1]] if pools else 0)
    # A run says no less than a shorter one, unless it has another find or the pool has lost other texts.
    ends_I = np.append((np.diff(finds_I) > 0) | (np.diff(pool_I) > 1), True)
    drawn_K, finds_K, pool_K = last_I[ends_I] + misses, finds_I[ends_I], pool_I[ends_I]
    best = bdtr(finds_K, finds_K + hidden, drawn_K / pool_K).argsort()[:WINDOWS]
    more_HK = finds_K[best] + np.arange(1, hidden + 1)[:, None]  # scipy's cdf is slow for a large pool
    log_HK = hypergeom.logpmf(more_HK, pool_K[best], finds_K[best] + hidden, drawn_K[best])
    return max(0.0, 1 - float(np.exp(log_HK).sum(0).max()))


def stopping(hits: Sequence[bool], found: int, unread: int, pools: Sequence[int] = ()) -> Stopping:
    def would_stop(misses: int) -> bool:
        return p_value(hits, found, unread, misses, pools) < LEVEL

    more = bisect_left(range(unread + 1), True, key=would_stop)
    return Stopping(p_value(hits, found, unread, 0, pools), more)
