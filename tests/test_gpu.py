"""The Triton kernel and the CUDA paths.

Without a GPU the kernel runs in Triton's interpreter, and the CUDA paths on the device of standin.py.
"""

import ast
import contextlib
import json
import math
import re
import subprocess
import sys
import types
import warnings
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import bench
import dal
import standin
from dal_runs.settings import configure
from dal_text import devices
from helpers import (
    CUDA,
    DEVICE,
    DROPS,
    NO_DROPS,
    ROOT,
    TINY,
    flags,
    model_of,
    needs_cuda,
    needs_triton,
    python,
    refusal,
    run,
    texts_of,
    tiny,
)

pytestmark = pytest.mark.slow

# ---- The kernel

KERNEL_MASKS = [
    dict(),
    dict(drop_output=0.5),
    NO_DROPS,
    dict(drop_state=0.999, drop_vector=0.999),
    *(NO_DROPS | {drop: 0.5} for drop in DROPS),
]
KERNEL_CASES = [*((masks, "last") for masks in KERNEL_MASKS), ({}, "pooled"), (NO_DROPS, "pooled")]


def kernel_gap(s, lengths, count=2, width=7):
    """The back end's largest difference from `reference`, in the units that the head reads."""
    nets, texts = model_of(s, width).noisy(count), texts_of(lengths)
    with torch.no_grad():
        got, want = (
            dal.BACKENDS[name](nets, texts, dal.Engine.of(s)).cpu() for name in (s.backend, "reference")
        )
    return float(((got - want) * (nets.output_TH > 0)[:, None, None]).abs().max())


@needs_triton
@pytest.mark.parametrize("masks, readout", KERNEL_CASES, ids=str)
def test_kernel_equals_reference(masks, readout):
    s = tiny(acq="entropy", units=37, readout=readout, device=DEVICE, backend="triton", **masks)
    assert kernel_gap(s, [4, 2, 1, 0]) < dal.TOLERANCE["float32"]


@needs_triton
@pytest.mark.parametrize("changes, lengths, width", [
    (dict(units=1), [0], 1), (dict(units=33, readout="last"), [3] * 129 + [1, 0], 65),
    (dict(units=285, preset="thesis", precision="float16"), [3, 1], 100),
    (dict(units=128, precision="float16"), [4, 1], 164), (dict(posterior="bbb"), [4, 1], 7),
    (dict(units=100, precision="float16", acq="entropy", **NO_DROPS), [3, 1], 150),
    (dict(units=400, drop_state=0.7, precision="float16"), [2], 400),
], ids=lambda value: str(value)[:40])  # fmt: skip
def test_kernel_at_other_sizes(changes, lengths, width):
    s = tiny(device=DEVICE, backend="triton", **changes)
    assert kernel_gap(s, lengths, 2, width) < dal.TOLERANCE[s.precision]


@needs_triton
@pytest.mark.parametrize(
    "blocks", [point for point in bench.SWEEPS["gpu"] if "UNITS" in point or "TEXTS" in point]
)
def test_kernel_with_the_blocks_of_the_sweep(blocks):
    s = tiny(preset="thesis", units=90, device=DEVICE, backend="triton", precision="float16", blocks=blocks)
    assert kernel_gap(s, [3, 1], width=40) < dal.TOLERANCE["float16"]


def test_kernel_blocks_are_checked_and_do_not_start_a_new_run(capsys):
    assert "the names are TEXTS" in refusal(capsys, flags(blocks="texts=64"))
    assert "make HELD a power of 2" in refusal(capsys, flags(blocks="HELD=100"))
    assert run(rounds=0) == run(rounds=0, blocks="TEXTS=64,maxnreg=128")


@needs_triton
@pytest.mark.skipif(CUDA, reason="the interpreter is off")
def test_interpreter_runs_a_simulation(capsys):
    run(backend="triton", passes=2, rounds=0)
    assert "device cpu, back end triton" in capsys.readouterr().out


def bytes_a_step(ttgir, chunks):
    """What one step's loads and stores move, by their shapes and the trips of their loops."""
    loops, moved = [], {}
    for line in re.sub(r"\n *\^bb.*", "", ttgir).splitlines():
        indent = len(line) - len(line.lstrip())
        loops = [(at, trips) for at, trips in loops if at < indent]
        access = re.search(r"(?:tt.load|tt.store|to_local).*?<([\dx]+)x!tt.ptr<\D+(\d+)>.*(loc.*)", line)
        once_a_text = re.search(r"tt.store \S+, \S+, \S+ :.*ptr<f32>", line)  # the last state's read-out
        if "} do {" in line:  # the steps, and within them the chunks of units
            loops.append((indent, chunks if loops else 1))
        elif "scf.for" in line:
            bounds = re.search(r"= %c(\d+)_\w+ to %c(\d+)_\w+ step %c(\d+)", line).groups()
            loops.append((indent, len(range(*map(int, bounds)))))
        elif access and loops and not once_a_text:
            sizes = [*map(int, access[1].split("x")), *(trips for _, trips in loops)]
            moved[access[3]] = math.prod(sizes) * int(access[2]) // 8  # replaces the load's own prefetch
    return sum(moved.values())


def compiled(chip, preset, units, width, precision, blocks=""):
    """What a launch compiles. It needs a process without the interpreter:

    TRITON_INTERPRET=0 PYTHONPATH=tests python -c \\
        "import test_gpu; print(test_gpu.compiled(90, 'thesis', 285, 100, 'float16', 'maxnreg=128'))"

    For the thesis's model in float16 on sm_90, a step of 128 texts moves 624 KiB through the L2 cache, or
    474 with `TEXTS=256,num_warps=16`. Less traffic need not mean less time, so bench.py's sweep tries both.
    """
    import triton
    from triton.backends.compiler import GPUTarget

    driver = types.SimpleNamespace(
        get_current_device=lambda: chip,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", chip, 32),
    )
    triton.runtime.driver.set_active(driver)
    torch.manual_seed(0)
    s = configure(preset=preset, units=units, device="cpu", precision=precision, blocks=blocks)
    nets = model_of(s, width).noisy(s.passes)
    values = dal.kernel_arguments(nets, dal.reduce(nets), texts_of([3]), dal.Engine.of(s))
    built = dal.jitted_kernel().warmup(**values, grid=(1,))
    cubin = built.metadata_group["lstm_kernel.cubin"]
    command = [triton.knobs.nvidia.cuobjdump.path, "-sass", "-res-usage", cubin]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    chunks = (values["widths"] / values["UNITS"]).ceil().mean().item()
    return dict(
        mma=sorted(set(re.findall(r"\bHG?MMA", dump))),
        registers=int(re.findall(r"REG:(\d+)", dump)[0]),
        spilt=sum(map(int, re.findall(r"(?:STACK|LOCAL):(\d+)", dump))),
        shared_kb=built.metadata.shared / 1024,
        barriers=len(re.findall(r"^\s*(?:gpu|ttg)\.barrier", built.asm["ttgir"], re.MULTILINE)),
        step_kb=bytes_a_step(built.asm["ttgir"], chunks) / 1024 * 128 / values["TEXTS"],  # for 128 texts
    )


SHARED_KB = {80: 163, 89: 99, 90: 227}  # the most that a program may have
BUILDS = [
    (80, "fast", 128, 164, "float16"),
    (89, "fast", 1024, 164, "bfloat16"),
    (90, "fast", 128, 164, "float32"),
    (90, "thesis", 285, 100, "float16"),
]


@needs_triton
def test_kernel_compiles_for_three_chips():
    program = f"import json, {__name__} as t; print(json.dumps([t.compiled(*build) for build in t.BUILDS]))"
    found = json.loads(python("-c", program, stdout=subprocess.PIPE).communicate()[0])
    for (chip, preset, *_), one in zip(BUILDS, found, strict=True):
        assert one["mma"] == ["HGMMA" if chip == 90 else "HMMA"], one
        assert one["barriers"] == 1 and one["spilt"] == 0 and one["shared_kb"] <= SHARED_KB[chip], one
        if preset == "thesis":
            assert 300 < one["step_kb"] < 640, one  # the weights alone are 300


@pytest.mark.parametrize("lack, changes", [
    (None, {}),
    ("macOS", {"platform.system": lambda: "Darwin"}),
    ("CUDA build of torch", {"torch.version.cuda": None}),
    ("driver for CUDA 13.0", {"torch.cuda.is_available": lambda: False}),
    ("8.0, and this GPU has 7.5", {"torch.cuda.get_device_capability": lambda *_: (7, 5)}),
    ("Windows", {"platform.system": lambda: "Windows", "dal.tl": ...}),
    ("`import triton` fails", {"dal.tl": ...}),
    ("C compiler", {"shutil.which": lambda name: None}),
    ("Python.h", {"sysconfig.get_path": lambda *_: "elsewhere"}),
])  # fmt: skip
def test_what_the_kernel_lacks_is_named(lack, changes):
    Path("Python.h").touch()
    whole = {"platform.system": lambda: "Linux", "shutil.which": str, "sysconfig.get_path": lambda *_: "."}
    with standin.cuda(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("dal.tl", "imported", raising=False)
        for target, value in (whole | changes).items():
            patch.delattr(target) if value is ... else patch.setattr(target, value)
        missing = devices.missing_for_cuda() or dal.missing_for_kernel()
    assert lack in missing if lack else missing is None


# ---- The CUDA paths: on a GPU if there is one, else on the stand-in

standin_only = pytest.mark.skipif(CUDA, reason="there is a real GPU")
METHODS = [
    dict(),
    dict(preset="thesis", loop="continuous", hidden=3),
    dict(preset="thesis", loop="ceal", backend="reference", drop_output=0.5),
    dict(posterior="bbb", acq="batchbald"),
    dict(posterior="ensemble", members=2, loop="head", acq="bald"),
    dict(posterior="softmax", acq="entropy", backend="reference"),
    dict(acq="badge coreset", rounds=1),
]


@pytest.fixture
def gpu(monkeypatch):
    """The calls that have waited for the device; only the stand-in lists them."""
    if not CUDA:
        monkeypatch.setattr(dal, "missing_for_kernel", lambda: None)
    with contextlib.nullcontext([]) if CUDA else standin.cuda() as waits:
        yield waits


@pytest.fixture
def launches(monkeypatch):
    """In place of the kernel, a list of what it was launched with."""
    found = []

    class Kernel:
        def __getitem__(self, grid):
            return lambda **arguments: found.append(arguments | {"grid": grid})

    monkeypatch.setattr(dal, "jitted_kernel", Kernel)
    return found


@pytest.mark.parametrize("changes", METHODS, ids=str)
def test_cuda_runs_repeat_and_resume(gpu, changes):
    changes = dict(device="cuda", backend="triton" if CUDA else "torch", steps=3) | changes
    run(**changes | dict(rounds=changes.get("rounds", 2) - 1))
    assert run(**changes) == run(**changes, out="unbroken")


@needs_triton
def test_cuda_run_on_the_kernel(gpu, capsys):
    (rows,) = run(device="cuda", backend="triton", precision="float16", passes=2, rounds=1, init=20).values()
    assert len(rows) == 2
    assert "device cuda, back end triton in float16" in capsys.readouterr().out


@standin_only
@pytest.mark.parametrize("preset", ["fast", "thesis"])
def test_standin_trial_launches_the_kernel_of_the_run_on_a_rounds_work(gpu, launches, monkeypatch, preset):
    monkeypatch.setattr(dal, "difference", lambda *_: 0.0)
    run(
        device="cuda", backend="triton", preset=preset, init=20, rounds=1, steps=1, pool_sample=300, passes=20
    )
    kinds = [(one["table"].dtype, one["table_width"], one["texts"], one["grid"]) for one in launches]
    assert len(kinds) == 3 and len(set(kinds)) == 1  # the trial's warm-up and its timing, then the round


def test_cuda_model_predicts_the_same_on_a_cpu(gpu):
    examples = dal.demo_examples()[:80]
    texts = [text for text, _ in examples]
    given = TINY | dict(device="cuda", backend="torch", vectors="none", rounds=1)
    *_, classifier = dal.learn(texts, lambda rows: {row: examples[row][1] for row in rows}, **given)
    classifier.save("model")
    want = classifier.predict([*texts, "", "unheard"])
    for device in ("cuda", "cpu"):
        loaded = dal.Classifier.load("model", device)
        assert loaded.predict([*texts, "", "unheard"]).numpy() == pytest.approx(want.numpy(), abs=1e-4)
        assert loaded.sample(texts).numpy().shape == (4, 80, 3)


def training_waits(waits, module=dal, **changes):
    s = module.settle_device(configure(**TINY | dict(device="cuda", batch=3) | changes))
    model = module.new_model(torch.randn(30, 7).to("cuda"), s, 2)
    texts, labels = texts_of([250, 130, 7, 1, 0]), torch.tensor([0, 1, 0, 1, 1])
    waits.clear()
    model.fit(texts, labels)
    return list(waits)


@standin_only
@pytest.mark.parametrize("changes", [dict(), dict(preset="thesis", hidden=3), dict(posterior="bbb")], ids=str)
def test_standin_counts_no_wait_in_a_training_step(gpu, changes):
    short, long = (training_waits(gpu, steps=steps, **changes) for steps in (1, 6))
    assert short == long and len(long) == 1, long  # to ask, at the end, whether it diverged


@needs_cuda
@pytest.mark.parametrize("preset", ["fast", "thesis"])
def test_cuda_waits_no_more_in_a_longer_training(preset, recwarn):
    def waits(steps):
        recwarn.clear()
        training_waits([], preset=preset, steps=steps)
        return [warning for warning in recwarn if "synchroniz" in str(warning.message)]

    warnings.simplefilter("always")
    torch.cuda.set_sync_debug_mode("warn")
    try:
        waits(1)
        assert len(waits(6)) == len(waits(1)) > 0
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_triton
@standin_only
def test_standin_sees_the_thesis_workload_as_one_launch_and_one_wait(gpu, launches):
    s = dal.settle_device(configure(dataset="imdb", preset="thesis", backend="triton"))
    model = dal.new_model(torch.zeros(100_000, 100, device="cuda"), s, 2)
    gpu.clear()
    assert model.passes(texts_of([600] * 2000), 100).shape == (100, 2000, 2)
    (launch,) = launches
    assert launch["grid"] == (1600,)
    assert len(gpu) == 1


@standin_only
def test_standin_refuses_and_counts_as_torch_does():
    with standin.cuda() as waits:
        host = torch.arange(4)
        there = host.pin_memory().to("cuda", non_blocking=True)
        assert (there[1:] * torch.tensor(2)).device == torch.device("cuda:0")
        assert not waits
        for wrong in (there.numpy, there.pin_memory, lambda: there + host, lambda: host[there]):
            with pytest.raises((RuntimeError, TypeError)):
                wrong()
        slow = [
            there.cpu, there.tolist, there.unique, there.nonzero, there[0].item, host.cuda,
            host.pin_memory().cuda, lambda: host.to("cuda", non_blocking=True), lambda: bool(there[0]),
            lambda: there[there > 1], lambda: there[host], lambda: there[[0, 1]], lambda: there.copy_(host),
            lambda: torch.tensor([1], device="cuda"),
        ]  # fmt: skip
        for count, call in enumerate(slow, 1):
            call()
            assert len(waits) == count
    assert not torch.cuda.is_available()


def transfers(tree):
    """Each call that moves a tensor between host and device: its function, its node, and what it moves."""
    for function in ast.walk(tree):
        for call in ast.walk(function) if isinstance(function, ast.FunctionDef) else ():
            if isinstance(call, ast.Call) and ast.unparse(call.func) in ("send", "sent"):
                yield function.name, call, call.args[0]
            elif isinstance(call, ast.Call) and re.search(
                r"\.cpu\(\)$|\.to\([\w.]*device\)$", ast.unparse(call)
            ):
                yield function.name, call, call.func.value


def without(monkeypatch, tree, call, moved):
    """dal, with one transfer removed."""

    class Remove(ast.NodeTransformer):
        def visit_Call(self, node):
            return moved if node is call else self.generic_visit(node)

    module = types.ModuleType("mutant")
    module.__file__ = dal.__file__
    monkeypatch.setitem(sys.modules, "mutant", module)
    exec(compile(Remove().visit(tree), dal.__file__, "exec"), vars(module))
    return module


@standin_only
@pytest.mark.parametrize("function", ["new_network", "head", "reduce", "chunked_logits"])
def test_standin_notices_a_transfer_that_is_removed(gpu, monkeypatch, function):
    tree = ast.parse((ROOT / "dal.py").read_text("utf-8"))
    call, moved = next((call, moved) for name, call, moved in transfers(tree) if name == function)
    mutant = without(monkeypatch, tree, call, moved)
    if function == "chunked_logits":  # torch takes an index from the host, but waits for it
        assert len(training_waits(gpu, mutant, steps=6)) > len(training_waits(gpu, mutant, steps=1))
    else:
        with pytest.raises(RuntimeError, match="same device"):
            mutant.plain_command(flags(device="cuda", backend="torch", rounds=0))


@needs_cuda
@pytest.mark.parametrize("backend", ["torch", "triton"])
@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("preset, units", [("thesis", 285), ("fast", 128), ("fast", 1024)])
def test_cuda_back_ends_equal_reference(preset, units, precision, backend):
    s = tiny(preset=preset, units=units, device="cuda", backend=backend, precision=precision)
    assert kernel_gap(s, [600, *[200] * 300, 110, 49, 48, 7, 1, 0], 4, 100) < dal.TOLERANCE[precision]


@needs_cuda
@pytest.mark.parametrize("readout", ["last", "pooled"])
@pytest.mark.parametrize("blocks", ["", "UNITS=32,HELD=64,DEPTH=32"])
def test_cuda_kernel_has_no_race_in_many_repeats(readout, blocks):
    s = tiny(preset="thesis", units=285, readout=readout, device="cuda", precision="float16", blocks=blocks)
    given = model_of(s, 100).noisy(64), texts_of(list(range(600, 0, -1))), dal.Engine.of(s)
    first, kept = dal.fused(*given), (given[0].output_TH > 0)[:, None, None].cuda()
    assert ((first - dal.BACKENDS["reference"](*given)) * kept).abs().max() < dal.TOLERANCE["float16"]
    assert all(torch.equal(dal.fused(*given), first) for _ in range(200))


@pytest.mark.parametrize("backend", ["torch", pytest.param("triton", marks=needs_triton)])
def test_cuda_monte_carlo_takes_the_back_end_that_passed_its_trial(gpu, monkeypatch, backend):
    embedding, lstm = torch.nn.Embedding(9, 5), torch.nn.LSTM(5, 6, bidirectional=True)
    given = torch.randint(9, (3, 4)), [4, 2, 0]
    rates = dict(passes=2, drop_word=0, drop_vector=0, drop_state=0)
    want = dal.monte_carlo(embedding, lstm, *given, **rates)
    for module in (embedding, lstm):
        for name, weight in list(module.named_parameters()):
            setattr(module, name, torch.nn.Parameter(weight.detach().to("cuda")))
    trials, real = [], dal.settle_backend
    monkeypatch.setattr(dal, "CHECKED", {})
    monkeypatch.setattr(
        dal, "settle_backend", lambda task, s: trials.append(s) or real(task, replace(s, backend=backend))
    )
    for _ in range(2):
        got = dal.monte_carlo(embedding, lstm, *given, **rates)
        assert got.is_cuda and torch.allclose(got.cpu(), want, atol=1e-5)
    assert len(trials) == 1 and list(dal.CHECKED.values()) == [backend]
