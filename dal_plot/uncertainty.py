"""The uncertainty report: how well each stored model flags wrong predictions and foreign texts."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dal
from dal import note
from dal_plot.captions import Remarks, metric_label, remarks_of, remarks_on
from dal_plot.curves import draw_curves
from dal_plot.means import by_labels, by_setting
from dal_plot.output import Captioned, save, show_table
from dal_plot.panels import Panel, chosen_panels, shown
from dal_plot.points import ANY, Key, Point, metrics_of, title
from dal_plot.stored_runs import StoredRun, seen_by
from dal_runs import uncertainty
from dal_runs.gains import format_mean
from dal_runs.names import Method


def foreign_names(given: list[str]) -> dict[str, str]:
    """Each foreign corpus by its name in the report: its stem, or its path if another has that stem."""
    stems = Counter(Path(name).stem for name in set(given))
    return {Path(name).stem if stems[Path(name).stem] == 1 else name: name for name in given}


def uncertainty_points(runs: list[StoredRun], args: argparse.Namespace) -> Iterator[Point]:
    """A point for each stored model, score and T. The score stands in the place of the acquisition."""
    groups = defaultdict(list)
    for run in runs:
        if run.settings.learner == "lstm" and (run.folder / "model.pt").exists():
            groups[run.corpus].append(run)
        else:
            note(f"Left out {run.folder}: it holds no model")
    for group in groups.values():
        corpus, texts = seen_by(group)
        read = partial(uncertainty.foreign_texts, args.text_column, texts, group[0].settings)
        foreign = {name: read(path) for name, path in foreign_names(args.foreign).items()}
        for key, recipe, s, _, rows, folder in dal.progress(group, "models"):
            examples = [(texts[row], corpus.labels[row]) for row in corpus.splits[s.split]]
            recipe = recipe.given(chosen_by=recipe.acq, labels=rows[-1]["labels"])
            for score, count, figures in uncertainty.measured(folder, s, examples, foreign, args.passes):
                reading = recipe._replace(acq=score).given(T=count)
                yield Point(key, reading, s.seed, rows[-1]["labels"], metrics_of(figures))


def uncertainty_table(
    key: Key, panels: dict[str, Panel], about: Remarks, args: argparse.Namespace
) -> Captioned:
    """A row for each model, score and T, and a column for each metric of `panels`."""
    rows = [["score", "T", "seeds", *(metric_label(key, metric) for metric in panels)]]
    for method, curves in sorted(panels["accuracy"].items(), key=lambda pair: pair[0].settings):
        columns = [by_labels(panel.get(method, {})) for panel in panels.values()]
        for count in list(columns[0])[: 1 if method.acq == "softmax" else None]:
            cells = [format_mean(column.get(count, []), 3) for column in columns]
            rows.append([shown(method, args), str(count), str(len(curves)), *cells])
    caption = (
        "softmax is the entropy of one network with dropout off, and entropy that of the mean of T passes. "
        "The AUROC of A over B is the chance that a text of kind A has the higher score: 0.5 is a coin's. "
        "Wrong and right are the model's predictions for familiar texts. A foreign text is compared only "
        "with texts of its length. Calibration is an error. ± is the standard deviation over seeds."
    )
    if shared := remarks_on(panels["accuracy"], about):
        caption += f" In these runs: {'; '.join(shared)}."
    return Captioned("-".join(["uncertainty", *key]), f"{title(key)}: uncertainty", rows, caption)


def show_uncertainty(points: list[Point], args: argparse.Namespace) -> None:
    """A table for each panel, and for each metric a figure against T."""
    dal.require(all(point.recipe.get("T") for point in points), "--uncertainty reads no curves.csv: omit it")
    about = remarks_of(points)
    at_every_t = [p._replace(recipe=p.recipe.given(T=ANY)) for p in points if p.recipe.acq == "softmax"]
    points = by_setting([p._replace(labels=0) for p in points + at_every_t], "T")  # the recipe has the labels
    args.by, args.against = "T", "softmax"
    recorded = sorted({name for point in points for name in point.metrics})
    metrics = dict.fromkeys(["accuracy", "calibration", "wrong", *recorded])
    panels = {metric: found for metric in metrics if (found := chosen_panels(points, metric, args))}
    for metric, found in panels.items():
        args.metric = metric
        save(draw_curves(found, about, Method("softmax"), args), f"uncertainty-{metric}", args)
    for key in panels["accuracy"]:
        own = {metric: found[key] for metric, found in panels.items() if key in found}
        show_table(uncertainty_table(key, own, about, args), args)
