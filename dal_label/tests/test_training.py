"""The model always follows the answers."""

import os
from pathlib import Path

import pytest
from using import (
    ABLE,
    LABEL,
    PREDICT,
    SHEET,
    answer,
    output,
    predictions,
    refusal,
    run,
    tickets,
    typing,
    write_tickets,
)

from dal_label.classifier import Classifier

RENAME = ["rename", "--out", "job"]


@pytest.mark.parametrize(
    "command", [SHEET, PREDICT, ["report", "--out", "job"]], ids=["label", "predict", "report"]
)
def test_a_correction_in_an_old_sheet_retrains_while_the_last_is_blank(command):
    truth = write_tickets(tickets(40), query=10)
    run(*SHEET)
    answer("batch-1", truth, spelling=dict(billing="biling"))
    run(*SHEET)
    assert Classifier.load("job").classes == ["biling", "bug"]
    answer("batch-1", truth)
    run(*command, "--classes", "billing")
    assert Classifier.load("job").classes == ["billing", "bug"] and not Path("job/batch-3.csv").exists()


def test_a_model_that_is_up_to_date_is_not_trained_again(capsys):
    write_tickets(tickets(30), labelled=10)
    run(*SHEET)
    for command in (SHEET, PREDICT, ["report", "--out", "job"]):
        assert "Train" not in "".join(output(capsys, *command))


def test_predicting_another_file_follows_corrections_in_the_first_and_survives_its_loss(capsys, monkeypatch):
    truth = write_tickets(tickets(30), labelled=20)
    write_tickets(tickets(6, start=100), path="new.csv")
    run(*SHEET)
    write_tickets({text: name + "s" for text, name in truth.items()}, labelled=20)
    new = ["predict", "new.csv", "--out", "job"]
    assert [row["predicted"] for row in predictions(capsys, *new)] == ["billings", "bugs"] * 3
    write_tickets(tickets(6, start=100))  # next month's texts, under the same name
    assert [row["predicted"] for row in predictions(capsys)] == ["billings", "bugs"] * 3
    os.remove("tickets.csv")
    run(*RENAME, "bugs", "fault")
    assert [row["predicted"] for row in predictions(capsys, *new)] == ["billings", "fault"] * 3


def test_no_model_outlives_its_answers(capsys):
    write_tickets(tickets(30))
    typing("12q", "--classes", "x", "y")
    typing("uq")
    assert "at least two classes" in refusal(capsys, *PREDICT)


def test_merging_reaches_the_file_the_sheets_and_the_command_line(capsys):
    truth = write_tickets(tickets(45, ["billing", "bug", "crash"]), labelled=9, query=9)
    words = [*SHEET, "--classes", "billing", "bug", "crash"]
    run(*words)
    answer("batch-1", truth)
    assert "'crsh' (nearest: 'crash')" in refusal(capsys, *RENAME, "crsh", "bug")
    assert "'crash' merged into 'bug'" in output(capsys, *RENAME, "Crash", "bug").out
    assert "texts; billing, bug)" in output(capsys, *words).out
    rows = [row for row in predictions(capsys, *PREDICT, "--answers") if row["answer"]]
    assert len(rows) == 18 and Classifier.load("job").classes == ["billing", "bug"]
    assert all(row["answer"] == truth[row["text"]].replace("crash", "bug") for row in rows)


def test_find_asks_for_the_rare_class_counts_it_and_is_remembered(capsys):
    truth = write_tickets(
        tickets(150, ["rare"] + ["common"] * 9), labelled=12, query=6, pool_sample=150, **ABLE
    )
    assert "'rar' (nearest: 'rare')" in refusal(capsys, *SHEET, "--find", "rar")
    run(*SHEET, "--find", "Rare")
    assert [row[1] for row in answer("batch-1", truth)] == ["rare"] * 6
    shown = output(capsys, *SHEET).out
    assert "Found 6 " in shown and "8 are known" in shown
    assert "Found" not in output(capsys, *LABEL, "--no-find").out
