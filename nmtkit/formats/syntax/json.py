"""Parsing JSON with the position of each value, so that a format can leave the rest of the file alone."""

import json
import re
from dataclasses import dataclass

from nmtkit.errors import InputError
from nmtkit.text.segment import Span

_MAX_DEPTH = 100
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|[{}\[\]]|[^\s,:{}\[\]"]++')
_TOO_DEEP = f"It is nested over {_MAX_DEPTH} deep."


@dataclass
class Node:
    span: Span
    key: str
    """It is empty in an array."""
    key_span: Span
    children: list["Node"] | None = None
    """None for a string, a number or a constant."""

    def get(self, key: str) -> "Node | None":
        return next((child for child in self.children or () if child.key == key), None)


def parse_json(text: str) -> Node:
    _check(text)
    top = Node(Span(0, 0), "", Span(0, 0), [])
    unclosed = [top]
    key = ""
    key_span = Span(0, 0)
    for token in _TOKEN.finditer(text):
        if token["colon"]:
            key = json.loads(token["string"])
            key_span = Span(*token.span("string"))
        elif token[0] in ("}", "]"):
            node = unclosed.pop()
            node.span = Span(node.span.start, token.end())
        else:
            node = Node(Span(*token.span()), key, key_span, [] if token[0] in ("{", "[") else None)
            siblings = unclosed[-1].children
            assert siblings is not None
            siblings.append(node)
            key = ""
            if node.children is not None:
                unclosed.append(node)
            if len(unclosed) > _MAX_DEPTH + 1:
                raise InputError(_TOO_DEEP)
    assert top.children
    return top.children[0]


def _check(text: str) -> None:
    try:
        json.loads(text, parse_int=float)  # Python refuses an integer with thousands of digits
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise InputError(
            f"It is not valid JSON, at line {error.lineno}, column {error.colno}: {cause}."
        ) from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
