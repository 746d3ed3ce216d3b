"""Commands whose settings have several values, and the thesis's comparison."""

import json
from pathlib import Path

import pytest

import dal
from dal_runs import command
from dal_runs.names import method_name
from dal_runs.planning import plan
from dal_runs.settings import without_effect
from helpers import SMALL, flags, refusal, run, stored, tiny

pytestmark = pytest.mark.slow


def planned(monkeypatch, words):
    runs = []
    monkeypatch.setattr(command, "run_all", lambda _, settings: runs.extend(settings))
    assert dal.main(words.split()) == 0
    return runs


@pytest.mark.parametrize("words, names", [
    ("--acq random entropy --posterior dropout softmax --passes 10 100",
     "random; entropy, passes=10; entropy, passes=100; entropy, softmax"),
    ("--loop retrain ceal --ceal-delta 0.1 0.2",
     "bald; bald, ceal, ceal_delta=0.1; bald, ceal, ceal_delta=0.2"),
    ("--posterior dropout ensemble --members 2 3",
     "bald; bald, ensemble, members=2; bald, ensemble, members=3"),
    ("--anneal --no-anneal", "bald, anneal=True; bald, anneal=False"),
    ("--units 8 8 train", "all labels, units=8"),
    ("--units 8 16 train --seeds 0", "all labels, units=8; all labels, units=16"),
    ("reproduce", "random; entropy, softmax; variation-ratio; entropy; bald; bald, ceal; bald, continuous"),
])  # fmt: skip
def test_each_combination_that_differs_gets_one_run_with_a_name_of_its_own(monkeypatch, words, names):
    assert "; ".join(map(method_name, planned(monkeypatch, f"{words} --preset thesis"))) == names


def test_a_shared_run_keeps_the_posterior_that_has_passes(monkeypatch):
    (s,) = planned(monkeypatch, "--acq random --posterior softmax dropout")
    assert s.posterior == "dropout"


def test_a_class_or_folder_may_be_called_like_a_command(monkeypatch):
    (s,) = planned(monkeypatch, "--out train --classes a search")
    assert (s.out, s.classes, s.all_labels) == ("train", ("a", "search"), False)


def test_a_senseless_combination_is_left_out_with_one_line(monkeypatch, capsys):
    runs = planned(monkeypatch, "--acq bald --posterior dropout softmax --seeds 0 1")
    assert [(s.posterior, s.seed) for s in runs] == [("dropout", 0), ("dropout", 1)]
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Left out 2 run(s), as --acq bald measures disagreement")


@pytest.mark.parametrize("words, cause", [
    ("--query 10 0", "--query is 0"),
    ("--loop retrain again", "invalid choice"),
    ("--learner lstm nowhere.py:fit", "nowhere.py"),
    ("--acq bald --passes 1 --posterior dropout softmax", "measures disagreement"),
    ("search --units 8 16", "one seed and value"),
    ("reproduce --acq bald", "leave out --acq"),
])  # fmt: skip
def test_a_bad_value_is_refused_also_beside_good_ones(capsys, words, cause):
    assert cause in refusal(capsys, words.split())


def test_several_sizes_of_query_end_at_the_presets_labels_unless_rounds_are_given():
    assert [s.rounds for s in plan("simulate", dict(dataset="subj", query=[10, 100, 300]))] == [100, 10, 4]
    assert [s.rounds for s in plan("simulate", dict(dataset="subj", query=[10, 100], rounds=3))] == [3, 3]


OTHER = dict(passes=9, race=True, posterior="dropout", members=3, l2=0.3, ceal_delta=0.9, ceal_decay=0.1)
OTHER |= dict(drop_word=0.6, drop_vector=0.6, drop_state=0.6, later_share=2, refresh=1)
OTHER |= dict(shortlist=2, warm_up=99, pool_sample=30, steps=9, window=2)


@pytest.mark.parametrize("settings", [
    dict(acq="random", posterior="softmax"),
    dict(acq="badge", posterior="bbb"),
    dict(acq="entropy", posterior="ensemble", members=2, loop="head"),
    dict(acq="bald", loop="ceal", linear=False, epochs=1),
], ids=str)  # fmt: skip
def test_a_setting_that_is_said_to_have_no_effect_has_none(settings):
    others = {name: OTHER[name] for name in without_effect(tiny(**settings))}
    one, other = (dal.simulate(**SMALL | settings | changes)[0] for changes in ({}, others))
    assert one.folder != other.folder
    assert [row | dict(seconds=0) for row in one.rows] == [row | dict(seconds=0) for row in other.rows]


def test_each_run_is_that_of_its_own_command_also_in_a_worker_and_on_other_vectors():
    settings = dict(acq="entropy", preset="thesis", rounds=1)
    together = run(**settings, max_words="3 600", posterior="dropout bbb", jobs=2)
    assert len(together) == 4 and sum("-max_words3-seed0" in name for name in together) == 2
    for words, posterior in [(3, "bbb"), (600, "dropout")]:
        ((name, rows),) = run(**settings, max_words=words, posterior=posterior, out=posterior).items()
        assert [found for other, found in together.items() if other[-8:] == name[-8:]] == [rows]
        assert run(**settings, max_words=words, posterior=posterior) == together
    assert "varied" not in json.loads(next(Path("runs").glob("*/config.json")).read_text())


def test_a_gain_is_over_the_random_run_of_the_same_query(capsys):
    runs = dal.simulate(**SMALL | dict(acq=["random", "bald"], query=[5, 20], passes=[2, 4], steps=30))
    means = {run.name: sum(row["accuracy"] for row in run.rows) / 3 for run in runs}
    lines = capsys.readouterr().out.split("\n\n")[-1].splitlines()
    assert len(means) == 6
    for name in [name for name in means if name.startswith("bald")]:
        gain = means[name] - means["random, " + name.split(", ")[1]]
        (line,) = [line for line in lines if line.startswith(name)]
        assert float(line.split()[-3]) == pytest.approx(gain, abs=1e-4)


def test_the_comparison_says_what_is_scaled_down_and_that_ceal_gave_nothing(capsys):
    assert dal.main(["reproduce", *flags(rounds=1, ceal_delta=0, jobs=1)]) == 0
    out, err = capsys.readouterr()
    assert len(stored("runs")) == 7
    assert "query=5 (preset: 20)" in out and "passes=4 (preset: 100)" in out
    assert out.count("(one seed)") == 6
    assert "bald, ceal gave no pseudo-label" in err
