"""The ids that the person's own file has for its rows, which sheets show beside dal's."""

from contextlib import suppress

from dal import UserError
from dal_label.store import folder
from dal_label.store.answers import Log
from dal_text.files.columns import ID_NAME
from dal_text.files.contents import Record
from dal_text.files.spelling import class_name, tidy
from dal_text.files.table import Table
from dal_text.messages import shortened

LONGEST = 200  # characters in a cell


def ids_in(table: Table, keys: list[str]) -> list[str]:
    """Of the columns named like an id, the most varied counts, if it tells most of the texts apart."""
    values: dict[int, set[str]] = {}
    for at, name in enumerate(table.columns):
        named = ID_NAME.fullmatch(name.strip()) or class_name(name) == "doi"
        if named and at not in (*table.text_ats, table.label_at):
            values[at] = set()
    if not values:
        return []
    copies: dict[str, list[Record]] = {key: [] for key in keys}
    distinct = set()
    for record in table:
        key = table.key(record)
        distinct.add(hash(key))
        if key in copies:
            copies[key].append(record)
        for at, seen in values.items():
            seen.add(record.cells[at].strip())
    best = max(values, key=lambda at: len(values[at] - {""}))
    if 2 * len(values[best] - {""}) <= len(distinct):
        return []
    cells = []
    for key in keys:
        ids = dict.fromkeys(tidy(record.cells[best]) for record in copies[key])
        cells.append(shortened(", ".join(filter(None, ids)), LONGEST))
    return cells


def file_ids(log: Log, keys: list[str]) -> list[str]:
    """A cell for each text, with the ids of all its copies. No cells if the file has no ids, or is gone."""
    if files := folder.source_of(log):
        with suppress(UserError):  # opening the folder has said why the file cannot be read
            return ids_in(folder.open_table(files, folder.reading_of(files, {}, log), log, []), keys)
    return []
