"""How good the model is, on texts that it has not learnt from, and which labels it doubts."""

from __future__ import annotations

import argparse
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

from dal import require
from dal_label.model.classifier import Classifier, held_out
from dal_label.reading.table import counted
from dal_label.store import folder
from dal_label.store.answers import Job
from dal_label.ui import training
from dal_label.ui.display import Status, note, say, shortened
from dal_label.ui.predict import CHUNK

CONFUSIONS = 10  # that are listed
DOUBTED_AT_MOST = 20_000  # labels that are checked; cross-validation would take minutes on more


class Sample(NamedTuple):
    truth: dict[str, str]
    origin: str


class Doubt(NamedTuple):
    probability: float  # of the given label
    text: str
    label: str
    rival: str


def wilson(right: int, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share, which stays honest at few texts and near 0 or 1."""
    z = NormalDist().inv_cdf(0.975)
    centre = right + z**2 / 2
    spread = z * math.sqrt(right * (count - right) / count + z**2 / 4)
    return max(0, centre - spread) / (count + z**2), (centre + spread) / (count + z**2)


def share(part: int, whole: int) -> str:
    return f"{part / whole:.3f}" if whole else "-"


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Names to the left, numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers in rows:
        cells = [number.rjust(width) for number, width in zip(numbers, widths[1:], strict=True)]
        yield "  ".join([name.ljust(widths[0]), *cells])


def scores(truth: Sequence[str], predicted: Sequence[str]) -> Iterator[str]:
    pairs = Counter(zip(truth, predicted, strict=True))
    actual, claimed = Counter(truth), Counter(predicted)
    classes = sorted(actual | claimed, key=lambda name: (-actual[name], name))
    right = sum(pairs[name, name] for name in classes)
    low, high = wilson(right, len(truth))
    macro_f1 = fmean(2 * pairs[name, name] / (actual[name] + claimed[name]) for name in classes)
    interval = f"95% interval {low:.3f} to {high:.3f}"
    majority = share(actual[classes[0]], len(truth))
    yield f"Accuracy {share(right, len(truth))} ({interval}): {right:,} of {len(truth):,}."
    yield f"Always answering {classes[0]!r} would give {majority}. Macro-F1 {macro_f1:.3f}."
    yield ""
    table = [["class", "count", "precision", "recall"]]
    for name in classes:
        hits = pairs[name, name]
        table.append([name, f"{actual[name]:,}", share(hits, claimed[name]), share(hits, actual[name])])
    yield from aligned(table)
    mistakes = sorted((-count, label, guess) for (label, guess), count in pairs.items() if label != guess)
    if mistakes:
        yield ""
        yield "Commonest confusions:"
    for count, label, guess in mistakes[:CONFUSIONS]:
        yield f"{-count:6,}  {label} predicted as {guess}"


def file_sample(args: argparse.Namespace, job: Job) -> Sample | None:
    """The labelled texts of the command's file that were not trained on."""
    if args.file is None or (folder.is_source(args.file, job.log) and not args.reading):
        return None
    reading = folder.reading_of(args.file, args.reading, job.log)
    table = folder.open_table(args.file, reading, job.log, args.classes)
    labelled = {text: label for text, label in table.labels().items() if label}
    note(table.summary())
    taught = {text.casefold() for text in job.taught()}  # the model does not see letter case
    classes = job.classes()
    unseen = {text: label for text, label in labelled.items() if text.casefold() not in taught}
    truth = {text: job.current_name(label, classes) for text, label in unseen.items()}
    if truth.keys() <= set(job.audited()):
        if not folder.is_source(args.file, job.log):
            note(f"{args.file} has no labelled text that the model has not learnt from.")
        return None
    if strange := sorted(set(truth.values()) - set(classes)):
        note(f"The model does not know these classes of {args.file}: {shortened(', '.join(strange), 400)}.")
    origin = f"{counted(len(truth), 'labelled text')} of {args.file}"
    seen = len(labelled) - len(truth)
    return Sample(truth, origin + f", leaving out {seen:,} that the model has learnt from" * bool(seen))


def audit_sample(job: Job) -> Sample | None:
    known, audited = job.known(), job.audited()
    truth = {text: label for text in audited if (label := known.get(text))}
    origin = f"{counted(len(truth), 'text')} of the audit sample"
    if missing := len(audited) - len(truth):
        origin += f". It lacks {counted(missing, 'label')}: if those are the hard ones, this flatters dal"
    return Sample(truth, origin) if truth else None


def classified(model: Classifier, texts: list[str]) -> list[str]:
    starts = range(0, len(texts), CHUNK)
    return [model.classes[c] for at in starts for c in model.predict(texts[at : at + CHUNK]).argmax(-1)]


def doubts(taught: dict[str, str]) -> list[Doubt]:
    """The labels that a model which has not seen them finds least likely, and would have given otherwise."""
    texts = list(taught)[-DOUBTED_AT_MOST:]
    labels = [taught[text] for text in texts]
    classes = sorted(set(labels))
    counts = Counter(labels)
    if len(classes) < 2:
        return []
    found = []
    for text, label, probs_C in zip(texts, labels, held_out(texts, labels), strict=True):
        rival = classes[int(probs_C.argmax())]
        if rival != label and counts[label] > 1:  # a class's only text leaves nothing to judge it by
            found.append(Doubt(float(probs_C[classes.index(label)]), text, label, rival))
    return sorted(found)


def doubt_lines(doubted: list[Doubt], job: Job) -> Iterator[str]:
    if doubted:
        yield "Labels worth a second look, with their probability under a model that did not see them:"
    for probability, text, label, rival in doubted:
        place = "your file" if text in job.given else ", ".join(job.log.votes[text])
        yield f"  {probability:.3f}  {label} (in {place}), perhaps {rival}: {shortened(text, 120)}"


def report(args: argparse.Namespace) -> None:
    """Accuracy on the audit sample, or on a labelled file's unseen texts; and the labels most in doubt."""
    require(args.doubts >= 0, f"--doubts is {args.doubts}: give 0 or more")
    folder.require_answers(args.out)
    require(args.file is None or args.file.is_file(), f"{args.file} is not a file: check the path")
    model = training.stored_model(args.out, args.device)
    with training.current_job(args, model) as (job, sheets), Status() as status:
        require(job.log.writable or not args.sheet, f"{args.out} is in use or read-only: leave out --sheet")
        sample = file_sample(args, job) or audit_sample(job)
        model = training.up_to_date(job, model, args.device)
        status.show("Testing")
        lines = [f"The model has learnt from {counted(job.count(), 'label')}."]
        if sample:
            lines.append(f"Tested on {sample.origin}.")
            lines += scores(list(sample.truth.values()), classified(model, list(sample.truth)))
        else:
            lines.append("Its accuracy is unknown: run `audit`, or give `report` another labelled file.")
        doubted = doubts(job.taught())[: args.doubts] if args.doubts else []
        status.clear()
        for line in [*lines, *[""] * bool(doubted), *doubt_lines(doubted, job)]:
            say(line)
        # A label in the user's file counts over any sheet, so it has to be corrected there.
        again = [*job.disputes(), *(doubt.text for doubt in doubted if doubt.text not in job.given)]
        if args.sheet and again:
            sheets.write("review", again, args.workbook)
        elif args.sheet:
            say("No answer is in doubt, so there is no sheet.")
