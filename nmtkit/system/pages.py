"""Reports as web pages. Each is one file, which loads nothing and has no script."""

import html
import re
from collections.abc import Iterable, Sequence

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --faint: light-dark(#555, #aaa); }
body { font: 15px/1.5 system-ui, sans-serif; margin: 2rem auto; max-width: 90rem; padding: 0 1rem; }
table { border-collapse: collapse; margin-bottom: 2rem; }
th, td { border-bottom: 1px solid var(--line); padding: .45rem .7rem; }
th, td { text-align: start; vertical-align: top; }
thead th { background: Canvas; position: sticky; top: 0; }
.text { min-width: 14rem; overflow-wrap: anywhere; white-space: pre-line; }
.number { font-variant-numeric: tabular-nums; text-align: end; white-space: nowrap; }
.faint, p { color: var(--faint); }
.warning { color: light-dark(#a31515, #ff9c9c); white-space: pre-line; }
mark { background: light-dark(#ffe08a, #6b5200); color: inherit; }
tbody + tbody { border-top: 2px solid var(--faint); }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_CONTROL = re.compile("[\0-\x08\x0b-\x1f]")


def escaped(text: str) -> str:
    return html.escape(_CONTROL.sub(" ", text))


def marked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """A text as HTML, with some spans marked. They are in order, and do not overlap."""
    parts = []
    offset = 0
    for start, end in spans:
        parts += [escaped(text[offset:start]), f"<mark>{escaped(text[start:end])}</mark>"]
        offset = end
    return "".join(parts) + escaped(text[offset:])


def cell(content: str, kind: str, language: str | None = None) -> str:
    """`content` is HTML, and `kind` a class of the style sheet."""
    direction = ' dir="auto"' if kind == "text" else ""
    named = f' lang="{escaped(language)}"' if language else ""
    return f'<td class="{kind}"{direction}{named}>{content}</td>'


def table(header: Sequence[str], groups: Iterable[Iterable[Iterable[str]]]) -> str:
    """Its rows come in groups, and are made of `cell`s."""
    head = "".join(f'<th scope="col">{escaped(name)}</th>' for name in header)
    bodies = ("".join(f"<tr>{''.join(row)}</tr>\n" for row in group) for group in groups)
    rest = "".join(f"<tbody>{body}</tbody>" for body in bodies)
    return f"<table>\n<thead><tr>{head}</tr></thead>\n{rest}</table>\n"


def page(title: str, body: str) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escaped(title)}</title>\n<style>{_STYLE}</style>\n<h1>{escaped(title)}</h1>\n{body}</html>\n"
    )
