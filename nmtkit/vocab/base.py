"""The base class of subword models."""

import functools
import hashlib
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NotRequired, Self, final

from typing_extensions import TypedDict

from nmtkit.errors import InputError, option
from nmtkit.system.files import DamagedError, fingerprint, member
from nmtkit.system.unicode import fold_no_break_spaces, has_no_break_space, normalize
from nmtkit.vocab.template import Template

# A vocabulary that nmtkit learns begins with these. Code outside this package asks a `Template` for ids.
SPECIAL_PIECES = ("<unk>", "<s>", "</s>")
UNK, BOS, EOS = range(3)
PLAIN_TEMPLATE = Template(source_prefix=(), source_suffix=(EOS,), target_prefix=(BOS,), end=EOS)
GAP = "\ufdd0"
"""In decoded text, this stands for the unknown token. Unicode keeps it for such internal use."""

# The share of the text whose characters get pieces of their own. Rarer ones are spelt in bytes.
CHARACTER_COVERAGE = 0.9999


@final
class SubwordsDescription(TypedDict):
    """How a stored folder describes one subword model."""

    kind: str
    size: int
    lowercase: bool
    hash: str
    keeps_no_break_spaces: NotRequired[bool]
    """If this is absent, the model reads and writes them as plain spaces."""


def identity_of(described: SubwordsDescription) -> tuple[str, str, bool]:
    """What fixes the meaning of a model's ids. Whether it keeps no-break spaces does not."""
    return described["kind"], described["hash"], described["lowercase"]


def _hash(files: dict[str, bytes]) -> str:
    return fingerprint({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})


def lower(line: str) -> str:
    return normalize(line.lower())


def too_small(size: int, minimum: int) -> InputError:
    return InputError(
        f"A vocabulary of {size} is too small: the characters of this text, the 256 bytes and the special "
        f"tokens need a minimum of {minimum}. Raise {option('vocab_size')}."
    )


class Subwords(ABC):
    """A subword model, built from the contents of its files."""

    kind: ClassVar[str]
    file_names: ClassVar[tuple[str, ...]]
    sample_characters: ClassVar[int] = 100_000_000
    """How much text it is learned from at most, which bounds the memory that learning takes."""

    pieces: list[str]
    unknown: int = UNK
    """The id of the unknown token."""
    template: Template = PLAIN_TEMPLATE
    """The template of a new model that is trained with this vocabulary."""
    keeps_no_break_spaces: bool = True
    """If false, they become plain spaces. A loaded model takes this from its stored description."""

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        self.files = files
        self.lowercase = lowercase
        self.hash = _hash(files)

    @classmethod
    @abstractmethod
    def learn(cls, lines: Sequence[str], size: int) -> Self:
        """Learn at most `size` pieces from normalized lines. The same lines give the same model."""

    @abstractmethod
    def _encode(self, lines: Sequence[str]) -> list[list[int]]: ...

    def split_tag(self, line: str) -> tuple[list[int], str]:
        """The ids of a tag that names the language to translate into, if the line has one, and the rest."""
        return [], line

    def language_tag_error(self, line: str) -> str | None:
        """What is wrong with the line's target-language tag, if anything."""
        return None

    def fold_spaces(self, line: str) -> str:
        """A normalized line, with plain spaces for no-break ones unless this model keeps those."""
        return line if self.keeps_no_break_spaces else fold_no_break_spaces(line)

    def fold(self, line: str) -> str:
        """A normalized line as this model reads it: with its spaces folded, and in lower case if set."""
        line = self.fold_spaces(line)
        return lower(line) if self.lowercase else line

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """The ids of normalized lines, with no BOS or EOS."""
        return self._encode([self.fold(line) for line in lines])

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """The text of the ids. It is normalized, so it is one line even if they spell a line end."""

    def decode_with_gaps(self, ids: Sequence[int]) -> str:
        """The text of a search's output, with GAP wherever the model wrote the unknown token."""
        return self.decode(ids)

    def surfaces(self, line: str) -> list[str]:
        """The text that each of a line's ids adds, with any space before it. Half a character adds none."""
        (ids,) = self.encode([line])
        whole = self.decode(ids)
        ends = [0]
        for count in range(1, len(ids) + 1):
            so_far = self.decode(ids[:count])
            ends.append(max(ends[-1], len(so_far)) if whole.startswith(so_far) else ends[-1])
        return [whole[start:end] for start, end in itertools.pairwise(ends)]

    def spellings(self) -> dict[int, str]:
        """By id, the text of each piece that could have a word vector: not the special ones, nor bytes."""
        ids = (index for index, piece in enumerate(self.pieces) if not re.fullmatch("<0x..>", piece))
        return {index: text for index in ids if index > EOS and (text := self.decode([index]))}

    def __len__(self) -> int:
        return len(self.pieces)

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, bytes], bool], dict[str, bool]]:
        return type(self), (self.files, self.lowercase), {"keeps_no_break_spaces": self.keeps_no_break_spaces}

    @functools.cached_property
    def banned(self) -> tuple[int, ...]:
        """The ids that a search may never write."""
        return UNK, BOS

    @functools.cached_property
    def blank(self) -> tuple[int, ...]:
        """The ids that show no text, so that an output needs at least one other id."""
        candidates = (
            index
            for index, piece in enumerate(self.pieces)
            if len(piece) == 1 or piece[0] == "<" or (not piece.isprintable() and has_no_break_space(piece))
        )
        return tuple(index for index in candidates if index > EOS and not self.decode([index]))

    def describe(self) -> SubwordsDescription:
        description = SubwordsDescription(
            kind=self.kind, size=len(self), lowercase=self.lowercase, hash=self.hash
        )
        if self.keeps_no_break_spaces:
            description["keeps_no_break_spaces"] = True
        return description

    @property
    def identity(self) -> tuple[str, str, bool]:
        """This is equal for two models whose ids mean the same, so that the same weights suit both."""
        return identity_of(self.describe())

    def save(self, folder: Path, prefix: str) -> None:
        for name, content in self.files.items():
            (folder / (prefix + name)).write_bytes(content)

    @classmethod
    def load(cls, folder: Path, prefix: str, described: SubwordsDescription) -> Self:
        files = {name: member(folder, prefix + name).read_bytes() for name in cls.file_names}
        if _hash(files) != described["hash"]:
            path = folder / (prefix + cls.file_names[0])
            raise DamagedError(f"{path} is damaged: it is not the recorded vocabulary.")
        try:
            model = cls(files, described["lowercase"])
            model.keeps_no_break_spaces = described.get("keeps_no_break_spaces", False)
            if len(model) > EOS and all(piece and isinstance(piece, str) for piece in model.pieces):
                return model
        except (RuntimeError, SystemExit, LookupError, TypeError, ValueError):  # it varies by library
            pass
        raise DamagedError(f"{folder / (prefix + cls.file_names[0])} is not a vocabulary.")
