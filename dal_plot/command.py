"""Turn run folders and benchmark results into figures and tables.

  python plot.py runs                  learning curves, gains, and the kind of text that each method asked for
  python plot.py curves.csv            the curves and gains again, from their stored table
  python plot.py runs --uncertainty    how well the uncertainty flags wrong predictions and foreign texts
  python plot.py A.json B.json         one or more results of `bench.py --json`

Tables are printed as Markdown. Runs that have not finished are drawn as far as they have come.
"""

import argparse
import itertools
import math
from pathlib import Path

import matplotlib

import dal
from dal import note
from dal_plot.benchmarks import read_bench, show_benchmarks
from dal_plot.curves import show_curves
from dal_plot.curves_csv import read_table, write_table
from dal_plot.drawing import LOOK
from dal_plot.output import TABLE_FORMATS
from dal_plot.panels import names_of
from dal_plot.selection import show_selection
from dal_plot.stored_runs import points_of, read_runs
from dal_plot.uncertainty import show_uncertainty, uncertainty_points
from dal_runs.settings import OF_THE_METHOD, RunSettings


def plot_runs(paths: list[Path], args: argparse.Namespace) -> None:
    """Show run folders and stored tables. Only run folders say which texts were queried."""
    runs = read_runs([path for path in paths if path.is_dir()])
    if args.uncertainty:
        points = list(uncertainty_points(runs, args))
    else:
        points = [point for run in runs for point in points_of(run)]
    points += [point for path in paths if not path.is_dir() for point in read_table(path)]
    dal.require(points, "no finished round was found: give the --out folder of a simulation")
    points.sort(key=lambda point: (point.key, point.recipe, point.seed, point.labels))
    points = [point for point, _ in itertools.groupby(points)]  # a table may hold the folders' rows too
    names = names_of(points)
    if runs or len(paths) > 1:
        write_table(args.out / ("uncertainty.csv" if args.uncertainty else "curves.csv"), points, names)
    if args.uncertainty:
        return show_uncertainty(points, args)
    panels = show_curves(points, args)
    selecting = [run for run in runs if len(run.rows) > 1]
    for key in sorted({run.key for run in selecting}):
        show_selection(key, [run for run in selecting if run.key == key], names, panels, args)


def parser() -> dal.Parser:
    flags = dal.Parser("dal-plot", description=__doc__)
    add = flags.add_argument
    show = "show this method, perhaps under another name; repeat it for each (default: all)"
    add("paths", nargs="+", type=Path, metavar="PATH", help="run folders, a curves.csv, or bench.py's JSON")
    add("--out", type=Path, default=Path("figures"), help="default: figures")
    add("--metric", default="accuracy", help="also macro_f1, calibration, found_share, recall:CLASS, …")
    add("--budgets", nargs="+", type=int, help="numbers of labels at which to give the metric")
    add("--against", metavar="METHOD", help="gains are over this method (default: random)")
    add("--target", type=float, help="the value to reach (default: that method's last)")
    add("--round", type=int, help="whose top texts are listed (default: the first chosen by scores)")
    add("--show", nargs="+", action="append", default=[], metavar=("METHOD", "NAME"), help=show)
    add("--by", metavar="SETTING", help="draw against a setting such as passes or query, not against labels")
    add("--title", default="", help="of the curves' figure")
    for axis in "xy":
        add(f"--{axis}lim", nargs=2, type=float, metavar=("LOW", "HIGH"), help=f"of the curves' {axis} axis")
    add("--together", action="store_true", help="put all presets of a corpus in one panel")
    add("--author", action="store_true", help="add Moura's (2018) accuracies on imdb and subj, dotted")
    add("--pdf", action="store_true", help="write each figure as PDF too")
    add("--tables", nargs="+", default=[], choices=TABLE_FORMATS, help="write each table as such files too")
    add = flags.add_argument_group("The uncertainty report").add_argument
    add("--uncertainty", action="store_true", help="measure each run's last model, in place of the curves")
    add("--foreign", nargs="+", default=[], metavar="CORPUS", help="imdb, subj, trec, or a file of texts")
    add("--text-column", nargs="+", default=["text"], help="of such a file (default: text)")
    add("--passes", nargs="+", type=int, default=[2, 10, 100], metavar="T", help="default: 2 10 100")
    return flags


def plot(argv: list[str] | None) -> None:
    args = parser().parse_args(argv)
    for path in args.paths:
        dal.require(path.exists(), f"{path} does not exist: give run folders, a table, or bench.py's JSON")
    dal.require((args.round or 0) >= 0, "--round is negative: give 0 or more")
    dal.require(args.metric == "accuracy" or not args.author, "--author is for accuracy: leave out --metric")
    dal.require(not args.author or not (args.by or args.uncertainty), "--author is for curves against labels")
    dal.require(args.uncertainty or not args.foreign, "--foreign is for the report: add --uncertainty")
    dal.require(min(args.passes) > 1, "--passes must be 2 or more: one pass is always shown, as softmax")
    for low, high in filter(None, [args.xlim, args.ylim]):
        dal.require(-math.inf < low < high < math.inf, "--xlim and --ylim take a number, then a higher one")
    if args.by:
        args.by = args.by.replace("-", "_")
        is_number = args.by in OF_THE_METHOD and type(getattr(RunSettings, args.by)) in (int, float)
        dal.require(is_number, f"--by {args.by} is no number of the method: try passes or query")
    reports = [path for path in args.paths if path.is_file() and path.suffix.lower() == ".json"]
    apart = len({path.name for path in reports}) == len(reports)
    benches = [read_bench(path, path.name if apart else str(path)) for path in reports]
    with matplotlib.rc_context(LOOK):
        if others := [path for path in args.paths if path not in reports]:
            plot_runs(others, args)
        if benches:
            show_benchmarks(benches, args)
    note(f"Figures are in {args.out}")


def main(argv: list[str] | None = None) -> int:
    return dal.guarded("dal-plot", lambda: plot(argv))
