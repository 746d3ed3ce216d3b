"""A corpus with its word vectors, its strings, and the words that a stored model will know."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

import dal
from dal import Corpus, Examples, Texts, digest, require
from dal_text import tokeniser
from dal_text.settings import Settings
from dal_text.vectors import load_glove

MAX_SPARE = 400_000  # words that a stored model takes from the top of a GloVe file, beyond the corpus's own


@dataclass(frozen=True)
class RawTexts(Texts):
    """Texts that also carry their strings, for models that read those."""

    strings_N: np.ndarray

    @staticmethod
    def beside(texts: Texts, strings: Sequence[str]) -> RawTexts:
        return RawTexts(texts.words, texts.starts_N, texts.lengths_N, np.array(strings, object))

    def __getitem__(self, rows: Tensor | slice | list[int]) -> RawTexts:
        strings_N = self.strings_N[rows.numpy() if isinstance(rows, Tensor) else rows]
        return RawTexts(self.words, self.starts_N[rows], self.lengths_N[rows], strings_N)


def strings(texts: Any) -> list[str]:
    return texts.strings_N.tolist()


class Lexicon(NamedTuple):
    """The corpus's words, then spare ones that only GloVe has, which later texts may use."""

    words: list[str]
    idf_V: Tensor
    spare_VD: Tensor  # float16, to keep run folders small


@dataclass(frozen=True)
class StorableStudy(dal.Study):
    lexicon: Lexicon
    data: str  # a digest of the corpus and of GloVe


def splitter(s: Settings) -> Callable[[str], list[str]]:
    return tokeniser.tokenise if s.tokeniser == "own" else dal.tokenise


def parse_examples(examples: Examples, s: Settings) -> Corpus:
    corpus = dal.parse(dal.progress(examples, "parse"), s.max_words, split=splitter(s))
    require(corpus.vocabulary, "the texts hold no words: check --text-column")
    return corpus


@dal.one_core_each()  # the pool's SVD rounds differently on more threads
def prepare(corpus: Corpus, raw: Sequence[str], s: Settings) -> StorableStudy:
    """The corpus with its word vectors, and with the strings `raw` if there are any."""
    glove = load_glove(replace(s, vectors="none") if s.find else s)  # --find reads no word vectors
    table_VD, idf_V, scaled = dal.word_vectors(corpus, glove, s)
    fix = "no word is in two texts: give more, or --vectors" if s.pool_dims else "add --pool-dims 64"
    require(table_VD.any() or s.find, f"the vectors have none of the texts' words; {fix}")
    task = dal.new_task(corpus, table_VD, s)
    if raw:
        task = task._replace(texts=RawTexts.beside(task.texts, raw))
    words = list(dict.fromkeys(corpus.vocabulary + glove.words[:MAX_SPARE]))
    lexicon = Lexicon(words, idf_V, scaled.look_up(words[len(table_VD) :]).half())
    return StorableStudy(corpus, task, idf_V, lexicon, digest(digest(*corpus), *glove))
