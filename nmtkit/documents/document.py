"""What each document format takes and gives. A format is a module with `read(source) -> Document`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nmtkit.documents.segment import Segment
from nmtkit.errors import InputError, option


class Source(NamedTuple):
    """A file that is to be translated."""

    content: bytes
    source_language: str
    target_language: str
    """A code such as `de`."""
    encoding: str | None = None
    """The user's choice, for a format that does not declare its own."""

    def text(self) -> str:
        """The content as text. A byte order mark stays at its start, so that it can be written back."""
        try:
            return self.content.decode(self.encoding or "utf-8")
        except UnicodeError as error:
            raise InputError(f"{error}. Name its encoding with {option('encoding')}.") from None
        except LookupError:
            raise InputError(f"{self.encoding!r} is not a text encoding that Python knows.") from None


class Document(NamedTuple):
    segments: Sequence[Segment]
    """What has to be translated, in order. A line feed in a segment ends a sentence, and is copied."""
    write: Callable[[Sequence[Segment]], bytes]
    """Makes the translated file, from a translation of each segment. It is called once.

    A translation has the same tags as its source, nested alike, though siblings may come in another order.
    """
