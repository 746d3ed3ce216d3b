"""Labelling in spreadsheets, alone and with colleagues."""

import os
from pathlib import Path

import openpyxl
import pytest

from dal_text.files.table import Table
from using import (
    ABLE,
    LABEL,
    PREDICT,
    SHEET,
    answer,
    fill,
    log,
    output,
    refusal,
    run,
    sheet,
    tickets,
    typing,
    write_rows,
    write_tickets,
)

pytestmark = pytest.mark.slow

CLASSES = ["--classes", "billing", "bug"]
SWAPPED = dict(billing="bug", bug="billing")


@pytest.fixture
def truth():
    """The classes of 30 texts, of which 6 are waiting in batch-1.csv."""
    truth = write_tickets(tickets(30), query=6)
    run(*SHEET, *CLASSES)
    return truth


def save_workbook(path, **worksheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in worksheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(path)


def test_a_sheet_comes_back_sorted_partly_filled_and_with_another_separator(capsys):
    write_tickets(tickets(7) | dict.fromkeys(["=SUM(A1) a", "+b a", "-c a", "@d a", "007"], ""))
    words = [*SHEET, "--classes", "x", "y", "--query", "11"]
    run(*words)
    assert "no answers yet" in output(capsys, *words).out
    rows = sorted(sheet("batch-1"), key=lambda row: row[2])
    assert not any(row[2][0] in "=+-@" for row in rows)
    assert sum(row[2][0] == "'" for row in rows) >= 3
    expected = {row[2].lstrip("'"): "xy"[n % 2] for n, row in enumerate(rows[:8])}
    filled = [(id_, expected.get(text.lstrip("'"), "").upper(), text.lstrip("'0")) for id_, _, text in rows]
    fill("batch-1", filled, separator=";")
    run(*words)
    assert log().answers == expected
    assert len(sheet("batch-2")) == 1
    assert sheet("batch-2")[0][0] not in [row[0] for row in rows]
    fill("batch-1", [(rows[0][0], "y", "é")], encoding="cp1252")
    assert "--sheet-encoding" in refusal(capsys, *words)
    run(*words, "--sheet-encoding", "cp1252")
    assert log().answers == expected | {rows[0][2].lstrip("'"): "y"}


@pytest.mark.parametrize("edit, cause", [
    (lambda a, b: [(a[0], "biling", a[2]), (b[0], "bugs", b[2])],
     "line 2 has the unknown class 'biling' (nearest: 'billing'); "
     "line 3 has the unknown class 'bugs' (nearest: 'bug')"),
    (lambda a, b: [(a[0], "bug", b[2]), (b[0], "", a[2])], "sort whole rows"),
    (lambda a, b: [(a[0], "bug", b[2])], "sort whole rows"),
    (lambda a, b: [("", "bug", a[2])], "no id"),
    (lambda a, b: [(a[0], "bug", a[2]), (a[0], "billing", a[2])], "line 3 gives a text a second"),
])  # fmt: skip
def test_an_ambiguous_sheet_is_refused(capsys, truth, edit, cause):
    fill("batch-1", edit(*sheet("batch-1")[:2]))
    assert cause in refusal(capsys, *SHEET)
    assert not log().answers


@pytest.mark.parametrize(
    "name, cause", [(lambda n: f"c{n}", "250 classes"), (lambda n: "N/A" if n else "x", "--blank")]
)
def test_a_first_sheet_cannot_bring_too_many_classes_or_a_blank_as_one(capsys, name, cause):
    write_tickets(tickets(250), query=250, pool_sample=250)
    run(*SHEET)
    fill("batch-1", [(id_, name(n), text) for n, (id_, _, text) in enumerate(sheet("batch-1"))])
    assert cause in refusal(capsys, *SHEET)
    assert not log().answers


@pytest.mark.parametrize("name", ["batch-1.xlsx", "Batch-1 (2).XLSX", "anna.xlsx"])
def test_a_sheet_saved_as_a_workbook_is_read(truth, name):
    rows = [(id_, truth[text], text) for id_, _, text in sheet("batch-1")]
    save_workbook(f"job/{name}", **{"notes": [["mine"]], "batch-1": [("id", "label", "text"), *rows]})
    Path("job", "~$" + name).write_bytes(b"Excel's lock")
    run(*SHEET)
    assert log().answers == {text: name for _, name, text in rows}
    assert len(sheet("batch-2")) == 6


def test_other_files_in_the_folder_are_left_alone_and_an_unreadable_sheet_is_named(capsys, truth):
    write_tickets(truth, labelled=30, path="job/predicted.csv")
    Path("job/batch-1.ods").touch()
    assert "batch-1.ods is not read" in output(capsys, *SHEET).err
    assert not log().answers


def test_a_workbook_has_a_drop_down_of_200_classes_and_only_text():
    texts = [
        "=1+1",
        "007",
        "1-2",
        "http://example.org",
        "<r>a</r>",
        "_x0041_ é",
        "{=A1}",
        "word " * 99 + "end",
    ]
    classes = ["=a", "1-2", *(f"a class, number {n}" for n in range(198))]
    write_tickets(dict.fromkeys(texts, ""), query=10)
    Path("classes.txt").write_text("\r\n".join(classes), "utf-8-sig")
    run(*LABEL, "--workbook", "--classes-file", "classes.txt")
    assert {record.text for record in Table("job/batch-1.xlsx")} == set(texts)
    book = openpyxl.load_workbook("job/batch-1.xlsx")
    page = book["texts"]
    (rule,) = page.data_validations.dataValidation
    assert (rule.type, rule.formula1, str(rule.sqref)) == ("list", "classes!$A$1:$A$200", "B2:B9")
    assert sorted(cell.value for cell in book["classes"]["A"]) == sorted(classes)
    assert all(cell.data_type == "s" and cell.alignment.wrap_text for cell in page["C"][1:])
    page["B2"], page["B3"] = "1-2", classes[-1]
    book.save("job/batch-1.xlsx")
    run(*LABEL, "--workbook")
    assert list(log().answers.values()) == ["1-2", classes[-1]]


def test_a_suggestion_is_shown_with_many_classes_and_is_never_an_answer(capsys):
    truth = write_tickets(tickets(80, [letter * 3 for letter in "abcdefghij"]), labelled=60, **ABLE)
    assert "--encoder" in output(capsys, *SHEET).err
    assert [row[1::2] for row in sheet("batch-1")] == [["", truth[row[2]]] for row in sheet("batch-1")]
    with open("job/batch-1.csv", "a") as file:
        file.write("\n")
    again = output(capsys, *SHEET)
    assert "no answers yet" in again.out
    assert "--encoder" not in again.err
    assert not log().answers


@pytest.mark.parametrize("copy", ["batch-1-second", "batch-9", "Copy of batch-1", "anna"])
def test_a_colleagues_copy_is_read_and_its_disagreements_are_listed_and_not_trained_on(capsys, truth, copy):
    rows = answer("batch-1", truth)
    fill("batch-1", rows[:5])
    run(*SHEET)
    id_, ours, text = rows[0]
    fill(copy, [(id_, SWAPPED[ours], text), *rows[1:]])
    listed = f"{id_}  {ours} in batch-1.csv, {SWAPPED[ours]} in {copy}.csv"
    shown = output(capsys, *SHEET).out
    assert listed in shown
    assert "Trained on 5 labels" in shown
    assert "disagree on 1 text," in shown
    assert listed in output(capsys, *PREDICT).err
    assert log().answers == {text: name for _, name, text in rows[1:]}


@pytest.mark.parametrize("way", ["correct", "clear", "delete", "terminal", "review"])
def test_a_disagreement_is_settled(capsys, truth, way):
    rows = answer("batch-1", truth)
    id_, right, text = rows[0]
    fill("batch-1-second", [(id_, SWAPPED[right], text)])
    run(*SHEET)
    assert text not in log().answers
    if way in ("correct", "clear"):
        fill("batch-1-second", [(id_, right * (way == "correct"), text)])
    elif way == "delete":
        os.remove("job/batch-1-second.csv")
    elif way == "terminal":
        typing(f"n{right}\nq")
    else:
        run("report", "--out", "job", "--sheet", "--doubts", 0)
        answer("review-1", truth)
    assert "The answers disagree" not in output(capsys, *SHEET).out
    assert log().answers[text] == right


def test_a_sheet_that_is_read_again_does_not_override_a_later_answer(truth):
    rows = answer("batch-1", truth)
    _, first, text = rows[-1]
    typing(f"un{SWAPPED[first]}\nq")
    fill("batch-1", rows[::-1])
    run(*SHEET)
    assert log().answers[text] == SWAPPED[first]


def test_a_renamed_sheet_and_a_deleted_one_keep_their_answers(truth):
    rows = answer("batch-1", truth)
    run(*SHEET)
    os.rename("job/batch-1.csv", "job/batch-1-done.csv")
    answer("batch-1-done", truth, spelling=SWAPPED)
    run(*SHEET)
    os.remove("job/batch-1-done.csv")
    run(*SHEET)
    assert log().answers == {text: name for _, name, text in rows}


def test_a_copy_that_has_lost_a_column_is_named(capsys, truth):
    rows = answer("batch-1", truth)
    write_rows("job/anna.csv", [("label", "text"), *(row[1:] for row in rows)])
    assert "anna.csv is not read" in output(capsys, *SHEET).err
    write_rows("job/anna.csv", [("id", "class", "text"), *rows])
    assert "anna.csv has no column 'label'" in refusal(capsys, *SHEET)


def test_classes_and_labels_that_will_not_count_are_named(capsys):
    truth = write_tickets(tickets(20), labelled=6)
    assert "a space between" in refusal(capsys, *SHEET, "--classes", "billing,bug")
    run(*SHEET)
    run("rename", "bug", "defect", "--out", "job")
    assert "'bug' was renamed" in output(capsys, *SHEET, "--classes", "bug").err
    write_tickets(truth, path="bare.csv")
    assert "6 labels of the folder's earlier file" in output(capsys, "bare.csv", *SHEET[1:]).err


def test_a_side_that_was_withdrawn_counts_again_when_it_returns(truth):
    id_, right, text = answer("batch-1", truth)[0]
    for cell in (SWAPPED[right], "", SWAPPED[right]):
        fill("batch-1-second", [(id_, cell, text)])
        run(*SHEET)
        assert (text not in log().answers) == bool(cell)


def test_what_a_sheet_says_in_vain_is_pointed_out(capsys, truth):
    rows = answer("batch-1", truth)
    run(*SHEET)
    write_rows("job/batch-1.csv", [("id", "label", "text", "Anna"), *((a, "", c, b) for a, b, c in rows)])
    Path("job/anna.xls").touch()
    shown = output(capsys, *SHEET)
    assert "Kept: 6 answers now blank in batch-1.csv" in shown.out
    assert len(log().answers) == 6
    assert "is read, not 'Anna'" in shown.err
    assert "anna.xls is not read" in shown.err


@pytest.mark.parametrize("column", ["id", "label", "text"])
def test_a_sheet_that_lacks_a_column_is_refused(capsys, truth, column):
    header = [name.replace(column, "other") for name in ("id", "label", "text")]
    write_rows("job/batch-1.csv", [header, *answer("batch-1", truth)])
    assert f"has no column {column!r}: restore it" in refusal(capsys, *SHEET)


def test_a_value_that_means_unlabelled_is_refused_until_it_is_declared(capsys, truth):
    rows = answer("batch-1", truth, spelling=dict(bug="N/A"))
    assert "--blank" in refusal(capsys, *SHEET)
    run(*SHEET, "--blank", "N/A")
    assert log().answers == {text: name for _, name, text in rows if name == "billing"}


@pytest.mark.parametrize("wrong", [tickets(30, start=100), tickets(3)], ids=["another file", "cut short"])
@pytest.mark.parametrize("command", [SHEET, PREDICT], ids=["label", "predict"])
def test_a_run_with_the_wrong_file_loses_none_of_a_sheets_answers(capsys, truth, wrong, command):
    rows = answer("batch-1", truth)
    write_tickets(wrong)
    assert "for texts that are not in your file" in output(capsys, *SHEET).err
    assert "for texts that are not in your file" in output(capsys, *SHEET).err  # for as long as it holds
    write_tickets(truth)
    run(*command)
    assert log().answers == {text: name for _, name, text in rows}
    assert "new answer" not in output(capsys, *SHEET).out


@pytest.mark.parametrize("copy", ["batch-1", "batch-1 (2)", "anna"])
def test_a_sheet_keeps_the_names_of_classes_that_it_was_written_with(capsys, copy):
    truth = write_tickets(tickets(30, ["billing", "bug", "other"]), labelled=6, query=9)
    now = dict(billing="billing", bug="defect", other="bug")
    run(*SHEET)
    rows = answer("batch-1", truth, copy=copy)
    run("rename", "bug", "defect", "--out", "job")
    run("rename", "other", "bug", "--out", "job")
    assert "'bug' is read as 'defect'" in output(capsys, *SHEET).err
    rows += answer("batch-2", truth, spelling=now)
    run(*SHEET)
    assert log().answers == {text: now[truth[text]] for *_, text in rows}
