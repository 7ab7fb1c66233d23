"""Reading WMT's SGML and IWSLT's tagged text. Neither is strict XML: a sentence may hold a bare & or <."""

import html
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from nmtkit.errors import InputError
from nmtkit.formats.files import File, display_name, suffix_of
from nmtkit.formats.lines import MAX_LINE_CHARACTERS, lines_of, peek, read_chunks

Segments = dict[tuple[str, str], list[str]]
"""Each segment's texts, one for each reference, by document and id and in the file's order."""

_START = re.compile(r"(<[?!][^<>]*+>\s*+)*+<(mteval|refset|srcset|tstset)\b", re.IGNORECASE)
_TAG = re.compile(r"(</?(?:seg|doc)\b[^<>]*+>)", re.IGNORECASE)
_ID = re.compile(r"""\s(?:doc)?id\s*+=\s*+["']?((?<=["'])[^"']*|[^\s>]*)""", re.IGNORECASE)
_TALK_TAG = re.compile(
    r"\s*+</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator|transcript)\b"
)
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")


def is_sgml(start: str, path: File) -> bool:
    return bool(_START.match(start)) or (suffix_of(path) in (".sgm", ".sgml") and start.startswith("<"))


def _without_comments(lines: Iterable[str]) -> Iterator[str]:
    """Remove comments that start a line. Elsewhere, the same characters may be part of a sentence."""
    inside = False
    for line in lines:
        if inside or line.lstrip().startswith("<!--"):
            _, end, line = line.partition("-->")
            inside = not end
        yield line


def _unescape(text: str) -> str:
    if text.startswith("<![CDATA[") and text.endswith("]]>"):
        return text.removeprefix("<![CDATA[").removesuffix("]]>")
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def parse_segments(lines: Iterable[str], name: str) -> Segments:
    segments: Segments = {}
    # The ids in this <doc>. One that is repeated there is another sentence, not another reference.
    seen: Counter[str] = Counter()
    document = ""
    key = ""
    opened = 0  # the line of the <seg> that is open, or 0
    text: list[str] = []
    size = 0
    for number, line in enumerate(_without_comments(lines), 1):
        for index, piece in enumerate(_TAG.split(line + " ")):
            tag = piece[1:5].lower() if index % 2 else ""  # text and tags alternate
            if opened and not tag:
                text.append(piece)
                size += len(piece)
            if (tag and bool(opened) != (tag == "/seg")) or size > MAX_LINE_CHARACTERS:
                raise _unpaired(name, opened or number)
            found = _ID.search(piece) if tag else None
            if tag.startswith("doc"):
                document = found[1] if found else f"number {len(segments)}"
                seen = Counter()
            elif tag.startswith("seg"):
                key = found[1].strip() if found else str(len(segments))
                opened = number
                text = []
                size = 0
                seen[key] += 1
                if seen[key] > 1:
                    key += f" ({seen[key]})"
            if tag == "/seg" or (tag.startswith("seg") and piece.endswith("/>")):
                segments.setdefault((document, key), []).append(_unescape("".join(text).strip()))
                opened = 0
    if opened:
        raise _unpaired(name, opened)
    if not segments:
        raise InputError(f"{name} holds no <seg>, so no sentence.")
    return segments


def _unpaired(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line}: <seg> and </seg> do not pair up.")


def read_sentences(path: File, encoding: str | None) -> Segments | Iterator[str]:
    """The segments of SGML, or else the lines. IWSLT's lines about each talk are left out."""
    start, chunks = peek(read_chunks(path, encoding))
    lines = lines_of(chunks, display_name(path))
    if is_sgml(start, path):
        return parse_segments(lines, display_name(path))
    if _TALK_TAG.match(start) and "<talkid>" in start:
        return itertools.filterfalse(_TALK_TAG.match, lines)
    return lines


def in_order_of(keys: Segments, segments: Segments, names: tuple[str, str]) -> Segments:
    """Sort `segments` like `keys`. Two files of a test set may order its documents differently."""
    if unmatched := min(keys.keys() ^ segments.keys(), default=None):
        having, lacking = names if unmatched in keys else names[::-1]
        raise InputError(
            f"{names[0]} has {len(keys):,} segments and {names[1]} {len(segments):,}. "
            f"Segment {unmatched[1]:.40} of the document {unmatched[0]:.80} "
            f"is in {having} but not in {lacking}."
        )
    return {key: segments[key] for key in keys}


def read_together(paths: Iterable[File], encoding: str | None) -> list[list[Iterable[str]]]:
    """Read parallel files. Each gives one list of sentences, or several if it has several references."""
    sets: list[list[Iterable[str]]] = []
    first: tuple[Segments, str] | None = None
    for path in paths:
        found = read_sentences(path, encoding)
        name = display_name(path)
        if not isinstance(found, dict):
            sets.append([found])
            continue
        first = first or (found, name)
        texts = in_order_of(first[0], found, (first[1], name)).values()
        if len(set(map(len, texts))) > 1:
            raise InputError(
                f"{name} repeats some segments and not others. Give each reference a file of its own."
            )
        sets.append(list(zip(*texts, strict=True)))
    return sets
