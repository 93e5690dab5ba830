"""The device at hand, and how to use it well."""

import ctypes
import gc
import os
import platform
import shutil
from pathlib import Path

import torch

from freqdg_core.training.settings import Settings

# A guess at when compiling pays on a GPU: a minute or two of it against some 20 ms saved a step.
STEPS_WORTH_COMPILING = 3000


def find_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def has_bf16(device: torch.device) -> bool:
    """In hardware. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    native = torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
    return device.type == "cpu" and native and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def uses_bf16(settings: Settings, device: torch.device) -> bool:
    return settings.precision == "auto" and has_bf16(device)


def autocast(settings: Settings, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bf16(settings, device))


def worth_compiling(device: torch.device, steps: int) -> bool:
    """Never on a CPU, where compiled training measured slower. Triton needs a C compiler."""
    if device.type != "cuda" or steps < STEPS_WORTH_COMPILING:
        return False
    from torch.utils._triton import has_triton

    return has_triton() and bool(shutil.which("gcc") or shutil.which("clang"))


def tune_process() -> None:
    """Process-wide settings, so only for processes of our own."""
    torch.backends.cudnn.benchmark = True
    # Huge pages, and a heap that keeps what it frees: otherwise every step faults in its
    # activations afresh. torch reads the variable when it makes its first tensor.
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        libc, fast_bins, trim_threshold, mmap_max = ctypes.CDLL(None), 1, -1, -4
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)
        libc.mallopt(fast_bins, 0)  # their slivers keep freed activations from joining up


def tidy_up() -> None:
    """Between runs on a GPU. torch compiles only eight networks in a process, unless reset."""
    if torch.cuda.is_initialized():
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    name = names[0] if names else platform.machine()
    threads = torch.get_num_threads()
    return f"{name}, " + (
        "MPS" if device.type == "mps" else f"{threads} core" + "s" * (threads > 1)
    )
