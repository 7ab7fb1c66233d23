"""Opening models for use. One model is an ensemble of one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch

from nmtkit.errors import InputError
from nmtkit.models.base import pack_sources
from nmtkit.models.folder import Bundle
from nmtkit.models.search.ensemble import EnsembleStepper
from nmtkit.models.search.stepper import Stepper
from nmtkit.nn.device import choose_dtype
from nmtkit.system.log import logger


def load_bundle(
    folder: Path, device: torch.device, precision: str = "fp32", *, with_source: bool | None = None
) -> Bundle:
    """`with_source` refuses a language model if true, and any other if false."""
    dtype = choose_dtype(precision, device)
    bundle = Bundle.load(folder)
    if with_source and not bundle.task.has_source:
        raise InputError(f"{folder} is a language model, so it cannot translate. Use `nmtkit generate`.")
    if with_source is False and bundle.task.has_source:
        raise InputError(
            f"{folder} is not a language model: it reads {bundle.source} and writes {bundle.target}. "
            "Use `nmtkit translate`."
        )
    bundle.model.to(device, dtype)
    return bundle


def load_members(
    folders: Sequence[Path], device: torch.device, precision: str = "fp32", *, with_source: bool | None = None
) -> list[Bundle]:
    bundles = [load_bundle(folder, device, precision, with_source=with_source) for folder in folders]
    for folder, bundle in zip(folders[1:], bundles[1:], strict=True):
        if difference := bundle.difference_in_text(bundles[0]):
            raise InputError(
                f"{folders[0]} and {folder} cannot make an ensemble: their {difference} differ. "
                "Train its members on one prepared folder, or prepare with --vocab-from."
            )
    return bundles


class Ensemble:
    """The first model stands for all in what they share, and its search settings are the defaults."""

    def __init__(self, bundles: Sequence[Bundle], *, int8: bool = False) -> None:
        self.bundles, self.first = bundles, bundles[0]
        self.engines = [bundle.model.engine(int8=int8) for bundle in bundles]
        self.max_length = min(bundle.max_length for bundle in bundles)
        self.longest_source = min(self.max_length, max(bundle.longest_source for bundle in bundles))
        self.warned_of_tags = False
        if int8 and not all(self.engines):
            logger.warning(
                "int8 is for a Transformer on a CPU, with the compiled decoder. Falling back to fp32."
            )

    @classmethod
    def load(cls, folders: Sequence[Path], device: torch.device, precision: str) -> Self:
        return cls(load_members(folders, device, precision, with_source=True), int8=precision == "int8")

    def limit(self, length: int) -> int:
        return min(bundle.model.limit(length) for bundle in self.bundles)

    def start(self, sources: Sequence[Sequence[int]]) -> Stepper:
        members = [
            engine.start(sources, torch.get_num_threads())
            if engine
            else bundle.model.start(pack_sources(sources).apply(lambda tensor: tensor.to(self.first.device)))
            for bundle, engine in zip(self.bundles, self.engines, strict=True)
        ]
        return EnsembleStepper(members) if members[1:] else members[0]
