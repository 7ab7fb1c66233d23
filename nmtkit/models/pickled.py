"""Reading the weights in a torch pickle, such as pytorch_model.bin, without running any code in it."""

import pickle
import types
import zipfile
from pathlib import Path
from typing import Any

import torch

from nmtkit.errors import InputError, is_out_of_memory
from nmtkit.models.weights import to_array
from nmtkit.store.weights import Array

_DAMAGE = (RuntimeError, EOFError, AttributeError, ValueError, LookupError, OSError)
_NEEDED_FOR_TENSORS = {
    ("collections", "OrderedDict"),
    ("torch._utils", "_rebuild_tensor_v2"),
    ("torch._utils", "_rebuild_parameter"),
}


class _Ignored(dict[Any, Any]):
    """Stands for any other class or function that a pickle names, and does nothing."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass

    def append(self, item: object) -> None:
        pass

    extend = append


class _TensorsOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module, name) if (module, name) in _NEEDED_FOR_TENSORS else _Ignored


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A trainer's checkpoint, with its tensors and plain values. Its other objects are left out."""
    try:
        # torch would run a TorchScript archive, and unpack a tar file, without asking the unpickler.
        with zipfile.ZipFile(path) as archive:
            is_script = any(name.endswith("constants.pkl") for name in archive.namelist())
        with path.open("rb") as file:
            is_saved = file.read(4) == b"PK\3\4" and not is_script
        module = types.SimpleNamespace(__name__="tensors_only", Unpickler=_TensorsOnly)
        found = torch.load(path, "cpu", module, weights_only=False, mmap=True) if is_saved else None
    except (zipfile.BadZipFile, pickle.UnpicklingError, *_DAMAGE, TypeError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path} is damaged or cut short: {error!s:.200}") from None
    if not isinstance(found, dict):
        raise InputError(f"{path} is not a checkpoint that torch has saved.")
    return found


def read_pickled_weights(path: Path) -> dict[str, Array]:
    try:
        return {name: to_array(tensor) for name, tensor in torch.load(path, "cpu", weights_only=True).items()}
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged or holds more than tensors. Reading it could run code, so it is refused."
        ) from None
    except _DAMAGE as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path} is damaged or cut short: {error!s:.200}") from None
