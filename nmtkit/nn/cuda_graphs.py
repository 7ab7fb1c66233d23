"""A static key-value cache, whose tensors seldom change shape or address, so a CUDA graph can replay a step.

A step reads its position from a tensor, and attends over the cache's whole capacity with the unused part
masked. Any change of shape increments `shape_changes`, and the graph is then recorded again.
"""

import os
import threading
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from nmtkit.nn.cache import BeamHistory, KeyValueCache
from nmtkit.nn.packed import Grid

Step = Callable[[], Tensor]

_FIRST_CAPACITY_STEPS = 32
_ALIGNMENT = 16  # of a mask's rows, for the fused kernels
_capturing = threading.Lock()  # torch allows a process one capture at a time


def wants_graphs(device: torch.device) -> bool:
    return device.type == "cuda" and os.environ.get("NMTKIT_CUDA_GRAPHS") == "1"


def record_graph(device: torch.device, step: Step) -> Step:
    """Capture `step` as a CUDA graph. It must have run once already, and be safe to run again."""
    graph = torch.cuda.CUDAGraph()
    with (
        _capturing,
        torch.cuda.device(device),
        torch.cuda.graph(graph, stream=torch.cuda.Stream(device), capture_error_mode="thread_local"),
    ):
        result = step()

    def replay() -> Tensor:
        with torch.cuda.device(device):
            graph.replay()
        return result

    return replay


class StaticBeamHistory(BeamHistory):
    """A beam history that is allocated ahead and updated in place."""

    def __init__(self, sentences: int, window: int | None, device: torch.device) -> None:
        super().__init__()
        self.shape_changes = 0
        self._window = window
        self._used = 0
        self.mask = torch.empty(1, sentences, 1, 0, device=device)
        self._position = torch.zeros(1, dtype=torch.long, device=device)
        self._positions = self._position[:0]
        """[capacity]: the target position of each entry."""
        self.slots = self._position[:0]
        """[beams]: the entries that this step writes."""

    @property
    def position(self) -> Tensor:
        return self._position

    @property
    def length(self) -> int:
        return len(self._positions)

    def advance(self, tokens: Tensor) -> None:
        sentences, beams = tokens.shape
        start = self._used
        self._used += beams
        if self._used > self.length or len(self.slots) != beams:
            capacity = start + max(start, _FIRST_CAPACITY_STEPS * beams)
            capacity += -capacity % _ALIGNMENT
            growth = max(0, capacity - self.length)
            self.mask = F.pad(self.mask, (0, growth), value=-torch.inf)
            self._positions = F.pad(self._positions, (0, growth))
            self.slots = self.slots.new_empty(beams)
            self.shape_changes += 1
        self._position.fill_(self.steps)
        self._positions[start : self._used] = self.steps
        torch.arange(start, self._used, out=self.slots)
        self.mask[..., start : self._used].diagonal(dim1=2, dim2=3).zero_()
        if self._window is not None:
            self.mask.masked_fill_(self._positions < self.steps - self._window, -torch.inf)
        self.grid = Grid(sentences, beams)
        self.steps += 1

    def offsets(self) -> Tensor:
        return (self._positions - self._position)[None]

    def reorder(self, parents: Tensor) -> None:
        static = self.mask
        super().reorder(parents)
        if self.mask.shape == static.shape:
            self.mask = static.copy_(self.mask)
        else:
            self.shape_changes += 1

    def keep(self, sentences: Tensor) -> None:
        super().keep(sentences)
        self.shape_changes += 1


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
