"""Translation memories in TMX, read as a stream. No DTD or other file that one names is ever opened."""

import html.entities
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NoReturn
from xml.parsers import expat

from nmtkit.errors import InputError, option
from nmtkit.readers.languages import labels_for
from nmtkit.readers.lines import MAX_LINE_CHARACTERS

MAX_DEPTH = 100
MAX_ENTITY_CHARACTERS = 1000
MAX_EXPANSION = 1_000_000  # beyond the file's own length

_INLINE_CODES = ("bpt", "ept", "ph", "it", "ut")  # they hold the original document's markup
_REFERENCE = re.compile(r"&([^\s&;#]++);")
_BREAK = re.compile(r"<?br\s*/?(>|$)|\\(line|par|tab|n)\b", re.IGNORECASE)  # markup that separates two words
_PREDEFINED = ("amp", "lt", "gt", "quot", "apos")
_SMALL_STEP = 4096  # characters to parse at a time while entities could expand


class _Reader:
    def __init__(self, name: str, languages: tuple[str, str]) -> None:
        self._name = name
        self._languages = languages
        self.pairs: list[tuple[str, str]] = []
        self.labels: dict[str, None] = {}
        self._open: list[str] = []
        self._unit: dict[str, list[str]] = {}
        self._text: list[str] | None = None
        self._label = ""
        self._size = 0
        self._in_prolog = True
        self._entities: dict[str, int] = {}
        self._expansion = 0
        self._unparsed = 0
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._add
        parser.SkippedEntityHandler = self._add_undeclared_entity
        parser.EntityDeclHandler = self._declare_entity
        parser.AttlistDeclHandler = self._check_attribute_default
        parser.CommentHandler = lambda comment: self._add("")

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self._name}, line {self._parser.CurrentLineNumber}: {cause}.")

    def feed(self, text: str, *, final: bool = False) -> None:
        while text or final:
            size = _SMALL_STEP if self._in_prolog or self._entities else len(text)
            step, text = text[:size], text[size:]
            self._unparsed += len(step)
            if self._entities:
                self._expansion += sum(self._entities.get(name, 0) for name in _REFERENCE.findall(step))
            self._expansion -= len(step)
            if self._expansion > MAX_EXPANSION:
                self._refuse(f"its entities add more than {MAX_EXPANSION:,} characters to the file")
            try:
                self._parser.Parse(step.encode(errors="surrogatepass"), final)
            except expat.ExpatError as error:
                self._refuse(f"this is not well-formed XML: {expat.ErrorString(error.code)}")
            if self._unparsed > 2 * MAX_LINE_CHARACTERS:
                self._refuse(f"a tag or a comment is longer than {2 * MAX_LINE_CHARACTERS:,} characters")
            final = False

    def _declare_entity(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if value is None or is_parameter:
            self._refuse(f"the entity {name:.40} could bring in another file, which is never done")
        inner = [one for one in _REFERENCE.findall(value) if one not in _PREDEFINED]
        size = len(value) + sum(self._entities.get(one, MAX_ENTITY_CHARACTERS) for one in inner)
        if size > MAX_ENTITY_CHARACTERS:
            self._refuse(
                f"the entity {name:.40} expands to more than {MAX_ENTITY_CHARACTERS:,} characters, "
                "or uses one that is not declared yet"
            )
        self._entities[name] = size

    def _check_attribute_default(
        self, element: str, attribute: str, kind: str, default: str | None, required: int
    ) -> None:
        self._unparsed += len(default or "")
        if len(default or "") > MAX_ENTITY_CHARACTERS:
            self._refuse(f"an attribute's default has more than {MAX_ENTITY_CHARACTERS:,} characters")

    def _add_undeclared_entity(self, name: str, is_parameter: bool) -> None:
        if f"{name};" not in html.entities.html5:
            self._refuse(f"the entity &{name:.40}; is not declared")
        self._add(html.entities.html5[f"{name};"])

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2].lower()
        self._unparsed = 0
        self._in_prolog = False
        if not self._open and tag != "tmx":
            self._refuse(f"this is XML, but not TMX: it begins with <{tag:.40}>")
        self._open.append(tag)
        if len(self._open) > MAX_DEPTH:
            self._refuse(f"elements are nested more than {MAX_DEPTH} deep")
        if (
            tag in _INLINE_CODES
            and attributes.get("type", "").removeprefix("x-") in ("lb", "br", "tab")
            and self._text
        ):
            self._text.append(" ")
        if tag == "tuv":
            self._label = attributes.get("xml:lang") or attributes.get("lang", "")  # the second is TMX 1.1's
        elif tag == "seg" and self._open[-2] == "tuv":
            if self._label in self._unit and any(labels_for(code, [self._label]) for code in self._languages):
                self._refuse(f"this unit has two texts in {self._label}. Keep one")
            self._text = self._unit.setdefault(self._label, [])
            self._size = 0

    def _add(self, text: str) -> None:
        self._unparsed = 0
        if self._text is not None:
            if any(tag in _INLINE_CODES for tag in self._open):
                text = " " if _BREAK.match(text) else ""
            self._text.append(text)
            self._size += len(text) or 1
            if self._size > MAX_LINE_CHARACTERS:
                self._refuse(f"this segment is longer than {MAX_LINE_CHARACTERS:,} characters")

    def _end(self, _: str) -> None:
        tag = self._open.pop()
        if tag == "seg" and self._open[-1] == "tuv":
            self._text = None
        elif tag == "tu":
            first, second = map(self._side, self._languages)
            self.pairs.append((first, second))
            if len(self.labels) < 50:
                self.labels |= dict.fromkeys(self._unit)
            self._unit = {}

    def _side(self, language: str) -> str:
        labels = labels_for(language, self._unit)
        if len(labels) > 1:
            example = labels[0].replace("-", "_")
            self._refuse(
                f"{language} could be {' or '.join(labels[:5])}. "
                f"Name the variety in {option('langs')}, as {example}"
            )
        return "".join(self._unit[labels[0]]) if labels else ""


def read_tmx(chunks: Iterable[str], name: str, languages: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """A pair for each unit, without inline markup. A side that the unit lacks is blank."""
    reader = _Reader(name, languages)
    started = False
    found_a_pair = False
    for chunk in itertools.chain(chunks, [None]):
        text = chunk or ""
        text = text if started else text.lstrip("\ufeff \t\r\n")
        started = started or bool(text)
        reader.feed(text, final=chunk is None)
        found_a_pair = found_a_pair or any(map(all, reader.pairs))
        yield from reader.pairs
        reader.pairs = []
    if not found_a_pair:
        found = (
            f"It has {', '.join(f'{label:.20}' for label in reader.labels)}"
            if reader.labels
            else "It has no text"
        )
        raise InputError(f"{name} has no unit in both {' and '.join(languages)}. {found}.")
