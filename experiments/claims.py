"""The verdicts of docs/thesis.md, from the tables that `experiments/run` has stored, each by itself.

python experiments/claims.py docs/results/claims*.csv
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

import dal  # noqa: E402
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


class Claim(NamedTuple):
    """A difference in mean accuracy over some budgets. His curves are interpolated to them."""

    better: str
    worse: str
    budgets: range
    his: float  # between the means of his three stored runs
    error: float  # its standard error, unpaired, as each of his methods has its own start set


CLAIMS = {  # by corpus and our Q
    ("subj", 10): [
        Claim("BALD", "random", range(110, 511, 100), 0.010, 0.010),
        Claim("BALD", "softmax", range(10, 511, 10), -0.005, 0.007),
    ],
    ("subj", 100): [
        Claim("BALD", "random", range(10, 1011, 100), 0.016, 0.008),
        Claim("entropy", "random", range(10, 1011, 100), 0.023, 0.004),
        Claim("variation ratio", "random", range(10, 1011, 100), 0.010, 0.006),
        Claim("BALD", "softmax", range(10, 1011, 100), 0.007, 0.009),
        Claim("CEAL", "BALD", range(10, 1011, 100), -0.001, 0.009),
    ],
    ("imdb", 250): [
        Claim("BALD", "random", range(225, 1226, 250), 0.031, 0.006),
        Claim("BALD", "softmax", range(225, 1226, 250), 0.013, 0.008),
        Claim("CEAL", "BALD", range(225, 1226, 250), 0.017, 0.008),
    ],
    ("imdb", 500): [Claim("BALD", "random", range(225, 1226, 500), 0.036, 0.006)],
}
# His continuous training is flat from about 500 labels on (Figure B.7). Ours is judged between these budgets.
PLATEAUS = {"imdb": (475, 1225), "subj": (510, 1010)}
Panels = dict[tuple[str, str], plot.Panel]  # by corpus and recipe


def read(path: Path) -> Panels:
    """CEAL without a pseudo-label is BALD, step for step. Such a run counts as BALD's if that is missing."""
    panels: Panels = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    pseudo_labels: dict[tuple[str, str, int], list[float | None]] = defaultdict(list)
    for key, method, seed, labels, metrics in plot.read_table(path):
        recipe = method.get("learner") or key.preset
        strategy = method.only(plot.STRATEGY)
        curve = panels[key.dataset, recipe][strategy][seed]
        dal.require(labels not in curve, f"{path} has two runs of {strategy}, seed {seed}: keep one")
        curve[labels] = metrics["accuracy"]
        if strategy == METHODS["CEAL"]:
            pseudo_labels[key.dataset, recipe, seed].append(metrics.get("pseudo_labels"))
    for (dataset, recipe, seed), counts in pseudo_labels.items():
        if set(counts) == {0}:
            panel = panels[dataset, recipe]
            panel[METHODS["BALD"]].setdefault(seed, panel[METHODS["CEAL"]][seed])
    return panels


def means(panel: plot.Panel, name: str, budgets: Sequence[int]) -> dict[int, float]:
    """Each seed's mean accuracy over the budgets."""
    curves = panel.get(METHODS[name], {})
    for seed, curve in curves.items():
        missing = sorted({*budgets} - curve.keys())
        dal.require(not missing, f"{name}, seed {seed}, has no result at {missing} labels: finish its run")
    return {seed: statistics.mean(curve[n] for n in budgets) for seed, curve in curves.items()}


def paired(first: dict[int, float], second: dict[int, float]) -> list[float]:
    return [first[seed] - second[seed] for seed in first if seed in second]


def judged(differences: list[float], his: float) -> list[str]:
    """The 95% interval rules out every difference beyond its ends."""
    mean, half = statistics.mean(differences), plot.half_interval(differences)
    ahead = f"{sum(difference > 0 for difference in differences)} of {len(differences)}"
    if not half > 0:  # one seed, or seeds that do not differ
        return [f"{mean:+.3f}", ahead, "without an interval", "not judged"]
    sign = "above 0" if mean > half else "below 0" if mean < -half else "undecided"
    ours = f"{mean:+.3f} ({mean - half:+.3f} to {mean + half:+.3f})"
    return [ours, ahead, sign, "ruled out" if abs(his - mean) > half else "possible"]


def claims_for(dataset: str, panel: plot.Panel) -> list[Claim]:
    budgets = plot.by_labels(panel.get(METHODS["BALD"], {}))
    query = min((after - before for before, after in itertools.pairwise(budgets)), default=0)
    dal.require((dataset, query) in CLAIMS, f"{dataset} needs BALD's curve, at a Q of {list(CLAIMS)}")
    return CLAIMS[dataset, query]


def rows(panels: Panels) -> Iterator[list[str]]:
    for (dataset, recipe), panel in panels.items():
        for better, worse, budgets, his, error in claims_for(dataset, panel):
            if gains := paired(means(panel, better, budgets), means(panel, worse, budgets)):
                quoted = f"{his:+.3f} ± {error:.3f}"
                yield [dataset, recipe, f"{better} − {worse}", quoted, *judged(gains, his)]
        start, end = PLATEAUS[dataset]
        if rises := paired(means(panel, "continuous", [end]), means(panel, "continuous", [start])):
            yield [dataset, recipe, f"continuous, at {end:,} − at {start}", "Flat", *judged(rises, 0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    header = ["corpus", "recipe", "difference", "his ± s.e.", "ours", "seeds above 0", "ours is", "his is"]
    for path in parser.parse_args().tables:
        print(f"### {plot.escaped(path.name)}\n\n{plot.markdown([header, *rows(read(path))])}")


if __name__ == "__main__":
    sys.exit(dal.guarded("claims.py", main))
