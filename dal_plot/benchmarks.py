"""The figure and the tables of one or more results of `bench.py --json`."""

import argparse
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator

import dal
from dal_plot.drawing import COLOURS, DASHES, Style
from dal_plot.output import Captioned, save, show_table
from dal_text.tables import escape_markdown

OURS, THEIRS = COLOURS[1], "#777777"


class Timing(NamedTuple):
    """The speed of one case that bench.py timed."""

    speed: float  # words a second, in the median repeat
    slowest: float
    fastest: float
    ratio: str  # to the baseline of its own run
    work: str
    ours: bool
    point: dict[str, int]  # of a sweep


class Bench(NamedTuple):
    """One file of results."""

    name: str
    timings: dict[str, dict[str, Timing]]  # by workload, with the sweeps as one; then by case
    failures: list[str]


Sweep = dict[tuple[int, str], dict[int, Timing]]  # by file's number and case, then by the swept value


def timing_of(case: dict[str, Any], result: dict[str, Any]) -> Timing:
    speeds = [case["words_per_second"] * case["median"] / seconds for seconds in case["seconds"]]
    ratio = "" if case["ratio"] is None else f"×{case['ratio']:.2f}"
    if case.get("interval"):
        ratio += " ({:.2f} to {:.2f})".format(*case["interval"])
    if case.get("noisy"):
        ratio += " noisy"
    work = "{texts:,} texts × {passes} passes, {units} units".format(**result)
    ours = case.get("role", "ours" if case.get("ours") else "peer") != "peer"
    point = result.get("point", {})
    return Timing(case["words_per_second"], min(speeds), max(speeds), ratio, work, ours, point)


def read_bench(path: Path, called: str) -> Bench:
    with dal.read_errors(path, "give what `python bench.py --json` prints"):
        report = json.loads(path.read_bytes())
        dal.require("results" in report, "it holds no results")
        about = [report[key] for key in ("processor", "hardware", "precision")]
        about.append(f"dal {report['versions']['dal']}")
        about += filter(None, [report.get("commit"), report.get("date", "")[:10]])
        failures = [f"{point} failed: {reason}" for point, reason in report["failed"].items()]
        timings: dict[str, dict[str, Timing]] = defaultdict(dict)
        for number, result in enumerate(report["results"]):
            workload = dal.printable(result["title"])
            swept = result.get("point", number > 0)  # in a file without points, all but the first are sweeps
            for position, case in enumerate(result["cases"]):
                name = dal.printable(case["case"])
                if case.get("baseline", position == 0):
                    name += " (baseline)"
                group, name = ("sweeps", f"{workload}: {name}") if swept else (workload, name)
                timings[group][name] = timing_of(case, result)
            unavailable = result.get("unavailable", {}).items()
            failures += [f"{name} could not run on {workload}: {reason}" for name, reason in unavailable]
        dal.require(timings, "no case was timed")
        return Bench(dal.printable(f"{called}: {', '.join(about)}"), dict(timings), failures)


def side_by_side(benches: list[Bench]) -> dict[str, dict[str, list[Timing | None]]]:
    """By workload and case, each file's timing."""
    groups: dict[str, dict[str, list[Timing | None]]] = defaultdict(dict)
    for number, bench in enumerate(benches):
        for workload, cases in bench.timings.items():
            for name, timing in cases.items():
                groups[workload].setdefault(name, [None] * len(benches))[number] = timing
    return dict(sorted(groups.items(), key=lambda group: group[0] == "sweeps"))


def draw_bars(axes: Axes, cases: dict[str, list[Timing | None]]) -> None:
    for row, timings in enumerate(cases.values()):
        thickness = 0.8 / len(timings)
        for n, timing in [(n, timing) for n, timing in enumerate(timings) if timing]:
            y = row - 0.4 + (n + 0.5) * thickness
            axes.barh(y, timing.speed, thickness, color=OURS if timing.ours else THEIRS, alpha=0.6**n)
            axes.hlines(y, timing.slowest, timing.fastest, color="black", linewidth=1)
            axes.text(timing.fastest, y, f"  {timing.ratio}", va="center", fontsize="small")
    axes.set_yticks(range(len(cases)), list(cases), fontsize="small")
    axes.set(xmargin=0.3, ylim=(len(cases) - 0.5, -0.5), xlabel="words a second")
    axes.xaxis.set_major_formatter(EngFormatter())


def scaling_curves(benches: list[Bench]) -> dict[str, Sweep]:
    """The sweeps of the workload: by a point's first name and its other values, then by file and case."""
    panels: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for n, bench in enumerate(benches):
        for name, timing in bench.timings.get("sweeps", {}).items():
            if timing.point and not timing.point.keys() & dal.BLOCKS:
                (axis, value), *others = timing.point.items()
                label = ", ".join([axis, *(f"at {other}={size}" for other, size in others)])
                case = name.partition(": ")[2].removesuffix(" (baseline)")
                panels[dal.printable(label)][n, case][value] = timing
    return panels


def case_looks(panels: Iterable[Sweep]) -> dict[str, Style]:
    """Each case's look, alike in all panels: dal's cases are solid and in colours, the peers' grey."""
    lines = [(case, line) for sweep in panels for (_, case), line in sweep.items()]
    is_ours = {case: timing.ours for case, line in lines for timing in line.values()}
    colours = itertools.cycle([OURS, *(colour for colour in COLOURS if colour != OURS)])
    dashes = itertools.cycle(DASHES[1:])
    markers = itertools.cycle("os^vPX*<>")
    looks: dict[str, Style] = {}
    for case, ours in is_ours.items():
        colour, dash = (next(colours), "-") if ours else (THEIRS, next(dashes))
        looks[case] = dict(color=colour, linestyle=dash, marker=next(markers))
    return looks


def draw_scaling(axes: Axes, sweep: Sweep, looks: dict[str, Style]) -> None:
    for (n, case), timings in sweep.items():
        x, line = zip(*sorted(timings.items()), strict=True)
        axes.loglog(x, [one.speed for one in line], alpha=0.6**n, label=case, **looks[case])
        axes.set_xticks(x, map(str, x))
    axes.minorticks_off()
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=EngFormatter())


def draw_bench(benches: list[Bench]) -> Figure:
    """Bars for each workload, and below them a scaling curve for each sweep."""
    groups, curves = side_by_side(benches), scaling_curves(benches)
    groups.pop("sweeps", None)
    heights = [1 + 0.22 * len(benches) * len(cases) for cases in groups.values()]
    figure = Figure((11, sum(heights) + 3 * bool(curves) + 0.8), layout="constrained")
    halves = figure.add_gridspec(2, height_ratios=[sum(heights) + 0.01, 3 if curves else 0.01])
    above, below = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    grid = above.add_gridspec(len(heights) or 1, height_ratios=heights or None)
    for row, (workload, cases) in enumerate(groups.items()):
        draw_bars(above.add_subplot(grid[row], title=workload), cases)
    looks = case_looks(curves.values())
    for column, (label, lines) in enumerate(curves.items(), 1):
        axes = below.add_subplot(1, len(curves), column, ylabel="words a second" if column == 1 else "")
        axes.set_xlabel(label, fontsize="small")
        draw_scaling(axes, lines, looks)
    if curves:
        handles = [Line2D([], [], label=case, **look) for case, look in looks.items()]
        below.legend(handles=handles, loc="outside upper center", ncols=4, frameon=False)
    about = [bench.name + " (paler)" * bool(n) for n, bench in enumerate(benches)]
    about.append("A bar is the median repeat. × is its ratio to the fastest peer, with the 95% interval.")
    figure.suptitle("\n".join(about), fontsize="small")
    return figure


def speed_ratio(timing: Timing | None, first: Timing | None) -> str:
    """How many times as fast as the first file's a timing is. It names its work if that differs."""
    if not (timing and first):
        return ""
    ratio = f"×{timing.speed / first.speed:.2f}"
    return ratio if timing.work == first.work else f"{ratio} (on {timing.work})"


def workload_tables(benches: list[Bench]) -> list[Captioned]:
    """A table for each workload. The files are called A, B and so on."""
    letters = [chr(ord("A") + n) for n in range(len(benches))]
    header = ["case", *(f"{letter}: {what}" for letter in letters for what in ("words/s", "ratio"))]
    header += [f"{letter} over A" for letter in letters[1:]]
    files = [f"{letter} is {bench.name}." for letter, bench in zip(letters, benches, strict=True)]
    caption = " ".join([*files, "A ratio is to the baseline of the same run; its range is the 95% interval."])
    tables = []
    for number, (workload, cases) in enumerate(side_by_side(benches).items(), 1):
        rows = [header]
        for name, timings in cases.items():
            row = [name]
            for timing in timings:
                row += [f"{timing.speed:,.0f}", timing.ratio] if timing else ["", ""]
            row += [speed_ratio(timing, timings[0]) for timing in timings[1:]]
            rows.append(row)
        tables.append(Captioned(f"bench-{number}", workload, rows, caption))
    return tables


def show_benchmarks(benches: list[Bench], args: argparse.Namespace) -> None:
    save(draw_bench(benches), "bench", args)
    for table in workload_tables(benches):
        show_table(table, args)
    for bench in benches:
        for failure in bench.failures:
            print(escape_markdown(f"- {bench.name}: {failure}"))
