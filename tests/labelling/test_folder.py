"""The folder is private, takes answers only into its own log, and gives files that other programs read."""

import csv
import errno
import json
import os
import shutil
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import dal
from dal_label.session import Session
from dal_label.store.answers import Log
from dal_label.store.settings import Options
from dal_text.rounds import Rounds
from using import LABEL, PREDICT, SHEET, SMALL, log, run, tickets, typing, wait, write_rows, write_tickets

AWKWARD = ["=1+1", "@bob hello", "+44 20", "007", "1-2", "café 送餐", "two\nlines"]
posix = pytest.mark.skipif(os.name != "posix", reason="no modes, and no deleting of an open file")


def opened(out="job"):
    return Session.open(Path(out), Path("tickets.csv"), Options({}, ["billing", "bug"], SMALL))


@pytest.fixture
def gate(monkeypatch):
    """A training says that it has begun, and waits for the word to go on."""
    begun, go_on, train = threading.Event(), threading.Event(), Rounds.train
    monkeypatch.setattr(Rounds, "train", lambda *args: begun.set() or (go_on.wait(60) and train(*args)))
    return begun, go_on


@posix
@pytest.mark.parametrize(
    "remove", [shutil.rmtree, lambda path: os.rename(path, "moved")], ids=["deleted", "moved"]
)
def test_a_folder_that_goes_during_a_training_takes_no_answer_and_loses_none(gate, remove):
    write_tickets(tickets(30), labelled=10)
    with opened() as session:
        first, second, *_ = session.answers.next_batch()
        session.answers.give(first.id, "bug")
        session.learning.train_in_background()
        gate[0].wait(60)
        remove("job")
        gate[1].set()
        wait(session)
        assert not Path("job").exists()
        opened().close()  # a new folder of that name
        with pytest.raises(dal.UserError, match="moved, replaced or deleted, so that was not saved"):
            session.answers.give(second.id, "bug")
        assert session.status().lost
        assert log().answers == {}
        session.results.export(Path("all.csv"), predictions=False)
        Path("job/answers.jsonl").write_bytes(session.results.saved_log())
    assert sum(bool(row["answer"]) for row in csv.DictReader(Path("all.csv").read_text().splitlines())) == 11
    assert log().answers == {first.text: "bug"}


def test_closing_refuses_answers_while_it_waits_for_the_training(gate):
    write_tickets(tickets(30), labelled=10)
    session = opened()
    session.learning.train_in_background()
    gate[0].wait(60)
    closing = threading.Thread(target=session.close)
    closing.start()
    while session.writable:
        closing.join(0.01)
    with pytest.raises(dal.UserError, match="nothing was saved"):
        session.answers.give(session.answers.next_batch()[0].id, "bug")
    gate[1].set()
    closing.join()
    assert Path("job/model.pt").exists()


@posix
@pytest.mark.parametrize("before, mode", [(None, 0o700), ([], 0o700), (["notes.md"], 0o755)])
def test_texts_and_answers_are_private(before, mode):
    write_tickets(tickets(30), labelled=10)
    if before is not None:
        Path("job").mkdir()
        Path("job").chmod(0o755)
        for name in before:
            Path("job", name).touch()
    run(*SHEET)
    assert stat.S_IMODE(Path("job").stat().st_mode) == mode
    written = [path for path in Path("job").iterdir() if path.name not in ("lock", "notes.md")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in written] == [0o600] * 5


def test_a_read_only_disk_is_named_as_the_cause(monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.EROFS, "Read-only file system")

    write_tickets(tickets(30))
    with opened() as session, pytest.raises(dal.UserError, match=r"\(Read-only file system\).* not saved$"):
        monkeypatch.setattr(os, "fsync", refuse)
        session.answers.give(session.answers.next_batch()[0].id, "bug")


def calls_to_replay(answers):
    events = [{"format": 3}, *({"text": str(n), "label": "a"} for n in range(answers))]
    for n in range(0, answers, 10):
        events += [{"text": str(n), "label": "b"}, {"text": str(n), "undo": True, "restore": True}]
    Path("answers.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    calls = []
    sys.setprofile(lambda *call: calls.append(None))
    replayed = Log(Path("answers.jsonl"))
    sys.setprofile(None)
    assert list(replayed.answers.items()) == [(str(n), "a") for n in range(answers)]
    return len(calls)


def test_the_log_replays_in_linear_time():
    assert calls_to_replay(2000) < 11 * calls_to_replay(200)


def label_awkward_texts():
    write_tickets({})
    write_rows(
        "tickets.csv",
        [("text", "label", "", ""), *((text, "+-"[n % 2], n) for n, text in enumerate(AWKWARD))],
    )
    typing("", "--classes", "+", "-")


def test_json_lines_have_the_exact_cells():
    label_awkward_texts()
    run(*PREDICT, "--answers", "--output", "all.jsonl")
    rows = [json.loads(line) for line in Path("all.jsonl").read_text().splitlines()]
    assert [(row["text"], row["final_label"]) for row in rows] == list(zip(AWKWARD, "+-" * 4, strict=False))
    assert [row[""] for row in rows] == list("0123456")


def test_dals_own_csv_is_labelled_on_with_its_answers():
    write_tickets({})
    write_rows("tickets.csv", [["text"], *([text] for text in AWKWARD)])
    answers = typing("1212q", "--classes", "+", "-")
    run(*PREDICT, "--answers", "--output", "all.csv")
    run("all.csv", *LABEL[1:], "--label-column", "answer", keys="111")
    assert len(log().answers) == 7
    assert answers.items() <= log().answers.items()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="no LibreOffice")
def test_libreoffice_reads_a_written_workbook_as_it_was_meant(tmp_path):
    label_awkward_texts()
    with Session.open(Path("job"), Path("tickets.csv")) as session:
        session.results.export(Path("all.xlsx"))
    convert = ["--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76", "all.xlsx"]
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", *convert], check=True, capture_output=True, timeout=120)
    with open("all.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["text"], row["final_label"]) for row in rows] == list(zip(AWKWARD, "+-" * 4, strict=False))
    assert all(0.5 <= float(row["probability"]) <= 1 for row in rows)
