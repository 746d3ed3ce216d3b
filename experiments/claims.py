"""Decide the papers' claims, from the rows that `experiments/run` stored, as a table in Markdown.

python experiments/claims.py thesis    the table of docs/thesis.md
python experiments/claims.py slides    docs/results/slides.md
"""

import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import keeping  # noqa: F401

import dal
from dal_plot.curves_csv import read_table
from dal_plot.points import CEAL, RANDOM, SOFTMAX, Point, title
from dal_runs.gains import format_gain, half_interval, paired
from dal_runs.names import STRATEGY, Method
from dal_text.tables import markdown

RESULTS = Path(__file__).parents[1] / "docs" / "results"
METHODS = dict(random=RANDOM, BALD=Method("bald"), CEAL=CEAL, softmax=SOFTMAX)
METHODS["continuous"] = Method.of("bald", loop="continuous")
RECIPE, TEXT = "author.py:recipe", None  # the learners that are called his recipe and his text
Results = dict[Method, dict[int, dict[int, dict[str, float]]]]  # metrics by method, seed and budget


class Runs(NamedTuple):
    """The runs of one learner in one table."""

    table: str
    learner: str | None
    seeds: int  # fixed before the runs
    about: str


SUBJ_RANDOM = Runs("replica-subj", RECIPE, 8, "Subj, his recipe, 210 to 1,010 labels")
IMDB_RANDOM = Runs("replica-imdb", RECIPE, 3, "IMDB, his recipe, 1,225 labels")
IMDB_RECIPE = Runs("recipe-imdb", RECIPE, 5, "IMDB, his recipe, Q = 250")
IMDB_TEXT = Runs("claims-imdb", TEXT, 3, "IMDB, his text, Q = 250")
SUBJ_LONG_RECIPE = Runs("recipe-subj", RECIPE, 5, "Subj to 4,010, his recipe, Q = 250")
SUBJ_LONG_TEXT = Runs("preset-subj", TEXT, 5, "Subj to 4,010, his text, Q = 250")
SUBJ_RECIPE = Runs("claims-subj", RECIPE, 8, "Subj to 510, his recipe, Q = 10")
SUBJ_TEXT = Runs("claims-subj", TEXT, 8, "Subj to 510, his text, Q = 10")
IMDB_BUDGETS = range(225, 1226, 250)
SUBJ_BUDGETS = range(10, 4011, 250)


def read(folder: Path, runs: Runs) -> Results:
    """CEAL without a pseudo-label is BALD, step for step. Such a run counts as BALD's if that is missing."""
    path = folder / f"{runs.table}.csv"
    results: Results = defaultdict(lambda: defaultdict(dict))
    for _, recipe, seed, labels, metrics in read_table(path):
        if recipe.get("learner") == runs.learner:
            method = recipe.only(STRATEGY)
            curve = results[method][seed]
            dal.require(labels not in curve, f"{path} has two runs of {method}, seed {seed}: keep one")
            curve[labels] = metrics
    for seed, curve in results[METHODS["CEAL"]].items():
        if all(metrics.get("pseudo_labels") == 0 for metrics in curve.values()):
            results[METHODS["BALD"]].setdefault(seed, curve)
    return results


def means(results: Results, name: str, budgets: Sequence[int]) -> dict[int, float]:
    """Each seed's mean accuracy over the budgets."""
    curves = results[METHODS[name]]
    for seed, curve in curves.items():
        missing = sorted({*budgets} - curve.keys())
        dal.require(not missing, f"{name}, seed {seed}, has no result at {missing} labels: finish its run")
    return {seed: statistics.mean(curve[n]["accuracy"] for n in budgets) for seed, curve in curves.items()}


def interval(values: list[float]) -> tuple[float, float]:
    mean, half = statistics.mean(values), half_interval(values)
    return mean - half, mean + half


def level_verdict(values: list[float], his: float) -> str:
    low, high = interval(values)
    if his < low:
        return "Not reproduced: ours is higher"
    if his > high:
        return "Not reproduced: ours is lower"
    return "Reproduced"


def gain_verdict(gains: list[float], his: float) -> str:
    low, high = interval(gains)
    if high < 0:
        return "Not confirmed: ours is a loss"
    if low > 0:
        if his > high:
            return "Confirmed, but smaller than his"
        return "Confirmed"
    if low <= his <= high:
        return "Undecided: both 0 and his figure fit"
    return "Not confirmed: 0 fits, and his figure does not"


def cells(values: list[float], runs: Runs, ours: str, verdict: str) -> list[str]:
    """Our figure, the seeds and the verdict."""
    dal.require(len(values) == runs.seeds, f"{runs.table} has {len(values)} of its {runs.seeds} seeds")
    return [ours, str(len(values)), verdict]


def accuracy_row(folder: Path, runs: Runs, budgets: Sequence[int], his: float) -> list[str]:
    row = ["His accuracy with random labels", runs.about, f"{his:.3f}"]
    values = list(means(read(folder, runs), "random", budgets).values())
    return row + cells(values, runs, format_gain(values, 3).replace("+", ""), level_verdict(values, his))


def pseudo_labels(rounds: Iterable[dict[str, float]]) -> tuple[int, int]:
    """How many CEAL gave in these rounds, and how many of them were right."""
    given = [metrics for metrics in rounds if metrics.get("pseudo_labels")]
    right = sum(metrics["pseudo_labels"] * metrics["pseudo_accuracy"] for metrics in given)
    return round(sum(metrics["pseudo_labels"] for metrics in given)), round(right)


def gain_row(folder: Path, runs: Runs, better: str, worse: str, budgets: range, his: float) -> list[str]:
    row = [f"{better} beats {worse}", runs.about, f"{his:+.3f}"]
    results = read(folder, runs)
    gains = paired(means(results, better, budgets), means(results, worse, budgets))
    ours, verdict = format_gain(gains, 3), gain_verdict(gains, his)
    if better == "CEAL":
        curves = results[METHODS["CEAL"]].values()
        given, right = pseudo_labels(metrics for curve in curves for metrics in curve.values())
        if given:
            verdict += f"; {right:,} of {given:,} pseudo-labels were right"
        else:
            ours, verdict = "", "Untested: it gave no pseudo-label"
    return row + cells(gains, runs, ours, verdict)


def stall_row(folder: Path, runs: Runs, start: int, end: int) -> list[str]:
    """His continuous training is flat from about 500 labels on (Figure B.7)."""
    row = ["Continuous training stalls", runs.about, f"No rise from {start:,} labels"]
    results = read(folder, runs)
    rises = paired(means(results, "continuous", [end]), means(results, "continuous", [start]))
    return row + cells(rises, runs, format_gain(rises, 3), level_verdict(rises, 0))


def thesis(folder: Path) -> list[list[str]]:
    """His figures are means of his three stored runs. For a gain, they are interpolated to our budgets."""
    return [
        ["Claim", "Runs", "His", "Ours, with its 95% interval", "Seeds", "Verdict"],
        accuracy_row(folder, SUBJ_RANDOM, [210, 510, 1010], 0.807),
        accuracy_row(folder, IMDB_RANDOM, [1225], 0.643),
        gain_row(folder, IMDB_RECIPE, "BALD", "random", IMDB_BUDGETS, 0.031),
        gain_row(folder, SUBJ_LONG_RECIPE, "BALD", "random", SUBJ_BUDGETS, 0.020),
        gain_row(folder, SUBJ_RECIPE, "BALD", "random", range(110, 511, 100), 0.010),
        gain_row(folder, IMDB_TEXT, "BALD", "random", IMDB_BUDGETS, 0.031),
        gain_row(folder, SUBJ_LONG_TEXT, "BALD", "random", SUBJ_BUDGETS, 0.020),
        gain_row(folder, SUBJ_TEXT, "BALD", "random", range(110, 511, 100), 0.010),
        gain_row(folder, IMDB_TEXT, "BALD", "softmax", IMDB_BUDGETS, 0.013),
        gain_row(folder, SUBJ_LONG_TEXT, "BALD", "softmax", SUBJ_BUDGETS, 0.009),
        gain_row(folder, SUBJ_TEXT, "BALD", "softmax", range(10, 511, 10), -0.005),
        gain_row(folder, IMDB_RECIPE._replace(seeds=3), "CEAL", "BALD", IMDB_BUDGETS, 0.017),
        gain_row(folder, IMDB_TEXT, "CEAL", "BALD", IMDB_BUDGETS, 0.017),
        stall_row(folder, IMDB_TEXT, 475, 1225),
    ]


# ---- The slides of van Niekerk 2021

POSTERIORS = {"dropout": "Dropout", "ensemble": "An ensemble", "bbb": "Bayes by backprop"}


def figures(points: list[Point], model: str, score: str, measure: str) -> dict[int, float]:
    """Each seed's figure at the largest T, as the mean over the foreign corpora if there are several."""
    found = defaultdict(list)
    for _, recipe, seed, _, metrics in points:
        kind = "smoothing" if recipe.get("smoothing") else recipe.get("posterior") or "dropout"
        if (kind, recipe.acq) == (model, score):
            values = [value for name, value in metrics.items() if name.partition(":")[0] == measure]
            found[seed].append((int(recipe.get("T") or 1), statistics.mean(values)))
    return {seed: max(pairs)[1] for seed, pairs in found.items()}


def leads(points: list[Point]) -> dict[str, list[float]]:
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
        bald, entropy = (figures(points, model, score, "hard") for score in ("bald", "entropy"))
        for called, aurocs in dict(BALD=bald, entropy=entropy).items():
            claim = f"{name}: {called} is higher for hard familiar texts than for foreign ones"
            found[claim] = [auroc - 0.5 for auroc in aurocs.values()]
        found[f"{name}: BALD tells the two apart better than entropy"] = paired(bald, entropy)
    errors, smoothed = (figures(points, kind, "softmax", "calibration") for kind in ("dropout", "smoothing"))
    return found | {"Label smoothing calibrates": paired(errors, smoothed)}


def count_verdict(columns: list[list[float]]) -> str:
    above = sum(interval(values)[0] > 0 for values in columns)
    below = sum(interval(values)[1] < 0 for values in columns)
    if above and below:
        return f"Mixed: holds in {above}, reversed in {below}"
    if above or below:
        return f"{'Holds' if above else 'Reversed'} in {above + below} of {len(columns)}"
    return "Undecided"


def slides(folder: Path) -> list[list[str]]:
    points = read_table(folder / "uncertainty.csv")
    keys = sorted({point.key for point in points}, key=lambda key: (key.preset != "thesis", key.dataset))
    by_key = [leads([point for point in points if point.key == key]) for key in keys]
    table = [["Claim", *map(title, keys), "Verdict"]]
    for claim in by_key[0]:
        columns = [found[claim] for found in by_key]
        dal.require({*map(len, columns)} <= {0, 5}, "uncertainty.csv lacks some of its 5 seeds")
        gains = [format_gain(values, 3) if values else "" for values in columns]
        table.append([claim, *gains, count_verdict(list(filter(None, columns)))])
    return table


if __name__ == "__main__":
    print(markdown(dict(thesis=thesis, slides=slides)[sys.argv[1]](RESULTS)), end="")
