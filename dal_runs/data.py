"""Loads the data of a command: a named corpus or a file, with its strings where a model reads them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from torch import Tensor

import dal
from dal import CORPORA, Corpus, Examples, Study, Texts, require
from dal_runs.application import application
from dal_runs.cache import cache_folder, cached, code_digest
from dal_runs.settings import Settings
from dal_runs.vectors import read_vectors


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


def cache_lock() -> filelock.BaseFileLock:
    """While one process downloads and parses, the others wait, and then find its result."""
    return filelock.FileLock(cache_folder("parsed") / "lock")


def tokeniser(s: Settings) -> Callable[[str], list[str]]:
    return application().tokenise if s.tokeniser == "own" else dal.tokenise


def parse_examples(examples: Examples, s: Settings) -> Corpus:
    corpus = dal.parse(dal.progress(examples, "parse"), s.max_words, split=tokeniser(s))
    require(corpus.vocabulary, "the texts hold no words: check --text-column")
    return corpus


def load_named(s: Settings, raw: bool) -> tuple[Corpus, list[str]]:
    """One of the CORPORA, from the cache, and its strings if `raw` asks for them."""
    split = tokeniser(s)
    with cache_lock():
        paths = [dal.fetch(source, s.data_dir) for source in CORPORA[s.dataset]]
        code = code_digest(dal.named_corpus), code_digest(split)
        corpus = Corpus(*cached(paths, lambda: dal.named_corpus(s, split), s.max_words, code))
        examples = cached(paths, lambda: dal.named_examples(s), code) if raw else []
    return corpus, [text for text, _ in examples]


def with_test_file(examples: Examples, s: Settings) -> tuple[Corpus, Examples]:
    """The corpus of a training file and a test file, and its examples: the test file's come last."""
    tests = application().held_out_examples(s)
    texts = {text for text, _ in examples}
    classes = {label for _, label in examples}
    copies = sum(text in texts for text, _ in tests)
    strangers = sum(label not in classes for _, label in tests)
    require(copies < len(tests), "every text of --test-file is in --dataset too: give two separate files")
    require(strangers < len(tests), "--test-file has none of the classes of --dataset: spell them alike")
    if copies:
        dal.note(f"{copies:,} test text(s) are in the training file too, and stay in both.")
    if strangers:
        dal.note(f"{strangers:,} test text(s) have a class that the training file lacks.")
    splits = dal.split_rows(len(examples) + len(tests), held_out=len(tests))
    if s.stratify:
        by_class = application().split_by_class([label for _, label in examples])
        splits |= dict(pool=by_class["pool"] + by_class["test"], validation=by_class["validation"])
    return parse_examples(examples + tests, s)._replace(splits=splits), examples + tests


def load_corpus(s: Settings, raw: bool = False) -> tuple[Corpus, list[str]]:
    """The parsed corpus, and its strings if `raw` asks for them."""
    if s.dataset in CORPORA:
        return load_named(s, raw)
    missing = f"--dataset {s.dataset} is neither demo, {', '.join(CORPORA)} nor a file: check the name"
    require(s.dataset == "demo" or Path(s.dataset).expanduser().is_file(), missing)
    examples = dal.demo_examples() if s.dataset == "demo" else application().examples(s)
    if s.test_file:
        corpus, examples = with_test_file(examples, s)
    else:
        corpus = parse_examples(examples, s)
        if s.stratify:
            corpus = corpus._replace(splits=application().split_by_class(corpus.labels))
    return corpus, [text for text, _ in examples] if raw else []


def load_glove(s: Settings) -> dal.Glove:
    if s.vectors == "none":  # needs no cache folder, which may not be writable
        return dal.named_vectors(s)
    path = Path(s.vectors).expanduser()
    require(s.vectors == "glove" or path.is_file(), f"--vectors {path} is not a file: check the path")
    with cache_lock():
        if s.vectors == "glove":
            path = dal.fetch(dal.GLOVE, s.data_dir)
        code = code_digest(read_vectors), code_digest(dal.read_glove)
        return dal.Glove(*cached([path], lambda: read_vectors(path), code))


def prepare(corpus: Corpus, raw: Sequence[str], s: Settings) -> Study:
    """The corpus with its word vectors, and with the strings `raw` if there are any."""
    study = dal.new_study(corpus, load_glove(s), s)
    if not raw:
        return study
    return study._replace(task=study.task._replace(texts=RawTexts.beside(study.task.texts, raw)))


def study_for(runs: list[Settings]) -> Study:
    raw = any(s.learner != "lstm" or s.adapted or s.takes_context for s in runs)
    return prepare(*load_corpus(runs[0], raw), runs[0])
