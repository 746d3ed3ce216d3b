"""The verdicts of docs/thesis.md, from the curves that `experiments/run` has stored.

python experiments/claims.py docs/results/claims-subj.csv docs/results/claims-imdb.csv
"""

from __future__ import annotations

import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

import plot  # noqa: E402

METHODS = {
    "random": plot.RANDOM,
    "BALD": plot.Method("bald"),
    "entropy": plot.Method("entropy"),
    "variation ratio": plot.Method("variation-ratio"),
    "softmax": plot.Method.of("entropy", posterior="softmax"),
    "CEAL": plot.CEAL,
    "continuous": plot.Method.of("bald", loop="continuous"),
}
PLATEAU = 500  # the labels at which his continuous training stalls (Figure B.7)


class Claim(NamedTuple):
    dataset: str
    better: str
    worse: str
    his: float  # in his three stored runs, interpolated to our rounds' numbers of labels


CLAIMS = [
    Claim("subj", "BALD", "random", 0.010),
    Claim("subj", "entropy", "random", 0.025),
    Claim("subj", "variation ratio", "random", 0.018),
    Claim("imdb", "BALD", "random", 0.031),
    Claim("subj", "BALD", "softmax", -0.005),
    Claim("subj", "entropy", "softmax", 0.010),
    Claim("imdb", "BALD", "softmax", 0.013),
    Claim("imdb", "CEAL", "BALD", 0.017),
]
Panels = dict[tuple[str, str], plot.Panel]  # by corpus and recipe


def read(paths: list[Path]) -> Panels:
    """CEAL without a pseudo-label is BALD, step for step. Such a run counts as BALD's if that is missing."""
    panels: Panels = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    pseudo_labels: dict[tuple[str, str, int], list[float | None]] = defaultdict(list)
    for path in paths:
        for key, method, seed, labels, metrics in plot.read_table(path):
            recipe = "his" if method.get("learner") else "ours"
            strategy = method.only(plot.STRATEGY)
            panels[key.dataset, recipe][strategy][seed][labels] = metrics["accuracy"]
            if strategy == METHODS["CEAL"]:
                pseudo_labels[key.dataset, recipe, seed].append(metrics.get("pseudo_labels"))
    for (dataset, recipe, seed), counts in pseudo_labels.items():
        if set(counts) == {0}:
            panel = panels[dataset, recipe]
            panel[METHODS["BALD"]].setdefault(seed, panel[METHODS["CEAL"]][seed])
    return panels


def judged(differences: list[float], his: float) -> list[str]:
    """The 95% interval rules out every difference beyond its ends."""
    mean, half = statistics.mean(differences), plot.half_interval(differences)
    ahead = f"{sum(difference > 0 for difference in differences)} of {len(differences)}"
    if not half > 0:  # one seed, or seeds that do not differ
        return [f"{his:+.3f}", f"{mean:+.3f}", ahead, "without an interval", "not judged"]
    sign = "above 0" if mean > half else "below 0" if mean < -half else "undecided"
    ours = f"{mean:+.3f} ({mean - half:+.3f} to {mean + half:+.3f})"
    return [f"{his:+.3f}", ours, ahead, sign, "ruled out" if abs(his - mean) > half else "possible"]


def rows(panels: Panels) -> Iterator[list[str]]:
    for dataset, better, worse, his in CLAIMS:
        for recipe in ("his", "ours"):
            panel = panels.get((dataset, recipe), {})
            if {METHODS[better], METHODS[worse]} <= panel.keys():
                differences = plot.curve_means(plot.gains(panel, METHODS[better], METHODS[worse]))
                yield [dataset, recipe, f"{better} − {worse}", *judged(differences, his)]
    for (dataset, recipe), panel in panels.items():
        if curves := panel.get(METHODS["continuous"]):
            start = min(plot.common_budgets(curves), key=lambda labels: abs(labels - PLATEAU))
            rises = [curve[max(curve)] - curve[start] for curve in curves.values()]
            yield [dataset, recipe, f"continuous, the end − {start} labels", *judged(rises, 0)]


if __name__ == "__main__":
    header = ["corpus", "recipe", "difference", "his", "ours", "seeds above 0", "ours is", "his is"]
    print(plot.markdown([header, *rows(read(list(map(Path, sys.argv[1:]))))]))
