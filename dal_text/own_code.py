"""Loads a user's own acquisition or learner, makes it repeatable, and takes a fingerprint of its code."""

import dis
import importlib.util
import inspect
import random
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import dal
from dal import UserError, Values, digest, read_errors, require

SEAMS = ("acq", "learner")  # the settings that also take the user's own code


def load_function(spec: str) -> Any:
    """The function that `file.py:name` names. The file can import its neighbours, as a script can."""
    file, _, name = spec.rpartition(":")
    path = Path(file).expanduser().resolve()
    module = types.ModuleType(f"dal_own_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))
    with read_errors(Path(file), "check the path, or run the file by itself to see more"):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    require(callable(getattr(module, name, None)), f"{file} has no function called {name!r}: check the name")
    return getattr(module, name)


@contextmanager
def all_seeded() -> Iterator[None]:
    """The user's code may draw from numpy or `random`, so these follow torch's stream too."""
    before = random.getstate(), np.random.get_state()
    random.seed(torch.initial_seed())
    np.random.seed(torch.initial_seed() % 2**32)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


def is_library(name: str) -> bool:
    """Whether the module of this name is ours, Python's or an installed one, and so not the user's."""
    top = name.partition(".")[0]
    if top in {"dal", "dal_runs", "dal_text"} | sys.stdlib_module_names:
        return True
    if getattr(sys.modules.get(name), "__file__", None) == dal.__file__:  # as `__main__`, or a renamed copy
        return True
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):  # as for a script or a notebook
        return False
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return any({"site-packages", "dist-packages"} & {*Path(place).parts} for place in places)


def imported_late(code: types.CodeType, namespace: Values) -> Iterator[object]:
    """The user's modules that the code imports when it runs, as they are loaded: their files may be newer."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (level.argval or not is_library(step.argval)):
            with suppress(Exception):  # the code will meet it too, and may expect it
                yield __import__(step.argval, namespace, None, members.argval, level.argval)


def fingerprint(value: Any, seen: dict[int, tuple[int, object]], within: str = "") -> Iterator[object]:
    """All that decides what a function does: its code, and the values and functions that it uses.

    Libraries are known by name only, except for the module `within`.
    """
    if isinstance(value, str | bytes | int | float | None):
        yield value
        return
    if id(value) in seen:
        yield seen[id(value)][0]
        return
    seen[id(value)] = len(seen), value  # kept, so that nothing else gets its id
    parts: Iterable[object]
    if isinstance(value, types.ModuleType | type | types.FunctionType):
        module = getattr(value, "__module__", value.__name__) or ""
        wrapped = [getattr(value, "__wrapped__", None), getattr(value, "__code__", None)]
        by_name = module != within and module.partition(".")[0] in sys.modules and is_library(module)
        parts = [value.__name__, *wrapped] if by_name else own_parts(value)
    elif isinstance(value, types.CodeType):
        parameters = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
        parts = [value.co_code, value.co_exceptiontable, *parameters, *value.co_names, *value.co_consts]
    elif isinstance(value, Tensor | np.ndarray):
        parts = [ascii(value.tolist())]
    elif isinstance(value, re.Pattern):
        parts = [value.pattern, value.flags]
    elif isinstance(value, set | frozenset):
        parts = sorted(map(ascii, value))
    elif isinstance(value, list | tuple | Mapping):
        parts = [len(value), *(value.items() if isinstance(value, Mapping) else value)]
    else:
        parts = [type(value), getattr(value, "__wrapped__", None), getattr(value, "fget", None)]
        with suppress(Exception):  # what pickle would store, if it can
            parts += [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]
    for part in parts:
        yield from fingerprint(part, seen, within)


def own_parts(value: Any) -> list[object]:
    """What one of the user's modules, classes or functions is made of."""
    if not isinstance(value, types.FunctionType):
        members = {name: part for name, part in vars(value).items() if callable(part) or name[:2] != "__"}
        return [getattr(value, "__bases__", None), members]
    codes = [value.__code__]
    for code in codes:  # with those of its inner functions
        codes += filter(inspect.iscode, code.co_consts)
    names = sorted({name for code in codes for name in code.co_names} - {"dal"})
    parts = [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value)]
    parts += map(value.__globals__.get, names)
    parts += [cell.cell_contents for cell in value.__closure__ or ()]
    return parts + [module for code in codes for module in imported_late(code, value.__globals__)]


def own_functions(values: Values) -> Values:
    """The user's functions among the settings, loaded where a file is named."""
    own = {seam: values[seam] for seam in SEAMS if seam in values and callable(values[seam])}
    files = [seam for seam in SEAMS if seam not in own and ".py:" in values.get(seam, "")]
    return own | {seam: load_function(values[seam]) for seam in files}


def takes_context(acquisition: Any, name: str) -> bool:
    """Whether the user's acquisition needs a second argument. One that can do without it gets none."""
    try:
        signature = inspect.signature(acquisition, follow_wrapped=False)
    except ValueError:  # some built-in functions have none
        return False
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in signature.parameters.values()):
        signature = inspect.signature(acquisition)  # a decorator that passes its arguments on
    for arguments in (["probs"], ["probs", "context"]):
        with suppress(TypeError):
            signature.bind(*arguments)
            return len(arguments) == 2
    raise UserError(f"{name} takes ({', '.join(signature.parameters)}): make it (probs) or (probs, context)")


def with_own_code(values: Values) -> Values:
    """The settings, with names for the user's functions and a digest of their code."""
    if not (own := own_functions(values)):
        return values
    unnamed = {seam: function for seam, function in own.items() if function is values[seam]}
    names = {seam: "own:" + getattr(f, "__name__", type(f).__name__) for seam, f in unnamed.items()}
    values = values | names | dict(own=own, code=digest(*fingerprint(own, {}))[:12])
    return values | dict(takes_context="acq" in own and takes_context(own["acq"], values["acq"]))
