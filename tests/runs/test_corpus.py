from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dal import UserError
from dal_runs.data import file_examples, split_by_class

OPTIONS = dict(
    text_column="text",
    label_column="label",
    encoding="utf-8",
    worksheet="",
    header="auto",
    blank=(),
    classes=(),
)


def load(path, content, **options):
    path.write_text(content)
    return file_examples(SimpleNamespace(dataset=str(path), **OPTIONS | options))


def test_the_labelled_texts_come_in_the_files_order(tmp_path, capsys):
    rows = [(f"t{n}", "xy"[n % 2]) for n in range(20, 0, -1)]
    content = "text,label\nlater,NA\n" + "".join(f"{text},{label}\n" for text, label in rows + rows[:1])
    assert load(tmp_path / "a.csv", content, blank=["NA"]) == rows
    summary = "21 texts, 1 duplicate, 0 empty rows, 20 with a label in the file (x: 10, y: 10)"
    assert summary in capsys.readouterr().err


@pytest.mark.parametrize("content, cause", [
    ("text,label\na,x\nb,y", "needs 20 labelled"),
    ("text,team\na,x", r"--label-column from \['text', 'team'\]"),
])  # fmt: skip
def test_a_file_without_enough_labels_is_refused(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path / "a.csv", content)


def test_each_class_is_split_81_9_10_and_mixed():
    labels = ["a"] * 1000 + ["b"] * 100 + ["c"] * 2 + ["d"]
    splits = split_by_class(labels)
    assert [(name, Counter(labels[row] for row in rows)) for name, rows in splits.items()] == [
        ("pool", dict(a=810, b=81, c=1, d=1)),
        ("validation", dict(a=90, b=9)),
        ("test", dict(a=100, b=10, c=1)),
    ]
    assert 25 < sum(labels[row] == "b" for row in splits["pool"][:446]) < 56
    assert splits == split_by_class(labels)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from("abcdefghijklmnopqr"), min_size=20, max_size=60))
def test_every_row_is_in_one_split_no_split_is_empty_and_the_pool_has_every_class(labels):
    splits = split_by_class(labels)
    assert all(splits.values())
    assert sorted(sum(splits.values(), [])) == list(range(len(labels)))
    assert {labels[row] for row in splits["pool"]} == set(labels)


def test_too_few_shared_classes_are_refused():
    with pytest.raises(UserError, match="too few texts share a class"):
        split_by_class(list("aabcdefghijklmnopqrs"))


def test_texts_that_differ_only_in_letter_case_are_one(tmp_path):
    rows = [(f"text {n}", "xy"[n % 2]) for n in range(20)]
    more = [("TEXT 0", "x"), ("Text 1", ""), ("odd", "x"), ("ODD", "y")]
    content = "text,label\n" + "".join(f"{text},{label}\n" for text, label in rows + more)
    assert load(tmp_path / "a.csv", content) == rows
