"""The warning about a file that is unlike the labelled one."""

import pytest

from dal_label import familiarity
from using import ABLE, PREDICT, output, predictions, tickets, typing, write_tickets

OLD = tickets(200)


def test_predict_warns_of_a_new_class_and_of_nothing_else(capsys):
    write_tickets(OLD, labelled=20)
    typing("")
    usual = tickets(80, start=1000)
    write_tickets(usual, path="usual.csv")
    write_tickets(OLD | usual | tickets(20, ["parcel"], start=2000), path="strange.csv")
    for name in ("tickets.csv", "usual.csv"):
        assert "familiar" not in output(capsys, "predict", name, "--out", "job").err
    shown = output(capsys, "predict", "strange.csv", "--out", "job")
    assert "less familiar" in shown.err
    assert shown.err.count("\n  parcel") == 5
    assert "familiar" not in shown.out


def test_predict_gives_the_shares_of_unsure_predictions_as_its_rows_have_them(capsys):
    def share(rows):
        return f"{sum(float(row['probability']) < familiarity.SURE for row in rows) / len(rows):.0%}"

    write_tickets(OLD, labelled=20, **ABLE)
    typing("")
    assert "Unsure" not in output(capsys, *PREDICT).err
    write_tickets(tickets(20, start=1000) | tickets(20, ["parcel"], start=2000), path="new.csv")
    command = "predict new.csv --out job".split()
    new, old = share(predictions(capsys, *command)), share(predictions(capsys)[20:])
    assert new != old
    assert f"{new} of this file's new texts, and {old} of those" in output(capsys, *command).err


def test_only_distinct_new_texts_count_and_a_few_are_not_judged():
    new = list(tickets(20, ["parcel"], start=2000))
    assert familiarity.compare(OLD, [*OLD, "", *new[:19], *new[:19]]) is None
    found = familiarity.compare(OLD, [*OLD, *new, *new])
    assert (len(found.new), found.share) == (20, 1)
    assert found.usual == pytest.approx(0.05, abs=0.01)


def test_texts_that_share_no_wording_are_all_alike():
    letters = [chr(0x4E00 + at) for at in range(60)]
    assert not familiarity.compare(letters[:30], letters[30:]).is_clearly_less


def test_a_slight_difference_is_not_clear_however_significant():
    assert not familiarity.Familiarity(["text"] * 2000, ["text"] * 140, 0.05, 0.005).is_clearly_less


def test_the_sample_does_not_depend_on_the_order(monkeypatch):
    monkeypatch.setattr(familiarity, "SAMPLE", 7)
    assert familiarity.sample(OLD) == familiarity.sample([*reversed(OLD), *OLD])
    assert len(familiarity.sample(OLD)) == 7
