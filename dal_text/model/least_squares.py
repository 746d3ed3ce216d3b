"""The model of --find: linear ridge regression of each class against the others.

Axes are named as in dal.py, with M for the labelled texts and K for the features.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from dal_text.model.features import Points

NEVER = -30.0  # the logit of a class without labels


class Loss(NamedTuple):
    penalty: float  # on the squared weights, beside squared errors that count 1 on average
    ratio: float  # how much more a class's texts count, all together, than the others


def fit(points: Points, labels_M: np.ndarray, wanted_C: list[bool], loss: Loss) -> tuple[Tensor, Tensor]:
    """Weights and biases. Of two classes, only the wanted needs a regression: the other's logit is 0."""
    met = sorted(np.unique(labels_M).tolist(), key=wanted_C.__getitem__)
    weight_KC = np.zeros((points.sparse_NF.shape[1] + points.dense_ND.shape[1], len(wanted_C)), np.float32)
    bias_C = np.full(len(wanted_C), NEVER, np.float32)
    bias_C[met] = 0
    for c in met if len(met) > 2 else met[1:]:
        weight_KC[:, c], bias_C[c] = log_odds(points, labels_M == c, loss)
    return torch.from_numpy(weight_KC), torch.from_numpy(bias_C)


def log_odds(points: Points, member_M: np.ndarray, loss: Loss) -> tuple[np.ndarray, float]:
    """Weights and a bias that give log odds, as if the class were half of all texts.

    The dual problem is solved by conjugate gradients, which need a few passes over the labelled texts.
    """
    side_M = np.where(member_M, member_M.sum(), (~member_M).sum())
    noise_M = loss.penalty * side_M * (loss.ratio + 1) / np.where(member_M, loss.ratio, 1) / len(member_M)
    targets_M = np.where(member_M, 1.0, -1.0)

    def gram_times(dual_M: np.ndarray) -> np.ndarray:
        return points.times(points.sum(dual_M)).numpy() + dual_M.sum() + noise_M * dual_M

    shape = len(points), len(points)
    jacobi = LinearOperator(shape, lambda residual_M: residual_M / (1 + noise_M), dtype=float)
    dual_M, _ = cg(LinearOperator(shape, gram_times, dtype=float), targets_M, rtol=0.01, M=jacobi)
    # A text is scored without its own pull, but less so if few texts share its side.
    scores_M = targets_M - noise_M * dual_M - dual_M.sum() - dual_M * (1 - 1 / side_M)
    slope, middle = discriminant(scores_M[member_M], scores_M[~member_M])
    return slope * points.sum(dual_M).numpy(), -slope * middle


def discriminant(members: np.ndarray, others: np.ndarray) -> tuple[float, float]:
    """The slope and the zero of the log odds, for normal scores of one variance. Few labels flatten it."""
    gap = max(members.mean() - others.mean(), 1e-3)
    variance = (members.var() + others.var()) / 2 + gap**2 / min(len(members), len(others))
    return gap / variance, (members.mean() + others.mean()) / 2
