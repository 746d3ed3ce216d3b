"""The accuracies that the thesis's author published."""

from matplotlib.axes import Axes

from dal_plot.drawing import Style
from dal_plot.panels import Panel, without_ceiling
from dal_plot.points import RANDOM, Key
from dal_runs.names import CEILING, STRATEGY, Method

# The three runs that Moura (2018) published: their mean over the rounds within 25 labels. On IMDB they end at
# about 1,204 labels, which stands for 1,225.
AUTHOR = {
    "imdb": {
        RANDOM: {225: 0.541, 725: 0.588, 1225: 0.643},
        Method("bald"): {225: 0.557, 725: 0.636, 1225: 0.674},
        Method("entropy"): {225: 0.540, 725: 0.595, 1225: 0.640},
        Method("variation-ratio"): {225: 0.541, 725: 0.601, 1225: 0.638},
        Method.of("entropy", posterior="softmax"): {225: 0.559, 725: 0.612, 1225: 0.649},
        Method.of("bald", loop="ceal"): {225: 0.552, 725: 0.657, 1225: 0.698},
        Method(CEILING): {22500: 0.889},
    },
    "subj": {
        RANDOM: {210: 0.780, 510: 0.811, 1010: 0.829},
        Method("bald"): {210: 0.797, 510: 0.827, 1010: 0.848},
        Method("entropy"): {210: 0.809, 510: 0.832, 1010: 0.850},
        Method("variation-ratio"): {210: 0.794, 510: 0.825, 1010: 0.841},
        Method.of("entropy", posterior="softmax"): {210: 0.821, 510: 0.824, 1010: 0.841},
        Method.of("bald", loop="ceal"): {210: 0.789, 510: 0.816, 1010: 0.843},
        Method(CEILING): {8100: 0.885},
    },
}


def draw_author(axes: Axes, key: Key, panel: Panel, style: dict[Method, Style]) -> None:
    """Draw those of the thesis's means that are in view, for the strategies that the panel has too."""
    (left, right), (low, high) = axes.get_xlim(), axes.get_ylim()
    axes.set(xlim=(left, right), ylim=(low, high))
    for strategy, means in AUTHOR.get(key.dataset, {}).items():
        ours = [style[m]["color"] for m in without_ceiling(panel) if m.only(STRATEGY) == strategy]
        for x, y in means.items():
            if ours and left <= x <= right and low <= y <= high:
                axes.scatter(
                    x, y, color=ours[0], marker="D", edgecolor="black", s=24, zorder=3, clip_on=False
                )
    if key.dataset in AUTHOR:
        axes.plot([], "D", color="white", markeredgecolor="black", label="Moura 2018 (n = 3), where in view")
