"""The names of the declared classes are the first labels."""

import threading
from pathlib import Path

import pytest
from browsing import download, press, shown, visit
from playwright.sync_api import expect

from dal_label.session import Session
from dal_label.store.settings import Options
from dal_text.classifier import Classifier
from dal_text.rounds import Rounds
from using import (
    ABLE,
    LABEL,
    PREDICT,
    SHEET,
    SMALL,
    log,
    output,
    predictions,
    refusal,
    run,
    sheet,
    tickets,
    undo,
    wait,
    write_tickets,
)

pytest_plugins = ["browsing"]

NAMES = ["--classes", "billing", "bug"]
ALONE = "The model has only the 2 classes' names to go by, and no answer yet, so its guesses are rough."


@pytest.fixture
def truth():
    """Each text has its class's name in it."""
    return write_tickets({f"{name} {text}": name for text, name in tickets(40).items()}, **ABLE)


def opened(classes=("billing", "bug"), out="job", **settings):
    return Session.open(Path(out), Path("tickets.csv"), Options({}, classes, SMALL | settings))


def test_predict_works_before_the_first_answer_and_follows_the_names(capsys, truth):
    assert "Training" not in output(capsys, *LABEL, *NAMES, keys="q").err
    said = output(capsys, *PREDICT).err
    assert ALONE in said
    assert "Training on the classes' names" in said
    rows = predictions(capsys, *PREDICT, "--answers")
    assert [(row["predicted"], row["answer"]) for row in rows] == [(name, "") for name in truth.values()]
    assert "Training" not in output(capsys, *PREDICT, "--classes", "Bug").err
    assert "The classes' names have changed." in output(capsys, *PREDICT, "--classes", "?").err
    run("rename", "bug", "defect", "--out", "job")
    assert "only the 3 classes' names" in output(capsys, *PREDICT).err
    assert Classifier.load("job").classes == ["?", "billing", "defect"]


def test_a_first_sheet_waits_for_a_model_only_if_it_has_suggestions(capsys, truth):
    assert "Training" not in output(capsys, *SHEET, *NAMES).err
    Path("job/batch-1.csv").unlink()
    assert ALONE in output(capsys, *SHEET, "--suggest").out
    rows = sheet("batch-1")
    assert [guess for *_, guess in rows] == [truth[text] for _, _, text, _ in rows]


@pytest.mark.parametrize("flags", [["--classes", "billing"], [*NAMES, "--find", "bug"]], ids=["one", "find"])
def test_one_name_or_a_screening_gives_no_model(capsys, truth, flags):
    run(*LABEL, *flags, keys="q")
    assert "has no model yet" in refusal(capsys, *PREDICT)


def test_a_name_is_no_answer_and_its_model_no_round(truth):
    with opened(query=2) as session:
        assert session.learning.train().labels == 0
        status = session.status()
        assert (status.labelled, status.taught, status.left, log().answers) == (0, 0, 40, {})
        assert session.results.report().sizes is None
        for item in session.texts.search("ticket", 10):
            session.answers.give(item.id, truth[item.text])
        assert session.learning.train() == (10, None)
        assert session.status().changes == []


def test_a_model_keeps_no_trace_of_earlier_names_or_answers(truth):
    with opened(["crash", "billing"]) as session:
        session.answers.give(session.answers.next_batch()[0].id, "typed")
        session.learning.train()
        undo(session)
        session.answers.rename(["crash"], "bug")
        changed = session.learning.model().predict(list(truth))
    with opened(out="fresh") as session:
        assert session.learning.model().predict(list(truth)).equal(changed)


@pytest.mark.slow
def test_the_page_shows_a_text_at_once_and_then_guesses_by_the_names(serve, truth, monkeypatch):
    gate, train = threading.Event(), Rounds.train
    monkeypatch.setattr(Rounds, "train", lambda *args: gate.wait(60) and train(*args))
    page, session = serve(**ABLE)
    session.learning.train_in_background()
    first = shown(page)
    expect(page.locator("#basis")).to_be_hidden()
    gate.set()
    expect(page.locator("#basis")).to_have_text(ALONE)
    expect(page.locator("#choices button", has_text="likeliest")).to_have_attribute("value", truth[first])
    visit(page, "Progress")
    assert "bug" in Path(download(page, ALONE, "CSV")).read_text().splitlines()[2].split(",")
    visit(page, "Label")
    press(page, "1")
    expect(page.locator("#basis")).to_contain_text("and 1 label of one class")
    press(page, "2")
    expect(page.locator("#basis")).to_be_hidden()
    wait(session)
    assert session.learning.trainer.is_current()
