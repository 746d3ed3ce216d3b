"""bench.py, on texts of a few words."""

import functools
import importlib.util
import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import bench
import dal
import plot
from helpers import (
    CUDA,
    ROOT,
    demo,
    edited_copy,
    needs_triton,
    python,
    refusal,
    spy,
)
from test_gpu import gpu, launches, standin_only  # noqa: F401

pytestmark = pytest.mark.slow

SMALL_BENCH = "--device cpu --dtype float32 --texts 3 --passes 4 --units 8 --labels 2 --epochs 1 --repeats 2"
SCORING_CASES = ["dense", "stacked", "reference", "whole", "torch", "torch-raced", "c", "c-raced"]


@pytest.fixture(autouse=True)
def without_optional_peers(request, monkeypatch):
    for name in () if "installed" in request.node.name else ("onnx", "baal.bayesian.dropout"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.fixture
def small_bench(monkeypatch, capsys):
    """Runs bench.py on texts of a few words, and gives its JSON and its tables."""
    synthetic = bench.synthetic
    monkeypatch.setattr(
        bench, "synthetic", lambda s, size, length, width: synthetic(s, size, length or 3, width)
    )
    monkeypatch.setattr(bench, "VOCABULARY", 50)
    monkeypatch.setattr(bench, "SQUARE", dict(cpu=8, gpu=8))

    def start(words):
        assert bench.main([*SMALL_BENCH.split(), "--json", *words.split()]) == 0
        out, err = capsys.readouterr()
        return json.loads(out), err

    return start


def by_key(result):
    return {row["key"]: row for row in result["cases"]}


def test_bench_runs_beside_dal_py_alone():
    edited_copy("dal.py")
    shutil.copy(ROOT / "bench.py", ".")
    absent = "dal_runs dal_text dal_label filelock scipy sklearn matplotlib onnx baal".split()
    words = [*SMALL_BENCH.split(), "--cases", "torch", "train-fast"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import bench; "
    program += f"sys.exit(bench.main({words}))"
    process = python("-c", program, env={"PYTHONPATH": ""}, stdout=subprocess.PIPE, text=True)
    printed = process.communicate()[0]
    assert process.returncode == 0
    assert "ONNX Runtime, int8  not timed: onnx is not installed" in printed
    assert re.search(r"times as fast as the fastest peer \(nn.LSTM.*% of the matmul rate", printed)


@pytest.mark.parametrize("preset", ["thesis", "fast"])
@pytest.mark.parametrize(
    "package, key", [("onnxruntime", "onnx"), ("onnxruntime", "onnx-int8"), ("baal", "baal")]
)
def test_an_installed_peer_is_timed(small_bench, package, key, preset):
    if not importlib.util.find_spec(package):  # one that is installed but does not import must fail
        pytest.skip(f"no {package}")
    (result,) = small_bench(f"--preset {preset} --cases torch {key} --budget 1e-9")[0]["results"]
    assert list(by_key(result)) == ["dense", key, "torch"]


def test_bench_sets_the_width_and_the_drop_rates(small_bench):
    (result,) = small_bench("--cases torch --width 40 --drop-vector 0.25 --drop-state 0.75")[0]["results"]
    ours = by_key(result)["torch"]
    assert ours["flops_per_second"] == pytest.approx(8 * 2 * (30 + 2) * ours["words_per_second"])


def test_bench_times_the_teacher_too_under_fast(small_bench, monkeypatch):
    calls = spy(monkeypatch, "passes", dal.Mix)
    (result,) = small_bench("--preset fast --cases torch")[0]["results"]
    assert result["preset"] == "fast" and calls[-1][2] == 4


def test_bench_reports_every_case_and_sweep(small_bench):
    report, tables = small_bench("--sweep texts=1,length=5")
    whole, thesis, fast, point = report["results"]
    assert list(by_key(whole)) == SCORING_CASES
    assert (list(by_key(thesis)), thesis["units"], thesis["steps"]) == (["plain", "train-thesis"], 285, 1)
    assert (list(by_key(fast)), fast["units"], fast["steps"]) == (
        ["plain", "train-fast", "train-windows"],
        64,
        2,
    )
    assert (point["point"], point["words"]) == (dict(texts=1, length=5), 5)
    dense, ours, raced = (by_key(whole)[key] for key in ("dense", "torch", "torch-raced"))
    best = max(dense, by_key(whole)["stacked"], key=lambda row: row["words_per_second"])
    assert [row for row in whole["cases"] if row["baseline"]] == [best]
    assert ours["ratio"] == pytest.approx(math.sqrt(math.prod(best["seconds"]) / math.prod(ours["seconds"])))
    assert dense["words_per_second"] == pytest.approx(4 * 9 / dense["median"])
    assert dense["flops_per_second"] == pytest.approx(8 * 8 * 108 * dense["words_per_second"])
    assert "bald_kept" not in raced and "BALD" not in tables  # the model is untrained
    assert ours["difference_from_reference"] < 1e-5
    assert report["versions"]["dal"] == dal.__version__
    assert re.match(r"\d{4}-\d\d-\d\dT", report["date"])
    assert whole["noisy"]
    assert "Too noisy" in tables  # two repeats cannot tell
    assert re.match(r"dal, c: [\d.]+ \? times as fast", tables.splitlines()[-1])
    assert {"hardware", "processor", "precision", "matmul_flops_per_second", "failed"} <= report.keys()
    Path("bench.json").write_text(json.dumps(report))
    assert plot.main(["bench.json"]) == 0
    assert Path("figures/bench.png").exists()
    assert {"title", "blocks", "texts", "passes"} <= whole.keys()
    assert {"note", "warm_up_seconds", "text_passes_per_second", "peak_bytes"} <= ours.keys()


def test_bench_scores_and_trains_on_a_corpus(small_bench, monkeypatch):
    study = demo()
    monkeypatch.setattr(dal, "named_study", lambda s: study)
    report, _ = small_bench("--dataset subj --start-epochs 1 --cases torch-raced train-thesis")
    scoring, training = report["results"]
    assert by_key(scoring)["torch-raced"]["bald_kept"] == pytest.approx(1)
    lengths = study.task.texts[study.task.pool[10:13]].lengths_N  # after the start set
    assert (scoring["words"], training["words"]) == (lengths.sum(), lengths[:2].sum())


def test_bench_gives_the_baseline_all_the_work_however_small_the_budget(small_bench):
    (result,) = small_bench("--cases dense reference torch --budget 1e-9")[0]["results"]
    assert {key: row["passes"] for key, row in by_key(result).items()} == dict(dense=4, reference=2, torch=4)


@pytest.mark.parametrize("seconds, ratio, interval, noisy", [
    ([1, 2, 4], 4, [0.71492, 22.3801], True), ([2, 2, 2], 4, [4, 4], False), ([2], 4, None, True),
])  # fmt: skip
def test_bench_ratio_has_students_interval(seconds, ratio, interval, noisy):
    found = bench.comparison(dict(seconds=seconds, passes=2), dict(seconds=[16] * len(seconds), passes=4))
    assert (found["ratio"], found["noisy"]) == (pytest.approx(ratio), noisy)
    assert found["interval"] == (interval and pytest.approx(interval, rel=1e-4))


def test_bench_survives_a_bucket_or_a_case_that_fails(small_bench, monkeypatch):
    real = torch.nn.LSTM.forward

    def forward(lstm, x):
        if x.shape[1] > 8 or lstm.hidden_size > 64:
            raise torch.OutOfMemoryError("too large")
        return real(lstm, x)

    monkeypatch.setattr(torch.nn.LSTM, "forward", forward)
    report, tables = small_bench("--texts 40 --cases dense c triton --sweep units=65 UNITS=32")
    whole, wide = report["results"]
    assert by_key(whole)["dense"]["note"].count("bucket 8,")
    assert list(whole["unavailable"]) == ["dal, triton"]
    assert by_key(wide)["c"]["ratio"] is None
    assert "not timed: OutOfMemoryError: too large" in tables
    assert "the kernel needs" in report["failed"]["UNITS=32"]


def test_bench_times_nothing_that_is_wrong(small_bench, monkeypatch, capsys):
    for words, why in [
        ("--sweep size=3", "NAME=NUMBER"),
        ("--sweep units=2000", "--units"),
        ("--repeats 0", "pos"),
    ]:
        assert why in refusal(capsys, words.split(), bench.main)
    monkeypatch.setitem(dal.BACKENDS, "torch", lambda *args: dal.vendor(*args) * 1.1)
    assert "differs from reference" in refusal(capsys, [*SMALL_BENCH.split(), "--cases", "torch"], bench.main)


def test_bench_says_that_it_timed_torch_where_the_kernel_is_missing(small_bench, monkeypatch):
    monkeypatch.setattr(dal, "c_fault", lambda precision: "needs a C compiler")
    report, tables = small_bench("--cases torch c train-thesis --sweep texts=1")
    assert "dal, c  not timed: the C kernel needs a C compiler" in tables
    assert by_key(report["results"][1])["train-thesis"]["note"] == "on torch"
    assert list(by_key(report["results"][2]))[-1] == "torch" and tables.splitlines()[-1].startswith(
        "dal, torch"
    )


@standin_only
@pytest.mark.parametrize("loads", [True, False])
def test_standin_times_an_installed_onnx_runtime_only_on_the_gpu(gpu, small_bench, monkeypatch, loads):
    onnxruntime, sessions = pytest.importorskip("onnxruntime"), []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers, provider_options, enable_fallback):
            refuses_cpu = options.get_session_config_entry("session.disable_cpu_ep_fallback")
            floats = sys.modules["onnx"].load(path).graph.initializer[0].data_type
            sessions.append((refuses_cpu, enable_fallback, provider_options[0]["device_id"], floats))
            super().__init__(path, providers=["CPUExecutionProvider"])

        def get_providers(self):
            return ["CUDAExecutionProvider"] * loads + ["CPUExecutionProvider"]

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(bench, "MULTIPLES", [1])
    report, tables = small_bench("--device cuda --cases torch onnx")
    assert ("onnx" in by_key(report["results"][0])) == loads, tables
    assert ("CUDAExecutionProvider did not load" in tables) != loads
    assert set(sessions) == {("1", 0, 0, 1), ("1", 0, 0, 10)}  # ONNX's numbers for float32 and float16


@standin_only
def test_standin_notes_the_free_memory_before_a_peer_takes_any(gpu, small_bench, monkeypatch):
    real, asked = bench.dense, []
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: asked.append("memory") or (2**36, 2**36))
    peer = bench.peer("watched", lambda *given, **options: asked.append("peer") or real(*given, **options))
    monkeypatch.setitem(bench.SCORING, "dense", peer)
    small_bench("--device cuda --cases dense torch")
    assert asked[:2] == ["memory", "peer"] and asked.count("memory") == 1


def test_bench_writes_a_trace(small_bench):
    assert bench.main([*SMALL_BENCH.split(), "--profile", "torch"]) == 0
    assert "aten::lstm" in {
        event.get("name") for event in json.loads(Path("torch.trace.json").read_text())["traceEvents"]
    }


def test_bench_names_the_blocks_that_are_surely_best():
    def result(point, ratio, low):
        return dict(point=point, cases=[dict(ratio=ratio, interval=[low, 9])])

    unsure, other = result(dict(UNITS=32), 3, 0.9), result(dict(texts=1, HELD=64), 4, 3)
    sure = [result(dict(TEXTS=64), 1.2, 1.1), result(dict(maxnreg=128), 1.5, 1.05)]
    assert bench.best_blocks([unsure, other], "") is None
    assert bench.best_blocks([unsure, other, *sure], "DEPTH=32") == "DEPTH=32,maxnreg=128"


@standin_only
def test_standin_runs_the_benchmark_with_triton_broken(gpu, small_bench, monkeypatch):
    monkeypatch.delattr(dal, "triton", raising=False)
    monkeypatch.setattr(bench, "BUCKETS", dict(gpu=[8]))
    dal.jitted_kernel.cache_clear()
    report, _ = small_bench("--device cuda --dtype auto --sweep texts=1")
    assert list(report["results"][0]["unavailable"])[-2:] == ["dal, triton", "dal, triton, raced"]
    assert [result["unavailable"] for result in report["results"][1:]] == [{}] * 3
    assert list(by_key(report["results"][-1]))[-1] == "torch"


@needs_triton
@standin_only
def test_standin_sweep_leaves_out_blocks_that_the_chip_cannot_hold(gpu, small_bench, monkeypatch):
    from triton.runtime.errors import OutOfResources

    class Kernel(dict):
        def __missing__(self, grid):
            return self.launch

        def launch(self, **arguments):
            if arguments["TEXTS"] > 128:
                raise OutOfResources(131072, 101376, "shared memory")

    monkeypatch.setattr(dal, "jitted_kernel", Kernel)
    monkeypatch.setattr(bench, "difference", lambda work: 0.0)
    report, tables = small_bench("--device cuda --cases dense triton --sweep TEXTS=256 TEXTS=64")
    assert [result["point"] for result in report["results"]] == [{}, dict(TEXTS=64)]
    assert "TEXTS=256 is left out" in tables and not report["failed"]


@needs_triton
@standin_only
def test_standin_compiles_nothing_in_a_timed_repeat(gpu, launches, small_bench, monkeypatch):
    real, warm = bench.warm_up, set()

    def variants():
        return {str([launch[name] for name in ("D", "H", *dal.BLOCKS)]) for launch in launches}

    def warmed(*arguments):
        assert variants() == warm
        result = real(*arguments)
        warm.update(variants())
        return result

    monkeypatch.setattr(bench, "warm_up", warmed)
    monkeypatch.setattr(bench, "difference", lambda work: 0.0)
    words = "--device cuda --units 64 --passes 2 --repeats 8 --cases dense triton --sweep units=96 TEXTS=64"
    report, tables = small_bench(words)
    assert variants() == warm
    assert {launch["TEXTS"] for launch in launches} == {64, 128}
    assert list(by_key(report["results"][-1])) == ["usual", "triton"]
    assert "block" in tables.splitlines()[-1]


@functools.cache
def speed_work():
    args = bench.parser().parse_args([])
    return bench.workload(
        bench.settings(args, "thesis", passes=100 if CUDA else 16), args, 2000 if CUDA else 64
    )


@pytest.mark.parametrize(
    "key",
    [key for key in bench.SCORING if key.split("-")[0] not in ("onnx", "baal", "c" if CUDA else "triton")],
)
def test_speed(benchmark, key):
    case = bench.SCORING[key].build(speed_work())
    result = benchmark.pedantic(case.run, [speed_work().amount], rounds=3, warmup_rounds=1)
    assert len(result)
    assert all(part.isfinite().all() for part in result)
