"""Run folders: their format and names, resuming, and what keeps results apart."""

import contextlib
import errno
import functools
import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import dal
from dal_runs import folders, runner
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


def test_a_run_folder_has_the_documented_format(capsys):
    ((name, rows),) = run(acq="bald", seed=3, test_sample=50).items()
    config = json.loads(Path("runs", name, "config.json").read_text())
    assert (config["format"], config["acq"], config["seed"]) == (4, "bald", 3)
    assert config["versions"]["dal"] == dal.__version__
    sizes = [(row["round"], row["labels"], len(row["queried"]), row["tested"]) for row in rows]
    assert sizes == [(0, 10, 10, 50), (1, 15, 5, 50), (2, 20, 5, 400)]
    first = json.loads(Path("runs", name, "rounds.jsonl").read_text().splitlines()[0])
    assert first["seconds"].keys() == {"train", "score", "test"}
    lines = capsys.readouterr().out.splitlines()
    assert (
        re.match("preset fast, device cpu, back end torch", lines[0])
        and "pool-vector" in lines[1]
        and "synthetic" in lines[2]
    )


def test_folder_names_are_stable():
    """A change here strands every stored run: a new setting must default to the old behaviour."""
    s = dal.configure(dataset="imdb", preset="thesis", device="cpu", backend="torch", precision="float32")
    assert dal.run_folder(s, "data").name == "imdb-thesis-retrain-dropout-bald-seed0-be4af6e3"
    assert dal.digest(*demo().corpus)[:8] == "072a2996"


def test_a_run_keeps_the_back_end_that_auto_first_chose(monkeypatch):
    s = replace(tiny(), backend="auto")
    monkeypatch.setattr(dal, "kernel_fault", lambda task, s: "is slower")
    dal.open_run(demo(), replace(s, backend=dal.choose_backend([s], demo())))
    monkeypatch.setattr(dal, "kernel_fault", lambda task, s: None)
    assert [dal.choose_backend([replace(s, seed=seed)], demo()) for seed in (0, 1)] == ["torch", "triton"]


@pytest.mark.parametrize(
    "changes", [dict(loop="ceal", ceal_delta=9), dict(loop="continuous", preset="thesis")], ids=str
)
def test_a_run_stopped_at_any_write_resumes_to_the_same_rows(monkeypatch, changes):
    writes, real = spy(monkeypatch, "replacing"), dal.replacing
    unbroken = run(**changes)
    for number in range(len(writes)):
        calls = iter(range(99))

        @contextlib.contextmanager
        def stopping(path, shared=False, number=number, calls=calls):
            with real(path, shared) as file:
                yield file
                if next(calls) == number:
                    raise KeyboardInterrupt

        monkeypatch.setattr(dal, "replacing", stopping)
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
    fits = spy(monkeypatch, "fit", dal.FastLstm)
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
    [("model.pt", "junk"), ("model.pt", None), ("rounds.jsonl", "{"), ("config.json", '{"format": 5}')],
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


def test_a_folder_that_was_named_by_a_whole_number_is_found(monkeypatch):
    s = replace(tiny(rounds=0, l2=0, clip=1), l2=0)  # as 0.3.1 left it
    with monkeypatch.context() as patch:
        patch.setattr(folders, "find_folder", lambda study, s: folders.run_folder(s, study.data))
        (first,) = runner.run_all("simulate", [s], {})
    assert first.folder != folders.run_folder(replace(s, l2=0.0), demo().data)
    assert list(run(precision="float32", l2=0, clip=1)) == [first.folder.name]


def test_an_edit_of_dal_py_starts_new_runs_and_a_comment_or_docstring_does_not(monkeypatch, capsys):
    def run_edited(old, new, **changes):
        assert old in dal.SOURCE
        with monkeypatch.context() as patch:
            patch.setattr(dal, "SOURCE", dal.SOURCE.replace(old, new))
            patch.setattr(dal, "source_digest", functools.cache(dal.source_digest.__wrapped__))
            capsys.readouterr()
            return len(run(rounds=0, **changes)), *capsys.readouterr()

    before = run(rounds=0)
    count, out, err = run_edited(b"def head(", b"# The head.\n\ndef head(")
    assert (count, "(stored)" in out, err) == (1, True, "")
    assert run_edited(b"Logits [T, N, C].", b"The logits.")[0] == 1
    count, out, err = run_edited(b"lstm.bias[:, 1] = 1", b"lstm.bias[:, 1] = 2", seed="0 1")
    assert (count, "(stored)" in out, "folders of its own" in err) == (3, False, True)
    count, out, _ = run_edited(b"lstm.bias[:, 1] = 1", b"lstm.bias[:, 1] = 2", seed="0 1")
    assert (count, out.count("(stored)")) == (3, 2)
    assert [dal.simulate(**TINY | dict(rounds=0))[0].folder.name] == list(before)


def test_an_upgrade_goes_on_with_a_stored_run_and_says_whose_it_is(monkeypatch, capsys):
    before = run(rounds=0)
    monkeypatch.setattr(dal, "__version__", "99")
    monkeypatch.setattr(dal, "source_digest", lambda: "other code")
    assert run(rounds=1).keys() == before.keys()
    assert "1 stored run(s) were begun by dal " in capsys.readouterr().err
