"""A corpus with its word vectors, its strings, and the words that a stored model will know."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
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
    names: dict[str, int]  # the row of each class's name, which is a text of the task after the corpus's


def splitter(s: Settings) -> Callable[[str], list[str]]:
    return tokeniser.tokenise if s.tokeniser == "own" else dal.tokenise


def parse_examples(examples: Examples, s: Settings) -> Corpus:
    corpus = dal.parse(dal.progress(examples, "parse"), s.words_kept, split=splitter(s))
    require(corpus.vocabulary, "the texts hold no words: check --text-column")
    return corpus


def in_words(name: str) -> str:
    """`card_arrival`, `Sci/Tech` or `LateDelivery` as a text."""
    return re.sub(r"[_/:.-]+|(?<=[a-z])(?=[A-Z])", " ", name)


def with_texts(corpus: Corpus, texts: list[str], s: Settings) -> Corpus:
    """The corpus with further texts, which are in no split and have no label."""
    ids = {word: at for at, word in enumerate(corpus.vocabulary)}
    added = [[ids.setdefault(word, len(ids)) for word in splitter(s)(text)] for text in texts]
    words = torch.cat([corpus.words, torch.tensor([word for text in added for word in text]).int()])
    lengths_N = torch.cat([corpus.lengths_N, torch.tensor(list(map(len, added))).long()])
    return corpus._replace(words=words, lengths_N=lengths_N, vocabulary=list(ids))


@dal.one_core_each()  # the pool's SVD rounds differently on more threads
def prepare(corpus: Corpus, raw: Sequence[str], s: Settings, names: Sequence[str] = ()) -> StorableStudy:
    """The corpus with its word vectors, the strings `raw` if there are any, and the `names` of classes."""
    glove = load_glove(replace(s, vectors="none") if s.find else s)  # --find reads no word vectors
    named = with_texts(corpus, list(map(in_words, names)), s)
    table_VD, idf_V, scaled = dal.word_vectors(named, glove, s)
    fix = "no word is in two texts: give more, or --vectors" if s.pool_dims else "add --pool-dims 64"
    require(table_VD.any() or s.find, f"the vectors have none of the texts' words; {fix}")
    of_names = named.words[len(corpus.words) :]
    idf_V[of_names[idf_V[of_names] == 0]] = idf_V.max()  # the pool may lack a name's words
    task = dal.new_task(named, table_VD, s)
    task = task._replace(classes=sorted({*task.classes, *names}))
    if raw:
        task = task._replace(texts=RawTexts.beside(task.texts, [*raw, *map(in_words, names)]))
    words = list(dict.fromkeys(named.vocabulary + glove.words[:MAX_SPARE]))
    lexicon = Lexicon(words, idf_V, scaled.look_up(words[len(table_VD) :]).half())
    rows = {name: row for row, name in enumerate(names, len(corpus.labels))}
    return StorableStudy(corpus, task, idf_V, lexicon, digest(digest(*corpus), *glove), rows)
