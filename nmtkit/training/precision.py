"""The arithmetic that a run trains in. The weights and the optimiser's state are always in fp32."""

from typing import NamedTuple

import torch

from nmtkit.engine.build import chosen_instruction_set, load_library
from nmtkit.errors import InputError
from nmtkit.nn.device import choose_dtype, cpu_has_bf16
from nmtkit.system.hardware import made_by_amd

_NARROWEST = 96  # on a CPU, a narrower model spends on rounding what its products save


class Precision(NamedTuple):
    dtype: torch.dtype
    """That of autocast."""
    int16: bool = False
    """Whether the compiled matrix products round their fp32 operands to 16-bit integers."""

    def __str__(self) -> str:
        return "int16" if self.int16 else str(self.dtype).removeprefix("torch.")


FP32 = Precision(torch.float32)
INT16 = Precision(torch.float32, int16=True)


def choose_precision(name: str, device: torch.device, d_model: int = _NARROWEST) -> Precision:
    """The precision that `train.precision` names, or for `auto` the fastest on this device."""
    if name == "int16":
        if device.type != "cpu" or not load_library("training"):
            raise InputError("train.precision=int16 needs a CPU and the compiled kernels. Set it to auto.")
        return INT16
    if name != "auto" or device.type != "cpu":
        return Precision(choose_dtype(name, device))
    if d_model < _NARROWEST:
        return FP32
    if cpu_has_bf16():
        return Precision(torch.bfloat16)
    # Intel's processors have too few integer adders to gain as much.
    if made_by_amd() and chosen_instruction_set("training").name == "avx2" and load_library("training"):
        return INT16
    return FP32
