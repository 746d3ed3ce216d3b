"""The core, driven as a front end drives it."""

import csv
import os
import threading
from pathlib import Path

import pytest

import dal
from dal import learn
from dal_label.session import Session
from dal_label.store.answers import text_id
from dal_label.store.settings import Options
from dal_text.rounds import Rounds
from using import ABLE, SMALL, log, tickets, undo, wait, write_rows, write_tickets


def opened(classes=("billing", "bug"), **settings):
    return Session.open(Path("job"), Path("tickets.csv"), Options({}, classes, SMALL | settings))


def answer_batch(session, truth):
    batch = session.answers.next_batch()
    for item in batch:
        session.answers.give(item.id, truth[item.text])
    return [item.text for item in batch]


@pytest.fixture
def gate(monkeypatch):
    """A training waits while this is cleared."""
    gate, train = threading.Event(), Rounds.train
    gate.set()
    monkeypatch.setattr(Rounds, "train", lambda *args: gate.wait(60) and train(*args))
    return gate


@pytest.mark.parametrize("settings", [{}, dict(loop="continuous"), dict(find="bug")], ids=str)
def test_a_session_asks_and_learns_as_the_loop_does(settings):
    truth = write_tickets(tickets(60))
    texts = sorted(truth, key=text_id)
    expected = []

    def oracle(rows):
        expected.append([texts[row] for row in rows])
        return {row: truth[texts[row]] for row in rows}

    *_, model = learn(texts, oracle, **SMALL | settings | dict(init=5, rounds=2), classes=["billing", "bug"])
    with opened(**settings) as session:
        session.learning.train()
        for batch in expected:
            session.learning.choose()
            assert answer_batch(session, truth) == batch
            session.learning.train()
        assert session.learning.model().predict(texts).equal(model.predict(texts))


def test_a_session_prints_nothing_and_keeps_its_notices(capsys):
    write_tickets(tickets(30) | {"": "bug"}, labelled=10)
    with opened() as session:
        session.learning.train()
        session.sheets.write_batch()
        session.results.report()
        session.results.export(Path("all.csv"))
    assert capsys.readouterr() == ("", "")
    remarks = " ".join(notice.text for notice in session.notices if notice.kind == "remark")
    assert "No text under 'text' in 1 filled row" in remarks
    assert "Read tickets.csv: 30 texts" in remarks


def test_a_current_model_chooses_without_a_new_training(monkeypatch):
    write_tickets(tickets(60), labelled=10)
    with opened(precision="float32") as session:
        assert session.learning.train().labels == 10
        session.learning.choose()
        batch = session.answers.next_batch()
    monkeypatch.delattr(Rounds, "train")
    with opened(precision="float32") as session:
        assert session.answers.next_batch() != batch
        assert session.learning.train() is None
        session.learning.choose()
        assert session.answers.next_batch() == batch


def test_answers_go_on_during_a_training_and_reach_the_next(gate):
    truth = write_tickets(tickets(60), labelled=10)
    with opened() as session:
        session.learning.train_in_background()
        wait(session)
        gate.clear()
        asked = [text for _ in range(4) for text in answer_batch(session, truth)]
        session.answers.rename(["bug"], "defect")
        assert len(set(asked)) == 20
        assert session.status().training
        assert sorted(session.learning.likeliest(session.answers.next_batch()[0])) == ["billing", "defect"]
        gate.set()
        wait(session)
        assert session.status().labels["defect"] == 5 + sum(truth[text] == "bug" for text in asked)
        assert session.learning.train() is None
        assert session.learning.model().classes == ["billing", "defect"]


def test_the_first_model_comes_with_the_second_class_and_follows_a_renamed_find():
    truth = write_tickets(tickets(60))
    with opened(find="bug") as session:
        session.learning.train_in_background()
        wait(session)
        for text in list(truth)[:2]:
            session.answers.give(text_id(text), truth[text])
        wait(session)
        assert Path("job/model.pt").exists()
        session.answers.rename(["bug"], "defect")
        wait(session)
        assert session.status().screening[:4] == ("defect", [False, True], 0, 58)
        assert session.status().failure == ""
    assert log().settings["find"] == "defect"


def test_a_failed_training_is_reported_and_answers_go_on():
    truth = write_tickets(tickets(30), labelled=10)
    with opened(vectors="absent.txt") as session:
        session.learning.train_in_background()
        wait(session)
        assert "absent.txt" in session.status().failure
        assert len(answer_batch(session, truth)) == 5
    assert len(log().answers) == 5
    assert log().settings == {}


def test_texts_are_searched_corrected_and_undone():
    write_tickets(tickets(30), labelled=2)
    with opened() as session:
        (hit,) = session.texts.search("TICKET 17")
        assert session.answers.give(hit.id, " New ").label == "New"
        skipped = session.answers.give(session.answers.next_batch()[0].id, None)
        session.answers.give(hit.id, "bug")
        assert [(item.id, item.label) for item in session.texts.answered()] == [
            (hit.id, "bug"),
            (skipped.id, None),
        ]
        assert session.answers.classes() == ["billing", "bug"]
        assert undo(session).label == "New"
        assert undo(session) == skipped._replace(votes={})
        assert undo(session) == hit
        assert session.answers.next_batch()[0] == hit
        for id_, label, cause in [
            ("t0", "bug", "no text has the id"),
            (hit.id, " ", "blank"),
        ]:
            with pytest.raises(dal.UserError, match=cause):
                session.answers.give(id_, label)
    with pytest.raises(dal.UserError, match="nothing was saved"):
        session.answers.give(hit.id, "bug")
    assert log().answers == {}


def test_an_answer_that_cannot_be_saved_changes_nothing(monkeypatch):
    write_tickets(tickets(30))

    def full_disk(descriptor):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - 9)
        raise OSError(28, "No space left on device")

    with opened() as session:
        first, second, *_ = session.answers.next_batch()
        with monkeypatch.context() as patch, pytest.raises(dal.UserError, match="not saved"):
            patch.setattr(os, "fsync", full_disk)
            session.answers.give(first.id, "bug")
        assert session.answers.next_batch()[0] == first
        session.answers.give(second.id, "bug")
    assert log().answers == {second.text: "bug"}


def test_an_audit_hides_the_guesses_and_gives_a_report_and_an_export():
    truth = write_tickets(tickets(40), labelled=20)
    with opened(**ABLE) as session:
        session.learning.train()
        session.audit.draw(6)
        for item in session.audit.batch():
            assert session.learning.likeliest(item) == []
            session.answers.give(item.id, truth[item.text])
        report = session.results.report()
        session.results.export(Path("all.csv"))
    assert (report.scores.right.total(), report.scores.labelled.total()) == (6, 6)
    rows = list(csv.DictReader(Path("all.csv").read_text("utf-8-sig").splitlines()))
    assert [row["predicted"] for row in rows] == list(truth.values())
    assert sum(bool(row["answer"]) for row in rows) == 26


def test_a_failed_opening_lets_go_of_the_folder():
    write_tickets(tickets(30), labelled=10)
    with pytest.raises(dal.UserError, match="unknown class"):
        opened(find="bgu")
    opened().close()


def test_a_hint_about_the_file_is_given_once():
    write_rows("tickets.csv", [("text", "team"), *tickets(30).items()])
    for expected in (1, 0):
        with opened() as session:
            assert sum("values under 'team'" in notice.text for notice in session.notices) == expected


@pytest.mark.parametrize("late", ["billing", None])
def test_an_answer_does_not_replace_a_label_that_the_person_has_not_seen(late):
    write_tickets(tickets(10))
    with opened() as session:
        item = session.answers.next_batch()[0]
        session.answers.give(item.id, "bug", item.votes)
        session.answers.give(item.id, "Bug", item.votes)
        with pytest.raises(dal.UserError, match="labelled 'bug' since it was shown"):
            session.answers.give(item.id, late, item.votes)
        assert log().answers == {item.text: "bug"}
        session.answers.give(item.id, late, session.texts.item(item.id).votes)
        assert log().answers == {item.text: late or "bug"}  # a skip erases no label
