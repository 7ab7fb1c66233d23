"""What preparing, training and searching ask of a task. Importing one does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import ParallelText, Texts
from nmtkit.vocab import Subwords
from nmtkit.vocab.splitting import split_line

if TYPE_CHECKING:
    import torch

    from nmtkit.models.search.stepper import Stepper

Scoring = Callable[[Sequence[str]], float]


class Part(NamedTuple):
    """As much of an input line as the model reads at once."""

    ids: list[int]
    words: Sequence[str] = ()
    """Those that the output has to account for, if any."""

    @property
    def shortest_output(self) -> int:
        return len(self.words) + 2 if self.words else 1


class Task(ABC):
    name: ClassVar[str]
    sides: ClassVar[tuple[str, str] | None] = None
    """The names of source and target, or None if they are the user's languages. An empty one has no text."""
    target_kind: ClassVar[type[Subwords] | None] = None
    """The target's vocabulary, if that is not for the user to choose."""
    constrains: ClassVar[bool] = False
    """Whether `constrain` does anything."""
    metric: ClassVar[str | None] = None
    """What validation reports beside perplexity."""
    defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """By section of a recipe, the settings whose usual defaults do not suit."""

    @property
    def has_source(self) -> bool:
        return self.sides is None or bool(self.sides[0])

    @abstractmethod
    def find_text(self, path: str, sides: tuple[str, str], options: PrepareOptions) -> ParallelText:
        """What a user means by PATH."""

    def find_texts(
        self,
        sides: tuple[str, str],
        train: list[str],
        valid: str | None,
        test: str | None,
        options: PrepareOptions,
    ) -> Texts:
        return Texts(
            sides,
            [self.find_text(path, sides, options) for path in train],
            self.find_text(valid, sides, options) if valid else None,
            self.find_text(test, sides, options) if test else None,
            self.target_kind,
        )

    def read_input(self, line: str) -> str:
        """A normalized line of input, as the training text would have it."""
        return line

    def parts(self, line: str, ids: list[int], subwords: Subwords, longest: int, limit: int) -> list[Part]:
        """Cut a line with too many `ids`. No training source had over `longest`; none may pass `limit`."""
        return list(map(Part, split_line(line, subwords, limit) if len(ids) > longest else [ids]))

    def constrain(
        self,
        stepper: "Stepper",
        parts: Sequence[Part],
        caps: Sequence[int],
        target: Subwords,
        device: "torch.device",
    ) -> "Stepper":
        """Rule out outputs that `finish` could not use."""
        return stepper

    def finish(self, parts: Sequence[Part], outputs: Sequence[list[int]], target: Subwords) -> str:
        """One line, from the outputs for a line's parts."""
        return " ".join(map(target.decode, outputs))

    def scoring(
        self, references: Sequence[str], language: str, target: Subwords, tokenize: str | None
    ) -> Scoring | None:
        """How finished outputs get their `metric`."""
        return None
