"""What all tests share, as a pytest plug-in. None downloads anything, and each runs in an empty folder."""

import contextlib
import csv
import functools
import gc
import importlib.util
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import settings

CUDA = torch.cuda.is_available()
os.environ.setdefault("TRITON_INTERPRET", "0" if CUDA else "1")  # Triton reads it on import

import dal  # noqa: E402
from dal_runs.data import study_for  # noqa: E402
from dal_runs.settings import configure  # noqa: E402
from dal_text import devices  # noqa: E402

ROOT = Path(__file__).parents[1]
IMPORT_PATH = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
DATA = Path(os.environ.get("DAL_DATA") or "~/.cache/dal").expanduser().resolve()
DEVICE = "cuda" if CUDA else "cpu"
TINY = dict(units=8, steps=6, passes=4, pool_sample=60, query=5, rounds=2, pool_dims=8, device="cpu")
SMALL = TINY | dict(init=20, jobs=1)  # for `simulate`, past the warm-up
DROPS = ["drop_word", "drop_vector", "drop_state", "drop_output"]
NO_DROPS = dict.fromkeys(DROPS, 0.0)
IN_CI = bool(os.environ.get("CI"))
needs_cuda = pytest.mark.skipif(not CUDA, reason="no CUDA device")
needs_triton = pytest.mark.skipif(not IN_CI and not importlib.util.find_spec("triton"), reason="no Triton")
quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@pytest.hookimpl(tryfirst=True)  # or the hook of xdist itself answers, and this one is not called
def pytest_xdist_auto_num_workers(config):
    """A process for each thread that torch would use. Timings and a GPU are not shared."""
    if CUDA or config.getoption("benchmark_only"):
        return 0
    return min(4, torch.get_num_threads())


def pytest_xdist_setupnodes():
    """One thread each, also under `-n 2`: threads that outnumber the cores spend their time waiting."""
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True, scope="session")
def without_repeated_work():
    """Hundreds of tests draw the demo's texts, and each full garbage collection would scan all of torch."""
    examples = dal.demo_examples()
    dal.demo_examples = examples.copy
    gc.freeze()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAL_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(dal, "GLOVE", dal.Download((tmp_path / "glove.6B.zip").as_uri(), None))
    torch.manual_seed(0)
    dal.note_once.cache_clear()
    dal.free_at_first.cache_clear()


def tiny(**changes):
    return devices.settled(configure(**TINY | dict(precision="float32") | changes))


def flags(**changes):
    values = TINY | changes
    return [word for name, value in values.items() for word in (dal.flag(name), *str(value).split())]


def run(*words, **changes):
    """Run the command line in this process alone, and return each folder's rows without the timings."""
    assert dal.main([*words, *flags(**dict(jobs=1) | changes)]) == 0
    return stored(changes.get("out", "runs"))


def stored(out):
    return {
        log.parent.name: [json.loads(line) | {"seconds": None} for line in log.read_text().splitlines()]
        for log in sorted(Path(out).rglob("rounds.jsonl"))
    }


def without_records(runs, *others):
    """The runs without what a lone dal.py does not record, and without the keys `others`."""
    records = {"scores", "predicted", "least_uncertainty", "sample", *others}
    return {
        name: [{key: row[key] for key in row.keys() - records} for row in rows] for name, rows in runs.items()
    }


def refusal(capsys, argv, main=dal.main):
    capsys.readouterr()
    assert main([str(word) for word in argv]) == 2
    lines = capsys.readouterr().err.splitlines()
    assert len([line for line in lines if line.startswith(("dal", "bench"))]) == 1
    return lines[-1]


def python(*words, **options):
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": IMPORT_PATH} | options.pop("env", {})
    return subprocess.Popen([sys.executable, *map(str, words)], env=environment, **options)


def edited_copy(name, *edits):
    """Write dal.py here under `name`, with each (old, new) replaced."""
    source = (ROOT / "dal.py").read_text("utf-8")
    for old, new in edits:
        assert source.count(old) == 1
        source = source.replace(old, new)
    Path(name).write_text(source, "utf-8")


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def texts_of(lengths):
    lengths = torch.tensor(lengths)
    return dal.Texts.of(torch.randint(30, (int(lengths.sum()) + 1,)), lengths)


def model_of(s, width=7, classes=3):
    model = dal.new_model(torch.randn(30, width).to(s.device), s, classes)
    return replace(model, network=model.network.each(lambda weight: weight + 0.02 * torch.randn_like(weight)))


def under(model, **changes):
    s = replace(model.s, **changes)
    return replace(model, s=s, backend=dal.Engine.of(s))


@functools.cache
def demo():
    return study_for([tiny()])


def spy(monkeypatch, name, owner=dal):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or real(*args))
    return calls


def write_tickets(count, labelled=lambda n, c: "", extra=()):
    rows = [(n, text, labelled(n, c)) for n, (text, c) in enumerate([*dal.demo_examples()[:count], *extra])]
    with open("tickets.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text", "label"), *rows])
