"""A CSV table that an experiment adds to, so that it can be stopped and resumed.

Importing this module also lets the scripts of this folder import dal from the clone.
"""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas

sys.path.insert(0, str(Path(__file__).parents[1]))

import dal  # noqa: E402
from dal_text import disk  # noqa: E402

Row = dict[str, Any]


def filled(path: Path, keys: Iterable[Row], measure: Callable[..., Iterable[Row]]) -> pandas.DataFrame:
    """The table, after adding the rows of `measure(**key)` for each key that no row has yet."""
    rows = pandas.read_csv(path).to_dict("records") if path.exists() else []
    for key in keys:
        if not any(key.items() <= row.items() for row in rows):
            rows += [key | figures for figures in measure(**key)]
            disk.write(path, pandas.DataFrame(rows).to_csv(index=False, float_format="%.5g"))
    return pandas.DataFrame(rows)


def table_argument(about: str | None) -> dal.Parser:
    flags = dal.Parser(Path(sys.argv[0]).name, description=about)
    flags.add_argument("table", type=Path)
    return flags
