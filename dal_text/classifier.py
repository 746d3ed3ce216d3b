"""A trained model that takes strings, and can be saved and loaded."""

from __future__ import annotations

import io
import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_text import devices, storing
from dal_text.files.in_memory import as_strings
from dal_text.settings import Settings
from dal_text.study import Lexicon, RawTexts, splitter

NOT_STORED = "a model from your own learner is not stored: keep its labels, and train it again"


class Classifier:
    """A trained model with all that it needs for new texts. `learn` yields them, and run folders hold one."""

    def __init__(self, model: dal.Model, classes: list[str], lexicon: Lexicon, s: Settings) -> None:
        self._model = model
        self._lexicon = lexicon
        self._settings = s
        self.classes = classes
        self.notes: dict[str, Any] = {}  # plain values that are saved and loaded with it

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: at for at, word in enumerate(self._lexicon.words)}

    @cached_property
    def _whole(self) -> dal.Model:
        """The model with the spare words in its table, and a last, zero row for every other word."""
        stored = storing.state(self._model)
        if "table" not in stored:
            return self._model
        table_VD = stored["table"]
        spare_VD = self._lexicon.spare_VD.to(table_VD)
        spare_VD = F.pad(spare_VD, (0, table_VD.shape[1] - spare_VD.shape[1], 0, 1))
        return storing.restore(stored | {"table": torch.cat([table_VD, spare_VD])}, self._settings)

    def _encode(self, texts: Sequence[str]) -> dal.Texts:
        s = self._settings
        texts = as_strings(texts)
        split = splitter(s)
        unknown = len(self._lexicon.words)
        ids = [[self._ids.get(word, unknown) for word in split(text)[: s.words_kept]] for text in texts]
        flat = torch.tensor([*itertools.chain(*ids), unknown])
        return RawTexts.beside(dal.Texts.of(flat, torch.tensor(list(map(len, ids)))), texts)

    def predict(self, texts: Sequence[str]) -> Tensor:
        """Probabilities [N, C] with dropout off, in the order of `classes`."""
        return self._whole.predict(self._encode(texts))

    def sample(self, texts: Sequence[str], passes: int | None = None) -> Tensor:
        """Probabilities [T, N, C] for `acquire`. Calls with the same T use the same networks."""
        count = self._settings.passes if passes is None else Settings.checked("passes", passes, "passes")
        model = self._whole
        encoded = self._encode(texts)
        with dal.stream(self._settings.seed, "predict"):
            return model.passes(encoded, count)

    def save(self, folder: str | Path) -> None:
        """Replace the folder's model."""
        dal.require(self._settings.learner == "lstm", NOT_STORED)
        buffer = io.BytesIO()
        try:
            torch.save(self.notes, buffer)
            torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
        except Exception as error:
            raise dal.UserError("the notes could not be loaded again: use plain Python values") from error
        content = storing.state(self._model) | dict(classes=self.classes, notes=self.notes)
        storing.save_model(Path(folder).expanduser(), content, self._lexicon, self._settings)

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto", encoder: str | Path | None = None) -> Classifier:
        """`encoder` is the new place of the model's encoder, if that has moved."""
        stored = storing.load_model(Path(folder).expanduser())
        if encoder and "encoder" in stored:
            _, identity = stored["encoder"]
            stored["encoder"] = str(encoder), identity
        dal.require(stored["settings"].learner == "lstm", f"{folder}: {NOT_STORED}")
        s = replace(stored["settings"], device=str(device), backend="auto", precision="float32")
        s = devices.settled(s)  # on a CPU it takes the C kernel, if that builds
        s = replace(s, backend="torch") if s.backend == "auto" else s
        classifier = cls(storing.restore(stored, s), stored["classes"], stored["lexicon"], s)
        classifier.notes = stored["notes"]
        return classifier
