"""What makes a segment match an entry, and carrying the segment's numbers and placeholders over to it."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.formats.strings.codes import split_codes, with_access_key
from nmtkit.formats.strings.message import Message
from nmtkit.formats.strings.plurals import locale_of
from nmtkit.text.markup import Piece
from nmtkit.text.offsets import Edit, apply_edits
from nmtkit.text.placeholders import find_protected, is_unnumbered
from nmtkit.text.segment import Context, Segment, Span, Tag, elements

_NUMBER = re.compile(r"(?<![A-Za-z\d])[0-9]++(?:[.,][0-9]++)*+")
_SEPARATOR = re.compile("[.,]")
_MAY_HAVE_CODES = re.compile(r"[<&_|%{$\n\t]")
_EMPTY_TAG = re.compile(r"<e\d+/>|<img\b[^<>]*>")  # the first is a report's
_OPENING, _CLOSING, _EMPTY, _A_NUMBER, _A_PLACEHOLDER = "\x01\x02\x03\x04\x05"
_SPACE_AT_EDGE = re.compile(f" ?([\n{_OPENING}{_CLOSING}{_EMPTY}]) ?")
_MANY = 5  # the count that a corpus's plural form is read for


class Reading(NamedTuple):
    """One side of an entry."""

    segment: Segment
    markup: Sequence[str] = ()
    """What each number in its tags stands for."""


def readings(text: str) -> list[Reading]:
    """An entry's text as it stands, and then as a string with markup, if that may differ."""
    plain = Reading(Segment(text))
    if not _MAY_HAVE_CODES.search(text):
        return [plain]
    pieces = [
        Piece("empty", piece.raw) if _EMPTY_TAG.fullmatch(piece.raw) else piece for piece in split_codes(text)
    ]
    message = Message(with_access_key(pieces, "&_"), None, Context(), for_printf=False)
    return [plain, Reading(message.segment, message.markup)]


class _Slot(NamedTuple):
    """Something that may differ between a segment and an entry that it matches."""

    span: Span
    text: str
    kind: str

    @property
    def identity(self) -> str:
        """A number is the same with any separators."""
        return _SEPARATOR.sub("", self.text) if self.kind == "number" else self.text


def _slots(segment: Segment) -> list[_Slot]:
    text = segment.text
    slots = []
    start = 0
    for span, kind, _ in [*find_protected(text, segment.verbatim), (Span(len(text), len(text)), "", None)]:
        slots += [
            _Slot(Span(*found.span()), found[0], "number")
            for found in _NUMBER.finditer(text, start, span.start)
        ]
        if kind:
            slots.append(_Slot(span, span.of(text), "placeholder" if span in segment.verbatim else kind))
        start = span.end
    return slots


def pattern_of(segment: Segment) -> str:
    """Two segments match if this is equal: their words, and the places of their tags and slots."""
    edits = [
        Edit(slot.span, _A_NUMBER if slot.kind == "number" else _A_PLACEHOLDER) for slot in _slots(segment)
    ]
    for tag in elements(segment.tags):
        start, end = (Span(offset, offset) for offset in tag.span)
        edits += (
            [Edit(start, _EMPTY)] if tag.closing is None else [Edit(start, _OPENING), Edit(end, _CLOSING)]
        )
    text = apply_edits(segment.text, edits).text if edits else segment.text
    lines = (" ".join(line.split()) for line in unicodedata.normalize("NFC", text).strip().split("\n"))
    return _SPACE_AT_EDGE.sub(r"\1", "\n".join(lines))


def _form(number: str, language: str, *, is_ordinal: bool) -> object:
    """The grammatical form that a number asks for."""
    locale = locale_of(language)
    if not (locale and number.isdecimal()):
        return (number == "1") or "other"
    count = int(number[-18:])
    return locale.ordinal_form(count) if is_ordinal else locale.plural_form(count)


def _new_number(old: str, new: str, written: _Slot, target: str, language: str) -> str | None:
    """A number, written as the entry's translation writes the old one. None if that does not show how."""
    separators = dict(zip(_SEPARATOR.findall(old), _SEPARATOR.findall(written.text), strict=False))
    is_ordinal = bool(re.match("[a-zᵉº°ª]", target[written.span.end :]))
    forms = {_form(number, language, is_ordinal=is_ordinal) for number in (old, new)}
    if len(forms) > 1 or set(_SEPARATOR.findall(new)) - separators.keys():
        return None
    return _SEPARATOR.sub(lambda found: separators[found[0]], new)


def _replacements(
    segment: Segment, source: Segment, target: Segment, language: str
) -> list[tuple[Edit, _Slot]] | None:
    """How the target's slots change, each with the segment's own. None if that is not certain."""
    by_identity = defaultdict(list)
    for old, new in zip(_slots(source), _slots(segment), strict=True):
        by_identity[old.identity].append((old, new))
    places = defaultdict(list)
    for slot in _slots(target):
        places[slot.identity].append(slot)
        if slot.kind == "placeholder" and slot.identity not in by_identity and not slot.text[0].isalpha():
            return None
    found = []
    for identity, pairs in by_identity.items():
        if all(old.text == new.text and new.kind != "placeholder" for old, new in pairs):
            continue  # its translator may have spelt it out, or linked to another page
        is_ambiguous = len({new.text for _, new in pairs}) > 1 and not is_unnumbered(identity)
        if is_ambiguous or len(places[identity]) != len(pairs):
            return None
        for (old, new), place in zip(pairs, places[identity], strict=True):
            text = (
                _new_number(old.text, new.text, place, target.text, language)
                if new.kind == "number"
                else new.text
            )
            if text is None:
                return None
            found.append((Edit(place.span, text), new))
    has_own_number = any(
        own[0].kind == "number" and identity not in by_identity for identity, own in places.items()
    )
    if has_own_number and any(slot.kind == "number" for _, slot in found):
        return None  # its translator may have converted a unit
    found.sort()
    by_position = [slot.span for _, slot in found if is_unnumbered(slot.text)]
    return found if by_position == sorted(by_position) else None


def carried_over(segment: Segment, source: Reading, target: Reading, language: str) -> Segment | None:
    """An entry's translation, for a segment with its pattern. None if it cannot safely serve."""
    text = target.segment.text
    names = [
        Counter(side.markup[tag.opening or 0] for tag in elements(side.segment.tags))
        for side in (source, target)
    ]
    if names[0] != names[1] or text.count("\n") != segment.text.strip().count("\n") or not text.strip():
        return None
    if text.count("<") > source.segment.text.count("<"):  # a tag that its source lacks
        return None
    known_forms = [_form(str(count), language, is_ordinal=False) for count in (1, _MANY)]
    if any(_form(str(count), language, is_ordinal=False) not in known_forms for _, count in segment.counts):
        return None
    replacements = _replacements(segment, source.segment, target.segment, language)
    if replacements is None:
        return None
    edited = apply_edits(text, (edit for edit, _ in replacements))
    words = Span(0, len(segment.text)).stripped(segment.text)
    own_tags = defaultdict[str, deque[Tag]](deque)
    for old, own in zip(elements(source.segment.tags), elements(segment.tags), strict=True):
        own_tags[source.markup[old.opening or 0]].append(own)

    def moved(offset: int) -> int:
        return (
            words.start
            + offset
            + sum(
                len(edit.replacement) - edit.span.size for edit, _ in replacements if edit.span.end <= offset
            )
        )

    def placed(tag: Tag) -> Tag:
        own = own_tags[target.markup[tag.opening or 0]].popleft()
        return own._replace(span=Span(*map(moved, tag.span)), children=list(map(placed, tag.children)))

    copies = zip(edited.spans, replacements, strict=True)
    return Segment(
        segment.text[: words.start] + edited.text + segment.text[words.end :],
        list(map(placed, target.segment.tags)),
        [span.shifted(words.start) for span, (_, slot) in copies if slot.span in segment.verbatim],
    )
