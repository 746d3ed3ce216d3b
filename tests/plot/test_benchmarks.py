"""The figure and the tables of bench.py's results."""

import json
from pathlib import Path

from matplotlib.colors import to_hex
from plotting import lines_of, plotted

from dal_plot.benchmarks import OURS, THEIRS, draw_bench, read_bench
from dal_text import disk
from dal_text.tables import escape_markdown


def test_the_benchmarks_figure_gives_dal_a_colour_and_draws_sweeps_as_curves():
    def result(title, point, speed):
        timing = dict(seconds=[1], median=1, ratio=1)
        cases = [dict(case="nn.LSTM", role="peer", words_per_second=speed)]
        cases.append(dict(case="dal, torch", role="ours", words_per_second=3 * speed))
        return dict(
            title=title, point=point, texts=9, passes=2, units=8, cases=[case | timing for case in cases]
        )

    results = [result("scoring", {}, 5), result("TEXTS=64", dict(TEXTS=64), 7)]
    results += [result(f"texts={n},passes=4", dict(texts=n, passes=4), n) for n in (100, 1, 10)]
    about = dict(processor="a CPU", hardware="x86", precision="float32", versions=dict(dal="9"), failed={})
    Path("A.json").write_text(json.dumps(about | dict(results=results)))
    bars, curves = draw_bench([read_bench(Path("A.json"), "A")]).axes
    assert [to_hex(bar.get_facecolor()) for bar in bars.patches] == [THEIRS, OURS]
    assert lines_of(curves) == {"nn.LSTM": {1: 1, 10: 10, 100: 100}, "dal, torch": {1: 3, 10: 30, 100: 300}}
    assert curves.get_xlabel() == "texts, at passes=4"


def test_every_case_of_a_sweep_has_its_own_look_and_files_of_one_name_are_told_apart(capsys, monkeypatch):
    def result(point, names):
        timing = dict(seconds=[1], median=1, ratio=1, words_per_second=5)
        cases = [timing | dict(case=name, role="ours") for name in names]
        return dict(
            title="{}={}".format(*next(iter(point.items()))),
            point=point,
            texts=9,
            passes=2,
            units=8,
            cases=cases,
        )

    results = [result(dict(texts=n), ["new", "newer", "newest"]) for n in (1, 10)]
    results += [result(dict(units=n), ["newest"]) for n in (1, 10)]
    about = dict(processor="a CPU", hardware="x86", precision="float32", versions=dict(dal="9"), failed={})
    for folder in "ab":
        disk.write(Path(folder, "x.json"), json.dumps(about | dict(results=results)))
    figure = draw_bench([read_bench(Path("a/x.json"), "x")])
    by_texts, by_units = ([line.get_color() for line in axes.lines] for axes in figure.axes)
    assert len(set(by_texts)) == 3 and by_units == by_texts[2:]
    (legend,) = figure.subfigs[1].legends
    assert [text.get_text() for text in legend.texts] == ["new", "newer", "newest"]
    monkeypatch.setattr("dal_plot.benchmarks.save", lambda *arguments: None)
    assert f"B is {escape_markdown(str(Path('b/x.json')))}: " in plotted(capsys, "a/x.json", "b/x.json").out


def test_benchmarks_of_two_releases_are_compared(capsys):
    def report(speed, version, **new):
        def case(name, ratio):
            timing = dict(seconds=[1, 2, 4], median=2, words_per_second=speed * ratio)
            return dict(case=name, ratio=ratio, **timing)

        work = dict(texts=200, passes=32, units=285, cases=[case("dense", 1), case("torch", 4) | new])
        results = [work | dict(title="main\x1b $^$"), work | dict(title="texts=1")]
        about = dict(processor="a CPU", hardware="x86", precision="float32", versions=dict(dal=version))
        return about | dict(results=results, failed={"units=1024": "no memory"})

    later = report(1500, "0.3.0", interval=[3.5, 4.5], noisy=True) | dict(commit="abc1234", date="2026-01-02")
    later["results"][0] |= dict(point={}, unavailable={"triton": "not installed"})
    later["results"][1] |= dict(point={"texts": 1}, passes=100)
    Path("A.json").write_text(json.dumps(report(1000, "0.2.0")), "utf-16")  # as PowerShell redirects
    Path("B.json").write_text(json.dumps(later))
    output = plotted(capsys, "A.json", "B.json").out
    assert "| torch | 4,000 | ×4.00 | 6,000 | ×4.00 (3.50 to 4.50) noisy | ×1.50 |" in output
    assert "| texts=1: dense (baseline) | 1,000 | ×1.00 | 1,500 | ×1.00 | ×1.50 (on 200 texts × 100" in output
    for part in ("abc1234, 2026-01-02", "no memory", "triton could not run"):
        assert part in output
    assert "\x1b" not in output
    assert Path("figures/bench.png").exists()
    main, _ = draw_bench([read_bench(Path(name), name) for name in ("A.json", "B.json")]).axes
    assert [bar.get_width() for bar in main.patches] == [1000, 1500, 4000, 6000]
