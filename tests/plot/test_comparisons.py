"""A comparison rests on what it claims to: the same texts, the same names, and what a method was given."""

import csv
import json
from pathlib import Path

import pytest
from plotting import forge, lines_of, methods, plotted, table

import dal
from dal_plot.curves_csv import read_table
from dal_runs import folders
from dal_runs.names import method_name
from dal_runs.planning import plan
from dal_runs.settings import OF_THE_METHOD, RunSettings, without_effect
from dal_text import disk
from helpers import SMALL, run, write_tickets

pytestmark = pytest.mark.slow


def twin(probs):
    return dal.acquire("margin", probs)


def set_sizes(folder, *sizes):
    rows = folders.read_rows(folder)
    folders.write_rows(folder, [row | dict(tested=size) for row, size in zip(rows, sizes, strict=True)])


def test_equal_methods_have_no_gain_whichever_of_their_rounds_were_once_the_last(capsys, figures):
    def simulate(rounds, *acq):
        return dal.simulate(**SMALL | dict(test_sample=50, race=False, rounds=rounds, acq=list(acq)))

    (short,) = simulate(1, "margin")
    whole, sample = short.rows[1]["accuracy"], short.rows[1]["sample"]["accuracy"]
    assert whole != sample
    simulate(2, twin)
    rows = table(plotted(capsys, "runs", "--against", "margin", "--budgets", 25).out)
    assert rows["own:twin"]["gain over margin"] == "+0.0000 (one seed)"
    assert rows["own:twin"]["at 25"] == rows["margin"]["at 25"] == f"{sample:.3f}"
    assert [row["at 25, on the whole test set"] for row in rows.values()] == [f"{whole:.3f}", ""]

    extended, unbroken = simulate(2, "margin", twin)
    assert extended.rows[1].pop("whole")["accuracy"] == whole
    for one, other in zip(extended.rows, unbroken.rows, strict=True):
        assert one | dict(seconds=0) == other | dict(seconds=0)
    out = plotted(capsys, "runs", "--against", "margin").out
    assert table(out)["own:twin"]["gain over margin"] == "+0.0000 (one seed)"
    assert "Every round was tested on 50 texts." in out
    assert plotted(capsys, "figures/curves.csv", "--against", "margin").out == out

    for acq, size, accuracy in [(["margin"], 400, whole), (["margin", twin], 50, sample)]:
        capsys.readouterr()
        ends = {(one.rows[-1]["tested"], one.rows[-1]["accuracy"]) for one in simulate(1, *acq)}
        assert ends == {(size, accuracy)}
        lines = capsys.readouterr().out.split("\n\n")[-1].splitlines()[1 : 1 + len(acq)]
        assert {tuple(line.split()[2:4]) for line in lines} == {(str(size), f"{accuracy:.4f}")}


def test_rows_that_hold_no_sample_are_compared_only_with_rows_tested_alike(capsys, figures):
    set_sizes(forge({10: 0.5, 20: 0.6, 30: 0.7}), 50, 50, 400)
    set_sizes(forge({10: 0.5, 20: 0.9, 30: 0.7}, acq="bald"), 50, 400, 400)
    out = plotted(capsys, "runs").out
    assert table(out)["bald"]["gain over random"] == "+0.0000 (one seed)"
    assert table(out, 1)["bald"]["over random"] == "+0.0000 (one seed) on 2 budgets"
    assert [row["labels to reach 0.600"] for row in table(out).values()] == ["20", "not reached"]
    assert "tested on 50 or 400 texts" in out


def test_runs_on_two_files_of_one_name_have_no_gain(capsys, figures):
    forge({10: 0.5}, dataset="a/x.csv")
    forge({10: 0.9}, dataset="b/x.csv", acq="bald", config=dict(corpus="decade00"))
    assert "one seed" not in plotted(capsys, "runs").out


@pytest.mark.parametrize("given", [
    dict(acq=["random", "bald"], loop=["retrain", "ceal"], ceal_delta=[0.1, 0.2]),
    dict(acq=["random", "cover", "entropy"], posterior=["dropout", "softmax", "ensemble"], preset="thesis"),
    dict(acq=["random", "bald"], query=[5, 100], passes=[2, dal.FAST["passes"]], rounds=1),
    dict(acq=["random", "margin"], learner=["lstm", twin], max_words=[3, 600]),
    dict(acq=["random", "margin"], find="a"),
    dict(acq="margin", encoder="mine"),
], ids=lambda given: " ".join(given))  # fmt: skip
def test_a_method_has_one_name_in_the_terminal_and_in_plots(given):
    planned = plan("simulate", dict(dataset="subj") | given)
    for s in planned:
        forge({10: 0.5}, config=s.plain() | dict(corpus=f"{s.max_words:06}", scores=""))
    assert methods() == set(map(method_name, planned))


def test_random_under_ceal_is_paired_with_random_in_the_terminal_and_in_plots(capsys, figures):
    plain, ceal = dal.simulate(**SMALL | dict(rounds=1), acq="random", loop=["retrain", "ceal"], ceal_delta=9)
    assert ceal.rows[1]["queried"] == plain.rows[1]["queried"] and ceal.rows[1]["pseudo_labels"]
    difference = (ceal.rows[1]["accuracy"] - plain.rows[1]["accuracy"]) / 2
    gain = f"{round(difference, 12):+.4f} (one seed)"  # it may lie halfway between two figures
    assert capsys.readouterr().out.splitlines()[-3].endswith(gain)
    assert table(plotted(capsys, "runs").out)["random, ceal"]["gain over random"] == gain


@pytest.mark.parametrize("preset", dal.PRESETS)
@pytest.mark.parametrize("acq", ["cover", "bald"])
def test_by_a_setting_lists_each_run_at_its_own_value(capsys, figures, monkeypatch, preset, acq):
    monkeypatch.setattr("dal_plot.curves.draw_curves", lambda *arguments: None)
    settings = dict(preset=preset, acq=acq, init=30, warm_up=7)
    s = RunSettings.restore(json.loads((forge({30: 0.5}, **settings) / "config.json").read_text()))
    numbers = [name for name in OF_THE_METHOD if type(getattr(RunSettings, name)) in (int, float)]
    for name in sorted(set(numbers) - without_effect(s)):
        assert table(plotted(capsys, "runs", "--by", name).out)[acq][name] == str(getattr(s, name))


def test_every_table_says_what_each_method_was_given(capsys, figures):
    for acq in ("random", "bald", "badge"):
        forge({10: 0.5}, acq=acq, units=8)
    forge({10: 0.5}, acq="margin", units=8, warm_up=0)
    forge({10: 0.5}, acq="entropy", units=8, shortlist=1)
    plotted(capsys, "runs", "--tables", "tex")
    plotted(capsys, "runs", "--tables", "tex", "--by", "passes")
    for name in ("methods", "pairs", "passes"):
        latex = Path(f"figures/{name}-subj-fast-test-accuracy.tex").read_text("utf-8")
        assert "of the best-scored, was given to: bald; margin, warm\\_up=0." in latex
        assert "chooses the first texts, was given to: bald." in latex
        assert "In these runs: units=8 (preset: " in latex
    assert "given to: BALD." in plotted(capsys, "figures/curves.csv", "--show", "bald", "BALD").out
    forge({10: 0.5}, acq="bald", preset="thesis", out="thesis")
    assert "given to" not in plotted(capsys, "thesis").out
    assert "given to: bald, preset=fast." in plotted(capsys, "runs", "thesis", "--together").out


def test_show_chooses_and_renames_what_was_selected_too(capsys, monkeypatch):
    drawn = {}
    monkeypatch.setattr("dal_plot.curves.save", lambda *arguments: None)
    monkeypatch.setattr("dal_plot.selection.save", lambda figure, *rest: drawn.update(figure=figure))
    run(acq="random margin", rounds=1, init=20)  # and cover
    for more, name in [([], "Ours"), (["--by", "passes"], "Ours, passes=4")]:
        out = plotted(capsys, "runs", "--show", "margin", "Ours", *more).out
        assert set(lines_of(drawn["figure"].axes[0])) == {name, "random", "pool"}
        assert set(table(out, out.count("### ") - 1)) == {name, "random"}
        with open("figures/queries-demo-fast-test.csv", encoding="utf-8-sig", newline="") as file:
            assert {line["method"] for line in csv.DictReader(file)} == {name, "random"}


def test_a_run_that_stored_its_classes_in_lower_case_gets_the_same_reports(capsys, monkeypatch):
    drawn = []
    for program in ("curves", "selection", "uncertainty"):
        monkeypatch.setattr(f"dal_plot.{program}.save", lambda figure, *rest: drawn.append(figure))
    monkeypatch.setattr("dal_plot.uncertainty.draw_curves", lambda *arguments: None)
    write_tickets(200, lambda n, c: c)
    dal.simulate(**SMALL | dict(dataset="tickets.csv", vectors="none", rounds=1))

    def reports():
        plotted(capsys, "runs")
        wrong = lines_of(drawn[-1].axes[2])["margin"]
        return wrong, plotted(capsys, "runs", "--uncertainty", "--passes", 2).out

    before = reports()
    write_tickets(200, lambda n, c: c.upper())
    assert reports() == before
    assert before[0][25] < 1


def test_foreign_files_of_one_name_are_both_measured(capsys, monkeypatch):
    monkeypatch.setattr("dal_plot.uncertainty.save", lambda *arguments: None)
    monkeypatch.setattr("dal_plot.uncertainty.draw_curves", lambda *arguments: None)
    dal.simulate(**SMALL | dict(rounds=0))
    files = {"a/x.txt": "filler", "b/x.txt": "topic1word", "y.txt": "filler"}
    for name, word in files.items():
        disk.write(Path(name), "".join(f"{word}{n % 6} unheard of words {n}\n" for n in range(40)))
    plotted(capsys, "runs", "--uncertainty", "--foreign", *files, "--passes", 2)
    found = read_table(Path("figures/uncertainty.csv"))[0].metrics
    assert found["foreign:a/x.txt"] == found["foreign:y"] != found["foreign:b/x.txt"]
