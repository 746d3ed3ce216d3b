"""How many texts each class has, and whether to label more."""

import random
from collections import Counter
from pathlib import Path

import pytest

from dal_label.counts import class_counts, mistakes
from dal_label.session import Session
from dal_label.status import Status
from dal_label.store import former
from dal_label.store.answers import text_id
from dal_label.training import Settling, Trainer
from dal_label.ui import lines
from using import ABLE, answer, output, run, tickets, typing, write_rows, write_tickets

AUDIT = ["audit", "tickets.csv", "--out", "job"]
REPORT = ["report", "--out", "job"]


def by_name(counts):
    return {one.name: one for one in counts}


@pytest.mark.parametrize("wrong, low, high", [(0, 0, 0.1684), (5, 0.0866, 0.4910), (20, 0.8316, 1)])
def test_among_very_many_texts_the_interval_of_mistakes_is_clopper_and_pearsons(wrong, low, high):
    found = mistakes(wrong, 20, 10**6)
    assert (found.low / 10**6, found.high / 10**6) == pytest.approx((low, high), abs=1e-4)


def test_the_audit_moves_texts_to_the_class_that_the_model_misses():
    audit = [("a", "a")] * 70 + [("b", "a")] * 20 + [("b", "b")] * 10
    a, b = class_counts(["a"] * 75 + ["b"] * 35, ["a"] * 900 + ["b"] * 100, audit)
    assert a[:4] == ("a", 75, 900, a.interval[1])
    assert b[:4] == ("b", 35, 100, b.interval[0])
    assert 35 + 200 < b.estimate == 1110 - a.estimate < 35 + 300


def test_an_audit_that_agrees_with_the_counts_adds_no_noise_to_them():
    audit = [("a", "a")] * 44 + [("b", "a")] * 6 + [("a", "b")] * 2 + [("b", "b")] * 48
    assert [one.estimate for one in class_counts([], ["a"] * 3000 + ["b"] * 3000, audit)] == [3000, 3000]


def test_a_flawless_audit_leaves_room_and_no_audit_gives_no_interval():
    predictions = ["a"] * 990 + ["b"] * 10
    b = by_name(class_counts(["a"] * 100, predictions, [("a", "a")] * 100))["b"]
    assert b == ("b", 0, 10, 10, (0, 10 + 37))  # 100 draws of 1,090 miss all of 37 in 2.7% of audits
    assert class_counts(["b"], predictions, []) == [("a", 0, 990, 990, None), ("b", 1, 10, 11, None)]


def test_a_file_that_is_all_labelled_is_counted_exactly():
    assert class_counts("aab", [], [("a", "b")]) == [("a", 2, 0, 2, (2, 2)), ("b", 1, 0, 1, (1, 1))]


def test_intervals_cover_small_classes_under_a_biased_model():
    draw = random.Random(0)
    truth = ["big"] * 850 + ["small"] * 130 + ["tiny"] * 20
    pairs = [(label, "big" if draw.random() < 0.3 else label) for label in truth]
    covered = Counter()
    for _ in range(100):
        draw.shuffle(pairs)
        audit, rest = pairs[:60], pairs[60:]
        counts = class_counts([label for label, _ in audit], [guess for _, guess in rest], audit)
        assert sum(one.estimate for one in counts) == 1000
        for name, *_, (low, high) in counts:
            covered[name] += low <= truth.count(name) <= high
    assert min(covered[name] for name in set(truth)) >= 93


def test_mistakes_that_later_labels_have_removed_stay_in_the_interval():
    """The 100 texts of b that the model missed have all been labelled since the audit was drawn."""
    audit = [("a", "a")] * 90 + [("b", "a")] * 10
    labels = [label for label, _ in audit] + ["b"] * 100
    assert by_name(class_counts(labels, ["a"] * 900, audit))["b"].interval[0] > 110
    assert by_name(class_counts(labels, ["a"] * 900, audit, ["b"] * 100))["b"].interval[0] == 110


def test_the_report_counts_the_classes_before_and_after_an_audit(capsys):
    truth = write_tickets(tickets(40) | tickets(20, ["bug"], start=40), labelled=12, **ABLE)
    typing("")
    shown = " ".join(output(capsys, *REPORT).out.split())
    assert "60 distinct texts. The predictions may be far off" in shown
    assert "in all bug 6 34 40 billing 6 14 20 " in shown
    run(*AUDIT, "--size", 10, "--sheet")
    answer("audit-1", truth)
    with Session.resume(Path("job")) as session:
        item = session.answers.next_batch()[0]
        session.answers.give(text_id(item.text), truth[item.text])
        sizes = session.results.report(doubts=0).sizes
    assert (sizes.audited, sizes.added) == (10, 0)
    assert sum(one.labelled for one in sizes.classes) == 23
    for one, size in zip(sizes.classes, (40, 20), strict=True):
        assert one.interval[0] < one.estimate == size < one.interval[1]
    write_tickets(truth | tickets(7, start=60), labelled=12, **ABLE)
    typing("")
    assert "has gained 7 texts since the audit was drawn" in output(capsys, *REPORT).out


@pytest.mark.parametrize("changes, steady", [([20], 0), ([2, 20, 2], 1), ([20, 2, 2], 2), ([2, 2, 2], 3)])
def test_the_steady_rounds_are_counted_from_the_last(changes, steady):
    rounds = [list("ab" * 50)]
    for count in changes:
        rounds.append([{"a": "b", "b": "a"}[name] for name in rounds[-1][:count]] + rounds[-1][count:])
    trainer = Trainer(None, {}, None)
    trainer.notes = former.with_changes(dict(predictions=rounds, sample=rounds[0]))
    changed = changes[-1] / 100
    assert trainer.settling() == pytest.approx((100, changed, steady == 3, steady))


@pytest.mark.parametrize("left, settling, advice", [
    (9, None, "Yes: it takes another batch"),
    (9, Settling(1000, 0.02, False, 2), "Yes: the last training changed 2.0% of the predictions"),
    (9, Settling(1000, 0.02, True, 3), "No: the model has settled"),
    (0, Settling(1000, 0.2, False, 0), "No: no new text is left to ask about (still without a label: 2 "),
])  # fmt: skip
def test_whether_to_label_more(left, settling, advice):
    status = Status(*[0] * len(Status._fields))._replace(
        left=left, skipped=2, trainable=True, settling=settling
    )
    assert lines.advice(status).startswith(f"Label more? {advice}")


def test_the_report_says_how_many_rows_are_copies(capsys):
    rows = list(write_tickets(tickets(12)).items())
    write_rows("tickets.csv", [("text", "label"), *rows, *rows[:3]])
    typing("")
    assert "Not counted: 3 rows with the text of another" in output(capsys, *REPORT).out
