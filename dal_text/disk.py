"""Writes files whole or not at all, and caches parsed ones until the file or the parsing code changes."""

import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import torch

from dal import UserError, cache_folder, digest, read_errors
from dal_text.own_code import fingerprint


def retried(work: Callable[[], Any]) -> Any:
    """Try for two seconds. Windows refuses to replace a file while it is read, and the other way round."""
    for _ in range(20):
        with suppress(PermissionError):
            return work()
        time.sleep(0.1)
    return work()


@contextmanager
def replacing(path: Path) -> Iterator[io.BufferedWriter]:
    """Write a file whole or not at all: it takes its name only once it is on disk."""
    part = path.with_name(f"{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with part.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        retried(partial(part.replace, path))
    except OSError as error:
        denied = isinstance(error, PermissionError)
        fix = "close it if another program has it open," if denied else "make room"
        raise UserError(f"cannot write {path} ({error.strerror}): {fix} or use another folder") from error
    finally:
        with suppress(OSError):
            part.unlink()


def write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def save(path: Path, content: object) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)  # given the file, torch would hide a full disk behind a RuntimeError
    with replacing(path) as file:
        file.write(buffer.getbuffer())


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
