"""Named arrays in a safetensors file."""

import json
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nmtkit.errors import NmtkitError
from nmtkit.system.files import DamagedError
from nmtkit.system.memory_map import map_bytes

Array = NDArray[Any]
Weights = Mapping[str, Array]

_DTYPES = {
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
    "BOOL": "?",
    "C64": "<c8",
    "BF16": "<u2",  # NumPy has no such type, so these bits are widened to fp32
}
_SMALLEST_MAP = 1 << 18  # a smaller array is copied, because a map takes whole pages


class MappedWeights(Mapping[str, Array]):
    """A file's arrays. Each is mapped when it is asked for, and unmapped when it is no longer used."""

    def __init__(self, path: Path) -> None:
        self.checksum: str | None = None
        """The file's SHA-256, once the model's loader has verified it."""
        self.replaced: dict[str, Array] = {}
        """The arrays that the model's loader gives in place of the file's."""
        try:
            safe_open(path, "np")  # it checks that the header describes the file
        except SafetensorError as error:
            raise DamagedError(f"{path} is damaged: {error}") from None
        # The file stays open, so that replacing the folder does not disturb a running program.
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        header_size = int.from_bytes(self._file.read(8), "little")
        self._header: dict[str, Any] = json.loads(self._file.read(header_size))
        self._header.pop("__metadata__", None)
        self._start = 8 + header_size
        if unknown := {entry["dtype"] for entry in self._header.values()} - _DTYPES.keys():
            raise DamagedError(f"{path} has weights of the type {min(unknown)}, which nmtkit cannot read.")

    def __getitem__(self, name: str) -> Array:
        if name in self.replaced:
            return self.replaced[name].copy()
        entry = self._header[name]
        begin, end = (self._start + offset for offset in entry["data_offsets"])
        array = np.frombuffer(map_bytes(self._file, begin, end, writable=True), _DTYPES[entry["dtype"]])
        if entry["dtype"] == "BF16":
            array = (array.astype(np.uint32) << 16).view(np.float32)
        elif array.nbytes < _SMALLEST_MAP:
            array = array.copy()
        return array.reshape(entry["shape"])

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._header[name]["shape"])

    def __contains__(self, name: object) -> bool:
        return name in self._header

    def __iter__(self) -> Iterator[str]:
        return iter(self._header)

    def __len__(self) -> int:
        return len(self._header)


def write_weights(weights: Weights, path: Path) -> None:
    try:
        save_file({name: np.asarray(array, order="C") for name, array in weights.items()}, path)
    except SafetensorError as error:
        raise NmtkitError(f"Cannot write {path}: {error}") from None
    path.chmod(path.parent.stat().st_mode & 0o666)  # the library would let only its owner read it


def shapes_of(weights: Weights) -> dict[str, tuple[int, ...]]:
    """Each array's shape. Those of a file come from its header, so no array is read."""
    if isinstance(weights, MappedWeights):
        return {name: weights.shape(name) for name in weights}
    return {name: array.shape for name, array in weights.items()}


def count_parameters(weights: Weights) -> int:
    return sum(array.size for array in weights.values())


def first_non_finite(weights: Weights) -> str | None:
    """The name of the first array that holds NaN or infinity."""
    with np.errstate(all="ignore"):
        return next((name for name, array in weights.items() if not np.isfinite(array).all()), None)
