"""How --encoder, --find, --balance and --calibrate change dal's learner and selection."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch

import dal
from dal_label.model import blend, find
from dal_label.model.calibration import ANY_MODEL, SELF_TRAINED, Calibrated, StandIn, calibrated, uncalibrated
from dal_label.model.encoder import Encoder, encoder_for
from dal_label.reading.spelling import class_name, quoted
from dal_runs import models
from dal_runs.data import strings
from dal_runs.selections import Embed
from dal_runs.settings import Settings

SelectionOf = Callable[[Embed], dal.Selection]  # the run's selection, given the vectors that it covers by
ENCODED = 5  # with an encoder, candidates come from this many times --pool-sample texts, encoded at the start


def check(s: Settings) -> None:
    """Refuse what cannot work, before any other work is done."""
    for name in ("encoder", "find"):
        dal.require(
            s.learner == "lstm" or not getattr(s, name), f"--{name} has its own model: leave out --learner"
        )
    dal.require(
        not s.find or s.loop == "retrain", f"--find trains anew each round: leave out --loop {s.loop}"
    )
    if s.encoder:
        encoder_for(s.encoder, s).encode(["a trial"])


def balanced(learner: dal.Learner, lesson: dal.Lesson) -> dal.Model:
    """Repeat the texts of each rare class, until it has about half as many as the average class."""
    sizes_C = lesson.labels_N.bincount()
    least = len(lesson.rows) / int(sizes_C.count_nonzero()) / 2
    places_N = torch.repeat_interleave((least / sizes_C[lesson.labels_N]).long().clamp(min=1))
    rows = [lesson.rows[at] for at in places_N.tolist()]
    return learner(
        lesson._replace(rows=rows, texts=lesson.texts[places_N], labels_N=lesson.labels_N[places_N])
    )


def among_encoded(
    select: dal.Selection,
    encoder: Encoder,
    task: dal.Task,
    s: Settings,
    candidates: dal.Candidates,
    count: int,
) -> list[int]:
    """Encoding is dear, so a large pool is used from its front, and all the wait is in the first round."""
    free = [row for row in task.pool if row not in candidates.last.labels][: ENCODED * s.pool_sample]
    if s.acq != "random":
        encoder.encode(strings(task.texts[free]))
        candidates.rows = dal.shuffled(free, s.seed, candidates.last.number, "sample")[: s.pool_sample]
        candidates.texts = task.texts[candidates.rows]
    return select(candidates, count)


def finding(study: dal.Study, s: Settings) -> dal.Method:
    known = {class_name(study.corpus.labels[row]) for row in study.task.pool} - {""}
    lacks = f"--find {s.find} is no class of the pool: choose among {quoted(sorted(known))}"
    dal.require(class_name(s.find) in known or not known, lacks)
    return find.method(study.task, s)


def encoding(learner: dal.Learner, selection: SelectionOf, study: dal.Study, s: Settings) -> dal.Method:
    task = study.task
    encoder = encoder_for(s.encoder, s)
    sample = strings(task.texts[task.pool[: (ENCODED + 1) * s.pool_sample]])
    reader = blend.Reader.fit(sample, encoder, blend.ENCODER_SHARE, s)
    select = selection(lambda rows: encoder.encode(strings(task.texts[rows])))
    learner = partial(blend.with_encoder, learner, reader, StandIn(study), s)
    return learner, partial(among_encoded, select, encoder, task, s)


def adapt(learner: dal.Learner, selection: SelectionOf, study: dal.Study, s: Settings) -> dal.Method:
    """The models of --find and --encoder are calibrated by the way that they are fitted."""
    check(s)
    if s.find:
        return finding(study, s)
    if s.balance:
        learner = partial(balanced, learner)
    if s.encoder:
        return encoding(learner, selection, study, s)
    select = selection(study.embed)
    if s.calibrate:
        trust = SELF_TRAINED if s.has_linear_path else ANY_MODEL
        return partial(calibrated, learner, StandIn(study), trust), partial(uncalibrated, select)
    return learner, select


def restore(stored: dal.Values, s: Settings) -> dal.Model:
    """The model whose `state` this is."""
    model = blend.Blend.restore(stored, s) if "blend" in stored else models.restore(stored, s)
    return Calibrated(model, stored["calibration"]) if "calibration" in stored else model
