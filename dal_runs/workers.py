"""Shares a command's runs among processes on one machine.

Every process goes through the runs in order, and takes each one whose folder is not locked.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import filelock

import dal
from dal_runs.data import Studies, studies_for
from dal_runs.duration import note_duration
from dal_runs.folders import Run, read_rows, source_digest
from dal_runs.report import RoundPrinter
from dal_runs.search import trial
from dal_runs.settings import RunSettings
from dal_runs.simulation import simulation
from dal_text.own_code import with_own_code
from dal_text.study import StorableStudy

# A worker's `dal` is the file that was started, which may be an edited copy under another name.
WORKER = """
import importlib.util, sys
file, *sys.path = sys.argv[1:]
spec = importlib.util.spec_from_file_location("dal", file)
sys.modules["dal"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["dal"])
from dal_runs.workers import work_for_parent
work_for_parent()
"""


def advance(command: str, run: Run, study: StorableStudy, each_round: Callable[[], object]) -> bool:
    """Finish the run and return True, or return False if another process holds it."""
    try:
        lock = filelock.FileLock(run.folder / "lock").acquire(blocking=False)
    except filelock.Timeout:
        return False
    with lock:
        work = trial if command == "search" else simulation
        for _ in work(run._replace(rows=read_rows(run.folder)), study):
            each_round()
    return True


def exit_with_parent() -> None:
    """End this process as soon as its standard input closes, which it does when the parent ends."""
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # on Windows, a blocked read of 0 hangs scipy's import

    def wait() -> None:
        os.read(pipe, 1)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def work_for_parent() -> None:
    """A worker's program: read the parent's runs from standard input, and finish those that are free."""
    command, source, jobs = json.loads(sys.stdin.readline())
    if source != source_digest():  # the code was edited after the parent started
        return
    exit_with_parent()
    planned = {}
    for folder, job in jobs.items():
        loaded = with_own_code(job)
        if loaded["code"] == job["code"]:  # else the user's files are newer than what the parent has loaded
            planned[folder] = replace(RunSettings.restore(job), own=loaded.get("own", {}))
    studies = studies_for(list(map(dal.settle_device, planned.values())))
    for folder, s in planned.items():
        advance(command, Run(s, Path(folder), []), studies[s], each_round=lambda: None)


@contextmanager
def workers(command: str, runs: list[Run], processes: int) -> Iterator[None]:
    """Keep further processes at work. If one fails, the parent comes to that run, and reports the fault."""
    # A function that was passed from Python has no file that a worker could load it from.
    loadable = [run for run in runs if "own:" not in run.settings.acq + run.settings.learner]
    jobs = {str(run.folder): run.settings.plain() for run in loadable}
    path = [str(Path(__file__).parents[1]), *map(str, sys.path)]
    program = [sys.executable, "-c", WORKER, dal.__file__, *path]
    with ExitStack() as stack:
        for _ in range(min(processes - 1, len(runs) - 1, len(jobs))):
            quiet = subprocess.DEVNULL
            process = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            print(json.dumps([command, source_digest(), jobs]), file=process.stdin, flush=True)
        yield


def finish(command: str, runs: list[Run], studies: Studies, printer: RoundPrinter, processes: int) -> None:
    """Finish all runs, in up to `processes` processes, and print their rounds."""
    printer.show("  (stored)")
    unfinished = [run for run in runs if len(run.rows) < printer.lengths[run.folder]]
    note_duration(unfinished, studies, processes)
    with workers(command, unfinished, processes):
        while runs := [run for run in runs if not advance(command, run, studies[run.settings], printer.show)]:
            time.sleep(0.2)
            printer.show()
    printer.show()
