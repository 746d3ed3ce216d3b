"""The tables of the learning curves: each method's results, all pairs, and results by a setting."""

import argparse
import itertools
import math

import numpy as np

from dal_plot.author import AUTHOR
from dal_plot.captions import metric_label, title
from dal_plot.means import by_labels, common_budgets, curve_means, differences, gains
from dal_plot.output import Captioned
from dal_plot.panels import Curves, Panel, baseline_of, shown, without_ceiling
from dal_plot.points import STRATEGY, Key, Method
from dal_runs.gains import format_gain, format_mean

LOWER_IS_BETTER = ("calibration", "changed", "seconds:")
BUDGETS = {"imdb": [225, 1225], "subj": [210, 1010], "trec": [210, 1010]}
SPREADS = "± is the standard deviation over seeds. A gain is paired by seed, with its 95% interval."
SPREADS += " Of several baselines, it is over the one that has the method's settings."


def budget_count(curves: Curves) -> str:
    count = len(common_budgets(curves))
    return "1 budget" if count == 1 else f"{count} budgets"


def gain_cell(panel: Panel, method: Method, against: Method) -> str:
    """The mean gain over the curve. It names the baseline unless that is `against` itself."""
    means = curve_means(gains(panel, method, against))
    baseline = baseline_of(panel, method, against)
    if not means or baseline is None:
        return ""
    if method.get("learner") and not baseline.get("learner"):
        return f"{format_gain(means)} over {baseline} with the default learner"
    if baseline != against:
        return f"{format_gain(means)} over {baseline}"
    return format_gain(means)


def budget_cells(key: Key, method: Method, curves: Curves, metric: str) -> dict[int, str]:
    """The mean at each budget, with the thesis's figure where it has one."""
    cells = {n: format_mean(values, 3) for n, values in by_labels(curves).items()}
    if key.split == "test" and metric == "accuracy":
        thesis = AUTHOR.get(key.dataset, {}).get(method.only(STRATEGY), {})
        for n in cells.keys() & thesis.keys():
            cells[n] += f" (thesis {thesis[n]:.3f})"
    return cells


def labels_to_reach(target: float, curves: Curves, lower_is_better: bool) -> str:
    for n, values in by_labels(curves).items():
        mean = np.mean(values)
        if mean <= target if lower_is_better else mean >= target:
            return f"{n:,}"
    return "not reached"


def table_heading(key: Key, metric: str) -> str:
    heading = f"{title(key)}, {metric_label(key, metric)}"
    return f"{heading} (lower is better)" if metric.startswith(LOWER_IS_BETTER) else heading


def methods_table(
    key: Key, panel: Panel, calibration: Panel, against: Method, args: argparse.Namespace
) -> Captioned:
    """A row for each method. The last point of `against` gives the default budget and target."""
    active = without_ceiling(panel)
    reference = min(active or panel, key=lambda method: (method != against, method.acq != against.acq))
    last, last_values = max(by_labels(panel[reference]).items())
    reached = {labels for curves in active.values() for labels in by_labels(curves)}
    budgets = args.budgets or sorted(reached & {*BUDGETS.get(key.dataset, []), last})
    lower_is_better = args.metric.startswith(LOWER_IS_BETTER)
    target = args.target
    if target is None:
        towards_worse = math.ceil if lower_is_better else math.floor  # so that the reference reaches it
        target = towards_worse(1000 * np.mean(last_values)) / 1000
    uneven = len({tuple(common_budgets(curves)) for curves in active.values()}) > 1

    header = ["method", "seeds", *(f"at {n:,}" for n in budgets), "over the curve"]
    header += [f"gain over {shown(against, args)}", f"labels to reach {target:.3f}", "calibration error"]
    rows = [header]
    for method, curves in panel.items():
        at = budget_cells(key, method, curves, args.metric)
        if method in active:
            name = shown(method, args)
            overall = format_mean(curve_means(curves), 3)
            if uneven:
                overall += f" ({budget_count(curves)})"
            cost = labels_to_reach(target, curves, lower_is_better)
            cells = [overall, gain_cell(panel, method, against), cost]
        else:
            name = f"{shown(method, args)} ({max(at):,}): {at[max(at)]}"
            cells = ["", "", ""]
        errors = calibration.get(method, {})
        error = format_mean([curve[max(curve)] for seed, curve in errors.items() if seed in curves], 3)
        rows.append([name, str(len(curves)), *(at.get(n, "") for n in budgets), *cells, error])
    return Captioned("-".join(["methods", *key, args.metric]), table_heading(key, args.metric), rows, SPREADS)


def pairs_table(key: Key, panel: Panel, args: argparse.Namespace) -> Captioned | None:
    """The gain of every method over every other; None if no two share a seed and a budget."""
    active = without_ceiling(panel)
    pairs = {(a, b): differences(active[a], active[b]) for a, b in itertools.permutations(active, 2)}
    pairs = {pair: curves for pair, curves in pairs.items() if common_budgets(curves)}
    if not pairs:
        return None
    uneven = len({tuple(common_budgets(curves)) for curves in [*pairs.values(), *active.values()]}) > 1
    cells = {pair: format_gain(curve_means(curves)) for pair, curves in pairs.items()}
    if uneven:
        cells = {pair: f"{cell} on {budget_count(pairs[pair])}" for pair, cell in cells.items()}
    rows = [["gain of", *(f"over {shown(other, args)}" for other in active)]]
    for method in active:
        rows.append([shown(method, args), *(cells.get((method, other), "") for other in active)])
    caption = "The row's method minus the column's, over the curve and paired by seed. "
    caption += "The 95% intervals in brackets are not widened for the number of pairs."
    heading = f"{table_heading(key, args.metric)}: all pairs"
    return Captioned("-".join(["pairs", *key, args.metric]), heading, rows, caption)


def setting_table(key: Key, panel: Panel, against: Method, args: argparse.Namespace) -> Captioned:
    """A row for each method and value of the setting that --by names."""
    rows = [["method", args.by, "seeds", "over the curve", f"gain over {shown(against, args)}"]]
    for method, curves in panel.items():
        gain = {x: format_gain(values) for x, values in by_labels(gains(panel, method, against)).items()}
        for x, values in by_labels(curves).items():
            cells = [str(x), str(len(values)), format_mean(values, 3), gain.get(x, "")]
            rows.append([shown(method, args), *cells])
    caption = f"Means over the numbers of labels that all these runs have. {SPREADS}"
    return Captioned("-".join([args.by, *key, args.metric]), table_heading(key, args.metric), rows, caption)
