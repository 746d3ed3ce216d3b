"""Saves tensors, and keeps parsed files on disk until the file or the code that parses it changes."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import torch

import dal
from dal import digest, read_errors
from dal_text.own_code import fingerprint


def save(path: Path, content: object) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)  # given the file, torch would hide a full disk behind a RuntimeError
    with dal.replacing(path) as file:
        file.write(buffer.getbuffer())


def cache_folder(name: str) -> Path:
    """A folder for files that can be made again, and so are safe to delete."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "dal" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_lock() -> filelock.BaseFileLock:
    """While one process downloads and parses, the others wait, and then find its result."""
    return filelock.FileLock(cache_folder("parsed") / "lock")


def cached(paths: list[Path], read: Callable[[], Any], code: list[Any], *key: object) -> Any:
    """What `read` makes of the files, kept on disk until a file, the key or a function of `code` changes."""
    stamps = [(path.resolve(), path.stat().st_size, path.stat().st_ctime_ns) for path in paths]
    prints = [digest(*fingerprint(function, {}, function.__module__)) for function in code]
    path = cache_folder("parsed") / f"{digest(stamps, key, prints)[:16]}.pt"
    if not path.exists():
        save(path, tuple(read()))
    with read_errors(path, "delete it; it is only a cache"):
        return torch.load(path, weights_only=True, mmap=True)
