"""Finding and loading a sentence encoder: which files or which revision it is, and why it cannot be used."""

import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import dal

SUGGESTED = "sentence-transformers/all-MiniLM-L6-v2"
NOTES = re.compile(r"(?i)(readme|licen[cs]e|notice|thumbs\.db|desktop\.ini).*|.*(\.md|\.png|\.jpg|~)")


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
