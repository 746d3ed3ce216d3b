"""What CUDA, Windows and macOS are documented to do, each played by a stand-in. None is the real thing."""

import errno
import subprocess
from pathlib import Path

import pytest
import torch

import dal
import standin
from dal_text import disk
from helpers import CUDA, flags, model_of, python, refusal, run, spy, stored, texts_of, tiny

pytestmark = pytest.mark.slow

# ---- CUDA


@pytest.fixture
def gpu(monkeypatch):
    """The stand-in's `torch.cuda`, whose answers a test may set."""
    if CUDA:
        pytest.skip("there is a real GPU")
    monkeypatch.setattr(dal, "missing_for_kernel", lambda: None)
    with standin.cuda():
        yield torch.cuda


def test_the_tests_do_not_share_a_gpu_among_processes(monkeypatch, pytestconfig):
    monkeypatch.setattr("helpers.CUDA", True)
    assert pytestconfig.hook.pytest_xdist_auto_num_workers(config=pytestconfig) == 0


def test_a_gpu_that_torch_has_no_code_for_is_left_for_the_cpu(gpu, capsys):
    gpu.get_device_capability = lambda *_: (7, 0)
    assert len(run(device="auto", seed="0 1", rounds=0)) == 2
    out, err = capsys.readouterr()
    assert "device cpu" in out
    assert (
        err.count("Using the CPU, as the GPU needs a build of torch with code for compute capability 7.0")
        == 1
    )
    assert "whl/cu126" in refusal(capsys, flags(device="cuda"))


@pytest.mark.parametrize("build, mend", [(None, "a CUDA build of torch: pip"), ("13.0", "update it, or pip")])
@pytest.mark.parametrize("has_gpu", [True, False])
def test_beside_an_unusable_gpu_one_line_says_what_mends_it(monkeypatch, capsys, build, mend, has_gpu):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("torch.version.cuda", build)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("shutil.which", lambda name: has_gpu and name == "nvidia-smi")
    assert [tiny(device=device).device for device in ("auto", "auto", "cpu")] == ["cpu"] * 3
    assert [mend in line for line in capsys.readouterr().err.splitlines()] == [True] * has_gpu


@pytest.mark.parametrize(
    "capability, built_for", [((7, 5), "sm_75 sm_120"), ((7, 0), "sm_50"), ((9, 0), "gfx942")]
)
def test_a_gpu_that_torch_has_code_for_is_taken(gpu, capability, built_for):
    gpu.get_device_capability = lambda *_: capability
    gpu.get_arch_list = built_for.split
    assert tiny(device="auto").device == "cuda"


@pytest.mark.parametrize("sticks", [False, True])
def test_a_trial_launch_that_breaks_the_gpu_names_the_other_back_end(gpu, monkeypatch, capsys, sticks):
    def fail(*arguments):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    def launch(*arguments):
        if sticks:
            patch.setattr(standin.Device, "move", fail)
        fail()

    monkeypatch.setitem(dal.BACKENDS, "triton", launch)
    with monkeypatch.context() as patch:
        status = dal.main(flags(device="cuda", rounds=0))
    (line,) = capsys.readouterr().err.splitlines()
    assert "illegal memory access" in line
    assert (status, line.endswith("use --backend torch")) == ((2, True) if sticks else (0, False))
    assert len(run(device="cuda", backend="torch", rounds=0)) == 1


def test_chunks_follow_the_free_memory_and_change_no_draw(gpu, monkeypatch):
    model, texts = model_of(tiny(device="cuda", backend="torch")), texts_of([20] * 200)
    chunks, results = spy(monkeypatch, "head"), []
    for free in (2**36, 2**19):
        gpu.mem_get_info = lambda device, free=free: (free, 2**36)
        dal.free_at_first.cache_clear()
        with dal.stream(0):
            results.append(model.passes(texts, 4))
    whole, *parts = (read_TNRH.shape[1] for _, read_TNRH in chunks)
    assert whole == sum(parts) == 200
    assert max(parts) < 60
    assert torch.allclose(*results, atol=1e-6)


def test_a_full_gpu_is_one_line_and_the_run_resumes(gpu, monkeypatch, capsys):
    def full(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.\nSee the documentation")

    changes = dict(device="cuda", backend="torch", init=20, rounds=1, steps=2)
    with monkeypatch.context() as patch:
        patch.setattr(dal.Engine, "pass_logits", full)
        assert "the GPU is out of memory" in refusal(capsys, flags(**changes))
    assert [len(rows) for rows in run(**changes).values()] == [2]


@pytest.mark.parametrize("native", [False, True])
def test_bfloat16_on_a_processor_without_it_gets_one_warning(gpu, monkeypatch, capsys, native):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    gpu.get_device_capability = lambda *_: (8, 0) if native else (7, 5)
    for device in ("cpu", "cuda"):
        dal.note_once.cache_clear()
        tiny(device=device, precision="auto")
        assert capsys.readouterr().err == ""
        assert [tiny(device=device, precision="bfloat16").precision for _ in range(2)] == ["bfloat16"] * 2
        assert capsys.readouterr().err.count("many times slower") == (not native)


# ---- Windows


def test_no_thread_of_a_worker_waits_on_standard_input_and_it_still_ends_with_its_parent():
    """On Windows, scipy's import hangs while another thread reads descriptor 0."""
    program = """import os, time
from dal_runs.workers import exit_with_parent
read, waits = os.read, []
os.read = lambda descriptor, size: waits.append(descriptor) or read(descriptor, size)
exit_with_parent()
while not waits:
    time.sleep(0.01)
print(waits[0] != 0, read(0, 1) == b"", flush=True)
time.sleep(60)
os._exit(1)"""
    with python("-c", program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        assert worker.stdout.readline() == "True True\n"
        worker.stdin.close()
        assert worker.wait() == 0


def held_open(monkeypatch, method, name, times):
    """Path's method is refused for the file of this name, `times` in a row before each success."""
    real, refused = getattr(Path, method), []

    def refusing(path, *arguments):
        if path.name.removesuffix(".part") == name:
            refused.append(path)
            if len(refused) % (times + 1):
                raise PermissionError(errno.EACCES, "Access is denied")
        return real(path, *arguments)

    monkeypatch.setattr(Path, method, refusing)
    monkeypatch.setattr(disk.time, "sleep", lambda seconds: None)
    return refused


@pytest.mark.parametrize("method", ["replace", "read_bytes"])
def test_a_run_goes_on_while_another_process_has_its_rows_open_for_a_moment(monkeypatch, method):
    unhindered = run(out="unhindered", rounds=1)
    refused = held_open(monkeypatch, method, "rounds.jsonl", times=3)
    assert run(rounds=1) == unhindered
    assert len(refused) >= 8


def test_a_file_that_stays_open_is_to_be_closed_and_loses_nothing(monkeypatch, capsys):
    before = run(rounds=0)
    held_open(monkeypatch, "replace", "rounds.jsonl", times=999)
    line = refusal(capsys, flags())
    assert "rounds.jsonl (Access is denied): close it" in line
    assert "make room" not in line
    assert stored("runs") == before
    assert not list(Path("runs").rglob("*.part"))
