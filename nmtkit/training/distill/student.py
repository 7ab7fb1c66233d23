"""The student before training: the teacher with fewer decoder layers, and a vocabulary for one direction."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np

from nmtkit.data.pairs import Pair
from nmtkit.errors import InputError, option
from nmtkit.store.directions import Direction, Directions
from nmtkit.store.model import LoadedModel
from nmtkit.store.specs import TransformerSpec
from nmtkit.vocab import Subwords, Template, Vocabulary
from nmtkit.vocab.base import SPECIAL_PIECES
from nmtkit.vocab.imported import ImportedSentencePiece

_COVERAGE = 0.99  # the share of the text's tokens whose pieces are kept. The rest are spelt in smaller ones
_MOST_PAIRS_COUNTED = 500_000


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


def make_student(
    teacher: LoadedModel, direction: Direction, layers: Sequence[int], pairs: Sequence[Pair]
) -> LoadedModel:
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
    """Give each side the pieces that its language uses. Only a published SentencePiece model is cut."""
    reading = model.source_subwords
    writing = model.target_subwords
    if not (isinstance(reading, ImportedSentencePiece) and isinstance(writing, ImportedSentencePiece)):
        return model
    source, target, template = model.direction
    sources, targets = zip(*pairs, strict=True)
    source_ids = _ids_to_keep(reading, sources, template.encoder_input([]))
    target_ids = _ids_to_keep(writing, targets, [*template.target_prefix, template.end])

    weights = dict(model.weights)
    weights["source_embedding.weight"] = weights.get("source_embedding.weight", weights["embedding.weight"])[
        source_ids
    ]
    for name in weights.keys() & {"embedding.weight", "output.weight", "bias"}:
        weights[name] = weights[name][target_ids]
    template = Template(
        source_prefix=tuple(map(source_ids.index, template.source_prefix)),
        source_suffix=tuple(map(source_ids.index, template.source_suffix)),
        target_prefix=tuple(map(target_ids.index, template.target_prefix)),
        end=target_ids.index(template.end),
    )
    sides: dict[str, Subwords] = {
        source: reading.with_pieces([reading.pieces[index] for index in source_ids]),
        target: writing.with_pieces([writing.pieces[index] for index in target_ids]),
    }
    banned = set(model.banned)
    return dataclasses.replace(
        model,
        weights=weights,
        vocabulary=Vocabulary(sides),
        directions=Directions.only(source, target, template),
        banned=tuple(new for new, old in enumerate(target_ids) if old in banned),
    )
