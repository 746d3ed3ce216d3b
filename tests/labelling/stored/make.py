"""Makes the folders beside it, each with the code of its release: python tests/labelling/stored/make.py

It needs the git history, which the tests do not. Run it only to add a release.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMITS = {"0.2": "4c76e61", "0.3.1": "e91891c", "0.4.0": "ac80e3c", "0.5.0": "2be8088"}
SPLIT_OTHERWISE_SINCE = {"call <PHONE> buga": "bug", "送餐很快 billinga": "billing"}


def work(release):
    """What a person did, in the current folder. `using` runs whichever label.py comes first on the path."""
    from using import LABEL, PREDICT, SHEET, answer, run, tickets, write_tickets

    truth = write_tickets(tickets(40) | SPLIT_OTHERWISE_SINCE, query=10, units=4, pool_dims=4)
    Path("truth.json").write_text(json.dumps(truth))
    if release == "0.2":  # it also took, and remembered, a simulation's settings
        write_tickets(truth, query=10, units=4, pool_dims=4, rounds=2)
    run(*SHEET)
    answer("batch-1", truth, spelling=dict(billing="biling"))
    run(*SHEET)
    shutil.copytree("job", "trained")
    run(*LABEL[:2], "typed", *LABEL[3:], "--classes", "x", "y", keys="12s21u2q")
    for out in ("trained", "typed"):
        with open(out + ".csv", "w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
            run(*PREDICT[:-1], out, "--answers")
    answer("batch-1", truth)
    run(*SHEET, "--classes", "billing")
    if release == "0.3.1":  # the run with a wrong file loses the answers of batch-2
        answer("batch-2", truth)
        run("rename", "bug", "defect", "--out", "job")
        run("rename", "billing", "bug", "--out", "job")
        write_tickets(tickets(5, start=100), path="wrong.csv")
        run("wrong.csv", *LABEL[1:], keys="q")
        Path("wrong.csv").unlink()
        write_tickets(truth, query=10, units=4, pool_dims=4)
        run(*LABEL, keys="q")
    write_tickets(truth, query=10, units=4, pool_dims=4)
    if release == "0.4.0":
        screen()
    if release == "0.5.0":
        spell()


def spell():
    """A file with capitals, one label corrected and one class renamed; and a paper ahead of print."""
    from dal_label.session import Session
    from dal_label.store.settings import Options
    from using import SMALL, tickets, write_rows

    small = SMALL | dict(units=4, pool_dims=4)
    rows = list(tickets(12, ["Billing", "PII", "Misc"]).items())
    write_rows("capitals.csv", [("text", "label"), *rows[:9], *((text, "") for text, _ in rows[9:])])
    with Session.open(Path("capitals"), Path("capitals.csv"), Options({}, [], small)) as session:
        for words, label in {"ticket 0": "PII", "ticket 9": "Billing", "ticket 10": "Urgent"}.items():
            session.answer(session.search(words)[0].id, label)
        session.rename(["Misc"], "Other")
        session.train()
    paper = ["How bees sleep through the winter", "They doze in a cluster.", "NA", "10.1000/bees", "", "1-9"]
    write_rows(
        "online.csv",
        [("title", "abstract", "author", "doi", "volume", "pages"), paper, ["Ants"] * 2 + [""] * 4],
    )
    with Session.open(
        Path("early"), Path("online.csv"), Options({}, ["Include", "Exclude"], small)
    ) as session:
        session.answer(session.search("bees")[0].id, "Include")


def screen():
    """Two screenings, with the copies and namesakes that 0.4.0 took for one paper, or for two."""
    from dal_label.reading.source import as_one

    from dal_label.session import Session
    from dal_label.store.settings import Options
    from using import SMALL, tickets, write_rows

    papers = [(f"Study {n}", text, f"10.1000/{n}") for n, text in enumerate(tickets(8))]
    twice = [
        ("How bees sleep through the winter", words, "10.1000/bees") for words in ("They doze.", "We doze.")
    ]
    write_rows("papers.csv", [("title", "abstract", "doi"), *papers, *twice])
    records = [("Editorial", "10.1000/a"), ("Editorial", "10.1000/b")]
    records += [("Ants in the rain", "10.1000/supplement"), ("Moths by night", "10.1000/supplement")]
    Path("more.ris").write_text(
        "".join(f"TY  - JOUR\nTI  - {t}\nDO  - {doi}\nER  - \n" for t, doi in records)
    )
    options = Options({}, ["include", "exclude"], SMALL | dict(find="include", units=4, pool_dims=4))
    for out, files in dict(screened=["papers.csv", "more.ris"], twice=["papers.csv"]).items():
        with Session.open(Path(out), as_one(list(map(Path, files))), options) as session:
            session.draw_audit(2)
            for item in session.search(""):
                wanted = "bug" in item.text or "We doze" in item.text
                session.answer(
                    item.id, None if "Study 0" in item.text else "include" if wanted else "exclude"
                )
            session.train()


def make(release, scratch):
    code, folder = scratch / "code", scratch / "folder"
    subprocess.run(["git", "clone", "--quiet", HERE.parents[2], code], check=True)
    subprocess.run(["git", "-C", code, "checkout", "--quiet", COMMITS[release]], check=True)
    folder.mkdir()
    paths = [str(code), str(HERE), str(HERE.parents[1])]
    program = f"import sys; sys.path[:0] = {paths}; import make; make.work({release!r})"
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True)
    for log in folder.glob("*/answers.jsonl"):
        log.write_bytes(log.read_bytes().replace(bytes(folder), b"/moved"))
    shutil.copytree(folder, HERE / release, ignore=shutil.ignore_patterns("lock"))


if __name__ == "__main__":
    for name in sys.argv[1:] or COMMITS:
        with tempfile.TemporaryDirectory() as scratch:
            make(name, Path(scratch))
