"""A Transformer's spec and weights, handed over to the C engine."""

import weakref

import numpy as np

from nmtkit.engine.library import Library, check_allocation
from nmtkit.store.specs import TransformerSpec
from nmtkit.store.weights import Array, Weights
from nmtkit.vocab import Sizes

_UNLIMITED = 2**30
_BALANCE = 0.75  # how much of an outlier's size moves from the inputs to the weights


def _outlier_factors(gain: Array) -> Array:
    """For each output of a norm, what to divide it by before it is rounded, and to multiply its weights by.

    A few gains of T5's last norm are 60 times the rest. Rounded on their scale, the other outputs are lost.
    """
    size = np.abs(gain.astype(np.float32))
    typical = max(np.sort(size)[len(size) // 2], 1e-6)
    return np.asarray(np.maximum(size / typical, 1) ** _BALANCE, np.float32)


class EngineModel:
    """Matrices are packed, in fp32 or int8. Embedding tables stay where they are, in their memory map."""

    def __init__(
        self, library: Library, spec: TransformerSpec, sizes: Sizes, weights: Weights, *, int8: bool
    ) -> None:
        self.spec = spec
        self._library = library
        self._borrowed: list[Array] = []
        d_model, heads, d_k, d_v = spec.attention_sizes
        bucketed = spec.positions == "bucketed"
        self.handle = check_allocation(
            library.new_model(
                encoder_layers=spec.encoder_layers,
                decoder_layers=spec.decoder_layers,
                d_model=d_model,
                heads=heads,
                d_k=d_k,
                d_v=d_v,
                positions=spec.positions.encode(),
                activation=spec.activation.encode(),
                gated=spec.gated,
                pre_norm=spec.norm == "pre",
                rms_norm=spec.norm_kind == "rms",
                norm_epsilon=spec.norm_epsilon,
                attention_window=min(spec.attention_window or _UNLIMITED, _UNLIMITED),
                max_distance=spec.max_bucket_distance if bucketed else min(spec.max_distance, _UNLIMITED),
                embedding_scale=spec.embedding_scale,
                output_scale=spec.output_scale,
            )
        )
        # At exit, another thread may still be decoding.
        weakref.finalize(self, library.free_model, self.handle).atexit = False
        last_norm = (
            "decoder_norm" if spec.norm == "pre" else f"decoder.{spec.decoder_layers - 1}.around_feed.norm"
        )
        factors = _outlier_factors(weights[f"{last_norm}.weight"]) if int8 else None
        output = weights["embedding.weight" if spec.tie_embeddings else "output.weight"]
        self._add_matrix("output.weight", output, int8, factors)
        del output  # this unmaps it
        for stack in ("encoder", "decoder") if bucketed else ():
            by_offset = weights[f"{stack}_position_bias.weight"][spec.buckets(causal=stack == "decoder")]
            self._add_array(f"{stack}_position_bias.by_offset", by_offset.T)
        for weight in spec.weights(sizes):
            if weight.name == "output.weight":
                continue
            if weight.is_matrix:
                self._add_matrix(weight.name, weights[weight.name], int8)
            elif factors is not None and weight.name.startswith(f"{last_norm}."):
                self._add_array(weight.name, weights[weight.name] / factors)
            else:
                self._add_array(weight.name, weights[weight.name])
        library.link_model(self.handle)

    def _add_matrix(self, name: str, matrix: Array, int8: bool, factors: Array | None = None) -> None:
        matrix = np.ascontiguousarray(matrix, np.float32)
        check_allocation(
            self._library.add_matrix(
                self.handle,
                name.encode(),
                matrix.ctypes.data,
                *matrix.shape,
                int8,
                None if factors is None else factors.tobytes(),
            )
        )

    def _add_array(self, name: str, array: Array) -> None:
        array = np.ascontiguousarray(array, np.float32)
        self._borrowed.append(array)
        check_allocation(self._library.add_array(self.handle, name.encode(), array.ctypes.data))
