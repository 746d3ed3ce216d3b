"""The tables of docs/reporting.md are those of the stored runs."""

import importlib
import shutil

import pytest

from helpers import ROOT


@pytest.mark.parametrize("name", ["class-counts", "screening"])
def test_the_page_shows_what_the_script_makes_of_its_table(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    script = importlib.import_module(name.replace("-", "_"))
    monkeypatch.setattr(script, "measure", lambda **_: pytest.fail(f"{name}.csv lacks runs"))
    monkeypatch.setattr("sys.argv", [name, shutil.copy(ROOT / "docs/results" / f"{name}.csv", ".")])
    script.main()
    table = capsys.readouterr().out
    assert table.count("\n|") >= 3
    assert table in (ROOT / "docs/reporting.md").read_text("utf-8")
