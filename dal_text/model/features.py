"""The teacher's features for a person's own texts: dal.py's, with the pieces of words that typing breaks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

import dal
from dal_text.tokeniser import tokenise

PIECE_LETTERS = 3, 4, 5
PIECE_DIMS = 256  # of a random projection. The pieces themselves take longer, and gain little more
PIECES_UP_TO = 50  # words in the average text. In longer ones, pieces only take time


def pieces(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[at : at + size] for size in PIECE_LETTERS for at in range(len(padded) - size + 1)]


def piece_vectors(words: Sequence[str]) -> Tensor:
    """[V, D], alike for words that share pieces, as `arrival` and `arrived` do. Rare pieces count more."""
    numbers: dict[str, int] = {}
    ids = [[numbers.setdefault(piece, len(numbers)) for piece in pieces(word)] for word in words]
    flat = torch.tensor([piece for word in ids for piece in word] + [0])
    as_texts = dal.Texts.of(flat, torch.tensor(list(map(len, ids))))
    words_P = flat[:-1].bincount()
    tfidf_VP = dal.tfidf(as_texts, dal.idf(words_P, len(words)) * (words_P > 1))
    rows, columns = tfidf_VP.indices()
    with dal.stream("pieces"):
        place_P = torch.randint(PIECE_DIMS, [len(numbers)])
        sign_P = 2.0 * torch.randint(2, [len(numbers)]) - 1
    cells = rows, place_P[columns]
    return torch.zeros(len(words), PIECE_DIMS).index_put_(cells, sign_P[columns] * tfidf_VP.values(), True)


def with_pieces(pool: dal.Pool, words: Sequence[str]) -> dal.Pool:
    if pool.texts.lengths_N.float().mean() < PIECES_UP_TO:
        pool.tables.append(pool.scaled(piece_vectors(words), 1))
    return pool


@dal.one_core_each()
def pool_without_glove(texts: list[str]) -> dal.Pool:
    """The features of these texts alone, without GloVe."""
    corpus = dal.parse([(text, "") for text in texts], None, split=tokenise_or_blank)
    corpus = corpus._replace(splits=dict(pool=list(range(len(texts)))))
    table_VD, idf_V, _ = dal.word_vectors(corpus, dal.Glove([], torch.zeros(0, 0)), dal.Fast(**dal.FAST))
    task = dal.Task(corpus.texts(), corpus.splits["pool"], [], table_VD)
    return with_pieces(dal.Pool(task, idf_V), corpus.vocabulary)


def tokenise_or_blank(text: str) -> list[str]:
    return tokenise(text) or [""]


@dataclass(frozen=True)
class Points:
    """Texts as vectors: their terms' TF-IDF, and dense features. K counts both, the terms first."""

    sparse_NF: scipy.sparse.csr_matrix
    dense_ND: Tensor

    def __len__(self) -> int:
        return len(self.dense_ND)

    def __getitem__(self, rows: list[int]) -> "Points":
        return Points(self.sparse_NF[rows], self.dense_ND[rows])

    def similarity(self, others: "Points") -> Tensor:
        sparse_NM = torch.from_numpy((self.sparse_NF @ others.sparse_NF.T).toarray())
        return sparse_NM.addmm_(self.dense_ND, others.dense_ND.T)

    def times(self, weight_KC: Tensor) -> Tensor:
        """[N, C], or [N] for a vector."""
        weight_FC, weight_DC = weight_KC.tensor_split([self.sparse_NF.shape[1]])
        return torch.from_numpy(self.sparse_NF @ weight_FC.numpy()) + self.dense_ND @ weight_DC

    def sum(self, factors_N: np.ndarray) -> Tensor:
        """[K], with each point times its factor."""
        factors_N = factors_N.astype(np.float32)
        parts = factors_N @ self.sparse_NF, factors_N @ self.dense_ND.numpy()
        return torch.from_numpy(np.concatenate(parts))


class Wording:
    """A pool's features as `Points`. The dense ones are centred sums of its words' vectors, times `size`."""

    def __init__(self, pool: dal.Pool, size: float) -> None:
        self.terms = pool.terms
        self.pairs = len(pool.terms.pairs_P)
        words = len(pool.task.table_VD)
        self.table_VD = size * torch.cat([table for table in pool.tables if len(table) == words], 1)
        mean_F = pool.tfidf_FN @ torch.ones(len(pool.texts)) / len(pool.texts)
        self.centre_D = mean_F[self.pairs :] @ self.table_VD

    def points(self, texts: dal.Texts) -> Points:
        tfidf_NF = self.terms.features(texts)
        cells = tfidf_NF.values(), tfidf_NF.col_indices(), tfidf_NF.crow_indices()
        sparse_NF = scipy.sparse.csr_matrix(tuple(map(Tensor.numpy, cells)), tuple(tfidf_NF.shape))
        sums_ND = torch.from_numpy(sparse_NF[:, self.pairs :] @ self.table_VD.numpy())
        return Points(sparse_NF, sums_ND - self.centre_D)

    def linear(self, weight_KC: Tensor, bias_C: Tensor) -> dal.Linear:
        """A model of the points, as one weight for each term."""
        weight_FC, weight_DC = weight_KC.clone().tensor_split([len(self.terms.idf_F)])
        weight_FC[self.pairs :] += self.table_VD @ weight_DC
        return dal.Linear(self.terms, weight_FC, bias_C - self.centre_D @ weight_DC)
