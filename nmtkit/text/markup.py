"""A paragraph of prose as a flat list of text and markup, turned into a segment and back."""

import itertools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from nmtkit.errors import InputError
from nmtkit.text.html import MAX_DEPTH
from nmtkit.text.segment import Segment, Span, Tag

LETTER = re.compile(r"[^\W\d_]")
LINE_END = re.compile(r"\r\n?|\n")
_SPACES = " \t\r\n\f"
_CONTROL = re.compile("[\x00-\x08\n-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(eq=False)
class Piece:
    """A stretch of text, or one piece of markup.

    `text` and `space` are the source's words and the white space around them, and `translation` is the
    model's text. `verbatim` takes the part of a word, but is copied. `opening` and `closing` follow the words
    between them, and `empty` stays between two words. A `break` ends a sentence, and never moves.
    """

    kind: Literal["text", "space", "translation", "verbatim", "opening", "closing", "empty", "break"]
    raw: str = ""
    """How the file writes it."""
    text: str = ""
    """How it reads."""
    name: str = ""
    """What an opening has in common with its closing."""


def line_number(text: str, offset: int) -> int:
    return len(LINE_END.findall(text, 0, offset)) + 1


def same_language(first: str, second: str) -> bool:
    """Whether two codes, such as `en` and `en-GB`, differ at most in their region or script."""
    return re.split("[-_]", first.lower())[0] == re.split("[-_]", second.lower())[0]


def printable(text: str) -> str:
    """The model's text without line ends, or characters that XML forbids."""
    return _CONTROL.sub(" ", text)


def text_pieces(raw: str, decode: Callable[[str], str] = str) -> list[Piece]:
    """The pieces of some text in which any run of white space reads as one space."""
    words = raw.strip(_SPACES)
    before, _, after = raw.partition(words) if words else (raw, "", "")
    pieces = [
        Piece("space", before, " "),
        Piece("text", words, re.sub(f"[{_SPACES}]+", " ", decode(words))),
        Piece("space", after, " "),
    ]
    return [piece for piece in pieces if piece.raw]


def has_words(pieces: Iterable[Piece]) -> bool:
    return any(piece.kind == "text" and LETTER.search(piece.text) for piece in pieces)


def find_partners(pieces: Sequence[Piece]) -> dict[Piece, Piece]:
    """The closing of each opening, and the opening of each closing. The pairs are properly nested."""
    partners = {}
    unclosed: list[Piece] = []
    counts: Counter[str] = Counter()
    for piece in pieces:
        if piece.kind == "opening":
            unclosed.append(piece)
            counts[piece.name] += 1
        elif piece.kind == "closing" and counts[piece.name]:
            while (opening := unclosed.pop()).name != piece.name:
                counts[opening.name] -= 1
            counts[piece.name] -= 1
            partners[opening] = piece
            partners[piece] = opening
    return partners


def trim(pieces: list[Piece]) -> tuple[list[Piece], list[Piece], list[Piece]]:
    """Split a paragraph into what comes before all its words, the rest, and what comes after them all."""
    partners = find_partners(pieces)

    def is_loose(piece: Piece) -> bool:
        return piece.kind not in ("text", "verbatim") and piece not in partners

    start = 0
    end = len(pieces)
    while start < end:
        if is_loose(pieces[start]):
            start += 1
        elif is_loose(pieces[end - 1]):
            end -= 1
        elif partners.get(pieces[start]) is pieces[end - 1]:
            start += 1
            end -= 1
        else:
            break
    return pieces[:start], pieces[start:end], pieces[end:]


def _edges(tags: Sequence[Tag]) -> Iterator[tuple[int, str]]:
    for tag in tags:
        yield tag.span.start, tag.opening
        yield from _edges(tag.children)
        if tag.closing:
            yield tag.span.end, tag.closing


class Paragraph:
    """Some pieces and their `segment`, in which a tag's markup is the index of its piece."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces
        self._before, inner, self._after = trim(pieces)
        self._markup: list[Piece] = []
        self._breaks: deque[list[Piece]] = deque()
        """What each line feed of the segment stands for."""
        self._verbatim: defaultdict[str, deque[Piece]] = defaultdict(deque)
        self._before_space: set[Piece] = set()
        """The empty elements between two spaces. The segment has only the first, as a model would."""
        self.segment = self._read(self._with_line_feeds(inner), find_partners(inner))

    def _with_line_feeds(self, pieces: list[Piece]) -> Iterator[Piece]:
        for is_gap, group in itertools.groupby(pieces, lambda piece: piece.kind in ("space", "break")):
            run = list(group)
            if not is_gap:
                yield from run
            elif any(piece.kind == "break" for piece in run):
                self._breaks.append(run)
                yield Piece("break", text="\n")
            else:
                yield run[0]

    def _index(self, piece: Piece) -> str:
        self._markup.append(piece)
        return str(len(self._markup) - 1)

    def _read(self, pieces: Iterable[Piece], partners: dict[Piece, Piece]) -> Segment:
        parts = [""]
        size = 0
        verbatim = []
        tags: list[Tag] = []
        unclosed: list[tuple[int, str, list[Tag]]] = []  # each one's offset, markup and earlier siblings
        for piece in pieces:
            if piece.kind == "opening" and piece in partners:
                if len(unclosed) == MAX_DEPTH:
                    raise InputError(f"Its markup is nested deeper than the limit of {MAX_DEPTH} levels.")
                unclosed.append((size, self._index(piece), tags))
                tags = []
            elif piece in partners:
                start, opening, siblings = unclosed.pop()
                siblings.append(Tag(Span(start, size), opening, self._index(piece), tags))
                tags = siblings
            elif piece.kind in ("opening", "closing", "empty"):
                tags.append(Tag(Span(size, size), self._index(piece)))
            else:
                text = piece.text if piece.kind == "break" else printable(piece.text)
                if piece.kind == "verbatim":
                    verbatim.append(Span(size, size + len(text)))
                    self._verbatim[text].append(piece)
                elif tags and tags[-1].span.start == size and parts[-1][-1:] == text[:1] == " ":
                    self._before_space.add(self._markup[-1])
                    text = text[1:]
                parts.append(text or parts.pop())
                size += len(text)
        return Segment("".join(parts), tags, verbatim)

    def translated(self, translation: Segment) -> list[Piece]:
        """The pieces of the translation. They are `self.pieces` itself if it is blank or changes nothing."""
        text = translation.text
        edges = list(_edges(translation.tags))
        if not text.strip() or (text == self.segment.text and edges == list(_edges(self.segment.tags))):
            return self.pieces
        marks = [(Span(offset, offset), self._markup[int(index)]) for offset, index in edges]
        marks += [(span, self._verbatim[span.of(text)].popleft()) for span in translation.verbatim]
        pieces = list(self._before)
        offset = 0
        for span, piece in sorted(marks, key=lambda mark: mark[0]):
            pieces += self._words(text[offset : span.start])
            pieces.append(piece)
            offset = max(offset, span.end)
            starts_word = text[offset : offset + 1].strip() and not text[offset - 1 : offset].strip()
            if piece in self._before_space and starts_word:
                pieces.append(Piece("translation", text=" "))
        pieces += self._words(text[offset:])
        return [*pieces, *itertools.chain(*self._breaks), *self._after]

    def _words(self, text: str) -> Iterator[Piece]:
        for part in re.split("(\n)", text):
            if part == "\n" and self._breaks:
                yield from self._breaks.popleft()
            elif part:
                yield Piece("translation", text=printable(part))
