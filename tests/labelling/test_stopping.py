"""When screening may stop, and what `report` and `predict` give a reviewer."""

import math
import random
from fractions import Fraction
from pathlib import Path

import pytest
from scipy.stats import hypergeom

from dal_label.session import Session
from dal_label.stopping import p_value, stopping
from dal_label.store.answers import text_id
from dal_label.store.settings import Options
from using import SHEET, SMALL, answer, fill, output, run, sheet, tickets, wait, write_rows, write_tickets

START = [True, False] * 20
FIND = [*SHEET, "--find", "rare", "--classes", "common"]


@pytest.mark.parametrize("hits, p", [
    (START + [False] * 200, 0.625260),
    (START + [False] * 800, 0.027575),
    (START + [False] * 300 + [True] + [False] * 500, 0.057935),
    ([True] * 100 + [False] * 400, 0.029010),
])  # fmt: skip
def test_p_is_that_of_the_authors_package(hits, p):
    assert p_value(hits, sum(hits), 1000 - len(hits)) == pytest.approx(p, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_p_is_the_least_over_all_runs_of_last_texts(seed):
    draw = random.Random(seed)
    hits = [draw.random() < 0.9 * math.exp(-at / 120) + 0.01 for at in range(draw.randrange(200, 700))]
    found, unread = sum(hits) + draw.randrange(5), draw.randrange(50, 400)
    fewest = math.floor(found / Fraction(95, 100)) + 1
    drawn = range(1, len(hits) + 1)
    finds = [sum(hits[-i:]) for i in drawn]
    wanted = [fewest - (found - k) for k in finds]
    least = hypergeom.cdf(finds, [unread + i for i in drawn], wanted, drawn).min()
    assert p_value(hits, found, unread) == pytest.approx(least)


def test_the_distance_is_the_number_of_misses_that_would_stop_it():
    more = stopping(tuple(START), 20, 960).more
    assert stopping(tuple(START + [False] * (more - 1)), 20, 960 - more + 1).p >= 0.05
    there = stopping(tuple(START + [False] * more), 20, 960 - more)
    assert there.p < 0.05
    assert there.more == 0


@pytest.mark.parametrize("hits, found, unread, p", [
    ([], 1, 50, 1),
    ([False] * 90, 0, 10, 0.1),  # one wanted text would be among the last tenth that often
    ([True] * 5, 5, 0, 0),
    ([True] * 40, 40, 2, 0),  # 40 of 42 is over 95%
    ([True] * 38, 38, 2, 0),  # and 38 of 40 is just that
    ([True] * 37, 37, 2, 1),
])  # fmt: skip
def test_the_ends_of_a_search(hits, found, unread, p):
    assert p_value(hits, found, unread) == pytest.approx(p)


def test_each_batch_says_how_far_off_the_stop_is_and_the_report_has_the_flow(capsys):
    truth = tickets(8, ["rare"]) | tickets(200, ["common"], start=8)
    write_tickets(truth, query=100, pool_sample=100)
    rows = [(text, "rare" if at == 0 else "") for at, text in enumerate(truth)]
    write_rows("tickets.csv", [("text", "label"), *rows, *rows[-3:], ("", "common")])
    shown = []
    for number in (1, 2, 3):
        shown.append(output(capsys, *FIND).out)
        if number < 3:
            answer(f"batch-{number}", truth)
    assert {truth[text] for _, _, text, *_ in sheet("batch-1")[:5]} == {"rare"}  # from the one that is known
    assert "Found 8 of 'rare' in 101 texts; 107 unread" in shown[1]
    assert "Label more? Yes: it takes " in shown[1]
    assert "Found 8 of 'rare' in 201 texts; 7 unread" in shown[2]
    assert "Label more? No: at least 95% of the wanted texts are found" in shown[2]
    report = " ".join(output(capsys, "report", "--out", "job").out.split())
    assert (
        "Records identified 212 from tickets.csv 212 Duplicate records removed 3 "
        "Records removed for other reasons (no text) 1 "
        "Records marked as ineligible by automation tools (unread) 7 "
        "Records screened 201 Records excluded 193 Reports sought for retrieval 8"
    ) in report


def test_a_sorted_sheet_or_a_second_answer_fakes_no_run_of_misses():
    truth = write_tickets(tickets(60, ["rare", "common"]), labelled=2, query=20)
    run(*FIND)
    asked = [text for _, _, text, *_ in sheet("batch-1")]
    labels = dict(zip(asked, ["common", "rare"] * 10, strict=True))
    fill("batch-1", [(text_id(text), labels[text], text) for text in sorted(asked, key=labels.get)[::-1]])
    with Session.resume(Path("job")) as session:
        session.answers.give(text_id(asked[0]), "common")
        session.answers.give(session.answers.next_batch()[0].id, None)
        assert session.status().screening[2:4] == (1, len(truth) - 23)
        assert session.status().screening.hits[2:] == [False, True] * 10


def test_in_the_background_the_first_find_brings_its_like():
    truth = write_tickets(tickets(8, ["rare"]) | tickets(100, ["common"], start=8))
    with Session.open(
        Path("job"), Path("tickets.csv"), Options(settings=SMALL | dict(find="rare"))
    ) as session:
        session.learning.train_in_background()
        wait(session)
        session.answers.give(text_id(next(iter(truth))), "rare")
        wait(session)
        assert [truth[item.text] for item in session.answers.next_batch()] == ["rare"] * 5
        assert session.learning.likeliest(session.answers.next_batch()[0]) == []
