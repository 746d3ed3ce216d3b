"""A stand-in for a CUDA device, so that the tests run the GPU's code paths on a machine that has none.

    with standin.cuda() as waits:
        ...

Inside, torch reports one GPU. The arithmetic is the CPU's, but a tensor's storage is marked with its side,
and what torch refuses on a GPU raises here too. `waits` lists each call that would wait for the device.
It shows nothing of speed, memory or cuDNN's own results. It sees neither backward passes nor other threads.
"""

from __future__ import annotations

import importlib.util
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

GPU = torch.device("cuda", 0)
MOVES = {"to", "cpu", "cuda", "type_as", "as_tensor", "asarray"}
READS = {  # the host needs their result, or its size
    "item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__contains__", "__repr__",
    "__format__", "equal", "allclose", "unique", "unique_consecutive", "nonzero", "argwhere",
    "masked_select", "bincount",
}  # fmt: skip
DRAWS = {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "bernoulli", "multinomial"}
SHAPE_ONLY = {"view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type"}


def storage(tensor: Tensor) -> Any:
    """The mark is on the storage, so that views share it."""
    if tensor.layout == torch.sparse_csr:
        return tensor.values().untyped_storage()
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def side(tensor: Tensor) -> str:
    with torch._C.DisableTorchFunction():
        return getattr(storage(tensor), "side", "host")


def on_gpu(tensor: Tensor) -> bool:
    return side(tensor) == "gpu"


def tensors(*values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors(*value)


def marked(result: Any, where: str) -> Any:
    for tensor in tensors(result):
        storage(tensor).side = where
    return result


def is_cuda(device: Any) -> bool:
    return torch.device(device).type == "cuda"


def refuse(name: str) -> None:
    raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu")


class Device(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.waits: list[str] = []
        self.generator = torch.Generator()

    def wait(self, why: str) -> None:
        stack = traceback.StackSummary.extract(traceback.walk_stack(None), lookup_lines=False)
        inner = (__file__, str(Path(torch.__file__).parent))
        caller = next(frame for frame in stack if not frame.filename.startswith(inner))
        self.waits.append(f"{why} in {caller.name} ({Path(caller.filename).name}:{caller.lineno})")

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name in MOVES and isinstance(args[0], Tensor):
            return self.move(name, args, kwargs)
        if name == "pin_memory":
            return self.pin(args[0])
        if name == "copy_":
            self.count_copy(args[1], on_gpu(args[0]), kwargs.get("non_blocking", any(args[2:])))
            return func(*args, **kwargs)

        operands = list(tensors(*args, *kwargs.values()))
        there = any(map(on_gpu, operands))
        if there and name in ("device", "is_cuda", "is_cpu"):
            return dict(device=GPU, is_cuda=True, is_cpu=False)[name]
        if there and name in ("__getitem__", "__setitem__"):
            self.check_index(name, *args)
        elif there and name not in SHAPE_ONLY:
            self.check(name, operands, args, kwargs)

        if kwargs.get("device") is not None:
            there = is_cuda(kwargs["device"])
            kwargs["device"] = "cpu" if there else kwargs["device"]
        if there and name in ("tensor", "as_tensor", "new_tensor"):
            self.wait("a copy of Python's values")
        if there and name in DRAWS:
            kwargs.setdefault("generator", self.generator)
        result = func(*args, **kwargs)
        if there:
            given = [storage(operand) for operand in operands]
            marked([tensor for tensor in tensors(result) if storage(tensor) not in given], "gpu")
        return result

    def check(self, name: str, operands: list[Tensor], args: Any, kwargs: dict[str, Any]) -> None:
        """An operation that has an operand on the device."""
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        hosts = [operand for operand in operands if not on_gpu(operand)]
        in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        scalars_pass = name != "stack" and (on_gpu(operands[0]) or not in_place)
        if any(host.dim() or not scalars_pass for host in hosts):
            refuse(name)
        if name == "lstm":
            self.check_lstm(*args)
        unsized = name == "repeat_interleave" and torch.is_tensor(args[-1]) and "output_size" not in kwargs
        if name in READS or unsized or (name == "where" and len(args) + len(kwargs) == 1):
            self.wait(name)

    def check_lstm(self, inputs: Tensor, state: Any, weights: list[Tensor], *options: Any) -> None:
        """cuDNN's own rules."""
        training = options[3]
        if torch.is_grad_enabled() and weights[0].requires_grad and not training:
            raise RuntimeError("cudnn RNN backward can only be called in training mode")
        if any(storage(weight) is not storage(weights[0]) for weight in weights):
            raise RuntimeError("RNN module weights are not part of single contiguous chunk of memory")
        if not all(part.is_contiguous() for part in state):
            raise RuntimeError("rnn: hx is not contiguous")

    def check_index(self, name: str, target: Tensor, index: Any, *value: Any) -> None:
        for part in index if isinstance(index, tuple) else (index,):
            if isinstance(part, list):
                part = torch.as_tensor(part)
            if isinstance(part, slice):
                if any(map(on_gpu, tensors(part.start, part.stop))):
                    self.wait("a slice's bound")
            elif not isinstance(part, Tensor):
                continue
            elif on_gpu(part) and part.dim() and not on_gpu(target):
                refuse(name)
            elif on_gpu(part) and (part.dtype == torch.bool or not part.dim()):
                self.wait("indexing by a mask or a single value")
            elif not on_gpu(part) and part.dim() and on_gpu(target):
                self.wait("indexing by a host tensor")
        for source in tensors(*value):
            self.count_copy(source, on_gpu(target), non_blocking=False)

    def count_copy(self, source: Tensor, to_gpu: bool, non_blocking: bool) -> None:
        if on_gpu(source) and not to_gpu:
            self.wait("a copy to the host")
        elif to_gpu and not on_gpu(source) and not (non_blocking and side(source) == "pinned"):
            self.wait("a blocking or unpinned copy")

    def move(self, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor:
        source, *rest = args
        copy = kwargs.pop("copy", False)
        if name in ("cpu", "cuda"):
            rest = [name]
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*rest, **kwargs)
        to_gpu = on_gpu(source) if device is None else is_cuda(device)
        if rest and isinstance(rest[0], Tensor):
            to_gpu = on_gpu(rest[0])
        self.count_copy(source, to_gpu, non_blocking)
        result = source.to(dtype or source.dtype, copy=copy or to_gpu != on_gpu(source))
        return marked(result, "gpu") if to_gpu else result

    def pin(self, source: Tensor) -> Tensor:
        if on_gpu(source) or source.is_sparse:
            raise RuntimeError("only dense CPU tensors can be pinned")
        pinned = source.new_empty_strided(source.shape, source.stride())  # so expanded ones fail, as in torch
        return marked(pinned.copy_(source), "pinned")


def grouping(real: Callable[..., Any]) -> Callable[..., Any]:
    """Optimisers and clipping ask C++ where their tensors are."""

    def group(*args: Any) -> dict[Any, Any]:
        groups = real(*args).items()
        return {
            (GPU if any(map(on_gpu, tensors(found))) else at, dtype): found for (at, dtype), found in groups
        }

    return group


def launching(real: Callable[..., Any]) -> Callable[..., Any]:
    """Triton's interpreter stands in for a launch, which takes no pointer to the host."""

    def launch(executor: Any, *args: Any, **kwargs: Any) -> Any:
        if not all(map(on_gpu, tensors(*args, *kwargs.values()))):
            raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
        with torch._C.DisableTorchFunction():
            return real(executor, *args, **kwargs)

    return launch


def replacements(device: Device) -> dict[str, Any]:
    """What torch says of a machine with one H100."""
    answers = dict(
        is_available=True, is_initialized=True, device_count=1, current_device=0, set_device=None,
        get_device_name="stand-in", get_device_capability=(9, 0), is_bf16_supported=True,
        is_current_stream_capturing=False,
        get_arch_list=["sm_75", "sm_80", "sm_90", "sm_100", "sm_120", "compute_120"],
        mem_get_info=(79 * 2**30, 80 * 2**30),
        memory_allocated=0, max_memory_allocated=0, reset_peak_memory_stats=None, empty_cache=None,
    )  # fmt: skip
    found: dict[str, Any] = {f"torch.cuda.{name}": lambda *_, it=it, **__: it for name, it in answers.items()}
    found |= {
        "torch.version.cuda": "13.0",
        "torch.cuda.device": nullcontext,
        "torch.cuda.synchronize": lambda *_: device.wait("synchronize"),
        "torch.cuda.default_generators": (device.generator,),
        "torch.cuda.get_rng_state": lambda *_: device.generator.get_state(),
        "torch.cuda.set_rng_state": lambda state, *_: device.generator.set_state(state),
        "torch.cuda.manual_seed_all": device.generator.manual_seed,
        "torch.backends.cudnn.is_acceptable": lambda _: False,
        "torch.serialization.location_tag": lambda it: (
            "cuda:0" if getattr(it, "side", "") == "gpu" else "cpu"
        ),
        "torch._C._group_tensors_by_device_and_dtype": grouping(torch._C._group_tensors_by_device_and_dtype),
    }
    if importlib.util.find_spec("triton"):
        from triton.runtime.interpreter import GridExecutor

        found["triton.runtime.interpreter.GridExecutor.__call__"] = launching(GridExecutor.__call__)
    return found


@contextmanager
def cuda() -> Iterator[list[str]]:
    device = Device()
    with ExitStack() as stack:
        # Code that finds a GPU changes these for the whole process.
        stack.callback(torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled())
        stack.enter_context(mock.patch.dict("os.environ"))
        for target, value in replacements(device).items():
            stack.enter_context(mock.patch(target, value))
        with device:
            yield device.waits
