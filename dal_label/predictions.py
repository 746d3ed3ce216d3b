"""Each row of a file with the model's class and the person's label."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import dal
from dal import require
from dal_label.familiarity import FEWEST, Familiarity, compare, sample, unsure
from dal_label.status import put_aside
from dal_label.store import export, folder
from dal_label.store.answers import Log, Votes
from dal_label.store.job import Job
from dal_label.store.sheets import series
from dal_text import disk
from dal_text.classifier import Classifier
from dal_text.files.contents import Record
from dal_text.files.header import filled
from dal_text.files.own_output import ANSWERS, PREDICTIONS
from dal_text.files.spelling import class_name, counted
from dal_text.files.table import Table
from dal_text.files.tagged import Fields
from dal_text.messages import remark

CHUNK = 4096  # rows predicted at a time


def chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk: list[Record] = []
    characters = 0
    for record in records:
        chunk.append(record)
        characters += sum(map(len, record.cells))
        if len(chunk) == CHUNK or characters > 10**7:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def header(table: Table, answers: bool) -> list[str]:
    added = [*PREDICTIONS, *ANSWERS] if answers else list(PREDICTIONS)
    taken = set(map(class_name, table.columns))
    while set(added) & taken:
        added = ["dal_" + name for name in added]
    return table.columns + added


class Labelled:
    """A table's `records`, with the labels of this moment. With `included`, each find's first row alone."""

    def __init__(self, table: Table, records: Iterable[Record], job: Job, included: bool) -> None:
        self.table, self.job = table, job
        self.labels: Votes = job.log.answers | dict.fromkeys(put_aside(job)) | job.known
        self.records = self._included(records) if included else records
        self._class_of = cache(job.class_of)
        self._renamed_to = {new for _, new in job.log.renames}

    def _spelt(self, name: str) -> str:
        """A class that is stored in lower case takes the table's spelling, unless `rename` gave it that."""
        is_plain = name == class_name(name) and name not in self._renamed_to
        return self.table.spellings.of(name) if is_plain else name

    def _predicted(
        self, model: Classifier | None, records: Iterable[Record]
    ) -> Iterator[tuple[Record, list[str]]]:
        for chunk in chunks(records):
            for record, (name, *numbers) in zip(chunk, predicted_cells(model, chunk), strict=True):
                yield record, [self._spelt(name), *numbers]

    def _included(self, records: Iterable[Record]) -> list[Record]:
        fix = "label with --find CLASS first"
        require(self.job.wanted, f"--included needs the class that is searched for: {fix}")
        keys = {key for key, label in self.job.known.items() if label == self.job.wanted}
        firsts: dict[str, Record] = {}
        for record in records:
            if (key := self.table.key(record)) in keys:
                firsts.setdefault(key, record._replace(label=""))  # the folder's label counts, not a copy's
        if lacking := len(keys) - len(firsts):
            remark(f"Left out: {counted(lacking, 'included text')} from elsewhere. Give every labelled file.")
        return list(firsts.values())

    def decisions(self, record: Record, predicted: str) -> tuple[str, str]:
        """The person's label, and the final one. No model decides on a paper that was put aside."""
        key = self.table.key(record)
        label = self.labels.get(key) or ""
        if record.label and class_name(record.label) not in self.job.given(key):  # another file's own
            label = self._class_of(record.label)
        label = self._spelt(label)
        return label, label if label or (self.job.wanted and key in self.labels) else predicted

    def rows(self, model: Classifier | None, answers: bool) -> Iterator[list[str]]:
        yield header(self.table, answers)
        for record, cells in self._predicted(model, self.records):
            yield [*record.cells, *cells, *(self.decisions(record, cells[0]) if answers else [])]

    def papers(self, model: Classifier | None) -> Iterator[tuple[Fields, dict[str, str]]]:
        """Each paper with the person's label or, where there is none, the model's class."""
        decided: dict[str, dict[str, str]] = {}
        records = [record for record in self.records if filled(record.cells)]
        for record, cells in self._predicted(model, records):
            label, final = self.decisions(record, cells[0])
            if label or self.table.key(record) not in decided:
                decided[self.table.key(record)] = {"label" if label else "predicted": final}
        return ((fields, decided[key]) for key, fields in self.table.papers(records))

    def save(self, output: Path, model: Classifier | None, answers: bool) -> None:
        rows, ending, width = self.rows(model, answers), output.suffix.lower(), len(self.table.columns)
        with disk.replacing(output) as file:
            if ending == ".ris":
                export.write_ris(file, self.papers(model))
            elif ending == ".xlsx":
                export.write_table(file, rows, numeric=range(width + 1, width + 3))
            elif ending == ".jsonl":
                export.write_json_lines(file, rows)
            else:
                export.write_csv(file, rows)


def predicted_cells(model: Classifier | None, records: list[Record]) -> list[list[str]]:
    """The class, its probability, and the entropy. They are blank without a model or a text."""
    if model is None:
        return [[""] * 3] * len(records)
    texts = [record.text for record in records]
    confidence_N, class_N = model.predict(texts).max(-1)
    entropy_N = dal.acquire("entropy", model.sample(texts))
    rows = zip(texts, class_N, confidence_N, entropy_N, strict=True)
    return [[model.classes[c], f"{p:.4f}", f"{h:.4f}"] if text else [""] * 3 for text, c, p, h in rows]


def compared(table: Table, model: Classifier, job: Job) -> tuple[Familiarity, float, float | None] | None:
    """The file's new texts beside the folder's. None if either are too few, or the folder has no copy.

    With the shares of unsure predictions, among those and among the folder's texts that were not trained on.
    """
    found = compare(set(job.texts.values()), (record.text for record in table))
    if found is None:
        return None
    unlearnt = sample(job.texts[key] for key in job.texts.keys() - job.taught().keys())
    return found, unsure(model, found.new), unsure(model, unlearnt) if len(unlearnt) >= FEWEST else None


def check_output(output: Path, table: Table, log: Log) -> None:
    known = output.suffix.lower() in (".csv", ".xlsx", ".jsonl", ".ris")
    require(known, f"--output is {output}: end it in .csv or .xlsx, .jsonl, or for papers .ris")
    is_read = output.exists() and any(map(output.samefile, table.paths))
    is_own = output.resolve() in [*folder.places(log), log.path.resolve()]
    require(not (is_read or is_own), f"--output would overwrite your texts in {output}: give another name")
    is_among = output.resolve().is_relative_to(table.path.resolve())
    require(not is_among, f"--output {output} would lie among your texts: give a name outside {table.path}")
    in_folder = output.resolve().parent == log.path.resolve().parent
    sheet = in_folder and (series(output.name)[0] or log.sheets.get(output.name, {}).get("sha256"))
    require(not sheet, f"--output {output} is named like a sheet of answers: give another name")
