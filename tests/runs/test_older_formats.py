"""What earlier releases stored, in stored/."""

import io
import json
import shutil
import sys
import types
from pathlib import Path

import pytest
import torch

import dal
import label
import plot
from dal_label.store.answers import Log
from dal_plot.panels import names_of
from dal_plot.stored_runs import read_runs, seen_by
from helpers import run, stored

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "stored"
RELEASES = ["0.1", "0.2", "0.3.1", "0.4.0", "0.5.0"]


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


def test_a_releases_models_are_saved_again_without_change(release):
    for folder, probs in release.probs.items():
        dal.Classifier.load(folder, device="cpu").save("again")
        found = dal.Classifier.load("again", device="cpu").predict(release.texts)
        assert torch.allclose(found, torch.tensor(probs), atol=1e-5)


def test_a_releases_runs_stay_as_they_are_and_are_drawn_apart_from_new_ones(release, capsys):
    before = stored("runs")
    for command in release.commands:
        assert dal.main([*command.split(), "--rounds", "1"]) == 0
    assert "Other code began runs" in capsys.readouterr().err
    assert {name: stored("runs")[name] for name in before} == before
    runs = read_runs([Path("runs")])
    assert len(runs) == len(set(names_of(runs).items())) == 6
    assert plot.main(["runs/" + name for name in before if "thesis" in name]) == 0


def test_the_texts_of_a_run_that_cut_them_are_recognised():
    """Up to format 5, a run's digest is of texts that end at `max_words`, also beside a teacher."""
    run(max_words=3, rounds=0, out="cut", preset="thesis")
    run(max_words=3, rounds=0)
    (cut,), (whole,) = read_runs([Path("cut")]), read_runs([Path("runs")])
    assert cut.corpus != whole.corpus
    assert seen_by([whole._replace(corpus=cut.corpus), whole])[1] == [text for text, _ in dal.demo_examples()]
    with pytest.raises(dal.UserError, match="not those"):
        seen_by([whole._replace(corpus="other")])


def test_a_releases_labelling_goes_on(release, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("1q"))
    assert label.main("tickets.csv --out labelled --settings small.json".split()) == 0
    assert list(Log(Path("labelled/answers.jsonl")).answers.values()) == [*"ababa", None, "b", "a"]


def test_the_package_gives_every_public_name():
    assert all(getattr(dal, name) for name in dal.__all__)
    assert not hasattr(dal, "no_such_name")
