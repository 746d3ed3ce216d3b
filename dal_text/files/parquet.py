"""Parquet, read by pyarrow, with the names that Hugging Face stores for numbered classes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dal import UserError, read_errors, require
from dal_text.files.source import MAX_BYTES, Row, Source, Wanted, as_cell

BATCH = 256  # rows at a time. A long text is stored once, however many rows hold it
DAMAGED = "save it again as Parquet, or as CSV"


class Parquet(Source):
    unit = "row"

    def __init__(self, path: Path, wanted: Wanted) -> None:
        super().__init__(path, wanted)
        try:
            from pyarrow.parquet import ParquetFile
        except ImportError as error:
            raise UserError(f"{path} needs the extra `parquet`: pip install pyarrow") from error
        self.open = ParquetFile
        with read_errors(path, DAMAGED), self.open(path) as file:
            schema, self.count = file.schema_arrow, file.metadata.num_rows
            sizes = [file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)]
            names = class_names(schema.metadata or {})
        fix = "save it with a smaller row_group_size"
        require(max(sizes, default=0) <= MAX_BYTES, f"{path} has a row group that unpacks past 1 GB: {fix}")
        self.names = {at: names[column] for at, column in enumerate(schema.names) if column in names}
        self.use_columns(schema.names)

    def most_rows(self) -> int:
        return int(self.count)

    def values(self) -> Iterator[list[Any]]:
        with read_errors(self.path, DAMAGED), self.open(self.path) as file:
            for batch in file.iter_batches(BATCH):
                yield from map(list, zip(*(column.to_pylist() for column in batch.columns), strict=True))

    def rows(self) -> Iterator[Row]:
        for number, values in enumerate(self.values(), 1):
            for at, names in self.names.items():
                values[at] = self.named(number, values[at], names)
            cells = list(map(as_cell, values))
            self.check_length(number, cells)
            yield number, cells

    def named(self, number: int, value: Any, names: list[str]) -> Any:
        """Hugging Face gives an unlabelled row the class -1."""
        if isinstance(value, list):
            return [self.named(number, member, names) for member in value]
        if not isinstance(value, int):
            return value
        if not -1 <= value < len(names):
            raise UserError(f"{self.where(number)} has class {value}, but {len(names)} are named: mend it")
        return None if value == -1 else names[value]


def class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """For each column of Hugging Face's type ClassLabel, or of lists of it."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
    names = {}
    for column, feature in features.items():
        member = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(member, dict) and member.get("_type") == "ClassLabel" and member.get("names"):
            names[column] = list(member["names"])
    return names
