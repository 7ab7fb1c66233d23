"""Checking each output, and repairing one that fails: with another hypothesis, or else clause by clause.

An output that no repair has helped is kept, with a warning for each check that it fails.
"""

import functools
import re
from collections.abc import Sequence

from nmtkit.languages import usual_length_ratio
from nmtkit.text.checks import Finding, check_copy, checks_for, length_ratio, own_share, run_checks
from nmtkit.text.clauses import clauses_of, join_clauses
from nmtkit.text.links import Links, longest_unlinked
from nmtkit.text.segment import Span
from nmtkit.translation.protocol import Output, Query, SegmentTranslator

_ALTERNATIVES = 4
# By the words that a sentence has at least: the length of a translation, as a share of the usual length,
# below which it is aligned, and the unlinked words in a row that then count as left out.
_SUSPECT_LENGTHS = ((45, 1.05, 6), (20, 0.78, 5), (8, 0.72, 5))
_LONG = 45  # words. Models rarely saw a longer sentence, and stop early in any hypothesis
_MAX_SCORE_GAP = 5.0  # nats between a failed output and one that replaces it
_NAME_SCORE_GAP = 1.0  # a model copies a name surely, and a word that it could translate with doubt
_CLEARLY_LONGER = 1.1
_MIN_OWN_SHARE = 0.5  # of a translation that replaces a copy


class CheckedTranslator:
    """Gives a translator's outputs with their findings as warnings."""

    def __init__(self, translator: SegmentTranslator, *, repairs: bool, splits: bool) -> None:
        self._translator = translator
        self._repairs = repairs
        self._splits = splits
        self._usual_ratio = usual_length_ratio(*translator.languages)
        self._may_copy = translator.languages[0] == translator.languages[1]
        checks = checks_for(self._usual_ratio)
        self._checks = [check for check in checks if not (self._may_copy and check is check_copy)]

    def translate(self, queries: Sequence[Query]) -> list[list[Output]]:
        if not self._repairs:
            return self._checked(queries)
        # A long sentence will probably be aligned, which costs least during its search.
        found = self._checked(
            [query._replace(wants_links=True) if _is_long(query) else query for query in queries]
        )
        best = [outputs[0] for outputs in found]
        wanting = [index for index, query in enumerate(queries) if self._wants_another(query, best[index])]
        asked = [queries[index]._replace(alternatives=_ALTERNATIVES) for index in wanting]
        for index, alternatives in zip(wanting, self._checked(asked), strict=True):
            replacements = (other for other in alternatives if _replaces(queries[index], best[index], other))
            best[index] = next(replacements, best[index])
        failed = [
            index for index, output in enumerate(best) if self._splits and _may_gain_from_clauses(output)
        ]
        for index, joined in zip(failed, self._by_clauses([queries[index] for index in failed]), strict=True):
            if joined and _is_better(queries[index], joined, best[index]):
                best[index] = joined
        return [[output] for output in best]

    def _checked(self, queries: Sequence[Query]) -> list[list[Output]]:
        if not queries:
            return []
        found = [
            [self._with(output, run_checks(query.text, output.text, self._checks)) for output in outputs]
            for query, outputs in zip(queries, self._translator.translate(queries), strict=True)
        ]
        suspects = [
            (index, rank, least)
            for index, outputs in enumerate(found)
            for rank, output in enumerate(outputs)
            if self._repairs and (least := self._least_omission(queries[index].text, output))
        ]
        aligned = self._translator.align([found[index][rank] for index, rank, _ in suspects])
        for (index, rank, least), links in zip(suspects, aligned, strict=True):
            count, span = longest_unlinked(queries[index].text, links) if links else (0, Span(0, 0))
            if count >= least:
                message = f"the translation seems to lack {span.of(queries[index].text)!r:.80}."
                found[index][rank] = self._with(found[index][rank], [Finding("incomplete", message)])
        return found

    @staticmethod
    def _with(output: Output, findings: Sequence[Finding]) -> Output:
        return output._replace(warnings=[*output.warnings, *findings]) if findings else output

    def _least_omission(self, source: str, output: Output) -> int | None:
        """How many unlinked words count as left out. None if the length gives no cause to look."""
        words = len(source.split())
        for fewest, share, least in _SUSPECT_LENGTHS:
            if words >= fewest and not output.warnings:
                return least if length_ratio(source, output.text) < share * self._usual_ratio else None
        return None

    def _wants_another(self, query: Query, output: Output) -> bool:
        if output.warnings:
            # Other hypotheses usually leave out the same clause.
            lacks_clause = output.warnings[0].kind == "incomplete" and bool(clauses_of(query.text))
            return not (self._splits and _may_gain_from_clauses(output) and (lacks_clause or _is_long(query)))
        is_doubtful = output.log_prob < -_NAME_SCORE_GAP and not self._may_copy
        return is_doubtful and len(query.text) < 40 and not own_share(query.text, output.text)

    def _by_clauses(self, queries: Sequence[Query]) -> list[Output | None]:
        """Each query, translated in two parts, which may in turn be repaired. None for one that has none."""
        spans = [clauses_of(query.text) for query in queries]
        parts = [_part_of(query, span) for query, own in zip(queries, spans, strict=True) for span in own]
        outputs = iter(self.translate(parts) if parts else ())
        return [
            _joined(query, own, [next(outputs)[0] for _ in own]) if own else None
            for query, own in zip(queries, spans, strict=True)
        ]


def _may_gain_from_clauses(output: Output) -> bool:
    """A language model that rambles, or drops a tag, does so in a clause too."""
    kinds = {warning.kind for warning in output.warnings}
    return bool(kinds) and kinds.isdisjoint({"chatter", "language", "tags"})


def _is_long(query: Query) -> bool:
    return len(query.text.split()) >= _LONG


def _part_of(query: Query, span: Span) -> Query:
    text = span.of(query.text)
    kept = [phrase for phrase in query.constraints if phrase in text]
    inside = (
        Span(max(tag.start, span.start), min(tag.end, span.end)) for tag in query.tags if tag.overlaps(span)
    )
    return query._replace(text=text, constraints=kept, tags=[tag.shifted(-span.start) for tag in inside])


def _is_better(query: Query, joined: Output, whole: Output) -> bool:
    """Clauses win if they pass, or if they say clearly more than a sentence that lacks something."""
    if any(joined.text.count(phrase) < whole.text.count(phrase) for phrase in query.constraints):
        return False
    lacks = {"incomplete", "too short", "cut off", "empty"}
    is_short = all(warning.kind in lacks for warning in [*whole.warnings, *joined.warnings])
    return not joined.warnings or (is_short and len(joined.text) > _CLEARLY_LONGER * len(whole.text))


def _numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+", text))


def _replaces(query: Query, failed: Output, other: Output) -> bool:
    """Whether another hypothesis passes the checks, and is not too unlikely."""
    kinds = {warning.kind for warning in failed.warnings}
    if other.warnings or (_numbers(query.text) & _numbers(failed.text)) - _numbers(other.text):
        return False
    if kinds <= {"untranslated"} and own_share(query.text, other.text) < _MIN_OWN_SHARE:
        return False
    if kinds - {"untranslated", "punctuation"}:
        return True  # a short or looping output is likely for the wrong reasons
    return failed.log_prob - other.log_prob <= (_MAX_SCORE_GAP if kinds else _NAME_SCORE_GAP)


def _joined(query: Query, spans: Sequence[Span], parts: Sequence[Output]) -> Output:
    text, targets = join_clauses([span.of(query.text) for span in spans], [part.text for part in parts])
    confidences = [part.confidence for part in parts if part.confidence is not None]
    return Output(
        text,
        origin=parts[0].origin,
        confidence=min(confidences, default=None),
        warnings=[warning for part in parts for warning in part.warnings],
        links=functools.partial(
            _joined_links, query.text, text, list(zip(spans, targets, parts, strict=True))
        ),
        score=sum(part.score for part in parts),
        log_prob=sum(part.log_prob for part in parts),
        tokens=[token for part in parts for token in part.tokens],
        doubtful_words=[word for part in parts for word in part.doubtful_words],
    )


def _joined_links(source: str, text: str, parts: Sequence[tuple[Span, Span, Output]]) -> Links:
    own = [
        ((part.links and part.links()) or Links.in_order(span.of(source), part.text)).shifted(
            span.start, target.start
        )
        for span, target, part in parts
    ]
    return Links.merged(own, Span(0, len(source)), Span(0, len(text)))
