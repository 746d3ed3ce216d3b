"""Says how long a command will take, from a few timed steps of each method's LSTM."""

import math
import timeit
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import torch

import dal
from dal import Study
from dal_runs.data import Studies
from dal_runs.folders import Run
from dal_runs.settings import RunSettings
from dal_text.stability import WATCHED

STEPS, TEXTS, PASSES = 5, 200, 2  # the sizes of a timing
MOST_TIMED = 8  # methods; these stand for the others
TINY = 1e9  # words times units; less work is not worth a timing
TEACHER_SECONDS = 5e-7  # for each word of its pool, in a round
WORTH_SAYING = 180  # seconds


def work_left(run: Run, study: Study) -> torch.Tensor:
    """The training steps, passes over a text, predicted texts and rounds that the run has yet to make."""
    s = run.settings
    last = dal.last_round(study, s)
    networks = s.members if s.posterior == "ensemble" else 1
    steps = passes = predicted = 0.0
    numbers = range(len(run.rows), last + 1)
    for number in numbers:
        labels = min(s.init + number * s.query, len(study.task.pool))
        share = s.later_share if s.keeps_weights(number) else 1
        steps += share * (s.epochs * math.ceil(labels / s.batch) or s.steps)
        predicted += len(dal.tested_rows(study, s, number == last)) + WATCHED
        sample = min(s.pool_sample, len(study.task.pool) - labels + s.query) if number else 0
        if s.draws_passes:
            passes += sample * (min(s.passes, 15) if s.races else s.passes)  # a race costs about 15
        elif s.acq not in ("random", "cover"):
            predicted += sample
    return torch.tensor([networks * steps, passes, networks * predicted, len(numbers)])


def prices(s: RunSettings, study: Study) -> torch.Tensor:
    """The seconds of each unit of `work_left`."""
    task = study.task
    short = replace(s, epochs=0, steps=STEPS, lr=1e-9, posterior=s.posterior.replace("ensemble", "dropout"))
    texts = dal.windows(task.texts[task.pool[:TEXTS]], s.max_words)
    with dal.stream("duration"):
        model = dal.new_model(task.table_VD, short, len(task.classes))
        taught = dal.windows(task.texts[task.pool[: STEPS * s.batch]], s.linear and s.window or s.max_words)
        fit = partial(model.fit, taught, torch.zeros(len(taught), dtype=torch.long))
        calls: Any = fit, partial(model.passes, texts, PASSES), partial(model.predict, texts)
        fitting, passing, predicting = (min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
    words = int(task.texts[task.pool[: dal.POOL_TEXTS]].lengths_N.sum())
    teacher = TEACHER_SECONDS * words if s.linear else 0
    return torch.tensor([fitting / STEPS, passing / PASSES / len(texts), predicting / len(texts), teacher])


def seconds_left(runs: list[Run], study: Study) -> float:
    """For the runs of one method, one after another."""
    s = runs[0].settings
    work = torch.stack([work_left(run, study) for run in runs]).sum(0)
    texts = s.batch * work[0] + work[1] + work[2]
    if texts * study.task.texts.lengths_N.float().mean() * s.units < TINY:
        return 0
    return float(work @ prices(s, study))


def in_words(seconds: float) -> str:
    minutes = seconds / 60
    if minutes < 100:
        return f"{round(minutes) if minutes < 15 else 5 * round(minutes / 5)} minutes"
    return f"{minutes / 60:.0f} hours" if minutes < 48 * 60 else f"{minutes / 60 / 24:.0f} days"


def note_duration(runs: list[Run], studies: Studies, processes: int) -> None:
    """Say about how long the runs will take in this many processes, unless that is short."""
    methods = defaultdict(list)
    for run in runs:
        if run.settings.learner == "lstm" and not run.settings.find:
            methods[replace(run.settings, seed=0)].append(run)
    timed = list(methods.values())[:: math.ceil(len(methods) / MOST_TIMED) or 1]
    processes = min(processes, len(runs))
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // max(1, processes)))
    try:
        seconds = sum(seconds_left(group, studies[group[0].settings]) for group in timed)
    finally:
        torch.set_num_threads(threads)
    if seconds and (seconds := seconds * len(methods) / len(timed) / min(processes, threads)) > WORTH_SAYING:
        unknown = any(run.settings.learner != "lstm" or run.settings.encoder for run in runs)
        beside = ", beside the time of your learner or encoder" if unknown else ""
        dal.note(f"This will take about {in_words(seconds)}{beside}. After Ctrl-C, the same command resumes.")
