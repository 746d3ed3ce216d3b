"""The full command line, which `python dal.py` and `dal` run wherever this package is."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import dal
from dal import require
from dal_runs.fingerprints import SEAMS
from dal_runs.ranks import joined_ranks
from dal_runs.runner import plan, run_all
from dal_runs.settings import FLAGS, LISTS, choices_of, read_settings

COMMANDS = dal.PLAIN_COMMANDS | dict(search="tune on validation")


def parser() -> dal.Parser:
    flags = dal.new_parser("Each --acq, --learner and seed gets a run.", COMMANDS)
    flags.add_argument("--trials", type=int, help="draws of the search (default: 60)")
    flags.add_argument("--settings", type=Path, help="a JSON file of settings, such as a search's best.json")
    for name, spec in FLAGS.items():
        dal.add_flag(flags, spec, choices_of(name), several=name in ("seed", *SEAMS, *LISTS))
    return flags


def command_line(argv: Sequence[str] | None) -> None:
    flags = vars(parser().parse_args(argv))
    command = flags.pop("command")  # argparse would blame it for the value of a mistyped flag
    require(command in COMMANDS, f"the command {command!r} is an invalid choice: give {', '.join(COMMANDS)}")
    if len(flags.get("text_column", ())) > 1 and flags["text_column"][-1] in COMMANDS:  # it came last
        command = flags["text_column"].pop()
    require(command == "search" or "trials" not in flags, "--trials is for the command search: leave it out")
    trials = flags.pop("trials", 60)
    stored = read_settings(flags.pop("settings")) if "settings" in flags else {}
    given = dal.layered(stored, flags)
    planned = plan(command, given, trials)
    asked = {s.acq for s in planned}
    if "random" in asked and "cover" not in asked and any(s.shortlists and s.rounds for s in planned):
        dal.note(
            "The scored methods also cover a shortlist, so --acq cover is added: it shows what that adds."
        )
        planned = plan(command, given | dict(acq=[*given["acq"], "cover"]))
    with joined_ranks():
        run_all(command, planned)


def main(argv: Sequence[str] | None = None) -> int:
    interrupted = "stopped; the same command resumes after the last finished round"
    return dal.guarded("dal", partial(command_line, argv), interrupted)
