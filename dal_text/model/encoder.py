"""A pretrained sentence encoder. Each text is encoded once, and its vector is kept on disk."""

import hashlib
import importlib.util
import math
import re
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_text.disk import cache_folder
from dal_text.messages import remark
from dal_text.settings import Settings

MAX_CHARACTERS = 20_000  # an encoder reads far fewer, but would cut all of a text into pieces first
BATCH = 32
E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)
SUGGESTED = "sentence-transformers/all-MiniLM-L6-v2"
NOTES = re.compile(r"(?i)(readme|licen[cs]e|notice|thumbs\.db|desktop\.ini).*|.*(\.md|\.png|\.jpg|~)")


class OtherEncoder(dal.UserError):
    """A stored model's encoder is no longer where it was, or no longer the same."""


def is_installed() -> bool:
    return importlib.util.find_spec("sentence_transformers") is not None


def is_gone(name: str) -> bool:
    """Whether the name can only be a folder's, and there is none."""
    path = Path(name).expanduser()
    return (path.is_absolute() or name.startswith(".")) and not path.is_dir()


def cached(
    owner: str, table: str, texts: Sequence[str], compute: Callable[[list[str]], Sequence[Any]]
) -> list[Any]:
    """Each text's value, computed only once. An interruption loses at most one batch."""
    keys = {text: dal.digest(text)[:32] for text in texts}
    name = f"2-{dal.digest(owner)[:16]}.sqlite"  # those of dal 0.3, without the 2, may mix revisions
    path = cache_folder("encoded") / name
    select = f"SELECT value FROM {table} WHERE key = ?"
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} (key TEXT PRIMARY KEY, value)")
            missing = [text for text, key in keys.items() if not database.execute(select, [key]).fetchone()]
            missing.sort(key=len, reverse=True)
            for at in dal.progress(range(0, len(missing), BATCH), "encode"):
                batch = missing[at : at + BATCH]
                rows = zip(map(keys.get, batch), compute(batch), strict=True)
                with database:
                    database.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", rows)
            return [database.execute(select, [keys[text]]).fetchone()[0] for text in texts]
    except sqlite3.Error as error:
        raise dal.UserError(f"cannot use {path} ({error}): make room, or delete it; it is a cache") from None


def pinned(name: str, revision: str) -> str:
    """The commit that this name and revision stood for when they were first used."""
    if re.fullmatch(r"[0-9a-f]{40}", revision):
        return revision

    def look_up(_: list[str]) -> list[str]:
        with one_line_if_unusable(name), dal.stream("encoder"):
            return [commit_of(name, revision or None)]

    return str(cached(name, "commits", [revision], look_up)[0])


class Encoder:
    """`name` is a folder, or a model of the Hugging Face hub, perhaps with a revision after an @.

    `identity` is the checksum of the folder, or the name with its commit.
    """

    def __init__(self, name: str, device: str, precision: str) -> None:
        dal.require(is_installed(), '--encoder needs sentence-transformers: pip install ".[encoder]"')
        dal.require(not is_gone(name), f"there is no encoder in {name}: give its place with --encoder")
        folder = Path(name).expanduser()
        self.commit: str | None = None
        if folder.is_dir():
            self.name = str(folder.resolve())
            self.stamp = stamp(folder.resolve())
            self.identity = checksum(folder)
        else:
            self.name, _, revision = name.partition("@")
            self.commit = pinned(self.name, revision)
            self.identity = f"{self.name}@{self.commit}"
        self.prefix = "query: " if E5.search(Path(self.name).name) else ""  # as its model card asks
        self.device = device
        self.precision = precision
        self.remark_once = cache(remark)

    @cached_property
    def model(self) -> Any:
        """Loading takes seconds, so it waits until a text is missing from the cache."""
        same = self.commit or self.stamp == stamp(Path(self.name))
        dal.require(same, f"the encoder in {self.name} changed while it was in use: start again")
        with one_line_if_unusable(self.name), dal.stream("encoder"):  # it draws random numbers
            return load(self.name, self.commit, self.device, self.precision)

    def encode(self, texts: Sequence[str], prefix: str | None = None) -> Tensor:
        """Vectors [N, D] of length 1. A stored model gives the `prefix` that it was trained with."""
        texts = [(self.prefix if prefix is None else prefix) + text for text in texts]
        joined = b"".join(cached(self.identity, "vectors", texts, self.fresh))
        return torch.from_numpy(np.frombuffer(joined, "<f2").astype(np.float32)).view(len(texts), -1)

    def fresh(self, texts: list[str]) -> list[bytes]:
        encoded_ND = self.model.encode(list(map(start_of, texts)), show_progress_bar=False)
        vectors_ND = F.normalize(torch.tensor(encoded_ND).float())
        return [vector_D.astype("<f2").tobytes() for vector_D in vectors_ND.nan_to_num().numpy()]

    def limits(self, texts: list[str]) -> list[int]:
        """The word pieces at which each text is cut, or 0 if it is read whole, as by a static model."""
        limit = self.model.max_seq_length
        if limit in (None, math.inf):
            return [0] * len(texts)
        starts = list(map(start_of, texts))
        pieces = self.model.tokenizer(starts, truncation=True, max_length=limit + 1, verbose=False)
        return [limit if len(ids) > limit else 0 for ids in pieces["input_ids"]]

    def remark_on_long(self, texts: Sequence[str]) -> None:
        limits = list(filter(None, cached(self.identity, "limits", texts, self.limits)))
        if limits:
            share = f"{len(limits):,} of {len(texts):,} texts"
            self.remark_once(f"The encoder reads only the first {limits[0]:,} word pieces of {share}.")


def start_of(text: str) -> str:
    return text[:MAX_CHARACTERS].encode(errors="replace").decode()


@lru_cache(1)
def shared(name: str, device: str, precision: str, working_folder: Path, files: object) -> Encoder:
    return Encoder(name, device, precision)


def encoder_for(name: str, s: Settings) -> Encoder:
    """The runs and the rounds of one process share the loaded model, for as long as its files stay."""
    return shared(name, s.device, s.precision, Path.cwd(), stamp(Path(name).expanduser()))


def stored_encoder(name: str, identity: str, s: Settings) -> Encoder:
    """The encoder that a model was trained with. dal 0.3 stored a name with no commit."""
    if is_gone(name):
        raise OtherEncoder(f"the encoder in {name} has gone: give its new place with --encoder")
    encoder = encoder_for(identity if identity.startswith(f"{name}@") else name, s)
    if identity in (encoder.identity, name):
        return encoder
    if not encoder.commit and identity == checksum(Path(encoder.name), with_notes=True):
        return encoder
    raise OtherEncoder(f"the encoder {name} has changed since the training: put it back, or train anew")


def files_of(folder: Path, with_notes: bool = False) -> list[Path]:
    """The files that can affect the vectors."""
    files = []
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden and (with_notes or not NOTES.fullmatch(path.name)):
            files.append(path)
    return files


def stamp(folder: Path) -> tuple[object, ...]:
    """What changes with any file of a folder, and is quicker to find than a checksum."""
    stats = {path: path.stat() for path in files_of(folder)} if folder.is_dir() else {}
    return tuple((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items())


def checksum(folder: Path, with_notes: bool = False) -> str:
    """dal 0.3 took it `with_notes`."""
    whole = hashlib.sha256()
    for path in files_of(folder, with_notes):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def commit_of(name: str, revision: str | None) -> str:
    """The commit of a revision (default: the latest) at the Hugging Face hub or, offline, in its cache."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RepositoryNotFoundError
    from huggingface_hub.utils import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    download = partial(snapshot_download, revision=revision, allow_patterns=["modules.json", "config.json"])
    if "/" not in name:  # short for one of sentence-transformers' own, unless it is like bert-base-uncased
        with suppress(RepositoryNotFoundError, LocalEntryNotFoundError):
            return Path(download(name)).name
        name = f"sentence-transformers/{name}"
    return Path(download(name)).name


def load(name: str, revision: str | None, device: str, precision: str) -> Any:
    """The model, whose `encode(texts)` gives an array [N, D]."""
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    model = SentenceTransformer(name, revision=revision, device=device)
    one_D, other_D = model.encode(["a 1", "b 2"], show_progress_bar=False)
    fix = "put its tokenizer's files, such as tokenizer.json, in its folder"
    dal.require(not np.allclose(one_D, other_D, atol=1e-5), f"the encoder {name} knows no words: {fix}")
    return model.to(torch.bfloat16) if precision == "bfloat16" else model


@contextmanager
def one_line_if_unusable(name: str) -> Iterator[None]:
    try:
        yield
    except dal.UserError:
        raise
    except Exception as error:
        if cause := known_cause(error):
            raise dal.UserError(f"the encoder {name} {cause}") from error
        with dal.read_errors(Path(name), "give --encoder a whole model, as sentence-transformers saves it"):
            raise


def known_cause(error: BaseException) -> str:
    """transformers wraps the hub's errors in an OSError, so the whole chain is looked at."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    kinds = {type(link).__name__ for link in chain}
    if any("trust_remote_code" in str(link) for link in chain):
        return f"needs code of its own, which dal does not run: take one that needs none, such as {SUGGESTED}"
    if "GatedRepoError" in kinds:
        return "is gated: accept its terms at huggingface.co, and set HF_TOKEN"
    if "RevisionNotFoundError" in kinds:
        return "has no such revision at huggingface.co: check what follows the @"
    if kinds & {"RepositoryNotFoundError", "HFValidationError"}:
        return f"is neither a folder nor a public model at huggingface.co: give one, such as {SUGGESTED}"
    if kinds & {"LocalEntryNotFoundError", "OfflineModeIsEnabled"}:
        fix = "check the name, and run this once online without HF_HUB_OFFLINE; or give --encoder a folder"
        return f"is not downloaded yet, and huggingface.co cannot be reached or refuses it: {fix}"
    return ""
