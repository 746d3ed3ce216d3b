"""An action changes only what it names, any label can be corrected, and all counts tell one story."""

import csv
import json
import random
from pathlib import Path

import pytest

import dal
from dal_label.session import Session
from dal_label.store.answers import text_id
from dal_label.store.settings import Options
from dal_label.ui import lines
from dal_text.files.source import Several
from using import (
    ABLE,
    LABEL,
    SMALL,
    answer,
    log,
    output,
    tickets,
    typing,
    undo,
    write_rows,
    write_tickets,
)

PAPER = "TY  - JOUR\nTI  - {}\nAB  - {}\nDO  - {}\nPY  - 2020\nAU  - Okafor, N.\nER  - \n"
TITLE = "How bees sleep through a long winter"


def opened(file="tickets.csv", classes=("billing", "bug"), **settings):
    files = Path(file) if isinstance(file, str) else file
    return Session.open(Path("job"), files, Options({}, classes, SMALL | settings))


def downloaded(session, column="final_label"):
    session.results.export(Path("all.jsonl"), predictions=False)
    return [json.loads(line)[column] for line in Path("all.jsonl").read_text().splitlines()]


def test_an_undo_takes_back_the_answer_that_it_names():
    write_tickets(tickets(10))
    with opened() as session:
        x, y = (session.answers.give(item.id, "bug") for item in session.answers.next_batch()[:2])
        assert session.answers.undo(x.id, x.votes).votes == {}
        session.answers.give(y.id, "billing")
        with pytest.raises(dal.UserError, match="nothing was undone"):
            session.answers.undo(y.id, y.votes)
    assert log().answers == {y.text: "billing"}


def test_a_skip_erases_no_label_and_a_second_click_is_no_second_answer():
    given, other = write_tickets(tickets(2), labelled=1)
    with opened() as session:
        session.answers.give(text_id(other), "bug", {})
        version = session.status().version
        session.answers.give(text_id(other), "bug", {})
        for item in session.texts.search("ticket"):
            assert session.answers.give(item.id, None, item.votes) == item
        assert session.status().version == version
        with pytest.raises(dal.UserError, match="no answer to take back"):
            session.answers.undo(text_id(given), {"your file": "billing"})
        assert downloaded(session) == ["billing", "bug"]


def test_a_key_keeps_its_class_through_undo_merge_rename_and_restart():
    write_tickets(tickets(10))
    with opened(classes=["a", "b"]) as session:
        for item, name in zip(session.answers.next_batch(), ["typo", "c", "d"], strict=False):
            last = session.answers.give(item.id, name)
        session.answers.give(session.texts.answered()[-1].id, "d")
        session.answers.rename(["a"], "c")
        session.answers.rename(["b"], "a")
        assert session.answers.keys() == dict(c="4", a="2", d="5")
        session.answers.give(last.id, "e")
    with opened(classes=["b", "3"]) as session:
        assert session.answers.keys() == {"c": "4", "a": "2", "d": "5", "e": "6", "3": "a"}


def test_the_key_of_a_mistyped_class_is_free_again_after_the_undo():
    write_tickets(tickets(10))
    with opened() as session:
        first, second, *_ = session.answers.next_batch()
        session.answers.give(first.id, "tpyo")
        session.answers.give(second.id, "tpyo")
        undo(session)
        assert session.answers.keys()["tpyo"] == "3"
        undo(session)
        session.answers.give(first.id, "typo")
        assert session.answers.keys() == dict(billing="1", bug="2", typo="3")
        session.answers.give(first.id, "bug")
        session.answers.give(second.id, "typo")
        undo(session)
        undo(session)  # the first text is a typo again
    with opened() as session:
        assert session.answers.keys() == dict(billing="1", bug="2", typo="3")


def test_a_digit_saves_the_class_of_that_name():
    write_tickets(tickets(10))
    assert list(typing("1023q", "--classes", "other", "0", "1", "2").values()) == ["1", "0", "2", "other"]


def test_a_former_name_is_free_for_another_class():
    write_tickets(tickets(4), labelled=4)
    with opened() as session:
        session.answers.rename(["bug"], "defect")
        assert not session.answers.rename(["billing"], "bug").merged
        assert downloaded(session) == ["bug", "defect"] * 2


def test_a_correction_of_the_files_label_holds_until_that_cell_changes():
    first, *_ = truth = write_tickets(tickets(4), labelled=4)
    with opened() as session:
        assert not session.answers.give(text_id(first), "bug", {"your file": "billing"}).in_file
        assert undo(session)[2:5] == ("billing", {"your file": "billing"}, True)
        session.answers.give(text_id(first), "bug")
    for cell, label in [("billing", "bug"), ("", "bug"), ("other", "other")]:
        write_tickets(truth | {first: cell} | tickets(2, start=9), labelled=6)
        with opened() as session:
            assert session.texts.item(text_id(first)).label == downloaded(session)[0] == label


def test_review_corrects_or_keeps_the_files_labels_and_comes_to_an_end():
    truth = tickets(40)
    wrong = {text: "bug" for text in list(truth)[:6:2]}
    write_tickets(truth | wrong, labelled=40)
    with opened() as session:
        kept, *corrected = doubts = session.results.doubts()
        assert {doubt.text for doubt in doubts[:3]} == set(wrong)
        session.answers.give(kept.id, kept.label)
        for doubt in corrected:
            session.answers.give(doubt.id, truth[doubt.text])
    with opened() as session:
        assert session.results.doubts() == []
        assert session.status().labels == dict(billing=19, bug=21)
        session.answers.undo(kept.id, session.texts.item(kept.id).votes)
        assert [doubt.id for doubt in session.results.doubts()] == [kept.id]


def test_a_rare_class_is_judged_against_its_own_rate():
    """Its wording is too faint a sign to make it the likelier class of any text."""
    draw = random.Random(0)
    words, signs = [f"word{n}" for n in range(300)], [f"sign{n}" for n in range(8)]
    truth = {" ".join(draw.sample(words, 30)): "exclude" for _ in range(400)}
    wrong = dict.fromkeys(list(truth)[:1], "include")
    truth |= {" ".join(draw.sample(words, 28) + draw.sample(signs, 2)): "include" for _ in range(20)}
    write_tickets(truth | wrong, labelled=420)
    with opened(classes=[], find="include") as session:
        doubted = {doubt.text for doubt in session.results.doubts(100)}
    assert set(wrong) <= doubted
    assert len(doubted) <= 5


def test_a_review_sheet_corrects_the_files_labels_and_the_model_follows(capsys):
    truth = tickets(40)
    write_tickets(truth | {next(iter(truth)): "bug"}, labelled=40)
    typing("")
    assert "bug (in your file), perhaps billing" in output(capsys, "report", "--out", "job", "--sheet").out
    answer("review-1", truth)
    shown = output(capsys, "predict", "tickets.csv", "--out", "job", "--answers")
    assert "The answers have changed" in shown.err
    assert [row["answer"] for row in csv.DictReader(shown.out.splitlines())] == list(truth.values())


def test_an_undo_of_a_review_sheets_correction_restores_the_label_that_it_replaced():
    text, *_ = write_tickets(tickets(10))
    with opened() as session:
        item = session.answers.give(text_id(text), "bug")
        session.sheets.write_review([item])
    answer("review-1", {text: "billing"})
    with opened() as session:
        assert session.texts.item(item.id).label == "billing"
        assert undo(session).label == "bug"
    assert log().answers == {text: "bug"}


@pytest.mark.parametrize("name", ["?", "TODO", "n/a"])
def test_a_typed_placeholder_is_a_class_only_if_it_was_declared(name):
    text, *_ = write_tickets(tickets(10))
    with opened() as session, pytest.raises(dal.UserError, match="may mean unlabelled"):
        session.answers.give(text_id(text), name)
    with opened(classes=[name]) as session:
        assert session.answers.give(text_id(text), name).label == name


def test_copies_that_disagree_are_a_disagreement_that_is_settled_for_both():
    write_rows("tickets.csv", [("text", "label"), ("wet", "bug"), ("dear", "billing"), ("wet", "billing")])
    with opened() as session:
        (item,) = session.texts.disputes()
        assert item.votes == {"tickets.csv, line 2": "bug", "tickets.csv, line 4": "billing"}
        assert downloaded(session, "answer") == ["", "billing", ""]
        session.answers.give(item.id, "bug", item.votes)
        assert (session.texts.disputes(), downloaded(session)) == ([], ["bug", "billing", "bug"])
        undo(session)
        assert session.texts.disputes() == [item]


def test_a_papers_answer_outlasts_a_corrected_abstract_and_its_namesake_has_its_own():
    Path("a.ris").write_text(
        PAPER.format(TITLE, "Tehy doze.", "10.1000/a") + PAPER.format("Editorial", "", "10.1000/b")
    )
    with opened("a.ris") as session:
        for item in session.answers.next_batch():
            session.answers.give(item.id, "bug")
    records = [
        ("Editorial", "", "10.1000/c"),
        (TITLE, "They doze.", "10.1000/a"),
        ("Editorial", "", "10.1000/b"),
    ]
    Path("a.ris").write_text("".join(PAPER.format(*record) for record in records))
    with opened("a.ris") as session:
        assert downloaded(session) == ["", "bug", "bug"]
        assert session.texts.search("doze")[0].text == f"{TITLE} They doze."
        assert [item.text for item in session.answers.next_batch()] == ["Editorial"]


def test_a_new_copys_label_overrules_no_answer_and_the_merge_is_listed():
    Path("a.ris").write_text(PAPER.format(TITLE, "They doze.", "10.1000/a"))
    Path("b.ris").write_text(Path("a.ris").read_text().replace("ER  -", "KW  - dal_label: billing\nER  -"))
    with opened("a.ris") as session:
        session.answers.give(session.answers.next_batch()[0].id, "bug")
    with opened(Several([Path("a.ris"), Path("b.ris")])) as session:
        assert sorted(session.texts.disputes()[0].votes.values()) == ["billing", "bug"]
        listed = list(csv.reader(Path("job/merged-records.csv").read_text("utf-8-sig").splitlines()))
        assert [row[:3] for row in listed[1:]] == [["1", f"{name}.ris, line 1", TITLE] for name in "ab"]


def test_the_download_is_of_the_file_as_it_was_read_and_a_change_is_said():
    truth = write_tickets(tickets(4), labelled=2)
    with opened() as session:
        assert not session.status().file_changed
        write_tickets(dict(list(truth.items())[1:]))
        assert session.status().file_changed
        Path("tickets.csv").unlink()
        assert downloaded(session) == ["billing", "bug", "", ""]


def test_all_counts_agree_and_the_end_leads_to_what_is_open():
    truth = write_tickets(tickets(30), labelled=16)
    with opened(**ABLE) as session:
        session.audit.draw(6)
        for item in session.audit.batch()[:4]:
            session.answers.give(item.id, truth[item.text])
        skipped = session.answers.give(session.answers.next_batch()[0].id, None)
        while batch := session.answers.next_batch():
            session.answers.give(batch[0].id, truth[batch[0].text])
        status = session.status()
        assert (status.labelled, status.taught, status.skipped, status.audit_left, status.left) == (
            27,
            23,
            1,
            2,
            0,
        )
        assert {one.name: one.labelled for one in session.results.report().sizes.classes} == status.labels
        assert "(still without a label: 2 in the audit, 1 skipped)" in lines.advice(status)
        assert session.texts.put_aside() == [skipped]


def test_a_restart_never_says_that_nothing_is_labelled(capsys):
    write_tickets(tickets(10))
    typing("12q", "--classes", "x", "y")
    shown = output(capsys, *LABEL, keys="q")
    assert "2 labelled" in shown.out
    assert "0 labelled" not in shown.out + shown.err


def test_the_terminal_offers_the_skipped_texts_at_the_end(capsys):
    write_tickets(tickets(2))
    assert "Asked before: skipped" in output(capsys, *LABEL, "--classes", "x", "y", keys="s11").out
    assert list(log().answers.values()) == ["x", "x"]


@pytest.mark.parametrize("words, first", [
    ("T-17", 1), ("10.1000/B", 1), ("https://doi.org/10.1000/b", 1), ("muller", 1),
    ("bees sleep", 2), ('"Bees sleep"', 2), ("“Bees sleep.”", 2), ("sleep bees winter", 0), ("the bee", 1),
])  # fmt: skip
def test_search_finds_any_cell_and_the_best_comes_first(words, first):
    rows = [
        ("T-170", "Why bees sleep", "In the winter.", "10.1000/b2", "Schmuller"),
        ("T-17", "The bee and its sleep", "", "10.1000/b", "Müller, A."),
        ("T-3", "Bees sleep", "They do.", "10.1000/c", "Li"),
    ]
    write_rows("tickets.csv", [("id", "title", "abstract", "doi", "authors"), *rows])
    with opened() as session:
        hit = session.texts.search(words)[0]
        assert hit.text.startswith(rows[first][1])
        assert session.texts.search(hit.id) == [hit]
