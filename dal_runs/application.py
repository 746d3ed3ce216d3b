"""The one call upwards, to dal_label, which reads a person's own files and adapts models to them."""

from __future__ import annotations

import importlib
from typing import Any

from dal import UserError


def application() -> Any:
    try:
        return importlib.import_module("dal_label")
    except ModuleNotFoundError as error:
        raise UserError(f"this needs the package {error.name}: use a whole clone of dal, installed") from None
