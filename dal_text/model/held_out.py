"""Cross-validates the teacher. That gives each of its parts a say, and serves calibration and doubts.

Axes are named as in dal.py, with M for the held-out texts and E for the parts.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_text.model.features import pool_without_glove

FOLDS = 5
USUAL_SAYS = 0.5, 0.6, 0.55  # of the terms, and of an encoder's two parts, before any label is held out
Parts = Callable[[dal.Lesson], list[dal.Linear]]


class Judged(NamedTuple):
    teacher: dal.Teacher
    labels_M: Tensor  # of the texts that were held out, each once
    held_out_MC: Tensor  # their logits, had their fold been unlabelled
    met_M: Tensor  # 1 if a text's class has another text or a name. If not, no model could have told it


def subset(lesson: dal.Lesson, places: Tensor) -> dal.Lesson:
    rows = [lesson.rows[at] for at in places.tolist()]
    return lesson._replace(rows=rows, texts=lesson.texts[places], labels_N=lesson.labels_N[places])


def folds(lesson: dal.Lesson, pool: set[int]) -> Tensor:
    """Each text's fold. The classes are dealt out evenly, and a text that is repeated stays in one.

    A class's name is no text of the pool. It has the fold -1, and is never held out.
    """
    by_class = sorted(set(zip(lesson.labels_N.tolist(), lesson.rows, strict=True)))
    fold_of = {row: at % FOLDS for at, row in enumerate(row for _, row in by_class if row in pool)}
    return torch.tensor([fold_of.get(row, -1) for row in lesson.rows])


def says(held_out_MEC: Tensor, labels_M: Tensor, counts_M: Tensor, usual_E: Tensor) -> Tensor:
    """The factors of E parts' logits under which the labels are likeliest. Their prior is log-normal."""
    log_E = torch.zeros_like(usual_E, requires_grad=True)

    def loss() -> Tensor:
        log_E.grad = None
        losses_M = F.cross_entropy((usual_E * log_E.exp()) @ held_out_MEC, labels_M, reduction="none")
        value = (losses_M @ counts_M + log_E.square().sum() / 2) / (1 + counts_M.sum())
        value.backward()
        return value

    torch.optim.LBFGS([log_E], max_iter=30, tolerance_change=1e-6, line_search_fn="strong_wolfe").step(loss)
    return usual_E * log_E.detach().exp()


def judged(fit: Parts, task: dal.Task, lesson: dal.Lesson) -> Judged:
    """Fit the parts on all labels, and again without each fold.

    The first part is on the terms. Alone it stays as it is; with an encoder's two, each gets its say.
    """
    fold_N = folds(lesson, set(task.pool))
    held_out = [fold for fold in fold_N.unique().tolist() if fold >= 0 and (fold_N != fold).any()]

    def job(fold: int | None) -> list[dal.Linear] | Tensor:
        if fold is None:
            return fit(lesson)
        parts = fit(subset(lesson, (fold_N != fold).nonzero()[:, 0]))
        return torch.stack([part.logits(lesson.texts[fold_N == fold])[0] for part in parts], 1)

    parts, *logits = dal.parallel_map(job, [None, *held_out])
    held_out_NEC = torch.zeros(len(fold_N), len(parts), len(lesson.classes))
    for fold, logits_NEC in zip(held_out, logits, strict=True):
        held_out_NEC[fold_N == fold] = logits_NEC
    once = torch.tensor(list({row: at for at, row in enumerate(lesson.rows)}.values()))
    texts_C = lesson.labels_N[once].bincount()
    once = once[fold_N[once] >= 0]
    labels_M, held_out_MEC = lesson.labels_N[once], held_out_NEC[once]
    met_M = (texts_C[labels_M] > 1).float()
    if len(parts) == 1:
        return Judged(dal.Teacher(parts), labels_M, held_out_MEC[:, 0], met_M)
    say_E = says(held_out_MEC, labels_M, met_M, torch.tensor(USUAL_SAYS))
    on_terms, fitted, centres = map(dal.Linear.times, parts, say_E.tolist())
    weight_DC = fitted.weight_FC + centres.weight_FC
    on_vectors = dal.Linear(fitted.block, weight_DC, fitted.bias_C + centres.bias_C)
    return Judged(dal.Teacher([on_terms, on_vectors]), labels_M, say_E @ held_out_MEC, met_M)


@dal.one_core_each()
def cross_validated(texts: list[str], labels_N: Tensor, classes: list[str]) -> Tensor:
    """Probabilities [N, C], each from a teacher that lacks that text's label."""
    pool = pool_without_glove(texts)
    lesson = dal.Lesson(0, pool.task.pool, pool.task.texts, labels_N, classes, None)
    _, _, held_out_NC, met_N = judged(lambda part: [dal.self_trained(pool, part)], pool.task, lesson)
    return (says(held_out_NC[:, None], labels_N, met_N, torch.ones(1)) * held_out_NC).softmax(-1)
