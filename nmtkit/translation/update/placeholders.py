"""Finding the placeholders that a translation has lost, whoever made it."""

import re
from collections import Counter
from collections.abc import Iterator

from nmtkit.formats.layout import Unit
from nmtkit.formats.syntax.icu import Choice, parse_message
from nmtkit.text.placeholders import find_protected, is_numeric, is_unnumbered

_POSITION = re.compile(r"(?<=^%)\d+\$")
_VARIABLE = re.compile(r"(\{+)-?\s*([\w.]+)\s*(?:[,|].*?)?(\}+)", re.DOTALL)


def _in_text(text: str) -> Iterator[str]:
    """`%1$s` counts as `%s`, and `{n, number}` as `{n}`."""
    for span, kind, _ in find_protected(text, []):
        written = span.of(text)
        if kind == "placeholder" and not written[0].isalpha() and written != "%%" and written[:2] != "{%":
            variable = _VARIABLE.fullmatch(written)
            yield "".join(variable.groups()) if variable else _POSITION.sub("", written)


def _in_message(parts: list[str | Choice]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, str):
            yield from _in_text(part)
        else:
            yield f"{{{part.variable}}}"
            yield from {found for branch in part.branches for found in _in_message(branch.parts)}


def lost_placeholders(source: Unit, translation: str, *, is_string: bool) -> list[str]:
    wanted, present = (
        Counter(_in_message(parse_message(text) if is_string else [text]))
        for text in (source.source_text, translation)
    )
    # Only a placeholder that takes its value by position has to be there as often as in the source.
    lost = [
        name for name in wanted - present if name not in present or (is_unnumbered(name) and not source.shape)
    ]
    if is_string and source.shape not in ("", "other", "many", "few"):  # "one file" need not show its count
        return [name for name in lost if not (is_numeric(name) or len(wanted) == 1)]
    return lost
