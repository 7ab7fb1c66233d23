"""Reading the weights in a torch pickle, such as pytorch_model.bin, without running any code in it."""

import pickle
from pathlib import Path

import torch

from nmtkit.errors import InputError, is_out_of_memory
from nmtkit.models.weights import to_array
from nmtkit.store.weights import Array


def read_pickled_weights(path: Path) -> dict[str, Array]:
    try:
        return {name: to_array(tensor) for name, tensor in torch.load(path, "cpu", weights_only=True).items()}
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged or holds more than tensors. Reading it could run code, so it is refused."
        ) from None
    except (RuntimeError, EOFError, AttributeError, ValueError, LookupError, OSError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path} is damaged or cut short: {error!s:.200}") from None
