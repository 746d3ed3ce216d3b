"""No text is cut, no row dropped and no answer passed over without a word."""

import shutil
import stat
from pathlib import Path

import openpyxl
import pytest

from dal import UserError
from dal_text.files.table import Table
from using import LABEL, PREDICT, SHEET, answer, log, output, predictions, run, tickets, typing, write_tickets


def read(content, name="a.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Table(name, quiet=True, **options).labels()


ROWS = "ham,see you,,\nspam,win a prize,,\nham,Sorry, I missed you, ring me\n"


@pytest.mark.parametrize("content, options, line", [
    ("v1,v2,,\n" + ROWS, dict(text_column="v2", label_column="v1"), 4),
    ("label,text,Unnamed: 2,Unnamed: 3\n" + ROWS, {}, 4),
    (ROWS, dict(text_column=2, label_column=1), 3),
    ("text,label,,\nsee you,ham,,\nSorry, I missed you,ham,\n", {}, 3),
    ("text;;label\nsee you;;ham\nSorry; I missed you;ham\n", {}, 3),
    ("label,text,,\nham,see you,,\nham,Sorry,, ring me\n", {}, 3),
], ids=range(6))  # fmt: skip
def test_a_text_that_spills_into_unnamed_columns_is_refused_with_its_line(content, options, line):
    with pytest.raises(UserError, match=f"line {line} has .* in the unnamed column .* text may be cut"):
        read(content, **options)


def test_the_refusals_advice_gives_the_whole_text_in_a_workbook_too():
    book = openpyxl.Workbook()
    for row in ("label,text\n" + ROWS).splitlines():
        book.active.append(row.split(","))
    book.save("a.xlsx")
    with pytest.raises(UserError, match="row 4 .*; --text-column 2 3 4 joins them"):
        Table("a.xlsx").labels()
    assert list(Table("a.xlsx", [2, 3, 4]).labels())[-1] == "Sorry I missed you ring me"


@pytest.mark.parametrize("content", [
    "label,text,\nx,a,1\ny,b,2\n", ",text,label,,\n0,a,x,,\n1,b,y,,\n", "label,text,note\nx,a,\ny,b,look\n",
])  # fmt: skip
def test_an_unnamed_column_that_is_full_or_empty_is_no_spill(content):
    assert read(content) == {"a": "x", "b": "y"}


@pytest.mark.parametrize("name, content, texts", [
    ("a.txt", "\nbuga\n\n   \nbillinga\n\n", ["", "buga", "", "   ", "billinga", ""]),
    ("a.csv", "text\nbuga\n\nbillinga\n", ["buga", "", "billinga"]),
    ("a.csv", "id,text\n1,buga\n,\n\nid,text\n2,billinga\n,\n", ["buga", "", "", "text", "billinga"]),
    ("a.json", '["buga", null, "billinga", ""]', ["buga", "", "billinga", ""]),
], ids=range(4))  # fmt: skip
def test_predict_has_a_row_for_each_of_the_files(capsys, name, content, texts):
    write_tickets(tickets(10), labelled=10)
    typing("")
    Path(name).write_text(content)
    rows = predictions(capsys, "predict", name, "--out", "job")
    assert [row["text"] for row in rows] == texts
    assert [bool(row["predicted"]) for row in rows] == [text in ("buga", "billinga") for text in texts]
    run("predict", name, "--out", "job", "--output", "p.ris")
    assert Path("p.ris").read_text().count("dal_predicted") == 2


def test_a_download_offers_its_answers_and_never_its_guesses(capsys):
    truth = write_tickets(tickets(30), labelled=4)
    run(*SHEET)
    answer("batch-1", truth)
    run(*PREDICT, "--answers", "--output", "download.csv")
    again = "download.csv", "--out", "again", "--settings", "small.json", "--sheet"
    said = output(capsys, *again).err
    assert "Not used: 5 answers of yours in this download. --label-column answer reads them" in said
    assert "4 with a label" in said
    said = output(capsys, *again, "--label-column", "answer").err
    assert "9 with a label" in said and "Not used" not in said
    assert "include the model's guesses" in output(capsys, *again, "--label-column", "final_label").err


def test_a_download_without_labels_is_not_advised_to_take_its_guesses():
    rows = "".join(f"t{n},c{n % 2},0.9,0.1,,c{n % 2}\n" for n in range(9))
    Path("a.csv").write_text("text,predicted,probability,uncertainty,answer,final_label\n" + rows)
    table = Table("a.csv", quiet=True)
    assert not any(table.labels().values()) and not table.notices


@pytest.mark.parametrize("name, content, place", [
    ("a.csv", b"text,label\na,x\nb\0,y\n", "a.csv, line 3"),
    ("a.txt", b"a\nb\n" + bytes(4096), "a.txt, line 3"),
    ("a.json", b'[{"text": "a"},\n{"text": "b\0"}]', "a.json, line 2"),
    ("a.csv", b"\x1f\x8b\x08\0" + bytes(range(256)), "a.csv"),
], ids=range(4))  # fmt: skip
def test_nul_bytes_are_named_as_the_cause(name, content, place):
    with pytest.raises(UserError, match=f"^{place} has a NUL byte") as error:
        read(content, name)
    assert "encoding" not in str(error.value)


def test_too_many_texts_are_refused_before_the_slow_pass_and_copies_do_not_count(monkeypatch):
    monkeypatch.setattr("dal_text.files.table.MAX_TEXTS", 2)
    assert read("text\na\n\na \nb\nb\n") == {"a": "", "b": ""}
    monkeypatch.delattr(Table, "_rows")
    with pytest.raises(UserError, match="more than 2 texts"):
        read("text\ra\rb\rc")


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in [Path(folder), *Path(folder).iterdir()]}


@pytest.mark.parametrize("others", [[], ["notes.docx"]])
@pytest.mark.parametrize("release", ["0.2", "0.4.0"])
def test_an_older_folder_is_made_private_once(capsys, release, others):
    shutil.copytree(Path(__file__).parent / "stored" / release, ".", dirs_exist_ok=True)
    for path in [*Path("job").iterdir(), *(Path("job", name) for name in others)]:
        path.touch()
        path.chmod(0o644)
    Path("job").chmod(0o755)
    assert "in job are now private" in output(capsys, *LABEL, keys="1q").err
    assert log().format > 2
    shared = {name for name, mode in modes("job").items() if mode & 0o077}
    assert shared == ({"job", *others} if others else set())
    Path("job/answers.jsonl").chmod(0o664)
    assert "private" not in output(capsys, *LABEL, keys="q").err
    assert modes("job")["answers.jsonl"] == 0o664
