"""Two commands of this clone and of another, timed in turns on a quiet machine.

    python experiments/side_by_side.py docs/results/side-by-side.csv OTHER_CLONE

`imdb` is the README's command, from an empty cache. `subj` is the time of 320 training steps of `thesis`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import keeping

import dal

COMMANDS = dict(
    imdb="--dataset imdb --acq bald",
    subj="--dataset subj --preset thesis --acq random --init 1024 --rounds 1 --query 1 --steps 320",
)
TURNS = dict(imdb=2, subj=5)


def measure(clones: dict[str, Path], command: str, turn: int, clone: str) -> Iterator[keeping.Row]:
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, str(clones[clone] / "dal.py"), *COMMANDS[command].split(), "--out", folder]
        began = time.perf_counter()
        process = subprocess.Popen(words, env=os.environ | dict(XDG_CACHE_HOME=folder), stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        whole = time.perf_counter() - began
        dal.require(status == 0, f"{' '.join(words)} failed")
        (log,) = Path(folder).glob("*/rounds.jsonl")
        rows = [json.loads(line) for line in log.read_text().splitlines()]
    parts = {name: sum(row["seconds"][name] for row in rows) for name in ("train", "score", "test")}
    seconds = whole if command == "imdb" else rows[-1]["seconds"]["train"]  # round 0 also imports Adam
    yield dict(seconds=seconds, **parts, gb=usage.ru_maxrss * 1024 / 1e9, accuracy=rows[-1]["accuracy"])


def main() -> None:
    flags = keeping.table_argument(__doc__)
    flags.add_argument("other", type=Path)
    flags.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    args = flags.parse_args()
    clones = dict(other=args.other, this=Path(__file__).parents[1])
    turns = [dict(command=command, turn=turn) for command in args.commands for turn in range(TURNS[command])]
    keys = [turn | dict(clone=clone) for turn in turns for clone in clones]
    print(keeping.filled(args.table, keys, partial(measure, clones)).to_string())


if __name__ == "__main__":
    sys.exit(dal.guarded("side_by_side", main))
