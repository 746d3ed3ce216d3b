"""All tests, in the order of dal.py's sections, then bench.py, plot.py and label.py.

None downloads anything. Tests on the real corpora run where $DAL_DATA holds them, and `cuda` tests where
there is a GPU. Without one, the kernel runs in Triton's interpreter.
"""

import contextlib
import csv
import errno
import functools
import hashlib
import http.server
import importlib.util
import io
import json
import math
import os
import re
import select
import shutil
import subprocess
import sys
import tarfile
import threading
import time
import warnings
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

CUDA = torch.cuda.is_available()
os.environ.setdefault("TRITON_INTERPRET", "0" if CUDA else "1")  # Triton reads it on import

import bench  # noqa: E402
import dal  # noqa: E402
import label  # noqa: E402
import plot  # noqa: E402

ROOT = Path(__file__).parent
DATA = Path(os.environ.get("DAL_DATA") or "~/.cache/dal").expanduser().resolve()
DEVICE = "cuda" if CUDA else "cpu"
TINY = dict(units=8, steps=6, passes=4, pool_sample=60, query=5, rounds=2, pool_dims=8, device="cpu")
DROPS = ["drop_word", "drop_vector", "drop_state", "drop_output"]
NO_DROPS = dict(drop_word=0.0, drop_vector=0.0, drop_state=0.0, drop_output=0.0)
IN_CI = bool(os.environ.get("CI"))
needs_cuda = pytest.mark.skipif(not CUDA, reason="no CUDA device")
needs_triton = pytest.mark.skipif(not IN_CI and not importlib.util.find_spec("triton"), reason="no Triton")
quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAL_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(
        dal, "GLOVE", dal.Source((tmp_path / "glove.6B.zip").as_uri(), None)
    )  # never the network
    torch.manual_seed(0)


def tiny(**changes):
    return dal.settle_device(dal.configure(**TINY | dict(precision="float32") | changes))


def flags(**changes):
    values = TINY | changes
    return [word for name, value in values.items() for word in (dal.flag(name), *str(value).split())]


def run(*words, **changes):
    """Run the command line, and return each run folder's rows without the timings."""
    assert dal.main([*words, *flags(**changes)]) == 0
    return stored(changes.get("out", "runs"))


def stored(out):
    return {
        log.parent.name: [json.loads(line) | {"seconds": None} for line in log.read_text().splitlines()]
        for log in sorted(Path(out).rglob("rounds.jsonl"))
    }


def refusal(capsys, argv, main=dal.main):
    capsys.readouterr()
    assert main([str(word) for word in argv]) == 2
    lines = capsys.readouterr().err.splitlines()
    assert len([line for line in lines if line.startswith(("dal", "bench"))]) == 1
    return lines[-1]


def python(*words, **options):
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": str(ROOT)} | options.pop("env", {})
    return subprocess.Popen([sys.executable, *map(str, words)], env=environment, **options)


def texts_of(lengths, device="cpu"):
    lengths = torch.tensor(lengths)
    return dal.Texts.of(torch.randint(30, (int(lengths.sum()) + 1,)).to(device), lengths)


def model_of(s, width=7, classes=3):
    model = dal.new_model(torch.randn(30, width).to(s.device), classes, s)
    return model._replace(layers={name: w + 0.02 * torch.randn_like(w) for name, w in model.layers.items()})


@functools.cache
def demo():
    corpus = dal.load_corpus(tiny())
    return corpus, dal.make_task(corpus, dal.load_glove(tiny()), tiny())


def loop(s, truth=None, task=None):
    corpus, task = demo()[0], task or demo()[1]
    truth = truth or corpus.labels
    return list(
        dal.rounds(task, dal.start_set(task.pool, corpus.labels, s), lambda q: {r: truth[r] for r in q}, s)
    )


def spy(monkeypatch, name):
    calls, real = [], getattr(dal, name)
    monkeypatch.setattr(dal, name, lambda *args: calls.append(args) or real(*args))
    return calls


# ==== 1. Settings


def test_thesis_preset_is_the_protocol():
    imdb, subj = (dal.configure(dataset=name, preset="thesis") for name in ("imdb", "subj"))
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
    full = dal.configure("train", dataset="imdb", preset="thesis")
    assert [1 - getattr(full, name) for name in DROPS] == pytest.approx([0.267, 0.568, 0.855, 0.694])


@pytest.mark.parametrize("words, cause", [
    ("--acq bald --passes 1", "one pass"),
    ("--acq variation-ratio --posterior softmax", "--posterior softmax"),
    ("--acq mean-std --drop-word 0 --drop-vector 0 --drop-state 0", "no dropout"),
    ("--acq random batchbald --passes 1", "one pass"),
    ("--acq power-bald --posterior softmax", "--posterior softmax"),
    ("--acq random --loop ceal --passes 1", "one pass"),
    ("--posterior bbb --tune-vectors", "--no-tune-vectors"),
    ("--query 0", "--query is 0"),
    ("--drop-state 1", "--drop-state is 1.0"),
    ("--lr nan", "--lr is nan"),
    ("--units 1025", "--units is 1025"),
    ("--query 5000", "--pool-sample"),
    ("--steps 0", "--epochs and --steps"),
    ("--pool-dims 0", "no vectors"),
    ("--acq best", "invalid choice"),
    ("--dataset imbd", "neither demo, imdb"),
    ("--vectors nowhere.txt", "not a file"),
    ("--device cuda:99", "not there"),
    ("--device cpu --precision float16", "needs CUDA"),
    ("train --rounds 3", "leave out --rounds"),
    ("search --split test", "validation"),
    ("--settings nowhere.json", "nowhere.json"),
])  # fmt: skip
def test_an_impossible_setting_is_refused_before_any_work(capsys, words, cause):
    assert cause in refusal(capsys, words.split())
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "content", ['{"unit": 3}', '{"units": "3"}', '{"units": 2.5}', '{"preset": [1]}', "[1]", "{"]
)
def test_a_bad_settings_file_is_refused(capsys, content):
    Path("s.json").write_text(content)
    assert re.search("unit|preset|s.json", refusal(capsys, ["--settings", "s.json"]))


# ==== 2. Model


def test_reference_is_torchs_lstm_with_the_masks_in_its_weights():
    s = tiny(readout="last", drop_word=0.5, drop_output=0.3, backend="reference")
    nets, texts = dal.draw(model_of(s), 1, s), texts_of([6])
    layers, lstm = {name: w[0] for name, w in nets.model.layers.items()}, torch.nn.LSTM(7, 8)
    lstm.weight_ih_l0.data = layers["lstm"][..., :7].flatten(0, 1) * nets.vector_TD
    lstm.weight_hh_l0.data = layers["lstm"][..., 7:].flatten(0, 1) * nets.state_TH
    lstm.bias_ih_l0.data, lstm.bias_hh_l0.data = layers["lstm_bias"].flatten(), torch.zeros(32)
    states = lstm((nets.model.table_VD * nets.word_TV.T)[texts.words[:6]])[0]
    expected = layers["head"] @ (nets.output_TH[0] * states[-1]) + layers["head_bias"]
    assert torch.allclose(dal.forward(nets, texts, s)[0, 0], expected, atol=1e-6)
    pooled = dal.reference(nets, texts, replace(s, readout="pooled"))[0, 0]
    assert torch.allclose(pooled, torch.stack([states.amax(0).relu(), states.mean(0)]), atol=1e-6)


# ==== 3. Passes


def test_masks_have_their_rates_and_mean_one():
    s = tiny(drop_word=0.1, drop_vector=0.25, drop_state=0.6)
    nets = dal.draw(model_of(s), 4000, s)
    for mask, rate in zip(nets[1:4], (0.1, 0.25, 0.6), strict=True):
        assert ((mask == 0).float().mean(), mask.mean()) == pytest.approx((rate, 1), abs=0.02)
    assert nets.output_TH is nets.state_TH


@pytest.mark.parametrize("backend", ["reference", "torch"])
@pytest.mark.parametrize("drop", [*DROPS, None])
def test_each_dropout_alone_changes_the_passes_and_none_does_not(drop, backend):
    s = tiny(acq="entropy", backend=backend, **NO_DROPS | ({drop: 0.5} if drop else {}))
    probs = dal.passes(model_of(s), texts_of([9, 4]), 6, s)
    assert probs.std(0).min() > 1e-4 if drop else (probs - probs[0]).abs().max() < 1e-7


@pytest.mark.parametrize("posterior", ["dropout", "bbb"])
def test_testing_has_no_noise_and_scoring_changes_nothing(posterior):
    s = tiny(posterior=posterior)
    model, texts = model_of(s), texts_of([9, 4])
    threads, before = torch.get_num_threads(), dal.predict(model, texts, s)
    assert dal.passes(model, texts, 8, s).std(0).min() > 1e-5
    assert torch.equal(dal.predict(model, texts, s), before)
    plain = tiny(acq="entropy", **NO_DROPS)
    assert torch.allclose(dal.passes(model, texts, 1, plain)[0], before)
    assert torch.is_grad_enabled() and torch.get_num_threads() == threads


@pytest.mark.parametrize("backend", ["reference", "torch"])
def test_scores_ignore_neighbours_padding_chunks_and_back_end(monkeypatch, backend):
    s, (_, task) = tiny(), demo()
    model, texts = loop(replace(s, rounds=0))[0].model, task.texts[list(range(40))]
    texts = replace(texts, lengths_N=torch.arange(40) * 3)
    with dal.stream(1):
        together = dal.passes(model, texts, 4, s)
    s = replace(s, backend=backend)
    for row in (0, 1, 17, 39):
        with dal.stream(1):
            assert torch.allclose(dal.passes(model, texts[[row]], 4, s)[:, 0], together[:, row], atol=1e-5)
    with dal.stream(1):
        nets = dal.draw(model, 4, s)
    monkeypatch.setattr(dal, "memory", lambda s: 100_000)
    assert torch.allclose(dal.forward(nets, texts, s).softmax(-1), together, atol=1e-5)


def test_memory_is_bounded_by_the_chunk(monkeypatch):
    """Ten times the texts or the passes means more calls of the back end, and none is larger."""
    s, sizes = tiny(), []
    monkeypatch.setattr(dal, "memory", lambda s: 400_000)

    def watched(nets, texts, s):
        sizes.append(len(nets.word_TV) * len(texts))
        return dal.vendor(nets, texts, s)

    monkeypatch.setitem(dal.BACKENDS, "torch", watched)
    largest = []
    for texts, count in [(60, 16), (600, 16), (60, 160)]:
        sizes.clear()
        assert dal.passes(model_of(s), texts_of([20] * texts), count, s).shape == (count, texts, 3)
        largest.append(max(sizes))
    assert largest[0] == largest[1] == largest[2] < 60 * 16


@pytest.mark.parametrize("readout", ["last", "pooled"])
def test_empty_and_unknown_texts_get_finite_scores(readout):
    s = tiny(readout=readout, rounds=0)
    done = loop(s)[0]
    probs = dal.Classifier(done.model, done.classes, demo()[1].lexicon, s).sample(["", "zzz qqq", "<br>"])
    assert all(dal.acquire(name, probs).isfinite().all() for name in dal.ACQUISITIONS)


# ==== 4. Acquisition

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


def test_acquire_takes_a_tensor_for_each_pass():
    assert torch.equal(dal.acquire("bald", list(kirsch_probs())), dal.acquire("bald", kirsch_probs()))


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
    assert sampled != exact and float(sampled) == pytest.approx(float(exact), rel=0.05)
    first = torch.tensor([[1, 1, 0.9], [1, 1, 0.1], [0, 0, 0.9], [0, 0, 0.1]])
    probs = torch.stack([first, 1 - first], -1)
    assert dal.best(dal.acquire("batchbald", probs, query=2), 2).tolist() == [0, 2]
    assert dal.best(dal.acquire("bald", probs), 2).tolist() == [0, 1]


def test_power_bald_samples_in_proportion_to_bald():
    probs = kirsch_probs()[:, :3]
    wins = dal.acquire("power-bald", probs.repeat(1, 20000, 1)).view(-1, 3).argmax(1).bincount() / 20000
    assert wins.tolist() == pytest.approx((dal.bald(probs) / dal.bald(probs).sum()).tolist(), abs=0.015)


@quick
@given(st.lists(st.sampled_from([-200, -3, 0, 1, 200]), min_size=24, max_size=24))
def test_scores_are_finite_at_extreme_logits_and_bald_is_not_negative(logits):
    probs = torch.tensor(logits).float().view(4, 2, 3).softmax(-1)
    assert all(dal.acquire(name, probs).isfinite().all() for name in dal.ACQUISITIONS)
    assert dal.acquire("bald", probs).min() >= 0 and dal.acquire("bald", probs[[0] * 7]).min() >= 0


@pytest.mark.parametrize("name, probs, cause", [
    ("bald", [[[0.5, 0.5]]], "1 pass"), ("entropy", [[0.5, 0.5]], "passes, texts"),
    ("entropy", [[[2.0, -1.0]]], "softmax"), ("entropy", [[[math.nan, 1]]], "softmax"),
    ("best", [], "unknown"), ("entropy", [[[1, 0], [1]]], "no block"), ("entropy", None, "no block"),
])  # fmt: skip
def test_acquire_refuses_what_it_cannot_score(name, probs, cause):
    with pytest.raises(ValueError, match=cause):
        dal.acquire(name, probs)


# ==== 5. Training


@pytest.mark.parametrize("sort", [False, True])
def test_an_epoch_holds_each_text_once(sort):
    batches = dal.minibatches(torch.arange(70), tiny(batch=32, sort_batches=sort))
    epochs = [torch.cat([next(batches) for _ in range(3)]).tolist() for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(70)) and epochs[0] != epochs[1]


def test_tuning_moves_only_the_vectors_of_labelled_words():
    s = tiny(tune_vectors=True, drop_word=0.0, drop_vector=0.0)
    model, texts = (
        model_of(s),
        dal.Texts(torch.tensor([9, 3, 4, 5]), torch.tensor([1, 3]), torch.tensor([2, 1])),
    )
    moved = (dal.fit(model, texts, torch.tensor([0, 1]), s).table_VD != model.table_VD).any(1)
    assert moved.nonzero().flatten().tolist() == [3, 4, 5]


def test_the_penalty_is_l2_or_the_kl_to_a_standard_normal():
    s = tiny(l2=0.5)
    model = model_of(s)
    assert dal.penalty(model, 10, s) == pytest.approx(
        sum(model.layers[n].square().sum() for n in ("lstm", "head")) / 4
    )
    s = tiny(posterior="bbb")
    model, normal = model_of(s), torch.distributions.Normal
    q = [normal(model.layers[name], model.layers[name + "_log_std"].exp()) for name in ("lstm", "head")]
    kl = sum(torch.distributions.kl_divergence(one, normal(0, 1)).sum() for one in q)
    assert torch.allclose(dal.penalty(model, 10, s), kl / 10)


def test_label_smoothing_caps_the_confidence():
    texts, labels = texts_of([5] * 4), torch.tensor([0, 1, 0, 1])
    for smoothing, confidence in [(0.0, 1), (0.4, 0.8)]:
        s = tiny(acq="random", smoothing=smoothing, steps=120, lr=0.05, **NO_DROPS)
        probs = dal.predict(dal.fit(model_of(s, classes=2), texts, labels, s), texts, s)
        assert probs[range(4), labels].tolist() == pytest.approx([confidence] * 4, abs=0.02)


def test_divergence_is_one_line(capsys, monkeypatch):
    monkeypatch.setattr(dal, "penalty", lambda model, *_: model.layers["head"].sum() * math.inf)
    assert "diverged at --lr" in refusal(capsys, flags())


# ==== 6. Loop


@pytest.mark.parametrize("changes", [
    *(dict(acq=name) for name in dal.ACQUISITIONS), *(dict(loop=name) for name in dal.LOOPS),
    dict(posterior="softmax", acq="entropy"), dict(posterior="ensemble", members=2), dict(posterior="bbb"),
    dict(posterior="ensemble", members=2, loop="continuous"), dict(preset="thesis"), dict(hidden=5),
], ids=str)  # fmt: skip
def test_only_new_pool_rows_are_queried_and_hidden_labels_have_no_effect(changes):
    s, (corpus, task) = tiny(**changes), demo()
    done = loop(s)
    asked = [row for one in done for row in one.queried]
    assert len(asked) == len(set(asked)) == 20 and set(asked) <= set(task.pool)
    assert done[-1].labels == {row: corpus.labels[row] for row in asked}
    hidden = np.random.RandomState(0).permutation(corpus.labels).tolist()
    scrambled = [done[1].labels.get(row, other) for row, other in enumerate(hidden)]
    assert [one.queried for one in loop(s, scrambled)] == [one.queried for one in done]


def test_scrambling_hidden_labels_in_the_corpus_leaves_the_query(monkeypatch):
    corpus = demo()[0]
    (rows,) = run(rounds=1, init=30).values()
    hidden = np.random.RandomState(0).permutation(corpus.labels).tolist()
    labels = [corpus.labels[row] if row in rows[0]["queried"] else other for row, other in enumerate(hidden)]
    monkeypatch.setattr(dal, "load_corpus", lambda s: corpus._replace(labels=labels))
    (again,) = run(rounds=1, init=30, out="other").values()
    assert set(again[0]["queried"]) == set(rows[0]["queried"]) and again[1]["queried"] == rows[1]["queried"]


def test_methods_with_one_seed_share_round_0():
    run(acq="random bald", seed="0 1", rounds=1)
    run(acq="entropy", loop="ceal", rounds=1)
    runs = run(acq="entropy", loop="continuous", rounds=1)
    firsts = Counter(
        (re.findall(r"seed\d", name)[0], rows[0]["accuracy"], str(rows[0]["queried"]))
        for name, rows in runs.items()
    )
    assert sorted((key[0], count) for key, count in firsts.items()) == [("seed0", 4), ("seed1", 2)]
    assert len({key[2] for key in firsts}) == 2


@pytest.mark.parametrize("seed", range(4))
def test_the_start_set_holds_every_class_that_fits(seed):
    truth = ["common"] * 998 + ["rare", "rarer"]
    for init, classes in [(2, 2), (3, 3), (10, 3)]:
        rows = dal.start_set(list(range(1000)), truth, tiny(init=init, seed=seed))
        assert (len(set(rows)), len({truth[row] for row in rows})) == (init, classes)


@pytest.mark.parametrize("name", dal.LOOPS)
def test_one_class_at_first_and_a_new_class_later(name):
    task, answers = demo()[1]._replace(classes=["a", "b"]), iter("abz")
    done = list(dal.rounds(task, task.pool[:4], lambda q: dict.fromkeys(q, next(answers)), tiny(loop=name)))
    assert [one.classes for one in done] == [["a", "b"], ["a", "b"], ["a", "b", "z"]]
    probs = dal.predict(done[-1].model, task.texts[:5], tiny())
    assert probs.shape == (5, 3) and probs.isfinite().all()


@pytest.mark.parametrize("race", [False, True])
def test_ties_are_broken_by_the_seed(monkeypatch, race):
    task, last = demo()[1], loop(tiny(rounds=0))[0]
    monkeypatch.setattr(dal, "passes", lambda model, texts, count, s: torch.full((count, len(texts), 2), 0.5))
    s = tiny(acq="variation-ratio", pool_sample=9999, passes=20, race=race)
    picks = [dal.choose(task, last, replace(s, seed=seed))[0] for seed in (0, 0, 1)]
    assert picks[0] == picks[1] and not set(picks[0]) & set(picks[2]) and picks[0] != sorted(picks[0])


@pytest.mark.parametrize("acq", ["random", "bald", "batchbald"])
def test_a_small_pool_is_used_up(acq):
    task = demo()[1]._replace(pool=demo()[1].pool[:17])
    assert [len(one.labels) for one in loop(tiny(acq=acq, rounds=9, passes=20), task=task)] == [10, 15, 17]


def test_retrain_starts_afresh_and_continuous_goes_on_with_the_new_rows(monkeypatch):
    for name, kept, share in [("retrain", False, ()), ("continuous", True, (1 / 3, ""))]:
        fits = spy(monkeypatch, "fit")
        done = loop(tiny(loop=name, rounds=1))
        start, texts, _, _, *rest = fits[1]
        assert torch.equal(start.layers["lstm"], done[0].model.layers["lstm"]) == kept
        assert (
            torch.equal(texts.starts_N, demo()[1].texts.starts_N[list(done[1].labels)])
            and tuple(rest) == share
        )
        assert not torch.equal(start.layers["lstm"], done[1].model.layers["lstm"])


def test_the_head_loop_keeps_the_lstm_between_refreshes():
    layers = [one.model.layers for one in loop(tiny(loop="head", refresh=2, rounds=3))]
    same = [
        [torch.equal(a[name], b[name]) for a, b in zip(layers, layers[1:], strict=False)]
        for name in ("lstm", "head")
    ]
    assert same == [[True, False, True], [False] * 3]


def test_ensemble_members_differ_and_are_the_passes():
    s, texts = tiny(posterior="ensemble", members=3, rounds=0), demo()[1].texts[:9]
    model = loop(s)[0].model
    probs = dal.passes(model, texts, s.sets, s)
    assert len(probs) == 3 and dal.bald(probs).min() > 0
    assert torch.allclose(probs.mean(0), dal.predict(model, texts, s))


def test_ceal_threshold_is_eq_3_62():
    delta, s = 0.005, tiny()
    for t in range(101):
        delta -= 1e-6 * t
        assert dal.ceal_threshold(t, s) == pytest.approx(delta, abs=1e-12) and (delta > 0) == (t < 100)


def test_ceal_takes_texts_under_the_threshold_in_bits(monkeypatch):
    first = torch.tensor([[0.1, 0.4], [0.1, 0.6]]).repeat_interleave(30, 1)  # BALD: 0, and 0.029 bits
    last, s = loop(tiny(rounds=0))[0], tiny(loop="ceal", acq="entropy", warm_up=0)
    monkeypatch.setattr(dal, "passes", lambda *_: torch.stack([first, 1 - first], -1))
    guesses = [dal.choose(demo()[1], last, replace(s, ceal_delta=delta))[1] for delta in (0.025, 0.03)]
    assert list(guesses[0].values()) == ["b"] * 30 and len(guesses[1]) == 55


def test_ceal_pseudo_labels_last_one_round_and_never_count(monkeypatch):
    fits = spy(monkeypatch, "fit")
    (rows,) = run(loop="ceal", ceal_delta=9).values()
    assert [(row["labels"], row["pseudo_labels"]) for row in rows] == [(10, 0), (15, 55), (20, 55)]
    assert [len(call[1]) for call in fits] == [10, 70, 75] and 0 <= rows[1]["pseudo_accuracy"] <= 1


def test_uncertainty_sampling_helps_on_the_demo():
    runs = run(acq="random margin", units=32, steps=80, pool_dims=64, pool_sample=1000, query=20, rounds=5)
    margin, random = (rows[-1]["accuracy"] for rows in runs.values())
    assert margin > random + 0.03 > 0.7


# ==== 7. Beyond the thesis


def test_racing_finds_the_best_with_far_fewer_passes():
    spread, spent, s = torch.rand(2000) ** 4 * 3, [], tiny(preset="thesis", passes=100, query=10)

    def sample(positions, count):
        spent.append(count * len(positions))
        logits = spread[positions] * torch.randn(count, len(positions))
        return torch.stack([logits, -logits], -1).softmax(-1)

    chosen = dal.race(sample, 2000, 10, s)
    assert sum(spent) < 200_000 / 6 and len(set(chosen.tolist())) == 10
    assert 0.98 < bench.bald_kept(sample(torch.arange(2000), 300), s, trials=20) < 1.01


def test_cover_takes_one_text_of_each_group_and_the_largest_first():
    texts = dal.Texts.of(torch.tensor([0, 1, 1, 1, 2, 2]), torch.ones(6).long())
    task = dal.Task(texts, [], [], torch.eye(3), dal.Lexicon([], torch.ones(3), None))
    assert dal.cover(task, list(range(6)), 3) == [1, 4, 0] and dal.cover(task, [5, 2], 3) == [5, 2]
    assert [
        dal.shortlist(scored, dict.fromkeys(range(20), "a"), tiny(query=10)) for scored in (20, 100, 900)
    ] == [10, 25, 50]
    assert dal.shortlist(900, {}, tiny(acq="power-bald")) == dal.shortlist(900, {}, tiny(shortlist=1)) == 5


def test_with_very_few_labels_the_query_covers_the_whole_sample(monkeypatch):
    covers = spy(monkeypatch, "cover")
    loop(tiny(rounds=3))
    assert [len(call[1]) for call in covers] == [60, 60, 15]  # with 10, 15 and 20 labels
    assert dal.shortlist(50_000, dict.fromkeys(range(99)), tiny()) == 2000  # a skip is no label


def test_racing_is_off_where_every_score_matters():
    assert tiny(acq="bald").races and not tiny(preset="thesis").races and not tiny(race=False).races
    off = [dict(loop="ceal"), dict(acq="power-bald"), dict(acq="batchbald"), dict(posterior="ensemble")]
    assert not any(tiny(**changes).races for changes in off)


def test_tfidf_has_known_values():
    texts = dal.Texts(torch.tensor([1, 1, 2, 7]), torch.tensor([0, 4]), torch.tensor([4, 0]))
    row = torch.tensor([0, (1 + math.log(2)) * 2, 3])
    assert torch.allclose(
        dal.tfidf(texts, torch.tensor([1.0, 2, 3])).to_dense(), torch.stack([row / row.norm(), 0 * row])
    )


def test_pool_vectors_have_length_8_and_never_see_other_texts():
    corpus, task = demo()
    assert set(task.table_VD.norm(dim=1).round().tolist()) <= {0, 8} and task.table_VD.any()
    words = corpus.words.clone()
    words[corpus.texts().starts_N[corpus.splits["test"] + corpus.splits["validation"]]] = 3
    assert torch.equal(
        dal.make_task(corpus._replace(words=words), dal.load_glove(tiny()), tiny()).table_VD, task.table_VD
    )


def test_the_linear_path_learns_alone_and_has_the_lstms_spread():
    (corpus, task), s = demo(), tiny(init=300, rounds=0, steps=1, acq="random", posterior="softmax")
    model, probe = loop(s)[0].model, task.texts[task.pool[:500]]
    lstm = dal.forward(dal.draw(model._replace(linear=None), 1, s), probe, s)[0]
    linear = 2 * dal.forward(dal.draw(model, 1, s), probe, s)[0] - lstm
    assert torch.allclose(lstm.var(1).mean(), linear.var(1).mean(), rtol=1e-3)
    assert (
        np.mean(
            [task.classes[c] == corpus.labels[r] for c, r in zip(linear.argmax(1), task.pool, strict=False)]
        )
        > 0.85
    )


# ==== 8. Data and vectors


def tar_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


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


def test_tokens_are_spelt_as_in_glove():
    assert (
        dal.tokenise("I don’t<br /><br />think it's GOOD!! <3") == "i do n't think it 's good ! ! < 3".split()
    )
    assert dal.tokenise("हिन्दी पाठ। Cafe\u0301, да") == ["हिन्दी", "पाठ", "।", "café", ",", "да"]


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
    assert list(map(len, splits.values())) == sizes and sorted(sum(splits.values(), [])) == list(range(size))
    assert not held_out or min(splits["test"]) == size - held_out


@pytest.mark.parametrize("checksum", [True, False])
def test_a_download_is_checked_and_made_once(server, monkeypatch, capsys, checksum):
    whole = subj_archive()
    source = dal.Source(
        server.url, hashlib.sha256(whole).hexdigest() if checksum else None, dal.read_subj, 10000
    )
    monkeypatch.setitem(dal.CORPORA, "subj", [source])
    for server.body, server.missing in [(whole[:-60], 60), (b"<html>", 0), (tar_of({"other": b"x"}), 0)]:
        assert server.url in refusal(capsys, flags(dataset="subj", vectors="none"))
        assert not list(Path("data").iterdir())
    server.body, server.missing, server.requests = whole, 0, 0
    corpora = [dal.load_corpus(tiny(dataset="subj")) for _ in range(2)]
    assert server.requests == 1 and Path("data/rotten_imdb.tar.gz").read_bytes() == whole
    assert corpora[1].vocabulary == ["a", "café", "b", "c"] and corpora[1].labels[4999:5001] == [
        "objective",
        "subjective",
    ]


def test_no_network_names_the_file_its_address_and_the_folder(monkeypatch, capsys, tmp_path):
    def offline(url, timeout):
        raise OSError("network is unreachable")

    monkeypatch.setattr(dal.urllib.request, "urlopen", offline)
    line = refusal(capsys, ["--dataset", "imdb"])
    assert (
        "download aclImdb_v1.tar.gz" in line
        and dal.CORPORA["imdb"][0].url in line
        and str(tmp_path / "data") in line
    )


@pytest.mark.parametrize("content", [subj_archive()[:200], b"", b"junk", tar_of({"other": b"x"})], ids=len)
def test_a_damaged_archive_is_named_and_kept(capsys, content):
    Path("data").mkdir()
    Path("data/rotten_imdb.tar.gz").write_bytes(content)
    assert "rotten_imdb.tar.gz" in refusal(capsys, flags(dataset="subj", vectors="none"))
    assert Path("data/rotten_imdb.tar.gz").read_bytes() == content


def test_the_cache_notices_a_changed_source_or_setting(monkeypatch):
    Path("data").mkdir()
    parses, s = spy(monkeypatch, "parse"), tiny(dataset="subj")
    for word in (b"old", b"new"):
        Path("data/rotten_imdb.tar.gz").write_bytes(subj_archive(word))
        assert [dal.load_corpus(s).vocabulary[1] for _ in range(2)] == [word.decode()] * 2
    assert len(parses) == 2 and dal.load_corpus(replace(s, max_words=2)).lengths_N.max() == 2


@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n"), ("", " \n\n")])
def test_any_glove_text_file_is_read(start, end):
    text = start + end.join(["filler0 1 2 3", ". . . 4 5 6", "a\x85b 7 8 9", ""])
    Path("v.txt").write_bytes(text.encode())
    with zipfile.ZipFile("v.zip", "w") as archive:
        archive.writestr("glove.6B.100d.txt", text)
    for name in ("v.txt", "v.zip"):
        s = tiny(vectors=name, preset="thesis", pool_dims=0)
        glove = dal.load_glove(s)
        assert glove.words == ["filler0", ". . .", "a\x85b"] and glove.table_VD.flatten().tolist() == list(
            range(1, 10)
        )
    task = dal.make_task(demo()[0], glove, s)
    assert (
        task.table_VD[demo()[0].vocabulary.index("filler0")].tolist() == [1, 2, 3]
        and task.table_VD.sum() == 6
    )


@pytest.mark.parametrize("content, cause", [
    ("a 1 2 3\nb 1 2", "line 2"), ("2 3\na 1 2 3", "line 1"), ("", "no vectors"), ("a 1 nan", "finite"),
    ("a b c", "could not convert"), ("zzz 1 2", "none of the texts' words"),
])  # fmt: skip
def test_a_bad_vector_file_is_refused(capsys, content, cause):
    Path("v.txt").write_text(content)
    assert cause in refusal(capsys, flags(vectors="v.txt", pool_dims=0))


@pytest.mark.parametrize("name, sizes, classes, length, floor", [
    ("imdb", [22500, 2500, 25000], 2, 257, 0.78), ("subj", [8100, 900, 1000], 2, 25, 0.85),
    ("trec", [4907, 545, 500], 6, 10, 0.6),
])  # fmt: skip
def test_real_corpora_load_and_are_learnt(name, sizes, classes, length, floor):
    if missing := [s.url for s in (*dal.CORPORA[name], dal.GLOVE) if not (DATA / Path(s.url).name).exists()]:
        (pytest.fail if IN_CI else pytest.skip)(f"{DATA} lacks {Path(missing[0]).name}")
    s = dal.settle_device(
        dal.configure(dataset=name, data_dir=str(DATA), init=300, rounds=0, steps=60, units=64)
    )
    corpus = dal.load_corpus(s)
    assert (list(map(len, corpus.splits.values())), len(set(corpus.labels))) == (sizes, classes)
    assert corpus.lengths_N.float().mean() == pytest.approx(length, rel=0.06)
    task = dal.make_task(corpus, dal.load_glove(s), s)
    assert (
        task.table_VD.shape[1] == 164
        and task.table_VD[:, :100].any(1)[task.texts.words].float().mean() > 0.97
    )
    done = next(dal.rounds(task, task.pool[:300], lambda q: {row: corpus.labels[row] for row in q}, s))
    assert dal.measure(done, task, corpus, corpus.splits["validation"][:1000], s)["accuracy"] > floor


CLEAN = {'Good, "very" good': "pos", "two lines": "neg", "not yet": "", "número 1": "1"}


@pytest.mark.parametrize("name, content", [
    ("a.csv", 'text,label\n"Good, ""very"" good",pos\ntwo lines,neg\nnot yet,\nnúmero 1,1\n'),
    ("a.csv", '\ufeffText,LABEL \r\n"Good, ""very"" good",Pos\r\n'
              '"two\r\nlines", neg \r\nnot yet, \r\nnúmero 1,1.0'),
    ("a.CSV", 'Our tickets;;\n\nid;label;text\n1;pos ;Good, "very" good\n;;\n\n'
              '2;NEG;two lines\n3;;not yet\n4;1,0;número 1\n'),
    ("a.csv", 'text,label\r"Good, ""very"" good",pos\rtwo lines,neg\r'
              'text,label\rnot yet\rnu\u0301mero\xa01,01\r'),
    ("a.tsv", 'text\tlabel\nGood, "very" good\tpos\ntwo lines\t\n two  lines\tneg\nnot yet\t\nnúmero 1\t1\n'),
    ("a.txt", 'text\tlabel\nGood, "very" good\tpos\ntwo lines\tｎｅｇ\nnot yet\t\nnúmero 1\t1\n'),
    ("a.jsonl", '{"Text": "not yet", "label": NaN}\n\n{"Text": "Good, \\"very\\" good", "label": "pos"}\r\n'
                '{"label": "Neg", "Text": "two\\nlines"}\n'
                '{"Text": "número 1", "label": 1.0}\n{"Text": null}'),
])  # fmt: skip
def test_a_file_as_people_save_it_reads_like_the_clean_one(name, content):
    Path(name).write_bytes(content.encode())
    assert dal.Table(name).labels() == CLEAN


def test_plain_text_lone_columns_long_fields_and_named_columns():
    Path("a.txt").write_text('call, text, or "mail\n\na\x85b\n', "utf-8")
    assert dal.Table("a.txt").labels() == {'call, text, or "mail': "", "a b": ""}
    Path("a.csv").write_text(f'text\nwell, yes\n"{"x" * 500_000}"\n')
    assert dal.Table("a.csv").labels() == {"well, yes": "", "x" * 500_000: ""}
    Path("a.csv").write_bytes("Body,Team\ncafé,x\ncafé,y\ntea,y\n".encode("cp1252"))
    assert dal.Table("a.csv", "body", "team", "cp1252").labels() == {"café": "", "tea": "y"}


@quick
@given(st.lists(st.text("ab ,;\"'\n\r=é", min_size=1), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(texts, separator):
    with open("a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("text", "label"), *((text, "x") for text in texts)])
    assert [record.text for record in dal.Table("a.csv")] == [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize("name, content, cause", [
    ("a.csv", "text,label\ncafé,x".encode("cp1252"), "--encoding"),
    ("a.csv", "text,label\na,x".encode("utf-16"), "--encoding"),
    ("a.txt", "a text".encode("utf-16-le"), "--encoding"),
    ("a.csv", b"Title\nid;body\n1;x", "['id', 'body']"),
    ("a.csv", b"text,team\na,x", "['text', 'team']"),
    ("a.csv", b"text,Text,label\na,b,c", "2 columns named"),
    ("a.csv", b'text,label\n"a\nb",x\nc,d,x\n', "line 4"),
    ("a.csv", b'text,label\na,x\n"b,x\nc,x\n', "line 3"),
    ("a.tsv", b'text\tlabel\n"a\tx\nb\ty\n5"\tz\n', "line 2: a quote seems to swallow"),
    ("a.csv", b"text,label\n" + b"".join(b"t%d,%d\n" % (n, n % 2) for n in range(50)), "none is in two"),
    ("a.jsonl", b'{"text": "a"}\n{"text": \n', "line 2"),
    ("a.csv", b"text,label\n" + b"".join(b"t%d,%d\n" % (n, n) for n in range(999)), "classes on line 202"),
    ("a.csv", b"text,label\n" + b"".join(b"t%d,%d\n" % (n, n) for n in range(50)), "an id"),
    ("a.csv", b"text,label\n" + b"x" * 1_000_001, "line 2 exceeds 1,000,000"),
    ("a.csv", b"text,label\n", "no texts"),
    ("a.csv", b"text,label\na,x\nb,y", "needs 20 labelled"),
    ("a.csv", b"", "no column"),
    ("a.xlsx", b"PK", "save it as"),
], ids=lambda value: str(value)[:24])  # fmt: skip
def test_a_bad_file_is_refused_with_its_cause(capsys, name, content, cause):
    Path(name).write_bytes(content)
    assert cause in refusal(capsys, flags(dataset=name, vectors="none"))


def test_classes_that_differ_by_a_stray_mark_are_pointed_out(capsys):
    Path("a.csv").write_text("text,label\na,bug\nb,Bug.\nc,etc.\nd,?\ne,c++\nf,c\ng,\n")
    assert dal.Table("a.csv").labels()["b"] == "bug."
    assert capsys.readouterr().err == "'bug' and 'bug.' count as two classes: if one, mend the file.\n"


def test_too_many_texts_are_refused(monkeypatch):
    monkeypatch.setattr(dal, "MAX_TEXTS", 2)
    Path("a.txt").write_text("a\nb\nc\n")
    with pytest.raises(dal.UserError, match="more than 2 texts"):
        dal.Table("a.txt").labels()


# ==== 9. Run folders and classifiers


def test_a_run_folder_has_the_documented_format(capsys):
    ((name, rows),) = run(acq="bald", seed=3, test_sample=50).items()
    config = json.loads(Path("runs", name, "config.json").read_text())
    assert (config["format"], config["acq"], config["seed"]) == (2, "bald", 3)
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
    assert dal.digest(*demo()[0])[:8] == "072a2996"


RELEASES = {"0.1.0": "e9807e0"}  # format 1


@pytest.mark.parametrize("commit", RELEASES.values(), ids=list(RELEASES))
def test_what_a_release_stored_opens_and_goes_on(monkeypatch, capsys, commit):
    for name in ("dal.py", "label.py"):
        shown = subprocess.run(["git", "-C", ROOT, "show", f"{commit}:{name}"], capture_output=True)
        if shown.returncode:
            pytest.skip("this copy has no git history")
        Path(name).write_bytes(shown.stdout)
    write_tickets(60)
    both = dict(acq="random margin")
    released = f"""import dal, label
assert dal.main({flags(**both, rounds=1)}) == dal.main({flags(**both, rounds=3, out="unbroken")}) == 0
assert label.main({[*LABEL, "--classes", "x", "y"]}) == 0
print(dal.Classifier.load("job").predict(["filler1"]).tolist()[0][0])"""
    process = python("-c", released, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    probability = float(process.communicate("12121s2q")[0].split()[-1])
    assert dal.Classifier.load("job").predict(["filler1"])[0, 0] == pytest.approx(probability)
    assert list(typing(monkeypatch, "1q").values()) == [*"xyxyx", None, "y", "x"]
    run(**both, rounds=2)
    assert run(**both, rounds=3) == stored("unbroken") and "with --warm-up 0" in capsys.readouterr().err
    assert (
        len(run(**both, warm_up=20)) == len(run(**both)) == 3 and "--warm-up" not in capsys.readouterr().err
    )
    assert {one.method for one in plot.read_runs([Path("runs")])} == {"random", "margin", "margin warm_up=0"}


def test_a_run_keeps_the_back_end_that_auto_first_chose(monkeypatch):
    s, task = replace(tiny(), backend="auto"), demo()[1]
    monkeypatch.setattr(dal, "kernel_fault", lambda task, s: "is slower")
    (first,) = dal.as_begun([s], task, "data", {})
    with dal.open_run(dal.run_folder(first, "data"), first, "corpus"):
        monkeypatch.setattr(dal, "kernel_fault", lambda task, s: None)
    assert [dal.as_begun([s], task, data, {})[0].backend for data in ("data", "new")] == ["torch", "triton"]


@pytest.mark.parametrize(
    "changes", [dict(loop="ceal", ceal_delta=9), dict(loop="continuous", preset="thesis")], ids=str
)
def test_a_run_stopped_at_any_write_resumes_to_the_same_rows(monkeypatch, changes):
    writes, real = spy(monkeypatch, "replacing"), dal.replacing
    unbroken = run(**changes)
    for number in range(len(writes)):
        calls = iter(range(99))

        @contextlib.contextmanager
        def stopping(path, number=number, calls=calls):
            with real(path) as file:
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
    fits = spy(monkeypatch, "fit")
    longer = run(rounds=3)
    assert len(fits) == 2 and run(rounds=2) == longer and len(fits) == 2
    assert longer == run(rounds=3, out="unbroken") and len(run(lr=0.01)) == 2 and len(run(max_words=3)) == 3
    assert len(run(warm_up=0, out="both")) == 1 and len(run(out="both")) == 2


def test_a_full_disk_loses_nothing(monkeypatch, capsys):
    before = run(rounds=1)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in refusal(capsys, flags())
    assert (
        stored("runs") == before and not list(Path("runs").rglob("*.part")) and run() == run(out="unbroken")
    )


@pytest.mark.parametrize(
    "name, content",
    [("model.pt", "junk"), ("model.pt", None), ("rounds.jsonl", "{"), ("config.json", '{"format": 3}')],
)
def test_a_damaged_or_newer_folder_is_refused_and_left_alone(capsys, name, content):
    folder = Path("runs", *run(rounds=1))
    (folder / name).write_text(content) if content else (folder / name).unlink()
    log = (folder / "rounds.jsonl").read_text()
    assert folder.name in refusal(capsys, flags()) and (folder / "rounds.jsonl").read_text() == log


def test_train_uses_the_whole_pool():
    assert dal.main("train --units 8 --epochs 1".split()) == 0
    ((row,),) = stored("runs").values()
    assert sorted(row["queried"]) == sorted(demo()[1].pool) and row["accuracy"] > 0.9


def test_calibration_error_has_a_known_value(monkeypatch):
    corpus, task = demo()
    monkeypatch.setattr(dal, "predict", lambda *_: torch.tensor([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65]]))
    done = dal.Round(0, None, ["a", "b"], {}, [], {}, {})
    row = dal.measure(done, task, corpus._replace(labels=list("abb")), [0, 1, 2], tiny())
    assert (row["accuracy"], row["calibration"]) == pytest.approx((2 / 3, (0.9 + 0.35) / 3), abs=1e-4)


def test_settling_needs_three_steady_rounds_and_more_than_one_class():
    steady, near, far = list("ab" * 50), list("b" + "b" + "ab" * 49), list("ba" * 10 + "ab" * 40)
    assert dal.settling([]) == dal.settling([steady]) == (None, False)
    assert dal.settling([far, steady, steady, steady, near]) == (0.01, True)
    assert dal.settling([far, steady, steady, steady]) == dal.settling([["a"] * 9] * 4) == (0, False)


def test_stop_ends_a_simulation_when_settled_also_after_resuming():
    changes = dict(init=1500, rounds=9, steps=80, lr=0.03, pool_dims=64, test_sample=50)
    (rows,) = run("--stop", **changes).values()
    assert [row["settled"] for row in rows] == [False] * (len(rows) - 1) + [True] and len(rows) < 9
    assert rows[-1]["tested"] == 400 and list(run("--stop", **changes).values()) == [rows]


def test_learn_takes_corrections_passes_and_new_classes():
    texts, truth = zip(*dal.demo_examples()[:200], strict=True)
    asked = []

    def oracle(rows):
        asked.extend(rows)
        return {row: None if row % 2 else truth[row].upper() for row in rows} | {0: "New"}

    classifiers = list(dal.learn(texts, oracle, {0: "a", 2: "b"}, **TINY | dict(vectors="none")))
    assert len(asked) == len(set(asked) - {0, 2}) == 10
    assert classifiers[0].classes == ["a", "b"] and "new" in classifiers[-1].classes
    assert not list(dal.learn(texts, lambda rows: {}, **TINY | dict(vectors="none")))
    with pytest.raises(ValueError, match="a dict"):
        list(dal.learn(texts, lambda rows: ["a"] * len(rows), **TINY | dict(vectors="none")))


def test_learn_takes_labels_from_pandas_or_torch_and_refuses_what_is_no_text():
    texts, small = [text for text, _ in dal.demo_examples()[:50]], TINY | dict(vectors="none")
    labels = {0: torch.tensor(0), 1: np.float32(1), 2: math.nan}
    classifier = next(dal.learn(iter(texts), dict.fromkeys, labels, **small))
    assert classifier.classes == ["0", "1"]
    for arguments, cause in [
        (("one text", dict.fromkeys), "a list"),
        (([*texts, math.nan], dict.fromkeys), r"texts\[50\] is a float"),
        ((texts, ["a"] * 50), "a function"),
        ((texts, dict.fromkeys, np.zeros(50)), "a dict"),
    ]:
        with pytest.raises(dal.UserError, match=cause):
            next(dal.learn(*arguments, **small))
    with pytest.raises(dal.UserError, match="is a NoneType"):
        classifier.predict(["a", None])


def test_saving_never_harms_a_good_model_or_another_file():
    done, s = loop(tiny(rounds=0))[0], tiny()
    classifier = dal.Classifier(done.model, done.classes, demo()[1].lexicon, s)
    Path("vectors-mine.pt").touch()
    classifier.save(".")
    classifier.notes["accuracy"] = np.float64(0.5)
    with pytest.raises(dal.UserError, match="plain Python values"):
        classifier.save(".")
    assert dal.Classifier.load(".").notes == {} and Path("vectors-mine.pt").exists()


# ==== 10. Search


def test_trials_cover_table_4_3():
    trials = [dal.draw_trial(0, number) for number in range(300)]
    for name, low, middle, high in [
        ("units", 128, 362, 1024),
        ("hidden", 128, 362, 1024),
        ("l2", 3.1e-5, 1.8e-4, 1e-3),
        ("lr", 1e-4, 5e-3, 0.252),
        *((drop, 0, 0.4, 0.8) for drop in DROPS),
    ]:
        values = [trial[name] for trial in trials]
        assert low <= min(values) and max(values) <= high and 0.4 < np.mean(np.array(values) < middle) < 0.6
    assert {t["batch"] for t in trials} == {32, 64, 128}
    assert {t["epochs"] for t in trials} == {4, 8, 10, 12, 14, 16}


def test_search_survives_divergence_resumes_and_hands_on_its_winner(monkeypatch, capsys):
    real, bad = dal.penalty, dal.draw_trial(0, 1)["lr"]
    monkeypatch.setattr(
        dal, "penalty", lambda model, n, s: real(model, n, s) * (math.nan if s.lr == bad else 1)
    )
    fits, words = spy(monkeypatch, "fit"), "search --units 8 --steps 5 --readout last --trials".split()
    assert dal.main([*words, "2"]) == dal.main([*words, "4"]) == 0 and len(fits) == 4
    rows = {
        json.loads(next(Path("runs").glob(f"*/{name}/config.json")).read_text())["lr"]: rows[0]
        for name, rows in stored("runs").items()
    }
    assert rows[bad]["diverged"] and {row["tested"] for lr, row in rows.items() if lr != bad} == {360}
    (best,) = Path("runs").glob("*/best.json")
    assert dal.main(["--settings", str(best), "--rounds", "0"]) == 0
    assert {(call[3].epochs, call[3].steps, call[3].readout) for call in fits} == {(0, 5, "last")}
    assert fits[-1][3].lr == max(rows, key=lambda lr: rows[lr]["accuracy"]) and fits[-1][3].hidden >= 128


# ==== 11. Fast back ends

RAGGED = [110, 49, 48, 7, 1, 0]
MASKS = [
    dict(),
    dict(drop_output=0.5),
    NO_DROPS,
    dict(drop_state=0.999, drop_vector=0.999),
    *(NO_DROPS | {d: 0.5} for d in DROPS),
]


def gap(s, lengths, count=3, width=7):
    nets, texts = dal.draw(model_of(s, width), count, s), texts_of(lengths, s.device)
    with torch.no_grad():
        got, want = (backend(nets, texts, s).cpu() for backend in (dal.BACKENDS[s.backend], dal.reference))
    return float(((got - want) * (nets.output_TH > 0)[:, None, None]).abs().max())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("readout", ["last", "pooled"])
@pytest.mark.parametrize("masks", MASKS, ids=str)
def test_torch_back_end_equals_reference_in_outputs_and_gradients(masks, readout, device):
    s = tiny(acq="entropy", units=37, hidden=5, readout=readout, device=device, backend="torch", **masks)
    model, texts, results = model_of(s), texts_of([7, 0, 110, 48, 1, 49], device), []
    weights = [w.requires_grad_() for w in (model.table_VD, *model.layers.values())]
    for backend in ("torch", "reference"):
        with dal.stream(0), warnings.catch_warnings():
            warnings.filterwarnings("error", ".*contiguous chunk")  # cuDNN would be copying the weights
            logits = dal.forward(dal.draw(model, 3, s), texts, replace(s, backend=backend))
        results.append([logits, *torch.autograd.grad(logits.sin().mean(), weights)])
    for got, want in zip(*results, strict=True):
        assert (got - want).abs().max() < 1e-5


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_torch_back_end_at_the_thesis_size(monkeypatch, precision):
    monkeypatch.setattr(dal, "tile", lambda s: (2, 48))
    assert (
        gap(tiny(preset="thesis", units=285, precision=precision), [600, *RAGGED], width=100)
        < dal.TOLERANCE[precision]
    )


def test_reduction_removes_half_the_units_or_a_quarter():
    for changes, units in [({}, 150), (dict(drop_output=0.5), 221)]:  # with the rounding up to 16
        s = tiny(preset="thesis", units=285, **changes)
        small = dal.reduce(dal.draw(model_of(s, 100), 50, s))
        assert (small.dims_T.float().mean(), small.units_T.float().mean()) == pytest.approx(
            (50, units), rel=0.04
        )


@needs_triton
@pytest.mark.parametrize("readout", ["last", "pooled"])
@pytest.mark.parametrize("masks", MASKS, ids=str)
def test_kernel_equals_reference(masks, readout):
    s = tiny(acq="entropy", units=37, readout=readout, device=DEVICE, backend="triton", **masks)
    assert gap(s, [5, 2, 1, 0], count=2) < dal.TOLERANCE["float32"]


@needs_triton
@pytest.mark.parametrize("changes, lengths, width", [
    (dict(units=1), [0], 1), (dict(units=33, readout="last"), [3] * 129 + [1, 0], 65),
    (dict(units=285, preset="thesis", precision="float16"), [3, 1], 100),
    (dict(units=128, precision="float16"), [4, 1], 164), (dict(posterior="bbb"), [4, 1], 7),
    (dict(units=1024, drop_state=0.8, precision="float16"), [2], 9),
], ids=lambda value: str(value)[:40])  # fmt: skip
def test_kernel_at_other_sizes(changes, lengths, width):
    s = tiny(device=DEVICE, backend="triton", **changes)
    assert gap(s, lengths, 2, width) < dal.TOLERANCE[s.precision]


@needs_triton
def test_the_thesis_workload_is_one_launch_and_never_waits_for_the_device(monkeypatch):
    """On the meta device, which has no values, any copy back to the host raises."""
    s, launches = (
        dal.configure(dataset="imdb", preset="thesis", device="meta", backend="triton", precision="float16"),
        [],
    )

    class Kernel:
        def __getitem__(self, grid):
            return lambda **arguments: launches.append((grid, arguments))

    monkeypatch.setattr(dal, "jitted_kernel", Kernel)
    model = dal.new_model(torch.empty(100_000, 100, device="meta"), 2, s)
    assert dal.passes(model, texts_of([600] * 2000, "meta"), 100, s).shape == (100, 2000, 2)
    ((grid, arguments),) = launches
    assert grid == (1600,) and {
        value.device.type for value in arguments.values() if torch.is_tensor(value)
    } == {"meta"}


def compile_kernel():
    """Prints what the compiler made for each chip. It runs in a process without the interpreter."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.runtime.jit import mangle_type

    kernel, found = dal.jitted_kernel(), []
    for chip in (80, 89, 90):
        for preset, units, width, precision in KERNELS:
            s = dal.configure(preset=preset, units=units, device="cpu", precision=precision)
            nets = dal.draw(model_of(s, width), 4, s)
            values = dal.kernel_arguments(nets, dal.reduce(nets), texts_of([3]), s)
            constants = {p.name: values[p.name] for p in kernel.params if p.is_constexpr}
            types = {n: "constexpr" if n in constants else mangle_type(values[n]) for n in kernel.arg_names}
            aligned = {
                (at,): [["tt.divisibility", 16]] for at, kind in enumerate(types.values()) if kind[0] == "*"
            }
            options = {name: value for name, value in values.items() if name not in types}
            built = triton.compile(
                ASTSource(kernel, types, constants, aligned), GPUTarget("cuda", chip, 32), options
            )
            Path("k.cubin").write_bytes(built.asm["cubin"])
            dump = subprocess.check_output(
                [triton.knobs.nvidia.cuobjdump.path, "-sass", "-res-usage", "k.cubin"], text=True
            )
            found.append(dict(
                chip=chip, shared=built.metadata.shared, mma=sorted(set(re.findall(r"\bHG?MMA", dump))),
                spills=re.findall(r"(?:STACK|LOCAL):(\d+)", dump),
                barriers=len(re.findall(r"^\s*(?:gpu|ttg)\.barrier", built.asm["ttgir"], re.MULTILINE)),
            ))  # fmt: skip
    print(json.dumps(found))


KERNELS = [("thesis", 285, 100, "float16"), ("fast", 128, 164, "float32"), ("fast", 1024, 164, "bfloat16")]


@needs_triton
def test_kernel_compiles_for_three_chips():
    process = python("-c", "import test_dal as t; t.compile_kernel()", stdout=subprocess.PIPE)
    found = json.loads(process.communicate()[0])
    assert len(found) == 3 * len(KERNELS)
    for one in found:
        assert one["mma"] == ["HGMMA" if one["chip"] == 90 else "HMMA"], one
        assert one["barriers"] == 1 and one["spills"] == ["0", "0"], one
        assert one["shared"] <= {80: 163, 89: 99, 90: 227}[one["chip"]] * 1024, one


@pytest.mark.parametrize("fault", ["differs", "not a number", "failed to compile", "is slower", None])
def test_auto_falls_back_and_says_why_but_triton_fails(monkeypatch, capsys, fault):
    real, now = dal.vendor, [0]

    def taking(seconds, error=0.0):
        def backend(nets, texts, s):
            now[0] += seconds
            return real(nets, texts, s) + error

        return backend

    kernels = {
        "differs": taking(1, 1e-3),
        "not a number": taking(1, math.nan),
        "failed to compile": None,
        "is slower": taking(3),
    }
    monkeypatch.setattr(dal, "fused", kernels.get(fault, taking(1)))
    monkeypatch.setattr(dal, "vendor", taking(2))
    monkeypatch.setattr(dal.time, "perf_counter", lambda: now[0])
    task, s = demo()[1], replace(tiny(), backend="auto")
    assert dal.settle_backend(task, s).backend == ("torch" if fault else "triton")
    assert (fault or "").replace("not a number", "by nan") in capsys.readouterr().err
    with pytest.raises(dal.UserError) if fault not in (None, "is slower") else contextlib.nullcontext():
        assert dal.settle_backend(task, replace(s, backend="triton")).backend == "triton"


def test_triton_without_a_gpu_is_refused(monkeypatch, capsys):
    monkeypatch.delenv("TRITON_INTERPRET")
    assert "needs a CUDA device" in refusal(capsys, ["--device", "cpu", "--backend", "triton"])


def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch):
    for native, precision in [(False, "float32"), (True, "bfloat16")]:
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda native=native: native)
        assert tiny(precision="auto").precision == precision


def test_bfloat16_keeps_the_ranking():
    s = tiny(units=64, steps=60, init=60, rounds=0)
    model, scores = loop(s)[0].model, []
    for precision in ("float32", "bfloat16"):
        with dal.stream(0):
            scores.append(
                dal.acquire(
                    "bald", dal.passes(model, demo()[1].texts[:500], 20, replace(s, precision=precision))
                )
            )
    assert (
        not torch.equal(*scores)
        and scores[0][dal.best(scores[1], 20)].sum() > 0.995 * scores[0].topk(20).values.sum()
    )


@needs_cuda
@pytest.mark.parametrize("backend", ["torch", "triton"])
@pytest.mark.parametrize("precision", dal.TOLERANCE)
@pytest.mark.parametrize("preset, units", [("thesis", 285), ("fast", 128), ("fast", 1024)])
def test_cuda_back_ends_equal_reference(preset, units, precision, backend):
    s = tiny(preset=preset, units=units, device="cuda", backend=backend, precision=precision)
    assert gap(s, [600, *[200] * 300, *RAGGED], 4, 100) < dal.TOLERANCE[precision]


@needs_cuda
@pytest.mark.parametrize("readout", ["last", "pooled"])
def test_cuda_kernel_has_no_race_in_many_repeats(readout):
    s = tiny(
        preset="thesis", units=285, readout=readout, device="cuda", backend="triton", precision="float16"
    )
    nets, texts = dal.draw(model_of(s, 100), 64, s), texts_of(list(range(600, 0, -1)), "cuda")
    first, kept = dal.fused(nets, texts, s), (nets.output_TH > 0)[:, None, None].cuda()
    assert ((first - dal.reference(nets, texts, s)) * kept).abs().max() < dal.TOLERANCE["float16"]
    assert all(torch.equal(dal.fused(nets, texts, s), first) for _ in range(200))


@needs_cuda
@pytest.mark.parametrize(
    "changes", [dict(), dict(preset="thesis", loop="continuous"), dict(posterior="bbb")], ids=str
)
def test_cuda_runs_repeat_and_resume(changes):
    changes = changes | dict(device="cuda", backend="triton")
    run(**changes, rounds=1)
    assert run(**changes) == run(**changes, out="unbroken")


# ==== 12. Command line


def test_dal_py_runs_alone_and_importing_it_does_nothing():
    shutil.copy(ROOT / "dal.py", ".")
    check = "import torch; a = torch.get_rng_state(); import dal; assert a.equal(torch.get_rng_state())"
    assert python("-B", "-c", check, env={"PYTHONPATH": ""}).wait() == 0 and os.listdir() == ["dal.py"]
    assert python("dal.py", *flags(), env={"PYTHONPATH": ""}).wait() == 0 and len(stored("runs")) == 1


@pytest.mark.parametrize(
    "words",
    [flags(acq="random bald", seed="0 1 2"), "search --trials 3 --units 8 --epochs 1 --device cpu".split()],
    ids=["simulate", "search"],
)
def test_torchrun_shares_the_runs_and_gives_the_same_results(words):
    options = dict(stdout=subprocess.PIPE, text=True, env={"OMP_NUM_THREADS": "1"})
    launcher = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --standalone".split()
    shared = python(*launcher, ROOT / "dal.py", *words, **options).communicate()[0]
    os.rename("runs", "shared")
    alone = python(ROOT / "dal.py", *words, **options).communicate()[0]
    assert len(stored("runs")) >= 3 and stored("shared") == stored("runs")
    assert (
        shared.count(" round ") == alone.count(" round ")
        and shared.split("\n\n")[-1] == alone.split("\n\n")[-1]
    )


def test_an_ascii_terminal_is_no_obstacle(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert len(run(seed="0 1", rounds=0)) == 2
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    write_tickets(0, extra=[("café", ""), ("café !", "")])
    assert typing(monkeypatch, "11", "--classes", "é") == {"café": "é", "café !": "é"}


def test_the_summary_pairs_by_seed():
    curves = {
        ("random", 0): [0.5, 0.7],
        ("bald", 0): [0.5, 0.8],
        ("random", 1): [0.6, 0.8],
        ("bald", 1): [0.6, 0.9],
    }
    results = {
        tiny(acq=acq, seed=seed): [dict(accuracy=a, labels=20, tested=9) for a in curve]
        for (acq, seed), curve in curves.items()
    }
    assert (
        dal.summary(results).splitlines()[2].split()[:12]
        == "bald 20 9 0.8500 ± 0.0707 0.7000 ± 0.0707 +0.0500 ± 0.0000".split()
    )


def test_the_python_examples_in_the_docs_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8"), re.DOTALL)
    assert len(examples) >= 2
    for example in examples:
        output = io.StringIO()
        with contextlib.redirect_stdout(output):
            exec(example, {})
        assert output.getvalue().splitlines() == re.findall(r"# prints (.*)", example)


def test_the_docs_name_only_functions_that_exist():
    table = (
        (ROOT / "docs" / "method.md")
        .read_text("utf-8")
        .split("## From equation to function")[1]
        .split("\n## ")[0]
    )
    names = {
        name
        for row in table.splitlines()
        if row.startswith("|")
        for name in re.findall(r"`(\w+)`", row.split("|")[-2])
    }
    assert len(names) > 15 and not names - set(dir(dal))


# ==== bench.py

SMALL_BENCH = "--device cpu --dtype float32 --texts 6 --passes 10 --units 8 --repeats 2".split()


def test_bench_reports_every_case_and_sweep(capsys):
    assert bench.main([*SMALL_BENCH, "--json", "--sweep", "texts=1,length=3"]) == 0
    report = json.loads(capsys.readouterr().out)
    whole, point = report["results"]
    assert [case["case"] for case in whole["cases"]] == BENCH_CASES and (point["texts"], point["words"]) == (
        1,
        3,
    )
    base, ours = whole["cases"][0], whole["cases"][-2]
    assert ours["ratio"] == pytest.approx(base["median"] / base["passes"] / (ours["median"] / 10))
    assert base["flops_per_second"] == pytest.approx(8 * 8 * 108 * base["words_per_second"])
    assert report["versions"]["torch"] == torch.__version__ and whole["cases"][-1][
        "bald_kept"
    ] == pytest.approx(1)


def test_bench_survives_a_bucket_or_a_sweep_point_that_fails(monkeypatch, capsys):
    real = torch.nn.LSTM.forward

    def forward(lstm, x):
        if x.shape[1] > 16 or lstm.hidden_size == 9:
            raise torch.OutOfMemoryError
        return real(lstm, x)

    monkeypatch.setattr(torch.nn.LSTM, "forward", forward)
    assert (
        bench.main([*SMALL_BENCH, "--texts", "40", "--json", "--sweep", "units=9", "texts=40,length=3"]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert list(report["failed"]) == ["units=9"] and report["results"][1]["cases"][0]["note"].endswith(
        "of 16"
    )


def test_bench_times_nothing_that_is_wrong(monkeypatch, capsys):
    assert "NAME=NUMBER" in refusal(capsys, [*SMALL_BENCH, "--sweep", "size=3"], bench.main)
    monkeypatch.setitem(dal.BACKENDS, "torch", lambda *args: dal.vendor(*args) * 1.1)
    assert "differs from reference" in refusal(capsys, SMALL_BENCH, bench.main)


BENCH_CASES = [
    bench.BASELINE,
    "dense LSTM, passes stacked",
    "masked step loop",
    "torch, nothing removed",
    "torch",
    "torch, raced",
]


@functools.cache
def bench_cases():
    s = dal.settle_device(dal.configure(dataset="imdb", preset="thesis", backend="torch"))
    work = bench.synthetic(bench.Size(2000, 100) if CUDA else bench.Size(64, 16), s)
    return work.s, {case.name: case for case in bench.cases(work, ["torch", "triton"][: 1 + CUDA])}


@pytest.mark.parametrize("name", BENCH_CASES + ["triton", "triton, raced"] * CUDA)
def test_speed(benchmark, name):
    s, cases = bench_cases()
    result = benchmark.pedantic(lambda: cases[name].run(s.passes).cpu(), rounds=3, warmup_rounds=1)
    assert len(result) and result.isfinite().all()


# ==== plot.py


def test_intervals_are_students():
    for values, quantile in [([0, 1], 12.706), ([0, 1, 2], 4.303), ([0, 1, 2, 3, 4], 2.776)]:
        error = np.std(values, ddof=1) / math.sqrt(len(values))
        assert plot.half_interval(values) == pytest.approx(quantile * error, rel=1e-3)


def test_the_table_has_known_values():
    curves = {
        ("random", 0): [0.7, 0.8],
        ("random", 1): [0.8, 0.9],
        ("bald", 0): [0.85, 0.85],
        ("bald", 1): [0.9, 0.94],
        ("bald", 2): [0.86],
    }
    points = [
        plot.Point("subj", "thesis", "test", method, seed, labels, accuracy, 0.1)
        for (method, seed), curve in curves.items()
        for labels, accuracy in zip((210, 1010), curve, strict=False)
    ]
    ((key, panel),) = plot.panels_of(points).items()
    cells = plot.results_table(key, panel, None, None, "random").splitlines()[-1].strip("| ").split(" | ")
    assert cells[:4] == ["bald", "3", "0.870 ± 0.026 (thesis 0.804)", "0.895 ± 0.064 (thesis 0.849)"]
    assert cells[5:7] == ["+0.0850 ± 0.1906", "210"]
    assert "| -0.0850 ± 0.1906 |" in plot.results_table(key, panel, None, None, "bald").splitlines()[-2]


def test_plot_draws_unfinished_runs_keeps_text_as_text_and_redraws_from_its_table(capsys):
    write_tickets(300, lambda n, c: "$\\frac{" + c + "$|\x1b")
    common = dict(dataset="tickets.csv", vectors="none")
    run(acq="random bald", seed="0 1", **common)
    run(acq="bald", loop="ceal", rounds=1, **common)
    assert dal.main("train --dataset tickets.csv --vectors none --units 8".split()) == 0
    capsys.readouterr()
    assert plot.main(["runs"]) == 0
    output = capsys.readouterr().out
    assert "| bald loop=ceal | 1 |" in output and "all labels (243)" in output and "\x1b" not in output
    assert (
        len(list(Path("figures").glob("*.png"))) == 2
        and plot.main(["figures/curves.csv", "--out", "again"]) == 0
    )
    assert output.startswith(capsys.readouterr().out)
    assert Path("again/curves.png").read_bytes() == Path("figures/curves.png").read_bytes()
    assert "no finished round" in refusal(capsys, ["again"], plot.main)
    assert "'bald loop=ceal'" in refusal(capsys, ["figures/curves.csv", "--against", "ceal"], plot.main)


# ==== label.py


def write_tickets(count, labelled=lambda n, c: "", extra=()):
    rows = [(n, text, labelled(n, c)) for n, (text, c) in enumerate([*dal.demo_examples()[:count], *extra])]
    with open("tickets.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text", "label"), *rows])
    Path("small.json").write_text(json.dumps(TINY | dict(vectors="none")))


LABEL = "tickets.csv --out job --settings small.json".split()


def typing(monkeypatch, keys, *words):
    monkeypatch.setattr(sys, "stdin", io.StringIO(keys))
    assert label.main([*LABEL, *words]) == 0
    return label.Log(Path("job/answers.jsonl")).answers


def sheet(number):
    with open(f"job/batch-{number}.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1:]


def fill(number, rows, separator=",", encoding="utf-8"):
    with open(f"job/batch-{number}.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "label", "text"), *rows])


def predictions(capsys, *words):
    capsys.readouterr()
    assert label.main(["predict", *map(str, words)]) == 0
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out, newline="")))


def test_keys_label_skip_undo_add_a_class_and_resume(monkeypatch, capsys):
    write_tickets(60)
    original = Path("tickets.csv").read_bytes()
    first = typing(monkeypatch, "12s?nOther \n1uu32q", "--classes", "Bug", "bill")
    assert list(first.values()) == ["bug", "bill", None, "bill"]
    second = typing(monkeypatch, "u1" + "21212" * 2 + "q")
    assert (
        list(second.items())[:4] == [*list(first.items())[:3], (list(first)[3], "bug")] and len(second) == 14
    )
    output = capsys.readouterr().out
    assert "Predictions changed for" in output and "accura" not in output
    assert Path("tickets.csv").read_bytes() == original and dal.Classifier.load("job").classes == [
        "bill",
        "bug",
    ]


def test_steps_override_remembered_epochs(monkeypatch):
    write_tickets(30, lambda n, c: c if n else "")
    fits = spy(monkeypatch, "fit")
    for chosen in (TINY | dict(vectors="none", epochs=2), dict(steps=3)):
        Path("small.json").write_text(json.dumps(chosen))
        typing(monkeypatch, "q")
    assert [(call[3].epochs, call[3].steps) for call in fits] == [(2, 6), (0, 3)]


def test_duplicates_are_asked_once_and_control_characters_never_shown(monkeypatch, capsys):
    write_tickets(0, extra=[(text, "") for text in ["a b", "a  b", "a b", "\x1b[2Jb \x9b\u202ec", "c a"]])
    assert len(typing(monkeypatch, "121212", "--classes", "x", "\x07y")) == 3
    output = capsys.readouterr().out
    assert output.count("left in this batch") == 3 and "No text is left" in output
    assert not re.search("[\x1b\x9b\x07\u202e]", output)


def test_answers_survive_added_and_reordered_rows_and_half_a_write(monkeypatch):
    write_tickets(40, lambda n, c: c if n < 9 else "")
    before = typing(monkeypatch, "123q")
    write_tickets(80, lambda n, c: c if n < 9 else "")
    header, *rows = Path("tickets.csv").read_text().splitlines()
    Path("tickets.csv").write_text("\n".join([header, *reversed(rows)]))
    with open("job/answers.jsonl", "a") as file:
        file.write('{"text": "cut {off}')
    after = typing(monkeypatch, "1" * 99)
    assert before.items() <= after.items() and len(after) == 80 - 9


@pytest.mark.skipif(sys.platform == "win32", reason="no pseudo-terminals")
def test_a_real_terminal_killed_in_the_middle_loses_no_answer(capsys):
    write_tickets(60)
    ours, theirs = os.openpty()
    process = python(
        ROOT / "label.py", *LABEL, "--classes", "x", "y", stdin=theirs, stdout=theirs, stderr=theirs
    )
    try:
        for answered, key in enumerate([*"1212121", ""]):
            screen, deadline = b"", time.monotonic() + 120
            while not screen.endswith(b"\n> "):
                assert time.monotonic() < deadline and process.poll() is None, screen
                screen += os.read(ours, 4096) if select.select([ours], [], [], 0.1)[0] else b""
            assert Path("job/answers.jsonl").read_text().count('"label"') == answered
            os.write(ours, b"\x1b[2~")  # the Insert key, which must not count as a 2
            time.sleep(0.1)
            os.write(ours, key.encode())
        assert "in use by another process" in refusal(capsys, LABEL, label.main)
    finally:
        process.kill()
        process.wait()
    assert "".join(label.Log(Path("job/answers.jsonl")).answers.values()) == "xyxyxyx"


def test_a_sheet_comes_back_sorted_partly_filled_and_with_another_separator(capsys):
    formulas = ["=SUM(A1) a", "+b a", "-c a", "@d a", "007"]
    write_tickets(7, extra=[(text, "") for text in formulas])
    words = [*LABEL, "--sheet", "--classes", "x", "y", "--query", "11"]
    assert label.main(words) == label.main(words) == 0 and "no answers yet" in capsys.readouterr().out
    rows = sorted(sheet(1), key=lambda row: row[2])
    assert not any(row[2][0] in "=+-@" for row in rows) and sum(row[2][0] == "'" for row in rows) >= 3
    expected = {row[2].lstrip("'"): "xy"[n % 2] for n, row in enumerate(rows[:8])}
    fill(
        1,
        [(id_, expected.get(text.lstrip("'"), "").upper(), text.lstrip("'0")) for id_, _, text in rows],
        ";",
    )
    assert label.main(words) == 0 and label.Log(Path("job/answers.jsonl")).answers == expected
    assert len(sheet(2)) == 1 and sheet(2)[0][0] not in [row[0] for row in rows]
    fill(1, [(rows[0][0], "y", "é")], encoding="cp1252")
    assert "--sheet-encoding" in refusal(capsys, words, label.main)
    assert label.main([*words, "--sheet-encoding", "cp1252"]) == 0
    assert label.Log(Path("job/answers.jsonl")).answers == expected | {rows[0][2].lstrip("'"): "y"}


@pytest.mark.parametrize("edit, cause", [
    (lambda a, b: [(a[0], "z", a[2])], "line 2 has the unknown class 'z'"),
    (lambda a, b: [(a[0], "x", b[2])], "sort whole rows"),
    (lambda a, b: [("", "x", a[2])], "no id"),
    (lambda a, b: [(a[0], "x", a[2]), (a[0], "y", a[2])], "line 3 gives a text a second"),
])  # fmt: skip
def test_an_ambiguous_sheet_is_refused(capsys, edit, cause):
    write_tickets(30)
    assert label.main([*LABEL, "--sheet", "--classes", "x", "y"]) == 0
    fill(1, edit(*sheet(1)[:2]))
    assert (
        cause in refusal(capsys, [*LABEL, "--sheet"], label.main)
        and not label.Log(Path("job/answers.jsonl")).answers
    )


def test_the_documented_workflow_ends_in_a_labelled_file(monkeypatch, capsys):
    write_tickets(600, extra=[("=1+1", ""), ("", "")])
    truth, page = dict(dal.demo_examples()), (ROOT / "docs" / "own-texts.md").read_text("utf-8")
    terminal, sheets, predict = (
        line.split(" > ")[0].split() for line in re.findall(r"^python label\.py (.*)", page, re.MULTILINE)
    )
    Path("small.json").write_text(json.dumps(dict(vectors="none", units=16, steps=60, device="cpu")))
    monkeypatch.setattr(sys, "stdin", io.StringIO("ssq"))
    assert label.main([*terminal, "--settings", "small.json"]) == 0
    names = dict(zip("abc", terminal[-3:], strict=True))
    os.symlink("tickets", "job")
    for number in (1, 2, 3):
        assert label.main([*sheets, "--settings", "small.json"]) == 0
        fill(number, [(id_, names.get(truth.get(text), ""), text) for id_, _, text in sheet(number)])
    assert label.main(predict) == 0 and "batch-3.csv are not used yet" in capsys.readouterr().err
    assert label.main(sheets) == 0  # the settings are remembered, so it does not look for GloVe
    rows = predictions(capsys, *predict[1:])
    assert list(rows[0]) == ["id", "text", "label", "predicted", "probability", "uncertainty", "answer"]
    assert (
        [int(row["id"]) for row in rows] == list(range(602))
        and rows[600]["text"] == "'=1+1"
        and not rows[601]["predicted"]
    )
    assert np.mean([row["predicted"] == names[truth[row["text"]]] for row in rows[:600]]) > 0.9
    assert 295 < sum(bool(row["answer"]) for row in rows) <= 300


@pytest.mark.parametrize(
    "changes", [dict(), dict(preset="thesis"), dict(posterior="ensemble", members=2)], ids=str
)
def test_predicting_a_simulations_test_texts_gives_its_accuracy_from_the_folder_alone(capsys, changes):
    write_tickets(400, lambda n, c: c)
    Path("v.txt").write_text("filler0 1 2\nfiller1 -1 0\nspare 9 -9\n")
    ((name, rows),) = run(dataset="tickets.csv", vectors="v.txt", **changes).items()
    Path("v.txt").unlink()
    predicted, tested = (
        predictions(capsys, "tickets.csv", "--out", Path("runs", name)),
        dal.split_rows(400, 0)["test"],
    )
    assert (
        np.mean([predicted[row]["predicted"] == predicted[row]["label"] for row in tested])
        == rows[-1]["accuracy"]
    )
    spare, unknown, other = dal.Classifier.load(Path("runs", name)).predict(["spare", "unknown", "другое"])
    assert not torch.allclose(spare, unknown) and torch.allclose(unknown, other)
    assert "belongs to a simulation" in refusal(
        capsys, ["tickets.csv", "--out", Path("runs", name)], label.main
    )


def test_predict_streams_in_chunks_that_change_nothing(monkeypatch, capsys):
    write_tickets(50, lambda n, c: c)
    typing(monkeypatch, "")
    whole = predictions(capsys, "tickets.csv", "--out", "job")
    monkeypatch.setattr(label, "CHUNK", 7)
    calls = spy(monkeypatch, "predict")
    for one, other in zip(whole, predictions(capsys, "tickets.csv", "--out", "job"), strict=True):
        assert one["id"] == other["id"] and float(one["uncertainty"]) == pytest.approx(
            float(other["uncertainty"]), abs=2e-4
        )
    assert max(len(call[1]) for call in calls) == 7
    assert "holds no model.pt" in refusal(capsys, ["predict", "tickets.csv", "--out", "."], label.main)
