"""A user's own acquisition or learner."""

import contextlib
import importlib
import io
import json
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
import plot
from dal_runs import workers
from dal_runs.settings import configure
from dal_text import disk, method
from dal_text.own_code import fingerprint
from helpers import (
    ROOT,
    SMALL,
    demo,
    flags,
    run,
    spy,
    stored,
    tiny,
)

pytestmark = pytest.mark.slow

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


@pytest.fixture(autouse=True)
def without_bytecode(monkeypatch):
    """Python would take a module's old bytecode after an edit of the same size in the same second."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.fixture
def own(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(OWN)
    Path("helper.py").write_text("def doubt(probs):\n    return 1 - probs.mean(0).amax(-1)\n")
    yield
    sys.modules.pop("helper", None)


def test_simulate_does_what_the_command_does_and_returns_the_runs():
    runs = dal.simulate(**SMALL, acq=["cover", "bald"], seeds=range(2), out=Path("python"))
    assert [(one.name, one.seed) for one in runs] == [("cover", 0), ("bald", 0), ("cover", 1), ("bald", 1)]
    returned = {one.folder.name: [row | {"seconds": None} for row in one.rows] for one in runs}
    assert returned == stored("python") == run(init=20, acq="cover bald", seed="0 1")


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


@pytest.mark.parametrize("file, late", [
    ("scores.py", "import scores; doubt = scores.doubt"),
    ("scores.py", "from scores import doubt"),
    ("kit/scores.py", "import kit.scores; doubt = kit.scores.doubt"),
    ("kit/scores.py", "from kit import scores; doubt = scores.doubt"),
    ("kit/scores.py", "from .scores import doubt"),
])  # fmt: skip
def test_a_reloaded_module_gives_the_new_codes_rows(monkeypatch, file, late):
    folder, name = Path("my-packages"), file.removesuffix(".py").replace("/", ".")
    disk.write(folder / file, "def doubt(probs): return dal.acquire('margin', probs)\nimport dal")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    notebook = dict(__name__="notebook", __package__="kit")
    exec(f"def f(probs): {late}; return doubt(probs)", notebook)

    def queried(acq):
        return dal.simulate(**SMALL | dict(rounds=1, race=False), acq=acq)[0].rows[1]["queried"]

    try:
        before = queried(notebook["f"])
        (folder / file).write_text((folder / file).read_text().replace("return ", "return -"))
        assert queried(notebook["f"]) == before  # Python still runs the old code
        module = importlib.reload(sys.modules[name])
        assert queried(notebook["f"]) == queried(module.doubt) != before
    finally:
        for loaded in ("scores", "kit", "kit.scores"):
            sys.modules.pop(loaded, None)


def test_a_worker_leaves_a_run_whose_files_are_newer_than_the_parents_code(own, monkeypatch):
    runs = {acq: tiny(acq=acq).plain() for acq in ("own.py:doubt", "own.py:noise", "margin")}
    Path("own.py").write_text(OWN.replace("SIGN = 1", "SIGN = -1"))
    taken = []
    monkeypatch.setattr(sys, "stdin", io.StringIO(json.dumps(["simulate", workers.source_digest(), runs])))
    monkeypatch.setattr(workers, "exit_with_parent", lambda: None)
    monkeypatch.setattr(workers, "advance", lambda _, run, *rest, **more: taken.append(run.settings.acq))
    workers.work_for_parent()
    assert taken == ["own.py:noise", "margin"]


def test_changed_code_or_values_of_a_function_change_its_digest():
    def code(source):
        space = dict(__name__="notebook", np=np, torch=torch, partial=partial)
        exec(source, space)
        return configure(acq=space["f"]).code

    sources = [
        "f = lambda p: p[0, :, {}]",
        "def f(p, k={}): return k",
        "K = {{'a': [{}]}}\ndef f(p): return [K for _ in p]",
        "def g(p): return {}\ndef f(p): return g(p) + f(p)",
        "f = (lambda k: lambda p: k)(torch.arange(9000) == {} + 4000)",
        "f = partial(lambda p, k: k, k=np.array([{}]))",
        "class S:\n    def __init__(me, k): me.k = k\n    def __call__(me, p): return me.k\nf = S({})",
        "class S:\n    @staticmethod\n    def g(): return {}\n    def h(self, p): return S.g()\nf = S().h",
        "def g(p): return 0\ndef h(p): return 1\nALL = [g, h]\nUSED = ALL[{}]\ndef f(p): return ALL, USED",
        "def f(p): return f.k\nf.k = {}",
        "@torch.no_grad()\ndef f(p): return p in {{'a', 'b', {}}}",
    ]
    assert len({code(source.format(k)) for source in sources for k in (0, 1, 1)}) == 2 * len(sources)


def test_a_changed_pattern_changes_a_functions_fingerprint():
    def using(pattern):
        return lambda text: pattern.findall(text)

    first, same, other = (dal.digest(*fingerprint(using(re.compile(p)), {})) for p in ("a", "a", "b"))
    assert first == same != other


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
    (dict(acq=lambda: 0), r"takes \(\): make it \(probs\) or \(probs, context\)"),
    (dict(acq=lambda probs, features, rows: 0), r"takes \(probs, features, rows\)"),
    (dict(acq=lambda probs, context: None), "60 scores, none NaN, or 5 different ids"),
    (dict(acq=lambda probs, context: context.rows[:4]), "5 different ids"),
    (dict(acq=lambda probs, context: context.rows[[0, 0, 1, 2, 3]]), "5 different ids"),
    (dict(acq=lambda probs, context: context.labelled_rows[:5]), "5 different ids"),
    (dict(acq=lambda probs, context: range(5)), r"context.rows\[positions\]"),
    (dict(acq=lambda probs, context: context.features), "60 scores"),
    (dict(learner="own.py:votes", acq="badge"), "needs features, and the model from own.py:votes has none"),
    (dict(learner="own.py:votes", acq=lambda probs, context: context.features), "has none"),
])  # fmt: skip
def test_a_users_code_that_breaks_its_contract_is_told_how(own, changes, cause):
    with pytest.raises(dal.UserError, match=cause):
        dal.simulate(**SMALL | changes)


def test_a_second_argument_holds_the_sample_and_the_labelled_texts():
    seen = []

    def watcher(probs, context):
        seen.append((probs, context, context.features, context.labelled_features, context.rng.random()))
        return context.rows[-context.query :]

    (one,) = dal.simulate(**SMALL | dict(init=10), acq=watcher)  # no warm-up, race or shortlist intervenes
    examples = dal.demo_examples()
    probs, context, features, labelled_features, draw = seen[1]
    assert (probs.shape, features.shape, labelled_features.shape) == ((4, 60, 3), (60, 16), (15, 16))
    assert context.texts == [examples[row][0] for row in context.rows]
    assert context.labelled_rows.tolist() == one.rows[0]["queried"] + one.rows[1]["queried"]
    labelled = list(zip(context.labelled_texts, context.labels, strict=True))
    assert labelled == [examples[row] for row in context.labelled_rows]
    assert one.rows[2]["queried"] == context.rows[-5:].tolist()
    assert draw != seen[0][-1]
    seen.clear()
    dal.simulate(**SMALL | dict(init=10), acq=watcher, out="again")
    assert seen[1][-1] == draw


def test_with_a_second_argument_a_user_can_write_coreset_or_plain_margin():
    @torch.no_grad()
    def rows(probs, context):
        return context.rows[dal.coreset(context.features, context.labelled_features, context.query)].numpy()

    def scores(probs, context):
        return dal.acquire("margin", probs)

    def rows_of(**changes):
        runs = dal.simulate(**SMALL | changes)
        return [[row | {"seconds": None} for row in one.rows] for one in runs]

    assert rows_of(acq=[rows, scores]) == rows_of(acq=["coreset", "margin"], shortlist=1, race=False)


@pytest.mark.parametrize("choose", [lambda context: context.rows, lambda context: context.rows / 7])
def test_a_second_argument_serves_until_the_pool_is_used_up(choose):
    def acq(probs, context):
        return choose(context)

    (one,) = dal.simulate(**SMALL | dict(init=3237), acq=acq)
    assert [row["labels"] for row in one.rows] == [3237, 3240]


def test_a_function_that_can_do_without_a_second_argument_gets_none():
    def supplied(probs):
        return None

    supplied.__wrapped__ = lambda probs, model: None
    functions = [lambda probs, k=2: k, lambda *all: 0, partial(lambda k, probs: k, 1), supplied, torch.sum]
    assert not any(configure(acq=function).takes_context for function in functions)


class Lengths:
    """A learner whose one feature is a text's length."""

    def __init__(self, texts, labels):
        self.predict_proba = lambda new: [[0.5, 0.3, 0.2]] * len(new)

    def features(self, texts):
        return [[len(text)] for text in texts]


def test_badge_and_coreset_use_an_own_learners_features(monkeypatch):
    lengths = np.array([len(text) for text, _ in dal.demo_examples()])
    changes = dict(init=1, rounds=1, pool_sample=4000, learner=Lengths)
    badge, coreset = dal.simulate(**SMALL | changes, acq=["badge", "coreset"])
    pool = lengths[demo().task.pool]
    assert lengths[badge.rows[1]["queried"][0]] == pool.max()
    start, first = (lengths[row["queried"][0]] for row in coreset.rows)
    assert abs(first - start) == abs(pool - start).max()
    for features in (lambda _, texts: [1] * len(texts), lambda _, texts: [[math.inf]] * len(texts)):
        monkeypatch.setattr(Lengths, "features", features)
        with pytest.raises(dal.UserError, match="a dense row of finite numbers"):
            dal.simulate(**SMALL | changes, acq="badge")


@pytest.mark.parametrize("changes, why", [
    (dict(rounds=2), "under 20 labels the warm-up chooses"), (dict(rounds=0), "ended with its start set"),
    (dict(rounds=3), ""), (dict(rounds=1, warm_up=0), ""),
], ids=str)  # fmt: skip
def test_a_run_that_never_called_the_function_says_so(own, capsys, monkeypatch, changes, why):
    calls = spy(monkeypatch, "own_score", method)
    run(acq="own.py:doubt", **changes)
    notes = capsys.readouterr().err
    assert ("own.py:doubt was never called" in notes) == (not calls) == bool(why)
    assert why in notes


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
    assert capsys.readouterr().out.count(" round ") == 3 * len(alone)


def test_learners_of_one_name_are_each_paired_with_their_own_baseline(capsys):
    def constant(texts, labels, column):
        return lambda new: np.eye(3)[[column] * len(new)]

    learners = [partial(constant, column=0), partial(constant, column=2)]
    runs = dal.simulate(**SMALL | dict(rounds=1), learner=learners, acq=["random", "margin"], seeds=[0, 1])
    assert len({one.rows[0]["accuracy"] for one in runs}) == 2
    gains = [
        line for line in capsys.readouterr().out.splitlines() if line.endswith(")") and " on own" in line
    ]
    assert [line.split("  ")[0] for line in gains] == ["margin on own:partial #1", "margin on own:partial #2"]
    assert all(line.endswith("+0.0000 (+0.0000 to +0.0000)") for line in gains)


def test_the_docs_go_from_an_empty_file_to_a_figure_in_under_20_lines(monkeypatch, capsys):
    """The commands are the page's, on less work."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    program, commands = re.search(r"```py\n(.*?)```\s+```sh\n(.*?)```", page, re.DOTALL).groups()
    assert len((program + commands).splitlines()) < 20
    Path("mine.py").write_text(program)
    simulate, draw = (line.split()[2:] for line in commands.splitlines())
    assert dal.main([*simulate, *flags(dataset="demo", seed="0 1", rounds=1, jobs=1)]) == 0
    assert plot.main(draw) == 0
    assert Path("figures/curves.pdf").read_bytes().startswith(b"%PDF")
    table = Path("figures/methods-demo-fast-test-accuracy.tex").read_text("utf-8")
    assert re.search(r"^mine.py:far\\_and\\_unsure & 2 & .* to ", table, re.MULTILINE)
    assert dal.main(flags(acq="mine.py:far_and_unsure", init=0, jobs=1)) == 0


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
