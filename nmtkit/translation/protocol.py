"""What the pipeline asks of a translator, be it one of our models or anything else that maps text to text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal, NamedTuple, Self

from nmtkit.decoding.scheduler import Caller
from nmtkit.text.checks import Finding
from nmtkit.text.links import Links
from nmtkit.text.masking import Reading
from nmtkit.text.segment import Context, Span
from nmtkit.translation.options import TranslateOptions

Ability = Literal["alignments", "constraints", "scores", "context", "formality", "tags", "labels"]
"""With `tags`, it is told which words are in an element, and its `links` say where they went. With `labels`,
it does better with a short label if that comes inside a sentence."""


class NearMatch(NamedTuple):
    """An entry of a translation memory whose source is like a sentence."""

    similarity: float
    """From 0 to 1."""
    source: str
    target: str


class Query(NamedTuple):
    """One sentence to translate. It is plain text, with masks in place of what has to be copied."""

    text: str
    context: Context = Context()
    """That of its segment. Only a translator that can use `context` is given it."""
    constraints: Sequence[str] = ()
    """The phrases that the output has to contain. Only a translator that can use `constraints` gets any."""
    wants_links: bool = False
    """Whether the output's `links` will surely be called."""
    sample_key: tuple[int, ...] = ()
    """With the seed, it decides the samples, so that they do not depend on the batch."""
    alternatives: int = 0
    """If not 0, the best output has failed a check, and up to this many are wanted."""
    wants_doubts: bool = False
    """Whether the output's `doubtful_words` will be read."""
    tags: Sequence[Span] = ()
    """The elements inside it, each before those that it holds, for a translator that can use `tags`."""
    terms: Sequence[tuple[str, str]] = ()
    near_matches: Sequence[NearMatch] = ()
    """From the glossary and the memory, for a translator that can use `context`."""


class Output(NamedTuple):
    """A translator's answer to a query."""

    text: str
    origin: str = "model"
    """Where the text is from."""
    confidence: float | None = None
    """From 0 to 1, if the translator has one."""
    warnings: Sequence[Finding] = ()
    links: Callable[[], Links | None] | None = None
    """Aligns the query's text with this one. Without `alignments`, words are taken to keep their order."""
    score: float = 0.0
    log_prob: float = 0.0
    tokens: Sequence[str] = ()
    """These three are as in `Translation`, from a translator that has `scores`."""
    doubtful_words: Sequence[str] = ()


class SegmentTranslator(ABC):
    """A subclass needs only `languages` and `translate`. The rest suits a translator that reads any text."""

    languages: tuple[str, str]
    """The codes of the source and the target."""
    tags: tuple[str, str] | None = None
    """The same languages with their scripts or regions, if it names those."""
    max_length = 2000
    """The longest sentence that it takes, as `length_of` measures it. A longer one comes in parts."""
    writes_prose = True
    """If not, as with a parser, each line goes to it whole, and its output is left as it is."""
    files: Sequence[Path] = ()
    """What it is loaded from. No output may replace these."""

    @abstractmethod
    def translate(self, queries: Sequence[Query]) -> list[list[Output]]:
        """Each query's outputs, the best first: `n_best` of them at most, and at least one."""

    def align(self, outputs: Sequence[Output]) -> list[Links | None]:
        """The links of several outputs, which a translator may find faster together."""
        return [output.links() if output.links else None for output in outputs]

    def is_familiar(self, sentence: str) -> bool:
        """Whether a sentence is surely like the text that it was made for, whatever language that seems."""
        return False

    def can(self, ability: Ability) -> bool:
        return False

    def language_pairs(self) -> list[tuple[str, str]]:
        """All the directions that it can be configured for."""
        return [self.languages]

    def configured(self, options: TranslateOptions) -> Self:
        """This translator, in the direction and with the settings that the options ask for."""
        return self

    def for_caller(self, caller: Caller) -> Self:
        """This translator, working at a caller's priority, and stopping if the caller cancels."""
        return self

    def for_line(self, line: str) -> tuple[Self, str, Sequence[Finding]]:
        """Obey the tags that start a line. Return its translator, the rest of it, and any warnings."""
        return self, line, ()

    def identity(self) -> object:
        """What its translations depend on, as JSON data. With None, a stopped job begins again."""
        return None

    def length_of(self, text: str) -> int:
        return len(text)

    def reserved_spans(self, text: str) -> Sequence[Span]:
        """The strings that it has learned what to do with, even if they look like placeholders or tags."""
        return ()

    def unsafe_spans(self, text: str) -> Sequence[Span]:
        """The strings that it must never read, and that are copied instead."""
        return ()

    def saving_progress(self, path: Path) -> AbstractContextManager[None]:
        """Inside this block, a slow translator keeps its work in a file, and takes up what is there."""
        return nullcontext()

    def reading_of(self, sentence: str, protected: Sequence[Span]) -> Reading:
        return Reading(sentence)
