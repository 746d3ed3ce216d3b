"""Run folders: their names, their config.json and rounds.jsonl, and opening one for a run."""

from __future__ import annotations

import glob
import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import filelock
import torch

import dal
from dal import FORMAT, Row, Study, UserError, Values, digest, reading, require
from dal_runs.data import strings
from dal_runs.settings import NEUTRAL, Settings, stored_settings


class Run(NamedTuple):
    settings: Settings
    folder: Path
    rows: list[Row]

    @property
    def name(self) -> str:
        return method_name(self.settings)

    @property
    def seed(self) -> int:
        return self.settings.seed


def method_name(s: Settings) -> str:
    name = Path(s.acq).name
    if s.all_labels:
        name = "all labels"
    elif s.find:
        name = f"find {s.find}"
    return name if s.learner == "lstm" else f"{name} on {Path(s.learner).name}"


def departures(s: Settings) -> Values:
    """Each setting that can change this run's rows, and is not at its default."""
    s = replace(s, device=s.device.partition(":")[0], race=s.races)
    if not s.warms_up:
        s = replace(s, warm_up=0)
    changed = s.plain().items() - Settings(preset="fast").plain().items()
    return {name: value for name, value in changed if name not in NEUTRAL}


@cache
def source_digest() -> str:
    """A digest of the code of dal.py and of the packages. Only the code that began a run goes on with it."""
    root = Path(__file__).parents[1]
    files = [path for name in ("dal_runs", "dal_label") for path in sorted((root / name).rglob("*.py"))]
    return digest(dal.source_digest(), *map(Path.read_bytes, files))[:12]


def run_folder(study: Study, s: Settings) -> Path:
    """The folder of these settings, data and code, which may not exist yet."""
    reads_strings = s.learner != "lstm" or s.encoder or s.find or s.takes_context
    data = digest(study.data, *strings(study.task.texts)) if reads_strings else study.data
    key = digest(sorted(departures(s).items()), data, source_digest(), acquisition_digest(s))
    model = s.posterior if s.learner == "lstm" else s.learner
    acq, model = (re.sub(r".*:|[^\w-]", "", name) for name in (s.acq, model))
    what = "all-labels" if s.all_labels else f"{s.loop}-{model}-{acq}"
    return Path(s.out).expanduser() / f"{Path(s.dataset).stem}-{s.preset}-{what}-seed{s.seed}-{key[:8]}"


def read_config(folder: Path) -> Values:
    with reading(folder / "config.json", "restore it, or use another folder"):
        config = json.loads((folder / "config.json").read_bytes())
        require(config["format"] <= FORMAT, "a newer dal wrote it")
    return config


def read_rows(folder: Path) -> list[Row]:
    log = folder / "rounds.jsonl"
    with reading(log, "restore it, or use another folder"):
        lines = dal.retried(log.read_bytes).splitlines() if log.exists() else []  # a worker may be writing it
        rows = [json.loads(line) for line in lines]
        require([row["round"] for row in rows] == list(range(len(rows))), "it lacks a round")
    return rows


def stored_configs(runs: list[Settings]) -> list[Values]:
    """The configs of those runs that are stored already, on whichever back end."""

    def identity(s: Settings) -> tuple[str, str, Values]:
        return Path(s.dataset).name, Path(s.test_file).name, departures(replace(s, backend="auto"))

    wanted = list(map(identity, runs))
    configs = []
    for path in sorted(Path(runs[0].out).expanduser().glob("*/config.json")):
        with suppress(UserError):  # a damaged folder is reported if it is one of this command's
            configs.append(read_config(path.parent))
    return [config for config in configs if identity(stored_settings(config)) in wanted]


def note_other_code(runs: list[Run]) -> None:
    """Say so if a run starts anew beside one of the same method and seed that other code began."""
    for folder in [run.folder for run in runs if not run.rows]:
        for path in folder.parent.glob(f"{glob.escape(folder.name[:-8])}*/config.json"):
            with suppress(UserError):
                if read_config(path.parent)["versions"].get("source") != source_digest():
                    dal.note_once(
                        f"Other code began runs in {folder.parent}: this code starts its own folders."
                    )


def acquisition_digest(s: Settings) -> str:
    """A digest of an acquisition's scores on fixed probabilities. An edit that changes scores changes it."""
    if s.acq not in dal.ACQUISITIONS:
        return ""
    with dal.stream("known scores"):
        probs_TNC = (3 * torch.randn(8, 32, 3, dtype=torch.float64)).softmax(-1)
        return digest(dal.scorer(s.acq, 2)(probs_TNC).round(decimals=6).tolist())[:12]


def open_run(study: Study, s: Settings) -> Run:
    """Find or make the folder of these settings."""
    folder = run_folder(study, s)
    config: Values = s.plain() | dal.provenance(study.corpus, s.device) | dict(scores=acquisition_digest(s))
    config["versions"]["source"] = source_digest()
    if (folder / "config.json").exists():
        config = read_config(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / "lock").acquire(blocking=False):
            if s.rounds > config["rounds"] or not (folder / "config.json").exists():
                dal.write(folder / "config.json", json.dumps(config | {"rounds": s.rounds}, indent=1))
    except filelock.Timeout:
        raise UserError(f"{folder} is in use by another process: wait for it, or use another --out") from None
    return Run(s, folder, read_rows(folder))
