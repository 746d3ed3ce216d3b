"""The stored answers, also those of earlier releases."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from using import (
    LABEL,
    PREDICT,
    ROOT,
    SHEET,
    answer,
    log,
    predictions,
    refusal,
    run,
    tickets,
    typing,
    write_tickets,
)

import dal
from dal_label.store.answers import Job, Log, text_id

OLD = [
    {"format": 1},
    {"classes": ["x", "y"]},
    {"settings": {"rounds": 2, "vectors": "none"}},
    {"text": "a", "label": "x"},
    {"text": "b", "label": None},
    {"text": "c", "label": "x"},
    {"text": "c", "undo": True},
    {"text": "d", "label": "x", "sheet": "batch-1.csv"},
    {"text": "d", "label": "y", "sheet": "batch-9.csv"},
]


def stored(events, end="\n"):
    path = Path("answers.jsonl")
    path.write_text("\n".join(map(json.dumps, events)) + end)
    return path


def test_format_1_opens_whole_and_is_only_added_to():
    path = stored(OLD)
    before = path.read_bytes()
    old = Log(path).reopen()
    assert old.answers == {"a": "x", "b": None, "d": "y"} and path.read_bytes() == before
    old.add({"text": "d", "label": "x", "sheet": "batch-1.csv"})
    assert path.read_bytes().startswith(before + b'{"format": 2}\n')
    assert Log(path).answers == {"a": "x", "b": None}
    assert Log(path).disputes() == {"d": {"batch-9.csv": "y", "batch-1.csv": "x"}}


def test_a_last_line_is_kept_if_whole_and_dropped_if_half_written():
    assert Log(stored(OLD[:4], end="")).reopen().answers == Log(Path("answers.jsonl")).answers == {"a": "x"}
    Log(stored(OLD[:4], end='\n{"text": "cut {off}')).reopen().add({"text": "b", "label": "y"})
    assert Log(Path("answers.jsonl")).answers == {"a": "x", "b": "y"}


@pytest.mark.parametrize("line", ['{"format": 3}', "[]", '{"text": "a"}', "[" * 200_000], ids=range(4))
def test_a_newer_or_damaged_log_is_refused_with_its_line(line):
    with pytest.raises(dal.UserError, match="line 3 cannot be read"):
        Log(stored(OLD[:2], end=f"\n{line}\n"))


def test_a_class_is_offered_while_declared_or_in_use_and_keeps_its_key():
    job = Job({"a": "", "b": "", "c": "typo"}, Log(Path("answers.jsonl")), ["Z"])
    job.log.add({"text": "a", "label": "m"}, {"text": "b", "label": "k"}, {"text": "a", "label": "m"})
    assert job.classes() == ["z", "typo", "m", "k"]
    job.log.add({"text": "a", "undo": True})
    assert Job({"a": "", "b": "", "c": ""}, job.log).classes() == ["z", "k"]


def test_renaming_reaches_the_file_and_can_swap_two_classes():
    answers = Log(Path("answers.jsonl"))
    answers.add({"text": "c", "label": "x"}, {"text": "d", "label": "y"})
    answers.add({"rename": ["x"], "to": "z"}, {"rename": ["y"], "to": "x"}, {"rename": ["z"], "to": "y"})
    assert Job({"a": "x", "b": "y", "c": "", "d": ""}, answers).taught() == dict(a="y", b="x", c="y", d="x")


def test_format_1s_answers_that_spell_a_list_join_their_class():
    events = [{"text": "c", "label": '["bug"]'}, {"text": "d", "label": "[]"}, {"text": "e", "label": "[x]"}]
    Path("answers.jsonl").write_text("".join(json.dumps(event) + "\n" for event in [{"format": 1}, *events]))
    assert Log(Path("answers.jsonl")).answers == dict(c="bug", d=None, e="[x]")


def test_the_audit_sample_is_hidden_from_the_loop_and_changes_no_model():
    answers = Log(Path("answers.jsonl"))
    answers.add({"text": "a", "label": "x"})
    lesson = answers.lesson()
    answers.add({"audit": [text_id("b"), text_id("c")]}, {"text": "b", "label": "y"})
    assert Job({"a": "", "b": "", "c": "y"}, answers).taught() == {"a": "x"} and answers.lesson() == lesson


def test_answers_survive_added_and_reordered_rows(capsys):
    write_tickets(tickets(20), labelled=4)
    before = typing("121q")
    write_tickets(tickets(30), labelled=4)
    header, *rows = Path("tickets.csv").read_text().splitlines()
    Path("tickets.csv").write_text("\n".join([header, *reversed(rows)]))
    after = typing("1" * 99, "--query", 20)
    assert before.items() <= after.items() and len(after) == 30 - 4
    write_tickets(tickets(25), labelled=4)
    typing("")
    assert "Not used: 5 answers for texts that are no longer in the file" in capsys.readouterr().err


def test_folders_of_0_2_0_predict_the_same_and_go_on(capsys):
    Path("old").mkdir()
    for name in ("dal.py", "label.py"):
        shown = subprocess.run(["git", "-C", ROOT, "show", f"4c76e61:{name}"], capture_output=True)
        if shown.returncode:
            pytest.skip("this copy has no git history")
        Path("old", name).write_bytes(shown.stdout)
    truth = tickets(40) | {
        "call <PHONE> buga": "bug",
        "送餐很快 billinga": "billing",
    }  # split otherwise since
    write_tickets(truth, rounds=2, query=10)
    script = f"""import contextlib, shutil, sys
sys.path[:0] = ["old", {str(Path(__file__).parent)!r}]
from using import *
run(*SHEET)
answer("batch-1", {truth}, spelling=dict(billing="biling"))
run(*SHEET)
shutil.copytree("job", "trained")
run(*LABEL[:2], "typed", *LABEL[3:], "--classes", "x", "y", keys="12s21u2q")
for out in ("trained", "typed"):
    with open(out + ".csv", "w") as file, contextlib.redirect_stdout(file):
        run(*PREDICT[:-1], out, "--answers")
answer("batch-1", {truth})
run(*SHEET, "--classes", "billing")"""
    subprocess.run([sys.executable, "-c", script], check=True)
    for out in ("trained", "typed"):
        before = {path: path.read_bytes() for path in Path(out).iterdir()}
        then = csv.DictReader(Path(out + ".csv").read_text().splitlines())
        for old, new in zip(then, predictions(capsys, *PREDICT[:-1], out, "--answers"), strict=True):
            assert (old["predicted"], old["answer"]) == (new["predicted"], new["answer"])
            for column in ("probability", "uncertainty"):
                assert float(old[column]) == pytest.approx(float(new[column]), abs=2e-4)
        assert {path: path.read_bytes() for path in Path(out).iterdir()} == before
    run("tickets.csv", "--out", "typed", keys="1q")
    assert list(Log(Path("typed/answers.jsonl")).answers.values()) == ["x", "y", None, "y", "y", "x"]

    write_tickets(tickets(9, start=100), labelled=9, path="other.csv")
    assert "run the labelling command" in refusal(capsys, "report", "other.csv", "--out", "job")
    assert {row["predicted"] for row in predictions(capsys)} == {"billing", "bug"}
    answer("batch-2", truth)
    write_tickets(truth, query=10)
    run(*SHEET)
    run(*LABEL, keys="1q")
    assert len(log().answers) == 21 and log().format == 2
