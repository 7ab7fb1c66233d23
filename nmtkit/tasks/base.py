"""The base class of tasks, which preparation, training and search all use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import ParallelText, Texts
from nmtkit.vocab import Subwords

Scoring = Callable[[Sequence[str]], float]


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

    def scoring(
        self, references: Sequence[str], language: str, target: Subwords, tokenize: str | None
    ) -> Scoring | None:
        """A function that scores finished outputs with the task's `metric`, if it has one."""
        return None
