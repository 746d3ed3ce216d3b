"""What dal.py's `package()` returns: the full command, and the names that `dal.NAME` forwards to.

A module is imported only when one of its names is asked for.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

from dal_runs.application import application

HOMES = dict(settling="dal_runs.stability", simulate="dal_runs.runner")


def find(name: str) -> Any:
    """What one of dal.py's NEED_THE_PACKAGE stands for."""
    return getattr(importlib.import_module(HOMES[name]) if name in HOMES else application(), name)


def main(argv: Sequence[str] | None) -> int:
    from dal_runs import command

    return command.main(argv)
