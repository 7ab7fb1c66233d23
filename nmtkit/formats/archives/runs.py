"""A paragraph of a drawing, or the string of a cell, as a segment and back. Both are flat lists of runs."""

import copy
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from lxml import etree
from lxml.etree import _Element as Element

from nmtkit.formats.syntax.xml_text import name_of
from nmtkit.languages import is_right_to_left, with_region
from nmtkit.text.markup import Paragraph, Piece, has_words
from nmtkit.text.segment import Segment

XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_PROOFING = {"lang", "altLang", "dirty", "err", "noProof", "smtClean"}  # attributes that do not show
_AFTER_RUNS = {"endParaRPr", "phoneticPr"}
_LINE_END = re.compile(r"((?:_x000[AD]_|[\r\n])+)")  # the first is Excel's escape


class Marking(NamedTuple):
    """How translated text is marked. Without it, Office would check and lay it out as the source language."""

    tag: str | None
    is_right_to_left: bool | None
    """None if the direction does not change."""

    @classmethod
    def of(cls, languages: tuple[str, str]) -> Self:
        was_reversed, is_reversed = map(is_right_to_left, languages)
        return cls(with_region(languages[1]), None if was_reversed == is_reversed else is_reversed)


@dataclass(eq=False)
class _Node(Piece):
    element: Element | None = None
    """For an opening, a run with its formatting. Otherwise a line break or a field, which is copied."""


def _look(run: Element) -> str:
    """A key that is equal for two runs that look the same."""
    properties = (node for child in run.iterfind("{*}rPr") for node in child.iter(etree.Element))
    found = [
        (name_of(node), sorted(item for item in node.items() if item[0] not in _PROOFING))
        for node in properties
    ]
    return repr([entry for entry in found if entry != ("rPr", [])])


def _text_of(run: Element) -> str:
    return "".join(text.text or "" for text in run.iter("{*}t"))


class Runs:
    """Its commonest formatting is the base, and any other is a tag. Without words it has no `segment`."""

    def __init__(self, element: Element, marking: Marking | None) -> None:
        """Only a drawing has a `marking`."""
        self._element = element
        self._marking = marking
        self._children = [child for child in element if name_of(child) not in {"pPr", *_AFTER_RUNS}]
        runs = [child for child in self._children if name_of(child) in ("r", "t")]
        sizes = Counter[str]()
        for run in runs:
            sizes[_look(run)] += len(_text_of(run).strip())
        self._base = max(runs, key=lambda run: sizes[_look(run)], default=element)
        self._pieces = list(self._read())
        self._paragraph = Paragraph(self._pieces) if has_words(self._pieces) else None
        self.segment = self._paragraph.segment if self._paragraph else None

    def _read(self) -> Iterator[Piece]:
        numbers = itertools.count(1)
        by_look = itertools.groupby(
            self._children, lambda child: name_of(child) in ("r", "t") and _look(child)
        )
        for look, group in by_look:
            children = list(group)
            if look:
                yield from self._words(children, is_base=look == _look(self._base))
                continue
            for child in children:
                if name_of(child) == "br":
                    yield _Node("break", element=child)
                elif name_of(child) not in ("rPh", ""):  # a reading aid describes words that are gone
                    yield _Node("verbatim", text=f"{{{next(numbers)}}}", element=child)

    def _words(self, runs: list[Element], *, is_base: bool) -> Iterator[Piece]:
        for index, line in enumerate(_LINE_END.split("".join(map(_text_of, runs)))):
            words = line.strip(" ")
            before, _, after = line.partition(words) if words else (line, "", "")
            pieces = [Piece("break", line) if index % 2 else Piece("text", words, words)]
            if words and not (is_base or index % 2):
                pieces = [_Node("opening", element=runs[0]), *pieces, Piece("closing")]
            pieces = [Piece("space", before, " "), *pieces, Piece("space", after, " ")]
            yield from (piece for piece in pieces if piece.raw or piece.kind in ("opening", "closing"))

    def replace(self, translation: Segment) -> bool:
        assert self._paragraph
        pieces = self._paragraph.translated(translation)
        if pieces is self._pieces:
            return False
        written: list[Element] = []
        style = self._base
        for is_text, group in itertools.groupby(
            pieces, lambda piece: bool(piece.raw) or piece.kind == "translation"
        ):
            if is_text:
                written.append(self._run(style, "".join(piece.raw or piece.text for piece in group)))
                continue
            for piece in group:
                if not isinstance(piece, _Node) or piece.element is None:
                    style = self._base
                elif piece.kind == "opening":
                    style = piece.element
                else:
                    written.append(piece.element)
        start = self._element.index(self._children[0])
        for child in self._children:
            self._element.remove(child)
        self._element[start:start] = written
        if self._marking and self._marking.is_right_to_left is not None:
            self._properties(self._element, "pPr").set("rtl", str(int(self._marking.is_right_to_left)))
        return True

    def _run(self, style: Element, text: str) -> Element:
        run = copy.deepcopy(style)
        holder = next(run.iter("{*}t"), None)
        if holder is None:
            holder = etree.SubElement(run, etree.QName(etree.QName(run).namespace, "t"))
        holder.text = text
        if self._marking is None:
            holder.set(XML_SPACE, "preserve")
        elif self._marking.tag:
            properties = self._properties(run, "rPr")
            properties.set("lang", self._marking.tag)
            properties.attrib.pop("err", "")
        return run

    @staticmethod
    def _properties(parent: Element, name: str) -> Element:
        if parent.find(f"{{*}}{name}") is None:
            parent.insert(0, parent.makeelement(etree.QName(etree.QName(parent).namespace, name)))
        return parent[0]
