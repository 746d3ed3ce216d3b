"""A session's data as lines of text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dal_label.familiarity import SURE, Familiarity, Unsure
from dal_label.messages import shortened
from dal_label.reading.spelling import counted
from dal_label.report import Flow, Report, Sample, Scores, Sizes
from dal_label.session import Renamed, Sheet
from dal_label.status import Finds, Status
from dal_label.stopping import LEVEL, RECALL
from dal_label.training import Settling, Trained
from dal_runs import stability
from dal_runs.tables import aligned

CONFUSIONS = 10  # that are listed
EXAMPLES = 5  # of unfamiliar texts


class Ways(NamedTuple):
    """How a front end does what the report points to."""

    to_test: str = "run `audit`, or give `report` another labelled file"
    to_export: str = "`predict --answers`"


COMMANDS = Ways()


class Grid(NamedTuple):
    """A table among the lines, which each front end lays out in its own way."""

    rows: list[list[str]]
    right: tuple[int, ...]  # the columns of numbers
    has_header: bool = True


def flat(blocks: Iterable[str | Grid]) -> Iterator[str]:
    for block in blocks:
        yield from aligned(block.rows, block.right) if isinstance(block, Grid) else [block]


def after_training(trained: Trained | None, status: Status) -> str:
    start = "Trained on" if trained else "The model has learnt from"
    parts = [f"{start} {status.labelled:,} labels."]
    if status.finds:
        parts.append(of_finds(status.finds))
    if status.finds or (trained.settling if trained else status.settling):
        parts.append(advice(status))
    return " ".join(parts)


def of_finds(finds: Finds) -> str:
    found = sum(finds.hits)
    read = counted(len(finds.hits), "text")
    line = f"Found {found:,} of {finds.wanted!r} in {read}; {finds.unread:,} unread."
    if finds.known > found:
        line += f" With the file's labels and the audit, {finds.known:,} are known."
    return line


def advice(status: Status) -> str:
    """The answer to "Should I label more?", with its reason."""
    if status.finds:
        reason = of_stopping(status.finds)
    elif not status.left:
        reason = "no text is left to ask about"
    elif status.settling:
        reason = of_settling(status.settling)
    else:
        reason = "it takes another batch to see how much the predictions still change"
    return f"Label more? {'Yes' if status.label_more else 'No'}: {reason}."


def of_stopping(finds: Finds) -> str:
    if not finds.unread:
        return "every text has been read"
    stopping = finds.stopping()
    claim = f"{RECALL}% of the wanted texts are found, at {1 - LEVEL:.0%} confidence"
    p = f"p = {stopping.p:.3f}" if stopping.p >= 0.001 else "p < 0.001"
    if stopping.may_stop:
        return f"at least {claim} ({p})"
    return f"it takes {counted(stopping.more, 'more text')} without a find to say that {claim} ({p})"


def of_settling(settling: Settling) -> str:
    changed = f"changed for {settling.changed:.1%} of a fixed sample of {settling.sample:,} texts"
    if settling.settled:
        return f"the predictions have settled, and last {changed}"
    rule = f"They settle after {stability.STEADY_ROUNDS} rounds in a row at {stability.STEADY_KAPPA} or more"
    return f"the predictions {changed} (kappa {settling.kappa:.3f}). {rule}: {settling.steady} so far"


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


def of_unsure(unsure: Unsure) -> str:
    line = f"Unsure predictions (a probability under {SURE}): {unsure.new:.0%} of this file's new texts"
    if unsure.unlearnt is None:
        return f"{line}."
    return f"{line}, and {unsure.unlearnt:.0%} of those that the model was not taught in the labelled file."


def of_comparison(unsure: Unsure, familiarity: Familiarity) -> Iterator[str]:
    yield of_unsure(unsure)
    if not familiarity.is_clearly_less:
        return
    shares = f"{familiarity.share:.0%} of its new texts are unlike any there, against {familiarity.usual:.0%}"
    yield f"This file is less familiar than the one that was labelled: {shares} of that file's own."
    yield "It may hold a new class, and the predictions may be less accurate. The least familiar texts:"
    for text in familiarity.unfamiliar[:EXAMPLES]:
        yield f"  {shortened(text, 120)}"
    yield "To learn from them, add these rows to the labelled file, and run the labelling command again."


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


def share(value: float | None, interval: tuple[float, float] | None) -> str:
    return f"{value:.3f} ({interval[0]:.2f} to {interval[1]:.2f})" if interval else "-"


def of_scores(scores: Scores) -> Iterator[str | Grid]:
    low, high = scores.interval
    interval = f"95% interval {low:.3f} to {high:.3f}"
    commonest = scores.classes[0]
    majority = commonest.texts / scores.texts
    yield f"Accuracy {scores.right / scores.texts:.3f} ({interval}): {scores.right:,} of {scores.texts:,}."
    yield f"Always answering {commonest.name!r} would give {majority:.3f}. Macro-F1 {scores.macro_f1:.3f}."
    yield ""
    rows = [["class", "tested", "precision (95%)", "recall (95%)"]]
    for one in scores.classes:
        shares = share(one.precision, one.precision_interval), share(one.recall, one.recall_interval)
        rows.append([one.name, f"{one.texts:,}", *shares])
    yield Grid(rows, right=(1, 2, 3))
    if scores.confusions:
        yield ""
        yield "Commonest confusions:"
    for texts, label, predicted in scores.confusions[:CONFUSIONS]:
        yield f"{texts:6,}  {label} predicted as {predicted}"


def of_sizes(sizes: Sizes, ways: Ways) -> Iterator[str | Grid]:
    texts = counted(sum(one.estimate for one in sizes.classes), "distinct text")
    if sizes.audited:
        yield f"The classes of your file's {texts}, with the predictions corrected by the audit:"
    elif any(one.predicted for one in sizes.classes):
        yield f"The classes of your file's {texts}. The predictions may be far off: an audit corrects them."
    else:
        yield f"The classes of your file's {texts}:"
    rows = [["class", "labelled", "predicted", "in all", "95% interval" if sizes.audited else ""]]
    for name, labelled, predicted, estimate, interval in sizes.classes:
        ends = f"{interval[0]:,} to {interval[1]:,}" if interval else ""
        rows.append([name, f"{labelled:,}", f"{predicted:,}", f"{estimate:,}", ends])
    yield Grid(rows, right=(1, 2, 3, 4))
    if sizes.copies:
        copies = counted(sizes.copies, "row")
        yield f"Not counted: {copies} with the text of another. {ways.to_export} labels every row."
    if sizes.audited and sizes.added:
        gained = f"The file has gained {counted(sizes.added, 'text')} since the audit was drawn"
        yield f"{gained}: the intervals hold only if those are like the others."


def of_flow(flow: Flow) -> Iterator[str | Grid]:
    counts = {}
    if flow.read:
        counts["Records"] = sum(flow.read.records.values())
        if len(flow.read.records) > 1:
            names = [Path(file).name for file in flow.read.records]
            for file, records in flow.read.records.items():
                name = Path(file).name
                counts[f"  in {name if names.count(name) == 1 else file}"] = records
        counts["Duplicates removed"] = flow.read.duplicates
        if flow.read.textless:
            counts["Removed for having no text"] = flow.read.textless
    counts |= {"Screened": flow.screened, "  included": flow.included, "  excluded": flow.excluded}
    counts["Unread"] = flow.unread
    yield "For a PRISMA diagram:"
    yield Grid([[name, f"{count:,}"] for name, count in counts.items()], right=(1,), has_header=False)
    if not flow.read:
        yield "For the records and duplicates, run the labelling command once more."


def of_report(report: Report, status: Status, ways: Ways = COMMANDS) -> Iterator[str | Grid]:
    yield f"The model has learnt from {counted(report.labels, 'label')}."
    yield advice(status)
    yield ""
    if report.flow:
        yield from of_flow(report.flow)
    if report.sizes:
        yield from of_sizes(report.sizes, ways)
    yield ""
    if report.sample and report.scores:
        yield f"Tested on {origin(report.sample)}."
        yield from of_scores(report.scores)
    else:
        yield f"The model's accuracy is unknown: {ways.to_test}."
    if report.doubts:
        yield ""
        yield "Labels worth a second look, with their probability under a model that did not see them:"
    for probability, text, label, rival, places in report.doubts:
        place = ", ".join(places) or "your file"
        yield f"  {probability:.3f}  {label} (in {place}), perhaps {rival}: {shortened(text, 120)}"
