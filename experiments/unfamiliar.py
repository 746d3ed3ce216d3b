"""How often `predict` warns of a new file: one like the labelled file, and one with a class that it lacks.

    python experiments/unfamiliar.py docs/results/unfamiliar.csv

Each finished seed is added to the table, and is not run again. BANKING77 must be in $DAL_DATA.
The rule was set on seeds 100 to 119.
"""

from __future__ import annotations

import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from own_texts import load, stored  # noqa: E402

import dal  # noqa: E402
from dal_label.familiarity import SAMPLE, compare  # noqa: E402
from dal_runs.tables import comma_separated, markdown  # noqa: E402

SEEDS = 40
PLANS = [("banking77", 10), ("banking77", 76), ("trec", 5), ("subj", 1)]  # with the labelled file's classes
NEW = 300  # texts in the new file
UNSEEN = [0, 40]  # of which these many are of one other class


def warnings(truth: dict[str, str], classes: int, seed: int) -> Iterator[bool]:
    draw = random.Random(seed)
    texts = draw.sample(list(truth), len(truth))
    sizes = Counter(truth.values())
    unseen = draw.choice(sorted(name for name in sizes if sizes[name] >= max(UNSEEN)))
    seen = set(draw.sample(sorted(sizes.keys() - {unseen}), classes))
    familiar = [text for text in texts if truth[text] in seen]
    strange = [text for text in texts if truth[text] == unseen]
    for count in UNSEEN:
        found = compare(set(familiar[NEW : NEW + SAMPLE]), familiar[count:NEW] + strange[:count])
        yield bool(found and found.is_clearly_less)


def main() -> None:
    flags = dal.Parser("unfamiliar", description=__doc__)
    flags.add_argument("table", type=Path)
    table = flags.parse_args().table
    header = ["corpus", "classes", "seed", *(f"warned_at_{count}" for count in UNSEEN)]
    rows = [list(row.values()) for row in stored(table)]
    summary = [["Corpus", "Classes", *(f"{count} unseen" for count in UNSEEN)]]
    for corpus, classes in PLANS:
        plan = [corpus, str(classes)]
        seeds = range(sum(row[:2] == plan for row in rows), SEEDS)
        truth = dict(load(corpus, "test").pool) if seeds else {}
        for seed in seeds:
            rows.append([*plan, str(seed), *(str(int(warned)) for warned in warnings(truth, classes, seed))])
            dal.write(table, comma_separated([header, *rows]))
        columns = zip(*(row[3:] for row in rows if row[:2] == plan), strict=True)
        summary.append([*plan, *(f"{column.count('1')} of {len(column)}" for column in columns)])
    print(markdown(summary))


if __name__ == "__main__":
    sys.exit(dal.guarded("unfamiliar", main))
