"""Exports of papers: RIS, PubMed's and Web of Science's, and several files as one."""

import io
from pathlib import Path

import pytest
import rispy
from hypothesis import given, settings
from hypothesis import strategies as st

from dal import UserError
from dal_label.store.export import write_ris
from dal_text.files.table import Table

RIS = """TY  - JOUR
TI  - Sleep in bees
AU  - Keller, Ann
AU  - Obi, Ben
PY  - 2020/03//
T2  - Insects
AB  - We kept them awake.
UK - based hives slept less.
DO  - 10.1000/BEE
AN  - 1
C7  - e12
ER  -\x20

TY  - BOOK
T1  - Ants at work
ER  -\x20
"""
PUBMED = """PMID- 1
OWN - NLM
DP  - 2020 Mar
TI  - Sleep in\x20
      bees
LID - S1 [pii]
LID - 10.1000/BEE [doi]
AB  - We kept them awake.
      UK - based hives slept less.
FAU - Keller, Ann
AU  - Keller A
FAU - Obi, Ben
AU  - Obi B
PT  - Journal Article
JT  - Insects

PMID- 2
BTI - Ants at work
"""
WOS = """FN Clarivate Analytics Web of Science
VR 1.0
PT J
AU Keller, A
   Obi, B
AF Keller, Ann
   Obi, Ben
TI Sleep
   in bees
SO Insects
AB We kept them awake.
   UK - based hives slept less.
PY 2020
DI 10.1000/BEE
UT 1
ER

PT B
TI Ants at work
ER

EF
"""
ABSTRACT = "We kept them awake. UK - based hives slept less."
BEES, ANTS = f"Sleep in bees {ABSTRACT}", "Ants at work"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(files, **options):
    for name, content in files.items():
        Path(name).write_bytes(content.encode())
    return Table(list(files), quiet=True, **options)


def ris(*papers):
    lines = (["TY  - JOUR", *(f"{tag}  - {value}" for tag, value in p.items()), "ER  - "] for p in papers)
    return "".join(f"{line}\n" for paper in lines for line in paper)


@pytest.mark.parametrize("name", ["a.txt", "a.RIS", "a.nbib", "a.ciw", "a"])
@pytest.mark.parametrize("content", [RIS, PUBMED, WOS], ids=["ris", "pubmed", "wos"])
def test_a_paper_is_one_text_under_any_ending(name, content):
    read = table({name: content})
    assert read.labels() == {BEES: "", ANTS: ""}
    assert dict(zip(read.columns, next(iter(read)).cells, strict=True)) == dict(
        title="Sleep in bees",
        abstract=ABSTRACT,
        authors="Keller, Ann; Obi, Ben",
        year="2020",
        journal="Insects",
        doi="10.1000/BEE",
        id="1",
        label="",
    )
    assert read.notices == []
    assert list(Table(name, "title").labels()) == ["Sleep in bees", ANTS]


@pytest.mark.parametrize("content", [
    "\ufeff" + RIS.replace("\n", "\r\n"),
    RIS.replace("\n", "\r"),
    RIS.replace("\n", "\n\n"),
    RIS.replace("TY  -", "Record #1\nProvider: a database\n\nTY  -").replace("  - ", "  -  "),
    RIS.replace("ER  - \n", "ER  -\nLink to the full text\n"),
    RIS.replace("UK -", "AB  - UK -"),
    RIS.replace("AB  -", "N2  -").replace("TI  -", "T1  -"),
    RIS.replace("\nUK", " UK").replace("  - ", " - "),
    RIS.replace("ER  - \n", "", 1),
    PUBMED + WOS + RIS,
    RIS.replace("AB  -", "AB  –"),
    PUBMED.replace("AB  - ", "AB\xa0 –\xa0"),
    RIS.replace("AB  -", "\x1b[1;31mAB\x1b[0m  -").replace("bees", "\x1b[32mbees\x1b[m"),
    "".join(f"\x1b[31m{line}\x1b[0m\n" for line in (PUBMED + WOS).splitlines()),
    RIS.replace("AB  -", "\u200bAB  -").replace("TY  -", "\x0cTY  -"),
], ids=range(15))  # fmt: skip
def test_ris_as_databases_save_it(content):
    assert table({"a.txt": content}).labels() == {BEES: "", ANTS: ""}


@pytest.mark.parametrize("name, content, cause", [
    ("a.ris", RIS[:-8], "ends within the record of line 14"),
    ("a.txt", WOS[:-9], "ends within the record of line 18"),
    ("a.ris", RIS.replace("TY  - BOOK\n", ""), "line 14 is outside any record"),
    ("a.ris", "<html>Please log in</html>", "has no record of RIS"),
    ("a.ris", "", "has no record of RIS"),
    ("a.ris", "TY  - JOUR\nAB  - " + ("x" * 999 + "\n") * 1002, "exceeds 1,000,000"),
    ("a.txt", "@article{keller2020,\n  title = {Sleep in bees}\n}", "BibTeX"),
    ("a.txt", "%0 Journal Article\r\n%T Sleep in bees\r\n", "EndNote"),
    ("a.txt", "RT Journal Article\nT1 Sleep in bees\n", "RefWorks"),
    ("a.txt", "<1>\nUI  - 1\nTI  - Sleep in bees\n", "Ovid"),
], ids=range(10))  # fmt: skip
def test_a_damaged_or_foreign_export_is_refused(name, content, cause):
    with pytest.raises(UserError, match=cause):
        table({name: content}).labels()


def test_prose_that_starts_like_a_tag_is_prose():
    lines = ["PT A", "is where I parked", "TY - thanks a lot", "OK - see you"]
    assert list(table({"a.txt": "\n".join(lines)}).labels()) == lines


@pytest.mark.parametrize("header", [
    "Title,Abstract Note,Author,Publication Year",  # Zotero
    "Title,Abstract,Author Names,Publication Year",  # Embase
    "Title,Abstract,Author(s),Year",  # Cochrane
    "Title,Abstract,Author/s,Publication Year",  # Lens
    "title,abstract,authorships.author.display_name,publication_year",  # OpenAlex
    "title,abstract,contributors,publicationDate",  # CINAHL
    "Title,Abstract,Authors,Published Year",  # Covidence
])  # fmt: skip
def test_the_databases_names_for_columns(header):
    files = {"a.csv": f"{header}\nWasps,They nap.,Li C,20200301\n", "b.ris": RIS}
    assert next(iter(table(files))).cells[:4] == ["Wasps", "They nap.", "Li C", "2020"]
    assert Table("a.csv").labels() == {"Wasps They nap.": ""}


def test_a_file_without_abstracts_is_named():
    read = table({"a.csv": "Title,Summary\nWasps,They nap.\n", "b.ris": RIS})
    read.labels()
    assert [notice[:23] for notice in read.notices] == ["a.csv gives no abstract"]


def test_a_real_abstract_is_preferred_to_a_note_that_there_is_none():
    scopus = "Title,Abstract,DOI\nSleep in bees,[No abstract available],10.1000/bee\n"
    assert list(table({"s.csv": scopus, "a.ris": RIS}).labels()) == [BEES, ANTS]
    assert list(Table("s.csv").labels()) == ["Sleep in bees"]


def test_a_title_that_is_not_available_gives_way_to_the_original():
    content = "".join(f"PMID- {n}\nTI  - [Not Available].\nTT  - Schlaf {n}.\n\n" for n in (1, 2))
    assert list(table({"a.nbib": content}).labels()) == ["Schlaf 1.", "Schlaf 2."]


def test_web_of_sciences_table_is_read_alone_and_beside_others():
    files = {"w.txt": "PT\tTI\tAB\tSI\tDI\nJ\tWasps\tThey nap.\tSI\t10.1000/w\t\n"}
    assert list(table(files).labels()) == ["Wasps They nap."]
    assert list(table(files | {"a.ris": RIS}).labels()) == ["Wasps They nap.", BEES, ANTS]


def test_erics_export_and_ebscos_doi():
    eric = "OWN - ERIC\nTI  - Sleep in bees: a diary\nAID - http://dx.doi.org/10.1000/bee\nDP  - Mar 2020\n\n"
    eric += "OWN - ERIC\nTI  - Wasps\nOID - EJ2\n"
    ebsco = ris(dict(TI="Sleep in bees", L3="10.1000/bee"), dict(TI="Moths", L3="https://example.org/1"))
    rows = [record.cells for record in table({"a.nbib": eric, "b.ris": ebsco})]
    assert [(cells[0], cells[3], cells[5], cells[6]) for cells in rows] == [
        ("Sleep in bees: a diary", "2020", "http://dx.doi.org/10.1000/bee", ""),
        ("Wasps", "", "", "EJ2"),
        ("Moths", "", "", ""),
    ]


def test_each_file_has_its_own_encoding():
    Path("a.ris").write_text(ris(dict(TI="Café")), "cp1252")
    Path("b.ris").write_text(ris(dict(TI="Ménière")), "utf-8")
    for given_ in ("utf-8", "cp1252"):
        with pytest.raises(UserError, match="cp1252,utf-8"):
            Table(["a.ris", "b.ris"], encoding=given_)
    for given_ in ("cp1252,utf-8", ["cp1252", "utf-8"]):
        assert list(Table(["a.ris", "b.ris"], encoding=given_).labels()) == ["Café", "Ménière"]


NOTES = {
    "ASReview_relevant": "include",
    "ASReview_irrelevant": "exclude",
    "ASReview_not_seen": "",
    'RAYYAN-INCLUSION: {"Ann"=>"Excluded", "Ben"=>"Excluded"} | RAYYAN-LABELS: mice': "exclude",
    'RAYYAN-INCLUSION: {"Ann"=>"Included", "Ben"=>"Excluded"}': "",
    "Cited by 3": "",
}


def test_other_tools_decisions_are_named_and_can_be_read():
    read = table({"a.ris": ris(*(dict(TI=f"Bees {n}", AB="A.", N1=note) for n, note in enumerate(NOTES)))})
    assert not any(read.labels().values())
    assert "5 records of a.ris. --label-column N1" in read.notices[0]
    assert list(Table("a.ris", label_column="N1").labels().values()) == list(NOTES.values())
    Path("b.ris").write_text(ris(dict(TI="Ants", AB="B.", N1="Export Date: 3 May 2024")))
    assert Table(["a.ris", "b.ris"], label_column="N1").labels()["Ants B."] == ""
    older = Table("a.ris", label_column="N1", classes=["asreview_relevant", "asreview_not_seen"])
    assert list(older.labels().values())[:3] == ["ASReview_relevant", "exclude", ""]


def test_several_files_are_one_and_their_records_are_counted():
    scopus = (
        "Authors,Title,DOI,Abstract,Include\nKeller A.,Bees,10.1000/bee,,yes\nLi C.,Wasps,,They sting.,no\n"
    )
    files = {"s.csv": scopus, "a.ris": RIS + ris(dict(PY="2020")), "p.txt": PUBMED, "w.txt": WOS}
    read = table(files, label_column="include")
    assert read.labels() == {BEES: "yes", "Wasps They sting.": "no", ANTS: ""}
    assert read.counts() == ({"s.csv": 2, "a.ris": 3, "p.txt": 2, "w.txt": 2}, 5, 1, 3)
    assert read.summary().startswith("Read s.csv, a.ris, p.txt, w.txt (9 records): 3 texts, 5 duplicates")


def test_a_single_table_is_counted_too():
    read = table({"a.csv": "id,text\n1,a\n2,a\n3,\n\n4,b\n"})
    read.labels()
    assert read.counts() == ({"a.csv": 4}, 1, 1, 2)


def test_copies_with_different_labels_are_unlabelled():
    papers = [dict(TI="Bees", LB="in"), dict(TI="bees", LB="out"), dict(TI="Ants"), dict(TI="ants", LB="in")]
    read = table({"a.ris": ris(*papers)}, label_column="lb")
    assert read.labels() == {"Bees": "", "Ants": "in"}
    assert "disagree: 1 text" in read.notices[-1]
    with pytest.raises(UserError, match="no record has a --label-column 'C1'"):
        Table("a.ris", label_column="C1")


def test_several_files_must_list_papers_and_differ():
    with pytest.raises(UserError, match="b.csv has no column 'title'"):
        table({"a.ris": RIS, "b.csv": "text\nhello\n"})
    with pytest.raises(UserError, match="given twice"):
        Table(["a.ris", "./a.ris"])


def test_a_short_row_is_pointed_out_among_several_files_too():
    read = table({"a.ris": RIS, "b.csv": "title,abstract\nSleep in\nwasps,They nap.\nAnts\n"})
    read.labels()
    assert "b.csv, line 2 is the first row with fewer than 2 cells" in read.notices[0]


def written(read, decisions):
    file = io.BytesIO()
    write_ris(file, zip((fields for _, fields in read.papers()), decisions, strict=True))
    return file.getvalue().decode()


@pytest.mark.parametrize("content", [RIS, PUBMED, WOS], ids=["ris", "pubmed", "wos"])
def test_written_ris_keeps_the_papers_and_only_a_persons_label_is_read_back(content):
    read = table({"a.txt": content})
    again = table({"b.ris": written(read, [dict(label="in"), dict(label="", predicted="out")])})
    assert again.labels() == {BEES: "in", ANTS: ""}
    assert [record.cells[:-1] for record in again] == [record.cells[:-1] for record in read]
    assert written(again, [dict(label="out"), {}]).count("dal_") == 1


def test_written_ris_keeps_tags_that_dal_does_not_use():
    assert "C7  - e12\r\nKW  - dal_label: in\r\nER  - \r\n" in written(
        table({"a.ris": RIS}), [dict(label="in"), {}]
    )


def parsed(files):
    """The written records, as another program reads them."""
    read = table(files)
    return rispy.loads(written(read, [dict(label="in")] * len(read.labels())).replace("\r\n", "\n"))


@pytest.mark.parametrize("content", [RIS, PUBMED, WOS, RIS.replace("UK -", "AB  - UK -")], ids=range(4))
def test_another_parser_reads_the_written_ris(content):
    bees, ants = parsed({"a.txt": content})
    assert (bees["type_of_reference"], ants["type_of_reference"]) == ("JOUR", "BOOK")
    assert (bees["title"], bees["abstract"], bees["doi"]) == ("Sleep in bees", ABSTRACT, "10.1000/BEE")
    assert (bees["authors"], bees["keywords"]) == (["Keller, Ann", "Obi, Ben"], ["dal_label: in"])


@pytest.mark.parametrize("content, expected", [
    ("PMID- 1\nTI  - Queens\nBTI - Ants\n", dict(type_of_reference="CHAP", secondary_title="Ants")),
    ("PMID- 1\nTI  - Queens\nPG  - 101-12\n", dict(start_page="101", end_page="112")),
    ("PMID- 1\nTI  - Queens\nPG  - S98-103\n", dict(start_page="S98", end_page="S103")),
    ("PT S\nTI Queens\nDT Proceedings Paper\nER\n", dict(type_of_reference="CPAPER")),
    ("PT C\nTI Queens\nER\n", dict(type_of_reference="CPAPER")),
    ("PT B\nTI Queens\nDT Article; Book Chapter\nER\n", dict(type_of_reference="CHAP")),
    (ris(dict(TI="Queens", PMID="7", L3="10.1000/q")), dict(notes=["PMID: 7"], doi="10.1000/q")),
], ids=range(7))  # fmt: skip
def test_written_ris_has_the_right_type_and_tags(content, expected):
    (paper,) = parsed({"a.txt": content})
    assert {name: paper[name] for name in expected} == expected


def test_written_ris_keeps_what_each_copy_had():
    one = dict(TI="Queens", DO="10.1000/q", KW="ants", UR="https://example.org/1")
    other = dict(T1="Queens.", DO="10.1000/q", KW="caste", UR="https://example.org/2", VL="7", AB="They lay.")
    (paper,) = parsed({"a.ris": ris(one), "b.ris": ris(other)})
    assert paper["keywords"] == ["caste", "ants", "dal_label: in"]
    assert paper["urls"] == ["https://example.org/2", "https://example.org/1"]
    assert (paper["volume"], paper["abstract"], "title" in paper) == ("7", "They lay.", False)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["ER  - ", "TY  - JOUR", "\n", "\r", "\u2028", "é", " "]), max_size=6))
def test_no_text_can_break_out_of_its_record(parts):
    text = "".join(["a", *parts])
    read = table({"a.csv": f'text\n"{text}"\n'})
    assert table({"b.ris": written(read, [dict(label="in")])}).labels() == {" ".join(text.split()): "in"}
