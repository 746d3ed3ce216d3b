"""The command line, its settings, and the manual's commands."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from dal_label.store import folder
from using import (
    ABLE,
    LABEL,
    ROOT,
    answer,
    log,
    output,
    predictions,
    refusal,
    run,
    sheet,
    tickets,
    typing,
    write_rows,
    write_tickets,
)


@pytest.mark.parametrize("words, cause", [
    ("--query 0", "--query is 0"),
    ("--query 61", "lower --query"),
    ("--seed -1", "--seed is -1"),
    ("--acq nothing", "--acq 'nothing'"),
    ("--classes " + " ".join(f"c{n}" for n in range(300)), "300 classes"),
    ("--classes small.json", "use --classes-file"),
    ("--classes-file tickets.csv", "several columns"),
    ("--classes-file absent.txt", "absent.txt"),
    ("--text-column \x1b[2J", "no column"),
], ids=lambda value: value[:20])  # fmt: skip
def test_a_bad_flag_is_refused_in_its_own_name_and_leaves_nothing(capsys, words, cause):
    write_tickets(tickets(10))
    message = refusal(capsys, *LABEL, *words.split())
    assert cause in message
    assert "\x1b" not in message
    assert not Path("job").exists()


@pytest.mark.parametrize("content, cause", [
    ('{"texts": 1}', "texts"), ('{"oracle": 1}', "oracle"), ('{"command": "train"}', "command"),
    ("[" * 200_000, "small.json"), ("[]", "small.json"), ('{"steps": true}', "steps"),
    ('{"rounds": 3}', "'rounds' in small.json"), ('{"init": 3}', "'init'"), ('{"stop": true}', "'stop'"),
    ('{"find": ["a"]}', "find"), ('{"text_column": {}}', "text"),
], ids=lambda value: value[:20])  # fmt: skip
def test_a_bad_settings_file_is_refused(capsys, content, cause):
    write_tickets(tickets(10))
    Path("small.json").write_text(content)
    assert cause in refusal(capsys, *LABEL, "--vectors", "none")
    assert not Path("job").exists()


def test_settings_are_remembered_and_steps_override_epochs():
    write_tickets(tickets(10), labelled=10, epochs=2)
    typing("", "--seed", 3)
    Path("small.json").write_text('{"steps": 3}')
    typing("")
    assert log().settings.items() >= dict(epochs=0, steps=3, seed=3, vectors="none").items()


@pytest.mark.parametrize("words, text", [
    ("--text-column body mail.csv --out job", "b"),
    ("--out job --text-column title body mail.csv", "a b"),
    ("--out job mail.csv --text-column title --text-column 2", "a b"),
    ("--text-column body --out job --classes x y mail.csv", "b"),
])  # fmt: skip
def test_the_file_may_follow_a_list_and_its_columns_are_remembered(words, text):
    write_tickets({})
    write_rows("mail.csv", [("title", "body"), ("a", "b c"), ("a", "b d")])
    run(*words.split(), "--settings", "small.json", "--sheet")
    assert {row[2] for row in sheet("batch-1")} == {text + " c", text + " d"}
    run("mail.csv", "--out", "job", keys="nx\nnx\n")
    assert log().answers == {text + " c": "x", text + " d": "x"}


def test_a_folder_cannot_make_predict_run_code():
    write_tickets(tickets(10), labelled=10)
    typing("")
    Path("mine.py").write_text("open('ran', 'w')")
    with folder.locked(Path("job")) as answers:
        answers.add({"settings": log().settings | dict(acq="mine.py:score", learner="mine.py:fit")})
    run("predict", *LABEL[:3])
    assert not Path("ran").exists()


def test_a_missing_file_is_named(capsys):
    assert "absent.csv is not a file" in refusal(
        capsys, "--text-column", "body", "absent.csv", "--out", "job"
    )
    assert "file of texts is missing" in refusal(capsys, "predict", "--out", "job")
    assert "holds no answers.jsonl" in refusal(capsys, "report", "--out", "job")


def test_the_manuals_commands_end_in_a_report_and_a_labelled_file(capsys, monkeypatch):
    truth = write_tickets(tickets(400, ["billing", "bug", "other"]) | {"=1+1": "bug", "": ""})
    Path("small.json").write_text(json.dumps(ABLE | dict(vectors="none")))
    page = (ROOT / "docs" / "own-texts.md").read_text("utf-8")
    lines = re.findall(r"^python label\.py (.*tickets.*)", page, re.MULTILINE)
    web, terminal, sheets, audit, report, predict = (
        shlex.split(line.split(" > ")[0], comments=True) for line in lines
    )
    truth["'=1+1"] = "bug"
    served = []
    monkeypatch.setattr("dal_label.ui.web.server.serve", lambda session, *_: served.append(session.folder))
    run(*web)
    assert served == [Path("tickets")]
    run(*terminal, "--settings", "small.json", keys="ssq")
    run(*sheets)  # the settings are remembered, so it does not look for GloVe
    run(*audit)
    os.rename("tickets", "job")
    answered = {id_ for name in ("batch-1", "audit-1") for id_, *_ in answer(name, truth)}
    os.rename("job", "tickets")
    assert re.search(r": (99|100) of 100\.", output(capsys, *report).out)
    rows = predictions(capsys, *predict)
    assert list(rows[0]) == "id text label predicted probability uncertainty answer final_label".split()
    assert [int(row["id"]) for row in rows] == list(range(402))
    assert rows[400]["text"] == "'=1+1"
    assert not rows[401]["predicted"]
    assert all(row["predicted"] == truth[row["text"]] for row in rows[:400])
    assert sum(bool(row["answer"]) for row in rows) == len(answered) > 150


def test_what_was_read_is_said_and_a_name_cannot_steer_the_terminal(capsys):
    write_tickets(tickets(9) | {"": ""}, labelled=3, path="\x1b[2J.csv")
    words = ["\x1b[2J.csv", "--out", "\x1b[1mjob"]
    shown = "".join(output(capsys, *words, "--settings", "small.json", "--sheet"))
    assert "9 texts, 0 duplicates, 1 empty row, 3 with a label in the file (billing: 2, bug: 1)" in shown
    shown += "".join(output(capsys, "predict", *words, "--output", "\x1b.csv"))
    shown += "".join(output(capsys, "report", *words))
    assert "\x1b" not in shown


def test_the_application_imports_nothing_that_windows_lacks():
    unix = {"termios", "tty", "pty", "fcntl", "resource", "pwd", "grp", "curses", "readline", "select"}
    for path in [ROOT / "label.py", *ROOT.glob("dal_label/**/*.py")]:
        imported = re.findall(r"^\s*(?:import|from) (\w+)", path.read_text("utf-8"), re.MULTILINE)
        assert not unix.intersection(imported), path
