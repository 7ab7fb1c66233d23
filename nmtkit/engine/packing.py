"""A Transformer's weights, laid out as the C files read them."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.engine import structures as c

if TYPE_CHECKING:
    from nmtkit.models.transformer import Transformer

_NO_WINDOW = 2**30


class Packing:
    """`model` points into tensors that this keeps alive. In int8, each output's weights have one step."""

    @torch.no_grad()
    def __init__(self, source: "Transformer", panel: int, *, int8: bool) -> None:
        self._panel, self._int8 = panel, int8
        self._tensors: list[Tensor] = []
        config = source.config
        d_model, heads, d_k, d_v = config.attention_sizes
        source_embedding = source.source_embedding or source.embedding
        self.model = c.Model(
            *(d_model, config.d_ff, heads, d_k, d_v),
            min(config.attention_window or _NO_WINDOW, _NO_WINDOW),
            min(config.max_distance, _NO_WINDOW),
            c.POSITIONS.index(config.positions),
            c.ACTIVATIONS.index(config.activation),
            config.norm == "pre",
            source.place.scale,
            self._stack(source_embedding, source.source_positions, source.encoder, source.encoder_norm),
            self._stack(source.embedding, source.target_positions, source.decoder, source.decoder_norm),
            self._matrix(source.output_weight, source.output_bias),
        )

    def _address(self, tensor: Tensor | None) -> int | None:
        if tensor is None:
            return None
        self._tensors.append(tensor.detach().contiguous())
        return self._tensors[-1].data_ptr()

    def _weight(self, module: Any) -> int | None:
        return self._address(getattr(module, "weight", None))

    def _matrix(self, weight: Tensor, bias: Tensor | None) -> c.Matrix:
        outputs, inputs = weight.shape
        spare = -outputs % self._panel
        bias = F.pad(weight.new_zeros(outputs) if bias is None else bias, (0, spare))
        weight = F.pad(weight, (0, 0, 0, spare)) if spare else weight
        scales = sums = None
        if self._int8:
            scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_(min=1e-30) / 127
            levels = (weight / scales[:, None]).round_()
            sums = levels.sum(1) * scales
            weight = F.pad(levels.to(torch.int8), (0, -inputs % 4)).view(torch.int32)
        panels = weight.unflatten(0, (-1, self._panel)).mT
        return c.Matrix(inputs, outputs, *map(self._address, (panels, bias, scales, sums)))

    def _linear(self, linear: nn.Linear) -> c.Matrix:
        return self._matrix(linear.weight, linear.bias)

    def _norm(self, norm: nn.Module) -> c.Norm:
        return c.Norm(self._weight(norm), self._address(getattr(norm, "bias", None)))

    def _sub_layer(self, first: nn.Linear, second: nn.Linear, residual: Any) -> c.SubLayer:
        return c.SubLayer(self._linear(first), self._linear(second), self._norm(residual.norm))

    def _layer(self, layer: Any) -> c.Layer:
        own, feed, cross = layer.self_attention, layer.feed_forward, getattr(layer, "cross_attention", None)
        return c.Layer(
            self._sub_layer(own.qkv, own.out, layer.around_self),
            self._sub_layer(cross.q, cross.out, layer.around_cross) if cross else c.SubLayer(),
            self._sub_layer(feed.inner, feed.outer, layer.around_feed),
            self._linear(cross.kv) if cross else c.Matrix(),
            *(self._weight(getattr(own.relation, name, None)) for name in ("to_keys", "to_values")),
        )

    def _stack(
        self, embedding: nn.Embedding, positions: nn.Embedding | None, layers: nn.ModuleList, norm: nn.Module
    ) -> c.Stack:
        packed = (c.Layer * len(layers))(*map(self._layer, layers))
        return c.Stack(
            self._weight(embedding), self._weight(positions), packed, len(layers), self._norm(norm)
        )
