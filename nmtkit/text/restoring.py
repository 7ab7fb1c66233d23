"""From the model's output to a finished sentence: capitals and protected strings are put back."""

import re
from typing import NamedTuple

from nmtkit.search.request import Hypothesis
from nmtkit.text.checks import faults_of
from nmtkit.text.links import Alignment, Links
from nmtkit.text.masking import Draft, is_cased
from nmtkit.text.offsets import Edit, Edited, apply_edits
from nmtkit.text.placeholders import Protected, is_unnumbered
from nmtkit.text.requirements import GlossaryTerm, Requirement, missing_from
from nmtkit.text.segment import Span
from nmtkit.translation.seq2seq.alignment import links_of


class Restored(NamedTuple):
    text: str
    hypothesis: Hypothesis
    warnings: list[str]
    links: Links | None
    """It is None unless it was asked for, or needed."""
    copies: dict[Span, Span]
    """For each protected span of the source, its span in `text`."""


def restore(draft: Draft, rank: int, *, with_links: bool) -> Restored:
    """Finish one of a draft's outputs."""
    text, hypothesis = draft.outputs[rank]
    warnings = faults_of(draft.model_input, text, hypothesis)
    if not (draft.requirements or draft.recased.spans or with_links):
        return Restored(text, hypothesis, warnings, None, {})

    missing = missing_from(text, draft.requirements)
    links = None
    if with_links or missing or draft.has_emphasis:
        links = _links(draft, text, hypothesis)
    if draft.recased.spans:
        edited = apply_edits(
            text, (Edit(span, span.of(text).upper()) for span in _capitals(draft, text, links))
        )
        text = edited.text
        links = links and links.in_target(edited)

    found = {one: one.find(text) for one in draft.requirements if one.is_masked and one not in missing}
    spans = {one: places[0] for one, places in found.items()}
    repeated = [place for places in found.values() for place in places[1:]]
    for one in missing:
        if isinstance(one, GlossaryTerm):
            warnings.append(f"the glossary's term {one.wanted!r:.80} is missing.")
        else:
            assert links
            offset = Alignment(draft.text, text, [links]).offset_of(
                one.span.start, links.target, repeated + list(spans.values())
            )
            spans[one] = Span(offset, offset)
            warnings.append(
                f"the model left out {one.wanted!r:.80}. It was put back, perhaps in the wrong place."
            )
    edited, copies = _unmask(draft, text, _in_source_order(spans), repeated)
    return Restored(edited.text, hypothesis, warnings, links and links.in_target(edited), copies)


def _links(draft: Draft, output: str, hypothesis: Hypothesis) -> Links:
    masked = draft.masked()
    links = links_of(draft.decoder, masked.text, draft.ids, output, hypothesis)
    tokens = masked.offsets.reversed().apply(links.source_tokens)
    return links._replace(source=Span(0, len(draft.text)), source_tokens=tokens)


def _capitals(draft: Draft, output: str, links: Links | None) -> list[Span]:
    """The spans of an output that translate text in capitals."""
    whole = Span(0, len(output))
    if not draft.has_emphasis:
        return [whole]
    assert links
    alignment = Alignment(draft.text, output, [links])
    spans: list[Span] = []
    for source in draft.recased.spans:
        if span := alignment.span_of(source, whole, spans):
            spans.append(span)
    return spans


def _in_source_order(spans: dict[Requirement, Span]) -> dict[Requirement, Span]:
    """Swap the places of placeholders that take their values by position, so that their order is kept."""
    unnumbered = sorted((one for one in spans if is_unnumbered(one.wanted)), key=lambda one: one.span)
    return spans | dict(zip(unnumbered, sorted(spans[one] for one in unnumbered), strict=True))


def _with_surplus_space(draft: Draft, one: Requirement, output: str, span: Span) -> Span:
    """A stand-in's span, widened over the characters beside it that the source does not have."""
    start, end = span
    padded_before, padded_after = draft.padding(one)
    if padded_before and output[:start].endswith(" "):
        start -= 1
    rest = output[end:]
    was_padded = padded_after and rest.startswith(" ")
    is_space_before_comma = re.match(r" [,.](?!\S)", rest) and not draft.text.startswith(" ", one.span.end)
    would_lengthen_address = re.match(r"-\w", rest) and Protected(one.span, "address") in draft.protected
    if was_padded or is_space_before_comma or would_lengthen_address:
        end += 1
    return Span(start, end)


def _spaces_around(draft: Draft, one: Requirement, output: str, span: Span) -> tuple[str, str]:
    """What to put on each side of a string, so that it is not stuck to a word unless it was in the source."""
    touches_before, touches_after = draft.touches(one)
    before = output[: span.start][-1:]
    after = output[span.end :][:1]
    needs_before = is_cased(before) if span.size else bool(before.strip())
    needs_after = is_cased(after) or after.isdigit()
    return (
        " " if needs_before and not touches_before else "",
        " " if needs_after and not touches_after else "",
    )


def _unmask(
    draft: Draft, output: str, spans: dict[Requirement, Span], repeated: list[Span]
) -> tuple[Edited, dict[Span, Span]]:
    """Put each string in its span of the output, and remove the stand-ins that were repeated."""
    in_order = sorted(spans, key=lambda one: (spans[one], one.span))
    edits = []
    leading_spaces = []
    done = 0
    for one in in_order:
        start, end = _with_surplus_space(draft, one, output, spans[one])
        span = Span(max(done, start), max(done, end))  # two strings may both claim the space between them
        before, after = _spaces_around(draft, one, output, span)
        edits.append(Edit(span, before + one.wanted + after))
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
        one.span: Span(0, len(one.wanted)).shifted(span.start + spaces)
        for one, span, spaces in zip(in_order, edited.spans, leading_spaces, strict=False)
    }
    return edited, copies
