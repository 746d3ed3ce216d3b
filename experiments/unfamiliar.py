"""How often `predict` warns of a new file: one like the labelled file, and one with a class that it lacks.

    python experiments/unfamiliar.py docs/results/unfamiliar.csv

Each finished seed is added to the table, and is not run again. BANKING77 must be in $DAL_DATA.
The rule was set on seeds 100 to 119.
"""

import random
import sys
from collections import Counter

import keeping
from own_texts import load

import dal
from dal_label.familiarity import SAMPLE, compare
from dal_text.tables import markdown

SEEDS = 40
PLANS = [("banking77", 10), ("banking77", 76), ("trec", 5), ("subj", 1)]  # with the labelled file's classes
NEW = 300  # texts in the new file
UNSEEN = [0, 40]  # of which these many are of one other class


def measure(corpus: str, classes: int, seed: int) -> list[keeping.Row]:
    truth = dict(load(corpus, "test").pool)
    draw = random.Random(seed)
    texts = draw.sample(list(truth), len(truth))
    sizes = Counter(truth.values())
    unseen = draw.choice(sorted(name for name in sizes if sizes[name] >= max(UNSEEN)))
    seen = set(draw.sample(sorted(sizes.keys() - {unseen}), classes))
    familiar = [text for text in texts if truth[text] in seen]
    strange = [text for text in texts if truth[text] == unseen]
    row = {}
    for count in UNSEEN:
        found = compare(set(familiar[NEW : NEW + SAMPLE]), familiar[count:NEW] + strange[:count])
        row[f"warned_at_{count}"] = int(bool(found and found.is_clearly_less))
    return [row]


def main() -> None:
    keys = [dict(corpus=corpus, classes=n, seed=seed) for corpus, n in PLANS for seed in range(SEEDS)]
    table = keeping.filled(keeping.table_argument(__doc__).parse_args().table, keys, measure)
    summary = [["Corpus", "Classes", *(f"{count} unseen" for count in UNSEEN)]]
    for (corpus, classes), rows in table.groupby(["corpus", "classes"], sort=False):
        warned = [f"{rows[f'warned_at_{count}'].sum()} of {len(rows)}" for count in UNSEEN]
        summary.append([corpus, str(classes), *warned])
    print(markdown(summary))


if __name__ == "__main__":
    sys.exit(dal.guarded("unfamiliar", main))
