from unittest.mock import Mock

import pytest
import torch

import dal
from dal_runs.metrics import metrics
from dal_text import method
from dal_text.model import calibration
from dal_text.model.held_out import Judged
from helpers import TINY, run, texts_of

pytestmark = pytest.mark.slow

TEXTS, TRUTH = map(list, zip(*dal.demo_examples()[:600], strict=True))
ABLE = dict(steps=20, pool_dims=32, lr=0.01)


def error(probs):
    return metrics(probs, TRUTH[200:], list("abc"))["calibration"]


def trained(labels, **settings):
    return next(dal.learn(TEXTS, lambda rows: {}, labels, **TINY | dict(vectors="none") | settings))


@pytest.mark.parametrize(
    "settings", [dict(acq="bald"), dict(acq="margin", loop="continuous"), dict(loop="ceal")]
)
def test_calibration_changes_no_query_and_no_accuracy(settings):
    (plain,) = run(out="plain", **settings).values()
    (scaled,) = run("--calibrate", out="scaled", **settings).values()
    assert [row | {"calibration": 0} for row in scaled] == [row | {"calibration": 0} for row in plain]
    assert scaled[-1]["calibration"] != plain[-1]["calibration"]


def test_calibration_changes_no_class_and_mends_a_model_that_is_too_unsure():
    labels = dict(enumerate(TRUTH[:200]))
    unsure = ABLE | dict(linear=False, smoothing=0.5, steps=60)
    plain, scaled = (trained(labels, calibrate=on, **unsure).predict(TEXTS[200:]) for on in (False, True))
    assert torch.equal(plain.argmax(1), scaled.argmax(1))
    assert error(scaled) < error(plain) / 2


@pytest.mark.parametrize("given, met, wanted", [
    (0.6, 1, 0.7), (0.95, 1, 0.7), (0.4, 1, 0.5), (0.95, 0, 0.56),
])  # fmt: skip
def test_another_model_gets_the_teachers_confidence_as_far_as_that_agrees(monkeypatch, given, met, wanted):
    """The teacher gives the first class 0.7. Of two classes, none is predicted with less than 0.5."""

    def probs(confidence):
        return torch.tensor([[confidence, 1 - confidence]] * 50)

    teacher = Mock(logits=lambda texts: probs(0.7).log()[None])
    judged = Judged(teacher, torch.arange(8) % 2, torch.zeros(8, 2), torch.tensor([met] * 2 + [1.0] * 6))
    monkeypatch.setattr(calibration, "says", lambda *arguments: torch.ones(1))
    task = dal.Task(texts_of([1] * 58), list(range(58)), ["a", "b"], None)
    lesson = dal.Lesson(0, list(range(8)), None, judged.labels_M, ["a", "b"], None)
    scaled = calibration.calibrated(Mock(predict=lambda texts: probs(given)), judged, task, lesson)
    assert scaled.predict(None)[0].max() == pytest.approx(wanted, abs=0.01)


def test_a_model_that_guesses_is_not_made_confident():
    def guess(texts):
        return torch.randn(len(texts), 3).softmax(-1)

    classifier = trained(dict(enumerate(TRUTH[:200])), learner=lambda texts, labels: guess)
    assert error(classifier.predict(TEXTS[200:])) < 0.15


def test_a_model_is_unsure_while_most_classes_have_no_label():
    truth = [min(word for word in text.split() if "topic" in word).split("word")[0] for text in TEXTS]
    rare = [row for row, topic in enumerate(truth) if int(topic.removeprefix("topic")) >= 10]
    classifier = trained({row: truth[row] for row in rare[:15]}, **ABLE)
    confidence, classes = classifier.predict([TEXTS[row] for row in rare[15:]]).max(1)
    right = [classifier.classes[c] == truth[row] for c, row in zip(classes, rare[15:], strict=True)]
    assert sum(right) / len(right) < 0.5
    assert 0.1 < confidence.mean() < sum(right) / len(right) + 0.1


def test_a_word_that_decides_the_class_outweighs_the_topics():
    names = [("kora", "zumi")[bit] for bit in torch.randint(2, (len(TEXTS),))]
    texts = [f"{text} {name} {other}" for text, name, other in zip(TEXTS, names, TEXTS[::-1], strict=True)]
    settings = TINY | ABLE | dict(vectors="none")
    classifier = next(dal.learn(texts, lambda rows: {}, dict(enumerate(names[:40])), **settings))
    confidence, classes = classifier.predict(texts[40:]).max(1)
    right = [classifier.classes[c] == name for c, name in zip(classes, names[40:], strict=True)]
    assert sum(right) / len(right) > 0.85 and confidence.mean() > 0.8


def test_a_calibrated_run_resumes_to_the_same_rows():
    run("--calibrate", loop="continuous", rounds=1)
    assert run("--calibrate", loop="continuous") == run("--calibrate", loop="continuous", out="unbroken")


def test_the_factor_gives_the_wanted_confidence():
    logits = torch.randn(200, 4)
    for wanted in (0.4, 0.9):
        factor = calibration.factor_for(logits, wanted)
        assert calibration.confidence(factor * logits) == pytest.approx(wanted, abs=1e-3)


def test_early_labels_count_most_even_in_a_file_that_is_sorted_by_class():
    mixed = torch.arange(400) % 2
    counts = calibration.early_counts(mixed)
    assert counts.mean() == pytest.approx(1) and counts[0] > 10 * counts[-1]
    assert torch.allclose(calibration.early_counts(mixed.sort().values), counts[mixed.argsort(stable=True)])


def test_balance_repeats_only_the_rare_class():
    labels = torch.tensor([0] * 96 + [2] * 4)
    texts = dal.Texts.of(torch.arange(100), torch.ones(100, dtype=torch.long))
    lesson = dal.Lesson(0, list(range(100)), texts, labels, list("abc"), None)
    taught = method.balanced(lesson)
    assert taught.labels_N.bincount().tolist() == [96, 0, 24]
    assert taught.texts.starts_N.tolist() == taught.rows and torch.equal(labels[taught.rows], taught.labels_N)


def test_a_rare_class_is_still_predicted():
    rare = {row for row, text in enumerate(TEXTS) if "topic7word" in text}
    truth = ["yes" if row in rare else "no" for row in range(len(TEXTS))]
    labels = dict(enumerate(truth[:300]))

    def predicted(**settings):
        classes = trained(labels, **ABLE | settings).predict(TEXTS).argmax(1)
        return set(classes.nonzero().flatten().tolist())

    assert len(rare) < 0.04 * len(TEXTS)
    assert len(predicted() ^ rare) <= len(rare) / 4
    assert len(predicted(linear=False) ^ rare) < len(predicted(linear=False, balance=False) ^ rare)
