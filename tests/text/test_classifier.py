import math
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dal
from dal_text import method
from dal_text.study import strings
from helpers import TINY

SMALL = TINY | dict(vectors="none")
TEXTS, TRUTH = map(list, zip(*dal.demo_examples()[:200], strict=True))


def first(texts=TEXTS, labels=None, **settings):
    labels = dict(enumerate(TRUTH[:60])) if labels is None else labels
    return next(dal.learn(texts, lambda rows: {}, labels, **SMALL | settings))


def taught(monkeypatch):
    """The last training's {text: class}."""
    seen, real = {}, method.method_of

    def method_of(*arguments):
        learner, select = real(*arguments)

        def noting(lesson):
            seen.clear()
            seen.update(zip(strings(lesson.texts), (lesson.classes[c] for c in lesson.labels_N), strict=True))
            return learner(lesson)

        return noting, select

    monkeypatch.setattr("dal_text.rounds.method_of", method_of)
    return seen


def frame():
    return pd.DataFrame(dict(text=TEXTS, label=TRUTH)).sample(frac=1, random_state=0)


def test_learn_takes_corrections_passes_and_new_classes():
    asked = []

    def oracle(rows):
        asked.extend(rows)
        return {row: None if row % 2 else TRUTH[row].upper() for row in rows} | {0: "New"}

    classifiers = list(dal.learn(TEXTS, oracle, {0: "a", 2: "b"}, **SMALL))
    assert len(asked) == len(set(asked) - {0, 2}) == 10
    assert classifiers[0].classes == ["a", "b"] and "New" in classifiers[-1].classes
    assert not list(dal.learn(TEXTS, lambda rows: {}, **SMALL))


def test_a_class_that_no_label_uses_is_gone():
    labels = {0: "billing", 1: "biling", 2: "bug"}
    classifiers = dal.learn(TEXTS, lambda rows: {1: "billing"}, labels, **SMALL | dict(rounds=1))
    assert [c.classes for c in classifiers] == [["biling", "billing", "bug"], ["billing", "bug"]]


def test_rows_are_random_again_when_a_correction_leaves_one_class():
    replies = [lambda rows: {1: "a"}, lambda rows: dict.fromkeys(rows, "c")]
    loop = dal.learn(TEXTS, lambda rows: replies.pop(0)(rows), {0: "a", 1: "b"}, **SMALL | dict(rounds=1))
    assert [c.classes for c in loop] == [["a", "b"], ["a", "c"]]


def test_labels_may_be_numbers_from_torch_or_numpy():
    assert first(iter(TEXTS), {0: torch.tensor(0), np.int64(1): np.float32(1)}).classes == ["0", "1"]


@pytest.mark.parametrize("arguments, cause", [
    (("one text", dict.fromkeys), "a list"),
    (([*TEXTS, math.nan], dict.fromkeys), r"texts\[200\] is a float"),
    ((TEXTS, TRUTH), "a function"),
    ((TEXTS, dict.fromkeys, np.zeros(200)), "a dict"),
    ((TEXTS, dict.fromkeys, {200: "a"}), "a dict"),
    ((TEXTS, lambda rows: ["a"] * len(rows)), "a dict"),
    ((frame(), dict.fromkeys), "its column"),
    ((frame().text, dict.fromkeys, {0: "a", 1: "b"}), "reset_index"),
    ((frame().text[:50].sort_index(), dict.fromkeys, {0: "a", 1: "b"}), "reset_index"),
    ((frame().text.tolist(), dict.fromkeys, frame().label), "the texts have none"),
    ((frame().text[:50], dict.fromkeys, frame().label), "lacks"),
    ((pd.concat([frame(), frame()]).text, dict.fromkeys, frame().label), "repeats"),
])  # fmt: skip
def test_unclear_input_is_refused(arguments, cause):
    with pytest.raises(dal.UserError, match=cause):
        next(dal.learn(*arguments, **SMALL))


def test_series_are_matched_by_their_index(monkeypatch):
    seen, data = taught(monkeypatch), frame()
    known = data.label.sort_index()[:30]
    list(dal.learn(data.text, lambda rows: data.label.iloc[rows], known, **SMALL))
    assert len(seen) == 40 and seen.items() <= set(zip(TEXTS, TRUTH, strict=True))


def test_labels_in_another_order_than_renumbered_texts_get_a_warning():
    with pytest.warns(UserWarning, match="another order"):
        first(frame().text.reset_index(drop=True), frame().label)


def test_labels_are_read_as_in_files(monkeypatch):
    seen = taught(monkeypatch)
    labels = {0: ["0"], 1: [], 2: np.array([1]), 3: -1}
    with pytest.raises(dal.UserError, match=r"blank=\['-1'\]"):
        first(labels=labels)
    with pytest.raises(dal.UserError, match=r"blank=\['TODO'\]"):
        first(labels={0: "a", 1: "b", 2: "TODO"})
    assert first(labels=labels, classes=[-1]).classes == ["-1", "0", "1"]
    assert first(labels={0: -1, 1: 1}).classes == ["-1", "1"]
    first(labels=labels, blank=[-1])
    assert seen == {TEXTS[0]: "0", TEXTS[2]: "1"}
    with pytest.raises(dal.UserError, match="one class for a text"):
        first(labels={0: ["bug", "billing"]})


def test_an_oracle_beside_a_shuffled_series_is_told_that_rows_are_positions():
    def oracle(rows):
        return {row: frame().label.iloc[row] for row in rows}

    with pytest.warns(UserWarning, match="iloc"):
        next(dal.learn(frame().text, oracle, **SMALL))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        next(dal.learn(frame().text.reset_index(drop=True), oracle, {0: "a"}, **SMALL))


@pytest.mark.parametrize("blank", [pd.NA, math.nan, pd.NaT, np.float32("nan"), "", None])
@pytest.mark.parametrize("series", [False, True])
def test_a_blank_label_is_asked_about_and_only_none_in_a_dict_passes(blank, series):
    labels, asked = dict(enumerate([*"ab" * 9, blank, blank])), []
    given = pd.Series(labels, dtype=object) if series else labels
    (classifier,) = dal.learn(TEXTS[:20], lambda rows: asked.extend(rows) or {}, given, **SMALL)
    assert classifier.classes == ["a", "b"]
    assert sorted(asked) == ([] if blank is None and not series else [18, 19])


def test_predict_takes_a_column_and_refuses_a_table():
    classifier, data = first(), frame()
    expected = classifier.predict(data.text.tolist())
    for column in (data.text, data.text.to_numpy(), data.text.to_numpy(str), iter(data.text)):
        assert torch.equal(classifier.predict(column), expected)
    for table in (data, data[["text"]], {"text": TEXTS}):
        with pytest.raises(dal.UserError, match="its column"):
            classifier.predict(table)
    with pytest.raises(dal.UserError, match="is a NoneType"):
        classifier.sample(["a", None])


def test_settings_may_be_numpy_values_paths_and_none():
    settings = dict(seed=np.int64(1), lr=np.float32(0.01), data_dir=Path("data"), encoder=None, find=None)
    assert first(**settings).classes == ["a", "b", "c"]


@pytest.mark.parametrize("settings", [{}, dict(posterior="ensemble", members=2), dict(calibrate=False)])
def test_a_stored_classifier_predicts_and_samples_the_same(settings):
    classifier, new = first(precision="float32", **settings), [*TEXTS[100:110], "", "unheard of"]
    classifier.notes["day"] = 3
    classifier.save("model")
    loaded = dal.Classifier.load(Path("model"))
    assert loaded.notes == {"day": 3} and loaded.classes == classifier.classes
    assert torch.allclose(loaded.predict(new), classifier.predict(new), atol=1e-6)
    assert torch.allclose(loaded.sample(new), classifier.sample(new), atol=1e-6)
    assert torch.allclose(loaded.sample(new[:3]), loaded.sample(new)[:, :3], atol=1e-5)


@pytest.mark.parametrize("tokeniser, kept", [("thesis", False), ("own", True)])
def test_a_stored_model_keeps_its_tokeniser(tokeniser, kept):
    first(tokeniser=tokeniser).save("model")
    bare, bracketed = dal.Classifier.load("model").predict([TEXTS[0], f"{TEXTS[0]} <{TEXTS[1]}>"])
    assert torch.allclose(bare, bracketed) != kept


def test_a_loaded_model_takes_the_c_kernel_where_there_is_one(monkeypatch):
    first().save("model")
    expected = "torch" if dal.c_fault("float32") else "c"
    assert dal.Classifier.load("model", "cpu")._settings.backend == expected
    monkeypatch.setattr(dal, "c_fault", lambda *_: "no compiler")
    assert dal.Classifier.load("model", "cpu")._settings.backend == "torch"


def test_saving_never_harms_a_good_model_or_another_file():
    classifier = first()
    Path("vectors-mine.pt").touch()
    classifier.save(".")
    classifier.notes["accuracy"] = np.float64(0.5)
    with pytest.raises(dal.UserError, match="plain Python values"):
        classifier.save(".")
    assert dal.Classifier.load(".").notes == {} and Path("vectors-mine.pt").exists()


def test_the_users_own_learner_predicts_and_says_that_it_is_not_stored():
    classifier = first(learner=lambda texts, labels: lambda new: [[0.2, 0.7, 0.1]] * len(new))
    assert classifier.predict(["a", "b"]).argmax(1).tolist() == [1, 1]
    with pytest.raises(dal.UserError, match="not stored"):
        classifier.save("model")
