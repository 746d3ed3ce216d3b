"""Settles a device as dal.py does, and says why a GPU cannot be used and what mends that."""

import os
import platform
import re
import shutil
from dataclasses import replace

import torch

import dal
from dal import gpu_number


def missing_for_cuda(device: str = "cuda") -> str | None:
    """The first thing that CUDA needs and this machine lacks, and what mends that."""
    install = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/"
    if platform.system() == "Darwin":
        return "an NVIDIA GPU, which macOS does not support"
    if not torch.version.cuda:
        return f"a CUDA build of torch: {install}cu130"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "to be visible: unset CUDA_VISIBLE_DEVICES"
    if not torch.cuda.is_available():
        return f"a driver for CUDA {torch.version.cuda} (see nvidia-smi): update it, or {install}cu126"
    if gpu_number(device) >= torch.cuda.device_count():
        return f"a GPU of that number: choose from 0 to {torch.cuda.device_count() - 1}"
    major, minor = torch.cuda.get_device_capability(gpu_number(device))
    oldest = min(map(int, re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))), default=0)
    if 10 * major + minor < oldest:
        return f"a build of torch with code for compute capability {major}.{minor}: {install}cu126"
    return None


def has_bfloat16(device: str) -> bool:
    if device == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return torch.cuda.get_device_capability(gpu_number(device)) >= (8, 0)


def settled(s: dal.S) -> dal.S:
    if s.device != "cpu" and (missing := missing_for_cuda(s.device)):
        dal.require(s.device == "auto", f"--device {s.device} needs {missing}")
        if shutil.which("nvidia-smi") or torch.cuda.is_available():
            dal.note_once(f"Using the CPU, as the GPU needs {missing}")
        s = replace(s, device="cpu")
    s = dal.settle_device(s)
    if s.precision == "bfloat16" and not has_bfloat16(s.device):
        dal.note_once("This processor may only emulate bfloat16, many times slower: try --precision auto.")
    return s
