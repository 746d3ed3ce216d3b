"""What earlier releases stored, in stored/, and the names and results that they had."""

import ast
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import types
from pathlib import Path

import pytest
import torch

import dal
import label
from dal_label.store.answers import Log
from dal_runs import entry
from helpers import (
    ROOT,
    flags,
    python,
    stored,
    without_records,
)

STORED = Path(__file__).parent / "stored"
RELEASES = ["0.1", "0.2", "0.3.1"]


@pytest.fixture(params=RELEASES)
def release(request):
    """Copies a release's folders here, and gives its commands and its models' predictions."""
    shutil.copytree(STORED / request.param, ".", dirs_exist_ok=True)
    return types.SimpleNamespace(name=request.param, **json.loads(Path("expected.json").read_text()))


def test_a_releases_models_predict_as_they_did(release):
    assert len(release.probs) == 4
    for folder, probs in release.probs.items():
        found = dal.Classifier.load(folder, device="cpu").predict(release.texts)
        assert torch.allclose(found, torch.tensor(probs), atol=1e-5)


def test_a_releases_runs_go_on_in_their_folders(release, capsys):
    before = stored("runs")
    for command in release.commands:
        assert dal.main([*command.split(), "--rounds", "2"]) == 0
    assert {name: rows[:2] for name, rows in stored("runs").items()} == before
    assert [len(rows) for rows in stored("runs").values()] == [3, 3, 3]
    notes = capsys.readouterr().err
    assert notes.count(f"were begun by dal {release.name}") == 3
    told = " ".join(re.findall(r"so they go on with (.*)\.", notes)[:1]).split()
    assert "--old-linear" in told
    assert ("--window" in told) == (release.name < "0.3")
    assert ("--warm-up" in told) == (release.name == "0.1")
    assert dal.main([*told, *release.commands[0].split(), "--rounds", "0", "--out", "anew"]) == 0
    assert stored("anew").keys() < before.keys()


def test_a_releases_labelling_goes_on(release, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("1q"))
    assert label.main("tickets.csv --out labelled --settings small.json".split()) == 0
    assert list(Log(Path("labelled/answers.jsonl")).answers.values()) == [*"ababa", None, "b", "a"]


def test_every_name_that_moved_is_forwarded():
    assert not entry.NAMES & {node.name for node in ast.parse(dal.SOURCE).body if hasattr(node, "name")}
    assert all(getattr(dal, name) for name in [*entry.NAMES, *dal.__all__])
    assert not hasattr(dal, "no_such_name")


def test_every_preset_loop_posterior_and_acquisition_gives_the_rows_and_folders_of_0_3_1():
    """Rounding differs between processors, so the rows cannot be stored: this one test needs git."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", "e91891c"], capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no git history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall("release", filter="data")
    released = ast.parse(Path("release/dal.py").read_bytes()).body
    assert [node.name for node in released if hasattr(node, "name") and not hasattr(dal, node.name)] == []
    Path("own.py").write_text("from dal import Context\ndef score(probs): return Context and probs[0, :, 0]")
    variants = [
        dict(acq=" ".join(dal.ACQUISITIONS)),
        *(dict(loop=name, acq="random bald", ceal_delta=0.0005) for name in ("ceal", "continuous", "head")),
        dict(posterior="softmax", acq="entropy", loop="ceal", ceal_delta=1.55),
        *(dict(posterior=name, members=2, hidden=5, loop="head") for name in ("bbb", "ensemble")),
        dict(posterior="bbb", clip=0.1), dict(posterior="ensemble", members=2, loop="continuous"),
        dict(acq="own.py:score"),
    ]  # fmt: skip
    common = dict(init=15, passes=8, test_sample=100, jobs=1)
    commands = [flags(preset=preset, **common, **variant) for preset in dal.PRESETS for variant in variants]
    program = f"import dal\nfor words in {commands}: assert dal.main([*words, '--out', 'then']) == 0"
    assert python("-c", program, env={"PYTHONPATH": "release"}).wait() == 0
    assert all(dal.main([*words, "--old-linear"]) == 0 for words in commands)
    assert without_records(stored("runs")) == stored("then")
    assert len(stored("runs")) == 44
