"""The package's command line: its settings, and what it prints."""

import io
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import dal
from dal_runs.command import COMMON
from dal_runs.folders import Run
from dal_runs.report import summary
from dal_runs.settings import RunSettings, configure
from helpers import (
    demo,
    refusal,
    run,
    stored,
    tiny,
    write_tickets,
)


@pytest.mark.parametrize("words, cause", [
    ("--acq bald --passes 1", "one pass"),
    ("--acq variation-ratio --posterior softmax", "--posterior softmax"),
    ("--acq mean-std --drop-word 0 --drop-vector 0 --drop-state 0", "no dropout"),
    ("--acq random batchbald --passes 1", "one pass"),
    ("--acq power-bald --posterior softmax", "--posterior softmax"),
    ("--acq random --loop ceal --passes 1", "--loop ceal measures"),
    ("--acq cover --shortlist 1", "raise --shortlist"),
    ("--trials -5", "--trials is for"),
    ("--blocks WARPS=3", "NAME=NUMBER"),
    ("--acq nowhere.py:score", "nowhere.py"),
    ("--posterior bbb --tune-vectors", "--no-tune-vectors"),
    ("--query 0", "--query is 0"),
    ("--drop-state 1", "--drop-state is 1.0"),
    ("--lr nan", "--lr is nan"),
    ("--units 1025", "--units is 1025"),
    ("--query 5000", "--pool-sample"),
    ("--steps 0", "--epochs and --steps"),
    ("--pool-dims 0", "no vectors"),
    ("--acq best", "invalid choice"),
    ("--seed 1", "unrecognized arguments: --seed"),
    ("learn", "the command 'learn'"),
    ("--dataset imbd", "neither demo, imdb"),
    ("--vectors nowhere.txt", "not a file"),
    ("--device cuda:99", "--device cuda:99 needs"),
    ("--device gpu", "give cpu, cuda or cuda:N"),
    ("--device cpu --precision float16", "needs CUDA"),
    ("train --rounds 3", "leave out --rounds"),
    ("search --split test", "validation"),
    ("--settings nowhere.json", "nowhere.json"),
])  # fmt: skip
def test_an_impossible_setting_is_refused_before_any_work(capsys, words, cause):
    assert cause in refusal(capsys, words.split())
    assert not Path("runs").exists()


@pytest.mark.parametrize("content, cause", [
    ('{"unit": 3}', "'unit'"), ('{"units": "3"}', "'units' is '3'"), ('{"units": 2.5}', "'units' is 2.5"),
    ('{"preset": [1]}', "'preset'"), ('{"steps": true}', "'steps' is True"), ('{"race": 1}', "'race' is 1"),
    ('{"command": "train"}', "'command'"), ('{"seed": -1}', "'seed' is -1"), ("[1]", "not an object"),
    ("{", "s.json"), ("[" * 200_000, "s.json"), ('{"blank": [[]]}', "'blank'"),
], ids=lambda value: value[:20])  # fmt: skip
def test_a_bad_settings_file_is_refused(capsys, content, cause):
    Path("s.json").write_text(content)
    assert cause in refusal(capsys, ["--settings", "s.json"])


def test_numpy_numbers_and_paths_are_settings_like_any_other():
    exotic = configure(query=np.int64(5), lr=np.float64(0.5), race=np.False_, out=Path("a"))
    assert json.dumps(exotic.plain()) == json.dumps(configure(query=5, lr=0.5, race=False, out="a").plain())


@pytest.mark.parametrize("command", ["train", "search"])
@pytest.mark.parametrize(
    "setting", [dict(init=10), dict(rounds=1), dict(acq="bald"), dict(loop="ceal")], ids=str
)
def test_a_settings_file_is_refused_where_the_same_flags_are(capsys, command, setting):
    Path("s.json").write_text(json.dumps(setting))
    assert f"leave out --{next(iter(setting))}" in refusal(capsys, [command, "--settings", "s.json"])


def test_ceal_is_named_and_says_how_near_it_came_to_a_pseudo_label(capsys):
    (rows,) = run(acq="bald", loop="ceal", ceal_delta=1e-12, init=20, rounds=1).values()
    least = rows[1]["least_uncertainty"]
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "no pseudo-label" in line]
    assert line.startswith("bald, ceal seed 0") and f"{least:g} bits" in line
    for factor, gives_some in ((0.99, False), (1.01, True)):
        changes = dict(ceal_delta=factor * least, ceal_decay=0, out=str(factor))
        (rows,) = run(acq="bald", loop="ceal", init=20, rounds=1, **changes).values()
        assert bool(rows[1]["pseudo_labels"]) == gives_some


def test_train_uses_the_whole_pool():
    assert dal.main("train --units 8 --epochs 1".split()) == 0
    ((row,),) = stored("runs").values()
    assert sorted(row["queried"]) == sorted(demo().task.pool)
    assert row["accuracy"] > 0.9


def test_help_opens_with_examples_and_the_usual_flags_and_groups_the_rest(capsys):
    with pytest.raises(SystemExit):
        dal.main(["--help"])
    opening, usual, *groups = re.split(r"\n\n[A-Z].*:\n", capsys.readouterr().out)
    assert opening.count("python dal.py") == 3
    assert re.findall(r"^  (--\S+)", usual, re.MULTILINE) == list(map(dal.flag, COMMON))
    assert len(groups) > 5
    assert all(f"  {dal.flag(name)}" in "".join([usual, *groups]) for name in RunSettings.flags())


def test_the_command_may_follow_the_text_column():
    write_tickets(60, lambda n, c: c)
    assert dal.main("--dataset tickets.csv --vectors none --units 8 --text-column text train".split()) == 0
    assert "all-labels" in next(iter(stored("runs")))


@pytest.mark.skipif(sys.platform == "win32", reason="no such file names")
def test_names_never_steer_the_terminal(capsys):
    write_tickets(60, lambda n, c: c)
    os.rename("tickets.csv", "a\x1b[2J.csv")
    run(dataset="a\x1b[2J.csv", vectors="none", out="b\x1b[2J", rounds=0)
    assert "\x1b" not in "".join(capsys.readouterr()) + refusal(capsys, ["--dataset", "c\x1b[2J"])


def test_an_ascii_terminal_is_no_obstacle(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert len(run(seed="0 1", rounds=0)) == 2


def test_beside_random_a_score_is_credited_only_with_what_it_adds_to_covering(capsys):
    assert [name.split("-")[4] for name in run(acq="random bald", init=20, rounds=1)] == [
        "bald",
        "cover",
        "random",
    ]
    lines = capsys.readouterr().out.split("\n\n")[-1].splitlines()
    assert lines[0].endswith("gain over random    gain over cover")
    assert {line.split()[0]: line.count("one seed") for line in lines[1:4]} == dict(random=0, cover=1, bald=2)
    assert len(run(acq="random bald", rounds=1, shortlist=1, out="uncovered")) == 2
    assert len(run(acq="random margin", rounds=1, find="a", out="found")) == 2


def test_the_summary_pairs_by_seed_and_says_what_its_spread_is():
    curves = {
        ("random", 0): [0.5, 0.7],
        ("bald", 0): [0.5, 0.8],
        ("random", 1): [0.6, 0.8],
        ("bald", 1): [0.6, 1.0],
    }
    runs = [
        Run(tiny(acq=acq, seed=seed), None, [dict(accuracy=a, labels=20, tested=9) for a in curve])
        for (acq, seed), curve in curves.items()
    ]
    lines = summary(runs).splitlines()
    assert lines[2].split()[:9] == "bald 20 9 0.9000 ± 0.1414 0.7250 ± 0.1061".split()
    assert lines[2].endswith("+0.0750 (-0.2427 to +0.3927)")  # 12.706 * 0.025
    assert "standard deviation" in lines[3]
