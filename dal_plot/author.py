"""The accuracies that the thesis's author published."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from dal_plot.drawing import Style
from dal_plot.panels import Panel, without_ceiling
from dal_plot.points import CEAL, RANDOM, SOFTMAX, Key
from dal_runs.names import CEILING, STRATEGY, Method

DIAMONDS: Style = dict(marker="D", markersize=5, markeredgecolor="black", linestyle=":", linewidth=1)


def on_subj(*means: float) -> dict[int, float]:
    return dict(zip([210, *range(510, 4011, 500)], means, strict=True))


# The three runs that Moura (2018) published: their mean over the rounds within 25 labels. On IMDB they end at
# about 1,204 labels, which stands for 1,225.
AUTHOR = {
    "imdb": {
        RANDOM: {225: 0.541, 725: 0.588, 1225: 0.643},
        Method("bald"): {225: 0.557, 725: 0.636, 1225: 0.674},
        Method("entropy"): {225: 0.540, 725: 0.595, 1225: 0.640},
        Method("variation-ratio"): {225: 0.541, 725: 0.601, 1225: 0.638},
        SOFTMAX: {225: 0.559, 725: 0.612, 1225: 0.649},
        CEAL: {225: 0.552, 725: 0.657, 1225: 0.698},
        Method(CEILING): {22500: 0.889},
    },
    "subj": {
        RANDOM: on_subj(0.780, 0.811, 0.829, 0.845, 0.838, 0.848, 0.853, 0.851, 0.855),
        Method("bald"): on_subj(0.797, 0.827, 0.848, 0.861, 0.866, 0.866, 0.863, 0.869, 0.869),
        Method("entropy"): on_subj(0.809, 0.832, 0.850, 0.852, 0.852, 0.860, 0.868, 0.872, 0.872),
        Method("variation-ratio"): on_subj(0.794, 0.825, 0.841, 0.852, 0.856, 0.863, 0.873, 0.872, 0.875),
        SOFTMAX: on_subj(0.821, 0.824, 0.841, 0.846, 0.857, 0.860, 0.864, 0.870, 0.870),
        CEAL: on_subj(0.789, 0.816, 0.843, 0.854, 0.859, 0.863, 0.869, 0.867, 0.869),
        Method(CEILING): {8100: 0.885},
    },
}


def draw_author(axes: Axes, key: Key, panel: Panel, style: dict[Method, Style]) -> list[Line2D]:
    """Draw the thesis's means for the strategies that the panel has too, without widening the view.

    It returns their entry for the legend, if the corpus is one of his.
    """
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    for strategy, means in AUTHOR.get(key.dataset, {}).items():
        ours = [style[m]["color"] for m in without_ceiling(panel) if m.only(STRATEGY) == strategy]
        if ours:
            axes.plot(list(means), list(means.values()), color=ours[0], zorder=3, **DIAMONDS)
    if key.dataset not in AUTHOR:
        return []
    return axes.plot([], color="#999999", label="Moura 2018 (n = 3), where in view", **DIAMONDS)
