"""Label your own texts, with dal choosing which; then let the model predict the rest.

    python label.py tickets.csv --out tickets --web                           in the browser
    python label.py tickets.csv --out tickets --classes billing bug other     in the terminal
    python label.py tickets.csv --out tickets --sheet                         in a spreadsheet
    python label.py audit tickets.csv --out tickets                           label a random sample
    python label.py report --out tickets                                      counts, accuracy, when to stop
    python label.py rename biling billing --out tickets                       rename or merge classes
    python label.py predict tickets.csv --out tickets --answers > labelled.csv

Your file is never changed. Answers and the model are kept in the --out folder.
Each command has its own --help.
"""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dal
from dal import require
from dal_label.store.settings import READING, WITHOUT_EFFECT, Options
from dal_label.ui.commands import audit, label, predict, rename, report
from dal_text.files.columns import MAX_CLASSES
from dal_text.files.source import as_one
from dal_text.files.spelling import class_name, quoted
from dal_text.settings import CHOICES, LISTS, Settings

COMMANDS = {"audit": audit, "report": report, "rename": rename, "predict": predict}
MODEL_FLAGS = ("query", "acq", "seed", "vectors", "data_dir", "device", "encoder", "find")
SHEET_BATCH = 100


def path(word: str) -> Path:
    return Path(os.path.expanduser(word))


def add_reading(flags: argparse.ArgumentParser) -> None:
    formats = "CSV, JSON, Parquet, a workbook, a text a line, a folder of texts, or exports of papers (RIS)"
    flags.add_argument("file", nargs="*", help=formats)
    add = flags.add_argument_group("reading the file").add_argument
    for name in READING:  # as in dal.py, but a list's flag may be repeated
        several: dict[str, Any] = dict(nargs="+", action="extend") if name in LISTS else {}
        default = "".join(getattr(Settings, name))
        about = Settings.flags()[name].metadata["help"] + (f" (default: {default})" if default else "")
        add(dal.flag(name), choices=CHOICES.get(name), help=about, **several)
    add("--classes", nargs="+", action="extend", metavar="NAME", help="classes beyond those in the file")
    add("--classes-file", type=path, metavar="FILE", help="a text file of classes, one a line")
    add("--sheet-encoding", default="utf-8", metavar="ENCODING", help="of the sheets, as you saved them")


def add_sheets(flags: argparse.ArgumentParser, what: str) -> None:
    flags.add_argument("--sheet", action="store_true", help=f"write {what} as a CSV sheet, and stop")
    flags.add_argument("--workbook", action="store_true", help="the same as .xlsx, with a list of classes")


def add_model(flags: argparse.ArgumentParser) -> None:
    add = flags.add_argument_group("the model (the folder remembers these)").add_argument
    add("--find", metavar="CLASS", help="ask for the likeliest texts of a rare class")
    add("--no-find", dest="find", action="store_const", const="", help="go back to the most uncertain texts")
    encoder = "a sentence encoder, such as all-MiniLM-L6-v2, or none; needs the extra `encoder`"
    add("--encoder", metavar="NAME_OR_FOLDER", help=encoder)
    add("--vectors", help="glove (the default; an 862 MB download), a file of word vectors, or none")
    add("--acq", help="as in dal.py")
    add("--seed", type=int, help="of the random choices (default: 0)")
    add("--data-dir", help="as in dal.py")
    add("--settings", type=path, metavar="FILE", help="a JSON file of dal.py's model and training settings")


def parser(command: str) -> dal.Parser:
    about = COMMANDS[command].__doc__ if command else __doc__
    layout = argparse.HelpFormatter if command else argparse.RawDescriptionHelpFormatter
    flags = dal.Parser(f"dal-label {command}".strip(), description=about, formatter_class=layout)
    add = flags.add_argument
    add("--out", type=path, required=True, metavar="FOLDER", help="the folder of the answers and the model")
    if command == "rename":
        add("names", nargs="+", metavar="NAME", help="the old names, then the new one")
        return flags
    add("--device", help="auto, cpu, cuda or cuda:N")
    add_reading(flags)
    if command in ("predict", "report"):
        add("--encoder", metavar="FOLDER", help="the new place of the model's encoder, if it has moved")
    if command == "predict":
        add("--answers", action="store_true", help="add your own labels, and a column of final labels")
        add("--included", action="store_true", help="only the texts that you gave the class of --find")
        endings = "write .xlsx or .csv for Excel, .jsonl with exact cells for programs, or papers as .ris"
        add("--output", type=path, metavar="FILE", help=endings)
    elif command == "audit":
        add("--size", type=int, help="texts in the whole sample (default: 100)")
        add_sheets(flags, "the sample")
    elif command == "report":
        add("--doubts", type=int, default=20, help="how many doubtful labels to list (default: 20)")
        add_sheets(flags, "the doubtful, disputed and skipped texts")
    else:
        add("--web", action="store_true", help="label in a page of your browser")
        add("--query", type=int, help="texts in a batch (default: 20, or 100 in a sheet)")
        add_sheets(flags, "the next batch")
        suggest = "a sheet's column of the model's guesses (default: with 10 or more classes)"
        add("--suggest", action=argparse.BooleanOptionalAction, help=suggest)
        add_model(flags)
    return flags


def swallowed_files(args: argparse.Namespace, needed: bool) -> list[str]:
    """In `--text-column body tickets.csv`, the flag's list has taken the file's name."""
    lists = [words for words in (args.text_column, args.blank, args.classes) if words and len(words) > 1]
    for words in lists:
        if os.path.isfile(path(words[-1])) or (needed and os.path.isdir(path(words[-1]))):
            files = [words.pop()]
            while len(words) > 1 and path(words[-1]).suffix and os.path.isfile(path(words[-1])):
                files.insert(0, words.pop())
            return files
    return [args.text_column.pop()] if needed and args.text_column in lists else []


def listed_classes(file: Path) -> list[str]:
    fix = "give --classes-file a UTF-8 text file with one class a line"
    require(file.suffix.lower() in ("", ".txt", ".csv", ".tsv"), f"{file} is not plain text: {fix}")
    with dal.read_errors(file, fix), file.open(encoding="utf-8-sig") as text:
        content = text.read(1000 * MAX_CLASSES)
        require(not text.read(1), "it is too long")
        require("\0" not in content, "it is not UTF-8")
    lines = [line.strip() for line in content.split("\n") if line.strip()]
    require(lines, f"{file} is empty: {fix}")
    if file.suffix.lower() in (".csv", ".tsv"):
        require(not set(content) & set(',;\t"'), f"{file} has several columns or quotes: {fix}, as .txt")
    return lines


def declared_classes(args: argparse.Namespace) -> list[str]:
    names: list[str] = args.classes or []
    if len(names) == 1 and Path(names[0]).suffix and os.path.isfile(names[0]):
        raise dal.UserError(f"--classes takes names, and {names[0]} is a file: use --classes-file")
    if args.classes_file:
        names = names + listed_classes(args.classes_file)
    if len(names) == 1 and re.search("[,;]", names[0]):
        fix = "put a space between the names of --classes, and a line break between those of --classes-file"
        raise dal.UserError(f"{quoted(names)} would be the only class named: {fix}; or name another too")
    count = len(set(map(class_name, names)))
    require(count <= MAX_CLASSES, f"{count:,} classes are named, past the limit of {MAX_CLASSES}: use fewer")
    return names


def given_flags(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}


def options_of(args: argparse.Namespace, labelling: bool) -> Options:
    """The flags, over the file that --settings names."""
    classes = declared_classes(args)
    stored = Settings.read(args.settings) if labelling and args.settings else {}
    for name in stored:
        problem = f"{name!r} in {args.settings} is for dal.py's simulations"
        require(name not in WITHOUT_EFFECT, f"{problem}: take it out")
    reading = {name: value for name, value in stored.items() if name in READING}
    model = {name: value for name, value in stored.items() if name not in READING}
    if labelling and args.sheet:
        model.setdefault("query", SHEET_BATCH)
    for name, value in given_flags(args, MODEL_FLAGS).items():
        model[name] = Settings.checked(name, value, "--" + name.replace("_", "-"))  # dal.py's flag is --seeds
    return Options(reading | given_flags(args, READING), classes, model, args.sheet_encoding)


def run(argv: Sequence[str]) -> None:
    command = argv[0] if argv and argv[0] in COMMANDS else ""
    args = parser(command).parse_args(argv[1:] if command else argv)
    options = Options()
    if command != "rename":
        needed = command != "report"
        files = args.file or swallowed_files(args, needed)
        require(files or not needed, "the file of texts is missing: see --help")
        args.file = as_one(list(map(path, files))) if files else None
        args.sheet = getattr(args, "sheet", False) or getattr(args, "workbook", False)
        options = options_of(args, labelling=not command)
    COMMANDS.get(command, label)(args, options)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on `argv` (default: the program's arguments), and return the exit status."""
    words = sys.argv[1:] if argv is None else argv
    return dal.guarded("dal-label", lambda: run(words), "stopped; every answer is saved")
