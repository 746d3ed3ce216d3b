"""The learners, the verdicts and the commands in experiments/."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import dal
import plot
from experiments import all_labels, author, claims, no_lstm
from helpers import NO_DROPS, ROOT, TINY, demo, model_of, run, texts_of, tiny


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


def test_his_l2_gives_what_training_the_whole_table_gives():
    s = tiny(preset="thesis", acq="random", steps=100, **NO_DROPS)
    model, texts, labels = authors(s), texts_of([4, 4]), torch.tensor([0, 1])
    apart, whole = (fit(model, texts, labels).network for fit in (author.AuthorsLstm.fit, dal.Lstm.fit))
    assert torch.allclose(apart.table_VD, whole.table_VD, atol=1e-3)
    assert (model.network.table_VD.abs() - apart.table_VD.abs()).median() == pytest.approx(0.1, abs=0.01)


def test_he_drops_elements_and_batches_by_length():
    model = authors(tiny(preset="thesis", batch=20))
    nets = model.noisy(1)
    kept = (nets.network.table_VD != 0).float().mean(1)
    assert nets.word_TV.eq(1).all() and 0.4 < kept.mean() < 0.6 and kept.std() < 0.3
    assert replace(model, drop_elements=False).noisy(1).word_TV.eq(0).any()
    batches = model.epoch(texts_of(list(range(70))))
    assert sorted(torch.cat(batches).tolist()) == list(range(70)) and len(batches) == 5
    assert all(len((batch // 30).unique()) == 1 for batch in batches)


@pytest.mark.parametrize("name, loop", [("recipe", "continuous"), ("rows_dropped", "ceal")])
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
    nets = author.recipe(texts, texts, dal.Context(texts, texts, s, None)).lstm.noisy(20)
    assert nets.state_TH.eq(0).any() and torch.equal(nets.output_TH, nets.state_TH)


def test_the_linear_path_alone_is_the_one_in_fast():
    (alone,) = dal.simulate(**TINY | dict(learner=no_lstm.linear_path, init=100, rounds=0, pool_dims=64))
    (whole,) = dal.simulate(**TINY | dict(init=100, rounds=0, pool_dims=64))
    stored = dal.load_model(whole.folder)
    corpus, test = demo().corpus, demo().corpus.splits["test"]
    logits = dal.restore(stored, stored["settings"]).linear.logits(corpus.texts()[test])
    expected = dal.metrics(logits.softmax(-1), [corpus.labels[row] for row in test], stored["classes"])
    assert alone.rows[0]["accuracy"] == pytest.approx(expected["accuracy"], abs=0.02)


def verdicts(lines):
    table = "".join(f"\nimdb,thesis,test,{line}" for line in lines)
    Path("curves.csv").write_text("dataset,preset,split,method,seed,labels,accuracy" + table)
    return list(claims.rows(claims.read(Path("curves.csv"))))


def curve(method, seed, start=0.5, end=0.5, query=250):
    return [f"{method},{seed},{n},{end if n == 1225 else start}" for n in range(225, 1226, query)]


def test_claims_are_paired_by_seed_and_recipe():
    lines = []
    for seed, (start, gain) in enumerate([(0.5, 0.08), (0.7, 0.10), (0.6, 0.12)]):
        ends = {"random": 0, "bald": gain, "random learner=his": 0.2, "bald learner=his": 0.1 + gain}
        for method, end in (ends | {"bald loop=continuous": -gain}).items():
            lines += curve(method, seed, start, start + end)
    ours, continuous, his = verdicts(lines)
    assert his[1:4] == ["his", "BALD − random", "+0.031 ± 0.006"] and his[-2:] == ["undecided", "ruled out"]
    assert ours[4:] == ["+0.020 (+0.010 to +0.030)", "3 of 3", "above 0", "ruled out"]
    assert continuous[4:] == ["-0.100 (-0.150 to -0.050)", "0 of 3", "below 0", "ruled out"]


def test_his_figure_is_the_one_at_our_budgets():
    (row,) = verdicts(curve("random", 0, query=500) + curve("bald", 0, query=500))
    assert row[3] == "+0.036 ± 0.006"


@pytest.mark.parametrize(
    "lines, cause",
    [
        (curve("bald", 1)[:-1], r"BALD, seed 1, has no result at \[1225\]"),
        (curve("bald loop=continuous", 0)[:-1], "continuous, seed 0, has no result"),
        (curve("bald units=8", 0), "two runs of bald, seed 0"),
        (curve("bald", 1, query=50), "imdb needs BALD's curve, at a Q of"),
    ],
)
def test_claims_refuse_unfinished_and_unlike_runs(lines, cause):
    with pytest.raises(dal.UserError, match=cause):
        verdicts(curve("random", 0) + curve("bald", 0) + lines)


@pytest.mark.parametrize("name", ["claims", "claims-subj", "claims-imdb"])
def test_the_page_shows_the_differences_in_the_stored_tables(name):
    page = (ROOT / "docs/thesis.md").read_text(encoding="utf-8").replace("−", "-")
    shown = [" | ".join(row[3:6]) for row in claims.rows(claims.read(ROOT / f"docs/results/{name}.csv"))]
    assert shown and [cells for cells in shown if cells not in page] == []


@pytest.mark.parametrize("differences", [[0.1], [0.0, 0.0, 0.0]], ids=str)
def test_a_claim_is_not_judged_without_an_interval(differences):
    assert claims.judged(differences, 0.017)[-2:] == ["without an interval", "not judged"]


def test_only_ceal_without_pseudo_labels_counts_as_a_missing_bald():
    lines = ["dataset,preset,split,method,seed,labels,accuracy,pseudo_labels"]
    for seed, count in enumerate([0, 0, 3, ""]):
        lines += [
            f"imdb,thesis,test,bald loop=ceal,{seed},{end}" for end in ("225,0.5,0", f"475,0.6,{count}")
        ]
    Path("curves.csv").write_text("\n".join([*lines, "imdb,thesis,test,bald,0,225,0.7,"]))
    bald = claims.read(Path("curves.csv"))["imdb", "thesis"][claims.METHODS["BALD"]]
    assert bald == {0: {225: 0.7}, 1: {225: 0.5, 475: 0.6}}


@pytest.mark.skipif(not shutil.which("bash"), reason="no bash")
def test_every_command_of_the_script_is_valid(monkeypatch):
    script = ["bash", ROOT / "experiments/run"]
    names = subprocess.run(script, capture_output=True, text=True).stderr.split("of: ")[1].split()
    shutil.copytree(ROOT / "experiments", "experiments")
    Path("docs/results").mkdir(parents=True)
    Path("bin").mkdir()
    for program, body in dict(python='echo "$@" >>commands', cp="").items():
        Path("bin", program).write_text(f"#!/bin/sh\n{body}\n")
        Path("bin", program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")
    subprocess.run(["bash", "experiments/run", *names], check=True)
    planned = []
    monkeypatch.setattr(dal, "run_all", lambda command, runs, given: planned.extend(runs))
    monkeypatch.setattr(dal, "essence", lambda *_: [])
    for program, *words in map(str.split, Path("commands").read_text().splitlines()):
        assert (ROOT / program).exists()
        if program == "dal.py":
            dal.command_line(words)
        elif program == "plot.py":
            plot.parser().parse_args(words)
    protocol = {(s.dataset, s.query, s.rounds, s.epochs) for s in planned if s.out == "runs/protocol"}
    assert {("imdb", 10, 100, 150), ("subj", 10, 400, 150)} < protocol


def test_one_training_on_all_labels_gives_what_two_commands_give():
    given = dict(units=8, steps=6, pool_dims=8, device="cpu", preset="thesis")
    apart = [
        dal.run_all("train", dal.plan("train", given | dict(split=at)), given) for at in all_labels.SPLITS
    ]
    found = all_labels.accuracies(dal.settle_device(dal.configure("train", **given)))
    assert found == [runs[0].rows[0]["accuracy"] for runs in apart] and found[0] != found[1]


def test_new_films_are_the_end_of_each_class_and_leave_the_other_splits():
    corpus = dal.parse([("a", label) for label in (["neg"] * 50 + ["pos"] * 50) * 2], 5, held_out=100)
    splits = all_labels.with_new_films(corpus).splits
    assert splits["new films"] == [*range(45, 50), *range(95, 100)]
    assert splits["test"] == corpus.splits["test"]
    assert sorted(row for rows in splits.values() for row in rows) == list(range(200))
