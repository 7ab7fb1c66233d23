"""Compiling the C files. The wheel's build runs this too, so it needs only the standard library."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from nmtkit.engine.isa import InstructionSet

Name = Literal["decoder", "training"]

_PACKAGE = Path(__file__).parents[1]
# A wheel has the C files inside the package, and a checkout beside it.
SOURCES = _PACKAGE / "csrc" if (_PACKAGE / "csrc").is_dir() else _PACKAGE.parent / "csrc"

FLAGS = ("-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")
_FILES: dict[Name, tuple[str, ...]] = {
    "decoder": ("kernels/*.c", "decoder/*.c"),
    "training": ("training/*.c",),
}
# A library takes the first set of flags that the compiler accepts. Not every compiler has OpenMP.
_ATTEMPTS: dict[Name, list[tuple[str, ...]]] = {
    "decoder": [("-pthread", "-fopenmp-simd", "-fvisibility=hidden")],
    "training": [("-fopenmp", "-fvisibility=hidden"), ("-fopenmp-simd", "-fvisibility=hidden")],
}


def library_names() -> list[Name]:
    """On macOS, a second OpenMP runtime beside torch's would abort the process, so torch's kernels train."""
    return ["decoder"] if sys.platform == "darwin" else ["decoder", "training"]


def source_files(name: Name) -> list[Path]:
    return [path for pattern in _FILES[name] for path in sorted(SOURCES.glob(pattern))]


def attempts_for(name: Name, instruction_set: InstructionSet) -> list[tuple[str, ...]]:
    return [(*flags, *instruction_set.flags) for flags in _ATTEMPTS[name]]


def file_name(name: Name, instruction_set: InstructionSet) -> str:
    """What a library is called in a wheel."""
    return f"{name}-{instruction_set.name}.so"


def compile_library(name: Name, target: Path, attempts: Sequence[Sequence[str]]) -> None:
    """Raises OSError with the compiler's complaint."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    files = map(str, source_files(name))
    output = [*files, "-shared", "-fPIC", "-lm", "-o", str(target)]
    for flags in attempts:
        command = [*compiler, *FLAGS, *flags, *output]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if result.returncode == 0:
            return
    raise OSError(f"{compiler[0]} failed: {result.stderr.decode(errors='replace').strip():.200}")
