"""A session's data as lines of text."""

from __future__ import annotations

from collections.abc import Iterator

from dal_label.messages import shortened
from dal_label.model import find
from dal_label.reading.table import counted
from dal_label.report import Report, Sample, Scores
from dal_label.session import Renamed, Sheet, Status
from dal_label.training import Trained
from dal_runs.tables import aligned

CONFUSIONS = 10  # that are listed


def after_training(trained: Trained | None, status: Status) -> str:
    start = "Trained on" if trained else "The model has learnt from"
    parts = [f"{start} {status.labelled:,} labels."]
    if finds := status.finds:
        parts.append(find.status(finds.wanted, finds.hits, status.left))
        if finds.known > sum(finds.hits):
            parts.append(f"With the file's labels and the audit, {finds.known:,} are known.")
    if trained and trained.settling:
        sample, changed, settled = trained.settling
        parts.append(f"Predictions changed for {changed:.1%} of a fixed sample of {sample:,} texts.")
        if settled:
            parts.append("They have settled: more labels are unlikely to change much.")
    return " ".join(parts)


def fill_in(sheet: Sheet, status: Status) -> str:
    classes = list(status.labels)
    if not classes:
        names = "any names you like"
    elif status.finds and classes == [status.finds.wanted]:
        names = f"{classes[0]}, or any other name"
    elif sheet.path.suffix == ".xlsx":
        names = "in its drop-down"
    else:
        names = ", ".join(classes)
    content = f"{counted(sheet.texts, 'text')}; {names}"
    return f"Fill in the labels of {sheet.path} ({content}), save it, and run this again."


def after_audit(status: Status) -> str:
    line = f"{status.audit_labelled:,} of the audit's {counted(status.audit_size, 'text')} have a label."
    if status.audit_labelled:
        line += " `report` gives the accuracy, and a greater --size adds texts."
    return line


def after_rename(done: Renamed) -> str:
    old = ", ".join(map(repr, done.old))
    verb = "merged into" if done.merged else "renamed"
    return f"{old} {verb} {done.new!r}, with {counted(done.labels, 'label')}. The next command trains again."


def origin(sample: Sample) -> str:
    if sample.file:
        line = f"{counted(len(sample.truth), 'labelled text')} of {sample.file}"
        caveat = f", leaving out {sample.left_out:,} that the model has learnt from"
    else:
        line = f"{counted(len(sample.truth), 'text')} of the audit sample"
        caveat = (
            f". It lacks {counted(sample.left_out, 'label')}: if those are the hard ones, this flatters dal"
        )
    return line + caveat if sample.left_out else line


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def of_scores(scores: Scores) -> Iterator[str]:
    low, high = scores.interval
    interval = f"95% interval {low:.3f} to {high:.3f}"
    commonest = scores.classes[0]
    majority = commonest.texts / scores.texts
    yield f"Accuracy {scores.right / scores.texts:.3f} ({interval}): {scores.right:,} of {scores.texts:,}."
    yield f"Always answering {commonest.name!r} would give {majority:.3f}. Macro-F1 {scores.macro_f1:.3f}."
    yield ""
    rows = [[one.name, f"{one.texts:,}", share(one.precision), share(one.recall)] for one in scores.classes]
    yield from aligned([["class", "count", "precision", "recall"], *rows], right=(1, 2, 3))
    if scores.confusions:
        yield ""
        yield "Commonest confusions:"
    for texts, label, predicted in scores.confusions[:CONFUSIONS]:
        yield f"{texts:6,}  {label} predicted as {predicted}"


def of_report(report: Report) -> Iterator[str]:
    yield f"The model has learnt from {counted(report.labels, 'label')}."
    if report.sample and report.scores:
        yield f"Tested on {origin(report.sample)}."
        yield from of_scores(report.scores)
    else:
        yield "Its accuracy is unknown: run `audit`, or give `report` another labelled file."
    if report.doubts:
        yield ""
        yield "Labels worth a second look, with their probability under a model that did not see them:"
    for probability, text, label, rival, places in report.doubts:
        place = ", ".join(places) or "your file"
        yield f"  {probability:.3f}  {label} (in {place}), perhaps {rival}: {shortened(text, 120)}"
