"""The --out folder: its lock, and its copy of the texts, from which any command can train again."""

import gzip
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

import dal
from dal import UserError, require
from dal_label.store import export, former
from dal_label.store.answers import Event, Log, checksum, text_id
from dal_label.store.settings import Options, Reading
from dal_text import disk
from dal_text.files.contents import Contents, Copy, Counts
from dal_text.files.opening import as_columns
from dal_text.files.source import Files, Hint, as_one, each
from dal_text.files.spelling import class_name, counted
from dal_text.files.table import Table
from dal_text.messages import SHOWN, remark

ANSWERS = "answers.jsonl"
TEXTS = "texts.json.gz"
MERGES = "merged-records.csv"
NO_TEXTS = Contents({}, {}, {}, {}, {})


class Unavailable(UserError):
    """The folder cannot be written to now, though it may be read."""


@contextmanager
def locked(folder: Path) -> Iterator[Log]:
    simulation = (folder / "config.json").exists()
    require(not simulation, f"{folder} belongs to a simulation: give --out another folder")
    path = folder / ANSWERS
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not any(folder.iterdir()):
                folder.chmod(0o700)
            stack.enter_context(filelock.FileLock(folder / "lock").acquire(blocking=False))
            path.touch(0o600)
            file = stack.enter_context(path.open("a+b"))
        except filelock.Timeout as error:
            raise Unavailable(f"{folder} is in use by another process: quit that one first") from error
        except OSError as error:
            problem = f"cannot write in {folder} ({error.strerror})"
            raise Unavailable(f"{problem}: give --out another folder") from error
        log = Log(path)
        log.reopen(file)
        former.make_private(log)
        yield log


def read_only(folder: Path) -> Log:
    """The answers, without the lock, and so with no right to write."""
    return Log(folder / ANSWERS)


def write(path: Path, content: bytes, log: Log) -> None:
    """Write a file beside the log, which only those may read who may read the log."""
    require(not log.lost(), f"{log.lost()}: put it back")
    with disk.replacing(path) as file:
        shutil.copymode(log.path, file.name)
        file.write(content)


def require_answers(folder: Path) -> None:
    require((folder / ANSWERS).exists(), f"{folder} holds no {ANSWERS}: give the folder of your labelling")


def noted_files(log: Log) -> list[Event]:
    """What the log says of each file that was labelled."""
    return [log.source, *log.source.get("more", [])] if log.source else []


def places(log: Log) -> list[Path | None]:
    """Where each of those files is now. It may have moved along with the folder, or stayed behind."""
    found = []
    for noted in noted_files(log):
        paths = [log.path.parent.resolve() / noted[key] for key in ("relative", "path")]
        found.append(next((path.resolve() for path in paths if path.exists()), None))
    return found


def source_of(log: Log) -> Files | None:
    """The file or files that were labelled, unless one is gone."""
    return as_one(list(filter(None, places(log)))) if log.source and all(places(log)) else None


def is_source(files: Files, log: Log) -> bool:
    return {path.resolve() for path in each(files)} == set(places(log))


def checksum_of(path: Path) -> str:
    """Of a file's bytes, or of the names, sizes and times of a folder's files."""
    if not path.is_dir():
        return checksum(path)
    stats = {file.relative_to(path).as_posix(): file.lstat() for file in [*path.glob("*"), *path.glob("*/*")]}
    return dal.digest(sorted((ascii(name), stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()))


def source_changed(log: Log) -> bool:
    files = source_of(log)
    sums = [noted["checksum"] for noted in noted_files(log)]
    return files is not None and list(map(checksum_of, each(files))) != sums


def counts_of(log: Log) -> Counts | None:
    """What became of the records of the folder's files, if the log says."""
    if "counts" not in log.source:
        return None
    return Counts({noted["relative"]: noted["records"] for noted in noted_files(log)}, **log.source["counts"])


def reading_of(path: Files, flags: Reading, log: Log) -> Reading:
    """The flags, over those that the folder's file was last read with."""
    remembered = dict(log.source.get("reading", {}))
    if not is_source(path, log):
        return shared_columns(path, flags, remembered) | flags
    is_reordered = [file.resolve() for file in each(path)] != places(log)
    if source_changed(log) or is_reordered:  # or another encoding could misread a file silently
        remembered.pop("encoding", None)
    else:
        remembered = former.todays_reading(path, remembered, log)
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
    for one in each(path):
        is_among = log.path.resolve().is_relative_to(one.resolve()) and one.is_dir()
        require(not is_among, f"{log.path.parent} would lie among your texts: give --out another folder")
    classes = [*classes, *log.listed, *log.typed, *log.renamed]
    copy = copied(log) or NO_TEXTS
    known = dict.fromkeys([*copy.texts, *log.votes], "") | copy.citations
    return Table(path, **reading, classes=classes, quiet=True, known=known)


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
    return dict(path=whole, relative=relative, checksum=checksum_of(path), records=records)


def pool_of(contents: Contents) -> set[str]:
    return {text_id(key) for key, label in contents.labels.items() if not label}


def remember(log: Log, table: Table, reading: Reading, contents: Contents) -> None:
    """Make the table's files the folder's, and store a copy of their `contents`."""
    counts = table.counts()._asdict()
    records = counts.pop("records")
    source, *more = (note_on(path, records[str(path)], log) for path in table.paths)
    if more:
        source["more"] = more
    if table.found_text:  # so that it stays the text when another column fills with prose
        reading = reading | {"text_column": table.found_text}
    source.update(reading=reading, counts=counts)
    is_plain = not (contents.disputes or contents.citations)
    others = [] if is_plain else [sorted(contents.texts.items()), sorted(contents.disputes), contents.aliases]
    names = {label: class_name(label) for label in set(contents.labels.values())}
    source["texts"] = dal.digest(*sorted((key, names[c]) for key, c in contents.labels.items()), *others)
    if log.offered and source["texts"] != log.source.get("texts"):
        before, now = pool_of(copied(log) or NO_TEXTS), pool_of(contents)
        log.add({"added": sorted(now - before), "removed": sorted(before - now)})
    if log.file:
        content = json.dumps(contents.labels if is_plain else contents).encode()
        write(log.path.with_name(TEXTS), gzip.compress(content, compresslevel=1), log)
        if source["counts"]["duplicates"] or log.path.with_name(MERGES).exists():
            groups = enumerate(table.merges().values(), 1)
            merged = [[str(number), *copy] for number, copies in groups for copy in copies]
            write(log.path.with_name(MERGES), export.as_csv([["group", *Copy._fields], *merged]), log)
    if source != log.source:
        log.add({"source": source})


def plain_contents(labels: dict[str, str]) -> Contents:
    return NO_TEXTS._replace(texts={text: text for text in labels}, labels=labels)


def copied(log: Log) -> Contents | None:
    """The contents of the folder's file, as they were last read."""
    copy = log.path.with_name(TEXTS)
    if not log.source or not copy.exists():
        return None
    with dal.read_errors(copy, "it is damaged; delete it, and run the labelling command again"):
        stored = json.loads(gzip.decompress(copy.read_bytes()))
        return plain_contents(stored) if isinstance(stored, dict) else Contents(*stored)


def with_current_labels(copy: Contents, log: Log, flags: Reading, classes: Sequence[str]) -> Contents:
    """The `copy`, with the labels that the folder's file has now. A screening also takes its new papers."""
    path = source_of(log)
    is_screening = bool(log.settings.get("find"))
    if path is None or not (source_changed(log) or former.must_read_again(log)):
        return copy
    reading = reading_of(path, {name: flags[name] for name in ("encoding", "blank") if name in flags}, log)
    try:
        table = open_table(path, reading, log, classes)
        now = table.read()
    except UserError as error:
        remark(f"The file's labels are used as they last were, because {error}.")
        return copy
    for notice in table.notices:
        if not isinstance(notice, Hint):
            remark(notice)
    # A file that had been cut short or replaced is back, if it has answered texts that the copy lacks.
    is_same_file = holds_most(now, list(copy.texts))
    if (is_screening and is_same_file) or log.answers_any(now.texts.keys() - copy.texts.keys()):
        remember(log, table, reading, now)
        return now
    if is_screening:
        return copy
    # The name may have passed to new texts, or to a file without labels: neither changes the model.
    keys = [key for key in now.texts if key in copy.texts]
    keys = keys if any(now.labels[key] or key in now.disputes for key in keys) else []
    new = [key for key, label in now.labels.items() if label and key not in copy.texts]
    if is_same_file:
        keys += new
    elif new:
        remark(f"{path} has {counted(len(new), 'new labelled text')}: the labelling command trains on them.")
    for key in keys:
        copy.texts[key], copy.labels[key] = now.texts[key], now.labels[key]
    taken = set(keys)
    disputes = {key: sides for key, sides in copy.disputes.items() if key not in taken}
    disputes |= {key: sides for key, sides in now.disputes.items() if key in taken}
    copy = copy._replace(disputes=disputes, citations=now.citations)
    remember(log, table, reading, copy)
    return copy


def holds_most(contents: Contents, keys: list[str]) -> bool:
    """Whether the contents have more than half of `keys`, going by the part of each that is shown."""
    starts = {key[:SHOWN] for key in [*contents.texts, *contents.aliases]}
    return 2 * sum(key[:SHOWN] in starts for key in keys) > len(keys)


def require_own_texts(file: Files, contents: Contents, log: Log) -> None:
    if not is_source(file, log):
        stored = (copied(log) or NO_TEXTS).texts or log.votes
        problem = f"{log.path.parent} was not labelled from {file}: audit that folder's own file"
        require(not stored or holds_most(contents, list(stored)), problem)


def remark_on_other_file(file: Files, contents: Contents, log: Log) -> None:
    """Another file takes the place of the folder's, and so of its texts and labels. That may be a slip."""
    earlier = {} if is_source(file, log) else (copied(log) or NO_TEXTS).labels
    left_out = set(places(log)) - {path.resolve() for path in each(file)}
    if left_out and (lacking := len(earlier.keys() - contents.texts.keys() - contents.aliases.keys())):
        names = ", ".join(Path(noted["path"]).name for noted in noted_files(log))
        remark(
            f"This folder was labelled from {names}. It now follows {file}, without {lacking:,} of those "
            f"{len(earlier):,} texts. If that is a slip, run this again as before: no answer is lost."
        )
    if lost := sum(bool(label) and not contents.labels.get(key) for key, label in earlier.items()):
        remark(f"Not used: {counted(lost, 'label')} of the folder's earlier file, which this one lacks.")


def stored_texts(log: Log, file: Files | None, options: Options, sample: list[str]) -> Contents:
    """The folder's texts. If it has no copy, those of `file`, which must hold the `sample`."""
    if copy := copied(log):
        flags = options.reading if file is None or is_source(file, log) else {}
        return with_current_labels(copy, log, flags, options.classes)
    problem = f"{log.path.parent} has no copy of its texts yet: run the labelling command on their file once"
    if file is None:
        raise UserError(problem)
    reading = reading_of(file, options.reading, log)
    table = open_table(file, reading, log, options.classes)
    contents = table.read()
    remark_on_reading(table, log)
    require(holds_most(contents, sample or list(log.votes)), problem)
    remember(log, table, reading, contents)
    return contents
