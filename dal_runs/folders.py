"""Run folders: their names, their config.json and rounds.jsonl, and opening one for a run."""

from __future__ import annotations

import itertools
import json
import re
from contextlib import suppress
from dataclasses import replace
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
    """Each setting that can change this run's rows, and is not at its default.

    The old linear path counts as the default here, so that the folders of its time keep their names.
    """
    s = replace(s, device=s.device.partition(":")[0], race=s.races)
    if not s.warms_up:
        s = replace(s, warm_up=0, warm_up_scores=True)
    if s.old_linear or not s.has_linear_path:
        s = replace(s, old_linear=True, tail=0)
    changed = s.plain().items() - Settings(preset="fast", old_linear=True).plain().items()
    return {name: value for name, value in changed if name not in NEUTRAL}


def run_folder(s: Settings, data: str) -> Path:
    key = digest(sorted(departures(s).items()), data)
    model = s.posterior if s.learner == "lstm" else s.learner
    acq, model = (re.sub(r".*:|[^\w-]", "", name) for name in (s.acq, model))
    what = "all-labels" if s.all_labels else f"{s.loop}-{model}-{acq}"
    return Path(s.out).expanduser() / f"{Path(s.dataset).stem}-{s.preset}-{what}-seed{s.seed}-{key[:8]}"


def find_folder(study: Study, s: Settings) -> Path:
    """The folder of these settings, which may not exist yet.

    Up to 0.3.1, `l2=0` and `l2=0.0` named different folders. Of such, the one with most rounds is taken.
    """
    reads_strings = s.learner != "lstm" or s.encoder or s.takes_context
    data = digest(study.data, *strings(study.task.texts)) if reads_strings else study.data
    floats = {name: value for name, value in departures(s).items() if isinstance(value, float)}
    spellings = {name: (value, int(value)) for name, value in floats.items() if value.is_integer()}
    folders = []
    for values in itertools.product(*spellings.values()):
        changes: Values = dict(zip(spellings, values, strict=True))
        folders.append(run_folder(replace(s, **changes), data))
    stored = [folder for folder in folders if (folder / "config.json").exists()]
    return max(stored, key=lambda folder: len(read_rows(folder)), default=folders[0])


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


def is_edited_since(config: Values) -> bool:
    """Whether dal.py was edited since it began this run. An upgrade of dal or of Python is no edit."""
    then, now = config["versions"], dal.versions()
    upgraded = then["dal"] != now["dal"] or then["python"] != now["python"]
    return not upgraded and then.get("source", now["source"]) != now["source"]


def with_new_folders_if_edited(planned: list[Settings], study: Study) -> list[Settings]:
    """If dal.py was edited since it stored one of these runs, they all get folders of their own."""
    folders = [find_folder(study, s) for s in planned]
    configs = [read_config(folder) for folder in folders if (folder / "config.json").exists()]
    if not any(map(is_edited_since, configs)):
        return planned
    name = Path(dal.__file__).name
    dal.note(f"Other code than this {name} made runs with these settings, so it gets folders of its own.")
    return [replace(s, code=digest(s.code, dal.source_digest())[:12]) for s in planned]


def note_other_releases(runs: list[Run]) -> None:
    """Say so if rounds that are about to be shown were not computed by this code."""
    makers = [read_config(run.folder)["versions"] for run in runs if run.rows]
    others = [versions["dal"] for versions in makers if versions.get("source") != dal.source_digest()]
    if others:
        begun = f"{len(others)} stored run(s) were begun by dal {', '.join(sorted(set(others)))}"
        dal.note(f"{begun}, whose code may differ from this. To run them anew, use another --out.")


def acquisition_digest(s: Settings) -> str:
    """A digest of an acquisition's scores on fixed probabilities. An edit that changes scores changes it."""
    if s.acq not in dal.ACQUISITIONS:
        return ""
    with dal.stream("known scores"):
        probs_TNC = (3 * torch.randn(8, 32, 3, dtype=torch.float64)).softmax(-1)
        return digest(dal.scorer(s.acq, 2)(probs_TNC).round(decimals=6).tolist())[:12]


def open_run(study: Study, s: Settings) -> Run:
    """Find or make the folder of these settings."""
    folder = find_folder(study, s)
    scores = acquisition_digest(s)
    config: Values = s.plain() | dal.provenance(study.corpus, s.device) | dict(scores=scores)
    if (folder / "config.json").exists():
        config = read_config(folder)
    if config.get("scores", scores) != scores:  # the acquisition has changed
        return open_run(study, replace(s, code=digest(s.code, scores)[:12]))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / "lock").acquire(blocking=False):
            if s.rounds > config["rounds"] or not (folder / "config.json").exists():
                dal.write(folder / "config.json", json.dumps(config | {"rounds": s.rounds}, indent=1))
    except filelock.Timeout:
        raise UserError(f"{folder} is in use by another process: wait for it, or use another --out") from None
    return Run(s, folder, read_rows(folder))
