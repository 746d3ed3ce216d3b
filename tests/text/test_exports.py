"""Files as other programs export them, and files that are read without flags."""

import csv
import json
import zipfile
from pathlib import Path

import pytest
import xlsxwriter

from dal import UserError
from dal_text.files.source import Hint
from dal_text.files.table import Table


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name, content, **options):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return Table(name, quiet=True, **options)


def refusal(name, content, **options):
    with pytest.raises(UserError) as error:
        table(name, content, **options).labels()
    return str(error.value)


def workbook(rows):
    with xlsxwriter.Workbook("a.xlsx") as book:
        page = book.add_worksheet()
        for number, row in enumerate(rows):
            page.write_row(number, 0, row)


def test_a_quiet_table_returns_the_notices_that_another_prints(capsys):
    read = table("a.csv", "text,label\na,pos\na,neg\n")
    read.labels()
    assert read.notices == ["Unlabelled, as their copies or annotations disagree: 1 text."]
    assert capsys.readouterr() == ("", "")
    Table("a.csv").labels()
    assert capsys.readouterr().err.splitlines() == read.notices


def annotation(*choices, **more):
    return {"result": [{"value": {"choices": list(choices)}}] if choices else [], **more}


def task(*annotations, text="a"):
    return {"id": 1, "data": {"text": text}, "annotations": list(annotations)}


STUDIO = dict(text_column="data.text", label_column="annotations.result.value.choices")


@pytest.mark.parametrize("options", [STUDIO, {}], ids=["flags", "no flags"])
@pytest.mark.parametrize("annotations, label, disputed", [
    ([annotation("good"), annotation("Good")], "good", False),
    ([annotation("good"), annotation("bad")], "", True),
    ([annotation("good"), annotation("good"), annotation("bad")], "", True),
    ([annotation(was_cancelled=True), annotation("good")], "good", False),
    ([annotation("good"), annotation("bad", was_cancelled=True)], "good", False),
    ([annotation("bad", was_cancelled=True)], "", False),
    ([{"result": [{"value": {"text": ["a note"]}}, {"value": {"choices": ["good"]}}]}] * 2, "good", False),
])  # fmt: skip
def test_label_studios_annotations_are_votes(annotations, label, disputed, options):
    read = table("a.json", [task(*annotations), task(annotation("bad"), text="b")], **options)
    assert read.labels() == {"a": label, "b": "bad"}
    assert [record.label for record in read] == [label, "bad"]
    assert any("disagree: 1 text" in notice for notice in read.notices) == disputed


def test_a_cancelled_annotation_does_not_count_by_its_number_either():
    tasks = [task(annotation("bad", was_cancelled=True), annotation("good"))]
    for number, label in enumerate(["", "good"]):
        read = table("a.json", tasks, label_column=f"annotations.{number}.result.value.choices")
        assert read.labels() == {"a": label}


def test_several_classes_from_one_person_are_still_refused():
    assert "one class for a text" in refusal("a.json", [task(*[annotation("good", "late")] * 2)])
    issue = {"text": "a", "labels": [{"name": "bug"}, {"name": "ui"}]}
    assert "one class for a text" in refusal("a.json", [issue], label_column="labels.name")


def test_lists_within_lists_lose_no_value():
    rows = [{"text": "a", "votes": [{"by": [{"label": "x"}]}, {"by": []}]}]
    assert table("a.json", rows, label_column="votes.by.label").labels() == {"a": "x"}


def prodigy(*rows, key="label"):
    return "\n".join(json.dumps({"text": text, key: label, "answer": answer}) for text, label, answer in rows)


def test_only_an_accepted_label_of_prodigys_counts():
    rows = [("a", "DOCS", "reject"), ("b", "DOCS", "ignore"), ("c", "DOCS", "accept"), ("a", "BUG", "accept")]
    read = table("a.jsonl", prodigy(*rows))
    assert read.labels() == {"a": "BUG", "b": "", "c": "DOCS"}
    assert read.notices == ["Not used: 2 labels answered with reject or ignore."]
    assert Table("a.jsonl", label_column="2", quiet=True).labels() == read.labels()
    read = table(
        "a.jsonl",
        prodigy(("a", ["X"], "ignore"), ("b", ["X"], "accept"), key="accept"),
        label_column="accept",
    )
    assert read.labels() == {"a": "", "b": "X"}


def test_a_rejected_label_is_none_in_several_files_of_papers_too():
    answers = {"Mice": "reject", "Rats": "accept", "Cats": "ignore"}
    for name, answer in answers.items():
        record = dict(title=name, text=name, label="include", answer=answer)
        Path(f"{name}.jsonl").write_text(json.dumps(record))
    labels = Table([f"{name}.jsonl" for name in answers]).labels()
    assert labels == {"Mice": "", "Rats": "include", "Cats": ""}


def test_prodigys_answers_can_be_the_classes_or_disagree():
    rows = [("a", "DOCS", "reject"), ("b", "DOCS", "ignore"), ("c", "DOCS", "accept")]
    assert table("a.jsonl", prodigy(*rows), label_column="answer").labels() == {
        "a": "reject",
        "b": "",
        "c": "accept",
    }
    assert table("a.jsonl", prodigy(*rows, ("c", "DOCS", "reject"))).labels()["c"] == ""
    assert table("a.jsonl", prodigy(*rows, ("d", "DOCS", "Paris"))).labels()["a"] == "DOCS"  # not Prodigy's


@pytest.mark.parametrize(
    "name, content", [("a.txt", "one\ntwo\n"), ("a", "one\n"), ("a.json", ["one", "two"])]
)
@pytest.mark.parametrize("option", ["text_column", "label_column"])
def test_a_column_of_a_file_that_has_none_is_refused(name, content, option):
    assert "'abstract'" in refusal(name, content, **{option: "abstract"})


SURVEY = ["ResponseId", "Q1", "Q2"]
QUESTIONS = ["Response ID", "What went wrong?", "How was it?"]
IMPORT_IDS = [json.dumps({"ImportId": name}) for name in ("_recordId", "QID1", "QID2")]
REPLIES = [["R_1", "The box was very wet", "bad"], ["R_2", "It came a day early", "good"]]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("options", [dict(text_column="Q1"), {}])
@pytest.mark.parametrize("top", [
    [QUESTIONS, IMPORT_IDS], [QUESTIONS], [IMPORT_IDS], [["", "Open-Ended Response", "Response"]],
])  # fmt: skip
def test_a_surveys_further_header_rows_are_skipped(top, options, name):
    workbook([SURVEY, *top, *REPLIES])
    with open("a.csv", "w", newline="") as file:
        csv.writer(file).writerows([SURVEY, *top, *REPLIES])
    read = Table(name, label_column="Q2", **options)
    assert read.labels() == {"The box was very wet": "bad", "It came a day early": "good"}
    assert f"{len(top)} more row" in read.summary()


@pytest.mark.parametrize("content, line", [
    ("id,text,label\n3,Dear team\nthe box was wet,bad", 3),
    ("id,text,label\n2,fine,good\n3,Dear team\n\nwell, it was wet,bad\n4,ok,good", 5),
    ("id\ttext\tlabel\nT-3\tDear team\n4 boxes\nwere wet\tbad", 3),
    ("day,label,text\n5 Jan 2024,bad,Dear team\nthe box was wet\n6 Jan 2024,good,ok", 3),
    ("text,id,label\nfine,T-2,good\nDear team\nthe box was wet,T-3,bad", 4),
    ("text,label\nfine,\nDear team\nthe box was wet,bad\nthanks,", 4),
    ("text,label\nDear team\nthanks,bad", 3),
    ("text,label\nfine,good\nDear team\nthanks,bad\nok,good", 4),
    ("text,label\nDear team\nit was wet\nAnn,bad\nHello\nall is well\nBen,good", 4),
    ("id,label,text\n2,bad,Dear team\nthe box was wet", 3),
    ("label,text\nbad,Dear team\nthanks\ngood,fine", 3),
    ("name,text,label\nAnn,Dear team\nthanks,bad\nBen,fine,good", 3),
])  # fmt: skip
def test_an_unquoted_line_break_is_refused_by_its_line(content, line):
    assert f"line {line} seems to be the rest of the row before it" in refusal("a.csv", content)


@pytest.mark.parametrize("content", [
    "text,stars\nfine,1\nunrated\nthe box was wet,0\nunread\nnew",
    "text,id\nfine,T-1\nExported on Monday",
    "name,text,label\nAnn,a,x\nBen,b\nCy,c\n",
    "id,text,label\n1,a,x\n2,b\n3,c\n",
])  # fmt: skip
def test_a_short_row_that_may_be_whole_gets_a_hint_with_its_line(content):
    read = table("a.csv", content)
    read.labels()
    assert "line 3 is the first row with fewer than" in read.notices[0]
    assert isinstance(read.notices[0], Hint)


def test_rows_that_all_lack_their_last_cell_pass_in_silence():
    read = table("a.csv", "id,text,label\n1,a\n2,b\n")
    assert read.labels() == {"a": "", "b": ""}
    assert read.notices == []


@pytest.mark.parametrize("row", [['="a"&"b"', "x"], ["a", "=1-1"]])
def test_xlsxwriters_placeholder_is_no_result(row):
    workbook([["text", "label"], ["0", 0], row])
    with pytest.raises(UserError, match="row 3 has a formula with no stored result"):
        Table("a.xlsx").labels()


def rewrite(old, new):
    with zipfile.ZipFile("a.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


def test_a_calculated_zero_is_a_result():
    workbook([["text", "label"], ["a", "=1-1"]])
    rewrite(b' fullCalcOnLoad="1"', b"")  # as a spreadsheet saves it
    assert Table("a.xlsx").labels() == {"a": "0"}


def test_strict_open_xml_is_named():
    workbook([["text"], ["a"]])
    rewrite(b"schemas.openxmlformats.org/spreadsheetml/2006/main", b"purl.oclc.org/ooxml/spreadsheetml/main")
    with pytest.raises(UserError, match="Strict Open XML.*save it as"):
        Table("a.xlsx")


@pytest.mark.parametrize("name, content, limit", [
    ("a.csv", 'text,label\n"' + ("x" * 999 + "\n") * 1001 + '",y\n', "a quoted cell exceeds 1,000,000"),
    ("a.jsonl", '{"text": ' + "[" * 200_000 + "]" * 200_000 + "}", "too deeply, past the limit of 500"),
    ("a.jsonl", json.dumps({f"k{n}": 1 for n in range(17_000)}), "limit of 16,384 different keys"),
    ("a.json", json.dumps({f"k{n}": 1 for n in range(17_000)}), "limit of 16,384 different keys"),
], ids=["cell", "depth", "keys of a line", "keys"])  # fmt: skip
def test_a_limit_is_named(name, content, limit):
    message = refusal(name, content)
    assert limit in message
    assert "orient" not in message


def test_json_is_read_to_the_stated_depth():
    assert table("a.jsonl", '{"text": "a", "b": ' + "[" * 499 + "]" * 499 + "}").labels() == {"a": ""}


TEXTS = ["The box was wet, and late", "I cannot log in at all", "Please send the invoice again"]
TICKETS = [
    ["Ticket ID", "Created", "Description"],
    *([f"T-{n}", "2024-01-05", t] for n, t in enumerate(TEXTS)),
]


@pytest.mark.parametrize(
    "name, separator", [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t"), ("a.txt", "\t")]
)
@pytest.mark.parametrize("title", [[], [["Open tickets"], []]])
def test_the_one_column_of_prose_is_the_text(name, separator, title):
    with open(name, "w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(title + TICKETS)
    workbook(title + TICKETS)
    Path("a.json").write_text(json.dumps([dict(zip(TICKETS[0], row, strict=True)) for row in TICKETS[1:]]))
    for path in (name, "a.xlsx", "a.json"):
        read = Table(path, quiet=True)
        assert list(read.labels()) == TEXTS
        assert "text from 'Description'" in read.summary()
        assert read.notices == []


@pytest.mark.parametrize("content, texts", [
    ("Comment\n" + "\n".join(TEXTS), TEXTS),
    ("no,Title,Abstract\n1,Bees,They sleep.\n2,Ants,\n", ["Bees They sleep.", "Ants"]),
    ("编号,内容\n1,箱子到的时候是湿的\n", ["箱子到的时候是湿的"]),
    ("id,Text,notes\n1,a,this is a long note\n", ["a"]),
])  # fmt: skip
def test_other_files_that_leave_no_doubt(content, texts):
    assert list(table("a.csv", content).labels()) == texts


@pytest.mark.parametrize("content", [
    "id,subject,body\n1,My box was wet,It came in the rain\n2,I cannot log in,It says no such user\n",
    "1,The box was very wet\n2,I cannot log in at all\n",
    "spam,Win a big prize now\nham,See you at the station\nspam,Call us for your gift\n",
    "The box was very wet\nI cannot log in at all\n",
    "id,query,note\n1,wet box,ask the courier about this\n2,login,\n3,invoice,\n",
])  # fmt: skip
def test_a_doubt_about_the_text_or_the_header_is_the_users(content):
    assert "has no column 'text': give --text-column" in refusal("a.csv", content)


@pytest.mark.parametrize("name, values", [
    ("Opened", ["2024-01-05 10:00:00", "2024-01-06T10:00:00Z"] * 2),
    ("Opened", ["1/5/24 9:30 AM", "05.01.2024"] * 2),
    ("Opened", ["Jan 5, 2024", "Fri, 5 January 2024"] * 2),
    ("Created", ["45296", "45297"] * 2),
    ("CustomerId", ["7", "8"] * 2),
    ("Order No.", ["7", "8"] * 2),
    ("Ref", ["A-1", "A-2", "A-3", "A-4"]),
])  # fmt: skip
def test_dates_and_ids_get_no_hint(name, values):
    rows = "".join(f't{n},"{value}",{n % 2}\n' for n, value in enumerate(values))
    read = table("a.csv", f"text,{name},paid\n{rows}")
    read.labels()
    (hint,) = read.notices
    assert "values under 'paid':" in hint
    assert isinstance(hint, Hint)


RESPONSES = [
    (["bug"], ["submitted"]), (["bug"], ["draft"]), (["bug"], ["discarded"]), (None, None),
    (["bug", "billing"], ["draft", "submitted"]), (["bug", "billing"], ["submitted", "submitted"]),
]  # fmt: skip


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_only_argillas_submitted_responses_are_labels(name):
    columns = ["text", "label.responses", "label.responses.status"]
    rows = [[f"t{n}", *cells] for n, cells in enumerate(RESPONSES)]
    with open("a.csv", "w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    Path("a.jsonl").write_text("\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in rows))
    contents = Table(name, label_column="label.responses").read()
    assert list(contents.labels.values()) == ["bug", "", "", "", "billing", ""]
    assert list(contents.disputes["t5"].values()) == ["bug", "billing"]


def test_a_draft_within_a_list_of_responses_is_no_label():
    rows = [dict(text=state, label=[dict(value="bug", status=state)]) for state in ("submitted", "draft")]
    read = table("a.json", json.dumps(rows), label_column="label.value")
    assert read.labels() == {"submitted": "bug", "draft": ""}


def test_dals_own_apostrophes_are_taken_off_and_no_others():
    rows = "'@ann hi,'+,'+,1,0\n'tis so,'-,'+,1,0\n"
    own = table(
        "a.csv", "text,label,predicted,probability,uncertainty\n" + rows, known={"'@ann hi": ""}
    ).read()
    assert own.labels == {"@ann hi": "+", "'tis so": "-"}
    assert own.aliases == {"'@ann hi": "@ann hi"}  # as dal 0.4 stored its answer
    assert list(table("b.csv", "text\n'@ann hi\n").labels()) == ["'@ann hi"]


def test_rows_of_one_text_that_disagree_are_listed_by_their_places():
    read = table("a.csv", "text,label\na,x\nb,x\na,\na,y\nb,x\n")
    assert read.read().disputes == {"a": {"a.csv, line 2": "x", "a.csv, line 5": "y"}}
    assert [len(copies) for copies in read.merges().values()] == [3, 2]
