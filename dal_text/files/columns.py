"""What a column holds, judged from its cells: prose, ids and dates, or perhaps classes."""

import re
from collections import Counter
from collections.abc import Container, Sequence

from dal_text.files.spelling import class_name

MAX_CLASSES = 200
TITLES = ("title", "article title", "document title", "ti")  # as the databases of papers name the column
ABSTRACTS = ("abstract", "ab", "abstract note", "abstractnote")
DOIS = ("doi", "di")
PROSE_WORDS = 4  # in the average cell
RIVAL_WORDS = 3  # a second column with this many leaves a doubt
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
DAY = r"\d{1,4}(/\d\d?/|-\d\d?-|\.\d\d?\.)\d{1,4}|\d{4}[-/]\d\d|(\d\d?[ ./-]+)?" + MONTH + r"[ ,/-]+\d"
TIME = r"(am|pm|at|utc|\b[a-z]{2,3}t\b|[\d ,:./+tz-])*+"
DATE = re.compile(rf"([a-z]{{3,9}},? )?({DAY}|\d\d?:\d\d){TIME}", re.IGNORECASE)  # perhaps after a weekday
ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|key|index|number|no\.?|nr\.?|#)|id[ _-].*)|.*[a-z](Id|ID)")
TIME_NAME = re.compile(r"(.*[ _.-])?(date|time|timestamp|year|created|updated)([ _.-].*)?", re.IGNORECASE)
# Chinese, Japanese and Thai have no spaces, so a few of their characters count as a word.
WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[\u0e00-\u0eff]{1,5}|(?<!\S)\S?[^\W\d_][^\s\u3040-\u9fff]*")


def is_id_or_date(cell: str) -> bool:
    cell = cell.strip()[:100]
    return bool(re.search(r"\d", cell)) and (" " not in cell or bool(DATE.fullmatch(cell)))


def position(columns: Sequence[str], names: Sequence[str]) -> int | None:
    """Where the first of `names` that is a column stands."""
    spelt = [class_name(column) for column in columns]
    return next((spelt.index(name) for name in names if name in spelt), None)


def mean_words(cells: list[str]) -> float:
    """0 for dates, for JSON, and for a column that repeats a few values, as one of classes does."""
    if not cells or 2 * len(set(cells)) < len(cells):
        return 0
    prose = [cell for cell in cells if not re.match(r'\{"|\[[{\["]', cell) and not is_id_or_date(cell)]
    return sum(len(WORD.findall(cell[:1000])) for cell in prose) / len(cells)


def paper_columns(columns: Sequence[str]) -> tuple[str, ...]:
    """The title and any abstract, in a table of papers: one that has titles, and abstracts or DOIs."""
    title_at, abstract_at, doi_at = (position(columns, names) for names in (TITLES, ABSTRACTS, DOIS))
    if title_at is None or (abstract_at is None and doi_at is None):
        return ()
    return tuple(columns[at] for at in (title_at, abstract_at) if at is not None)


def text_columns(columns: Sequence[str], rows: list[list[str]], label: object) -> tuple[str, ...]:
    """A paper's title and abstract, or else the one column of prose. Nothing if there is a doubt."""
    if names := paper_columns(columns):
        return names
    found = []
    for at, name in enumerate(columns):
        cells = [row[at].strip() for row in rows if at < len(row) and row[at].strip()]
        if class_name(name) != class_name(label) and mean_words(cells) >= RIVAL_WORDS:
            found.append((name, cells))
    if len(found) != 1:
        return ()
    name, cells = found[0]
    usable = name.strip() and 2 * len(cells) >= len(rows) and mean_words(cells) >= PROSE_WORDS
    return (name,) if usable else ()


class SpareColumns:
    """The values of the columns that are not read, for as long as they are few enough to be classes."""

    def __init__(self, columns: Sequence[str], used: Container[int | None]) -> None:
        self.columns = columns
        self.values: dict[int, Counter[str]] = {}
        for at, name in enumerate(map(str.strip, columns)):
            if at not in used and not ID_NAME.fullmatch(name) and not TIME_NAME.fullmatch(name):
                self.values[at] = Counter()

    def add(self, cells: list[str]) -> None:
        for at in [at for at in self.values if cells[at]]:
            if name := class_name(cells[at][:100]):
                self.values[at][name] += 1
            if len(self.values[at]) > MAX_CLASSES:
                del self.values[at]

    def likely_labels(self) -> list[str]:
        """The names of the columns that may hold classes, the least varied first."""
        likely = [at for at, seen in self.values.items() if may_be_classes(seen)]
        likely.sort(key=lambda at: (len(self.values[at]) == 1, len(self.values[at])))
        return [self.columns[at].strip() or f"column {at + 1}" for at in likely]


def may_be_classes(seen: Counter[str]) -> bool:
    """Whether the values repeat, or are too few to tell, and are neither dates nor ids."""
    dates = sum(bool(DATE.fullmatch(value)) for value in seen)
    ids = 2 < len(seen) == seen.total() and all(map(is_id_or_date, seen))
    return 0 < len(seen) < max(20, seen.total()) and 2 * dates < len(seen) and not ids
