"""The predict command."""

from pathlib import Path

import openpyxl
import pytest

import dal
from dal_label.store import export
from dal_text.classifier import Classifier
from using import PREDICT, predictions, refusal, run, tickets, typing, write_rows, write_tickets


@pytest.fixture
def trained():
    write_tickets(tickets(20) | dict.fromkeys(["café", "=1+1", "007"], ""), labelled=20)
    typing("")


def test_predict_streams_in_chunks_that_change_nothing(trained, monkeypatch, capsys):
    whole = predictions(capsys)
    sizes, real = [], Classifier.predict
    monkeypatch.setattr("dal_label.predictions.CHUNK", 7)
    monkeypatch.setattr(
        Classifier, "predict", lambda self, texts: sizes.append(len(texts)) or real(self, texts)
    )
    for one, other in zip(whole, predictions(capsys), strict=True):
        assert one["id"] == other["id"]
        assert float(one["uncertainty"]) == pytest.approx(float(other["uncertainty"]), abs=2e-4)
    assert sizes == [7, 7, 7, 2]
    assert "holds no model.pt" in refusal(capsys, *PREDICT[:-1], ".")


def test_files_for_excel_keep_text_as_text(trained, capsys):
    rows = predictions(capsys)
    run(*PREDICT, "--output", "p.csv")
    content = Path("p.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbfid,text")
    assert ",café,".encode() in content
    assert b",'=1+1," in content
    run(*PREDICT, "--output", "p.xlsx")
    page = openpyxl.load_workbook("p.xlsx").active
    assert [(cell.value, cell.data_type) for cell in page["B"][-3:]] == [
        ("café", "s"),
        ("=1+1", "s"),
        ("007", "s"),
    ]
    assert [cell.value for cell in page["E"][1:]] == [float(row["probability"]) for row in rows]


def test_output_never_overwrites_texts_or_answers_and_is_whole_or_absent(trained, capsys, monkeypatch):
    assert "overwrite your texts" in refusal(capsys, *PREDICT, "--output", "./tickets.csv")
    assert "named like a sheet" in refusal(capsys, *PREDICT, "--output", "job/batch-1.csv")
    assert ".csv or .xlsx" in refusal(capsys, *PREDICT, "--output", "p.xls")
    monkeypatch.setattr(export, "MAX_ROWS", 9)
    assert "only 9 rows" in refusal(capsys, *PREDICT, "--output", "p.xlsx")
    assert not list(Path().glob("p.*"))


@pytest.mark.parametrize("flags", ["", "--preset thesis", "--posterior ensemble --members 2"])
def test_a_simulations_folder_predicts_by_itself_and_takes_no_answers(capsys, flags):
    write_tickets(tickets(100), labelled=100)
    Path("v.txt").write_text("the 1 2\nmy -1 0\nspare 9 -9\n")
    small = "--units 8 --steps 6 --passes 4 --query 5 --rounds 1 --pool-dims 8 --device cpu"
    assert dal.main(f"--dataset tickets.csv --vectors v.txt {small} {flags}".split()) == 0
    Path("v.txt").unlink()
    (out,) = Path("runs").iterdir()
    rows = predictions(capsys, *PREDICT[:-1], out)
    model = Classifier.load(out)
    expected = [model.classes[c] for c in model.predict([row["text"] for row in rows]).argmax(-1)]
    assert [row["predicted"] for row in rows] == expected
    assert "belongs to a simulation" in refusal(capsys, "tickets.csv", "--out", out)


def test_another_file_is_read_by_the_same_columns_if_it_has_them(capsys):
    write_tickets({})
    rows = [("title", "body", "kind"), *(("re", text, name) for text, name in tickets(20).items())]
    for name in ("tickets.csv", "later.csv"):
        write_rows(name, [*rows, ("re", name, "NA")])
    typing("", "--text-column", "title", "body", "--label-column", "kind", "--blank", "NA")
    later = predictions(capsys, "predict", "later.csv", "--out", "job", "--answers")
    assert [row["answer"] for row in later] == ["billing", "bug"] * 10 + [""]
    write_rows("plain.csv", [["text"], *([f"re {text}"] for text in tickets(20))])
    plain = predictions(capsys, "predict", "plain.csv", "--out", "job")
    assert [row["probability"] for row in plain] == [row["probability"] for row in later[:20]]
