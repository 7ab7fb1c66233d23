"""The table of architectures. A new one is a file and a row here, or an entry point in another package."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any

from nmtkit.errors import InputError, suggest
from nmtkit.models import gru, transformer, transformer_lm
from nmtkit.models.base import Model
from nmtkit.settings import Settings
from nmtkit.text.subwords import Sizes

ENTRY_POINT_GROUP = "nmtkit.architectures"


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
