"""Matrices in the layout that the engine multiplies by, one after another in a block of memory."""

import contextlib
import mmap
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from nmtkit.engine.library import Library
from nmtkit.store.weights import Array

Format = Literal["fp32", "bf16", "int8", "sparse"]

_SLICE_NUMBERS = 1 << 18  # a large matrix is handled a slice at a time, so that it is never copied whole


def new_memory(size: int) -> Array:
    """Bytes that are 0, and begin a page. Huge pages, where there are any, make them faster to read."""
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.uint8)


def slices(matrix: Array) -> Iterator[tuple[int, Array]]:
    """A matrix as runs of rows in fp32, each with the index of its first row."""
    rows = max(1, _SLICE_NUMBERS // matrix.shape[1])
    for first in range(0, len(matrix), rows):
        yield first, np.ascontiguousarray(matrix[first : first + rows], np.float32)


def exact_format(matrix: Array) -> Format:
    """The smallest format that holds every weight exactly. T5's weights, for example, all fit in bf16."""
    needs_fp32 = any((rows.view(np.uint32) & 0xFFFF).any() for _, rows in slices(matrix))
    return "fp32" if needs_fp32 else "bf16"


class Entry(NamedTuple):
    outputs: int
    inputs: int
    format: Format
    offset: int


class Layout:
    """Where each matrix is in the block. `size` is the block's length in bytes."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self.entries: dict[str, Entry] = {}
        self.size = 0

    def add(self, name: str, outputs: int, inputs: int, format: Format) -> None:
        self.entries[name] = Entry(outputs, inputs, format, self.size)
        self.size += self._library.matrix_size(outputs, inputs, format.encode())

    def address(self, memory: Array, name: str) -> int:
        return memory.ctypes.data + self.entries[name].offset

    def pack(self, memory: Array, name: str, matrix: Array, factors: Array | None = None) -> None:
        """Write a matrix into the block. If there are `factors`, its columns are multiplied by them."""
        outputs, inputs, format, _ = self.entries[name]
        assert matrix.shape == (outputs, inputs)
        for first, rows in slices(matrix):
            scaled = rows if factors is None else rows * factors
            self._library.pack_matrix(
                self.address(memory, name),
                outputs,
                inputs,
                format.encode(),
                weights=scaled.ctypes.data,
                first=first,
                end=first + len(rows),
            )
