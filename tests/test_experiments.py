"""The learners, the verdicts and the commands in experiments/."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import author
import claims
import early_loss
import numpy as np
import parts
import pytest
import torch

import dal
import thesis_rows
from dal_plot.command import parser
from dal_plot.points import Point
from dal_runs.command import command_line
from dal_runs.names import Method
from dal_text.own_model import Context
from dal_text.tables import markdown
from helpers import NO_DROPS, ROOT, TINY, demo, model_of, run, texts_of, tiny

pytestmark = pytest.mark.slow


def authors(s, **mended):
    return author.AuthorsLstm(model_of(s).network, s, **mended)


def test_his_cleaning_keeps_only_some_punctuation():
    text = "It's NOT good.<br /><br />Don't (see http://a.b/c), café!"
    assert author.cleaned(text, 99) == "it 's not good do n't ( see caf !".split()
    assert author.cleaned(text, 2) == ["it", "'s"]


def test_his_vocabulary_lacks_punctuation_and_unseen_words():
    Path("v.txt").write_text("good 1 1\n, 2 2\nbad 3 3\n")
    for all_words, rows in [(False, [1, 0, 0, 0]), (True, [1, 2, 3, 0])]:
        vocabulary, table = author.word_vectors(["good, odd"], tiny(vectors="v.txt"), all_words)
        assert vocabulary.encode(["good, bad odd"]).words[:4].tolist() == rows
        assert table[1].tolist() == [1, 1] and 0 < table[0].abs().max() < 1


@pytest.mark.parametrize("anneal, shrinks", [(False, 0.1), (True, 0.075)])
def test_his_l2_gives_what_training_the_whole_table_gives(anneal, shrinks):
    s = tiny(preset="thesis", acq="random", steps=100, anneal=anneal, **NO_DROPS)
    model, texts, labels = authors(s), texts_of([4, 4]), torch.tensor([0, 1])
    apart, whole = (fit(model, texts, labels).network for fit in (author.AuthorsLstm.fit, dal.Lstm.fit))
    assert torch.allclose(apart.table_VD, whole.table_VD, atol=1e-3)
    assert (model.network.table_VD.abs() - apart.table_VD.abs()).median() == pytest.approx(shrinks, abs=0.01)


def test_quick_trains_as_his_recipe_does_if_their_masks_are_the_same(monkeypatch):
    def by_column(table, rate):  # the same mask for every word, and so for a table of any length
        return table * (torch.rand(table.shape[1]) > rate) / (1 - rate)

    monkeypatch.setattr(author, "dropout", by_column)
    monkeypatch.setattr(dal, "draw", dal.stream("apart")(dal.draw))  # its draws depend on the table's length
    s = tiny(preset="thesis", steps=30, batch=2, lr=0.01, l2=0.01, clip=0.05, drop_vector=0.0, drop_state=0.0)
    start, texts, labels = model_of(s).network, texts_of([4, 6, 5, 3, 7]), torch.tensor([0, 1, 1, 0, 1])
    trained = []
    for model in author.AuthorsLstm, author.QuickLstm:
        with dal.stream(0):
            trained.append(model(start, s).fit(texts, labels).weights())
    for his, quick in zip(*trained, strict=True):
        assert torch.allclose(his, quick, atol=1e-5)


def test_he_drops_elements_and_batches_by_length():
    model = authors(tiny(preset="thesis", batch=20))
    nets = model.noisy(1)
    kept = (nets.network.table_VD != 0).float().mean(1)
    assert nets.word_TV.eq(1).all() and 0.4 < kept.mean() < 0.6 and kept.std() < 0.3
    assert replace(model, drop_elements=False).noisy(1).word_TV.eq(0).any()
    batches = model.epoch(texts_of(list(range(70))))
    assert sorted(torch.cat(batches).tolist()) == list(range(70)) and len(batches) == 5
    assert all(len((batch // 30).unique()) == 1 for batch in batches)


@pytest.mark.parametrize("rate", [0.0, 0.5, 0.733])
def test_his_dropout_is_torchs(rate):
    table = torch.randn(50, 7)
    with dal.stream(0):
        ours = author.dropout(table, rate), torch.rand(3)
    with dal.stream(0):
        torchs = torch.nn.functional.dropout(table, rate), torch.rand(3)
    assert all(map(torch.equal, ours, torchs))


@pytest.mark.parametrize(
    "name, loop", [("recipe", "continuous"), ("quick", "retrain"), ("rows_dropped", "ceal")]
)
def test_his_recipe_runs_through_the_seam_and_learns(name, loop):
    vectors = np.random.RandomState(0).randn(3, 4)
    words = [word for word in demo().corpus.vocabulary if word.startswith("topic")]
    lines = [f"{word} {' '.join(map(str, vectors[int(word[5:-5]) % 3]))}" for word in words]
    Path("v.txt").write_text("\n".join(lines))
    learner = f"{ROOT}/experiments/author.py:{name}"
    changes = dict(preset="thesis", vectors="v.txt", init=30, rounds=1, steps=40, lr=0.03, drop_state=0.1)
    (rows,) = run("--learner", learner, loop=loop, **changes).values()
    assert len(rows) == 2 and rows[-1]["accuracy"] > 0.7


def test_his_head_reads_the_masked_state_whatever_the_output_rate():
    Path("v.txt").write_text("good 1 1\nbad 3 3\n")
    texts, s = ["good", "bad"], tiny(preset="thesis", vectors="v.txt", steps=1, drop_output=0.3)
    nets = author.recipe(texts, texts, Context(texts, texts, s, None)).lstm.noisy(20)
    assert nets.state_TH.eq(0).any() and torch.equal(nets.output_TH, nets.state_TH)


def test_the_parts_table_measures_the_stored_model_and_its_variants():
    Path("v.txt").write_text("filler0 1 2\nfiller1 2 1\n")
    (whole,) = dal.simulate(**TINY | dict(init=100, rounds=1, vectors="v.txt"))
    found = {name: accuracy for _, _, name, accuracy in parts.accuracies([whole.folder])}
    assert found["both"] == whole.rows[-1]["accuracy"]
    assert found["LSTM alone"] == whole.rows[-1]["lstm_accuracy"] < 0.6 < found["teacher alone"]
    assert len(found) == 6


@pytest.mark.parametrize("method", thesis_rows.METHODS)
def test_the_claims_stored_rows_have_todays_mathematics(method):
    """The same queries in every round, and the same figures but for a processor's rounding."""
    todays = thesis_rows.rows_of(method)
    for release in json.loads(thesis_rows.STORED.read_text()).values():
        for (queried, *figures), (stored_queried, *stored) in zip(todays, release[method], strict=True):
            assert queried == stored_queried and figures == pytest.approx(stored, abs=0.003)


def test_a_control_for_length_takes_the_best_text_of_each_wanted_length():
    lengths, scores = torch.tensor([3, 5, 3, 3, 5, 9]), torch.tensor([0.1, 0.2, 0.5, 0.4, 0.3, 0.9])
    assert early_loss.at_lengths(torch.tensor([5, 3, 3]), lengths, scores).tolist() == [2, 3, 4]


THREE_SEEDS = claims.Runs("curves", claims.TEXT, 3, "")


def write_curves(lines):
    header = "dataset,preset,split,method,seed,labels,accuracy,pseudo_labels,pseudo_accuracy"
    Path("curves.csv").write_text(header + "".join(f"\nimdb,thesis,test,{line}" for line in lines))


def curve(method, seed, start=0.5, end=0.5, pseudo=","):
    return [f"{method},{seed},{n},{end if n == 1225 else start},{pseudo}" for n in claims.IMDB_BUDGETS]


def gain(better="BALD", worse="random", runs=THREE_SEEDS):
    return claims.gain_row(Path(), runs, better, worse, claims.IMDB_BUDGETS, 0.031)[3:]


def test_claims_are_paired_by_seed_and_learner():
    lines = []
    for seed, (start, rise) in enumerate([(0.5, 0.08), (0.7, 0.10), (0.6, 0.12)]):
        ends = {"random": 0, "bald": rise, "random learner=his": 0.2, "bald learner=his": 0.1 + rise}
        for method, end in (ends | {"bald loop=continuous": -rise}).items():
            lines += curve(method, seed, start, start + end)
    write_curves(lines)
    assert gain() == ["+0.020 (+0.010 to +0.030)", "3", "Confirmed, but smaller than his"]
    assert (
        gain(runs=THREE_SEEDS._replace(learner="his"))[2] == "Not confirmed: 0 fits, and his figure does not"
    )
    stall = claims.stall_row(Path(), THREE_SEEDS, 475, 1225)
    assert stall[3:] == ["-0.100 (-0.150 to -0.050)", "3", "Not reproduced: ours is lower"]


@pytest.mark.parametrize(
    "gains, verdict",
    [
        ([0.02, 0.03, 0.04], "Confirmed"),
        ([-0.02, -0.03, -0.04], "Not confirmed: ours is a loss"),
        ([-0.02, 0.01, 0.04], "Undecided: both 0 and his figure fit"),
    ],
)
def test_a_verdict_follows_the_interval(gains, verdict):
    assert claims.gain_verdict(gains, 0.031) == verdict


def test_a_claim_has_no_verdict_before_its_planned_seeds_have_finished():
    write_curves(curve("random", 0) + curve("random", 1) + curve("bald", 0, end=0.6))
    with pytest.raises(dal.UserError, match="1 of its 3 seeds"):
        gain()


@pytest.mark.parametrize(
    "lines, cause",
    [
        (curve("bald", 1)[:-1], r"BALD, seed 1, has no result at \[1225\]"),
        (curve("bald units=8", 0), "two runs of bald, seed 0"),
    ],
)
def test_claims_refuse_unfinished_and_unlike_runs(lines, cause):
    write_curves(curve("random", 0) + curve("bald", 0) + lines)
    with pytest.raises(dal.UserError, match=cause):
        gain()


def test_the_pages_show_the_claims_of_the_stored_tables():
    assert markdown(claims.thesis(claims.RESULTS)) in (ROOT / "docs/thesis.md").read_text("utf-8")
    assert markdown(claims.slides(claims.RESULTS)) == (claims.RESULTS / "slides.md").read_text("utf-8")


def test_the_slides_claims_take_the_largest_t_and_the_right_softmax():
    def point(score, passes, wrong, calibration, **model):
        metrics = {"wrong": wrong, "calibration": calibration, "foreign:a": 0.2, "foreign:b": wrong}
        return Point(None, Method.of(score, T=passes, **model), 0, 510, metrics | {"hard:a": wrong})

    points = [point("softmax", 1, 0.8, 0.1), point("softmax", 1, 0.8, 0.04, smoothing=0.1)]
    points += [point("bald", 100, 0.7, 0.2), point("bald", 2, 0.6, 0.2)]
    points += [
        point("softmax", 1, 0.75, 0.3, posterior="ensemble"),
        point("entropy", 9, 0.9, 0.1, posterior="bbb"),
        point("bald", 9, 0.6, 0.1, posterior="bbb"),
    ]
    assert {claim: pytest.approx(values[0]) for claim, values in claims.leads(points).items() if values} == {
        "Dropout: BALD flags wrong predictions better than a softmax": -0.1,
        "Dropout: BALD flags foreign texts better than a softmax": -0.05,
        "Dropout: BALD is higher for hard familiar texts than for foreign ones": 0.2,
        "Bayes by backprop: entropy flags wrong predictions better than a softmax": 0.15,
        "Bayes by backprop: entropy flags foreign texts better than a softmax": 0.075,
        "Bayes by backprop is calibrated better than a softmax": 0.2,
        "Bayes by backprop: entropy is higher for hard familiar texts than for foreign ones": 0.4,
        "Bayes by backprop: BALD flags wrong predictions better than a softmax": -0.15,
        "Bayes by backprop: BALD flags foreign texts better than a softmax": -0.075,
        "Bayes by backprop: BALD is higher for hard familiar texts than for foreign ones": 0.1,
        "Bayes by backprop: BALD tells the two apart better than entropy": -0.3,
        "Label smoothing calibrates": 0.06,
    }
    sure, unsure, against = [1, 1.1, 1.2], [-1, 0, 2], [-1, -1.1, -1.2]
    verdicts = map(claims.count_verdict, [[sure, unsure], [against], [sure, against], [unsure]])
    assert [*verdicts] == [
        "Holds in 1 of 2",
        "Reversed in 1 of 1",
        "Mixed: holds in 1, reversed in 1",
        "Undecided",
    ]


def test_ceal_counts_its_pseudo_labels_and_stands_for_bald_only_without_any():
    unused = [line for seed in range(3) for line in curve("bald loop=ceal", seed, pseudo="0,")]
    write_curves(unused)
    assert gain("CEAL", "BALD") == ["", "3", "Untested: it gave no pseudo-label"]
    used = [line for seed in range(3) for line in curve("bald loop=ceal", seed, pseudo="10,0.8")]
    write_curves(used)
    assert not claims.read(Path(), THREE_SEEDS)[claims.METHODS["BALD"]]
    write_curves(used + curve("bald", 0, end=0.4) + curve("bald", 1) + curve("bald", 2))
    assert gain("CEAL", "BALD")[2].endswith("; 120 of 150 pseudo-labels were right")


def commands_of(names, monkeypatch):
    """The words of each command that experiments/run gives to Python."""
    shutil.copytree(ROOT / "experiments", "experiments")
    Path("docs/results").mkdir(parents=True)
    Path("bin").mkdir()
    python = 'IFS="|"; echo "$*" >>commands'
    for program, body in dict(python=python, cp="", git="", tar="").items():
        Path("bin", program).write_text(f"#!/bin/sh\n{body}\n")
        Path("bin", program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")
    subprocess.run(["bash", "experiments/run", *names], check=True)
    return [line.split("|") for line in Path("commands").read_text().splitlines()]


@pytest.mark.skipif(not shutil.which("bash"), reason="no bash")
def test_every_command_of_the_script_is_valid(monkeypatch):
    script = ["bash", ROOT / "experiments/run"]
    names = subprocess.run(script, capture_output=True, text=True).stderr.split("of: ")[1].split()
    commands = commands_of(names, monkeypatch)
    planned = []
    monkeypatch.setattr("dal_runs.command.run_all", lambda command, runs: planned.extend(runs))
    monkeypatch.setattr("dal_text.own_code.fingerprint", lambda *_: [])
    for program, *words in commands:
        assert (ROOT / program.removeprefix("runs/0.5.0/")).exists()  # the script copies it there
        if program == "dal.py":
            command_line(words)
        elif program == "plot.py":
            parser().parse_args(words)
    protocol = {(s.dataset, s.query, s.rounds, s.epochs) for s in planned if s.out == "runs/protocol"}
    assert {("imdb", 10, 100, 150), ("subj", 10, 400, 150)} < protocol
