"""Choosing a device and a precision, and setting up the process for them."""

import contextlib
import re
import threading
from collections.abc import Iterator

import torch

from nmtkit.errors import InputError, option, suggest
from nmtkit.system.hardware import core_count, cpu_quota, keep_freed_memory, resume_garbage_collection

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# cuDNN's attention builds a plan for each new shape, and nearly every batch has a shape of its own.
# Its recurrent layers would round fp32 to TF32.
_CUDNN_SETTINGS = False, "ieee"


def choose_device(name: str | None, worker: int = 0) -> torch.device:
    """The named device, or CUDA if it is available. `cuda` without an index is the GPU of `worker`."""
    if not name:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    kind, colon, index = name.partition(":")
    if kind != "cuda" or (colon and not index.isdecimal()):
        raise InputError(f"{option('device')}: expected cpu, cuda or cuda:N, not {name!r}.")
    count = torch.cuda.device_count()
    if colon:
        number = int(index)
    elif count > 1:
        number = worker
    else:  # a job scheduler that binds a GPU to each task shows every task its own as number 0
        number = 0
    if number >= count:
        raise InputError(
            f"There is no cuda:{number}: torch sees {count} CUDA devices. Try {option('device')} cpu."
        )
    _check_build_supports(number)
    return torch.device("cuda", number)


def _check_build_supports(gpu: int) -> None:
    """Refuse a GPU that is older than any that torch was built for. Its first kernel would fail obscurely."""
    built_for = [
        int(number) for number in re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    ]
    if not built_for:
        return
    major, minor = torch.cuda.get_device_capability(gpu)
    if 10 * major + minor < min(built_for):
        raise InputError(
            f"{torch.cuda.get_device_name(gpu)} has compute capability {major}.{minor}, and this build of "
            f"torch needs at least {min(built_for) / 10}. Install torch's build for CUDA 12.6 (cu126), "
            f"which supports 5.0 and later, or use {option('device')} cpu."
        )


def count_workers(wanted: int | None, device: str | None) -> int:
    """The number of workers to start: `wanted`, or by default one for each GPU that `device` allows."""
    if choose_device(device).type == "cpu":
        return wanted or 1
    gpus = 1 if ":" in (device or "") else torch.cuda.device_count()
    if wanted and wanted > gpus:
        raise InputError(
            f"{option('workers')} {wanted}: each needs a GPU of its own, and there are {gpus} to use."
        )
    return wanted or gpus


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The torch dtype of a precision. `auto` is the fastest one that the device supports in hardware."""
    if precision == "auto":
        if device.type != "cuda":
            return torch.float32
        capability = torch.cuda.get_device_capability(device)
        if capability >= (8, 0):
            return torch.bfloat16
        if capability >= (7, 0):
            return torch.float16
        return torch.float32
    if precision == "int8":  # only the engine has it, so torch falls back
        return torch.float32
    if precision not in PRECISIONS:
        raise InputError(
            f"There is no precision {precision!r}. {suggest(precision, ['auto', 'int8', *PRECISIONS])}"
        )
    return PRECISIONS[precision]


def cpu_has_bf16() -> bool:
    """Whether the processor has instructions that multiply bf16: AVX512-BF16, AMX or ARM's."""
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def _set_cudnn(attention: bool, rnn_precision: str) -> None:
    torch.backends.cuda.enable_cudnn_sdp(attention)
    torch.backends.cudnn.rnn.fp32_precision = rnn_precision  # type: ignore[attr-defined]


class _CudnnSettings:
    """The settings, for as long as some thread needs them. A library has to leave the process as it was."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                rnn_precision = torch.backends.cudnn.rnn.fp32_precision  # type: ignore[attr-defined]
                self._before = torch.backends.cuda.cudnn_sdp_enabled(), rnn_precision
                _set_cudnn(*_CUDNN_SETTINGS)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    _set_cudnn(*self._before)


our_cudnn_settings = _CudnnSettings().applied


def tune_process(threads: int | None) -> None:
    """Apply process-wide settings for speed. Only the command line calls this, never the library."""
    resume_garbage_collection()
    # Small probabilities and moments become denormal, and arithmetic on those is many times slower.
    # Threads inherit this when they start, so it comes before any work.
    torch.set_flush_denormal(True)
    if threads or cpu_quota():  # torch counts the cores, but knows nothing of a quota
        torch.set_num_threads(threads or min(torch.get_num_threads(), core_count()))
    _set_cudnn(*_CUDNN_SETTINGS)
    keep_freed_memory()
