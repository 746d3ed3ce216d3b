"""The model's class for each row of a file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import dal
from dal import require
from dal_label.model.classifier import Classifier
from dal_label.reading.source import Files
from dal_label.reading.table import Record, Table, class_name
from dal_label.reading.tagged import Fields
from dal_label.store import export, folder
from dal_label.store.answers import Log
from dal_label.store.ris import write_ris
from dal_label.store.settings import Options
from dal_label.store.sheets import series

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
    added = ["predicted", "probability", "uncertainty"]
    if answers:
        added.append("answer")
    while set(added) & set(map(class_name, table.columns)):
        added = ["dal_" + name for name in added]
    return table.columns + added


def own_label(record: Record, log: Log) -> str:
    return log.renamed_since(record.label) or log.answers.get(record.text) or ""


def predicted_rows(table: Table, model: Classifier, log: Log, answers: bool) -> Iterator[list[str]]:
    yield header(table, answers)
    for chunk in chunks(table):
        texts = [record.text for record in chunk]
        confidence_N, class_N = model.predict(texts).max(-1)
        entropy_N = dal.acquire("entropy", model.sample(texts))
        for record, c, confidence, entropy in zip(chunk, class_N, confidence_N, entropy_N, strict=True):
            added = [model.classes[c], f"{confidence:.4f}", f"{entropy:.4f}"] if record.text else [""] * 3
            if answers:
                added.append(own_label(record, log))
            yield record.cells + added


def check_output(output: Path, table: Table, log: Log) -> None:
    known = output.suffix.lower() in (".csv", ".xlsx", ".ris")
    require(known, f"--output is {output}: end it in .csv or .xlsx, or for papers in .ris")
    read = (output.exists() and any(map(output.samefile, table.paths))) or folder.is_among_sources(
        output, log
    )
    require(not read, f"--output would overwrite your texts in {output}: give another name")
    in_folder = output.resolve().parent == log.path.resolve().parent
    sheet = in_folder and (series(output.name)[0] or log.sheets.get(output.name, {}).get("sha256"))
    require(not sheet, f"--output {output} is named like a sheet of answers: give another name")


def open_file(file: Files, options: Options, log: Log, output: Path | None) -> Table:
    """The file to predict. A bad row, or a bad name for the output, is refused before any work."""
    table = folder.open_table(file, folder.reading_of(file, options.reading, log), log, options.classes)
    if output:
        check_output(output, table, log)
    table.scan()
    folder.remark_on_reading(table, log)
    return table


def decided_papers(table: Table, model: Classifier, log: Log) -> Iterator[tuple[Fields, dict[str, str]]]:
    """Each record with the person's label or, where there is none, the model's class."""
    for chunk in chunks(table):
        class_N = model.predict([record.text for record in chunk]).argmax(-1)
        for record, c in zip(chunk, class_N, strict=True):
            label = own_label(record, log)
            predicted = model.classes[c] if record.text and not label else ""
            yield table.fields(record), dict(label=label, predicted=predicted)


def save(table: Table, model: Classifier, log: Log, answers: bool, output: Path) -> None:
    rows = predicted_rows(table, model, log, answers)
    with dal.replacing(output) as file:
        if output.suffix.lower() == ".ris":
            write_ris(file, decided_papers(table, model, log))
        elif output.suffix.lower() == ".xlsx":
            width = len(table.columns)
            export.write_table(file, rows, numeric=range(width + 1, width + 3))
        else:
            export.write_csv(file, rows)
