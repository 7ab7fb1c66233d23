"""Initializing a model's embeddings from word vectors."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nmtkit.errors import InputError, option
from nmtkit.formats.corpus.vectors import Vector, read_vectors
from nmtkit.formats.lines import read_lines
from nmtkit.models.base import Model
from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.model import LoadedModel
from nmtkit.system.log import logger


def initialize_embeddings(
    model: LoadedModel, module: Model, settings: TrainSettings, *, resuming: bool
) -> None:
    """Load the recipe's word vectors. A resumed run has them in its checkpoint, and only freezes them."""
    if not (settings.embeddings or settings.source_embeddings):
        return
    source, target = module.embeddings()
    if settings.source_embeddings and source is None:
        raise InputError(
            "train.source_embeddings: this model has no embeddings for the source alone. "
            f"Use train.embeddings, or prepare the data with {option('separate_vocabularies')}."
        )
    sides = [
        (source, model.direction.source, settings.source_embeddings or settings.embeddings),
        (target, model.direction.target, settings.embeddings),
    ]
    for path in dict.fromkeys(path for _, _, path in sides if path):
        # One pass serves both sides, because the file may be large, or a pipe.
        filled = [
            (matrix, side, spellings)
            for matrix, side, wanted in sides
            if matrix is not None and wanted == path and (spellings := model.vocabulary[side].spellings())
        ]
        if filled and not resuming:
            if ".bin" in Path(path).suffixes:
                raise InputError(f"{path} seems to be binary. Use the vectors' text form: .txt or .vec.")
            words = {word for _, _, spellings in filled for word in spellings.values()}
            vectors = read_vectors(read_lines(Path(path)), path, words, target.shape[1])
            for matrix, side, spellings in filled:
                rows = {row: vectors[word] for row, word in spellings.items() if word in vectors}
                which = "the vocabulary" if model.vocabulary.is_joint else f"the vocabulary of {side}"
                if not rows:
                    raise InputError(f"{path} has a vector for no entry of {which}.")
                factor = _fill(matrix, rows, rescale=settings.rescale_embeddings)
                message = (
                    f"{path} covers {len(rows):,} of the {len(spellings):,} entries of {which} "
                    f"({len(rows) / len(spellings):.1%}). The others start at random."
                )
                if settings.rescale_embeddings:
                    message += f" The vectors are scaled by {factor:.3g}."
                logger.info(message)
        for matrix, _, _ in filled:
            matrix.requires_grad_(not settings.freeze_embeddings)


@torch.no_grad()
def _fill(matrix: Tensor, rows: dict[int, Vector], *, rescale: bool) -> float:
    """Copy the vectors into their rows, and return the RMS of the random rows over that of the vectors.

    With `rescale` the vectors are scaled to match the random rows. Otherwise the random rows are scaled.
    """
    vectors = torch.from_numpy(np.stack(list(rows.values()))).to(matrix.device)
    factor = float(matrix.square().mean().sqrt()) / (float(vectors.square().mean().sqrt()) or 1)
    if not rescale:
        matrix /= factor
    matrix[list(rows)] = vectors * factor if rescale else vectors
    return factor
