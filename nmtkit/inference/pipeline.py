"""Raw text in, raw text out. The command line, validation and the Python API all translate through here."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nmtkit.errors import InputError
from nmtkit.inference.alignment import ALIGNMENT_LAYERS, align
from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.gaps import fill_gaps
from nmtkit.inference.translation import Translation
from nmtkit.readers.lines import STDIN
from nmtkit.readers.sgml import is_sgml
from nmtkit.scoring.consensus import expected_chrf
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Hypothesis, Request
from nmtkit.system.log import logger
from nmtkit.system.unicode import is_blank, normalize_given
from nmtkit.tasks import Part

_OUTPUTS_AT_ONCE = 20_000  # this bounds the memory that many samples a line take

Warn = Callable[[str], None]


class _Line(NamedTuple):
    number: int
    text: str
    parts: list[Part]
    """A blank line has none, and a line that is too long for the model has several."""


def translate_lines(
    ensemble: Ensemble, lines: Sequence[tuple[int, str]], options: DecodeOptions, warn: Warn = logger.warning
) -> list[list[Translation]]:
    """The `n_best` translations of each line. A line comes with its number, for warnings and for sampling."""
    if options.alignments and ensemble.task.writes_trees:
        raise InputError("A parser's output holds its input's words, so there is nothing to align.")
    size = max(1, _OUTPUTS_AT_ONCE // max(options.n_best, options.sample_count))
    translations = []
    for start in range(0, len(lines), size):
        block = list(_split(ensemble, lines[start : start + size], warn))
        requests = [request for line in block for request in _requests(ensemble, line, options)]
        results = iter(ensemble.decode(requests))
        for line in block:
            ranked = [_ranked(ensemble, results, options) for _ in line.parts]
            translations.append(_finish(ensemble, line, ranked, options))
            if translations[-1][0].finish_reason == "length":
                warn(f"line {line.number}: the translation reached the length limit, and was cut off.")
    return translations


def _split(ensemble: Ensemble, lines: Sequence[tuple[int, str]], warn: Warn) -> Iterator[_Line]:
    task, subwords, longest = ensemble.task, ensemble.source_subwords, ensemble.longest_source
    texts = ["" if is_blank(line) else task.read_input(normalize_given(line)) for _, line in lines]
    for (number, _), text, ids in zip(lines, texts, subwords.encode(texts), strict=True):
        if number <= 2 and is_sgml(text, STDIN):
            warn("The input looks like SGML, and its tags are translated as text. `prepare` unpacks it.")
        if not ensemble.warned_of_tags and ids and (fault := subwords.language_tag_error(text)):
            ensemble.warned_of_tags = True
            warn(f"line {number} {fault}")
        parts = task.parts(text, ids, subwords, longest, ensemble.max_length) if ids else []
        if len(parts) > 1:
            warn(
                f"line {number} has {len(ids):,} tokens, and the model was trained on at most {longest}. "
                f"It is translated in {len(parts):,} parts."
            )
        yield _Line(number, text, parts)


def _requests(ensemble: Ensemble, line: _Line, options: DecodeOptions) -> Iterator[Request]:
    """For each part of a line: one request for a beam search, or one for each sample."""
    for index, part in enumerate(line.parts):
        rules = ensemble.rules(max(options.max_output_length(len(part.ids)), part.shortest_output))
        if tree := ensemble.task.tree_rule(part, ensemble.target_subwords):
            rules = rules._replace(tree=tree)
        for sample in range(options.sample_count or 1):
            yield Request(
                source=part.ids,
                template=ensemble.template,
                rules=rules,
                options=options,
                sample_key=(line.number, index, sample),
                attention_layers=ALIGNMENT_LAYERS if options.alignments else None,
            )


def _ranked(
    ensemble: Ensemble, results: Iterator[list[Hypothesis]], options: DecodeOptions
) -> list[Hypothesis]:
    """Take the next part's hypotheses from the results, in the order in which they are listed."""
    if not options.sample_count:
        return next(results)
    samples = [next(results)[0] for _ in range(options.sample_count)]
    if not options.mbr:
        return samples
    agreement = expected_chrf([ensemble.target_subwords.decode(one.tokens) for one in samples])
    return [samples[index] for index in (-agreement).argsort(kind="stable")]


def _text(ensemble: Ensemble, line: _Line, outputs: Sequence[Hypothesis]) -> str:
    target = ensemble.target_subwords
    if not any(target.unknown in output.tokens for output in outputs):
        return ensemble.task.finish(line.parts, [output.tokens for output in outputs], target)
    sources = [(line.text, part.ids) for part in line.parts]
    return " ".join(
        fill_gaps(ensemble, sources, [target.decode_with_gaps(output.tokens) for output in outputs])
    )


def _finish(
    ensemble: Ensemble, line: _Line, ranked: list[list[Hypothesis]], options: DecodeOptions
) -> list[Translation]:
    """A line's translations. The k-th is made of the k-th hypothesis of each part."""
    if not line.parts:
        return [Translation("", 0.0, 0.0, [], [] if options.alignments else None)] * options.n_best
    target = ensemble.target_subwords
    sources = [part.ids for part in line.parts]
    return [
        Translation(
            text=_text(ensemble, line, outputs),
            score=sum(output.score for output in outputs),
            log_prob=sum(output.log_prob for output in outputs),
            tokens=[target.pieces[token] for output in outputs for token in output.tokens],
            alignment=align(ensemble, line.text, sources, outputs) if options.alignments else None,
            finish_reason="length" if any(output.finish_reason == "length" for output in outputs) else "end",
        )
        for outputs in list(zip(*ranked, strict=False))[: options.n_best]
    ]
