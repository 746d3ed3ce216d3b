"""Run folders: their format and names, resuming, and what keeps results apart."""

import contextlib
import errno
import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import dal
from dal_runs import folders
from dal_runs.folders import open_run
from dal_runs.runner import choose_backend
from dal_text import disk
from helpers import (
    ROOT,
    SMALL,
    TINY,
    demo,
    flags,
    python,
    refusal,
    run,
    spy,
    stored,
    tiny,
)

pytestmark = pytest.mark.slow


def test_a_run_folder_has_the_documented_format(capsys):
    ((name, rows),) = run(acq="bald", seed=3, test_sample=50).items()
    config = json.loads(Path("runs", name, "config.json").read_text())
    assert (config["format"], config["acq"], config["seed"]) == (6, "bald", 3)
    assert config["versions"]["dal"] == dal.__version__
    sizes = [(row["round"], row["labels"], len(row["queried"]), row["tested"]) for row in rows]
    assert sizes == [(0, 10, 10, 50), (1, 15, 5, 50), (2, 20, 5, 400)]
    first = json.loads(Path("runs", name, "rounds.jsonl").read_text().splitlines()[0])
    assert first["seconds"].keys() == {"train", "score", "test"}
    lines = capsys.readouterr().out.splitlines()
    assert "our own preset" in lines[0] and "--preset thesis" in lines[0]
    assert lines[1] == "10 labels at first, then 2 rounds of Q = 5; T = 4 passes"
    assert lines[2].startswith("device cpu, back end c")
    assert "units=8 (preset: 64)" in lines[3] and "synthetic" in lines[4]
    assert all(0 < row["lstm_accuracy"] < 1 for row in rows)


def test_a_run_keeps_the_back_end_that_auto_first_chose(monkeypatch):
    s = replace(tiny(), backend="auto")
    monkeypatch.setattr(dal, "kernel_fault", lambda task, s: "is slower")
    open_run(demo(), replace(s, backend=choose_backend([s], demo())))
    monkeypatch.setattr(dal, "kernel_fault", lambda task, s: None)
    assert [choose_backend([replace(s, seed=seed)], demo()) for seed in (0, 1)] == ["torch", "triton"]


@pytest.mark.parametrize(
    "changes", [dict(loop="ceal", ceal_delta=9), dict(loop="continuous", preset="thesis")], ids=str
)
def test_a_run_stopped_at_any_write_resumes_to_the_same_rows(monkeypatch, changes):
    writes, real = spy(monkeypatch, "replacing", disk), disk.replacing
    unbroken = run(**changes)
    for number in range(len(writes)):
        calls = iter(range(99))

        @contextlib.contextmanager
        def stopping(path, number=number, calls=calls):
            with real(path) as file:
                yield file
                if next(calls) == number:
                    raise KeyboardInterrupt

        monkeypatch.setattr(disk, "replacing", stopping)
        assert dal.main(flags(**changes, out=number)) == 130
        assert run(**changes, out=str(number)) == unbroken


def test_a_killed_process_holds_its_folder_until_then_and_resumes(capsys):
    process = python(ROOT / "dal.py", *flags(rounds=999), stdout=subprocess.PIPE, text=True)
    try:
        assert any("round   1" in line for line in process.stdout)
        assert "in use by another process" in refusal(capsys, flags())
    finally:
        process.kill()
        process.wait()
    (rows,) = stored("runs").values()
    assert run(rounds=len(rows) + 1) == run(rounds=len(rows) + 1, out="unbroken")


def test_more_rounds_go_on_and_other_settings_never_mix(monkeypatch):
    run(rounds=1)
    fits = spy(monkeypatch, "fit", dal.Lstm)
    longer = run(rounds=3)
    assert len(fits) == 2
    assert run(rounds=2) == longer
    assert len(fits) == 2
    assert longer == run(rounds=3, out="unbroken")
    assert len(run(lr=0.01)) == 2
    assert len(run(max_words=3)) == 3
    assert len(run(warm_up=0, out="both")) == 1
    assert len(run(out="both")) == 2


def test_a_full_disk_loses_nothing(monkeypatch, capsys):
    before = run(rounds=1)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in refusal(capsys, flags())
    assert stored("runs") == before
    assert not list(Path("runs").rglob("*.part"))
    assert run() == run(out="unbroken")


@pytest.mark.parametrize(
    "name, content",
    [("model.pt", "junk"), ("model.pt", None), ("rounds.jsonl", "{"), ("config.json", '{"format": 7}')],
)
def test_a_damaged_or_newer_folder_is_refused_and_left_alone(capsys, name, content):
    folder = Path("runs", *run(rounds=1))
    (folder / name).write_text(content) if content else (folder / name).unlink()
    log = (folder / "rounds.jsonl").read_text()
    assert folder.name in refusal(capsys, flags())
    assert (folder / "rounds.jsonl").read_text() == log


def test_a_damaged_vectors_file_is_the_one_named(capsys):
    (vectors,) = Path("runs", *run(rounds=1)).glob("vectors-*.pt")
    vectors.write_bytes(vectors.read_bytes()[: vectors.stat().st_size // 2])
    assert re.search(f"cannot read {re.escape(str(vectors))} .*damaged; restore it", refusal(capsys, flags()))


def test_a_whole_number_names_the_folder_of_its_float():
    (first,) = dal.simulate(**SMALL | dict(rounds=0), l2=0, clip=1)
    assert list(run(init=20, l2=0, clip=1)) == [first.folder.name]


def test_an_edit_of_dal_py_starts_new_runs_and_a_comment_or_docstring_does_not(monkeypatch, capsys):
    def run_edited(old, new, **changes):
        assert old in dal.SOURCE
        with monkeypatch.context() as patch:
            patch.setattr(dal, "SOURCE", dal.SOURCE.replace(old, new))
            patch.setattr(folders, "source_digest", folders.source_digest.__wrapped__)
            capsys.readouterr()
            return len(run(rounds=0, **changes)), *capsys.readouterr()

    before = run(rounds=0)
    count, out, err = run_edited(b"def head(", b"# The head.\n\ndef head(")
    assert (count, "(stored)" in out, err) == (1, True, "")
    assert run_edited(b"Logits [T, N, C].", b"The logits.")[0] == 1
    count, out, err = run_edited(b"lstm.bias[:, 1] = 1", b"lstm.bias[:, 1] = 2", seed="0 1")
    assert (count, "(stored)" in out, "starts its own" in err) == (3, False, True)
    count, out, _ = run_edited(b"lstm.bias[:, 1] = 1", b"lstm.bias[:, 1] = 2", seed="0 1")
    assert (count, out.count("(stored)")) == (3, 2)
    assert [dal.simulate(**TINY | dict(rounds=0))[0].folder.name] == list(before)


def test_an_edit_of_a_package_changes_the_digest_of_the_code(monkeypatch):
    before, read = folders.source_digest(), Path.read_bytes
    for name in ("protocols.py", "calibration.py"):
        monkeypatch.setattr(
            Path, "read_bytes", lambda path, name=name: read(path) + b"1" * (path.name == name)
        )
        assert folders.source_digest.__wrapped__() != before
