"""Time dal's Monte Carlo passes and its training beside the ways one would otherwise run them.

    python bench.py                              the thesis's workload on a GPU, a short one on a CPU
    python bench.py --dataset imdb --sweep       real reviews and a trained model, without the sweeps
    python bench.py --cases torch train-thesis   only these, each beside its baseline

docs/speed.md explains each case and column.
"""

from __future__ import annotations

import ctypes
import json
import math
import platform
import re
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from importlib import metadata
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import dal
from dal_runs import gains
from dal_runs.data import study_for
from dal_runs.settings import configure
from dal_text import tables
from dal_text.settings import Settings

DEFAULTS = {"cpu": dict(texts=200, passes=16, epochs=1), "gpu": dict(texts=2000, passes=100, epochs=25)}
BUCKETS = {"cpu": (32, 8, 16, 64, 128), "gpu": (512, 128, 256, 1024, 2048, 4096)}
PARTS = {"cpu": (4, 8, 2, 1), "gpu": (1, 2)}
MULTIPLES = (1, 8, 64, 128)  # of a baseline's widths: cuDNN's fastest paths need such multiples
SWEEPS = {
    "cpu": [
        "texts=1,passes=32", "texts=50,passes=4", "texts=50,passes=4,length=20",
        "texts=50,passes=4,units=128", "texts=16,passes=2,length=50,units=1024",
    ],
    "gpu": [
        "texts=1", "texts=200", "texts=20000,passes=10", "passes=10", "texts=200,passes=500", "length=20",
        "length=600,passes=20", "units=128", "units=512,passes=20", "units=1024,passes=10",
        "maxnreg=128", "num_warps=16", "UNITS=32", "TEXTS=256", "TEXTS=256,num_warps=16",
        "TEXTS=64,num_warps=4", "UNITS=32,HELD=128", "UNITS=32,HELD=32", "UNITS=32,HELD=32,maxnreg=128",
    ],
}  # fmt: skip
SQUARE = {"cpu": 1024, "gpu": 8192}  # the side of the matmul that shows what the machine can do
VOCABULARY = 100_000
SIZES = ("texts", "passes", "units", "length")
Run = Callable[[int], object]  # makes that many passes, or steps of training
Row = dict[str, Any]


class Work(NamedTuple):
    model: Any
    texts: dal.Texts  # longest first
    s: Settings

    @property
    def amount(self) -> int:
        return self.s.steps or self.s.passes

    def under(self, **changes: Any) -> Work:
        s = replace(self.s, **changes)
        return Work(replace(self.model, s=s, backend=dal.Engine.of(s)), self.texts, s)


class Case(NamedTuple):
    run: Run
    flops: float | None = None  # for one word in one pass
    note: str = ""
    findings: Row = {}


# ---- Workloads


def settings(args: Namespace, preset: str, **changes: Any) -> Settings:
    given = dict(device=args.device, precision=args.dtype, blocks=args.blocks, data_dir=args.data_dir)
    corpus = args.dataset or "imdb"
    return dal.settle_device(configure(dataset=corpus, preset=preset, backend="torch", **given | changes))


def synthetic(s: Settings, texts: int, length: int = 0) -> Work:
    """Random weights, Zipf-distributed words and, without a `length`, IMDB's spread of lengths."""
    with dal.stream("workload"):
        lengths_N = (5.36 + 0.68 * torch.randn(texts)).exp().clamp(10, 600).long()
        lengths_N = torch.full_like(lengths_N, length) if length else lengths_N.sort(descending=True).values
        words = (VOCABULARY ** torch.rand(int(lengths_N.sum()))).long().clamp(max=VOCABULARY) - 1
        table_VD = 0.5 * torch.randn(VOCABULARY, 100 + s.pool_dims)
        return Work(dal.new_model(table_VD.to(s.device), s, 2), dal.Texts.of(words, lengths_N), s)


def real(s: Settings, texts: int, trained: bool = False) -> Work:
    """The first round: a model, `trained` on a start set or not, and a sample of the rest of the pool."""
    study = study_for([s])
    task, start = study.task, study.task.pool[: s.init]
    labels_N = torch.tensor([task.classes.index(study.corpus.labels[row]) for row in start])
    with dal.stream("workload"):
        model = dal.new_model(task.table_VD, s, len(task.classes))
        if trained:
            model = model.fit(task.texts[start], labels_N)
    sample = task.texts[task.pool[s.init :][:texts]]
    return Work(model, sample[sample.lengths_N.argsort(descending=True)], s)


# ---- Baselines: plain torch.nn.LSTM. They apply no masks, which flatters them


class Plain(torch.nn.Module):
    def __init__(self, table_VD: Tensor, s: Settings, multiple: int, dtype: torch.dtype) -> None:
        super().__init__()
        table_VD = F.pad(table_VD, (0, -table_VD.shape[1] % multiple)).to(dtype)
        units = s.units + -s.units % multiple
        self.pooled = s.readout == "pooled"
        self.table_VD = torch.nn.Parameter(table_VD, s.tune_vectors)
        self.lstm = torch.nn.LSTM(table_VD.shape[1], units, device=s.device, dtype=dtype)
        self.head = torch.nn.Linear(units * (1 + self.pooled), 2, device=s.device, dtype=dtype)
        # cuDNN wants one buffer, and flatten_parameters() leaves bfloat16 as it is.
        flat = torch.nn.utils.parameters_to_vector(self.lstm.parameters())
        torch.nn.utils.vector_to_parameters(flat.detach(), self.lstm.parameters())

    def forward(self, ids_LN: Tensor, real_LN: Tensor) -> Tensor:
        h_LNH, _ = self.lstm(F.embedding(ids_LN, self.table_VD))
        lengths_N = real_LN.sum(0)
        if not self.pooled:
            return self.head(h_LNH[lengths_N - 1, torch.arange(len(lengths_N), device=h_LNH.device)])
        h_LNH = h_LNH * real_LN[..., None]
        return self.head(torch.cat([h_LNH.amax(0), h_LNH.sum(0) / lengths_N[:, None]], 1))


@contextmanager
def torch_defaults() -> Iterator[None]:
    """On a GPU dal gives up some speed to repeat its results exactly. A baseline need not."""
    before = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.allow_tf32
    torch.use_deterministic_algorithms(False)
    torch.backends.cudnn.allow_tf32 = True
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before[0])
        torch.backends.cudnn.allow_tf32 = before[1]


def padded(texts: dal.Texts, device: str, copies: int = 1) -> list[Tensor]:
    return [part.repeat(1, copies).to(device) for part in texts.padded()]


def dense(work: Work, stacked: bool, precision: str, multiple: int, bucket: int) -> Run:
    """The LSTM at its full width, on buckets of texts of like length."""
    net = Plain(work.model.network.table_VD, work.s, multiple, getattr(torch, precision)).eval()

    @torch.no_grad()
    @torch_defaults()
    def run(passes: int) -> Tensor:
        copies = passes if stacked else 1
        size = max(1, bucket // copies)
        cuts = [work.texts[at : at + size] for at in range(0, len(work.texts), size)]
        buckets = [padded(cut, work.s.device, copies) for cut in cuts]
        return torch.cat([net(*one).softmax(-1) for _ in range(passes // copies) for one in buckets]).cpu()

    return run


def plain_training(work: Work, parts: int, precision: str, multiple: int) -> Run:
    """Its table holds only the words in use, and it cuts a minibatch into `parts` by length, to pad less."""
    model, texts, s = work
    used_U, words = texts.words.unique(return_inverse=True)
    texts = replace(texts, words=words)
    net = Plain(model.network.table_VD[used_U.to(s.device)], s, multiple, torch.float32)
    adam = torch.optim.Adam(net.parameters(), s.lr, weight_decay=s.l2, fused=True)
    with dal.stream("minibatches"):
        cuts = [rows.sort().values.chunk(parts) for rows in model.epoch(texts)]
    batches = [[(padded(texts[rows], s.device), rows.to(s.device) % 2) for rows in cut] for cut in cuts]

    @torch_defaults()
    def run(steps: int) -> None:
        for batch in islice(cycle(batches), steps):
            adam.zero_grad()
            for inputs, labels_N in batch:
                with torch.autocast(labels_N.device.type, getattr(torch, precision), precision != "float32"):
                    loss = F.cross_entropy(net(*inputs), labels_N, reduction="sum") / s.batch
                loss.backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), s.clip)
            adam.step()

    return run


def fastest(make: Callable[..., Run], count: int, s: Settings, **options: Any) -> tuple[Run, str]:
    """Try each option's values in turn, on `count` passes or steps, and keep the best."""

    @cache
    def seconds(**choice: Any) -> float:
        with suppress(RuntimeError):  # it may not fit the memory, or cuDNN's limits
            run = make(**choice)
            return min(clock(partial(run, count), s) for _ in range(2))
        return math.inf

    best = {name: values[0] for name, values in options.items()}
    for name, values in options.items():
        tried = {value: seconds(**best | {name: value}) for value in values}
        best[name] = min(tried, key=tried.__getitem__)
    return make(**best), ", ".join(f"{name} {value}" for name, value in best.items())


def best_dense(work: Work, stacked: bool = False, only: tuple[str, ...] = ()) -> Case:
    s, rows = work.s, len(work.texts) * (work.amount if stacked else 1)
    precisions = only or (s.precision, "float32", *(["float16", "bfloat16"] if s.device != "cpu" else []))
    buckets = [min(size, rows) for size in BUCKETS[kind(s)]]
    count = min(work.amount, 1 + stacked if s.device == "cpu" else 10)
    make = partial(dense, work, stacked)
    run, note = fastest(make, count, s, precision=precisions, multiple=MULTIPLES, bucket=buckets)
    return Case(run, flops(work, 1), note)


def best_training(work: Work) -> Case:
    s = work.s
    precisions = (s.precision, "float32", *(["float16"] if s.device != "cpu" else []))
    make = partial(plain_training, work)
    count = math.ceil(work.amount / 4)
    run, note = fastest(make, count, s, parts=PARTS[kind(s)], precision=precisions, multiple=MULTIPLES)
    return Case(run, note=note)


# ---- dal's cases


def flops(work: Work, keep: float) -> float:
    units = keep * work.s.units
    return 8 * units * (keep * work.model.network.table_VD.shape[1] + units)


def difference(work: Work) -> float:
    """The back end's largest difference from `reference` in any probability, on the same masks."""
    texts = work.texts[:: max(1, len(work.texts) // 8)]
    probs = []
    for model in (work.model, work.under(backend="reference").model):
        with dal.stream("check"):
            probs.append(model.passes(texts, 2))
    return float((probs[0] - probs[1]).abs().max())


def exact(work: Work, backend: str, **changes: Any) -> Case:
    if backend == "triton":
        missing = dal.missing_for_kernel() or ("--device cuda" if work.s.device == "cpu" else None)
        dal.require(not missing, f"the kernel needs {missing}")
    work = work.under(backend=backend, **changes)
    gap, limit = difference(work), dal.TOLERANCE[work.s.precision]
    dal.require(gap <= limit, f"{backend} differs from reference by {gap:.1e}, over {limit:g}")
    keep = 1 if backend == "reference" else 1 - work.s.drop_state
    run = partial(work.model.passes, work.texts)
    return Case(run, flops(work, keep), findings=dict(difference_from_reference=gap))


def race(work: Work, sample: Callable[[Tensor, int], Tensor]) -> Tensor:
    query = work.s.query
    return dal.race(sample, partial(dal.acquire, "bald"), len(work.texts), work.amount, query, query)


def raced(work: Work, backend: str) -> Case:
    with dal.stream("stored"):
        stored_TNC = torch.as_tensor(exact(work, backend).run(2 * work.amount))
    kept = statistics.mean(bald_kept(work, stored_TNC, trial) for trial in range(100))
    model = work.under(backend=backend).model

    def run(_: int) -> Tensor:
        return race(work, lambda positions_N, passes: model.passes(work.texts[positions_N], passes))

    return Case(run, None, f"keeps {kept:.1%} of the BALD", dict(bald_kept=kept))


def bald_kept(work: Work, stored_TNC: Tensor, trial: int) -> float:
    """The true BALD of a race's choice, as a share of that of the full passes' choice.

    The race is replayed on a random half of the stored passes, and the truth is taken from the other half.
    """
    with dal.stream("replay", trial):
        seen_TNC, unseen_TNC = stored_TNC[torch.randperm(len(stored_TNC))].chunk(2)
    unused = iter(seen_TNC)
    by_race = race(work, lambda positions_N, passes: torch.stack([*islice(unused, passes)])[:, positions_N])
    by_all = dal.acquire("bald", seen_TNC).topk(len(by_race)).indices
    true_N = dal.acquire("bald", unseen_TNC)
    return float(true_N[by_race].sum() / true_N[by_all].sum())


def training(work: Work, window: int = 0) -> Case:
    labels_N = torch.arange(len(work.texts)) % 2
    return Case(lambda _: work.model.fit(dal.windows(work.texts, window), labels_N))


class Entry(NamedTuple):
    name: str
    role: str  # baseline, ours, or peer: only a peer may be timed on fewer passes
    build: Callable[[Work], Case]


SCORING = {
    "dense": Entry("dense LSTM, a call a pass", "baseline", best_dense),
    "float32": Entry("dense LSTM, a call a pass, float32", "peer", partial(best_dense, only=("float32",))),
    "stacked": Entry("dense LSTM, passes stacked", "peer", partial(best_dense, stacked=True)),
    "reference": Entry("masked step loop", "peer", partial(exact, backend="reference")),
    "whole": Entry(
        "torch, nothing removed", "peer", partial(exact, backend="torch", drop_vector=0.0, drop_state=0.0)
    ),
    "torch": Entry("torch", "ours", partial(exact, backend="torch")),
    "torch-raced": Entry("torch, raced", "ours", partial(raced, backend="torch")),
    "triton": Entry("triton", "ours", partial(exact, backend="triton")),
    "triton-raced": Entry("triton, raced", "ours", partial(raced, backend="triton")),
}
PLAIN = Entry("nn.LSTM training", "baseline", best_training)
TRAINING = {
    "thesis": {"plain": PLAIN, "train-thesis": Entry("training", "ours", training)},
    "fast": {
        "plain": PLAIN,
        "train-fast": Entry("training", "ours", training),
        "train-windows": Entry("training, windows", "ours", partial(training, window=dal.FAST["window"])),
    },
}
KEYS = [key for table in (SCORING, *TRAINING.values()) for key in table if key != "plain"]


# ---- Measuring


def kind(s: Settings) -> str:
    return "cpu" if s.device == "cpu" else "gpu"


def clock(call: Callable[[], object], s: Settings) -> float:
    """Every call draws the same masks, so the warm-up compiles all that the timed calls use."""
    wait = torch.cpu.synchronize if s.device == "cpu" else torch.cuda.synchronize
    with dal.stream("timing"):
        wait()
        began = time.perf_counter()
        call()
        wait()
        return time.perf_counter() - began


def watch_memory(s: Settings) -> Callable[[], int | None]:
    """Returns a function that gives the peak, in bytes, above what is in use now. On a CPU it needs glibc."""
    if s.device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return lambda: torch.cuda.max_memory_allocated() - before
    if platform.libc_ver()[0] != "glibc":
        return lambda: None

    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    with suppress(OSError, IndexError):  # some containers hide these files
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
        before = peak()
        return lambda: peak() - before
    return lambda: None


def warm_up(entry: Entry, work: Work, budget: float) -> tuple[Callable[[], object], Case, Row]:
    """The call to time, which has now been made once. A peer's passes double until they fill the budget."""
    began = time.perf_counter()
    case = entry.build(work)
    count = min(work.amount, 2) if entry.role == "peer" else work.amount
    peak = watch_memory(work.s)  # only here, as it makes the next call ask the system for memory
    while clock(partial(case.run, count), work.s) < budget / 2 and count < work.amount:
        count = min(work.amount, 2 * count)
    row = dict(
        case=entry.name, note=case.note, baseline=entry.role == "baseline", ours=entry.role == "ours",
        passes=count, warm_up_seconds=time.perf_counter() - began, peak_bytes=peak(),
        difference_from_reference=None,
    )  # fmt: skip
    return partial(case.run, count), case, row | case.findings


def reason(error: Exception) -> str:
    text = " ".join(str(error).split())[-300:]
    return text if isinstance(error, dal.UserError) else f"{type(error).__name__}: {text}"


def comparison(row: Row, baseline: Row | None) -> Row:
    """The geometric mean of each turn's ratio, with Student's 95% interval."""
    if baseline is None or row is baseline:
        return dict(ratio=1.0 if baseline else None, interval=None, noisy=False)
    turns = zip(baseline["seconds"], row["seconds"], strict=True)
    logs = [math.log(theirs / baseline["passes"] * row["passes"] / own) for theirs, own in turns]
    ratio = math.exp(statistics.mean(logs))
    if len(logs) == 1:
        return dict(ratio=ratio, interval=None, noisy=True)
    factor = math.exp(gains.half_interval(logs))
    return dict(ratio=ratio, interval=[ratio / factor, ratio * factor], noisy=len(logs) < 3 or factor > 1.2)


def measure(work: Work, entries: dict[str, Entry], args: Namespace) -> Row:
    """Warm up, then time the cases in turns, so that a slow spell of the machine hits them all."""
    s, ready, unavailable = work.s, {}, {}
    for key, entry in entries.items():
        try:
            ready[key] = warm_up(entry, work, args.budget)
        except Exception as error:  # memory, Triton and each part of its tool chain raise their own kinds
            unavailable[entry.name] = reason(error)
    seconds: dict[str, list[float]] = {key: [] for key in ready}
    for _ in range(args.repeats):
        for key, (call, _, _) in ready.items():
            seconds[key].append(clock(call, s))

    rows, texts, words = [], len(work.texts), int(work.texts.lengths_N.sum())
    share = 1 / math.ceil(texts / s.batch) if s.steps else 1  # of the texts, in one step or pass
    for key, (_, case, row) in ready.items():
        median = statistics.median(seconds[key])
        rate = share * row["passes"] / median
        rows.append(row | dict(
            key=key, seconds=seconds[key], median=median,
            text_passes_per_second=rate * texts, words_per_second=rate * words,
            flops_per_second=case.flops and case.flops * rate * words,
        ))  # fmt: skip
    baseline = next((row for row in rows if row["baseline"]), None)
    rows = [row | comparison(row, baseline) for row in rows]
    return dict(
        kind="training" if s.steps else "scoring", preset=s.preset, texts=texts, words=words, units=s.units,
        passes=1 if s.steps else s.passes, steps=s.steps, blocks=dal.BLOCKS | numbers(s.blocks),
        cases=rows, unavailable=unavailable, noisy=any(row["noisy"] for row in rows),
    )  # fmt: skip


def profile(work: Work, key: str, entry: Entry, budget: float) -> None:
    try:
        call, _, _ = warm_up(entry, work, budget)
    except Exception as error:
        raise dal.UserError(f"{key} cannot run ({reason(error)}): profile another case") from error
    threads = torch.profiler._ExperimentalConfig(profile_all_threads=True)
    with torch.profiler.profile(experimental_config=threads) as profiler:
        clock(call, work.s)
    profiler.export_chrome_trace(f"{key}.trace.json")
    print(f"Wrote {key}.trace.json, which Perfetto and chrome://tracing open.")


# ---- What is measured


class Job(NamedTuple):
    title: str
    work: Callable[[], Work]
    entries: dict[str, Entry]
    point: dict[str, int] = {}


def numbers(point: str) -> dict[str, int]:
    """The values of a sweep's point, such as `texts=1,units=512`."""
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", point)}


def format_point(values: dict[str, int]) -> str:
    return ",".join(f"{name}={value}" for name, value in values.items())


def main_jobs(args: Namespace, keys: list[str]) -> Iterator[Job]:
    def chosen(table: dict[str, Entry]) -> dict[str, Entry]:
        return {key: entry for key, entry in table.items() if key in keys or entry.role == "baseline"}

    if SCORING.keys() & keys:
        s = settings(args, "thesis", passes=args.passes, units=args.units, epochs=args.start_epochs)
        if args.dataset:
            title = f"{args.dataset}, model trained for {s.epochs} epochs"
            yield Job(title, partial(real, s, args.texts, trained=True), chosen(SCORING))
        else:
            yield Job("synthetic texts, untrained model", partial(synthetic, s, args.texts), chosen(SCORING))
    for preset, table in TRAINING.items():
        if table.keys() & keys:
            epochs = args.epochs * (2 if preset == "fast" else 1)
            steps = epochs * math.ceil(args.labels / settings(args, preset).batch)
            s = settings(args, preset, steps=steps)
            work = partial(real if args.dataset else synthetic, s, args.labels)
            yield Job(f"training, {preset}, {args.dataset or 'synthetic texts'}", work, chosen(table))


def sweep_job(args: Namespace, point: str, backend: str) -> Job:
    """`texts=1` changes the workload. `UNITS=32` changes the kernel, whose usual blocks are the baseline."""
    names = [*SIZES, *dal.BLOCKS]
    valid = re.fullmatch(rf"(({'|'.join(names)})=[1-9]\d{{0,5}}(,|$))+", point)
    dal.require(valid, f"--sweep {point} is not NAME=NUMBER,…: the names are {', '.join(names)}")
    size = vars(args) | dict(length=0) | numbers(point)
    entries = {key: SCORING[key] for key in ("dense", backend)}
    blocks = numbers(args.blocks) | {name: size[name] for name in dal.BLOCKS if name in size}
    if numbers(point).keys() & dal.BLOCKS:
        usual = Entry(
            "triton, usual blocks", "baseline", partial(exact, backend="triton", blocks=args.blocks)
        )
        entries = {"usual": usual, "triton": SCORING["triton"]}
    s = settings(args, "thesis", passes=size["passes"], units=size["units"], blocks=format_point(blocks))
    return Job(point, partial(synthetic, s, size["texts"], size["length"]), entries, numbers(point))


def best_blocks(results: list[Row], usual: str) -> str | None:
    """The fastest block settings, among those that beat the usual ones by more than the noise."""
    ratios = {}
    for result in results:
        if result["point"] and result["point"].keys() <= dal.BLOCKS.keys():
            row = result["cases"][-1]
            if row["interval"] and row["interval"][0] > 1:
                ratios[format_point(numbers(usual) | result["point"])] = row["ratio"]
    return max(ratios, key=ratios.__getitem__, default=None)


# ---- Reporting


def machine(s: Settings) -> Row:
    processor, commit = platform.processor(), None
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    with suppress(OSError):
        git = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
        commit = subprocess.run(git, capture_output=True, text=True).stdout.strip() or None
    versions = dal.versions() | {found.name: found.version for found in metadata.distributions(name="triton")}
    if s.device != "cpu":
        versions |= dict(cuda=str(torch.version.cuda), cudnn=str(torch.backends.cudnn.version()))
    side = SQUARE[kind(s)]
    square = torch.randn(side, side, device=s.device).to(getattr(torch, s.precision))
    matmul = 2 * side**3 / min(clock(lambda: square @ square, s) for _ in range(5))
    return dict(
        hardware=dal.hardware(s.device), processor=processor, precision=s.precision, versions=versions,
        commit=commit, date=datetime.now(UTC).isoformat(timespec="seconds"), matmul_flops_per_second=matmul,
    )  # fmt: skip


def table(result: Row, matmul: float) -> str:
    amount = "steps" if result["steps"] else "passes"
    timings = "median s", "warm-up s", "words/s", "GFLOP/s (matmul)"
    rows = [["case", amount, *timings, "peak MB", "ratio", "95% interval", ""]]
    for row in result["cases"]:
        rate, peak, ratio = row["flops_per_second"], row["peak_bytes"], row["ratio"]
        interval = "{:.2f} to {:.2f}".format(*row["interval"]) if row["interval"] else "-"
        cells = [
            f"{row['median']:.4f}",
            f"{row['warm_up_seconds']:.2f}",
            f"{row['words_per_second']:.2e}",
            f"{rate / 1e9:,.0f} ({rate / matmul:.0%})" if rate else "-",
            "-" if peak is None else str(round(peak / 2**20)),
            f"{ratio:.2f}" if ratio else "-",
            f"{interval} ?" if row["noisy"] else interval,
        ]
        rows.append([row["case"], str(row["passes"]), *cells, row["note"]])
    lines = ["{title}: {texts:,} texts ({words:,} words), {units} units".format(**result)]
    lines += tables.aligned(rows, right=range(1, 8))
    lines += [f"{name}  not timed: {why}" for name, why in result["unavailable"].items()]
    if result["noisy"]:
        lines.append("? Too noisy to mean much: raise --repeats, or use a quieter machine.")
    return "\n".join(lines)


def record(job: Job, args: Namespace, report: Row) -> str:
    """Add a job's result to the report, and describe it."""
    try:
        result: Row = dict(title=job.title, point=job.point) | measure(job.work(), job.entries, args)
    except RuntimeError as error:  # out of memory
        result = dict(cases=[], unavailable={"": reason(error)})
    if result["unavailable"] and all(row["baseline"] for row in result["cases"]):
        report["failed"][job.title] = "; ".join(dict.fromkeys(result["unavailable"].values()))
        return f"\n{job.title} failed: {report['failed'][job.title]}"
    report["results"].append(result)
    return "\n" + table(result, report["matmul_flops_per_second"])


def with_defaults(args: Namespace, s: Settings) -> Namespace:
    """The arguments, with the defaults that depend on the device."""
    needless = ["triton", "triton-raced"] if s.device == "cpu" else []
    if s.precision == "float32":  # as the baseline is
        needless.append("float32")
    values: Row = DEFAULTS[kind(s)] | dict(cases=[key for key in KEYS if key not in needless])
    values["sweep"] = [] if args.cases else SWEEPS[kind(s)]
    values |= {name: value for name, value in vars(args).items() if value is not None or name not in values}
    for name in ("texts", "labels", "epochs", "start_epochs", "repeats", "budget"):
        flag = "--" + name.replace("_", "-")
        dal.require(0 < values[name] <= 10**6, f"{flag} must be positive, and at most a million")
    return Namespace(**values)


def benchmark(args: Namespace) -> None:
    s = settings(args, "thesis")
    args = with_defaults(args, s)
    if args.profile:
        (job,) = main_jobs(args, [args.profile])
        return profile(job.work(), args.profile, job.entries[args.profile], args.budget)
    jobs = list(main_jobs(args, args.cases))
    for point in args.sweep:  # refuse a bad one before any work
        sweep_job(args, point, "torch")

    report: Row = machine(s) | dict(results=[], failed={})
    say = partial(print, flush=True, file=sys.stderr if args.json else sys.stdout)
    say("{processor}; {hardware}; {precision}; {versions}".format(**report))
    say(f"matmul: {report['matmul_flops_per_second'] / 1e9:,.0f} GFLOP/s")
    for job in jobs:
        say(record(job, args, report))
    kernel_ran = any(row["key"] == "triton" for result in report["results"] for row in result["cases"])
    for point in dict.fromkeys(args.sweep):
        say(record(sweep_job(args, point, "triton" if kernel_ran else "torch"), args, report))
    dal.require(report["results"], f"nothing was timed: {'; '.join(report['failed'].values())}")

    report["best_blocks"] = best_blocks(report["results"], args.blocks)
    if report["best_blocks"]:
        say(f"\nFor this workload the kernel is fastest with: python dal.py --blocks {report['best_blocks']}")
    elif any(result["point"].keys() & dal.BLOCKS for result in report["results"]):
        say("\nNo other block settings were surely faster than the usual ones.")
    if args.json:
        print(json.dumps(report, indent=1))


def parser() -> dal.Parser:
    flags = dal.Parser("bench.py", description=__doc__)
    add = flags.add_argument
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--dtype", default="auto", choices=("auto", *dal.TOLERANCE), help="of dal's back ends")
    add("--blocks", default="", help="as in dal.py")
    add("--dataset", choices=dal.CORPORA, help="real texts, scored by a model trained on a start set")
    add("--start-epochs", type=int, default=150, help="of that training, which is not timed")
    add("--data-dir", default="", help="as in dal.py")
    add("--texts", type=int, help="to score (default: 2,000 on a GPU, 200 on a CPU)")
    add("--passes", type=int, help="default: 100 on a GPU, 16 on a CPU")
    add("--units", type=int, default=285, help="of the model that scores")
    add("--labels", type=int, default=256, help="texts to train on")
    add("--epochs", type=int, help="of a training; twice this under fast (default: 25 on a GPU, 1 on a CPU)")
    add("--repeats", type=int, default=5)
    add("--budget", type=float, default=0.5, help="seconds; slower peers are timed on fewer passes")
    add("--cases", nargs="+", choices=KEYS, metavar="CASE", help=f"only these: {', '.join(KEYS)}")
    add("--sweep", nargs="*", metavar="POINT", help="such as texts=1,units=512; none if left empty")
    add("--profile", choices=KEYS, metavar="CASE", help="write CASE.trace.json, and time nothing")
    add("--json", action="store_true", help="JSON on standard output, the tables on standard error")
    return flags


def main(argv: list[str] | None = None) -> int:
    return dal.guarded("bench.py", lambda: benchmark(parser().parse_args(argv)))


if __name__ == "__main__":
    sys.exit(main())
