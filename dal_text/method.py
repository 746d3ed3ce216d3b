"""Puts a learner and a selection together, from dal.py's parts, the user's own code and `model/`."""

from functools import partial

import torch

import dal
from dal_text import storing
from dal_text.files.spelling import class_name, quoted
from dal_text.model import blend, find
from dal_text.model.calibration import ANY_MODEL, SELF_TRAINED, Calibrated, StandIn, calibrated, uncalibrated
from dal_text.model.encoder import Encoder, encoder_for
from dal_text.model.tfidf import SHARES
from dal_text.own_model import own_learner
from dal_text.selections import Scores, selection_of
from dal_text.settings import Settings
from dal_text.study import strings

ENCODED = 5  # with an encoder, candidates come from this many times --pool-sample texts, encoded at the start


def balanced(learner: dal.Learner, lesson: dal.Lesson) -> dal.Model:
    """Repeat the texts of each rare class, until it has about half as many as the average class."""
    sizes_C = lesson.labels_N.bincount()
    least = len(lesson.rows) / int(sizes_C.count_nonzero()) / 2
    places_N = torch.repeat_interleave((least / sizes_C[lesson.labels_N]).long().clamp(min=1))
    rows = [lesson.rows[at] for at in places_N.tolist()]
    labels_N = lesson.labels_N[places_N]
    return learner(lesson._replace(rows=rows, texts=lesson.texts[places_N], labels_N=labels_N))


def among_encoded(
    select: dal.Selection, encoder: Encoder, task: dal.Task, s: Settings, sample: dal.Candidates, count: int
) -> list[int]:
    """Encoding is dear, so a large pool is used from its front, and all the wait is in the first round."""
    free = [row for row in task.pool if row not in sample.last.labels][: ENCODED * s.pool_sample]
    if s.acq != "random":
        encoder.encode(strings(task.texts[free]))
        sample.rows = dal.shuffled(free, s.seed, sample.last.number, "sample")[: s.pool_sample]
        sample.texts = task.texts[sample.rows]
    return select(sample, count)


def finding(study: dal.Study, s: Settings) -> dal.Method:
    known = {class_name(study.corpus.labels[row]) for row in study.task.pool} - {""}
    lacks = f"--find {s.find} is no class of the pool: choose among {quoted(sorted(known))}"
    dal.require(class_name(s.find) in known or not known, lacks)
    return find.method(study.task, s)


def encoding(learner: dal.Learner, scores: Scores, study: dal.Study, s: Settings) -> dal.Method:
    task = study.task
    encoder = encoder_for(s.encoder, s)
    sample = strings(task.texts[task.pool[: (ENCODED + 1) * s.pool_sample]])
    reader = blend.Reader.fit(sample, encoder, blend.ENCODER_SHARE, s, SHARES)
    select = selection_of(task, s, scores, lambda rows: encoder.encode(strings(task.texts[rows])))
    learner = partial(blend.with_encoder, learner, reader, StandIn(study), s)
    return learner, partial(among_encoded, select, encoder, task, s)


def method_of(study: dal.Study, s: Settings, scores: Scores | None = None) -> dal.Method:
    """The learner and the selection, which puts the scores that it goes by into `scores`.

    The models of --find and --encoder are calibrated by the way that they are fitted.
    """
    scores = {} if scores is None else scores
    if s.find:
        return finding(study, s)
    is_own = "learner" in s.own
    learner = partial(own_learner, study.task, s) if is_own else dal.lstm_learner(study.task, study.idf_V, s)
    if s.balance:
        learner = partial(balanced, learner)
    if s.encoder:
        return encoding(learner, scores, study, s)
    select = selection_of(study.task, s, scores, study.embed)
    if s.calibrate:
        trust = SELF_TRAINED if s.linear and not is_own else ANY_MODEL
        return partial(calibrated, learner, StandIn(study), trust), partial(uncalibrated, select)
    return learner, select


def restore(stored: dal.Values, s: Settings) -> dal.Model:
    """The model whose `state` this is."""
    model = blend.Blend.restore(stored, s) if "blend" in stored else storing.restore(stored, s)
    return Calibrated(model, stored["calibration"]) if "calibration" in stored else model
