"""A person's file of texts as a table: its columns, its records, and what it says of each text."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from dal import MAX_TEXTS, UserError, require
from dal_text.files import source, spelling, tagged
from dal_text.files.annotations import judged, submitted
from dal_text.files.bibliography import Papers, tagged_papers
from dal_text.files.broken_rows import ShortRows, spill_columns, spilled
from dal_text.files.columns import MAX_CLASSES, TITLES, SpareColumns, paper_columns, position
from dal_text.files.contents import Contents, Copy, Counts, Record, RowLabels, sole
from dal_text.files.delimited import BY_NUMBER, Delimited
from dal_text.files.frame import FRAME, Frame, is_frame
from dal_text.files.header import as_number, filled, survey_rows
from dal_text.files.identities import Identities
from dal_text.files.json_objects import Objects
from dal_text.files.opening import WORKBOOKS, as_columns, as_encodings, as_paths, open_source
from dal_text.files.own_output import added_columns, offer_answers
from dal_text.files.paper import Paper, fields_of, joined, positions
from dal_text.files.source import SAMPLE, Column, Disputed, Hint, Ignored, MissingColumn, Source, Wanted
from dal_text.files.spelling import Spellings, class_name, class_names, counted, label_in, quoted, shown, tidy
from dal_text.messages import remark
from dal_text.tables import as_text

TOO_MANY = f"there are more than {MAX_TEXTS:,} records: use a sample"


@dataclass
class Tally:
    """What the latest pass over a file met."""

    rows: int = 0  # with a text
    empty: int = 0  # with no cell filled
    textless: int = 0  # with other cells filled
    unaccepted: int = 0  # with a label that a person rejected or ignored
    hints: list[Hint] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)  # distinct texts, if the pass was for the labels


class Table:
    """A person's file of texts: a table, JSON, lines, papers, a folder or a frame. Iterating gives Records.

    Several files of papers are read as one, each with its own `encoding`. `known` is as for `Identities`.
    A column is a name or a number from 1, and several text columns are joined. `header` is auto, yes or no.
    `blank` lists labels that mean unlabelled, and `classes` those that only look as if they did.
    `scan` and `labels` leave what the user should know in `notices`, and print it unless `quiet`.
    """

    def __init__(
        self,
        path: str | Path | Sequence[str | Path],
        text_column: Column | Sequence[Column] = "text",
        label_column: Column = "label",
        encoding: str | Sequence[str] = "utf-8",
        *,
        worksheet: str = "",
        header: str = "auto",
        blank: Sequence[str] = (),
        classes: Sequence[str] = (),
        quiet: bool = False,
        known: Mapping[str, str] | None = None,
    ) -> None:
        require(header in ("auto", "yes", "no"), f"--header is {header!r}: give auto, yes or no")
        self.paths = [FRAME] if is_frame(path) else as_paths(path)
        self.path = self.paths[0]
        wanted = Wanted(as_columns(text_column), as_columns([label_column])[0], header)
        require(wanted.text, "--text-column is empty: give a column's name or number")
        self._blank = class_names(blank)
        self._classes = class_names(classes) - self._blank - {""}
        self._quiet = quiet
        self.notices: list[str] = []
        self.spellings = Spellings()  # of the classes that have been read so far
        self._tally = Tally()
        self._known = known or {}
        encodings = as_encodings(encoding, self.paths)
        sheet = str(worksheet)
        self._source = Frame(path, wanted) if is_frame(path) else self._open(wanted, encodings, sheet)
        self.columns = self._source.columns
        self.where = self._source.where
        self._added = added_columns(self.columns)
        self._guarded = self._added and isinstance(self._source, Delimited)  # apostrophes before formulas
        self.found_text = self._source.found_text
        self._find_columns(self._source.wanted)
        self._votes = RowLabels(self.where, self._label, self._classes)
        self._survey_end = self._skip_survey_rows() if self._source.header_line else 0
        self._is_workbook = self.path.suffix.lower() in WORKBOOKS and not isinstance(self._source, Papers)
        self.spill_ats = self._find_spills()

    def _open(self, wanted: Wanted, encodings: list[str], worksheet: str) -> Source:
        books = any(path.suffix.lower() in WORKBOOKS for path in self.paths)
        require(books or not worksheet, f"{self.path} is not a workbook: leave out --worksheet")
        if len(self.paths) == 1 and not tagged.is_tagged(self.path, encodings[0]):
            return open_source(self.path, wanted, encodings[0], worksheet)
        files = {}
        hints: list[str] = []
        for at, (path, encoding) in enumerate(zip(self.paths, encodings, strict=True)):
            try:
                papers = papers_in(path, wanted.label, encoding, worksheet, hints)
                files[path] = list(itertools.islice(papers, MAX_TEXTS + 1))
            except source.Undecodable as error:
                names = ",".join([*encodings[:at], "cp1252", *encodings[at + 1 :]])
                fix = f"name each file's, as in --encoding {names}, or utf-16 for Excel's Unicode text"
                raise UserError(f"{path} is not in the encoding {encoding}: {fix}") from error
            require(sum(map(len, files.values())) <= MAX_TEXTS, TOO_MANY)
        merged = Papers(files, wanted, self._known, self._classes)
        merged.notices = hints + merged.notices
        return merged

    def _skip_survey_rows(self) -> int:
        """The number of the last row below the header that holds a survey's questions, or 0."""
        top: list[source.Row] = []
        with suppress(UserError):  # a bad row is reported in its turn
            rows = (row for row in itertools.islice(self._source.rows(), SAMPLE) if filled(row[1]))
            top.extend(itertools.islice(rows, 2))
        count = survey_rows(self.columns, [cells for _, cells in top])
        if not count:
            return 0
        self._source.remarks.append(f"{counted(count, 'more row')} of the survey's header skipped")
        return top[count - 1][0]

    def _find_spills(self) -> list[int]:
        """Beside a workbook's table people keep notes, so there only the columns after the text count."""
        is_delimited = isinstance(self._source, Delimited)
        if self._survey_end or not (is_delimited or self._is_workbook):
            return []
        return spill_columns(self._source, self.text_ats, self.label_at, shifts=is_delimited)

    def _find_columns(self, wanted: Wanted) -> None:
        lone = wanted.header == "no" and wanted.text == ("text",) and len(self.columns) == 1
        self.text_ats = [0] if lone else [self.column(column) or 0 for column in wanted.text]
        require(len(set(self.text_ats)) == len(self.text_ats), "--text-column repeats a column: give it once")
        chosen = wanted.label != "label"
        self.label_at = self.column(wanted.label, needed=chosen)
        if self.label_at in self.text_ats:
            require(not chosen, "--text-column and --label-column give the same column: change one")
            self.label_at = None
        self._status_at = position(self.columns, [f"{class_name(wanted.label)}.status"])  # Argilla's

    def column(self, name: Column, needed: bool = True) -> int | None:
        """The position of a column, from its name in any letter case or from its number."""
        found = []
        if isinstance(name, str):
            found = [at for at, column in enumerate(self.columns) if class_name(column) == class_name(name)]
        fix = "rename all but one, or give its number"
        require(len(found) < 2, f"{self.path} has {len(found)} columns named {name!r}: {fix}")
        number = as_number(name)
        if not found and isinstance(number, int) and 0 < number <= len(self.columns):
            return number - 1
        if needed and not found:
            raise MissingColumn(f"{self.path} has no column {name!r}: {self._column_fix(number)}")
        return found[0] if found else None

    def _column_fix(self, column: Column) -> str:
        if not self.columns:
            return "it is empty"
        if isinstance(column, int):
            return f"give a number from 1 to {len(self.columns)}"
        fix = f"give --text-column and --label-column from {str(self.columns)[:400]}"
        if isinstance(self._source, Papers):
            return f"give --text-column from {self.columns[:-1]}"
        if isinstance(self._source, Objects):
            return f"{fix}, or a key within a key as data.text"
        return f"{fix}; or, if it has no header, {BY_NUMBER}"

    @cached_property
    def _identities(self) -> Identities | None:
        """None unless the rows are papers, and the text is their title or abstract or both."""
        if isinstance(self._source, Papers):
            return self._source.identities
        names = {at: name for name, at in positions(tuple(self.columns)).items()}
        text = [names.get(at, "") for at in self.text_ats]
        if not paper_columns(self.columns) or not set(text) <= {"title", "abstract"}:
            return None
        papers = [self._paper(record) for record in itertools.islice(self, MAX_TEXTS + 1) if record.text]
        require(self._tally.rows + self._tally.textless <= MAX_TEXTS, TOO_MANY)
        return Identities(papers, text, self._known)

    def used_ats(self) -> set[int | None]:
        """The columns on which the texts and their classes depend."""
        cited = positions(tuple(self.columns)).values() if self._identities else ()
        return {*self.text_ats, self.label_at, self._status_at, *cited}

    def _paper(self, record: Record) -> Paper:
        if isinstance(self._source, Papers):
            return self._source.copies[record.line - 1][0]
        return Paper(self.where(record.line), fields_of(self.columns, record.cells), [])

    def key(self, record: Record) -> str:
        """What a row's copies share, and its answers are stored under. Empty if it has no text."""
        return self._identities.key(self._paper(record)) if self._identities and record.text else record.text

    def fields(self, record: Record) -> tagged.Fields:
        """A row, joined with its copies, under RIS's tags. One that has no title gets its text as one."""
        if self._identities and (key := self.key(record)):
            return joined(self._identities.copies[key]).fields
        fields = self._paper(record).fields
        return fields if {"TI", "AB"} & fields.keys() or not record.text else fields | {"TI": [record.text]}

    def papers(self, records: Iterable[Record] | None = None) -> Iterator[tuple[str, tagged.Fields]]:
        """The key and the `fields` of each paper or text among `records`, by default the table's own."""
        seen = set()
        for record in self if records is None else records:
            key = self.key(record)
            if not key or key not in seen:
                seen.add(key)
                yield key, self.fields(record)

    def merges(self) -> dict[str, list[Copy]]:
        """The records of each paper or text of which `read` met several. The one that is shown is first."""
        if not self._identities:
            rows = ((text, rows) for text, rows in self._votes.rows.items() if len(rows) > 1)
            return {text: [Copy(self.where(line), text) for line, _ in copies] for text, copies in rows}
        papers = ((key, copies) for key, copies in self._identities.copies.items() if len(copies) > 1)
        return {key: [Copy(c.where, *map(c.cell, Copy._fields[1:])) for c in same] for key, same in papers}

    def __iter__(self) -> Iterator[Record]:
        return (record for record, is_filled in self._rows() if is_filled)

    def every_row(self) -> Iterator[Record]:
        """With the empty rows and any repeated header, so that output lines up with the file.

        Only the empty rows below a table's last are left out, of which a spreadsheet may save thousands.
        """
        is_table = self._source.header_line and len(self.columns) > 1
        waiting: list[Record] = []
        for record, is_filled in self._rows():
            waiting.append(record)
            if is_filled or not is_table:
                yield from waiting
                waiting = []

    def _rows(self) -> Iterator[tuple[Record, bool]]:
        tally = self._tally = Tally()
        width = len(self.columns)
        label_of = lru_cache(4 * MAX_CLASSES)(self._label)
        short_rows = ShortRows(self._source, self.text_ats)
        for number, row in self._source.rows():
            if number <= self._survey_end:
                continue
            if "".join(row[width:]).strip():
                raise UserError(f"{self.where(number)} has more than {width} cells: quote its text")
            cells = row[:width] + [""] * (width - len(row))
            if self._is_workbook:
                self._check_calculated(number, cells)
            if not "".join(cells).strip() and not isinstance(self._source, Papers):
                tally.empty += 1
                yield Record(number, cells, "", ""), False
                continue
            if self._source.header_line and self._repeats_header(cells):
                yield Record(number, cells, "", ""), False
                continue
            for at in self.spill_ats:
                if cells[at].strip():
                    raise spilled(self.where(number), cells, at, sorted({*self.text_ats, *self.spill_ats}))
            if isinstance(self._source, Delimited):
                short_rows.add(number, row)
            if self._guarded:
                cells = [cell[1:] if as_text(cell[1:]) == cell else cell for cell in cells]
            text = tidy(" ".join([cells[at] for at in self.text_ats]))
            cell = self._label_cell(number, cells)
            label = "" if isinstance(cell, Disputed | Ignored) else label_of(cell)
            tally.unaccepted += isinstance(cell, Ignored) and bool(label_of(cell))
            tally.rows += bool(text)
            tally.textless += not text
            yield Record(number, cells, text, label), True
        tally.hints = short_rows.finish()

    def _label_cell(self, line: int, cells: list[str]) -> str:
        if self.label_at is None:
            return ""
        cell = cells[self.label_at]
        if self._source.from_prodigy:
            cell = judged(cell, cells[self.columns.index("answer")])
        return cell if self._status_at is None else submitted(cell, cells[self._status_at], self.where(line))

    def _label(self, cell: str) -> str:
        label = label_in(cell)
        return "" if class_name(label) in self._blank else self.spellings.meet(label)

    def _repeats_header(self, cells: list[str]) -> bool:
        """As it does where files were joined, or where a header is merged over two rows."""
        if self.label_at is None:
            return cells == self.columns
        for at in (self.label_at, *self.text_ats):
            if cells[at].strip().lower() != self.columns[at].strip().lower():
                return False
        return True

    def _check_calculated(self, number: int, cells: list[str]) -> None:
        for at in (*self.text_ats, self.label_at):
            if at is not None and isinstance(cells[at], source.Uncalculated):
                cause = f"has a formula with no stored result under {quoted([self.columns[at]])}"
                fix = "open the workbook in a spreadsheet and save it, or store the cell as text"
                raise UserError(f"{self.where(number)} {cause}: {fix}")

    def scan(self) -> None:
        """Go through the file, so that a bad row is reported before any output."""
        for _ in self:
            pass
        self._notify(self._layout_notices())

    def labels(self, visit: Callable[[Record], None] = lambda record: None) -> dict[str, str]:
        """Each distinct text with its class: "" if it has none, or if its copies disagree."""
        contents = self.read(visit)
        classes = defaultdict(list)
        for key, text in contents.texts.items():
            classes[text].append(contents.labels[key])
        return {text: sole(names) for text, names in classes.items()}

    def read(self, visit: Callable[[Record], None] = lambda record: None) -> Contents:
        """`visit` is called with one record of each key: the one to show."""
        self.refuse_too_many()
        votes = self._votes = RowLabels(self.where, self._label, self._classes)
        papers = self._identities
        spare = SpareColumns(self.columns, used={*self.used_ats(), *self._added})
        aliases: dict[str, str] = {}
        for record in self:
            if not (key := self.key(record)):
                continue
            if papers.copies[key][0].where == self.where(record.line) if papers else key not in votes.rows:
                visit(record)
            votes.add(key, record, self._label_cell(record.line, record.cells))
            if not votes.classes:
                spare.add(record.cells)
            if self._guarded:  # dal 0.4 kept the apostrophes
                former = tidy(" ".join(as_text(record.cells[at]) for at in self.text_ats))
                aliases |= {former: key} if former != key and former in self._known else {}
        require(votes.rows, f"{self.path} has no texts: check --text-column")
        ids = len(votes.classes) >= len(votes.rows) >= 20
        require(not ids, f"no two texts in {self.path} share a class: is --label-column an id? Name another")
        spelling.check_classes(self.path, votes.classes, self._classes)
        notices = self._layout_notices()
        labels, disputes = votes.settled()
        if count := len(disputes.keys() | votes.denied()):
            notices.append(f"Unlabelled, as their copies or annotations disagree: {counted(count, 'text')}.")
        if not (votes.classes or votes.rejected) and (names := spare.likely_labels()):
            fix = "if one holds the classes, give it with --label-column"
            notices.append(Hint(f"No row has a label, but there are values under {quoted(names, 5)}: {fix}."))
        self._notify(notices + offer_answers(self.columns, self.label_at, self))
        self._tally.classes = Counter(labels.values())
        if papers:
            return Contents(papers.texts, labels, disputes, papers.aliases, papers.citations)
        texts = {key: self._source.text_of_key(key) for key in self._known if key not in labels}
        aliases |= {key: text for key, text in texts.items() if text in labels}
        citations = {key: stored for key, stored in self._known.items() if stored}
        return Contents({text: text for text in labels}, labels, disputes, aliases, citations)

    def refuse_too_many(self) -> None:
        """In a pass of its own, which is many times quicker than `read`."""
        if self._source.most_rows() <= MAX_TEXTS:
            return
        texts = {hash("")}
        for _, row in self._source.rows():
            texts.add(hash(tidy(" ".join([row[at] for at in self.text_ats if at < len(row)]))))
            if len(texts) > MAX_TEXTS + 1:
                raise UserError(f"{self.path} has more than {MAX_TEXTS:,} texts: use a sample")

    def _notify(self, notices: list[str]) -> None:
        self.notices = notices
        if not self._quiet:
            for notice in notices:
                remark(notice)

    def _layout_notices(self) -> list[str]:
        tally = self._tally
        notices = [*self._source.notices, *tally.hints]
        if tally.textless:
            names = quoted(self.columns[at] for at in self.text_ats)
            joined = len(self.text_ats) > 1
            fix = "they are left out" if joined else "--text-column takes several columns, and joins them"
            notices.append(f"No text under {names} in {counted(tally.textless, 'filled row')}: {fix}.")
        if tally.unaccepted:
            notices.append(f"Not used: {counted(tally.unaccepted, 'label')} answered with reject or ignore.")
        return notices

    def counts(self) -> Counts:
        """What `labels` met, as a flow diagram of a review reports it."""
        tally = self._tally
        require(tally.classes, "the counts are known once `labels` has read the file")
        records = {str(self.path): tally.rows + tally.textless}
        if isinstance(self._source, Papers):
            records = self._source.records
        texts = tally.classes.total()
        return Counts(records, sum(records.values()) - texts - tally.textless, tally.textless, texts)

    def summary(self) -> str:
        """One line on what the latest pass read. After `labels` it includes duplicates and classes."""
        tally = self._tally
        remarks = f" ({', '.join(self._source.remarks)})" if self._source.remarks else ""
        start = f"Read {', '.join(shown(path.name) for path in self.paths)}{remarks}"
        empty = counted(tally.empty + tally.textless, "empty row")
        if not tally.classes:
            return f"{start}: {counted(tally.rows, 'text')}, {empty}."
        texts = tally.classes.total()
        duplicates = counted(self.counts().duplicates, "duplicate")
        counts = sorted((-count, name) for name, count in tally.classes.items() if name)
        classes = ", ".join(f"{shown(name)}: {-count:,}" for count, name in counts)
        labelled = f"{texts - tally.classes['']:,} with a label in the file" + (
            f" ({classes})" if classes else ""
        )
        return f"{start}: {counted(texts, 'text')}, {duplicates}, {empty}, {labelled}."


def papers_in(path: Path, label: Column, encoding: str, worksheet: str, hints: list[str]) -> Iterator[Paper]:
    """The records of a tagged export, or the rows of a table with titles, whose `hints` are added."""
    if tagged.is_tagged(path, encoding):
        yield from tagged_papers(path, encoding, label)
        return
    table = table_of_papers(path, encoding, worksheet if path.suffix.lower() in WORKBOOKS else "")
    table.label_at = table.column(label, needed=False)
    for record in table:
        cell = table._label_cell(record.line, record.cells)
        labels = [] if table.label_at is None else ["" if isinstance(cell, Ignored) else cell]
        yield Paper(table.where(record.line), fields_of(table.columns, record.cells), labels)
    hints += table._tally.hints


def table_of_papers(path: Path, encoding: str, worksheet: str) -> Table:
    for title in TITLES:
        with suppress(MissingColumn):
            return Table(path, title, encoding=encoding, worksheet=worksheet)
    raise UserError(f"{path} has no column 'title': several files are read as one only if they list papers")
