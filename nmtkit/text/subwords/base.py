"""What every subword model offers."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

from nmtkit.errors import InputError
from nmtkit.files import DamagedError, fingerprint, member

UNK, BOS, EOS = range(3)
SPECIAL_PIECES = ("<unk>", "<s>", "</s>")

# The share of the text whose characters get pieces of their own. Rarer ones are spelt in bytes.
CHARACTER_COVERAGE = 0.9999


def _hash(files: dict[str, bytes]) -> str:
    return fingerprint({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})


def too_small(size: int, minimum: int) -> InputError:
    return InputError(
        f"A vocabulary of {size} is too small: the characters of this text, the 256 bytes and the special "
        f"tokens need a minimum of {minimum}. Raise --vocab-size (data.vocab_size in a recipe)."
    )


class Subwords(ABC):
    """A subword model, built from the contents of its files."""

    kind: ClassVar[str]
    file_names: ClassVar[tuple[str, ...]]
    sample_characters: ClassVar[int] = 100_000_000
    """How much text it is learned from at most, which bounds the memory that learning takes."""

    pieces: list[str]

    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files
        self.hash = _hash(files)

    @classmethod
    @abstractmethod
    def learn(cls, lines: Sequence[str], size: int) -> Self:
        """Learn at most `size` pieces from normalized lines. The same lines give the same model."""

    @abstractmethod
    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """The ids of normalized lines, with no BOS or EOS."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """Normalized text, so one line whatever bytes the ids spell."""

    def __len__(self) -> int:
        return len(self.pieces)

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, bytes]]]:
        return type(self), (self.files,)

    @functools.cached_property
    def blank_ids(self) -> list[int]:
        """The pieces that show nothing by themselves."""
        candidates = (index for index, piece in enumerate(self.pieces) if len(piece) == 1 or piece[0] == "<")
        return [index for index in candidates if index > EOS and not self.decode([index])]

    def describe(self) -> dict[str, str | int]:
        return {"kind": self.kind, "size": len(self), "hash": self.hash}

    def save(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path, expected_hash: str) -> Self:
        files = {name: member(folder, name).read_bytes() for name in cls.file_names}
        if _hash(files) != expected_hash:
            raise DamagedError(f"{folder / cls.file_names[0]} is damaged: it is not the recorded vocabulary.")
        return cls(files)
