"""What a user of the labelling command does, for the tests that run it."""

import csv
import io
import json
import random
import sys
from pathlib import Path
from unittest import mock

import label

ROOT = Path(__file__).parents[1]
SMALL = dict(vectors="none", units=8, steps=6, passes=4, pool_sample=60, query=5, pool_dims=8, device="cpu")
ABLE = dict(units=16, steps=80, pool_dims=32, lr=0.02)  # for tests that need right predictions
LABEL = "tickets.csv --out job --settings small.json".split()
SHEET = [*LABEL, "--sheet"]
PREDICT = "predict tickets.csv --out job".split()


def tickets(count, classes=("billing", "bug"), start=0):
    """Texts whose words give their class away, with that class."""
    rows = {}
    for n in range(start, start + count):
        name, draw = classes[n % len(classes)], random.Random(n)
        words = [f"{name}{draw.choice('abc')}" for _ in range(3)] + draw.sample(
            "the a my our is was".split(), 3
        )
        rows[" ".join(words) + f" ticket {n}"] = name
    return rows


def write_rows(path, rows, separator=",", encoding="utf-8"):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows(rows)


def write_tickets(truth, labelled=0, path="tickets.csv", **settings):
    """The first `labelled` rows get their class."""
    rows = [(n, text, name if n < labelled else "") for n, (text, name) in enumerate(truth.items())]
    write_rows(path, [("id", "text", "label"), *rows])
    Path("small.json").write_text(json.dumps(SMALL | settings))
    return truth


def run(*words, keys=""):
    with mock.patch.object(sys, "stdin", io.StringIO(keys)):
        assert label.main(list(map(str, words))) == 0


def output(capsys, *words, keys=""):
    capsys.readouterr()
    run(*words, keys=keys)
    return capsys.readouterr()


def refusal(capsys, *words):
    capsys.readouterr()
    with mock.patch.object(sys, "stdin", io.StringIO()):
        assert label.main(list(map(str, words))) == 2
    lines = capsys.readouterr().err.splitlines()
    assert [line for line in lines if line.startswith("dal-label")] == lines[-1:]
    return lines[-1]


def log():
    from dal_label.store.answers import Log  # stored/make.py also runs releases that lack it

    return Log(Path("job/answers.jsonl"))


def undo(session):
    """Take back the last answer, as the terminal does."""
    last = session.texts.last_answer()
    return last and session.answers.undo(last.id, last.votes)


def wait(session):
    """Return when the background has nothing left to do."""
    while session.learning.is_training():
        session.learning._training.result()


def typing(keys, *words):
    run(*LABEL, *words, keys=keys)
    return log().answers


def sheet(name):
    """Its rows, without the ids of the user's file."""
    with open(f"job/{name}.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    return [row[:-1] for row in rows] if header[-1] == "file_id" else rows


def fill(name, rows, **form):
    write_rows(f"job/{name}.csv", [("id", "label", "text"), *rows], **form)


def answer(name, truth, copy=None, spelling=None):
    """Fill in a sheet, or a copy of it, with the true classes in the given spelling."""
    rows = [[id_, (spelling or {}).get(truth[text], truth[text]), text] for id_, _, text, *_ in sheet(name)]
    fill(copy or name, rows)
    return rows


def predictions(capsys, *words):
    return list(csv.DictReader(io.StringIO(output(capsys, *words or PREDICT).out, newline="")))
