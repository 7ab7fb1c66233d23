"""What preparing, training and searching ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import ParallelText, Texts
from nmtkit.search.rules import TreeRule
from nmtkit.vocab import Subwords
from nmtkit.vocab.splitting import split_line

Scoring = Callable[[Sequence[str]], float]


class Part(NamedTuple):
    """As much of an input line as the model reads at once."""

    ids: list[int]
    words: Sequence[str] = ()
    """For a parser: the words that the tree has to cover."""

    @property
    def shortest_output(self) -> int:
        return len(self.words) + 2 if self.words else 1


class Task(ABC):
    name: ClassVar[str]
    sides: ClassVar[tuple[str, str] | None] = None
    """The names of source and target, or None if they are the user's languages. An empty one has no text."""
    target_kind: ClassVar[type[Subwords] | None] = None
    """The target's vocabulary, if that is not for the user to choose."""
    writes_trees: ClassVar[bool] = False
    metric: ClassVar[str | None] = None
    """What validation reports beside perplexity."""
    defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The task's own defaults for a recipe, by section."""

    @property
    def has_source(self) -> bool:
        return self.sides is None or bool(self.sides[0])

    @abstractmethod
    def find_text(self, path: str, sides: tuple[str, str], options: PrepareOptions) -> ParallelText:
        """The text that a user means by a path."""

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
        """The line as one part or, if it has more than `longest` ids, as parts of at most `limit` ids."""
        return list(map(Part, split_line(line, subwords, limit) if len(ids) > longest else [ids]))

    def tree_rule(self, part: Part, target: Subwords) -> TreeRule | None:
        """The rule that keeps the search to outputs that `finish` can use, if the task needs one."""
        return None

    def finish(self, parts: Sequence[Part], outputs: Sequence[list[int]], target: Subwords) -> str:
        """One line, from the outputs for a line's parts."""
        return " ".join(map(target.decode, outputs))

    def scoring(
        self, references: Sequence[str], language: str, target: Subwords, tokenize: str | None
    ) -> Scoring | None:
        """The function that gives finished outputs their `metric`."""
        return None
