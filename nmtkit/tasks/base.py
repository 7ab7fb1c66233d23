"""The base class of tasks, which preparation, training and search all use."""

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
    """The piece of an input line that the model reads at once: all of it, unless it is too long."""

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
    """The kind of the target's vocabulary, if the task fixes it."""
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
        """Find the text at a path that the user gave."""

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
        """Convert a normalized input line to the form that the training text has."""
        return line

    def parts(self, line: str, ids: list[int], subwords: Subwords, longest: int, limit: int) -> list[Part]:
        """The line as one part or, if it has more than `longest` ids, as parts of at most `limit` ids."""
        if len(ids) <= longest:
            return [Part(ids)]
        return [Part(part) for part in split_line(line, subwords, limit)]

    def tree_rule(self, part: Part, target: Subwords) -> TreeRule | None:
        """The rule that keeps the search to outputs that `finish` can use, if the task needs one."""
        return None

    def finish(self, parts: Sequence[Part], outputs: Sequence[list[int]], target: Subwords) -> str:
        """Join the outputs for a line's parts into one line of text."""
        return " ".join(map(target.decode, outputs))

    def scoring(
        self, references: Sequence[str], language: str, target: Subwords, tokenize: str | None
    ) -> Scoring | None:
        """A function that scores finished outputs with the task's `metric`, if it has one."""
        return None
