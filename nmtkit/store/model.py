"""A model with everything that it needs to run, and its folder on disk. None of it needs torch."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from nmtkit.errors import NmtkitError, is_out_of_memory
from nmtkit.settings import Settings
from nmtkit.store import formats
from nmtkit.store.directions import Direction, Directions
from nmtkit.store.documents import ModelDocument, Origin
from nmtkit.store.formats import WEIGHTS_FILE
from nmtkit.store.search_settings import SearchSettings
from nmtkit.store.specs import DEFAULT_ARCHITECTURE, PRESETS, TransformerSpec
from nmtkit.store.verified import VerificationRecord
from nmtkit.store.weights import MappedWeights, Weights, first_non_finite, shapes_of, write_weights
from nmtkit.system.files import DamagedError, checksums, member, staged_folder, verify
from nmtkit.system.unicode import PLAIN_FORMS, normalize
from nmtkit.vocab import Sizes, Subwords, Vocabulary

_IMPOSSIBLE_LOGIT = -1e4  # fp16 can hold it


@dataclass(frozen=True)
class LoadedModel:
    architecture: Mapping[str, Any]
    """A recipe's `model` section: `arch`, and every setting."""
    weights: Weights
    vocabulary: Vocabulary
    directions: Directions
    max_length: int
    """The limit on a training sentence's tokens. A longer sentence is translated in parts."""
    longest_source: int
    """The tokens in the longest training source."""
    search: SearchSettings
    task: str = "translate"
    banned: tuple[int, ...] = ()
    """The tokens that a search may not write, beside those that the vocabulary bans."""
    origin: Origin | None = None
    invisible_in_sources: str | None = None
    """The no-break spaces and other invisible characters that its training sources had, if that is known."""
    precision: Literal["fp32", "int8"] = "fp32"
    """What it translates in on a CPU, unless the user chooses."""
    folder: Path = field(default=Path(), compare=False)
    """Where it was loaded from, for messages."""

    @property
    def arch(self) -> str:
        return str(self.architecture.get("arch", DEFAULT_ARCHITECTURE))

    @property
    def weights_checksum(self) -> str | None:
        """The verified checksum of the weights' file. None if the weights did not come from a folder."""
        return self.weights.checksum if isinstance(self.weights, MappedWeights) else None

    @functools.cached_property
    def spec(self) -> Settings | None:
        """The spec of a built-in architecture, or None for one from another package."""
        if self.arch not in PRESETS:
            return None
        preset = PRESETS[self.arch]
        values = {key: value for key, value in self.architecture.items() if key != "arch"}
        return preset.spec.parse({**preset.values, **values}, self.location_of)

    def location_of(self, key: str) -> str:
        return f"{self.folder / formats.MODEL.document}: model.{key}"

    @property
    def direction(self) -> Direction:
        """The first direction. All of a model's directions have the same vocabularies."""
        return self.directions.entries[0]

    @property
    def source_subwords(self) -> Subwords:
        return self.vocabulary[self.direction.source]

    @property
    def target_subwords(self) -> Subwords:
        return self.vocabulary[self.direction.target]

    @property
    def sizes(self) -> Sizes:
        return self.vocabulary.sizes(self.direction.source, self.direction.target)

    @functools.cached_property
    def _unfamiliar_characters(self) -> dict[int, str]:
        """Where the training text is not known, a character is familiar if it has a subword of its own."""
        familiar = self.invisible_in_sources
        if familiar is None:
            familiar = "".join(self.source_subwords.pieces)
        return {
            ord(character): plain for character, plain in PLAIN_FORMS.items() if character not in familiar
        }

    def readable(self, source: str) -> str:
        """A source in its normal form, and without the invisible characters that would derail the model."""
        return normalize(source if source.isascii() else source.translate(self._unfamiliar_characters))

    def vocabulary_mismatch(self, other: "LoadedModel") -> str | None:
        """What stops two models from giving the same ids the same meaning, if anything does."""
        source, target = self.source_subwords.identity, self.target_subwords.identity
        if (source, target) != (other.source_subwords.identity, other.target_subwords.identity):
            return "vocabularies"
        if [one.template for one in self.directions.entries] != [
            one.template for one in other.directions.entries
        ]:
            return "languages"
        # With a vocabulary for each side, what the languages are called makes no difference.
        return "languages" if source == target and self.directions != other.directions else None

    def write(self, folder: Path) -> None:
        """Fill an empty folder."""
        weights = dict(self.weights)
        if name := first_non_finite(weights):
            raise NmtkitError(f"The weights of {name} hold NaN or infinity, so they were not saved.")
        write_weights(weights, folder / WEIGHTS_FILE)
        self.vocabulary.save(folder)
        formats.MODEL.write(
            folder,
            {
                "task": self.task,
                "model": dict(self.architecture),
                **self.directions.dump(),
                "banned": list(self.banned),
                "origin": self.origin,
                "invisible_in_sources": self.invisible_in_sources,
                "precision": self.precision,
                "max_length": self.max_length,
                "longest_source": self.longest_source,
                "search": self.search.model_dump(),
                "subwords": self.vocabulary.describe(),
                "checksums": checksums(folder),
            },
        )

    def save(self, folder: Path) -> None:
        with staged_folder(folder) as staged:
            self.write(staged)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Open a model folder, and verify it. Files that have not changed since then are not read again."""
        document = formats.MODEL.read(folder)
        path = folder / formats.MODEL.document
        with loading(folder):
            vocabulary = Vocabulary.load(folder, document["subwords"])
            weights = MappedWeights(member(folder, WEIGHTS_FILE))
            model = cls(
                architecture=document["model"],
                vocabulary=vocabulary,
                weights=weights,
                directions=Directions.parse(document),
                max_length=document["max_length"],
                longest_source=document["longest_source"],
                search=SearchSettings.parse(document["search"], lambda key: f"{path}: search.{key}"),
                task=document["task"],
                banned=tuple(document["banned"]),
                origin=document["origin"],
                invisible_in_sources=document["invisible_in_sources"],
                precision=document.get("precision", "fp32"),
                folder=folder,
            )
            record = _verification_record(folder, document)
            is_new = WEIGHTS_FILE not in document["checksums"] or not record.exists()
            if is_new:
                _verify(folder, document["checksums"], weights)
            weights.checksum = document["checksums"].get(WEIGHTS_FILE)
            if not model.fits_its_spec():
                raise model.shape_mismatch_error()
        source_size, target_size = len(model.source_subwords), len(model.target_subwords)
        if not model.directions.fit(source_size, target_size) or max(model.banned, default=0) >= target_size:
            raise DamagedError(f"{path} is damaged: it names ids that are not in the vocabulary.")
        if is_new:
            record.save()
        _leave_padding_out_of_softmax(model, weights)
        return model

    def fits_its_spec(self) -> bool:
        """Whether a Transformer has exactly the weights that its spec lists. torch checks other models."""
        if not isinstance(self.spec, TransformerSpec):
            return True
        shapes = shapes_of(self.weights)
        listed = self.spec.weights(self.sizes)
        return all(shapes.pop(weight.name, None) == weight.shape for weight in listed) and not shapes

    def shape_mismatch_error(self) -> DamagedError:
        document = self.folder / formats.MODEL.document
        return DamagedError(f"{self.folder / WEIGHTS_FILE} does not fit the architecture in {document}.")


def _verification_record(folder: Path, document: ModelDocument) -> VerificationRecord:
    return VerificationRecord(folder, document["checksums"] | {formats.MODEL.document: ""})


def is_verified(folder: Path) -> bool:
    """Whether the model has been loaded before, and none of its files has changed since."""
    return _verification_record(folder, formats.MODEL.read(folder)).exists()


def _verify(folder: Path, recorded: dict[str, str], weights: Weights) -> None:
    if name := first_non_finite(weights):
        raise DamagedError(f"{folder / WEIGHTS_FILE}: the weights of {name} hold NaN or infinity.")
    verify(folder, recorded)


def _leave_padding_out_of_softmax(model: LoadedModel, weights: MappedWeights) -> None:
    """Marian has no padding token. transformers adds one, whose logit would take a share of each softmax."""
    subwords = model.target_subwords
    if subwords.kind == "marian" and model.origin and "bias" in weights and "<pad>" in subwords.pieces:
        bias = weights["bias"]
        bias[subwords.pieces.index("<pad>")] = _IMPOSSIBLE_LOGIT
        weights.replaced["bias"] = bias


@contextlib.contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Name memory as the cause if it runs out, so that nobody takes the model to be damaged."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise NmtkitError(f"There is too little memory to load {folder}.") from None
        raise


def weights_checksum(folder: Path) -> str:
    return formats.MODEL.read(folder)["checksums"].get(WEIGHTS_FILE, "")
