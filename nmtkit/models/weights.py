"""Moving between a stored model's arrays and a torch module."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nmtkit.errors import is_out_of_memory
from nmtkit.models.base import Model
from nmtkit.models.registry import ModelConfig
from nmtkit.store.model import LoadedModel, loading
from nmtkit.store.weights import Array, Weights

_TENSOR_COST = 1000  # in elements: what a tensor costs beside them, however small it is
_INITIALIZERS = (Tensor.uniform_, Tensor.normal_, nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_)


def to_array(tensor: Tensor) -> Array:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


class ModuleWeights(Mapping[str, Array]):
    """A live view of a module's weights: an array that is read after an update shows that update."""

    def __init__(self, module: nn.Module) -> None:
        self._tensors = module.state_dict(keep_vars=True)

    def __getitem__(self, name: str) -> Array:
        return to_array(self._tensors[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)


class _BuildingToLoad(TorchFunctionMode):
    """Skips a module's random initialization, and stops one that is far larger than the stored weights."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        # Twice the weights leaves enough for any buffers.
        self._elements_left = 2 * sum(weight.size + _TENSOR_COST for weight in weights.values()) + 2**20

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _INITIALIZERS:
            return args[0] if args else kwargs["tensor"]
        if function is torch.empty:
            self._elements_left -= function(*args, **kwargs | {"device": "meta"}).numel() + _TENSOR_COST
            if self._elements_left < 0:
                raise RuntimeError("the architecture is larger than its weights")
        return function(*args, **kwargs)


def load_weights(module: nn.Module, weights: Weights) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})


def _share_weights(module: nn.Module, larger: nn.Module) -> None:
    tensors = larger.state_dict()
    corners = {name: tuple(map(slice, own.shape)) for name, own in module.state_dict().items()}
    module.load_state_dict({name: tensors[name][corner] for name, corner in corners.items()}, assign=True)


def build_module(model: LoadedModel, within: Model | None = None) -> Model:
    """The torch module with a stored model's weights, on the CPU and in evaluation mode.

    `within` has the same weights already, and rows for more tokens. Its memory is shared, on its device.
    """
    config = ModelConfig.parse(model.architecture, model.location_of)
    with loading(model.folder):
        try:
            # Loading should not move the caller's random state.
            with torch.random.fork_rng([]), _BuildingToLoad(model.weights):
                module = config.build(model.sizes)
            if within is not None:
                _share_weights(module, within)
            else:
                load_weights(module, model.weights)
        except (RuntimeError, TypeError) as error:  # TypeError is for a size past 64 bits
            if is_out_of_memory(error):
                raise
            raise model.shape_mismatch_error() from None
    return module.eval()
