"""CUDA graphs, and a key-value cache whose tensors keep their shapes and addresses, as a graph needs.

A step reads its position from a tensor, and attends over the whole cache with the unused part masked.
"""

import functools
import os
import threading
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from nmtkit.nn.cache import BeamHistory, KeyValueCache
from nmtkit.nn.packed import Grid

Step = Callable[[], None]
"""Work that leaves all its results in tensors that existed before it."""
Recorder = Callable[[Step], Step]
"""It takes a step once, and returns a function that repeats the step's tensor operations and nothing else."""

_ALIGNMENT = 16  # of a mask's rows, for the fused kernels
_capturing = threading.Lock()  # torch allows a process one capture at a time


class _GraphRecorder:
    """It avoids `torch.cuda.graph`, which waits for the GPU and empties the allocator's cache every time."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        # All graphs share one pool for their temporary tensors. It lasts only while a graph refers to it.
        self._latest: torch.cuda.CUDAGraph | None = None

    def __call__(self, step: Step) -> Step:
        graph = torch.cuda.CUDAGraph()
        with _capturing, torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            pool = self._latest.pool() if self._latest else None
            graph.capture_begin(pool=pool, capture_error_mode="thread_local")
            try:
                step()
            finally:
                graph.capture_end()
            self._latest = graph

        def replay() -> None:
            with torch.cuda.device(self._device):
                graph.replay()

        replay()  # capturing ran no kernel
        return replay


_recorder_for = functools.cache(_GraphRecorder)


def graph_recorder(device: torch.device) -> Recorder | None:
    if device.type != "cuda" or os.environ.get("NMTKIT_CUDA_GRAPHS") == "0":
        return None
    return _recorder_for(device)


class StaticBeamHistory(BeamHistory):
    """A beam history that is allocated ahead and updated in place."""

    def __init__(self, sentences: int, window: int | None, device: torch.device) -> None:
        super().__init__()
        self._window = window
        self.mask = torch.empty(1, sentences, 1, 0, device=device)
        self._position = torch.full((1,), -1, device=device)
        self._used = torch.zeros_like(self._position)
        self._positions = self._position.new_empty(0)
        """[capacity]: the target position of each entry."""
        self.slots = self._position.new_empty(0)
        """[beams]: the entries that this step writes."""

    @property
    def position(self) -> Tensor:
        return self._position

    @property
    def length(self) -> int:
        return len(self._positions)

    def reserve(self, entries: int) -> None:
        growth = max(0, entries + -entries % _ALIGNMENT - self.length)
        self.mask = F.pad(self.mask, (0, growth), value=-torch.inf)
        self._positions = F.pad(self._positions, (0, growth))

    def advance(self, tokens: Tensor) -> None:
        sentences, beams = tokens.shape
        entries = torch.arange(self.length, device=tokens.device)
        self.slots = self._used + entries[:beams]
        self._used += beams
        self._position += 1
        self._positions.index_copy_(0, self.slots, self._position.expand(beams))
        self.mask.masked_fill_(entries == self.slots[:, None], 0)
        if self._window is not None:
            self.mask.masked_fill_(self.offsets() < -self._window, -torch.inf)
        self.grid = Grid(sentences, beams)

    def offsets(self) -> Tensor:
        return (self._positions - self._position)[None]

    def reorder(self, parents: Tensor) -> None:
        static = self.mask
        super().reorder(parents)
        if self.mask.shape == static.shape:
            self.mask = static.copy_(self.mask)


class StaticCache(KeyValueCache):
    """A cache that returns its whole buffers, so that their shape is the same at every step."""

    history: StaticBeamHistory

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        capacity = self.history.length
        if not self._buffers or self._buffers[0].shape[2] < capacity:
            current = self._buffers or [keys[:, :, :0], values[:, :, :0]]
            self._buffers = [F.pad(x, (0, 0, 0, capacity - x.shape[2])) for x in current]
        all_keys, all_values = self._buffers
        slots = self.history.slots
        return all_keys.index_copy_(2, slots, keys), all_values.index_copy_(2, slots, values)
