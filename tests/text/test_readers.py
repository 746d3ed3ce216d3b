"""Folders of classes, Parquet, frames, JSON's lists, fastText's lines and fenced tables."""

import json
import os
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dal
from dal_label.session import Session
from dal_label.store.answers import text_id
from dal_label.store.settings import Options
from dal_runs.data import file_examples, with_frames_stored
from dal_runs.settings import configure
from dal_text.files.table import Table
from using import SMALL, log, predictions, refusal, run, tickets, write_tickets

TRUTH = tickets(24, ["Billing", "PII"])
PAIRS = list(TRUTH.items())


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def labels(name, content, **options):
    return Table(write(name, content), quiet=True, **options).labels()


def cause(name, content=None, **options):
    with pytest.raises(dal.UserError) as error:
        Table(name if content is None else write(name, content), quiet=True, **options).labels()
    assert "\n" not in str(error.value)
    return str(error.value)


def as_folder(pairs):
    for number, (text, label) in enumerate(pairs):
        write(f"texts/{label}/{number}.txt", text + "\n")
    return "texts"


def as_parquet(columns, features=None, **options):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    pq.write_table(pa.table(columns, metadata=metadata), "a.parquet", **options)
    return "a.parquet"


def named(*names):
    return {"names": names, "_type": "ClassLabel"}


WRITERS = dict(
    folder=as_folder,
    parquet=lambda pairs: as_parquet(
        dict(text=[text for text, _ in pairs], label=[int(label == "PII") for _, label in pairs]),
        dict(text={"dtype": "string", "_type": "Value"}, label=named("Billing", "PII")),
    ),
    lists=lambda pairs: write("a.json", json.dumps(pairs)),
    fasttext=lambda pairs: write("a.train", "".join(f"__label__{c} {text}\n" for text, c in pairs)),
    fence=lambda pairs: write("a.md", "\n".join(["```csv", "text,label", *map(",".join, pairs), "```"])),
)


@pytest.mark.parametrize("kind", WRITERS)
def test_each_is_labelled_predicted_and_simulated_on(kind, capsys):
    write_tickets({})
    name = WRITERS[kind](PAIRS)
    run("--classes", "Other", name, "--out", "job", "--settings", "small.json", "--sheet")
    rows = predictions(capsys, "predict", name, "--out", "job", "--answers")
    assert {row["text"]: row["answer"] for row in rows} == TRUTH
    assert {row["predicted"] for row in rows} <= {"Billing", "PII"}
    assert dict(file_examples(configure(dataset=name))) == TRUTH


@pytest.mark.parametrize("kind", WRITERS)
def test_each_keeps_the_limits(kind, monkeypatch):
    assert "exceeds 1,000,000 characters" in cause(WRITERS[kind]([*PAIRS[:3], ("x" * 1_000_001, "PII")]))
    monkeypatch.setattr("dal_text.files.table.MAX_TEXTS", 23)
    monkeypatch.delattr(Table, "_rows")  # the slow pass is not begun
    assert "more than 23 texts" in cause(WRITERS[kind](PAIRS))


def test_a_folder_passes_over_system_files_and_names_all_else_that_it_leaves_out():
    for name in (".DS_Store", "a/.hidden", "a/Thumbs.db", "__MACOSX/a/._1", ".git/config", "README"):
        write(f"texts/{name}", b"\0\xff")
    write("texts/a/1", "\ufefftwo\r\nlines")
    write("texts/b/é.eml", "café")
    write("elsewhere/secret.txt", "secret")
    Path("texts/b/out.txt").symlink_to("../../elsewhere/secret.txt")
    Path("texts/c").symlink_to("../elsewhere")
    Path("texts/b/loop").symlink_to("loop")
    Path("texts/b/within.txt").symlink_to("é.eml")
    os.mkfifo("texts/b/pipe")
    table = Table("texts", quiet=True)
    assert table.labels() == {"two lines": "a", "café": "b"}
    assert [record.cells[2] for record in table] == ["a/1", "b/within.txt", "b/é.eml"]
    assert table.notices == [
        "Left out, as no file within the folder: 'c', 'b/loop', 'b/out.txt' and 'b/pipe'.",
        "Left out, as in no class's folder: 'README'.",
    ]


def test_a_folder_without_folders_is_unlabelled_and_so_is_a_blank_class():
    as_folder([("one", "a"), ("two", "b"), ("three", "unlabelled")])
    assert Table("texts/a").labels() == {"one": ""}
    assert "file unlabelled/2.txt: 'unlabelled' may mean unlabelled" in cause("texts")
    assert Table("texts", blank=["unlabelled"]).labels() == {"one": "a", "two": "b", "three": ""}


@pytest.mark.parametrize("name, content, expected", [
    ("train/pos/1.txt", "good", "train/pos is a folder too"),
    ("data/train.csv", "text\na", "train.csv is not one text"),
    ("a/1.txt", "café".encode("cp1252"), "1.txt cannot be read as utf-8"),
    ("a/1.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "1.png has a NUL byte"),
    (".hidden", "", "has no texts"),
], ids=range(5))  # fmt: skip
def test_a_folder_of_something_else_is_refused(name, content, expected):
    write(f"texts/{name}", content)
    assert expected in cause("texts")


def test_nothing_is_written_among_a_folders_texts_and_its_new_files_are_learnt(capsys):
    write_tickets({})
    as_folder(PAIRS)
    assert "among your texts" in refusal(capsys, "texts", "--out", "texts/job")
    run("texts", "--out", "job", "--settings", "small.json", "--sheet")
    assert "among your texts" in refusal(
        capsys, "predict", "texts", "--out", "job", "--output", "texts/p.csv"
    )
    write("texts/Spam/1.txt", "win a prize")
    run("predict", "texts", "--out", "job")
    assert dal.Classifier.load("job").classes == ["Billing", "PII", "Spam"]


def test_parquet_gives_each_type_as_a_cell():
    columns = dict(
        sentence=["we met at the station", "call me after work today", None],
        label=[1.0, float("nan"), None],
        day=pd.to_datetime(["2024-01-02"] * 3),
        image=[b"\x89\xff", b"plain", None],
        tags=[["é"], [], None],
    )
    table = Table(as_parquet(columns), quiet=True)
    assert table.labels() == {"we met at the station": "1.0", "call me after work today": ""}
    day = "2024-01-02 00:00:00"
    assert [record.cells[2:] for record in table] == [[day, "", '["é"]'], [day, "plain", "[]"], [day, "", ""]]


def test_hugging_faces_numbers_become_its_names():
    texts = dict(text=["a", "b", "c"])
    as_parquet(texts | dict(kind=[1, -1, 0]), dict(kind=named("neg", "Pos")))
    assert Table("a.parquet", label_column="kind").labels() == {"a": "Pos", "b": "", "c": "neg"}
    lists = dict(label={"feature": named("joy", "fear"), "_type": "Sequence"})
    assert Table(as_parquet(texts | dict(label=[[1], [], [0]]), lists)).labels() == dict(
        a="fear", b="", c="joy"
    )
    assert "row 2 has the label" in cause(as_parquet(texts | dict(label=[[1], [0, 1], []]), lists))
    assert "row 3 has class 2" in cause(
        as_parquet(texts | dict(label=[0, 1, 2]), dict(label=named("x", "y")))
    )


def test_parquet_that_cannot_be_read_is_refused(monkeypatch):
    whole = Path(as_parquet(dict(text=["a" * 99, "b"]))).read_bytes()
    assert "save it again" in cause("cut.parquet", whole[:-20])
    assert "save it again" in cause("hole.parquet", whole[:4] + b"\xff" * 30 + whole[34:])
    monkeypatch.setattr("dal_text.files.parquet.MAX_BYTES", 99)
    assert "smaller row_group_size" in cause("a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "needs the extra `parquet`" in cause("a.parquet")


def test_a_frame_is_simulated_on_as_its_file_is_and_only_its_texts_and_labels_are_stored():
    frame = pd.DataFrame(dict(email="ann@example.org", body=list(TRUTH), kind=[0, 1] * 11 + [0, None]))
    frame.index = frame.index[::-1]
    given = with_frames_stored(dict(dataset=frame, text_column=2, label_column="kind"))
    assert file_examples(configure(**given)) == [
        (text, str(n % 2)) for n, text in enumerate(list(TRUTH)[:23])
    ]
    (stored,) = Path("runs").iterdir()
    assert stored.samefile(given["dataset"]) and "ann@" not in stored.read_text()
    with pytest.raises(dal.UserError, match="the frame has no column 'label'"):
        with_frames_stored(dict(dataset=frame))
    with pytest.raises(dal.UserError, match="the frame, row 2: 'NA' may mean"):
        with_frames_stored(dict(dataset=pd.DataFrame(dict(text=["a", "b"], label=["x", "NA"]))))


def test_a_frames_own_numbers_name_its_columns():
    frame = pd.DataFrame([(number, *pair) for number, pair in enumerate(PAIRS)])
    assert Table(frame, 1, 2, quiet=True).labels() == TRUTH
    assert Table(pd.DataFrame(PAIRS), 0, 1, quiet=True).labels() == TRUTH
    assert Table(frame.set_axis(list("abc"), axis=1), 2, 3, quiet=True).labels() == TRUTH


def test_simulate_takes_frames():
    train, test = (pd.DataFrame(pairs, columns=["text", "label"]) for pairs in (PAIRS[:21], PAIRS[21:]))
    (done,) = dal.simulate(dataset=train, test_file=test, acq="random", rounds=0, **SMALL)
    assert list(done.rows[0]["recall"]) == ["Billing", "PII"]
    assert dict(file_examples(done.settings)) == dict(PAIRS[:21])
    with pytest.raises(dal.UserError, match="`dataset` is of type ndarray"):
        dal.simulate(dataset=train.to_numpy())


CLEAN = {'Good, "very" good': "Pos", "not yet": "", "bad": "neg"}
LISTS = [[text, label or None] for text, label in CLEAN.items()]
CSV = 'text,label\n"Good, ""very"" good",Pos\nnot yet,\nbad,neg\n'


@pytest.mark.parametrize("name, content", [
    ("a.json", json.dumps(LISTS, indent=2)),
    ("a.json", "[\n" + ",\n".join(map(json.dumps, LISTS)) + "\n]"),
    ("a.json", json.dumps({"data": LISTS})),
    ("a.json", json.dumps([["Label", "Text"], *(pair[::-1] for pair in LISTS)])),
    ("a.json", json.dumps([LISTS[0], ["not yet"], [], LISTS[2]])),
    ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, LISTS))),
    ("a.jsonl", "\r".join(map(json.dumps, LISTS))),
    ("a.tsv", '__label__Pos\tGood, "very" good\nnot yet\n__label__neg\tbad\n'),
    ("a.txt", '__label__Pos Good, "very" good\nnot yet\n__label__neg\tbad\n'),
    ("a.ft.txt", '\ufeffnot yet\r\n\r\nGood, "very" good __label__Pos\r\n__label__neg , bad\r\n'),
    ("a.csv", f"```\n{CSV}```\n"),
    ("a.csv", f'Here is the text, with its label:\r\n\r\n```csv\r\n{CSV}```\r\n\r\nSay "more" for more.'),
    ("a.txt", f"\n~~~csv\n{CSV}~~~"),
    ("a.md", f'# 5" screens\n\n```\n{CSV}```\n'),
    ("a.md", "```tsv\ntext\tlabel\n" + "\n".join(map("\t".join, CLEAN.items())) + "\n```"),
], ids=range(15))  # fmt: skip
def test_other_layouts_read_like_the_clean_file(name, content):
    assert labels(name, content) == CLEAN


def test_lists_in_another_order_take_their_columns_by_number():
    content = json.dumps([[7, "x", "a"], [8, "y", "b"]])
    assert "'column 3'" in cause("a.json", content)
    assert labels("a.json", content, text_column=3, label_column="2") == {"a": "x", "b": "y"}
    assert "item 2 has more than 2 members" in cause("a.json", '[["a", "x"], ["b", "x", "y"]]')


def test_a_label_of_fasttexts_is_found_however_late_and_only_at_a_lines_end():
    assert labels("a.txt", "plain\n" * 300 + "__label__x late") == {"plain": "", "late": "x"}
    assert labels("a.txt", "is __label__x the prefix") == {"is __label__x the prefix": ""}
    assert labels("a.txt", "label\ttext\n__label__x\ta") == {"a": "__label__x"}
    assert "line 2 has a __label__ within" in cause("a.txt", '__label__x a\n"__label__y b"')
    assert "line 2 has the label" in cause("a.txt", "__label__x a\n__label__x __label__y b")


def test_an_answer_to_a_whole_line_of_fasttexts_stays_with_its_text():
    write("a.txt", "__label__x one\n__label__y two\n")
    write("job/answers.jsonl", '{"format": 3}\n{"text": "__label__x one", "label": "z", "over": ["x"]}\n')
    with Session.open(Path("job"), Path("a.txt"), Options(settings=SMALL)) as session:
        assert session.texts.item(text_id("one")).label == "z"
    assert list(log().answers) == ["__label__x one"]


@pytest.mark.parametrize("name, before", [
    ("a.md", 'It is 5" long:\n\n```json'), ("a.txt", "Here:\n```JSON"), ("a.json", "Here:\n```json"),
    ("a.json", "```"), ("a.jsonl", "~~~jsonl"),
])  # fmt: skip
def test_json_in_a_fence_is_read_as_it_is_without(name, before):
    truth = {'a 5" nail ```': "Tool", "bread": "food"}
    records = [dict(text=text, label=label) for text, label in truth.items()]
    for content in (json.dumps(records, indent=1), "\n".join(map(json.dumps, records))):
        assert labels(name, f"{before}\n{content}\n```\nMore?\n") == truth
    broken = f"{before}\n{{]\n```\n"
    assert f"line {len(before.splitlines()) + 1} is not valid JSON" in cause(name, broken)
    assert "second fence" in cause(name, f"{before}\n{json.dumps(records[1:])}\n```\n" * 2)


def test_a_fence_within_a_text_is_text_and_a_doubtful_one_is_refused():
    table = 'text,label\n"run\n```csv\na,b\n```\nfails",bug\n'
    for content in (table, f"```csv\n{table}```\n"):
        assert labels("a.csv", content) == {"run ```csv a,b ``` fails": "bug"}
    assert labels("a.tsv", '```\ntext\tlabel\n5" nail\tx\n```\n') == {'5" nail': "x"}
    assert "line 7 starts a second fence" in cause("a.md", f"```\n{CSV}```\n" * 2)
    assert "may lack more" in cause("a.md", f"```\n{CSV}")
    assert "has no table in a ``` fence" in cause("a.md", "# Notes")
