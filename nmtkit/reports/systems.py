"""`score --report`: a page with the systems' scores, and the segments on which they differ most."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Indel

from nmtkit.scoring.base import Batch, Floats, Metric, Score
from nmtkit.system.outputs import write_report
from nmtkit.system.pages import cell, escaped, marked, page, table
from nmtkit.system.unicode import WORD_OR_SYMBOL

_SEGMENTS_SHOWN = 100


def _digits(values: Floats | Sequence[float]) -> int:
    """A neural metric's scores lie between 0 and 1, and the others' between 0 and 100."""
    return 4 if np.abs(values).max() <= 2 else 2


def _score_cells(score: Score, digits: int) -> list[str]:
    mean, margin = score.details["mean"], score.details["ci"]
    p_value = f"{score.details['p_value']:.3f}" if "p_value" in score.details else ""
    interval = f"{mean - margin:.{digits}f} to {mean + margin:.{digits}f}"
    return [
        cell(f"<b>{score.score:.{digits}f}</b>", "number"),
        cell(interval, "number"),
        cell(p_value, "number"),
    ]


def _scores_table(names: Sequence[str], scores: Mapping[str, Sequence[Score]]) -> str:
    groups = [
        [
            [
                cell(escaped(metric), "faint"),
                cell(escaped(name), "faint"),
                *_score_cells(score, _digits([own.score for own in row])),
            ]
            for name, score in zip(names, row, strict=True)
        ]
        for metric, row in scores.items()
    ]
    signatures = "<br>".join(escaped(f"{metric}: {row[0].signature}") for metric, row in scores.items())
    header = ["metric", "system", "score", "95% interval", "p-value against the first"]
    return f"{table(header, groups)}<p>{signatures}</p>\n"


def _with_differences(text: str, other: str) -> str:
    words, others = (list(re.finditer(WORD_OR_SYMBOL, side)) for side in (text, other))
    steps = Indel.opcodes([word[0] for word in words], [word[0] for word in others])
    own = (step for step in steps if step.tag != "equal" and step.src_end > step.src_start)
    return marked(text, ((words[step.src_start].start(), words[step.src_end - 1].end()) for step in own))


def _segment_rows(
    index: int, names: Sequence[str], systems: Sequence[Batch], scores: Floats
) -> Iterator[list[str]]:
    first = systems[0]
    given = [("source", first.sources[index])] if first.sources else []
    given += [("reference", lines[index]) for lines in first.references]
    rows = [(label, escaped(text), "") for label, text in given]
    for number, (name, batch) in enumerate(zip(names, systems, strict=True)):
        other = first if number else systems[1]
        text = _with_differences(batch.hypotheses[index], other.hypotheses[index])
        rows.append((name, text, f"{scores[number, index]:.{_digits(scores)}f}"))
    for number, (label, text, score) in enumerate(rows):
        line = "" if number else str(index + 1)
        yield [cell(line, "number"), cell(escaped(label), "faint"), cell(text, "text"), cell(score, "number")]


def write_comparison(
    path: Path,
    names: Sequence[str],
    systems: Sequence[Batch],
    scores: Mapping[str, Sequence[Score]],
    metric: Metric,
) -> None:
    """The segments are chosen by `metric`."""
    by_segment = metric.system_scores(systems)
    spreads = np.ptp(by_segment, axis=0)
    shown = [int(index) for index in np.argsort(-spreads, kind="stable")[:_SEGMENTS_SHOWN] if spreads[index]]
    segments = table(
        ["line", "from", "text", metric.name],
        (_segment_rows(index, names, systems, by_segment) for index in shown),
    )
    about = (
        f"<p>These {len(shown):,} of the {len(spreads):,} segments have the widest gap in "
        f"{escaped(metric.name)}. "
        "Marks show where a system differs from the first, and where the first differs from the second.</p>"
    )
    body = (
        f"<h2>Scores</h2>\n{_scores_table(names, scores)}<h2>Where they differ most</h2>\n{about}\n{segments}"
    )
    write_report(path, page(f"{len(names)} systems compared", body))
