"""The model's class for each row of a file."""

from __future__ import annotations

import argparse
import csv
import io
import sys
from collections.abc import Iterator
from typing import Any

import dal
from dal_label.answers import Log
from dal_label.display import as_text, printable

CHUNK = 4096  # rows predicted at a time


def chunks(table: dal.Table) -> Iterator[list[Any]]:
    chunk, characters = [], 0
    for record in table:
        chunk.append(record)
        characters += sum(map(len, record.cells))
        if len(chunk) == CHUNK or characters > 10**7:
            yield chunk
            chunk, characters = [], 0
    yield from filter(None, [chunk])


def predict(args: argparse.Namespace, table: dal.Table) -> None:
    """The file's columns, then the class, its probability, and the entropy of the passes' mean, in nats."""
    classifier = dal.Classifier.load(args.out, args.device or "auto")
    for _ in table:  # a bad row is reported before there is any output
        pass
    log = Log(args.out / "answers.jsonl")
    for sheet in filter(log.unread, sorted(args.out.glob("batch-*.csv"))):
        print(f"The answers in {sheet} are not used yet: first label with --sheet again.", file=sys.stderr)
    added = ["predicted", "probability", "uncertainty", *(["answer"] if args.answers else [])]
    while set(added) & set(map(dal.class_name, table.columns)):
        added = ["dal_" + name for name in added]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    writer, safe = csv.writer(sys.stdout), printable if sys.stdout.isatty() else str
    writer.writerow(as_text(safe(name)) for name in table.columns + added)
    for chunk in chunks(table):
        texts = [record.text for record in chunk]
        confidence_N, class_N = classifier.predict(texts).max(-1)
        entropy_N = dal.acquire("entropy", classifier.sample(texts))
        for record, c, confidence, entropy in zip(chunk, class_N, confidence_N, entropy_N, strict=True):
            cells = (
                [classifier.classes[c], f"{confidence:.4f}", f"{entropy:.4f}"] if record.text else [""] * 3
            )
            cells += [record.label or log.answers.get(record.text) or ""] * args.answers
            writer.writerow(as_text(safe(cell)) for cell in record.cells + cells)
