"""A line of HTML or XML as a segment, and back.

The line may be any fragment. A tag without its partner is kept as an empty element, and a `<` that starts no
tag is text. Tags are written back exactly as they were read.
"""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from nmtkit.text.segment import Segment, Span, Tag

Markup = Literal["html", "xml"]

MAX_DEPTH = 100  # tags that are nested deeper are kept, but not paired

_TOKEN = re.compile(
    r"""
    <(?P<slash>/)?(?P<name>[^\W\d][\w:.-]*+)(?:\s(?:[^<>"']++|"[^"]*+"|'[^']*+')*+)?/?>
    | <!--.*?(?:-->|$) | <!\[CDATA\[.*?(?:\]\]>|$) | <[!?][^<>]*+>
    | (?P<entity>&(?:\w++|\#\d{1,7}|\#[xX][0-9a-fA-F]{1,6});)
    """,
    re.VERBOSE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]++)\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]++)""")
_VERBATIM = {"html": {"code", "kbd", "samp", "pre", "script", "style"}, "xml": {"code"}}
_HTML_VOID = frozenset(
    ["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"]
)
_HTML_BLOCKS = frozenset(
    [
        "address",
        "article",
        "aside",
        "blockquote",
        "body",
        "br",
        "button",
        "caption",
        "dd",
        "details",
        "div",
        "dl",
        "dt",
        "fieldset",
        "figcaption",
        "figure",
        "footer",
        "form",
        "h1",
        "h2",
        "h3",
        "h4",
        "h5",
        "h6",
        "head",
        "header",
        "hr",
        "html",
        "legend",
        "li",
        "main",
        "nav",
        "ol",
        "option",
        "p",
        "pre",
        "script",
        "section",
        "select",
        "style",
        "summary",
        "table",
        "tbody",
        "td",
        "tfoot",
        "th",
        "thead",
        "title",
        "tr",
        "ul",
    ]
)
# In XML nothing is known of the elements, except for these names from XHTML and DITA.
_BLOCKS = {"html": _HTML_BLOCKS, "xml": frozenset({"br", "li", "p", "td", "title"})}
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def has_markup(line: str) -> bool:
    """Whether a line that was given as plain text surely has markup. A code span only quotes it."""
    if "<" not in line and "&" not in line:
        return False
    is_quoted = any(_TOKEN.search(code) for code in line.split("`")[1::2])
    return not is_quoted and bool(re.search(r"</\w++>|<br ?/?>|&(?:amp|nbsp|lt|gt|quot|#\d++);", line))


def _is_untranslatable(tag: str) -> bool:
    attributes = {name.lower(): value.strip("\"'").lower() for name, value in _ATTRIBUTE.findall(tag)}
    return attributes.get("translate") == "no" or "notranslate" in attributes.get("class", "").split()


class MarkedUpLine:
    """A line's `segment`, and what is needed to write a translation of it in the same way."""

    def __init__(self, line: str, markup: Markup) -> None:
        self._line = line
        self._markup = markup
        self._tokens = list(_TOKEN.finditer(line))
        self._partners = self._pair_tags()
        self._spellings: dict[str, str] = {}
        """The characters that the line writes as entities."""
        self._bare = set(_TOKEN.sub("", line)) & set(_ESCAPES)
        """The special characters that it writes as they are."""
        self._parts: list[str] = []
        self._length = 0
        self._verbatim: list[Span] = []
        self._breaks: list[int] = []
        tags = self._read(0, len(self._tokens), Span(0, len(line)))
        self.segment = Segment("".join(self._parts), tags, self._verbatim, self._breaks)

    def _name(self, token: re.Match[str]) -> str:
        name = token["name"] or ""
        return name.lower() if self._markup == "html" else name

    def _pair_tags(self) -> dict[int, int]:
        """For each opening tag that is closed, the index of its closing tag."""
        partners = {}
        unclosed: list[int] = []
        for index, token in enumerate(self._tokens):
            name = self._name(token)
            if not name or token[0].endswith("/>") or (self._markup == "html" and name in _HTML_VOID):
                continue
            if not token["slash"]:
                unclosed = [*unclosed[1 - MAX_DEPTH :], index]
                continue
            for depth in reversed(range(len(unclosed))):
                if self._name(self._tokens[unclosed[depth]]) == name:
                    partners[unclosed[depth]] = index
                    del unclosed[depth:]
                    break
        return partners

    def _add(self, text: str) -> Span:
        self._parts.append(text)
        self._length += len(text)
        return Span(self._length - len(text), self._length)

    def _read(self, index: int, stop: int, content: Span) -> list[Tag]:
        """Read a span of the line, which has the tokens from `index` up to `stop`. Return its elements."""
        tags = []
        offset = content.start
        while index < stop:
            token = self._tokens[index]
            self._add(self._line[offset : token.start()])
            start = self._length
            name = self._name(token)
            last = self._partners.get(index, index)
            closing = self._tokens[last]
            if name in _BLOCKS[self._markup]:
                self._breaks.append(start)
            if token["entity"]:
                tags += self._read_entity(token[0])
            elif last == index:
                tags.append(self._read_empty(token))
            elif name in _VERBATIM[self._markup] or _is_untranslatable(token[0]):
                self._verbatim.append(self._add(self._line[token.start() : closing.end()]))
            else:
                children = self._read(index + 1, last, Span(token.end(), closing.start()))
                tags.append(Tag(Span(start, self._length), token[0], closing[0], children))
            if name in _BLOCKS[self._markup]:
                self._breaks.append(self._length)
            offset = closing.end()
            index = last + 1
        self._add(self._line[offset : content.end])
        return tags

    def _read_empty(self, token: re.Match[str]) -> Tag:
        """An empty element between two spaces takes the first with it, since the model writes only one."""
        is_between_spaces = self._parts[-1].endswith(" ") and self._line.startswith(" ", token.end())
        if not is_between_spaces or self._name(token) in _BLOCKS[self._markup]:
            return Tag(Span(self._length, self._length), token[0])
        self._parts[-1] = self._parts[-1][:-1]
        self._length -= 1
        return Tag(Span(self._length, self._length), f" {token[0]}")

    def _read_entity(self, entity: str) -> list[Tag]:
        character = html.unescape(entity)
        if character.isspace():
            # A model may not keep a special space, so it is placed like a closing tag of the last word.
            last_word = re.split(r"\s", self._parts[-1])[-1]
            end = self._add(" ").start
            return [Tag(Span(end - len(last_word), end), "", entity)]
        if len(character) == 1:
            self._spellings.setdefault(character, entity)
            self._add(character)
        else:
            self._verbatim.append(self._add(entity))
        return []

    def write(self, translation: Segment) -> str:
        """The translated segment as markup."""
        text = translation.text
        written = [self._spell(text, offset) for offset in range(len(text))]
        for span in translation.verbatim:
            written[span.start : span.end] = list(span.of(text))
        before = [""] * (len(text) + 1)
        for offset, markup in _in_order(translation.tags):
            before[offset] += markup
            if markup.startswith("&"):
                _remove_space_at(written, offset)
        return "".join(markup + character for markup, character in zip(before, [*written, ""], strict=True))

    def _spell(self, text: str, offset: int) -> str:
        character = text[offset]
        if character in self._spellings:
            return self._spellings[character]
        could_start_markup = character == "<" and re.match(r"[^\s\d=]", text[offset + 1 : offset + 2])
        if character in self._bare and not could_start_markup:
            return character
        return _ESCAPES.get(character, character)


def _remove_space_at(characters: list[str], offset: int) -> None:
    """Make room for a special space: remove the next plain one that is left, or else the one before."""
    following = offset
    while characters[following : following + 1] == [""]:
        following += 1
    for index in (following, offset - 1):
        if characters[index : index + 1] == [" "]:
            characters[index] = ""
            return


def _in_order(tags: Sequence[Tag]) -> Iterator[tuple[int, str]]:
    """Each opening and closing tag, with its offset."""
    for tag in tags:
        yield tag.span.start, tag.opening
        yield from _in_order(tag.children)
        yield tag.span.end, tag.closing
