"""The full command line, which `python dal.py` and `dal` run wherever this package is."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import dal
from dal import require
from dal_runs.planning import SEVERAL, THESIS_METHODS, plan
from dal_runs.ranks import joined_ranks
from dal_runs.runner import run_all
from dal_runs.settings import RunSettings
from dal_text.settings import CHOICES, LISTS

COMMANDS = dict(
    simulate="active learning (the default)",
    train="all labels",
    reproduce="the thesis's seven methods",
    search="tune on validation",
)
ABOUT = """Choose the texts that are worth labelling. Each --acq and seed gets a run.

  python dal.py --acq random bald                            a small synthetic demo; no download
  python dal.py --dataset imdb --acq bald                    our tuned preset, `fast`
  python dal.py --dataset imdb --acq bald --preset thesis    the thesis's protocol"""
COMMON = "dataset acq preset seed init rounds query passes loop posterior device out".split()


def parser() -> dal.Parser:
    """A flag for each setting: the COMMON ones first, then a group for each class that adds some."""
    usage = "%(prog)s [command] [flags]"
    flags = dal.Parser("dal", usage=usage, description=ABOUT, argument_default=argparse.SUPPRESS)
    listed = "; ".join(map(": ".join, COMMANDS.items()))
    flags.add_argument("command", nargs="?", default="simulate", help=listed)
    groups = {"The flags that most runs need": COMMON}
    for layer in reversed(RunSettings.__mro__[:-1]):
        groups[str(layer.__doc__).partition(".")[0]] = list(layer.__annotations__)
    specs = RunSettings.flags()
    for heading, names in groups.items():
        group = flags.add_argument_group(heading)
        for spec in [specs.pop(name) for name in names if name in specs]:
            dal.add_flag(group, spec, spec.name in (*SEVERAL, *LISTS), CHOICES.get(spec.name, ()))
    add = flags.add_argument_group("The search").add_argument
    add("--trials", type=int, metavar="X", help="draws of the search (default: 60)")
    add("--settings", type=Path, metavar="X", help="a JSON file of settings, such as a search's best.json")
    return flags


def parsed(argv: list[str]) -> dal.Values:
    """The command and the flags. A switch that is given with and without `no-` has both values."""
    last_flag = ""
    for at, word in enumerate(argv):  # a flag would take a command after its values for one more
        if word in COMMANDS and last_flag not in ("--blank", "--classes") and argv[at - 1] != last_flag:
            argv = [word, *argv[:at], *argv[at + 1 :]]
            break
        last_flag = word if word.startswith("--") else last_flag
    both = [name for name in SEVERAL if {dal.flag(name), dal.flag(f"no_{name}")} <= {*argv}]
    return vars(parser().parse_args(argv)) | {name: [True, False] for name in both}


def with_cover(command: str, given: dal.Values, trials: int) -> list[RunSettings]:
    """The runs, with those of `cover` if a gain over random would otherwise be credited to a score alone."""
    planned = plan(command, given, trials)
    asked = {s.acq for s in planned if not s.find}
    if "random" in asked and "cover" not in asked and any(s.shortlists and s.rounds for s in planned):
        dal.note("The scored methods also cover a shortlist, so --acq cover is added to show what that adds.")
        return plan(command, given | dict(acq=[*given["acq"], "cover"]))
    return planned


def command_line(argv: Sequence[str] | None) -> None:
    flags = parsed(list(sys.argv[1:] if argv is None else argv))
    command = flags.pop("command")  # argparse would blame it for the value of a mistyped flag
    fix = f"give {', '.join(COMMANDS)}, or only one value for the flag before it"
    require(command in COMMANDS, f"the command {command!r} is an invalid choice: {fix}")
    require(command == "search" or "trials" not in flags, "--trials is for the command search: leave it out")
    trials = flags.pop("trials", 60)
    stored = RunSettings.read(flags.pop("settings")) if "settings" in flags else {}
    given = dal.layered(stored, flags)
    if command == "reproduce":
        for name in ("acq", "loop", "posterior"):
            require(name not in given, f"reproduce has its own methods: leave out {dal.flag(name)}")
        command = "simulate"
        planned = plan(command, dict(preset="thesis") | given, methods=THESIS_METHODS)
    else:
        planned = with_cover(command, given, trials)
    with joined_ranks():
        run_all(command, planned)


def main(argv: Sequence[str] | None = None) -> int:
    interrupted = "stopped; the same command resumes after the last finished round"
    return dal.guarded("dal", partial(command_line, argv), interrupted)
