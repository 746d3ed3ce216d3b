"""What the tests of dal_plot share: forged run folders, and the reading of tables and figures."""

import json
from pathlib import Path

import dal
import plot
from dal_plot.panels import names_of
from dal_plot.stored_runs import read_runs
from dal_runs import folders
from dal_runs.settings import configure
from dal_text import disk


def forge(values, seed=0, metric="accuracy", command="simulate", config=(), without=(), **settings):
    """A run folder whose rows hold {labels: value}. `config` holds what `configure` would refuse."""
    s = configure(command, **dict(dataset="subj", acq="random", seed=seed) | settings)
    stored = (
        s.plain()
        | dict(format=dal.FORMAT, corpus="c0ffee00", scores=s.acq)
        | made_by("aaaaaa00")
        | dict(config)
    )
    folder = Path(s.out) / str(len(list(Path(s.out).glob("*"))))
    disk.write(folder / "config.json", json.dumps({k: v for k, v in stored.items() if k not in without}))
    rows = [
        dict(labels=n, accuracy=0.5, calibration=0.1, queried=[0]) | {metric: v} for n, v in values.items()
    ]
    folders.write_rows(folder, [row | dict(round=number) for number, row in enumerate(rows)])
    return folder


def made_by(source, version="0.4.0"):
    return dict(versions=dict(dal=version, python="3.12.1", source=source))


def plotted(capsys, *argv):
    capsys.readouterr()
    assert plot.main(list(map(str, argv))) == 0
    return capsys.readouterr()


def table(output, number=0):
    """One of the printed tables, by its rows' first cells and its header."""
    section = output.split("### ")[1 + number]
    lines = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")]
    return {line[0]: dict(zip(lines[0], line, strict=True)) for line in lines[2:]}


def lines_of(axes):
    return {line.get_label(): dict(line.get_xydata().tolist()) for line in axes.lines}


def methods():
    return {str(method) for method in names_of(read_runs([Path("runs")])).values()}
