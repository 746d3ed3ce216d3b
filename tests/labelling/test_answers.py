"""The stored answers, also those of earlier releases."""

import json
from pathlib import Path

import pytest

import dal
from dal_label.store import folder
from dal_label.store.answers import Log, text_id
from dal_label.store.job import Job
from using import (
    tickets,
    typing,
    write_tickets,
)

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


def job_of(labels, log):
    return Job(folder.plain_contents(labels), log)


def test_format_1_opens_whole_and_is_only_added_to():
    path = stored(OLD)
    before = path.read_bytes()
    with folder.locked(Path()) as old:
        assert old.answers == {"a": "x", "b": None, "d": "y"}
        assert path.read_bytes() == before
        old.add({"text": "d", "label": "x", "sheet": "batch-1.csv"})
    assert path.read_bytes().startswith(before + b'{"format": 4}\n')
    assert Log(path).answers == {"a": "x", "b": None}
    assert Log(path).votes["d"] == {"batch-9.csv": "y", "batch-1.csv": "x"}


def test_a_last_line_is_kept_if_whole_and_dropped_if_half_written():
    path = stored(OLD[:4], end="")
    with folder.locked(Path()) as log:
        assert log.answers == Log(path).answers == {"a": "x"}
    stored(OLD[:4], end='\n{"text": "cut {off}')
    with folder.locked(Path()) as log:
        log.add({"text": "b", "label": "y"})
    assert Log(path).answers == {"a": "x", "b": "y"}


@pytest.mark.parametrize("line", ['{"format": 5}', "[]", '{"text": "a"}', "[" * 200_000], ids=range(4))
def test_a_newer_or_damaged_log_is_refused_with_its_line(line):
    with pytest.raises(dal.UserError, match="line 3 cannot be read"):
        Log(stored(OLD[:2], end=f"\n{line}\n"))


def test_a_class_is_offered_while_declared_or_in_use():
    job = job_of({"a": "", "b": "", "c": "typo"}, Log(Path("answers.jsonl")))
    job.declare(["Z"])
    job.log.add({"text": "a", "label": "m"}, {"text": "b", "label": "k"}, {"text": "a", "label": "m"})
    assert job.classes() == ["Z", "typo", "m", "k"]
    job.log.add({"text": "a", "undo": True})
    assert job_of({"a": "", "b": "", "c": ""}, job.log).classes() == ["Z", "k"]


def test_renaming_reaches_the_file_and_can_swap_two_classes():
    answers = Log(Path("answers.jsonl"))
    answers.add({"text": "c", "label": "x"}, {"text": "d", "label": "y"})
    answers.add({"rename": ["x"], "to": "z"}, {"rename": ["y"], "to": "x"}, {"rename": ["z"], "to": "y"})
    assert job_of({"a": "x", "b": "y", "c": "", "d": ""}, answers).taught() == dict(
        a="y", b="x", c="y", d="x"
    )


def test_format_1s_answers_that_spell_a_list_join_their_class():
    events = [{"text": "c", "label": '["bug"]'}, {"text": "d", "label": "[]"}, {"text": "e", "label": "[x]"}]
    Path("answers.jsonl").write_text("".join(json.dumps(event) + "\n" for event in [{"format": 1}, *events]))
    assert Log(Path("answers.jsonl")).answers == dict(c="bug", d=None, e="[x]")


def test_the_audit_sample_is_hidden_from_the_loop_and_changes_no_model():
    answers = Log(Path("answers.jsonl"))
    answers.add({"text": "a", "label": "x"})
    lesson = answers.fingerprint({})
    answers.add({"audit": [text_id("b"), text_id("c")]}, {"text": "b", "label": "y"})
    assert job_of({"a": "", "b": "", "c": "y"}, answers).taught() == {"a": "x"}
    assert answers.fingerprint({}) == lesson


def test_answers_survive_added_and_reordered_rows(capsys):
    write_tickets(tickets(20), labelled=4)
    before = typing("121q")
    write_tickets(tickets(30), labelled=4)
    header, *rows = Path("tickets.csv").read_text().splitlines()
    Path("tickets.csv").write_text("\n".join([header, *reversed(rows)]))
    after = typing("1" * 99, "--query", 20)
    assert before.items() <= after.items()
    assert len(after) == 30 - 4
    write_tickets(tickets(25), labelled=4)
    typing("")
    assert "Not used: 5 answers for texts that are no longer in the file" in capsys.readouterr().err
