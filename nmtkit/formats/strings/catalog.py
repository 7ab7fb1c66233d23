"""A file of strings as a document. Translations are spliced into its text, so all the rest stays as it is."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nmtkit.errors import InputError, option
from nmtkit.formats.document import Document, Source
from nmtkit.formats.layout import Layout, Unit
from nmtkit.formats.strings.codes import is_words, placeholders_of, split_codes, with_access_key, words
from nmtkit.formats.strings.message import Count, Message
from nmtkit.formats.strings.plurals import ANY_COUNT, CATEGORIES, Form, categories_of, example_of
from nmtkit.formats.syntax.icu import Branch, Choice, count_branches, depth_of, parse_message
from nmtkit.languages import is_same_variety, main_code
from nmtkit.text.markup import LETTER, MARKER, Piece, marker
from nmtkit.text.offsets import Edit, apply_edits, line_finder
from nmtkit.text.segment import Context, Segment, Span

_MAX_BRANCHES = 50  # in a message with more, the words around a choice are not repeated in each branch
_MAX_DEPTH = 3  # of choices. Each level may multiply the branches by six
_SURROGATE = re.compile("[\ud800-\udfff]")

Writer = Callable[[Sequence[Segment]], str]
"""Makes a piece of text from the translations of all the file's segments."""


class Syntax(NamedTuple):
    """What is known about a string, besides its text."""

    elements: Sequence[Piece] = ()
    """What its markers stand for."""
    is_printf: bool = False
    may_repeat: bool = True
    """Whether a part of it may be written twice. An element with an id may not."""
    adjust: Callable[[list[Piece]], list[Piece]] = list
    """The format's own changes to the pieces, such as joining wrapped lines."""
    access_marks: str = "&"
    """The characters that may mark an access key."""
    entities: Mapping[str, str] | None = None
    """The characters that a translation has to write in another way, even if its source has none."""
    context: Context = Context()
    """Its key, its note and any translation that it has."""


_PLAIN = Syntax()


def require_language(role: str, declared: str, *allowed: str) -> None:
    """Refuse a file that declares a language that is not `allowed`. The first is the expected one."""
    is_allowed = any(is_same_variety(declared, language) for language in allowed)
    if main_code(declared) and main_code(allowed[0]) and not is_allowed:
        raise InputError(
            f"It gives its {role} as {declared!r:.40}, and not as {allowed[0]!r}. "
            f"Correct the file, or choose another direction with {option('langs')}."
        )


class Catalog:
    def __init__(self, text: str, source: Source) -> None:
        self.text = text
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self._line_of = line_finder(text)
        self.language = source.target_language
        self.earlier = source.earlier or {}
        self._units: list[Unit] = []
        self._key_uses = Counter[str]()
        self._segments_in_units = 0
        self._segments: list[Segment] = []
        self._changes: list[tuple[Span, Writer]] = []

    def error(self, offset: int, cause: str) -> InputError:
        return InputError(f"At line {self._line_of(offset)}, {cause}")

    def space_before(self, offset: int) -> str:
        """The line end and indentation before an offset, for a sibling that is put there."""
        start = offset
        while start and self.text[start - 1] in " \t":
            start -= 1
        return (self.newline if self.text.endswith("\n", 0, start) else "") + self.text[start:offset]

    def replace(self, span: Span, replacement: str | Writer) -> None:
        self._changes.append((span, (lambda _: replacement) if isinstance(replacement, str) else replacement))

    def end_unit(
        self, key: str, text: str, spans: Sequence[Span], *, shape: str = "", source: str | None = None
    ) -> None:
        """Make a unit of the strings that were added since the last one. A key that recurs is numbered."""
        self._key_uses[key] += 1
        key = f"{key}#{self._key_uses[key]}" if self._key_uses[key] > 1 else key
        segments = range(self._segments_in_units, len(self._segments))
        self._units.append(Unit(text, spans, key, shape, source, segments))
        self._segments_in_units = len(self._segments)

    def document(self, encode: Callable[[str], bytes], quote: Callable[[str], str] | None = None) -> Document:
        def write(translations: Sequence[Segment]) -> bytes:
            edits = (Edit(span, writer(translations)) for span, writer in self._changes)
            return encode(apply_edits(self.text, edits).text)

        return Document(self._segments, write, lambda: Layout(self.text, self._units, encode, True, quote))

    def add(self, string: str, offset: int, count: int | None = None, syntax: Syntax = _PLAIN) -> Writer:
        """Have a string translated. `offset` is for errors, and `count` is an example for a plural form."""
        if _SURROGATE.search(string) or ("\uffff" in string and not syntax.elements):
            raise self.error(offset, "a string has a code point that is not a character.")
        try:
            parts = parse_message(string)
        except InputError as error:
            raise self.error(offset, str(error)) from None
        key = syntax.context.key
        named = f" ({key:.80})" if key and string not in key else ""
        context = syntax.context._replace(location=f"line {self._line_of(offset)}{named}")
        may_repeat = (
            syntax.may_repeat and count_branches(parts) <= _MAX_BRANCHES and depth_of(parts) <= _MAX_DEPTH
        )
        syntax = syntax._replace(elements=list(syntax.elements), may_repeat=may_repeat, context=context)
        writer = self._add_parts(parts, None if count is None else Count(count), syntax)

        def write(translations: Sequence[Segment]) -> str:
            written = writer(translations)
            return string if written == writer(self._segments) else written

        return write

    def _add_parts(self, parts: list[str | Choice], count: Count | None, syntax: Syntax) -> Writer:
        match parts:
            case [str(text)]:
                return self._add_text(text, count, syntax)
            case [str(before), Choice() as choice, str(after)] if (
                syntax.may_repeat and "#" not in before + after
            ):
                # The words around a choice move into each branch, so that the model reads whole sentences.
                if (before + after).strip():
                    branches = [_surrounded(branch, before, after) for branch in choice.branches]
                    return self._add_choice(choice._replace(branches=branches), count, syntax)
        # Otherwise each choice is translated apart, and is a placeholder in the sentence around it.
        assert isinstance(syntax.elements, list)
        choices: dict[str, Writer] = {}
        texts = []
        for part in parts:
            if isinstance(part, str):
                texts.append(part)
            else:
                texts.append(marker(len(syntax.elements)))
                syntax.elements.append(Piece("verbatim", "", f"{{choice {len(choices) + 1}}}"))
                choices[texts[-1]] = self._add_choice(part, count, syntax)
        outer = self._add_text("".join(texts), count, syntax)
        return lambda translations: MARKER.sub(
            lambda found: choices[found[0]](translations) if found[0] in choices else found[0],
            outer(translations),
        )

    def _add_choice(self, choice: Choice, count: Count | None, syntax: Syntax) -> Writer:
        writers = []
        is_completed = choice.kind != "select" and syntax.may_repeat
        for branch in self._with_all_forms(choice) if is_completed else choice.branches:
            selector = branch.selector.strip()
            if choice.kind == "plural":
                count = Count(example_of(selector, self.language), choice.variable)
            elif choice.kind == "selectordinal":
                count = Count(
                    categories_of(self.language, ordinal=True).get(selector, Form()).example, choice.variable
                )
                branch = _with_ordinal_ending(branch, count.example)
            else:
                count = count or Count(ANY_COUNT, "select")
            writers.append(
                (branch.indentation + branch.selector, self._add_parts(branch.parts, count, syntax))
            )

        def write(translations: Sequence[Segment]) -> str:
            branches = (f"{selector}{{{writer(translations)}}}" for selector, writer in writers)
            return choice.head + "".join(branches) + choice.tail

        return write

    def _with_all_forms(self, choice: Choice) -> Iterator[Branch]:
        """The branches, with those that only the target language has. They are translated from `other`."""
        branches = {branch.selector.strip(): branch for branch in choice.branches}
        if "other" not in branches:
            yield from choice.branches
            return
        other = branches["other"]
        shows_count = _shows_count(other.parts, choice.variable)
        if choice.kind == "selectordinal":
            # The source's forms differ only in endings that mean nothing in the target language.
            kept = {name: branch for name, branch in branches.items() if name.startswith("=")}
            missing = [*categories_of(self.language, ordinal=True)][:-1]
        else:
            kept = {name: branch for name, branch in branches.items() if name != "other"}
            if (
                "one" in kept
                and self.is_singular_wide
                and shows_count
                and not _shows_count(kept["one"].parts, choice.variable)
            ):
                # "One file" cannot serve 0 or 21, so it is kept for 1 alone.
                singular = kept.pop("one")
                kept.setdefault("=1", singular._replace(selector=singular.selector.replace("one", "=1")))
            missing = self.missing_forms(set(kept), shows_count=shows_count)
        yield from kept.values()
        yield from (other._replace(selector=other.selector.replace("other", form)) for form in missing)
        yield other

    @property
    def is_singular_wide(self) -> bool:
        """Whether the target's form `one` serves more counts than 1, so that its text has to show one."""
        singular = categories_of(self.language).get("one")
        return bool(singular and singular.is_wide)

    def missing_forms(
        self, present: set[str], *, shows_count: bool, keys: Mapping[str, str] | None = None
    ) -> list[str]:
        """The target language's plural categories that a message lacks, apart from `other`.

        With the `keys` that its forms would have, those that a person has added to the translation count too.
        """
        wanted = {form for form, key in (keys or {}).items() if key in self.earlier}
        if present & {"one", "=1"} or shows_count:  # otherwise its author chose one wording for all numbers
            wanted.update(categories_of(self.language))
        covered = {*present, "other", *(["one"] if "=1" in present and not self.is_singular_wide else [])}
        return [form for form in CATEGORIES if form in wanted - covered]

    def _add_text(self, text: str, count: Count | None, syntax: Syntax) -> Writer:
        span = Span(0, len(text)).stripped(text)
        pieces = syntax.adjust(list(split_codes(span.of(text), syntax.elements, is_printf=syntax.is_printf)))
        pieces = with_access_key(pieces, syntax.access_marks)
        if not any(LETTER.search(piece.text) for piece in filter(is_words, pieces)):
            return lambda _: text
        if count and count.variable:
            pieces = [part for piece in pieces for part in _split_number_signs(piece)]
        message = Message(
            pieces, count, syntax.context, for_printf=syntax.is_printf, entities=syntax.entities
        )
        index = len(self._segments)
        self._segments.append(message.segment)
        return lambda translations: text[: span.start] + message.write(translations[index]) + text[span.end :]


def hides_count(singular: str, plural: str) -> bool:
    """Whether a singular such as "every day" lacks a placeholder, so that it cannot serve 21 as well as 1."""
    return len(placeholders_of(singular)) < len(placeholders_of(plural))


def _shows_count(parts: list[str | Choice], variable: str) -> bool:
    shown = re.compile(
        rf"#|\{{+\s*{re.escape(variable)}\s*[,}}]" + ("|\uffff" if variable == "VAR_PLURAL" else "")
    )
    return any(
        shown.search(part)
        if isinstance(part, str)
        else any(_shows_count(inner.parts, variable) for inner in part.branches)
        for part in parts
    )


def _with_ordinal_ending(branch: Branch, number: int) -> Branch:
    """English `#th`, with the ending of the number that the translator will read."""
    ending = "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return branch._replace(
        parts=[part.replace("#th", f"#{ending}") if isinstance(part, str) else part for part in branch.parts]
    )


def _surrounded(branch: Branch, before: str, after: str) -> Branch:
    parts = [*branch.parts]
    parts[0] = before + str(parts[0])
    parts[-1] = str(parts[-1]) + after
    return branch._replace(parts=parts)


def _split_number_signs(piece: Piece) -> list[Piece]:
    if not is_words(piece):
        return [piece]
    parts = filter(None, re.split("(#)", piece.raw))
    return [Piece("verbatim", part, part) if part == "#" else words(part) for part in parts]
