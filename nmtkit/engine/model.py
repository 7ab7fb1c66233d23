"""A Transformer's spec and weights, handed over to the C engine."""

import weakref
from collections.abc import Callable

import numpy as np

from nmtkit.engine import shortlist
from nmtkit.engine.cache import cached_memory
from nmtkit.engine.library import Library, check_allocation
from nmtkit.engine.packing import Format, Layout, exact_format
from nmtkit.store.specs import TransformerSpec
from nmtkit.store.weights import Array, Weights, shapes_of
from nmtkit.system.files import fingerprint
from nmtkit.vocab import Sizes

_UNLIMITED = 2**30
_PACKING_VERSION = 2  # raise it when packed weights change, so that the cached ones are made again
_EMBEDDINGS = ("embedding.weight", "source_embedding.weight")
_BALANCE = 0.75  # how much of an outlier's size moves from the inputs to the weights


def _outlier_factors(gain: Array) -> Array:
    """For each output of a norm, what to divide it by before it is rounded, and to multiply its weights by.

    A few gains of T5's last norm are 60 times the rest. Rounded on their scale, the other outputs are lost.
    """
    size = np.abs(gain.astype(np.float32))
    typical = max(np.sort(size)[len(size) // 2], 1e-6)
    return np.asarray(np.maximum(size / typical, 1) ** _BALANCE, np.float32)


def _int8_format(spec: TransformerSpec, name: str) -> Format:
    follows_relu = spec.activation == "relu" and not spec.gated and name.endswith(".outer.weight")
    return "sparse" if follows_relu else "int8"


class EngineModel:
    """Its matrices and embeddings are packed. A tied embedding is looked up in the output layer."""

    def __init__(
        self,
        library: Library,
        spec: TransformerSpec,
        sizes: Sizes,
        weights: Weights,
        *,
        int8: bool,
        shortlisted: bool = False,
        checksum: str | None = None,
    ) -> None:
        """Only int8 can be `shortlisted`. With the weights' `checksum`, what is packed in int8 is cached."""
        self.spec = spec
        self._library = library
        self._checksum = checksum if int8 else None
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
                bf16_cache=int8,
            )
        )
        # At exit, another thread may still be decoding.
        weakref.finalize(self, library.free_model, self.handle).atexit = False
        last_norm = (
            "decoder_norm" if spec.norm == "pre" else f"decoder.{spec.decoder_layers - 1}.around_feed.norm"
        )
        gain = weights[f"{last_norm}.weight"]
        factors = _outlier_factors(gain) if int8 else None
        output = "embedding.weight" if spec.tie_embeddings else "output.weight"
        listed = list(spec.weights(sizes))
        layout = Layout(library)
        for weight in listed:
            if weight.is_matrix or weight.name in _EMBEDDINGS:
                outputs, inputs = weight.shape
                format = _int8_format(spec, weight.name) if int8 else exact_format(weights[weight.name])
                layout.add(weight.name, outputs, inputs, format)
            elif factors is not None and weight.name.startswith(f"{last_norm}."):
                self._add_array(weight.name, weights[weight.name] / factors)
            else:
                self._add_array(weight.name, weights[weight.name])

        def fill(memory: Array) -> None:
            for name in layout.entries:
                layout.pack(memory, name, weights[name], factors if name == output else None)

        memory = self._add_matrices(layout, layout.size, fill)
        if factors is not None and spec.tie_embeddings:
            self._add_array("embedding.factors", factors)
        if factors is not None and shortlisted and shortlist.is_worthwhile(sizes.target, d_model):
            self._add_shortlist(weights, output, gain, factors, layout.address(memory, output))
        for stack in ("encoder", "decoder") if bucketed else ():
            by_offset = weights[f"{stack}_position_bias.weight"][spec.buckets(causal=stack == "decoder")]
            self._add_array(f"{stack}_position_bias.by_offset", by_offset.T)
        library.link_model(self.handle)

    def _add_matrices(self, layout: Layout, size: int, fill: Callable[[Array], None]) -> Array:
        """Returns their memory, which has `size` bytes."""
        facts = (
            _PACKING_VERSION,
            self._library.panel_width(),
            self._checksum,
            self.spec.model_dump(),
            layout.entries,
        )
        memory = cached_memory(fingerprint(facts)[:24] if self._checksum else None, size, fill)
        self._borrowed.append(memory)
        for name, entry in layout.entries.items():
            check_allocation(
                self._library.add_matrix(
                    self.handle,
                    name.encode(),
                    layout.address(memory, name),
                    entry.outputs,
                    entry.inputs,
                    entry.format.encode(),
                )
            )
        return memory

    def _add_shortlist(
        self, weights: Weights, output: str, gain: Array, factors: Array, packed_output: int
    ) -> None:
        tokens, d_model = shapes_of(weights)[output]
        rank = shortlist.shortlist_rank(d_model)
        layout = Layout(self._library)
        layout.add("shortlist.reduce.weight", rank, d_model, "fp32")
        layout.add("shortlist.expand.weight", tokens, rank, "int8")
        bias_start = layout.size + self._library.shortlist_tokens_size(tokens, d_model)

        def fill(memory: Array) -> None:
            copy = shortlist.low_rank_copy(weights[output], gain * self.spec.output_scale)
            layout.pack(memory, "shortlist.reduce.weight", copy.reduce, factors)
            layout.pack(memory, "shortlist.expand.weight", copy.expand)
            self._library.pack_shortlist_tokens(
                memory.ctypes.data + layout.size, packed_output, tokens, d_model
            )
            memory[bias_start:].view(np.float32)[:] = copy.allowances + weights.get("bias", 0)

        memory = self._add_matrices(layout, bias_start + 4 * tokens, fill)
        for name, start in ((b"shortlist.tokens", layout.size), (b"shortlist.expand.bias", bias_start)):
            check_allocation(self._library.add_array(self.handle, name, memory.ctypes.data + start))

    def _add_array(self, name: str, array: Array) -> None:
        array = np.ascontiguousarray(array, np.float32)
        self._borrowed.append(array)
        check_allocation(self._library.add_array(self.handle, name.encode(), array.ctypes.data))
