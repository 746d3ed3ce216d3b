"""The model always follows the answers."""

import os
import shutil
from pathlib import Path

import pytest

from dal_text import disk
from dal_text.classifier import Classifier
from mock_encoder import model  # noqa: F401
from using import (
    ABLE,
    LABEL,
    PREDICT,
    SHEET,
    answer,
    fill,
    output,
    predictions,
    refusal,
    run,
    tickets,
    typing,
    write_rows,
    write_tickets,
)

pytestmark = pytest.mark.slow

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
    assert Classifier.load("job").classes == ["billing", "bug"]
    assert not Path("job/batch-3.csv").exists()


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
    typing("1ny\nq", "--classes", "x")
    assert Classifier.load("job").classes == ["x", "y"]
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
    assert len(rows) == 18
    assert Classifier.load("job").classes == ["billing", "bug"]
    assert all(row["answer"] == truth[row["text"]].replace("crash", "bug") for row in rows)


def test_find_asks_for_the_rare_class_counts_it_and_is_remembered(capsys):
    truth = write_tickets(
        tickets(150, ["rare"] + ["common"] * 9), labelled=12, query=6, pool_sample=150, **ABLE
    )
    assert "'rar' (nearest: 'rare')" in refusal(capsys, *SHEET, "--find", "rar")
    run(*SHEET, "--find", "Rare")
    assert [row[1] for row in answer("batch-1", truth)] == ["rare"] * 6
    shown = output(capsys, *SHEET).out
    assert "Found 8 of 'rare' in 18 texts" in shown
    assert "Found" not in output(capsys, *LABEL, "--no-find").out


def test_a_typo_that_is_corrected_in_all_its_answers_needs_no_flag(capsys):
    truth = write_tickets(tickets(40), query=10)
    run(*SHEET)
    rows = answer("batch-1", truth, spelling=dict(billing="biling"))
    run(*SHEET)
    fill("batch-1", [(id_, "billing", text) for id_, name, text in rows if name == "biling"][:1])
    assert "unknown class 'billing'" in refusal(capsys, *PREDICT)
    fill("batch-1", [(id_, truth[text], text) for id_, _, text in rows])
    assert {row["predicted"] for row in predictions(capsys)} == {"billing", "bug"}


def test_labelled_rows_that_are_added_to_the_file_reach_the_next_prediction(capsys):
    truth = write_tickets(tickets(20), labelled=20)
    typing("")
    write_tickets(truth | tickets(6, ["other"], start=50), labelled=26)
    assert "Training on 26 labels" in output(capsys, *PREDICT).err
    write_tickets(tickets(6, ["later"], start=90), labelled=6)  # other texts, under the same name
    assert "6 new labelled texts" in output(capsys, *PREDICT).err
    assert Classifier.load("job").classes == ["billing", "bug", "other"]


@pytest.mark.parametrize("along", [True, False])
def test_a_copied_folder_follows_the_file_that_went_with_it_or_the_one_that_stayed(capsys, along):
    truth = write_tickets(tickets(20), labelled=20)
    typing("")
    shutil.copytree("job", "copy/job")
    file = "copy/tickets.csv" if along else "tickets.csv"
    write_tickets({text: name + "s" for text, name in truth.items()}, labelled=20, path=file)
    assert {row["predicted"] for row in predictions(capsys, "predict", file, "--out", "copy/job")} == {
        "billings",
        "bugs",
    }


def test_an_encoding_is_not_assumed_for_a_file_that_has_changed(capsys):
    rows = [("text", "label"), *((text, name + "é") for text, name in tickets(20).items())]
    write_tickets({})
    write_rows("tickets.csv", rows, encoding="cp1252")
    typing("", "--encoding", "cp1252")
    write_rows("tickets.csv", rows)
    run("report", "--out", "job")
    assert Classifier.load("job").classes == ["billingé", "bugé"]
    write_rows("tickets.csv", [*rows, ("a ticket", "café")], encoding="cp1252")
    assert "as they last were, because" in output(capsys, "report", "--out", "job").err
    assert "from 21 labels" in output(capsys, "report", "--out", "job", "--encoding", "cp1252").out


@pytest.mark.parametrize("pattern", ["vectors-*.pt", "model.pt", "texts.json.gz"])
def test_a_file_that_is_cut_in_half_is_named_and_the_advice_works(capsys, pattern):
    write_tickets(tickets(20), labelled=20)
    typing("")
    (path,) = Path("job").glob(pattern)
    os.truncate(path, path.stat().st_size // 2)
    message = refusal(capsys, "report", "--out", "job")
    assert path.name in message
    assert "damaged" in message
    assert "delet" in message
    for named in Path("job").iterdir():
        if named.name in message:
            named.unlink()
    typing("")
    assert "from 20 labels" in output(capsys, "report", "--out", "job").out


def test_an_encoder_is_remembered_encodes_each_text_once_and_can_be_turned_off(capsys, model):  # noqa: F811
    truth = write_tickets(tickets(60, [letter * 3 for letter in "abcdefghij"]), labelled=30)
    model.hint = lambda text: ord(text[0]) - ord("a")
    assert "--encoder" not in output(capsys, *SHEET, "--encoder", "mock").err
    answer("batch-1", truth)
    assert [row["predicted"] for row in predictions(capsys)] == list(truth.values())
    assert sorted(text for text in model.seen if text in truth) == sorted(truth)
    run(*SHEET, "--encoder", "none")
    write_tickets(tickets(5, start=100), path="new.csv")
    seen = len(model.seen)
    assert len(predictions(capsys, "predict", "new.csv", "--out", "job")) == 5
    assert len(model.seen) == seen


def test_predict_can_turn_the_encoder_off(capsys, model):  # noqa: F811
    write_tickets(tickets(30), labelled=10)
    typing("", "--encoder", "mock")
    write_tickets(tickets(5, start=100), path="new.csv")
    seen = len(model.seen)
    assert len(predictions(capsys, "predict", "new.csv", "--out", "job", "--encoder", "none")) == 5
    assert len(model.seen) == seen


def test_a_new_training_names_its_cause(capsys, model):  # noqa: F811
    write_tickets(tickets(30), labelled=10)
    disk.write(Path("mine/weights"), "first")
    typing("", "--encoder", "mine")
    disk.write(Path("mine/weights"), "second")
    assert "The model's encoder has changed" in output(capsys, *PREDICT).err
    Path("job/model.pt").unlink()
    assert "The folder has no model yet." in output(capsys, *PREDICT).err
    run(*RENAME, "bug", "defect")
    assert "The answers have changed." in output(capsys, *PREDICT).err
