"""The figure of learning curves and gains."""

import argparse
import itertools
import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import dal
from dal_plot.author import draw_author
from dal_plot.captions import Remarks, conditions, metric_label, remarks_of, remarks_on
from dal_plot.drawing import DASHES, Style, draw_band, legend_below, shift_of, styles
from dal_plot.means import Series, by_labels, by_setting, gains
from dal_plot.output import save, show_table
from dal_plot.panels import (
    Curves,
    Panel,
    chosen_panels,
    find_method,
    names_of,
    note_left_out,
    shown,
    without_ceiling,
)
from dal_plot.points import Key, Point, title
from dal_plot.tables import methods_table, pairs_tables, setting_table
from dal_runs.gains import deviation, half_interval
from dal_runs.names import CEILING, Method
from dal_runs.settings import OF_THE_METHOD


def in_view(curves: Curves, args: argparse.Namespace) -> Series:
    """The budgets within --xlim, so that the others do not stretch the vertical axis."""
    left, right = args.xlim or (-math.inf, math.inf)
    return {n: values for n, values in by_labels(curves).items() if left <= n <= right}


def draw_panel(
    column: list[Axes], panel: Panel, style: dict[Method, Style], against: Method, args: argparse.Namespace
) -> None:
    """The curves in the first axes, and their gains in the second."""
    ceiling_dashes = itertools.cycle(DASHES[1:])
    for n, (method, curves) in enumerate(panel.items()):
        label = f"{shown(method, args)} (n = {len(curves)})"
        if method.acq == CEILING:
            level = float(np.mean([curve[max(curve)].value for curve in curves.values()]))
            column[0].axhline(level, color="black", linestyle=next(ceiling_dashes), lw=1, label=label)
            continue
        shift = shift_of(n, len(without_ceiling(panel)))
        draw_band(column[0], in_view(curves, args), deviation, style[method], label, shift)
        if gain := in_view(gains(panel, method, against), args):
            draw_band(column[1], gain, half_interval, style[method], label, shift)
    if args.by:
        values = sorted({x for curves in panel.values() for x in in_view(curves, args)})
        column[0].set_xscale("log" if values and 0 < 10 * values[0] <= values[-1] else "linear")
        column[0].set_xticks(values, map(str, values))
        column[0].minorticks_off()
    column[0].set(xlim=args.xlim, ylim=args.ylim)


def draw_curves(
    panels: dict[Key, Panel], about: Remarks, against: Method, args: argparse.Namespace
) -> Figure:
    """A column for each panel: its curves above, and their gains below. `about` has their `remarks`."""
    has_gains = any(gains(panel, method, against) for panel in panels.values() for method in panel)
    style = styles(method for panel in panels.values() for method in panel if method.acq != CEILING)
    figure = Figure(layout="constrained")
    figure.suptitle(dal.printable(args.title))
    grid = figure.subplots(2 if has_gains else 1, len(panels), squeeze=False, sharex="col")
    for column, (key, panel) in zip(grid.T, panels.items(), strict=True):
        draw_panel(column, panel, style, against, args)
        in_legend = list(column[0].lines)
        if args.author and key.split == "test":
            in_legend += draw_author(column[0], key, panel, style)
        unbroken = [line.replace(" ", "\xa0") for line in remarks_on(panel, about)]
        heading = [title(key), *textwrap.wrap("; ".join(unbroken), 72)]
        column[0].set_title("\n".join(heading), fontsize="medium")
        mean = ", over the curve" if args.by in OF_THE_METHOD else ""
        column[0].set_ylabel(f"{metric_label(key, args.metric)}{mean}\n± s.d. over n seeds")
        column[-1].set_xlabel(args.by or "labels")
        legend_below(column[-1], in_legend)
        if has_gains:
            column[1].axhline(0, color="#666666", linewidth=1)
            column[1].set_ylabel(f"gain over {shown(against, args)}\nwith its 95% interval")
    labels = [[str(line.get_label()) for line in axes.lines] for axes in grid[0]]
    width = sum(max(5.5, 1.5 + 0.07 * max(map(len, column))) for column in labels)
    height = (6.2 if has_gains else 3.6) + 0.18 * max(map(len, labels))
    figure.set_size_inches(max(7, width), height)
    return figure


def show_curves(points: list[Point], args: argparse.Namespace) -> dict[Key, Panel]:
    """Draw the curves, print their tables, and return the panels that these show."""
    metrics = {name for point in points for name in point.metrics}
    listed = ", ".join(sorted(metrics, key=lambda name: (":" in name, name)))
    dal.require(args.metric in metrics, f"no run recorded --metric {args.metric}: give one of {listed}")
    about = remarks_of(points)
    note_left_out(points, args.metric)
    points = by_setting(points, args.by) if args.by else points
    panels = chosen_panels(points, args.metric, args)
    against = find_method(args.against, [*names_of(points).values(), *itertools.chain(*panels.values())])

    name = "-".join(filter(None, ["curves", args.metric != "accuracy" and args.metric, args.by]))
    save(draw_curves(panels, about, against, args), name, args)
    for key, panel in panels.items():
        if args.by:
            tables = [setting_table(key, panel, against, args)]
        else:
            tables = [methods_table(key, panel, against, args), *pairs_tables(key, panel, args)]
        for table in tables:
            caption = " ".join([table.caption, *conditions(panel, about, args)])
            show_table(table._replace(caption=caption), args)
    return panels
