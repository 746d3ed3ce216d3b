"""The page's main path in Firefox, and its workbook in LibreOffice."""

import csv
import subprocess
from pathlib import Path

import pytest
from browsing import program
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from dal_label.ui.web import server
from using import log, tickets, write_tickets

pytestmark = pytest.mark.slow

pytest_plugins = ["browsing"]

TRICKY = {"=1+1": "", "007": "", "1-2": "", "مرحبا 荷物": ""}


@pytest.fixture
def firefox():
    downloads = {"browser.download.folderList": 2, "browser.download.dir": str(Path.cwd())}
    firefox = Marionette(bin=program("firefox-esr"), port=0, headless=True, prefs=downloads, gecko_log="log")
    firefox.start_session()
    yield firefox
    firefox.cleanup()


def in_libreoffice(workbook):
    """The cells as Calc shows them."""
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    as_utf8_csv = "csv:Text - txt - csv (StarCalc):44,34,76"
    subprocess.run([program("soffice"), profile, "--convert-to", as_utf8_csv, workbook], check=True)
    with workbook.with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_labelling_in_firefox_gives_a_workbook_that_libreoffice_reads(start_server, firefox, monkeypatch):
    def until(selector):
        return Wait(firefox, timeout=60).until(lambda _: firefox.find_elements(By.CSS_SELECTOR, selector))[0]

    def shown():
        until("#picker[aria-busy=false]")
        return until("article .text").text

    def type_(keys):
        firefox.actions.sequence("key", "keyboard").send_keys(keys).perform()

    def press(keys):
        text = shown()
        type_(keys)
        return text

    texts = write_tickets(tickets(20) | TRICKY)
    link, _ = start_server()
    monkeypatch.setattr("webbrowser.open", lambda address: None)
    server.open_browser(link, Path("dal-link.html"))
    firefox.navigate(Path("dal-link.html").resolve().as_uri())
    meant = {press("1"): "billing", press(f"nother{Keys.ENTER}"): "other", shown(): "bug"}
    until("#choices [value=bug]").click()
    skipped = shown()
    until("#skip").click()
    press(" ")
    press("u")
    assert press("2") == skipped
    shown()
    type_(f"/ticket{Keys.ENTER}")
    until(".entries > li")
    type_(f" 7{Keys.ENTER}")
    Wait(firefox, timeout=60).until(lambda _: firefox.find_elements(By.XPATH, "//mark[.='7']"))
    type_(Keys.ARROW_DOWN)
    meant |= {skipped: "bug", press("3"): "other"}
    until("#picker[aria-busy=false]")
    assert log().answers == meant

    until("nav [href='#progress']").click()
    until(".answers .card")
    firefox.find_element(By.XPATH, "//div[contains(p, 'predictions')]/button[.='Excel']").click()
    workbook = Path("job-predicted.xlsx")
    Wait(firefox, timeout=60).until(lambda _: workbook.exists() and workbook.stat().st_size)
    rows = in_libreoffice(workbook)
    assert [(row["text"], row["answer"]) for row in rows] == [(text, meant.get(text, "")) for text in texts]
    assert all(0 < float(row["probability"]) <= 1 for row in rows)
