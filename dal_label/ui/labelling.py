"""The commands that take answers: labelling, the audit, and renaming classes."""

from __future__ import annotations

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dal import require
from dal_label.model import find
from dal_label.model.classifier import Classifier
from dal_label.reading.table import class_name, counted
from dal_label.store import folder, settings
from dal_label.store.answers import Answers, Job, text_id
from dal_label.store.sheets import Sheets
from dal_label.ui import training
from dal_label.ui.display import Status, note, say, unknown_class
from dal_label.ui.terminal import DIGITS, Terminal

MANY_CLASSES = len(DIGITS) + 1
ENCODER_HINT = "With this many classes, --encoder NAME_OR_FOLDER usually learns much faster: see --help."


@contextmanager
def file_job(args: argparse.Namespace, auditing: bool = False) -> Iterator[Job]:
    """The texts of the command's file, which become the folder's."""
    before = folder.glance(args.out)
    reading = folder.reading_of(args.file, args.reading, before)
    table = folder.open_table(args.file, reading, before, args.classes)
    given = table.labels()
    note(table.summary())
    if auditing and not folder.is_source(args.file, before):
        stored = folder.copied_texts(before) or before.votes
        problem = f"{args.out} was not labelled from {args.file}: audit that folder's own file"
        require(not stored or folder.holds_most(given, list(stored)), problem)
    with folder.locked(args.out) as log:
        job = Job(given, log, args.classes)
        list_overridden(job, given, args)
        folder.remember(log, table, reading, given)
        yield job


def list_overridden(job: Job, given: dict[str, str], args: argparse.Namespace) -> None:
    """Classes that the command names in vain, and labels that its file displaces."""
    log = job.log
    for old in sorted(set(map(class_name, args.classes)) & log.renamed.keys() - set(job.classes())):
        note(f"{old!r} was renamed, and is read as {log.renamed[old]!r}: give a new class another name.")
    earlier = {} if folder.is_source(args.file, log) else folder.copied_texts(log) or {}
    if lost := sum(bool(label) and not given.get(text) for text, label in earlier.items()):
        note(f"Not used: {counted(lost, 'label')} of the folder's earlier file, which this one lacks.")


def list_unused(job: Job) -> None:
    answers = {text: label for text, label in job.log.answers.items() if label}
    if absent := sum(text not in job.rows for text in answers):
        note(f"Not used: {counted(absent, 'answer')} for texts that are no longer in the file.")
    if overruled := sum(job.given.get(text, label) != label for text, label in answers.items()):
        note(f"Not used: {counted(overruled, 'answer')} for texts that have another label in the file.")


def finds(job: Job, wanted: str) -> str:
    taught = job.taught()
    hits = [label == wanted for text, label in taught.items() if text not in job.given]
    line = find.status(wanted, hits, len(job.texts) - len(job.labels()))
    asked = sum(hits)
    others = list(job.known().values()).count(wanted) - asked
    return line + f" With the file's labels and the audit, {asked + others:,} are known." * bool(others)


class Session:
    """One run of the labelling command: the oracle that the loop asks, and what is said between batches."""

    def __init__(self, args: argparse.Namespace, sheets: Sheets, status: Status) -> None:
        self.args, self.sheets, self.status = args, sheets, status
        self.job = sheets.job
        self.terminal = Terminal(self.job)
        self.model: Classifier | None = None
        self.finished = False

    def rank(self, texts: list[str]) -> list[list[str]]:
        model = self.model
        if model is None or len(self.job.classes()) < MANY_CLASSES and not self.args.sheet:
            return [[] for _ in texts]
        order_NC = model.predict(texts).argsort(-1, descending=True)
        return [[model.classes[c] for c in order_C] for order_C in order_NC.tolist()]

    def ask(self, rows: list[int]) -> Answers:
        self.status.clear()
        texts = [self.job.texts[row] for row in rows]
        if self.finished:
            return {}
        if self.args.sheet:
            self.write_sheet(texts)
            self.finished = True
            return {}
        touched = self.terminal.ask(texts, self.rank)
        self.finished = self.terminal.finished
        if touched:
            self.status.show(f"Training on {self.job.count():,} labels")
        return {self.job.rows[text]: self.job.log.answers.get(text) for text in touched}

    def write_sheet(self, texts: list[str]) -> None:
        suggest = self.args.suggest
        if suggest is None:
            suggest = len(self.job.classes()) >= MANY_CLASSES
        suggestions = [names[0] for names in self.rank(texts) if names] if suggest else None
        self.sheets.write("batch", texts, self.args.workbook, suggestions)

    def run(self, chosen: settings.Settings, notes: dict[str, Any]) -> None:
        job = self.job
        known = job.labels()
        if self.args.sheet:
            known |= {
                job.rows[text]: None for text in sorted(self.sheets.asked()) if job.rows[text] not in known
            }
        self.status.show(f"{len(job.texts):,} distinct texts, {job.count():,} labelled. Preparing")
        counted_at = notes.get("labels")
        for model in training.trainings(job, self.ask, known, chosen, notes):
            self.model = model
            self.status.clear()
            news = training.movement(notes) if notes.get("labels") != counted_at else ""
            counted_at = notes.get("labels")
            if chosen.get("find"):
                news = " " + finds(job, chosen["find"])
            say(f"Trained on {job.count():,} labels.{news}")
            self.mention_encoder(chosen)
            if self.finished:
                break
            self.status.show("Choosing texts")

    def mention_encoder(self, chosen: settings.Settings) -> None:
        log = self.job.log
        if (
            len(self.job.classes()) >= MANY_CLASSES
            and not chosen.get("encoder")
            and "encoder" not in log.hints
        ):
            note(ENCODER_HINT)
            log.add({"hint": "encoder"})


def label(args: argparse.Namespace) -> None:
    stored = settings.from_file(args.settings)
    args.reading = {name: stored[name] for name in settings.READING if name in stored} | args.reading
    given = dict(query=100 if args.sheet else 20) | settings.given(args, stored)
    chosen = settings.over_remembered(folder.glance(args.out), given)
    with file_job(args) as job, Status() as status:
        if chosen.get("find"):
            chosen["find"] = settings.wanted_class(chosen["find"], job)
        sheets = training.collected(job, args)
        list_unused(job)
        model = training.stored_model(args.out, "cpu")
        session = Session(args, sheets, status)
        session.mention_encoder(chosen)
        waiting = sheets.waiting() if args.sheet else None
        if not args.sheet:
            session.terminal.ask([text for text in job.disputes() if text_id(text) not in job.log.audit])
        session.finished = bool(waiting) or session.terminal.finished
        current = model and training.follows(model, job.log) and settings.lasting(chosen) == job.log.settings
        if not (session.finished and current):
            notes = model.notes if model else {}
            del model  # its memory is needed for the next one
            session.run(chosen, notes)
    if waiting:
        say(f"{waiting} has no answers yet: fill in its `label` column and save it, or delete it.")
        return
    if not session.finished:
        say("No text is left to ask about.")
    if not job.trainable():
        say("There is no model yet: it needs labels of two classes.")
    elif not (args.sheet and session.finished):
        say(f"The answers and the model are in {args.out}. Run this again to go on, or use `predict`.")


def draw_audit(job: Job, size: int) -> None:
    """Bring the sample up to `size`. Texts that wait on a sheet are the hardest, so they must be eligible."""
    audited = job.audited()
    taken = {*job.known(), *audited}
    free = [id_ for id_, text in job.by_id.items() if text not in taken]
    require(free or audited, "every text has been asked about: give `report` another labelled file instead")
    count = min(size - len(audited), len(free))
    if count > 0:
        generator = random.Random(f"audit {job.log.settings.get('seed', 0)} {len(job.log.audit)}")
        job.log.add({"audit": generator.sample(free, count)})


def audit(args: argparse.Namespace) -> None:
    """Label a random sample of the unlabelled texts. It is never trained on, so `report` can test on it."""
    require(args.size is None or args.size > 0, f"--size is {args.size}: give at least 1")
    with file_job(args, auditing=True) as job:
        sheets = training.collected(job, args)
        draw_audit(job, args.size or len(job.audited()) or 100)
        known, disputes = job.known(), job.disputes()
        open_texts = [text for text in job.audited() if text not in known or text in disputes]
        # The model's guesses stay hidden here: they would pull the answers towards it.
        if not args.sheet:
            Terminal(job, auditing=True).ask(open_texts)
        else:
            asked = sheets.asked("audit")
            if unasked := [text for text in open_texts if text not in asked]:
                sheets.write("audit", unasked, args.workbook)
        known, sample = job.known(), job.audited()
    done = sum(bool(known.get(text)) for text in sample)
    line = f"{done:,} of the audit's {counted(len(sample), 'text')} have a label."
    say(line + " `report` gives the accuracy, and a greater --size adds texts." * bool(done))


def rename(args: argparse.Namespace) -> None:
    """Give classes a new name; if that is a class already, they merge. Your file and sheets are unchanged."""
    *old, new = map(class_name, args.names)
    old = [name for name in old if name != new]
    require(old and new and all(old), "give the old names, then the new one, as in: rename biling billing")
    folder.require_answers(args.out)
    with folder.locked(args.out) as log:
        given = folder.copied_texts(log)
        job = Job(folder.updated(given, log, {}, []) if given else dict.fromkeys(log.votes, ""), log)
        classes = job.classes()
        unknown = [unknown_class(name, classes) for name in old if name not in classes]
        require(not unknown, f"no class is called {', '.join(unknown)}: mend the name")
        counts = Counter(job.known().values())
        log.add({"rename": old, "to": new})
    moved = counted(sum(counts[name] for name in set(old)), "label")
    verb = "merged into" if new in classes or len(old) > 1 else "renamed"
    say(f"{', '.join(map(repr, old))} {verb} {new!r}, with {moved}. The next command trains again.")
