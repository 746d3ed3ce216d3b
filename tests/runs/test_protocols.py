"""What a simulation is tested on, how it starts, and how its oracle answers."""

import csv
from pathlib import Path

import pytest

import dal
from dal_runs import data
from helpers import flags, refusal, run, tiny

EXAMPLES = list(dict(dal.demo_examples()[:160]).items())
FILES = dict(dataset="train.csv", test_file="test.csv", vectors="none")


def write_csv(name, examples):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *examples])


@pytest.mark.parametrize("stratify", [False, True])
def test_a_test_file_is_the_test_set_row_for_row(capsys, stratify):
    tests = [*sorted(EXAMPLES[100:130], key=lambda example: example[1]), EXAMPLES[100], EXAMPLES[0]]
    write_csv("train.csv", EXAMPLES[:100])
    write_csv("test.csv", [*tests, ("not labelled", "")])
    corpus, texts = data.load_corpus(tiny(**FILES, stratify=stratify), raw=True)
    assert list(zip(texts, corpus.labels, strict=True)) == EXAMPLES[:100] + tests
    assert sorted(corpus.splits["test"]) == list(range(100, 132))
    assert corpus.splits["test"] != list(range(100, 132))  # --test-sample takes the first rows
    assert sorted(corpus.splits["pool"] + corpus.splits["validation"]) == list(range(100))
    assert len(corpus.splits["validation"]) in (9, 10)
    assert "1 test text(s) are in the training file too" in capsys.readouterr().err


def test_a_test_file_names_a_folder_by_its_content_alone():
    write_csv("train.csv", EXAMPLES[:100])
    write_csv("test.csv", EXAMPLES[100:130])
    (rows,) = run(**FILES, rounds=1).values()
    assert rows[-1]["tested"] == 30
    Path("test.csv").rename("moved.csv")
    assert len(run(**FILES | dict(test_file="moved.csv"), rounds=0)) == 1
    write_csv("test.csv", EXAMPLES[100:131])
    assert len(run(**FILES, rounds=0)) == 2


@pytest.mark.parametrize("tests, changes, cause", [
    (EXAMPLES[100:], dict(dataset="demo"), "goes with a training file"),
    (EXAMPLES[100:], dict(test_file="nowhere.csv"), "nowhere.csv is not a file"),
    (EXAMPLES[:100], {}, "two separate files"),
    ([(text, "") for text, _ in EXAMPLES[100:]], {}, "no labelled text"),
    ([(text, "abc".index(label)) for text, label in EXAMPLES[100:]], {}, "none of the classes"),
], ids=lambda value: value if isinstance(value, str) else "")  # fmt: skip
def test_a_test_file_that_cannot_test_is_refused(capsys, tests, changes, cause):
    write_csv("train.csv", EXAMPLES[:100])
    write_csv("test.csv", tests)
    assert cause in refusal(capsys, flags(**FILES | changes))
    assert not Path("runs").exists()
