"""What a user of the page does, with its browser and server, as a pytest plug-in. PYTEST_DONT_REWRITE"""

import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from waitress import wasyncore

from dal_label.session import Session
from dal_label.store.settings import Options
from dal_label.ui.web import server
from helpers import IN_CI
from using import SMALL

expect.set_options(timeout=30_000)
# While `network.late` is set, a reply waits for `network.deliver`. So no test depends on the machine's speed.
# Each request but the poll of the status meets the next of `network.faults` for its method.
NETWORK = """
const send = fetch;
const lost = new Set(); // requests that the page has yet to send again
let underWay = 0;
window.network = {
  late: false,
  held: [],
  faults: { GET: [], POST: [] },
  met: [], // the faults that changes have met
  changes: [],
  async quiet() {
    do await new Promise((resolve) => setTimeout(resolve));
    while (underWay || lost.size);
  },
  deliver() {
    network.late = false;
    for (const resolve of network.held.splice(0).reverse()) resolve();
    return network.quiet();
  },
  repeat: (at) => send(...network.changes.at(at)).then(() => {}),
};
window.fetch = async (...request) => {
  const [name, method] = [JSON.stringify(request), request[1]?.method ?? "GET"];
  const fault = request[0].includes("status") ? null : network.faults[method].shift();
  function lose() {
    lost.add(name);
    throw new TypeError("Failed to fetch");
  }
  lost.delete(name);
  if (method === "POST") network.met.push(fault);
  if (fault === "lost request") lose();
  if (method === "POST") network.changes.push(request);
  underWay += 1;
  const read = async (reply) => [reply.ok, await reply.text()];
  const copies = Array.from({ length: fault === "doubled" ? 2 : 1 }, () => send(...request).then(read));
  const [ok, text] = (await Promise.all(copies).finally(() => (underWay -= 1))).at(-1);
  if (network.late) await new Promise((resolve) => network.held.push(resolve));
  if (fault === "lost reply") lose();
  return { ok, text: async () => text };
};
"""


def program(name):
    """Its path. CI installs them all, so only elsewhere is a test skipped for lack of one."""
    path = shutil.which(name)
    if not path:
        (pytest.fail if IN_CI else pytest.skip)(f"no `{name}` on the PATH")
    return path


@pytest.fixture(scope="module")
def browser():
    """The headless shell is Chromium without its windows, which take most of a test's time."""
    path = shutil.which("chromium-headless-shell") or program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def context(browser):
    """No script may fail, and nothing comes from elsewhere."""
    errors, addresses = [], []
    with browser.new_context() as context:
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: addresses.append(request.url))
        yield context
    assert not errors, errors
    assert [one for one in addresses if not one.startswith(("http://127.0.0.1:", "file:"))] == []


@pytest.fixture
def start_server():
    """Gives a function that serves a file in this process, and returns the link and the session."""

    def stop(listening, connections, thread):
        listening.task_dispatcher.shutdown()
        listening.trigger.pull_trigger(lambda: wasyncore.close_all(connections))
        thread.join()

    def start_server(classes=("billing", "bug"), file=Path("tickets.csv"), **settings):
        connections = {}
        options = Options({}, classes, SMALL | settings)
        session = stack.enter_context(Session.open(Path("job"), file, options))
        listening, link = server.listen(session, connections)
        thread = threading.Thread(target=listening.run)
        thread.start()
        stack.callback(stop, listening, connections, thread)
        return link, session

    with ExitStack() as stack:
        yield start_server


@pytest.fixture
def serve(context, start_server):
    """The same, but it returns the open page in place of the link."""

    def serve(view="label", late_replies=False, **settings):
        link, session = start_server(**settings)
        if late_replies:
            context.add_init_script(NETWORK)
        page = context.new_page()
        page.goto(f"{link}#{view}")
        return ready(page), session

    return serve


def ready(page):
    page.locator("[data-view] #picker:not([aria-busy=true])").wait_for(state="attached")
    return page


def shown(page):
    page.locator("article").wait_for()
    return ready(page).locator("article .text").inner_text()


def press(page, *keys):
    """Press keys for the text on show, wait for what they do, and return that text."""
    text = shown(page)
    for key in keys:
        page.keyboard.press(key)
    ready(page)
    return text


def visit(page, view):
    page.get_by_role("link", name=view).first.click()
    ready(page)


def download(page, row, kind):
    with page.expect_download() as started:
        page.locator(".download", has_text=row).get_by_role("button", name=kind).click()
    started.value.save_as(started.value.suggested_filename)
    return started.value.suggested_filename
