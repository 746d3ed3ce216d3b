"""Merge the finished runs in some folders into a table of docs/results/, and list the runs that it holds.

python experiments/stored.py docs/results/recipe-subj.csv runs/recipe-subj
"""

import sys
from pathlib import Path

import keeping

import dal
import plot

# These differ when one command is run on another machine, or by a later dal.
CIRCUMSTANCES = {"backend", "code", "corpus", "device", "precision", "scores", "source"}


def identity(point: plot.Point) -> tuple[object, ...]:
    settings = [(name, value) for name, value in point.recipe.settings if name not in CIRCUMSTANCES]
    return point.key, point.recipe.acq, *settings, point.seed, point.labels


def merged(stored: list[plot.Point], new: list[plot.Point]) -> list[plot.Point]:
    """A new row replaces the stored one of the same settings, seed and number of labels. All others stay."""
    replaced = set(map(identity, new))
    kept = [point for point in stored if identity(point) not in replaced]
    return sorted(kept + new, key=plot.point_order)


def main(argv: list[str] | None = None) -> None:
    parser = keeping.table_argument(__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    args = parser.parse_args(argv)
    for folder in args.folders:
        dal.require(folder.is_dir(), f"{folder} is no folder: give the --out of the runs")

    points = plot.read_table(args.table) if args.table.exists() else []
    finished = [run for run in plot.read_runs(args.folders) if len(run.rows) > run.settings.rounds]
    if finished:
        points = merged(points, [point for run in finished for point in plot.points_of(run)])
        plot.write_table(args.table, points, plot.names_of(points))
    runs = {(point.recipe.acq, point.recipe.get("loop") or "retrain", point.seed) for point in points}
    for acq, loop, seed in sorted(runs):
        print(f"--acq {acq} --loop {loop} --seeds {seed}")


if __name__ == "__main__":
    sys.exit(dal.guarded("stored.py", main))
