"""Whole jobs on the page, from people's files to the downloads, and what the page shows on the way."""

from pathlib import Path

import openpyxl
import pytest
from browsing import download, press, ready, shown, visit
from playwright.sync_api import expect

from dal_text.files.source import Several
from using import ABLE, log, tickets, wait, write_tickets

pytestmark = pytest.mark.slow

pytest_plugins = ["browsing"]

MANY = [f"topic{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(40)]
PLACES = "all => all.map((one) => [one.value, one.ariaKeyShortcuts, one.getBoundingClientRect().y])"
KEYS = {"billing": "1", "bug": "2"}
TITLES = [
    "How bees sleep through a long winter",
    "R&amp;D on 10<sup>3</sup> hives of bees",
    "Why wasps don’t dance in the autumn",
    "The nests of ants under paving stones",
    "Moths and the lamps of a harbour town",
]


def cells(workbook):
    header, *rows = openpyxl.load_workbook(workbook).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_a_workbook_goes_from_the_start_to_the_downloads(serve):
    truth = tickets(24)
    book = openpyxl.Workbook()
    book.active.append(["Tickets of May"])
    book.active.append(["id", "text", "team"])
    for number, text in enumerate([*truth, next(iter(truth))]):
        book.active.append([f"00{number}", text, None])
    book.save("tickets.xlsx")
    page, session = serve(file=Path("tickets.xlsx"), **ABLE)
    skipped = press(page, "s")
    expect(page.locator("#last")).to_have_text(f"Skipped {skipped}")
    press(page, "1")
    press(page, "u")
    meant = {}
    for _ in range(8):
        text = press(page, KEYS[truth[shown(page)]])
        meant[text] = truth[text]
    session.learning.train()
    visit(page, "Progress")
    own = cells(download(page, "Your own labels only", "Excel"))
    texts = [*truth, next(iter(truth))]
    assert [(row["id"], row["text"]) for row in own] == [(f"00{n}", text) for n, text in enumerate(texts)]
    assert [row["final_label"] for row in own] == [meant.get(text) for text in texts]
    both = cells(download(page, "With the model's predictions", "Excel"))
    assert [row["answer"] for row in both] == [meant.get(text) for text in texts]
    assert [row["final_label"] for row in both] == [row["answer"] or row["predicted"] for row in both]
    assert {row["predicted"] for row in both} == set(KEYS)


def ris(name, numbers):
    record = (
        "TY  - JOUR\nTI  - {}\nAB  - Study {n}.\nAU  - Okafor, N.\nPY  - 2020\nDO  - 10.1000/{n}\nER  - \n"
    )
    Path(name).write_text("".join(record.format(TITLES[n], n=n) for n in numbers), encoding="utf-8")
    return Path(name)


def test_ris_files_go_from_the_start_through_the_undecided_to_the_downloads(serve):
    files = Several([ris("a.ris", [0, 1, 2]), ris("b.ris", [1, 3, 4])])
    page, session = serve(file=files, classes=["include", "exclude", "maybe"], find="include")
    session.learning.train_in_background()
    expect(page.locator("#choices button")).to_have_text(["1include", "2exclude", "3maybeundecided"])
    expect(page.locator("#notices")).to_contain_text("Undecided, and asked again before the stop: 'maybe'")
    keys = {"Study 0.": "1", "Study 1.": "1", "Study 2.": "3"}
    titles = set()
    while ready(page).locator("article").count():
        titles.add(page.locator("article h2").inner_text())
        press(page, keys.get(shown(page), "2"))
    assert titles == {*TITLES, "R&D on 10³ hives of bees"} - {TITLES[1]}
    expect(page.locator("#view h2")).to_have_text("Still to decide")
    expect(page.locator("#count")).to_have_text("2 found · 4 screened · 1 undecided · 0 left")
    visit(page, "1 text undecided")
    assert press(page, "2") == "Study 2."
    wait(session)
    visit(page, "Progress")
    expect(page.locator(".answers")).to_contain_text("No: every text has been read")
    for row in ("Records identified 6", "Duplicate records removed 1", "Records excluded 3"):
        expect(page.get_by_role("row", name=row)).to_be_visible()
    included = Path(download(page, "The included texts", "RIS")).read_text("utf-8").splitlines()
    assert [line[6:] for line in included if line.startswith("TI")] == TITLES[:2]
    every = Path(download(page, "Your own labels only", "RIS")).read_text("utf-8").splitlines()
    decisions = [line.rpartition(" ")[2] for line in every if "dal_label" in line]
    assert decisions == ["include"] * 2 + ["exclude"] * 3


def test_search_finds_what_the_page_shows_and_nothing_in_a_text_runs(serve):
    script = "<script>document.title = 'ran'</script><img src=x onerror=\"document.title = 'ran'\">"
    write_tickets(dict.fromkeys([*TITLES, "<br><p></p>", script], ""))
    page, _ = serve("search")
    for words, marked, text in [
        ("don't", "don’t", TITLES[2]),
        ("r&d", "R&D", "R&D on 10³ hives of bees"),
        ("<br>", "<br>", "<br><p></p>"),
        ("onerror", "onerror", script),
    ]:
        page.get_by_role("searchbox").fill(words)
        page.keyboard.press("Enter")
        expect(page.locator("mark")).to_have_text(marked)
        page.keyboard.press("ArrowDown")
        assert shown(page) == text
    assert page.locator("main :is(script, img)").count() == 0
    expect(page).to_have_title("job · dal")


def test_the_classes_keep_their_places_and_keys_from_hit_to_hit(serve):
    write_tickets(tickets(120, MANY), labelled=80)
    page, session = serve("search", classes=())
    session.learning.train()
    page.keyboard.type("ticket 11\n")
    page.locator(".entries > li").last.click()
    shown(page)
    page.locator("#choices").evaluate("choices => choices.scrollTo(0, 200)")
    places, guesses = set(), set()
    for _ in range(4):
        places.add(str(page.locator("#choices button").evaluate_all(PLACES)))
        guesses.add(page.locator("#choices button", has_text="likeliest").inner_text())
        press(page, "ArrowUp")
    assert len(places) == 1 < len(guesses)


def test_answers_lists_the_files_labels_and_one_class_and_starts_on_the_present_label(serve):
    texts = list(write_tickets(tickets(8), labelled=4))
    page, _ = serve()
    press(page, "1")
    own = press(page, "2")
    visit(page, "Answers")
    page.get_by_label("Which class").select_option("bug")
    expect(page.locator(".entries .chip")).to_have_text(["bug"])
    assert shown(page) == own
    page.get_by_label("Which labels").select_option("given")
    expect(page.locator(".entries .standing")).to_have_text(["bug in your file"] * 2)
    press(page, "n", "ArrowDown")
    expect(page.locator("#choices :is(.active, [aria-pressed=true])")).to_have_text("2bug")
    assert press(page, "Escape", "1") == texts[1]
    assert log().answers[texts[1]] == "billing"
    page.get_by_label("Which class").select_option("")
    expect(page.locator(".entries .chip")).to_have_text(["billing", "billing", "bug"])
