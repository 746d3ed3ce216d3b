"""The figures of docs/reporting.md are those of the stored runs."""

import importlib
import shutil

import pytest

from helpers import ROOT

PAGE = ROOT / "docs/reporting.md"


def printed(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    script = importlib.import_module(name.replace("-", "_"))
    monkeypatch.setattr(script, "measure", lambda **_: pytest.fail(f"{name}.csv lacks runs"))
    monkeypatch.setattr("sys.argv", [name, shutil.copy(ROOT / "docs/results" / f"{name}.csv", ".")])
    script.main()
    table = capsys.readouterr().out
    assert table.count("\n|") >= 3
    return table


def test_the_page_shows_the_table_of_screening(monkeypatch, capsys):
    assert printed("screening", monkeypatch, capsys) in PAGE.read_text("utf-8")


def test_the_page_gives_the_lowest_coverage_of_class_counts(monkeypatch, capsys):
    rows = [line.split("|") for line in printed("class-counts", monkeypatch, capsys).strip().splitlines()[2:]]
    covered, worst = (min(float(row[column]) for row in rows) for column in (3, 5))
    assert f"at least {covered:.1%} of the intervals" in PAGE.read_text("utf-8")
    assert f"{worst:.1%} for the worst class" in PAGE.read_text("utf-8")
