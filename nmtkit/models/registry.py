"""The table of architectures. A new one is a file and a row here, or an entry point in another package."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nmtkit.errors import InputError, suggest
from nmtkit.models import gru, transformer, transformer_lm
from nmtkit.models.base import Model
from nmtkit.settings import Settings
from nmtkit.vocab import Sizes

ENTRY_POINT_GROUP = "nmtkit.architectures"

_TENSOR_COST = 1000
_RANDOM_STARTS = (
    Tensor.uniform_,
    Tensor.normal_,
    nn.init.uniform_,
    nn.init.normal_,
    nn.init.kaiming_uniform_,
)


@dataclass(frozen=True)
class Architecture:
    config: type[Settings]
    build: Callable[[Any, Sizes], Model]
    """Takes a config and the sizes of the vocabularies."""
    preset: Mapping[str, Any] = field(default_factory=dict)


ARCHITECTURES = {
    name: Architecture(transformer.TransformerConfig, transformer.Transformer, preset)
    for name, preset in transformer.PRESETS.items()
} | {
    "transformer-lm": Architecture(transformer_lm.LanguageModelConfig, transformer_lm.LanguageModel),
    "gru": Architecture(gru.GruConfig, gru.Gru),
}


class _Restoring(TorchFunctionMode):
    """Spares a model its random start, and stops one that outgrows its weights before it fills the memory."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        # Twice is enough for any buffers. Each tensor also costs a little, however small.
        self._room = 2 * sum(weight.numel() + _TENSOR_COST for weight in weights.values()) + 2**20

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _RANDOM_STARTS:
            return args[0] if args else kwargs["tensor"]
        result = function(*args, **kwargs)
        if function is torch.empty:
            self._room -= result.numel() + _TENSOR_COST
            if self._room < 0:
                raise RuntimeError("the architecture is larger than its weights")
        return result


@dataclass(frozen=True)
class ModelSpec:
    """An architecture's name with all its settings: a recipe's `model`, resolved."""

    arch: str
    config: Settings
    architecture: Architecture = field(compare=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], place: Callable[[str], str] = str) -> "ModelSpec":
        settings = dict(values)
        name = str(settings.pop("arch", "transformer-base"))
        if name in ARCHITECTURES:
            architecture = ARCHITECTURES[name]
        elif name in (outside := entry_points(group=ENTRY_POINT_GROUP)).names:
            architecture = outside[name].load()
        else:
            hint = suggest(name, [*ARCHITECTURES, *outside.names])
            raise InputError(f"{place('arch')}: there is no architecture {name!r}. {hint}")
        return cls(name, architecture.config.parse({**architecture.preset, **settings}, place), architecture)

    def dump(self) -> dict[str, Any]:
        return {"arch": self.arch, **self.config.model_dump(mode="json")}

    def build(self, sizes: Sizes) -> Model:
        return self.architecture.build(self.config, sizes)

    def restore(self, sizes: Sizes, weights: Mapping[str, Tensor]) -> Model:
        """The model with these weights, ready for use. Raises RuntimeError if they do not fit."""
        # Loading should not move the caller's random state.
        with torch.random.fork_rng([]), _Restoring(weights):
            model = self.build(sizes)
        model.load_state_dict(weights)
        return model.eval()
