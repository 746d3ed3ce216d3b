"""Small runs of every method behind the thesis's claims. thesis_rows.json has those of earlier releases.

`python tests/thesis_rows.py` makes that file again. It needs the git history, which the tests do not.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

STORED = Path(__file__).resolve().with_suffix(".json")
COMMITS = {"0.3.1": "e91891c", "0.4.0": "ac80e3c", "0.5.0": "2be8088"}  # whose code made the stored claims
SMALL = dict(dataset="demo", preset="thesis", vectors="v.txt", pool_dims=0, units=8, epochs=6, lr=0.03)
SMALL |= dict(init=30, query=5, rounds=2, passes=6, pool_sample=100, precision="float32", device="cpu")
METHODS = dict(
    random=dict(acq="random"),
    bald=dict(acq="bald"),
    softmax=dict(acq="entropy", posterior="softmax"),
    ceal=dict(acq="bald", loop="ceal", ceal_delta=0.02),
    continuous=dict(acq="bald", loop="continuous", sort_batches=True),
    recipe=dict(acq="bald", learner="author.py:recipe"),
)


def rows_of(method):
    """Each round's queries and figures, by whichever dal comes first on the path."""
    import dal

    words = [f"topic{topic}word{n}" for topic in range(60) for n in range(6)]
    words += [f"filler{n}" for n in range(40)]
    vectors = np.random.RandomState(0).randn(len(words), 6).round(3)
    lines = [" ".join([word, *map(str, vector)]) for word, vector in zip(words, vectors, strict=True)]
    Path("v.txt").write_text("\n".join(lines))
    settings = SMALL | METHODS[method]
    if "learner" in settings:
        settings["learner"] = str(Path(dal.__file__).with_name("experiments") / settings["learner"])
    (run,) = dal.simulate(**settings)
    return [[sorted(row["queried"]), row["accuracy"], row["calibration"]] for row in run.rows]


def made_by(commit):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", STORED.parents[1], "archive", commit])
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        program = f"import json, sys; sys.path.append({str(STORED.parent)!r}); from thesis_rows import *; "
        program += "Path('rows').write_text(json.dumps({method: rows_of(method) for method in METHODS}))"
        subprocess.run([sys.executable, "-c", program], cwd=folder, check=True)
        return json.loads(Path(folder, "rows").read_text())


if __name__ == "__main__":
    STORED.write_text(json.dumps({release: made_by(commit) for release, commit in COMMITS.items()}) + "\n")
