"""The classes' names as first labels, and trainings on next to nothing."""

import csv
import random

import pytest
import torch

import dal
from dal_text import method
from dal_text.rounds import Rounds
from dal_text.study import in_words
from helpers import TINY, flags, refusal, run, spy

WORDS = dict(crash="crash error frozen slow".split(), refund="refund invoice card paid".split())
NAMES = [*WORDS]
TRUTH = NAMES * 50
TEXTS = [" ".join(random.Random(n).sample(WORDS[name], 3)) + f" n{n}" for n, name in enumerate(TRUTH)]
SMALL = TINY | dict(vectors="none", precision="float32")
FILE = dict(dataset="tickets.csv", vectors="none")
ENCODERS = ["", "mock"]


@pytest.fixture(autouse=True)
def knowing_encoder(model):
    model.hint = lambda text: int(any(word in text for word in WORDS["refund"]))


@pytest.fixture
def tickets():
    with open("tickets.csv", "w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(TEXTS, TRUTH, strict=True)])


def first(labels, texts=TEXTS, **settings):
    return next(dal.learn(texts, lambda rows: {}, labels, **SMALL | settings))


def predicted(classifier, texts=TEXTS):
    return [classifier.classes[c] for c in classifier.predict(texts).argmax(1)]


def test_a_name_is_read_as_words():
    names = ["card_arrival", "Sci/Tech", "LateDelivery"]
    assert list(map(in_words, names)) == ["card arrival", "Sci Tech", "Late Delivery"]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_names_give_a_model_before_any_label(encoder):
    classifier = first({}, classes=NAMES, encoder=encoder)
    assert predicted(classifier) == TRUTH
    classifier.save("model")
    assert predicted(dal.Classifier.load("model")) == TRUTH


def test_only_the_encoder_knows_a_name_that_no_text_has(model):
    model.hint = lambda text: int(text == "money" or any(word in text for word in WORDS["refund"]))
    expected = ["bug", "money"] * 50
    assert predicted(first({}, classes=["bug", "money"], encoder="mock")) == expected


@pytest.mark.parametrize("settings", [dict(classes=["crash"]), dict(classes=NAMES, linear=False)], ids=str)
def test_one_name_or_no_teacher_gives_no_model(settings):
    assert not list(dal.learn(TEXTS, lambda rows: {}, **SMALL | settings))


@pytest.mark.parametrize("names, used", [(NAMES, True), (NAMES[::-1], False), (["0", "1"], False)])
def test_names_that_mislead_or_mean_nothing_are_dropped(monkeypatch, names, used):
    lessons = spy(monkeypatch, "learn", dal.FastMethod)
    classifier = first({row: names[row % 2] for row in range(10)}, classes=names)
    assert [len(lesson.rows) for _, lesson in lessons] == [10 + 2 * used]
    assert predicted(classifier) == names * 50


@pytest.mark.parametrize("labels", [{0: NAMES[1]}, {0: NAMES[1], 2: NAMES[0], 1: NAMES[1]}])
def test_names_outlast_the_first_answers_that_they_miss(monkeypatch, labels):
    lessons = spy(monkeypatch, "learn", dal.FastMethod)
    first(labels, classes=NAMES)
    assert [len(lesson.rows) for _, lesson in lessons] == [len(labels) + 2]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_name_is_never_queried_held_out_or_counted(monkeypatch, encoder):
    asked, judgements, real = [], [], method.judged
    monkeypatch.setattr(method, "judged", lambda *given: judgements.append(real(*given)) or judgements[-1])
    covers = spy(monkeypatch, "best_scored", method.OwnMethod)

    def oracle(rows):
        asked.extend(rows)
        return {row: TRUTH[row] for row in rows}

    settings = SMALL | dict(classes=NAMES, encoder=encoder, rounds=9, query=6, warm_up=7)
    assert len(list(dal.learn(TEXTS[:16], oracle, **settings))) == 4
    assert sorted(asked) == list(range(16))
    assert [len(judged.labels_M) for judged in judgements] == [0, 6, 12, 16]
    assert [len(candidates.last.labels) for _, candidates, _ in covers] == [12]  # 6 and 2 names are under 7


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("names", [[], NAMES])
def test_a_corrected_label_leaves_no_trace(names, encoder):
    right, probs = dict(enumerate(TRUTH[:10])), []
    for at_first in (right, right | {0: "refund"}):
        rounds = Rounds(TEXTS, SMALL | dict(encoder=encoder), names)
        probs += [rounds.train(labels).predict(TEXTS) for labels in (at_first, right)]
    assert not torch.equal(probs[0], probs[2])
    assert torch.equal(probs[1], probs[3])


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("texts, labels, names", [
    (TEXTS, {0: "crash"}, NAMES),
    (TEXTS, {0: None}, NAMES),
    (TEXTS, {0: "crash", 1: "refund"}, []),
    (TEXTS, {0: "crash", 2: "crash", 4: "crash", 1: "refund"}, []),
    (TEXTS, {0: "crash", 1: "other"}, NAMES),
    (["", " ", *TEXTS[:8]], {0: "crash", 1: "refund"}, []),
    (["", " ", *TEXTS[:8]], {0: "crash"}, NAMES),
    (["my crash", "my refund"], {0: "crash", 1: "refund"}, []),
    (["my crash", "my refund"], {}, NAMES),
    (TEXTS, {}, ["zzz", "qqq"]),
    (TEXTS, {}, ["_", "/"]),
    (TEXTS, {0: "crash", 1: "/"}, ["crash", "/"]),
], ids=[
    "one label", "one pass", "a label each", "a fold of one class", "a class without a name", "empty texts",
    "empty texts and names", "two texts", "two texts and names", "unknown words", "no words", "one wordless",
])  # fmt: skip
def test_next_to_nothing_gives_probabilities_and_a_query(texts, labels, names, encoder):
    rounds = Rounds(texts, SMALL | dict(encoder=encoder, warm_up=0), names)
    classifier = rounds.train(labels)
    assert classifier.classes == sorted({*names, *filter(None, labels.values())})
    for probs in (classifier.predict(["", *texts]), classifier.sample(["", *texts])):
        assert torch.allclose(probs.sum(-1), torch.ones(()))
    assert len(set(rounds.choose([*labels])) - {*labels}) == min(5, len(texts) - len(labels))


@pytest.mark.slow
@pytest.mark.parametrize("changes", [
    *(dict(loop=loop) for loop in dal.CHOICES["loop"]), dict(posterior="softmax"), dict(posterior="bbb"),
    dict(posterior="ensemble", members=2, loop="continuous"), dict(acq="coreset"),
    dict(stopped_at=0), dict(encoder="mock", loop="ceal"),
], ids=str)  # fmt: skip
def test_a_cold_start_with_names_is_right_at_once_and_resumes_to_the_same_rows(tickets, changes):
    changes = FILE | dict(init=0, warm_up=0) | changes
    stopped_at = changes.pop("stopped_at", 1)
    run("--names", rounds=stopped_at, **changes)
    resumed = run("--names", **changes)
    assert resumed == run("--names", out="unbroken", **changes)
    (rows,) = resumed.values()
    assert [(row["labels"], row["accuracy"]) for row in rows] == [(0, 1), (5, 1), (10, 1)]
    assert max(at for row in rows for at in row["queried"]) < len(TEXTS)
    assert rows[1]["predicted"] == [TRUTH[at] for at in rows[1]["queried"]]


def test_names_need_the_teacher(capsys):
    assert "--names needs the teacher" in refusal(capsys, ["--names", *flags(preset="thesis")])
