"""The mean of several checkpoints' weights."""

from collections.abc import Sequence
from pathlib import Path

import torch

from nmtkit.errors import InputError
from nmtkit.models.folder import Bundle
from nmtkit.store import formats
from nmtkit.store.locate import checkpoints, find_model


def choose_checkpoints(paths: Sequence[Path], last: int | None) -> list[Path]:
    """A run stands for its checkpoints, and anything else for itself. `last` keeps the end of that list."""
    chosen: list[Path] = []
    for path in paths:
        chosen += (formats.RUN.holds(path) and list(checkpoints(path).values())) or [find_model(path)]
    if last is not None and last > len(chosen):
        raise InputError(
            f"--last {last}: there are only {len(chosen)} checkpoints. "
            "train.keep_checkpoints sets how many a run keeps."
        )
    return chosen[-last:] if last else chosen


def _difference(one: Bundle, other: Bundle) -> str | None:
    if difference := one.difference_in_text(other):
        return difference
    first, second = one.spec.dump(), other.spec.dump()
    # A preset's name and the dropout say nothing about what a weight means.
    keys = [
        key for key in first | second if first.get(key) != second.get(key) and key not in ("arch", "dropout")
    ]
    if keys or type(one.model) is not type(other.model):
        return f"architectures ({', '.join(keys) or 'arch'})"
    return None


def average(folders: Sequence[Path]) -> Bundle:
    result = Bundle.load(folders[-1])
    sums = {name: weight.to(torch.float64, copy=True) for name, weight in result.model.state_dict().items()}
    for folder in folders[:-1]:
        other = Bundle.load(folder)
        if difference := _difference(other, result):
            raise InputError(f"{folder} and {folders[-1]} cannot be averaged: their {difference} differ.")
        for name, weight in other.model.state_dict().items():
            sums[name] += weight
    result.model.load_state_dict({name: total / len(folders) for name, total in sums.items()})
    return result
