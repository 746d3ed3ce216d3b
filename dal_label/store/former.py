"""The door for what lies beside a log of formats 1 to 3: its model's notes, and its folder's files."""

import os
from contextlib import suppress
from typing import Any

from dal_label.store.answers import Log
from dal_text import stability
from dal_text.files.source import Files, MissingColumn
from dal_text.files.table import Table
from dal_text.messages import remark

Notes = dict[str, Any]  # a model's


# ---- A model's notes


def with_changes(notes: Notes) -> Notes:
    """Notes without a list of each round's changed predictions still tell the last round's."""
    changed, _ = stability.settling(notes.get("predictions", []))
    return notes if changed is None else {"changes": [(notes.get("labels", 0), changed)]} | notes


def todays_notes(notes: Notes, log: Log) -> Notes:
    """A model that has read no names stays current until more classes are declared."""
    missing: Notes = dict(lesson=None, renames=0, declared=log.declared[: log.door.declared])
    if not ("lesson" in notes or log.door.has_outrun_model or log.source):
        missing["lesson"] = log.fingerprint(log.settings)
    return missing | with_changes(notes)


# ---- The folder and its files


def make_private(log: Log) -> None:
    """Logs of formats 1 and 2 were begun with the usual permissions. The person's other files keep theirs."""
    if not log.version or log.format > 2:
        return
    folder = log.path.parent
    names = {log.path.name, "texts.json.gz", "merged-records.csv", "lock", "model.pt", *log.sheets}
    paths = list(folder.iterdir())
    own = [path for path in paths if path.name in names or path.match("vectors-*.pt")]
    own += [folder] if own == paths else []
    exposed = [path for path in own if not path.is_symlink() and path.stat().st_mode & 0o077]
    if os.name != "posix" or log.path not in exposed or log.path.stat().st_uid != os.getuid():
        return
    for path in exposed:
        with suppress(PermissionError):  # a colleague's sheet
            path.chmod(path.stat().st_mode & 0o700)
    remark(f"The answers, texts and model in {folder} are now private: to share them, use chmod.")


def todays_reading(files: Files, reading: dict[str, Any], log: Log) -> dict[str, Any]:
    """Where format 2 notes no counts, it may name a text column for a file that has no columns."""
    if "text_column" in reading and "counts" not in log.source:
        try:
            Table(files, **reading)
        except MissingColumn:
            return {name: value for name, value in reading.items() if name != "text_column"}
    return reading


def must_read_again(log: Log) -> bool:
    """In formats 1 and 2, a screening's copy of its texts has merged papers that are not one."""
    return bool(log.settings.get("find")) and log.format < 3
