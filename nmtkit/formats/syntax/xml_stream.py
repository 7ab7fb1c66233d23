"""Reading XML as a stream, within limits. No DTD or other file that it names is ever opened."""

import html.entities
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, NoReturn
from xml.parsers import expat

from nmtkit.errors import InputError
from nmtkit.formats.lines import MAX_LINE_CHARACTERS

MAX_DEPTH = 100
MAX_ENTITY_CHARACTERS = 1000
MAX_EXPANSION = 1_000_000  # beyond the file's own length

_REFERENCE = re.compile(r"&([^\s&;#]++);")
_PREDEFINED = ("amp", "lt", "gt", "quot", "apos")
_MAX_PROLOG_CHUNKS = 20
_SMALL_STEP = 4096  # characters to parse at a time while entities could expand


class XmlReader(ABC):
    """A subclass is told of each tag and text. Tags are in lower case, without a namespace."""

    format: ClassVar[str]
    roots: ClassVar[tuple[str, ...]]

    def __init__(self, name: str) -> None:
        self.open: list[str] = []
        """The elements that are open, the outermost first."""
        self._name = name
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

    @abstractmethod
    def start(self, tag: str, attributes: dict[str, str]) -> None: ...

    @abstractmethod
    def text(self, text: str) -> None: ...

    @abstractmethod
    def end(self, tag: str) -> None: ...

    @property
    def line(self) -> int:
        return self._parser.CurrentLineNumber

    def read(self, chunks: Iterable[str]) -> Iterator[None]:
        """Parse the file, and pause after each chunk."""
        started = False
        for chunk in itertools.chain(chunks, [None]):
            text = chunk or ""
            text = text if started else text.lstrip("\ufeff \t\r\n")
            started = started or bool(text)
            self._feed(text, final=chunk is None)
            yield

    def refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self._name}, line {self.line}: {cause}.")

    def _feed(self, text: str, *, final: bool) -> None:
        while text or final:
            size = _SMALL_STEP if self._in_prolog or self._entities else len(text)
            step, text = text[:size], text[size:]
            self._unparsed += len(step)
            if self._entities:
                self._expansion += sum(self._entities.get(name, 0) for name in _REFERENCE.findall(step))
            self._expansion -= len(step)
            if self._expansion > MAX_EXPANSION:
                self.refuse(f"its entities add more than {MAX_EXPANSION:,} characters to the file")
            try:
                self._parser.Parse(step.encode(errors="surrogatepass"), final)
            except expat.ExpatError as error:
                self.refuse(f"this is not well-formed XML: {expat.ErrorString(error.code)}")
            if self._unparsed > 2 * MAX_LINE_CHARACTERS:
                self.refuse(f"a tag or a comment is longer than {2 * MAX_LINE_CHARACTERS:,} characters")
            final = False

    def _declare_entity(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if value is None or is_parameter:
            self.refuse(f"the entity {name:.40} could bring in another file, which is never done")
        inner = [reference for reference in _REFERENCE.findall(value) if reference not in _PREDEFINED]
        size = len(value) + sum(self._entities.get(reference, MAX_ENTITY_CHARACTERS) for reference in inner)
        if size > MAX_ENTITY_CHARACTERS:
            self.refuse(
                f"the entity {name:.40} expands to more than {MAX_ENTITY_CHARACTERS:,} characters, "
                "or uses one that is not declared yet"
            )
        self._entities[name] = size

    def _check_attribute_default(
        self, element: str, attribute: str, kind: str, default: str | None, required: int
    ) -> None:
        self._unparsed += len(default or "")
        if len(default or "") > MAX_ENTITY_CHARACTERS:
            self.refuse(f"an attribute's default has more than {MAX_ENTITY_CHARACTERS:,} characters")

    def _add_undeclared_entity(self, name: str, is_parameter: bool) -> None:
        if f"{name};" not in html.entities.html5:
            self.refuse(f"the entity &{name:.40}; is not declared")
        self._add(html.entities.html5[f"{name};"])

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2].lower()
        self._unparsed = 0
        self._in_prolog = False
        if not self.open and self.roots and tag not in self.roots:
            self.refuse(f"this is XML, but not {self.format}: it begins with <{tag:.40}>")
        self.open.append(tag)
        if len(self.open) > MAX_DEPTH:
            self.refuse(f"elements are nested more than {MAX_DEPTH} deep")
        self.start(tag, attributes)

    def _add(self, text: str) -> None:
        self._unparsed = 0
        self.text(text)

    def _end(self, _: str) -> None:
        self.end(self.open.pop())


class _RootFinder(XmlReader):
    format = "XML"
    roots = ()
    root = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.root = self.root or tag

    def text(self, text: str) -> None:
        pass

    def end(self, tag: str) -> None:
        pass


def peek_root(chunks: Iterable[str], name: str) -> tuple[str, Iterator[str]]:
    """The root element's tag, and an iterator that still gives all the chunks."""
    ahead, chunks = itertools.tee(chunks)
    finder = _RootFinder(name)
    for count, _ in enumerate(finder.read(ahead)):
        if finder.root:
            break
        if count > _MAX_PROLOG_CHUNKS:
            finder.refuse("there is no element, only comments or declarations")
    return finder.root, chunks
