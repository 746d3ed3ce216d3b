"""Tests of dal_text/tables.py."""

import csv

import pytest

from dal_text import tables


def test_columns_are_aligned_to_the_left_unless_named():
    rows = [["class", "count", "note"], ["a\x1b", "1,000", ""], ["longer one", "7", "rare"]]
    assert tables.aligned(rows, right={1}) == [
        "class       count  note",
        "a\ufffd          1,000",
        "longer one      7  rare",
    ]


def test_markdown_keeps_text_as_text():
    rows = [["macro_f1", "b"], ["a|b\n", r"_c_ *d* `e` <f> [g] $h$ ~i~ &lt; \ __j"]]
    assert tables.markdown(rows).splitlines() == [
        "| macro_f1 | b |",
        "| --- | --- |",
        "| a\\|b\ufffd | " + r"\_c\_ \*d\* \`e\` \<f> \[g] \$h\$ \~i\~ \&lt; \\ \_\_j |",
    ]


@pytest.mark.parametrize("cell", ["=1+1", " @a", "-", "+a", "-1+1", "+0.01 (one seed)"])
def test_a_formula_becomes_text(cell):
    assert tables.as_text(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["", "a=b", "-0.5", "+1,000", "'tis"])
def test_other_cells_stay_as_they_are(cell):
    assert tables.as_text(cell) == cell


def test_csv_keeps_text_as_text():
    text = tables.comma_separated([["=a", 'b, "c"'], ["-0.5", "d\r"]])
    assert list(csv.reader(text.splitlines())) == [["'=a", 'b, "c"'], ["-0.5", "d\ufffd"]]


def test_latex_keeps_text_as_text():
    rows = [["a_b", "50% & #1"], [r"[x]\input{y}", "*$^~ ± <\n"]]
    assert tables.latex(rows).splitlines() == [
        r"\begin{tabular}{ll}",
        r"\hline",
        r"a\_b & 50\% \& \#1 \\",
        r"\hline",
        r"{[}x]\textbackslash{}input\{y\} & {*}\$\textasciicircum{}\textasciitilde{} $\pm$ \textless{}? \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_latex_sets_a_minus_and_wraps_a_long_text():
    lines = tables.latex([["top-3", "text"], ["-0.1 (-0.3 to +0.1)", "word " * 30]]).splitlines()
    assert lines[0] == r"\begin{tabular}{lp{0.50\linewidth}}"
    assert lines[2] == r"top-3 & text \\"
    assert lines[4].startswith("$-$0.1 ($-$0.3 to +0.1) & word")
