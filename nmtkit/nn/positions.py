"""Positional encodings: sinusoids that are added to embeddings, and relative positions in self-attention."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from nmtkit.nn.dot_product import attend, attention_weights

Offsets = Callable[[], Tensor]
"""Computes [queries or 1, keys]: a key's position minus its query's. It is lazy, as most models need none."""


def sinusoids(length: int, d_model: int, device: torch.device) -> Tensor:
    """The table, [at least `length`, d_model], in fp32: half precision cannot tell position 256 from 257."""
    return _table(max(256, 1 << length.bit_length()), d_model, device)


@functools.lru_cache(maxsize=8)
@torch.inference_mode(False)  # a table first made while translating may later serve in training
def _table(length: int, d_model: int, device: torch.device) -> Tensor:
    rates = 10_000 ** (-torch.arange(0, d_model, 2, dtype=torch.float64) / d_model)
    angles = torch.arange(length)[:, None] * rates
    interleaved = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
    return interleaved[:, :d_model].to(device, torch.float32)


class RelativePositions(nn.Module):
    """The way that self-attention uses positions. This base class ignores them."""

    uses_offsets = False

    def rotate(
        self, q: Tensor, k: Tensor, position: Tensor | int | None, length: int
    ) -> tuple[Tensor, Tensor]:
        """Apply rotary positions, if any: `position` for one step, or 0 to `length` - 1 if it is None."""
        return q, k

    def add_bias(self, mask: Tensor, q: Tensor, offsets: Offsets) -> Tensor:
        """The mask plus any positional bias, to be added to the attention scores."""
        return mask

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, offsets: Offsets) -> Tensor:
        return attend(q, k, v, self.add_bias(mask, q, offsets))


class Rotary(RelativePositions):
    """RoPE (Su et al., 2021): each pair of neighbouring dimensions is rotated by its angle."""

    def rotate(
        self, q: Tensor, k: Tensor, position: Tensor | int | None, length: int
    ) -> tuple[Tensor, Tensor]:
        table = sinusoids(length, q.shape[3], q.device)[slice(length) if position is None else position]
        rotations = torch.complex(table[..., 1::2], table[..., ::2])

        def rotated(x: Tensor) -> Tensor:
            pairs = torch.view_as_complex(x.float().contiguous().unflatten(3, (-1, 2)))
            return torch.view_as_real(pairs * rotations).flatten(3).to(x.dtype)

        return rotated(q), rotated(k)

    def rotate_packed(self, x: Tensor, positions: Tensor) -> Tensor:
        """The same for [tokens, heads, d]. It needs no table or complex numbers, so it can be compiled."""
        d = x.shape[2]
        rates = 10_000 ** (-torch.arange(0, d, 2, device=x.device) / d)
        angles = positions[:, None, None] * rates
        cos, sin = angles.cos(), angles.sin()
        even, odd = x.float().unflatten(2, (-1, 2)).unbind(3)
        return torch.stack([even * cos - odd * sin, even * sin + odd * cos], dim=3).flatten(2).to(x.dtype)


class Alibi(RelativePositions):
    """ALiBi (Press et al., 2022): head h of H subtracts 2^(-8h / H) times the distance from each score."""

    uses_offsets = True

    def add_bias(self, mask: Tensor, q: Tensor, offsets: Offsets) -> Tensor:
        slopes = torch.arange(1, len(q) + 1, device=q.device).mul(-8 / len(q)).exp2()
        return mask - slopes.view(-1, 1, 1, 1) * offsets().abs()


class BucketedBias(RelativePositions):
    """T5's relative bias (Raffel et al., 2020): each head learns a bias for each bucket of offsets."""

    uses_offsets = True
    buckets: Tensor

    def __init__(self, table: nn.Embedding, buckets: list[int]) -> None:
        """`buckets` has the bucket of each offset, from the most negative to the most positive."""
        super().__init__()
        self._table = (table,)  # all the layers of a stack share it, so it is stored once, by their model
        self._max_distance = len(buckets) // 2
        self.register_buffer("buckets", torch.tensor(buckets), persistent=False)

    def add_bias(self, mask: Tensor, q: Tensor, offsets: Offsets) -> Tensor:
        clipped = offsets().clamp(-self._max_distance, self._max_distance)
        bias: Tensor = self._table[0](self.buckets[clipped + self._max_distance])  # [queries, keys, heads]
        return mask + bias.permute(2, 0, 1)[:, None]


class Shaw(RelativePositions):
    """Shaw et al. (2018): each clipped offset has vectors that are added to the key and to the value.

    The heads share them. A query is multiplied by each vector once, and not once for each key.
    """

    uses_offsets = True

    def __init__(self, max_distance: int, d_k: int, d_v: int) -> None:
        super().__init__()
        self.max_distance = max_distance
        self.to_keys = nn.Embedding(2 * max_distance + 1, d_k)
        self.to_values = nn.Embedding(2 * max_distance + 1, d_v)

    def _rows(self, q: Tensor, offsets: Offsets) -> Tensor:
        rows = offsets().clamp(-self.max_distance, self.max_distance) + self.max_distance
        return rows.expand(*q.shape[:3], -1)

    def add_bias(self, mask: Tensor, q: Tensor, offsets: Offsets) -> Tensor:
        by_offset = q @ (self.to_keys.weight.T * q.shape[3] ** -0.5)
        return torch.add(mask, by_offset.gather(3, self._rows(q, offsets)))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, offsets: Offsets) -> Tensor:
        weights = attention_weights(q, k, self.add_bias(mask, q, offsets))
        by_offset = weights.new_zeros(*q.shape[:3], self.to_values.num_embeddings)
        return weights @ v + by_offset.scatter_add(3, self._rows(q, offsets), weights) @ self.to_values.weight
