"""A simulation's oracle: the corpus's own labels, which --label-noise makes wrong now and then."""

from __future__ import annotations

import torch

from dal import Labels, Oracle, Study, stream
from dal_runs.settings import Settings


def oracle_of(study: Study, s: Settings) -> Oracle:
    """A wrong answer is any other class. It depends on the seed and the row, so all methods meet the same."""
    truth, classes = study.corpus.labels, study.task.classes
    with stream(s.seed, "label noise"):
        wrong_N = torch.rand(len(truth)) < s.label_noise
        shifts = (wrong_N * torch.randint(1, len(classes), wrong_N.shape)).tolist()

    def oracle(rows: list[int]) -> Labels:
        return {row: classes[(classes.index(truth[row]) + shifts[row]) % len(classes)] for row in rows}

    return oracle
