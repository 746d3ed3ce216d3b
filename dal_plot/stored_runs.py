"""Reads run folders, and finds each run's recipe."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import dal
from dal_plot.points import ANY, CEILING, Key, Method
from dal_runs.folders import read_config, read_rows
from dal_runs.settings import RunSettings, configure, departures, without_effect


class StoredRun(NamedTuple):
    key: Key
    recipe: Method
    settings: RunSettings
    corpus: str  # a digest
    rows: list[dict[str, Any]]
    folder: Path


def departures_from_preset(s: RunSettings) -> dict[str, Any]:
    """The settings that would change the run's rows if they were put back to the preset's."""
    preset = s.preset if s.preset in dal.PRESETS else "thesis"
    acq = "cover" if s.acq == "cover" else "random"  # cover implies a shortlist
    usual = configure("train" if s.all_labels else "simulate", dataset=s.dataset, preset=preset, acq=acq)
    usual = replace(usual, preset=s.preset, acq=s.acq, seed=s.seed, race=usual.race and s.learner == "lstm")
    usual = replace(usual, takes_context=s.takes_context)
    own = departures(s)
    names = [name for name, back in usual.plain().items() if departures(replace(s, **{name: back})) != own]
    if s.vectors != usual.vectors:  # dal tells these by a digest that it does not store
        names.append("vectors")
    return {name: own.get(name, getattr(s, name)) for name in names}


def recipe_of(s: RunSettings, config: dict[str, Any]) -> Method:
    """The run's acquisition, its departures from the preset, and short digests of its data and code."""
    unknown = config.keys() - s.plain().keys() - {"format", "versions", "hardware"}
    settings = departures_from_preset(s) | {name: config[name] for name in unknown}
    settings |= dict.fromkeys(without_effect(s), ANY)
    if settings.get("posterior") == ANY:
        del settings["posterior"]
    settings |= dict(corpus=config["corpus"][:6], scores=config.get("scores", "")[:6] or ANY)
    versions = config["versions"]
    settings["source"] = versions["source"][:6] if "source" in versions else versions["dal"]
    if s.code:
        settings["code"] = s.code[:6]
    if s.learner != "lstm":
        settings["learner"] = Path(s.learner).name
    if s.all_labels:
        return Method.of(CEILING, **settings)
    if s.acq == "random" and s.rounds == 0:  # a random start set of any size is a point of random's curve
        settings |= dict(init=ANY, query=ANY, precision=ANY)
    return Method.of(Path(s.acq).name, **settings)


def read_runs(folders: list[Path]) -> list[StoredRun]:
    """Every run under the folders, except the trials of a search. None of the user's code is run."""
    runs = []
    for folder in sorted({log.resolve().parent for top in folders for log in top.rglob("rounds.jsonl")}):
        config = read_config(folder)
        rows = read_rows(folder)
        with dal.read_errors(folder, "restore it, or leave it out"):
            s = RunSettings.restore(config)
            key = Key(*map(dal.printable, (Path(s.dataset).name, s.preset, s.split)))
            intact = [type(row["labels"]) is int and type(row["queried"]) is list for row in rows]
            dal.require(all(intact), "a round is damaged")
            trial = s.all_labels and s.split == "validation" and not all(row["queried"] for row in rows)
            if not trial:
                runs.append(StoredRun(key, recipe_of(s, config), s, config["corpus"], rows, folder))
    return runs
