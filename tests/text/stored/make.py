"""Makes the models beside it, each with the code of its release: python tests/text/stored/make.py [RELEASE…]

It needs the git history, which the tests do not. Run it only to add a release.
"""

import ast
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
RELEASES = {  # the commit, the modules that hold the encoder, and the one that weighs it against the LSTM
    "0.2": ("4c76e61", [], None),
    "0.3.1": ("e91891c", ["dal_label.encoder"], "dal_label.blend"),
    "0.4.0": ("ac80e3c", ["dal_label.model.encoder", "dal_label.model.pretrained"], "dal_label.model.blend"),
    "0.5.0": ("2be8088", ["dal_text.model.encoder"], "dal_text.model.blend"),
}

# It runs in the release's folder, on the release's code, after the class `Mock` of mock_encoder.py.
PROGRAM = """
import importlib, json, pathlib, zlib
import numpy as np
import dal

mock = Mock()
for module in map(importlib.import_module, encoders):
    module.is_installed = lambda: True
    module.load = lambda *arguments: mock
    module.commit_of = lambda name, revision: mock.commit

rng = np.random.RandomState(0)
WORDS = dict(billing="refund card paid the my".split(), bug="crash error slow the my".split())
truth = [*WORDS] * 15
short, long = ([" ".join(rng.choice(WORDS[name], size)) for name in truth] for size in (4, 60))
new = ["my card", "", "an unheard-of crash", "refund my card " * 200 + "crash error " * 100]
small = dict(units=4, steps=6, pool_dims=4, passes=3, vectors="none", device="cpu", precision="float32")
kinds = dict(mix=(long, 0, dict(calibrate=False) if blend else {}))
if blend:
    kinds["calibrated"] = short, 0, dict(calibrate=True)
    kinds["encoder"] = short, 1, dict(encoder="mock")
    kinds["encoder-and-lstm"] = short, 0, dict(encoder="mock")
    kinds["find"] = long, 0, dict(find="bug")
    kinds["find-with-encoder"] = short, 0, dict(find="bug", encoder="mock")
expected = {}
for kind, (texts, least_share, settings) in kinds.items():
    if blend:
        importlib.import_module(blend).LEAST_SHARE = least_share
    next(dal.learn(texts, lambda rows: {}, dict(enumerate(truth[:12])), **small | settings)).save(kind)
    model = dal.Classifier.load(kind)
    expected[kind] = dict(probs=model.predict(new).tolist(), sample=model.sample(new).tolist())
pathlib.Path("expected.json").write_text(json.dumps(dict(texts=new, models=expected)))
"""


def make(release: str, scratch: Path) -> None:
    commit, encoders, blend = RELEASES[release]
    subprocess.run(["git", "clone", "--quiet", ROOT, scratch / "code"], check=True)
    subprocess.run(["git", "-C", scratch / "code", "checkout", "--quiet", commit], check=True)
    statements = ast.parse((ROOT / "tests" / "mock_encoder.py").read_bytes()).body
    mock = next(ast.unparse(node) for node in statements if isinstance(node, ast.ClassDef))
    program = f"encoders, blend = {encoders!r}, {blend!r}\n{mock}{PROGRAM}"
    environment = os.environ | dict(PYTHONPATH=str(scratch / "code"), XDG_CACHE_HOME=str(scratch / "cache"))
    (HERE / release).mkdir()
    subprocess.run([sys.executable, "-c", program], cwd=HERE / release, env=environment, check=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or RELEASES:
        with tempfile.TemporaryDirectory() as scratch:
            make(name, Path(scratch))
