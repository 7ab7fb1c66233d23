"""LoRA (Hu et al., 2022): the model is frozen, and each linear layer learns a change of low rank."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.errors import InputError
from nmtkit.models.base import Model
from nmtkit.models.weights import ModuleWeights, to_array
from nmtkit.nn.ops.linear import Linear
from nmtkit.store.weights import Array

_DOWN_SIZE = 0.1  # the root mean square that `down` starts with


class Adapter(nn.Module):
    """It adds scale * up @ down to a weight.

    The scale follows the size of the weight, so a learning rate means the same for every model.
    """

    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        rank = min(rank, outputs, inputs)
        self.down = nn.Parameter(_DOWN_SIZE * torch.randn(rank, inputs))
        self.up = nn.Parameter(torch.zeros(outputs, rank))
        self.scale = float(weight.detach().square().mean().sqrt()) / (_DOWN_SIZE * math.sqrt(rank))

    def add_to(self, y: Tensor, x: Tensor) -> Tensor:
        """The adapted layer's output, from the frozen one's."""
        return y + F.linear(self.scale * F.linear(x, self.down), self.up)

    @torch.no_grad()
    def merged_into(self, weight: Tensor) -> Tensor:
        return torch.addmm(weight, self.up, self.down, alpha=self.scale)


class Adapters(nn.Module):
    """An adapter for each linear layer that is not frozen yet. Making them freezes the whole model."""

    def __init__(self, model: Model, rank: int) -> None:
        super().__init__()
        layers = {
            name: layer
            for name, layer in model.named_modules()
            if isinstance(layer, Linear) and layer.weight.requires_grad
        }
        if not layers:
            raise InputError("train.lora_rank: no linear layer of this model is left to adapt.")
        self.by_weight = {f"{name}.weight": Adapter(layer.weight, rank) for name, layer in layers.items()}
        self.adapters = nn.ModuleList(self.by_weight.values())
        for layer, adapter in zip(layers.values(), self.by_weight.values(), strict=True):
            layer.adapter = adapter.add_to
        model.requires_grad_(False)


class MergedWeights(ModuleWeights):
    """A live view of a model's weights with its adapters merged in. They make an ordinary model."""

    def __init__(self, model: Model, adapters: Adapters) -> None:
        super().__init__(model)
        self._adapters = adapters.by_weight

    def __getitem__(self, name: str) -> Array:
        if adapter := self._adapters.get(name):
            return to_array(adapter.merged_into(self._tensors[name]))
        return super().__getitem__(name)
