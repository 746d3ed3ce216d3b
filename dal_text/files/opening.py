"""The files, encodings and columns that a person gave, and the reader for each kind of file."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path

from dal import require
from dal_text.files.class_folders import ClassFolders
from dal_text.files.delimited import Delimited
from dal_text.files.fasttext import FastText, is_fasttext
from dal_text.files.fence import JSON_MARKS, MARKDOWN, find_fence
from dal_text.files.json_objects import Objects, starts_as_json
from dal_text.files.parquet import Parquet
from dal_text.files.source import Column, Source, Wanted

JSON = (".json", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm")
TEXT = ("", ".csv", ".tsv", ".txt", *MARKDOWN)
FASTTEXT = ("", ".txt", ".csv", ".tsv", ".ft", ".train", ".valid", ".dev", ".test")


def open_source(path: Path, wanted: Wanted, encoding: str, worksheet: str) -> Source:
    ending = path.suffix.lower()
    if path.is_dir():
        return ClassFolders(path, wanted, encoding)
    if ending in WORKBOOKS:
        from dal_text.files.workbook import Workbook  # openpyxl is slow to import

        return Workbook(path, wanted, worksheet)
    if ending in (".parquet", ".pq"):
        return Parquet(path, wanted)
    if ending in JSON:
        fence = None if starts_as_json(path, encoding) else find_fence(path, encoding)
        return Objects(path, wanted, encoding, fence)
    if ending in FASTTEXT and is_fasttext(path, wanted, encoding):
        return FastText(path, wanted, encoding)
    known = ".csv, .tsv, .txt, .json, .jsonl, .parquet, .xlsx or .ris"
    require(ending in TEXT, f"{path} is not a {known} file: save it as one of those")
    fence = find_fence(path, encoding)
    if fence and fence.mark in JSON_MARKS:
        return Objects(path, wanted, encoding, fence)
    return Delimited(path, wanted, encoding, fence)


def as_paths(given: str | Path | Sequence[str | Path]) -> list[Path]:
    names = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    paths = [Path(name).expanduser() for name in names]
    require(paths, "no file is given")
    for name, path in zip(names, paths, strict=True):
        is_there = path.is_file() or (name and path.is_dir())
        require(is_there, f"{name} is not a file or a folder: check the path")
    require(len({path.resolve() for path in paths}) == len(paths), "a file is given twice: give it once")
    return paths


def as_encodings(given: str | Sequence[str], paths: list[Path]) -> list[str]:
    """One for each file. Another than UTF-8 is not taken for all, as it would garble a file in UTF-8."""
    names = [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]
    if [name.lower() for name in names] in (["utf-8"], ["utf8"], ["utf-8-sig"]):
        return names * len(paths)
    example = ",".join([*names, *["utf-8"] * len(paths)][: len(paths)])
    require(len(names) == len(paths), f"--encoding takes one name for each file, in order, as in {example}")
    return names


def as_columns(given: object) -> tuple[Column, ...]:
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(int(column) if isinstance(column, Integral) else str(column) for column in several)
