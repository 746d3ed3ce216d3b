"""Writing papers as RIS, with the decisions as keywords, by which reference managers can filter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import IO

from dal_label.reading.tagged import Fields

PREFIX = "dal_"


def write_ris(file: IO[bytes], papers: Iterable[tuple[Fields, Mapping[str, str]]]) -> None:
    """Each paper comes with its decisions, such as {"label": "include"}, which replace any earlier ones."""
    for fields, decisions in papers:
        keywords = [word for word in fields.get("KW", []) if not word.startswith(PREFIX)]
        keywords += [f"{PREFIX}{name}: {value}" for name, value in decisions.items() if value]
        record = {"TY": ["JOUR"]} | fields | {"KW": keywords, "ER": [""]}
        lines = [
            f"{tag}  - {' '.join(value.split())}\r\n" for tag, values in record.items() for value in values
        ]
        file.write("".join([*lines, "\r\n"]).encode())
