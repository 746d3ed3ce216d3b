"""What the model is trained with: the folder's remembered settings, a file of them, and the options."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import dal
from dal import Values, require
from dal_label.store.answers import Log
from dal_label.store.job import Job
from dal_text.files.spelling import class_spelling
from dal_text.messages import unknown_class
from dal_text.settings import Settings

Reading = dict[str, Any]  # Table's arguments
BATCH = 20
READING = ("text_column", "label_column", "encoding", "worksheet", "header", "blank")
WITHOUT_EFFECT = tuple("dataset init rounds split test_sample out learner classes".split())
PER_COMMAND = ("query", "device")


@dataclass(frozen=True)
class Options:
    """What a person says beside the folder and the file. What they leave out is as the folder remembers."""

    reading: Reading = field(default_factory=dict)
    classes: Sequence[str] = ()  # beyond those in the file
    settings: Values = field(default_factory=dict)  # dal.py's, with `query` as the size of a batch
    sheet_encoding: str = "utf-8"

    @property
    def device(self) -> str:
        return str(self.settings.get("device", "auto"))


def to_remember(settings: Values) -> Values:
    """The settings that a folder remembers. They name no code, so a colleague's folder cannot run any."""
    remembered = Settings.flags().keys() - {*WITHOUT_EFFECT, *READING, *PER_COMMAND}
    kept = {name: value for name, value in settings.items() if name in remembered and value != ""}
    return {name: value for name, value in kept.items() if ".py:" not in str(value)}


def over_folder(log: Log, settings: Values) -> Values:
    """`settings` over the folder's, with absolute paths, "" for no encoder, and the size of a batch."""
    given = dict(settings)
    if given.get("encoder") == "none":
        given["encoder"] = ""
    for name in ("vectors", "encoder", "data_dir"):  # a later command may train from another directory
        value = given.get(name, "")
        if value not in ("", "none", "glove") and os.path.exists(value):
            given[name] = os.path.abspath(value)
    chosen = dal.layered(to_remember(log.settings), given)
    chosen.setdefault("query", min(BATCH, chosen.get("pool_sample", BATCH)))
    return chosen


def checked_over_folder(log: Log, settings: Values) -> Values:
    """As `over_folder`, but bad settings are refused, before any work."""
    chosen = over_folder(log, {name: Settings.checked(name, value) for name, value in settings.items()})
    scored = chosen.get("pool_sample", Settings.pool_sample)
    problem = f"a batch of {chosen['query']:,} is more than the {scored:,} texts that a round scores"
    require(chosen["query"] <= scored, f"{problem}: lower --query, or raise pool_sample in --settings")
    Settings.of(**chosen, dataset="own texts")
    return chosen


def wanted_class(name: object, job: Job) -> str:
    """The class of --find. Until two classes are known it may be a new one."""
    classes = job.classes()
    wanted = job.current_name(class_spelling(name), classes)
    problem = f"--find names the unknown class {unknown_class(wanted, classes)}"
    require(wanted in classes or len(classes) < 2, f"{problem}: mend it, add it with --classes, or --no-find")
    return wanted
