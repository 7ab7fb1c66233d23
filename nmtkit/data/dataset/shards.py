"""Training pairs on disk: shards of token ids, sorted by length and read through memory maps."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.store.documents import Shard
from nmtkit.system.files import member
from nmtkit.system.memory_map import map_bytes

SHARD_PAIRS = 250_000

Ids = NDArray[np.integer[Any]]


class Pairs(NamedTuple):
    tokens: Ids
    """Each pair's two sides end to end, with no BOS or EOS."""
    lengths: NDArray[np.uint16]
    """[pairs, 2]"""


def _starts(lengths: NDArray[np.uint16]) -> Ids:
    sizes = lengths.sum(axis=1, dtype=np.int64)
    starts: Ids = sizes.cumsum() - sizes
    return starts.astype(np.min_scalar_type(starts[-1]))


def _save(path: Path, array: Ids) -> None:
    """Write a .npy file through Python, because NumPy's own writer hides the cause of a failure."""
    content = io.BytesIO()
    np.save(content, array)
    path.write_bytes(content.getbuffer())


def _map(path: Path) -> Ids:
    """The array of a .npy file. Unlike NumPy's own map, this one does not keep the file open."""
    array = np.load(path, mmap_mode="r")
    with path.open("rb") as file:
        content = map_bytes(file, array.offset, array.offset + array.nbytes, writable=False)
    return np.frombuffer(content, array.dtype)


class ShardWriter:
    """Gathers pairs into shards, each from one corpus. `shards` lists them for the manifest."""

    def __init__(self, folder: Path) -> None:
        self.shards: list[Shard] = []
        self._folder = folder
        self._corpus = 0
        self._pending: list[Pairs] = []

    def add(self, corpus: int, pairs: Pairs) -> None:
        if corpus != self._corpus or sum(len(part.lengths) for part in self._pending) >= SHARD_PAIRS:
            self.flush()
        self._corpus = corpus
        if len(pairs.lengths):
            self._pending.append(pairs)

    def flush(self) -> None:
        if not self._pending:
            return
        tokens = np.concatenate([part.tokens for part in self._pending])
        lengths = np.concatenate([part.lengths for part in self._pending])
        # An update's pairs have similar lengths, so sorting puts them on the same pages of the disk.
        order = np.argsort(lengths.max(axis=1), kind="stable")
        spans = zip(_starts(lengths)[order].tolist(), lengths[order].sum(axis=1).tolist(), strict=True)
        name = f"train-{len(self.shards):05d}"
        _save(
            self._folder / f"{name}.tokens.npy",
            np.concatenate([tokens[start : start + size] for start, size in spans]),
        )
        _save(self._folder / f"{name}.lengths.npy", lengths[order])
        self.shards.append({"name": name, "corpus": self._corpus, "pairs": len(lengths)})
        self._pending = []


class Shards:
    """All the training pairs, numbered across the shards. It needs eight bytes of memory for each."""

    def __init__(self, folder: Path, shards: list[Shard]) -> None:
        self._first_pairs = np.cumsum([0, *(shard["pairs"] for shard in shards)])
        self.lengths = np.empty((self._first_pairs[-1], 2), np.uint16)
        self._tokens = []
        self._starts = []
        for shard, first in zip(shards, self._first_pairs, strict=False):
            lengths = np.load(member(folder, f"{shard['name']}.lengths.npy"))
            self.lengths[first : first + len(lengths)] = lengths
            self._starts.append(_starts(lengths))
            self._tokens.append(_map(member(folder, f"{shard['name']}.tokens.npy")))

    def sentences(self, pairs: Ids, side: int) -> list[list[int]]:
        """The ids of one side of the pairs with these numbers."""
        shards = self._first_pairs.searchsorted(pairs, side="right") - 1
        rows = zip(
            shards.tolist(),
            (pairs - self._first_pairs[shards]).tolist(),
            self.lengths[pairs].tolist(),
            strict=True,
        )
        sentences = []
        for shard, row, lengths in rows:
            start = int(self._starts[shard][row]) + side * lengths[0]
            sentences.append(self._tokens[shard][start : start + lengths[side]].tolist())
        return sentences
