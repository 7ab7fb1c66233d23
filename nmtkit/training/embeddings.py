"""Starting a model's embeddings from word vectors."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nmtkit.errors import InputError
from nmtkit.models.base import Model
from nmtkit.readers.lines import read_lines
from nmtkit.readers.vectors import Vector, read_vectors
from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.model import LoadedModel
from nmtkit.system.log import logger


def start_embeddings(model: LoadedModel, module: Model, settings: TrainSettings, *, resuming: bool) -> None:
    """A resumed run has the vectors in its checkpoint, and only has to freeze them again."""
    if not (settings.embeddings or settings.source_embeddings):
        return
    source, target = module.embeddings()
    if settings.source_embeddings and source is None:
        raise InputError(
            "train.source_embeddings: this model has no embeddings for the source alone. "
            "Use train.embeddings, or prepare with --separate-vocabularies."
        )
    sides = [
        (source, model.direction.source, settings.source_embeddings or settings.embeddings),
        (target, model.direction.target, settings.embeddings),
    ]
    for path in dict.fromkeys(path for _, _, path in sides if path):
        # One pass serves both sides, because the file may be large, or a pipe.
        served = [
            (matrix, side, spellings)
            for matrix, side, wanted in sides
            if matrix is not None and wanted == path and (spellings := model.vocabulary[side].spellings())
        ]
        if served and not resuming:
            if ".bin" in Path(path).suffixes:
                raise InputError(f"{path} seems to be binary. Use the vectors' text form: .txt or .vec.")
            words = {word for _, _, spellings in served for word in spellings.values()}
            vectors = read_vectors(read_lines(Path(path)), path, words, target.shape[1])
            for matrix, side, spellings in served:
                rows = {row: vectors[word] for row, word in spellings.items() if word in vectors}
                which = "the vocabulary" if model.vocabulary.is_joint else f"the vocabulary of {side}"
                if not rows:
                    raise InputError(f"{path} has a vector for no entry of {which}.")
                factor = _fill(matrix, rows, rescale=settings.rescale_embeddings)
                logger.info(
                    f"{path} covers {len(rows):,} of the {len(spellings):,} entries of {which} "
                    f"({len(rows) / len(spellings):.1%}). The others start at random."
                    + f" The vectors are scaled by {factor:.3g}."
                    * settings.rescale_embeddings
                )
        for matrix, _, _ in served:
            matrix.requires_grad_(not settings.freeze_embeddings)


@torch.no_grad()
def _fill(matrix: Tensor, rows: dict[int, Vector], *, rescale: bool) -> float:
    """Bring the vectors to the size of the random rows if `rescale`, or else those to theirs.

    Returns the ratio of the two sizes.
    """
    vectors = torch.from_numpy(np.stack(list(rows.values()))).to(matrix.device)
    factor = float(matrix.square().mean().sqrt()) / (float(vectors.square().mean().sqrt()) or 1)
    if not rescale:
        matrix /= factor
    matrix[list(rows)] = vectors * factor if rescale else vectors
    return factor
