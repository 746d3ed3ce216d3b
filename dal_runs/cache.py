"""Saves tensors, and keeps parsed files on disk until the file or the code that parses it changes."""

from __future__ import annotations

import io
import os
import re
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import dal
from dal import digest, reading


def save(path: Path, content: object, shared: bool = False) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)  # given the file, torch would hide a full disk behind a RuntimeError
    with dal.replacing(path, shared) as file:
        file.write(buffer.getbuffer())


def cache_folder(name: str) -> Path:
    """A folder for files that can be made again, and so are safe to delete."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "dal" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def code_digest(function: Any) -> str:
    """A digest of a function's code, and of the functions and constants of its file that it uses."""
    parts: list[object] = []
    names: set[str] = set()
    values = [function]
    for value in values:  # the list grows as it is read
        if isinstance(value, types.FunctionType) and value.__globals__ is function.__globals__:
            values += [value.__code__, value.__defaults__]
        elif isinstance(value, types.CodeType):
            parts += [value.co_code, value.co_names]
            values += value.co_consts
            values += [function.__globals__.get(name) for name in value.co_names if name not in names]
            names.update(value.co_names)
        elif isinstance(value, tuple | list | dict):
            values += value.items() if isinstance(value, dict) else value
        elif isinstance(value, set | frozenset):
            parts.append(sorted(map(ascii, value)))
        elif isinstance(value, re.Pattern):
            parts += [value.pattern, value.flags]
        elif isinstance(value, str | bytes | int | float):
            parts.append(value)
    return digest(*parts)


def cached(paths: list[Path], read: Callable[[], Any], *key: object) -> Any:
    """What `read` makes of the files, kept on disk until a file, the key or the code of `read` changes."""
    stamps = [(path.resolve(), path.stat().st_size, path.stat().st_ctime_ns) for path in paths]
    path = cache_folder("parsed") / f"{digest(stamps, key, code_digest(read))[:16]}.pt"
    if not path.exists():
        save(path, tuple(read()), shared=True)
    with reading(path, "delete it; it is only a cache"):
        return torch.load(path, weights_only=True, mmap=True)
