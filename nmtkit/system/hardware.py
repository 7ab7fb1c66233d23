"""What this process can compute with, found without importing torch."""

import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA's, that of WSL, and AMD's
_GC_THRESHOLD = 2000  # Python 3.13's own
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def core_count() -> int:
    """The cores that this process may use, which under a scheduler is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """The threads to compute with. A program that uses torch sets this with `torch.set_num_threads`."""
    if get_num_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return int(get_num_threads())
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(wanted)) if wanted.isdecimal() else core_count()


def is_surely_cpu(device: str | None) -> bool:
    """Whether the device is the CPU, by its name or because no GPU can be visible. If not, ask torch."""
    if device is not None:
        return device == "cpu"
    return os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not any(
        Path(path).exists() for path in _GPU_DRIVERS
    )


def resume_garbage_collection() -> None:
    """Undo the pause with which the command line starts, and exempt the objects that imports made."""
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)


def keep_freed_memory() -> None:
    """Stop malloc from returning memory, so that each step does not fault the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
