"""dal on a person's own texts: reading files, labelling them, and the models that such texts need."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dal_label.model.classifier import Classifier, learn
    from dal_label.reading.spelling import class_name
    from dal_label.reading.table import Table

__all__ = ["Classifier", "Table", "class_name", "learn"]

# Where each name lives, with those that dal.py calls. A module is imported only when it is needed.
HOMES = dict(
    Classifier="model.classifier",
    learn="model.classifier",
    Table="reading.table",
    class_name="reading.spelling",
    tokenise="model.tokeniser",
    examples="reading.corpus",
    held_out_examples="reading.corpus",
    split_by_class="reading.corpus",
    adapt="model.method",
    restore="model.method",
)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"{__name__}.{HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        from dal import UserError

        raise UserError(f"this needs the package {error.name}: run `pip install .` in dal's folder") from None
