"""How soon the page shows the next text: python experiments/page.py [TEXTS] [label.py's flags]

It runs `label.py --web` on 100,000 texts in 77 classes, each two questions of BANKING77, with 500 labels. The
Chromium on the PATH clicks the right class twice a second, until two trainings have ended; then it does the
same after a restart. A wait runs from the click to the end of the frame that shows the next text.
"""

import csv
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import own_texts
from playwright.sync_api import Page, sync_playwright

import dal
import label
from dal_text.files.spelling import class_name, tidy

LABELLED, TRAININGS = 500, 2
PAUSE = 500  # milliseconds for reading a text
CLICK = """name => new Promise(done => {
    const button = [...document.querySelectorAll("#choices bdi")].find(one => one.textContent === name);
    const start = performance.now();
    const afterFrame = () => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    new MutationObserver((_, observer) => {
        observer.disconnect();
        afterFrame();
    }).observe(document.getElementById("view"), {childList: true});
    button.click();
})"""


def joined_questions(count: int) -> dict[str, str]:
    by_class = defaultdict(list)
    for text, name in own_texts.load("banking77", "test").pool:
        by_class[class_name(name)].append(text)
    names, draw = sorted(by_class), random.Random(0)
    truth: dict[str, str] = {}
    while len(truth) < count:
        name = draw.choice(names)
        truth.setdefault(tidy(" ".join(draw.sample(by_class[name], 2))), name)
    return truth


def waits(page: Page, truth: dict[str, str]) -> Iterator[tuple[str, float]]:
    """The first word of what the model was doing, and the wait in milliseconds, for each answer."""
    trainings: set[str] = set()
    while len(trainings) <= TRAININGS:
        page.wait_for_timeout(PAUSE)
        status = page.request.get(page.url + "api/status").json()
        dal.require(not status["failure"], status["failure"])
        work = status["work"].rpartition(". ")[2]
        if work.startswith("Training"):
            trainings.add(work)
        name = truth[page.inner_text("article .text")]
        yield work.partition(" ")[0] or "Nothing", page.evaluate(CLICK, name)


def measure(page: Page, command: list[str], truth: dict[str, str]) -> None:
    environment = os.environ | {"BROWSER": "true"}  # so that no other browser opens
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            assert server.stdout
            page.goto(server.stdout.readline().decode().split()[-1])
            by_work = defaultdict(list)
            for work, wait in waits(page, truth):
                by_work[work].append(wait)
        finally:
            server.kill()
    by_work["In all"] = [wait for times in by_work.values() for wait in times]
    for work, times in by_work.items():
        median, most, longest = np.percentile(times, [50, 95, 100])
        figures = f"median {median:.0f} ms, 95% within {most:.0f} ms, longest {longest:.0f} ms"
        print(f"  {work}: {len(times)} answers, {figures}, {sum(time > 100 for time in times)} over 100 ms")


def main(count: str = "100000", *flags: str) -> None:
    truth = joined_questions(int(count))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "texts.csv")
        rows = [(row, text, name if row < LABELLED else "") for row, (text, name) in enumerate(truth.items())]
        with file.open("w", encoding="utf-8", newline="") as out:
            csv.writer(out).writerows([("id", "text", "label"), *rows])
        page = playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell")).new_page()
        command = [sys.executable, label.__file__, str(file), "--out", f"{folder}/out", "--web", *flags]
        for start in ("A new folder", "After a restart"):
            print(f"{start}, {len(truth):,} texts:", flush=True)
            measure(page, command, truth)


if __name__ == "__main__":
    main(*sys.argv[1:])
