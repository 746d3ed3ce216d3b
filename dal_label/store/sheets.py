"""Spreadsheets of texts to label. No sheet is ever overwritten, and any is read again once it changes."""

import hashlib
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dal import UserError, require
from dal_label.store import export, folder
from dal_label.store.answers import Event, Log, WrittenSheet, checksum, text_id
from dal_label.store.job import Job
from dal_text.files.columns import ID_NAME
from dal_text.files.contents import Record
from dal_text.files.opening import JSON, WORKBOOKS
from dal_text.files.source import MissingColumn, SeveralWorksheets
from dal_text.files.spelling import Spellings, check_classes, class_name, counted, quoted, tidy
from dal_text.files.table import Table
from dal_text.messages import announce, remark, shortened, unknown_class
from dal_text.tables import as_text

ID = r"t[0-9a-f]{15}"
COLUMNS = ("id", "label", "text", "suggestion", "file_id")
READABLE = (".csv", ".tsv", ".txt", "", *WORKBOOKS)
MAX_WORKSHEETS = 10  # that are searched for the sheet
LONGEST_IDS = 200  # characters in a cell of file_id
PEEK = 2**16  # bytes
UNREADABLE = (".xls", ".xlsb", ".ods", ".fods", ".numbers", ".gsheet")
RESTORE = "restore it, or move the file out of the folder"


def series(name: str) -> tuple[str, int]:
    """The kind and number of the sheet that a file is named after: ("batch", 1) for `Copy of batch-1.csv`."""
    match = re.search(r"(batch|audit|review)-(\d+)", name.lower())
    return (match[1], int(match[2])) if match else ("", 0)


def open_sheet(path: Path, **reading: Any) -> Table:
    """Of several worksheets, the one that has a sheet's columns."""
    try:
        return Table(path, header="yes", **reading)
    except MissingColumn as error:
        raise UserError(f"{path} has no column 'text': {RESTORE}") from error
    except SeveralWorksheets:
        tables = []
    for number in range(1, MAX_WORKSHEETS + 1):
        with suppress(UserError):
            table = Table(path, header="yes", worksheet=str(number), **reading)
            table.column("id")
            tables.append(table)
    require(len(tables) == 1, f"{path} has several worksheets: save each labelled one as a file of its own")
    return tables[0]


def first_bytes(path: Path) -> bytes:
    """The start of a text file, or of each part of a workbook that holds cells."""
    if path.suffix.lower() not in WORKBOOKS:
        with path.open("rb") as file:
            return file.read(PEEK).replace(b"\0", b"")  # ids are ASCII in any encoding
    start = b""
    with suppress(zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if re.search(r"(sharedStrings|sheet\d)\.xml$", name)]
        for name in parts[:MAX_WORKSHEETS]:
            with archive.open(name) as part:
                start += part.read(PEEK)
    return start


def is_copy(path: Path) -> bool:
    """Whether a file of any name is a copy of a sheet. It may be large, so only its start is looked at."""
    start = first_bytes(path).lower().decode("latin-1")
    if re.search(rf'[\n\r\t,;|">]{ID}[\n\r\t,;|"<]', start):
        return True
    if re.search(r"\blabel\b", start) and re.search(r"\btext\b", start) and "predicted" not in start:
        remark(f"{path} is not read: if it is a copy of a sheet, restore its column of ids.")
    return False


def find_sheets(log: Log) -> list[Path]:
    """The folder's sheets by series, each original before its copies."""
    found = []
    for path in log.path.parent.iterdir():
        ending = path.suffix.lower()
        if path.name.startswith((".", "~$", folder.MERGES)) or folder.is_source(path, log):  # ~$: a lock
            continue
        named = series(path.name)[0]
        if ending in UNREADABLE or (named and ending in JSON):
            remark(f"{path} is not read: save it as .xlsx or .csv.")
        if ending in READABLE and path.is_file() and (named or is_copy(path)):
            found.append(path)
    return sorted(found, key=lambda path: (series(path.name), len(path.name), path.name))


def renames_before(name: str, ids: set[str], log: Log) -> int:
    """How many renames came before the writing of a sheet, or of the one that it is a copy of."""

    def likeness(written: WrittenSheet) -> tuple[bool, bool, float]:
        same_series = series(written.name) == series(name)
        return same_series, written.name == name, len(written.ids & ids) / len(written.ids | ids)

    originals = [written for written in reversed(log.written) if written.ids & ids]
    return max(originals, key=likeness).renames if originals else len(log.renames)


def withdrawals(name: str, texts: list[str]) -> list[Event]:
    """The sheet now counts as blank for these texts, so a label that returns to it is new."""
    return [{"text": text, "withdraw": name, "sheet": name, "cell": ""} for text in texts]


class Sheets:
    def __init__(self, job: Job, encoding: str, blank: Sequence[str] = ()) -> None:
        self.job, self.log = job, job.log
        self.encoding, self.blank = encoding, blank
        self.paths: list[Path] = []

    def collect(self) -> None:
        """Record all that has changed in the folder, and list the disagreements."""
        self.paths = find_sheets(self.log)
        present = {path.name for path in self.paths}
        for name, sheet in list(self.log.sheets.items()):
            if name not in present and sheet["sha256"]:
                self.forget(name)
        for path in self.paths:
            if self.log.may_have_news(path, self.job.by_id):
                self.record(path)
            if waiting := sum(map(bool, self.log.sheets[path.name].get("unmatched", {}).values())):
                labels = f"{counted(waiting, 'label')} for texts that are not in your file"
                remark(f"{path} has {labels}: they count once you label a file that holds those.")
        self.list_disputes()

    def is_disputed(self, key: str) -> bool:
        return len(set(self.job.votes(self.job.key_of(key)).values())) > 1

    def forget(self, name: str) -> None:
        """A deleted sheet's answers stay, except in disagreements that the user had been shown."""
        lost = [key for key, votes in self.log.votes.items() if name in votes and self.is_disputed(key)]
        self.job.add(*withdrawals(name, lost), {"sheet": name, "sha256": None, "ids": []})
        if lost:
            announce(f"{name} is gone, so its side of {counted(len(lost), 'disagreement')} is withdrawn.")

    def record(self, path: Path) -> None:
        """Record the labels that are new in a sheet, so an old one never overrides a later answer."""
        log, name = self.log, path.name
        sha256 = checksum(path)
        try:
            entries, unmatched = self.read(path)
        except UserError as error:
            raise UserError(str(error).replace("--encoding", "--sheet-encoding")) from error
        filled = {text: entry for text, entry in entries.items() if entry.label}
        before = {text: class_name(log.from_sheets.get((name, text))) for text in filled}
        new = {text: row for text, row in filled.items() if class_name(row.label) != before[text]}
        cleared = [text for text in entries if text not in filled and name in log.votes.get(text, {})]
        disputed = [text for text in cleared if self.is_disputed(text)]
        ids = [*map(text_id, entries), *unmatched]
        labels = self.current_labels(path, new, renames_before(name, set(ids), log))
        events = [*self.answers(path, new, labels), *withdrawals(name, disputed)]
        changed = log.unread(path)
        corrections = sum(name in log.votes.get(text, {}) for text in new)
        self.job.add(*events, {"sheet": name, "sha256": sha256, "ids": ids, "unmatched": unmatched})
        if not (changed or events):
            return
        among = f", among them {counted(corrections, 'correction')}" if corrections else ""
        announce(f"Read {counted(len(new), 'new answer')} from {path}{among}.")
        if kept := len(cleared) - len(disputed):
            announce(f"Kept: {counted(kept, 'answer')} now blank in {name}. To change one, give it a class.")

    def current_labels(self, path: Path, entries: dict[str, Record], renames: int) -> dict[str, str]:
        """A cell names its class as it was called when the sheet was written, after that many renames."""
        classes = self.job.classes()
        names = {}
        for cell in sorted({entry.label for entry in entries.values()}):
            names[cell] = self.job.current_name(self.job.after_renames(cell, renames), classes)
            if cell in Spellings(classes) and class_name(names[cell]) != class_name(cell):
                remark(f"In {path}, which is older than the rename, {cell!r} is read as {names[cell]!r}.")
        return {text: names[entry.label] for text, entry in entries.items()}

    def answers(self, path: Path, new: dict[str, Record], labels: dict[str, str]) -> Iterator[Event]:
        lines = {label: new[text].line for text, label in reversed(labels.items())}
        self.check(path, lines, self.respellings(path.name, labels))
        is_review = series(path.name)[0] == "review"  # a second look has the last word
        for text, label in labels.items():
            key = self.job.key_of(text)
            for copy in self.job.answered_copies(key) if is_review else []:
                others = [place for place in self.log.votes[copy] if series(place) != series(path.name)]
                yield from ({"text": copy, "withdraw": place} for place in others)
            spelling = {} if label == new[text].label else {"cell": new[text].label}
            marks = self.job.marks(key) if is_review else {}
            yield {"text": text, "label": label, "sheet": path.name} | spelling | marks

    def respellings(self, name: str, labels: dict[str, str]) -> dict[str, str]:
        """The label that takes the place of a class in all of its answers, as when a typo is corrected."""
        successors = defaultdict(set)
        for text, votes in self.log.votes.items():
            for place, label in votes.items():
                successors[label].add(labels.get(text, label) if place == name else label)
        fixed = {None, *self.log.declared, *self.job.given_classes}
        sole = {old: new.pop() for old, new in successors.items() if len(new) == 1 and old not in fixed}
        return {old: new for old, new in sole.items() if old and new and new != old}

    def check(self, path: Path, lines: dict[str, int], respelt: dict[str, str]) -> None:
        """Refuse unknown classes as likely slips. While none is known, a sheet brings its own."""
        classes = self.job.classes()
        expected = {*classes, *respelt.values()}
        unknown = sorted((line, name) for name, line in lines.items() if name not in expected)
        self.job.admit(lines, str(path))
        if unknown and set(classes) - {self.job.wanted}:
            faults = [f"line {n} has the unknown class {unknown_class(c, classes)}" for n, c in unknown]
            fix = "mend each, add it with --classes, or give it to --blank if it means unlabelled"
            raise UserError(f"{path}, {'; '.join(faults)}: {fix}")
        if fresh := {name: f"{path}, line {line}" for name, line in lines.items() if name not in classes}:
            check_classes(path, fresh, [name for name in classes if name not in respelt])

    def read(self, path: Path) -> tuple[dict[str, Record], dict[str, str]]:
        """Each text's row, and by id the label of each row whose text the file lacks.

        Rows are matched by id, as a spreadsheet may rewrite a text that looks like a date or number.
        """
        classes = self.job.classes()
        escaped = {class_name(as_text(name)): name for name in [*self.log.renamed, *classes]}  # as suggested
        table = open_sheet(path, encoding=self.encoding, blank=self.blank, classes=classes)
        for column in ("id", "label"):
            missing = table.column(column, needed=False) is None
            require(not missing, f"{path} has no column {column!r}: {RESTORE}")
        id_at = table.column("id") or 0
        table.spill_ats = []  # a sheet's texts are not read, and people write notes beside them
        entries: dict[str, Record] = {}
        unmatched: dict[str, str] = {}
        filled: set[str] = set()
        for row in table:
            filled.update(name for name, cell in zip(table.columns, row.cells, strict=True) if cell.strip())
            id_ = row.cells[id_at].strip().lower()
            label = escaped.get(class_name(row.label), row.label)
            where = table.where(row.line)
            if label and not re.fullmatch(ID, id_):
                raise UserError(f"{where} has a label but no id: restore the id, or clear the label")
            text = self.job.by_id.get(id_)
            if text is None:
                if re.fullmatch(ID, id_):
                    unmatched[id_] = unmatched.get(id_) or label
            elif text not in entries or not entries[text].label:
                entries[text] = row._replace(label=label)
            else:
                same = label in ("", entries[text].label)
                require(same, f"{where} gives a text a second, different label: keep one")
        if unread := sorted(name for name in filled if class_name(name) not in COLUMNS):
            remark(f"Only the column 'label' of {path} is read, not {quoted(unread)}.")
        check_order(table, entries, self.job)
        return entries, unmatched

    def texts_of(self, path: Path) -> list[str]:
        return self.job.present(self.log.sheets[path.name]["ids"])

    def asked(self, kind: str | None = None) -> set[str]:
        """The texts on the sheets of one kind, or on all."""
        paths = [path for path in self.paths if kind in (None, series(path.name)[0])]
        return {text for path in paths for text in self.texts_of(path)}

    def waiting(self, due: list[str]) -> Path | None:
        """The last review if it has the texts that are `due`, or the last batch if it has no answers."""
        paths = [path for path in self.paths if series(path.name)[0] == ("review" if due else "batch")]
        last = max(paths, key=lambda path: series(path.name), default=None)
        texts = set(self.texts_of(last) if last else []) - set(self.job.audited())
        if due:
            return last if texts.issuperset(due) else None
        return last if texts and self.job.known.keys().isdisjoint(texts) else None

    def list_disputes(self) -> None:
        job = self.job
        if not job.disputed:
            return
        announce(f"The labels disagree on {counted(len(job.disputed), 'text')}, which no model learns from:")
        gone = {name: " (now gone)" for name, sheet in self.log.sheets.items() if not sheet["sha256"]}
        for key in job.disputed:
            sides = ", ".join(f"{label} in {at}{gone.get(at, '')}" for at, label in job.votes(key).items())
            announce(f"  {job.ids[key]}  {sides}: {shortened(job.texts[key], 80)}")
        ways = "correct or clear a label, answer it on the page or in the terminal, or use `report --sheet`"
        announce(f"To settle one, {ways}.")

    def write(self, kind: str, keys: list[str], workbook: bool, suggestions: list[str] | None) -> Path:
        used = {path.name for path in self.paths} | {name for name, _ in self.log.from_sheets}
        numbers = [number for other, number in map(series, used) if other == kind]
        ending = ".xlsx" if workbook else ".csv"
        path = self.log.path.with_name(f"{kind}-{max(numbers, default=0) + 1}{ending}")
        require(not path.exists(), f"{path} is in the way of the next sheet: rename it")
        rows = [["id", "label", "text"]]
        rows += [[text_id(key), "", shortened(self.job.texts[key])] for key in keys]
        for name, cells in dict(suggestion=suggestions, file_id=file_ids(self.log, keys)).items():
            if cells:
                rows = [[*row, cell] for row, cell in zip(rows, [name, *cells], strict=True)]
        classes = sorted(self.job.classes(), key=class_name)
        content = export.as_sheet(rows, classes) if workbook else export.as_csv(rows)
        sha256 = hashlib.sha256(content).hexdigest()
        offer = self.job.offer(keys) if kind == "batch" else []
        self.log.add({"sheet": path.name, "sha256": sha256, "ids": list(map(text_id, keys))}, *offer)
        folder.write(path, content, self.log)
        self.paths.append(path)
        return path


def check_order(table: Table, entries: dict[str, Record], job: Job) -> None:
    """Refuse texts that were sorted without their ids. A short one may just have been rewritten, 07 as 7."""
    forms: dict[str, set[str]] = defaultdict(set)
    for key in entries:
        for text in (key, job.texts[job.key_of(key)]):
            forms[key] |= {text, tidy(shortened(text)), tidy(as_text(shortened(text)))}
    written = set().union(*forms.values())
    written |= {entry.text for entry in entries.values() if entry.text in job.rows}
    moved = [row for key, row in entries.items() if row.text in written and row.text not in forms[key]]
    if len(moved) > 2 or any(len(entry.text) > 20 for entry in moved):
        where = table.where(moved[0].line)
        raise UserError(f"{where} has another row's text: undo the sort, and sort whole rows")


def ids_in(table: Table, keys: list[str]) -> list[str]:
    """Of the columns named like an id, the most varied counts, if it tells most of the texts apart."""
    values: dict[int, set[str]] = {}
    for at, name in enumerate(table.columns):
        named = ID_NAME.fullmatch(name.strip()) or class_name(name) == "doi"
        if named and at not in (*table.text_ats, table.label_at):
            values[at] = set()
    if not values:
        return []
    copies: dict[str, list[Record]] = {key: [] for key in keys}
    distinct = set()
    for record in table:
        key = table.key(record)
        distinct.add(hash(key))
        if key in copies:
            copies[key].append(record)
        for at, seen in values.items():
            seen.add(record.cells[at].strip())
    best = max(values, key=lambda at: len(values[at] - {""}))
    if 2 * len(values[best] - {""}) <= len(distinct):
        return []
    cells = []
    for key in keys:
        ids = dict.fromkeys(tidy(record.cells[best]) for record in copies[key])
        cells.append(shortened(", ".join(filter(None, ids)), LONGEST_IDS))
    return cells


def file_ids(log: Log, keys: list[str]) -> list[str]:
    """For each text, the ids that the person's file has for its copies. Empty if it has none, or is gone."""
    if files := folder.source_of(log):
        with suppress(UserError):  # opening the folder has said why the file cannot be read
            return ids_in(folder.open_table(files, folder.reading_of(files, {}, log), log, []), keys)
    return []
