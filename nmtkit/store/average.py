"""The mean of several checkpoints' weights."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nmtkit.errors import InputError, option
from nmtkit.store import formats
from nmtkit.store.locate import checkpoints, find_model
from nmtkit.store.model import LoadedModel


def choose_checkpoints(paths: Sequence[Path], last: int | None) -> list[Path]:
    """A run stands for its checkpoints, and anything else for itself. `last` keeps the end of that list."""
    chosen: list[Path] = []
    for path in paths:
        chosen += (formats.RUN.holds(path) and list(checkpoints(path).values())) or [find_model(path)]
    if last is not None and last > len(chosen):
        raise InputError(
            f"{option('last')} {last}: there are only {len(chosen)} checkpoints. "
            "train.keep_checkpoints sets how many a run keeps."
        )
    return chosen[-last:] if last else chosen


def _settings(model: LoadedModel) -> dict[str, Any]:
    """The settings that decide what the weights mean. A preset's name and the dropout rate do not."""
    if model.spec is None:
        return {**model.architecture, "dropout": None}
    return {**model.spec.model_dump(), "arch": type(model.spec), "dropout": None}


def _difference(one: LoadedModel, other: LoadedModel) -> str | None:
    if difference := one.vocabulary_mismatch(other):
        return difference
    first, second = _settings(one), _settings(other)
    keys = [key for key in first | second if first.get(key) != second.get(key)]
    return f"architectures ({', '.join(keys)})" if keys else None


def average(folders: Sequence[Path]) -> LoadedModel:
    last = LoadedModel.load(folders[-1])
    if len(folders) == 1:
        return last
    sums = {name: weight.astype(np.float64) for name, weight in last.weights.items()}
    for folder in folders[:-1]:
        other = LoadedModel.load(folder)
        if difference := _difference(other, last):
            raise InputError(f"{folder} and {folders[-1]} cannot be averaged: their {difference} differ.")
        if {name: weight.shape for name, weight in other.weights.items()} != {
            name: total.shape for name, total in sums.items()
        }:
            raise other.shape_mismatch_error()
        for name, weight in other.weights.items():
            sums[name] += weight
    means = {name: (total / len(folders)).astype(last.weights[name].dtype) for name, total in sums.items()}
    return dataclasses.replace(last, weights=means, precision="fp32")
