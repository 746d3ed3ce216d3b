"""Reads any file of word vectors that --vectors names."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import dal
from dal import Glove, progress, read_errors, read_glove, require
from dal_text.disk import cache_lock, cached


def vector_lines(path: Path) -> Iterator[str]:
    """The lines of a GloVe, fastText or word2vec text file, or of a zip's one such file."""
    file: Path | zipfile.Path = path
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if re.search(r"(^|/)[^./][^/]*\.(txt|vec)$", name)]
        names = [name for name in names if name.endswith("glove.6B.100d.txt")] or names
        require(len(names) == 1, f"it holds {len(names)} .txt or .vec files; unpack the one that you want")
        file = zipfile.Path(path, names[0])
    width = 0
    with file.open(encoding="utf-8-sig", newline="\n") as lines:
        for number, line in enumerate(map(str.rstrip, progress(lines, "vectors")), 1):
            if line and (width or not re.fullmatch(r"\d+ \d+", line)):  # a first line may give the sizes
                width = width or line.count(" ")
                require(line.count(" ") >= width > 1, f"line {number} is not a word and its whole vector")
                yield line
    require(width, "it holds no vectors")


def read_vectors(path: Path) -> Glove:
    """Texts are lower-cased, so a word with capitals stands in where the file lacks its lower-case form."""
    fix = f"give --vectors a plain or zipped text file of word vectors, such as {dal.GLOVE.url}"
    with read_errors(path, fix):
        words, table_VD = read_glove(vector_lines(path))
        require(table_VD.isfinite().all(), "some numbers are not finite")
    present = set(words)
    for row, word in enumerate(words):
        if word.lower() not in present:
            words[row] = word.lower()
            present.add(word.lower())
    return Glove(words, table_VD)


def load_glove(s: dal.Experiment) -> Glove:
    if s.vectors == "none":  # needs no cache folder, which may not be writable
        return dal.named_vectors(s)
    path = Path(s.vectors).expanduser()
    require(s.vectors == "glove" or path.is_file(), f"--vectors {path} is not a file: check the path")
    with cache_lock():
        if s.vectors == "glove":
            path = dal.fetch(dal.GLOVE, s.data_dir)
        return Glove(*cached([path], lambda: read_vectors(path), [read_vectors, read_glove]))
