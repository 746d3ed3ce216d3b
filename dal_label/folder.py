"""The --out folder: its lock, and its copy of the texts, from which any command can train again."""

from __future__ import annotations

import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

import dal
from dal import UserError, require
from dal_label.answers import Log, checksum
from dal_label.display import SHOWN, note
from dal_label.files import Table, counted

ANSWERS = "answers.jsonl"
TEXTS = "texts.json.gz"
Reading = dict[str, Any]  # Table's arguments


class Unavailable(UserError):
    """The folder cannot be written to now, though it may be read."""


@contextmanager
def locked(folder: Path) -> Iterator[Log]:
    simulation = (folder / "config.json").exists()
    require(not simulation, f"{folder} belongs to a simulation: give --out another folder")
    lock = filelock.FileLock(folder / "lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise Unavailable(f"{folder} is in use by another process: quit that one first") from error
    except OSError as error:
        raise Unavailable(
            f"cannot write in {folder} ({error.strerror}): give --out another folder"
        ) from error
    try:
        yield Log(folder / ANSWERS).reopen()
    finally:
        lock.release()


def glance(folder: Path) -> Log:
    """The answers, without the lock, and so with no right to write."""
    return Log(folder / ANSWERS, writable=False)


def require_answers(folder: Path) -> None:
    require(
        (folder / ANSWERS).exists(), f"{folder} holds no {ANSWERS}: give the folder that you labelled into"
    )


def is_source(path: Path, log: Log) -> bool:
    return str(path.resolve()) == log.source.get("path")


def source_changed(log: Log) -> bool:
    path = Path(log.source.get("path", ""))
    return path.is_file() and checksum(path) != log.source["checksum"]


def reading_of(path: Path, flags: Reading, log: Log) -> Reading:
    """The flags, over those that the same file was last read with."""
    if not is_source(path, log):
        return flags
    remembered = dict(log.source["reading"])
    if source_changed(log):  # it may have been saved in another encoding, which could misread silently
        remembered.pop("encoding", None)
    return remembered | flags


def open_table(path: Path, reading: Reading, log: Log, classes: list[str]) -> Table:
    """A label such as `na` needs no explanation once the folder knows it as a class."""
    return Table(path, **reading, classes=[*classes, *log.listed, *log.typed, *log.renamed])


def remember(log: Log, table: Table, reading: Reading, given: dict[str, str]) -> None:
    texts = dal.digest(*sorted(given.items()))
    source = dict(path=str(table.path.resolve()), checksum=checksum(table.path), reading=reading, texts=texts)
    copy = log.path.with_name(TEXTS)
    if log.writable:
        with dal.replacing(copy) as file:
            file.write(gzip.compress(json.dumps(given).encode(), compresslevel=1))
    if source != log.source:
        log.add({"source": source})


def recall(log: Log) -> dict[str, str] | None:
    """The texts as they were last labelled, with the labels that their file gives them now."""
    copy = log.path.with_name(TEXTS)
    if not log.source or not copy.exists():
        return None
    with dal.reading(copy, "delete it, and run the labelling command again"):
        given: dict[str, str] = dict(json.loads(gzip.decompress(copy.read_bytes())))
    if not source_changed(log):
        return given
    reading = log.source["reading"]
    try:
        table = open_table(Path(log.source["path"]), reading, log, [])
        now = table.labels()
    except UserError as error:
        note(f"The file's labels are used as they last were, because {error}.")
        return given
    # The name may have passed to new texts, or to a file without labels: neither unteaches the model.
    if any(now.get(text) for text in given):
        given = {text: now.get(text, label) for text, label in given.items()}
    if new := sum(bool(label) and text not in given for text, label in now.items()):
        note(f"{table.path} has {counted(new, 'new labelled text')}: the labelling command trains on them.")
    remember(log, table, reading, given)
    return given


def holds_most(given: dict[str, str], texts: list[str]) -> bool:
    starts = {text[:SHOWN] for text in given}
    return 2 * sum(text[:SHOWN] in starts for text in texts) > len(texts)


def stored_texts(log: Log, path: Path | None, flags: Reading, sample: list[str]) -> dict[str, str]:
    """The folder's texts. One with no copy takes them from `path`, if that holds the model's `sample`."""
    given = recall(log)
    if given is not None:
        return given
    problem = f"{log.path.parent} has no copy of its texts yet: run the labelling command on their file once"
    if path is None:
        raise UserError(problem)
    table = open_table(path, flags, log, [])
    given = table.labels()
    require(holds_most(given, sample or list(log.votes)), problem)
    remember(log, table, flags, given)
    return given
