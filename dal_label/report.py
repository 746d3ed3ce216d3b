"""How good a model is, how large the classes are, and which labels are in doubt. Nothing is printed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

from dal_label.counts import ClassCount, class_counts
from dal_label.messages import remark, shortened
from dal_label.model.classifier import Classifier, held_out
from dal_label.predictions import CHUNK
from dal_label.reading.source import Files
from dal_label.reading.table import Counts
from dal_label.status import Finds
from dal_label.store import folder
from dal_label.store.answers import Job, text_id
from dal_label.store.settings import Options

DOUBTED_AT_MOST = 20_000  # labels that are checked; cross-validation would take minutes on more


class Sample(NamedTuple):
    """Labelled texts that the model has not learnt from."""

    truth: dict[str, str]
    file: Files | None  # None for the audit
    left_out: int  # the file's texts that were trained on, or the audit's that have no label


class ClassScores(NamedTuple):
    name: str
    texts: int
    precision: float | None  # None if the class was never predicted
    recall: float | None  # None if no text has the class
    precision_interval: tuple[float, float] | None  # at 95%
    recall_interval: tuple[float, float] | None


class Confusion(NamedTuple):
    texts: int
    label: str
    predicted: str


class Scores(NamedTuple):
    right: int
    texts: int
    interval: tuple[float, float]  # of the accuracy, at 95%
    macro_f1: float
    classes: list[ClassScores]  # the commonest first
    confusions: list[Confusion]  # likewise


class Doubt(NamedTuple):
    probability: float  # of the given label
    text: str
    label: str
    rival: str
    places: list[str]  # where the label was given; empty if it is the file's

    @property
    def id(self) -> str:
        return text_id(self.text)


class Census(NamedTuple):
    """What the answers say of the file's texts, for counting the classes."""

    labels: dict[str, str]
    unlabelled: list[str]
    audit: list[str]  # its texts that have a label
    later_labels: list[str]  # of the texts that were chosen after the audit was drawn
    added: int  # texts that the file has gained since then
    copies: int  # rows that repeat another's text


class Sizes(NamedTuple):
    """How many of the file's distinct texts each class has."""

    classes: list[ClassCount]  # the largest first
    audited: int  # texts behind the correction and the intervals
    added: int  # texts that the file has gained since the audit was drawn, and that it says nothing about
    copies: int  # rows that repeat another's text, and are not counted


class Flow(NamedTuple):
    """The counts of a PRISMA diagram."""

    read: Counts | None  # records and duplicates; None until a folder of dal 0.3 is labelled in again
    included: int
    excluded: int
    unread: int  # with the skipped and the disputed

    @property
    def screened(self) -> int:
        return self.included + self.excluded


class Report(NamedTuple):
    labels: int  # that the model has learnt from
    sample: Sample | None
    scores: Scores | None  # on that sample
    doubts: list[Doubt]  # the least likely label first
    sizes: Sizes | None  # None under --find
    flow: Flow | None  # only under --find


def wilson(right: int, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share, which also holds for few texts and near 0 or 1."""
    low, high = binomtest(right, count).proportion_ci(method="wilson")
    return float(low), float(high)


def defined(share: float) -> float | None:
    return None if math.isnan(share) else float(share)


def scores(truth: Sequence[str], predicted: Sequence[str]) -> Scores:
    counts = Counter(truth)
    names = sorted({*truth, *predicted}, key=lambda name: (-counts[name], name))
    precisions, recalls, f1s, _ = precision_recall_fscore_support(
        truth, predicted, labels=names, zero_division=math.nan
    )
    guesses = Counter(predicted)
    hits = Counter(label for label, guess in zip(truth, predicted, strict=True) if label == guess)
    classes = []
    for name, precision, recall in zip(names, precisions, recalls, strict=True):
        intervals = [wilson(hits[name], count) if count else None for count in (guesses[name], counts[name])]
        classes.append(ClassScores(name, counts[name], defined(precision), defined(recall), *intervals))
    mistakes = Counter(pair for pair in zip(truth, predicted, strict=True) if pair[0] != pair[1])
    confusions = [Confusion(count, *pair) for pair, count in mistakes.items()]
    confusions.sort(key=lambda one: (-one.texts, one.label, one.predicted))
    right = len(truth) - mistakes.total()
    return Scores(right, len(truth), wilson(right, len(truth)), fmean(f1s), classes, confusions)


def classify(model: Classifier, texts: list[str]) -> list[str]:
    predicted = []
    for start in range(0, len(texts), CHUNK):
        predicted += [model.classes[c] for c in model.predict(texts[start : start + CHUNK]).argmax(-1)]
    return predicted


def score_model(model: Classifier, sample: Sample) -> Scores:
    return scores(list(sample.truth.values()), classify(model, list(sample.truth)))


def census(job: Job) -> Census:
    log = job.log
    labels = {text: label for text, label in job.known().items() if label}
    unlabelled = [text for text in job.texts if text not in labels]
    audit = [text for text in job.audited() if text in labels]
    taught = job.taught()
    later = [taught[text] for text in taught if text not in job.given and text not in log.before_audit]
    added = max(0, len(job.texts) - log.audit_among) if log.audit_among else 0
    read = folder.counts_of(log)
    return Census(labels, unlabelled, audit, later, added, read.duplicates if read else 0)


def count_classes(model: Classifier, census: Census) -> Sizes:
    truth = [census.labels[text] for text in census.audit]
    audit = list(zip(truth, classify(model, census.audit), strict=True))
    predictions = classify(model, census.unlabelled)
    classes = class_counts(census.labels.values(), predictions, audit, census.later_labels)
    return Sizes(classes, len(audit), census.added, census.copies)


def flow(job: Job, finds: Finds) -> Flow:
    excluded = len(job.texts) - finds.unread - finds.known
    return Flow(folder.counts_of(job.log), finds.known, excluded, finds.unread)


def file_sample(file: Files, options: Options, job: Job) -> Sample | None:
    """The labelled texts of a file that were not trained on."""
    own_file = folder.is_source(file, job.log)
    if own_file and not options.reading:
        return None
    reading = folder.reading_of(file, options.reading, job.log)
    table = folder.open_table(file, reading, job.log, options.classes)
    labelled = {text: label for text, label in table.labels().items() if label}
    folder.remark_on_reading(table, job.log)
    taught = {text.casefold() for text in job.taught()}  # the model does not see letter case
    unseen = {text: label for text, label in labelled.items() if text.casefold() not in taught}
    truth = {text: job.log.renamed_since(label) for text, label in unseen.items()}
    if truth.keys() <= set(job.audited()):
        if not own_file:
            remark(f"{file} has no labelled text that the model has not learnt from.")
        return None
    if unknown := sorted(set(truth.values()) - set(job.classes())):
        remark(f"The model does not know these classes of {file}: {shortened(', '.join(unknown), 400)}.")
    return Sample(truth, file, len(labelled) - len(truth))


def audit_sample(job: Job) -> Sample | None:
    known, audited = job.known(), job.audited()
    truth = {text: label for text in audited if (label := known.get(text))}
    return Sample(truth, None, len(audited) - len(truth)) if truth else None


def doubts(taught: dict[str, str], places: dict[str, list[str]]) -> list[Doubt]:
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
            found.append(
                Doubt(float(probs_C[classes.index(label)]), text, label, rival, places.get(text, []))
            )
    return sorted(found)
