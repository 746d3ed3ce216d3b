"""How --encoder, --find, --balance and --calibrate change dal's learner and selection."""

from __future__ import annotations

import dal
from dal_label.labels import class_name

__all__ = ["adapt", "check", "class_name", "restore"]


def check(s: dal.Settings) -> None:
    dal.require(not s.encoder and not s.find, "--encoder and --find are not built yet: leave them out")


def adapt(learner: dal.Learner, score: dal.Score, study: dal.Study, s: dal.Settings) -> dal.Method:
    check(s)
    return learner, dal.selection(score, study.embed, s)


def restore(stored: dal.Values, s: dal.Settings) -> dal.Model:
    return dal.restore(stored, s)
