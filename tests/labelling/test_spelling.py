"""Classes come back as the person spells them, and are matched in any letter case."""

import json
import shutil
from pathlib import Path

import openpyxl
import pytest

import dal
from dal_label.session import Session
from dal_label.store.answers import text_id
from dal_label.store.settings import Options
from dal_text.files.table import Table
from using import (
    LABEL,
    PREDICT,
    SHEET,
    SMALL,
    answer,
    log,
    output,
    predictions,
    run,
    sheet,
    tickets,
    undo,
    write_rows,
    write_tickets,
)

OWN = ["Billing", "PII"]
TRUTH = tickets(30, OWN)
TEXTS = list(TRUTH)


def opened(*classes):
    return Session.open(Path("job"), Path("tickets.csv"), Options({}, classes, SMALL))


def test_a_table_gives_the_first_spelling_of_each_class():
    labels = ["PII ", "pii", "007", "7", "2.0", "2", "Größe  XL", '["GRÖßE xl"]']
    write_rows("a.csv", [("text", "label"), *((f"t{n}", label) for n, label in enumerate(labels))])
    expected = ["PII", "PII", "007", "007", "2.0", "2.0", "Größe XL", "Größe XL"]
    assert [record.label for record in Table("a.csv")] == expected


def test_every_output_has_the_files_spelling_whatever_sheets_and_flags_have(capsys):
    write_tickets(TRUTH, labelled=10)
    run(*SHEET, "--classes", "billing", "Other", "--suggest")
    assert {row[3] for row in sheet("batch-1")} <= set(OWN)
    answer("batch-1", TRUTH, spelling=dict(Billing="BILLING", PII="pii"))
    run(*LABEL, "--workbook")
    assert set(log().answers.values()) <= set(OWN)
    listed = openpyxl.load_workbook("job/batch-2.xlsx")["classes"]
    assert [cell.value for cell in listed["A"]] == ["Billing", "Other", "PII"]
    rows = predictions(capsys, *PREDICT, "--answers")
    assert {row[name] for row in rows for name in ("predicted", "answer", "final_label")} == {"", *OWN}
    assert dal.Classifier.load("job").classes == ["Billing", "Other", "PII"]
    report = output(capsys, "report", "--out", "job", "--doubts", 0).out
    assert "PII" in report and "pii" not in report
    assert not log().renames


def test_a_sheet_brings_its_own_spelling_and_another_case_is_no_new_answer(capsys):
    write_tickets(TRUTH, query=10)
    run(*SHEET)
    answer("batch-1", TRUTH)
    run(*SHEET)
    answer("batch-1", TRUTH, spelling=dict(PII="Pii"))
    assert "Read 0 new answers" in output(capsys, *SHEET).out
    assert set(log().answers.values()) == set(OWN)


def test_a_correction_of_the_file_holds_when_the_file_changes_its_case():
    write_tickets(TRUTH, labelled=10)
    with opened() as session:
        assert session.answers.give(text_id(TEXTS[0]), "pii").label == "PII"
    write_tickets({text: name.upper() for text, name in TRUTH.items()}, labelled=10)
    with opened() as session:
        assert session.status().labels == {"BILLING": 4, "PII": 6}
        assert undo(session).label == "BILLING"


def test_a_class_follows_each_new_spelling_of_the_file_until_it_is_renamed():
    def classes_after(spelling):
        write_tickets({text: name.replace("Billing", spelling) for text, name in TRUTH.items()}, labelled=10)
        with opened() as session:
            session.answers.give(text_id(TEXTS[20]), "billing")
            return session.status().labels

    for spelling in ("Billing", "BILLING", "billing", "Billing", "BILLING"):
        assert classes_after(spelling) == {spelling: 6, "PII": 5}
    with opened() as session:
        session.answers.rename(["billing"], "BillinG")
    assert classes_after("Billing") == {"BillinG": 6, "PII": 5}


def test_a_folder_in_lower_case_keeps_its_answers_and_takes_the_files_spelling(capsys):
    shutil.copytree(Path(__file__).parent / "stored/0.4.0", ".", dirs_exist_ok=True)
    truth = json.loads(Path("truth.json").read_text())
    own = dict(billing="Billing", bug="BUG")
    guessed = [row["predicted"] for row in predictions(capsys)]
    before = log().answers
    write_tickets({text: own[name] for text, name in truth.items()}, labelled=2, path="mine.csv")
    rows = predictions(capsys, "predict", "mine.csv", "--out", "job")
    assert [row["predicted"] for row in rows] == [own[name] for name in guessed]
    with Session.open(Path("job"), Path("mine.csv")) as session:
        assert sorted(session.answers.classes()) == ["BUG", "Billing"]
    assert log().answers == {text: own[name] for text, name in before.items()}


def test_a_rename_in_lower_case_reaches_the_files_spelling():
    write_tickets({text: name.lower() for text, name in TRUTH.items()}, labelled=10)
    with opened() as session:
        session.answers.rename(["pii"], "private")
    write_tickets(TRUTH, labelled=10)
    with opened("Private") as session:
        assert session.status().labels == {"Billing": 5, "Private": 5}


def test_a_simulation_on_a_file_keeps_its_spelling_and_matches_the_test_files():
    write_tickets(tickets(60, OWN), labelled=60)
    write_tickets(tickets(10, ["BILLING", "pii"], start=100), labelled=10, path="test.csv")
    (done,) = dal.simulate(dataset="tickets.csv", test_file="test.csv", acq="random", rounds=0, **SMALL)
    assert list(done.rows[0]["recall"]) == dal.Classifier.load(done.folder).classes == OWN


def learnt(oracle, **settings):
    *_, last = dal.learn(TEXTS, oracle, {0: "billing", 1: "PII"}, **SMALL | dict(rounds=1) | settings)
    return last


def test_learn_spells_a_class_as_classes_does_or_else_as_it_first_came():
    def oracle(rows):
        return {row: TRUTH[TEXTS[row]].swapcase() for row in rows}

    assert learnt(oracle).classes == ["PII", "billing"]
    assert learnt(oracle, classes=["Billing"]).classes == OWN


def test_an_oracles_slip_is_refused_by_name_and_asked_about_again():
    asked = []

    def oracle(rows):
        asked.append(rows)
        slip = {rows[0]: "biling"} if len(asked) == 1 else {}
        return dict.fromkeys(rows, "Other") | slip

    with pytest.warns(UserWarning, match=r"unknown class 'biling' \(nearest: 'Billing'\)"):
        assert learnt(oracle, classes=[*OWN, "Other"]).classes == ["Billing", "Other", "PII"]
    assert asked[1:] == [asked[0][:1]]


@pytest.mark.filterwarnings("ignore:row")
def test_an_oracle_that_insists_ends_the_loop_with_every_other_answer():
    given = {}

    def oracle(rows):
        given.update(given or dict.fromkeys(rows, "PII") | {rows[0]: "biling"})
        return {row: given[row] for row in rows}

    with pytest.raises(dal.UserError, match="unknown class 'biling'.* classes=") as error:
        learnt(oracle, classes=OWN)
    assert error.value.labels == {0: "Billing", 1: "PII"} | dict.fromkeys(list(given)[1:], "PII")


def test_learn_stops_at_classes_that_may_be_one_and_hands_back_the_answers():
    with pytest.raises(dal.UserError, match="'billing' and 'billing.' may be one class") as error:
        learnt(lambda rows: dict.fromkeys(rows, "billing."))
    assert len(error.value.labels) == 7


def test_any_refused_answer_hands_back_the_earlier_ones():
    with pytest.raises(dal.UserError, match="one class for a text") as error:
        learnt(lambda rows: dict.fromkeys(rows, OWN))
    assert error.value.labels == {0: "billing", 1: "PII"}


def test_classes_that_only_vouch_for_a_blank_looking_label_close_nothing():
    assert learnt(lambda rows: dict.fromkeys(rows, "new"), classes=["NA"]).classes == [
        "PII",
        "billing",
        "new",
    ]
