import csv
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dal import UserError
from dal_text.files.spelling import class_name
from dal_text.files.table import Table

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


CLEAN = {'Good, "very" good': "pos", "two lines": "neg", "not yet": "", "número 1": "1"}


@pytest.mark.parametrize("name, content", [
    ("a.csv", 'text,label\n"Good, ""very"" good",pos\ntwo lines,neg\nnot yet,\nnúmero 1,1\n'),
    ("a.csv", '\ufeffText,LABEL \r\n"Good, ""very"" good",Pos\r\n'
              '"two\r\nlines", neg \r\nnot yet, \r\nnúmero 1,1.0'),
    ("a.CSV", 'Our tickets;;\n\nid;label;text\n1;pos ;Good, "very" good\n;;\n\n'
              '2;NEG;two lines\n3;;not yet\n4;1,0;número 1\n'),
    ("a.csv", 'text,label\r"Good, ""very"" good",pos\rtwo lines,neg\r'
              'text,label\rnot yet,\rnu\u0301mero\xa01,01\r'),
    ("a.tsv", 'text\tlabel\nGood, "very" good\tpos\ntwo lines\t\n two  lines\tneg\nnot yet\t\nnúmero 1\t1\n'),
    ("a.txt", 'text\tlabel\nGood, "very" good\tpos\ntwo lines\tｎｅｇ\nnot yet\t\nnúmero 1\t1\n'),
    ("a.jsonl", '{"Text": "not yet", "label": NaN}\n\n{"Text": "Good, \\"very\\" good", "label": "pos"}\r\n'
                '{"label": "Neg", "Text": "two\\nlines"}\n'
                '{"Text": "número 1", "label": 1.0}\n{"Text": null}'),
])  # fmt: skip
def test_a_file_as_people_save_it_reads_like_the_clean_one(name, content):
    Path(name).write_bytes(content.encode())
    assert {text: class_name(label) for text, label in Table(name).labels().items()} == CLEAN


def test_plain_text_lone_columns_long_fields_and_named_columns():
    Path("a.txt").write_text('call, text, or "mail\n\na\x85b\n', "utf-8")
    assert Table("a.txt").labels() == {'call, text, or "mail': "", "a b": ""}
    Path("a.csv").write_text(f'text\nwell, yes\n"{"x" * 500_000}"\n')
    assert Table("a.csv").labels() == {"well, yes": "", "x" * 500_000: ""}
    Path("a.csv").write_bytes("Body,Team\ncafé,x\ncafé,y\ntea,y\n".encode("cp1252"))
    assert Table("a.csv", "body", "team", "cp1252").labels() == {"café": "", "tea": "y"}


@quick
@given(st.lists(st.text("ab ,;\"'\n\r=é", min_size=1), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(texts, separator):
    with open("a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("text", "label"), *((text, "x") for text in texts)])
    assert [record.text for record in Table("a.csv")] == [" ".join(text.split()) for text in texts]


def table(name, content, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Table(name, **options)


def refusal(name, content, **options):
    with pytest.raises(UserError) as error:
        table(name, content, **options).labels()
    assert "\n" not in str(error.value)
    return str(error.value)


def short(value):
    return str(value)[:24]


@pytest.mark.parametrize("name, content, cause", [
    ("a.csv", "text,label\ncafé,x".encode("cp1252"), "--encoding"),
    ("a.csv", "text,label\na,x".encode("utf-16"), "--encoding"),
    ("a.txt", "a text".encode("utf-16-le"), "--encoding"),
    ("a.json", '[{"text": "a"}]'.encode("utf-16"), "--encoding"),
    ("a.json", '[{"text": "a"}]'.encode("utf-16-le"), "--encoding"),
    ("a.csv", "Title\nid;body\n1;x", "['id', 'body']"),
    ("a.csv", "text,Text,label\na,b,c", "2 columns named"),
    ("a.csv", 'text,label\n"a\nb",x\nc,d,x\n', "line 4"),
    ("a.csv", 'text,label\na,x\n"b,x\nc,x\n', "line 3"),
    ("a.tsv", 'text\tlabel\n"a\tx\nb\ty\n5"\tz\n', "line 2: a quote seems to swallow"),
    ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2"),
    ("a.csv", "text,label\n" + "".join(f"t{n},{n}\n" for n in range(999)), "classes on line 202"),
    ("a.csv", "text,label\n" + "".join(f"t{n},{n}\n" for n in range(50)), "an id"),
    ("a.csv", "text,label\n" + "x" * 1_000_001, "line 2 exceeds 1,000,000"),
    ("a.csv", "text,label\n", "no texts"),
    ("a.csv", "", "it is empty"),
    ("a.json", "", "it is empty"),
    ("a.json", "[]", "it is empty"),
    ("a.xlsx", "PK", "save it again"),
    ("a.xls", "", "save it as"),
    ("a.csv", b"PK\x03\x04\xff", "is a workbook"),
    ("a.json", '[{"text": "a"},\n{"text": "b"}\n{"text": "c"}]', "line 3 is not valid JSON"),
    ("a.json", '[{"text": "a"},\n{"text": "b"', "line 2 is not valid JSON"),
    ("a.json", '[{"text": "a"}, 3]', "item 2 is not a JSON object"),
    ("a.json", '[{"text": "a"}]\n[{"text": "b"}]', "line 2 goes on after"),
    ("a.json", '{"text": {"0": "a", "1": "b"}}', "orient='records'"),
    ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "'train' and 'test'"),
    ("a.json", "[" * 200_000, "nested too deeply"),
    ("a.json", '{"a":' * 200_000, "nested too deeply"),
    ("a.jsonl", '{"text":' + "[" * 200_000, "line 1"),
    ("a.json", '[{"text": "' + "x" * 1_000_001 + '"}]', "exceeds 1,000,000"),
    ("a.json", '[{"text": "' + "x" * 4_000_000, "line 1 is not valid JSON"),
    ("a.json", "[[" + "1," * 2_000_000, "line 1 is not valid JSON"),
    ("a.jsonl", "".join(f'{{"text": "a", "k{n}": 1}}\n' for n in range(17_000)), "different keys"),
], ids=short)  # fmt: skip
def test_a_bad_file_is_refused_with_its_cause(name, content, cause):
    assert cause in refusal(name, content)


@pytest.mark.parametrize("options, cause", [
    (dict(text_column=3), "from 1 to 2"),
    (dict(text_column="0"), "from 1 to 2"),
    (dict(text_column=[]), "is empty"),
    (dict(text_column=["text", "1"]), "repeats"),
    (dict(text_column=["text", "body"]), "no column 'body'"),
    (dict(label_column="text"), "the same column"),
    (dict(label_column="team"), "no column 'team'"),
    (dict(header="no"), "by number"),
    (dict(header="true"), "auto, yes or no"),
    (dict(worksheet="a"), "leave out --worksheet"),
    (dict(encoding="utf-99"), "--encoding"),
], ids=short)  # fmt: skip
def test_a_bad_option_is_refused_with_its_cause(options, cause):
    assert cause in refusal("a.csv", "text,label\na,x\n", **options)


def test_too_many_texts_are_refused(monkeypatch):
    monkeypatch.setattr("dal_text.files.table.MAX_TEXTS", 2)
    assert "more than 2 texts" in refusal("a.txt", "a\nb\nc\n")
    monkeypatch.setattr("dal_text.files.json_objects.MAX_TEXTS", 2)
    assert "more than 2 items" in refusal("a.json", '["a", "b", "c"]')
    monkeypatch.setattr("dal_text.files.json_objects.MAX_BYTES", 9)
    assert "save it as JSON Lines" in refusal("a.json", "[never read")


OBJECTS = [{"text": text, "label": label} for text, label in CLEAN.items()]


@pytest.mark.parametrize("name, content", [
    ("a.json", json.dumps(OBJECTS)),
    ("a.JSON", "\ufeff" + json.dumps(OBJECTS, indent=2, ensure_ascii=False).replace("\n", "\r\n")),
    ("a.json", json.dumps(OBJECTS).replace('""}', "NaN}")),
    ("a.jsonl", json.dumps(OBJECTS, indent=1)),
    ("a.json", "\n".join(map(json.dumps, OBJECTS))),
    ("a.json", "\n".join(json.dumps(record, indent=2) for record in OBJECTS)),
    ("a.json", "\n".join(json.dumps({"notes": [{"by": "x"}]} | record) for record in OBJECTS)),
    ("a.json", json.dumps({"tags": ["a"], "data": OBJECTS, "count": 4})),
    ("a.json", json.dumps([{"text": text, "label": [label] * bool(label)} for text, label in CLEAN.items()])),
    ("a.txt", 'text,label\n"Good, ""very"" good",pos\ntwo lines,neg\nnot yet,\nnúmero 1,1\n'),
    ("a.csv", "sep=|\ntext|label\n" + "".join(f"{text}|{label}\n" for text, label in CLEAN.items())),
    ("a.csv", "Our text;;\n\ntext;label\n" + "".join(f"{text};{label}\n" for text, label in CLEAN.items())),
], ids=short)  # fmt: skip
def test_other_layouts_read_like_the_clean_file(name, content):
    assert table(name, content).labels() == CLEAN


def test_an_array_is_streamed_across_its_windows():
    records = [{"text": f"{n} " + "é" * 9_000, "label": n % 2} for n in range(400)]
    read = table("a.json", json.dumps(records, ensure_ascii=False))
    assert [(line, text, label) for line, _, text, label in read] == [
        (n + 1, record["text"], str(n % 2)) for n, record in enumerate(records)
    ]


def test_strings_and_keys_within_keys():
    assert table("a.json", '["a", null, "b"]').labels() == {"a": "", "b": ""}
    tasks = [
        {"data": {"text": "a"}, "answers": [{"choices": ["Bug"]}]},
        {"data": {"text": "b"}, "answers": []},
    ]
    read = table("a.json", json.dumps(tasks), text_column="data.text", label_column="answers.choices")
    assert read.labels() == {"a": "Bug", "b": ""}
    read = table("a.json", json.dumps(tasks), text_column="data.text", label_column="answers.0.choices.0")
    assert read.labels() == {"a": "Bug", "b": ""}


def test_a_label_after_an_at_sign_is_not_glued_silently(capsys):
    table("a.txt", "Profit rose .@positive\nSales fell .@negative\n").labels()
    assert "they seem to end with a label" in capsys.readouterr().err


def test_excels_unicode_text():
    content = "text\tlabel\r\n" + "".join(f"{text}\t{label}\r\n" for text, label in CLEAN.items())
    assert "--encoding, such as cp1252, or utf-16" in refusal("a.txt", content.encode("utf-16"))
    assert Table("a.txt", encoding="utf-16").labels() == CLEAN


def test_an_unquoted_tsv_keeps_its_quotes():
    read = table("a.tsv", 'text\tlabel\n"Hi" he said\tx\n"never closed\ty\nlast\tx\n')
    assert [record[:1] + record[2:] for record in read] == [
        (2, '"Hi" he said', "x"),
        (3, '"never closed', "y"),
        (4, "last", "x"),
    ]


def test_text_columns_are_joined_and_rows_without_text_are_pointed_out(capsys):
    content = "title,abstract,label\nRats,They ran.,1\nMice,,0\n,Only this,0\n"
    for columns in (["title", "abstract"], ("1", "2"), [1, "Abstract"]):
        read = table("a.csv", content, text_column=columns)
        assert read.labels() == {"Rats They ran.": "1", "Mice": "0", "Only this": "0"}
    assert capsys.readouterr().err == ""
    assert len(Table("a.csv", "abstract").labels()) == 2
    assert "No text under 'abstract' in 1 filled row: --text-column takes" in capsys.readouterr().err


@pytest.mark.parametrize("name, content, expected", [
    ("a.txt", "spam\twin a prize\nham\tsee you soon", {"win a prize": "spam", "see you soon": "ham"}),
    ("a", "spam\twin\nham\thi, you\nspam\ttext", {"win": "spam", "hi, you": "ham", "text": "spam"}),
    ("a.csv", '3,"Rates rise"\n2,"Cup, final"', {"Rates rise": "3", "Cup, final": "2"}),
    ("a.csv", '2,"Rates rise"\n1,Cup', {"Rates rise": "2", "Cup": "1"}),
    ("a.csv", "x;so, it goes\ny;well, no", {"so, it goes": "x", "well, no": "y"}),
    ("a.txt", "spam,win a prize\nham,see you", {"win a prize": "spam", "see you": "ham"}),
    ("a.csv", "Export\n\nclass,message\nx,a\ny,b", {"a": "x", "b": "y"}),
    ("a.csv", "0,1\nx,a\ny,b", {"a": "x", "b": "y"}),
], ids=short)  # fmt: skip
def test_columns_by_number(name, content, expected):
    assert table(name, content, text_column="2", label_column="1").labels() == expected


def test_a_text_file_in_which_few_lines_have_a_label():
    read = table("a.txt", "so, it goes\tx\nwell, no\noh, yes\n", text_column=1, label_column=2)
    assert read.labels() == {"so, it goes": "x", "well, no": "", "oh, yes": ""}


@pytest.mark.parametrize("name, top", [("a.txt", ""), ("a.csv", "text\n")])
def test_a_text_is_not_taken_for_the_header(name, top):
    lines = ["first", "print, text, label, send"]
    assert list(table(name, top + "\n".join(lines)).labels()) == lines


def test_digits_that_name_columns_still_do():
    assert table("a.csv", "0,1\nx,a\n", text_column="1", label_column="0").labels() == {"a": "x"}
    assert table("a.csv", "text,2024\na,x\n", label_column="2024").labels() == {"a": "x"}


def test_a_doubtful_header_is_the_users_to_settle():
    content, columns = "v1,v2\nham,hello\n", dict(text_column=2, label_column=1)
    assert "--header yes" in refusal("a.csv", content, **columns)
    assert Table("a.csv", header="yes", **columns).labels() == {"hello": "ham"}
    assert Table("a.csv", header="no", **columns).labels() == {"v2": "v1", "hello": "ham"}
    survey = "Team,What did you think of it?\n" + "".join(f"t{n % 2},fine {n}\n" for n in range(30))
    assert "--header yes" in refusal("a.csv", survey, **columns)
    assert table("a.csv", "so, yes\nno\n", header="no").labels() == {"so, yes": "", "no": ""}
    assert table("a.txt", "Reviews\nno\n", header="yes").labels() == {"no": ""}


def test_an_unquoted_comma_never_shortens_a_text():
    content = "x,a b c\nx,d e\ny,well, no\n"
    assert "line 3 has more than 2 cells" in refusal("a.csv", content, text_column=2, label_column=1)


@pytest.mark.parametrize("header", ["auto", "no", "yes"])
@pytest.mark.parametrize("name", ["a.txt", "a", "a.tsv", "a.csv"])
def test_a_label_behind_a_tab_is_never_glued_to_its_text(name, header):
    assert "--text-column 2 --label-column 1" in refusal(
        name, "spam\twin a prize\nham\tsee you", header=header
    )


@pytest.mark.parametrize("content", [
    "spam,win a prize\nham,see you", "win a prize;spam\nsee you;ham",
    "1 win a prize\n0 see you", "spam: win\nham: see you", "a\tx\nb\nc\n", '{"text": "a"}\n{"text": "b"}',
])  # fmt: skip
def test_other_lines_that_seem_to_hold_a_label_get_a_warning(content, capsys):
    table("a.txt", content).labels()
    assert "are taken whole as texts, but" in capsys.readouterr().err


def test_prose_gets_no_warning(capsys):
    lines = ["Well, it works.", "Send a text, or call.", "3 days late!", "Note: slow"]
    assert list(table("a.txt", "\n".join(lines)).labels()) == lines
    assert capsys.readouterr().err == ""


def test_the_summary_counts_what_was_read():
    read = table("a.csv", "Title\nid,text,label\n1,a,x\n2,a ,\n\n3,,x\n4,b,Y\n5,c,y\n6,d,\n7,e,x\n8,e,y\n")
    read.scan()
    assert read.summary() == "Read a.csv (header in line 2): 7 texts, 2 empty rows."
    read.labels()
    counts = "5 texts, 2 duplicates, 2 empty rows, 3 with a label in the file (Y: 2, x: 1)."
    assert read.summary() == f"Read a.csv (header in line 2): {counts}"


def test_no_message_can_steer_a_terminal(capsys):
    said = refusal("a.csv", "text,label\na,\x1b[2jx\nb,\x1b[2jx.\n")
    read = Table("a.csv", classes=["\x1b[2jx", "\x1b[2jx."])
    read.labels()
    said += read.summary() + capsys.readouterr().err
    assert said.count("[2jx") == 6 and "\x1b" not in said


@pytest.mark.parametrize("rows", [2, 60, 500])
@pytest.mark.parametrize("label", ["", ",label"])
def test_a_filled_column_that_is_not_used_is_named(rows, label, capsys):
    content = f"id,text,empty,category{label}\n" + "".join(f"{n},t{n},,c{n % 2}\n" for n in range(rows))
    assert not any(table("a.csv", content).labels().values())
    assert re.search(r"under 'category': .* --label-column", capsys.readouterr().err)
    Table("a.csv", label_column="category").labels()
    assert capsys.readouterr().err == ""


def test_a_json_file_of_one_paper_is_not_read_as_its_authors():
    paper = dict(title="Bees", abstract="They sleep.", authors=[dict(name="The Society of Bee Keepers")])
    assert table("a.json", json.dumps(paper)).labels() == {"Bees They sleep.": ""}
