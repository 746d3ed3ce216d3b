"""Whether a model's predictions have settled from round to round, which is when --stop ends a run."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from dal import Round, Row, Task

STEADY_KAPPA, STEADY_ROUNDS = 0.9, 3


def kappa(before_N: np.ndarray, after_N: np.ndarray) -> float:
    """Cohen's agreement beyond chance. It is 0 for a model that calls everything one class."""
    by_chance = 1 - sum((before_N == name).mean() * (after_N == name).mean() for name in set(after_N))
    return float(1 - (before_N != after_N).mean() / by_chance) if by_chance > 0 else 0.0


def settling(predictions: Sequence[Sequence[str]]) -> tuple[float | None, bool]:
    """The share of predictions that changed in the last round, and whether the predictions have settled.

    `predictions` holds each round's classes for one fixed sample. They have settled when each of the last
    three rounds agrees with the one before it at a kappa of 0.9 or more.
    """
    changed, steady = None, []
    for before, after in itertools.pairwise(map(np.array, predictions[-STEADY_ROUNDS - 1 :])):
        changed = float((before != after).mean())
        steady.append(kappa(before, after) >= STEADY_KAPPA)
    return changed, len(steady) == STEADY_ROUNDS and all(steady)


class Stability:
    """Follows the classes that a simulation's rounds predict for the first 1,000 texts of the pool."""

    def __init__(self, task: Task, predictions: list[list[str]], stop: bool) -> None:
        self.sample = task.texts[task.pool[:1000]]
        self.predictions = predictions  # of the last few rounds
        self.stop = stop

    def row(self) -> Row:
        changed, settled = settling(self.predictions)
        return dict(changed=changed, settled=settled)

    def has_stopped(self) -> bool:
        return self.stop and self.row()["settled"]

    def ends_after(self, done: Round) -> bool:
        """Add the round's predictions, and say whether the run ends with it."""
        class_N = done.model.predict(self.sample).argmax(-1)
        self.predictions = [*self.predictions[-STEADY_ROUNDS:], [done.classes[c] for c in class_N]]
        return self.has_stopped()
