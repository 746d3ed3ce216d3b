"""What --calibrate makes of the last round of stored runs: python experiments/calibration.py runs/fast/imdb*

Calibrating changes no query, so only that round is trained again, from its stored rows and its own seed.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import dal  # noqa: E402


def calibrated_row(folder: Path) -> dal.Row:
    s = dal.settle_device(replace(dal.stored_settings(dal.read_config(folder)), calibrate=True))
    rows = dal.read_rows(folder)
    study = dal.study_for([s])
    labels = study.corpus.oracle([at for row in rows for at in row["queried"]])
    learner, _ = dal.method_of(study, s)
    done = dal.teach(study.task, learner, labels, rows[-1]["round"], None, s.seed)
    return dal.measure(done, study, study.corpus.splits[s.split], s)


if __name__ == "__main__":
    print("run,accuracy,calibrated accuracy,calibration error,calibrated error")
    for folder in map(Path, sys.argv[1:]):
        rows = dal.read_rows(folder)[-1], calibrated_row(folder)
        print(folder.name, *(row[name] for name in ("accuracy", "calibration") for row in rows), sep=",")
