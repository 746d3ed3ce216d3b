import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dal_label.files import Table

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
              'text,label\rnot yet\rnu\u0301mero\xa01,01\r'),
    ("a.tsv", 'text\tlabel\nGood, "very" good\tpos\ntwo lines\t\n two  lines\tneg\nnot yet\t\nnúmero 1\t1\n'),
    ("a.txt", 'text\tlabel\nGood, "very" good\tpos\ntwo lines\tｎｅｇ\nnot yet\t\nnúmero 1\t1\n'),
    ("a.jsonl", '{"Text": "not yet", "label": NaN}\n\n{"Text": "Good, \\"very\\" good", "label": "pos"}\r\n'
                '{"label": "Neg", "Text": "two\\nlines"}\n'
                '{"Text": "número 1", "label": 1.0}\n{"Text": null}'),
])  # fmt: skip
def test_a_file_as_people_save_it_reads_like_the_clean_one(name, content):
    Path(name).write_bytes(content.encode())
    assert Table(name).labels() == CLEAN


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
