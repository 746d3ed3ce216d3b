"""Label your own texts, with dal choosing which; then let the model predict the rest.

    python label.py tickets.csv --out tickets --classes billing bug other     in the terminal
    python label.py tickets.csv --out tickets --sheet                         in a spreadsheet
    python label.py predict tickets.csv --out tickets > predicted.csv

Your file is never changed. Answers and the model are kept in the --out folder.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

import filelock

import dal
from dal import UserError
from dal_label.answers import Answers, Job, Log
from dal_label.display import printable
from dal_label.predicting import predict
from dal_label.report import report
from dal_label.sheets import Sheets
from dal_label.terminal import Terminal


def label(args: argparse.Namespace, table: dal.Table) -> None:
    given, folder = table.labels(), args.out
    if (folder / "config.json").exists():
        raise UserError(f"{folder} belongs to a simulation: give --out another folder")
    flags = {name: getattr(args, name) for name in ("query", "acq", "seed", "vectors", "data_dir", "device")}
    chosen = read_settings(args.settings)
    chosen |= {name: value for name, value in flags.items() if value is not None}
    if "steps" in chosen:  # over remembered epochs too
        chosen.setdefault("epochs", 0)
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock").acquire(blocking=False):
        job = Job(given, Log(folder / "answers.jsonl").reopen(), args.classes)
        sheets = Sheets(job, folder, args.sheet_encoding)
        if args.sheet and sheets.untouched:
            print(f"{sheets.untouched} has no answers yet: fill it in and save it as CSV, or delete it.")
            return
        print(f"{len(job.texts):,} distinct texts, {job.count():,} labelled. Preparing…", file=sys.stderr)
        oracle = sheets if args.sheet else Terminal(job)
        known = sheets.asked | job.labels() if args.sheet else job.labels()
        notes = dal.Classifier.load(folder, "cpu").notes if (folder / "model.pt").exists() else {}
        settings = dict(query=100 if args.sheet else 20) | job.log.settings | chosen
        kept = {name: value for name, value in settings.items() if name not in ("query", "device")}
        settings |= dict(init=settings["query"], rounds=len(job.texts))

        def ask(rows: list[int]) -> Answers:
            if kept != job.log.settings:  # only here are they known to be valid
                job.log.add({"settings": kept})
            return oracle(rows)

        for classifier in dal.learn(job.texts, ask, known, **settings):
            line, classifier.notes = report(classifier, notes, job, settings["query"]), notes
            classifier.save(folder)
            print(line, flush=True)
            if oracle.finished:
                break
    if not oracle.finished:
        print("No text is left to ask about.")
    if not (folder / "model.pt").exists():
        print("There is no model yet: it needs labels of two classes.")
    elif not (args.sheet and oracle.finished):
        print(f"The answers and the model are in {folder}. Run this again to go on, or use `predict`.")


def read_settings(path: Path | None) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text("utf-8-sig"))) if path else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a JSON object of settings: mend it") from error


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}: see --help")


def parser(predicting: bool) -> Parser:
    name = "dal-label predict" if predicting else "dal-label"
    about = predict.__doc__ if predicting else __doc__
    flags = Parser(name, None, about, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False)
    flags.add_argument("file", help="CSV, TSV, JSON Lines, or plain text with one text a line")
    flags.add_argument("--out", type=Path, required=True, help="the folder of the answers and the model")
    flags.add_argument("--text-column", default="text")
    flags.add_argument("--label-column", default="label")
    flags.add_argument("--encoding", default="utf-8", help="of the file")
    flags.add_argument("--device", help="auto, cpu, cuda or cuda:N")
    if predicting:
        flags.add_argument("--answers", action="store_true", help="add a column with your own labels")
        return flags
    flags.add_argument("--classes", nargs="+", default=[], help="classes beyond those in the file")
    flags.add_argument("--sheet", action="store_true", help="write the next batch as a CSV sheet, and stop")
    flags.add_argument("--sheet-encoding", default="utf-8", help="of the sheets, as you saved them")
    flags.add_argument("--query", type=int, help="texts in a batch (default: 20, or 100 in a sheet)")
    flags.add_argument("--acq", help="as in dal.py")
    flags.add_argument("--seed", type=int)
    flags.add_argument(
        "--vectors", help="glove (the default; an 862 MB download), a GloVe text file, or none"
    )
    flags.add_argument("--data-dir", help="as in dal.py")
    flags.add_argument("--settings", type=Path, help="a JSON file of dal.py's model and training settings")
    return flags


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    predicting = argv[:1] == ["predict"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may lack some of a text's characters
    try:
        args = parser(predicting).parse_args(argv[predicting:])
        table = dal.Table(args.file, args.text_column, args.label_column, args.encoding)
        (predict if predicting else label)(args, table)
        return 0
    except KeyboardInterrupt:
        print("\ndal-label: stopped; every answer is saved", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except filelock.Timeout:
        problem = f"{args.out} is in use by another process: quit that one first"
    except UserError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error}: check the path, its permissions and the free space"
    print(f"dal-label: {printable(problem)}", file=sys.stderr)
    return 2
