import csv
import json
import re
import unicodedata

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dal import UserError
from dal_text.files.spelling import class_name, tidy
from dal_text.files.table import Table


@pytest.fixture
def read(tmp_path):
    """The classes that a file with these labels gives, row by row."""

    def classes(labels, ending=".csv", **options):
        path = tmp_path / f"a{ending}"
        with path.open("w", encoding="utf-8", newline="") as file:
            if ending == ".csv":
                csv.writer(file).writerows([("text", "label"), *enumerate(labels)])
            else:
                file.writelines(
                    json.dumps({"text": f"t{n}", "label": c}) + "\n" for n, c in enumerate(labels)
                )
        return list(Table(path, **options).labels().values())

    return classes


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text("-0012.,A ٣\u200b", max_size=6))
def test_the_form_by_which_classes_are_matched_stays(label):
    name = tidy(unicodedata.normalize("NFKC", label)).lower()
    assert class_name(label) == re.sub(r"^(-?)0*(\d+)([.,]00?)?$", r"\1\2", name)


def test_values_from_python():
    assert list(map(class_name, [None, np.float32("nan"), torch.tensor(1.0), True])) == ["", "", "1", "true"]
    pandas = pytest.importorskip("pandas")
    assert class_name(pandas.NA) == class_name(pandas.NaT) == ""


def test_a_texts_identity():
    assert tidy("\ufeff Cafe\u0301\u200b\xa0\r\n Ｂ ") == "Café Ｂ"


@pytest.mark.parametrize("ending", [".jsonl", ".csv"])
def test_a_list_of_one_class_is_that_class(read, ending):
    labels = [["Bug"], [], [None], [""], ["bug", "Bug"], [1], "[urgent]"]
    assert read(labels, ending) == ["Bug", "", "", "", "Bug", "1", "[urgent]"]


@pytest.mark.parametrize("ending, line", [(".jsonl", 2), (".json", 2), (".csv", 3)])
@pytest.mark.parametrize("label", [["bug", "billing"], [0, 1], [[0, 4, "name"]], {"choices": ["bug"]}])
def test_several_classes_for_a_text_are_refused_with_their_line(read, ending, line, label):
    with pytest.raises(UserError, match=f"line {line} has the label .* one class for a text"):
        read(["bug", label], ending)


def test_lists_as_pandas_and_postgres_save_them(read):
    assert read(["{bug}", "{}", '{"a b"}', "('bug',)", "(none of these)"]) == [
        "bug",
        "",
        "a b",
        "bug",
        "(none of these)",
    ]
    for cell in ("['bug' 'billing']", "['bug'\n 'billing']", "{bug,billing}", "{'bug', 'billing'}"):
        with pytest.raises(UserError, match="one class for a text: keep one"):
            read(["bug", cell])


def test_joined_classes_are_noticed_when_none_stands_alone(read):
    with pytest.raises(UserError, match="'bug;billing' and 'bug;ui' may join"):
        read(["bug;billing", "bug;ui", "other"])


@pytest.mark.parametrize("cell", [f"bug{mark}billing" for mark in (";", ", ", "|", "/", " and ", "#", "\n")])
def test_a_cell_that_joins_classes_is_the_users_to_settle(read, cell):
    labels = ["bug", "billing", cell]
    with pytest.raises(UserError, match=f"line 4: {re.escape(repr(tidy(cell)))} may join several classes"):
        read(labels)
    assert read(labels, blank=[cell]) == ["bug", "billing", ""]
    assert read(labels, classes=[cell]) == ["bug", "billing", tidy(cell)]


def test_joined_numbers_are_named_as_the_cause_however_many_they_are(read):
    with pytest.raises(UserError, match="line 3: '1,7' may join several classes.* --classes 1,7$"):
        read(["1", "1,7", "2"])
    with pytest.raises(UserError, match="line 29: '1,2', .* may join several classes"):
        read([*range(1, 28), *(f"{a},{b}" for a in range(1, 28) for b in range(a + 1, 28))])


@pytest.mark.parametrize(
    "value",
    ["NA", "N/A", "n.a.", "null", "NaN", "#N/A", "<NA>", "#REF!", "#DIV/0!", r"\N", "-1", "-1.0", "-99"]
    + ["None", "?", "-", "unknown", "TBD", "TODO", "not labelled", "unsup"],
)
def test_a_label_that_may_mean_none_is_the_users_to_settle(read, value):
    labels = ["0", "1", value]
    with pytest.raises(UserError, match="line 4: .*--blank .*--classes") as error:
        read(labels)
    assert repr(value) in str(error.value)
    assert read(labels, blank=[value]) == ["0", "1", ""]
    assert read(labels, classes=[value]) == ["0", "1", value]


def test_all_such_labels_are_named_at_once_ready_for_the_shell(read):
    with pytest.raises(UserError, match="--blank NA '#N/A' -1,"):
        read(["pos", "NA", "#N/A", "-1"])
    assert read(["NA", "n"], blank="NA", classes=["na"]) == ["", "n"]


@pytest.mark.parametrize("labels, names", [
    (["TRUE", "1", "yes", "no"], "'1', 'TRUE' and 'yes'"),
    (["N", "0", "y"], "'0' and 'N'"),
    (["bug", "Bug.", "etc.", "c++", "c"], "'bug' and 'Bug.'"),
    (["not spam", "not_spam", "spam"], "'not spam' and 'not_spam'"),
    (["0.5", "0,50", "2"], "'0,50' and '0.5'"),
    (["pos", "Positive", "neg"], "'pos' and 'Positive'"),
])  # fmt: skip
def test_classes_that_seem_to_be_one_are_the_users_to_settle(read, labels, names):
    with pytest.raises(UserError, match=rf"line \d: {names} may be one class: .* --classes"):
        read(labels)
    assert read(labels, classes=labels) == labels


@pytest.mark.parametrize("labels", [
    ["-1", "1"], ["-2", "-1", "0", "1", "2"], ["yes", "no"], ["sci/tech", "sports"], ["a", "a-", "a+"],
    ["positive", "very positive"], ["1.1", "11", "1-1"], ["nat geo", "national"], ["+", "-"],
])  # fmt: skip
def test_ordinary_classes_pass_in_silence(read, capsys, labels):
    assert read(labels) == labels
    assert capsys.readouterr().err == ""


def test_numbers_in_exponent_form_are_those_numbers(read):
    assert read(["0e+00", "1.000000000000000000e+00", "1.2E+01", "1", "2e5"]) == ["0", "1", "12", "1", "2e5"]
