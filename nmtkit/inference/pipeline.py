"""Raw text in, raw text out. The command line, validation and the Python API all translate through here."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from nmtkit.errors import InputError
from nmtkit.inference.alignment import align
from nmtkit.inference.choices import Choices
from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.searching import Searcher
from nmtkit.models.search.stepper import Hypothesis
from nmtkit.readers.lines import STDIN
from nmtkit.readers.sgml import is_sgml
from nmtkit.scoring.consensus import expected_chrf
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize_given
from nmtkit.tasks import Part

_OUTPUTS_AT_ONCE = 20_000  # which bounds the memory that many samples a line take


@dataclass(frozen=True)
class Translation:
    """One translation of a line. That of a blank line is empty, with scores of 0."""

    text: str
    score: float
    """What beam search ranks by: `log_prob` divided by the length penalty."""
    log_prob: float
    """The natural logarithm of its probability, with the end token."""
    tokens: list[str]
    """Its subwords."""
    alignment: list[tuple[int, int]] | None = None
    """If asked for: the places of a source word and of a target word that go together, counted from 0."""


@torch.inference_mode()
def translate_lines(
    ensemble: Ensemble, lines: Sequence[tuple[int, str]], choices: Choices
) -> list[list[Translation]]:
    """The `n_best` translations of each line. A line comes with its number, for warnings and for sampling."""
    if choices.alignments and ensemble.first.task.constrains:
        raise InputError("A parser's output holds its input's words, so there is nothing to align.")
    size = max(1, _OUTPUTS_AT_ONCE // max(choices.n_best, choices.samples))
    blocks = (lines[start : start + size] for start in range(0, len(lines), size))
    return [found for block in blocks for found in _translate(ensemble, block, choices)]


def _cut(ensemble: Ensemble, lines: Sequence[tuple[int, str]]) -> Iterator[list[Part]]:
    """No part for a blank line, and several for an overlong one."""
    task, subwords, longest = ensemble.first.task, ensemble.first.source_subwords, ensemble.longest_source
    texts = [task.read_input(normalize_given(line)) for _, line in lines]
    for (number, _), text, ids in zip(lines, texts, subwords.encode(texts), strict=True):
        if number <= 2 and is_sgml(text, STDIN):
            logger.warning(
                "The input looks like SGML, and its tags are translated as text. `prepare` unpacks it."
            )
        if not ensemble.warned_of_tags and ids and (fault := subwords.fault_in_tag(text)):
            ensemble.warned_of_tags = True
            logger.warning(f"line {number} {fault}")
        parts = task.parts(text, ids, subwords, longest, ensemble.max_length) if ids else []
        if len(parts) > 1:
            logger.warning(
                f"line {number} has {len(ids):,} tokens, and the model was trained on at most {longest}. "
                f"It is translated in {len(parts):,} parts."
            )
        yield parts


def _translate(
    ensemble: Ensemble, lines: Sequence[tuple[int, str]], choices: Choices
) -> Iterator[list[Translation]]:
    bundle, by_line = ensemble.first, list(_cut(ensemble, lines))
    places = [
        (number, place)
        for (number, _), parts in zip(lines, by_line, strict=True)
        for place in range(len(parts))
    ]
    found = iter(Searcher(ensemble, choices)([part for parts in by_line for part in parts], places))
    target = bundle.target_subwords

    def finish(parts: list[Part], outputs: Sequence[Hypothesis]) -> Translation:
        return Translation(
            bundle.task.finish(parts, [output.tokens for output in outputs], target),
            sum(output.score for output in outputs),
            sum(output.log_prob for output in outputs),
            [target.pieces[token] for output in outputs for token in output.tokens],
        )

    for (_, line), parts in zip(lines, by_line, strict=True):
        if not parts:
            yield [Translation("", 0.0, 0.0, [], [] if choices.alignments else None)] * choices.n_best
            continue
        ranked = [next(found) for _ in parts]
        if choices.mbr:
            ranked = [
                _by_consensus(samples, [target.decode(one.tokens) for one in samples]) for samples in ranked
            ]
        # A line's k-th translation is made of the k-th of each of its parts.
        wholes = list(zip(*ranked, strict=False))[: choices.n_best]
        translations = [finish(parts, outputs) for outputs in wholes]
        if choices.alignments:
            sources = [part.ids for part in parts]
            translations = [
                dataclasses.replace(
                    one, alignment=align(bundle, line, sources, [out.tokens for out in outputs])
                )
                for one, outputs in zip(translations, wholes, strict=True)
            ]
        yield translations


def _by_consensus(samples: list[Hypothesis], texts: list[str]) -> list[Hypothesis]:
    return [samples[index] for index in (-expected_chrf(texts)).argsort(kind="stable")]
