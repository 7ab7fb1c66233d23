"""Narrower feed-forward layers for a student. One direction of one task uses few of a teacher's units."""

import dataclasses
import functools
from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn

from nmtkit.data.pairs import Pair
from nmtkit.models.base import Batch
from nmtkit.models.weights import build_module
from nmtkit.store.directions import Direction
from nmtkit.store.model import LoadedModel

_MEASURED_PAIRS = 600
_PAIRS_AT_ONCE = 32


def _contributions(
    model: LoadedModel, direction: Direction, names: Collection[str], pairs: Sequence[Pair]
) -> dict[str, Tensor]:
    """For each unit of each named layer, the sum of the squares of what it adds to the layer's output."""
    module = build_module(model)
    totals = {}

    def add(total: Tensor, outer: nn.Module, inputs: tuple[Tensor]) -> None:
        total += inputs[0].square().sum(0) * outer.get_parameter("weight").square().sum(0)

    for name in names:
        outer = module.get_submodule(f"{name}.outer")
        totals[name] = torch.zeros(outer.get_parameter("weight").shape[1])
        outer.register_forward_pre_hook(functools.partial(add, totals[name]))
    sample = sorted(pairs[:: max(1, len(pairs) // _MEASURED_PAIRS)], key=lambda pair: len(pair[0]))
    longest = model.max_length
    for start in range(0, len(sample), _PAIRS_AT_ONCE):
        sources, targets = zip(*sample[start : start + _PAIRS_AT_ONCE], strict=True)
        batch = Batch.of_templates(
            [ids[:longest] for ids in model.source_subwords.encode(sources)],
            [ids[:longest] for ids in model.target_subwords.encode(targets)],
            [direction.template] * len(sources),
        )
        module(batch.source, batch.target)
    return totals


@torch.no_grad()
def narrowed(
    model: LoadedModel, direction: Direction, names: Collection[str], d_ff: int, pairs: Sequence[Pair]
) -> LoadedModel:
    """The model with `d_ff` units in the named feed-forward layers. The caller has to drop any others."""
    weights = dict(model.weights)
    for name, totals in _contributions(model, direction, names, pairs).items():
        kept = totals.topk(d_ff).indices.sort().values.numpy()
        weights[f"{name}.outer.weight"] = weights[f"{name}.outer.weight"][:, kept]
        for part in weights.keys() & {f"{name}.inner.weight", f"{name}.inner.bias"}:
            halves = weights[part].reshape(-1, len(totals), *weights[part].shape[1:])  # two, if it is gated
            weights[part] = halves[:, kept].reshape(-1, *weights[part].shape[1:])
    return dataclasses.replace(model, weights=weights, architecture={**model.architecture, "d_ff": d_ff})
