"""Workers and torchrun."""

import contextlib
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

import dal
from dal_runs import workers
from dal_runs.folders import read_rows
from helpers import (
    ROOT,
    edited_copy,
    flags,
    python,
    run,
    stored,
    threads,
    tiny,
)

pytestmark = pytest.mark.slow


def test_a_worker_runs_the_file_that_was_started():
    """The copy's trainings leave a file, and its first process waits until a worker has left one."""
    mark = """    Path(f"trained-{s.seed}").touch()
    deadline = time.monotonic() + 60
    while not Path("trained-1").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    Path(f"seed-{s.seed}").write_text(str(os.getpid()))
"""
    line = '    if s.loop == "continuous" and lesson.last:\n'
    edited_copy("variant.py", (line, mark + line))
    assert python("variant.py", *flags(seed="0 1", jobs=2, rounds=0)).wait() == 0
    assert Path("seed-0").read_text() != Path("seed-1").read_text()


def test_a_worker_shares_the_runs_of_own_code_that_names_parts_of_dal():
    """In the first process those parts are `__main__`'s. Each run waits until the other has begun."""
    Path("own.py").write_text("""
import os, time, pathlib
import dal as method
from dal import bald

def score(probs):
    pathlib.Path(f"process-{os.getpid()}").touch()
    deadline = time.monotonic() + 30
    while len([*pathlib.Path().glob("process-*")]) < 2 and time.monotonic() < deadline:
        time.sleep(0.05)
    return bald(probs) + method.entropy(probs)
""")
    assert (
        python(ROOT / "dal.py", *flags(seed="0 1", jobs=2, rounds=1, warm_up=0, acq="own.py:score")).wait()
        == 0
    )
    assert len([*Path().glob("process-*")]) == 2


def test_a_worker_whose_file_was_edited_meanwhile_takes_no_run(monkeypatch):
    jobs = {"folder": tiny().plain()}
    monkeypatch.setattr(sys, "stdin", io.StringIO(json.dumps(["simulate", "other code", jobs])))
    monkeypatch.setattr(workers, "exit_with_parent", lambda: None)
    workers.work_for_parent()
    assert not Path("folder").exists()


def test_a_killed_command_takes_its_further_processes_with_it():
    process = python(
        ROOT / "dal.py", *flags(rounds=999, seed="0 1", jobs=2), stdout=subprocess.PIPE, text=True
    )
    try:
        assert any("seed 1  round   1" in line for line in process.stdout)
    finally:
        process.kill()
        process.wait()
    for lock in Path("runs").glob("*/lock"):
        with filelock.FileLock(lock, timeout=10):
            assert len(read_rows(lock.parent)) < 600


def torchrun(*arguments):
    """What two ranks print. Ranks that miss each other would wait for days, hence the limit."""
    launcher = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --standalone".split()
    process = python(*launcher, *arguments, stdout=subprocess.PIPE, text=True, env={"OMP_NUM_THREADS": "1"})
    try:
        output = process.communicate(timeout=180)[0]
    finally:
        process.terminate()
    assert process.returncode == 0
    return output


def test_ranks_meet_for_each_command_of_a_program_whichever_comes_late():
    Path("ranks.py").write_text("""import os, time, dal
from dal_runs import command
from dal_runs.ranks import from_first_rank
command.run_all = lambda *_: print("led by " + from_first_rank(lambda: os.environ["RANK"]))
for late in "010101":
    time.sleep(0.3 * (os.environ["RANK"] == late))
    assert dal.main([]) == 0""")
    assert torchrun("ranks.py").count("led by 0") == 12


def test_ranks_on_processors_that_differ_are_refused():
    Path("ranks.py").write_text("""import os, sys, dal
dal.settle_cpu = lambda s: ("c", "int8") if os.environ["RANK"] == "1" else ("torch", "float32")
sys.stderr = sys.stdout
assert dal.main() == 2""")
    printed = torchrun("ranks.py", *flags())
    assert printed.count("the ranks differ, as cpu with back end c in int8 and cpu with back end torch") == 2
    assert not Path("runs").exists()


def test_torchrun_gives_the_same_results_on_the_back_end_of_rank_0():
    Path("ranks.py").write_text("""import os, sys, dal
dal.settle_backend = lambda task, s: "reference" if os.environ["RANK"] == "1" else s.backend
sys.exit(dal.main() or dal.main("search --trials 3 --units 8 --steps 5 --device cpu".split()))""")
    changes = dict(acq="cover bald", seed="0 1 2", rounds=1)
    shared = torchrun("ranks.py", *flags(**changes))
    os.rename("runs", "shared")
    with threads(1), contextlib.redirect_stdout(io.StringIO()) as alone:
        assert dal.main("search --trials 3 --units 8 --steps 5 --device cpu".split()) == 0
        assert run(**changes) == stored("shared")
        assert len(stored("runs")) == 9
    summaries = [sorted(re.findall(".*(?:±|best of).*", output)) for output in (shared, alone.getvalue())]
    assert shared.count(" round ") == 15
    assert summaries[0] == summaries[1] != []
