"""The cores, GPUs and memory settings of this process, found without importing torch."""

import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL and AMD
_GC_THRESHOLD = 2000  # the default of Python 3.13
# Parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def core_count() -> int:
    """The number of cores that this process may use. A job scheduler may allow only some."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    """The number of threads to compute with. If torch is loaded, `torch.set_num_threads` decides it."""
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
    """Restart the garbage collector that the command line paused. It skips the objects made so far."""
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)


def keep_freed_memory() -> None:
    """Stop malloc from returning memory, so that each step does not fault the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
