"""Reading the weights in a torch pickle, such as pytorch_model.bin, without running any code in it."""

import pickle
import tarfile
import types
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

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
_ZIP_START = b"PK\3\4"
_OLD_FORMAT_START = pickle.dumps(torch.serialization.MAGIC_NUMBER, 2)


class PickledObject(dict[Any, Any]):
    """Stands for any other class or function that a pickle names. Attributes become its items."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            self.update(state)

    def append(self, item: object) -> None:
        pass

    extend = append


def _pickle_module(check_name: Callable[[str], None]) -> types.SimpleNamespace:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) in _NEEDED_FOR_TENSORS:
                return super().find_class(module, name)
            check_name(f"{module}.{name}")
            return PickledObject

    def load(file: BinaryIO, **options: Any) -> Any:
        return Unpickler(file, **options).load()

    return types.SimpleNamespace(__name__="tensors_only", Unpickler=Unpickler, load=load)


def _is_plain_checkpoint(path: Path, start: bytes) -> bool:
    """torch would run a TorchScript archive, and unpack a tar file, without asking the unpickler."""
    if start.startswith(_OLD_FORMAT_START):
        return not tarfile.is_tarfile(path)
    if not start.startswith(_ZIP_START):
        return False
    with zipfile.ZipFile(path) as archive:
        return not any(name.endswith("constants.pkl") for name in archive.namelist())


def read_checkpoint(path: Path, check_name: Callable[[str], None] = lambda _: None) -> dict[str, Any]:
    """A trainer's checkpoint, with its tensors and plain values. Each other object is a `PickledObject`.

    `check_name` gets the full name of each such class or function, and may refuse it.
    """
    with path.open("rb") as file:
        start = file.read(len(_OLD_FORMAT_START))
    try:
        found = None
        if _is_plain_checkpoint(path, start):
            module = _pickle_module(check_name)
            found = torch.load(path, "cpu", module, weights_only=False, mmap=start.startswith(_ZIP_START))
    except (zipfile.BadZipFile, pickle.UnpicklingError, *_DAMAGE, TypeError, AssertionError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path} is damaged or cut short: {error!s:.200}") from None
    if not isinstance(found, dict):
        raise InputError(f"{path} is damaged, or is not a checkpoint that torch has saved.")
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
