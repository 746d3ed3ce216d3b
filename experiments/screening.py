"""Screen seven reviews with `--find`, and with ASReview's default model if that is installed.

    python experiments/screening.py docs/results/screening.csv     # each run is added, and not run again
    python experiments/screening.py --speed                        # a round with 5,000 labels among 10,000

The files must be in $DAL_DATA. ASReview 3.0.8 needs an older pandas and rispy, so install it apart.
"""

import importlib.util
import sys
import time
from collections.abc import Callable
from pathlib import Path

import keeping
import numpy as np
import pandas
from own_texts import read

import dal
from dal_label.stopping import LEVEL, RECALL, p_value
from dal_text.rounds import Rounds
from dal_text.tables import markdown

TUNED = ["adhd", "antipsychotics", "estrogens", "kitchenham"]  # the model's settings were chosen on these
HELD_OUT = ["antihistamines", "bannach_brown", "calcium_blockers"]
SEEDS = 10
BATCH = 20
Papers = list[dict[str, str]]
Round = Callable[[dal.Labels], list[int]]  # trains on the labels, and gives the next batch


def find(papers: Papers) -> Round:
    texts = [f"{paper['title']} {paper['abstract']}" for paper in papers]
    rounds = Rounds(texts, dict(find="1", query=BATCH, vectors="none"))  # --find uses no vectors

    def one_round(labels: dal.Labels) -> list[int]:
        rounds.train(labels)
        return rounds.choose(list(labels))

    return one_round


def asreview(papers: Papers) -> Round:
    """The steps of its `Simulate.review`, without the bookkeeping."""
    from asreview import ActiveLearningCycle
    from asreview.models.models import get_ai_config

    cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
    features = cycle.transform(pandas.DataFrame(papers))

    def one_round(labels: dal.Labels) -> list[int]:
        cycle.fit(features[list(labels)], np.array([label == "1" for label in labels.values()], int))
        pool = np.setdiff1d(np.arange(len(papers)), list(labels))
        return list(pool[cycle.rank(features[pool])[:BATCH]].tolist())

    return one_round


METHODS = dict(dal=find) | (dict(asreview=asreview) if importlib.util.find_spec("asreview") else {})


def screen(one_round: Round, papers: Papers, seed: int) -> dict[str, float]:
    """Start from one paper of each kind. The loss is the share of (wanted, other) pairs out of order."""
    truth = [paper["label_included"] for paper in papers]
    shuffled = dal.shuffled(list(range(len(truth))), seed, "start")
    labels: dal.Labels = {next(row for row in shuffled if truth[row] == name): name for name in "10"}
    np.random.seed(seed)  # ASReview's solver draws from it
    started = time.process_time()
    while len(labels) < len(truth):
        labels = labels | {row: truth[row] for row in one_round(labels)}
    seconds = time.process_time() - started
    hits = np.array([label == "1" for label in labels.values()][2:])
    found = 1 + hits.cumsum()
    ends = [*range(BATCH, len(hits), BATCH), len(hits)]
    stop = next(end for end in ends if p_value(hits[:end].tolist(), found[end - 1], len(hits) - end) < LEVEL)
    return dict(
        loss=(~hits).cumsum()[hits].mean() / (~hits).sum(),
        needed=(3 + np.argmax(100 * found >= RECALL * found[-1])) / len(truth),
        stop=(2 + stop) / len(truth),
        found=found[stop - 1] / found[-1],
        ms=1000 * seconds / len(ends),
    )


def measure(review: str, method: str) -> list[keeping.Row]:
    papers = read(f"screening_{review}")
    one_round = METHODS[method](papers)
    return [dict(seed=seed) | screen(one_round, papers, seed) for seed in range(SEEDS)]


def summary(name: str, rows: pandas.DataFrame) -> list[str]:
    methods = rows.groupby("method", sort=False)
    formats = dict(loss="{:.3f}", needed="{:.1%}", stop="{:.1%}", ms="{:.1f}")
    cells = [" / ".join(map(formats[key].format, methods[key].mean())) for key in formats]
    return [name, *cells, f"{methods.found.min()['dal']:.1%}"]


def speed() -> None:
    """The reviews hold 7,564 papers. The rest are a title of one with the abstract of another."""
    papers = [paper for review in TUNED + HELD_OUT for paper in read(f"screening_{review}")]
    papers += [papers[at] | dict(title=papers[-at]["title"]) for at in range(10_000 - len(papers))]
    labels: dal.Labels = {row: papers[row]["label_included"] for row in dal.shuffled([*range(10_000)])[:5000]}
    for name, method in METHODS.items():
        one_round = method(papers)
        started = time.process_time()
        for _ in range(10):
            one_round(labels)
        print(f"{name}: {(time.process_time() - started) / 10:.3f} s of CPU a round")


def main() -> None:
    flags = dal.Parser("screening", description=__doc__)
    flags.add_argument("table", type=Path, nargs="?", default=Path("screening.csv"))
    flags.add_argument("--speed", action="store_true")
    args = flags.parse_args()
    if args.speed:
        return speed()
    keys = [dict(review=review, method=method) for review in TUNED + HELD_OUT for method in METHODS]
    table = keeping.filled(args.table, keys, measure)
    groups = {review: [review] for review in TUNED + HELD_OUT}
    groups |= {"held out": HELD_OUT, "all": TUNED + HELD_OUT}
    header = "Review|Loss|Read to find 95%|Read to the stop|A round, ms|Least found at the stop".split("|")
    print(markdown([header, *(summary(name, table[table.review.isin(of)]) for name, of in groups.items())]))


if __name__ == "__main__":
    sys.exit(dal.guarded("screening", main))
