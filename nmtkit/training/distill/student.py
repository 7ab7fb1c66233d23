"""The student before training: the teacher with fewer and narrower layers, and a smaller vocabulary."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from nmtkit.data.pairs import Pair
from nmtkit.errors import InputError, option
from nmtkit.store.directions import Direction, Directions
from nmtkit.store.model import LoadedModel
from nmtkit.store.specs import TransformerSpec
from nmtkit.training.distill.narrowing import narrowed
from nmtkit.vocab import Template, Vocabulary
from nmtkit.vocab.base import SPECIAL_PIECES
from nmtkit.vocab.imported import ImportedSentencePiece

_COVERAGE = 0.985  # the share of the text's tokens whose pieces are kept. The rest are spelt in smaller ones
_MOST_PAIRS_COUNTED = 500_000
_NARROW_SHARE = 3 / 8
_MINUTES_TO_NARROW = 30  # a shorter run cannot win back what narrowing loses


def choose_decoder_layers(teacher: LoadedModel, wanted: int | None) -> list[int]:
    """The teacher's layers that the student keeps: the first, the last, and others evenly between."""
    if not isinstance(teacher.spec, TransformerSpec) or teacher.task != "translate":
        raise InputError(
            f"A student cannot start from {teacher.folder}, which is not a Transformer that translates."
        )
    available = teacher.spec.decoder_layers
    count = wanted or max(1, available // 3)
    if count > available:
        raise InputError(f"{option('decoder_layers')} {count}: the starting model has only {available}.")
    return [round(layer) for layer in np.linspace(0, available - 1, count)]


def choose_d_ff(base: LoadedModel, wanted: int | None, minutes: float) -> int:
    assert isinstance(base.spec, TransformerSpec)
    available = base.spec.d_ff
    if wanted and wanted > available:
        raise InputError(f"{option('d_ff')} {wanted}: the starting model has only {available}.")
    return wanted or (math.ceil(available * _NARROW_SHARE) if minutes >= _MINUTES_TO_NARROW else available)


def make_student(
    teacher: LoadedModel, direction: Direction, layers: Sequence[int], d_ff: int, pairs: Sequence[Pair]
) -> LoadedModel:
    spec = teacher.spec
    assert isinstance(spec, TransformerSpec)
    if d_ff < spec.d_ff:
        kept = [*(f"encoder.{n}" for n in range(spec.encoder_layers)), *(f"decoder.{n}" for n in layers)]
        teacher = narrowed(teacher, direction, [f"{layer}.feed_forward" for layer in kept], d_ff, pairs)
    weights = {}
    for name, weight in teacher.weights.items():
        found = re.fullmatch(r"decoder\.(\d+)\.(.+)", name)
        if not found:
            weights[name] = weight
        elif int(found[1]) in layers:
            weights[f"decoder.{layers.index(int(found[1]))}.{found[2]}"] = weight
    vocabulary = teacher.vocabulary
    if not vocabulary.is_joint:
        sides = {direction.source: teacher.source_subwords, direction.target: teacher.target_subwords}
        vocabulary = dataclasses.replace(vocabulary, models=sides)
    student = dataclasses.replace(
        teacher,
        architecture={**teacher.architecture, "decoder_layers": len(layers)},
        weights=weights,
        vocabulary=vocabulary,
        directions=Directions.only(*direction),
    )
    return _with_cut_vocabulary(student, pairs[:_MOST_PAIRS_COUNTED])


def _ids_to_keep(subwords: ImportedSentencePiece, lines: Sequence[str], required: Iterable[int]) -> list[int]:
    """The commonest pieces, and every single character, so that the rest can still be spelt."""
    counts = np.bincount(list(itertools.chain.from_iterable(subwords.encode(lines))), minlength=len(subwords))
    by_count = np.argsort(-counts, kind="stable")
    common = by_count[: np.searchsorted(counts[by_count].cumsum(), _COVERAGE * counts.sum()) + 1]
    characters = (index for index, piece in enumerate(subwords.pieces) if len(piece) == 1)
    return sorted({*range(len(SPECIAL_PIECES)), *required, *characters, *common.tolist()})


def _with_cut_vocabulary(model: LoadedModel, pairs: Sequence[Pair]) -> LoadedModel:
    """Keep the pieces that the two languages use. Only a published, joint SentencePiece model is cut.

    It stays joint, so the student can copy a name in the very pieces in which it reads it.
    """
    subwords = model.source_subwords
    if not (model.vocabulary.is_joint and isinstance(subwords, ImportedSentencePiece)):
        return model
    source, target, template = model.direction
    special = [*template.encoder_input([]), *template.target_prefix, template.end]
    ids = _ids_to_keep(subwords, list(itertools.chain.from_iterable(pairs)), special)
    weights = dict(model.weights)
    for name in weights.keys() & {"embedding.weight", "source_embedding.weight", "output.weight", "bias"}:
        weights[name] = weights[name][ids]
    template = Template(
        source_prefix=tuple(map(ids.index, template.source_prefix)),
        source_suffix=tuple(map(ids.index, template.source_suffix)),
        target_prefix=tuple(map(ids.index, template.target_prefix)),
        end=ids.index(template.end),
    )
    banned = set(model.banned)
    return dataclasses.replace(
        model,
        weights=weights,
        vocabulary=Vocabulary({"": subwords.with_pieces([subwords.pieces[index] for index in ids])}),
        directions=Directions.only(source, target, template),
        banned=tuple(new for new, old in enumerate(ids) if old in banned),
    )
