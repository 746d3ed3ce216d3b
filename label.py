"""Label your own texts, with dal choosing which; then let the model predict the rest.

    python label.py tickets.csv --out tickets --classes billing bug other     in the terminal
    python label.py tickets.csv --out tickets --sheet                         in a spreadsheet
    python label.py predict tickets.csv --out tickets > predicted.csv

Your file is never changed. Answers and the model are kept in the --out folder.
"""

from __future__ import annotations

import argparse
import csv
import hashlib
import io
import json
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import filelock

import dal
from dal import UserError

FORMAT = 1
KEYS = "123456789abcdefghijklmoprtvwxyz"  # n, q, s and u are commands
SHOWN = 4000  # characters of a text, in the terminal or a sheet
CHUNK = 4096  # rows predicted at a time
Answers = dict[int, str | None]


def printable(text: str) -> str:
    """Without the characters that steer a terminal or reverse the direction of writing."""
    steering = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") or c in steering else c for c in text)


def shortened(text: str) -> str:
    return printable(text[:SHOWN]) + " […]" * (len(text) > SHOWN)


def as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula. Plain numbers stay numbers."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-]?[\d.,]+", cell)
    return "'" + cell if formula else cell


def text_id(text: str) -> str:
    return "t" + hashlib.sha256(text.encode()).hexdigest()[:15]  # the letter keeps it from becoming a number


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Log:
    """answers.jsonl: an event a line, only ever added to. Replaying it gives the answers, keyed by text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.answers: dict[str, str | None] = {}  # the latest last; None for a skipped text
        self.declared: list[str] = []
        self.from_sheets: dict[tuple[str, str], str] = {}  # what each sheet last said of each text
        self.sheets: dict[str, dict[str, Any]] = {}  # each sheet's checksum and ids, as last written or read
        self.settings: dict[str, Any] = {}
        whole, newline, self.torn = (path.read_bytes() if path.exists() else b"").rpartition(b"\n")
        self.size = len(whole + newline)
        for number, line in enumerate(whole.splitlines(), 1):
            try:
                self.apply(json.loads(line))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise UserError(f"{path}, line {number} cannot be read ({error}): mend it") from error

    def reopen(self) -> Log:
        """Get ready to add. A last line without its newline is kept if whole, and dropped if half written."""
        self.path.touch()
        os.truncate(self.path, self.size)
        if not self.size:
            self.add({"format": FORMAT})
        with suppress(ValueError):
            self.add(json.loads(self.torn))
        return self

    def unread(self, sheet: Path) -> bool:
        return self.sheets.get(sheet.name, {}).get("sha256") != checksum(sheet)

    def apply(self, event: dict[str, Any]) -> None:
        if event.get("format", FORMAT) > FORMAT:
            raise ValueError("a newer dal wrote it")
        self.declared += event.get("classes", [])
        self.settings = event.get("settings", self.settings)
        if "sha256" in event:
            self.sheets[event["sheet"]] = event
        if "text" in event:
            self.answers.pop(event["text"], None)
            if not event.get("undo"):
                self.answers[event["text"]] = event["label"]
            if "sheet" in event:
                self.from_sheets[event["sheet"], event["text"]] = event["label"]

    def add(self, *events: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(event) + "\n" for event in events)
            file.flush()
            os.fsync(file.fileno())
        for event in events:
            self.apply(event)


class Job:
    """A file's distinct texts, the labels that it came with, and the answers given since."""

    def __init__(self, given: dict[str, str], log: Log, classes: list[str]) -> None:
        self.texts = sorted(given, key=text_id)  # so that the order of the file's rows changes nothing
        self.rows = {text: row for row, text in enumerate(self.texts)}
        self.given, self.log = {text: label for text, label in given.items() if label}, log
        named = dict.fromkeys([*map(dal.class_name, classes), *sorted(set(self.given.values()))])
        if new := [name for name in named if name and name not in log.declared]:
            log.add({"classes": new})

    def labels(self) -> Answers:
        """Where the file has a label, it counts: it may have been corrected there."""
        known = self.log.answers | self.given
        return dict(sorted((self.rows[text], label) for text, label in known.items() if text in self.rows))

    def count(self) -> int:
        return sum(map(bool, self.labels().values()))

    def classes(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.log.declared, *self.log.answers.values()])))


# ---- The terminal as the oracle


@contextmanager
def single_keys() -> Iterator[None]:
    """Keys arrive without Enter. Those typed ahead are dropped, so none lands on a text not yet seen."""
    if not sys.stdin.isatty():
        yield
        return
    import termios  # Windows has neither, and can still use sheets
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin, termios.TCSAFLUSH)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def read_key(prompt: str, keys: str) -> str:
    with single_keys():
        print(prompt, end="", flush=True)
        while True:
            # An arrow or function key arrives as one burst of several bytes, which then matches no key.
            key = (
                os.read(sys.stdin.fileno(), 32).decode("latin-1") if sys.stdin.isatty() else sys.stdin.read(1)
            )
            if key in ("", "\x04"):
                return "q"
            if key.strip().lower() in list(keys):
                return key.strip().lower()


class Terminal:
    def __init__(self, job: Job) -> None:
        self.job, self.finished = job, False

    def __call__(self, rows: list[int]) -> Answers:
        job, log = self.job, self.job.log
        queue, touched = [job.texts[row] for row in reversed(rows)], []
        while queue and not self.finished:
            classes = dict(zip(KEYS, job.classes(), strict=False))
            menu = "  ".join(f"[{key}] {printable(name)}" for key, name in classes.items())
            commands = "[n] new class or a class by name  [s] skip  [u] undo  [q] quit"
            title = f"--- {job.count():,} labelled, {len(queue)} left in this batch ---"
            key = read_key(
                f"\n{title}\n{shortened(queue[-1])}\n\n{menu}\n{commands}\n> ", "".join(classes) + "nsuq"
            )
            label = classes.get(key)
            if key == "n":
                print("class: ", end="", flush=True)
                if not (label := dal.class_name(printable(sys.stdin.readline().strip()))):
                    continue
            if key == "q":
                self.finished = True
                print("quit")
            elif key == "u":
                text = next((t for t in reversed(log.answers) if t in job.rows and t not in job.given), None)
                print("undo" if text else "nothing to undo")
                if text:
                    log.add({"text": text, "undo": True})
                    queue.append(text)
                    touched.append(text)
            else:
                log.add({"text": queue[-1], "label": label})
                touched.append(queue.pop())
                print(printable(label or "skipped"))
        if touched:
            print("Training…", file=sys.stderr, flush=True)
        return {job.rows[text]: log.answers.get(text) for text in touched}


# ---- A spreadsheet as the oracle


class Sheets:
    """Batches as batch-N.csv. None is overwritten, and any is read again once it changes."""

    finished = False

    def __init__(self, job: Job, folder: Path, encoding: str) -> None:
        self.job, self.folder, self.by_id = job, folder, {text_id(text): text for text in job.texts}
        named = {int(m[1]): p for p in folder.iterdir() if (m := re.fullmatch(r"batch-(\d+)\.csv", p.name))}
        self.number = max(named, default=0) + 1
        self.asked: Answers = {}
        self.untouched: Path | None = None
        for _, path in sorted(named.items()):
            if job.log.unread(path):
                self.take(path, encoding)
            texts = [self.by_id[id_] for id_ in job.log.sheets[path.name]["ids"] if id_ in self.by_id]
            self.asked |= {job.rows[text]: None for text in texts}
            waiting = texts and not any(text in job.log.answers or text in job.given for text in texts)
            self.untouched = path if waiting else None

    def take(self, path: Path, encoding: str) -> None:
        """Record the labels that are new in a sheet, so an old one never overrides a later answer."""
        log, sha256 = self.job.log, checksum(path)
        try:
            entries = self.read(path, encoding)
        except UserError as error:
            raise UserError(str(error).replace("--encoding", "--sheet-encoding")) from error
        new = {text: c for text, c in entries.items() if c and log.from_sheets.get((path.name, text)) != c}
        log.add(*({"text": text, "label": c, "sheet": path.name} for text, c in new.items()))
        log.add({"sheet": path.name, "sha256": sha256, "ids": list(map(text_id, entries))})
        print(f"Read {len(new):,} new answers from {path}.")

    def read(self, path: Path, encoding: str) -> dict[str, str]:
        """Rows are matched by id, as a spreadsheet may rewrite a text that looks like a date or number."""
        table, entries, classes = dal.Table(path, encoding=encoding), dict[str, str](), self.job.classes()
        id_at, _ = table.column("id"), table.column("label")
        for line, cells, shown, label in table:
            id_, where = cells[id_at or 0].strip().lower(), f"{path}, line {line}"
            if label and not re.fullmatch(r"t[0-9a-f]{15}", id_):
                raise UserError(f"{where} has a label but no id: restore the id, or clear the label")
            if (text := self.by_id.get(id_)) is None:
                continue  # the text has since left the user's file
            if shown != text and shown in self.job.rows and len(shown) > 20:
                raise UserError(f"{where} has another row's text: undo the sort, and sort whole rows")
            if label and classes and label not in classes:
                raise UserError(f"{where} has the unknown class {label!r}: mend it, or add it with --classes")
            if label and entries.get(text) not in (None, "", label):
                raise UserError(f"{where} gives a text a second, different label: keep one")
            entries[text] = label or entries.get(text, "")
        return entries

    def __call__(self, rows: list[int]) -> Answers:
        path, part = self.folder / f"batch-{self.number}.csv", self.folder / "batch.part"
        with part.open("w", encoding="utf-8-sig", newline="") as file:  # the mark tells Excel it is UTF-8
            texts = [self.job.texts[row] for row in rows]
            csv.writer(file).writerows(
                [("id", "label", "text"), *((text_id(t), "", as_text(shortened(t))) for t in texts)]
            )
        self.job.log.add({"sheet": path.name, "sha256": checksum(part), "ids": list(map(text_id, texts))})
        part.replace(path)
        names = printable(", ".join(self.job.classes())) or "any names you like"
        print(
            f"Fill in the labels of {path} ({len(rows)} texts; {names}), save it as CSV, and run this again."
        )
        self.finished = True
        return {}


# ---- Commands


def report(classifier: dal.Classifier, notes: dict[str, Any], job: Job, batch: int) -> str:
    """How much the predictions have moved. Few new labels move little, so such a round does not count."""
    notes.setdefault("sample", [text[:SHOWN] for text in job.texts[:1000]])
    count, line = job.count(), f"Trained on {job.count():,} labels."
    if "labels" in notes and abs(count - notes["labels"]) < batch / 2:
        return line
    predicted = [classifier.classes[c] for c in classifier.predict(notes["sample"]).argmax(-1)]
    notes.update(labels=count, predictions=[*notes.get("predictions", [])[-3:], predicted])
    changed, settled = dal.settling(notes["predictions"])
    if changed is not None:
        line += f" Predictions changed for {changed:.1%} of a fixed sample of {len(predicted):,} texts."
    return line + " They have settled: more labels are unlikely to change much." * settled


def label(args: argparse.Namespace, table: dal.Table) -> None:
    given, folder = table.labels(), args.out
    if (folder / "config.json").exists():
        raise UserError(f"{folder} belongs to a simulation: give --out another folder")
    flags = {name: getattr(args, name) for name in ("query", "acq", "seed", "vectors", "data_dir", "device")}
    chosen = read_settings(args.settings)
    chosen |= {name: value for name, value in flags.items() if value is not None}
    if "steps" in chosen:  # over remembered epochs too
        chosen.setdefault("epochs", 0)
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock").acquire(blocking=False):
        job = Job(given, Log(folder / "answers.jsonl").reopen(), args.classes)
        sheets = Sheets(job, folder, args.sheet_encoding)
        if args.sheet and sheets.untouched:
            print(f"{sheets.untouched} has no answers yet: fill it in and save it as CSV, or delete it.")
            return
        print(f"{len(job.texts):,} distinct texts, {job.count():,} labelled. Preparing…", file=sys.stderr)
        oracle = sheets if args.sheet else Terminal(job)
        known = sheets.asked | job.labels() if args.sheet else job.labels()
        notes = dal.Classifier.load(folder, "cpu").notes if (folder / "model.pt").exists() else {}
        settings = dict(query=100 if args.sheet else 20) | job.log.settings | chosen
        kept = {name: value for name, value in settings.items() if name not in ("query", "device")}
        settings |= dict(init=settings["query"], rounds=len(job.texts))

        def ask(rows: list[int]) -> Answers:
            if kept != job.log.settings:  # only here are they known to be valid
                job.log.add({"settings": kept})
            return oracle(rows)

        for classifier in dal.learn(job.texts, ask, known, **settings):
            line, classifier.notes = report(classifier, notes, job, settings["query"]), notes
            classifier.save(folder)
            print(line, flush=True)
            if oracle.finished:
                break
    if not oracle.finished:
        print("No text is left to ask about.")
    if not (folder / "model.pt").exists():
        print("There is no model yet: it needs labels of two classes.")
    elif not (args.sheet and oracle.finished):
        print(f"The answers and the model are in {folder}. Run this again to go on, or use `predict`.")


def read_settings(path: Path | None) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text("utf-8-sig"))) if path else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a JSON object of settings: mend it") from error


def chunks(table: dal.Table) -> Iterator[list[Any]]:
    chunk, characters = [], 0
    for record in table:
        chunk.append(record)
        characters += sum(map(len, record.cells))
        if len(chunk) == CHUNK or characters > 10**7:
            yield chunk
            chunk, characters = [], 0
    yield from filter(None, [chunk])


def predict(args: argparse.Namespace, table: dal.Table) -> None:
    """The file's columns, then the class, its probability, and the entropy of the passes' mean, in nats."""
    classifier = dal.Classifier.load(args.out, args.device or "auto")
    for _ in table:  # a bad row is reported before there is any output
        pass
    log = Log(args.out / "answers.jsonl")
    for sheet in filter(log.unread, sorted(args.out.glob("batch-*.csv"))):
        print(f"The answers in {sheet} are not used yet: first label with --sheet again.", file=sys.stderr)
    added = ["predicted", "probability", "uncertainty", *(["answer"] if args.answers else [])]
    while set(added) & set(map(dal.class_name, table.columns)):
        added = ["dal_" + name for name in added]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    writer, safe = csv.writer(sys.stdout), printable if sys.stdout.isatty() else str
    writer.writerow(as_text(safe(name)) for name in table.columns + added)
    for chunk in chunks(table):
        texts = [record.text for record in chunk]
        confidence_N, class_N = classifier.predict(texts).max(-1)
        entropy_N = dal.acquire("entropy", classifier.sample(texts))
        for record, c, confidence, entropy in zip(chunk, class_N, confidence_N, entropy_N, strict=True):
            cells = (
                [classifier.classes[c], f"{confidence:.4f}", f"{entropy:.4f}"] if record.text else [""] * 3
            )
            cells += [record.label or log.answers.get(record.text) or ""] * args.answers
            writer.writerow(as_text(safe(cell)) for cell in record.cells + cells)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}: see --help")


def parser(predicting: bool) -> Parser:
    name = "dal-label predict" if predicting else "dal-label"
    about = predict.__doc__ if predicting else __doc__
    flags = Parser(name, None, about, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False)
    flags.add_argument("file", help="CSV, TSV, JSON Lines, or plain text with one text a line")
    flags.add_argument("--out", type=Path, required=True, help="the folder of the answers and the model")
    flags.add_argument("--text-column", default="text")
    flags.add_argument("--label-column", default="label")
    flags.add_argument("--encoding", default="utf-8", help="of the file")
    flags.add_argument("--device", help="auto, cpu, cuda or cuda:N")
    if predicting:
        flags.add_argument("--answers", action="store_true", help="add a column with your own labels")
        return flags
    flags.add_argument("--classes", nargs="+", default=[], help="classes beyond those in the file")
    flags.add_argument("--sheet", action="store_true", help="write the next batch as a CSV sheet, and stop")
    flags.add_argument("--sheet-encoding", default="utf-8", help="of the sheets, as you saved them")
    flags.add_argument("--query", type=int, help="texts in a batch (default: 20, or 100 in a sheet)")
    flags.add_argument("--acq", help="as in dal.py")
    flags.add_argument("--seed", type=int)
    flags.add_argument(
        "--vectors", help="glove (the default; an 862 MB download), a GloVe text file, or none"
    )
    flags.add_argument("--data-dir", help="as in dal.py")
    flags.add_argument("--settings", type=Path, help="a JSON file of dal.py's model and training settings")
    return flags


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    predicting = argv[:1] == ["predict"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may lack some of a text's characters
    try:
        args = parser(predicting).parse_args(argv[predicting:])
        table = dal.Table(args.file, args.text_column, args.label_column, args.encoding)
        (predict if predicting else label)(args, table)
        return 0
    except KeyboardInterrupt:
        print("\ndal-label: stopped; every answer is saved", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except filelock.Timeout:
        problem = f"{args.out} is in use by another process: quit that one first"
    except UserError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error}: check the path, its permissions and the free space"
    print(f"dal-label: {printable(problem)}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
