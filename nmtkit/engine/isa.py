"""The instruction sets that the C code is compiled for, and choosing one for this processor."""

import os
import platform
from typing import NamedTuple

from nmtkit.errors import InputError


class InstructionSet(NamedTuple):
    name: str
    flags: tuple[str, ...]
    """For the compiler."""
    features: tuple[str, ...]
    """What the processor has to have, as NumPy names it."""


BASELINE = InstructionSet("baseline", (), ())
_WIDE = "-mprefer-vector-width=512"

# For each kind of machine, from the slowest to the fastest.
BY_MACHINE = {
    "x86_64": (
        BASELINE,
        InstructionSet("avx2", ("-march=haswell",), ("AVX2", "FMA3")),
        InstructionSet("avx512", ("-march=skylake-avx512", _WIDE), ("AVX512_SKX",)),
        InstructionSet(
            "vnni", ("-march=skylake-avx512", "-mavx512vnni", _WIDE), ("AVX512_SKX", "AVX512VNNI")
        ),
    ),
    "aarch64": (BASELINE, InstructionSet("neon", ("-march=armv8.2-a+dotprod",), ("ASIMDDP",))),
}


def machine_instruction_sets() -> tuple[InstructionSet, ...]:
    """Those of this kind of machine, whether or not this processor has them."""
    return BY_MACHINE.get(platform.machine().replace("arm64", "aarch64"), (BASELINE,))


def supported_instruction_sets() -> list[InstructionSet]:
    from numpy._core._multiarray_umath import __cpu_features__  # from CPUID, on every operating system

    return [one for one in machine_instruction_sets() if all(map(__cpu_features__.get, one.features))]


def usable_instruction_sets() -> list[InstructionSet]:
    """The fastest first. If `NMTKIT_ISA` is set, it is the only one."""
    supported = supported_instruction_sets()[::-1]
    wanted = os.environ.get("NMTKIT_ISA")
    if not wanted:
        return supported
    if forced := [one for one in supported if one.name == wanted.lower().replace("-", "")]:
        return forced
    names = ", ".join(one.name for one in supported)
    raise InputError(f"NMTKIT_ISA is {wanted!r:.40}, but this processor runs only {names}.")
