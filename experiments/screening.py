"""Screen each review as `--find` does, from one known paper, until the stopping test says that it may end.

    python experiments/screening.py docs/results/screening.csv

Each finished run is added to the table, and is not run again. The files must be in $DAL_DATA.
"""

from __future__ import annotations

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from own_texts import SCREENING, WANTED, load, stored  # noqa: E402

import dal  # noqa: E402
from dal_label.model.find import only_finds  # noqa: E402
from dal_label.model.rounds import Rounds  # noqa: E402
from dal_label.stopping import LEVEL, RECALL, p_value  # noqa: E402
from dal_runs.tables import comma_separated, markdown  # noqa: E402

SEEDS = 20  # each starts from another paper. The bonus of the first batch was set on the papers after these
BATCH = 100  # as in a sheet


def screen(rounds: Rounds, truth: list[str], known: int) -> dict[str, int]:
    """The test is made after each batch."""
    labels: dal.Labels = {known: WANTED}
    hits: list[bool] = []
    while p_value(hits, 1 + sum(hits), len(truth) - len(labels)) >= LEVEL:
        if only_finds(labels, WANTED):
            rows = rounds.like_the_finds(labels)
        else:
            rounds.train(labels)
            rows = rounds.choose(list(labels))
        labels = labels | {row: truth[row] for row in rows}
        hits += [truth[row] == WANTED for row in rows]
    enough = (at for at in range(len(hits) + 1) if 100 * (1 + sum(hits[:at])) >= RECALL * truth.count(WANTED))
    needed = next(enough, len(truth))  # all papers, if the target was missed
    return dict(read=len(hits), found=1 + sum(hits), needed=needed, found_in_100=sum(hits[:100]))


def run(corpus: str, table: Path) -> None:
    rows = stored(table)
    done = {int(row["seed"]) for row in rows if row["corpus"] == corpus}
    if len(done) == SEEDS:
        return
    data = load(corpus, "pool")
    truth = data.truth
    starts = dal.shuffled([row for row, label in enumerate(truth) if label == WANTED], "known")
    rounds = Rounds(data.texts, dict(find=WANTED, query=BATCH, vectors="none"))  # --find uses no vectors
    for seed in sorted(set(range(SEEDS)) - done):
        row = dict(corpus=corpus, seed=seed, papers=len(truth), wanted=len(starts))
        row |= screen(rounds, truth, starts[seed])
        rows.append({name: str(value) for name, value in row.items()})
        dal.write(table, comma_separated([list(row), *(list(one.values()) for one in rows)]))


def spread(values: list[float]) -> str:
    return f"{statistics.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def summary(corpus: str, table: Path) -> list[str]:
    rows = [row for row in stored(table) if row.pop("corpus") == corpus]
    runs = [{name: int(value) for name, value in row.items()} for row in rows]
    recalls = [one["found"] / one["wanted"] for one in runs]
    return [
        corpus,
        f"{sum(recall < RECALL / 100 for recall in recalls)} of {len(runs)}",
        spread(recalls),
        spread([1 - (1 + one["read"]) / one["papers"] for one in runs]),
        spread([max(0, 1 - (1 + one["needed"]) / one["papers"]) for one in runs]),
        f"{statistics.mean(one['found_in_100'] for one in runs):.1f}",
    ]


def main() -> None:
    flags = dal.Parser("screening", description=__doc__)
    flags.add_argument("table", type=Path)
    table = flags.parse_args().table
    for corpus in SCREENING:
        run(corpus, table)
    header = ["Review", "Too early", "Found", "Left unread", "With hindsight", "Finds in the first 100"]
    print(markdown([header, *(summary(corpus, table) for corpus in SCREENING)]))


if __name__ == "__main__":
    sys.exit(dal.guarded("screening", main))
