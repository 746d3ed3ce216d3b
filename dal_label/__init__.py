"""dal on a person's own texts: reading files, labelling them, and the models that such texts need."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dal_label.classifier import Classifier, learn
    from dal_label.files import Table
    from dal_label.labels import class_name

__all__ = ["Classifier", "Table", "class_name", "learn"]

# Where each name lives, with those that dal.py calls. A module is imported only when it is needed.
HOMES = dict(
    Classifier="classifier",
    learn="classifier",
    Table="files",
    class_name="labels",
    tokenise="words",
    examples="corpus",
    split_by_class="corpus",
    adapt="method",
    restore="method",
)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"{__name__}.{HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        from dal import UserError

        raise UserError(f"this needs the package {error.name}: run `pip install .` in dal's folder") from None
