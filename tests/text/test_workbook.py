import datetime
import tracemalloc
import zipfile

import openpyxl
import pytest

from dal import UserError
from dal_text.files import workbook
from dal_text.files.table import Table

ROWS = [("text", "label"), ("a", "x"), ("b", "y")]
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(hidden=(), merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save("a.xlsx")


def edit(old, new):
    """Change the first worksheet's XML, for what only other programs write."""
    with zipfile.ZipFile("a.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in members[SHEET]
    members[SHEET] = members[SHEET].replace(old.encode(), new.encode())
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def labels(**options):
    return Table("a.xlsx", **options).labels()


def test_cells_read_as_a_spreadsheet_shows_them():
    day = datetime.datetime(2024, 1, 2)
    save(
        a=[
            ("Text", "Label"),
            (12, 1.0),
            (0.1 + 0.2, False),
            (day, None),
            (day.replace(hour=9), 0.5),
            ("a_x000D_\nb",),
        ]
    )
    assert labels() == {"12": "1", "0.3": "FALSE", "2024-01-02": "", "2024-01-02 09:00:00": "0.5", "a b": ""}


def test_titles_gaps_and_notes_beside_the_table():
    rows = [
        ("Our tickets",),
        (),
        (None, "text", "label"),
        (None, "a", "x", None, "note"),
        (),
        (None, "b", "y"),
    ]
    save(a=rows, merged=["A1:C1"])
    table = Table("a.xlsx")
    assert list(table) == [(4, ["", "a", "x", "", "note"], "a", "x"), (6, ["", "b", "y", "", ""], "b", "y")]
    assert table.summary() == "Read a.xlsx (header in row 3): 2 texts, 1 empty row."
    assert labels(text_column="2", label_column="3") == {"a": "x", "b": "y"}


def test_a_workbook_without_a_header():
    save(a=[(3, "Rates rise"), (2, "Cup final")])
    with pytest.raises(UserError, match="by number"):
        labels()
    assert labels(text_column=2, label_column=1) == {"Rates rise": "3", "Cup final": "2"}


def test_a_label_merged_over_several_rows_belongs_to_each():
    save(a=[("text", "label"), (), ("a", "x"), ("b",), ("c",)], merged=["A1:A2", "B1:B2", "B3:B4"])
    assert labels() == {"a": "x", "b": "x", "c": ""}


def test_formulas_give_their_results_and_one_without_is_refused():
    save(a=[("text", "label", "length"), ("a", "=1+1", "=LEN(A2)")])
    with pytest.raises(UserError, match="row 2 has a formula with no stored result under 'label'"):
        labels()
    edit("<f>1+1</f>", "<f>1+1</f><v>2</v>")
    assert labels() == {"a": "2"}
    edit('<c r="B2"><f>1+1</f><v>2</v>', '<c r="B2" t="str"><f>""</f>')
    assert labels() == {"a": ""}


def test_an_error_value_is_no_class():
    save(a=[*ROWS, ("c", "#N/A")])
    with pytest.raises(UserError, match="row 4: '#N/A' may mean unlabelled"):
        labels()


def test_several_filled_worksheets_ask_which():
    save(Empty=[], Old=ROWS[:2], New=ROWS, Lists=[("x",)], hidden=["Lists"])
    with pytest.raises(UserError, match="worksheets 'Old' and 'New': say which with --worksheet"):
        labels()
    assert labels(worksheet="old") == {"a": "x"}
    assert labels(worksheet="3") == {"a": "x", "b": "y"}
    with pytest.raises(UserError, match="no worksheet 'Newer'.*'Empty', 'Old', 'New' and 'Lists'"):
        labels(worksheet="Newer")


def test_empty_and_hidden_worksheets_are_passed_over():
    save(Empty=[(" ",)], Lists=[("x",)], Data=ROWS, hidden=["Lists"])
    assert labels() == {"a": "x", "b": "y"}
    save(Empty=[])
    with pytest.raises(UserError, match="all its worksheets are empty"):
        labels()


@pytest.mark.parametrize("declared", ["A1:A1", "A1:XFD1048576"])
def test_the_declared_size_is_not_believed(declared):
    save(a=ROWS)
    edit('ref="A1:B3"', f'ref="{declared}"')
    assert [record.cells for record in Table("a.xlsx")] == [["a", "x"], ["b", "y"]]


def inline(characters):
    return f'<row><c t="inlineStr"><is><t>{"x" * characters}</t></is></c></row>'


@pytest.mark.parametrize("rows, cause", [
    (lambda: inline(30_000) * 2_000, "unpacks to 60 MB, past the limit of 50 MB"),
    (lambda: inline(40_000_000), "too large"),
    (lambda: inline(1_000_001), "row 4 exceeds 1,000,000 characters"),
    (lambda: "<row>" + "<c/>" * 5_000_000 + "</row>", "too large"),
    (lambda: "<a>" * 1_000_000, "too large"),
    (lambda: inline(1) * 6_000, "more than 5,000 rows"),
    (lambda: "<row/>" * 100_000, "more rows"),
    (lambda: '<row r="2000000000"><c><v>1</v></c></row>', "passes the limit"),
    (lambda: '<row><c r="XFD4"><v>1</v></c></row>' + inline(1) * 2_000, "20,000,000 cells"),
    (lambda: "<row><c>", "cannot read a.xlsx"),
])  # fmt: skip
def test_a_workbook_past_a_limit_is_refused_in_little_memory(monkeypatch, rows, cause):
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 50_000_000)
    monkeypatch.setattr(workbook, "MAX_ROW_ELEMENTS", 50_000)
    monkeypatch.setattr(workbook, "MAX_TEXTS", 5_000)
    monkeypatch.setattr(workbook, "LAST_ROW", 10_000)
    save(a=ROWS)
    edit("</sheetData>", rows() + "</sheetData>")
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=cause):
            labels()
        assert tracemalloc.get_traced_memory()[1] < 30_000_000
    finally:
        tracemalloc.stop()
