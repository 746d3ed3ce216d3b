"""The random search."""

import json
import math
import os
from pathlib import Path

import numpy as np
import pytest

import dal
from dal_runs.search import draw_trial
from helpers import (
    DROPS,
    spy,
    stored,
)

pytestmark = pytest.mark.slow


def test_trials_cover_table_4_3():
    trials = [draw_trial(0, number) for number in range(300)]
    for name, low, middle, high in [
        ("units", 128, 362, 1024),
        ("hidden", 128, 362, 1024),
        ("l2", 3.1e-5, 1.8e-4, 1e-3),
        ("lr", 1e-4, 5e-3, 0.252),
        *((drop, 0, 0.4, 0.8) for drop in DROPS),
    ]:
        values = [trial[name] for trial in trials]
        assert low <= min(values)
        assert max(values) <= high
        assert 0.4 < np.mean(np.array(values) < middle) < 0.6
    assert {t["batch"] for t in trials} == {32, 64, 128}
    assert {t["epochs"] for t in trials} == {4, 8, 10, 12, 14, 16}


def test_search_survives_divergence_resumes_and_hands_on_its_winner(monkeypatch):
    real, bad = dal.Lstm.penalty, draw_trial(0, 1)["lr"]
    monkeypatch.setattr(dal.Lstm, "penalty", lambda m, n: real(m, n) * (math.nan if m.s.lr == bad else 1))
    fits = spy(monkeypatch, "fit", dal.Lstm)
    words = "search --units 8 --steps 5 --readout last --no-linear --jobs 1 --trials".split()
    assert dal.main([*words, "2"]) == dal.main([*words, "4"]) == 0
    assert len(fits) == 4
    rows = {
        json.loads(next(Path("runs").glob(f"*/{name}/config.json")).read_text())["lr"]: rows[0]
        for name, rows in stored("runs").items()
    }
    assert rows[bad]["diverged"]
    assert {row["tested"] for lr, row in rows.items() if lr != bad} == {360}
    (best,) = Path("runs").glob("*/best.json")
    assert dal.main(["--settings", str(best), "--rounds", "0"]) == 0
    assert {(call[0].s.epochs, call[0].s.steps, call[0].s.readout) for call in fits} == {(0, 5, "last")}
    assert fits[-1][0].s.lr == max(rows, key=lambda lr: rows[lr]["accuracy"])
    assert fits[-1][0].s.hidden >= 128


SEARCH = "search --units 8 --hidden 4 --steps 2 --jobs 1 --trials 1".split()


def test_a_search_resumes_whatever_changes_no_result(monkeypatch):
    fits = spy(monkeypatch, "fit", dal.Lstm)
    Path("s.json").write_text('{"l2": 0}')
    for words in ("--l2 0", "--l2 0 --data-dir elsewhere", "--l2 0 --blocks TEXTS=64", "--settings s.json"):
        assert dal.main([*SEARCH, *words.split()]) == 0
    assert (len(fits), len(os.listdir("runs"))) == (1, 1)
