"""Texts that the person picked never stand for the audit's random sample."""

from pathlib import Path

import pytest

from dal_label import report
from dal_label.session import Session
from dal_label.store.answers import text_id
from dal_label.store.settings import Options
from dal_label.ui import lines
from dal_label.ui.web import server
from using import SMALL, fill, tickets, write_tickets

TRUTH = tickets(60)


def opened():
    return Session.open(Path("job"), Path("tickets.csv"), Options(settings=SMALL))


@pytest.fixture
def drawn():
    """The texts of an audit of 20, in its order."""
    write_tickets(TRUTH, labelled=10)
    with opened() as session:
        session.audit.draw(20)
        return [item.text for item in session.audit.batch()]


def sample(session):
    return [text for text, _ in report.audit_sample(session._state.job).truth]


def label(session, texts, offered):
    for text in texts:
        session.answers.give(text_id(text), TRUTH[text], offered=offered)


def of_the_first_ones_class(drawn):
    return [text for text in drawn if TRUTH[text] == TRUTH[drawn[0]]]


def test_hits_of_a_search_count_only_once_the_audit_has_passed_their_place(drawn):
    picked = of_the_first_ones_class(drawn)
    with opened() as session:
        label(session, picked, offered=False)
        found = session.results.report(doubts=0)
        assert (found.scores, found.sizes.audited) == (None, 0)
        assert {one.interval for one in found.sizes.classes} == {None}
        shown = " ".join(lines.flat(lines.of_report(found, session.status())))
        assert f"Left out: {len(picked)} labels of the audit that came out of its random order" in shown
    with opened() as session:
        *others, last = [text for text in drawn if text not in picked]
        for text in others:
            label(session, [text], offered=True)
            assert sample(session) == drawn[: drawn.index(text) + 1]
        label(session, [last], offered=True)
        assert sample(session) == drawn


def test_the_page_tells_an_answer_under_audit_from_one_under_search(drawn):
    with opened() as session:
        client = server.application(session, "token").test_client()
        for text, path in zip(drawn, ["answer", "answer/audit", "answer"], strict=False):
            client.post(f"/token/api/{path}", json=dict(id=text_id(text), label=TRUTH[text], seen={}))
        assert (session.status().audit_labelled, sample(session)) == (3, drawn[:2])


def test_a_picked_text_that_is_undone_is_asked_in_its_turn(drawn):
    with opened() as session:
        label(session, drawn[:1], offered=False)
        last = session.texts.last_answer(audit=True)
        session.answers.undo(last.id, last.votes)
        label(session, drawn[:1], offered=True)
        label(session, drawn[:1], offered=False)  # a second look
        assert sample(session) == drawn[:1]


@pytest.mark.parametrize("place", ["batch-1", "the file"])
def test_labels_from_a_batch_sheet_or_the_file_are_no_random_sample_either(drawn, place):
    picked = of_the_first_ones_class(drawn)
    if place == "the file":
        write_tickets(
            {text: name * (text not in drawn or text in picked) for text, name in TRUTH.items()}, 60
        )
    else:
        fill(place, [(text_id(text), TRUTH[text], text) for text in picked])
    with opened() as session:
        assert session.status().audit_labelled == len(picked)
        assert sample(session) == []


@pytest.mark.parametrize("blank, counted", [({3, 11}, 18), (set(range(3, 20, 2)), 3)])
def test_a_few_blank_rows_of_its_sheet_are_skips_but_rows_that_were_picked_are_no_sample(
    drawn, blank, counted
):
    rows = [(text_id(text), TRUTH[text] * (at not in blank), text) for at, text in enumerate(drawn)]
    fill("audit-1", sorted(rows))
    with opened() as session:
        assert sample(session) == [text for _, name, text in rows if name][:counted]
