"""Loads the corpus of a command, named or from a file, and splits it."""

import json
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import dal
from dal import CORPORA, Corpus, Examples, require
from dal_runs.settings import RunSettings
from dal_text import disk
from dal_text.disk import cache_lock, cached
from dal_text.files.contents import sole
from dal_text.files.frame import is_frame
from dal_text.files.spelling import Spellings
from dal_text.files.table import Table
from dal_text.settings import FileSettings
from dal_text.study import StorableStudy, parse_examples, prepare, splitter

LEAST_TEXTS = 20
Studies = dict[RunSettings, StorableStudy]


def open_table(given: Any, s: FileSettings) -> Table:
    """A file or a frame, which must have a column of labels."""
    options: dal.Values = dict(worksheet=s.worksheet, header=s.header, blank=s.blank, classes=s.classes)
    table = Table(given, s.text_column, s.label_column, s.encoding, **options)
    if table.label_at is None:
        table.column(s.label_column)
    return table


def with_frames_stored(given: dal.Values) -> dal.Values:
    """The settings with a file in `out` for each pandas frame, so that workers and plots can read it too."""
    data = {name: given[name] for name in ("dataset", "test_file") if name in given}
    frames = {name: value for name, value in data.items() if not isinstance(value, str | os.PathLike)}
    for name, frame in frames.items():
        require(is_frame(frame), f"`{name}` is of type {type(frame).__name__}: give a path or a pandas frame")
    if not frames:
        return given
    names = [name for name in ("out", *FileSettings.__annotations__) if name in given and name not in frames]
    s = FileSettings(**{name: RunSettings.checked(name, given[name]) for name in names})
    return given | {name: stored_frame(frame, s) for name, frame in frames.items()}


def stored_frame(frame: Any, s: FileSettings) -> str:
    """Only the columns that are read are stored. The others stay, empty, so that each keeps its number."""
    table = open_table(frame, s)
    table.labels()  # so that a bad label is reported with its row in the frame
    used = table.used_ats()
    unique = len(set(table.columns)) == len(table.columns)
    require(unique, "the frame has two columns of one name: rename all but one")
    lines = []
    for record in table.every_row():
        cells = [cell if at in used else None for at, cell in enumerate(record.cells)]
        lines.append(json.dumps(dict(zip(table.columns, cells, strict=True)), ensure_ascii=False) + "\n")
    path = Path(s.out).expanduser().resolve() / f"frame-{dal.digest(*lines)[:8]}.jsonl"
    disk.write(path, "".join(lines))
    return str(path)


def labelled_table(path: str, s: RunSettings) -> tuple[Table, dict[str, str]]:
    """A file with the class of each distinct text."""
    table = open_table(path, s)
    labels = table.labels()
    print(table.summary(), file=sys.stderr)
    return table, labels


def file_examples(s: RunSettings) -> Examples:
    """The distinct labelled texts of `s.dataset` with their classes, in the file's order.

    Texts that differ only in letter case are one to the model, and must not fall on both sides of the split.
    """
    missing = f"--dataset {s.dataset} is neither demo, {', '.join(CORPORA)} nor a file: check the name"
    require(Path(s.dataset).expanduser().exists(), missing)
    copies = defaultdict(list)
    for text, label in labelled_table(s.dataset, s)[1].items():
        copies[text.casefold()].append((text, label))
    labelled = [(pairs[0][0], label) for pairs in copies.values() if (label := sole(dict(pairs).values()))]
    enough = len(labelled) >= LEAST_TEXTS and len({label for _, label in labelled}) > 1
    require(enough, f"{s.dataset} needs {LEAST_TEXTS} labelled texts in 2 classes or more: use label.py")
    return labelled


def quotas(size: int) -> list[str]:
    """A split's name for each text of a class."""
    test = max(round(size * 0.10), size > 1)
    validation = round(size * 0.09)
    return ["pool"] * (size - test - validation) + ["validation"] * validation + ["test"] * test


def split_by_class(labels: list[str]) -> dict[str, list[int]]:
    """Rows for the pool, validation and test: 81, 9 and 10% of each class, in a fixed shuffled order.

    Every class is in the pool, and every class of two texts or more is in the test set.
    """
    left = {label: quotas(size) for label, size in Counter(labels).items()}
    splits: dict[str, list[int]] = {"pool": [], "validation": [], "test": []}
    rng = np.random.RandomState(0)  # numpy keeps this generator's output the same in every release
    for row in rng.permutation(len(labels)).tolist():
        splits[left[labels[row]].pop()].append(row)
    for name in [name for name in ("test", "validation") if not splits[name]]:
        pooled = Counter(labels[row] for row in splits["pool"])
        require(max(pooled.values()) > 1, "too few texts share a class to split: label more of each class")
        row = max(splits["pool"], key=lambda row: pooled[labels[row]])
        splits["pool"].remove(row)
        splits[name].append(row)
    return {name: rng.permutation(rows).tolist() for name, rows in splits.items()}


def held_out_examples(examples: Examples, s: RunSettings) -> Examples:
    """Every labelled row of `s.test_file`. Duplicates stay, so that accuracy is that of the published set."""
    table, _ = labelled_table(s.test_file, s)
    classes = {label for _, label in examples}
    spellings = Spellings(classes)
    tests = [(record.text, spellings.of(record.label)) for record in table if record.text and record.label]
    require(tests, f"--test-file {s.test_file} has no labelled text: check --label-column")
    texts = {text for text, _ in examples}
    copies = sum(text in texts for text, _ in tests)
    strangers = sum(label not in classes for _, label in tests)
    require(copies < len(tests), "every text of --test-file is in --dataset too: give two separate files")
    require(strangers < len(tests), "--test-file has none of the classes of --dataset: spell them alike")
    if copies:
        dal.note(f"{copies:,} test text(s) are in the training file too, and stay in both.")
    if strangers:
        dal.note(f"{strangers:,} test text(s) have a class that the training file lacks.")
    return tests


def load_named(s: RunSettings, raw: bool) -> tuple[Corpus, Examples]:
    code = [dal.named_corpus, splitter(s)]
    with cache_lock():
        paths = [dal.fetch(file, s.data_dir) for file in CORPORA[s.dataset]]
        corpus = Corpus(*cached(paths, lambda: dal.named_corpus(s, splitter(s)), code, s.words_kept))
        return corpus, cached(paths, lambda: dal.named_examples(s), code) if raw else []


def load_unnamed(s: RunSettings) -> tuple[Corpus, Examples]:
    """The demo or a file. The examples of any test file come last."""
    examples = dal.demo_examples() if s.dataset == "demo" else file_examples(s)
    tests = held_out_examples(examples, s) if s.test_file else []
    splits = dal.split_rows(len(examples) + len(tests), held_out=len(tests))
    if s.stratify:
        by_class = split_by_class([label for _, label in examples])
        if tests:
            by_class |= dict(pool=by_class["pool"] + by_class["test"], test=splits["test"])
        splits = by_class
    return parse_examples(examples + tests, s)._replace(splits=splits), examples + tests


def load_corpus(s: RunSettings, raw: bool = False) -> tuple[Corpus, list[str]]:
    """The parsed corpus, and its strings if `raw` asks for them."""
    corpus, examples = load_named(s, raw) if s.dataset in CORPORA else load_unnamed(s)
    return corpus, [text for text, _ in examples] if raw else []


def reads_strings(s: RunSettings) -> bool:
    return bool(s.learner != "lstm" or s.encoder or s.find or s.takes_context)


def study_for(runs: list[RunSettings]) -> StorableStudy:
    s = runs[0]
    corpus, raw = load_corpus(s, any(map(reads_strings, runs)))
    names = sorted({corpus.labels[row] for row in corpus.splits["pool"]}) if s.names else []
    return prepare(corpus, raw, s, names)


def studies_for(runs: list[RunSettings]) -> Studies:
    """Each run's study. Runs share one unless they read other words or vectors."""
    groups = defaultdict(list)
    for s in runs:
        groups[s.words_kept, s.tokeniser, s.vectors, s.pool_dims, s.tune_vectors, s.linear, s.names].append(s)
    studies: Studies = {}
    for group in groups.values():
        studies |= dict.fromkeys(group, study_for(group))
    return studies
