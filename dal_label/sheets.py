"""A spreadsheet as the oracle."""

from __future__ import annotations

import csv
import re
from pathlib import Path

import dal
from dal import UserError
from dal_label.answers import Answers, Job, checksum, text_id
from dal_label.display import as_text, printable, shortened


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
