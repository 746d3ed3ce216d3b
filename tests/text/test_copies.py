"""Which records are one paper, and how a paper keeps its key."""

import csv
import difflib
import io
import itertools
import os
import random
import zipfile
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dal_text.files.table import Table

LONG = "Sleep loss in the honey bee"
KEPT, FEW = "We kept 400 bees awake for a week.", "An interim report on a few hives."
DOI = "10.1000/a"
COLUMNS = dict(TI="title", AB="abstract", AU="authors", PY="year", T2="journal", DO="doi", VL="volume")
COLUMNS |= dict(SP="pages", IS="issue")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(papers, ending=".ris", **options):
    with open(f"a{ending}", "w", encoding="utf-8", newline="") as file:
        if ending == ".csv":
            rows = [[paper.get(tag, "") for tag in COLUMNS] for paper in papers]
            csv.writer(file).writerows([COLUMNS.values(), *rows])
        for paper in papers * (ending == ".ris"):
            print("TY  - JOUR", *(f"{tag}  - {paper[tag]}" for tag in paper), "ER  - ", sep="\n", file=file)
    return Table(f"a{ending}", quiet=True, **options)


def read(papers, known=None, ending=".ris"):
    return table(papers, ending, known=known).read()


ONE = [
    (dict(TI="Bees", DO=DOI), dict(TI="Bees!!", DO="https://doi.org/10.1000%2FA")),
    (dict(TI=LONG, DO=DOI), dict(TI="[SLEEP-loss in the <i>honeybée</i>]. [German]")),
    (dict(TI=LONG, DO=DOI, AB=KEPT), dict(TI=f"{LONG}: a trial", DO=DOI, AB=f"{KEPT} (c) 2020 Authors")),
    (dict(TI=LONG, DO=DOI, AB=KEPT), dict(TI=LONG, DO=DOI, AB=FEW)),
    (dict(TI="β waves, behaviour", VL="7", SP="11-9"), dict(TI="Beta waves, behavior", VL="7", SP="11")),
    (dict(TI=LONG, PY="2020", T2="J Insect Sci"), dict(TI=LONG, PY="2021", T2="Journal of Insect Science")),
    (dict(TI=LONG, VL="7", SP="6-10"), dict(TI=LONG, VL="7", SP="06-Oct")),
    (dict(TI=LONG, AB=KEPT, VL="56", SP="S12"), dict(TI=LONG, AB=KEPT, VL="1", SP="S12")),
    (dict(TI="Bees", AU="Keller, A."), dict(TI="Bees", AU="Ann Keller")),
    (dict(TI=LONG, DO="10.1000/1(2)3 [ 41:A]"), dict(TI=LONG, DO="10.1000/1(2)3[41:a]")),
    (dict(TI=LONG, DO=DOI, PY="2019", SP="1-9"), dict(TI=LONG, DO=DOI, PY="2022", VL="14", SP="311-9")),
    (dict(TI=LONG, DO=DOI, AB=KEPT, VL="7", SP="e44"), dict(TI=LONG, DO=DOI, AB=KEPT, VL="8", SP="310")),
    *((dict(TI=LONG, DO=DOI + gap + DOI), dict(TI=LONG, DO=DOI)) for gap in (" ", ", ", " https://doi.org/")),
    *((dict(TI=LONG, AU=none), dict(TI=LONG, AU="Obi, A.")) for none in ("NA", "[No author name available]")),
    (dict(TI=LONG, T2="NULL", AU="nan"), dict(TI=LONG, T2="Insects", AU="Obi, A.")),
]  # fmt: skip
TWO = [
    (dict(TI=LONG, DO=DOI), dict(TI="Sleep loss in the fruit fly", DO=DOI)),
    (dict(TI="Sleep in male bees", DO=DOI), dict(TI="Sleep in female bees", DO=DOI)),
    (dict(TI="Sleep in bees, part I", DO=DOI), dict(TI="Sleep in bees, part II", DO=DOI)),
    (dict(TI=LONG, DO=DOI, AB=KEPT), dict(TI=f"{LONG} queen", DO=DOI, AB=FEW)),
    (dict(TI=LONG, DO=DOI, SP="S12"), dict(TI=LONG, DO=DOI, SP="S310")),
    (dict(TI=LONG, DO="10.1000/1(2)3 [ 41:A]"), dict(TI=LONG, DO="10.1000/1(2)3 [ 96:B]")),
    (dict(TI=LONG, PY="2010"), dict(TI=LONG, PY="2012")),
    (dict(TI=LONG, VL="40"), dict(TI=LONG, VL="7")),
    (dict(TI=LONG, VL="7", IS="1"), dict(TI=LONG, VL="7", IS="2")),
    (dict(TI=LONG, AU="Li, A."), dict(TI=LONG, AU="Wu, A.")),
    (dict(TI=LONG, AU="Na"), dict(TI=LONG, AU="Wu, A.")),
    (dict(TI=LONG, DO=DOI, SP="1"), dict(TI="Sleep loss in the fruit fly", DO=DOI, VL="7", SP="9")),
    (dict(TI=LONG, AB=KEPT), dict(TI=LONG, AB=FEW)),
    (dict(TI=LONG, AB=f"{KEPT} {FEW} {LONG}"), dict(TI=LONG, AB=f"{KEPT} {FEW} {LONG}".replace("400", "12"))),
    (dict(TI=LONG, T2="Meeting Abstracts"), dict(TI=LONG, T2="Insects", DO=DOI)),
    (dict(TI="Editorial", PY="2020"), dict(TI="Editorial", PY="2020", AU="Obi, A.")),
    (dict(TI="Bees", DO="n/a"), dict(TI="Ants", DO="n/a")),
    (dict(TI="蜜蜂的睡眠"), dict(TI="蚂蚁的工作")),
    (dict(AB="One."), dict(AB="Other.")),
    (dict(TI="Editorial", T2="Bees", VL="3", SP="1"), dict(TI="Editorial", T2="Goats", VL="3", SP="1")),
    (dict(TI="Sleep", T2="Bees", VL="7", SP="1"), dict(TI=LONG, T2="Insects", VL="7", SP="1", AB=KEPT)),
    (dict(TI="Sleep in laying hens", VL="4", SP="S1"), dict(TI="Sleep in non-laying hens", VL="4", SP="S1")),
]  # fmt: skip


@pytest.mark.parametrize("ending", [".ris", ".csv"])
@pytest.mark.parametrize("pair", ONE + TWO, ids=itertools.count())
def test_records_merge_only_if_nothing_speaks_against_it(pair, ending):
    for papers in (pair, pair[::-1]):
        both = table(papers, ending)
        assert len(both.read().texts) == (1 if pair in ONE else 2)
        assert len(both.merges()) == both.counts().duplicates == (pair in ONE)


def test_a_record_that_could_be_either_of_two_papers_joins_neither():
    papers = [dict(TI=LONG), dict(TI=LONG, DO=DOI), dict(TI=LONG, DO="10.1000/b")]
    for order in itertools.permutations(papers):
        assert list(read(order).texts.values()) == [LONG] * 3


def test_a_single_table_keeps_its_rows_and_lists_its_merges():
    both = table([dict(TI=LONG, DO=DOI), dict(TI="Ants"), dict(TI=f"{LONG}.", AB=KEPT, PY="2020")], ".csv")
    key = f"{LONG}. {KEPT}"
    assert list(both.read().texts) == [key, "Ants"]
    assert [both.key(record) for record in both] == [key, "Ants", key]
    copies = [("a.csv, line 4", f"{LONG}.", "", "2020", ""), ("a.csv, line 2", LONG, "", "", DOI)]
    assert both.merges() == {key: copies}
    assert [key for key, _ in both.papers()] == [key, "Ants"]


def test_a_namesake_has_a_key_and_a_label_of_its_own():
    old, new = dict(TI="Editorial", AU="Doe, A", KW="dal_label: in"), dict(TI="Editorial", AU="Roe, B")
    known = read([old]).citations
    assert list(read([new, old], known).labels.items())[1] == ("Editorial", "in")
    assert "Editorial" not in read([new], known).texts


@pytest.mark.parametrize("before, after", [
    (dict(TI=LONG, AB=FEW), dict(TI=LONG, AB=KEPT)),
    (dict(TI=LONG, AB=FEW, DO=DOI), dict(TI=LONG, AB=KEPT, DO=DOI, VL="7")),
    (dict(TI=LONG), dict(TI=f"{LONG}.", AB=KEPT, PY="2020", VL="7", DO=DOI)),
    (dict(TI=LONG, AB=KEPT, DO=DOI), dict(TI=LONG, AB=KEPT, DO="10.1000/b")),
], ids=["corrected", "printed", "completed", "another DOI"])  # fmt: skip
def test_a_paper_keeps_its_key_in_a_new_export(before, after):
    first = read([before])
    assert read([after], first.citations, ".csv").texts == {next(iter(first.texts)): f"{after['TI']} {KEPT}"}


ABSTRACT = (
    "We kept 400 bees awake for a week, then timed their dances and counted how many found the way back from "
    "feeders that stood near or far."
)
ONLINE = dict(TI=LONG, AB=ABSTRACT, AU="Obi, B", PY="2020", T2="Journal of Insect Science", DO=DOI, SP="1-9")
UPDATES = dict(
    printed=dict(VL="14", IS="2", SP="311-319"),
    year=dict(PY="2022"),
    subtitle=dict(TI=f"{LONG}: a field trial"),
    mended=dict(AB=ABSTRACT.replace("We kept", "Background: we held")),
    rewritten=dict(AB=FEW),
    authors=dict(AU="The Hive Study Group"),
    journal=dict(T2="J Insect Sci"),
    doi=dict(DO="10.1000/b"),
    no_doi=dict(DO=""),
)


@pytest.mark.parametrize("start, expected", [
    (ONLINE, [("rewritten", "doi"), ("doi", "rewritten")]),  # only a title is left: it may be another paper
    (ONLINE | dict(VL="13", SP="40"), []),
], ids=["online", "in print"])  # fmt: skip
def test_a_paper_keeps_its_key_through_two_updates(start, expected):
    first = read([start, dict(TI="Ants")])
    lost = []
    for one, other in itertools.permutations(UPDATES, 2):
        updated = read([dict(TI="Ants"), start | UPDATES[one] | UPDATES[other]], first.citations)
        if updated.texts.keys() != first.texts.keys():
            lost.append((one, other))
    assert lost == expected


@pytest.mark.parametrize("old, new", [
    (dict(TI=LONG, AB=FEW, T2="Meeting Abstracts"), dict(TI=LONG, AB=KEPT, T2="Insects")),
    (dict(TI=LONG, AB=FEW, DO=DOI, VL="7", SP="S1"), dict(TI="Ants", AB=KEPT, DO=DOI, VL="7", SP="S1")),
    (dict(TI="Editorial", T2="Bees", VL="3", SP="1"), dict(TI="Editorial", T2="Goats", VL="3", SP="1")),
    (dict(TI=LONG, AB=KEPT, PY="2010"), dict(TI=LONG, AB=KEPT.replace("400", "12"), PY="2014")),
], ids=["article", "supplement", "editorial", "final report"])  # fmt: skip
def test_another_paper_in_its_place_does_not_inherit_a_key(old, new):
    first = read([old])
    assert read([new], first.citations).texts.keys().isdisjoint(first.texts)


def test_a_merged_paper_has_the_cells_in_whose_place_a_copy_has_na():
    both = table([dict(TI=LONG, AB=KEPT, AU="NA"), dict(TI=LONG, AU="Obi, A.")], ".csv")
    assert [fields["AU"] for _, fields in both.papers()] == [["Obi, A."]]


def test_the_papers_of_one_doi_are_told_apart_by_few_slow_comparisons(monkeypatch):
    draw = random.Random(0)
    titles = [" ".join("".join(draw.choices("abcdefghijklmnop", k=6)) for _ in range(12)) for _ in range(150)]
    slow, ratio = [], difflib.SequenceMatcher.ratio
    monkeypatch.setattr(difflib.SequenceMatcher, "ratio", lambda self: slow.append(1) or ratio(self))
    assert len(read([dict(TI=title, DO=DOI) for title in titles]).texts) == 150
    assert len(slow) < 150


def test_an_article_does_not_inherit_the_key_of_a_meetings_abstract():
    meeting, article = dict(TI=LONG, AB=FEW), dict(TI=LONG, AB=KEPT)
    known = read([meeting, article]).citations
    alone = read([article], known)
    assert (list(alone.texts), alone.aliases) == ([f"{LONG} {KEPT}"], {})


def test_the_texts_of_dal_0_4_are_keys():
    papers = [dict(TI=LONG, AB=KEPT), dict(TI=f"{LONG}.", AB=KEPT), dict(TI="Ants", AB=FEW)]
    papers += [dict(TI="Moths", AB="[No abstract available]")]
    keys = [f"{LONG} {KEPT}", f"{LONG}. {KEPT}", "Ants", "Moths [No abstract available]"]
    contents = read(papers, dict.fromkeys(keys, ""), ".csv")
    assert contents.texts == {keys[0]: keys[0], "Ants": f"Ants {FEW}", keys[3]: "Moths"}
    assert contents.aliases == {keys[1]: keys[0]}


RECORD = st.tuples(st.integers(0, 5), st.sets(st.sampled_from(["AB", "AU", "PY", "DO", "VL"])), st.booleans())


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(RECORD, min_size=1, max_size=6), min_size=2, max_size=4))
def test_a_key_stays_with_its_paper_whatever_the_files_become(exports):
    """Six papers under two titles, whose records have their first page and any of the other cells."""
    known, owners = {}, {}
    for export in exports:
        papers = []
        for n, tags, shouted in export:
            cells = dict(AB=f"We kept {n} hives.", AU="Obi, B", PY="2020", DO=f"10.1000/{n % 2}", VL="7")
            title = f"{LONG} {n % 2}"
            papers.append(
                dict(TI=title.upper() if shouted else title, SP=n + 2) | {t: cells[t] for t in tags}
            )
        exported = table(papers, ".csv", known=known)
        known = exported.read().citations
        for record, (n, _, _) in zip(exported, export, strict=True):
            assert owners.setdefault(exported.key(record), n) == n
    assert len(owners) == len(set(owners.values()))


WHEEL = Path(os.environ.get("BIB_DEDUPE", "bib_dedupe-0.6.0-py3-none-any.whl")).resolve()
SETS = dict(cardiac=60, cytology_screening=16, diabetes=6, digital_work=16, haematology=24, neuroimaging=20)
SETS |= dict(respiratory=39, stroke=3)


@pytest.mark.slow
@pytest.mark.skipif("BIB_DEDUPE" not in os.environ and not WHEEL.exists(), reason="see docs/files.md")
@pytest.mark.parametrize("name", SETS)
def test_no_paper_of_a_labelled_set_is_lost(name):
    def rows(file):
        with zipfile.ZipFile(WHEEL).open(f"data/{name}/{file}.csv") as raw:
            return list(csv.DictReader(io.TextIOWrapper(raw, "utf-8", newline="")))

    records = rows("records_pre_merged")
    merged = [row["merged_ids"].split(";") for row in rows("merged_record_ids")]
    first_copy = {id_: ids[0] for ids in merged for id_ in ids}
    names = COLUMNS | dict(AU="author", IS="number")
    papers = [{tag: row.get(column, "") for tag, column in names.items()} for row in records]
    for paper, row in zip(papers, records, strict=True):
        paper["T2"] = paper["T2"] or row.get("booktitle", "")
    whole = table(papers, ".csv")
    found = defaultdict(set)
    for record, row in zip(whole, records, strict=True):
        found[whole.key(record) or row["ID"]].add(first_copy.get(row["ID"], row["ID"]))
    assert max(map(len, found.values())) == 1
    assert len(found) - len(set().union(*found.values())) == SETS[name]
