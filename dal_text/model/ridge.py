"""Kernel ridge regression on classes. One inversion also gives what it would predict for each labelled text
without that text's label, which is how dal weighs models, calibrates them and doubts labels.

Axes are named as in dal.py, with M for the labelled texts and E for the models that are weighed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

import dal

BLOCK = 4000  # the most labels in one inversion, whose time is cubic. More are dealt to several regressions
CHUNK = 256  # labelled texts that are made dense at a time


@dataclass(frozen=True)
class Points:
    """Texts as vectors of about length 1, each with a sparse and a dense part."""

    sparse_NV: scipy.sparse.csr_matrix
    dense_ND: Tensor

    def __len__(self) -> int:
        return len(self.dense_ND)

    def __getitem__(self, rows: Tensor) -> Points:
        return Points(self.sparse_NV[rows.numpy()], self.dense_ND[rows])

    def sparse_similarity(self, others: Points) -> Tensor:
        """[N, M]. Sparse times dense is several times faster than sparse times sparse."""
        used_U = np.unique(others.sparse_NV.indices)
        left_NU = self.sparse_NV[:, used_U]
        right_MU = others.sparse_NV[:, used_U]
        parts = [left_NU @ right_MU[at : at + CHUNK].T.toarray("C") for at in range(0, len(others), CHUNK)]
        return torch.from_numpy(np.hstack(parts))

    def similarity(self, others: Points) -> Tensor:
        return self.sparse_similarity(others).addmm_(self.dense_ND, others.dense_ND.T)

    def times(self, weight_FC: Tensor) -> Tensor:
        """[N, C], or [N] for a vector. Of the F weights, those of the sparse part come first."""
        weight_VC, weight_DC = weight_FC.tensor_split([self.sparse_NV.shape[1]])
        return torch.from_numpy(self.sparse_NV @ weight_VC.numpy()) + self.dense_ND @ weight_DC

    def sum(self, factors_N: np.ndarray) -> Tensor:
        """[F], with each point times its factor."""
        factors_N = factors_N.astype(np.float32)
        parts = factors_N @ self.sparse_NV, factors_N @ self.dense_ND.numpy()
        return torch.from_numpy(np.concatenate(parts))


def kernel(similar_NM: Tensor, sharpness: float) -> Tensor:
    """The Gaussian kernel, written for vectors of length 1. It overwrites its argument."""
    return similar_NM.sub_(1).mul_(sharpness).exp_()


@dataclass(frozen=True)
class Ridge:
    labelled: Points
    weight_MC: Tensor
    sharpness: float

    def scores(self, points: Points) -> Tensor:
        """[N, C], with nothing dropped."""
        return self.masked_scores(points, torch.ones(1, points.dense_ND.shape[1]))[0]

    def masked_scores(self, points: Points, masks_TD: Tensor) -> Tensor:
        """[T, N, C], with the dense part of the points under each mask."""
        scores_TNC = torch.empty(len(masks_TD), len(points), self.weight_MC.shape[1])
        for rows in torch.arange(len(points)).split(2**22 // len(self.labelled) + 1):
            part = points[rows]
            sparse_NM = part.sparse_similarity(self.labelled)
            for t, mask_D in enumerate(masks_TD):
                similar_NM = sparse_NM.addmm(part.dense_ND * mask_D, self.labelled.dense_ND.T)
                scores_TNC[t, rows] = kernel(similar_NM, self.sharpness) @ self.weight_MC
        return scores_TNC

    def state(self) -> dal.Values:
        sparse_MV = self.labelled.sparse_NV
        parts = list(map(torch.tensor, [sparse_MV.data, sparse_MV.indices, sparse_MV.indptr]))
        labelled = dict(sparse=parts, shape=sparse_MV.shape, dense=self.labelled.dense_ND)
        return dict(labelled=labelled, ridge=(self.weight_MC, self.sharpness))

    @staticmethod
    def restore(stored: dal.Values) -> Ridge:
        labelled = stored["labelled"]
        sparse_MV = scipy.sparse.csr_matrix(tuple(map(Tensor.numpy, labelled["sparse"])), labelled["shape"])
        return Ridge(Points(sparse_MV, labelled["dense"]), *stored["ridge"])


def fit(
    points: Points, labels_M: Tensor, classes: int, sharpness: float, noise: float | Tensor
) -> tuple[Ridge, Tensor]:
    """The regression, and each text's held-out scores [M, C]. A label with more `noise` counts less."""
    targets_MC = F.one_hot(labels_M, classes) - 1 / classes
    noise_M = torch.zeros(len(points)) + noise
    weight_MC = torch.empty_like(targets_MC)
    held_out_MC = torch.empty_like(targets_MC)
    blocks = math.ceil(len(points) / BLOCK)
    by_class_M = labels_M.argsort(stable=True)
    for block in dal.progress(range(blocks), "ridge"):
        rows = by_class_M[block::blocks]
        gram_MM = kernel(points[rows].similarity(points[rows]), sharpness) + noise_M[rows].diag()
        inverse_MM = torch.cholesky_inverse(torch.linalg.cholesky(gram_MM))
        solved_MC = inverse_MM @ targets_MC[rows]
        weight_MC[rows] = solved_MC / blocks
        held_out_MC[rows] = targets_MC[rows] - solved_MC / inverse_MM.diag()[:, None]
    return Ridge(points, weight_MC, sharpness), held_out_MC


def factors(
    held_out: Sequence[Tensor], labels_M: Tensor, usual: Sequence[float], counts_M: Tensor | None = None
) -> list[float]:
    """The factor for each model's scores that makes their sum the likeliest logits for the labels.

    Few labels leave the factors near `usual`. `counts_M` says how much each label counts.
    """
    scores_MCE = torch.stack(list(held_out), -1)
    counts_M = torch.ones(len(labels_M)) if counts_M is None else counts_M
    counts_M = counts_M * (labels_M.bincount()[labels_M] > 1)  # no model can tell an unseen class
    usual_E = torch.tensor(usual).log()
    log_E = usual_E.clone().requires_grad_()
    lbfgs = torch.optim.LBFGS([log_E], max_iter=20, tolerance_change=1e-5, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        lbfgs.zero_grad()
        losses_M = F.cross_entropy(scores_MCE @ log_E.exp(), labels_M, reduction="none")
        value = (losses_M @ counts_M + (log_E - usual_E).square().sum() / 2) / (1 + counts_M.sum())
        value.backward()
        return value

    lbfgs.step(loss)
    return log_E.detach().exp().tolist()
