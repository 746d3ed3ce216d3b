"""The settings of a person's own files and models, beside dal.py's: checked, and laid over a preset."""

import json
import os
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

import dal
from dal import Values, flag, read_errors, require, setting
from dal_text.own_code import SEAMS, with_own_code

OWN_TEXTS = dict(calibrate=True, balance=True, tokeniser="own")
SIMULATION_ONLY = ("stop", "names", "jobs", "label_noise", "test_file", "stratify")  # which dal_runs adds
CHOICES = dal.CHOICES | dict(learner=("lstm",), tokeniser=("thesis", "own"), header=("auto", "yes", "no"))
CHOICES |= {seam: (*CHOICES[seam], "or your own as file.py:name") for seam in SEAMS}


@dataclass(frozen=True)
class FileSettings(dal.Experiment):
    """Reading your own files."""

    dataset: str = setting("demo", "demo (synthetic), imdb, subj, trec, or your labelled file or folder")
    vectors: str = setting("glove", "glove (6B, 100d), a file of word vectors, or none")
    text_column: tuple[str, ...] = setting(("text",), "the columns of the texts, by name or number")
    label_column: str = setting("label", "the column of the classes, by name or number")
    encoding: str = setting("utf-8", "the encoding of a file")
    worksheet: str = setting("", "the sheet of a workbook")
    header: str = setting("auto", "whether a file has a header")
    blank: tuple[str, ...] = setting((), "labels that mean unlabelled, such as NA")
    classes: tuple[str, ...] = setting((), "labels that are classes, though they look blank")


LISTS = [spec.name for spec in fields(FileSettings) if isinstance(spec.default, tuple)]


@dataclass(frozen=True)
class Settings(FileSettings):
    """Models for your own texts."""

    init: int = setting(10, "labels in the random start set; 0 for a cold start")
    learner: str = setting("lstm", "the model")
    encoder: str = setting("", "add a pretrained sentence encoder, by its name or folder")
    find: str = setting("", "ask for the likeliest texts of this class")
    calibrate: bool = setting(False, "calibrate the probabilities (on for your own texts)")
    balance: bool = setting(False, "keep rare classes from being drowned (on for your own texts)")
    tokeniser: str = setting("thesis", "how texts are cut into words (own for your own texts)")

    # No flags: the user's own functions, which `acq` and `learner` name, and a digest of their code.
    own: Mapping[str, Any] = field(default_factory=dict, compare=False)
    code: str = ""
    takes_context: bool = False  # whether the user's acquisition has a second argument

    def plain(self) -> Values:
        """The settings that can be stored as JSON."""
        return {name: value for name, value in vars(self).items() if name != "own"}

    @property
    def scores_each(self) -> bool:
        return super().scores_each and not self.takes_context

    @property
    def has_teacher(self) -> bool:
        return self.linear and self.learner == "lstm" and not self.find

    @property
    def first_trained(self) -> int:
        """The first round that trains a model."""
        return 0 if self.init else 1

    @classmethod
    def flags(cls) -> dict[str, Field[Any]]:
        return {spec.name: spec for spec in fields(cls) if spec.metadata}

    @classmethod
    def checked(cls, name: str, value: Any, called: str = "") -> Any:
        """A setting's value in plain Python, if it is valid. Messages name it as `called`, or by its flag."""
        require(name not in SIMULATION_ONLY or name in cls.flags(), f"{name!r} is for simulations: omit it")
        require(name in cls.flags(), f"no setting is called {name!r:.60}: leave it out, or see --help")
        spec, called = cls.flags()[name], called or flag(name)
        value = value.item() if isinstance(value, np.generic) else value
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if name in LISTS:
            names = value if isinstance(value, list | tuple) else [value]
            require(all(isinstance(n, str | int) for n in names), f"{called} is {value!r:.60}: give names")
            return tuple(map(str, names))
        is_own = name in SEAMS and (callable(value) or isinstance(value, str) and ".py:" in value)
        if is_own or (value is None and spec.default is None):
            return value
        kind = dal.value_type(spec)
        fits = isinstance(value, int | float if kind is float else kind)
        fits &= isinstance(value, bool) == (kind is bool)  # to Python, True is also an int
        require(fits, f"{called} is {value!r:.60}: give {kind.__name__}")
        dal.check_value(spec, value, CHOICES.get(name, ()), called)
        return kind(value)

    @classmethod
    def of(cls, command: str = "simulate", /, **given: Any) -> Self:
        """The settings of one run: those given, checked, on top of their preset."""
        given = {name: cls.checked(name, value) for name, value in given.items()}
        if given.get("dataset", "demo") not in ("demo", *dal.CORPORA):
            given = OWN_TEXTS | given
        if given.get("learner", "lstm") != "lstm":
            given |= dict(race=False)  # a user's model gives all its passes at once
        if given.get("encoder"):
            given = dict(linear=True) | given
        s = cls(**with_own_code(dal.with_preset(command, given)))
        dal.check_combination(s)
        if s.learner != "lstm":
            lstm_only = "is the LSTM's: leave it out with --learner"
            require(s.posterior not in ("ensemble", "bbb"), f"--posterior {s.posterior} {lstm_only}")
            require(s.loop != "head", f"--loop head {lstm_only}")
            require(not s.encoder, "--encoder adds to dal's own model: leave out --learner")
            require(not s.find, "--find has its own model: leave out --learner")
        require(s.linear or not s.encoder, "--encoder adds to the teacher: leave out --no-linear")
        require(not s.find or s.loop == "retrain", f"--find always retrains: leave out --loop {s.loop}")
        return s

    @classmethod
    def for_own_texts(cls, given: Values) -> Self:
        return cls.of(**{"dataset": "own texts"} | given)

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        """The settings in a config.json or a model.pt of any format. It runs none of the user's code."""
        values = {name: stored[name] for name in (*cls.flags(), "code", "takes_context") if name in stored}
        return cls(**values | {name: cls.checked(name, values[name]) for name in values.keys() & LISTS})

    @classmethod
    def read(cls, path: Path) -> Values:
        """The checked settings of a `--settings` file."""
        with read_errors(path, "give --settings a JSON object of settings"):
            stored = json.loads(path.read_text("utf-8-sig"))
            require(isinstance(stored, dict), "it is not an object")
        return {name: cls.checked(name, value, repr(name)) for name, value in stored.items()}
