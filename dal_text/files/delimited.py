"""CSV, TSV, and plain text with one text a line."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dal import UserError
from dal_text.files import header, source
from dal_text.files.fence import Fence, lines_within
from dal_text.files.header import TOP, as_number, filled, naming
from dal_text.files.source import MAX_CHARACTERS, SAMPLE, Hint, MissingColumn, Row, Source, Wanted
from dal_text.files.spelling import quoted, shown

SEPARATORS = ",;\t|"
LONE = "\x1f"  # as a separator it leaves a lone column whole
BY_NUMBER = "give its columns by number, as in --text-column 2 --label-column 1"
LABEL_LAST = "give its columns by number, as in --text-column 1 --label-column 2"
TAB = f"if so, put a tab after it and {BY_NUMBER}"
TOO_LONG = f"a quoted cell exceeds {MAX_CHARACTERS:,} characters: shorten it, or close its quote"
GLUED = {  # what nearly all the lines of a file may look like, and what that suggests
    r'^\{ ?".*\},?$': "they seem to be JSON: if so, give the file the ending .jsonl",
    r'^"?[\w .-]{1,30}"?([;|]|,\S)|^[\w-]{1,30},': f"they seem to start with a label: if so, {BY_NUMBER}",
    r'[,;|] ?"?[\w-]{1,30}"?$': f"they seem to end with a label: if so, {LABEL_LAST}",
    r"[@#][\w-]{1,30}$": f"they seem to end with a label: if so, put a tab before it and {LABEL_LAST}",
    r"^([+-]?\d{1,2} |[\w-]{1,30}:|\[[\w -]{1,30}\])": f"they seem to start with a label: {TAB}",
}

Line = tuple[int, str]


class Delimited(Source):
    def __init__(self, path: Path, wanted: Wanted, encoding: str, fence: Fence | None) -> None:
        super().__init__(path, wanted)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
        self.encoding = encoding
        self.plain = path.suffix.lower() in (".txt", "")
        self.separator = ""  # none: each line is a text, quotes and all
        self.fence = fence
        self.above = fence.opening if fence else 0  # the lines before the table
        if fence:
            self.remarks.append(f"only {fence}")
        numbered = enumerate(self.lines(self.above), self.above + 1)
        top = list(itertools.islice((line for line in numbered if line[1].strip()), SAMPLE))
        separator = self.likeliest_separator(top)
        sample = parse_loosely(top, separator or LONE)
        self.wanted = header.with_numbers(wanted, sample)
        if wanted.text_is_open and (separator or not self.plain):
            self.use_text(self.text_by_any_separator(top))
        if self.wanted.names and wanted.header != "no":
            self.lay_out_by_name(top, sample)
        else:
            self.lay_out_by_number(sample, separator)
        if self.separator in ("", LONE):
            self.look_for_glue([line.strip() for number, line in top if number > self.header_line])

    def lines(self, skip: int) -> Iterator[str]:
        return itertools.islice(lines_within(self.fence, self.path, self.encoding), skip, None)

    def likeliest_separator(self, top: list[Line]) -> str:
        """The one that cuts most rows into the same number of cells, for a file whose header cannot tell."""
        numbers = [column for column in map(as_number, self.wanted.needed) if isinstance(column, int)]
        several = max(numbers, default=1) > 1
        shares = {}
        for separator in "\t" if self.plain and not several else "\t;|,":
            rows = parse_loosely(top, separator)
            widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
            alike = widths.total() if separator == "\t" else max(widths.values(), default=0)
            shares[separator] = alike / max(1, len(rows))
        if shares["\t"] >= 0.5 or (shares["\t"] and self.path.suffix.lower() != ".csv"):
            return "\t"
        best = max(shares, key=lambda separator: shares[separator])
        if shares[best] > (0 if several else 0.8):
            return best
        return "" if self.plain else LONE

    def text_by_any_separator(self, top: list[Line]) -> tuple[str, ...]:
        """Titles above a short table can hide its separator, so that of the widest rows is taken."""
        samples = [parse_loosely(top, separator) for separator in ("\t" if self.plain else LONE + SEPARATORS)]
        if any(naming(cells, ["text"]) for sample in samples for _, cells in sample[:TOP]):
            return ()
        samples.sort(key=lambda sample: -sum(len(cells) > 1 for _, cells in sample))
        lone = parse_loosely(top, LONE)
        return header.find_text(samples[0], self.wanted) or header.find_text(lone, self.wanted)

    def lay_out_by_name(self, top: list[Line], sample: list[Row]) -> None:
        """The header is the line that best names the columns, and it shows the separator."""
        readings = [
            (naming(cells, self.wanted.names), number, separator)
            for number, line in top[:TOP]
            for separator in SEPARATORS + LONE
            if self.may_be_header(cells := split(line, separator), separator, number == top[0][0], line)
        ]
        fit, number, separator = max(readings, key=lambda reading: reading[0], default=(0, 0, ""))
        if fit:
            self.separator = "" if self.plain and separator == LONE else separator
            row = next(self.records(number - 1, separator))
            self.use_header(row, len(row[1]))
        elif self.plain and not (self.wanted.header == "yes" and sample and len(sample[0][1]) > 1):
            self.header_line = top[0][0] if top and self.wanted.header == "yes" else 0
            self.columns = ["text"]
            if "\t" not in "".join(line for _, line in top):  # else look_for_glue has better advice
                fix = "each line is a text, so leave out --text-column and --label-column"
                if named := [name for name in self.wanted.names if name != "text"]:
                    raise MissingColumn(f"{self.path} has no header with {quoted(named)}: {fix}")
        else:  # only for the message that lists the columns
            rows = [split(line, separator) for _, line in top[:TOP] for separator in SEPARATORS]
            self.separator = ","
            self.columns = max(rows, key=filled, default=[])
            if sample and len(sample[0][1]) > 1:
                self.columns = sample[0][1]

    def may_be_header(self, cells: list[str], separator: str, first: bool, line: str) -> bool:
        """Prose can hold the word "text" too, so a plain text file needs more than that."""
        if separator == LONE:
            return first or not self.plain
        if self.plain and separator != "\t":
            signs = (first, separator + " " not in line, naming(cells, [str(self.wanted.label)]))
            return len(cells) > 1 and sum(signs) >= 2
        return len(cells) > 1

    def lay_out_by_number(self, sample: list[Row], separator: str) -> None:
        self.separator = separator
        row = header.find_header(self.path, sample, self.wanted)
        widths = Counter(len(cells) for _, cells in sample if len(cells) > 1)
        if row:
            width = len(row[1])
        elif separator == "\t":
            width = max(widths, default=1)
        else:  # a longer row has a separator in an unquoted text, and must be reported
            width = min(widths, key=lambda width: (-widths[width], width), default=1)
        self.use_header(row, width)

    def look_for_glue(self, texts: list[str]) -> None:
        """Each line is about to be taken whole, which is wrong if it holds a label too."""
        tabbed = sum("\t" in text for text in texts)
        if self.plain and 2 * tabbed > len(texts):
            fix = f"{BY_NUMBER}, or by name; --text-column 1 2 joins them"
            raise MissingColumn(f"{self.path} has tabs, but no header with the text's column: {fix}")
        doubts = [f"some have a tab: if it sets off a label, {BY_NUMBER}"] if tabbed else []
        for pattern, doubt in GLUED.items():
            matches = sum(bool(re.search(pattern, text)) for text in texts)
            if len(texts) > 1 and matches >= 0.9 * len(texts):
                doubts.append(doubt)
        if doubts:
            hint = f"The lines of {shown(self.path.name)} are taken whole as texts, but {doubts[0]}."
            self.notices.append(Hint(hint))

    def most_rows(self) -> int:
        return source.count_lines(self.path)

    def rows(self) -> Iterator[Row]:
        if not self.separator:
            skip = max(self.above, self.header_line)
            return ((number, [line.rstrip("\r\n")]) for number, line in enumerate(self.lines(skip), skip + 1))
        rows = self.records(max(self.above, self.header_line - 1), self.separator)
        return itertools.islice(rows, bool(self.header_line), None)

    def records(self, skip: int, separator: str) -> Iterator[Row]:
        """Rows below the first `skip` lines. Many a TSV is unquoted, so there a stray quote is just text."""
        rest = self.lines(skip)
        dialect = csv.reader([], delimiter=separator, skipinitialspace=True, strict=True).dialect
        number = skip + 1
        fix = "quote the text, doubling its own quotes"
        while (first := next(rest, None)) is not None:
            rest, again = itertools.tee(rest)  # the lines that a stray quote takes are read again
            reader = csv.reader(itertools.chain([first], rest), dialect)
            try:
                cells = next(reader)
                count = reader.line_num
            except csv.Error as error:
                cells = first.rstrip("\r\n").split("\t")
                rest, count = again, 1
                if separator != "\t" or len(cells) != len(self.columns):
                    cause = TOO_LONG if "field limit" in str(error) else f"{error}: {fix}"
                    raise UserError(f"{self.where(number)}: {cause}") from error
            if count > 1 and max(map(len, cells)) > MAX_CHARACTERS:  # the program may have raised csv's limit
                raise UserError(f"{self.where(number)}: {TOO_LONG}")
            if count > 1 and separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise UserError(f"{self.where(number)}: a quote seems to swallow the next rows: {fix}")
            yield number, cells
            number += count


def split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def parse_loosely(top: list[Line], separator: str) -> list[Row]:
    """The filled rows of a file's first lines, whatever is wrong with their quotes."""
    reader = csv.reader((line for _, line in top), delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    with suppress(csv.Error):
        for cells in reader:
            if filled(cells):
                rows.append((top[start][0], cells))
            start = reader.line_num
    return rows
