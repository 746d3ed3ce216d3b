"""The model's class for each row of a file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import dal
from dal import require
from dal_label import familiarity
from dal_label.familiarity import Familiarity, Unsure
from dal_label.messages import remark
from dal_label.model.classifier import Classifier
from dal_label.reading.source import Files
from dal_label.reading.spelling import class_name, counted
from dal_label.reading.table import Record, Table
from dal_label.reading.tagged import Fields
from dal_label.store import export, folder
from dal_label.store.answers import Log, text_id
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
    taken = set(map(class_name, table.columns))
    while set(added) & taken:
        added = ["dal_" + name for name in added]
    if answers:  # named by itself, so that the others keep the names that dal 0.3 gave them
        added.append("final_label")
        while added[-1] in taken:
            added[-1] = "dal_" + added[-1]
    return table.columns + added


def folder_labels(log: Log) -> dict[str, str]:
    """The person's label of each text that has one: that of the folder's file, or else the answer."""
    answers = {text: label for text, label in log.answers.items() if label}
    given = folder.copied_texts(log) or {}
    return answers | {text: log.renamed_since(label) for text, label in given.items() if label}


def own_label(record: Record, labels: dict[str, str], log: Log) -> str:
    return log.renamed_since(record.label) or labels.get(record.text, "")


def wanted_class(log: Log) -> str:
    fix = "label with --find CLASS first"
    require(log.settings.get("find"), f"--included needs the class that is searched for: {fix}")
    return str(log.settings["find"])


def included_records(table: Table, log: Log) -> Iterator[Record]:
    """One row for each text that the person has labelled with the class of --find."""
    wanted = wanted_class(log)
    texts = {text for text, label in folder_labels(log).items() if label == wanted}
    for record in table:
        if record.text in texts:
            texts.remove(record.text)
            yield record._replace(label="")  # the folder's label counts, not that of one copy
    if texts:
        remark(
            f"Left out: {counted(len(texts), 'included text')} from elsewhere. Give every file you labelled."
        )


def predicted_rows(
    table: Table, model: Classifier, log: Log, answers: bool, included: bool = False
) -> Iterator[list[str]]:
    labels = folder_labels(log) if answers else {}
    yield header(table, answers)
    for chunk in chunks(included_records(table, log) if included else table):
        texts = [record.text for record in chunk]
        confidence_N, class_N = model.predict(texts).max(-1)
        entropy_N = dal.acquire("entropy", model.sample(texts))
        for record, c, confidence, entropy in zip(chunk, class_N, confidence_N, entropy_N, strict=True):
            added = [model.classes[c], f"{confidence:.4f}", f"{entropy:.4f}"] if record.text else [""] * 3
            if answers:
                label = own_label(record, labels, log)
                added += [label, label or added[0]]
            yield record.cells + added


def compared(table: Table, model: Classifier, log: Log) -> tuple[Unsure, Familiarity] | None:
    """The file's new texts beside the folder's. None if either are too few, or the folder has no copy."""
    given = folder.copied_texts(log) or {}
    new = familiarity.new_sample(given, (record.text for record in table))
    found = familiarity.compare(given, new)
    if found is None:
        return None
    labels = folder_labels(log)
    unlearnt = familiarity.sample(text for text in given if text not in labels or text_id(text) in log.audit)
    return familiarity.unsure(model, new, unlearnt), found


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


def decided_papers(
    table: Table, model: Classifier, log: Log, included: bool
) -> Iterator[tuple[Fields, dict[str, str]]]:
    """Each record with the person's label or, where there is none, the model's class."""
    labels = folder_labels(log)
    for chunk in chunks(included_records(table, log) if included else table):
        class_N = model.predict([record.text for record in chunk]).argmax(-1)
        for record, c in zip(chunk, class_N, strict=True):
            label = own_label(record, labels, log)
            predicted = model.classes[c] if record.text and not label else ""
            yield table.fields(record), dict(label=label, predicted=predicted)


def save(
    table: Table, model: Classifier, log: Log, answers: bool, output: Path, included: bool = False
) -> None:
    rows = predicted_rows(table, model, log, answers, included)
    with dal.replacing(output) as file:
        if output.suffix.lower() == ".ris":
            write_ris(file, decided_papers(table, model, log, included))
        elif output.suffix.lower() == ".xlsx":
            width = len(table.columns)
            export.write_table(file, rows, numeric=range(width + 1, width + 3))
        else:
            export.write_csv(file, rows)
