"""Time dal's Monte Carlo passes beside the ways one would otherwise run them.

    python bench.py                            the thesis's workload on a GPU, a short one on a CPU
    python bench.py --dataset imdb --sweep     real reviews and a trained model, without the sweeps

docs/speed.md explains each case and column.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import platform
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib import metadata
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import dal

BASELINE = "dense LSTM, a call a pass"
BUCKETS = {"cpu": (16, 32, 64, 128, 256), "gpu": (128, 256, 512, 1024, 2048)}
SWEEPS = {
    "cpu": [
        "texts=1,passes=100", "texts=50,passes=4", "texts=500,passes=4", "texts=50,passes=40",
        "texts=50,passes=4,length=20", "texts=50,passes=4,length=600",
        "texts=50,passes=4,units=128", "texts=16,passes=2,units=1024",
    ],
    "gpu": [
        "texts=1", "texts=200", "texts=20000", "passes=10", "passes=1000", "length=20", "length=600",
        "units=128", "units=512", "units=1024",
        "TEXTS=64,num_warps=4", "TEXTS=64,num_warps=4,UNITS=16", "UNITS=16", "DEPTH=64",
        "num_stages=2", "num_stages=4",
    ],
}  # fmt: skip


@dataclass(frozen=True)
class Size:
    texts: int
    passes: int
    units: int = 285
    length: int = 0  # of every text; 0 for the spread of IMDB's reviews


class Work(NamedTuple):
    model: dal.Model
    texts: dal.Texts  # longest first
    s: dal.Settings


class Case(NamedTuple):
    name: str
    run: Callable[[int], Tensor]  # makes that many passes
    flops: float | None  # for one word in one pass
    ours: bool = False  # timed on all passes, however long that takes
    note: str = ""


# ---- Workloads


def synthetic(size: Size, s: dal.Settings) -> Work:
    """Random weights, Zipf-distributed words, and log-normal lengths with IMDB's mean and cap."""
    s, vocabulary = replace(s, passes=size.passes, units=size.units), 100_000
    with dal.stream("workload"):
        lengths_N = (5.36 + 0.68 * torch.randn(size.texts)).exp().clamp(10, 600).long()
        lengths_N = (
            torch.full_like(lengths_N, size.length) if size.length else lengths_N.sort(descending=True)[0]
        )
        words = (vocabulary ** torch.rand(int(lengths_N.sum()))).long().clamp(max=vocabulary) - 1
        model = dal.new_model((0.5 * torch.randn(vocabulary, 100)).to(s.device), 2, s)
    return Work(model, dal.Texts.of(words.to(s.device), lengths_N), s)


def real(size: Size, s: dal.Settings) -> Work:
    """The thesis's first round: its model trained on the start set, and a sample of the rest of the pool."""
    s, corpus = replace(s, passes=size.passes, units=size.units), dal.load_corpus(s)
    task = dal.make_task(corpus, dal.load_glove(s), s)
    start = corpus.oracle(dal.start_set(task.pool, corpus.labels, s))
    texts = task.texts[[row for row in task.pool if row not in start][: size.texts]]
    return Work(
        dal.train(task, start, task.classes, None, s), texts[texts.lengths_N.argsort(descending=True)], s
    )


# ---- Cases


def dense(work: Work, bucket: int, precision: str, stacked: bool = False) -> Callable[[int], Tensor]:
    """torch.nn.LSTM at full width on length buckets. It applies no masks, which flatters it."""
    model, texts, s = work
    dtype, table_VD = getattr(torch, precision), model.table_VD
    lstm = torch.nn.LSTM(table_VD.shape[1], s.units, device=s.device, dtype=dtype)
    head, table_VD = torch.nn.Linear(s.units, 2, device=s.device, dtype=dtype), table_VD.to(dtype)

    def probs(part: dal.Texts, copies: int) -> Callable[[], Tensor]:
        ids_LN, ends_N = part.padded()[0].repeat(1, copies), (part.lengths_N - 1).repeat(copies).to(s.device)
        rows_N = torch.arange(len(ends_N), device=s.device)
        return lambda: head(lstm(F.embedding(ids_LN, table_VD))[0][ends_N, rows_N]).softmax(-1)

    @torch.no_grad()
    def run(count: int) -> Tensor:
        copies = count if stacked else 1
        step = max(1, bucket // copies)
        calls = [probs(texts[at : at + step], copies) for at in range(0, len(texts), step)]
        return torch.cat([call() for _ in range(count // copies) for call in calls])

    return run


def best_dense(work: Work, name: str, precisions: list[str], stacked: bool = False) -> Case:
    """The dense LSTM with whichever bucket size and precision is fastest on this workload."""
    sizes = BUCKETS[kind(work.s)] + (4096,) * (stacked and work.s.device != "cpu")
    count = min(work.s.passes, 1 if work.s.device == "cpu" else 4)
    rows = len(work.texts) * (work.s.passes if stacked else 1)
    tried = {}
    for precision in dict.fromkeys(precisions):
        for bucket in dict.fromkeys(min(size, rows) for size in sizes):
            run = dense(work, bucket, precision, stacked)
            with suppress(RuntimeError):  # a large bucket may not fit the GPU's memory, or cuDNN's limits
                tried[bucket, precision] = min(clock(partial(run, count), work.s)[0] for _ in range(2))
    dal.require(tried, f"no bucket size lets {name!r} run: lower --passes or --units")
    bucket, precision = min(tried, key=tried.__getitem__)
    note = f"{precision}, buckets of {bucket}"
    return Case(name, dense(work, bucket, precision, stacked), flops(work, 1), note=note)


def flops(work: Work, keep: float) -> float:
    units, dims = keep * work.s.units, keep * work.model.table_VD.shape[1]
    return 8 * units * (dims + units)


def exact(work: Work, s: dal.Settings, count: int) -> Tensor:
    return dal.passes(work.model, work.texts, count, s).cpu()


def raced(work: Work, s: dal.Settings, count: int) -> Tensor:
    def sample(positions_N: Tensor, more: int) -> Tensor:
        return exact(work._replace(texts=work.texts[positions_N]), s, more)

    return dal.race(sample, len(work.texts), s.query, replace(s, passes=max(count, 2)))


def cases(work: Work, backends: list[str], everything: bool = True) -> list[Case]:
    """The baseline, then the other cases. A sweep needs only the baseline and our exact back ends."""
    s = work.s
    precisions = [s.precision, "float32", *(["float16", "bfloat16"] if s.device != "cpu" else [])]
    found = [best_dense(work, BASELINE, precisions)]
    if everything:
        if s.precision != "float32":
            found.append(best_dense(work, BASELINE + ", float32", ["float32"]))
        whole = replace(s, backend="torch", drop_vector=0.0, drop_state=0.0)
        found += [
            best_dense(work, "dense LSTM, passes stacked", [found[0].note.split(",")[0]], stacked=True),
            Case("masked step loop", partial(exact, work, replace(s, backend="reference")), flops(work, 1)),
            Case("torch, nothing removed", partial(exact, work, whole), flops(work, 1)),
        ]
    for backend in backends:
        ours = replace(s, backend=backend)
        found.append(Case(backend, partial(exact, work, ours), flops(work, 1 - s.drop_state), True))
        found += [Case(f"{backend}, raced", partial(raced, work, ours), None, True)] * everything
    return found


# ---- Measuring


def kind(s: dal.Settings) -> str:
    return "cpu" if s.device == "cpu" else "gpu"


def clock(call: Callable[[], Any], s: dal.Settings) -> tuple[float, Any]:
    wait = torch.cpu.synchronize if s.device == "cpu" else torch.cuda.synchronize
    wait()
    began = time.perf_counter()
    result = call()
    wait()
    return time.perf_counter() - began, result


def watch_memory(s: dal.Settings) -> Callable[[], int | None]:
    """Returns a function that gives the peak, in bytes, above what is in use now. On a CPU it needs glibc."""
    if s.device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return lambda: torch.cuda.max_memory_allocated() - before
    if platform.libc_ver()[0] != "glibc":
        return lambda: None

    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
    before = peak()
    return lambda: peak() - before


def matmul_rate(s: dal.Settings) -> float:
    side = 2048 if s.device == "cpu" else 8192
    square = torch.randn(side, side, device=s.device).to(getattr(torch, s.precision))
    return 2 * side**3 / min(clock(lambda: square @ square, s)[0] for _ in range(5))


@torch.no_grad()
def check(work: Work, backend: str) -> float:
    """The back end's largest difference from `reference` in any probability, on the same masks."""
    texts = work.texts[:: max(1, len(work.texts) // 8)]
    with dal.stream("check"):
        nets = dal.draw(work.model, 2, work.s)
    got, want = (
        dal.forward(nets, texts, replace(work.s, backend=b)).softmax(-1) for b in (backend, "reference")
    )
    gap, limit = float((got - want).abs().max()), dal.TOLERANCE[work.s.precision]
    dal.require(
        gap <= limit, f"{backend} differs from reference by {gap:.1e}, over {limit:g}: nothing was timed"
    )
    return gap


def measure(work: Work, backends: list[str], everything: bool, repeats: int, budget: float) -> dict[str, Any]:
    """Check, warm up, then time the cases in turn, so that a slow spell of the machine hits them all."""
    s, words = work.s, int(work.texts.lengths_N.sum())
    first = {backend: clock(partial(check, work, backend), s) for backend in backends}
    found, counts, warm_ups = cases(work, backends, everything), {}, {}
    for case in found:
        few = s.passes if case.ours and s.device != "cpu" else 1  # the widest pass decides what is compiled
        with dal.stream("timing", 0):
            once = clock(partial(case.run, few), s)[0]
        warm_ups[case.name] = once + first.get(case.name, [0])[0]
        if not case.ours and once < 2 * budget:
            once = clock(partial(case.run, 1), s)[0]
        counts[case.name] = s.passes if case.ours else min(s.passes, max(1, int(budget / once)))
    samples: dict[str, list[tuple[float, Tensor, int | None]]] = {case.name: [] for case in found}
    for repeat in dal.progress(range(repeats), "repeats"):
        for case in found:
            with dal.stream("timing", repeat):
                peak = watch_memory(s)
                samples[case.name].append((*clock(partial(case.run, counts[case.name]), s), peak()))
    rows: list[dict[str, Any]] = []
    for case in found:
        seconds, _, peaks = zip(*samples[case.name], strict=True)
        rate = counts[case.name] / median(seconds)
        rows.append(dict(
            case=case.name, note=case.note, passes=counts[case.name], seconds=seconds, median=median(seconds),
            warm_up_seconds=warm_ups[case.name], text_passes_per_second=rate * len(work.texts),
            words_per_second=rate * words, flops_per_second=case.flops and case.flops * rate * words,
            peak_bytes=None if None in peaks else max(peaks),
            difference_from_reference=first[case.name][1] if case.name in first else None,
        ))  # fmt: skip
        rows[-1]["ratio"] = rows[-1]["words_per_second"] / rows[0]["words_per_second"]
        if case.name.endswith("raced") and repeats > 1:
            stored_TNC = torch.cat([sample[1] for sample in samples[case.name.partition(",")[0]]])
            rows[-1]["bald_kept"] = bald_kept(stored_TNC.double(), s)
    return dict(texts=len(work.texts), passes=s.passes, units=s.units, words=words, cases=rows)


def bald_kept(stored_TNC: Tensor, s: dal.Settings, trials: int = 100) -> float:
    """The true BALD of a race's choice, as a share of that of the full passes' choice.

    One race is too noisy to tell, so each trial replays one on T of the stored passes, picked at random, and
    takes the truth from the others.
    """
    size = stored_TNC.shape[1]

    def trial(number: int) -> Tensor:
        with dal.stream("replay", number):
            shuffled_TNC = stored_TNC[torch.randperm(len(stored_TNC))]
        unused = iter(shuffled_TNC)
        by_race = dal.race(lambda at, n: torch.stack([*islice(unused, n)])[:, at], size, s.query, s)
        by_all = dal.best(dal.bald(shuffled_TNC[: s.passes]), s.query)
        true_N = dal.bald(shuffled_TNC[s.passes :])
        return true_N[by_race].sum() / true_N[by_all].sum()

    return float(torch.stack(list(map(trial, range(trials)))).mean())


def sweep_point(point: str, size: Size) -> tuple[Size, dict[str, int]]:
    """`texts=1,UNITS=16` as a workload and the kernel's block settings."""
    names = [*asdict(size), *dal.BLOCKS]
    valid = re.fullmatch(rf"(({'|'.join(names)})=[1-9]\d*(,|$))+", point)
    dal.require(valid, f"--sweep {point} is not NAME=NUMBER,…: the names are {', '.join(names)}")
    values = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", point)}
    blocks = {name: values.pop(name) for name in dal.BLOCKS if name in values}
    return replace(size, **values), blocks


# ---- Reporting


def machine(s: dal.Settings) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    versions = dal.versions()
    if s.device != "cpu":
        versions |= dict(cuda=str(torch.version.cuda), cudnn=str(torch.backends.cudnn.version()))
    versions |= {found.name: found.version for found in metadata.distributions(name="triton")}
    return dict(
        hardware=dal.hardware(s.device), processor=names[0] if names else platform.processor(),
        precision=s.precision, matmul_flops_per_second=matmul_rate(s), versions=versions,
    )  # fmt: skip


def table(result: dict[str, Any], matmul: float) -> str:
    lines = [
        "{title}: {texts:,} texts ({words:,} words) x {passes} passes, {units} units".format(**result),
        f"{'case':35}passes  median s  spread  warm-up s  text-passes/s   words/s"
        "  GFLOP/s (matmul)  peak MB   ratio",
    ]
    for row in result["cases"]:
        rate, peak = row["flops_per_second"], row["peak_bytes"]
        spread = (max(row["seconds"]) - min(row["seconds"])) / row["median"]
        lines.append(
            f"{row['case']:35}{row['passes']:6}{row['median']:10.4f}{spread:8.0%}{row['warm_up_seconds']:11.2f}"
            f"{row['text_passes_per_second']:15,.0f}{row['words_per_second']:10.2e}"
            f"{f'{rate / 1e9:,.0f} ({rate / matmul:.0%})' if rate else '-':>18}"
            f"{'-' if peak is None else round(peak / 2**20):>9}{row['ratio']:8.2f}  {row['note']}"
            + (f"keeps {row['bald_kept']:.1%} of the BALD" if "bald_kept" in row else "")
        )
    return "\n".join(line.rstrip() for line in lines)


def benchmark(args: argparse.Namespace) -> dict[str, Any]:
    given = dict(
        dataset=args.dataset or "imdb", device=args.device, precision=args.dtype, data_dir=args.data_dir
    )
    s = dal.settle_device(dal.configure(preset="thesis", backend="torch", **given))
    short, backends = s.device == "cpu", ["torch"] if s.device == "cpu" else ["torch", "triton"]
    defaults = dict(texts=200 if short else 2000, passes=32 if short else 100, repeats=3 if short else 5)
    args = argparse.Namespace(**defaults | {name: v for name, v in vars(args).items() if v is not None})
    dal.require(
        min(args.texts, args.repeats, args.budget) > 0, "--texts, --repeats and --budget must be positive"
    )
    size = Size(args.texts, args.passes, args.units)
    points = {point: sweep_point(point, size) for point in getattr(args, "sweep", SWEEPS[kind(s)])}
    for point_size, _ in [(size, {}), *points.values()]:  # refuse what dal would, before any work
        dal.coherent(replace(s, passes=point_size.passes, units=point_size.units))
    report: dict[str, Any] = machine(s) | dict(results=[], failed={})
    say = partial(print, flush=True, file=sys.stderr if args.json else sys.stdout)
    say("{processor}; {hardware}; {precision}; {versions}".format(**report))
    say(f"matmul: {report['matmul_flops_per_second'] / 1e9:,.0f} GFLOP/s")

    def record(title: str, result: dict[str, Any]) -> None:
        report["results"].append(dict(title=title, blocks=dict(dal.BLOCKS)) | result)
        say("\n" + table(report["results"][-1], report["matmul_flops_per_second"]))

    trained = hasattr(args, "dataset")
    work = (real if trained else synthetic)(size, s)
    title = f"{args.dataset}, trained model" if trained else "synthetic texts, untrained model"
    record(title, measure(work, backends, True, args.repeats, args.budget))
    usual = dict(dal.BLOCKS)
    for point, (point_size, blocks) in points.items():
        dal.BLOCKS.update(usual | blocks)
        try:
            work = synthetic(point_size, s)
            record(point, measure(work, backends[-1:], False, args.repeats, args.budget / 4))
        except Exception as error:  # out of memory, or blocks that do not compile: other points still count
            report["failed"][point] = f"{type(error).__name__}: {error}"[:300]
            say(f"\n{point} failed: {report['failed'][point]}")
    dal.BLOCKS.update(usual)
    return report


def main(argv: list[str] | None = None) -> int:
    flags = dal.Parser("bench.py", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    flags.add_argument("--dtype", default="auto", choices=("auto", *dal.TOLERANCE), help="of dal's back ends")
    flags.add_argument(
        "--dataset", choices=dal.CORPORA, help="real texts, and a model trained on the start set"
    )
    flags.add_argument("--data-dir", default="", help="as in dal.py")
    flags.add_argument("--texts", type=int, help="default: 2,000 on a GPU, 200 on a CPU")
    flags.add_argument("--passes", type=int, help="default: 100 on a GPU, 32 on a CPU")
    flags.add_argument("--units", type=int, default=Size.units)
    flags.add_argument("--repeats", type=int, help="default: 5 on a GPU, 3 on a CPU")
    flags.add_argument(
        "--budget", type=float, default=1.5, help="seconds; slower peers are timed on fewer passes"
    )
    flags.add_argument(
        "--sweep", nargs="*", metavar="POINT", help="such as texts=1,units=512; none if left empty"
    )
    flags.add_argument(
        "--json", action="store_true", help="JSON on standard output, the tables on standard error"
    )
    try:
        args = flags.parse_args(argv)
        report = benchmark(args)
    except dal.UserError as error:
        print(f"bench.py: {error}", file=sys.stderr)
        return 2
    if args.json:
        print(json.dumps(report, indent=1))
    return 0


if __name__ == "__main__":
    sys.exit(main())
