"""An encoder's identity, which is a commit or a checksum, and the cache of what it has computed."""

import hashlib
import re
import sqlite3
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import dal
from dal_text.model.encoder_errors import one_line_if_unusable

BATCH = 64
NOTES = re.compile(r"(?i)(readme|licen[cs]e|notice|thumbs\.db|desktop\.ini).*|.*(\.md|\.png|\.jpg|~)")


def cached(
    owner: str, table: str, texts: Sequence[str], compute: Callable[[list[str]], Sequence[Any]]
) -> list[Any]:
    """Each text's value, computed only once. An interruption loses at most one batch."""
    keys = {text: dal.digest(text)[:32] for text in texts}
    name = f"2-{dal.digest(owner)[:16]}.sqlite"  # 2 is the format of the cache
    path = dal.cache_folder("encoded") / name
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


def hub_is_silent(name: str) -> bool:
    """Whether a request times out. The hub's library sets no time limit on most of its own."""
    from huggingface_hub import model_info

    try:
        model_info(name, timeout=dal.STALLED_SECONDS)
    except Exception as error:  # its type depends on the library's release; a download meets any other again
        return "Timeout" in type(error).__name__
    return False


def commit_of(name: str, revision: str | None) -> str:
    """The commit of a revision (default: the latest) at the Hugging Face hub or, offline, in its cache."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RepositoryNotFoundError
    from huggingface_hub.utils import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    files = ["modules.json", "config.json"]
    offline = hub_is_silent(name)
    download = partial(snapshot_download, revision=revision, allow_patterns=files, local_files_only=offline)
    if "/" not in name:  # short for one of sentence-transformers' own, unless it is like bert-base-uncased
        with suppress(RepositoryNotFoundError, LocalEntryNotFoundError):
            return Path(download(name)).name
        name = f"sentence-transformers/{name}"
    return Path(download(name)).name


def visible_files(folder: Path) -> list[Path]:
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    return [path for path in files if not any(part[0] == "." for part in path.relative_to(folder).parts)]


def files_of(folder: Path) -> list[Path]:
    """The files that can affect the vectors."""
    return [path for path in visible_files(folder) if not NOTES.fullmatch(path.name)]


def stamp(folder: Path) -> tuple[object, ...]:
    """What changes with any file of a folder, and is quicker to find than a checksum."""
    stats = {path: path.stat() for path in files_of(folder)} if folder.is_dir() else {}
    return tuple((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items())


def checksum(files: list[Path]) -> str:
    whole = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
