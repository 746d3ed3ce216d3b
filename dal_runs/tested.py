"""Keeps the rows that are compared on the same texts.

Under --test-sample every round is tested on a fixed sample, and the last on the whole split too. Such a row
has one set of figures as its own keys, and the other under `sample` or `whole`.
"""

import dal
from dal import Round, Row, Study
from dal_runs.folders import Run
from dal_runs.metrics import measure
from dal_runs.settings import RunSettings

OF_THE_TRAINING = ("round", "labels", "pseudo_labels", "pseudo_accuracy")


def with_sample(row: Row, done: Round, study: Study, s: RunSettings) -> Row:
    """The row, with its figures on the sample if it was tested on more."""
    sample = dal.tested_rows(study, s, final=False)
    if row["tested"] == len(sample):
        return row
    with dal.stream(s.seed, done.number, "test"):
        figures = measure(done, study, sample, s)
    return row | {"sample": {name: figures[name] for name in figures if name not in OF_THE_TRAINING}}


def swapped(row: Row, wanted: str, other: str) -> Row:
    """The row with the figures under `wanted` as its own, and those that it had under `other`."""
    if wanted not in row:
        return row
    rest = {name: value for name, value in row.items() if name != wanted}
    return rest | row[wanted] | {other: {name: row[name] for name in row[wanted]}}


def on_sample(row: Row) -> Row:
    return swapped(row, "sample", "whole")


def on_whole(row: Row) -> Row:
    return swapped(row, "whole", "sample")


def ending_alike(runs: list[Run]) -> list[Run]:
    """The runs, ending on the whole split if they all can. One that is cut from a longer run may not."""
    sizes = {on_whole(run.rows[-1]).get("tested") for run in runs}
    ending = on_whole if len(sizes) == 1 else on_sample
    return [run._replace(rows=[*run.rows[:-1], ending(run.rows[-1])]) for run in runs]
