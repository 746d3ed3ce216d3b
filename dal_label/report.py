"""How good a model is, how large the classes are, and which labels are in doubt. Nothing is printed."""

import threading
from collections import Counter
from typing import NamedTuple

import torch
from scipy.stats import binomtest

from dal_label.counts import ClassCount, class_counts
from dal_label.predictions import CHUNK
from dal_label.sample import reached
from dal_label.store import folder
from dal_label.store.job import Job
from dal_label.store.settings import Options
from dal_text.classifier import Classifier
from dal_text.files.source import Files
from dal_text.messages import remark, shortened
from dal_text.model.held_out import cross_validated

DOUBTED_AT_MOST = 20_000  # labels that are checked; cross-validation would take minutes on more


class Sample(NamedTuple):
    """Labelled texts that the model has not learnt from."""

    truth: list[tuple[str, str]]  # each text with its label
    file: Files | None  # None for the audit
    left_out: int  # the file's texts that were trained on, or the audit's that have no label
    early: int = 0  # the audit's labels that were given out of turn, and do not count yet


class Scores(NamedTuple):
    """How many of the tested texts each class has."""

    labelled: Counter[str]
    predicted: Counter[str]
    right: Counter[str]
    confusions: Counter[tuple[str, str]]  # by label and prediction


class Doubt(NamedTuple):
    probability: float  # of the given label
    id: str
    text: str
    label: str
    rival: str
    places: list[str]  # where the label was given


class Sizes(NamedTuple):
    """How many of the file's distinct texts each class has."""

    classes: list[ClassCount]  # the largest first
    audited: int  # texts behind the correction and the intervals
    added: int  # texts that the file has gained since the audit was drawn, and that it says nothing about
    copies: int  # rows that repeat another's text, and are not counted


class Report(NamedTuple):
    sample: Sample
    scores: Scores | None  # on that sample; None without a model
    doubts: list[Doubt]  # the least likely label first
    sizes: Sizes | None  # None without a model, and under --find


def share(right: int, count: int) -> tuple[float, float, float]:
    """With Wilson's 95% interval, which also holds for few texts and near 0 or 1."""
    low, high = binomtest(right, count).proportion_ci(method="wilson")
    return right / count, low, high


def scores(pairs: list[tuple[str, str]]) -> Scores:
    """From each text's label and prediction."""
    return Scores(
        labelled=Counter(label for label, _ in pairs),
        predicted=Counter(guess for _, guess in pairs),
        right=Counter(label for label, guess in pairs if label == guess),
        confusions=Counter(sorted((label, guess) for label, guess in pairs if label != guess)),
    )


def classify(model: Classifier, texts: list[str]) -> list[str]:
    predicted = []
    for start in range(0, len(texts), CHUNK):
        predicted += [model.classes[c] for c in model.predict(texts[start : start + CHUNK]).argmax(-1)]
    return predicted


def judged(model: Classifier, truth: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Each text's label with its prediction."""
    return list(zip([label for _, label in truth], classify(model, [text for text, _ in truth]), strict=True))


def count_classes(model: Classifier, job: Job, answers_lock: threading.RLock) -> Sizes:
    log = job.log
    with answers_lock:
        labels, audit = list(filter(None, job.known.values())), audit_sample(job).truth
        unlabelled = [text for key, text in job.texts.items() if not job.known.get(key)]
        chosen = {key: label for key, label in job.taught().items() if not job.given(key)}
        early = [job.known.get(key) for key in set(job.audited()) - set(reached(job))]
    later = [label for key, label in chosen.items() if key not in log.before_audit]
    later += filter(None, early)
    classes = class_counts(labels, classify(model, unlabelled), judged(model, audit), later)
    added = max(0, len(job.keys) - log.audit_among) if log.audit_among else 0
    read = folder.counts_of(log)
    return Sizes(classes, len(audit), added, read.duplicates if read else 0)


def file_sample(file: Files, options: Options, job: Job) -> Sample | None:
    """The labelled texts of a file that were not trained on."""
    own_file = folder.is_source(file, job.log)
    if own_file and not options.reading:
        return None
    reading = folder.reading_of(file, options.reading, job.log)
    table = folder.open_table(file, reading, job.log, options.classes)
    labelled = {text: label for text, label in table.labels().items() if label}
    folder.remark_on_reading(table, job.log)
    taught = {job.texts[key].casefold() for key in job.taught()}  # the model does not see letter case
    unseen = {text: label for text, label in labelled.items() if text.casefold() not in taught}
    classes = {label: job.class_of(label) for label in set(unseen.values())}
    truth = {text: classes[label] for text, label in unseen.items()}
    if truth.keys() <= {job.texts[key] for key in job.audited()}:
        if not own_file:
            remark(f"{file} has no labelled text that the model has not learnt from.")
        return None
    if unknown := sorted(set(truth.values()) - set(job.classes())):
        remark(f"The model does not know these classes of {file}: {shortened(', '.join(unknown), 400)}.")
    return Sample(list(truth.items()), file, len(labelled) - len(truth))


def audit_sample(job: Job) -> Sample:
    audited = job.audited()
    labelled = sum(bool(job.known.get(key)) for key in audited)
    truth = [(job.texts[key], label) for key in reached(job) if (label := job.known.get(key))]
    return Sample(truth, None, len(audited) - labelled, labelled - len(truth))


def doubts(job: Job, taught: dict[str, str], places: dict[str, list[str]]) -> list[Doubt]:
    """The labels that a model which has not seen them finds least likely, and would have given otherwise.

    A rare class is unlikely for any text, so the rival must also win where each is set against its own rate.
    Only those in `places` are doubted.
    """
    keys = list(taught)[-DOUBTED_AT_MOST:]
    labels = [taught[key] for key in keys]
    classes = sorted(set(labels))
    counts = Counter(labels)
    if len(classes) < 2:
        return []
    found = []
    labels_N = torch.tensor([classes.index(label) for label in labels])
    probs_NC = cross_validated([job.texts[key] for key in keys], labels_N, classes)
    for key, label, probs_C in zip(keys, labels, probs_NC, strict=True):
        rival = classes[int(probs_C.argmax())]
        probability = float(probs_C[classes.index(label)])
        is_beaten = rival != label and float(probs_C.max()) / counts[rival] > probability / counts[label]
        if key in places and is_beaten and counts[label] > 1:  # one text leaves nothing to judge it by
            found.append(Doubt(probability, job.ids[key], job.texts[key], label, rival, places[key]))
    return sorted(found)
