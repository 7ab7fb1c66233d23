"""Choosing a device and a precision, and setting up the process for them."""

import torch

from nmtkit.errors import InputError, suggest
from nmtkit.system.hardware import keep_freed_memory, resume_garbage_collection

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str | None, worker: int = 0) -> torch.device:
    """The named device, or else CUDA where there is one. Plain `cuda` is the card of the numbered worker."""
    kind, colon, index = (name or ("cuda" if torch.cuda.is_available() else "cpu")).partition(":")
    if (kind, colon) == ("cpu", ""):
        return torch.device("cpu")
    if kind != "cuda" or (colon and not index.isdecimal()):
        raise InputError(f"--device: expected cpu, cuda or cuda:N, not {name!r}.")
    count = torch.cuda.device_count()
    # A scheduler that binds a card to each task shows every task its own as number 0.
    number = int(index) if colon else worker if count > 1 else 0
    if number >= count:
        raise InputError(f"There is no cuda:{number}: torch sees {count} CUDA devices. Try --device cpu.")
    return torch.device("cuda", number)


def count_workers(wanted: int | None, device: str | None) -> int:
    """How many workers to start here: those wanted, or else one for each card that `device` stands for."""
    if choose_device(device).type == "cpu":
        return wanted or 1
    cards = 1 if ":" in (device or "") else torch.cuda.device_count()
    if wanted and wanted > cards:
        raise InputError(f"--workers {wanted}: each needs a GPU of its own, and there are {cards} to use.")
    return wanted or cards


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is the fastest precision that the device has hardware for."""
    if precision == "auto":
        if device.type != "cuda":
            return torch.float32
        capability = torch.cuda.get_device_capability(device)
        return (
            torch.bfloat16
            if capability >= (8, 0)
            else torch.float16
            if capability >= (7, 0)
            else torch.float32
        )
    if precision == "int8":  # only the engine has it, so torch falls back
        return torch.float32
    if precision not in PRECISIONS:
        raise InputError(
            f"There is no precision {precision!r}. {suggest(precision, ['auto', 'int8', *PRECISIONS])}"
        )
    return PRECISIONS[precision]


def tune_process(threads: int | None) -> None:
    """Process-wide settings, so for the command line to apply and never the library."""
    resume_garbage_collection()
    # Small probabilities and moments become denormal, and arithmetic on those is many times slower.
    # Threads inherit this when they start, so it comes before any work.
    torch.set_flush_denormal(True)
    if threads:
        torch.set_num_threads(threads)
    # cuDNN builds a plan for each new shape, and nearly every batch has a shape of its own.
    torch.backends.cuda.enable_cudnn_sdp(False)
    keep_freed_memory()
