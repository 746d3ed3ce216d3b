"""Turns a command's settings into runs, finishes them, and prints the result."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

import dal
from dal import Study, Values, flag, layered, require
from dal_runs import report
from dal_runs.data import study_for
from dal_runs.folders import Run, note_other_code, open_run, read_rows, stored_configs
from dal_runs.ranks import from_all_ranks, from_first_rank, rank_and_count
from dal_runs.search import draw_trial, search_folder, search_summary
from dal_runs.settings import RunSettings, configure
from dal_runs.workers import finish

SEVERAL = ("seed", "learner", "acq")  # the settings that may be lists


def plan(command: str, given: Values, trials: int = 60) -> list[RunSettings]:
    """The settings of each run."""
    given = dict(given)
    for name in given.keys() & SEVERAL:
        if not isinstance(given[name], list | tuple | range | np.ndarray):
            given[name] = [given[name]]
        require(len(given[name]), f"{flag(name)} is empty: give one or more")
    variants = dal.combinations(command, given, SEVERAL)
    if command == "search":
        require(trials > 0 and len(variants) == 1, "search needs one seed and at least one trial")
        require(given.get("split") != "test", "search chooses on validation data: leave out --split")
        (fixed,) = variants
        seed = fixed.get("seed", 0)
        fixed |= dict(split="validation", out=search_folder(fixed, seed))
        variants = [layered(draw_trial(seed, number), fixed) for number in range(trials)]
    return list(dict.fromkeys(configure(command, **variant) for variant in variants))


def choose_backend(runs: list[RunSettings], study: Study) -> str:
    """The back end of all the runs. `auto` keeps that of any which are stored."""
    s = runs[0]
    if s.backend == "auto":
        s = replace(s, backend=next((config["backend"] for config in stored_configs(runs)), "auto"))
    return dal.settle_backend(study.task, s)


def run_all(command: str, planned: list[RunSettings]) -> list[Run]:
    """Finish the runs, on one copy of the data. Under torchrun, each rank takes every n-th run."""
    rank, ranks = rank_and_count()
    planned = list(map(dal.settle_device, planned))
    study = study_for(planned)
    backend = from_first_rank(partial(choose_backend, planned, study))  # its timings could differ by rank
    planned = [replace(s, backend=backend) for s in planned]
    mine = {n: open_run(study, planned[n]) for n in range(rank, len(planned), ranks)}
    note_other_code(list(mine.values()))
    if rank == 0:
        report.say(report.introduction(planned, study.corpus))
    methods = report.method_names(planned)
    names = {folder: f"{methods[report.without_seed(s)]} seed {s.seed}" for s, folder, _ in mine.values()}
    if command == "search":
        names = {run.folder: f"trial {n}" for n, run in mine.items()}
    first = planned[0]
    length = dal.last_round(study, first) + 1
    cores = torch.get_num_threads() if first.device == "cpu" and ranks == 1 else 1
    with tqdm(total=len(mine) * length, unit="round", leave=False, disable=rank > 0 or None) as bar:
        printer = report.RoundPrinter(names, length, bar)
        finish(command, list(mine.values()), study, printer, first.jobs or cores)
    results = from_all_ranks({n: (run.folder, read_rows(run.folder)[:length]) for n, run in mine.items()})
    runs = [Run(s, *results[n]) for n, s in enumerate(planned)]
    if rank == 0:
        report.say("\n" + (search_summary(runs) if command == "search" else report.summary(runs)))
        report.note_never_called(runs)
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
