"""What ties dal's output to a person's own records: final labels, the included texts, and the file's ids."""

import csv
from pathlib import Path

import openpyxl
import pytest

from dal_label.store.sheets import ids_in
from dal_text.files.table import Table
from using import (
    PREDICT,
    SHEET,
    output,
    predictions,
    refusal,
    run,
    tickets,
    typing,
    write_rows,
    write_tickets,
)


def test_the_final_label_is_the_persons_where_there_is_one(capsys):
    truth = tickets(30)
    first = next(iter(truth))
    write_tickets({})
    rows = [(text, name if at < 20 else "") for at, (text, name) in enumerate(truth.items())]
    write_rows("tickets.csv", [("text", "label", "Final_Label"), *rows, (first, ""), ("", "", "x")])
    (answered,) = typing("nother\nq")
    rows = predictions(capsys, *PREDICT, "--answers")
    assert list(rows[0])[-2:] == ["dal_answer", "dal_final_label"]
    own = dict(list(truth.items())[:20]) | {answered: "other"}
    assert [row["dal_final_label"] for row in rows] == [
        own.get(row["text"], row["dal_predicted"]) for row in rows
    ]
    assert rows[-2]["dal_answer"] == "billing"  # as its copy has
    assert rows[-1]["dal_final_label"] == ""


def test_the_included_texts_are_written_alone_and_once(capsys):
    truth = tickets(30)
    write_tickets({})
    rows = [(text, name if at < 10 else "") for at, (text, name) in enumerate(truth.items())]
    write_rows("tickets.csv", [("text", "label"), (rows[1][0], ""), *rows])
    typing("")
    assert "label with --find" in refusal(capsys, *PREDICT, "--included")
    (answered,) = typing("2q", "--find", "bug")
    run("rename", "bug", "defect", "--out", "job")
    included = sorted([*list(truth)[1:10:2], answered])
    assert sorted(row["text"] for row in predictions(capsys, *PREDICT, "--included")) == included
    run(*PREDICT, "--included", "--output", "included.ris")
    assert sorted(record.text for record in Table("included.ris")) == included
    assert Path("included.ris").read_text().count("dal_label: defect") == 6


def test_sheets_show_the_files_ids_and_never_read_them(capsys):
    truth = write_tickets(tickets(12), query=12)
    ids = {text: f"=T-{at}" for at, text in enumerate(truth)}
    copied = next(iter(truth))
    rows = [("7", id_, text) for text, id_ in ids.items()]
    write_rows("tickets.csv", [("Customer ID", "Ticket ID", "text"), *rows, ("8", "007", copied)])
    ids[copied] += ", 007"
    run(*SHEET)
    with open("job/batch-1.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "label", "text", "file_id"]
    assert {text: id_ for _, _, text, id_ in rows} == {text: "'" + id_ for text, id_ in ids.items()}
    write_rows("job/batch-1.csv", [header, *([id_, truth[text], text, "x"] for id_, _, text, _ in rows[:8])])
    shown = output(capsys, *SHEET, "--workbook", "--suggest")
    assert "Read 8 new answers" in shown.out
    assert "file_id" not in shown.err
    header, *rows = openpyxl.load_workbook("job/batch-2.xlsx").active.values
    assert header[3:] == ("suggestion", "file_id")
    assert [row[4] for row in rows] == [ids[row[2]] for row in rows]


@pytest.mark.parametrize("name, values, ids", [
    ("DOI", ["10.1/a", "", "10.1/c"], ["10.1/a", ""]),
    ("team id", ["4", "4", "4"], []),
    ("created", ["1", "2", "3"], []),
])  # fmt: skip
def test_only_a_column_that_tells_texts_apart_is_an_id(name, values, ids):
    write_rows("file.csv", [("text", name), *zip("abc", values, strict=True)])
    assert ids_in(Table("file.csv"), ["a", "b"]) == ids
