"""The curves, their tables, and what was selected."""

import csv
import itertools
import shutil
from pathlib import Path

import pytest
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from plotting import forge, lines_of, made_by, methods, plotted, table

import dal
import plot
from dal_plot.curves_csv import read_table, write_table
from dal_plot.panels import names_of
from dal_plot.points import Key, Point
from dal_runs.names import Method
from dal_runs.planning import THESIS_METHODS
from dal_runs.settings import NEUTRAL
from helpers import refusal, run, write_tickets


def test_the_table_has_known_values(capsys, figures):
    curves = dict(random=[[0.7, 0.8], [0.8, 0.9]], bald=[[0.85, 0.85], [0.9, 0.94], [0.86]])
    for acq, seeds in curves.items():
        for seed, curve in enumerate(seeds):
            forge(dict(zip((210, 1010), curve, strict=False)), seed, acq=acq, preset="thesis")
    output = plotted(capsys, "runs").out
    assert table(output)["bald"] == {
        "method": "bald",
        "seeds": "3",
        "at 210": "0.870 ± 0.026 (thesis 0.797)",
        "at 1,010": "0.895 ± 0.064 (thesis 0.848)",
        "over the curve": "0.870 ± 0.026 (1 budget)",
        "gain over random": "+0.0850 (-0.1056 to +0.2756)",
        "labels to reach 0.850": "210",
        "calibration error": "0.100 ± 0.000",
    }
    assert "standard deviation" in output
    assert "95% interval" in output
    assert lines_of(figures["curves"].axes[1])["bald (n = 3)"] == pytest.approx({210: 0.125, 1010: 0.045})
    output = plotted(capsys, "runs", "--against", "bald", "--target", 0, "--budgets", 210).out
    random = table(output)["random"]
    assert random["gain over bald"] == "-0.0850 (-0.2756 to +0.1056)"
    assert random["labels to reach 0.000"] == "210"
    assert "at 1,010" not in random


def test_every_pair_has_its_gain_on_the_seeds_and_budgets_that_it_shares(capsys, figures):
    for seed, (start, gain) in enumerate([(0.5, 0.01), (0.7, 0.02), (0.6, 0.03)]):
        forge({10: start, 20: start}, seed)
        forge({10: start, 20: start + 2 * gain}, seed, acq="bald")
    forge({8100: 0.9}, command="train", config=dict(acq="random"))
    pairs = table(plotted(capsys, "runs").out, 1)
    assert [list(row.values()) for row in pairs.values()] == [
        ["random", "", "-0.0200 (-0.0448 to +0.0048)"],
        ["bald", "+0.0200 (-0.0048 to +0.0448)", ""],
    ]
    forge({20: 0.8, 30: 0.9}, 1, acq="margin")
    forge({20: 0.8}, 7, acq="entropy")
    pairs = table(plotted(capsys, "runs").out, 1)
    assert pairs["margin"]["over bald"] == "+0.0600 (one seed) on 1 budget"
    assert pairs["bald"]["over random"] == "+0.0200 (-0.0048 to +0.0448) on 2 budgets"
    assert pairs["entropy"]["over random"] == ""


def test_tables_are_written_in_each_format_and_keep_text_as_text(capsys, figures):
    forge({10: 0.5})
    forge({10: 0.75}, config=dict(acq="=a_b%|$.py:f"))
    output = plotted(capsys, "runs", "--tables", "md", "csv", "tex").out
    methods, pairs = (Path(f"figures/{name}-subj-fast-test-accuracy") for name in ("methods", "pairs"))
    assert output == "".join(path.with_suffix(".md").read_text("utf-8") + "\n" for path in (methods, pairs))
    assert r"| =a_b%\|\$.py:f | +0.2500 (one seed) |  |" in output
    with pairs.with_suffix(".csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[2] == ["'=a_b%|$.py:f", "'+0.2500 (one seed)", ""]
    latex = pairs.with_suffix(".tex").read_text("utf-8")
    assert r"=a\_b\%\textbar{}\$.py:f & +0.2500 (one seed) &  \\" in latex
    assert r"The 95\% intervals" in latex


@pytest.mark.slow
def test_plot_draws_unfinished_runs_keeps_text_as_text_and_redraws_from_its_table(capsys):
    write_tickets(300, lambda n, c: "$\\frac{" + c + "$\x1b")
    name = Path("tickets.csv").rename("=1+1$^$\x1b.csv").name
    common = dict(dataset=name, vectors="none", out="my-search-\x1b")
    run(acq="random bald", **common)
    run(acq="bald", loop="ceal", rounds=1, **common)
    assert dal.main(["train", "--dataset", name, "--vectors", "none", "--units", "8", "--out", "all"]) == 0
    first = plotted(capsys, common["out"], "all", "--out", "to\x1b", "--pdf")
    assert "| bald, ceal | 1 |" in first.out
    assert "| all labels (" in first.out
    assert "text queried for round" in first.out
    assert "\x1b" not in first.out + first.err
    selection = "selection-=1+1$^$_.csv-fast-test"
    written = {"curves.csv", "curves.png", "curves.pdf", f"{selection}.png", f"{selection}.pdf"}
    written.add(selection.replace("selection", "queries") + ".csv")
    assert {path.name for path in Path("to\x1b").iterdir()} == written
    assert Path("to\x1b/curves.pdf").read_bytes().startswith(b"%PDF")
    with open("to\x1b/curves.csv", encoding="utf-8") as file:
        assert {row["dataset"] for row in csv.DictReader(file)} == {"'=1+1$^$\ufffd.csv"}

    assert first.out.startswith(plotted(capsys, "to\x1b/curves.csv", "--out", "again").out)
    assert Path("again/curves.png").read_bytes() == Path("to\x1b/curves.png").read_bytes()
    assert "no finished round" in refusal(capsys, ["again"], plot.main)
    assert " bald, ceal;" in refusal(capsys, ["to\x1b/curves.csv", "--against", "ceal"], plot.main)


def test_queried_texts_are_listed_as_they_were_written_with_score_and_predicted_class(capsys, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *arguments, **options: None)
    examples = [(f"={text.upper()}, Don't", label) for text, label in dal.demo_examples()[:300]]
    monkeypatch.setattr(dal, "demo_examples", lambda: examples)
    _, margin, _ = run(acq="margin random", init=20).values()
    output = plotted(capsys, "runs").out
    with open("figures/queries-demo-fast-test.csv", encoding="utf-8-sig", newline="") as file:
        lines = list(csv.DictReader(file))
    assert [line["score"] for line in lines if line["method"] == "random"] == [""] * 10
    lines = [line for line in lines if line["method"] == "margin"]
    for line, row, at in zip(lines, [margin[1]] * 5 + [margin[2]] * 5, [*range(5)] * 2, strict=False):
        text, label = examples[row["queried"][at]]
        assert (line["text"], line["class"], line["predicted"]) == ("'" + text, label, row["predicted"][at])
        assert (int(line["round"]), float(line["score"])) == (row["round"], row["scores"][at])
    first = lines[0]
    assert f"| margin | {first['class']} | {first['predicted']} | {first['score']} | =" in output
    assert first["text"][1:] in output


@pytest.mark.parametrize("text", ["=1+1", " @a", "-", "'", "'=a", "it's", 'a, "b"', "a b=c", "é\u2028"])
def test_the_table_gives_back_what_it_was_given(text):
    recipe = Method.of(text, find=text)
    points = [Point(Key(text, text, "test"), recipe, 0, 10, {text: -0.1 / 3, "accuracy": 0.5})]
    write_table(Path("curves.csv"), points, names_of(points))
    assert read_table(Path("curves.csv")) == points
    with open("curves.csv", encoding="utf-8", newline="") as file:
        cells = [cell for line in csv.reader(file) for cell in line]
    assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == [str(-0.1 / 3)]


def test_a_table_of_release_0_2_is_read_and_kept_apart_from_run_folders(capsys, figures):
    lines = ["dataset,preset,split,method,seed,labels,accuracy,calibration", ""]
    for method, accuracy in {"random": 0.6, "random loop=head": 0.7, "bald loop=head": 0.75}.items():
        lines.append(f"subj,fast,test,{method},0,10,{accuracy},0.1")
    Path("old.csv").write_text("\r\n".join(lines), "utf-8-sig", newline="")
    gain = table(plotted(capsys, "old.csv").out)["bald, head"]["gain over random"]
    assert gain == "+0.0500 (one seed) over random, head"
    forge({10: 0.9}, config=dict(scores=""))
    rows = table(plotted(capsys, "old.csv", "runs").out)
    assert rows["random"]["at 10"] == "0.600"
    assert [row["at 10"] for name, row in rows.items() if name.startswith("random, corpus=c0ffee")] == [
        "0.900"
    ]


def test_a_method_is_named_by_what_can_change_its_results():
    for seed, name in enumerate(sorted(NEUTRAL - {"dataset", "vectors"})):
        forge({10: 0.5}, seed, acq="bald", units=8, config={name: "1"})
    forge({10: 0.5}, 90, acq="bald", units=8, without=["scores"], config=dict(format=2))
    forge({10: 0.5}, units=8)
    forge({10: 0.5}, 1, units=8, without=["warm_up"], config=dict(format=1))
    assert methods() == {"random", "bald"}
    forge({10: 0.5}, acq="bald", units=8, without=["warm_up"], config=dict(format=1))
    forge({10: 0.5}, acq="bald", units=8, vectors="none")
    forge({10: 0.5}, acq="bald", units=8, config=dict(acq="new", loop="newer", newest=[1]))
    forge({10: 0.5}, config=dict(preset="unheard of", split="held back"))
    assert methods() == {
        "random",
        "bald, warm_up=20, vectors=glove",
        "bald, warm_up=0, vectors=glove",
        "bald, warm_up=20, vectors=none",
        "new, newer, newest=[1]",
    }


def test_a_random_start_set_is_one_method_in_any_precision_of_the_passes():
    for seed, precision in enumerate(["float32", "bfloat16"]):
        forge({210: 0.8}, seed, init=210, rounds=0, precision=precision)
        forge({10: 0.5, 110: 0.8}, seed, acq="bald", precision=precision)
    assert methods() == {"random", "bald, precision=float32", "bald, precision=bfloat16"}


def test_edited_code_is_another_method_and_is_never_run(capsys, figures):
    Path("mine.py").write_text("raise SystemExit('plot.py ran this')")
    for code, accuracy in [("111111", 0.5), ("222222", 0.7)]:
        forge({10: accuracy}, config=dict(learner="./mine.py:fit", code=code, race=False))
    forge({10: 0.8}, acq="margin", config=dict(learner="mine.py:fit", code="222222", race=False))
    forge({10: 0.8}, acq="margin", config=dict(acq="mine.py:score", code="333333", scores=""))
    for scores in ("444444", "555555"):
        forge({10: 0.8}, acq="bald", config=dict(scores=scores))
    rows = table(plotted(capsys, "runs").out)
    own = {f"{name} on mine.py:fit" for name in ("random, code=111111", "random, code=222222")}
    margin = "margin, code=222222 on mine.py:fit"
    assert set(rows) == own | {margin, "mine.py:score", "bald, scores=444444", "bald, scores=555555"}
    assert rows[margin]["gain over random"] == "+0.1000 (one seed) over random, code=222222 on mine.py:fit"


@pytest.mark.parametrize(
    "other, name", [(made_by("bbbbbb00"), "bbbbbb"), (dict(versions=dict(dal="0.3.1")), "0.3.1")]
)
def test_no_mean_or_gain_over_random_mixes_two_codes(capsys, figures, other, name):
    forge({10: 0.5})
    forge({10: 0.6}, acq="bald")
    forge({10: 0.8}, acq="bald", config=other)
    out = plotted(capsys, "runs").out
    assert {method: (row["at 10"], row["gain over random"][:7]) for method, row in table(out).items()} == {
        "random, source=aaaaaa": ("0.500", ""),
        "bald, source=aaaaaa": ("0.600", "+0.1000"),
        f"bald, source={name}": ("0.800", ""),
    }
    assert table(plotted(capsys, "figures/curves.csv").out) == table(out)


def test_cover_is_a_baseline_under_the_thesis_preset_too(capsys, figures):
    forge({10: 0.5}, preset="thesis", acq="cover")
    forge({10: 0.75}, preset="thesis", acq="bald")
    assert (
        table(plotted(capsys, "runs", "--against", "cover").out)["bald"]["gain over cover"]
        == "+0.2500 (one seed)"
    )


def test_a_gain_over_another_model_says_so_and_stale_code_is_no_baseline(capsys, figures):
    def gains():
        rows = table(plotted(capsys, "runs").out)
        return [row["gain over random"] for name, row in rows.items() if name.startswith("margin")]

    forge({10: 0.5})
    forge({10: 0.75}, acq="margin", config=dict(learner="mine.py:tfidf", code="b", race=False))
    assert gains() == ["+0.2500 (one seed) over random with the default learner"]
    forge({10: 0.25}, config=dict(learner="mine.py:tfidf", code="a", race=False))
    assert gains() == [""]


def test_only_the_trials_of_a_search_are_left_out():
    small = ["--units", "8", "--hidden", "0", "--steps", "2", "--pool-dims", "8", "--jobs", "1"]
    assert dal.main(["search", "--trials", "1", *small]) == 0
    (search,) = Path("runs").glob("*-search-*")
    search.rename("runs/renamed")
    assert methods() == set()
    assert dal.main(["train", "--split", "validation", "--out", "runs/my-search-1", *small]) == 0
    assert methods() == {"all labels"}


def test_any_recorded_metric_is_drawn_and_runs_without_it_are_named(capsys, figures):
    forge({10: {"a": 0.1, "b": 1}, 20: {"a": 0.2, "b": 1}}, metric="recall")
    forge({10: {"a": 0.1, "b": 1}, 20: {"a": 0.6, "b": 1}}, metric="recall", acq="margin")
    forge({10: 0.3, 20: 0.05}, metric="calibration", acq="bald")
    forge({10: None, 20: 7}, metric="found", acq="entropy")
    forge({10: 0.9}, 1, metric="calibration", acq="margin")
    for source in ("runs", "figures/curves.csv"):
        out, err = plotted(capsys, source, "--metric", "recall:a")
        assert set(table(out)) == {"random", "margin"}
        assert table(out)["margin"]["at 20"] == "0.600"
        assert table(out)["margin"]["calibration error"] == "0.100"
        assert "bald: no recall:a was recorded (seed 0)" in err
        assert lines_of(figures["curves-recall:a"].axes[0])["margin (n = 1)"] == {10: 0.1, 20: 0.6}
        assert table(plotted(capsys, source, "--metric", "found").out)["entropy"]["at 20"] == "7.000"
    bald = table(plotted(capsys, "runs", "--metric", "calibration").out)["bald"]
    assert bald["labels to reach 0.100"] == "20"
    assert "found, recall:a, recall:b" in refusal(capsys, ["runs", "--metric", "recall"], plot.main)


def test_one_panel_holds_the_authors_points_a_replica_and_both_presets(capsys, figures):
    replica = dict(preset="thesis", config=dict(learner="experiments/author.py:recipe", code="111111"))
    for labels, accuracy in {210: 0.78, 510: 0.81}.items():
        forge({labels: accuracy}, init=labels, rounds=0, **replica)
    forge({10: 0.5, 210: 0.8, 510: 0.85}, acq="bald", **replica)
    forge({10: 0.6, 510: 0.9}, acq="bald")
    rows = table(plotted(capsys, "runs", "--together", "--author").out)
    name = "preset=thesis on author.py:recipe"
    assert rows[f"bald, {name}"]["gain over random"] == f"+0.0300 (one seed) over random, {name}"
    assert rows["bald, preset=fast"]["gain over random"] == ""
    axes = figures["curves"].axes[0]
    lines = lines_of(axes)
    named = {
        text.get_text(): lines.pop(text.get_text()) for text in figures["curves"].axes[1].get_legend().texts
    }
    assert named == {
        f"random, {name} (n = 1)": {210: 0.78, 510: 0.81},
        f"bald, {name} (n = 1)": {10: 0.5, 210: 0.8, 510: 0.85},
        "bald, preset=fast (n = 1)": {10: 0.6, 510: 0.9},
        "Moura 2018 (n = 3), where in view": {},
    }
    drawn = [(line[210], line[510], line[4010]) for line in lines.values()]
    assert drawn == [(0.780, 0.811, 0.855), (0.797, 0.827, 0.869)]
    plotted(capsys, "runs", "--together")
    assert axes.axis() == figures["curves"].axes[0].axis()


def test_methods_can_be_chosen_and_renamed_and_the_figure_titled_and_limited(capsys, figures):
    forge({10: 0.1, 20: 0.6, 30: 0.7})
    forge({10: 0.1, 20: 0.7, 30: 0.8}, acq="bald", loop="ceal")
    forge({10: 0.1}, acq="margin")
    shown = ["--show", "bald, ceal", "CEAL $", "--show", "random", "Chance"]
    rows = table(plotted(capsys, "runs", *shown, "--title", "A $title", "--xlim", 15, 35).out)
    assert list(rows) == [r"CEAL \$", "Chance"]
    assert "gain over Chance" in rows["Chance"]
    axes = figures["curves"].axes[0]
    assert list(lines_of(axes)) == ["CEAL $ (n = 1)", "Chance (n = 1)"]
    assert figures["curves"].get_suptitle() == "A $title"
    assert axes.get_xlim() == (15, 35) and axes.get_ylim()[0] > 0.5
    plotted(capsys, "runs", "--ylim", 0, 1)
    assert figures["curves"].axes[0].get_ylim() == (0, 1)
    assert "bald, ceal; margin; random" in refusal(capsys, ["runs", "--show", "ceal"], plot.main)
    assert "of its own" in refusal(capsys, ["runs", "--show", "random", "margin"], plot.main)
    forge({10: 0.1, 20: 0.5, 30: 0.5}, loop="ceal")
    rows = table(plotted(capsys, "runs", "--show", "bald, ceal").out)
    assert rows["bald, ceal"]["gain over random"] == "+0.1667 (one seed) over random, ceal"
    assert "higher" in refusal(capsys, ["runs", "--ylim", 1, "nan"], plot.main)


def test_curves_against_a_setting_share_the_run_that_it_cannot_affect(capsys, figures):
    forge({10: 0.5, 20: 0.5, 30: 0.9}, passes=2)
    for passes, accuracy in {2: 0.6, 8: 0.7, 100: 0.9}.items():  # 8 is the preset's
        forge({10: 0.5, 20: accuracy}, acq="bald", passes=passes)
    assert "| bald | 8 | 1 | 0.600 | +0.1000 (one seed) |" in plotted(capsys, "runs", "--by", "passes").out
    above, below = figures["curves-passes"].axes
    assert lines_of(above)["random (n = 1)"] == {2: 0.5, 8: 0.5, 100: 0.5}
    assert lines_of(below)["bald (n = 1)"] == pytest.approx({2: 0.05, 8: 0.1, 100: 0.2})
    assert (below.get_xlabel(), below.get_xscale()) == ("passes", "log")
    assert 1 < below.get_xlim()[0] < 2
    assert "no number" in refusal(capsys, ["runs", "--by", "loop"], plot.main)
    assert "no effect" in refusal(capsys, ["runs", "--by", "members"], plot.main)
    forge({10: 0.5, 25: 0.5}, query=15)
    assert "too few" in refusal(capsys, ["runs", "--by", "query"], plot.main)


def test_the_comparisons_figure_says_what_is_scaled_down_and_has_no_bands(capsys, figures):
    for method, seed in itertools.product(THESIS_METHODS, (0, 1)):
        metric = "pseudo_labels" if method.get("loop") == "ceal" else "found"
        forge({10: 0, 110: 0}, seed, metric, preset="thesis", query=100, passes=20, **method)
    plotted(capsys, "runs")
    axes = figures["curves"].axes[0]
    said = "query=100 (preset: 10); passes=20 (preset: 100); up to 110 labels (preset: 4,010); CEAL gave no"
    assert said in " ".join(axes.get_title().split())
    assert len({line.get_color() for line in axes.lines}) == 7
    assert len({line.get_marker() for line in axes.lines}) == 7
    assert not [band for band in axes.collections if isinstance(band, PolyCollection)]


def test_a_second_result_is_named_and_a_copy_is_not(capsys, figures):
    shutil.copytree(forge({10: 0.5}), "runs/copy")
    assert "Left out" not in plotted(capsys, "runs").err
    assert len(read_table(Path("figures/curves.csv"))) == 1
    forge({10: 0.6})
    assert "a second result" in plotted(capsys, "runs").err


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.csv", ""),
        ("a.csv", "text,label\nfine,yes\n"),
        ("a.csv", "dataset,preset,split,method,seed,labels,accuracy\nsubj,fast,test,bald,0,10"),
        ("a.csv", "dataset,preset,split,method,seed,labels,accuracy\nsubj,fast,test,bald,0,10,high"),
        ("a.json", '{"format": 3}'),
        ("a.json", '{"results": [{}]'),
        ("runs/0/config.json", '{"format": 99}'),
        ("runs/0/config.json", '{"format": 3, "dataset": 1}'),
        ("runs/0/rounds.jsonl", '{"round": 0}'),
    ],
)
def test_plot_refuses_a_damaged_file_in_one_line(capsys, name, content):
    forge({10: 0.5})
    Path(name).write_text(content)
    assert "cannot read" in refusal(capsys, [Path(name).parts[0]], plot.main)
