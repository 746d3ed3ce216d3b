"""All settings of a run: those of dal.py and those that only the packages act on. Checks and layers them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

import dal
from dal import Values, flag, reading, require, setting
from dal_runs.fingerprints import SEAMS, with_own_code


@dataclass(frozen=True)
class Settings(dal.Experiment):
    init: int = setting(10, "labels in the random start set; 0 for a cold start")
    dataset: str = setting("demo", "demo (synthetic), imdb, subj, trec, or a file of labelled texts")
    vectors: str = setting("glove", "glove (6B, 100d), a file of word vectors, or none")
    learner: str = setting("lstm", "the model")
    stop: bool = setting(False, "end early once the predictions have settled")
    jobs: int = setting(0, "runs at a time; 0 for one to a core, or one on a GPU")
    label_noise: float = setting(0.0, "how often the oracle gives a wrong class", below=1)
    test_file: str = setting("", "the test set of a --dataset that is a file; else a tenth of that is tested")

    # The package dal_label acts on these.
    encoder: str = setting("", "add a pretrained sentence encoder, by its name or folder")
    find: str = setting("", "ask for the likeliest texts of this class")
    calibrate: bool = setting(False, "calibrate the probabilities (on for your own texts)")
    balance: bool = setting(False, "keep rare classes from being drowned (on for your own texts)")
    stratify: bool = setting(False, "split a file by class (on for your own texts)")
    tokeniser: str = setting("thesis", "how texts are cut into words (own for your own texts)")
    text_column: tuple[str, ...] = setting(("text",), "the columns of the texts, by name or number")
    label_column: str = setting("label", "the column of the classes, by name or number")
    encoding: str = setting("utf-8", "the encoding of a file")
    worksheet: str = setting("", "the sheet of a workbook")
    header: str = setting("auto", "whether a file has a header")
    blank: tuple[str, ...] = setting((), "labels that mean unlabelled, such as NA")
    classes: tuple[str, ...] = setting((), "labels that are classes, though they look blank")

    # No flags: the user's own functions, which `acq` and `learner` name, and a digest of their code.
    own: Mapping[str, Any] = field(default_factory=dict, compare=False)
    code: str = ""
    takes_context: bool = False  # whether the user's acquisition has a second argument

    def plain(self) -> Values:
        """The settings that can be stored as JSON."""
        return {name: value for name, value in vars(self).items() if name != "own"}

    @property
    def has_linear_path(self) -> bool:
        return self.linear and self.learner == "lstm" and not self.find

    @property
    def ranks(self) -> bool:
        return super().ranks and not self.takes_context

    @property
    def first_trained(self) -> int:
        """The first round that trains a model."""
        return 0 if self.init else 1

    @property
    def warms_up(self) -> bool:
        """Whether a simulation has a round that the warm-up changes."""
        return self.shortlists and self.init < self.warm_up

    @property
    def adapted(self) -> bool:
        """Whether dal_label has a part in the model or the selection."""
        return bool(self.encoder or self.find or self.calibrate or self.balance)


FLAGS = {spec.name: spec for spec in fields(Settings) if spec.metadata}
LISTS = [name for name, spec in FLAGS.items() if isinstance(spec.default, tuple)]
# These change no result, or only through the data, which has a digest of its own.
NEUTRAL = {"rounds", "jobs", "blocks", "out", "data_dir", "dataset", "test_file", "vectors", "stratify"}
NEUTRAL |= {"text_column", "label_column", "encoding", "worksheet", "header", "blank", "classes"}
OWN_TEXTS = dict(calibrate=True, balance=True, stratify=True, tokeniser="own")
CHOICES: dict[str, Iterable[str]] = dal.CHOICES | dict(
    learner=("lstm",), tokeniser=("thesis", "own"), header=("auto", "yes", "no")
)


def choices_of(name: str) -> list[str]:
    """What a setting may be, as help and messages list it. Empty if any value of its type will do."""
    choices = list(CHOICES.get(name, ()))
    return [*choices, "or your own as file.py:name"] if name in SEAMS else choices


def checked(name: str, value: Any, called: str = "") -> Any:
    """A setting's value in plain Python, if it is valid. Messages speak of it as `called`, or by its flag."""
    require(name in FLAGS, f"no setting is called {name!r:.60}: see --help")
    called = called or flag(name)
    value = value.item() if isinstance(value, np.generic) else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if name in LISTS:
        values = value if isinstance(value, list | tuple) else [value]
        require(all(isinstance(one, str | int) for one in values), f"{called} is {value!r:.60}: give names")
        return tuple(map(str, values))
    if name in SEAMS and (callable(value) or isinstance(value, str) and ".py:" in value):
        return value
    spec = FLAGS[name]
    if value is None and spec.default is None:
        return None
    kind = dal.value_type(spec)
    fits = isinstance(value, int | float if kind is float else kind)
    fits &= isinstance(value, bool) == (kind is bool)  # to Python, True is also an int
    require(fits, f"{called} is {value!r:.60}: give {spec.type}")
    dal.check_value(spec, value, choices_of(name), called)
    return float(value) if kind is float else value


def configure(command: str = "simulate", /, **given: Any) -> Settings:
    """The Settings of one run: those given, checked, on top of their preset."""
    given = {name: checked(name, value) for name, value in given.items()}
    if given.get("dataset", "demo") not in ("demo", *dal.CORPORA):
        given = OWN_TEXTS | given
    else:
        require(not given.get("test_file"), "--test-file goes with a training file: give --dataset that file")
    if given.get("learner", "lstm") != "lstm":
        given |= dict(race=False)  # a user's model gives all its passes at once
    return checked_together(Settings(**with_own_code(dal.with_preset(command, given))))


def checked_together(s: Settings) -> Settings:
    """The settings, unless they make no sense together."""
    dal.check_combination(s)
    if s.learner != "lstm":
        lstm_only = "is the LSTM's: leave it out with --learner"
        require(s.posterior not in ("ensemble", "bbb"), f"--posterior {s.posterior} {lstm_only}")
        require(s.loop != "head", f"--loop head {lstm_only}")
    return s


def stored_settings(stored: Mapping[str, Any]) -> Settings:
    """The Settings in a config.json or a model.pt of any format. It runs none of the user's code."""
    values = {name: stored[name] for name in (*FLAGS, "code", "takes_context") if name in stored}
    return Settings(**values | {name: checked(name, values[name]) for name in values.keys() & LISTS})


def read_settings(path: Path) -> Values:
    """The checked settings of a `--settings` file."""
    with reading(path, "give --settings a JSON object of settings"):
        stored = json.loads(path.read_text("utf-8-sig"))
        require(isinstance(stored, dict), "it is not an object")
        return {name: checked(name, value, repr(name)) for name, value in stored.items()}
