"""Keeps a folder's model, and the texts that it chooses, in step with the answers."""

import itertools
import shutil
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dal
from dal_label.store import former
from dal_label.store.answers import Log
from dal_label.store.job import Job
from dal_label.store.settings import over_folder, to_remember
from dal_text import stability
from dal_text.classifier import Classifier
from dal_text.files.spelling import counted
from dal_text.messages import SHOWN, working
from dal_text.model.encoder import OtherEncoder
from dal_text.model.find import only_finds
from dal_text.rounds import Rounds, learns_from_names
from dal_text.settings import Settings
from dal_text.stability import WATCHED


class Settling(NamedTuple):
    """How the predictions on a fixed sample moved in the last round that counted."""

    sample: int  # its number of texts
    changed: float  # the share of them
    settled: bool
    steady: int  # the last rounds in a row with `STEADY_KAPPA` or more; `STEADY_ROUNDS` settle it


class Trained(NamedTuple):
    labels: int
    settling: Settling | None  # None if this round is the first or does not count, and under --find


def stored_model(folder: Path, device: str, encoder: str | None = None) -> Classifier | None:
    """None too if its encoder has changed or gone, as the model can be trained again."""
    if (folder / "model.pt").exists():
        with suppress(OtherEncoder):
            return Classifier.load(folder, device, encoder)
    return None


def names_to_learn(declared: Iterable[str], s: Settings) -> list[str]:
    """The declared classes, if the model reads them. The order of declaring changes nothing."""
    names = sorted(set(declared))
    return names if learns_from_names(s, names) else []


def is_current(model: Classifier, log: Log, named: Iterable[str]) -> bool:
    """Whether the model has learnt from just the log's answers and names, and any classes `named` beside."""
    notes = former.todays_notes(model.notes, log)
    if notes["lesson"] != log.fingerprint(log.settings):
        return False
    declared = {*log.declared, *named}
    if declared == set(notes["declared"]):
        return True
    s = Settings.for_own_texts(over_folder(log, {}))
    return names_to_learn(declared, s) == names_to_learn(notes["declared"], s)


class Trainer:
    """The slow work of a session. It holds `answers_lock` only to look at the answers, never while it works.

    Its caller holds `lock`, as does any other work on the model: torch has one random generator for all
    threads. `model`, `notes` and `chosen` are replaced and never changed, so any thread may read them.
    """

    def __init__(self, job: Job, settings: dal.Values, answers_lock: threading.RLock) -> None:
        self.job = job
        self.settings = settings
        self.answers_lock = answers_lock
        self.lock = threading.RLock()
        self.model: Classifier | None = None
        self.notes: dict[str, Any] = {}  # the latest model's, also while that is out of date
        self.chosen: dict[str, list[str]] = {}  # the keys to ask next, each with its classes by probability
        self._renames = 0  # how many the log held when `model` was trained or found current
        self._rounds: Rounds | None = None
        self._loaded = False
        self._had_model = False  # whether one was loaded or trained

    def load(self, stored: Classifier | None) -> None:
        """Start from the folder's model. One that is out of date leaves only its notes."""
        self._loaded = True
        self._had_model = stored is not None
        with self.answers_lock:
            self.notes = former.todays_notes(stored.notes, self.job.log) if stored else {}
            if stored and self._notes_are_current():
                self.model = stored
                self._renames = len(self.job.log.renames)

    def is_current(self) -> bool:
        if not self._loaded:
            self.load(stored_model(self.job.log.path.parent, self.settings.get("device", "auto")))
        with self.answers_lock:
            return self.model is not None and self._notes_are_current()

    def _notes_are_current(self) -> bool:
        return self._has_same_answers() and self._has_same_names()

    def _has_same_answers(self) -> bool:
        return bool(self.notes["lesson"] == self.job.log.fingerprint(to_remember(self.settings)))

    def _has_same_names(self) -> bool:
        return names_to_learn(self.notes["declared"], self._resolved) == self.names()

    @cached_property
    def _resolved(self) -> Settings:
        return Settings.for_own_texts(self.settings)

    def names(self) -> list[str]:
        """The classes whose names a model learns from."""
        with self.answers_lock:
            return names_to_learn(self.job.log.declared, self._resolved)

    def can_train(self, from_names: bool = True) -> bool:
        """Whether two classes have labels or, with `from_names`, the names can stand in for them."""
        with self.answers_lock:
            return bool(from_names and self.names()) or self.job.teaches_two_classes()

    def why_outdated(self) -> str:
        if self._had_model:
            with self.answers_lock:
                changed = "classes' names" if self._has_same_answers() else "answers"
            return f"The {changed} have changed."
        if (self.job.log.path.parent / "model.pt").exists():  # and `stored_model` could not use it
            return "The model's encoder has changed or moved."
        return "The folder has no model yet."

    def _prepared(self) -> Rounds:
        names = self.names()
        if self._rounds is None or (self._rounds.settings, self._rounds.names) != (self.settings, names):
            with working(f"Preparing {counted(len(self.job.texts), 'distinct text')}"):
                self._rounds = Rounds(list(self.job.texts.values()), self.settings, names)
        return self._rounds

    def _remember_settings(self) -> None:
        """Call this only once the settings are known to work."""
        with self.answers_lock:
            if to_remember(self.settings) != self.job.log.settings:
                self.job.log.add({"settings": to_remember(self.settings)})

    def update(self, from_names: bool = True) -> Trained | None:
        """Train and save a model, unless the last one is current or `can_train` says no."""
        if not self.is_current():
            return self._train(from_names)
        self._remember_settings()
        return None

    def _train(self, from_names: bool = True) -> Trained | None:
        job = self.job
        rounds = self._prepared()
        with self.answers_lock:
            was_renamed = rounds.names != self.names()  # during the preparation
            possible, wanted = self.can_train(), self.can_train(from_names)
            labels, count = job.labels(), len(job.taught())
            counts = job.teaches_two_classes() and self._round_counts(count)
            fingerprint = job.log.fingerprint(to_remember(rounds.settings))
            renames = len(job.log.renames)
            notes = self._renamed_notes()
            notes.update(lesson=fingerprint, renames=renames, declared=sorted(set(job.log.declared)))
        if was_renamed:
            return self._train(from_names)
        if not possible:
            self.model, self.chosen = None, {}
        if not wanted:
            self._remember_settings()
            return None
        with working(f"Training on {counted(count, 'label')}" if count else "Training on the classes' names"):
            model = rounds.train(labels)
            self._remember_settings()
            notes.setdefault("sample", [job.texts[key][:SHOWN] for key in job.keys[:WATCHED]])
            if counts:
                predictions = [*notes.get("predictions", [])[-3:], self._predict_sample(model, notes)]
                notes.update(labels=count, predictions=predictions)
                changed, _ = stability.settling(predictions)
                if changed is not None:
                    notes["changes"] = [*notes.get("changes", []), (count, changed)]
            model.notes = notes
            self._save(model)
        with self.answers_lock:
            self.chosen = {key: self.renamed(names, renames) for key, names in self.chosen.items()}
            self.model, self.notes, self._renames = model, notes, renames
            self._had_model = True
        return Trained(count, self.settling() if counts else None)

    def _save(self, model: Classifier) -> None:
        log = self.job.log
        if log.file and not log.lost():  # or saving would make the folder again
            model.save(log.path.parent)
            for path in [log.path.with_name("model.pt"), *log.path.parent.glob("vectors-*.pt")]:
                with suppress(PermissionError):  # a colleague's
                    shutil.copymode(log.path, path)

    def _renamed_notes(self) -> dict[str, Any]:
        """A copy of the notes, whose earlier predictions have today's names of classes."""
        notes = dict(self.notes)
        if "predictions" in notes:
            since = notes["renames"]
            rename = self.job.log.renamed_since
            notes["predictions"] = [[rename(name, since) for name in row] for row in notes["predictions"]]
        return notes

    def _round_counts(self, labels: int) -> bool:
        """Few new labels move few predictions. Under --find, settled ones are no reason to stop looking."""
        if self.settings.get("find"):
            return False
        return "labels" not in self.notes or abs(labels - self.notes["labels"]) >= self.settings["query"] / 2

    def _predict_sample(self, model: Classifier, notes: dict[str, Any]) -> list[str]:
        texts = itertools.islice(self.job.texts.values(), WATCHED)
        whole = {text[:SHOWN]: text for text in texts}  # an encoder has these cached
        sample = [whole.get(start, start) for start in notes["sample"]]
        return [model.classes[c] for c in model.predict(sample).argmax(-1)]

    def settling(self) -> Settling | None:
        notes = self.notes
        changed, settled = stability.settling(notes.get("predictions", []))
        if changed is None or self.settings.get("find"):
            return None
        rounds = [np.array(predictions) for predictions in notes["predictions"]]
        kappas = [stability.kappa(before, after) for before, after in itertools.pairwise(rounds)]
        steady = list(itertools.takewhile(lambda kappa: kappa >= stability.STEADY_KAPPA, reversed(kappas)))
        changed = notes["changes"][-1][1]  # as it was before any merge
        return Settling(len(notes["sample"]), changed, settled, len(steady))

    def choose(self, batches: int = 1, without: Iterable[str] = ()) -> None:
        """Replace `chosen`, by the latest model. Each batch can be asked as soon as it is chosen."""
        if self.model is None:
            self._choose_like_the_finds(without)
            return
        job = self.job
        rounds = self._prepared()
        with self.answers_lock:
            current, labels = self.is_current(), job.labels()
        if rounds.last is None and not (current and rounds.adopt(self.model, labels)) and not self._train():
            return
        taken = [*labels, *(job.rows[key] for key in without)]
        chosen: dict[str, list[str]] = {}
        with working("Choosing texts"):
            for _ in range(batches):
                rows = rounds.choose(taken)
                keys = [job.keys[row] for row in rows]
                taken += rows
                chosen = chosen | dict(zip(keys, self.rank(keys), strict=True))
                self.chosen = chosen

    def _choose_like_the_finds(self, without: Iterable[str]) -> None:
        """Under --find, one known text is enough to choose by."""
        job = self.job
        with self.answers_lock:
            labels = dict.fromkeys(job.rows[key] for key in without) | job.labels()
        if only_finds(labels, self.settings.get("find", "")):
            rounds = self._prepared()
            with working("Choosing texts"):
                self.chosen = {job.keys[row]: [] for row in rounds.like_the_finds(labels)}

    def rank(self, keys: list[str]) -> list[list[str]]:
        """Each text's classes, the likeliest first, by the names that the model knows."""
        model = self.model
        if model is None or not keys:
            return [[] for _ in keys]
        order_NC = model.predict([self.job.texts[key] for key in keys]).argsort(-1, descending=True)
        return [[model.classes[c] for c in order_C] for order_C in order_NC.tolist()]

    def renamed(self, names: list[str], until: int | None = None) -> list[str]:
        """The model's `names` after the renames since its training. Merged classes appear once."""
        return list(dict.fromkeys(self.job.log.renamed_since(name, self._renames, until) for name in names))
