"""The tests of dal.py, part by part. Those of the packages are in tests/, a folder for each.

Tests on the real corpora run where $DAL_DATA holds them, and `cuda` tests where there is a GPU.
"""

import ast
import copy
import hashlib
import http.server
import inspect
import io
import math
import re
import runpy
import socket
import subprocess
import sys
import tarfile
import threading
import types
import warnings
import zipfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dal
import plot
from dal_runs import data
from dal_runs.data import load_corpus, study_for
from dal_runs.metrics import measure, metrics
from dal_runs.settings import configure
from dal_text import disk
from dal_text.method import method_of
from dal_text.settings import Settings
from dal_text.study import prepare
from dal_text.vectors import load_glove
from helpers import (
    DATA,
    DROPS,
    IN_CI,
    NO_DROPS,
    ROOT,
    TINY,
    demo,
    edited_copy,
    flags,
    model_of,
    needs_cuda,
    python,
    quick,
    refusal,
    run,
    spy,
    stored,
    texts_of,
    threads,
    tiny,
    under,
)

SOURCE = (ROOT / "dal.py").read_text("utf-8")


def loop(s, truth=None, study=None):
    study = study or demo()
    truth = truth or study.corpus.labels
    start = dal.start_set(study.task.pool, study.corpus.labels, s.init, s.seed)
    method = method_of(study, s)
    return list(dal.rounds(study.task, method, start, lambda rows: {row: truth[row] for row in rows}, s))


def network(done):
    return getattr(done.model, "lstm", done.model).network


def choose(passes, s):
    """A round's choice by a model whose passes are `passes(texts, count)`."""
    model = types.SimpleNamespace(passes=passes)
    last = dal.Round(0, model, ["a", "b"], dict.fromkeys(demo().task.pool[:10], "a"), [], {})
    return dal.choose(demo().task, method_of(demo(), s)[1], last, s)


# ==== Part 1. The thesis


def up_to_part(last, monkeypatch):
    module = types.ModuleType(f"part_{last}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(SOURCE[: SOURCE.index(f"\n# ==== Part {last + 1}")], vars(module))
    return module


@pytest.fixture
def part_1(monkeypatch):
    return up_to_part(1, monkeypatch)


@pytest.fixture
def part_2(monkeypatch):
    return up_to_part(2, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [
    *(dict(acq=name) for name in "random least-confidence variation-ratio entropy bald".split()),
    dict(loop="ceal", ceal_delta=0.1), dict(loop="continuous"), dict(posterior="softmax", acq="entropy"),
], ids=str)  # fmt: skip
def test_part_1_runs_alone_and_gives_what_the_whole_file_gives(part_1, monkeypatch, changes):
    """Every text has every word, since Part 3 draws masks only for the words in use."""
    rng = np.random.RandomState(0)
    examples = [
        (" ".join([*rng.permutation(list("uvwx")), *"uv"[n % 2] * 4]), "ab"[n % 2]) for n in range(200)
    ]
    lines = [f"{word} {' '.join(map(str, rng.randn(6)))}" for word in "uvwx"]
    values = dict(units=8, epochs=25, lr=0.03, drop_word=0.1, passes=4, pool_sample=40, query=5, rounds=2)
    values |= changes
    corpus, glove = part_1.parse(examples, 20), part_1.read_glove(lines)
    alone = list(part_1.experiment(corpus, glove, part_1.Thesis(**values)))
    assert [len(done.labels) for done, _ in alone] == [10, 15, 20]
    assert alone[-1][1] > 0.7
    assert any(done.guesses for done, _ in alone) == (changes.get("loop") == "ceal")

    Path("v.txt").write_text("\n".join(lines))
    monkeypatch.setattr(dal, "demo_examples", lambda: examples)
    (whole,) = dal.simulate(preset="thesis", vectors="v.txt", backend="reference", device="cpu", **values)
    assert [(row["queried"], row["accuracy"]) for row in whole.rows] == [(d.queried, a) for d, a in alone]


def test_no_part_uses_a_later_name():
    starts = [SOURCE.count("\n", 0, found.start()) for found in re.finditer("^# ==== Part", SOURCE, re.M)]
    assert len(starts) == 5
    for end in starts[1:]:
        Path("cut.py").write_text("\n".join(SOURCE.split("\n")[:end]), "utf-8")
        ast.parse(Path("cut.py").read_text("utf-8"))
        assert python("-m", "ruff", "check", "--isolated", "--select", "F821", "cut.py").wait() == 0


def test_thesis_preset_is_the_protocol():
    imdb, subj = (configure(dataset=name, preset="thesis") for name in ("imdb", "subj"))
    assert (imdb.init, imdb.rounds, imdb.max_words) == (225, 100, 600)
    assert (subj.init, subj.rounds, subj.max_words) == (10, 400, 20)
    assert (imdb.pool_sample, imdb.passes, imdb.query) == (2000, 100, 10)
    assert (imdb.epochs, imdb.batch, imdb.units, imdb.lr, imdb.clip, imdb.l2) == (
        150,
        64,
        285,
        1e-3,
        5,
        31e-5,
    )
    assert imdb.drop_word == imdb.drop_vector == imdb.drop_state == 0.5
    assert not (imdb.race or imdb.linear or imdb.pool_dims or imdb.test_sample or imdb.anneal)
    full = configure("train", dataset="imdb", preset="thesis")
    assert [1 - getattr(full, name) for name in DROPS] == pytest.approx([0.267, 0.568, 0.855, 0.694])


def test_the_default_settings_are_the_thesis_preset():
    assert replace(Settings.of(dataset="trec", preset="thesis"), dataset="demo", preset="fast") == Settings()


def test_tokens_are_spelt_as_in_glove():
    assert (
        dal.tokenise("I don’t<br /><br />think it's GOOD!! <3") == "i do n't think it 's good ! ! < 3".split()
    )
    assert dal.tokenise("हिन्दी पाठ। Cafe\u0301, да") == ["हिन्दी", "पाठ", "।", "café", ",", "да"]


def tar_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def test_imdb_is_read_in_name_order_with_training_texts_first():
    names = ["test/pos/1_9", "train/unsup/0_0", "train/pos/2_8", "train/neg/3_1", "train/pos/._2_8"]
    Path("a.tgz").write_bytes(tar_of({f"aclImdb/{name}.txt": f"{name}\x85x".encode() for name in names}))
    assert dal.read_imdb(Path("a.tgz")) == [
        ("train/neg/3_1\x85x", "neg"),
        ("train/pos/2_8\x85x", "pos"),
        ("test/pos/1_9\x85x", "pos"),
    ]


@pytest.mark.parametrize(
    "size, held_out, sizes", [(50000, 25000, [22500, 2500, 25000]), (10000, 0, [8100, 900, 1000])]
)
def test_splits_are_table_4_1(size, held_out, sizes):
    splits = dal.split_rows(size, held_out)
    assert list(map(len, splits.values())) == sizes
    assert sorted(sum(splits.values(), [])) == list(range(size))
    assert not held_out or min(splits["test"]) == size - held_out


def test_reference_is_torchs_lstm_with_the_masks_in_its_weights():
    s = tiny(readout="last", drop_word=0.5, drop_output=0.3, backend="reference")
    nets, texts, lstm = model_of(s).noisy(1), texts_of([6]), torch.nn.LSTM(7, 8)
    table, ours, (output,) = nets.network
    lstm.weight_ih_l0.data = ours.weight[0, ..., :7].flatten(0, 1) * nets.vector_TD
    lstm.weight_hh_l0.data = ours.weight[0, ..., 7:].flatten(0, 1) * nets.state_TH
    lstm.bias_ih_l0.data, lstm.bias_hh_l0.data = ours.bias.flatten(), torch.zeros(32)
    states = lstm((table * nets.word_TV.T)[texts.words[:6]])[0]
    expected = output.weight[0] @ (nets.output_TH[0] * states[-1]) + output.bias[0]
    assert torch.allclose(dal.head(nets, dal.reference(nets, texts))[0, 0], expected, atol=1e-6)
    pooled = dal.max_and_mean(nets, texts)[0, 0]
    assert torch.allclose(pooled, torch.stack([states.amax(0).relu(), states.mean(0)]), atol=1e-6)


def test_masks_have_their_rates_and_mean_one():
    s = tiny(drop_word=0.1, drop_vector=0.25, drop_state=0.6)
    nets = model_of(s).noisy(4000)
    for mask, rate in zip(nets[1:4], (0.1, 0.25, 0.6), strict=True):
        assert ((mask == 0).float().mean(), mask.mean()) == pytest.approx((rate, 1), abs=0.02)
    assert nets.output_TH is nets.state_TH


@pytest.mark.parametrize("backend", ["reference", "torch"])
@pytest.mark.parametrize("drop", [*DROPS, None])
def test_each_dropout_alone_changes_the_passes_and_none_does_not(drop, backend):
    s = tiny(acq="entropy", backend=backend, **NO_DROPS | ({drop: 0.5} if drop else {}))
    probs = model_of(s).passes(texts_of([9, 4]), 6)
    assert probs.std(0).min() > 1e-4 if drop else (probs - probs[0]).abs().max() < 1e-7


@pytest.mark.parametrize("posterior", ["dropout", "bbb"])
def test_testing_has_no_noise_and_scoring_changes_nothing(posterior):
    model, texts = model_of(tiny(posterior=posterior)), texts_of([9, 4])
    threads, before = torch.get_num_threads(), model.predict(texts)
    assert model.passes(texts, 8).std(0).min() > 1e-5
    assert torch.equal(model.predict(texts), before)
    plain = dal.TunedLstm(model.network, tiny(acq="entropy", **NO_DROPS), dal.PooledBackend())
    assert torch.allclose(plain.passes(texts, 1)[0], before)
    assert torch.is_grad_enabled()
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("readout", ["last", "pooled"])
def test_empty_texts_get_finite_scores(readout):
    probs = model_of(tiny(readout=readout)).passes(texts_of([0, 0]), 4)
    assert all(dal.acquire(name, probs).isfinite().all() for name in dal.ACQUISITIONS)


@pytest.mark.parametrize("sort", [False, True])
def test_an_epoch_holds_each_text_once(sort):
    model, texts = model_of(tiny(batch=32, sort_batches=sort)), texts_of(list(range(70)))
    epochs = [torch.cat(model.epoch(texts)).tolist() for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(70))
    assert epochs[0] != epochs[1]


def test_tuning_moves_only_the_vectors_of_labelled_words():
    model = model_of(tiny(tune_vectors=True, drop_word=0.0, drop_vector=0.0))
    texts = dal.Texts(torch.tensor([9, 3, 4, 5]), torch.tensor([1, 3]), torch.tensor([2, 1]))
    moved = model.fit(texts, torch.tensor([0, 1])).network.table_VD != model.network.table_VD
    assert moved.any(1).nonzero().flatten().tolist() == [3, 4, 5]


def test_the_penalty_is_l2_or_the_kl_to_a_standard_normal():
    model = model_of(tiny(l2=0.5))
    squares = sum(layer.weight.square().sum() for layer in model.network.layers())
    assert model.penalty(10) == pytest.approx(squares / 4)
    model, normal = model_of(tiny(posterior="bbb")), torch.distributions.Normal
    posteriors = [normal(layer.weight, layer.log_std.exp()) for layer in model.network.layers()]
    kl = sum(torch.distributions.kl_divergence(one, normal(0, 1)).sum() for one in posteriors)
    assert torch.allclose(model.penalty(10), kl / 10)


KNOWN = {
    (0.9, 0.8, 0.4, 0.7): (0.083523961, 0.610864302, 0.3, 0.187082869, 0.25, 0.6),
    (0.5, 0.5, 0.5, 0.5): (0, 0.693147181, 0.5, 0, 0, 1),
    (1, 0, 1, 0): (0.693147181, 0.693147181, 0.5, 0.5, 0.5, 1),
    (1, 1, 1, 1): (0, 0, 0, 0, 0, 0),
    (0.45, 0.45, 0.45, 0.99): (0.148522269, 0.678626762, 0.415, 0.233826859, 0.25, 0.83),
}


@pytest.mark.parametrize(
    "at, name", list(enumerate("bald entropy least-confidence mean-std variation-ratio margin".split()))
)
def test_known_values(at, name):
    first = np.array(list(KNOWN)).T
    scores = dal.acquire(name, np.stack([first, 1 - first], -1))
    assert scores.tolist() == pytest.approx([row[at] for row in KNOWN.values()], abs=1e-9)


@quick
@given(st.lists(st.sampled_from([-200, -3, 0, 1, 200]), min_size=24, max_size=24))
def test_scores_are_finite_at_extreme_logits_and_bald_is_not_negative(logits):
    probs = torch.tensor(logits).float().view(4, 2, 3).softmax(-1)
    assert all(dal.acquire(name, probs).isfinite().all() for name in dal.ACQUISITIONS)
    assert dal.acquire("bald", probs).min() >= 0
    assert dal.acquire("bald", probs[[0] * 7]).min() >= 0


@pytest.mark.slow
@pytest.mark.parametrize("changes", [
    *(dict(acq=name) for name in dal.CHOICES["acq"]), *(dict(loop=name) for name in dal.CHOICES["loop"]),
    dict(posterior="softmax", acq="entropy"), dict(posterior="ensemble", members=2), dict(posterior="bbb"),
    dict(posterior="ensemble", members=2, loop="continuous"), dict(preset="thesis"), dict(hidden=5),
], ids=str)  # fmt: skip
def test_only_new_pool_rows_are_queried_and_hidden_labels_have_no_effect(changes):
    s, corpus, task = tiny(**dict(warm_up=15) | changes), demo().corpus, demo().task
    done = loop(s)
    asked = [row for one in done for row in one.queried]
    assert len(asked) == len(set(asked)) == 20
    assert set(asked) <= set(task.pool)
    assert done[-1].labels == {row: corpus.labels[row] for row in asked}
    hidden = np.random.RandomState(0).permutation(corpus.labels).tolist()
    scrambled = [done[1].labels.get(row, other) for row, other in enumerate(hidden)]
    assert [one.queried for one in loop(s, scrambled)] == [one.queried for one in done]


def test_scrambling_hidden_labels_in_the_corpus_leaves_the_query(monkeypatch):
    corpus = demo().corpus
    (rows,) = run(rounds=1, init=30).values()
    hidden = np.random.RandomState(0).permutation(corpus.labels).tolist()
    labels = [corpus.labels[row] if row in rows[0]["queried"] else other for row, other in enumerate(hidden)]
    monkeypatch.setattr(data, "load_corpus", lambda s, raw: (corpus._replace(labels=labels), []))
    (again,) = run(rounds=1, init=30, out="other").values()
    assert set(again[0]["queried"]) == set(rows[0]["queried"])
    assert again[1]["queried"] == rows[1]["queried"]


def test_methods_with_one_seed_share_round_0():
    run(acq="random cover bald", seed="0 1", rounds=1)
    run(acq="entropy", loop="ceal", rounds=1)
    runs = run(acq="entropy", loop="continuous", rounds=1)
    firsts = Counter(
        (re.findall(r"seed\d", name)[0], rows[0]["accuracy"], str(rows[0]["queried"]))
        for name, rows in runs.items()
    )
    assert sorted((key[0], count) for key, count in firsts.items()) == [("seed0", 5), ("seed1", 3)]
    assert len({key[2] for key in firsts}) == 2


@pytest.mark.parametrize("seed", range(4))
def test_the_start_set_holds_every_class_that_fits(seed):
    truth = ["common"] * 998 + ["rare", "rarer"]
    for init, classes in [(2, 2), (3, 3), (10, 3)]:
        rows = dal.start_set(list(range(1000)), truth, init, seed)
        assert (len(set(rows)), len({truth[row] for row in rows})) == (init, classes)


@pytest.mark.parametrize("name", dal.CHOICES["loop"])
def test_one_class_at_first_and_a_new_class_later(name):
    task, answers, s = demo().task._replace(classes=["a", "b"]), iter("abz"), tiny(loop=name)
    method = method_of(demo(), s)
    done = list(dal.rounds(task, method, task.pool[:4], lambda q: dict.fromkeys(q, next(answers)), s))
    assert [one.classes for one in done] == [["a", "b"], ["a", "b"], ["a", "b", "z"]]
    probs = done[-1].model.predict(task.texts[:5])
    assert probs.shape == (5, 3)
    assert probs.isfinite().all()


@pytest.mark.parametrize("race", [False, True])
def test_ties_are_broken_by_the_seed(race):
    s = tiny(acq="variation-ratio", pool_sample=9999, passes=20, race=race, shortlist=1)
    even = partial(choose, lambda texts, count: torch.full((count, len(texts), 2), 0.5))
    picks = [even(replace(s, seed=seed))[0] for seed in (0, 0, 1)]
    assert picks[0] == picks[1]
    assert not set(picks[0]) & set(picks[2])
    assert picks[0] != sorted(picks[0])


@pytest.mark.parametrize("acq", ["random", "bald", "batchbald", "badge", "coreset"])
def test_a_small_pool_is_used_up(acq):
    study = replace(demo(), task=demo().task._replace(pool=demo().task.pool[:17]))
    assert [len(one.labels) for one in loop(tiny(acq=acq, rounds=9, passes=20), study=study)] == [10, 15, 17]


@pytest.mark.parametrize("name, kept, share", [("retrain", False, []), ("continuous", True, [1 / 3])])
def test_retrain_starts_afresh_and_continuous_goes_on_with_the_new_rows(monkeypatch, name, kept, share):
    fits = spy(monkeypatch, "fit", dal.Lstm)
    done = loop(tiny(loop=name, rounds=1, linear=False))
    start, texts, _, *rest = fits[1]
    assert torch.equal(start.network.lstm.weight, network(done[0]).lstm.weight) == kept
    assert torch.equal(texts.starts_N, demo().task.texts.starts_N[list(done[1].labels)])
    assert rest == share
    assert not torch.equal(start.network.lstm.weight, network(done[1]).lstm.weight)


def test_ceal_takes_texts_under_the_threshold_in_bits():
    first = torch.tensor([[0.1, 0.4], [0.1, 0.6]]).repeat_interleave(30, 1)  # BALD: 0, and 0.029 bits
    s, probs = tiny(loop="ceal", acq="entropy", warm_up=0), torch.stack([first, 1 - first], -1)
    guesses = [choose(lambda *_: probs, replace(s, ceal_delta=delta))[1] for delta in (0.025, 0.03)]
    assert list(guesses[0].values()) == ["b"] * 30
    assert len(guesses[1]) == 55


def test_ceals_threshold_falls_by_eq_3_62(monkeypatch):
    delta, model = 0.005, types.SimpleNamespace(passes=lambda *_: torch.full((2, 2, 2), 0.5))
    for t in range(101):
        delta -= 1e-6 * t
        around = math.log(2) * torch.tensor([delta - 1e-9, delta + 1e-9], dtype=torch.float64)
        monkeypatch.setattr(dal, "bald", lambda probs, around=around: around)
        candidates = dal.Candidates([7, 8], None, dal.Round(t, model, ["a", "b"], {}, [], {}), 2)
        assert list(dal.pseudo_labels(candidates, tiny())) == [7]
        assert (delta > 0) == (t < 100)


def test_ceal_pseudo_labels_last_one_round_and_never_count(monkeypatch):
    fits = spy(monkeypatch, "self_trained")
    (rows,) = run(loop="ceal", ceal_delta=9).values()
    assert [(row["labels"], row["pseudo_labels"]) for row in rows] == [(10, 0), (15, 55), (20, 55)]
    assert [len(lesson.rows) for _, lesson in fits] == [10, 70, 75]
    assert 0 <= rows[1]["pseudo_accuracy"] <= 1


def test_ceal_without_pseudo_labels_is_bald():
    common = dict(preset="thesis", acq="bald", ceal_delta=0)
    (bald,) = run(out="bald", **common).values()
    (ceal,) = run(out="ceal", loop="ceal", **common).values()
    assert all(row.pop("least_uncertainty") > 0 for row in ceal[1:])
    assert ceal == [row | dict(pseudo_labels=0, pseudo_accuracy=None) for row in bald]


@pytest.mark.slow
def test_uncertainty_sampling_helps_on_the_demo():
    runs = dal.simulate(
        **TINY
        | dict(
            acq=["margin", "random"],
            jobs=1,
            units=32,
            steps=80,
            pool_dims=64,
            pool_sample=1000,
            query=20,
            rounds=5,
        )
    )
    margin, random = (one.rows[-1]["accuracy"] for one in runs)
    assert margin > random + 0.03 > 0.7


# ==== Part 2. The default preset


def test_label_smoothing_caps_the_confidence():
    texts, labels = texts_of([5] * 4), torch.tensor([0, 1, 0, 1])
    for smoothing, confidence in [(0.0, 1), (0.4, 0.8)]:
        s = tiny(acq="random", smoothing=smoothing, steps=120, lr=0.05, **NO_DROPS)
        probs = model_of(s, classes=2).fit(texts, labels).predict(texts)
        assert probs[range(4), labels].tolist() == pytest.approx([confidence] * 4, abs=0.02)


def test_windows_stay_inside_their_texts_and_reach_both_ends():
    texts = texts_of([7, 3, 0])[[0, 1, 2] * 100]
    cut = dal.windows(texts, 5)
    places = set(zip(cut.starts_N.tolist(), cut.lengths_N.tolist(), strict=True))
    assert places == {(0, 5), (1, 5), (2, 5), (7, 3), (10, 0)}
    for whole in (dal.windows(texts, 600), dal.windows(texts, 7)):
        assert torch.equal(whole.starts_N, texts.starts_N) and torch.equal(whole.lengths_N, texts.lengths_N)


def test_tfidf_has_known_values():
    texts = dal.Texts(torch.tensor([1, 1, 2, 7]), torch.tensor([0, 4]), torch.tensor([4, 0]))
    row = torch.tensor([0, (1 + math.log(2)) * 2, 3])
    assert torch.allclose(
        dal.tfidf(texts, torch.tensor([1.0, 2, 3])).to_dense(), torch.stack([row / row.norm(), 0 * row])
    )


def test_pool_vectors_have_length_8_and_never_see_other_texts():
    corpus, task = demo().corpus, demo().task
    assert set(task.table_VD.norm(dim=1).round().tolist()) <= {0, 8} and task.table_VD.any()
    words = corpus.words.clone()
    words[corpus.texts().starts_N[corpus.splits["test"] + corpus.splits["validation"]]] = 3
    assert torch.equal(prepare(corpus._replace(words=words), [], tiny()).task.table_VD, task.table_VD)


def task_of(texts):
    """A pool of these texts, in which no word has a vector, with its idf."""
    corpus = dal.parse([(text, "") for text in texts], 600)
    table = torch.zeros(len(corpus.vocabulary), 1)
    return dal.Task(corpus.texts(), list(range(len(texts))), ["a", "b"], table), torch.ones(len(table))


def test_terms_are_the_words_and_the_pairs_that_the_pool_has_five_times():
    task, idf = task_of(["x y"] * 5 + ["y x"] * 4 + ["", "y y"])
    terms = dal.Pool(task._replace(pool=list(range(9))), idf).terms
    assert terms.idf_F.tolist() == pytest.approx([math.log(10 / 6) + 1] * 2 + [1, 1])
    present = terms.tfidf(task.texts[[0, 5, 9, 10]]).to_dense() > 0  # "x" first, "x y", "x", "y"
    assert present.int().tolist() == [[1, 1, 1, 1], [0, 0, 1, 1], [0, 0, 0, 0], [0, 0, 0, 1]]
    later = dal.Texts.of(torch.tensor([2, 400_000, 0, 1]), torch.tensor([3, 1]))  # with words from elsewhere
    assert (terms.tfidf(later).to_dense() > 0).int().tolist() == [[0, 0, 1, 0], [0, 0, 0, 1]]


def test_logistic_regression_reaches_the_minimum_of_its_loss():
    features, labels = torch.randn(30, 5).relu(), torch.arange(30) % 4
    found = dal.logistic_regression([features[:, :3].to_sparse(), features[:, 3:]], labels, 4)
    weight = torch.cat(found).requires_grad_()  # the bias is last
    loss = torch.nn.functional.cross_entropy(features @ weight[:5] + weight[5], labels, reduction="sum")
    (loss + 0.25 * weight.square().sum()).backward()
    assert weight.abs().max() > 0.3
    assert weight.grad.abs().max() < 0.01


def test_a_cue_is_a_word_that_surely_and_fully_goes_with_the_class():
    """Word 0 is in every text, 1 and 2 give the class, 3 is in one text, and 4 in a fifth of one class."""
    rows = list(range(100))
    words = [[0, 1 + row % 2, 3 if row == 0 else 0, 4 if row % 10 == 1 else 0] for row in rows]
    texts = dal.Texts.of(torch.tensor(words).flatten(), torch.full((100,), 4))

    def cues(rows):
        lesson = dal.Lesson(0, rows, texts[rows], torch.tensor(rows) % 2, ["a", "b", "unmet"], None)
        return dal.cues(dal.tfidf(lesson.texts, torch.ones(5)), lesson)

    assert cues(rows).tolist() == pytest.approx([0, 1, 1, 0.0012, 0.1701], abs=0.0001)
    assert torch.equal(cues(rows + [0] * 30), cues(rows))


def test_self_training_gives_a_class_to_words_that_no_labelled_text_has():
    task, idf = task_of(["good", "bad"] + ["good fine", "bad poor"] * 4 + ["fine", "poor"])
    pool = dal.Pool(task, idf)
    lesson = dal.Lesson(0, [0, 1], task.texts[:2], torch.tensor([0, 1]), task.classes, None)
    first = dal.fit_linear(lesson, pool.terms, pool.tables).logits(task.texts[-2:])[0].softmax(-1)
    second = dal.self_trained(pool, lesson).logits(task.texts[-2:])[0].softmax(-1)
    assert first.diag().tolist() == pytest.approx([0.5, 0.5], abs=1e-3)
    assert second.diag().min() > 0.55


def test_the_teacher_never_sees_a_text_outside_the_pool():
    corpus, task = demo().corpus, demo().task
    words = corpus.words.clone()
    words[corpus.texts().starts_N[corpus.splits["test"] + corpus.splits["validation"]]] = 3
    other = task._replace(texts=corpus._replace(words=words).texts())
    same, changed = (dal.Pool(one, demo().idf_V) for one in (task, other))
    assert torch.equal(same.tfidf_NF.to_dense(), changed.tfidf_NF.to_dense())


@pytest.mark.parametrize(
    "posterior, sampled", [("dropout", True), ("bbb", False), ("ensemble", False), ("softmax", False)]
)
def test_only_the_dropout_posterior_drops_the_teachers_terms(posterior, sampled):
    model = loop(tiny(init=100, rounds=0, posterior=posterior))[0].model._replace(lstm_factor=0.0)
    texts = demo().task.texts[:20]
    probs = model.passes(texts, 4)
    assert (dal.bald(probs).max() > 1e-3) == sampled
    assert torch.allclose(probs[0], model.predict(texts)) != sampled
    assert torch.equal(model.predict(texts), model.predict(texts))


def test_many_texts_are_predicted_in_chunks_and_as_they_are_singly(monkeypatch):
    model, texts = loop(tiny(init=20, rounds=0))[0].model, demo().task.texts[:7]
    keyed = spy(monkeypatch, "tfidf")
    probs = model.predict(texts[list(range(7)) * 400])
    assert [len(call[0]) for call in keyed] == [2500, 300]
    assert torch.allclose(probs, model.predict(texts).repeat(400, 1), atol=1e-5)


def reviews(words):
    """A pool of 200 texts of `words` words, and a lesson of its first ten."""
    rng = np.random.RandomState(0)
    kinds = [["good", "fine", "film", "the"], ["bad", "poor", "film", "the"]]
    task, idf = task_of([" ".join(rng.choice(kinds[n % 2], words)) for n in range(200)])
    lesson = dal.Lesson(0, list(range(10)), task.texts[:10], torch.arange(10) % 2, task.classes, None)
    return task._replace(table_VD=0.1 * torch.randn(6, 3)), idf, lesson


@pytest.mark.parametrize("words", [16, 64, 256])
def test_an_lstm_that_agrees_with_the_teacher_has_half_the_say_and_predicts_alone(words):
    task, idf, lesson = reviews(words)
    model = dal.AnyMethod(task, idf, tiny(steps=80, lr=0.03)).learn(lesson)
    both, alone = model.with_and_without_linear(task.texts)
    teachers = model.teacher.logits(task.texts)[0]
    lstms = dal.centred(both.log() - teachers)
    assert dal.logit_scale(lstms) == pytest.approx(dal.logit_scale(dal.centred(teachers)), rel=1e-3)
    assert (alone.argmax(1) == torch.arange(200) % 2).float().mean() > 0.8


def test_an_lstm_that_contradicts_the_teacher_has_no_say():
    task, idf, lesson = reviews(64)
    method = dal.AnyMethod(task, idf, tiny(steps=40))
    lstm, teacher = method.learn(lesson).lstm, method.teacher(lesson)
    lstm.network.head[-1].weight.neg_()
    model = dal.mixed(lstm, teacher, task.texts, tiny())
    assert model.lstm_factor == 0
    expected = (dal.MIX_GAIN * teacher.logits(task.texts)[0]).softmax(-1)
    assert torch.allclose(model.predict(task.texts), expected, atol=1e-6)


@pytest.mark.parametrize("labels, left", [(4, 0.5), (36, 0.9)])
def test_the_fewer_the_labels_the_more_the_classes_shares_are_evened(labels, left):
    linear = dal.Linear(None, torch.zeros(1, 2), torch.tensor([1.0, -1.0]))
    assert dal.evened(linear, torch.ones(5, 1), labels).bias_C.tolist() == pytest.approx([left, -left])


@pytest.mark.parametrize("words, share", [(10, 0), (24, 0), (32, 0.5), (48, 1), (240, 1)])
def test_the_lstm_gets_the_teachers_evidence_only_on_longer_texts(monkeypatch, words, share):
    task, idf, lesson = reviews(words)
    pool = dal.Pool(task, idf)
    teacher = dal.self_trained(pool, lesson)
    given = dal.evidence(teacher, pool)
    monkeypatch.setattr(dal, "SHORT", 1)
    whole = dal.evidence(teacher, pool)
    assert whole.any() and torch.allclose(given, share * whole)


@pytest.mark.slow
def test_a_word_after_the_600th_decides_the_class():
    rng = np.random.RandomState(0)
    starts = [" ".join(rng.choice(list("uvwxyz"), 610)) for _ in range(80)]
    texts = [f"{start} {('kora', 'zumi')[n % 2]}" for n, start in enumerate(starts)]
    labels = {row: "ab"[row % 2] for row in range(30)}
    model = next(dal.learn(texts[:60], lambda rows: {}, labels, **TINY, vectors="none"))
    model.save("model")
    for one in (model, dal.Classifier.load("model")):
        assert one.predict(texts[60:]).argmax(1).tolist() == [0, 1] * 10


@pytest.mark.slow
def test_a_million_words_cost_the_lstm_600_and_the_teacher_a_few_readings(monkeypatch):
    texts = ["good fine film", "bad poor film"] * 10 + ["good fine " * 500_000]
    lstms, teachers = spy(monkeypatch, "chunked_logits"), spy(monkeypatch, "pair_keys")
    model = next(dal.learn(texts, lambda rows: {}, {0: "a", 1: "b"}, **TINY, vectors="none"))
    assert model.predict(texts[-1:]).argmax() == 0
    assert max(int(call[1].lengths_N.max()) for call in lstms) == 600
    assert 2 < sum(int(call[0].lengths_N.sum()) for call in teachers) / 1e6 < 12


@pytest.mark.parametrize("words, labelled", [(10, 1000), (24, 1000), (48, 500), (240, 100)])
def test_the_longer_the_texts_the_more_the_lstm_learns_from_the_pool(words, labelled):
    task, idf, lesson = reviews(words)
    pool = dal.Pool(task, idf)
    taught = dal.student_lesson(lesson, dal.self_trained(pool, lesson), pool, tiny(steps=10, batch=100))
    assert len(taught.texts) == 1000
    assert set(taught.texts.lengths_N.tolist()) == {min(words, 32)}
    assert torch.equal(taught.labels_N[:labelled, 1], lesson.labels_N.repeat(labelled // 10).float())
    assert (taught.labels_N[labelled:] < 1).all()
    assert taught.labels_N.argmax(1).tolist() == [row % 2 for row in taught.rows]


def test_the_evidence_of_a_texts_terms_adds_up_to_the_teachers_logits(monkeypatch):
    monkeypatch.setattr(dal, "SHORT", 1)
    task, idf = task_of(["good fine film", "bad poor film", "fine good film", "poor bad film"] * 5)
    lesson = dal.Lesson(0, [0, 1], task.texts[:2], torch.tensor([0, 1]), task.classes, None)
    pool = dal.Pool(task, idf)
    teacher = dal.self_trained(pool, lesson)
    evidence = dal.evidence(teacher, pool)[pool.terms.ids(task.texts).padded()[0]].sum(0)
    logits = teacher.logits(task.texts)[0] - teacher.bias_C
    assert torch.allclose(evidence / evidence.norm(), logits / logits.norm(), atol=1e-3)


def test_mixing_mends_a_bias_that_windows_left():
    task, idf, lesson = reviews(64)
    model = dal.AnyMethod(task, idf, tiny(steps=40)).learn(lesson)
    _, before = model.with_and_without_linear(task.texts)
    model.lstm.network.head[-1].bias[:, 0] += 2 * dal.logit_scale(before.log())
    _, alone = dal.mixed(model.lstm, model.teacher, task.texts, tiny()).with_and_without_linear(task.texts)
    assert alone.argmax(1).tolist() == [0, 1] * 100


@pytest.mark.parametrize(
    "name, kept", [("retrain", False), ("ceal", False), ("continuous", True), ("head", True)]
)
def test_beside_a_teacher_a_loop_keeps_the_lstms_weights_as_it_does_alone(monkeypatch, name, kept):
    monkeypatch.setattr(dal, "SHORT", 1)  # as on long texts
    fits = spy(monkeypatch, "fit", dal.Lstm)
    done = loop(tiny(loop=name, rounds=1))
    assert torch.equal(fits[1][0].network.lstm.weight, network(done[0]).lstm.weight) == kept
    assert not torch.equal(network(done[0]).table_VD, network(done[1]).table_VD)  # the evidence is new


@pytest.mark.slow
@pytest.mark.parametrize("acq", ["random", "cover", "margin", "bald"])
def test_parts_1_and_2_run_fast_alone_and_give_what_the_whole_file_gives(part_2, monkeypatch, acq):
    """Part 3 draws a training's masks only for the terms in use. Here it draws them for all."""
    monkeypatch.setattr(dal.Engine, "fit", dal.Backend.fit)
    examples = [(" ".join([text] * 6), name) for text, name in dal.demo_examples()[:600]]
    monkeypatch.setattr(dal, "demo_examples", lambda: examples)
    values = dict(acq=acq, units=8, steps=8, pool_dims=16, init=15, query=10, pool_sample=200, rounds=2)
    s = part_2.Fast(**part_2.FAST | values)
    alone = list(part_2.fast_experiment(part_2.parse(examples, None), part_2.Glove([], torch.zeros(0, 0)), s))
    (whole,) = dal.simulate(backend="reference", device="cpu", **values)
    assert [(row["queried"], row["accuracy"]) for row in whole.rows] == [(d.queried, a) for d, a in alone]
    assert alone[-1][1] > 0.6


def test_a_clone_runs_part_2s_own_method(monkeypatch):
    lessons, selections = (spy(monkeypatch, step, dal.FastMethod) for step in ("learn", "select"))
    run(init=20)
    assert [len(lesson.rows) for _, lesson in lessons] == [20, 25, 30]
    assert [count for _, _, count in selections] == [5, 5]


def test_the_teacher_learns_with_a_loss_of_its_own():
    corpus, task = demo().corpus, demo().task
    linear = loop(tiny(init=300, rounds=0, steps=1))[0].model.teacher
    probs = linear.logits(task.texts[task.pool])[0].softmax(-1)
    assert metrics(probs, [corpus.labels[row] for row in task.pool], task.classes)["accuracy"] > 0.9


def test_cover_takes_one_text_of_each_group_and_the_largest_first():
    assert dal.cover(torch.eye(3)[[0, 1, 1, 1, 2, 2]], 3) == [1, 4, 0]


@pytest.mark.parametrize("query, sample, covered", [
    (10, 3000, 500), (100, 3000, 500), (120, 3000, 600), (10, 100, 25), (10, 20, None),
])  # fmt: skip
def test_a_shortlist_is_5q_or_500_and_at_most_a_quarter_of_the_sample(monkeypatch, query, sample, covered):
    covers = spy(monkeypatch, "cover")
    loop(tiny(init=20, rounds=1, query=query, pool_sample=sample))
    assert [len(call[0]) for call in covers] == [covered] * bool(covered)


def test_the_warm_up_covers_the_whole_sample_and_runs_no_pass(monkeypatch):
    covers, passes = spy(monkeypatch, "cover"), spy(monkeypatch, "passes", dal.Mix)
    loop(tiny(rounds=3))
    assert [len(call[0]) for call in covers] == [60, 60, 15] and len(passes) == 1  # with 10, 15 and 20 labels


def test_the_cover_baseline_is_a_constant_score_without_the_passes(monkeypatch):
    constant = loop(tiny(acq=lambda probs: probs[0, :, 0] * 0, init=20))
    monkeypatch.setattr(dal.Mix, "passes", None)
    covered, random = ([one.queried for one in loop(tiny(acq=acq, init=20))] for acq in ("cover", "random"))
    assert covered == [one.queried for one in constant] and covered[1] != random[1]


# ==== Part 3. The same passes, faster

RAGGED = [110, 49, 48, 7, 1, 0]


MASKS = [
    dict(),
    dict(drop_output=0.5),
    NO_DROPS,
    dict(drop_state=0.999, drop_vector=0.999),
    *(NO_DROPS | {d: 0.5} for d in DROPS),
]


def gap(s, lengths, count=3, width=7):
    nets, texts, engine = model_of(s, width).noisy(count), texts_of(lengths), dal.Engine.of(s)
    with torch.no_grad():
        got, want = (
            backend(nets, texts, engine).cpu() for backend in (dal.BACKENDS[s.backend], dal.stepwise)
        )
    return float(((got - want) * (nets.output_TH > 0)[:, None, None]).abs().max())


@pytest.mark.parametrize(
    "fast, device", [("c", "cpu"), ("torch", "cpu"), pytest.param("torch", "cuda", marks=needs_cuda)]
)
@pytest.mark.parametrize("readout", ["last", "pooled"])
@pytest.mark.parametrize("masks", MASKS, ids=str)
def test_back_ends_equal_reference_in_outputs_and_gradients(masks, readout, fast, device):
    s = tiny(acq="entropy", units=37, hidden=5, readout=readout, device=device, tune_vectors=True, **masks)
    model, texts, results = model_of(s), texts_of([7, 0, 110, 48, 1, 49]), []
    weights = [weight.requires_grad_() for weight in model.weights()]
    for backend in (fast, "reference"):
        with dal.stream(0), warnings.catch_warnings():
            warnings.filterwarnings("error", ".*contiguous chunk")  # cuDNN would be copying the weights
            logits = under(model, backend=backend).backend.logits(model.noisy(3), texts)
        results.append([logits, *torch.autograd.grad(logits.sin().mean(), weights)])
    for got, want in zip(*results, strict=True):
        assert (got - want).abs().max() < 1e-5


def test_the_reference_back_end_trains_and_tests(monkeypatch):
    (vendors,) = run(backend="torch", precision="float32", rounds=0, out="torch").values()
    monkeypatch.setitem(dal.BACKENDS, "torch", None)
    (references,) = run(backend="reference").values()
    assert references[0]["accuracy"] == vendors[0]["accuracy"]
    assert len(references) == 3


@pytest.mark.parametrize("changes", [dict(preset="thesis"), dict(posterior="bbb", window=0)], ids=str)
def test_two_cores_that_share_a_minibatch_get_the_references_gradient(monkeypatch, changes):
    texts, labels, gradients = texts_of([90, 0, 80] + [60] * 27), torch.randint(3, (30,)), []
    model, halved = model_of(tiny(units=285, **changes), width=100), spy(monkeypatch, "as_struct")
    for backend in ("c", "reference"):
        for weight in model.weights():
            weight.requires_grad_().grad = None
        with dal.stream(0), threads(2), dal.one_core_each():
            under(model, backend=backend).backward(texts, labels)
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.weights()]))
    assert len(halved) == 2
    assert torch.allclose(*gradients, atol=1e-6)
    assert gradients[0].abs().max() > 0.01


@pytest.mark.parametrize("changes", [dict(), dict(precision="auto"), dict(backend="torch")], ids=str)
def test_the_number_of_cores_changes_no_bit(changes):
    model, results = model_of(tiny(units=128, steps=3, **changes), width=164), []
    texts, labels = texts_of(list(range(150, 22, -4))), torch.randint(3, (32,))
    for count in (1, 2, 5):
        with threads(count), dal.stream(0):
            trained = model.fit(texts, labels)
            results.append(torch.cat([trained.passes(texts, 4), trained.predict(texts)[None]]))
    assert torch.equal(results[0], results[1])
    assert torch.equal(results[0], results[2])


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_torch_back_end_at_the_thesis_size(monkeypatch, precision):
    monkeypatch.setattr(dal, "tile", lambda s: (2, 48))
    assert (
        gap(tiny(preset="thesis", units=285, backend="torch", precision=precision), [600, *RAGGED], width=100)
        < dal.TOLERANCE[precision]
    )


def test_reduction_removes_half_the_units_or_a_quarter():
    for changes, units in [({}, 150), (dict(drop_output=0.5), 221)]:  # with the rounding up to 16
        small = dal.reduce(model_of(tiny(preset="thesis", units=285, **changes), 100).noisy(50))
        widths = small.dims_T.float().mean(), small.units_T.float().mean()
        assert widths == pytest.approx((50, units), rel=0.04)


@pytest.mark.parametrize("backend", ["reference", "torch", "c"])
def test_scores_ignore_neighbours_padding_chunks_and_back_end(monkeypatch, backend):
    model = loop(tiny(rounds=0))[0].model
    texts = replace(demo().task.texts[list(range(40))], lengths_N=torch.arange(40) * 3)
    with dal.stream(1):
        together = model.passes(texts, 4)
    lstm = under(model.lstm, backend=backend)
    for row in (0, 1, 17, 39):
        with dal.stream(1):
            alone = model._replace(lstm=lstm).passes(texts[[row]], 4)
        assert torch.allclose(alone[:, 0], together[:, row], atol=1e-5)
    monkeypatch.setattr(dal, "text_memory", lambda device: 100_000)
    with dal.stream(1):
        assert torch.allclose(model._replace(lstm=lstm).passes(texts, 4), together, atol=1e-5)


def test_memory_is_bounded_by_the_chunk(monkeypatch):
    """Ten times the texts or the passes means more calls of the back end, and none is larger."""
    s, sizes = tiny(backend="torch"), []
    monkeypatch.setattr(dal, "memory", lambda s: 400_000)

    def watched(nets, texts, s):
        sizes.append(len(nets.word_TV) * len(texts))
        return dal.vendor(nets, texts, s)

    monkeypatch.setitem(dal.BACKENDS, "torch", watched)
    largest = []
    for texts, count in [(60, 16), (600, 16), (60, 160)]:
        sizes.clear()
        assert model_of(s).passes(texts_of([20] * texts), count).shape == (count, texts, 3)
        largest.append(max(sizes))
    assert largest[0] == largest[1] == largest[2] < 60 * 16


def test_divergence_is_one_line(capsys, monkeypatch):
    monkeypatch.setattr(dal.Lstm, "penalty", lambda model, _: model.network.lstm.weight.sum() * math.inf)
    assert "diverged at --lr" in refusal(capsys, flags())


def test_triton_without_a_gpu_is_refused(monkeypatch, capsys):
    monkeypatch.delenv("TRITON_INTERPRET")
    assert "needs a CUDA device" in refusal(capsys, ["--device", "cpu", "--backend", "triton"])


def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch):
    for native, precision in [(False, "float32"), (True, "bfloat16")]:
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda native=native: native)
        assert tiny(backend="torch", precision="auto").precision == precision


@pytest.mark.parametrize("backend, rough", [("torch", "bfloat16"), ("c", "int16"), ("c", "int8")])
def test_a_rough_precision_keeps_the_ranking(backend, rough):
    if backend == "c" and rough not in dal.c_precisions():
        pytest.skip(f"this processor has no {rough}")
    s = tiny(units=64, steps=60, init=60, rounds=0)
    lstm, scores = loop(replace(s, linear=False))[0].model, []
    for precision in ("float32", rough):
        with dal.stream(0):
            probs = under(lstm, backend=backend, precision=precision).passes(demo().task.texts[:500], 20)
        scores.append(dal.acquire("bald", probs))
    assert not torch.equal(*scores)
    assert scores[0][dal.best(scores[1], 20)].sum() > 0.995 * scores[0].topk(20).values.sum()


def test_racing_finds_the_best_with_far_fewer_passes():
    spread, spent = torch.rand(2000) ** 4 * 3, []

    def sample(positions, count):
        spent.append(count * len(positions))
        logits = spread[positions] * torch.randn(count, len(positions))
        return torch.stack([logits, -logits], -1).softmax(-1)

    chosen = dal.race(sample, dal.bald, 2000, 100, 10, 10)
    assert sum(spent) < 200_000 / 6
    assert len(set(chosen.tolist())) == 10
    truth = dal.bald(sample(torch.arange(2000), 2000))
    assert truth[chosen].sum() > 0.9 * truth.topk(10).values.sum()


def test_racing_is_off_where_every_score_matters():
    assert tiny(acq="bald", race=True).races
    assert not any(tiny(preset=preset).races for preset in dal.PRESETS)
    off = [dict(loop="ceal"), dict(acq="power-bald"), dict(acq="batchbald"), dict(posterior="ensemble")]
    assert not any(tiny(race=True, **changes).races for changes in off)


def own_modules(**options):
    return torch.nn.Embedding(30, 7, padding_idx=0), torch.nn.LSTM(7, 20, **options)


def own_states(lstm, x, lengths):
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    return torch.cat(lstm(packed)[1][0].unbind(), 1)


NO_RATES = dict(drop_word=0, drop_vector=0, drop_state=0)
HALVES = dict.fromkeys(NO_RATES, 0.5)


@pytest.mark.parametrize(
    "options", [{}, dict(bidirectional=True), dict(bias=False, batch_first=True)], ids=str
)
def test_monte_carlo_without_dropout_is_the_lstms_own_last_state(options):
    embedding, lstm = own_modules(**options)
    ids, lengths = torch.randint(30, (5, 60)), [3, 60, 1, 49, 0]
    want = own_states(lstm, embedding(ids[:4]), lengths[:4])
    ids[0, 3:] = -1  # padding is never read
    got = dal.monte_carlo(embedding, lstm, ids.numpy(), lengths, passes=2, **NO_RATES)
    assert got.shape == (2, 5, want.shape[1]) and not got.requires_grad
    assert torch.allclose(got[:, :4], want, atol=1e-5) and not got[:, 4].any()


def test_monte_carlo_masks_as_part_1_does_with_one_set_of_inputs_for_both_directions(monkeypatch):
    embedding, lstm = own_modules(bidirectional=True)
    ids, lengths = torch.randint(30, (3, 9)), [9, 4, 1]
    calls = spy(monkeypatch, "chunked_logits")
    got = dal.monte_carlo(embedding, lstm, ids, lengths, passes=3, **HALVES)
    forwards, backwards = (nets for nets, *_ in calls)
    for t in range(3):
        masked = copy.deepcopy(lstm).requires_grad_(False)
        masked.weight_hh_l0 *= forwards.state_TH[t]
        masked.weight_hh_l0_reverse *= backwards.state_TH[t]
        x = embedding(ids) * forwards.word_TV[t, ids, None] * forwards.vector_TD[t]
        want = own_states(masked, x, lengths) * torch.cat([forwards.state_TH[t], backwards.state_TH[t]])
        assert torch.allclose(got[t], want, atol=1e-5)


@pytest.mark.parametrize("rate", NO_RATES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_monte_carlo_varies_by_each_rate_and_changes_nothing(rate, dtype):
    modules = torch.nn.ModuleList(own_modules()).to(dtype)
    weights = copy.deepcopy(modules.state_dict())
    with threads(2):
        states = dal.monte_carlo(*modules, torch.randint(30, (3, 9)), [9] * 3, **NO_RATES | {rate: 0.5})
        assert torch.get_num_threads() == 2 and torch.is_grad_enabled()
    assert states.shape == (100, 3, 20) and states.dtype == dtype and not torch.equal(*states[:2])
    assert all(torch.equal(weights[name], weight) for name, weight in modules.state_dict().items())
    assert modules.training and all(w.requires_grad and w.grad is None for w in modules.parameters())


@pytest.mark.parametrize("changes, cause", [
    (dict(lstm=torch.nn.GRU(7, 4)), "cannot run a GRU"), (dict(embedding=torch.ones(30, 7)), "a Tensor"),
    (dict(lstm=torch.nn.LSTM(7, 4, 2)), "num_layers"), (dict(lstm=torch.nn.LSTM(7, 4, proj_size=2)), "proj"),
    (dict(lstm=torch.nn.LSTM(6, 4)), "input_size"), (dict(lstm=torch.nn.LSTM(7, 4).double()), "float64"),
    (dict(lstm=torch.nn.LSTM(7, 4, device="meta")), "one CUDA device"),
    (dict(embedding=torch.nn.Embedding(30, 7, max_norm=1)), "max_norm"), (dict(ids=[[0, 30]]), "0 to 29"),
    (dict(ids=[[0.0, 1.0]]), "whole numbers"), (dict(ids=[0, 1]), "ids.N, L."), (dict(lengths=[3]), "L = 2"),
    (dict(ids=[[0, 1], [2]]), "ids.N, L."), (dict(passes=0), "passes"), (dict(drop_word=1), "less than 1"),
    (dict(readout="mean"), "pooled"), (dict(passes=10**12), "80,000 GB, more than the memory"),
    (dict(ids=[[0, 4]], lengths=[1]), "at their start"), (dict(ids=[[9, 9, 4, 5]]), "at their start"),
], ids=lambda value: str(value)[:30])  # fmt: skip
def test_monte_carlo_refuses_what_it_cannot_run(changes, cause):
    embedding, lstm = own_modules()
    with pytest.raises(dal.UserError, match=cause):
        dal.monte_carlo(**dict(embedding=embedding, lstm=lstm, ids=[[0, 1]], lengths=[2]) | HALVES | changes)


def test_monte_carlo_takes_any_kind_of_integer_and_refuses_hooks():
    modules, ids = own_modules(), np.random.RandomState(0).randint(30, size=(2, 300))
    want = dal.monte_carlo(*modules, ids, [200, 9], passes=1, **NO_RATES)
    for kind in (np.uint8, np.uint16, np.int32):
        got = dal.monte_carlo(*modules, ids.astype(kind), np.array([200, 9], kind), passes=1, **NO_RATES)
        assert torch.equal(got, want)
    modules[0].register_forward_hook(lambda module, given, result: 3 * result)
    with pytest.raises(dal.UserError, match="hooks"):
        dal.monte_carlo(*modules, ids, [200, 9], **HALVES)


def test_monte_carlo_needs_the_rates_and_is_documented_as_it_is():
    with pytest.raises(TypeError, match="'drop_word', 'drop_vector', and 'drop_state'"):
        dal.monte_carlo(*own_modules(), [[0, 1]], [2])
    parameters = inspect.signature(dal.monte_carlo).parameters.values()
    plain = inspect.Signature([one.replace(annotation=one.empty) for one in parameters])
    assert f"`monte_carlo{plain}`".replace("'", '"') in (ROOT / "docs/python.md").read_text("utf-8")


def test_monte_carlo_pools_both_directions_and_takes_any_padding_at_the_end():
    embedding, lstm = own_modules(bidirectional=True, batch_first=True)
    ids = torch.tensor([[2, 5, 6, 7], [2, 8, 9, 1]])  # each starts with the same word
    got = dal.monte_carlo(embedding, lstm, ids, [4, 3], passes=1, readout="pooled", **NO_RATES)
    for text, length in enumerate([4, 3]):
        states = lstm(embedding(ids[text, :length]))[0]
        assert torch.allclose(got[0, text], torch.cat([states.amax(0).relu(), states.mean(0)]), atol=1e-5)


@pytest.mark.parametrize("ids, lengths", [
    ([[0, 5, 6, 2], [0, 7, 2, 1]], [4, 3]), ([[3, 5, 6, 9], [3, 7, 2, 8]], [3, 3]),
], ids=str)  # fmt: skip
def test_monte_carlo_does_not_take_a_start_token_for_padding(ids, lengths):
    embedding, lstm = own_modules()
    got = dal.monte_carlo(embedding, lstm, ids, lengths, passes=1, **NO_RATES)
    for text, length in enumerate(lengths):
        states = lstm(embedding(torch.tensor(ids[text][:length])))[0]
        assert torch.allclose(got[0, text], states[-1], atol=1e-5)


def test_monte_carlo_is_the_same_under_another_default_dtype():
    given = *own_modules(), torch.randint(30, (3, 9)), [9] * 3
    want = dal.monte_carlo(*given, passes=2, **NO_RATES)
    torch.set_default_dtype(torch.float64)
    try:
        got = dal.monte_carlo(*given, passes=2, **NO_RATES)
        noisy = dal.monte_carlo(*given, passes=2, **HALVES)
    finally:
        torch.set_default_dtype(torch.float32)
    assert got.dtype == noisy.dtype == torch.float32
    assert torch.equal(got, want) and not torch.equal(*noisy)


@pytest.mark.parametrize("fault", [None, "needs a C compiler"])
def test_monte_carlo_keeps_the_modules_precision_under_autocast(monkeypatch, fault):
    monkeypatch.setattr(dal, "c_fault", lambda precision: fault)
    given = *own_modules(), torch.randint(30, (3, 9)), [9] * 3
    want = dal.monte_carlo(*given, passes=2, **NO_RATES)
    rnn = torch.backends.mkldnn.rnn
    before, rnn.fp32_precision = rnn.fp32_precision, "bf16"
    with torch.autocast("cpu", torch.bfloat16):
        got = dal.monte_carlo(*given, passes=2, **NO_RATES)
    after, rnn.fp32_precision = rnn.fp32_precision, before
    assert torch.equal(got, want) and after == "bf16"


@pytest.mark.slow
def test_the_readmes_example_of_monte_carlo_runs_on_a_lone_copy():
    edited_copy("dal.py")
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    assert example.count("\n") < 10
    assert python("-c", f"{ALONE}{example}assert scores.shape == (500,)", env={"PYTHONPATH": ""}).wait() == 0


# ==== Part 4. Other papers


def test_the_head_loop_keeps_the_lstm_between_refreshes_and_refits_the_teacher():
    done = loop(tiny(loop="head", refresh=2, rounds=3))
    teachers = [one.model.teacher.linears[0].weight_FC for one in done]
    layers = [(network(one).lstm.weight, network(one).head[0].weight) for one in done]
    tensors = [(*pair, teacher) for pair, teacher in zip(layers, teachers, strict=True)]
    same = [list(map(torch.equal, a, b)) for a, b in zip(tensors, tensors[1:], strict=False)]
    assert same == [[True, False, False], [False] * 3, [True, False, False]]


def test_ensemble_members_differ_and_are_the_passes():
    s, texts = tiny(posterior="ensemble", members=3, rounds=0), demo().task.texts[:9]
    model = loop(s)[0].model
    probs = model.passes(texts, s.passes)
    assert len(probs) == 3
    assert dal.bald(probs).min() > 0
    assert torch.allclose(probs.mean(0), model.predict(texts))


def kirsch_probs():
    probs = np.random.RandomState(0).random(4000).reshape(10, 200, 2)
    return torch.tensor(probs / probs.sum(-1, keepdims=True))


def test_batchbald_matches_kirschs_picks_and_joint_scores():
    top = dal.acquire("batchbald", kirsch_probs(), query=4).topk(4)
    assert top.indices.tolist() == [147, 107, 8, 61]
    assert top.values.cumsum(0).tolist() == pytest.approx(
        [0.26082319, 0.51374567, 0.73904878, 0.93539158], abs=1e-6
    )


def test_sampled_batchbald_is_near_the_exact_one_and_avoids_copies():
    exact, sampled = (
        dal.batchbald(kirsch_probs(), 12, samples).topk(12).values.sum() for samples in (4096, 256)
    )
    assert sampled != exact
    assert float(sampled) == pytest.approx(float(exact), rel=0.05)
    first = torch.tensor([[1, 1, 0.9], [1, 1, 0.1], [0, 0, 0.9], [0, 0, 0.1]])
    probs = torch.stack([first, 1 - first], -1)
    assert dal.best(dal.acquire("batchbald", probs, query=2), 2).tolist() == [0, 2]
    assert dal.best(dal.acquire("bald", probs), 2).tolist() == [0, 1]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_batchbalds_memory_is_bounded_by_its_chunk():
    program = r"""import re, torch, dal
peak = lambda: int(re.search(r"VmHWM:\s+(\d+)", open("/proc/self/status").read())[1])
probs = torch.randn(16, 2000, 100).softmax(-1)
before = peak()
dal.acquire("batchbald", probs, query=3)
print(peak() - before)"""
    assert int(python("-c", program, stdout=subprocess.PIPE).communicate()[0]) < 300_000  # kilobytes


def test_power_bald_samples_in_proportion_to_bald():
    probs = kirsch_probs()[:, :3]
    wins = dal.acquire("power-bald", probs.repeat(1, 20000, 1)).view(-1, 3).argmax(1).bincount() / 20000
    assert wins.tolist() == pytest.approx((dal.bald(probs) / dal.bald(probs).sum()).tolist(), abs=0.015)


def test_badge_starts_at_the_longest_gradient_and_samples_by_squared_distance(monkeypatch):
    """The gradients are (-.8, 0, .8, 0), (0, -.2, 0, .2), (.3, 0, -.3, 0), and the first again."""
    probs = torch.tensor([[0.6, 0.4], [0.9, 0.1], [0.3, 0.7], [0.6, 0.4]]).double()
    features = torch.tensor([[2, 0], [0, 2], [1, 0], [2, 0]]).double()
    seconds = [dal.badge(probs, features, 2)[1] for _ in range(2000)]
    assert seconds.count(1) / 2000 == pytest.approx(1.36 / (1.36 + 2.42), abs=0.03)
    odds = []
    monkeypatch.setattr(torch.Tensor, "multinomial", lambda p, _: odds.append(p.tolist()) or p.argmax())
    assert dal.badge(probs, features, 4) == [0, 2, 1, 3]
    assert odds[0] == pytest.approx([0, 1.36, 2.42, 0], abs=1e-6)
    assert odds[1] == pytest.approx([0, 0.26, 0, 0], abs=1e-6)


def test_badges_distances_are_those_of_autograds_gradients(monkeypatch):
    weight, features = torch.randn(5, 3).double().requires_grad_(), torch.randn(9, 3).double()
    logits = features @ weight.T
    losses = torch.nn.functional.cross_entropy(logits, logits.argmax(1), reduction="none")
    gradients = torch.stack([torch.autograd.grad(loss, weight, retain_graph=True)[0] for loss in losses])
    draws = spy(monkeypatch, "multinomial", torch.Tensor)
    picks = dal.badge(logits.softmax(1).detach(), features, 4)
    assert picks[0] == gradients.flatten(1).norm(dim=1).argmax()
    nearest = torch.cdist(gradients.flatten(1), gradients[picks[:3]].flatten(1)).amin(1)
    assert torch.allclose(draws[-1][0], nearest.square())


def test_coreset_takes_the_text_farthest_from_those_labelled_or_picked():
    points = torch.tensor([[1.0], [4], [10], [9], [-3], [20]])
    labelled = torch.tensor([[0.0]] * 600 + [[19]])  # the last is in a second chunk
    assert dal.coreset(points, labelled, 4) == [2, 1, 4, 0]  # at 9, 4, 3 and 1
    assert dal.coreset(points, labelled[:0], 3) == [0, 5, 2]


def test_badge_and_coreset_pick_no_text_twice_among_copies_and_certain_texts():
    features, probs = torch.ones(5, 2).double(), torch.eye(2)[[0] * 5].double()
    assert sorted(dal.badge(probs, features, 5)) == dal.coreset(features, features, 5) == [0, 1, 2, 3, 4]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_badge_builds_no_gradient_and_coreset_no_matrix_of_all_pairs():
    program = r"""import re, torch, dal
peak = lambda: int(re.search(r"VmHWM:\s+(\d+)", open("/proc/self/status").read())[1])
probs, features = torch.randn(2000, 77).double().softmax(-1), torch.randn(2000, 512).double()
before = peak()
dal.badge(probs, features, 10)
dal.coreset(features[:, :4], torch.randn(30_000, 4).double(), 10)
print(peak() - before)"""
    assert int(python("-c", program, stdout=subprocess.PIPE).communicate()[0]) < 150_000  # not 630 or 480 MB


@pytest.mark.parametrize("changes", [
    dict(), dict(preset="thesis", hidden=5), dict(posterior="softmax"), dict(posterior="bbb"),
    dict(posterior="ensemble", members=2), dict(backend="reference", loop="head"),
], ids=str)  # fmt: skip
def test_features_are_what_the_output_layer_reads_and_both_acquisitions_use_them(changes):
    runs = [loop(tiny(acq=acq, rounds=1, **changes)) for acq in ("badge", "coreset", "random")]
    assert len({tuple(done[1].queried) for done in runs}) == 3
    model, texts = runs[0][0].model, demo().task.texts[:9]
    lstm = getattr(model, "lstm", model)
    output = lstm.network.head[-1]
    members = torch.stack(dal.features(model, texts).float().chunk(len(output.weight), 1))
    logits = members @ output.weight.mT + output.bias[:, None]
    assert torch.allclose(
        logits.softmax(-1).mean(0), lstm.predict(getattr(model, "reads", lambda same: same)(texts)), atol=1e-6
    )


def test_coreset_chooses_from_the_whole_sample_and_keeps_away_from_the_labelled(monkeypatch):
    calls = spy(monkeypatch, "coreset")
    first, _ = loop(tiny(acq="coreset", rounds=1))
    ((features, labelled, count),) = calls
    assert (len(features), count) == (60, 5)
    assert torch.equal(labelled, dal.features(first.model, demo().task.texts[first.queried]))


# ==== Part 5. Experiments


def subj_archive(word=b"caf\xe9"):
    return tar_of({f"{kind}.tok.gt9.5000": b"a %s\x85 b c\n" % word * 5000 for kind in ("quote", "plot")})


@pytest.fixture
def server(tmp_path):
    """Serves the bytes in `server.body` on this machine, and counts the requests."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(httpd.body) + httpd.missing))
            self.end_headers()
            self.wfile.write(httpd.body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests = httpd.missing = 0
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/rotten_imdb.tar.gz"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize("checksum", [True, False])
def test_a_download_is_checked_and_made_once(server, monkeypatch, capsys, checksum):
    whole = subj_archive()
    source = dal.Download(
        server.url, hashlib.sha256(whole).hexdigest() if checksum else None, dal.read_subj, 10000
    )
    monkeypatch.setitem(dal.CORPORA, "subj", [source])
    for server.body, server.missing in [(whole[:-60], 60), (b"<html>", 0), (tar_of({"other": b"x"}), 0)]:
        assert server.url in refusal(capsys, flags(dataset="subj", vectors="none"))
        assert not list(Path("data").iterdir())
    server.body, server.missing, server.requests = whole, 0, 0
    corpora = [load_corpus(tiny(dataset="subj"))[0] for _ in range(2)]
    assert server.requests == 1
    assert Path("data/rotten_imdb.tar.gz").read_bytes() == whole
    assert corpora[1].vocabulary == ["a", "café", "b", "c"]
    assert corpora[1].labels[4999:5001] == [
        "objective",
        "subjective",
    ]


def test_a_download_that_stalls_fails_with_the_advice(monkeypatch, capsys):
    assert dal.STALLED_SECONDS < 60
    monkeypatch.setattr(dal, "STALLED_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/rotten_imdb.tar.gz"
        monkeypatch.setitem(dal.CORPORA, "subj", [dal.Download(url, None)])
        line = refusal(capsys, flags(dataset="subj", vectors="none"))
    assert "timed out" in line and f"get {url} and put it in" in line
    assert socket.getdefaulttimeout() is None


def test_no_network_names_the_file_its_address_and_the_folder(monkeypatch, capsys, tmp_path):
    def offline(request):
        raise OSError("network is unreachable")

    monkeypatch.setattr(torch.hub, "urlopen", offline)
    line = refusal(capsys, ["--dataset", "imdb"])
    assert "download aclImdb_v1.tar.gz" in line
    assert dal.CORPORA["imdb"][0].url in line
    assert str(tmp_path / "data") in line


@pytest.mark.parametrize("content", [subj_archive()[:200], b"", b"junk", tar_of({"other": b"x"})], ids=len)
def test_a_damaged_archive_is_named_and_kept(capsys, content):
    Path("data").mkdir()
    Path("data/rotten_imdb.tar.gz").write_bytes(content)
    assert "rotten_imdb.tar.gz" in refusal(capsys, flags(dataset="subj", vectors="none"))
    assert Path("data/rotten_imdb.tar.gz").read_bytes() == content


def test_the_cache_notices_a_changed_source_or_setting(monkeypatch):
    Path("data").mkdir()
    parses, s = spy(monkeypatch, "save", disk), tiny(dataset="subj")
    for word in (b"old", b"new"):
        Path("data/rotten_imdb.tar.gz").write_bytes(subj_archive(word))
        assert [load_corpus(s)[0].vocabulary[1] for _ in range(2)] == [word.decode()] * 2
    assert len(parses) == 2
    assert load_corpus(replace(s, max_words=2))[0].lengths_N.max() == 4  # the teacher reads all
    assert load_corpus(replace(s, max_words=2, linear=False))[0].lengths_N.max() == 2


@pytest.mark.parametrize("old, new, probe", [
    ('text).lower().replace(', 'text).upper().replace(', lambda corpus: corpus.vocabulary[0] == "A"),
    ("(held_out or size // 10)", "(held_out or size // 5)", lambda corpus: len(corpus.splits["test"]) > 1000),
    ('"plot": "objective"', '"plot": "plot"', lambda corpus: corpus.labels[0] == "plot"),
], ids=["tokenise", "split_rows", "read_subj"])  # fmt: skip
def test_the_cache_notices_an_edit_of_the_code(monkeypatch, old, new, probe):
    Path("data").mkdir()
    Path("data/rotten_imdb.tar.gz").write_bytes(subj_archive())
    assert not probe(data.load_corpus(tiny(dataset="subj"))[0])
    edited_copy("variant.py", (old, new))
    variant = types.SimpleNamespace(**runpy.run_path("variant.py"))
    monkeypatch.setattr(data, "dal", variant)
    monkeypatch.setattr("dal_text.study.dal", variant)
    assert probe(data.load_corpus(tiny(dataset="subj"))[0])


@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n"), ("", " \n\n"), ("3 3\n", " \n")])
@pytest.mark.parametrize("name", ["v.txt", "glove.6B.100d.txt", "wiki/cc.en.vec"])
def test_any_vector_file_is_read(start, end, name):
    text = start + end.join(["filler0 1 2 3", ". . . 4 5 6", "a\x85b 7 8 9", ""])
    Path("v.txt").write_bytes(text.encode())
    with zipfile.ZipFile("v.zip", "w") as archive:
        archive.writestr(name, text)
        archive.writestr("glove.6B.50d.txt" if "6B" in name else "__MACOSX/._cc.en.vec", "x 1 2")
    s = tiny(vectors="v.txt" if name == "v.txt" else "v.zip", preset="thesis", pool_dims=0)
    glove = load_glove(s)
    assert glove.words == ["filler0", ". . .", "a\x85b"]
    assert glove.table_VD.flatten().tolist() == list(range(1, 10))
    table = prepare(demo().corpus, [], s).task.table_VD
    assert table[demo().corpus.vocabulary.index("filler0")].tolist() == [1, 2, 3]
    assert table.sum() == 6


def test_a_word_with_capitals_stands_in_only_where_its_lower_case_is_missing():
    Path("v.txt").write_text("The 1 1\nthe 2 2\nParis 3 3\nPARIS 4 4\nÉté 5 5\n", "utf-8")
    assert load_glove(tiny(vectors="v.txt")).look_up(["the", "paris", "été"])[:, 0].tolist() == [2, 3, 5]


@pytest.mark.parametrize("content, cause", [
    ("a 1 2 3\nb 1 2", "line 2"), ("a 1\nb 2", "line 1"), ("", "no vectors"), ("a 1 nan", "finite"),
    ("a b c", "could not convert"), ("zzz 1 2", "none of the texts' words"),
])  # fmt: skip
def test_a_bad_vector_file_is_refused(capsys, content, cause):
    Path("v.txt").write_text(content)
    assert cause in refusal(capsys, flags(vectors="v.txt", pool_dims=0))


@pytest.mark.slow
@pytest.mark.parametrize("name, sizes, classes, length, floor", [
    ("imdb", [22500, 2500, 25000], 2, 270, 0.78), ("subj", [8100, 900, 1000], 2, 25, 0.85),
    ("trec", [4907, 545, 500], 6, 10, 0.6),
])  # fmt: skip
def test_real_corpora_load_and_are_learnt(name, sizes, classes, length, floor):
    if missing := [s.url for s in (*dal.CORPORA[name], dal.GLOVE) if not (DATA / Path(s.url).name).exists()]:
        (pytest.fail if IN_CI else pytest.skip)(f"{DATA} lacks {Path(missing[0]).name}")
    s = dal.settle_device(configure(dataset=name, data_dir=DATA, init=300, rounds=0, steps=60, units=64))
    study = study_for([s])
    corpus, task = study.corpus, study.task
    assert (list(map(len, corpus.splits.values())), len(set(corpus.labels))) == (sizes, classes)
    assert corpus.lengths_N.float().mean() == pytest.approx(length, rel=0.06)
    assert task.table_VD.shape[1] == 164
    assert task.table_VD[:, :100].any(1).cpu()[task.texts.words].float().mean() > 0.97
    (done,) = loop(s, study=study)
    assert measure(done, study, corpus.splits["validation"][:1000], s)["accuracy"] > floor


def test_acquire_takes_a_tensor_for_each_pass():
    assert torch.equal(dal.acquire("bald", list(kirsch_probs())), dal.acquire("bald", kirsch_probs()))


@pytest.mark.parametrize("name, probs, cause", [
    ("bald", [[[0.5, 0.5]]], "1 pass"), ("entropy", [[0.5, 0.5]], "passes, texts"),
    ("entropy", [[[2.0, -1.0]]], "softmax"), ("entropy", [[[math.nan, 1]]], "softmax"),
    ("best", [], "unknown"), ("badge", [[[1, 0]]], "needs features"),
    ("entropy", [[[1, 0], [1]]], "no block"), ("entropy", None, "no block"),
])  # fmt: skip
def test_acquire_refuses_what_it_cannot_score(name, probs, cause):
    with pytest.raises(ValueError, match=cause):
        dal.acquire(name, probs)


def test_acquire_names_baals_layout():
    with pytest.raises(dal.UserError, match=r"\[texts, classes, passes\], as baal's"):
        dal.acquire("bald", torch.randn(7, 3, 5).softmax(1))


def test_acquire_scores_a_tensor_whose_device_has_no_float64():
    class Apple(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, kinds, arguments=(), options=None):
            result = super().__torch_function__(function, kinds, arguments, options)
            if function is torch.Tensor.cpu:
                return result.as_subclass(torch.Tensor)
            assert not isinstance(result, Apple) or result.dtype != torch.float64
            return result

    probs = kirsch_probs().float()
    assert torch.equal(dal.acquire("bald", probs.as_subclass(Apple)), dal.acquire("bald", probs))


def test_metrics_have_known_values():
    probs = torch.tensor([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65]])
    row = metrics(probs, list("abb"), ["a", "b"])
    assert row.pop("recall") == {"a": 1, "b": 0.5}
    expected = dict(accuracy=2 / 3, tested=3, calibration=(0.9 + 0.35) / 3, majority=2 / 3, macro_f1=2 / 3)
    assert row == pytest.approx(expected, abs=1e-4)
    assert metrics(probs[[0] * 4], list("aaab"), ["a", "b"])["macro_f1"] == pytest.approx(3 / 7, abs=1e-4)


def test_settling_needs_three_steady_rounds_and_more_than_one_class():
    steady, near, far = list("ab" * 50), list("b" + "b" + "ab" * 49), list("ba" * 10 + "ab" * 40)
    assert dal.settling([]) == dal.settling([steady]) == (None, False)
    assert dal.settling([far, steady, steady, steady, near]) == (0.01, True)
    assert dal.settling([far, steady, steady, steady]) == dal.settling([["a"] * 9] * 4) == (0, False)


def test_stop_ends_a_simulation_when_settled_also_after_resuming():
    changes = dict(init=1500, rounds=9, steps=80, lr=0.03, pool_dims=64, test_sample=50)
    (rows,) = run("--stop", **changes).values()
    assert [row["settled"] for row in rows] == [False] * (len(rows) - 1) + [True]
    assert len(rows) < 9
    assert rows[-1]["tested"] == 400
    assert list(run("--stop", **changes).values()) == [rows]


def test_the_audit_guide_names_only_what_parts_1_and_2_have(part_2):
    guide = (ROOT / "README.md").read_text("utf-8").split("## Audit")[1].split("\n## ")[0]
    cells = [row.split("|")[-2] for row in guide.splitlines() if row.startswith("|")]
    names = {name for cell in cells for name in re.findall(r"`([\w.]+)`", cell)} - {"dal.py"}
    assert len(names) > 15
    assert all(eval(name, vars(part_2)) for name in names)


# ---- This file alone

ALONE = """import sys
for name in "dal_runs dal_label dal_text filelock scipy sklearn matplotlib".split():
    sys.modules[name] = None  # as if it were not installed
import dal
"""


@pytest.fixture
def alone(monkeypatch):
    """`dal.main` runs the plain command."""
    monkeypatch.setattr(dal, "package", lambda module: None)


@pytest.mark.slow
def test_a_lone_copy_runs_on_torch_numpy_and_tqdm_and_importing_it_does_nothing():
    edited_copy("dal.py")
    program = f"""import os, torch
before = torch.get_rng_state()
{ALONE}
assert before.equal(torch.get_rng_state())
assert os.listdir() == ["dal.py"]
assert dal.acquire("entropy", [[[1, 0], [0.5, 0.5]]]).argmax() == 1
sys.exit(dal.main({flags(acq="random bald", seed="0 1", rounds=1)}))"""
    assert python("-B", "-c", program, env={"PYTHONPATH": ""}).wait() == 0
    assert [len(rows) for rows in stored("runs").values()] == [2] * 4
    assert plot.main(["runs"]) == 0
    assert "bald" in Path("figures/curves.csv").read_text()


def test_dal_py_imports_only_what_a_lone_copy_has_and_never_names_the_application():
    nodes = list(ast.walk(ast.parse(SOURCE)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    libraries = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    assert libraries == {"torch", "numpy", "tqdm", "triton"}
    assert "dal_label" not in SOURCE


@pytest.mark.slow
@pytest.mark.parametrize("changes", [
    *(dict(preset=preset, loop=loop, ceal_delta=1) for preset in dal.PRESETS for loop in dal.CHOICES["loop"]),
    dict(acq=" ".join(dal.CHOICES["acq"]), rounds=1), dict(seed="0 1", backend="reference", test_sample=50),
    dict(posterior="bbb"), dict(posterior="ensemble", members=2), dict(posterior="softmax"),
    dict(dataset="subj", rounds=1),
], ids=lambda changes: str(changes)[:50])  # fmt: skip
def test_the_plain_command_gives_the_rows_of_the_packages(monkeypatch, changes):
    Path("data").mkdir()
    Path("data/rotten_imdb.tar.gz").write_bytes(subj_archive())
    with zipfile.ZipFile("data/glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.100d.txt", "a 1 2\nb 3 5\ncafé 0 1\n")
    changes = dict(init=20) | changes
    full = run(**changes)
    monkeypatch.setattr(dal, "package", lambda module: None)
    assert dal.main(flags(**changes, out="plain")) == 0
    kept = ("round", "labels", "accuracy", "tested", "queried", "seconds")
    expected = [[{name: row[name] for name in kept} for row in rows] for rows in full.values()]
    assert list(stored("plain").values()) == expected


def test_the_plain_command_trains_on_all_labels_and_never_overwrites(alone, capsys):
    words = "train --units 8 --steps 2 --seeds 0".split()
    assert dal.main(words) == 0
    ((row,),) = stored("runs").values()
    assert row["labels"] == 3240
    files = {path: path.read_bytes() for path in Path("runs").glob("*/*")}
    assert "holds a run already" in refusal(capsys, [*words, "1"])
    assert {path: path.read_bytes() for path in Path("runs").glob("*/*")} == files


@pytest.mark.parametrize("words", [
    "search", "--jobs 2", "--dataset a.csv", "--vectors v.txt", "--acq own.py:f", "--learner a.py:f",
    "--init 0", "--stop",
])  # fmt: skip
def test_alone_a_flag_that_needs_the_package_says_so(alone, capsys, words):
    assert "needs the package dal_runs" in refusal(capsys, words.split())


@pytest.mark.parametrize("words, cause", [
    ("--query 0", "--query is 0"), ("--acq best", "invalid choice"), ("--acq bald --passes 1", "one pass"),
    ("train --rounds 3", "leave out --rounds"),
])  # fmt: skip
def test_alone_an_impossible_setting_is_refused(alone, capsys, words, cause):
    assert cause in refusal(capsys, words.split())


def test_alone_the_help_lists_every_setting_with_its_presets_values(alone, capsys):
    with pytest.raises(SystemExit):
        dal.main(["--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert all(dal.flag(name) in text for name in vars(dal.Experiment()))
    assert "width of the LSTM (fast: 64; thesis: 285)" in text


def test_alone_a_missing_gpu_is_refused_or_left_for_the_cpu(alone, monkeypatch, capsys):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert "cannot use --device cuda" in refusal(capsys, ["--device", "cuda"])
    assert [s.device for s in dal.plain_plan([])] == ["cpu"]


def test_alone_a_name_that_needs_the_package_says_so(alone):
    with pytest.raises(dal.UserError, match="dal.simulate needs the package dal_runs"):
        dal.simulate()


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [[], ["-m", "cProfile", "-o", "profile"]], ids=["script", "profiled"])
def test_as_a_script_it_is_the_module_that_others_import(launcher):
    Path("own.py").write_text("import dal\ndef score(probs): dal.require(False, 'my own refusal')")
    script = python(*launcher, ROOT / "dal.py", *flags(acq="own.py:score", init=20), stderr=subprocess.PIPE)
    assert script.communicate()[1] == b"dal: my own refusal\n"  # one UserError class, and no carriage return
