"""The audit and the report."""

import pytest

from dal_label import report
from dal_label.store.answers import text_id
from dal_label.ui import lines
from using import ABLE, LABEL, SHEET, answer, log, output, refusal, run, sheet, tickets, typing, write_tickets

AUDIT = ["audit", "tickets.csv", "--out", "job"]
REPORT = ["report", "--out", "job"]


@pytest.mark.parametrize("right, count, interval", [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611))])
def test_intervals_are_wilsons(right, count, interval):
    assert report.share(right, count)[1:] == pytest.approx(interval, abs=1e-4)


def test_scores_have_known_values():
    _, answer, details = lines.of_scores(
        report.scores(list(zip("aaaabbc", "aabbbda", strict=True))), "7 texts"
    )
    assert answer.startswith("It is right on 43%: 3 of 7. ")
    assert answer.endswith(" 16% to 75% (95% interval).")
    assert [" ".join(line.split()) for line in lines.flat(details)] == [
        "Tested on 7 texts.",
        "Always answering 'a' would be right on 57%.",
        "class tested right when predicted (precision) found (recall)",
        "a 4 67% (21% to 94%) 50% (15% to 85%)",
        "b 2 33% (6% to 79%) 50% (9% to 91%)",
        "c 1 - 0% (0% to 79%)",
        "d 0 0% (0% to 79%) -",
        "The commonest mistakes:",
        "label predicted as texts",
        "a b 2",
        "b d 1",
        "c a 1",
    ]


def test_the_audit_is_never_trained_on_or_asked_again(capsys):
    truth = write_tickets(tickets(40), labelled=12, query=40, **ABLE)
    typing("")
    assert "accuracy is unknown" in output(capsys, *REPORT).out
    run(*AUDIT, "--size", 10, "--sheet")
    rows = answer("audit-1", truth)
    assert len(rows) == 10
    assert not {text for *_, text in rows} & set(list(truth)[:12])
    run(*SHEET)
    assert len(answer("batch-1", truth)) == 18
    shown = output(capsys, "report", "tickets.csv", "--out", "job").out
    assert "learnt from 30 labels" in shown
    assert "10 texts of the audit" in shown
    assert ": 10 of 10." in shown


def test_the_audit_also_draws_the_hard_texts_that_wait_on_a_sheet(capsys):
    truth = write_tickets(tickets(40), labelled=12, query=20)
    run(*SHEET)
    run(*AUDIT, "--size", 14, "--sheet")
    audited = {text for *_, text in answer("audit-1", truth)}
    waiting = {text for _, _, text in sheet("batch-1")}
    assert len(audited) == 14
    assert len(audited & waiting) >= 6
    assert "batch-1.csv has no answers yet" in output(capsys, *SHEET).out
    answer("batch-1", truth)
    assert f"learnt from {12 + len(waiting - audited)} labels" in output(capsys, *REPORT).out


def test_an_audit_in_the_terminal_resumes_grows_and_has_its_own_undo(capsys):
    write_tickets(tickets(40), labelled=12)
    trained = typing("1q")
    run(*AUDIT, "--size", 6, keys="u12u1sq")
    assert "It lacks 4 labels" in output(capsys, *REPORT).out
    assert "5 of the audit's 6 texts" in output(capsys, *AUDIT, keys="1" * 9).out
    assert "7 of the audit's 8 texts" in output(capsys, *AUDIT, "--size", 8, keys="1" * 9).out
    assert trained.items() <= log().answers.items()
    assert set(map(text_id, typing("uq"))) == set(log().audit)
    write_tickets(tickets(40, start=100), path="other.csv")
    assert "was not labelled from other.csv" in refusal(capsys, "audit", "other.csv", "--out", "job")


def test_a_labelled_file_is_tested_without_the_texts_that_were_trained_on(capsys):
    truth = write_tickets(tickets(30), labelled=20, **ABLE)
    typing("")
    overlapping = {text.upper(): name.upper() for text, name in list(truth.items())[15:]}
    write_tickets(overlapping | tickets(2, ["other"], start=50), labelled=17, path="test.csv")
    shown = output(capsys, "report", "test.csv", "--out", "job")
    assert "12 labelled texts of test.csv, leaving out 5" in shown.out
    assert ": 10 of 12." in shown.out
    assert "does not know these classes of test.csv: other" in shown.err
    write_tickets(truth, labelled=20, path="copy.csv")
    assert "accuracy is unknown" in output(capsys, "report", "copy.csv", "--out", "job").out


def test_wrong_answers_are_doubted_and_a_review_sheet_corrects_them(capsys):
    truth = write_tickets(tickets(40), query=40)
    run(*SHEET)
    wrong = {text: "bug" for text in list(truth)[:6:2]}
    answer("batch-1", truth | wrong)
    run(*LABEL)
    shown = output(capsys, *REPORT, "--doubts", 3, "--sheet").out
    assert shown.count("bug (in batch-1.csv), perhaps billing") == 3
    assert {text for *_, text in sheet("review-1")} == set(wrong)
    answer("review-1", truth)
    assert "second look" not in output(capsys, *REPORT).out
    assert log().answers == truth
