"""The --out folder: its lock, and its copy of the texts, from which any command can train again."""

from __future__ import annotations

import gzip
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

import dal
from dal import UserError, require
from dal_label.messages import SHOWN, remark
from dal_label.reading.source import Files, Hint, MissingColumn, as_one, each
from dal_label.reading.spelling import counted
from dal_label.reading.table import Counts, Table, as_columns
from dal_label.store.answers import Event, Log, checksum, text_id
from dal_label.store.settings import Options, Reading

ANSWERS = "answers.jsonl"
TEXTS = "texts.json.gz"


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


def read_only(folder: Path) -> Log:
    """The answers, without the lock, and so with no right to write."""
    return Log(folder / ANSWERS, writable=False)


def require_answers(folder: Path) -> None:
    require(
        (folder / ANSWERS).exists(), f"{folder} holds no {ANSWERS}: give the folder that you labelled into"
    )


def noted_files(log: Log) -> list[Event]:
    """What the log says of each file that was labelled."""
    return [log.source, *log.source.get("more", [])] if log.source else []


def place_of(noted: Event, log: Log) -> Path | None:
    """A file may have moved along with the folder, or stayed behind."""
    places = [log.path.parent.resolve() / noted[key] for key in ("relative", "path")]
    return next((path.resolve() for path in places if path.is_file()), None)


def source_of(log: Log) -> Files | None:
    """The file or files that were labelled, unless one is gone."""
    places = [place_of(noted, log) for noted in noted_files(log)]
    return as_one([path for path in places if path]) if places and all(places) else None


def is_source(files: Files, log: Log) -> bool:
    return {path.resolve() for path in each(files)} == {place_of(noted, log) for noted in noted_files(log)}


def is_among_sources(path: Path, log: Log) -> bool:
    return any(path.resolve() == place_of(noted, log) for noted in noted_files(log))


def source_changed(log: Log) -> bool:
    files = source_of(log)
    sums = [noted["checksum"] for noted in noted_files(log)]
    return files is not None and list(map(checksum, each(files))) != sums


def counts_of(log: Log) -> Counts | None:
    """What became of the records of the folder's files. Folders of dal 0.3 and before did not note it."""
    if "counts" not in log.source:
        return None
    return Counts({noted["relative"]: noted["records"] for noted in noted_files(log)}, **log.source["counts"])


def reading_of(path: Files, flags: Reading, log: Log) -> Reading:
    """The flags, over those that the folder's file was last read with."""
    remembered = dict(log.source.get("reading", {}))
    if not is_source(path, log):
        return shared_columns(path, flags, remembered) | flags
    if source_changed(log):  # it may have been saved in another encoding, which could misread silently
        remembered.pop("encoding", None)
    elif "text_column" in remembered and "counts" not in log.source:
        try:
            Table(path, **remembered)
        except MissingColumn:  # dal 0.3 let any name pass for a file that has no columns
            del remembered["text_column"]
    return remembered | flags


def shared_columns(path: Files, flags: Reading, remembered: Reading) -> Reading:
    """Another file is read like the folder's, as far as it has columns of the same names."""
    shared = {"blank": remembered["blank"]} if "blank" in remembered else {}
    for option in ("text_column", "label_column"):
        names = remembered.get(option, [])
        named = names and not any(str(name).strip().isdigit() for name in as_columns(names))
        if named and option not in flags:
            with suppress(UserError):
                Table(path, **shared | {option: names} | flags)
                shared[option] = names
    return shared


def open_table(path: Files, reading: Reading, log: Log, classes: Sequence[str]) -> Table:
    """A label such as `na` needs no explanation once the folder knows it as a class."""
    classes = [*classes, *log.listed, *log.typed, *log.renamed]
    asked = {*log.audit, *(id_ for sheet in log.sheets.values() for id_ in sheet["ids"])}

    def is_known(text: str) -> bool:
        return text in log.votes or text_id(text) in asked

    return Table(path, **reading, classes=classes, quiet=True, is_known=is_known)


def remark_on_reading(table: Table, log: Log) -> list[Event]:
    """Say what was read. Returns the events that keep its hints from being given again."""
    events = []
    for notice in table.notices:
        key = dal.digest(notice)[:12]
        if key not in log.hints:
            remark(notice)
            if isinstance(notice, Hint):
                events.append({"hint": key})
    remark(table.summary())
    return events


def note_on(path: Path, records: int, log: Log) -> Event:
    whole = relative = str(path.resolve())
    with suppress(ValueError):  # on another drive
        relative = Path(os.path.relpath(whole, log.path.parent.resolve())).as_posix()
    return dict(path=whole, relative=relative, checksum=checksum(path), records=records)


def remember(log: Log, table: Table, reading: Reading, given: dict[str, str]) -> None:
    """Make the table's files the folder's, and store a copy of their texts and labels, `given`."""
    counts = table.counts()._asdict()
    records = counts.pop("records")
    source, *more = (note_on(path, records[str(path)], log) for path in table.paths)
    if more:
        source["more"] = more
    if table.found_text:  # so that it stays the text when another column fills with prose
        reading = reading | {"text_column": table.found_text}
    source.update(reading=reading, counts=counts)
    source["texts"] = dal.digest(*sorted(given.items()))
    if log.writable:
        with dal.replacing(log.path.with_name(TEXTS)) as file:
            file.write(gzip.compress(json.dumps(given).encode(), compresslevel=1))
    if source != log.source:
        log.add({"source": source})


def copied_texts(log: Log) -> dict[str, str] | None:
    """The texts and labels of the folder's file, as they were last read."""
    copy = log.path.with_name(TEXTS)
    if not log.source or not copy.exists():
        return None
    with dal.reading(copy, "it is damaged; delete it, and run the labelling command again"):
        return dict(json.loads(gzip.decompress(copy.read_bytes())))


def with_current_labels(
    given: dict[str, str], log: Log, flags: Reading, classes: Sequence[str]
) -> dict[str, str]:
    """`given`, with the labels that the folder's file has now."""
    path = source_of(log)
    if path is None or not source_changed(log):
        return given
    reading = reading_of(path, {name: flags[name] for name in ("encoding", "blank") if name in flags}, log)
    try:
        table = open_table(path, reading, log, classes)
        now = table.labels()
    except UserError as error:
        remark(f"The file's labels are used as they last were, because {error}.")
        return given
    for notice in table.notices:
        if not isinstance(notice, Hint):
            remark(notice)
    if log.answers_any(now.keys() - given.keys()):  # it had been cut short or replaced, and is back
        remember(log, table, reading, now)
        return now
    # The name may have passed to new texts, or to a file without labels: neither changes the model.
    if any(now.get(text) for text in given):
        given = {text: now.get(text, label) for text, label in given.items()}
    new = {text: label for text, label in now.items() if label and text not in given}
    if holds_most(now, list(given)):
        given = given | new
    elif new:
        remark(f"{path} has {counted(len(new), 'new labelled text')}: the labelling command trains on them.")
    remember(log, table, reading, given)
    return given


def holds_most(given: dict[str, str], texts: list[str]) -> bool:
    """Whether more than half of `texts` are among `given`, going by the part of each that is shown."""
    starts = {text[:SHOWN] for text in given}
    return 2 * sum(text[:SHOWN] in starts for text in texts) > len(texts)


def require_own_texts(file: Files, given: dict[str, str], log: Log) -> None:
    if not is_source(file, log):
        stored = copied_texts(log) or log.votes
        problem = f"{log.path.parent} was not labelled from {file}: audit that folder's own file"
        require(not stored or holds_most(given, list(stored)), problem)


def remark_on_other_file(file: Files, given: dict[str, str], log: Log) -> None:
    """Another file takes the place of the folder's, and so of its texts and labels. That may be a slip."""
    earlier = {} if is_source(file, log) else copied_texts(log) or {}
    files = {path.resolve() for path in each(file)}
    left_out = any(place_of(noted, log) not in files for noted in noted_files(log))
    if left_out and (lacking := len(earlier.keys() - given.keys())):
        names = ", ".join(Path(noted["path"]).name for noted in noted_files(log))
        remark(
            f"This folder was labelled from {names}. It now follows {file}, without {lacking:,} of those "
            f"{len(earlier):,} texts. If that is a slip, run this again as before: no answer is lost."
        )
    if lost := sum(bool(label) and not given.get(text) for text, label in earlier.items()):
        remark(f"Not used: {counted(lost, 'label')} of the folder's earlier file, which this one lacks.")


def stored_texts(log: Log, file: Files | None, options: Options, sample: list[str]) -> dict[str, str]:
    """The folder's texts. If it has no copy, those of `file`, which must hold the `sample`."""
    given = copied_texts(log)
    if given is not None:
        flags = options.reading if file is None or is_source(file, log) else {}
        return with_current_labels(given, log, flags, options.classes)
    problem = f"{log.path.parent} has no copy of its texts yet: run the labelling command on their file once"
    if file is None:
        raise UserError(problem)
    reading = reading_of(file, options.reading, log)
    table = open_table(file, reading, log, options.classes)
    given = table.labels()
    remark_on_reading(table, log)
    require(holds_most(given, sample or list(log.votes)), problem)
    remember(log, table, reading, given)
    return given
