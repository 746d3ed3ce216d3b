"""Whether a model's predictions have settled from round to round."""

import itertools
from collections.abc import Sequence

import numpy as np

STEADY_KAPPA, STEADY_ROUNDS = 0.9, 3
WATCHED = 1000  # texts in the fixed sample whose predictions are compared from round to round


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
