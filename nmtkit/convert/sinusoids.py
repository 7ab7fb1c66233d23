"""The paper's table of positions as an array, for models that are converted to or from other tools."""

import numpy as np

from nmtkit.store.weights import Array


def sinusoids(length: int, d_model: int) -> Array:
    """[length, d_model]: sines and cosines in turn."""
    rates = 10_000 ** (-np.arange(0, d_model, 2) / d_model)
    angles = np.arange(length)[:, None] * rates
    table = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(length, -1)
    return table[:, :d_model].astype(np.float32)
