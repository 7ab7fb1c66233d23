"""The model that `train.init_from` names, and its weights for a vocabulary that has gained characters."""

import dataclasses
from pathlib import Path

import numpy as np

from nmtkit.convert.resolve import resolve_model
from nmtkit.errors import InputError
from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.model import LoadedModel
from nmtkit.store.weights import Array, Weights
from nmtkit.training.state import State
from nmtkit.vocab import Subwords

_NEW_ROW_SPREAD = 0.3


def load_base(settings: TrainSettings, state: State) -> LoadedModel:
    """Load it, and check that it is the model that the run began with."""
    base = LoadedModel.load(resolve_model(str(settings.init_from)))
    if state.base_checksum not in (None, base.weights_checksum):
        raise InputError(
            f"train.init_from: {settings.init_from} has changed since this run began, and the run needs it "
            "as it was. Put it back, or start a new run."
        )
    return base


def base_in_directions_of(model: LoadedModel, settings: TrainSettings, state: State) -> LoadedModel:
    """`model`, with the base model's weights and vocabulary in place of its own."""
    base = load_base(settings, state)
    sides = dict(zip(model.vocabulary.models, base.vocabulary.models.values(), strict=True))
    vocabulary = dataclasses.replace(base.vocabulary, models=sides)
    return dataclasses.replace(model, weights=base.weights, vocabulary=vocabulary)


def check_vocabulary(base: LoadedModel, model: LoadedModel, name: str, data: Path) -> None:
    """Refuse data that was not prepared with the base model's vocabulary, or an extension of it."""
    ours = model.source_subwords, model.target_subwords
    theirs = base.source_subwords, base.target_subwords
    if ours[0].extends(theirs[0]) and ours[1].extends(theirs[1]):
        return
    if ours[0].extends(theirs[1]) and ours[1].extends(theirs[0]):
        raise InputError(
            f"train.init_from: {name} reads {base.direction.source} and writes {base.direction.target}. "
            "Swap data.source and data.target."
        )
    raise InputError(
        f"train.init_from: {data} has another vocabulary than {name}. "
        f"Prepare its text again with the vocabulary of {name}, or name the files in data.train."
    )


def starting_weights(base: LoadedModel, model: LoadedModel) -> Weights:
    """The base model's weights, with rows for the tokens that `model` has gained."""
    if base.sizes == model.sizes:
        return base.weights
    weights = dict(base.weights)
    for name in weights.keys() & {"embedding.weight", "output.weight", "bias"}:
        weights[name] = _grown(weights[name], model.target_subwords)
    if "source_embedding.weight" in weights:
        weights["source_embedding.weight"] = _grown(weights["source_embedding.weight"], model.source_subwords)
    return weights


def _grown(rows: Array, subwords: Subwords) -> Array:
    """A new token starts near the unknown one, which stood in for it. An offset tells the new ones apart."""
    rng = np.random.default_rng(0)
    one, other = rng.integers(len(rows), size=(2, len(subwords) - len(rows)))
    return np.concatenate([rows, rows[subwords.unknown] + _NEW_ROW_SPREAD * (rows[one] - rows[other])])
