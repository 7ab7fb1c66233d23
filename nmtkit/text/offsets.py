"""Following character offsets from one version of a text to another."""

import bisect
import functools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nmtkit.text.segment import Span

Spans = NDArray[np.int64]
"""[count, 2]: the start and the end of each span."""


class OffsetMap(NamedTuple):
    """Offsets that correspond in an old text and a new one. Those between them are interpolated."""

    old: list[int]
    new: list[int]

    @classmethod
    def between(cls, old: str, new: str) -> Self:
        """The map for two texts that are nearly the same."""
        offsets = cls([0], [0])
        if old != new:
            from difflib import SequenceMatcher

            for old_start, new_start, size in SequenceMatcher(None, old, new, False).get_matching_blocks():
                offsets.old.extend((old_start, old_start + size))
                offsets.new.extend((new_start, new_start + size))
        return cls([*offsets.old, len(old)], [*offsets.new, len(new)])

    def reversed(self) -> "OffsetMap":
        return OffsetMap(self.new, self.old)

    def apply(self, spans: Spans) -> Spans:
        # Text that was inserted at a span's edge stays outside it.
        starts = np.interp(spans[:, 0] + 1e-6, self.old, self.new)
        ends = np.maximum(starts, np.interp(spans[:, 1] - 1e-6, self.old, self.new))
        return np.stack([starts, ends], axis=1).round().astype(np.int64)


class Edit(NamedTuple):
    span: Span
    replacement: str


class Edited(NamedTuple):
    text: str
    offsets: OffsetMap
    spans: list[Span]
    """Where each edit's replacement is in the new text."""


def apply_edits(text: str, edits: Iterable[Edit]) -> Edited:
    """Apply edits that do not overlap. Insertions at one offset keep their order."""
    parts = []
    offsets = OffsetMap([0], [0])
    spans = {}
    for index, (span, replacement) in sorted(enumerate(edits), key=lambda pair: pair[1].span):
        unchanged = text[offsets.old[-1] : span.start]
        start = offsets.new[-1] + len(unchanged)
        spans[index] = Span(start, start + len(replacement))
        parts += [unchanged, replacement]
        offsets.old.extend(span)
        offsets.new.extend(spans[index])
    edited = "".join(parts) + text[offsets.old[-1] :]
    offsets.old.append(len(text))
    offsets.new.append(len(edited))
    return Edited(edited, offsets, [spans[index] for index in sorted(spans)])


def line_finder(text: str) -> Callable[[int], int]:
    """A function from an offset in the text to the number of its line, counted from 1."""
    starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text))]
    return functools.partial(bisect.bisect_right, starts)
