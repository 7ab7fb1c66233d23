"""The table from an architecture's name to its torch module. Another package adds to it by an entry point."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any

from nmtkit.errors import InputError, suggest
from nmtkit.models.base import Model
from nmtkit.models.gru import Gru
from nmtkit.models.transformer import Transformer
from nmtkit.models.transformer_lm import LanguageModel
from nmtkit.settings import Settings
from nmtkit.store.specs import (
    DEFAULT_ARCHITECTURE,
    ENTRY_POINT_GROUP,
    PRESETS,
    GruSpec,
    LanguageModelSpec,
    TransformerSpec,
)
from nmtkit.vocab import Sizes


@dataclass(frozen=True)
class Architecture:
    config: type[Settings]
    build: Callable[[Any, Sizes], Model]
    """Takes a config and the sizes of the vocabularies."""
    preset: Mapping[str, Any] = field(default_factory=dict)


_MODULES: dict[type[Settings], Callable[[Any, Sizes], Model]] = {
    TransformerSpec: Transformer,
    LanguageModelSpec: LanguageModel,
    GruSpec: Gru,
}
ARCHITECTURES = {
    name: Architecture(preset.spec, _MODULES[preset.spec], preset.values) for name, preset in PRESETS.items()
}


@dataclass(frozen=True)
class ModelConfig:
    """A recipe's `model` section, resolved: an architecture's name with all its settings."""

    arch: str
    spec: Settings
    architecture: Architecture = field(compare=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], location_of: Callable[[str], str] = str) -> "ModelConfig":
        settings = dict(values)
        name = str(settings.pop("arch", DEFAULT_ARCHITECTURE))
        if name in ARCHITECTURES:
            architecture = ARCHITECTURES[name]
        elif name in (outside := entry_points(group=ENTRY_POINT_GROUP)).names:
            architecture = outside[name].load()
        else:
            hint = suggest(name, [*ARCHITECTURES, *outside.names])
            raise InputError(f"{location_of('arch')}: there is no architecture {name!r}. {hint}")
        spec = architecture.config.parse({**architecture.preset, **settings}, location_of)
        return cls(name, spec, architecture)

    def dump(self) -> dict[str, Any]:
        return {"arch": self.arch, **self.spec.model_dump(mode="json")}

    def build(self, sizes: Sizes) -> Model:
        return self.architecture.build(self.spec, sizes)
