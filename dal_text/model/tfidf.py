"""Texts as TF-IDF vectors of their words, pairs of words and pieces of words, with their topics."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_text.model.ridge import Points
from dal_text.tokeniser import tokenise

MAX_TERMS = 100_000  # of each kind
TOPICS = 64
TOPIC_SHARE = 0.1


def pairs(words: list[str]) -> list[str]:
    return list(map(" ".join, itertools.pairwise(["", *words])))  # the first word often says most


@lru_cache(2**16)
def pieces_of(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[at : at + 4] for at in range(max(1, len(padded) - 3))]


def pieces(words: list[str]) -> list[str]:
    return list(itertools.chain.from_iterable(map(pieces_of, words)))


KINDS: list[Callable[[list[str]], list[str]]] = [list, pairs, pieces]  # the topics come from the first
SHARES = (0.2, 0.45, 0.25)  # each kind's, in the similarity of two texts. With fewer, the last are left out
Shares = tuple[float, ...]
Vocabulary = tuple[str, Tensor]  # one term to a line, and the inverse document frequency of each


def split(texts: Sequence[str], max_words: int) -> list[list[str]]:
    return [tokenise(text)[:max_words] for text in dal.progress(texts, "words")]


def vectoriser(kind: Callable[[list[str]], list[str]], terms: Vocabulary | None = None) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer  # here, as it takes a second to import

    made = TfidfVectorizer(analyzer=kind, sublinear_tf=True, dtype=np.float32)
    made.set_params(min_df=2, max_features=MAX_TERMS)
    if terms:
        made.set_params(vocabulary=terms[0].split("\n"))
        made.idf_ = terms[1].numpy()
    return made


@dataclass
class Wording:
    """TF-IDF features, fitted on texts without their labels. The points of those texts are kept."""

    terms: list[Vocabulary]
    topics_VD: Tensor
    centre_D: Tensor
    max_words: int
    shares: Shares = SHARES
    places: dict[str, int] = field(default_factory=dict)
    remembered: Points | None = None

    @staticmethod
    def fit(texts: Sequence[str], max_words: int, shares: Shares = SHARES) -> Wording:
        from sklearn.utils.extmath import randomized_svd

        words = split(texts, max_words)
        terms, matrices = [], []
        for kind in dal.progress(KINDS[: len(shares)], "terms"):
            terms.append(("", torch.ones(1)))
            matrices.append(scipy.sparse.csr_matrix((len(texts), 1), dtype=np.float32))
            with suppress(ValueError):  # no term of this kind is in two texts
                fitted = vectoriser(kind)
                matrices[-1] = fitted.fit_transform(words)
                terms[-1] = "\n".join(fitted.get_feature_names_out()), torch.tensor(fitted.idf_).float()
        _, _, topics_DV = randomized_svd(matrices[0], TOPICS, n_iter=5, random_state=0)
        topics_VD = torch.tensor(topics_DV.T.copy())
        centre_D = torch.tensor(matrices[0] @ topics_VD.numpy()).mean(0)
        wording = Wording(terms, topics_VD, centre_D, max_words, shares)
        wording.places = {text: at for at, text in enumerate(texts)}
        wording.remembered = wording.joined([matrix.sorted_indices() for matrix in matrices])  # once for all
        return wording

    @cached_property
    def vectorisers(self) -> list[Any]:
        return [vectoriser(kind, terms) for kind, terms in zip(KINDS, self.terms, strict=False)]

    def joined(self, matrices: list[scipy.sparse.csr_matrix]) -> Points:
        weighted = [math.sqrt(share) * matrix for share, matrix in zip(self.shares, matrices, strict=True)]
        topics_ND = F.normalize(torch.tensor(matrices[0] @ self.topics_VD.numpy()) - self.centre_D)
        return Points(scipy.sparse.hstack(weighted, "csr", np.float32), math.sqrt(TOPIC_SHARE) * topics_ND)

    def points(self, texts: Sequence[str]) -> Points:
        if self.remembered and all(text in self.places for text in texts):
            return self.remembered[torch.tensor([self.places[text] for text in texts])]
        words = split(texts, self.max_words)
        return self.joined([fitted.transform(words) for fitted in self.vectorisers])

    def state(self) -> dal.Values:
        names = ("terms", "topics_VD", "centre_D", "max_words", "shares")
        return {name: getattr(self, name) for name in names}
