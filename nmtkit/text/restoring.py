"""From a translator's output to a finished sentence: its capitals and its masked strings are put back."""

import re
from collections.abc import Callable
from typing import NamedTuple

from nmtkit.text.checks import Finding
from nmtkit.text.links import Alignment, Links
from nmtkit.text.masking import MaskedSentence, is_cased
from nmtkit.text.offsets import Edit, Edited, apply_edits
from nmtkit.text.placeholders import Protected, is_unnumbered
from nmtkit.text.requirements import GlossaryTerm, Requirement, missing_from
from nmtkit.text.segment import Span


class Restored(NamedTuple):
    text: str
    warnings: list[Finding]
    links: Links | None
    """It is None unless it was asked for, or needed."""
    copies: dict[Span, Span]
    """For each protected span of the source, its span in `text`."""


def restore(
    source: MaskedSentence, text: str, align: Callable[[], Links | None] | None, *, with_links: bool
) -> Restored:
    """Finish an output. `align` links it with the masked text, and is called only if that is needed."""
    warnings: list[Finding] = []
    if not (source.requirements or source.reading.capitals or with_links):
        return Restored(text, warnings, None, {})

    missing = missing_from(text, source.requirements)
    links = None
    if with_links or missing or source.has_emphasis:
        links = (align() if align else None) or Links.in_order(source.masked.text, text)
        unmasked = source.masked.offsets.reversed().apply(links.source_tokens)
        links = links._replace(source=Span(0, len(source.text)), source_tokens=unmasked)
    if source.reading.capitals:
        edited = apply_edits(
            text, (Edit(span, span.of(text).upper()) for span in _capitals(source, text, links))
        )
        text = edited.text
        links = links and links.in_target(edited)

    found = {need: need.find(text) for need in source.requirements if need.is_masked and need not in missing}
    spans = {need: places[0] for need, places in found.items()}
    repeated = [place for places in found.values() for place in places[1:]]
    for need in missing:
        if isinstance(need, GlossaryTerm):
            warnings.append(Finding("glossary", f"the glossary's term {need.wanted!r:.80} is missing."))
            continue
        assert links
        taken = repeated + list(spans.values())
        offset = Alignment(source.text, text, [links]).offset_of(need.span.start, links.target, taken)
        spans[need] = Span(offset, offset)
        message = f"the model left out {need.wanted!r:.80}. It was put back, perhaps in the wrong place."
        warnings.append(Finding("left out", message))
    edited, copies = _unmask(source, text, _in_source_order(spans), repeated)
    return Restored(edited.text, warnings, links and links.in_target(edited), copies)


def _capitals(source: MaskedSentence, output: str, links: Links | None) -> list[Span]:
    """The spans of an output that translate text in capitals."""
    whole = Span(0, len(output))
    if not source.has_emphasis:
        return [whole]
    assert links
    alignment = Alignment(source.text, output, [links])
    spans: list[Span] = []
    for capitals in source.reading.capitals:
        if span := alignment.span_of(capitals, whole, spans):
            spans.append(span)
    return spans


def _in_source_order(spans: dict[Requirement, Span]) -> dict[Requirement, Span]:
    """Swap the places of placeholders that take their values by position, so that their order is kept."""
    unnumbered = sorted((need for need in spans if is_unnumbered(need.wanted)), key=lambda need: need.span)
    return spans | dict(zip(unnumbered, sorted(spans[need] for need in unnumbered), strict=True))


def _with_surplus_space(source: MaskedSentence, need: Requirement, output: str, span: Span) -> Span:
    """A mask's span, widened over the characters beside it that the source does not have."""
    start, end = span
    padded_before, padded_after = source.padding(need)
    if padded_before and output[:start].endswith(" "):
        start -= 1
    rest = output[end:]
    was_padded = padded_after and rest.startswith(" ")
    is_space_before_comma = re.match(r" [,.](?!\S)", rest) and not source.text.startswith(" ", need.span.end)
    would_lengthen_address = re.match(r"-\w", rest) and Protected(need.span, "address") in source.protected
    if was_padded or is_space_before_comma or would_lengthen_address:
        end += 1
    return Span(start, end)


def _spaces_around(source: MaskedSentence, need: Requirement, output: str, span: Span) -> tuple[str, str]:
    """What to put on each side of a string, so that it is not stuck to a word unless it was in the source."""
    touches_before, touches_after = source.touches(need.span)
    before = output[: span.start][-1:]
    after = output[span.end :][:1]
    needs_before = is_cased(before) if span.size else bool(before.strip())
    needs_after = is_cased(after) or after.isdigit()
    return (
        " " if needs_before and not touches_before else "",
        " " if needs_after and not touches_after else "",
    )


def _unmask(
    source: MaskedSentence, output: str, spans: dict[Requirement, Span], repeated: list[Span]
) -> tuple[Edited, dict[Span, Span]]:
    """Put each string in its span of the output, and remove the masks that were repeated."""
    in_order = sorted(spans, key=lambda need: (spans[need], need.span))
    edits = []
    leading_spaces = []
    done = 0
    for need in in_order:
        start, end = _with_surplus_space(source, need, output, spans[need])
        span = Span(max(done, start), max(done, end))  # two strings may both claim the space between them
        before, after = _spaces_around(source, need, output, span)
        edits.append(Edit(span, before + need.wanted + after))
        leading_spaces.append(len(before))
        done = span.end
    for span in repeated:
        with_space = Span(span.start - 1, span.end)
        may_take_space = with_space.of(output).startswith(" ") and not any(
            with_space.overlaps(edit.span) or edit.span.start == span.start for edit in edits
        )
        edits.append(Edit(with_space if may_take_space else span, ""))
    edited = apply_edits(output, edits)
    copies = {
        need.span: Span(0, len(need.wanted)).shifted(span.start + spaces)
        for need, span, spaces in zip(in_order, edited.spans, leading_spaces, strict=False)
    }
    return edited, copies
