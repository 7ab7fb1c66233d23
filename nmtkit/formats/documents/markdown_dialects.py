"""The blocks that MkDocs, Docusaurus, Hugo, Jekyll and MDX add to Markdown.

The parser knows CommonMark alone. So it reads a copy of the text with as many lines, in which code is blank,
and a line that opens an indented body is a list item. The labels on such lines are translated apart.
"""

import html
import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import yaml

from nmtkit.text.segment import Span

FRONT_MATTER = re.compile(
    r"(?:---[ \t]*+(?=[\r\n]++(?:[\w\"' .-]++:|#|---))|\+\+\+)"
    r".*?[\r\n](?:---|\.\.\.|\+\+\+)[ \t]*+(?![^\r\n])",
    re.DOTALL,
)
_SHOWN_KEYS = "title|subtitle|description|summary|excerpt|sidebar_label|linkTitle"
_YAML_TEXT = re.compile(
    rf"(?<=[\r\n])(?:{_SHOWN_KEYS}):[ \t]++([^\s[{{&*!#][^\r\n]*+(?:[\r\n]++[ \t]++[^\r\n]++)*+)"
)
_TOML_TEXT = re.compile(
    rf"""(?<=[\r\n])(?:{_SHOWN_KEYS})[ \t]*+=[ \t]*+("(?:[^"\\\r\n]|\\.)++"|'[^'\r\n]++')"""
)
_SHOWN_ATTRIBUTE = re.compile(
    r'(?<=\s)(?:alt|caption|description|label|placeholder|summary|title)="([^"\\{<\n]++)"'
)


def _nested_braces(depth: int) -> str:
    return rf"\{{(?:[^{{}}]++{f'|{_nested_braces(depth - 1)}' if depth else ''})*+\}}"


EXPRESSION = _nested_braces(8)
"""A regular expression for JavaScript in MDX."""
JSX_TAG = rf"""</?(?:[A-Za-z][\w.:-]*+(?:\s(?:[^<>{{}}"']++|"[^"]*+"|'[^']*+'|{EXPRESSION})*+)?/?)?>"""
_LINE_END = r"[ \t\r]*+$"
_CODE_NAMES = "highlight|code|codeblock|mermaid|math|katex|goat|raw|rawhtml"
_BLOCKS = rf"""
    (?P<fence>^[ \t>]*+(?:(?:[-*+]|\d++[.)])[ ]++)?(?P<mark>`{{3,}}+(?![^\n]*`)|~{{3,}}+)
        .*?(?:^[ \t>]*+(?P=mark)[`~]*+{_LINE_END}|\Z))
    | (?P<code>
        ^[ \t]*+\{{(?:%-?|\{{[<%])[ ]*+(?P<name>{_CODE_NAMES})\b(?:(?!\{{(?:%-?|\{{[<%])[ ]*+(?P=name)\b).)*?
            \{{(?:%-?[ ]*+end|\{{[<%][ ]*+/[ ]*+)(?P=name)\b[^\n]*+
        | ^\$\$\s[^$`]*+(?<=\n)\$\$
        # A module's imports and exports go on to the next blank line.
        | (?<![^\r\n]\n)(?<![^\r\n]\r\n)^(?:import\s++(?:['"{{*]|\w++(?:,|\s++from\s++['"]))
            | export\s++(?:const|let|var|function|async|class|default|[{{*]))
            (?:[^{{\n]++|{EXPRESSION}|\{{|\n(?!{_LINE_END}))*+
        # These tags would make HTML of the Markdown below them.
        | ^</\w++>(?=[ \t]*+\r?\n(?:```|~~~))
        | ^[ \t]*+<\w++(?=[^<>\n]*\smarkdown(?:=.?[1b]|[\s>]))[^<>\n]*+>(?={_LINE_END})
        | ^[ \t]*+(?:-+8<-+|\*\[[^]\n]++\]:|\[TOC\]|\[\[_?(?:toc|TOC)_?\]\])[^\n]*+
    )
    | ^(?P<indent>[ \t]*+)(?:(?:!!!|\?\?\?\+?)[ ]?[\w-][\w -]*+|===[!+]{{0,2}}[ ](?="))
        (?:"(?P<title>[^\n]*)")?{_LINE_END}
    | ^(?P<item>[ \t]*+)(?:\[\^[^][\s]++\]:[ ]++|:[ ]{{3}})(?=\S)
    | (?P<container>^[ \t]*+(?::{{3,}}+|/{{3,}}+)[ ]?
        (?:[\w-]++(?:\[|[ ]\|[ ]|[ ])(?P<label>\w[^][{{\r\n]*+))?[^\n]*+)
"""
_MDX_BLOCKS = rf"| (?P<jsx>^[ \t]*+(?:(?:{JSX_TAG}|{EXPRESSION})[ \t]*+)++\r?$)"
_FLAGS = re.VERBOSE | re.DOTALL | re.MULTILINE


class Label(NamedTuple):
    """Some text that a page shows, inside syntax that is otherwise copied."""

    span: Span
    text: str
    serialize: Callable[[str], str]


def _in_quotes(text: str) -> str:
    """Not every dialect has an escape for its quotation marks, so a translation gets typographic ones."""
    return re.sub(r"[<{}\\\][]", lambda found: chr(ord(found[0]) + 0xFEE0), text.replace('"', "”"))


def attribute_labels(text: str, start: int = 0, end: int | None = None) -> Iterator[Label]:
    """Those in the attributes of a shortcode or a component."""
    for found in _SHOWN_ATTRIBUTE.finditer(text, start, len(text) if end is None else end):
        yield Label(Span(*found.span(1)), html.unescape(found[1]), _in_quotes)


def front_matter_labels(text: str, span: Span) -> Iterator[Label]:
    is_toml = text.startswith("+++", span.start)
    for found in (_TOML_TEXT if is_toml else _YAML_TEXT).finditer(text, *span):
        try:
            value = yaml.load(f"key: {found[1]}", yaml.BaseLoader)["key"]
        except (yaml.YAMLError, ValueError):
            continue
        if isinstance(value, str):
            yield Label(
                Span(*found.span(1)), " ".join(value.split()), lambda new: json.dumps(new, ensure_ascii=False)
            )


def as_commonmark(text: str, start: int, *, is_mdx: bool) -> tuple[str, list[Label]]:
    """What the parser reads for the text from `start` on, and the labels that it does not see."""
    labels: list[Label] = []

    def replace(found: re.Match[str]) -> str:
        if found["fence"]:
            return found[0]
        if found["item"] is not None:
            return f"{found['item']}-   "
        for group in ("title", "label"):
            # A title with markup of its own is copied.
            if found[group] and not re.search(r"[`*<{[]|:\w[\w-]*:", found[group]):
                span = Span(*found.span(group)).shifted(start).stripped(text)
                labels.append(Label(span, span.of(text), _in_quotes))
        if found["indent"] is not None:
            return f"{found['indent']}-   #"
        if found.groupdict().get("jsx"):
            labels.extend(attribute_labels(text, *Span(*found.span()).shifted(start)))
        return "\n" * found[0].count("\n")

    body = re.sub(r"\r(?!\n)", "\n", text[start:])
    return re.sub(_BLOCKS + (_MDX_BLOCKS if is_mdx else ""), replace, body, flags=_FLAGS), labels


class Anchors:
    """The ids that sites make from headings. GitHub and Python-Markdown differ in a few cases."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def of(self, heading: str) -> list[str]:
        github = re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")
        python = re.sub("-+", "-", github)
        count = self._uses[github] = self._uses.get(github, -1) + 1
        ids = [f"{github}-{count}", f"{python}_{count}"] if count else [github, python]
        return list(dict.fromkeys(ids)) if github else []
