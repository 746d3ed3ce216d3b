"""What the model is trained with: the folder's remembered settings, a file of them, and the flags."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

import dal
from dal import require
from dal_label.reading.table import class_name
from dal_label.store.answers import Job, Log
from dal_label.ui.display import unknown_class

Settings = dict[str, Any]
FLAGS = ("query", "acq", "seed", "vectors", "data_dir", "device", "encoder", "find")
READING = ("text_column", "label_column", "encoding", "worksheet", "header", "blank")
SIMULATIONS = tuple("dataset init rounds stop split stratify test_sample jobs out learner classes".split())
PASSING = ("query", "device")


def from_file(path: Path | None) -> Settings:
    stored = dal.read_settings(path) if path else {}
    for name in SIMULATIONS:
        require(name not in stored, f"{name!r} in {path} is for dal.py's simulations: take it out")
    return stored


def given(args: argparse.Namespace, stored: Settings) -> Settings:
    """The settings of this command: its flags, over the file's `stored`."""
    settings = {name: value for name, value in stored.items() if name not in READING}
    for name in FLAGS:
        if getattr(args, name) is not None:
            settings[name] = dal.checked(name, getattr(args, name), "--" + name.replace("_", "-"))
    if settings.get("encoder") == "none":
        settings["encoder"] = ""
    for name in ("vectors", "encoder", "data_dir"):  # a later command may train from another directory
        value = settings.get(name, "")
        if value not in ("", "none", "glove") and os.path.exists(value):
            settings[name] = os.path.abspath(value)
    return settings


def lasting(settings: Settings) -> Settings:
    """Those that a folder remembers. They name no code, so that a colleague's folder cannot run any."""
    ignored = SIMULATIONS + READING + PASSING  # format 1 also remembered settings that had no effect
    kept = {name: value for name, value in settings.items() if name not in ignored and value != ""}
    return {name: value for name, value in kept.items() if ".py:" not in str(value)}


def over_remembered(log: Log, settings: Settings) -> Settings:
    """`settings` over the folder's. Bad ones are refused here, before any work."""
    chosen = dal.layered(lasting(log.settings), settings)
    scored = chosen.get("pool_sample", dal.Settings.pool_sample)
    problem = f"a batch of {chosen['query']:,} is more than the {scored:,} texts that a round scores"
    require(chosen["query"] <= scored, f"{problem}: lower --query, or raise pool_sample in --settings")
    dal.configure(**chosen, dataset="own texts")
    return chosen


def wanted_class(name: object, job: Job) -> str:
    """The class of --find. Until two classes are known it may be a new one."""
    classes = job.classes()
    wanted = job.current_name(class_name(name), classes)
    problem = f"--find names the unknown class {unknown_class(wanted, classes)}"
    require(wanted in classes or len(classes) < 2, f"{problem}: mend it, add it with --classes, or --no-find")
    return wanted
