"""The C kernel: its results in each form, what may reach it, and how it is built and cached."""

import inspect
import math
import os
import platform
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import dal
from helpers import IN_CI, flags, model_of, python, quick, refusal, run, texts_of, tiny

pytestmark = pytest.mark.slow

BUILT = dal.c_target, dal.c_library, dal.c_fault
X86 = platform.machine() == "x86_64"


@pytest.fixture
def unbuilt(monkeypatch, tmp_path):
    """As in a new process with an empty cache."""
    for function in BUILT:
        fresh = dal.cache(inspect.unwrap(function))
        monkeypatch.setattr(dal, function.__name__, fresh)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CC", "cc -O0")  # which builds sooner
    return tmp_path / "cache/dal/kernels"


def nets_of(units=20, width=7, count=2, dtype=torch.float32, **rates):
    network = dal.new_network(torch.randn(30, width).to(dtype), units, 0, 2)
    network.lstm.bias.add_(0.1 * torch.randn(1, 4, units))
    return dal.draw(network, count, dal.Thesis(units=units, **rates))


def check(units, width, lengths, pooled, dtype=torch.float32, **rates):
    """Each precision that the processor has is within its tolerance, and so is the gradient."""
    with dal.stream(units, width, lengths):
        nets, texts = nets_of(units, width, 1, dtype, **rates), texts_of(sorted(lengths, reverse=True))
    for precision in dal.c_precisions():
        assert dal.difference(nets, texts, dal.Engine("c", precision, pooled)) < dal.TOLERANCE[precision]
    nets.network.table_VD.requires_grad_(dtype == torch.float32)
    for weight in nets.network.lstm.tensors():
        weight.requires_grad_()
    assert dal.difference(nets, texts, dal.Engine("c", "float32", pooled)) < dal.TOLERANCE["float32"]


def check_some_shapes():
    check(1, 1, [0], True)
    check(33, 17, [40, *range(55)], True, torch.float16, drop_word=0.1)
    check(16, 32, [9] * 48, False, drop_state=0, drop_vector=0)
    check(70, 100, [18], False, drop_output=0.5)
    check(5, 3, [3, 0], False, drop_state=0.999, drop_vector=0.999)


# ---- Results

RATES = st.sampled_from([0, 0.25, 0.5])


@quick
@given(
    st.integers(1, 70) | st.integers(1, 1024),
    st.integers(1, 40) | st.integers(1, 1324),
    st.lists(st.integers(0, 20), min_size=1, max_size=3)
    | st.lists(st.integers(0, 3), min_size=45, max_size=60),
    st.booleans(),
    st.sampled_from([torch.float32, torch.float16]),
    st.fixed_dictionaries(
        dict(drop_word=RATES, drop_vector=RATES, drop_state=RATES, drop_output=st.none() | RATES)
    ),
)
@example(1024, 1324, [2, 0], True, torch.float16, dict(drop_state=0, drop_vector=0))
@example(285, 100, [600], False, torch.float32, {})
def test_any_shape_equals_reference(units, width, lengths, pooled, dtype, rates):
    check(units, width, lengths, pooled, dtype, **rates)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_text_alone_gets_the_same_bits_as_among_others(pooled):
    nets, texts = nets_of(70, 30), texts_of(list(range(55, 0, -1)))
    for precision in dal.c_precisions():
        engine = dal.Engine("c", precision, pooled)
        alone = [dal.compiled(nets, texts[[row]], engine) for row in range(len(texts))]
        assert torch.equal(torch.cat(alone, 1), dal.compiled(nets, texts, engine))


def test_the_longest_text_and_a_full_table_of_products(monkeypatch):
    monkeypatch.setattr(dal, "PRODUCTS_BYTES", 0)
    nets, texts = nets_of(), texts_of([10_000, 50])
    with torch.no_grad():
        assert dal.difference(nets, texts, dal.Engine("c", "float32", False)) < dal.TOLERANCE["float32"]


@pytest.mark.skipif(not X86, reason="the other forms are x86's")
@pytest.mark.parametrize("without, precisions", [("avx512f", ["int16", "float32"]), ("avx", ["float32"])])
def test_the_forms_for_other_processors(unbuilt, monkeypatch, without, precisions):
    monkeypatch.setenv("CC", f"cc -O1 -mno-{without}")
    assert set(dal.c_precisions()) <= set(precisions)
    check_some_shapes()
    assert "lacks the instructions for int8" in dal.c_fault("int8")


@pytest.mark.parametrize("size", [1e-38, 1.0, 1e30])
@pytest.mark.parametrize("sign", [1, -1])
def test_no_sum_overflows_when_all_weights_and_inputs_are_at_their_largest(size, sign):
    """Each state reaches its limit. A sum that wrapped around would turn a gate the other way."""
    nets = nets_of(1024, 1024, 1, drop_word=0, drop_vector=0, drop_state=0)
    nets.network.table_VD.fill_(1)
    nets.network.lstm.bias.fill_(20)[:, 2] = 0  # the other gates are open
    nets.network.lstm.weight.zero_()[:, 2] = size
    nets.network.lstm.weight[:, 2, :, :1024] *= sign
    for precision in dal.c_precisions():
        assert dal.difference(nets, texts_of([7]), dal.Engine("c", precision, True)) < 2e-3


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("where", ["table", "from_x", "from_h", "bias"])
def test_weights_that_are_not_finite_are_refused(value, where):
    nets = nets_of(count=1, drop_word=0, drop_vector=0, drop_state=0)
    table, (weight, bias) = nets.network.table_VD, nets.network.lstm.tensors()
    dict(table=table, from_x=weight[0, 1, 3, :1], from_h=weight[0, 1, 3, -1:], bias=bias)[where].fill_(value)
    for precision in dal.c_precisions():
        with pytest.raises(dal.Diverged, match="diverged"):
            dal.compiled(nets, texts_of([5, 1]), dal.Engine("c", precision, True))


@pytest.mark.parametrize("posterior", ["dropout", "softmax", "ensemble", "bbb"])
def test_every_posterior_runs_on_the_kernel_alone(monkeypatch, capsys, posterior):
    monkeypatch.setitem(dal.BACKENDS, "torch", None)
    changes = dict(posterior=posterior, acq="entropy", init=20, rounds=1, members=2, passes=8)
    (rows,) = run("--race", **changes).values()
    assert len(rows) == 2 and f"back end c in {dal.c_precisions()[0]}" in capsys.readouterr().out


# ---- What may reach C


def test_the_arguments_are_in_the_order_of_the_struct():
    struct = re.sub(r"//.*", "", dal.C_KERNEL.split("typedef struct {")[2].split("} Pass;")[0])
    names = " ".join(re.findall(r"(\w+)[,;]", struct))
    names = re.sub(r"from_(\w)", r"from_\1 \1_offsets \1_scales", names)
    assert names.split() == list(dal.c_arguments(nets_of(), 0, texts_of([3]), torch.zeros(1, 1, 20), False))


@pytest.mark.parametrize("words, starts, lengths", [
    ([30], [0], [1]), ([-1], [0], [1]), ([1, 2], [0], [3]), ([1, 2], [-1], [1]), ([1, 2], [2], [1]),
    ([1, 2], [0, 0], [2, -1]), ([1, 2], [0, 0], [1, 2]),
], ids=str)  # fmt: skip
def test_no_bad_id_or_length_reaches_the_kernel(monkeypatch, words, starts, lengths):
    monkeypatch.setattr(dal, "as_struct", lambda arguments: pytest.fail("it reached C"))
    texts = dal.Texts(*map(torch.tensor, (words, starts, lengths)))
    with pytest.raises((ValueError, IndexError, RuntimeError)):
        dal.compiled(nets_of(), texts, dal.Engine("c", "float32", False))


def test_no_bad_shape_or_type_reaches_the_kernel():
    nets = nets_of()
    doubled = nets.network._replace(table_VD=nets.network.table_VD.double())
    for bad in (
        dict(word_TV=nets.word_TV[:, 1:]),
        dict(state_TH=nets.state_TH.half()),
        dict(network=doubled),
    ):
        with pytest.raises(dal.UserError):
            dal.compiled(nets._replace(**bad), texts_of([3]), dal.Engine("c", "float32", False))


def test_a_small_stack_is_enough():
    model, texts, results = model_of(tiny(units=1024, steps=1, precision="auto"), 1024), texts_of([2] * 8), []
    before = threading.stack_size(2**17)  # musl's default
    try:
        labels = torch.zeros(8, dtype=torch.long)
        thread = threading.Thread(target=lambda: results.append(model.fit(texts, labels).passes(texts, 1)))
        thread.start()
        thread.join()
    finally:
        threading.stack_size(before)
    assert results[0].shape == (1, 8, 3)


def test_the_sanitisers_find_nothing(tmp_path):
    runtime = subprocess.run(
        ["cc", "-print-file-name=libasan.so"], capture_output=True, text=True
    ).stdout.strip()
    if not Path(runtime).is_absolute() and not IN_CI:
        pytest.skip("the compiler has no address sanitiser")
    environment = dict(LD_PRELOAD=runtime, ASAN_OPTIONS="detect_leaks=0", XDG_CACHE_HOME=str(tmp_path))
    environment["CC"] = "cc -O0 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    assert python("-c", f"import {__name__} as t; t.check_some_shapes()", env=environment).wait() == 0


# ---- Building it, and doing without it


def without_compiler(monkeypatch, folder):
    monkeypatch.setenv("CC", "no-such-compiler")


def with_failing_build(monkeypatch, folder):
    monkeypatch.setattr(dal, "C_KERNEL", "#error broken\n#error twice")


def with_unwritable_cache(monkeypatch, folder):
    folder.parent.mkdir(parents=True)
    folder.touch()  # unlike a permission, this also stops root


def with_shared_cache(monkeypatch, folder):
    folder.mkdir(parents=True)
    folder.chmod(0o777)


def with_wrong_code(monkeypatch, folder):
    monkeypatch.setattr(dal, "C_KERNEL", dal.C_KERNEL.replace("dc * f;", "dc;"))


@pytest.mark.parametrize("spoil, cause", [
    (without_compiler, "needs a C compiler"), (with_failing_build, "broken"),
    (with_unwritable_cache, "kernels"), (with_shared_cache, "other users"),
    (with_wrong_code, "differs from the reference"),
])  # fmt: skip
def test_without_the_kernel_one_line_says_why_and_torch_runs(unbuilt, monkeypatch, capsys, spoil, cause):
    spoil(monkeypatch, unbuilt)
    assert len(run(rounds=0, seed="0 1", precision="float32")) == 2
    out, err = capsys.readouterr()
    (line,) = err.splitlines()
    assert cause in line and "using torch" in line and "back end torch in float32" in out
    assert cause in refusal(capsys, flags(backend="c", precision="float32"))


def test_precisions_and_back_ends_that_do_not_go_together_are_refused(capsys):
    assert "int16 needs --backend c" in refusal(capsys, flags(backend="torch", precision="int16"))
    assert "float32" in refusal(capsys, flags(backend="c", precision="bfloat16"))
    assert tiny(precision="bfloat16").backend == "torch"


def test_the_cache_is_private_and_keeps_processors_apart(unbuilt, monkeypatch):
    dal.c_library("float32")
    (first,) = unbuilt.iterdir()
    assert unbuilt.stat().st_mode & 0o777 == 0o700
    built = first.stat().st_mtime_ns
    dal.c_library.cache_clear()
    dal.c_library("float32")
    assert list(unbuilt.iterdir()) == [first] and first.stat().st_mtime_ns == built
    target = dal.c_target()
    monkeypatch.setattr(dal, "c_target", lambda: target + "#define __AMX_TILE__ 1\n")
    dal.c_library.cache_clear()
    dal.c_library("float32")
    assert len(list(unbuilt.iterdir())) == 2


def test_a_library_that_was_cut_short_is_built_again(unbuilt):
    dal.c_library("float32")
    (library,) = unbuilt.iterdir()
    whole = library.read_bytes()
    library.unlink()  # this process has loaded it, so it must not change in place
    library.write_bytes(whole[: len(whole) // 2])
    dal.c_library.cache_clear()
    check(5, 3, [3, 0], False)
    assert Path(dal.c_library("float32")._name).stat().st_size == len(whole)


def test_several_may_build_at_once(unbuilt):
    """Past Python's own cache, threads share only the folder, as processes do."""
    with dal.ThreadPoolExecutor(4) as pool:
        libraries = list(pool.map(inspect.unwrap(dal.c_library), ["float32"] * 4))
    assert all(library.lstm_kernel for library in libraries) and len(os.listdir(unbuilt)) == 1


# ---- arm64, where Debian's gcc-aarch64-linux-gnu and qemu-user are installed

ELSEWHERE = r"""
#include <stdio.h>
#include <stdlib.h>
int main(void) {  // reads each field as its bytes, or as 0 and its value; writes the bytes back
    size fields[sizeof(Pass) / 8], bytes[sizeof(Pass) / 8];
    for (size at = 0; at < sizeof(Pass) / 8; at++) {
        fread(bytes + at, 8, 1, stdin);
        if (bytes[at]) fread((void *)(fields[at] = (size)malloc(bytes[at])), 1, bytes[at], stdin);
        else fread(fields + at, 8, 1, stdin);
    }
    lstm_kernel((Pass *)fields);
    lstm_gradient((Pass *)fields);
    for (size at = 0; at < sizeof(Pass) / 8; at++) fwrite((void *)fields[at], 1, bytes[at], stdout);
}
"""


@pytest.mark.skipif(not all(map(shutil.which, ["aarch64-linux-gnu-gcc", "qemu-aarch64"])), reason="no qemu")
def test_the_portable_form_equals_reference_on_arm64(unbuilt, monkeypatch):
    monkeypatch.setenv("CC", "aarch64-linux-gnu-gcc")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert dal.c_precisions() == ["float32"]
    constants = [f"-D{name}={value}" for name, value in (dal.C_BLOCKS | dict(BITS=32)).items()]
    dal.run_compiler(*constants, "-w", "-static", "-o", "kernel", source=dal.C_KERNEL + ELSEWHERE)
    nets, texts = nets_of(37, 19, 1, torch.float16), texts_of(list(range(50, -1, -1)))
    weight = nets.network.lstm.weight.requires_grad_()
    want = dal.max_and_mean(nets, texts) * (nets.output_TH > 0)
    fields = dal.c_arguments(nets, 0, texts, torch.zeros(51, 2, 37), True)
    fields |= dict(
        d_reads=torch.full((51, 2, 37), 0.01), d_lstm=torch.zeros(4, 37, 56), d_bias=torch.zeros(148)
    )
    tensors = {name: one.detach().numpy() for name, one in fields.items() if isinstance(one, torch.Tensor)}
    sent = b""
    for name, value in fields.items():
        size, content = (tensors[name].nbytes, tensors[name].tobytes()) if name in tensors else (0, value)
        sent += size.to_bytes(8, "little") + (content if size else content.to_bytes(8, "little"))
    back = subprocess.run(["qemu-aarch64", "./kernel"], input=sent, capture_output=True, check=True).stdout
    for array in tensors.values():
        array.data.cast("B")[:], back = back[: array.nbytes], back[array.nbytes :]
    assert torch.allclose(fields["reads"], want[0], atol=1e-5)
    assert torch.allclose(fields["d_lstm"], torch.autograd.grad(0.01 * want.sum(), weight)[0][0], atol=1e-5)
