"""A language model gives no alignments, so it reads a sentence with plain tags, and writes them back."""

import re
from collections.abc import Sequence

from nmtkit.text.links import as_array
from nmtkit.text.offsets import Edit, apply_edits
from nmtkit.text.segment import Span

_TAG = re.compile(r"<\s*(/?)\s*g\s*(\d{1,4})\s*>", re.IGNORECASE)


def with_tags(text: str, spans: Sequence[Span]) -> str:
    """The spans are nested properly, and each comes before those inside it."""
    closings = [Edit(Span(span.end, span.end), f"</g{number}>") for number, span in enumerate(spans, 1)]
    openings = [Edit(Span(span.start, span.start), f"<g{number}>") for number, span in enumerate(spans, 1)]
    return apply_edits(text, [*reversed(closings), *openings]).text


def without_tags(answer: str, source: str, count: int) -> tuple[str, list[Span | None]]:
    """The plain text, and where each of `count` pairs of tags was in it. None for a pair that is broken."""
    found = list(_TAG.finditer(answer)) if count or not _TAG.search(source) else []
    edited = apply_edits(answer, (Edit(Span(*tag.span()), "") for tag in found))
    places = {(int(tag[2]), bool(tag[1])): span.start for tag, span in zip(found, edited.spans, strict=True)}
    # Tags that stood between two spaces have left both.
    gaps = (Edit(Span(*gap.span()), "") for gap in re.finditer(r"(?<= ) +|\A +| +\Z", edited.text))
    plain = apply_edits(edited.text, gaps)
    spans: list[Span | None] = []
    for number in range(1, count + 1):
        start, end = places.get((number, False), len(answer)), places.get((number, True), -1)
        span = Span(*plain.offsets.apply(as_array([(start, end)]))[0].tolist()) if start < end else None
        spans.append(span if span and span.of(plain.text).strip() else None)
    return plain.text, spans
