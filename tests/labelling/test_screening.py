"""A screening never says that it may stop on answers that the test does not cover, and its counts add up."""

import csv
import itertools
import os
import random
import re
from pathlib import Path

import pytest
from scipy.stats import binomtest

import dal
from dal_label.session import Session
from dal_label.status import Screening
from dal_label.stopping import LEVEL, RECALL, Stopping
from dal_label.store.settings import Options
from dal_label.ui import lines
from using import SMALL, fill, output, predictions, refusal, run, sheet, undo, write_rows

FIND = "texts.csv --out job --classes include exclude --find include".split()


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def opened(texts, out="job", labels=None, **settings):
    """Nothing here trains, so the order is random: the least that the test assumes."""
    write_rows("texts.csv", [("text", "label"), *((text, (labels or {}).get(text, "")) for text in texts)])
    options = Options({}, ["include", "exclude"], SMALL | dict(find="include", query=20) | settings)
    return Session.open(Path(out), Path("texts.csv"), options)


def papers(count, start=0):
    return [f"paper {n}" for n in range(start, start + count)]


def screen(session, count, label="exclude"):
    """Give the next texts one label, and return them."""
    items = []
    while len(items) < count:
        for item in session.answers.next_batch()[: count - len(items)]:
            items.append(session.answers.give(item.id, label, item.votes, offered=True))
    return items


def screen_until_it_may_stop(session):
    """Sixty finds, and then misses."""
    screen(session, 60, "include")
    screen(session, session.status().screening.stopping.more)


def unread(session):
    return [item for item in session.texts.search("paper", 10**6) if not item.votes]


def may_stop(session):
    return session.status().screening.may_stop


def test_no_run_speaks_for_papers_that_came_after_it():
    with opened(papers(300)) as session:
        screen_until_it_may_stop(session)
        assert may_stop(session)
    with opened(papers(335)) as session:
        assert "Yes: it takes 35 more texts without a find" in lines.advice(session.status())
        new = screen(session, 34)
        assert not may_stop(session)
        assert {item.text for item in new + screen(session, 1)} == set(papers(35, start=300))
        assert may_stop(session)


@pytest.mark.parametrize("exports", [[10], [4, 6]])
def test_papers_that_come_shortly_before_the_stop_are_offered_first(exports):
    with opened(papers(600)) as session:
        screen(session, 60, "include")
        screen(session, session.status().screening.stopping.more - 2 - len(exports))
    for added in itertools.accumulate(exports):
        with opened(papers(600 + added)) as session:
            if added < 10:  # so that the two exports arrive at different moments of the run
                old = next(item for item in unread(session) if item.text in papers(600))
                session._state.job.add(*session._state.job.offer([old.text]))
                session.answers.give(old.id, "exclude")
    with opened(papers(610)) as session:
        assert session.status().screening.stopping.more == 13
        assert {item.text for item in screen(session, 10)} == set(papers(10, start=600))
        screen(session, 2)
        assert not may_stop(session)
        screen(session, 1)
        assert may_stop(session)


def test_reading_many_new_papers_says_nothing_about_the_old():
    with opened(papers(100)) as session:
        screen(session, 10, "include")
        before = session.status().screening.stopping
    with opened(papers(1100)) as session:
        for item in unread(session):
            if item.text not in papers(100):
                session.answers.give(item.id, "exclude", offered=True)
        assert session.status().screening.stopping.more >= before.more


def test_a_wrong_file_that_is_put_right_at_once_keeps_the_run():
    with opened(papers(300)) as session:
        screen_until_it_may_stop(session)
    opened(papers(5, start=900)).close()
    with opened(papers(300)) as session:
        assert may_stop(session)


def test_report_sees_the_papers_that_the_file_has_gained(capsys):
    with opened(papers(300)) as session:
        screen_until_it_may_stop(session)
        session.learning.trainer._remember_settings()
    write_rows("texts.csv", [["text"], *([text] for text in papers(335))])
    assert "Label more? Yes: it takes 35 more" in output(capsys, "report", "--out", "job", "--doubts", 0).out


@pytest.mark.parametrize("label", [None, "maybe", "vielleicht"])
def test_papers_put_aside_are_counted_listed_and_offered_again_before_any_stop(label):
    with opened(papers(300)) as session:
        aside = screen(session, 4, label)
        screen_until_it_may_stop(session)
        status = session.status()
        assert (status.screening.aside, status.screening.stopping.more, status.label_more) == (4, 0, True)
        assert "a decision on the 4 undecided texts" in lines.advice(status)
        assert session.texts.put_aside() == session.answers.next_batch() == aside
        session.results.export(Path("all.csv"), predictions=False)
        screen(session, 3)
        screen(session, 1, label)
        assert not may_stop(session)
        assert not session.answers.next_batch()[0].votes  # the reading can go on
        session.answers.give(aside[-1].id, "exclude")
        assert may_stop(session)
    finals = {
        row["text"]: row["final_label"] for row in csv.DictReader(open("all.csv", encoding="utf-8-sig"))
    }
    assert {finals[item.text] for item in aside} == {label or ""}


def test_no_model_decides_on_a_skipped_paper(capsys):
    with opened(papers(30)) as session:
        (skipped,) = screen(session, 1, None)
        screen(session, 2, "include")
        screen(session, 9)
        session.learning.train()
    rows = predictions(capsys, "predict", "texts.csv", "--out", "job", "--answers")
    assert [row["text"] for row in rows if not row["final_label"]] == [skipped.text]


def test_a_reason_to_exclude_counts_once_it_is_named_so():
    with opened(papers(3)) as session:
        screen(session, 3, "animals")
        assert "before the stop: 'animals'" in " ".join(lines.flat(lines.of_flow(session.status().screening)))
        session.answers.rename(["animals"], "exclude: animals")
        assert (session.status().screening.hits.count(False), may_stop(session)) == (3, True)


def test_the_person_is_told_which_classes_are_undecided_and_no_letters_decide_it():
    def told():
        return [text for _, text in session.notices if text.startswith("Counted as excluded")]

    with opened(papers(9)) as session:
        assert told() == []
        for name in ("wrong population", "maybe exclude", "exclude: animals"):
            screen(session, 1, name)
        assert (len(told()), session.status().screening.aside) == (3, 2)
    with opened(papers(9)) as session:
        (line,) = told()
        assert line.startswith("Counted as excluded: 'exclude' and 'exclude: animals'. Undecided")
        assert "before the stop: 'wrong population' and 'maybe exclude'." in line
        session.answers.rename(["exclude"], "no")
        assert "'maybe exclude' and 'exclude: animals'" in told()[-1]
        session.answers.rename(["maybe exclude"], "maybe: exclude")
        assert session.answers.undecided_classes() == ["maybe: exclude"]


def test_a_screening_without_a_find_claims_no_share_of_the_finds():
    with opened(papers(100)) as session:
        assert "96 more texts without a find to say that none of the texts is" in lines.advice(
            session.status()
        )
        screen(session, 96)
        advice = lines.advice(session.status())
    assert advice == "Label more? No: none of the texts is wanted, at 95% confidence."


@pytest.mark.parametrize("p, aside, figure", [
    (0.04996, 0, "p = 0.04996."), (0.0496, 0, "p = 0.0496."), (0.0504, 0, "p = 0.050."), (0, 0, "p < 0.001."),
    (0.03, 2, "p = 0.030, if no undecided text is wanted."),
])  # fmt: skip
def test_the_figure_of_the_test_agrees_with_the_verdict(p, aside, figure):
    assert figure in lines.of_test(Screening("include", [], aside, 5, Stopping(p, 0), [], "", None))


@pytest.mark.parametrize("way", ["search", "labels in the file", "deleted rows", "search, undo and again"])
def test_papers_that_leave_the_pool_in_another_way_bring_the_stop_no_nearer(way):
    """Were the last 100 drawn from just 102, two unread finds would be most unlikely."""
    texts, labels = papers(500), {}
    with opened(texts) as session:
        screen(session, 10, "include")
        screen(session, 100)
        others = unread(session)[2:]
        for item in others if way.startswith("search") else []:
            session.answers.give(item.id, "exclude")
            if "undo" in way:
                session.answers.undo(item.id, session.texts.item(item.id).votes)
                session.answers.give(item.id, "exclude", offered=True)
    if way == "labels in the file":
        labels = {item.text: "exclude" for item in others}
    if way == "deleted rows":
        texts = sorted(set(texts) - {item.text for item in others})
    with opened(texts, labels=labels) as session:
        screening = session.status().screening
        assert (screening.unread, screening.stopping.more) == (2, 2)
        assert screening.stopping.p == pytest.approx(390 / 490)


def test_answers_that_were_chosen_for_another_purpose_make_no_run():
    for settings in (dict(find=""), dict(find="exclude")):
        with opened(papers(200), **settings) as session:
            screen(session, 98)
    with opened(papers(200)) as session:
        assert session.status().screening.stopping == (1, 4)


def test_the_advice_follows_every_answer():
    with opened(papers(300)) as session:
        screen_until_it_may_stop(session)
        screen(session, 1, "include")
        assert lines.advice(session.status()).startswith("Label more? Yes")
        undo(session)
        assert lines.advice(session.status()).startswith("Label more? No")


def test_blank_rows_and_maybes_of_a_sheet_return_on_a_review_sheet(capsys):
    write_rows("texts.csv", [["text"], *([text] for text in papers(10))])
    run(*FIND, "--sheet", "--vectors", "none")
    blank, maybe, *others = sheet("batch-1")
    fill(
        "batch-1",
        [blank, [maybe[0], "maybe", maybe[2]], *([id_, "exclude", text] for id_, _, text in others)],
    )
    assert "a decision on the 2 undecided texts" in output(capsys, *FIND, "--sheet", "--classes", "maybe").out
    assert "review-1.csv has no answers yet" in output(capsys, *FIND, "--sheet").out
    assert sorted(sheet("review-1")) == sorted([blank, maybe])
    fill("review-1", [[id_, "exclude", text] for id_, _, text in sheet("review-1")])
    assert "No: every text has been read" in output(capsys, *FIND, "--sheet").out


def test_the_blank_end_of_the_last_sheet_is_offered_again_and_no_word_vectors_are_needed():
    write_rows("texts.csv", [["text"], *([text] for text in papers(4))])
    run(*FIND, "--sheet")
    first, second, *blank = sheet("batch-1")
    fill("batch-1", [[first[0], "include", first[2]], [second[0], "exclude", second[2]], *blank])
    run(*FIND, "--sheet")
    assert sorted(sheet("batch-2")) == sorted(blank)


def prisma(report):
    rows = re.findall(r"^( *\S.*?)  +([\d,]+)$", report, re.MULTILINE)
    return {name: int(count) for name, count in rows}


@pytest.mark.parametrize("keys, counts", [("2" * 60, (60, 0, 0)), ("22s2q", (3, 1, 56))])
def test_the_counts_add_up_and_they_and_the_downloads_need_no_model(capsys, keys, counts):
    write_rows("texts.csv", [("text", "id"), *((text, 1) for text in papers(60) + papers(2)), ("", 1)])
    run(*FIND, "--vectors", "none", keys=keys)
    found = prisma(output(capsys, "report", "--out", "job").out)
    boxes = {name: count for name, count in found.items() if not name.startswith(" ")}
    assert boxes.pop("Records identified") == sum(boxes.values()) == 63
    assert found["Records screened"] == found["  Records excluded"] + found["  Reports sought for retrieval"]
    waiting = (found.get(f"Not in the diagram yet: {name}", 0) for name in ("undecided", "unread"))
    assert (found["  Records excluded"], *waiting) == counts
    rows = predictions(capsys, "predict", "texts.csv", "--out", "job", "--answers")
    assert len({row["text"] for row in rows if row["final_label"] == "exclude"}) == counts[0]
    assert predictions(capsys, "predict", "texts.csv", "--out", "job", "--included") == []
    assert "has no model yet" in refusal(capsys, "predict", "texts.csv", "--out", "job")
    assert not Path("job/model.pt").exists()


def test_a_screening_has_no_audit_and_asks_about_the_texts_of_an_earlier_one(capsys):
    with opened(papers(40), find="") as session:
        session.audit.draw(38)
        session.answers.give(session.audit.batch()[0].id, "include")
    with opened(papers(40)) as session:
        with pytest.raises(dal.UserError, match="no audit"):
            session.audit.draw()
        screen(session, 39)
        status = session.status()
        assert (status.audit_size, status.labelled, status.screening.hits.count(True)) == (0, 40, 1)
        assert len(status.screening.hits) == 40
        session.learning.trainer._remember_settings()
    assert "no audit" in refusal(capsys, "audit", "texts.csv", "--out", "job")


class Reviewer:
    """Screens with every habit that once led to a false stop."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.seed, self.out = seed, f"job{seed}"
        self.wanted, self.easy, self.texts = set(), [], []
        self.add_papers(240, share=self.draw.choice([0.05, 0.2, 0.3]))

    def add_papers(self, count, share):
        """In place of a model's ranking, most wanted papers come first. The others are as if at random."""
        new = papers(count, start=len(self.texts))
        wanted = [text for text in new if self.draw.random() < share]
        self.texts += new
        self.wanted.update(wanted)
        self.easy += [text for text in wanted if self.draw.random() < 0.9]
        self.session = opened(self.texts, self.out, query=10, seed=self.seed)
        self.session.learning.trainer.chosen = dict.fromkeys(self.easy, [])

    def truth(self, item):
        return "include" if item.text in self.wanted else "exclude"

    def read_a_batch(self):
        """Wanted papers are the hard ones, and so are those that are put aside or mistaken."""
        for item in self.session.answers.next_batch():
            label = self.truth(item)
            if label == "include" and not item.votes:
                label = self.draw.choice([label, label, None, "maybe"])
            if self.draw.random() < 0.05:
                self.session.answers.give(item.id, "exclude", offered=True)
                if self.draw.random() < 0.5:
                    undo(self.session)
            self.session.answers.give(item.id, label, offered=True)

    def exclude_by_search(self):
        for item in unread(self.session):
            if item.text not in self.wanted:
                self.session.answers.give(item.id, "exclude")

    def add_a_file(self):
        self.session.close()
        self.add_papers(self.draw.choice([5, 20]), share=0.5)

    def screen(self):
        """Whether it stopped too early."""
        while not may_stop(self.session):
            self.draw.choices([self.read_a_batch, self.exclude_by_search, self.add_a_file], [40, 2, 1])[0]()
        return 100 * self.session.status().screening.hits.count(True) < RECALL * len(self.wanted)


def early_stops(screenings):
    """Each stops twice: a further export comes after the first stop."""
    stops = []
    for seed in range(screenings):
        reviewer = Reviewer(seed)
        stops.append(reviewer.screen())
        reviewer.add_a_file()
        stops.append(reviewer.screen())
        reviewer.session.close()
    return stops


@pytest.mark.slow
def test_early_stops_are_no_commoner_than_the_stated_level():
    stops = early_stops(40)
    assert binomtest(sum(stops), len(stops), LEVEL, alternative="greater").pvalue > 0.05
