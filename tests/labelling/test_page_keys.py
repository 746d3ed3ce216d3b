"""The page saves what the person meant, and nothing else, when replies are late, lost or repeated."""

import random
import re
from collections import Counter

import pytest
from browsing import press, ready, shown, visit
from playwright.sync_api import expect

from dal_label.store.answers import text_id
from using import log, tickets, write_tickets

pytestmark = pytest.mark.slow

pytest_plugins = ["browsing"]

NAMES = ["urgent", "not urgent", "relevant", "bill", "Bug", "sun"]
WORDS = ["ticket", " ticket", " bug", " 1", " is", " our"]
FAULTS = ["lost request", "lost reply", "doubled"]
SCREEN = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const text = (selector) => all(selector)[0]?.textContent;
  return {
    text: text("article .text"),
    keys: Object.fromEntries(all("#choices button").map((one) => [one.value, one.ariaKeyShortcuts])),
    marked: all("#choices .active")[0]?.value,
    undo: text("#undoable .echo"),
    busy: all("#picker[aria-busy=true]").length > 0,
    refused: text("#alert").includes("was not taken"),
    rows: all(".entries > li").length,
    box: document.activeElement.matches("input") ? document.activeElement.value : null,
  };
}"""


class Person:
    """Types and clicks at random, and keeps the answers that they mean to give.

    They mean an answer for the text that they see. While they wait for a reply they have seen no next text,
    so an answer or undo then means nothing, and they must be told. They believe that the cursor is where
    they last put it.
    """

    def __init__(self, page, session, texts, seed):
        self.page, self.session, self.texts, self.random = page, session, texts, random.Random(seed)
        self.mouse = page.context.new_cdp_session(page)
        self.clock = 2e9  # seconds, which the clicks carry
        self.box, self.typed, self.searched = None, "", ""
        self.late = self.waiting = False
        self.answers = {}  # each text's, the latest last
        self.own = []  # the texts that were answered in this tab
        self.keys = {}  # as they first learnt them
        self.done = Counter()
        self.must_be_told = False
        faults = {method: self.random.choices([*FAULTS, None, None], k=500) for method in ("GET", "POST")}
        page.evaluate("faults => (network.faults = faults)", faults)

    def meant(self):
        return {text: answers[-1] for text, answers in self.answers.items() if answers}

    def look(self):
        self.page.evaluate("network.quiet()")
        self.screen = self.page.evaluate(SCREEN)
        self.waiting |= self.late and self.screen["busy"]  # for a text that they have asked to see
        self.keys = {name: key for name, key in self.screen["keys"].items() if key} | self.keys

    def act(self):
        acts = {
            None: [self.choose] * 5 + [self.skip, self.undo, self.undo, self.enter_box, self.enter_box],
            "class": [self.type_name, self.confirm] * 2 + [self.choose_match, self.escape],
            "search": [self.type_words, self.search, self.move] * 2 + [self.escape],
        }[self.box]
        anywhere = [self.click_command, self.change_view, self.delay, self.delay, self.repeat]
        on_page = [self.move, self.scroll, self.answer_elsewhere] if not self.box else []
        if self.waiting or not (self.screen["text"] or self.box):
            anywhere += [self.delay if self.late else self.escape] * 3
        act = self.random.choice(acts + anywhere + on_page)
        self.must_be_told = False
        act()
        self.look()
        assert self.screen["refused"] or not self.must_be_told, act
        assert self.screen["box"] == {"class": self.typed, "search": self.searched}.get(self.box), act
        assert log().answers == self.meant(), act

    # ---- What they mean

    def mean(self, label):
        text = self.screen["text"]
        if self.waiting or not text:
            self.done["ignored"] += 1
            self.must_be_told = True
            return
        self.answers.setdefault(text, []).append(label or self.meant().get(text))
        self.own.append(text)
        self.box, self.typed, self.waiting = None, "", self.late
        self.done["answered"] += 1

    def mean_undo(self):
        if self.waiting:
            self.must_be_told = True
            return
        if text := self.own.pop() if self.own else self.screen["undo"]:
            assert self.screen["undo"] == text
            self.answers[text].pop()
            self.done["undone"] += 1
        self.waiting = self.late

    def arrive(self, view):
        self.typed = ""
        self.box = "search" if view == "search" else None
        if self.box:  # its earlier words are selected, and typing replaces them
            self.page.keyboard.press("Backspace")
            self.searched = ""

    # ---- What they do

    def click(self, selector, again=False):
        """A click, a second after the last. `again` gives a double click's second, after any reply."""
        if not again:
            box = self.page.locator(selector).bounding_box()
            self.place = dict(x=box["x"] + 12, y=box["y"] + 12, button="left")
        self.clock += self.random.uniform(0.05, 0.5) if again else 1
        count = self.random.choice([1, 2]) if again else 1  # a touch screen may not count
        for kind in ("mousePressed", "mouseReleased"):
            event = dict(type=kind, clickCount=count, timestamp=self.clock)
            self.mouse.send("Input.dispatchMouseEvent", self.place | event)

    def perhaps_click_again(self):
        if self.random.random() < 0.5:
            self.page.evaluate("network.quiet()")
            self.click(None, again=True)

    def choose(self):
        name = self.random.choice(list(self.screen["keys"] or ["bug"]))
        if self.screen["keys"] and self.random.random() < 0.3:
            self.click(f"#choices [value='{name}']")
            self.perhaps_click_again()
        elif not self.typed:
            self.page.keyboard.press(self.keys[name])
        else:
            return
        self.mean(name)

    def skip(self):
        self.page.keyboard.press("s")
        self.mean(None)

    def undo(self):
        self.page.keyboard.press("u")
        self.mean_undo()

    def click_command(self):
        skips = self.screen["text"] and self.random.random() < 0.5
        self.click("#skip" if skips else "#undo")
        self.perhaps_click_again()
        self.box = None
        self.mean(None) if skips else self.mean_undo()
        self.scroll()

    def scroll(self):
        self.page.keyboard.press(self.random.choice(["Space", "Enter"]))

    def enter_box(self):
        self.page.keyboard.press("n")
        self.box = "class"

    def type_name(self):
        self.page.keyboard.press("Control+a")
        self.typed = self.random.choice(NAMES)
        self.page.keyboard.type(self.typed)

    def confirm(self):
        self.page.keyboard.press("Enter")
        if self.typed:
            self.mean(self.typed.replace("Bug", "bug"))

    def choose_match(self):
        if self.screen["text"] and not self.waiting:
            self.page.keyboard.press("ArrowDown")
            self.look()
            self.page.keyboard.press("Enter")
            self.mean(self.screen["marked"])

    def type_words(self):
        words = self.random.choice(WORDS)
        self.page.keyboard.type(words)
        self.searched += words

    def search(self):
        self.page.keyboard.press("Enter")

    def move(self):
        if self.screen["rows"]:
            self.page.keyboard.press(self.random.choice(["ArrowDown", "ArrowUp"]))
            self.box = None

    def escape(self):
        self.page.keyboard.press("Escape")
        if self.box == "class":
            self.box, self.typed = None, ""
        else:
            self.arrive("label")

    def change_view(self):
        view = self.random.choice(["label", "search", "answers"])
        if view == "search" and not self.box:
            self.page.keyboard.press("/")
        else:
            self.click(f"nav [href='#{view}']")
        self.arrive(view)

    def delay(self):
        self.page.evaluate("network.deliver()" if self.late else "network.late = true")
        self.late, self.waiting = not self.late, False

    def repeat(self):
        """Not the person's doing: a copy of an earlier change reaches the server only now."""
        if count := self.page.evaluate("network.changes.length"):
            self.page.evaluate("at => network.repeat(at)", self.random.randrange(count))
            self.done["repeated"] += 1

    def answer_elsewhere(self):
        free = [text for text in self.texts if text not in self.answers and text != self.screen["text"]]
        if not self.late:
            text = self.random.choice(free)
            self.session.answers.give(text_id(text), "billing")
            self.answers[text] = ["billing"]


@pytest.mark.parametrize("seed", range(3))
def test_random_typing_and_clicking_saves_what_was_meant(serve, seed):
    texts = list(write_tickets(tickets(45)))
    page, session = serve(late_replies=True, classes=["billing", "bug", "not urgent", "irrelevant"])
    person = Person(page, session, texts, seed)
    person.look()
    for _ in range(100):
        person.act()
    page.evaluate("network.deliver()")
    assert log().answers == person.meant()
    assert person.done.keys() == {"answered", "undone", "ignored", "repeated"}
    assert set(page.evaluate("network.met")) >= set(FAULTS)


@pytest.mark.parametrize("keys", ["uu", "2u1"])
def test_a_key_that_comes_before_the_reply_is_refused_in_sight(serve, keys):
    write_tickets(tickets(30))
    page, _ = serve(late_replies=True)
    first, second, third = press(page, "1"), press(page, "1"), shown(page)
    page.evaluate("network.late = true")
    page.keyboard.type(keys)
    page.evaluate("network.quiet().then(network.deliver)")
    expect(ready(page).get_by_role("alert")).to_contain_text("not taken: it came before the page was ready")
    assert log().answers == {first: "billing"} | ({} if keys == "uu" else {second: "billing", third: "bug"})


def test_an_undo_whose_reply_is_lost_takes_back_one_answer(serve):
    write_tickets(tickets(30))
    page, _ = serve(late_replies=True)
    first, second = press(page, "1"), press(page, "2")
    page.evaluate("network.faults.POST = ['lost reply', 'lost request', 'lost reply']")
    press(page, "u")
    assert shown(page) == second
    assert log().answers == {first: "billing"}
    expect(page.get_by_role("alert")).to_be_hidden()


def test_typing_goes_on_in_its_box_when_a_reply_comes(serve):
    write_tickets(tickets(30) | {"my card was declined": "", "card lost": ""})
    page, _ = serve(late_replies=True)
    first = press(page, "1")
    page.evaluate("network.late = true")
    page.keyboard.type("unre")
    page.evaluate("network.deliver()")
    page.keyboard.type("fund 12\n")
    ready(page)
    assert log().answers == {first: "refund 12"}
    page.keyboard.type("/card\n")
    expect(page.locator(".entries > li")).to_have_count(2)
    page.keyboard.type(" declined\n")
    expect(page.locator(".entries > li")).to_have_text(["my card was declined"])
    assert log().answers == {first: "refund 12"}


def test_enter_takes_the_name_that_was_typed(serve):
    write_tickets(tickets(30))
    page, _ = serve(classes=["not urgent", "irrelevant", "10"])
    meant = {press(page, "n", *name, "Enter"): name for name in ["urgent", "relevant", "1"]}
    meant[press(page, "n", *"irr", "ArrowDown", "Enter")] = "irrelevant"
    meant |= {press(page, "n", *name, "Enter"): "PII" for name in ["PII", "pii"]}
    assert log().answers == meant


def test_the_enter_of_an_input_method_saves_nothing(serve):
    write_tickets(tickets(30))
    page, _ = serve()
    text = press(page, "n")
    page.keyboard.insert_text("返金")
    for sign in (dict(isComposing=True), dict(keyCode=229)):
        page.locator("#typed").dispatch_event("keydown", dict(key="Enter") | sign)
    assert shown(page) == text
    assert log().answers == {}
    press(page, "Enter")
    assert log().answers == {text: "返金"}


def test_space_after_a_click_scrolls(serve):
    write_tickets({f"{text} {'word ' * 3000}".strip(): name for text, name in tickets(3).items()})
    page, _ = serve()
    page.get_by_role("button", name="Skip").click()
    second = press(page, "Space")
    expect(page.locator("article .details")).not_to_be_in_viewport()
    assert shown(page) == second
    assert list(log().answers.values()) == [None]


def test_a_key_keeps_its_class(serve):
    write_tickets(tickets(30))
    page, session = serve(classes=["0", "1", "2"])
    first = press(page, "1")
    assert log().answers == {first: "1"}
    for name in ("red", "green", "blue"):
        press(page, "n", *name, "Enter")
    session.answers.rename(["red"], "green")
    press(page, "0")
    expect(page.locator("#choices button")).to_have_text(["00", "11", "22", "4green", "5blue"])


def test_undo_takes_back_the_answer_that_it_names(serve, context):
    write_tickets(tickets(30))
    page, _ = serve()
    first = press(page, "1")
    tab = context.new_page()
    tab.goto(page.url)
    second = press(tab, "2")
    expect(page.locator("#undoable")).to_contain_text(f"billing{first}")
    press(page, "u")
    assert log().answers == {second: "bug"}
    visit(page, "Audit")
    page.get_by_role("button", name="Draw").click()
    audited = press(page, "1")
    visit(page, "Answers")
    page.reload()
    expect(page.locator("#undoable")).to_contain_text(f"billing{audited}")
    press(page, "u")
    assert log().answers == {second: "bug"}


def test_a_second_tab_replaces_and_erases_no_answer_unseen(serve, context):
    write_tickets(tickets(30))
    page, _ = serve()
    tab = context.new_page()
    tab.goto(page.url)
    text = shown(tab)
    assert press(page, "2") == text
    press(tab, "1")
    expect(tab.get_by_role("alert")).to_contain_text("Not saved. This text has been labelled 'bug'")
    expect(tab.locator("article .chip")).to_have_text("bug")
    assert press(tab, "s") == text != shown(tab)
    assert log().answers == {text: "bug"}
    visit(tab, "Answers")
    press(tab, "1")
    press(page, "u")
    expect(page.get_by_role("alert")).to_contain_text("Not undone")
    assert log().answers == {text: "billing"}


def test_an_answer_that_gets_no_reply_is_called_not_saved_until_it_does(serve):
    write_tickets(tickets(30))
    page, _ = serve(late_replies=True)
    text = shown(page)
    page.clock.install()
    page.evaluate("network.late = true")
    page.keyboard.type("12")
    page.clock.run_for(2000)
    assert page.get_by_role("alert").text_content().startswith("Not saved yet")
    page.evaluate("network.deliver()")
    expect(page.get_by_role("alert")).to_have_text(re.compile("^A key or click was not taken"))
    assert log().answers == {text: "billing"}
    press(page, "2")
    expect(page.get_by_role("alert")).to_be_hidden()
