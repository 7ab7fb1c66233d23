"""A model with all that it needs to run, and its folder on disk."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from nmtkit.errors import NmtkitError
from nmtkit.models.base import Model
from nmtkit.models.registry import ModelSpec
from nmtkit.search.settings import SearchSettings
from nmtkit.store import formats
from nmtkit.store.documents import ModelDocument
from nmtkit.store.formats import WEIGHTS_FILE
from nmtkit.system.files import DamagedError, checksums, member, staged_folder, verify
from nmtkit.tasks import TASKS, Task, find_task
from nmtkit.vocab import Subwords, Vocabulary


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    try:
        # Names that share one tensor are each given a copy, which the format requires.
        seen: set[int] = set()
        apart = {}
        for name, tensor in tensors.items():
            apart[name] = tensor.detach().to("cpu", copy=tensor.data_ptr() in seen).contiguous()
            seen.add(tensor.data_ptr())
        save_file(apart, path)
    except SafetensorError as error:
        raise NmtkitError(f"Cannot write {path}: {error}") from None
    path.chmod(path.parent.stat().st_mode & 0o666)  # the library would let only its owner read it


def weights_checksum(folder: Path) -> str:
    return str(formats.MODEL.read(folder)["checksums"][WEIGHTS_FILE])


def first_non_finite(tensors: Mapping[str, Tensor]) -> str | None:
    return next((name for name, tensor in tensors.items() if not tensor.sum().isfinite()), None)


def _read_weights(folder: Path) -> dict[str, Tensor]:
    path = member(folder, WEIGHTS_FILE)
    try:
        weights = load_file(path)
    except SafetensorError as error:
        raise DamagedError(f"{path} is damaged: {error}") from None
    if name := first_non_finite(weights):
        raise DamagedError(f"{path}: the weights of {name} hold NaN or infinity.")
    return weights


@dataclass(frozen=True)
class Bundle:
    model: Model
    spec: ModelSpec
    vocabulary: Vocabulary
    source: str
    target: str
    max_length: int
    """The most subwords that a training sentence could have. A longer sentence is translated in parts."""
    longest_source: int
    """The most that one did have. A longer line is translated sentence by sentence."""
    search: SearchSettings
    task: Task = TASKS["translate"]

    @property
    def device(self) -> torch.device:
        return self.model.output_weight.device

    @property
    def source_subwords(self) -> Subwords:
        return self.vocabulary[self.source]

    @property
    def target_subwords(self) -> Subwords:
        return self.vocabulary[self.target]

    def difference_in_text(self, other: "Bundle") -> str | None:
        """What keeps two models from reading and writing the same ids with the same meaning."""
        ours, theirs = (
            [side.describe() for side in (one.source_subwords, one.target_subwords)] for one in (self, other)
        )
        if ours != theirs:
            return "vocabularies"
        # With a vocabulary for each side, the languages' names add nothing.
        same = (self.source, self.target) == (other.source, other.target) or ours[0] != ours[1]
        return None if same else "languages"

    def write(self, folder: Path) -> None:
        """Fill an empty folder."""
        weights = self.model.state_dict()
        if name := first_non_finite(weights):
            raise NmtkitError(f"The weights of {name} hold NaN or infinity, so they were not saved.")
        save_tensors(weights, folder / WEIGHTS_FILE)
        self.vocabulary.save(folder)
        config: ModelDocument = {
            "task": self.task.name,
            "model": self.spec.dump(),
            "source": self.source,
            "target": self.target,
            "max_length": self.max_length,
            "longest_source": self.longest_source,
            "search": self.search.model_dump(),
            "subwords": self.vocabulary.describe(),
            "checksums": checksums(folder),
        }
        formats.MODEL.write(folder, config)

    def save(self, folder: Path) -> None:
        with staged_folder(folder) as staged:
            self.write(staged)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read and verify a model folder. The model is on the CPU, in evaluation mode."""
        document = folder / formats.MODEL.document
        config = formats.MODEL.read(folder)
        vocabulary = Vocabulary.load(folder, config["subwords"])
        task = find_task(config["task"], str(document))
        spec = ModelSpec.parse(config["model"], lambda key: f"{document}: model.{key}")
        search = SearchSettings.parse(config["search"], lambda key: f"{document}: search.{key}")
        source, target, max_length = (
            config["source"],
            config["target"],
            min(max(1, int(config["max_length"])), 2**15),
        )
        longest_source, sizes = int(config["longest_source"]), vocabulary.sizes(source, target)
        weights = _read_weights(folder)
        verify(folder, config["checksums"])
        try:
            model = spec.restore(sizes, weights)
        except RuntimeError:
            raise DamagedError(
                f"{folder / WEIGHTS_FILE} does not fit the architecture in {document}."
            ) from None
        return cls(
            model,
            spec,
            vocabulary,
            source,
            target,
            model.limit(max_length),
            longest_source,
            search,
            task,
        )
