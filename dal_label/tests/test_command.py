"""The labelling command, from end to end."""

import csv
import io
import json
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import dal
import label
from dal_label import predicting

ROOT = Path(__file__).parents[2]
TINY = dict(units=8, steps=6, passes=4, pool_sample=60, query=5, rounds=2, pool_dims=8, device="cpu")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAL_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(
        dal, "GLOVE", dal.Source((tmp_path / "glove.6B.zip").as_uri(), None)
    )  # never the network
    torch.manual_seed(0)


def flags(**changes):
    values = TINY | changes
    return [word for name, value in values.items() for word in (dal.flag(name), *str(value).split())]


def run(*words, **changes):
    """Run the command line, and return each run folder's rows without the timings."""
    assert dal.main([*words, *flags(**changes)]) == 0
    return stored(changes.get("out", "runs"))


def stored(out):
    return {
        log.parent.name: [json.loads(line) | {"seconds": None} for line in log.read_text().splitlines()]
        for log in sorted(Path(out).rglob("rounds.jsonl"))
    }


def refusal(capsys, argv, main=dal.main):
    capsys.readouterr()
    assert main([str(word) for word in argv]) == 2
    lines = capsys.readouterr().err.splitlines()
    assert len([line for line in lines if line.startswith(("dal", "bench"))]) == 1
    return lines[-1]


def python(*words, **options):
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": str(ROOT)} | options.pop("env", {})
    return subprocess.Popen([sys.executable, *map(str, words)], env=environment, **options)


def spy(monkeypatch, name):
    calls, real = [], getattr(dal, name)
    monkeypatch.setattr(dal, name, lambda *args: calls.append(args) or real(*args))
    return calls


def write_tickets(count, labelled=lambda n, c: "", extra=()):
    rows = [(n, text, labelled(n, c)) for n, (text, c) in enumerate([*dal.demo_examples()[:count], *extra])]
    with open("tickets.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text", "label"), *rows])
    Path("small.json").write_text(json.dumps(TINY | dict(vectors="none")))


LABEL = "tickets.csv --out job --settings small.json".split()


def typing(monkeypatch, keys, *words):
    monkeypatch.setattr(sys, "stdin", io.StringIO(keys))
    assert label.main([*LABEL, *words]) == 0
    return label.Log(Path("job/answers.jsonl")).answers


def sheet(number):
    with open(f"job/batch-{number}.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1:]


def fill(number, rows, separator=",", encoding="utf-8"):
    with open(f"job/batch-{number}.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "label", "text"), *rows])


def predictions(capsys, *words):
    capsys.readouterr()
    assert label.main(["predict", *map(str, words)]) == 0
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out, newline="")))


def test_keys_label_skip_undo_add_a_class_and_resume(monkeypatch, capsys):
    write_tickets(60)
    original = Path("tickets.csv").read_bytes()
    first = typing(monkeypatch, "12s?nOther \n1uu32q", "--classes", "Bug", "bill")
    assert list(first.values()) == ["bug", "bill", None, "bill"]
    second = typing(monkeypatch, "u1" + "21212" * 2 + "q")
    assert (
        list(second.items())[:4] == [*list(first.items())[:3], (list(first)[3], "bug")] and len(second) == 14
    )
    output = capsys.readouterr().out
    assert "Predictions changed for" in output and "accura" not in output
    assert Path("tickets.csv").read_bytes() == original and dal.Classifier.load("job").classes == [
        "bill",
        "bug",
    ]


def test_steps_override_remembered_epochs(monkeypatch):
    write_tickets(30, lambda n, c: c if n else "")
    fits = spy(monkeypatch, "fit")
    for chosen in (TINY | dict(vectors="none", epochs=2), dict(steps=3)):
        Path("small.json").write_text(json.dumps(chosen))
        typing(monkeypatch, "q")
    assert [(call[3].epochs, call[3].steps) for call in fits] == [(2, 6), (0, 3)]


def test_duplicates_are_asked_once_and_control_characters_never_shown(monkeypatch, capsys):
    write_tickets(0, extra=[(text, "") for text in ["a b", "a  b", "a b", "\x1b[2Jb \x9b\u202ec", "c a"]])
    assert len(typing(monkeypatch, "121212", "--classes", "x", "\x07y")) == 3
    output = capsys.readouterr().out
    assert output.count("left in this batch") == 3 and "No text is left" in output
    assert not re.search("[\x1b\x9b\x07\u202e]", output)


def test_answers_survive_added_and_reordered_rows_and_half_a_write(monkeypatch):
    write_tickets(40, lambda n, c: c if n < 9 else "")
    before = typing(monkeypatch, "123q")
    write_tickets(80, lambda n, c: c if n < 9 else "")
    header, *rows = Path("tickets.csv").read_text().splitlines()
    Path("tickets.csv").write_text("\n".join([header, *reversed(rows)]))
    with open("job/answers.jsonl", "a") as file:
        file.write('{"text": "cut {off}')
    after = typing(monkeypatch, "1" * 99)
    assert before.items() <= after.items() and len(after) == 80 - 9


@pytest.mark.skipif(sys.platform == "win32", reason="no pseudo-terminals")
def test_a_real_terminal_killed_in_the_middle_loses_no_answer(capsys):
    write_tickets(60)
    ours, theirs = os.openpty()
    process = python(
        ROOT / "label.py", *LABEL, "--classes", "x", "y", stdin=theirs, stdout=theirs, stderr=theirs
    )
    try:
        for answered, key in enumerate([*"1212121", ""]):
            screen, deadline = b"", time.monotonic() + 120
            while not screen.endswith(b"\n> "):
                assert time.monotonic() < deadline and process.poll() is None, screen
                screen += os.read(ours, 4096) if select.select([ours], [], [], 0.1)[0] else b""
            assert Path("job/answers.jsonl").read_text().count('"label"') == answered
            os.write(ours, b"\x1b[2~")  # the Insert key, which must not count as a 2
            time.sleep(0.1)
            os.write(ours, key.encode())
        assert "in use by another process" in refusal(capsys, LABEL, label.main)
    finally:
        process.kill()
        process.wait()
    assert "".join(label.Log(Path("job/answers.jsonl")).answers.values()) == "xyxyxyx"


def test_a_sheet_comes_back_sorted_partly_filled_and_with_another_separator(capsys):
    formulas = ["=SUM(A1) a", "+b a", "-c a", "@d a", "007"]
    write_tickets(7, extra=[(text, "") for text in formulas])
    words = [*LABEL, "--sheet", "--classes", "x", "y", "--query", "11"]
    assert label.main(words) == label.main(words) == 0 and "no answers yet" in capsys.readouterr().out
    rows = sorted(sheet(1), key=lambda row: row[2])
    assert not any(row[2][0] in "=+-@" for row in rows) and sum(row[2][0] == "'" for row in rows) >= 3
    expected = {row[2].lstrip("'"): "xy"[n % 2] for n, row in enumerate(rows[:8])}
    fill(
        1,
        [(id_, expected.get(text.lstrip("'"), "").upper(), text.lstrip("'0")) for id_, _, text in rows],
        ";",
    )
    assert label.main(words) == 0 and label.Log(Path("job/answers.jsonl")).answers == expected
    assert len(sheet(2)) == 1 and sheet(2)[0][0] not in [row[0] for row in rows]
    fill(1, [(rows[0][0], "y", "é")], encoding="cp1252")
    assert "--sheet-encoding" in refusal(capsys, words, label.main)
    assert label.main([*words, "--sheet-encoding", "cp1252"]) == 0
    assert label.Log(Path("job/answers.jsonl")).answers == expected | {rows[0][2].lstrip("'"): "y"}


@pytest.mark.parametrize("edit, cause", [
    (lambda a, b: [(a[0], "z", a[2])], "line 2 has the unknown class 'z'"),
    (lambda a, b: [(a[0], "x", b[2])], "sort whole rows"),
    (lambda a, b: [("", "x", a[2])], "no id"),
    (lambda a, b: [(a[0], "x", a[2]), (a[0], "y", a[2])], "line 3 gives a text a second"),
])  # fmt: skip
def test_an_ambiguous_sheet_is_refused(capsys, edit, cause):
    write_tickets(30)
    assert label.main([*LABEL, "--sheet", "--classes", "x", "y"]) == 0
    fill(1, edit(*sheet(1)[:2]))
    assert (
        cause in refusal(capsys, [*LABEL, "--sheet"], label.main)
        and not label.Log(Path("job/answers.jsonl")).answers
    )


def test_the_documented_workflow_ends_in_a_labelled_file(monkeypatch, capsys):
    write_tickets(600, extra=[("=1+1", ""), ("", "")])
    truth, page = dict(dal.demo_examples()), (ROOT / "docs" / "own-texts.md").read_text("utf-8")
    terminal, sheets, predict = (
        line.split(" > ")[0].split() for line in re.findall(r"^python label\.py (.*)", page, re.MULTILINE)
    )
    Path("small.json").write_text(json.dumps(dict(vectors="none", units=16, steps=60, device="cpu")))
    monkeypatch.setattr(sys, "stdin", io.StringIO("ssq"))
    assert label.main([*terminal, "--settings", "small.json"]) == 0
    names = dict(zip("abc", terminal[-3:], strict=True))
    os.symlink("tickets", "job")
    for number in (1, 2, 3):
        assert label.main([*sheets, "--settings", "small.json"]) == 0
        fill(number, [(id_, names.get(truth.get(text), ""), text) for id_, _, text in sheet(number)])
    assert label.main(predict) == 0 and "batch-3.csv are not used yet" in capsys.readouterr().err
    assert label.main(sheets) == 0  # the settings are remembered, so it does not look for GloVe
    rows = predictions(capsys, *predict[1:])
    assert list(rows[0]) == ["id", "text", "label", "predicted", "probability", "uncertainty", "answer"]
    assert (
        [int(row["id"]) for row in rows] == list(range(602))
        and rows[600]["text"] == "'=1+1"
        and not rows[601]["predicted"]
    )
    assert np.mean([row["predicted"] == names[truth[row["text"]]] for row in rows[:600]]) > 0.9
    assert 295 < sum(bool(row["answer"]) for row in rows) <= 300


@pytest.mark.parametrize(
    "changes", [dict(), dict(preset="thesis"), dict(posterior="ensemble", members=2)], ids=str
)
def test_predicting_a_simulations_test_texts_gives_its_accuracy_from_the_folder_alone(capsys, changes):
    write_tickets(400, lambda n, c: c)
    Path("v.txt").write_text("filler0 1 2\nfiller1 -1 0\nspare 9 -9\n")
    ((name, rows),) = run(dataset="tickets.csv", vectors="v.txt", **changes).items()
    Path("v.txt").unlink()
    predicted, tested = (
        predictions(capsys, "tickets.csv", "--out", Path("runs", name)),
        dal.split_rows(400, 0)["test"],
    )
    assert (
        np.mean([predicted[row]["predicted"] == predicted[row]["label"] for row in tested])
        == rows[-1]["accuracy"]
    )
    spare, unknown, other = dal.Classifier.load(Path("runs", name)).predict(["spare", "unknown", "другое"])
    assert not torch.allclose(spare, unknown) and torch.allclose(unknown, other)
    assert "belongs to a simulation" in refusal(
        capsys, ["tickets.csv", "--out", Path("runs", name)], label.main
    )


def test_predict_streams_in_chunks_that_change_nothing(monkeypatch, capsys):
    write_tickets(50, lambda n, c: c)
    typing(monkeypatch, "")
    whole = predictions(capsys, "tickets.csv", "--out", "job")
    monkeypatch.setattr(predicting, "CHUNK", 7)
    calls = spy(monkeypatch, "predict")
    for one, other in zip(whole, predictions(capsys, "tickets.csv", "--out", "job"), strict=True):
        assert one["id"] == other["id"] and float(one["uncertainty"]) == pytest.approx(
            float(other["uncertainty"]), abs=2e-4
        )
    assert max(len(call[1]) for call in calls) == 7
    assert "holds no model.pt" in refusal(capsys, ["predict", "tickets.csv", "--out", "."], label.main)
