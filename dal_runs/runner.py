"""Finishes a command's runs, and prints the result."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from tqdm import tqdm

import dal
from dal import Study
from dal_runs import report
from dal_runs.data import studies_for, with_frames_stored
from dal_runs.folders import Run, note_other_code, open_run, read_rows, stored_configs
from dal_runs.planning import plan
from dal_runs.ranks import from_all_ranks, from_first_rank, rank_and_count
from dal_runs.search import search_summary
from dal_runs.settings import RunSettings
from dal_runs.tested import ending_alike
from dal_runs.workers import finish
from dal_text import devices


def choose_backend(runs: list[RunSettings], study: Study) -> str:
    """The back end of all the runs. `auto` keeps that of any which are stored."""
    s = max(runs, key=lambda s: s.units)
    if s.backend == "auto":
        s = replace(s, backend=next((config["backend"] for config in stored_configs(runs)), "auto"))
    return dal.settle_backend(study.task, s)


def require_like_ranks(s: RunSettings) -> None:
    """Runs that are compared must be computed alike, also on ranks with different processors."""
    own = f"{s.device.partition(':')[0]} with back end {s.backend} in {s.precision}"
    kinds = sorted(set(from_all_ranks({rank_and_count()[0]: own}).values()))
    fix = "give one --device, --backend and --precision that all of them have, such as float32"
    dal.require(len(kinds) == 1, f"the ranks differ, as {' and '.join(kinds)}: {fix}")


def run_all(command: str, planned: list[RunSettings]) -> list[Run]:
    """Finish the runs. Under torchrun, each rank takes every n-th run."""
    rank, ranks = rank_and_count()
    planned = list(map(devices.settled, planned))
    require_like_ranks(planned[0])
    studies = studies_for(planned)
    study = studies[planned[0]]
    backend = from_first_rank(partial(choose_backend, planned, study))  # its timings could differ by rank
    studies = {replace(s, backend=backend): studies[s] for s in planned}
    planned = list(studies)
    mine = {n: open_run(studies[s], s) for n, s in enumerate(planned) if n % ranks == rank}
    note_other_code(list(mine.values()))
    if rank == 0:
        report.say(report.introduction(planned, study.corpus))
    methods = report.method_names(planned)
    names = {folder: f"{methods[report.without_seed(s)]} seed {s.seed}" for s, folder, _ in mine.values()}
    if command == "search":
        names = {run.folder: f"trial {n}" for n, run in mine.items()}
    first = planned[0]
    lengths = {folder: dal.last_round(study, s) + 1 for s, folder, _ in mine.values()}
    cores = torch.get_num_threads() if first.device == "cpu" and ranks == 1 else 1
    with tqdm(total=sum(lengths.values()), unit="round", leave=False, disable=rank > 0 or None) as bar:
        printer = report.RoundPrinter(names, lengths, bar)
        finish(command, list(mine.values()), studies, printer, first.jobs or cores)
    own = {n: (folder, read_rows(folder)[: lengths[folder]]) for n, (_, folder, _) in mine.items()}
    results = from_all_ranks(own)
    runs = ending_alike([Run(s, *results[n]) for n, s in enumerate(planned)])
    if rank == 0:
        report.say("\n" + (search_summary(runs) if command == "search" else report.summary(runs)))
        report.note_never_called(runs)
        report.note_no_pseudo_label(runs)
    return runs


def simulate(**settings: Any) -> list[Run]:
    """Do what the command does, and return the runs, each with its `name`, `seed`, `folder` and `rows`.

    The settings are the flags, with underscores. `seeds` and those of the method may be lists. `acq` also
    takes a function of probs[T, N, C], or of those and a context; `learner` a function of labelled texts that
    returns a model. `dataset` and `test_file` also take a pandas frame.
    """
    if "seeds" in settings:
        settings["seed"] = settings.pop("seeds")
    return run_all("simulate", plan("simulate", with_frames_stored(settings)))
