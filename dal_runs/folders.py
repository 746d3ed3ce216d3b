"""Run folders: their names, their config.json and rounds.jsonl, and opening one for a run."""

import ast
import glob
import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import filelock

import dal
from dal import FORMAT, Row, UserError, Values, digest, read_errors, require
from dal_runs.data import reads_strings
from dal_runs.names import method_name
from dal_runs.settings import ALWAYS_SHOWN, RunSettings, departures, traits
from dal_text import disk
from dal_text.study import StorableStudy, strings


class Run(NamedTuple):
    settings: RunSettings
    folder: Path
    rows: list[Row]

    @property
    def name(self) -> str:
        return method_name(self.settings)

    @property
    def seed(self) -> int:
        return self.settings.seed


@cache
def source_digest() -> str:
    """A digest of all code that a run uses. The comments, docstrings and layout of dal.py do not count."""
    tree = ast.parse(dal.SOURCE)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    root = Path(__file__).parents[1]
    files = [path for name in ("dal_runs", "dal_text") for path in sorted((root / name).rglob("*.py"))]
    return digest(ast.unparse(tree), *map(Path.read_bytes, files))[:12]


def run_folder(study: StorableStudy, s: RunSettings) -> Path:
    """The folder of these settings, data and code, which may not exist yet."""
    data = digest(study.data, *strings(study.task.texts)) if reads_strings(s) else study.data
    key = digest(sorted(departures(s).items()), data, source_digest())
    model = s.posterior if s.learner == "lstm" else s.learner
    acq, model = (re.sub(r".*:|[^\w-]", "", name) for name in (s.acq, model))
    what = "all-labels" if s.all_labels else f"{s.loop}-{model}-{acq}"
    out, start = Path(s.out).expanduser(), f"{Path(s.dataset).stem}-{s.preset}-{what}"
    varied = [f"{name}{value}" for name, value in traits(s).items() if name not in ALWAYS_SHOWN]
    apart = "".join("-" + re.sub(r"[^\w.]", "", trait) for trait in varied)[:80]
    end = f"-seed{s.seed}-{key[:8]}"
    stored = out.glob(f"{glob.escape(start)}*{end}")  # a command with other variants has named it otherwise
    return min(stored, default=out / f"{start}{apart}{end}")


def read_config(folder: Path) -> Values:
    with read_errors(folder / "config.json", "restore it, or use another folder"):
        config = json.loads((folder / "config.json").read_bytes())
        require(config["format"] <= FORMAT, "a newer dal wrote it")
    return config


def read_rows(folder: Path) -> list[Row]:
    log = folder / "rounds.jsonl"
    with read_errors(log, "restore it, or use another folder"):
        lines = disk.retried(log.read_bytes).splitlines() if log.exists() else []  # a worker may write it
        rows = [json.loads(line) for line in lines]
        require([row["round"] for row in rows] == list(range(len(rows))), "it lacks a round")
    return rows


def write_rows(folder: Path, rows: list[Row]) -> None:
    disk.write(folder / "rounds.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def stored_configs(runs: list[RunSettings]) -> list[Values]:
    """The configs of those runs that are stored already, on whichever back end."""

    def identity(s: RunSettings) -> tuple[str, str, Values]:
        return Path(s.dataset).name, Path(s.test_file).name, departures(replace(s, backend="auto"))

    wanted = list(map(identity, runs))
    configs = []
    for path in sorted(Path(runs[0].out).expanduser().glob("*/config.json")):
        with suppress(UserError):  # a damaged folder is reported if it is one of this command's
            configs.append(read_config(path.parent))
    return [config for config in configs if identity(RunSettings.restore(config)) in wanted]


def note_other_code(runs: list[Run]) -> None:
    """Say so if a run starts anew beside one of the same method and seed that other code began."""
    for folder in [run.folder for run in runs if not run.rows]:
        for path in folder.parent.glob(f"{glob.escape(folder.name[:-8])}*/config.json"):
            with suppress(UserError):
                if read_config(path.parent)["versions"].get("source") != source_digest():
                    dal.note_once(f"Other code began runs in {folder.parent}: this code starts its own.")


def open_run(study: StorableStudy, s: RunSettings) -> Run:
    """Find or make the folder of these settings."""
    folder = run_folder(study, s)
    config: Values = s.plain() | dal.provenance(study.corpus, s.device)
    config["versions"]["source"] = source_digest()
    if (folder / "config.json").exists():
        config = read_config(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / "lock").acquire(blocking=False):
            if s.rounds > config["rounds"] or not (folder / "config.json").exists():
                disk.write(folder / "config.json", json.dumps(config | {"rounds": s.rounds}, indent=1))
    except filelock.Timeout:
        raise UserError(f"{folder} is in use by another process: wait for it, or use another --out") from None
    return Run(s, folder, read_rows(folder))
