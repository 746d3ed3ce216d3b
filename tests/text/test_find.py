import csv

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import dal
from dal_text.model import find, least_squares
from dal_text.model.features import PIECE_DIMS, Wording, pool_without_glove
from dal_text.rounds import Rounds
from helpers import TINY, flags, refusal, run

TEXTS = list(dict.fromkeys(text for text, _ in dal.demo_examples()[:600]))
TRUTH = ["1" if "topic5word" in text else "0" for text in TEXTS]
WANTED = [row for row, label in enumerate(TRUTH) if label == "1"]
OTHERS = [row for row, label in enumerate(TRUTH) if label == "0"]
START = {row: TRUTH[row] for row in WANTED[:1] + OTHERS[:9]}
FILE = dict(dataset="papers.csv", vectors="none")


@pytest.fixture
def papers():
    with open("papers.csv", "w", newline="") as file:
        rows = [(text, "Keep" if label == "1" else "drop") for text, label in zip(TEXTS, TRUTH, strict=True)]
        csv.writer(file).writerows([("text", "label"), *rows])


def search(labels, **settings):
    """The rows asked about, and the last model."""
    asked = []

    def oracle(rows):
        asked.extend(rows)
        return {row: TRUTH[row] for row in rows}

    *_, classifier = dal.learn(TEXTS, oracle, labels, **TINY | dict(vectors="none", find=1) | settings)
    return asked, classifier


def test_the_likeliest_come_first_from_the_whole_pool():
    asked, _ = search(START, rounds=8)
    assert len(WANTED) < 0.06 * len(TEXTS) and len(asked) == len(set(asked) - set(START)) == 40
    assert set(asked[:10]) <= set(WANTED) <= {*START, *asked}


def test_a_larger_pool_is_ranked_by_samples(monkeypatch):
    monkeypatch.setattr(find, "RANKED", 200)
    asked, _ = search(START, rounds=4)
    found = set(asked) & set(WANTED)
    assert len(found) >= 15


def test_rows_are_random_until_the_class_is_met():
    labels = {OTHERS[0]: "0", OTHERS[1]: "other"}
    assert search(labels, rounds=1)[0] == search(labels, rounds=1, find=None, acq="random")[0]


def test_one_known_text_is_enough_to_start():
    asked, _ = search({WANTED[0]: "1"}, rounds=1)
    assert len(set(asked[:5]) & set(WANTED)) >= 3


def test_a_search_that_meets_only_finds_ends_with_the_pool():
    asked = []

    def oracle(rows):
        asked.extend(rows)
        return dict.fromkeys(rows, "1")

    assert not list(dal.learn(TEXTS[:13], oracle, {0: "1"}, **TINY | dict(vectors="none", find=1)))
    assert sorted(asked) == list(range(1, 13))


def test_the_rare_class_is_predicted_and_the_model_is_stored():
    _, classifier = search(START, rounds=8)
    probs = classifier.predict(TEXTS)
    assert probs.argmax(1).nonzero().flatten().tolist() == WANTED
    classifier.save("model")
    loaded = dal.Classifier.load("model")
    assert torch.allclose(loaded.predict(TEXTS), probs, atol=1e-4)
    assert torch.allclose(loaded.sample(TEXTS[:9]), classifier.sample(TEXTS[:9]), atol=1e-4)


def test_a_simulation_counts_its_finds_and_resumes(papers, capsys):
    run(find="KEEP", rounds=1, **FILE)
    resumed = run(find="KEEP", rounds=3, **FILE)
    assert resumed == run(find="KEEP", rounds=3, out="unbroken", **FILE)
    (rows,) = resumed.values()
    asked = []
    for row in rows:
        asked += row["queried"]
        assert row["found"] == len(set(asked) & set(WANTED))
    assert rows[-1]["found"] >= 13 and f"found {rows[-1]['found']} (" in capsys.readouterr().out


@pytest.mark.parametrize("settings, cause", [
    (dict(find="kept"), "--find kept is no class of the pool: choose among 'drop' and 'keep'"),
    (dict(find="keep", loop="continuous"), "leave out --loop continuous"),
])  # fmt: skip
def test_what_cannot_be_found_is_refused(papers, capsys, settings, cause):
    assert cause in refusal(capsys, flags(jobs=1, **FILE | settings))


def test_find_takes_no_other_learner():
    with pytest.raises(dal.UserError, match="leave out --learner"):
        search(START, learner=lambda texts, labels: None)


def test_a_loaded_model_chooses_as_a_fresh_one():
    settings = dict(find="1", query=5, vectors="none")
    fresh, resumed = Rounds(TEXTS, settings), Rounds(TEXTS, settings)
    fresh.train(START).save("model")
    assert resumed.adopt(dal.Classifier.load("model"), START)
    assert resumed.choose(list(START)) == fresh.choose(list(START))


def test_abstracts_are_read_without_pieces_of_words_and_the_wanted_come_first():
    rounds = Rounds([f"{text} " * 8 for text in TEXTS], dict(find="1", query=10, vectors="none"))
    rounds.train(START)
    assert len(rounds.learner.__self__.wording.centre_D) < PIECE_DIMS
    assert set(rounds.choose(list(START))) <= set(WANTED)


def test_folded_weights_score_as_the_points_do():
    pool = pool_without_glove(TEXTS[:100])
    wording = Wording(pool, 0.5)
    weight, bias = torch.randn(len(pool.terms.idf_F) + len(wording.centre_D), 2), torch.randn(2)
    expected = wording.points(pool.texts).times(weight) + bias
    assert torch.allclose(wording.linear(weight, bias).logits(pool.texts)[0], expected, atol=1e-4)


def test_other_classes_are_told_apart_too():
    labels = {
        row: "1" if row in WANTED else "ab"["topic3word" in text] for row, text in enumerate(TEXTS[:400])
    }
    _, classifier = search(labels, rounds=0)
    new = [text for text in TEXTS[400:] if "topic3word" in text or "topic5word" in text]
    predicted = [classifier.classes[c] for c in classifier.predict(new).argmax(1)]
    assert predicted == ["1" if "topic5word" in text else "b" for text in new] and len(new) == 10


@pytest.mark.parametrize("size, loss", [find.FOR_ABSTRACTS, find.FOR_SHORT_TEXTS])
def test_the_weights_are_those_of_weighted_ridge_regression(size, loss):
    pool = pool_without_glove(TEXTS[:200])
    points = Wording(pool, size).points(pool.texts)
    member = np.array(TRUTH[:200]) == "1"
    counts = np.where(member, loss.ratio / member.sum(), 1 / (~member).sum())
    features = np.hstack([points.sparse_NF.toarray(), points.dense_ND, np.ones((200, 1))])
    exact = Ridge(loss.penalty, fit_intercept=False).fit(features, 2 * member - 1, counts / counts.mean())
    weights, _ = least_squares.log_odds(points, member, loss)
    assert np.corrcoef(weights, exact.coef_[:-1])[0, 1] > 0.999
