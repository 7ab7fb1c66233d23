"""Inline markup: a paragraph as a flat list of text and markup, turned into a segment and back.

Every format reads its own syntax into these pieces, and writes them back. All the rest is done here.
"""

import itertools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from nmtkit.errors import InputError
from nmtkit.text.segment import Context, Segment, Span, Tag

MAX_DEPTH = 100
MARKER = re.compile(r"\uffff(?P<element>\d++)\uffff")
"""In a string, it stands for a piece by its number. XML cannot contain its delimiter."""
LETTER = re.compile(r"[^\W\d_]")
LINE_END = re.compile(r"\r\n?|\n")
_SPACES = " \t\r\n\f"
_CONTROL = re.compile("[\x00-\x08\n-\x1f\ud800-\udfff\ufffe\uffff]")


Kind = Literal[
    "text", "space", "hard_space", "translation", "verbatim", "opening", "closing", "empty", "break"
]


@dataclass(eq=False)
class Piece:
    """A stretch of text, or one piece of markup.

    `text` and `space` are the source's words and the white space around them, and `translation` is the
    translator's text. A `hard_space`, such as `&nbsp;`, follows the word before it. `verbatim` takes the part
    of a word, but is copied. `opening` and `closing` follow the words between them, and `empty` stays between
    two words. A `break` ends a sentence, and never moves.
    """

    kind: Kind
    raw: str = ""
    """How the file writes it."""
    text: str = ""
    """How it reads."""
    name: str = ""
    """What an opening has in common with its closing."""
    is_block: bool = False
    """Whether it is a tag that no sentence goes across."""
    count: int | None = None
    """If it shows the count of a plural form: a number that the form serves."""


def marker(number: int) -> str:
    return f"\uffff{number}\uffff"


def printable(text: str) -> str:
    """A translator's text without line ends, or characters that XML forbids."""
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


def _limit_depth(pieces: Sequence[Piece], *, strict: bool) -> None:
    partners = find_partners(pieces)
    depth = 0
    for piece in filter(partners.__contains__, pieces):
        is_opening = piece.kind == "opening"
        depth += is_opening
        if depth > MAX_DEPTH:
            if strict:
                raise InputError(f"Its markup is nested deeper than the limit of {MAX_DEPTH} levels.")
            piece.kind = "break"
        depth -= not is_opening


def _edges(tags: Sequence[Tag]) -> Iterator[tuple[int, int]]:
    """The offset and the number of each opening and closing, in order."""
    for tag in tags:
        if tag.opening is not None:
            yield tag.span.start, tag.opening
        yield from _edges(tag.children)
        if tag.closing is not None:
            yield tag.span.end, tag.closing


class Paragraph:
    """Some pieces and their `segment`. `translated` gives the pieces of that segment's translation."""

    def __init__(self, pieces: list[Piece], context: Context | None = None, *, strict: bool = True) -> None:
        """Tags that are nested past the limit are refused if it is `strict`, and otherwise do not move."""
        self.pieces = pieces
        _limit_depth(pieces, strict=strict)
        self._before, inner, self._after = trim(pieces)
        self._markup: list[Piece] = []
        self._breaks: list[list[Piece]] = []
        """What each line feed of the segment stands for."""
        self._verbatim: list[Piece] = []
        self._before_space: set[Piece] = set()
        """The empty elements between two spaces. The segment has only the first, as a translation would."""
        segment = self._read(self._with_line_feeds(inner), find_partners(inner))
        self.segment = segment._replace(context=context) if context else segment

    @property
    def markup(self) -> list[str]:
        """How the file writes what each number in the segment's tags stands for."""
        return [piece.raw for piece in self._markup]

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

    def _number(self, piece: Piece) -> int:
        self._markup.append(piece)
        return len(self._markup) - 1

    def _read(self, pieces: Iterable[Piece], partners: dict[Piece, Piece]) -> Segment:
        parts = [""]
        size = 0
        last_word = 0  # the length of the word that the previous piece ended with
        verbatim = []
        counts = []
        tags: list[Tag] = []
        unclosed: list[tuple[int, int, list[Tag]]] = []  # each one's offset, number and earlier siblings
        for piece in pieces:
            text = ""
            if piece.kind == "opening" and piece in partners:
                unclosed.append((size, self._number(piece), tags))
                tags = []
            elif piece in partners:
                start, opening, siblings = unclosed.pop()
                siblings.append(Tag(Span(start, size), opening, self._number(piece), tags))
                tags = siblings
            elif piece.kind in ("opening", "closing", "empty"):
                tags.append(Tag(Span(size, size), self._number(piece)))
            elif piece.kind == "hard_space":
                tags.append(Tag(Span(size - last_word, size), None, self._number(piece)))
                text = " "
            else:
                text = piece.text if piece.kind == "break" else printable(piece.text)
                if piece.kind == "verbatim":
                    verbatim.append(Span(size, size + len(text)))
                    self._verbatim.append(piece)
                    if piece.count is not None:
                        counts.append((verbatim[-1], piece.count))
                elif tags and tags[-1].span.start == size and parts[-1][-1:] == text[:1] == " ":
                    self._before_space.add(self._markup[-1])
                    text = text[1:]
            last_word = len(text.rpartition(" ")[2]) if piece.kind == "text" else 0
            parts.append(text or parts.pop())
            size += len(text)
        return Segment("".join(parts), tags, verbatim, counts)

    def translated(self, translation: Segment) -> list[Piece]:
        """The pieces of the translation. They are `self.pieces` itself if it is blank or changes nothing."""
        text = translation.text
        edges = list(_edges(translation.tags))
        if not text.strip() or (text == self.segment.text and edges == list(_edges(self.segment.tags))):
            return self.pieces
        by_text: defaultdict[str, deque[Piece]] = defaultdict(deque)
        for piece in self._verbatim:
            by_text[printable(piece.text)].append(piece)
        marks = [(Span(offset, offset), self._markup[number]) for offset, number in edges]
        marks += [(span, by_text[span.of(text)].popleft()) for span in translation.verbatim]
        breaks = deque(self._breaks)
        pieces = list(self._before)
        offset = 0
        for span, piece in sorted(marks, key=lambda mark: mark[0]):
            pieces += _words(text[offset : span.start], breaks)
            offset = max(offset, span.end)
            if piece.kind == "hard_space":  # it takes the place of a plain one
                if text.startswith(" ", offset):
                    offset += 1
                elif pieces and pieces[-1].kind == "translation":
                    pieces[-1].text = pieces[-1].text.removesuffix(" ")
            pieces.append(piece)
            starts_word = text[offset : offset + 1].strip() and not text[offset - 1 : offset].strip()
            if piece in self._before_space and starts_word:
                pieces.append(Piece("translation", text=" "))
        pieces += _words(text[offset:], breaks)
        return [*pieces, *itertools.chain(*breaks), *self._after]


def _words(text: str, breaks: deque[list[Piece]]) -> Iterator[Piece]:
    """The pieces of some translated text. Each line feed takes the next of the `breaks`."""
    for part in re.split("(\n)", text):
        if part == "\n" and breaks:
            yield from breaks.popleft()
        elif part:
            yield Piece("translation", text=printable(part))
