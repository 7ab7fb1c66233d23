"""The arithmetic that a run trains in. The weights and the optimiser's state are always in fp32."""

import time
from typing import NamedTuple

import torch

from nmtkit.engine.build import chosen_instruction_set, load_library
from nmtkit.errors import InputError
from nmtkit.nn.device import choose_dtype, cpu_has_bf16
from nmtkit.nn.ops.kernels import kernels_for
from nmtkit.nn.ops.linear import matmul_kernels
from nmtkit.nn.ops.rounding import Operands, products_in
from nmtkit.system.hardware import made_by_amd

_PROBE_SECONDS = 0.3
_NARROWEST = 96  # on a CPU, a narrower model spends on rounding what its products save


class Precision(NamedTuple):
    dtype: torch.dtype
    """That of autocast."""
    operands: Operands = "fp32"
    """What the compiled matrix products round their operands to."""

    @property
    def is_bf16(self) -> bool:
        return self.dtype == torch.bfloat16 or self.operands == "bf16"

    def __str__(self) -> str:
        name = str(self.dtype).removeprefix("torch.")
        return {"fp32": name, "int16": "int16", "bf16": "bfloat16"}[self.operands]


FP32 = Precision(torch.float32)
INT16 = Precision(torch.float32, "int16")


def _cpu_bf16() -> Precision:
    """Our kernels are the fastest with AVX512-BF16. Only torch's use AMX, or ARM's instructions."""
    kernels = kernels_for(torch.empty(0))
    units = torch.cpu.get_capabilities()
    if kernels and kernels.has_bf16_units and units.get("avx512_bf16") and not units.get("amx_bf16"):
        return Precision(torch.float32, "bf16")
    return Precision(torch.bfloat16)


def choose_precision(name: str, device: torch.device, d_model: int = _NARROWEST) -> Precision:
    """The precision that `train.precision` names, or for `auto` the fastest on this device."""
    if name == "int16":
        if device.type != "cpu" or not load_library("training"):
            raise InputError("train.precision=int16 needs a CPU and the compiled kernels. Set it to auto.")
        return INT16
    if device.type != "cpu" or name not in ("auto", "bf16"):
        return Precision(choose_dtype(name, device))
    if name == "auto" and d_model < _NARROWEST:
        return FP32
    if name == "bf16" or cpu_has_bf16():
        return _cpu_bf16()
    # Intel's processors have too few integer adders to gain as much.
    if made_by_amd() and chosen_instruction_set("training").name == "avx2" and load_library("training"):
        return INT16
    return FP32


def matmul_flops(device: torch.device, precision: Precision, size: int) -> float:
    """The floating-point operations a second of the fastest of a few products of square matrices."""
    matrix = torch.ones(size, size, device=device, dtype=precision.dtype)
    seconds: list[float] = []
    with products_in(precision.operands):
        kernels = matmul_kernels(matrix)
        multiply = kernels.matmul if kernels else torch.mm
        while len(seconds) < 3 or sum(seconds[1:]) < _PROBE_SECONDS:
            started = time.perf_counter()
            multiply(matrix, matrix)[0, 0].item()
            seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
