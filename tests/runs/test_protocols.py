"""What a simulation is tested on, how it starts, how its oracle answers, and what it records."""

import csv
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import dal
from dal_runs import data, metrics, simulation
from dal_runs.protocols import oracle_of
from helpers import SMALL, demo, flags, refusal, run, spy, tiny, write_tickets

pytestmark = pytest.mark.slow

EXAMPLES = list(dict(dal.demo_examples()[:160]).items())
FILES = dict(dataset="train.csv", test_file="test.csv", vectors="none")


def write_csv(name, examples):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *examples])


@pytest.mark.parametrize("stratify", [False, True])
def test_a_test_file_is_the_test_set_row_for_row(capsys, stratify):
    tests = [*sorted(EXAMPLES[100:130], key=lambda example: example[1]), EXAMPLES[100], EXAMPLES[0]]
    write_csv("train.csv", EXAMPLES[:100])
    write_csv("test.csv", [*tests, ("not labelled", "")])
    corpus, texts = data.load_corpus(tiny(**FILES, stratify=stratify), raw=True)
    assert list(zip(texts, corpus.labels, strict=True)) == EXAMPLES[:100] + tests
    assert sorted(corpus.splits["test"]) == list(range(100, 132))
    assert corpus.splits["test"] != list(range(100, 132))  # --test-sample takes the first rows
    assert sorted(corpus.splits["pool"] + corpus.splits["validation"]) == list(range(100))
    assert len(corpus.splits["validation"]) in (9, 10)
    assert "1 test text(s) are in the training file too" in capsys.readouterr().err


def test_a_test_file_names_a_folder_by_its_content_alone():
    write_csv("train.csv", EXAMPLES[:100])
    write_csv("test.csv", EXAMPLES[100:130])
    (rows,) = run(**FILES, rounds=1).values()
    assert rows[-1]["tested"] == 30
    Path("test.csv").rename("moved.csv")
    assert len(run(**FILES | dict(test_file="moved.csv"), rounds=0)) == 1
    write_csv("test.csv", EXAMPLES[100:131])
    assert len(run(**FILES, rounds=0)) == 2


@pytest.mark.parametrize("tests, changes, cause", [
    (EXAMPLES[100:], dict(dataset="demo"), "goes with a training file"),
    (EXAMPLES[100:], dict(test_file="nowhere.csv"), "nowhere.csv is not a file"),
    (EXAMPLES[:100], {}, "two separate files"),
    ([(text, "") for text, _ in EXAMPLES[100:]], {}, "no labelled text"),
    ([(text, "abc".index(label)) for text, label in EXAMPLES[100:]], {}, "none of the classes"),
], ids=lambda value: value if isinstance(value, str) else "")  # fmt: skip
def test_a_test_file_that_cannot_test_is_refused(capsys, tests, changes, cause):
    write_csv("train.csv", EXAMPLES[:100])
    write_csv("test.csv", tests)
    assert cause in refusal(capsys, flags(**FILES | changes))
    assert not Path("runs").exists()


# ---- A cold start


@pytest.mark.parametrize("acq", ["random", "margin", "coreset"])
def test_a_cold_start_looks_at_no_label_before_it_asks(monkeypatch, acq):
    corpus = demo().corpus
    (rows,) = run(init=0, acq=acq).values()
    assert [(row["labels"], len(row["queried"])) for row in rows] == [(0, 0), (5, 5), (10, 5)]
    assert [row["predicted"].count(None) for row in rows[1:]] == [5, 0]
    hidden = np.random.RandomState(0).permutation(corpus.labels).tolist()
    monkeypatch.setattr(data, "load_corpus", lambda s, raw: (corpus._replace(labels=hidden), []))
    (again,) = run(init=0, acq=acq, rounds=1, out="scrambled").values()
    assert again[1]["queried"] == rows[1]["queried"]


def test_without_labels_scores_tie_and_ceal_guesses_nothing():
    (random,) = run(init=0, acq="random", rounds=1, out="random").values()
    runs = run(init=0, acq="bald margin variation-ratio", shortlist=1, rounds=1, loop="ceal").values()
    assert [rows[1]["queried"] for rows in runs] == [random[1]["queried"]] * 3
    assert [rows[1]["pseudo_labels"] for rows in runs] == [0] * 3


def remembering(texts, labels, context):
    rounds = getattr(context.last, "rounds", 0) + 1

    def predict(new):
        return np.random.dirichlet([rounds] * 3, len(new))

    predict.rounds = rounds
    return predict


@pytest.mark.parametrize("changes", [
    dict(loop="continuous", acq="badge"), dict(loop="head", label_noise=0.5), dict(calibrate=True),
    dict(loop="continuous", learner=remembering, label_noise=0.5), dict(find="a"),
    dict(acq=lambda probs, context: context.features[:, 0] + len(context.labelled_features)),
], ids=lambda changes: " ".join(changes))  # fmt: skip
def test_a_cold_start_resumes_from_any_round_to_the_same_rows(monkeypatch, changes):
    def rows(**more):
        (one,) = dal.simulate(**SMALL | dict(init=0, test_sample=0, rounds=3) | changes | more)
        return [row | {"seconds": None} for row in one.rows]

    def killed(*arguments):
        raise KeyboardInterrupt

    rows(rounds=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(simulation, "save_model", killed)  # round 1 has its row, and no model
        rows()
    rows(rounds=2)
    assert rows() == rows(out="unbroken")


def test_a_cold_start_works_on_a_file_and_with_an_own_oracle():
    write_tickets(100, lambda n, c: c)
    (rows,) = run(dataset="tickets.csv", vectors="none", init=0, query=1).values()
    assert [row["labels"] for row in rows] == [0, 1, 2]
    texts, truth = zip(*EXAMPLES, strict=True)
    settings = SMALL | dict(init=0, vectors="none")
    assert next(dal.learn(texts, lambda rows: {row: truth[row] for row in rows}, **settings)).classes


# ---- A noisy oracle


def test_the_oracle_is_wrong_as_often_as_asked_by_seed_and_row():
    truth, rows = demo().corpus.labels, list(range(4000))
    answers = oracle_of(demo(), tiny(label_noise=0.3))(rows)
    mistakes = Counter((truth[row], label) for row, label in answers.items() if label != truth[row])
    assert mistakes.total() / 4000 == pytest.approx(0.3, abs=0.025)
    assert len(mistakes) == 6
    assert mistakes["a", "b"] == pytest.approx(mistakes["a", "c"], rel=0.25)
    assert oracle_of(demo(), tiny(label_noise=0.3, acq="bald"))(rows[::-7]).items() <= answers.items()
    assert oracle_of(demo(), tiny(label_noise=0.3, seed=1))(rows) != answers
    assert oracle_of(demo(), tiny())(rows) == dict(enumerate(truth))


def test_a_noisy_run_trains_on_the_wrong_labels_and_is_tested_on_the_true_ones(monkeypatch):
    truth = demo().corpus.labels
    lessons, tests = spy(monkeypatch, "teach"), spy(monkeypatch, "metrics", metrics)
    (rows,) = run(label_noise=0.5).values()
    taught = lessons[-1][2]
    assert taught == oracle_of(demo(), tiny(label_noise=0.5))(list(taught))
    assert rows[-1]["wrong_labels"] == sum(label != truth[row] for row, label in taught.items()) > 3
    assert tests[-1][1] == [truth[row] for row in demo().corpus.splits["test"]]
    assert len(run(rounds=0)) == 2


# ---- Scores and predicted classes


@pytest.mark.parametrize("words", ["--race", "--no-race", "--shortlist=1"])
def test_a_row_holds_each_queried_texts_own_score_and_predicted_class(monkeypatch, words):
    """The passes are made alike, so that a text's score is that of its prediction."""

    def passes(model, texts, count):
        return model.predict(texts).expand(count, -1, -1)

    monkeypatch.setattr(dal.Mix, "passes", passes)
    choices = spy(monkeypatch, "choose")
    (rows,) = run(words, init=20, passes=12, rounds=1).values()
    ((task, _, last, _),) = choices
    probs = last.model.predict(task.texts[rows[1]["queried"]])
    assert rows[1]["scores"] == pytest.approx(dal.acquire("margin", probs[None]).tolist(), abs=1e-5)
    assert len(set(rows[1]["scores"])) == 5
    assert rows[1]["predicted"] == ["abc"[c] for c in probs.argmax(1)]
    assert "scores" not in rows[0]


def test_a_text_that_no_finite_score_chose_has_none():
    def infinite(probs, context):
        return [math.inf] * len(context.rows)

    runs = dal.simulate(**SMALL | dict(init=10, rounds=1), acq=["random", "margin", "badge", infinite])
    assert [one.rows[1]["scores"] for one in runs] == [[None] * 5] * 4  # margin is in its warm-up
    assert [len(one.rows[1]["predicted"]) for one in runs] == [5] * 4
