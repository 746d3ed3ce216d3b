"""The page's views, in a real browser: the Chromium on the PATH."""

import csv
import errno
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from browsing import download, press, shown, visit
from playwright.sync_api import expect

from dal_label.store.answers import text_id
from dal_text.rounds import Rounds
from helpers import ROOT, python
from using import ABLE, LABEL, SHEET, answer, log, run, tickets, wait, write_rows, write_tickets

pytestmark = pytest.mark.slow

pytest_plugins = ["browsing"]

MANY = [f"topic{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(40)]
KEYS = {"billing": "1", "bug": "2"}
OTHER = {"billing": "bug", "bug": "billing"}
ENDLESS_TRAINING = """
import label, threading
from dal_text.rounds import Rounds
Rounds.train = lambda *args: threading.Event().wait()
label.main()
"""


def downloaded(page, row):
    with open(download(page, row, "CSV"), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_keys_and_clicks_label_skip_undo_and_add_a_class(serve):
    write_tickets(tickets(30))
    page, _ = serve()
    first = press(page, "2")
    assert log().answers == {first: "bug"}
    second = shown(page)
    page.locator("#choices").get_by_role("button", name="billing").dblclick(delay=200)
    third = press(page, "s")
    fourth = press(page, "n", *"Other", "Enter")
    assert log().answers == {first: "bug", second: "billing", third: None, fourth: "Other"}
    expect(page.locator("#count")).to_have_text("3 labelled · 1 skipped · 26 left")
    expect(page.locator("#choices button")).to_have_text(["1billing", "2bug", "3Other"])
    press(page, "u")
    assert shown(page) == fourth
    assert list(log().answers) == [first, second, third]
    page.reload()
    assert shown(page) == fourth


def test_a_text_is_never_markup_and_fits_a_narrow_window_in_any_script(serve):
    markup = '<img src=x onerror="alert(1)"><b>&copy=1'
    abstract = f"iPhone لم يصل طلبي حتى الآن\n{markup}\n荷物がまだ届いていません {'x' * 300}" + " word" * 2000
    write_rows("tickets.csv", [["title", "abstract", "<i>year"], [markup, abstract, "<u>2010"]])
    page, _ = serve(classes=["<s>a", "a very long name " * 20])
    page.set_viewport_size(dict(width=360, height=640))
    assert page.locator("article .text").text_content() == abstract
    expect(page.locator("article h2")).to_have_text(markup)
    expect(page.locator(".details")).to_have_text("<i>year<u>2010")
    expect(page.locator("#notices")).to_contain_text("text from 'title' and 'abstract'")
    expect(page.locator("article .text p").first).to_have_css("direction", "rtl")
    expect(page.locator("article .text p").last).to_have_css("direction", "ltr")
    expect(page.get_by_role("button", name="<s>a")).to_be_in_viewport()
    page.get_by_role("button", name="Skip").click(trial=True)
    assert page.locator("main :is(img, i, u), article b, #picker s").count() == 0
    press(page, "1")
    expect(page.locator("#last")).to_contain_text(f"Saved <s>a{markup}")
    expect(page.get_by_text("Every text has a label")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_few_classes_keep_their_places_and_keys_and_the_likeliest_is_marked(serve):
    keys = {"billing": "1", "bug": "2", "other": "3"}
    write_tickets(tickets(60, list(keys)), labelled=30)
    page, session = serve(classes=list(keys))
    session.learning.train()
    page.reload()
    while len(set(log().answers.values())) < 2:
        guess = session.learning.likeliest(session.texts.item(text_id(shown(page))))[0]
        buttons = [key + name + "likeliest" * (name == guess) for name, key in keys.items()]
        expect(page.locator("#choices button")).to_have_text(buttons)
        text = press(page, keys[guess])
        assert log().answers[text] == guess


def test_many_classes_come_likeliest_first_and_are_found_by_typing(serve):
    truth = write_tickets(tickets(200, MANY), labelled=160)
    page, session = serve(classes=(), **ABLE)
    session.learning.train()
    page.reload()
    likeliest = session.learning.likeliest(session.texts.item(text_id(shown(page))))
    assert likeliest[0] == truth[shown(page)]
    expect(page.locator("#choices button").first).to_have_text(f"1{likeliest[0]}likeliest")
    offered = page.locator("#choices bdi").all_inner_texts()
    assert offered[:9] == likeliest[:9]  # the last ones tie at a probability of 0
    assert sorted(offered) == MANY
    answers = {press(page, "2"): likeliest[1]}
    answers[press(page, "n", *"cbn", "ArrowDown", "Enter")] = "topicbn"
    answers[press(page, "n", *"TopicAC", "Enter")] = "topicac"
    answers[press(page, "n", *"tpicbn", "ArrowDown", "Enter")] = "topicbn"
    text = press(page, "n", *"fraud", "Enter")
    assert log().answers == answers
    press(page, "Enter")
    assert log().answers == answers | {text: "fraud"}


def test_answering_goes_on_while_a_training_does_not_end(serve, monkeypatch):
    gate, train = threading.Event(), Rounds.train
    monkeypatch.setattr(Rounds, "train", lambda *args: gate.wait(60) and train(*args))
    write_tickets(tickets(60), labelled=6)
    page, session = serve()
    session.learning.train_in_background()
    expect(page.locator("#model")).to_have_text("Training on 6 labels…")
    asked = [press(page, "1") for _ in range(7)]
    assert not Path("job/model.pt").exists()
    gate.set()
    assert list(log().answers) == asked
    wait(session)
    visit(page, "Progress")
    expect(page.locator(".bars li")).to_have_text(["billing10", "bug3"])
    expect(page.locator(".curve circle")).to_have_count(1)


def test_classes_are_renamed_and_merged_only_on_purpose(serve):
    write_tickets(tickets(30, ("10", "9", "bug")), labelled=6)
    page, session = serve("classes", classes=())

    def rename(old, new):
        page.get_by_role("checkbox", name=old).check()
        page.get_by_label("New name").fill(new)
        page.get_by_label("New name").press("Enter")

    rename("bug", "bug ")
    expect(page.get_by_role("alert")).to_have_text("Not renamed. That is its name already.")
    rename("bug", "Defect")
    expect(page.locator(".ticks .chip")).to_have_text(["10", "9", "Defect"])
    with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.dismiss())
        rename("10", "9")
    assert asked.value.message.startswith("Merge 10, 9 into one class?")
    assert session.answers.classes() == ["10", "9", "Defect"]
    page.once("dialog", lambda dialog: dialog.accept())
    rename("10", "9")
    expect(page.locator(".ticks label")).to_have_text(["94", "Defect2"])
    rename("9", "bug")  # the former name of another class
    expect(page.locator(".ticks label")).to_have_text(["bug4", "Defect2"])


def test_a_hit_is_labelled_and_an_answer_corrected_by_keyboard(serve):
    write_tickets(tickets(30) | {"a (Refund) please": "", "refund) me": ""})
    page, _ = serve()
    page.keyboard.type("/REFUND)\n")
    expect(page.locator("mark")).to_have_count(2)
    page.keyboard.press("ArrowDown")
    first = press(page, "n", *"refund", "Enter")
    second = press(page, "3")
    expect(page.locator(".entries .chip")).to_have_text(["refund", "refund"])
    visit(page, "Answers")
    assert press(page, "ArrowDown") == second
    press(page, "2")
    expect(page.locator(".entries .chip")).to_have_text(["refund", "bug"])
    assert log().answers == {first: "bug", second: "refund"}
    page.keyboard.press("u")
    expect(page.locator(".entries .chip")).to_have_text(["refund", "refund"])
    expect(page.locator("#last")).to_have_text(f"Took back bug{first} It is now refund")
    assert log().answers == {first: "refund", second: "refund"}
    expect(page.locator("#undoable")).to_contain_text(f"refund{second}")
    page.keyboard.press("Escape")
    expect(page.locator("nav [aria-current]")).to_have_text("Label")


def test_a_disagreement_between_sheets_is_passed_over_and_then_settled(serve):
    truth = write_tickets(tickets(60), labelled=30)
    run(*SHEET)
    rows = answer("batch-1", truth)
    disputed = rows[0][2]
    answer("batch-1", truth | {disputed: OTHER[truth[disputed]]}, copy="ann")
    page, _ = serve("review")
    expect(page.locator("article")).to_contain_text(f"{OTHER[truth[disputed]]} in ann.csv")
    press(page, "s")
    expect(page.locator("#disputes")).to_have_text("1")
    page.keyboard.press("ArrowDown")
    assert press(page, KEYS[truth[disputed]]) == disputed
    expect(page.locator("#disputes")).to_be_hidden()
    assert log().answers == {text: truth[text] for _, _, text in rows}


def test_review_settles_corrects_and_keeps_the_labels_of_the_file_and_comes_to_an_end(serve):
    truth = tickets(60)
    twice, *wrong = list(truth)[:3]
    rows = [(text, OTHER[name] if text in wrong else name) for text, name in truth.items()]
    write_rows("tickets.csv", [("text", "label"), *rows, (twice, OTHER[truth[twice]])])
    page, _ = serve("review")
    expect(page.locator(".entries > li")).to_have_count(3)
    page.locator(".entries > li").first.click()
    assert press(page, KEYS[truth[twice]]) == twice
    expect(page.locator("article")).to_contain_text(f"in your fileperhaps {truth[shown(page)]}")
    press(page, KEYS[truth[shown(page)]])
    expect(page.locator("#skip")).to_contain_text("Keep")
    kept = press(page, "s")
    expect(page.locator("article")).to_have_count(0)
    page.reload()
    expect(page.locator("#view .hint")).to_have_text([re.compile("^No ")] * 3)
    visit(page, "Progress")
    meant = truth | {kept: OTHER[truth[kept]]}
    labels = [(row["text"], row["final_label"]) for row in downloaded(page, "predictions")]
    assert labels == [*meant.items(), (twice, truth[twice])]


def test_the_last_card_leads_to_the_audit_and_to_the_skipped(serve):
    write_tickets(tickets(3))
    page, session = serve("answers")
    session.audit.draw(2)
    visit(page, "Label")
    skipped = press(page, "s")
    expect(page.locator("#view a")).to_have_text(["2 texts of the audit", "1 text skipped", "Progress"])
    visit(page, "1 text skipped")
    press(page, "2")
    assert log().answers == {skipped: "bug"}


def test_the_audit_hides_the_guesses_and_leads_to_the_report(serve):
    truth = write_tickets(tickets(24), labelled=20)
    page, session = serve("audit")
    session.learning.train()
    page.get_by_role("button", name="Draw 4 texts").click()
    for left in (4, 3, 2, 1):
        expect(page.locator(".meter")).to_have_text(f"Audit: {left} left")
        expect(page.locator("#choices button")).to_have_text(["1billing", "2bug"])
        press(page, KEYS[truth[shown(page)]])
    expect(page.locator("#count")).to_have_text("24 labelled · 0 left")
    expect(page.locator("#view button")).to_have_count(0)
    visit(page, "Read the report")
    expect(page.locator(".answers .card").first).to_contain_text(re.compile("How good.* of 4"))
    expect(page.locator(".answers")).to_be_in_viewport(ratio=1)
    expect(page.locator(".bars li")).to_have_text(["billing12", "bug12"])
    expect(page.get_by_role("row", name="bug 12 0 12")).to_have_count(1)
    assert {row["text"]: row["answer"] for row in downloaded(page, "own labels")} == truth


def test_lists_and_tables_follow_the_answers_of_another_tab(serve, context):
    truth = write_tickets(tickets(40, MANY[:14]), labelled=28)
    page, session = serve("progress", classes=())
    tab = context.new_page()
    tab.goto(page.url.replace("progress", "answers"))
    sizes = page.locator("table").first
    expect(sizes.get_by_role("row")).to_have_count(15)
    assert sizes.evaluate("table => table.parentNode.scrollHeight <= table.parentNode.clientHeight")
    session.answers.give(text_id(list(truth)[-1]), "topicaa")
    expect(sizes.get_by_role("row", name="topicaa 3")).to_have_count(1)
    expect(tab.locator(".entries .chip")).to_have_text(["topicaa"])


def test_a_screening_has_counts_and_downloads_without_a_model(serve):
    write_tickets(tickets(4))
    page, _ = serve(classes=["include", "exclude"], find="include")
    expect(page.get_by_role("link", name="Audit")).to_have_count(0)
    for _ in range(4):
        press(page, "2")
    visit(page, "Progress")
    expect(page.get_by_role("row", name="Records excluded")).to_contain_text("4")
    assert [row["answer"] for row in downloaded(page, "own labels")] == ["exclude"] * 4
    assert downloaded(page, "included") == []


def test_may_stop_waits_for_the_skipped_stands_out_and_follows_each_answer(serve):
    write_tickets(tickets(200))
    page, session = serve(classes=["include", "exclude"], find="include")
    advice = page.locator("#advice")
    skipped = press(page, "s")
    for _ in range(60):
        session.answers.give(session.answers.next_batch()[0].id, "include", offered=True)
    while session.status().screening.stopping.more:
        session.answers.give(session.answers.next_batch()[0].id, "exclude", offered=True)
    page.reload()
    expect(page.locator("article")).to_contain_text("You skipped this")
    expect(advice).to_contain_text("Label more? Yes")
    assert press(page, "2") == skipped
    while session.status().label_more:
        press(page, "2")
    expect(advice).to_contain_text("Label more? No")
    expect(advice).to_have_class("done")
    press(page, "1")
    expect(advice).to_contain_text("Label more? Yes")
    visit(page, "Progress")
    expect(page.get_by_role("img", name="Finds by texts read")).to_be_visible()
    assert [row["answer"] for row in downloaded(page, "included")] == ["include"] * 61


def test_the_page_says_that_the_file_has_changed_and_keeps_to_one_state(serve):
    truth = write_tickets(tickets(6), labelled=2)
    page, _ = serve("progress")
    write_tickets(tickets(3, start=10))
    expect(page.get_by_role("alert")).to_contain_text("Your file has changed")
    assert [row["text"] for row in downloaded(page, "own labels")] == list(truth)


def test_when_the_folder_goes_nothing_is_acknowledged_and_the_answers_can_be_downloaded(serve):
    write_tickets(tickets(30))
    page, _ = serve()
    first = press(page, "1")
    shutil.rmtree("job")
    assert press(page, "2") == shown(page)
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    visit(page, "Progress")
    events = map(json.loads, Path(download(page, "The log", "JSON Lines")).read_text().splitlines())
    assert [(event["text"], event["label"]) for event in events if "text" in event] == [(first, "billing")]
    assert [row["text"] for row in downloaded(page, "own labels") if row["answer"]] == [first]
    assert not Path("job").exists()


def test_on_a_full_disk_the_page_says_so_and_stays(serve, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_tickets(tickets(30))
    page, _ = serve()
    text = shown(page)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        press(page, "1")
        expect(page.get_by_role("alert")).to_contain_text(re.compile("Not saved.*No space left"))
    assert log().answers == {}
    assert press(page, "2") == text
    assert log().answers == {text: "bug"}
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.skipif(sys.platform != "linux", reason="signals and displays")
def test_the_command_keeps_its_link_secret_and_loses_nothing_when_it_is_stopped(context):
    def start(display, *script):
        words = [*script, *LABEL, "--web", "--classes", "x", "y"]
        environment = dict(BROWSER=str(Path("browser").resolve()), DISPLAY=display, WAYLAND_DISPLAY="")
        process = python(*words, env=environment, stdout=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process, process.stdout.readline().split()[-1]

    write_tickets(tickets(30))
    Path("browser").write_text('#!/bin/sh\necho "$@" >>arguments\n')
    Path("browser").chmod(0o700)
    Path("job").mkdir()
    Path("job/dal-link.html").touch(0o644)
    os.mkfifo("arguments")
    page = context.new_page()
    with ExitStack() as stack:
        before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
        stack.callback(signal.signal, signal.SIGINT, before)
        process, link = start(":0", ROOT / "label.py")
        opened = Path("arguments").read_text().strip()
        assert opened == Path("job/dal-link.html").resolve().as_uri()
        assert stat.S_IMODE(Path("job/dal-link.html").stat().st_mode) == 0o600
        page.goto(opened)
        page.wait_for_url(link)
        first = press(page, "1")
        process.kill()
        process.wait()
        second = shown(page)
        page.keyboard.press("2")
        expect(page.get_by_role("alert")).to_contain_text("Not saved yet. dal is not answering")

        Path("arguments").unlink()
        process, link = start("", "-c", ENDLESS_TRAINING)
        page.goto(link)
        assert press(page, "2") == second
        expect(page.locator("#model")).to_contain_text("Training")
        process.send_signal(signal.SIGINT)
        next(line for line in process.stdout if "The last training is ending" in line)
        page.keyboard.press("1")
        expect(page.get_by_role("alert")).to_contain_text("Not saved yet. dal is not answering")
        assert process.poll() is None
    assert log().answers == {first: "x", second: "y"}
    assert not Path("arguments").exists() and not Path("job/dal-link.html").exists()
