"""Folders that earlier releases left. stored/make.py says what was done in each."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from dal_label.session import Session
from dal_label.store.answers import Log
from dal_label.store.settings import Options
from dal_text.classifier import Classifier
from dal_text.files.source import Several
from using import (
    LABEL,
    PREDICT,
    SHEET,
    answer,
    log,
    output,
    predictions,
    refusal,
    run,
    sheet,
    tickets,
    undo,
    write_tickets,
)

STORED = Path(__file__).parent / "stored"
RELEASES = ["0.2", "0.3.1", "0.4.0", "0.5.0"]


def unpack(release):
    """Copy a release's files here, and return each text's true class."""
    shutil.copytree(STORED / release, ".", dirs_exist_ok=True)
    return json.loads(Path("truth.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("out", ["trained", "typed"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_folder_predicts_as_it_did_and_stays_unchanged(capsys, release, out):
    unpack(release)
    before = contents(out)
    then = csv.DictReader(Path(out + ".csv").read_text("utf-8").splitlines())
    for old, new in zip(then, predictions(capsys, *PREDICT[:-1], out, "--answers"), strict=True):
        assert (old["predicted"], old["answer"]) == (new["predicted"], new["answer"])
        for column in ("probability", "uncertainty"):
            assert float(old[column]) == pytest.approx(float(new[column]), abs=2e-4)
    assert contents(out) == before


@pytest.mark.parametrize("release", ["0.2", "0.5.0"])
def test_a_model_that_read_no_names_stays_until_another_is_declared(capsys, release):
    unpack(release)
    command = *PREDICT[:-1], "typed", "--classes"
    assert "Training" not in output(capsys, *command, "x", "y").err
    run(*command, "z")
    assert Classifier.load("typed").classes == ["x", "y", "z"]


@pytest.mark.parametrize("release", RELEASES)
def test_labelling_in_the_terminal_goes_on(release):
    unpack(release)
    run("tickets.csv", "--out", "typed", keys="1q")
    assert list(Log(Path("typed/answers.jsonl")).answers.values()) == ["x", "y", None, "y", "y", "x"]


def test_the_sheets_of_0_2_go_on_once_the_folder_has_its_texts(capsys):
    truth = unpack("0.2")
    write_tickets(tickets(9, start=100), labelled=9, path="other.csv")
    assert "run the labelling command" in refusal(capsys, "report", "other.csv", "--out", "job")
    assert {row["predicted"] for row in predictions(capsys)} == {"billing", "bug"}
    answer("batch-2", truth)
    run(*SHEET)
    run(*LABEL, keys="1q")
    assert len(log().answers) == 21
    assert log().format == 4


@pytest.mark.parametrize("command", [SHEET, PREDICT], ids=["label", "predict"])
def test_the_answers_that_0_3_1_passed_over_are_used_under_their_new_names(command):
    truth = unpack("0.3.1")
    assert len(log().answers) == 10
    run(*command)
    now = dict(bug="defect", billing="bug")
    assert log().answers == {text: now[truth[text]] for *_, text in sheet("batch-1") + sheet("batch-2")}


def test_the_sheets_of_0_4_go_on():
    truth = unpack("0.4.0")
    answer("batch-2", truth)
    run(*SHEET)
    assert log().answers == {text: truth[text] for *_, text in sheet("batch-1") + sheet("batch-2")}


def test_a_screening_of_0_4_keeps_its_answers_and_asks_about_the_papers_that_it_had_lost(capsys):
    unpack("0.4.0")
    assert (
        "Found 4 of 'include' in 10 texts; 2 unread, 1 undecided"
        in output(capsys, "report", "--out", "screened").out
    )
    with Session.open(Path("screened"), Several([Path("papers.csv"), Path("more.ris")])) as session:
        assert len(session.texts.answered()) == 11
        assert sorted(item.text for item in session.answers.next_batch()) == ["Editorial", "Moths by night"]
        assert session.status().screening.stopping == (1, 2)  # its log does not say how a text was reached
    rows = predictions(capsys, "predict", "papers.csv", "more.ris", "--out", "screened", "--answers")
    assert [row["answer"] for row in rows[-4:]] == ["exclude", "", "exclude", ""]


def test_answers_of_0_4_to_two_copies_of_a_paper_are_a_disagreement():
    unpack("0.4.0")
    with Session.open(Path("twice"), Path("papers.csv")) as session:
        (item,) = session.texts.disputes()
        assert sorted(item.votes.values()) == ["exclude", "include"]
        assert session.answers.give(item.id, "include", item.votes).label == "include"
        assert undo(session) == item


def test_a_folder_of_0_5_takes_its_files_capitals_and_keeps_its_corrections_and_renames(capsys):
    unpack("0.5.0")
    command = "predict", "capitals.csv", "--out", "capitals", "--answers"
    expected = ["PII", "PII", "other", *["Billing", "PII", "other"] * 2, "Billing", "urgent", ""]
    before = contents("capitals")
    assert [row["answer"] for row in predictions(capsys, *command)] == expected
    assert contents("capitals") == before
    run("capitals.csv", "--out", "capitals", keys="q")
    assert [row["answer"] for row in predictions(capsys, *command)] == expected
    assert Classifier.load("capitals").classes == ["Billing", "PII", "other", "urgent"]


def test_an_answer_of_0_5_follows_its_paper_into_print():
    unpack("0.5.0")
    record = dict(
        TY="JOUR", TI="How bees sleep through the winter", AB="They rest.", AU="Obi, B", VL=7, SP=31
    )
    lines = [f"{tag}  - {value}\n" for tag, value in (record | dict(DO="10.1000/bees", ER="")).items()]
    Path("printed.ris").write_text("".join(lines))
    with Session.open(Path("early"), Path("printed.ris"), Options(classes=["Include"])) as session:
        (item,) = session.texts.answered()
        assert (item.text[-10:], item.label) == ("They rest.", "Include")
