"""A Transformer's spec and weights, handed over to the C engine."""

import weakref

import numpy as np

from nmtkit.engine.library import Library, check_allocation
from nmtkit.store.specs import TransformerSpec
from nmtkit.store.weights import Array, Weights
from nmtkit.vocab import Sizes

_UNLIMITED = 2**30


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
        if spec.tie_embeddings:
            self._add_matrix("output.weight", weights["embedding.weight"], int8)
        for stack in ("encoder", "decoder") if bucketed else ():
            by_offset = weights[f"{stack}_position_bias.weight"][spec.buckets(causal=stack == "decoder")]
            self._add_array(f"{stack}_position_bias.by_offset", by_offset.T)
        for weight in spec.weights(sizes):
            if weight.is_matrix:
                self._add_matrix(weight.name, weights[weight.name], int8)
            else:
                self._add_array(weight.name, weights[weight.name])
        library.link_model(self.handle)

    def _add_matrix(self, name: str, matrix: Array, int8: bool) -> None:
        matrix = np.ascontiguousarray(matrix, np.float32)
        check_allocation(
            self._library.add_matrix(self.handle, name.encode(), matrix.ctypes.data, *matrix.shape, int8)
        )

    def _add_array(self, name: str, array: Array) -> None:
        array = np.ascontiguousarray(array, np.float32)
        self._borrowed.append(array)
        check_allocation(self._library.add_array(self.handle, name.encode(), array.ctypes.data))
