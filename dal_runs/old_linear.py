"""The linear path of dal 0.3 and earlier, with which the runs that those releases began go on.

It sees single words, learns from the labels alone, is alike in all passes, and has half the say.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal import Lesson, Linear, Task, Terms, Texts, WithLinear, tfidf


def as_model(lstm: dal.TunedLstm, idf_V: Tensor, weight_VC: Tensor, bias_C: Tensor) -> WithLinear:
    """Today's model with no pairs, tails or dropped terms, whose logits are the mean of its two parts'."""
    lstm = replace(lstm, s=replace(lstm.s, tail=0))
    terms = Terms(torch.zeros(0, dtype=torch.long), idf_V)
    return WithLinear(lstm, Linear(terms, weight_VC / 2, bias_C / 2), lstm_factor=0.5, drop=0.0)


def fit(lesson: Lesson, probe: Texts, table_VD: Tensor, idf_V: Tensor) -> tuple[Tensor, Tensor]:
    """Weights [V, C] and a bias [C]. Like `dal.fit_linear`, but with other scales and rounding."""
    size = (tfidf(probe, idf_V) @ table_VD).var(0, correction=0).sum().sqrt()
    table_VD = table_VD / size.clamp(min=1e-3)
    tfidf_NV = tfidf(lesson.texts, idf_V)
    rows, words = tfidf_NV.indices()
    used_U, columns = words.unique(return_inverse=True)
    tfidf_NU = dal.sparse(rows, columns, tfidf_NV.values(), len(tfidf_NV), len(used_U))
    summed_ND = tfidf_NV @ table_VD
    widths = len(used_U), table_VD.shape[1], 1
    weights = [torch.zeros(width, len(lesson.classes), requires_grad=True) for width in widths]
    word_UC, vector_DC, bias_1C = weights
    lbfgs = torch.optim.LBFGS(weights, max_iter=40, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        lbfgs.zero_grad()
        logits_NC = torch.sparse.mm(tfidf_NU, word_UC) + summed_ND @ vector_DC + bias_1C
        penalty = 0.15 * torch.cat(weights).square().sum() / len(logits_NC)
        value = F.cross_entropy(logits_NC, lesson.labels_N) + penalty
        value.backward()
        return value

    lbfgs.step(loss)
    weight_VC = (table_VD @ vector_DC).index_add(0, used_U, word_UC)
    return weight_VC.detach(), bias_1C[0].detach()


@dal.one_core_each()
def train(learner: Callable[[Lesson], Any], task: Task, idf_V: Tensor, lesson: Lesson) -> WithLinear:
    """Fit the linear path, and scale its logits to the variance of the LSTM's on the pool."""
    lstm = learner(lesson._replace(last=lesson.last and lesson.last.lstm))
    probe = task.texts[task.pool[:500]]
    weight_VC, bias_C = fit(lesson, probe, task.table_VD.cpu(), idf_V)
    lstm_variance = float(lstm.forward(lstm.whole(), probe).var(-1).mean())
    linear_variance = float((tfidf(probe, idf_V) @ weight_VC + bias_C).var(-1).mean())
    scale = math.sqrt(lstm_variance / max(linear_variance, 1e-6))
    return as_model(lstm, idf_V, scale * weight_VC, scale * bias_C)


def learner(task: Task, idf_V: Tensor, s: dal.Beyond) -> dal.Learner:
    return partial(train, dal.lstm_learner(task, idf_V, replace(s, linear=False)), task, idf_V)
