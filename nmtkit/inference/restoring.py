"""From the model's output to a finished sentence: capitals and protected strings are put back."""

import re
from typing import NamedTuple

from nmtkit.documents.links import Alignment, Links
from nmtkit.documents.offsets import Edit, apply_edits
from nmtkit.documents.segment import Span
from nmtkit.inference.alignment import links_of
from nmtkit.inference.checks import faults_of
from nmtkit.inference.draft import Draft, is_cased
from nmtkit.inference.protection import Protected, is_unnumbered
from nmtkit.inference.requirements import GlossaryTerm, Requirement, missing_from
from nmtkit.search.request import Hypothesis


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
    text_after, links, copies = _unmask(draft, text, _in_source_order(spans), repeated, links)
    return Restored(text_after, hypothesis, warnings, links, copies)


def _links(draft: Draft, output: str, hypothesis: Hypothesis) -> Links:
    masked = draft.masked()
    links = links_of(draft.ensemble, masked.text, draft.ids, output, hypothesis)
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


def _spacing(draft: Draft, one: Requirement, output: str, span: Span) -> tuple[Span, str, str]:
    """The span to replace, and the spaces to put around the string, so that it is spaced as in the source."""
    start, end = span
    source_before = draft.text[: one.span.start][-1:]
    source_after = draft.text[one.span.end :][:1]
    if (is_cased(source_before) or source_before.isdigit()) and output[:start].endswith(" "):
        start -= 1
    is_address = Protected(one.span, "address") in draft.protected
    if (
        ((is_cased(source_after) or source_after.isdigit()) and output.startswith(" ", end))
        or (source_after != " " and re.match(r" [,.](?!\S)", output[end:]))
        or (is_address and re.match(r"-\w", output[end:]))  # a compound would change the address
    ):
        end += 1
    before = output[:start][-1:]
    after = output[end:][:1]
    is_insertion = not span.size
    space_before = not source_before.isalnum() and (is_cased(before) or (is_insertion and before.strip()))
    space_after = not source_after.isalnum() and (is_cased(after) or (is_insertion and after.isalnum()))
    return Span(start, end), " " if space_before else "", " " if space_after else ""


def _unmask(
    draft: Draft, output: str, spans: dict[Requirement, Span], repeated: list[Span], links: Links | None
) -> tuple[str, Links | None, dict[Span, Span]]:
    """Put each string in its span of the output, and remove the stand-ins that were repeated."""
    edits = []
    own_edits = {}
    done = 0
    places: list[tuple[Span, Requirement | None]] = [(span, one) for one, span in spans.items()]
    places += [(span, None) for span in repeated]
    for span, one in sorted(places, key=lambda pair: (pair[0], pair[1].span if pair[1] else pair[0])):
        if one is None:
            start = span.start - 1 if output[done : span.start].endswith(" ") else span.start
            edits.append(Edit(Span(start, span.end), ""))
        else:
            span, before, after = _spacing(draft, one, output, span)
            span = Span(max(done, span.start), max(done, span.end))
            own_edits[one] = len(edits) + 1
            edits += [
                Edit(Span(span.start, span.start), before),
                Edit(span, one.wanted),
                Edit(Span(span.end, span.end), after),
            ]
        done = span.end
    edited = apply_edits(output, edits)
    copies = {one.span: edited.spans[index] for one, index in own_edits.items()}
    return edited.text, links and links.in_target(edited), copies
