"""A person's text, made safe for a terminal or a spreadsheet."""

from __future__ import annotations

import re
import unicodedata

SHOWN = 4000  # characters of a text, in the terminal or a sheet


def printable(text: str) -> str:
    """Without the characters that steer a terminal or reverse the direction of writing."""
    steering = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") or c in steering else c for c in text)


def shortened(text: str) -> str:
    return printable(text[:SHOWN]) + " […]" * (len(text) > SHOWN)


def as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula. Plain numbers stay numbers."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-]?[\d.,]+", cell)
    return "'" + cell if formula else cell
