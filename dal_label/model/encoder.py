"""A pretrained sentence encoder. Each text is encoded once, and its vector is kept on disk."""

from __future__ import annotations

import hashlib
import importlib.util
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_runs.settings import Settings

SUGGESTED = "sentence-transformers/all-MiniLM-L6-v2"
MAX_CHARACTERS = 20_000  # an encoder reads far fewer, but would cut all of a text into pieces first
BATCH = 32


def is_installed() -> bool:
    return importlib.util.find_spec("sentence_transformers") is not None


def load(name: str, device: str, precision: str) -> Any:
    """The model, whose `encode(texts)` gives an array [N, D]."""
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    model = SentenceTransformer(name, device=device)
    return model.to(torch.bfloat16) if precision == "bfloat16" else model


def checksum(folder: Path) -> str:
    whole = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden:
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


class Encoder:
    def __init__(self, name: str, device: str, precision: str) -> None:
        dal.require(
            is_installed(), '--encoder needs sentence-transformers: run pip install ".[encoder]" in a clone'
        )
        folder = Path(name).expanduser()
        self.name = str(folder.resolve()) if folder.is_dir() else name
        self.identity = checksum(folder) if folder.is_dir() else name
        self.device = device
        self.precision = precision

    @cached_property
    def model(self) -> Any:
        """Loading takes seconds, so it waits until a text is missing from the cache."""
        fix = f"give --encoder a sentence-transformers folder or name, such as {SUGGESTED}"
        with dal.reading(Path(self.name), fix), dal.stream("encoder"):  # loading draws random numbers
            return load(self.name, self.device, self.precision)

    @contextmanager
    def cache(self) -> Iterator[sqlite3.Connection]:
        path = dal.cache_folder("encoded") / f"{dal.digest(self.identity)[:16]}.sqlite"
        try:
            with closing(sqlite3.connect(path, timeout=60)) as cache:
                cache.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
                yield cache
        except sqlite3.Error as error:
            raise dal.UserError(
                f"cannot use {path} ({error}): make room, or delete it; it is a cache"
            ) from None

    def encode(self, texts: Sequence[str]) -> Tensor:
        """Vectors [N, D] of length 1. An interruption loses at most one batch."""
        keys = {text: dal.digest(text)[:32] for text in texts}
        with self.cache() as cache:

            def stored(text: str) -> tuple[bytes] | None:
                return cache.execute("SELECT vector FROM vectors WHERE key = ?", [keys[text]]).fetchone()

            missing = sorted((text for text in keys if not stored(text)), key=len, reverse=True)
            for at in dal.progress(range(0, len(missing), BATCH), "encode"):
                batch = missing[at : at + BATCH]
                rows = zip(map(keys.get, batch), self.fresh(batch), strict=True)
                with cache:
                    cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
            joined = b"".join(vector for text in texts for vector in stored(text) or ())
        return torch.from_numpy(np.frombuffer(joined, "<f2").astype(np.float32)).view(len(texts), -1)

    def fresh(self, texts: list[str]) -> list[bytes]:
        cut = [text[:MAX_CHARACTERS].encode(errors="replace").decode() for text in texts]
        vectors_ND = F.normalize(torch.tensor(self.model.encode(cut, show_progress_bar=False)).float())
        return [vector_D.astype("<f2").tobytes() for vector_D in vectors_ND.nan_to_num().numpy()]


@lru_cache(1)
def shared(name: str, device: str, precision: str, working_folder: Path) -> Encoder:
    return Encoder(name, device, precision)


def encoder_for(name: str, s: Settings) -> Encoder:
    """The runs and the rounds of one process share the loaded model."""
    return shared(name, s.device, s.precision, Path.cwd())
