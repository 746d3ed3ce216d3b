"""Turns a command's settings into those of its runs: one for each combination of their values."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import dal
from dal import UserError, Values, flag, layered, require
from dal_runs.search import draw_trial, search_folder
from dal_runs.settings import OF_THE_METHOD, RunSettings, configure, departures, without_effect
from dal_text.own_code import with_own_code

SEVERAL = ("seed", "preset", "learner", *OF_THE_METHOD)  # the settings that may be lists
THESIS_METHODS: list[Values] = [  # §5.3 and App. B.2
    dict(acq="random"),
    dict(acq="entropy", posterior="softmax"),
    dict(acq="variation-ratio"),
    dict(acq="entropy"),
    dict(acq="bald"),
    dict(acq="bald", loop="ceal"),
    dict(acq="bald", loop="continuous"),
]


def as_list(name: str, values: object) -> list[object]:
    """A setting's values. A bad one is refused here, so that it cannot pass for a bad combination."""
    listed = list(values) if isinstance(values, list | tuple | range | np.ndarray) else [values]
    require(listed, f"{flag(name)} is empty: give one or more")
    for value in listed:
        with_own_code({name: RunSettings.checked(name, value)})
    return listed


def combinations(command: str, given: Values) -> list[Values]:
    """The given settings of each run. Those named in SEVERAL are lists, and each value gets its runs."""
    for name in ("acq", "init", "rounds", "loop", "stop") if command != "simulate" else ():
        require(name not in given, f"{command} uses all labels at once: leave out {flag(name)}")
    names = [name for name in SEVERAL if name in given]
    chosen = itertools.product(*(given[name] for name in names))
    return [given | dict(zip(names, values, strict=True)) for values in chosen]


def sensible(command: str, variants: list[Values], varied: tuple[str, ...]) -> list[RunSettings]:
    """The variants whose settings go together. An acquisition that has none is refused."""
    runs, left_out = [], []
    for variant in variants:
        try:
            runs.append((variant.get("acq"), replace(configure(command, **variant), varied=varied)))
        except UserError as error:
            left_out.append((variant, error))
    for variant, problem in left_out:
        require(variant.get("acq") in [acq for acq, _ in runs], str(problem))
    for reason, count in Counter(str(problem) for _, problem in left_out).items():
        dal.note_once(f"Left out {count} run(s), as {reason}.")
    return [s for _, s in runs]


def without_repeats(runs: list[RunSettings]) -> list[RunSettings]:
    """Keep one of the runs that differ only in settings without effect: the first that is no softmax."""
    distinct: dict[object, RunSettings] = {}
    for s in runs:
        idle = without_effect(s)
        key = s.vectors, frozenset(pair for pair in departures(s).items() if pair[0] not in idle)
        if key not in distinct or distinct[key].posterior == "softmax" != s.posterior:
            distinct[key] = s
    return list(distinct.values())


def plan(
    command: str, given: Values, trials: int = 60, methods: Sequence[Values] = ({},)
) -> list[RunSettings]:
    """The settings of each run. Every combination of the given ones is run with each of `methods`."""
    given = given | {name: as_list(name, given[name]) for name in SEVERAL if name in given}
    varied = tuple(name for name in SEVERAL if name != "seed" and len(given.get(name, ())) > 1)
    variants = [one | method for one in combinations(command, given) for method in methods]
    if command == "search":
        require(trials > 0 and len(variants) == 1, "search needs one seed and value, and at least one trial")
        require(given.get("split") != "test", "search chooses on validation data: leave out --split")
        (fixed,) = variants
        seed = fixed.get("seed", 0)
        fixed |= dict(split="validation", out=search_folder(fixed, seed))
        runs = [configure(command, **layered(draw_trial(seed, n), fixed)) for n in range(trials)]
        return without_repeats(runs)
    if command == "simulate" and "query" in varied and "rounds" not in given:
        for variant in variants:  # so that every Q ends at the preset's number of labels
            usual = configure(**{name: variant[name] for name in variant.keys() & {"dataset", "preset"}})
            variant["rounds"] = math.ceil(usual.rounds * usual.query / variant["query"])
    return without_repeats(sensible(command, variants, varied))
