"""The estimate of a command's time. Nothing here is timed: the prices are given."""

import pytest
import torch

from dal_runs import duration
from dal_runs.folders import Run
from helpers import demo, run, tiny

THESIS = dict(preset="thesis", epochs=10, init=10, query=60, rounds=2, pool_sample=100, passes=7)


@pytest.mark.parametrize("changes, done, steps, passes", [
    ({}, 0, 10 + 20 + 30, 1400),
    ({}, 2, 30, 700),
    (dict(acq="random"), 0, 60, 0),
    (dict(loop="continuous", later_share=0.5), 0, 10 + 10 + 15, 1400),
    (dict(posterior="ensemble", members=3), 0, 180, 0),
    (dict(epochs=0, steps=4), 0, 12, 1400),
])  # fmt: skip
def test_the_work_grows_with_the_labels_and_leaves_out_stored_rounds(changes, done, steps, passes):
    work = duration.work_left(Run(tiny(**THESIS | changes), None, [{}] * done), demo())
    assert work[:2].tolist() == [steps, passes]


@pytest.mark.parametrize("posterior", ["dropout", "softmax", "ensemble", "bbb"])
def test_every_posterior_can_be_timed(posterior):
    assert (duration.prices(tiny(posterior=posterior), demo()) > 0).all()


def test_a_long_command_first_says_how_long_and_gives_the_same_rows(capsys, monkeypatch):
    rows = run(seed="0 1", out="short")
    assert "This will take" not in capsys.readouterr().err
    real = duration.prices
    monkeypatch.setattr(duration, "TINY", 0)
    monkeypatch.setattr(duration, "prices", lambda *at: 0 * real(*at) + torch.tensor([50, 0, 0, 0]))
    assert run(seed="0 1") == rows
    assert "This will take about 30 minutes" in capsys.readouterr().err  # 2 runs * 3 rounds * 6 steps * 50 s
    run(seed="0 1")
    assert "This will take" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "minutes, words", [(4.4, "4 minutes"), (27, "25 minutes"), (130, "2 hours"), (6e3, "4 days")]
)
def test_a_time_is_no_more_exact_than_it_is_known(minutes, words):
    assert duration.in_words(60 * minutes) == words
