"""The full command line, which `python dal.py` and `dal` run wherever this package is."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import dal
from dal import require
from dal_runs.ranks import joined_ranks
from dal_runs.runner import SEVERAL, plan, run_all
from dal_runs.settings import RunSettings
from dal_text.settings import CHOICES, LISTS

COMMANDS = dal.COMMANDS | dict(search="tune on validation")


def parser() -> dal.Parser:
    flags = dal.new_parser(RunSettings, COMMANDS, CHOICES, [*SEVERAL, *LISTS])
    add = flags.add_argument_group("The search").add_argument
    add("--trials", type=int, metavar="X", help="draws of the search (default: 60)")
    add("--settings", type=Path, metavar="X", help="a JSON file of settings, such as a search's best.json")
    return flags


def command_line(argv: Sequence[str] | None) -> None:
    flags = vars(parser().parse_args(argv))
    command = flags.pop("command")  # argparse would blame it for the value of a mistyped flag
    require(command in COMMANDS, f"the command {command!r} is an invalid choice: give {', '.join(COMMANDS)}")
    if len(flags.get("text_column", ())) > 1 and flags["text_column"][-1] in COMMANDS:  # it came last
        command = flags["text_column"].pop()
    require(command == "search" or "trials" not in flags, "--trials is for the command search: leave it out")
    trials = flags.pop("trials", 60)
    stored = RunSettings.read(flags.pop("settings")) if "settings" in flags else {}
    given = dal.layered(stored, flags)
    planned = plan(command, given, trials)
    asked = {s.acq for s in planned if not s.find}
    if "random" in asked and "cover" not in asked and any(s.shortlists and s.rounds for s in planned):
        dal.note("The scored methods also cover a shortlist, so --acq cover is added to show what that adds.")
        planned = plan(command, given | dict(acq=[*given["acq"], "cover"]))
    with joined_ranks():
        run_all(command, planned)


def main(argv: Sequence[str] | None = None) -> int:
    interrupted = "stopped; the same command resumes after the last finished round"
    return dal.guarded("dal", partial(command_line, argv), interrupted)
