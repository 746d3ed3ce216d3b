"""Exports and several files of papers, through the commands."""

import json
from pathlib import Path

import pytest

from dal_label.store import folder
from dal_text.files.table import Table
from using import SMALL, log, output, predictions, refusal, run, sheet

JOB = "--out job --settings small.json".split()
CLASSES = "--classes include exclude".split()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.json").write_text(json.dumps(SMALL))


def save_papers():
    """Eight papers, of which four are in both files, and only there with an abstract."""
    Path("a.ris").write_text("".join(f"TY  - JOUR\nTI  - Bees {n}\nER  - \n" for n in range(6)))
    Path("b.txt").write_text(
        "".join(f"PMID- {n}\nTI  - Bees {n}.\nAB  - They sleep.\n\n" for n in range(2, 8))
    )


def test_several_files_are_labelled_counted_and_written_back(capsys):
    save_papers()
    said = output(capsys, *JOB, *CLASSES, "a.ris", "b.txt", keys="121q").err
    assert "Read a.ris, b.txt (12 records): 8 texts, 4 duplicates" in said
    assert folder.counts_of(log()) == ({"../a.ris": 6, "../b.txt": 6}, 4, 0, 8)
    run("predict", "b.txt", "a.ris", "--out", "job", "--output", "out.ris")
    assert {text: label for text, label in Table("out.ris").labels().items() if label} == log().answers
    assert Path("out.ris").read_text().count("KW  - dal_predicted: ") == 5
    assert "would overwrite" in refusal(capsys, "predict", "b.txt", "--out", "job", "--output", "a.ris")
    rows = predictions(capsys, "predict", "a.ris", "b.txt", "--out", "job")
    assert (rows[-1]["title"], rows[-1]["abstract"]) == ("Bees 7.", "They sleep.")


def test_a_further_file_with_better_copies_loses_no_answer(capsys):
    save_papers()
    run("a.ris", *JOB, *CLASSES, keys="12121q")
    said = output(capsys, "b.txt", "a.ris", *JOB, keys="q")
    assert "Not used" not in said.err
    assert log().answers.keys() <= folder.copied(log()).texts.keys()
    assert len(folder.copied(log()).texts) == 8


def test_a_change_in_any_of_the_files_is_noticed():
    save_papers()
    run("a.ris", "b.txt", *JOB, *CLASSES, keys="q")
    assert not folder.source_changed(log())
    Path("b.txt").write_text("PMID- 9\nTI  - Ants\n")
    assert folder.source_changed(log())


def test_the_text_that_was_found_is_remembered_and_a_hint_is_given_once(capsys):
    rows = "Ticket ID,Created,Description,Team,Notes\n1,2024-01-05,The box was very wet,x,{}\n"
    rows += "2,2024-01-06,The box came too late,x,\n"
    Path("a.csv").write_text(rows.format(""))
    first = output(capsys, "a.csv", *JOB, *CLASSES, keys="q").err
    assert "text from 'Description'" in first
    assert "values under 'Team':" in first
    assert "values under" not in output(capsys, "a.csv", *JOB, keys="q").err
    Path("a.csv").write_text(rows.format("We have asked the courier"))
    run("a.csv", *JOB, keys="11")
    assert log().answers.keys() == {"The box was very wet", "The box came too late"}


def test_a_folder_that_remembers_a_column_of_a_plain_file_opens():
    Path("a.txt").write_text("a box\nthe box\n")
    run("a.txt", *JOB, *CLASSES, keys="q")
    source = {key: log().source[key] for key in ("path", "relative", "checksum", "texts")}  # as dal 0.3's
    with open("job/answers.jsonl", "a") as file:
        print(json.dumps({"source": source | {"reading": {"text_column": ["abstract"]}}}), file=file)
    run("a.txt", *JOB, keys="11")
    assert log().answers == {"a box": "include", "the box": "include"}


def test_windows_punctuation_is_readable_and_keeps_its_answer(capsys):
    text = "\x93It\x92s wet\x94 \x96 \x80 5"
    Path("a.txt").write_text(f"{text}\nonly 5", "utf-8")
    run("a.txt", *JOB, *CLASSES, "--sheet")
    assert "“It’s wet” – € 5" in [row[2] for row in sheet("batch-1")]
    assert "“It’s wet” – € 5" in output(capsys, "a.txt", *JOB, keys="11").out
    assert log().answers == {text: "include", "only 5": "include"}


def test_a_file_that_is_left_out_is_named_in_labelling_and_in_the_included(capsys):
    save_papers()
    run(*JOB, *CLASSES, "a.ris", "--find", "include", keys="q")
    assert "slip" not in output(capsys, *JOB, "a.ris", "b.txt", keys="21111111").err
    assert "from a.ris 6 from b.txt 6 " in " ".join(output(capsys, "report", "--out", "job").out.split())
    included = "--out job --included".split()
    assert "Left out" not in output(capsys, "predict", "a.ris", "b.txt", *included).err
    shown = output(capsys, "predict", "b.txt", *included)
    assert f"Left out: {7 - shown.out.count('Bees')} included text" in shown.err
    said = output(capsys, *JOB, "b.txt", keys="q").err
    assert "was labelled from a.ris, b.txt. It now follows b.txt, without 2 of those 8 texts" in said
