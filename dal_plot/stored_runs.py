"""Reads run folders of every format, and finds each run's recipe."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import dal
from dal_plot.points import ANY, Key, Point, metrics_of, preset_of
from dal_runs.data import load_corpus
from dal_runs.folders import read_config, read_rows
from dal_runs.names import Method, named
from dal_runs.settings import RunSettings, departures, without_effect
from dal_runs.tested import on_sample
from dal_text.files.spelling import class_name


class StoredRun(NamedTuple):
    key: Key
    recipe: Method
    settings: RunSettings
    corpus: str  # a digest
    rows: list[dict[str, Any]]  # with their figures on the sample, so that a curve is on the same texts
    folder: Path


def departures_from_preset(key: Key, s: RunSettings) -> dict[str, Any]:
    """The settings that would change the run's rows if they were put back to the preset's."""
    usual = preset_of(key, Method.of(s.acq, posterior=s.posterior), "train" if s.all_labels else "simulate")
    usual = replace(usual, preset=s.preset, acq=s.acq, seed=s.seed, race=usual.race and s.learner == "lstm")
    usual = replace(usual, takes_context=s.takes_context, find=s.find)
    own = departures(s)
    names = [name for name, back in usual.plain().items() if departures(replace(s, **{name: back})) != own]
    if s.vectors != usual.vectors:  # dal tells these by a digest that it does not store
        names.append("vectors")
    if s.shortlists and s.warm_up != usual.warm_up:  # even where the start set is past both
        own["warm_up"] = s.warm_up
        names.append("warm_up")
    return {name: own.get(name, getattr(s, name)) for name in names}


def recipe_of(key: Key, s: RunSettings, config: dict[str, Any]) -> Method:
    """The run's acquisition, its departures from the preset, and short digests of its data and code."""
    s = replace(s, acq="random") if s.find else s  # --find chooses by itself
    unknown = config.keys() - s.plain().keys() - {"format", "versions", "hardware"}
    settings = departures_from_preset(key, s) | {name: config[name] for name in unknown}
    settings |= dict.fromkeys(without_effect(s), ANY)
    if settings.get("posterior") == ANY:
        del settings["posterior"]
    settings |= dict(corpus=config["corpus"][:6], scores=config.get("scores", "")[:6] or ANY)
    versions = config["versions"]
    settings["source"] = versions["source"][:6] if "source" in versions else versions["dal"]
    if s.code:
        settings["code"] = s.code[:6]
    is_start_set = s.acq == "random" and s.rounds == 0 and not s.all_labels
    if is_start_set:  # of any size, it is a point of random's curve
        settings |= dict(init=ANY, query=ANY, precision=ANY)
    return named(s, settings)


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
            rows = list(map(on_sample, rows))
            trial = s.all_labels and s.split == "validation" and not all(row["queried"] for row in rows)
            if not trial:
                runs.append(StoredRun(key, recipe_of(key, s, config), s, config["corpus"], rows, folder))
    return runs


def digests_of(s: RunSettings) -> set[str]:
    """Those that a run may have stored of these texts, whole or cut at `max_words`.

    Up to format 5 they are always cut, and their classes may be in lower case.
    """
    whole, cut = (load_corpus(replace(s, linear=linear))[0] for linear in (True, False))
    lower_case = cut._replace(labels=list(map(class_name, cut.labels)))
    return {dal.digest(*corpus) for corpus in (whole, cut, lower_case)}


def seen_by(runs: list[StoredRun]) -> tuple[dal.Corpus, list[str]]:
    """The runs' corpus, and its strings."""
    corpus, texts = load_corpus(runs[0].settings, raw=True)
    others = {run.corpus for run in runs} - {dal.digest(*corpus)}
    same = not others or others <= digests_of(runs[0].settings)
    dal.require(same, f"the texts of {runs[0].key.dataset} are not those that all these runs saw")
    return corpus, texts


def points_of(run: StoredRun) -> list[Point]:
    return [Point(run.key, run.recipe, run.settings.seed, row["labels"], metrics_of(row)) for row in run.rows]
