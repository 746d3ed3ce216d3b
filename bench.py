"""Time dal's Monte Carlo passes and its training beside the ways one would otherwise run them.

    python bench.py                              the thesis's workload on a GPU, a short one on a CPU
    python bench.py --dataset imdb --sweep       real reviews and a trained model, without the sweeps
    python bench.py --cases c train-thesis       only these, each beside its peers

It needs only dal.py. docs/speed.md explains each case and column.
"""

from __future__ import annotations

import json
import logging
import math
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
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
from dal import Experiment, Row

DEFAULTS = {"cpu": dict(texts=200, passes=16, epochs=1), "gpu": dict(texts=2000, passes=100, epochs=25)}
BUCKETS = {"cpu": (32, 8, 16, 64, 128), "gpu": (512, 128, 256, 1024, 2048, 4096)}
PARTS = {"cpu": (4, 8, 2, 1), "gpu": (1, 2)}
MULTIPLES = (1, 8, 64, 128)  # of a peer's widths: cuDNN's fastest paths need such multiples
CURVES: dict[str, Row] = {  # a point's first name is the axis of its curve
    "cpu": {"texts={},passes=4": (1, 10, 100), "passes={},texts=10": (2, 8, 32),
            "length={},texts=32,passes=2": (20, 100, 500), "units={},texts=8,passes=2": (64, 256, 1024)},
    "gpu": {"texts={},passes=10": (1, 200, 2000, 20000), "passes={},texts=200": (10, 100, 500),
            "length={},passes=20": (20, 100, 600), "units={},passes=10": (128, 256, 512, 1024)},
}  # fmt: skip
SWEEPS = {kind: [form.format(n) for form, sizes in CURVES[kind].items() for n in sizes] for kind in CURVES}
SWEEPS["gpu"] += "maxnreg=128 num_warps=16 UNITS=32 TEXTS=256 TEXTS=256,num_warps=16 UNITS=32,HELD=32".split()
SWEEPS["gpu"] += "TEXTS=64,num_warps=4 UNITS=32,HELD=128 UNITS=32,HELD=32,maxnreg=128".split()
SQUARE = {"cpu": 1024, "gpu": 8192}  # the side of the matmul that shows what the machine can do
VOCABULARY = 100_000
SIZES = ("texts", "passes", "units", "length", "width")
DROPS = ("drop_word", "drop_vector", "drop_state")
Call = Callable[[int], object]  # makes that many passes, or steps of training


class Work(NamedTuple):
    model: Any  # an LSTM, or the mix of `fast`
    texts: dal.Texts  # longest first
    s: Experiment
    trained: bool = False

    @property
    def lstm(self) -> dal.Lstm:
        return getattr(self.model, "lstm", self.model)

    @property
    def amount(self) -> int:
        return self.s.steps or self.s.passes

    def under(self, **changes: Any) -> Work:
        s = replace(self.s, **changes)
        lstm = replace(self.lstm, s=s, backend=dal.Engine.of(s))
        return self._replace(model=lstm if self.lstm is self.model else self.model._replace(lstm=lstm), s=s)


class Case(NamedTuple):
    run: Call
    flops: float | None = None  # for one word in one pass
    note: str = ""
    findings: Row = {}


# ---- Workloads


def settings(args: Namespace, preset: str, **changes: Any) -> Experiment:
    given = {name: getattr(args, name) for name in ("device", "blocks", "data_dir", *DROPS)}
    given |= dict(dataset=args.dataset or "imdb", preset=preset, precision=args.dtype)
    given = {name: value for name, value in (given | changes).items() if value is not None}
    s = dal.settle_device(dal.checked("simulate", given | dict(acq="entropy")))
    return replace(s, backend="torch") if s.backend == "auto" else s


def synthetic(s: Experiment, size: int, length: int = 0, width: int = 100) -> dal.Study:
    """Random vectors and classes, Zipf-distributed words and, without a `length`, IMDB's lengths."""
    size += s.init
    lengths_N = (5.36 + 0.68 * torch.randn(size)).exp().clamp(10, 600).long()
    lengths_N = torch.full_like(lengths_N, length) if length else lengths_N
    words = (VOCABULARY ** torch.rand(int(lengths_N.sum()))).long().clamp(max=VOCABULARY) - 1
    corpus = dal.Corpus(words, lengths_N, [], ["a", "b"] * size, dict(pool=list(range(size))))
    task = dal.new_task(corpus, 0.5 * torch.randn(VOCABULARY, width + s.pool_dims), s)
    return dal.Study(corpus, task, torch.ones(VOCABULARY))


def workload(s: Experiment, args: Namespace, size: int, length: int = 0, scoring: bool = True) -> Work:
    """The first round: a model, and a sample of the pool. On a corpus, a model that scores is trained."""
    with dal.stream("workload"):
        study = dal.named_study(s) if args.dataset else synthetic(s, size, length, args.width)
        task, trained = study.task, bool(args.dataset and scoring)
        model: Any = dal.new_model(task.table_VD, s, len(task.classes))
        if trained or (scoring and s.linear):
            learner = dal.AnyMethod(task, study.idf_V, s if trained else replace(s, steps=1)).learn
            model = dal.teach(task, learner, study.corpus.oracle(task.pool[: s.init]), 0, None, 0).model
    sample = task.texts[task.pool[s.init :][:size]]
    s = replace(s, steps=0) if scoring else s
    return Work(model, sample[sample.lengths_N.argsort(descending=True)], s, trained)


# ---- Peers: the LSTM at its full width. Only baal applies masks, and none has the teacher of `fast`


class Plain(torch.nn.Module):
    """Its table holds only the words in use, which `texts` number."""

    def __init__(self, work: Work, multiple: int, precision: str) -> None:
        super().__init__()
        s, dtype = work.s, getattr(torch, precision)
        used_U, self.texts = dal.compact(work.texts)
        table_UD = work.lstm.network.table_VD[used_U.to(s.device)]
        table_UD = F.pad(table_UD, (0, -table_UD.shape[1] % multiple)).to(dtype)
        units = s.units + -s.units % multiple
        self.pooled = s.readout == "pooled"
        self.table_UD = torch.nn.Parameter(table_UD, s.tune_vectors)
        self.drop = torch.nn.Dropout(s.drop_vector).eval()  # only baal turns it on
        self.lstm = torch.nn.LSTM(table_UD.shape[1], units, device=s.device, dtype=dtype)
        self.head = torch.nn.Linear(units * (1 + self.pooled), 2, device=s.device, dtype=dtype)
        # cuDNN wants one buffer, and flatten_parameters() leaves bfloat16 as it is.
        flat = torch.nn.utils.parameters_to_vector(self.lstm.parameters())
        torch.nn.utils.vector_to_parameters(flat.detach(), self.lstm.parameters())

    def forward(self, batch: list[Tensor]) -> Tensor:
        ids_LN, real_LN = (part.T for part in batch)
        h_LNH, _ = self.lstm(self.drop(F.embedding(ids_LN, self.table_UD)))
        lengths_N = real_LN.sum(0)
        if self.pooled:
            h_LNH = h_LNH * real_LN[..., None]
            return self.head(self.drop(torch.cat([h_LNH.amax(0), h_LNH.sum(0) / lengths_N[:, None]], 1)))
        return self.head(self.drop(h_LNH[lengths_N - 1, torch.arange(len(lengths_N), device=h_LNH.device)]))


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


def padded(texts: dal.Texts, device: str) -> list[Tensor]:
    return [part.to(device).T for part in texts.padded()]


def in_buckets(
    forward: Any, texts: dal.Texts, device: str, bucket: int, apart: bool, stacked: bool = False
) -> Call:
    """Passes over buckets of texts of like length. With `apart`, each core takes buckets of its own."""

    @torch.no_grad()
    @torch_defaults()
    def run(passes: int) -> list[Any]:
        copies = passes if stacked else 1
        size = max(1, bucket // copies)
        buckets = [padded(texts[at : at + size], device) for at in range(0, len(texts), size)]
        with dal.one_core_each() if apart else nullcontext():
            return dal.parallel_map(lambda batch: forward(batch, copies), buckets * (passes // copies))

    return run


def dense(work: Work, precision: str, multiple: int, **schedule: Any) -> Call:
    net = Plain(work, multiple, precision).eval()

    def forward(batch: list[Tensor], copies: int) -> Tensor:
        return net([part.repeat(copies, 1) if copies > 1 else part for part in batch])

    return in_buckets(forward, net.texts, work.s.device, **schedule)


def baal(work: Work, precision: str, multiple: int, **schedule: Any) -> Call:
    """Its Monte Carlo dropout, on the word vectors and the read-out. It has none for the recurrent state."""
    from baal.bayesian.dropout import MCDropoutModule
    from baal.modelwrapper import ModelWrapper, TrainingArgs

    net = Plain(work, multiple, precision)
    how = TrainingArgs(use_cuda=False, replicate_in_memory=schedule["stacked"])  # we move the batches
    wrapper = ModelWrapper(MCDropoutModule(net).eval(), how)
    return in_buckets(wrapper.predict_on_batch, net.texts, work.s.device, **schedule)


def onnx_runtime(work: Work, precision: str, multiple: int, bucket: int, apart: bool) -> Call:
    """Its LSTM is told the lengths, and so skips the padding. int8 is its dynamic quantisation."""
    import onnx
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    on_cpu = work.s.device == "cpu"
    provider = "CPUExecutionProvider" if on_cpu else "CUDAExecutionProvider"
    dal.require(provider in onnxruntime.get_available_providers(), "it needs the package onnxruntime-gpu")
    dal.require(precision != "int8" or on_cpu, "its int8 LSTM runs only on a CPU")
    floats = "float16" if precision == "float16" else "float"
    net = Plain(work, multiple, precision.replace("int8", "float32")).requires_grad_(False)
    from_x, from_h, *biases = net.lstm.all_weights[0]
    outputs = "h" if net.pooled else '"", read'
    pooling = "top = ReduceMax<axes=[0]>(h) mean = ReduceMean<axes=[0]>(h) read = Add(top, mean)"
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 17]>
        passes (int64[L, N] ids, int32[N] lengths) => ({floats}[] read) {{
            x = Gather(table, ids)
            {outputs} = LSTM<hidden_size={net.lstm.hidden_size}>(x, W, R, B, lengths)
            {pooling if net.pooled else ""} }}""")
    weights = dict(table=net.table_UD, W=from_x[None], R=from_h[None], B=torch.cat([*biases])[None])
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.cpu().numpy(), name))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if apart else torch.get_num_threads()
    # By default it quietly takes the CPU for a node, a session or a run that the GPU fails.
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "0" if on_cpu else "1")
    where = {} if on_cpu else dict(device_id=torch.cuda.current_device())
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "lstm.onnx"))
        if precision == "int8":
            logging.disable(logging.WARNING)  # its advice is for whole networks
            quantize_dynamic(path, path, op_types_to_quantize=["LSTM"])
        session = onnxruntime.InferenceSession(path, options, [provider], [where], enable_fallback=0)
    dal.require(session.get_providers()[0] == provider, f"its {provider} did not load")

    def forward(batch: list[Tensor], copies: int) -> object:
        return session.run(None, dict(ids=batch[0].T.numpy(), lengths=batch[1].sum(1).int().numpy()))

    return in_buckets(forward, net.texts, "cpu", bucket, apart)


def best_onnx(work: Work) -> Case:
    floats = ["float32"] if work.s.device == "cpu" else ["float16", "float32"]
    return best_scoring(onnx_runtime, work, precision=floats)


def plain_training(work: Work, parts: int, precision: str, multiple: int) -> Call:
    """It cuts a minibatch into `parts` by length, to pad less."""
    s, net = work.s, Plain(work, multiple, "float32")
    adam = torch.optim.Adam(net.parameters(), s.lr, weight_decay=s.l2, fused=True)
    with dal.stream("minibatches"):
        cuts = [rows.sort().values.chunk(parts) for rows in work.lstm.epoch(net.texts)]
    batches = [[(padded(net.texts[rows], s.device), rows.to(s.device) % 2) for rows in cut] for cut in cuts]

    @torch_defaults()
    def run(steps: int) -> None:
        for batch in islice(cycle(batches), steps):
            adam.zero_grad()
            for inputs, labels_N in batch:
                with torch.autocast(labels_N.device.type, getattr(torch, precision), precision != "float32"):
                    loss = F.cross_entropy(net(inputs), labels_N, reduction="sum") / s.batch
                loss.backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), s.clip)
            adam.step()

    return run


def fastest(make: Callable[..., Call], work: Work, count: int, **options: Any) -> Case:
    """Try each option's values in turn, on `count` passes or steps, and keep the best."""

    @cache
    def seconds(**choice: Any) -> float:
        with suppress(Exception):  # it may not fit the memory or a library's limits; each raises its own kind
            run = make(work, **choice)
            return min(clock(partial(run, count), work.s) for _ in range(2))
        return math.inf

    best = {name: values[0] for name, values in options.items()}
    for name, values in options.items():
        tried = {value: seconds(**best | {name: value}) for value in dal.progress(values, name)}
        best[name] = min(tried, key=tried.__getitem__)
    note = ", ".join(f"{name} {value}" for name, value in best.items())
    return Case(make(work, **best), None if work.s.steps else flops(work, 1, 1), note)


def precisions(s: Experiment) -> list[str]:
    halves = ["float16", "bfloat16"] if s.device != "cpu" else []
    return [dal.torch_precision(s.precision), "float32", *halves]


def best_scoring(make: Callable[..., Call], work: Work, **fixed: Any) -> Case:
    on_cpu = work.s.device == "cpu"
    rows = len(work.texts) * (work.amount if any(fixed.get("stacked", ())) else 1)
    buckets = [min(size, rows) for size in BUCKETS[kind(work.s)]]
    options = dict(precision=precisions(work.s), apart=(True, False) if on_cpu else (False,), bucket=buckets)
    return fastest(make, work, min(work.amount, 2 if on_cpu else 10), **options | fixed, multiple=MULTIPLES)


def best_training(work: Work) -> Case:
    options = dict(parts=PARTS[kind(work.s)], precision=precisions(work.s), multiple=MULTIPLES)
    return fastest(plain_training, work, math.ceil(work.amount / 4), **options)


# ---- dal's cases


def flops(work: Work, keep_vector: float, keep_state: float) -> float:
    units = keep_state * work.s.units
    return 8 * units * (keep_vector * work.lstm.network.table_VD.shape[1] + units)


def difference(work: Work) -> float:
    """The back end's largest difference from `reference` in any probability, on the same masks."""
    texts = work.texts[:: max(1, len(work.texts) // 8)]
    probs = []
    for model in (work.model, work.under(backend="reference").model):
        with dal.stream("check"):
            probs.append(model.passes(texts, 2))
    return float((probs[0] - probs[1]).abs().max())


def on_backend(work: Work, backend: str) -> Work:
    precision = work.s.precision if backend == "c" else dal.torch_precision(work.s.precision)
    return work.under(backend=backend, precision=precision)


def exact(work: Work, backend: str, **changes: Any) -> Case:
    if backend == "triton":
        missing = "--device cuda" if work.s.device == "cpu" else dal.missing_for_kernel()
        dal.require(not missing, f"the kernel needs {missing}")
    if backend == "c":
        dal.require(work.s.device == "cpu", "the C kernel needs --device cpu")
        dal.require(work.s.precision in dal.BITS, f"the C kernel has no {work.s.precision}")
        fault = dal.c_fault(work.s.precision)
        dal.require(not fault, f"the C kernel {fault}")
    work = on_backend(work, backend).under(**changes)
    gap, limit = difference(work), dal.TOLERANCE[work.s.precision]
    dal.require(gap <= limit, f"{backend} differs from reference by {gap:.1e}, over {limit:g}")
    keep = (1, 1) if backend == "reference" else (1 - work.s.drop_vector, 1 - work.s.drop_state)
    run = partial(work.model.passes, work.texts)
    note = "" if backend == "reference" else work.s.precision
    return Case(run, flops(work, *keep), note, dict(difference_from_reference=gap))


def race(work: Work, sample: Callable[[Tensor, int], Tensor]) -> Tensor:
    return dal.race(sample, dal.bald, len(work.texts), work.amount, work.s.query, work.s.query)


def raced(work: Work, backend: str) -> Case:
    """An untrained model's BALD is noise, so the share that a race keeps is given only for a trained one."""
    every_pass, model = exact(work, backend).run, on_backend(work, backend).model
    case = Case(lambda _: race(work, lambda positions_N, count: model.passes(work.texts[positions_N], count)))
    if not work.trained:
        return case
    with dal.stream("stored"):
        stored_TNC = torch.as_tensor(every_pass(2 * work.amount))
    kept = statistics.mean(bald_kept(work, stored_TNC, trial) for trial in range(100))
    return case._replace(note=f"keeps {kept:.1%} of the BALD", findings=dict(bald_kept=kept))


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
    size = window or int(work.texts.lengths_N.max())

    def run(_: int) -> object:
        return work.model.fit(dal.windows(work.texts, size), labels_N)

    return Case(run, note=f"on {work.s.backend}")


class Contender(NamedTuple):
    name: str
    role: str  # peer, ours, or aside: a variant of ours that only explains
    build: Callable[[Work], Case]


def peer(name: str, make: Callable[..., Call], **fixed: Any) -> Contender:
    return Contender(name, "peer", partial(best_scoring, make, **fixed))


PEERS = {
    "dense": peer("nn.LSTM, a call a pass", dense),
    "float32": peer("nn.LSTM, a call a pass, float32", dense, precision=["float32"]),
    "stacked": peer("nn.LSTM, passes stacked", dense, stacked=[True]),
    "onnx": Contender("ONNX Runtime, floats", "peer", best_onnx),
    "onnx-int8": peer("ONNX Runtime, int8", onnx_runtime, precision=["int8"]),
    "baal": peer("baal", baal, stacked=[False, True]),
}
NOTHING_REMOVED = partial(exact, backend="torch", drop_vector=0.0, drop_state=0.0)
SCORING = PEERS | {
    "reference": Contender("dal, masked step loop", "aside", partial(exact, backend="reference")),
    "whole": Contender("dal, nothing removed", "aside", NOTHING_REMOVED),
    "torch": Contender("dal, torch", "ours", partial(exact, backend="torch")),
    "torch-raced": Contender("dal, torch, raced", "ours", partial(raced, backend="torch")),
    "c": Contender("dal, c", "ours", partial(exact, backend="c")),
    "c-raced": Contender("dal, c, raced", "ours", partial(raced, backend="c")),
    "triton": Contender("dal, triton", "ours", partial(exact, backend="triton")),
    "triton-raced": Contender("dal, triton, raced", "ours", partial(raced, backend="triton")),
}
PLAIN = {"plain": Contender("nn.LSTM training", "peer", best_training)}
WHOLE = Contender("dal, training", "ours", training)
WINDOWS = Contender("dal, training on windows", "ours", partial(training, window=dal.FAST["window"]))
TRAINING = {"thesis": {"train-thesis": WHOLE}, "fast": {"train-fast": WHOLE, "train-windows": WINDOWS}}
KEYS = [key for table in (SCORING, *TRAINING.values()) for key in table]


# ---- Measuring


def kind(s: Experiment) -> str:
    return "cpu" if s.device == "cpu" else "gpu"


def clock(call: Callable[[], object], s: Experiment) -> float:
    """Every call draws the same masks, so the warm-up compiles all that the timed calls use."""
    wait = torch.cpu.synchronize if s.device == "cpu" else torch.cuda.synchronize
    with dal.stream("timing"):
        wait()
        began = time.perf_counter()
        call()
        wait()
        return time.perf_counter() - began


def warm_up(entry: Contender, work: Work, budget: float) -> tuple[Callable[[], object], Case, Row]:
    """The call to time, which has now been made once. A slow peer gets the passes that fit the budget."""
    began = time.perf_counter()
    case = entry.build(work)
    in_full = entry.role == "ours" or entry in (PEERS["dense"], PLAIN["plain"])
    count = work.amount if in_full else min(work.amount, 2)
    on_gpu = work.s.device != "cpu"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated() if on_gpu else 0
    while clock(partial(case.run, count), work.s) < budget / 2 and count < work.amount:
        count = min(work.amount, 2 * count)
    row = dict(case=entry.name, role=entry.role, note=case.note, passes=count)
    row["peak_bytes"] = torch.cuda.max_memory_allocated() - held if on_gpu else None
    row["warm_up_seconds"] = time.perf_counter() - began
    return partial(case.run, count), case, row | case.findings


def reason(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"{error.name} is not installed"
    return str(error) if isinstance(error, dal.UserError) else dal.error_line(error)


def students_t(freedom: int) -> float:
    """The 97.5% quantile. With t = sqrt(freedom) tan(angle), the density is cos(angle)^(freedom - 1)."""
    angles = torch.linspace(0, math.pi / 2, 10**6, dtype=torch.float64)
    mass = (angles.cos() ** (freedom - 1)).cumsum(0)
    return math.sqrt(freedom) * math.tan(angles[torch.searchsorted(mass, 0.95 * mass[-1])])


def comparison(row: Row, baseline: Row | None) -> Row:
    """The geometric mean of each turn's ratio, with Student's 95% interval."""
    if baseline is None or row is baseline:
        return dict(ratio=1.0 if baseline else None, interval=None, noisy=False)
    turns = zip(baseline["seconds"], row["seconds"], strict=True)
    logs = [math.log(theirs / baseline["passes"] * row["passes"] / own) for theirs, own in turns]
    ratio = math.exp(statistics.mean(logs))
    if len(logs) == 1:
        return dict(ratio=ratio, interval=None, noisy=True)
    factor = math.exp(students_t(len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs)))
    return dict(ratio=ratio, interval=[ratio / factor, ratio * factor], noisy=len(logs) < 3 or factor > 1.2)


def measure(work: Work, entries: dict[str, Contender], args: Namespace) -> Row:
    """Warm up, then time the cases in turns, so that a slow spell of the machine hits them all."""
    s, ready, unavailable = work.s, {}, {}
    for key, entry in dal.progress(entries.items(), "warm up"):
        try:
            ready[key] = warm_up(entry, work, args.budget)
        except Exception as error:  # memory, Triton and each part of its tool chain raise their own kinds
            unavailable[entry.name] = reason(error)
    seconds: dict[str, list[float]] = {key: [] for key in ready}
    for _ in dal.progress(range(args.repeats), "turns"):
        for key, (call, _, _) in ready.items():
            seconds[key].append(clock(call, s))

    rows: list[Row] = []
    texts, words = len(work.texts), int(work.texts.lengths_N.sum())
    share = 1 / math.ceil(texts / s.batch) if s.steps else 1  # of the texts, in one step or pass
    for key, (_, case, row) in ready.items():
        median = statistics.median(seconds[key])
        rate = share * row["passes"] / median
        rows.append(row | dict(
            key=key, seconds=seconds[key], median=median,
            text_passes_per_second=rate * texts, words_per_second=rate * words,
            flops_per_second=case.flops and case.flops * rate * words,
        ))  # fmt: skip
    peers = [row for row in rows if row["role"] == "peer"]
    baseline = max(peers, key=lambda row: row["words_per_second"], default=None)
    rows = [row | comparison(row, baseline) | dict(baseline=row is baseline) for row in rows]
    return dict(
        kind="training" if s.steps else "scoring", preset=s.preset, texts=texts, words=words, units=s.units,
        passes=1 if s.steps else s.passes, steps=s.steps, blocks=dal.BLOCKS | numbers(s.blocks),
        cases=rows, unavailable=unavailable, noisy=any(row["noisy"] for row in rows),
    )  # fmt: skip


def profile(work: Work, key: str, entry: Contender, budget: float) -> None:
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


class Trial(NamedTuple):
    title: str
    work: Callable[[], Work]
    entries: dict[str, Contender]
    point: dict[str, int] = {}


def numbers(point: str) -> dict[str, int]:
    """The values of a sweep's point, such as `texts=1,units=512`."""
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", point)}


def format_point(values: dict[str, int]) -> str:
    return ",".join(f"{name}={value}" for name, value in values.items())


def main_trials(args: Namespace, keys: list[str]) -> Iterator[Trial]:
    """Scoring is beside the peers that are named, or else beside all."""
    texts = args.dataset or "synthetic texts"
    if SCORING.keys() & keys:
        epochs = dict(epochs=args.start_epochs) if args.preset == "thesis" else {}
        s = settings(args, args.preset, passes=args.passes, units=args.units, **epochs)
        all_peers = [key for key in PEERS if key != dal.torch_precision(s.precision)]
        peers = [] if PEERS.keys() & keys else all_peers
        entries = {key: entry for key, entry in SCORING.items() if key in ("dense", *keys, *peers)}
        title = f"scoring, {args.preset}, {texts}, {'trained' if args.dataset else 'untrained'} model"
        yield Trial(title, partial(workload, s, args, args.texts), entries)
    for preset, table in TRAINING.items():
        if entries := {key: entry for key, entry in table.items() if key in keys}:
            epochs_of = args.epochs * (2 if preset == "fast" else 1)
            s = settings(args, preset, steps=epochs_of * math.ceil(args.labels / Experiment.batch))
            work = partial(workload, s, args, args.labels, scoring=False)
            yield Trial(f"training, {preset}, {texts}", work, PLAIN | entries)


def sweep_trial(args: Namespace, point: str, keys: list[str]) -> Trial:
    """`texts=1` changes the workload. `UNITS=32` changes the kernel, whose usual blocks are the baseline."""
    names = [*SIZES, *dal.BLOCKS]
    valid = re.fullmatch(rf"(({'|'.join(names)})=[1-9]\d{{0,5}}(,|$))+", point)
    dal.require(valid, f"--sweep {point} is not NAME=NUMBER,…: the names are {', '.join(names)}")
    size = Namespace(**vars(args) | dict(length=0, dataset=None) | numbers(point))
    entries = {key: SCORING[key] for key in keys}
    blocks = {name: value for name, value in numbers(point).items() if name in dal.BLOCKS}
    if blocks:
        usual = Contender("dal, usual blocks", "peer", partial(exact, backend="triton", blocks=args.blocks))
        entries = {"usual": usual, "triton": SCORING["triton"]}
    chosen = format_point(numbers(args.blocks) | blocks)
    s = settings(args, args.preset, passes=size.passes, units=size.units, blocks=chosen)
    return Trial(point, partial(workload, s, size, size.texts, size.length), entries, numbers(point))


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


def machine(s: Experiment) -> Row:
    processor, commit = platform.processor(), None
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    with suppress(OSError):
        git = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
        commit = subprocess.run(git, capture_output=True, text=True).stdout.strip() or None
    versions = dal.versions()
    for found in metadata.distributions():
        if found.name in ("triton", "onnxruntime", "onnxruntime-gpu", "baal"):
            versions[found.name] = found.version
    if s.device != "cpu":
        versions |= dict(cuda=str(torch.version.cuda), cudnn=str(torch.backends.cudnn.version()))
    side = SQUARE[kind(s)]
    square = torch.randn(side, side, device=s.device).to(getattr(torch, dal.torch_precision(s.precision)))
    has_onednn = s.device == "cpu" and torch.backends.mkldnn.is_available()  # on AMD, it beats torch's own
    layouts = [square, square.to_mkldnn()] if has_onednn else [square]
    matmul = 2 * side**3 / min(clock(partial(F.linear, one, one), s) for one in layouts * 10)
    return dict(
        hardware=dal.hardware(s.device), processor=processor, precision=s.precision, versions=versions,
        commit=commit, date=datetime.now(UTC).isoformat(timespec="seconds"), matmul_flops_per_second=matmul,
    )  # fmt: skip


def table(result: Row, matmul: float) -> str:
    form = "{:33} {:>6} {:>9} {:>9} {:>16} {:>7} {:>6}  {:16} {}"
    lines = ["{title}: {texts:,} texts ({words:,} words), {units} units".format(**result)]
    header = "median s", "words/s", "GFLOP/s (matmul)", "GPU MB", "ratio", "95% interval", ""
    lines.append(form.format("case", "steps" if result["steps"] else "passes", *header))
    for row in result["cases"]:
        rate, peak, ratio = row["flops_per_second"], row["peak_bytes"], row["ratio"]
        interval = "{:.2f} to {:.2f}".format(*row["interval"]) if row["interval"] else "-"
        cells = [f"{row['median']:.4f}", f"{row['words_per_second']:.2e}"]
        cells.append(f"{rate / 1e9:,.0f} ({rate / matmul:.0%})" if rate else "-")
        cells += ["-" if peak is None else str(round(peak / 2**20)), f"{ratio:.2f}" if ratio else "-"]
        cells += [interval + " ?" * row["noisy"], row["note"]]
        lines.append(form.format(row["case"], row["passes"], *cells))
    lines += [f"{name}  not timed: {why}" for name, why in result["unavailable"].items()]
    if result["noisy"]:
        lines.append("? Too noisy to mean much: raise --repeats, or use a quieter machine.")
    return "\n".join(map(str.rstrip, lines))


def headline(rows: list[Row], matmul: float) -> Iterator[str]:
    """Our cases that run every pass, against the fastest peer."""
    for baseline in [row for row in rows if row["baseline"]]:
        for row in [row for row in rows if row["key"] in ("torch", "c", "triton")]:
            doubt = " ?" * row["noisy"]
            lead = f"{row['ratio']:.2f}{doubt} times as fast as the fastest peer ({baseline['case']})"
            yield f"{row['case']}: {lead}, at {row['flops_per_second'] / matmul:.0%} of the matmul rate."


def record(trial: Trial, args: Namespace, report: Row) -> str:
    """Add a trial's result to the report, and describe it."""
    try:
        result: Row = dict(title=trial.title, point=trial.point) | measure(trial.work(), trial.entries, args)
    except RuntimeError as error:  # out of memory
        result = dict(cases=[], unavailable={"": reason(error)})
    reasons = "; ".join(dict.fromkeys(result["unavailable"].values()))
    if trial.point.keys() & dal.BLOCKS and "OutOfResources" in reasons:  # Triton says so before it launches
        return f"\n{trial.title} is left out: this GPU cannot hold such blocks."
    timed = {row["key"] for row in result["cases"]}
    ours = {key for key, entry in trial.entries.items() if entry.role != "peer"}
    if not timed & (ours or timed):
        report["failed"][trial.title] = reasons
        return f"\n{trial.title} failed: {reasons}"
    report["results"].append(result)
    return "\n" + table(result, report["matmul_flops_per_second"])


def with_defaults(args: Namespace, s: Experiment) -> Namespace:
    """The arguments, with the defaults that depend on the device."""
    needless = ["triton", "triton-raced"] if s.device == "cpu" else ["c", "c-raced"]
    if dal.torch_precision(s.precision) == "float32":  # as the baseline is
        needless.append("float32")
    values: Row = DEFAULTS[kind(s)] | dict(cases=[key for key in KEYS if key not in needless])
    if args.preset == "fast":
        values["passes"] = dal.FAST["passes"]
    values["sweep"] = [] if args.cases else SWEEPS[kind(s)]
    values |= {name: value for name, value in vars(args).items() if value is not None or name not in values}
    for name in ("texts", "labels", "epochs", "start_epochs", "repeats", "budget", "width"):
        dal.require(0 < values[name] <= 10**6, f"{dal.flag(name)} must be positive, and at most a million")
    dal.require(values["width"] <= 1024, "--width is at most 1,024")
    dal.require(not args.dataset or args.width == 100, "--dataset has GloVe's width: leave out --width")
    return Namespace(**values)


def benchmark(args: Namespace) -> None:
    s = settings(args, "thesis")
    args = with_defaults(args, s)
    device = torch.zeros(0, device=s.device).device
    dal.text_memory(device)  # dal notes the free memory before a peer holds any
    if args.profile:
        (trial,) = main_trials(args, [args.profile])
        return profile(trial.work(), args.profile, trial.entries[args.profile], args.budget)
    trials = list(main_trials(args, args.cases))
    for point in args.sweep:  # refuse a bad one before any work
        sweep_trial(args, point, [])

    report: Row = machine(s) | dict(results=[], failed={})
    say = partial(print, flush=True, file=sys.stderr if args.json else sys.stdout)
    say("{processor}; {hardware}; {precision}; {versions}".format(**report))
    say(f"matmul: {report['matmul_flops_per_second'] / 1e9:,.0f} GFLOP/s")
    for trial in trials:
        say(record(trial, args, report))
    rows = [row for result in report["results"] if result["kind"] == "scoring" for row in result["cases"]]
    keys = ["dense", *(row["key"] for row in rows if row["baseline"])]  # and the fastest peer
    keys.append("triton" if any(row["key"] == "triton" for row in rows) else s.backend)
    for point in dict.fromkeys(args.sweep):
        say(record(sweep_trial(args, point, keys), args, report))
    dal.require(report["results"], f"nothing was timed: {'; '.join(report['failed'].values())}")

    say("", *headline(rows, report["matmul_flops_per_second"]), sep="\n")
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
    add("--start-epochs", type=int, default=150, help="of that training under thesis; it is not timed")
    add("--data-dir", default="", help="as in dal.py")
    add("--texts", type=int, help="to score (default: 2,000 on a GPU, 200 on a CPU)")
    add("--passes", type=int, help="default: 100 on a GPU, 16 on a CPU; 8 under fast")
    add("--preset", default="thesis", choices=dal.PRESETS, help="whose model scores (default: thesis)")
    add("--units", type=int, help="of that model")
    add("--width", type=int, default=100, help="of the synthetic word vectors, beside any from the pool")
    for name in DROPS:
        add(dal.flag(name), type=float, help="as in dal.py")
    add("--labels", type=int, default=256, help="texts to train on")
    add("--epochs", type=int, help="of a training; twice this under fast (default: 25 on a GPU, 1 on a CPU)")
    add("--repeats", type=int, default=5)
    add("--budget", type=float, default=0.5, help="seconds; slow peers are timed on fewer passes")
    add("--cases", nargs="+", choices=KEYS, metavar="CASE", help=f"only these: {', '.join(KEYS)}")
    add("--sweep", nargs="*", metavar="POINT", help="such as texts=1,units=512; none if left empty")
    add("--profile", choices=KEYS, metavar="CASE", help="write CASE.trace.json, and time nothing")
    add("--json", action="store_true", help="JSON on standard output, the tables on standard error")
    return flags


def main(argv: list[str] | None = None) -> int:
    return dal.guarded("bench.py", lambda: benchmark(parser().parse_args(argv)))


if __name__ == "__main__":
    sys.exit(main())
