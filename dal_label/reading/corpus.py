"""A person's labelled file as a corpus for simulations: `dal.py --dataset FILE`."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from dal import require
from dal_label.reading.contents import sole
from dal_label.reading.table import Table

LEAST_TEXTS = 20
SHARES = {"test": 0.10, "validation": 0.09}


def labelled_table(path: str, s: Any) -> Table:
    options = dict(worksheet=s.worksheet, header=s.header, blank=s.blank, classes=s.classes)
    table = Table(path, s.text_column, s.label_column, s.encoding, **options)
    if table.label_at is None:
        table.column(s.label_column)
    return table


def examples(s: Any) -> list[tuple[str, str]]:
    """The distinct labelled texts of `s.dataset` with their classes, in the file's order.

    Texts that differ only in letter case are one to the model, and must not fall on both sides of the split.
    """
    missing = f"--dataset {s.dataset} is neither demo, imdb, subj, trec nor a file: check the name"
    require(Path(s.dataset).expanduser().is_file(), missing)
    table = labelled_table(s.dataset, s)
    copies = defaultdict(list)
    for text, label in table.labels().items():
        copies[text.casefold()].append((text, label))
    labelled = [(pairs[0][0], label) for pairs in copies.values() if (label := sole(dict(pairs).values()))]
    print(table.summary(), file=sys.stderr)
    enough = len(labelled) >= LEAST_TEXTS and len({label for _, label in labelled}) > 1
    fix = "label.py can label it"
    require(enough, f"{s.dataset} needs {LEAST_TEXTS} labelled texts in 2 classes or more: {fix}")
    return labelled


def held_out_examples(s: Any) -> list[tuple[str, str]]:
    """Every labelled row of `s.test_file`. Duplicates stay, so that accuracy is that of the published set."""
    table = labelled_table(s.test_file, s)
    table.labels()  # checks the classes and the limits
    print(table.summary(), file=sys.stderr)
    labelled = [(record.text, record.label) for record in table if record.text and record.label]
    require(labelled, f"--test-file {s.test_file} has no labelled text: check --label-column")
    return labelled


def split_by_class(labels: list[str]) -> dict[str, list[int]]:
    """Rows for the pool, validation and test: 81, 9 and 10% of each class, in a fixed shuffled order.

    Every class is in the pool, and every class of two texts or more is in the test set.
    """
    sizes = Counter(labels)
    left = {label: quotas(size) for label, size in sizes.items()}
    splits: dict[str, list[int]] = {"pool": [], "validation": [], "test": []}
    rng = np.random.RandomState(0)  # numpy keeps this generator's output the same in every release
    for row in rng.permutation(len(labels)).tolist():
        name = left[labels[row]].pop()
        splits[name].append(row)
    pooled = Counter(labels[row] for row in splits["pool"])
    for name in SHARES:
        if not splits[name]:
            fix = "label more texts of each class"
            require(
                splits["pool"] and max(pooled.values()) > 1, f"too few texts share a class to split: {fix}"
            )
            row = max(splits["pool"], key=lambda row: pooled[labels[row]])
            splits["pool"].remove(row)
            pooled[labels[row]] -= 1
            splits[name].append(row)
    return {name: rng.permutation(rows).tolist() for name, rows in splits.items()}


def quotas(size: int) -> list[str]:
    """A split's name for each text of a class."""
    test = max(round(size * SHARES["test"]), size > 1)
    validation = round(size * SHARES["validation"])
    return ["pool"] * (size - test - validation) + ["validation"] * validation + ["test"] * test
