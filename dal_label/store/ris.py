"""Writing papers as RIS, with the decisions as keywords, by which reference managers can filter."""

import re
from collections.abc import Iterable, Mapping
from typing import IO

from dal_text.files.paper import Paper
from dal_text.files.tagged import Fields

PREFIX = "dal_"
SINGLE = ("TI", "T1", "AB", "N2")  # other programs keep only one line of each


def standard(given: Fields) -> Fields:
    """With its DOI under DO, its last page under EP, and any tag that RIS cannot hold as a note."""
    fields = {"TY": ["JOUR"]} | {tag: values for tag, values in given.items() if len(tag) == 2}
    notes = [f"{tag}: {value}" for tag, values in given.items() if len(tag) > 2 for value in values]
    fields["N1"] = fields.get("N1", []) + notes
    fields |= {tag: [" ".join(dict.fromkeys(fields[tag]))] for tag in SINGLE if tag in fields}
    if doi := Paper("", given, []).cell("doi"):
        fields.setdefault("DO", [doi])
    pages = re.fullmatch(r"([A-Za-z]?)(\d+) ?[-–]+ ?\1?(\d+)", " ".join(fields.get("SP", [])))
    if pages and "EP" not in fields:  # PubMed writes 101-12 for 101 to 112
        letter, first, last = pages.groups()
        fields |= {"SP": [letter + first], "EP": [letter + first[: -len(last)] + last]}
    return fields


def write_ris(file: IO[bytes], papers: Iterable[tuple[Fields, Mapping[str, str]]]) -> None:
    """Each paper comes with its decisions, such as {"label": "include"}, which replace any earlier ones."""
    for fields, decisions in papers:
        keywords = [word for word in fields.get("KW", []) if not word.startswith(PREFIX)]
        keywords += [f"{PREFIX}{name}: {value}" for name, value in decisions.items() if value]
        record = standard(fields) | {"KW": keywords, "ER": [""]}
        lines = [f"{tag}  - {' '.join(value.split())}\r\n" for tag in record for value in record[tag]]
        file.write("".join([*lines, "\r\n"]).encode())
