"""dal_label.find, as in dal 0.3. The commands use the test of dal_label.stopping instead."""

import math
from collections.abc import Sequence

__all__ = ["dried_up", "status"]


def recent(hits: Sequence[bool]) -> Sequence[bool]:
    return hits[-max(100, math.ceil(len(hits) / 4)) :]


def dried_up(hits: Sequence[bool], left: int) -> bool:
    """Whether the last quarter of the answers, and at least the last 100, hold at most 2% of the finds.

    `hits` says of each answer, in the order of asking, whether it was a find. `left` texts are unlabelled.
    """
    return not left or (any(hits) and sum(recent(hits)) <= 0.02 * sum(hits))


def status(name: str, hits: Sequence[bool], left: int) -> str:
    line = f"Found {sum(hits):,} of {name!r} in {len(hits):,} texts"
    if len(recent(hits)) < len(hits):
        line += f", {sum(recent(hits)):,} of them in the last {len(recent(hits)):,}"
    line += f"; {left:,} texts are left."
    return line + " The finds have dried up." if dried_up(hits, left) else line
