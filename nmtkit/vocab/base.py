"""The base class of subword models."""

import functools
import hashlib
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NotRequired, Self, final

from typing_extensions import TypedDict

from nmtkit.errors import InputError, option
from nmtkit.system.files import DamagedError, fingerprint, member
from nmtkit.system.unicode import fold_no_break_spaces, has_no_break_space, normalize
from nmtkit.vocab.reserved import JOINER, Reserved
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
    reserved: NotRequired[list[str]]
    """The tokens that are never split, in the order of their ids. `size` counts them and their joiner."""
    reserved_seen: NotRequired[dict[str, list[str]]]
    """By language, the reserved tokens that occur in its training text. A search writes no others."""


Identity = tuple[str, str, bool, tuple[str, ...]]


def identity_of(described: SubwordsDescription) -> Identity:
    """What fixes the meaning of a model's ids. Whether it keeps no-break spaces does not."""
    return described["kind"], described["hash"], described["lowercase"], tuple(described.get("reserved", ()))


def _hash(files: dict[str, bytes]) -> str:
    return fingerprint({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})


def lower(line: str) -> str:
    return normalize(line.lower())


class TooSmallError(InputError):
    """The size that was asked of a vocabulary is below its minimum."""

    def __init__(self, size: int, minimum: int) -> None:
        super().__init__(
            f"A vocabulary of {size} is too small: the characters of this text, the 256 bytes and the "
            f"special tokens need a minimum of {minimum}. Raise {option('vocab_size')}."
        )
        self.minimum = minimum


class Subwords(ABC):
    """A subword model, built from the contents of its files."""

    kind: ClassVar[str]
    file_names: ClassVar[tuple[str, ...]]
    sample_characters: ClassVar[int] = 100_000_000
    """How much text it is learned from at most, which bounds the memory that learning takes."""

    pieces: list[str]
    unknown: int = UNK
    """The id of the unknown token."""
    banned: tuple[int, ...] = (UNK, BOS)
    """The ids that a search may never write, but for the reserved ones that `banned_in` allows."""
    template: Template = PLAIN_TEMPLATE
    """The template of a new model that is trained with this vocabulary."""
    keeps_no_break_spaces: bool = True
    """If false, they become plain spaces. A loaded model takes this from its stored description."""
    reserved = Reserved((), 0, {})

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

    @abstractmethod
    def _decode(self, ids: Sequence[int]) -> str: ...

    def _decode_with_gaps(self, ids: Sequence[int]) -> str:
        return self._decode(ids)

    def with_reserved(self, tokens: Iterable[str]) -> Self:
        """A copy that also reserves these tokens. No id changes, and a token is reserved only once."""
        new = [token for token in dict.fromkeys(tokens) if token not in self.reserved.tokens]
        for token in new:
            if token == JOINER or token in self.pieces:
                raise InputError(
                    f"{option('reserved')}: {token} is in the vocabulary already, with another meaning. "
                    "Choose another spelling."
                )
        return self._copy([*self.reserved.tokens, *new], self.reserved.seen) if new else self

    def with_reserved_seen(self, language: str, tokens: Iterable[str]) -> Self:
        """A copy that notes that these reserved tokens occur in a language's training text."""
        before = set(self.reserved.seen.get(language, ()))
        after = before.union(tokens)
        if after == before:
            return self
        return self._copy(self.reserved.tokens, self.reserved.seen | {language: list(after)})

    def _copy(self, reserved: Sequence[str], seen: Mapping[str, Sequence[str]]) -> Self:
        model = type(self)(self.files, self.lowercase)
        model.keeps_no_break_spaces = self.keeps_no_break_spaces
        model._reserve(reserved, seen)
        return model

    def _reserve(self, tokens: Sequence[str], seen: Mapping[str, Sequence[str]]) -> None:
        """Finish building a model that has no reserved tokens yet."""
        if tokens:
            self.reserved = Reserved(tokens, len(self), seen)
            self.pieces = [*self.pieces, *self.reserved.pieces]
            self.banned = (*self.banned, *self.reserved.ids.values())

    def reserved_id(self, token: str) -> int:
        return self.reserved.ids[token]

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
        if self.reserved:
            return self.reserved.encode(lines, self._fold_and_encode)
        return self._fold_and_encode(lines)

    def _fold_and_encode(self, lines: Sequence[str]) -> list[list[int]]:
        return self._encode([self.fold(line) for line in lines])

    def decode(self, ids: Sequence[int]) -> str:
        """The text of the ids. It is normalized, so it is one line even if they spell a line end."""
        return self.reserved.decode(ids, self._decode) if self.reserved else self._decode(ids)

    def decode_with_gaps(self, ids: Sequence[int]) -> str:
        """The text of a search's output, with GAP wherever the model wrote the unknown token."""
        if self.reserved:
            return self.reserved.decode(ids, self._decode_with_gaps)
        return self._decode_with_gaps(ids)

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

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, bytes], bool], SubwordsDescription]:
        return type(self), (self.files, self.lowercase), self.describe()

    def __setstate__(self, described: SubwordsDescription) -> None:
        """Apply what the model's files do not say."""
        self.keeps_no_break_spaces = described.get("keeps_no_break_spaces", False)
        self._reserve(described.get("reserved", ()), described.get("reserved_seen", {}))

    def banned_in(self, language: str) -> tuple[int, ...]:
        """The ids that a search may never write in a language."""
        seen = self.reserved.ids_seen_in(language)
        return tuple(index for index in self.banned if index not in seen)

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
        if self.reserved:
            description["reserved"] = self.reserved.tokens
        if self.reserved.seen:
            description["reserved_seen"] = self.reserved.seen
        return description

    @property
    def identity(self) -> Identity:
        """This is equal for two models whose ids mean the same, so that the same weights suit both."""
        return identity_of(self.describe())

    def extends(self, other: "Subwords") -> bool:
        """Whether each of the other model's ids means the same here."""
        return self.identity == other.identity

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
            model.__setstate__(described)
            if len(model) > EOS and all(piece and isinstance(piece, str) for piece in model.pieces):
                return model
        except (RuntimeError, SystemExit, LookupError, TypeError, ValueError):  # it varies by library
            pass
        raise DamagedError(f"{folder / (prefix + cls.file_names[0])} is not a vocabulary.")
