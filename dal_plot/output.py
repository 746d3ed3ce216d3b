"""Prints tables, and writes tables and figures into --out."""

import argparse
import re
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from dal_text import disk
from dal_text.tables import comma_separated, escape_latex, escape_markdown, latex, markdown


class Captioned(NamedTuple):
    name: str  # of its file, without the suffix
    heading: str
    rows: list[list[str]]  # the header first
    caption: str


def as_markdown(table: Captioned) -> str:
    heading, caption = map(escape_markdown, (table.heading, table.caption))
    return f"### {heading}\n\n{markdown(table.rows)}\n{caption}\n"


def as_csv(table: Captioned) -> str:
    return "\ufeff" + comma_separated(table.rows)  # the mark tells Excel that it is UTF-8


def as_latex(table: Captioned) -> str:
    caption = escape_latex(f"{table.heading}. {table.caption}")
    return f"\\begin{{table}}\n\\centering\n\\caption{{{caption}}}\n{latex(table.rows)}\\end{{table}}\n"


TABLE_FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_latex}


def output_path(folder: Path, name: str, suffix: str) -> Path:
    """Characters that a file's name may not hold on some system become underscores."""
    name = re.sub(r'[<>:"/\\|?*\ufffd]', "_", name)
    return folder / f"{name}.{suffix}"


def show_table(table: Captioned, args: argparse.Namespace) -> None:
    """Print the table, and write it in each format that --tables names."""
    print(as_markdown(table))
    for suffix in args.tables:
        disk.write(output_path(args.out, table.name, suffix), TABLE_FORMATS[suffix](table))


def save(figure: Figure, name: str, args: argparse.Namespace) -> None:
    for suffix in ["png", "pdf"] if args.pdf else ["png"]:
        with disk.replacing(output_path(args.out, name, suffix)) as file:
            figure.savefig(file, format=suffix, dpi=150)
