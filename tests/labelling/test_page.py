"""The page, in a real browser: the Chromium on the PATH."""

import csv
import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from using import LABEL, SHEET, SMALL, answer, log, run, sheet, tickets, write_rows, write_tickets
from waitress import wasyncore

from dal_label.model.rounds import Rounds
from dal_label.session import Session
from dal_label.store.answers import text_id
from dal_label.store.settings import Options
from dal_label.ui.web import api, server
from helpers import IN_CI, ROOT, python

CHROMIUM = shutil.which("chromium")
MANY = [f"topic{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(40)]
pytestmark = pytest.mark.skipif(not CHROMIUM and not IN_CI, reason="no `chromium` on the PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "no `chromium` on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def context(browser):
    """No script may fail, but for a request to a server that has stopped. Nothing comes from elsewhere."""
    errors, addresses = [], []
    with browser.new_context() as context:
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: addresses.append(request.url))
        yield context
    assert [error for error in errors if "dal is not answering" not in error.message] == []
    assert [one for one in addresses if not one.startswith("http://127.0.0.1:")] == []


@pytest.fixture
def serve(context):
    """Gives a function that serves tickets.csv in this process, and returns the page and the session."""

    def stop(listening, thread):
        listening.task_dispatcher.shutdown()
        listening.trigger.pull_trigger(lambda: wasyncore.close_all(listening._map))
        thread.join()

    def serve(view="label", classes=("billing", "bug"), **settings):
        board = api.Board(lambda notice: None)
        options = Options({}, classes, SMALL | settings)
        session = stack.enter_context(Session.open(Path("job"), Path("tickets.csv"), options, board))
        listening, link = server.listen(session, board)
        thread = threading.Thread(target=listening.run)
        thread.start()
        stack.callback(stop, listening, thread)
        page = context.new_page()
        page.goto(f"{link}#{view}")
        return page, session

    with ExitStack() as stack:
        yield serve


def shown(page):
    return page.locator("article .text").inner_text()


def moves_on(page, act):
    """Do what answers the text on show, wait for the next one, and return the answered text."""
    text = shown(page)
    act()
    expect(page.locator("article .text")).not_to_have_text(text)
    return text


def press(page, key):
    return moves_on(page, lambda: page.keyboard.press(key))


def type_class(page, typed, *keys):
    def act():
        for key in ("n", *typed, *keys):
            page.keyboard.press(key)

    return moves_on(page, act)


def visit(page, view):
    page.get_by_role("link", name=view).first.press("Enter")


def test_keys_and_clicks_label_skip_undo_and_add_a_class(serve):
    write_tickets(tickets(30))
    page, _ = serve()
    first = press(page, "2")
    assert log().answers == {first: "bug"}
    second = moves_on(page, page.get_by_role("button", name="billing").dblclick)
    third = press(page, "s")
    fourth = type_class(page, "Other", "Enter")
    assert log().answers == {first: "bug", second: "billing", third: None, fourth: "other"}
    expect(page.locator("#count")).to_have_text("3 labelled · 26 left")
    expect(page.locator("#choices button")).to_have_text(["1billing", "2bug", "3other"])
    press(page, "u")
    assert shown(page) == fourth
    assert list(log().answers) == [first, second, third]
    page.reload()
    assert shown(page) == fourth


def test_a_text_is_never_markup_and_fits_a_narrow_window_in_any_script(serve):
    markup = '<img src=x onerror="alert(1)"><b>&amp;'
    abstract = f"مرحبا بالعالم {markup}\n荷物がまだ届いていません {'x' * 300}" + " word" * 2000
    write_rows("tickets.csv", [["title", "abstract", "<i>year"], [markup, abstract, "<u>2010"]])
    page, _ = serve(classes=["<s>a", "b" * 90])
    page.set_viewport_size(dict(width=360, height=640))
    assert page.locator("article .text").text_content() == abstract
    expect(page.locator("article h2")).to_have_text(markup)
    expect(page.locator(".details")).to_have_text("<i>year<u>2010")
    expect(page.locator("#notices")).to_contain_text("text from 'title' and 'abstract'")
    expect(page.locator("article .text")).to_have_css("direction", "rtl")
    expect(page.get_by_role("button", name="<s>a")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("main :is(img, b, i, u), #picker s").count() == 0
    page.keyboard.press("1")
    expect(page.locator("#last")).to_contain_text(f"Saved <s>a{markup}")
    expect(page.get_by_text("No text is left")).to_be_visible()


def test_few_classes_come_likeliest_first_and_keep_their_keys(serve):
    keys = {"billing": "1", "bug": "2", "other": "3"}
    write_tickets(tickets(60, list(keys)), labelled=30)
    page, session = serve(classes=list(keys))
    session.train()
    page.reload()
    while len(set(log().answers.values())) < 2:
        guess = session.likeliest(session.item(text_id(shown(page))))[0]
        others = [key + name for name, key in keys.items() if name != guess]
        expect(page.locator("#choices button")).to_have_text([f"{keys[guess]}{guess}likeliest", *others])
        text = press(page, keys[guess])
        assert log().answers[text] == guess


def test_many_classes_come_likeliest_first_and_are_found_by_typing(serve):
    truth = write_tickets(tickets(200, MANY), labelled=160)
    page, session = serve(classes=())
    session.train()
    page.reload()
    likeliest = session.likeliest(session.item(text_id(shown(page))))
    assert likeliest[0] == truth[shown(page)]
    expect(page.locator("#choices button").first).to_have_text(f"1{likeliest[0]}likeliest")
    offered = page.locator("#choices bdi").all_inner_texts()
    assert offered[:9] == likeliest[:9]  # the last ones tie at a probability of 0
    assert sorted(offered) == MANY
    answers = {press(page, "2"): likeliest[1]}
    answers[type_class(page, "cbn", "Enter")] = "topicbn"
    answers[type_class(page, "topicxbn", "Enter", "ArrowDown", "Enter")] = "topicbn"
    answers[type_class(page, "fraud", "Enter", "Enter")] = "fraud"
    assert log().answers == answers


def test_answering_goes_on_while_a_training_does_not_end(serve, monkeypatch):
    gate, train = threading.Event(), Rounds.train
    monkeypatch.setattr(Rounds, "train", lambda *args: gate.wait(60) and train(*args))
    write_tickets(tickets(60), labelled=6)
    page, session = serve()
    session.train_in_background()
    expect(page.locator("#model")).to_have_text("Training on 6 labels…")
    asked = [press(page, "1") for _ in range(7)]
    assert not Path("job/model.pt").exists()
    gate.set()
    assert list(log().answers) == asked
    expect(page.locator("#model")).to_have_text("Label more? Yes")
    visit(page, "Progress")
    expect(page.locator(".bars li")).to_have_text(["billing10", "bug3"])
    expect(page.locator(".curve circle")).to_have_count(1)


def test_a_hit_is_labelled_and_an_answer_corrected_by_keyboard(serve):
    write_tickets(tickets(30) | {"a (Refund) please": "", "refund) me": ""})
    page, _ = serve()
    shown(page)
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("REFUND)\n")
    expect(page.locator("mark")).to_have_count(2)
    first = type_class(page, "refund", "Enter")
    second = shown(page)
    page.keyboard.press("3")
    expect(page.locator(".entries .chip")).to_have_text(["refund", "refund"])
    visit(page, "Answers")
    expect(page.get_by_text("Your answers")).to_be_visible()
    assert press(page, "ArrowDown") == second
    page.keyboard.press("2")
    expect(page.locator(".entries .chip")).to_have_text(["refund", "bug"])
    assert log().answers == {first: "bug", second: "refund"}
    expect(page.locator("#picker")).to_have_attribute("aria-busy", "false")
    page.keyboard.press("u")
    expect(page.locator(".entries .chip")).to_have_text(["refund", "refund"])
    expect(page.locator("#last")).to_have_text(f"Back to refund{first}")
    assert list(log().answers.items()) == [(first, "refund"), (second, "refund")]
    page.keyboard.press("Escape")
    expect(page.locator("nav [aria-current]")).to_have_text("Label")


def test_classes_are_renamed_and_merged_only_on_purpose(serve):
    write_tickets(tickets(30, ("10", "9", "bug")), labelled=6)
    page, session = serve("classes", classes=())

    def rename(old, new):
        page.get_by_role("checkbox", name=old).check()
        page.get_by_label("New name").fill(new)
        page.get_by_label("New name").press("Enter")

    rename("bug", "Bug")
    expect(page.get_by_role("alert")).to_have_text("That is its name already.")
    rename("bug", "Defect")
    expect(page.locator(".ticks .chip")).to_have_text(["10", "9", "defect"])
    with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.dismiss())
        rename("10", "9")
    assert asked.value.message.startswith("Merge 10, 9 into one class?")
    assert session.classes() == ["10", "9", "defect"]
    page.once("dialog", lambda dialog: dialog.accept())
    rename("10", "9")
    expect(page.locator(".ticks label")).to_have_text(["94", "defect2"])


def test_a_disagreement_and_a_doubted_label_are_settled(serve):
    truth = write_tickets(tickets(60), labelled=30)
    run(*SHEET)
    rows = answer("batch-1", truth)
    disputed, wrong = rows[0][2], next(text for text in list(truth)[30:] if text not in str(sheet("batch-1")))
    other = {"billing": "bug", "bug": "billing"}
    answer("batch-1", truth | {disputed: other[truth[disputed]]}, copy="ann")
    page, session = serve("classes")
    session.answer(text_id(wrong), other[truth[wrong]])
    expect(page.locator("#disputes")).to_have_text("1")
    visit(page, "Review")
    expect(page.locator(".entries > li")).to_have_count(2)
    expect(page.locator("article")).to_contain_text(f"{other[truth[disputed]]} in ann.csv")
    keys = {"billing": "1", "bug": "2"}
    assert press(page, keys[truth[disputed]]) == disputed
    expect(page.locator("article")).to_contain_text(f"perhaps {truth[wrong]}")
    page.keyboard.press(keys[truth[wrong]])
    expect(page.locator("#last")).to_contain_text(wrong)
    expect(page.locator("#disputes")).to_be_hidden()
    assert log().answers == {text: truth[text] for _, _, text in rows} | {wrong: truth[wrong]}


def test_the_audit_hides_the_guesses_and_leads_to_the_report_and_the_file(serve):
    truth = write_tickets(tickets(24), labelled=20)
    page, session = serve("audit")
    session.train()
    page.get_by_role("button", name="Draw 4 texts").click()
    for left in (4, 3, 2, 1):
        expect(page.locator(".meter")).to_have_text(f"Audit: {left} left")
        expect(page.locator("#choices button")).to_have_text(["1billing", "2bug"])
        page.keyboard.press("1" if truth[shown(page)] == "billing" else "2")
    expect(page.locator("#count")).to_have_text("24 labelled · 4 in the audit · 0 left")
    expect(page.locator("#view button")).to_have_count(0)
    visit(page, "Read the report")
    expect(page.locator(".report")).to_contain_text("Tested on 4 texts of the audit sample")
    sizes = page.locator(".report table").last
    expect(sizes.locator("tr").last.locator("td")).to_have_text(["bug", "12", "0", "12", "12 to 12"])
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert download.value.suggested_filename == "job-labelled.csv"
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert {row["text"]: row["answer"] for row in csv.DictReader(file)} == truth


def test_a_screening_shows_its_finds_and_whether_it_may_stop(serve):
    write_tickets(tickets(40), labelled=2)
    page, session = serve(find="bug")
    session.train()
    for key in "2121":
        press(page, key)
        expect(page.locator("#choices button")).to_have_text(["1billing", "2bug"])
    expect(page.locator("#count")).to_have_text("3 found · 6 labelled · 34 left")
    expect(page.locator("#advice")).to_be_visible()
    expect(page.locator("#advice")).to_contain_text("more texts without a find")
    visit(page, "Progress")
    expect(page.get_by_role("img", name="Finds by texts read")).to_be_visible()
    expect(page.locator(".pictures")).to_contain_text("Found 3 of 'bug' in 6 texts")
    expect(page.locator(".pictures")).to_contain_text("without a find to say that at least 95%")
    expect(page.get_by_role("row", name="Reports sought")).to_have_text("Reports sought for retrieval3")
    with page.expect_download() as download:
        page.locator(".card", has_text="Download the finds").get_by_role("button", name="CSV").click()
    assert download.value.suggested_filename == "job-included.csv"
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert [row["answer"] for row in csv.DictReader(file)] == ["bug"] * 3


def test_the_advice_follows_each_batch_and_the_last_text(serve):
    write_tickets(tickets(12), labelled=6)
    page, session = serve(query=4)
    session.train_in_background()
    session.wait()
    expect(page.locator("#advice")).to_contain_text("Label more? Yes: it takes another batch")
    for _ in range(5):
        press(page, "1")
    expect(page.locator("#advice")).to_contain_text("Label more? Yes: the last training changed")
    page.keyboard.press("1")
    expect(page.locator("#advice")).to_have_text("Label more? No: no new text is left to ask about.")


def test_a_second_tab_replaces_no_answer_unseen(serve, context):
    write_tickets(tickets(30))
    page, _ = serve()
    tab = context.new_page()
    tab.goto(page.url)
    text = shown(tab)
    assert press(page, "2") == text
    tab.keyboard.press("s")
    expect(tab.get_by_role("alert")).to_contain_text("not saved. This text has been labelled 'bug'")
    expect(tab.locator("article .chip")).to_have_text("bug")
    assert log().answers == {text: "bug"}
    press(tab, "1")
    assert log().answers == {text: "billing"}
    second = press(tab, "1")
    assert moves_on(page, lambda: page.evaluate("document.onvisibilitychange()")) == second


def test_on_a_full_disk_the_page_says_so_and_stays(serve, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_tickets(tickets(30))
    page, _ = serve()
    text = shown(page)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        page.keyboard.press("1")
        expect(page.get_by_role("alert")).to_contain_text(re.compile("was not saved.*No space left"))
        expect(page.locator("#picker")).to_have_attribute("aria-busy", "false")
    assert log().answers == {}
    assert press(page, "2") == text
    assert log().answers == {text: "bug"}
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.skipif(sys.platform == "win32", reason="no signals")
def test_the_command_serves_the_page_and_loses_nothing_when_it_is_killed(context):
    def start():
        words = [ROOT / "label.py", *LABEL, "--web", "--classes", "x", "y"]
        process = python(*words, env=dict(BROWSER="true"), stdout=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.kill)
        page.goto(process.stdout.readline().removeprefix("Label at "))
        return process

    write_tickets(tickets(30))
    page = context.new_page()
    with ExitStack() as stack:
        before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
        stack.callback(signal.signal, signal.SIGINT, before)
        process = start()
        first = press(page, "1")
        process.kill()
        process.wait()
        second = shown(page)
        page.keyboard.press("2")
        expect(page.get_by_role("alert")).to_contain_text("not saved. dal is not answering")
        process = start()
        assert press(page, "2") == second
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert log().answers == {first: "x", second: "y"}
