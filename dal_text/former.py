"""The door for models of formats 1 to 5. They predict as they did, and are never trained or asked to choose.

Axes are named as in dal.py, with M for the labelled texts.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal import Texts, Values
from dal_text.model.calibration import Calibrated, logits_of
from dal_text.model.encoder import Encoder, encoder_for, is_gone, stored_encoder
from dal_text.model.encoder_cache import checksum, visible_files
from dal_text.model.features import Points
from dal_text.settings import Settings
from dal_text.study import strings
from dal_text.tokeniser import tokenise

PARTS = ("former", "table", "layers", "linear", "blend", "encoder")  # of a stored model


def migrated(stored: Values) -> Values:
    """A stored model in today's terms. One that is more than an LSTM is marked as `former`."""
    linear, settings = stored.get("linear"), stored["settings"]
    if stored["format"] >= 6 or not (linear or "blend" in stored):
        return stored
    tail = None  # before format 5 the LSTM read words, not terms: this many last ones, or all for 0
    if linear and stored["format"] < 5:
        tail = 0 if settings.get("old_linear") or not isinstance(linear, dict) else settings.get("tail", 0)
    if linear and not isinstance(linear, dict):  # single words, alike in all passes, with half the say
        idf_V, weight_VC, bias_C = linear
        terms = torch.zeros(0, dtype=torch.long), idf_V
        linear = dict(terms=terms, weight=weight_VC / 2, bias=bias_C / 2, lstm_factor=0.5, drop=0.0)
    changed = dict(former=dict(tail=(linear or {}).get("tail", tail)), linear=linear)
    if "blend" in stored and stored["blend"]["reader"]["encoder"]:
        changed["encoder"] = stored["blend"]["reader"]["encoder"]
    return stored | changed


def encoder_of(name: str, identity: str, s: Settings) -> Encoder:
    """In format 3, a name has no commit, and a folder's checksum includes its notes."""
    if not is_gone(name) and not identity.startswith(f"{name}@"):
        encoder = encoder_for(name, s)
        if identity == name or not encoder.commit and identity == checksum(visible_files(Path(encoder.name))):
            return encoder
    return stored_encoder(name, identity, s)


# ---- The LSTM with its teacher, which both read a text's first `max_words`


def last_words(size: int, texts: Texts) -> Texts:
    lengths_N = texts.lengths_N.clamp(max=size) if size else texts.lengths_N
    return Texts(texts.words, texts.starts_N + texts.lengths_N - lengths_N, lengths_N)


class Cut(NamedTuple):
    model: dal.Model
    max_words: int
    stored: Values

    def cut(self, texts: Texts) -> Texts:
        return Texts(texts.words, texts.starts_N, texts.lengths_N.clamp(max=self.max_words))

    def predict(self, texts: Texts) -> Tensor:
        return self.model.predict(self.cut(texts))

    def passes(self, texts: Texts, count: int) -> Tensor:
        return self.model.passes(self.cut(texts), count)

    def state(self) -> Values:
        return self.stored


# ---- The model of --encoder and --find in formats 3 to 5: a regression on features of its own


def pairs(words: list[str]) -> list[str]:
    return list(map(" ".join, itertools.pairwise(["", *words])))


def pieces(words: list[str]) -> list[str]:
    return [f" {word} "[at : at + 4] for word in words for at in range(max(1, len(word) - 1))]


def points_of(texts: list[str], reader: Values, encoder: Encoder | None) -> Points:
    from sklearn.feature_extraction.text import TfidfVectorizer  # here, as it takes a second to import

    wording = reader["wording"]
    words = [tokenise(text)[: wording["max_words"]] for text in texts]
    matrices = []
    for kind, (terms, idf_F) in zip([list, pairs, pieces], wording["terms"], strict=False):
        vocabulary = terms.split("\n")
        fitted = TfidfVectorizer(analyzer=kind, sublinear_tf=True, dtype=np.float32, vocabulary=vocabulary)
        fitted.idf_ = idf_F.numpy()
        matrices.append(fitted.transform(words))
    shares = wording.get("shares", (0.2, 0.45, 0.25))
    weighted = [math.sqrt(share) * matrix for share, matrix in zip(shares, matrices, strict=True)]
    sparse_NF = scipy.sparse.hstack(weighted, "csr", np.float32)
    topics_ND = torch.tensor(matrices[0] @ wording["topics_VD"].numpy()) - wording["centre_D"]
    dense_ND = math.sqrt(0.1) * F.normalize(topics_ND)
    if not encoder:
        return Points(sparse_NF, dense_ND)
    vectors_ND = encoder.encode(texts, reader.get("prefix", ""))
    if reader.get("centre_D") is not None:
        vectors_ND = F.normalize(vectors_ND - reader["centre_D"])
    rest = math.sqrt(1 - reader["share"])
    return Points(rest * sparse_NF, torch.cat([rest * dense_ND, math.sqrt(reader["share"]) * vectors_ND], 1))


def scores_of(points: Points, blend: Values) -> Tensor:
    """[N, C], by linear weights or by a Gaussian kernel on the labelled texts."""
    if "linear" in blend:
        weight_KC, bias_C = blend["linear"]
        return points.times(weight_KC) + bias_C
    labelled, (weight_MC, sharpness) = blend["labelled"], blend["ridge"]
    sparse_MF = scipy.sparse.csr_matrix(tuple(map(Tensor.numpy, labelled["sparse"])), labelled["shape"])
    known = Points(sparse_MF, labelled["dense"])
    chunks = torch.arange(len(points)).split(2**22 // len(known) + 1)
    similar = (points[rows.tolist()].similarity(known) for rows in chunks)
    return torch.cat([(sharpness * (similar_NM - 1)).exp() @ weight_MC for similar_NM in similar])


class Blend(NamedTuple):
    stored: Values
    encoder: Encoder | None
    lstm: dal.Model | None
    s: Settings

    def predict(self, texts: Texts) -> Tensor:
        blend = self.stored["blend"]
        head_factor, lstm_factor = blend["factors"]
        logits_NC = head_factor * scores_of(points_of(strings(texts), blend["reader"], self.encoder), blend)
        if self.lstm:
            logits_NC += lstm_factor * logits_of(self.lstm.predict(texts))
        return logits_NC.softmax(-1)

    def passes(self, texts: Texts, count: int) -> Tensor:
        """A pass drops a tenth of the elements of the dense vectors."""
        if self.s.posterior == "softmax":
            return self.predict(texts)[None]
        blend = self.stored["blend"]
        head_factor, lstm_factor = blend["factors"]
        count = self.s.members if self.s.posterior == "ensemble" else count
        points = points_of(strings(texts), blend["reader"], self.encoder)
        masks_TD = (torch.rand(count, points.dense_ND.shape[1]) < 0.9) / 0.9
        masked = (Points(points.sparse_NF, points.dense_ND * mask_D) for mask_D in masks_TD)
        logits_TNC = head_factor * torch.stack([scores_of(points, blend) for points in masked])
        if self.lstm:
            logits_TNC += lstm_factor * logits_of(self.lstm.passes(texts, count))
        return logits_TNC.softmax(-1)

    def state(self) -> Values:
        return self.stored


def is_former(model: dal.Model) -> bool:
    return isinstance(model.model if isinstance(model, Calibrated) else model, Cut | Blend)


def restore(stored: Values, s: Settings, todays: Callable[[Values, Settings], Any]) -> dal.Model:
    """`todays` restores the LSTM and its teacher, which are stored as they are today."""
    stored = {name: stored[name] for name in PARTS if name in stored}
    lstm = None
    if "layers" in stored:
        model = todays({name: stored[name] for name in ("table", "layers", "linear")}, s)
        if (tail := stored["former"]["tail"]) is not None:
            model = model._replace(reads=partial(last_words, tail))
        lstm = Cut(model, s.max_words, stored)
    if lstm and "blend" not in stored:
        return lstm
    name, identity = stored.get("encoder", ("", ""))
    return Blend(stored, encoder_of(name, identity, s) if name else None, lstm, s)
