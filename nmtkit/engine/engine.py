"""Calling the C files. They release the interpreter's lock, and calls share nothing but the weights."""

import ctypes
import itertools
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmtkit.engine import structures
from nmtkit.engine.packing import Packing
from nmtkit.errors import NmtkitError
from nmtkit.models.search.stepper import Hypothesis, not_finite
from nmtkit.search.settings import SearchSettings
from nmtkit.vocab import EOS, Bans

if TYPE_CHECKING:
    from nmtkit.models.transformer import Transformer


def _ints(values: Iterable[int]) -> NDArray[np.int32]:
    return np.fromiter(values, np.int32)


def _check(succeeded: object) -> None:
    if not succeeded:
        raise NmtkitError("There is too little memory to translate. Lower --beam or --batch-tokens.")


class Engine:
    """A Transformer as its weights stood when this was made."""

    def __init__(self, library: ctypes.CDLL, model: "Transformer", *, int8: bool) -> None:
        address: Any = ctypes.c_void_p
        number: Any = ctypes.c_int
        for function, result, arguments in (
            (library.start_batch, address, [address, address, address, number, number]),
            (library.take_step, ctypes.c_bool, [address, address, address, number, address]),
            (library.beam_search, ctypes.c_bool, [address, address]),
            (library.free_batch, None, [address]),
        ):
            function.restype, function.argtypes = result, arguments
        self.library, self.limit, self.vocabulary = library, model.limit(2**30), len(model.output_weight)
        self.packing = Packing(model, number.in_dll(library, "panel_width").value, int8=int8)

    def start(self, sources: Sequence[Sequence[int]], threads: int) -> "NativeStepper":
        return NativeStepper(self, sources, threads)


class NativeStepper:
    def __init__(self, engine: Engine, sources: Sequence[Sequence[int]], threads: int) -> None:
        assert max(map(len, sources)) <= engine.limit
        self._engine, self._steps = engine, 0
        self._rows = np.arange(len(sources), dtype=np.int32)[:, None]
        """[sentences, beams]: the row of the last step that each beam continues."""
        self._starts = _ints(itertools.accumulate((len(ids) + 1 for ids in sources), initial=0))
        tokens = _ints(token for ids in sources for token in (*ids, EOS))
        model = ctypes.byref(engine.packing.model)
        self._batch = engine.library.start_batch(
            model, tokens.ctypes.data, self._starts.ctypes.data, len(sources), threads
        )
        _check(self._batch)
        # At exit another thread may still be searching.
        weakref.finalize(self, engine.library.free_batch, self._batch).atexit = False

    def step(self, tokens: Tensor) -> Tensor:
        assert tokens.shape == self._rows.shape and self._steps <= self._engine.limit
        parents, read = np.ascontiguousarray(self._rows), np.ascontiguousarray(tokens.numpy(), np.int32)
        log_probs = torch.empty(*tokens.shape, self._engine.vocabulary, dtype=torch.float32, device="cpu")
        take_step = self._engine.library.take_step
        _check(take_step(self._batch, parents.ctypes.data, read.ctypes.data, read.size, log_probs.data_ptr()))
        self._rows = np.arange(read.size, dtype=np.int32).reshape(read.shape)
        self._steps += 1
        return log_probs

    def reorder(self, parents: Tensor) -> None:
        self._rows = np.take_along_axis(self._rows, parents.numpy(), axis=1)

    def keep(self, sentences: Tensor) -> None:
        self._rows = self._rows[sentences.numpy()]

    def beam_search(
        self, longest: Sequence[int], settings: SearchSettings, bans: Bans, n_best: int = 1
    ) -> list[list[Hypothesis]]:
        """In place of any step: what `search.beam.beam_search` gives."""
        assert not self._steps and len(longest) == len(self._rows) and max(longest) <= self._engine.limit
        barred, blank, caps = _ints(bans.barred), _ints(bans.blank), _ints(longest)
        shape = len(longest), n_best
        results: list[NDArray[Any]] = [np.empty((*shape, max(longest)), np.int32), np.empty(shape, np.int32)]
        results += [np.full(shape, -math.inf), np.empty(shape)]
        search = structures.Search(
            *(settings.beam, n_best, settings.length_penalty, settings.margin_for(n_best)),
            *(barred.ctypes.data, blank.ctypes.data, len(barred), len(blank), caps.ctypes.data, max(longest)),
            *(array.ctypes.data for array in results),
        )
        _check(self._engine.library.beam_search(self._batch, ctypes.byref(search)))
        found = [
            [
                Hypothesis(tokens[:length].tolist(), score, log_prob)
                for tokens, length, score, log_prob in zip(*sentence, strict=True)
                if score > -math.inf
            ]
            for sentence in zip(results[0], *(array.tolist() for array in results[1:]), strict=True)
        ]
        if not all(found):
            raise not_finite()
        return found
