"""A user's own acquisition or learner."""

import contextlib
import io
import math
import re
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import dal
from dal_runs import workers
from helpers import (
    ROOT,
    SMALL,
    demo,
    run,
    stored,
)

OWN = """
import numpy as np
import helper

SIGN = 1

def doubt(probs):
    return SIGN * helper.doubt(probs)

def noise(probs):
    return np.random.rand(probs.shape[1])

def votes(texts, labels, context):
    '''Each word votes for the classes that it was seen with, on top of the last round's votes.'''
    seen = list(zip(texts, labels)) + getattr(context.last, "seen", [])

    def predict(new):
        counts = np.random.rand(3, len(new), len(context.classes))
        for n, text in enumerate(new):
            for old, label in seen:
                counts[:, n, context.classes.index(label)] += len({*old.split()} & {*text.split()}) ** 3
        return counts / counts.sum(-1, keepdims=True)

    predict.seen = seen
    return predict
"""


@pytest.fixture
def own(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(OWN)
    Path("helper.py").write_text("def doubt(probs):\n    return 1 - probs.mean(0).amax(-1)\n")
    yield
    sys.modules.pop("helper", None)


def test_simulate_does_what_the_command_does_and_returns_the_runs():
    runs = dal.simulate(**SMALL, acq=["random", "bald"], seeds=range(2), out=Path("python"))
    assert [(one.name, one.seed) for one in runs] == [("random", 0), ("bald", 0), ("random", 1), ("bald", 1)]
    returned = {one.folder.name: [row | {"seconds": None} for row in one.rows] for one in runs}
    assert returned == stored("python") == run(init=20, acq="random bald", seed="0 1")


def test_a_users_copy_of_an_acquisition_gives_its_rows(own):
    def least_confidence(probs):
        return (1 - probs.numpy().mean(0).max(-1)).tolist()

    runs = dal.simulate(
        **SMALL | dict(passes=12), acq=["least-confidence", least_confidence, "own.py:doubt", "cover"]
    )
    queried = [[row["queried"] for row in one.rows] for one in runs]
    assert queried[0] == queried[1] == queried[2] != queried[3]
    assert len({one.folder for one in runs}) == 4


def test_changed_code_in_a_file_starts_a_new_run_and_a_comment_does_not(own):
    def folders(path, old, new):
        Path(path).write_text(Path(path).read_text().replace(old, new))
        sys.modules.pop("helper", None)
        return len(run(acq="own.py:doubt", rounds=0))

    assert folders("own.py", "", "") == folders("own.py", "SIGN = 1", "# Up.\nSIGN = 1") == 1
    assert folders("own.py", "SIGN = 1", "SIGN = -1") == 2
    assert folders("helper.py", "amax", "amin") == 3


def test_changed_code_or_values_of_a_function_change_its_digest():
    def code(source):
        space = dict(__name__="notebook", np=np, torch=torch, partial=partial)
        exec(source, space)
        return dal.configure(acq=space["f"]).code

    sources = [
        "f = lambda p: p[0, :, {}]",
        "def f(p, k={}): return k",
        "K = {{'a': [{}]}}\ndef f(p): return [K for _ in p]",
        "def g(p): return {}\ndef f(p): return g(p) + f(p)",
        "f = (lambda k: lambda p: k)(torch.arange(9000) == {} + 4000)",
        "f = partial(lambda p, k: k, k=np.array([{}]))",
        "class S:\n    def __init__(me, k): me.k = k\n    def __call__(me, p): return me.k\nf = S({})",
        "class S:\n    @staticmethod\n    def g(): return {}\n    def h(self, p): return S.g()\nf = S().h",
        "@torch.no_grad()\ndef f(p): return p in {{'a', 'b', {}}}",
    ]
    assert len({code(source.format(k)) for source in sources for k in (0, 1, 1)}) == 2 * len(sources)


def test_an_edit_of_one_of_our_acquisitions_starts_a_new_run(monkeypatch):
    before = run(acq="bald", init=20)
    with monkeypatch.context() as patch:
        patch.setitem(dal.ACQUISITIONS, "bald", lambda probs: -dal.bald(probs))
        first, second = run(acq="bald", init=20).values()
        assert first != second
        assert len(run(acq="bald", init=20)) == 2
    assert [dal.simulate(**SMALL, acq="bald")[0].folder.name] == list(before)


@pytest.mark.parametrize("name", ["retrain", "ceal", "continuous"])
def test_a_users_learner_gets_raw_texts_and_resumes_to_the_same_rows(own, name):
    changes = dict(learner="own.py:votes", acq="own.py:noise", loop=name, ceal_delta=0.01)
    changes |= dict(init=20, pool_sample=30, test_sample=0)
    run(**changes, rounds=1)
    (rows,) = run(**changes).values()
    assert [rows] == list(run(**changes, out="unbroken").values())
    assert rows[-1]["accuracy"] > 0.5
    assert name != "ceal" or rows[1]["pseudo_labels"] > 0


def test_a_learner_that_has_not_seen_every_class_gives_only_its_columns():
    def commonest(texts, labels):
        return lambda new: [[1.0]] * len(new)

    (one,) = dal.simulate(**SMALL | dict(init=1, rounds=0), learner=commonest)
    seen = demo().corpus.labels[one.rows[0]["queried"][0]]
    assert one.rows[0]["recall"] == {name: float(name == seen) for name in "abc"}


@pytest.mark.parametrize("changes, cause", [
    (dict(acq=lambda probs: probs.mean(0)), "for each of the N texts"),
    (dict(acq=lambda probs: probs[0, :, 0] * math.nan), "not NaN"),
    (dict(acq="own.py:doubts"), "no function called 'doubts'"),
    (dict(learner=lambda texts, labels: None), "must return a function"),
    (dict(learner=lambda texts, labels: lambda new: ["a"] * len(new)), "must give probabilities"),
    (dict(learner=lambda texts, labels: lambda new: np.ones((len(new), 3))), "must give probabilities"),
    (dict(learner=lambda texts, labels: lambda new: [[1, 0, 0]] * len(new), acq="bald"), "gives one pass"),
    (dict(learner="own.py:votes", loop="head"), "the LSTM's"),
    (dict(acq=[]), "is empty"),
])  # fmt: skip
def test_a_users_code_that_breaks_its_contract_is_told_how(own, changes, cause):
    with pytest.raises(dal.UserError, match=cause):
        dal.simulate(**SMALL | changes)


def test_a_second_process_takes_the_free_runs_and_changes_no_row(own, monkeypatch, capsys):
    changes = dict(acq="random own.py:doubt", seed="0 1", init=20)
    alone, real, deadline = run(**changes, out="alone"), workers.simulation, time.monotonic() + 120

    def slow(one, study):  # this process holds its first run until the other has done the rest
        while sum(len(rows) == 3 for rows in stored("runs").values()) < 3:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return real(one, study)

    monkeypatch.setattr(workers, "simulation", slow)
    capsys.readouterr()
    assert run(**changes, jobs=2) == alone
    assert capsys.readouterr().out.count(" round ") == 12


def test_learners_of_one_name_are_each_paired_with_their_own_baseline(capsys):
    def constant(texts, labels, column):
        return lambda new: np.eye(3)[[column] * len(new)]

    learners = [partial(constant, column=0), partial(constant, column=2)]
    runs = dal.simulate(**SMALL | dict(rounds=1), learner=learners, acq=["random", "margin"], seeds=[0, 1])
    assert len({one.rows[0]["accuracy"] for one in runs}) == 2
    gains = [line for line in capsys.readouterr().out.splitlines() if "paired" in line]
    assert [line.split("  ")[0] for line in gains] == ["margin on own:partial #1", "margin on own:partial #2"]
    assert all(line.endswith("+0.0000 (+0.0000 to +0.0000) against random, paired") for line in gains)


def test_the_python_examples_in_the_docs_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8"), re.DOTALL)
    assert len(examples) >= 4
    for example in examples:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(example, {})
        promised = re.findall(r"# prints (.*)", example)
        assert promised
        assert output.getvalue().splitlines()[-len(promised) :] == promised


@pytest.mark.parametrize("recode", ["int", "float", "encoded", "method"])
def test_a_models_classes_say_the_order_of_its_columns(recode):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    def learner(texts, labels):
        number = {"float": float, "encoded": sorted(set(labels)).index}.get(recode, int)
        model = make_pipeline(CountVectorizer(), MultinomialNB(alpha=0.01)).fit(
            texts, list(map(number, labels))
        )
        return model.predict_proba if recode == "method" else model

    rows = [f"class{n % 12} text {n},{n % 12}\n" for n in range(120)]
    Path("a.csv").write_text("text,label\n" + "".join(rows))
    settings = dict(dataset="a.csv", vectors="none", learner=learner, acq="margin", init=48, rounds=1)
    (done,) = dal.simulate(**SMALL | settings)
    assert [row["accuracy"] for row in done.rows] == [1, 1]
