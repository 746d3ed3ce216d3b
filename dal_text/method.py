"""dal.py's method, with the steps that a person's own texts, code or encoder replace."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

import dal
from dal_text.files.spelling import class_name, quoted
from dal_text.model.calibration import Calibrated, calibrated
from dal_text.model.encoded import SELF_TRAINED_ON, Encoded, on_vectors
from dal_text.model.encoder import encoder_for
from dal_text.model.features import with_pieces
from dal_text.model.find import Finder
from dal_text.model.held_out import Judged, judged, subset
from dal_text.model.names import helpful, with_names
from dal_text.own_model import own_learner
from dal_text.selections import Scores, own_score, own_selection
from dal_text.settings import Settings
from dal_text.study import StorableStudy

SAMPLES = 3  # with an encoder, candidates come from this many times --pool-sample texts, encoded at the start


def balanced(lesson: dal.Lesson) -> dal.Lesson:
    """Repeat the texts of each rare class, until it has about half as many as the average class."""
    sizes_C = lesson.labels_N.bincount()
    least = len(lesson.rows) / max(1, int(sizes_C.count_nonzero())) / 2
    return subset(lesson, torch.repeat_interleave((least / sizes_C[lesson.labels_N]).long().clamp(min=1)))


@dataclass
class OwnMethod(dal.AnyMethod):
    s: Settings
    study: StorableStudy
    scores: Scores  # those that the selection went by
    judged: Judged = field(init=False)  # the last `teacher`, with its held-out scores
    latest_N: Tensor = field(init=False)  # what the last `score` gave

    # ---- The teacher's blocks

    @cached_property
    def pool(self) -> dal.Pool:
        with dal.one_core_each():
            pool = dal.Pool(self.task, self.idf_V)
            words = self.study.lexicon.words[: len(self.idf_V)]
            return with_pieces(pool, words) if self.s.tokeniser == "own" else pool

    @cached_property
    def encoded(self) -> Encoded | None:
        return Encoded.fit(encoder_for(self.s.encoder, self.s), self.task) if self.s.encoder else None

    @cached_property
    def pool_ND(self) -> Tensor:
        assert self.encoded
        return self.encoded.features(self.task.texts[self.task.pool[:SELF_TRAINED_ON]])

    def parts(self, lesson: dal.Lesson) -> list[dal.Linear]:
        """dal.py's teacher, and beside it the encoder's two parts."""
        on_terms = super().teacher(lesson).linears
        return on_terms + on_vectors(self.encoded, self.pool_ND, lesson) if self.encoded else on_terms

    @dal.one_core_each()
    def judge(self, lesson: dal.Lesson) -> Judged:
        _ = self.pool, self.encoded and self.pool_ND  # made once, before the folds share the cores
        return judged(self.parts, self.task, lesson)

    def teacher(self, lesson: dal.Lesson) -> dal.Teacher:
        if not (self.s.calibrate or self.encoded):  # then no label need be held out
            return super().teacher(lesson)
        self.judged = self.judge(lesson)
        return self.judged.teacher

    # ---- Learning

    def learn(self, lesson: dal.Lesson) -> dal.Model:
        if isinstance(lesson.last, Calibrated):
            lesson = lesson._replace(last=lesson.last.model)
        names = self.study.names
        if self.encoded:  # now, on all cores
            self.encoded.features(self.task.texts[[*lesson.rows, *names.values()]])
        use_names = names and dal.one_core_each()(helpful)(self.parts, self.task, names, lesson)
        lesson = balanced(lesson) if self.s.balance else lesson
        lesson = with_names(self.task, names, lesson) if use_names else lesson
        is_own = "learner" in self.s.own
        model: Any = own_learner(self.task, self.s, lesson) if is_own else super().learn(lesson)
        if not self.s.calibrate:
            return model
        if not isinstance(model, dal.Mix):  # it has no teacher, so one stands in for it
            self.teacher(lesson)
        return calibrated(model, self.judged, self.task, lesson)

    # ---- Selecting

    def embed(self, rows: list[int]) -> Tensor:
        return self.encoded.features(self.task.texts[rows]) if self.encoded else super().embed(rows)

    def score(self, probs_TNC: Tensor) -> Tensor:
        """A race scores several times, and the last time decides."""
        self.latest_N = own_score(self.s, probs_TNC) if "acq" in self.s.own else super().score(probs_TNC)
        return self.latest_N

    def best_scored(self, candidates: dal.Candidates, count: int) -> list[int]:
        if self.s.takes_context:
            return own_selection(self.task, self.s, self.scores, candidates, count)
        self.latest_N = torch.zeros(0)
        rows = super().best_scored(candidates, count)
        self.scores.update(zip(rows, self.latest_N.sort(descending=True).values.tolist(), strict=False))
        return rows

    def select(self, candidates: dal.Candidates, count: int) -> list[int]:
        """By the model as it was trained, so that calibration changes no query."""
        last = candidates.last
        if isinstance(last.model, Calibrated):
            candidates.last = last._replace(model=last.model.model)
        if self.encoded and self.s.acq != "random":  # encoding is dear: a large pool is used from its front
            free = [row for row in self.task.pool if row not in last.labels][: SAMPLES * self.s.pool_sample]
            self.encoded.features(self.task.texts[free])
            candidates.rows = dal.shuffled(free, self.s.seed, last.number, "sample")[: self.s.pool_sample]
            candidates.texts = self.task.texts[candidates.rows]
        return super().select(candidates, count)


def method_of(study: StorableStudy, s: Settings, scores: Scores | None = None) -> dal.Method:
    """The learner and the selection, which puts the scores that it goes by into `scores`."""
    method = OwnMethod(study.task, study.idf_V, s, study, {} if scores is None else scores)
    if not s.find:
        return method.learn, method.select
    known = {class_name(study.corpus.labels[row]) for row in study.task.pool} - {""}
    lacks = f"--find {s.find} is no class of the pool: choose among {quoted(sorted(known))}"
    dal.require(class_name(s.find) in known or not known, lacks)
    finder = Finder(method.pool, method.encoded, s)
    return finder.learn, finder.select
