"""Keeping the folder's model in step with the answers."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import dal
from dal import UserError
from dal_label.model.classifier import Classifier, learn
from dal_label.store import folder, settings
from dal_label.store.answers import Answers, Job, Log
from dal_label.store.sheets import Sheets, find_sheets
from dal_label.ui.display import SHOWN, Status


def stored_model(out: Path, device: str | None) -> Classifier | None:
    return Classifier.load(out, device or "auto") if (out / "model.pt").exists() else None


def follows(model: Classifier, log: Log) -> bool:
    if "lesson" in model.notes:
        return bool(model.notes["lesson"] == log.lesson())
    return not log.outran_old_model and not log.source


def trainings(
    job: Job,
    oracle: Callable[[list[int]], Answers],
    known: Answers,
    chosen: settings.Settings,
    notes: dict[str, Any],
) -> Iterator[Classifier]:
    """The loop. Each model is saved with `notes` before it is yielded."""

    def remember() -> None:  # only once the loop has started are the settings known to work
        if settings.lasting(chosen) != job.log.settings:
            job.log.add({"settings": settings.lasting(chosen)})

    def ask(rows: list[int]) -> Answers:
        remember()
        return oracle(rows)

    query = chosen.get("query", 1)  # there is none when the loop only trains
    schedule = dict(query=query, init=query, rounds=len(job.texts))
    for model in learn(job.texts, ask, known, **chosen | schedule):
        remember()
        track(model, notes, job, chosen.get("query", 20))
        model.notes = notes
        if job.log.writable:
            model.save(job.log.path.parent)
        yield model


def track(model: Classifier, notes: dict[str, Any], job: Job, batch: int) -> None:
    """Note the predictions on a fixed sample. Few new labels move little, so such a round does not count."""
    notes.setdefault("sample", [text[:SHOWN] for text in job.texts[:1000]])
    notes["lesson"] = job.log.lesson()
    count = job.count()
    if job.log.settings.get("find"):  # settled predictions are no reason to stop looking
        return
    if "labels" in notes and abs(count - notes["labels"]) < batch / 2:
        return
    renamed = job.log.renamed
    earlier = [[renamed.get(name, name) for name in names] for names in notes.get("predictions", [])[-3:]]
    whole = {text[:SHOWN]: text for text in job.texts[:1000]}  # whose features the model has at hand
    sample = [whole.get(start, start) for start in notes["sample"]]
    predicted = [model.classes[c] for c in model.predict(sample).argmax(-1)]
    notes.update(labels=count, predictions=[*earlier, predicted])


def movement(notes: dict[str, Any]) -> str:
    changed, settled = dal.settling(notes["predictions"])
    if changed is None:
        return ""
    line = f" Predictions changed for {changed:.1%} of a fixed sample of {len(notes['sample']):,} texts."
    return line + " They have settled: more labels are unlikely to change much." * settled


def up_to_date(job: Job, model: Classifier | None, device: str | None) -> Classifier:
    """`model`, or a new one if the answers have changed since it was trained."""
    if model and "lesson" in model.notes and follows(model, job.log):
        return model
    chosen = settings.lasting(job.log.settings) | ({"device": device} if device else {})
    if not job.trainable():
        raise UserError(f"{job.log.path.parent} has no model yet: label texts of at least two classes")
    with Status() as status:
        status.show(f"The answers have changed. Training on {job.count():,} labels")
        return next(trainings(job, lambda rows: {}, job.labels(), chosen, model.notes if model else {}))


@contextmanager
def current_job(args: argparse.Namespace, model: Classifier | None) -> Iterator[tuple[Job, Sheets]]:
    """The folder's texts with every answer so far. If it cannot be written to, it is only read."""
    with ExitStack() as stack:
        try:
            log = stack.enter_context(folder.locked(args.out))
        except folder.Unavailable:
            log = folder.glance(args.out)
        sample = model.notes.get("sample", []) if model else []
        job = Job(folder.stored_texts(log, args, sample), log, args.classes)
        with redirect_stdout(sys.stderr):
            sheets = collected(job, args)
        yield job, sheets


def collected(job: Job, args: argparse.Namespace) -> Sheets:
    blank = args.reading.get("blank") or job.log.source["reading"].get("blank", [])
    sheets = Sheets(job, args.sheet_encoding, blank)
    sheets.collect()
    return sheets


def current_model(args: argparse.Namespace) -> tuple[Classifier, Log]:
    """The model of any folder, trained again first if the answers have changed."""
    out: Path = args.out
    log = folder.glance(out)
    if not log.path.exists():
        return Classifier.load(out, args.device or "auto"), log
    model = stored_model(out, args.device)
    news = folder.source_changed(log) or log.disputes() or any(map(log.unread, find_sheets(log)))
    if model and follows(model, log) and not news:
        return model, log
    with current_job(args, model) as (job, _):
        return up_to_date(job, model, args.device), job.log
