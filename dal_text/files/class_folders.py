"""A folder with a file for each text, and in it perhaps a folder for each class."""

from collections.abc import Iterator
from pathlib import Path

from dal import MAX_TEXTS, read_errors, require
from dal_text.files.source import MAX_CHARACTERS, Row, Source, Wanted, as_cell, whole_text
from dal_text.files.spelling import quoted

SYSTEM_FILES = ("Thumbs.db", "desktop.ini", "Icon\r", "__MACOSX")
TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".parquet", ".ris", ".nbib")


class ClassFolders(Source):
    def __init__(self, path: Path, wanted: Wanted, encoding: str) -> None:
        super().__init__(path, wanted)
        self.encoding = encoding
        self.columns = ["text", "label", "file"]
        self.root = path.resolve()
        self.passed_over: list[Path] = []
        top = self.entries(path)
        folders = [entry for entry in top if entry.is_dir()]
        self.files = [] if folders else top
        for folder in folders:
            self.files += self.entries(folder)
            require(len(self.files) <= MAX_TEXTS, f"{path} has more than {MAX_TEXTS:,} files: use a sample")
        require(self.files, f"{path} has no texts: give it a file for each, in a folder for its class")
        for file in self.files:
            require(not file.is_dir(), f"{file} is a folder too: give the one that holds the classes")
            is_table = file.suffix.lower() in TABLES
            require(not is_table, f"{file} is not one text: give that file, not its folder")
        self.leave_out(self.passed_over, "no file within the folder")
        if folders:
            self.leave_out([entry for entry in top if entry.is_file()], "in no class's folder")

    def entries(self, folder: Path) -> list[Path]:
        """Its files and folders, without the hidden ones, and without links that lead elsewhere."""
        found = []
        with read_errors(folder, "check that you may read it"):
            for entry in sorted(folder.iterdir()):
                if entry.name.startswith(".") or entry.name in SYSTEM_FILES:
                    continue
                is_plain = entry.is_file() or entry.is_dir()
                if is_plain and (not entry.is_symlink() or entry.resolve().is_relative_to(self.root)):
                    found.append(entry)
                else:
                    self.passed_over.append(entry)
        return found

    def leave_out(self, entries: list[Path], reason: str) -> None:
        if entries:
            self.notices.append(f"Left out, as {reason}: {quoted(map(self.name_of, entries), 5)}.")

    def name_of(self, file: Path) -> str:
        return as_cell(file.relative_to(self.path).as_posix())

    def where(self, number: int) -> str:
        return f"{self.path}, file {self.name_of(self.files[number - 1])}"

    def most_rows(self) -> int:
        return len(self.files)

    def rows(self) -> Iterator[Row]:
        for number, file in enumerate(self.files, 1):
            name = self.name_of(file)
            text = whole_text(file, self.encoding, MAX_CHARACTERS + 1)
            self.check_length(number, [text])
            yield number, [text.lstrip("\ufeff").strip(), name.rpartition("/")[0], name]
