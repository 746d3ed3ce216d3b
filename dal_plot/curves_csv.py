"""Writes the points as curves.csv, and reads them back."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import dal
from dal_plot.panels import Names
from dal_plot.points import Key, Point, metrics_of
from dal_runs.names import Method
from dal_text import disk
from dal_text.tables import comma_separated

COLUMNS = [*Key._fields, "method", "seed", "labels"]  # then the metrics, and the recipe as JSON


def write_table(path: Path, points: list[Point], names: Names) -> None:
    recorded = sorted({name for point in points for name in point.metrics})
    metrics = list(dict.fromkeys(["accuracy", "calibration", *recorded]))
    lines: list[list[Any]] = [[*COLUMNS, *metrics, "recipe"]]
    for key, recipe, seed, labels, values in points:
        stored = json.dumps({"acq": recipe.acq} | dict(recipe.settings))
        lines.append([*key, str(names[key, recipe]), seed, labels, *map(values.get, metrics), stored])
    cells = [["" if cell is None else str(cell) for cell in line] for line in lines]
    disk.write(path, comma_separated(cells))


def point_from(line: dict[str, str]) -> Point:
    dal.require(line.keys() >= {*COLUMNS}, f"it lacks one of the columns {', '.join(COLUMNS)}")
    if "recipe" in line:
        settings = json.loads(line["recipe"])
        acq = settings.pop("acq")
    else:  # a table of format 2 has only the name, as in `bald loop=ceal`
        acq, *pairs = re.split(r" (\w+)=", line["method"])
        settings = dict(zip(pairs[::2], pairs[1::2], strict=True))
    key = Key(line["dataset"], line["preset"], line["split"])
    numbers = {name: float(line[name]) for name in line.keys() - {*COLUMNS, "recipe"} if name and line[name]}
    return Point(key, Method.of(acq, **settings), int(line["seed"]), int(line["labels"]), metrics_of(numbers))


def read_table(path: Path) -> list[Point]:
    with dal.read_errors(path, "give run folders, a curves.csv, or bench.py's JSON"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = [line for line in csv.reader(file) if any(line)]
        guard = re.compile(r"^'(?='*\s*[=+\-@])")  # the apostrophe that `as_text` puts before a formula
        header, *rows = [[dal.printable(guard.sub("", cell)) for cell in line] for line in lines]
        return [point_from(dict(zip(header, row, strict=True))) for row in rows]
