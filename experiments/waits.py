"""How long label.py keeps a person waiting: python experiments/waits.py banking77 [label.py's flags]

It runs the terminal command on a file with 500 labels, and answers three batches with the corpus's classes.
"""

import csv
import io
import itertools
import resource
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import own_texts

import dal
import label
from dal_label.session import Item
from dal_label.ui.terminal import Terminal
from dal_text.files.spelling import tidy

LABELLED, BATCH, BATCHES = 500, 20, 3


def main(corpus: str, *flags: str) -> None:
    pool = own_texts.load(corpus, "test").pool
    truth = {tidy(text): name for text, name in pool}
    known = set(dal.shuffled(list(range(len(pool))), "waits")[:LABELLED])
    moments = [time.perf_counter()]

    def answer(terminal: Terminal, item: Item, left: int) -> tuple[str, str | None]:
        moments.append(time.perf_counter())
        return ("q", None) if len(moments) > 1 + BATCH * BATCHES else ("n", truth[item.text])

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "texts.csv")
        rows = [(text, name * (row in known)) for row, (text, name) in enumerate(pool)]
        with file.open("w", encoding="utf-8", newline="") as out:
            csv.writer(out).writerows([("text", "label"), *rows])
        with mock.patch.object(Terminal, "question", answer), redirect_stdout(io.StringIO()):
            dal.require(label.main([str(file), "--out", f"{folder}/out", *flags]) == 0, "label.py failed")
    first, *between = [after - before for before, after in itertools.pairwise(moments)][::BATCH]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    waits = ", ".join(f"{seconds:.1f}" for seconds in between)
    print(corpus, *flags, f"first text after {first:.0f} s; between batches {waits} s; {peak:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
