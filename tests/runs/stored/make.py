"""Makes the folders beside it, each with the code of its release: python tests/runs/stored/make.py [RELEASE…]

It needs the git history, which the tests do not. Run it only to add a release.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMITS = {"0.1": "e9807e0", "0.2": "4c76e61", "0.3.1": "e91891c", "0.4.0": "ac80e3c", "0.5.0": "2be8088"}
TINY = "--units 4 --steps 6 --pool-sample 60 --query 5 --pool-dims 4 --device cpu --precision float32"
COMMANDS = [
    f"{TINY} --acq margin",
    f"{TINY} --dataset tickets.csv --vectors none",
    f"{TINY} --preset thesis --posterior bbb --hidden 3 --loop continuous --passes 4",
]
TEXTS = ["filler1 <b>", "call <PHONE> topic0word1 <PHONE>", "topic0word1 " * 20 + "topic1word2 filler3 " * 70]

# It runs in an empty folder, on the release's code. The typed keys answer label.py's questions.
PROGRAM = f"""
import csv, json, pathlib, dal, label
examples = dal.demo_examples()[:120]
rows = [(n, text, name if n >= 60 else "") for n, (text, name) in enumerate(examples)]
with open("tickets.csv", "w", newline="", encoding="utf-8") as file:
    csv.writer(file).writerows([("id", "text", "label"), *rows])
for command in {COMMANDS}:
    assert dal.main([*command.split(), "--rounds", "1"]) == 0
small = dict(units=4, steps=6, pool_dims=4, vectors="none", device="cpu")
pathlib.Path("small.json").write_text(json.dumps(small))
assert label.main("tickets.csv --out labelled --settings small.json".split()) == 0
models = sorted(path.parent.as_posix() for path in pathlib.Path().rglob("model.pt"))
print(json.dumps({{model: dal.Classifier.load(model).predict({TEXTS}).tolist() for model in models}}))
"""


def make(release: str, scratch: Path) -> None:
    code, folder = scratch / "code", scratch / "folder"
    subprocess.run(["git", "clone", "--quiet", HERE.parents[2], code], check=True)
    subprocess.run(["git", "-C", code, "checkout", "--quiet", COMMITS[release]], check=True)
    folder.mkdir()
    program = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(code)!r}){PROGRAM}"]
    output = subprocess.check_output(program, cwd=folder, input="12121s2q", text=True)
    log = folder / "labelled" / "answers.jsonl"
    log.write_bytes(log.read_bytes().replace(bytes(folder), b"/moved"))  # the scratch folder's path
    shutil.copytree(folder, HERE / release, ignore=shutil.ignore_patterns("lock", "*.lock"))
    expected = dict(commands=COMMANDS, texts=TEXTS, probs=json.loads(output.splitlines()[-1]))
    (HERE / release / "expected.json").write_text(json.dumps(expected, indent=1))


if __name__ == "__main__":
    for name in sys.argv[1:] or COMMITS:
        with tempfile.TemporaryDirectory() as scratch:
            make(name, Path(scratch))
