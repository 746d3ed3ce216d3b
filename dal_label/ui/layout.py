"""Lays out a text and a menu for the terminal."""

import shutil

import wcwidth

from dal import printable
from dal_label.markup import readable
from dal_label.rows import Origin
from dal_label.ui.keyboard import interactive
from dal_text.files.spelling import tidy
from dal_text.messages import SHOWN, shortened

DETAIL = 200  # characters that are shown of another column's cell


def wrapped(text: str) -> list[str]:
    """A text's own lines, which a terminal breaks further at spaces."""
    lines = [shortened(tidy(line)) for line in text[:SHOWN].splitlines() if line.strip()]
    if len(text) > SHOWN:
        lines[-1] += " […]"
    if not interactive():
        return lines
    width = shutil.get_terminal_size().columns
    return [part for line in lines for part in wcwidth.wrap(line, width, break_on_hyphens=False)]


def shown(origin: Origin) -> list[str]:
    """The row's other columns, the title and the text, with an empty line after each."""
    details = [tidy(f"{name}: {readable(cell)}") for name, cell in origin.details]
    line = " | ".join(shortened(detail, DETAIL) for detail in details)
    blocks = filter(None, [line, *map(readable, [origin.title, *origin.parts])])
    return [line for block in blocks for line in (*wrapped(block), "")]


def laid_out(menu: dict[str, str]) -> str:
    """Lines that break between entries, never within one."""
    width = shutil.get_terminal_size().columns
    lines = [""]
    for key, name in menu.items():
        entry = f"[{key}] {printable(name)}"
        if lines[-1] and len(lines[-1]) + len(entry) > width and interactive():
            lines.append("")
        lines[-1] += entry + "  "
    return "\n".join(map(str.rstrip, lines))
