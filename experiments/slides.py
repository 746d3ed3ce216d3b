"""Decide the claims of van Niekerk's slides, from the table that `experiments/run uncertainty` stored.

python experiments/slides.py > docs/results/slides.md
"""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from claims import DOCS, interval

import dal
import plot
from dal_runs.gains import format_gain, paired
from dal_text.tables import markdown

SEEDS = 5  # fixed before the runs
POSTERIORS = {"dropout": "Dropout", "ensemble": "An ensemble", "bbb": "Bayes by backprop"}
BySeed = dict[int, float]


def figures(points: list[plot.Point], model: str, score: str, measure: str) -> BySeed:
    """Each seed's figure at the largest T, as the mean over the foreign corpora if there are several."""
    found = defaultdict(list)
    for _, recipe, seed, _, metrics in points:
        kind = "smoothing" if recipe.get("smoothing") else recipe.get("posterior") or "dropout"
        if (kind, recipe.acq) == (model, score):
            values = [value for name, value in metrics.items() if name.partition(":")[0] == measure]
            found[seed].append((int(recipe.get("T") or 1), fmean(values)))
    return {seed: max(pairs)[1] for seed, pairs in found.items()}


def leads(points: list[plot.Point]) -> dict[str, list[float]]:
    """By how much each seed speaks for each claim. The softmax is a network that was trained with dropout."""
    found = {}
    for model, name in POSTERIORS.items():
        plain = "dropout" if model == "dropout" else "ensemble"  # whose first member has frozen vectors too
        for measure, what in dict(wrong="wrong predictions", foreign="foreign texts").items():
            for score, called in dict(entropy="entropy", bald="BALD").items():
                theirs = figures(points, plain, "softmax", measure)
                claim = f"{name}: {called} flags {what} better than a softmax"
                found[claim] = paired(figures(points, model, score, measure), theirs)
        errors = figures(points, model, "entropy", "calibration")
        claim = f"{name} is calibrated better than a softmax"
        found[claim] = paired(figures(points, plain, "softmax", "calibration"), errors)
        for score, called in dict(bald="BALD", entropy="entropy").items():
            claim = f"{name}: {called} is higher for hard familiar texts than for foreign ones"
            found[claim] = [value - 0.5 for value in figures(points, model, score, "hard").values()]
    errors, smoothed = (figures(points, kind, "softmax", "calibration") for kind in ("dropout", "smoothing"))
    return found | {"Label smoothing calibrates": paired(errors, smoothed)}


def verdict(columns: list[list[float]]) -> str:
    above = sum(interval(values)[0] > 0 for values in columns)
    below = sum(interval(values)[1] < 0 for values in columns)
    if above and below:
        return f"Mixed: holds in {above}, reversed in {below}"
    if above or below:
        return f"{'Holds' if above else 'Reversed'} in {above + below} of {len(columns)}"
    return "Undecided"


def rows(path: Path) -> list[list[str]]:
    points = plot.read_table(path)
    keys = sorted({point.key for point in points}, key=lambda key: (key.preset != "thesis", key.dataset))
    by_key = [leads([point for point in points if point.key == key]) for key in keys]
    table = [["Claim", *map(plot.title, keys), "Verdict"]]
    for claim in by_key[0]:
        columns = [found[claim] for found in by_key]
        dal.require({*map(len, columns)} <= {0, SEEDS}, f"{path} lacks some of its {SEEDS} seeds")
        cells = [format_gain(values, 3) if values else "" for values in columns]
        table.append([claim, *cells, verdict(list(filter(None, columns)))])
    return table


if __name__ == "__main__":
    print(markdown(rows(DOCS / "results" / "uncertainty.csv")), end="")
