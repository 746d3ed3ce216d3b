"""The model of --encoder and --find: a model of what a text says, with the LSTM where that helps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal import logit_scale
from dal_text import storing
from dal_text.model import ridge
from dal_text.model.calibration import StandIn, early_counts, logits_of
from dal_text.model.encoder import Encoder, stored_encoder
from dal_text.model.least_squares import Regression
from dal_text.model.ridge import Points, Ridge
from dal_text.model.tfidf import Shares, Wording
from dal_text.settings import Settings
from dal_text.study import strings

ENCODER_SHARE = 0.85  # of the similarity of two texts; their wording has the rest
SHARPNESS = 1.5
NOISE = 0.1
CENTRED = 1000  # texts whose mean vector is taken off every vector
KEEP = 0.9  # the share of a dense vector that a pass keeps
LEAST_SHARE = 0.15  # of the logits' spread. An LSTM that would get less is not worth its training


@dataclass(frozen=True)
class Reader:
    """Turns texts into points."""

    wording: Wording
    encoder: Encoder | None
    share: float  # the encoder's
    prefix: str = ""
    centre_D: Tensor | None = None  # some encoders give all texts much the same vector

    @staticmethod
    def fit(texts: list[str], encoder: Encoder | None, share: float, s: Settings, shares: Shares) -> Reader:
        wording = Wording.fit(texts, s.max_words, shares)
        if not encoder:
            return Reader(wording, None, share)
        encoder.remark_on_long(texts)
        return Reader(wording, encoder, share, encoder.prefix, encoder.encode(texts[:CENTRED]).mean(0))

    def points(self, texts: Sequence[str]) -> Points:
        points = self.wording.points(texts)
        if not self.encoder:
            return points
        vectors_ND = self.encoder.encode(texts, self.prefix)
        if self.centre_D is not None:
            vectors_ND = F.normalize(vectors_ND - self.centre_D)
        rest = math.sqrt(1 - self.share)
        dense_ND = torch.cat([rest * points.dense_ND, math.sqrt(self.share) * vectors_ND], 1)
        return Points(rest * points.sparse_NV, dense_ND)

    def state(self) -> dal.Values:
        encoder = self.encoder and (self.encoder.name, self.encoder.identity)
        return vars(self) | dict(wording=self.wording.state(), encoder=encoder)

    @staticmethod
    def restore(stored: dal.Values, s: Settings) -> Reader:
        parts: dal.Values = stored | {"wording": Wording(**stored["wording"])}
        if stored["encoder"]:
            name, identity = stored["encoder"]
            parts["encoder"] = stored_encoder(name, identity, s)
        return Reader(**parts)


@dataclass(frozen=True)
class Blend:
    """A model whose logits are a weighted sum of the head's scores and of the LSTM's logits."""

    reader: Reader
    head: Ridge | Regression
    head_factor: float
    lstm: dal.Model | None
    lstm_factor: float
    s: Settings

    def features(self, texts: dal.Texts) -> Tensor:
        return self.reader.points(strings(texts)).dense_ND

    def predict(self, texts: dal.Texts) -> Tensor:
        logits_NC = self.head_factor * self.head.scores(self.reader.points(strings(texts)))
        if self.lstm:
            logits_NC += self.lstm_factor * logits_of(self.lstm.predict(texts))
        return logits_NC.softmax(-1)

    def passes(self, texts: dal.Texts, count: int) -> Tensor:
        """A pass drops elements of the texts' dense vectors, with one mask for all texts."""
        if self.s.posterior == "softmax":
            return self.predict(texts)[None]
        count = self.s.members if self.s.posterior == "ensemble" else count
        points = self.reader.points(strings(texts))
        masks_TD = (torch.rand(count, points.dense_ND.shape[1]) < KEEP) / KEEP
        logits_TNC = self.head_factor * self.head.masked_scores(points, masks_TD)
        if self.lstm:
            logits_TNC += self.lstm_factor * logits_of(self.lstm.passes(texts, count))
        return logits_TNC.softmax(-1)

    def state(self) -> dal.Values:
        own = dict(reader=self.reader.state(), factors=(self.head_factor, self.lstm_factor))
        own |= self.head.state()
        return (storing.state(self.lstm) if self.lstm else {}) | {"blend": own}

    @staticmethod
    def restore(stored: dal.Values, s: Settings) -> Blend:
        own = stored["blend"]
        head = Regression(*own["linear"]) if "linear" in own else Ridge.restore(own)
        lstm = storing.restore(stored, s) if "layers" in stored else None
        head_factor, lstm_factor = own["factors"]
        return Blend(Reader.restore(own["reader"], s), head, head_factor, lstm, lstm_factor, s)


def with_encoder_at(stored: dal.Values, place: str) -> dal.Values:
    """A stored model whose encoder, if it has one, is sought in another place."""
    if "blend" not in stored or not stored["blend"]["reader"]["encoder"]:
        return stored
    reader = stored["blend"]["reader"]
    _, identity = reader["encoder"]
    return stored | {"blend": stored["blend"] | {"reader": reader | {"encoder": (place, identity)}}}


def with_encoder(
    learner: dal.Learner, reader: Reader, stand_in: StandIn, s: Settings, lesson: dal.Lesson
) -> Blend:
    """Weigh the encoder against the LSTM by their held-out scores, for which the LSTM has its stand-in."""
    labels_M = lesson.labels_N
    points = reader.points(strings(lesson.texts))
    regression, encoder_MC = ridge.fit(points, labels_M, len(lesson.classes), SHARPNESS, NOISE)
    words, words_MC = stand_in.fit(lesson)
    ours, theirs = ridge.factors([encoder_MC, words_MC], labels_M, usual=(5, 3))
    words_say = theirs * logit_scale(words_MC)
    if words_say < LEAST_SHARE * (ours * logit_scale(encoder_MC) + words_say):
        theirs = 0
    counts_M = early_counts(labels_M)
    (scale,) = ridge.factors([ours * encoder_MC + theirs * words_MC], labels_M, [1], counts_M)
    if not theirs:
        return Blend(reader, regression, scale * ours, None, 0.0, s)
    lstm = learner(lesson._replace(last=lesson.last and lesson.last.lstm))
    probe = stand_in.probe(lesson)
    alike = logit_scale(words.scores(stand_in.points(probe))) / logit_scale(logits_of(lstm.predict(probe)))
    return Blend(reader, regression, scale * ours, lstm, scale * theirs * alike, s)
