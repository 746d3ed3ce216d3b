"""Turns a command's settings into runs, finishes them, and prints the result."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

import dal
from dal import Study, Values, flag, layered, require
from dal_runs.data import study_for
from dal_runs.folders import Run, note_other_code, open_run, read_rows, stored_configs
from dal_runs.ranks import from_all_ranks, from_first_rank, rank_and_count
from dal_runs.report import (
    RoundPrinter,
    introduction,
    method_names,
    note_never_called,
    say,
    summary,
    without_seed,
)
from dal_runs.search import draw_trial, search_folder, search_summary
from dal_runs.settings import Settings, configure
from dal_runs.workers import finish


def plan(command: str, given: Values, trials: int = 60) -> list[Settings]:
    """The Settings of each run. `seed`, `learner` and `acq` may be lists."""
    dal.check_command(command, given)
    given = dict(given)
    variants: list[Values] = [{}]
    for name in [name for name in ("seed", "learner", "acq") if name in given]:
        values = given.pop(name)
        values = values if isinstance(values, list | tuple | range | np.ndarray) else [values]
        require(len(values), f"{flag(name)} is empty: give one or more")
        variants = [variant | {name: value} for variant in variants for value in values]
    if command == "search":
        require(trials > 0 and len(variants) == 1, "search needs one seed and at least one trial")
        require(given.get("split") != "test", "search chooses on validation data: leave out --split")
        seed = variants[0].get("seed", 0)
        fixed = variants[0] | dict(split="validation", out=search_folder(given, seed))
        given.pop("out", None)
        variants = [draw_trial(seed, number) | fixed for number in range(trials)]
    return list(dict.fromkeys(configure(command, **layered(variant, given)) for variant in variants))


def choose_backend(runs: list[Settings], study: Study) -> str:
    """The back end of all the runs. `auto` keeps that of any which are stored."""
    s = runs[0]
    if s.backend == "auto":
        s = replace(s, backend=next((config["backend"] for config in stored_configs(runs)), "auto"))
    return dal.settle_backend(study.task, s)


def run_all(command: str, planned: list[Settings]) -> list[Run]:
    """Finish the runs, on one copy of the data. Under torchrun, each rank takes every n-th run."""
    rank, ranks = rank_and_count()
    planned = list(map(dal.settle_device, planned))
    study = study_for(planned)
    backend = from_first_rank(partial(choose_backend, planned, study))  # its timings could differ by rank
    planned = [replace(s, backend=backend) for s in planned]
    mine = {n: open_run(study, planned[n]) for n in range(rank, len(planned), ranks)}
    note_other_code(list(mine.values()))
    if rank == 0:
        say(introduction(planned, study.corpus))
    methods = method_names(planned)
    names = {run.folder: f"{methods[without_seed(planned[n])]} seed {run.seed}" for n, run in mine.items()}
    if command == "search":
        names = {run.folder: f"trial {n}" for n, run in mine.items()}
    first = planned[0]
    length = dal.last_round(study, first) + 1
    cores = torch.get_num_threads() if first.device == "cpu" and ranks == 1 else 1
    with tqdm(total=len(mine) * length, unit="round", leave=False, disable=rank > 0 or None) as bar:
        finish(command, list(mine.values()), study, RoundPrinter(names, length, bar), first.jobs or cores)
    results = from_all_ranks({n: (run.folder, read_rows(run.folder)[:length]) for n, run in mine.items()})
    runs = [Run(s, *results[n]) for n, s in enumerate(planned)]
    if rank == 0:
        say("\n" + (search_summary(runs) if command == "search" else summary(runs)))
        note_never_called(runs)
    return runs


def simulate(**settings: Any) -> list[Run]:
    """Do what the command does, and return the runs, each with its `name`, `seed`, `folder` and `rows`.

    The settings are the flags, with underscores. `acq`, `learner` and `seeds` may be lists. `acq` also takes
    a function of probs[T, N, C], or of those and a context; `learner` a function of labelled texts that
    returns a model.
    """
    if "seeds" in settings:
        settings["seed"] = settings.pop("seeds")
    return run_all("simulate", plan("simulate", settings))
