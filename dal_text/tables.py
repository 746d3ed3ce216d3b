"""Tables as text: for a terminal, and as Markdown, CSV or LaTeX.

A table is a list of rows of equal length, and its first row is the header. Cells may hold a user's text,
so each format escapes whatever its reader would take for a command.
"""

import csv
import io
import re
from collections.abc import Container, Sequence

from dal import printable

Rows = Sequence[Sequence[str]]


def aligned(rows: Rows, right: Container[int] = ()) -> list[str]:
    """The table's lines for a terminal. The columns numbered in `right`, from 0, are aligned to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [cell.rjust(widths[n]) if n in right else cell.ljust(widths[n]) for n, cell in enumerate(row)]
        lines.append("  ".join(cells).rstrip())
    return lines


def escape_markdown(text: str) -> str:
    """An underscore inside a word, as in `macro_f1`, means nothing to Markdown, and is left as it is."""
    return re.sub(r"[\\|`*<\[$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def markdown(rows: Rows) -> str:
    header, *body = [[escape_markdown(cell) for cell in row] for row in rows]
    rule = ["---"] * len(header)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def as_text(cell: str) -> str:
    """The cell, after an apostrophe if a spreadsheet would take it for a formula. Numbers stay numbers."""
    is_formula = cell.lstrip("'").lstrip().startswith(("=", "+", "-", "@"))
    is_number = re.fullmatch(r"[+-]?[\d.,]+", cell)
    return "'" + cell if is_formula and not is_number else cell


def comma_separated(rows: Rows) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow(as_text(printable(cell)) for cell in row)
    return text.getvalue()


LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # at the start of a row, `[` and `*` would be read as options of the `\\` before them
        "*": "{*}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "\ufffd": "?",  # what `printable` leaves, and pdfLaTeX has no glyph for
    }
)


def escape_latex(text: str) -> str:
    """A number's sign becomes a minus, which LaTeX would otherwise set as a hyphen."""
    return re.sub(r"(?<![^ (])-(?=\d)", "$-$", printable(text).translate(LATEX_ESCAPES))


def latex(rows: Rows) -> str:
    """A `tabular` that needs no package. Columns with long cells wrap, and share half of the line."""
    header, *body = [" & ".join(map(escape_latex, row)) + r" \\" for row in rows]
    wraps = [max(map(len, column)) > 60 for column in zip(*rows, strict=True)]
    columns = "".join(rf"p{{{0.5 / sum(wraps):.2f}\linewidth}}" if wrap else "l" for wrap in wraps)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])
