"""A checkpoint's weights, renamed and rearranged into those that our spec lists."""

import math
import re

import numpy as np

from nmtkit.convert.families import T5, Bart, Family
from nmtkit.convert.vocabularies import Side
from nmtkit.store.specs import TransformerSpec
from nmtkit.store.weights import Array, Weights
from nmtkit.vocab import Sizes

_LAYER_NUMBER = re.compile(r"(encoder|decoder)\.(?:block|layers)\.(\d+)\.")
_TARGET_EMBEDDINGS = (
    "decoder.embed_tokens.weight",
    "shared.weight",
    "encoder.embed_tokens.weight",
    "lm_head.weight",
)


class Misfit(Exception):
    """The weights are not those that the config describes."""


class WeightConverter:
    def __init__(self, family: Family, weights: Weights, source: Side, target: Side) -> None:
        self._family = family
        self._weights = weights
        self._names = {name.removeprefix("model."): name for name in weights}
        self._source = source
        self._target = target

    def _read(self, *names: str) -> Array:
        """The first of these that the checkpoint has. It keeps a tied matrix under any one of its names."""
        for name in names:
            if name in self._names:
                return self._weights[self._names[name]].astype(np.float32, copy=False)
        raise Misfit(f"it lacks the weights {names[0]}")

    def has_own_output_matrix(self) -> bool:
        """Whether the output matrix differs from the embeddings, and is not a stale copy of tied ones."""
        if "lm_head.weight" not in self._names:
            return False
        # transformers 5 calls every T5 tied, so there only the weights can tell.
        if self._family.tie_word_embeddings and not isinstance(self._family, T5):
            return False
        return not np.array_equal(self._read("lm_head.weight"), self._read(*_TARGET_EMBEDDINGS))

    def convert(self, spec: TransformerSpec, sizes: Sizes) -> dict[str, Array]:
        depths = {"encoder": spec.encoder_layers, "decoder": spec.decoder_layers}
        for found in filter(None, map(_LAYER_NUMBER.match, self._names)):
            if int(found[2]) >= depths[found[1]]:
                raise Misfit(f"it has more than {depths[found[1]]} {found[1]} layers")
        converted = {}
        for weight in spec.weights(sizes):
            converted[weight.name] = array = self._convert_one(weight.name, spec)
            if array.shape != weight.shape:
                raise Misfit(f"{weight.name} has the shape {array.shape}, not {weight.shape}")
        return converted

    def _convert_one(self, name: str, spec: TransformerSpec) -> Array:
        if name == "embedding.weight":
            return _reordered(self._read(*_TARGET_EMBEDDINGS), self._target)
        if name == "source_embedding.weight":
            return _reordered(self._read("encoder.embed_tokens.weight", *_TARGET_EMBEDDINGS), self._source)
        if name == "output.weight":
            return _reordered(self._read("lm_head.weight"), self._target)
        if name == "bias":
            if "final_logits_bias" not in self._names:
                return np.zeros(len(self._target.rows), np.float32)
            return _reordered(self._read("final_logits_bias").flatten(), self._target)
        if name.endswith("_positions.weight"):
            return self._positions("encoder" if name.startswith("source") else "decoder", spec)

        parts = [self._read(theirs) for theirs in self._their_names(name, spec)]
        if isinstance(self._family, T5) and name.endswith((".qkv.weight", ".q.weight")):
            # T5 does not divide attention scores by sqrt(d_k). We do, so its queries grow by as much.
            parts[0] = parts[0] * np.float32(math.sqrt(self._family.d_kv))
        if len({part.shape[1:] for part in parts}) > 1:
            raise Misfit(f"the parts of {name} differ in shape")
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _their_names(self, name: str, spec: TransformerSpec) -> list[str]:
        module, _, kind = name.rpartition(".")
        stack = module[: len("encoder")]
        number = re.search(r"\d+", module)
        pattern = re.sub(r"\d+", "{n}", module)
        names = self._family.names
        theirs = names.get(pattern) or names[pattern.replace(stack, "{stack}", 1)]
        if spec.gated and module.endswith("inner"):
            theirs += "_[0|1]"
        before, *choices, after = re.split(r"[\[|\]]", theirs) if "[" in theirs else (theirs, "", "")
        return [
            f"{before}{choice}{after}.{kind}".format(stack=stack, n=number and number[0])
            for choice in choices
        ]

    def _positions(self, stack: str, spec: TransformerSpec) -> Array:
        family = self._family
        assert isinstance(family, Bart)
        stored = f"{stack}.embed_positions.weight"
        if family.sinusoid_shift is None or stored in self._names:
            return self._read(stored)[family.first_position :][: spec.max_positions]
        # All the sines come first, and then all the cosines.
        half = spec.d_model / 2
        rates = 10_000 ** (-np.arange(math.ceil(half)) / (half - family.sinusoid_shift))
        angles = (family.first_position + np.arange(spec.max_positions))[:, None] * rates
        table = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)
        return table[:, : spec.d_model].astype(np.float32)


def _reordered(matrix: Array, side: Side) -> Array:
    """The matrix with a row for each of our ids."""
    if len(matrix) != len(side.rows):
        raise Misfit(f"it has {len(matrix):,} embeddings, not {len(side.rows):,}")
    return matrix[side.rows]
