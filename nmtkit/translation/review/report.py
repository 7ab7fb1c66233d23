"""Collecting a job's segments, and writing them as a page or as a table."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from nmtkit.system.outputs import check_report, write_report
from nmtkit.system.pages import cell, escaped, marked, page, table
from nmtkit.system.tsv import as_tsv
from nmtkit.text.segment import Segment, Tag
from nmtkit.translation.options import TranslateOptions
from nmtkit.translation.review.doubt import Entry, Judged, judge

_SUFFIXES = (".html", ".htm", ".tsv")
_COLUMNS = ("location", "source", "translation", "origin", "confidence", "warnings")


def require_writable(options: TranslateOptions, others: Sequence[Path]) -> None:
    if options.report is not None:
        check_report(Path(options.report), _SUFFIXES, others, force=options.force)


def write_review(entries: Sequence[Entry], languages: tuple[str, str], options: TranslateOptions) -> None:
    assert options.report is not None
    path = Path(options.report)
    rows = judge(entries, languages, None if options.mbr else options.metric_model)
    require_writable(options, [])  # somebody may have corrected an earlier one while the job ran
    write_report(
        path, _as_table(rows, languages) if path.suffix.lower() == ".tsv" else _as_page(rows, languages)
    )


def _confidence(row: Judged) -> str:
    return "" if row.confidence is None else f"{row.confidence:.3f}"


def _as_page(rows: Sequence[Judged], languages: tuple[str, str]) -> str:
    cells = (
        [
            cell(escaped(row.entry.location), "faint"),
            cell(escaped(row.entry.source.text), "text", languages[0]),
            cell(marked(row.entry.translation.text, row.doubtful), "text", languages[1]),
            cell(escaped(row.entry.origin), "faint"),
            cell(_confidence(row), "number"),
            cell(escaped("\n".join(row.entry.warnings)), "warning"),
        ]
        for row in rows
    )
    about = (
        f"<p>Segments: {len(rows):,}. With a warning: {sum(bool(row.entry.warnings) for row in rows):,}. "
        "The most doubtful come first. The model was unsure of the <mark>marked</mark> words. "
        "A confident translation can still be wrong.</p>\n"
    )
    return page(f"Translations to review, {'-'.join(languages)}", about + table(_COLUMNS, [cells]))


def _edges(tags: Sequence[Tag]) -> Iterator[tuple[int, str]]:
    for tag in tags:
        if tag.opening is not None:
            yield tag.span.start, f"<e{tag.opening}/>" if tag.closing is None else f"<g{tag.opening}>"
        yield from _edges(tag.children)
        if tag.opening is not None and tag.closing is not None:
            yield tag.span.end, f"</g{tag.opening}>"


def _with_tags(segment: Segment) -> str:
    """Its text with plain tags, which a memory reads back."""
    edges = [(0, ""), *_edges(segment.tags), (len(segment.text), "")]
    parts = (tag + segment.text[start:end] for (start, tag), (end, _) in itertools.pairwise(edges))
    return "".join(parts).replace("\n", "<br>")


def _as_table(rows: Sequence[Judged], languages: tuple[str, str]) -> str:
    cells = (
        [
            row.entry.location,
            _with_tags(row.entry.source),
            _with_tags(row.entry.translation),
            row.entry.origin,
            _confidence(row),
            " ".join(row.entry.warnings),
            " ".join(dict.fromkeys(span.of(row.entry.translation.text) for span in row.doubtful)),
            " ".join(languages),
        ]
        for row in rows
    )
    # Excel takes a file with no byte order mark for one in the system's old encoding.
    return "\ufeff" + as_tsv([*_COLUMNS, "doubtful words", "languages"], cells)
