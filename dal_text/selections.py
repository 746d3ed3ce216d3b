"""A user's own acquisition, which takes probabilities and perhaps a context."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

import dal
from dal import Candidates, Task, as_float64, require
from dal_text.own_code import all_seeded
from dal_text.settings import Settings
from dal_text.study import strings

Scores = dict[int, float]  # by row, from the latest round that scored it


def own_score(s: Settings, probs_TNC: Tensor) -> Tensor:
    """The scores of the user's acquisition, checked."""
    with all_seeded():
        scores = s.own["acq"](probs_TNC.clone())
    problem = f"{s.acq} must return a number, not NaN, for each of the N texts in probs[T, N, C]"
    scores_N = as_float64(scores, problem).cpu()
    require(scores_N.shape == probs_TNC.shape[1:2] and not scores_N.isnan().any(), problem)
    return scores_N


class AcquisitionContext:
    """The second argument of a user's acquisition. Features are computed only if they are asked for."""

    def __init__(self, task: Task, candidates: Candidates, count: int) -> None:
        known = {row: label for row, label in candidates.last.labels.items() if label is not None}
        self._model = candidates.last.model
        self._candidates = candidates.texts
        self._labelled = task.texts[list(known)]
        self.rows = torch.tensor(candidates.rows)
        self.texts = strings(self._candidates)
        self.labelled_rows = torch.tensor(list(known), dtype=torch.long)
        self.labelled_texts = strings(self._labelled)
        self.labels = list(known.values())
        self.classes = list(candidates.last.classes)
        self.query = count
        self.rng = np.random.default_rng(torch.initial_seed())

    @cached_property
    def features(self) -> Tensor:
        return dal.features(self._model, self._candidates)

    @cached_property
    def labelled_features(self) -> Tensor:
        return dal.features(self._model, self._labelled)


def own_selection(task: Task, s: Settings, scores: Scores, candidates: Candidates, count: int) -> list[int]:
    """The choice of a user's acquisition that takes a context. It returns N scores, or Q row ids."""
    rows = candidates.rows
    count = min(count, len(rows))
    probs_TNC = candidates.probs_TNC.clone()
    with all_seeded():
        result = s.own["acq"](probs_TNC, AcquisitionContext(task, candidates, count))
    problem = f"{s.acq} must return {len(rows)} scores, none NaN, or {count} different ids from context.rows"
    numbers = as_float64(result, problem).cpu()
    require(numbers.ndim == 1 and not numbers.isnan().any(), problem)
    if len(numbers) == count == len(set(numbers.tolist()) & set(rows)):
        return numbers.long().tolist()
    require(len(numbers) == len(rows), f"{problem}; for positions in probs, that is context.rows[positions]")
    scores.update(zip(rows, numbers.tolist(), strict=True))
    return [rows[at] for at in dal.best(numbers, count)]
