"""The look that the figures share: colours, bands and legends."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from dal_plot.means import Series
from dal_plot.points import RANDOM
from dal_runs.names import STRATEGY, Method

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#7b3294", "#56b4e9", "#8c510a", "#b2182b"]
DASHES = ["-", "--", ":", "-."]
LOOK: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
LOOK["pdf.fonttype"] = 42
Style = dict[str, Any]


def styles(methods: Iterable[Method]) -> dict[Method, Style]:
    """A colour for each strategy and a dash for each variant of it; a colour each if the dashes run out."""
    variant = {m: tuple(pair for pair in m.settings if pair[0] not in STRATEGY) for m in methods}
    variants = sorted(set(variant.values()), key=lambda settings: (len(settings), settings))
    enough_dashes = len(variants) <= len(DASHES)
    family = {m: m.only(STRATEGY) if enough_dashes else m for m in variant}
    palette = zip(itertools.cycle("s^vPX*<>"), itertools.cycle(COLOURS))
    looks = dict(zip(sorted(set(family.values()) - {RANDOM}), palette, strict=False))
    looks[RANDOM] = ("o", "#666666")
    style = {}
    for method in variant:
        marker, colour = looks[family[method]]
        dash = DASHES[variants.index(variant[method])] if enough_dashes else "-"
        style[method] = dict(marker=marker, color=colour, linestyle=dash)
    return style


def shift_of(n: int, methods: int) -> float:
    """The sideways shift of method n's error bars, in points. It is 0 where a few bands are clearer."""
    return 2.5 * (n - methods / 2 + 0.25) if methods > 3 else 0


def draw_band(
    axes: Axes, series: Series, half_width: Callable[..., float], style: Style, label: str, shift: float = 0
) -> None:
    """Draw the mean at each budget, and `half_width` above and below it.

    That is a band or, with a `shift` in points to keep them clear of other methods', a few bars.
    """
    x = list(series)
    mean = np.array([np.mean(values) for values in series.values()])
    half = np.array([half_width(values) for values in series.values()])
    every = max(1, len(x) // 10)
    axes.plot(x, mean, label=label, markersize=4, markevery=every, linewidth=1.3, **style)
    if shift or len(x) == 1:
        bars = axes.vlines(x[::every], (mean - half)[::every], (mean + half)[::every], style["color"])
        bars.set(
            transform=offset_copy(axes.transData, axes.get_figure(True), shift, units="points"), alpha=0.45
        )
    else:
        axes.fill_between(x, mean - half, mean + half, color=style["color"], alpha=0.14, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def legend_below(axes: Axes, lines: Iterable[Any]) -> None:
    axes.legend(
        handles=list(lines), loc="upper left", bbox_to_anchor=(0, 0), borderaxespad=0, fontsize="small",
        frameon=False, handlelength=3, borderpad=0, title="\n\n",  # the empty title clears the axis's labels
    )  # fmt: skip
