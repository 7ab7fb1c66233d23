"""The cores, GPUs and memory settings of this process, found without importing torch."""

import contextlib
import ctypes
import functools
import gc
import math
import os
import platform
import sys
from pathlib import Path

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL and AMD
_GC_THRESHOLD = 2000  # the default of Python 3.13
# Parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def _quota_of(group: Path) -> float | None:
    """The cores' worth of time that one control group allows, in version 2 or version 1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # the file is absent, or says "max"
            quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
            return quota / period if quota > 0 else None
    return None


@functools.cache
def cpu_quota(listing: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int | None:
    """The cores that a container's CPU quota is worth, rounded up. None if there is no quota."""
    quotas = []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(name.lstrip("/"))
            mount = root / "cpu" if controllers else root
            quotas += [_quota_of(mount / one) for one in (group, *group.parents)]
    return min(map(math.ceil, filter(None, quotas)), default=None)


def core_count() -> int:
    """The number of cores that this process may use. A job scheduler or a container may allow only some."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota() or cores)


def made_by_amd() -> bool:
    """Whether the processor is AMD's, and has AVX2."""
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open("rb") as file:
        first_core = file.read(8192)
        return b"AuthenticAMD" in first_core and b" avx2" in first_core
    return False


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


def release_freed_memory() -> None:
    """Return what malloc has kept, before work that maps memory of its own and so could not reuse it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
