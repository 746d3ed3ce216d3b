"""The random search of §4.2.2: its draws, its folder, one trial, and the winner."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dal import Diverged, Row, Values, digest, require, rounds
from dal_runs.folders import Run, write_rows
from dal_runs.metrics import measure, timed
from dal_runs.protocols import oracle_of
from dal_runs.settings import RunSettings, configure
from dal_runs.simulation import finds
from dal_text import disk
from dal_text.method import method_of
from dal_text.study import StorableStudy


def draw_trial(seed: int, number: int) -> Values:
    """One draw from Table 4.3, whose dropout ranges are keep probabilities."""
    rng = np.random.RandomState(int(digest(seed, number, "search")[:8], 16))

    def log_uniform(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    return dict(
        batch=int(rng.choice([32, 64, 128])),
        epochs=int(rng.choice([4, 8, 10, 12, 14, 16])),
        **{f"drop_{of}": round(1 - rng.uniform(0.2, 1), 3) for of in ("word", "vector", "state", "output")},
        l2=round(log_uniform(3.1e-5, 1e-3), 7),
        units=round(log_uniform(128, 1024)),
        hidden=round(log_uniform(128, 1024)),
        lr=round(10 ** rng.uniform(-4, -0.6), 6),
    )


def search_folder(given: Values, seed: int) -> Path:
    """The folder that holds a search's trials. RunSettings that change no result have no part in its name."""
    given = {name: RunSettings.checked(name, value) for name, value in given.items()}
    neutral = ("seed", "out", "jobs", "data_dir", "blocks")
    settings = sorted(item for item in given.items() if item[0] not in neutral)
    name = f"{Path(given.get('dataset', 'demo')).stem}-search-{digest(settings, seed)[:8]}"
    return Path(given.get("out", "runs"), name)


def trial(run: Run, study: StorableStudy) -> Iterator[Row]:
    """Train on all labels, and store the validation row but no model. A training that diverges scores 0."""
    s, folder, rows = run
    if rows:
        return
    seconds: dict[str, float] = {}
    loop = rounds(study.task, method_of(study, s), study.task.pool, oracle_of(study, s), s)
    try:
        done = timed(seconds, "train", next, loop)
        row = timed(seconds, "test", measure, done, study, study.corpus.splits["validation"], s)
        row |= finds(done, study, s)
    except Diverged:
        row = dict(round=0, labels=len(study.task.pool), accuracy=0.0, diverged=True)
    write_rows(folder, [row | dict(seconds=seconds, queried=[])])
    yield row


def search_summary(runs: list[Run]) -> str:
    """Write best.json, with the winner's draws and the settings that were given, and say who won."""
    winner, _, (row,) = max(runs, key=lambda run: run.rows[0]["accuracy"])
    require("diverged" not in row, "every trial diverged: raise --trials")
    usual = configure("search", dataset=winner.dataset, preset=winner.preset)
    fixed = {name for name in RunSettings.flags() if getattr(winner, name) != getattr(usual, name)}
    fixed -= {"seed", "split", "device", "backend", "precision", "blocks", "jobs", "out", "data_dir"}
    names = "preset", *draw_trial(0, 0), *sorted(fixed)
    values = json.dumps({name: getattr(winner, name) for name in names})
    path = Path(winner.out).expanduser() / "best.json"
    disk.write(path, values)
    verdict = f"best of {len(runs)}, at {row['accuracy']:.4f} on validation"
    return f"{verdict}: {values}\nUse it with --settings {path}"
