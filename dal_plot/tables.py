"""The tables of the learning curves: each method's results, all pairs, and results by a setting."""

import argparse
import itertools
import math

import dal
from dal_plot.author import AUTHOR
from dal_plot.captions import metric_label
from dal_plot.means import by_labels, common_budgets, curve_means, differences, gains
from dal_plot.output import Captioned
from dal_plot.panels import Curves, Panel, readings_of, shown, without_ceiling
from dal_plot.points import Key, title
from dal_runs.gains import format_gain, format_mean, shown_mean
from dal_runs.names import STRATEGY, Method, baseline_of

LOWER_IS_BETTER = ("calibration", "changed", "seconds:")
BUDGETS = {"imdb": [225, 1225], "subj": [210, 1010], "trec": [210, 1010]}
SPREADS = "± is the standard deviation over seeds. A gain is paired by seed, with its 95% interval."
SPREADS += " Of several baselines, it is over the one that has the method's settings."


def budget_count(curves: Curves) -> str:
    count = len(common_budgets(curves))
    return "1 budget" if count == 1 else f"{count} budgets"


def gain_cell(panel: Panel, method: Method, against: Method, args: argparse.Namespace) -> str:
    """The mean gain over the curve. It names the baseline unless that is `against` itself."""
    means = curve_means(gains(panel, method, against))
    baseline = baseline_of(method, against, panel)
    if not means or baseline is None:
        return ""
    if method.get("learner") and not baseline.get("learner"):
        return f"{format_gain(means)} over {shown(baseline, args)} with the default learner"
    if baseline != against:
        return f"{format_gain(means)} over {shown(baseline, args)}"
    return format_gain(means)


def budget_cells(key: Key, method: Method, curves: Curves, metric: str) -> dict[int, str]:
    """The mean at each budget, with the thesis's figure where it has one."""
    cells = {n: format_mean(values, 3) for n, values in by_labels(curves).items()}
    if key.split == "test" and metric == "accuracy":
        thesis = AUTHOR.get(key.dataset, {}).get(method.only(STRATEGY), {})
        for n in cells.keys() & thesis.keys():
            cells[n] += f" (thesis {thesis[n]:.3f})"
    return cells


def whole_cells(curves: Curves, metric: str) -> dict[int, str]:
    """The mean on the whole split, at the budgets where every seed was tested on it beside the sample."""
    cells = {}
    for n in by_labels(curves):
        values = [curve[n].point.metrics.get(f"whole:{metric}") for curve in curves.values() if n in curve]
        if None not in values:
            cells[n] = format_mean([value for value in values if value is not None], 3)
    return cells


def calibration_column(key: Key, panel: Panel) -> list[str]:
    """Each method's calibration error in its last round: on the whole split, if all were tested on that."""
    lasts = [[curve[max(curve)].point.metrics for curve in curves.values()] for curves in panel.values()]
    header, name = "calibration error", "calibration"
    if all("whole:calibration" in last for last in itertools.chain(*lasts)):
        header, name = f"{header}, on the whole {key.split} set", "whole:calibration"
    return [header, *(format_mean([last[name] for last in seeds if name in last], 3) for seeds in lasts)]


def tested_on(size: float | None, curves: Curves) -> Curves:
    """The rounds that were tested on this many texts."""
    return {seed: {n: at for n, at in curve.items() if at.tested == size} for seed, curve in curves.items()}


def labels_to_reach(target: float, curves: Curves, lower_is_better: bool) -> str:
    if not readings_of(curves):
        return ""
    for n, values in by_labels(curves).items():
        mean = shown_mean(values)
        if mean <= target if lower_is_better else mean >= target:
            return f"{n:,}"
    return "not reached"


def table_heading(key: Key, metric: str) -> str:
    heading = f"{title(key)}, {metric_label(key, metric)}"
    return f"{heading} (lower is better)" if metric.startswith(LOWER_IS_BETTER) else heading


def methods_table(key: Key, panel: Panel, against: Method, args: argparse.Namespace) -> Captioned:
    """A row for each method. The last point of `against` gives the default budget and target."""
    active = without_ceiling(panel)
    reference = min(active or panel, key=lambda method: (method != against, method.acq != against.acq))
    last = max(by_labels(panel[reference]))
    tested = readings_of(panel[reference])[0].tested
    _, last_values = max(by_labels(tested_on(tested, panel[reference])).items())
    reached = {labels for curves in active.values() for labels in by_labels(curves)}
    budgets = args.budgets or sorted(reached & {*BUDGETS.get(key.dataset, []), last})
    lower_is_better = args.metric.startswith(LOWER_IS_BETTER)
    target = args.target
    if target is None:
        towards_worse = math.ceil if lower_is_better else math.floor  # so that the reference reaches it
        target = towards_worse(round(1000 * shown_mean(last_values), 6)) / 1000
    uneven = len({tuple(common_budgets(curves)) for curves in active.values()}) > 1
    whole = {method: whole_cells(curves, args.metric) for method, curves in panel.items()}
    on_whole = [n for n in budgets if any(n in whole[method] for method in active)]

    header = ["method", "seeds", *(f"at {n:,}" for n in budgets)]
    header += [*(f"at {n:,}, on the whole {key.split} set" for n in on_whole), "over the curve"]
    header += [f"gain over {shown(against, args)}", f"labels to reach {target:.3f}"]
    rows = [header]
    for method, curves in panel.items():
        at = budget_cells(key, method, curves, args.metric)
        if method in active:
            name = shown(method, args)
            overall = format_mean(curve_means(curves), 3)
            if uneven:
                overall += f" ({budget_count(curves)})"
            cost = labels_to_reach(target, tested_on(tested, curves), lower_is_better)
            cells = [overall, gain_cell(panel, method, against, args), cost]
        else:
            name = f"{shown(method, args)} ({max(at):,}): {at[max(at)]}"
            if max(at) in whole[method]:
                name += f", and {whole[method][max(at)]} on the whole {key.split} set"
            cells = ["", "", ""]
        means = [*(at.get(n, "") for n in budgets), *(whole[method].get(n, "") for n in on_whole)]
        rows.append([name, str(len(curves)), *means, *cells])
    for row, cell in zip(rows, calibration_column(key, panel), strict=True):
        row.append(cell)
    return Captioned("-".join(["methods", *key, args.metric]), table_heading(key, args.metric), rows, SPREADS)


def pairs_tables(key: Key, panel: Panel, args: argparse.Namespace) -> list[Captioned]:
    """The gain of every method over every other; no table if no two share a seed and a budget."""
    active = without_ceiling(panel)
    is_file = key.dataset not in ("demo", *dal.CORPORA)  # files of one name may hold other texts
    pairs = {
        (a, b): differences(active[a], active[b])
        for a, b in itertools.permutations(active, 2)
        if not is_file or a.get("corpus") == b.get("corpus")
    }
    pairs = {pair: curves for pair, curves in pairs.items() if common_budgets(curves)}
    if not pairs:
        return []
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
    return [Captioned("-".join(["pairs", *key, args.metric]), heading, rows, caption)]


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
