"""A linear layer that multiplies in the C engine, in fp32 or in int8."""

import torch
from torch import Tensor, nn

from nmtkit.engine.library import Library, check_allocation
from nmtkit.engine.packing import Format, Layout, new_memory


class EngineLinear(nn.Module):
    """It computes on the calling thread alone, and releases Python's lock meanwhile."""

    def __init__(self, layer: nn.Linear, library: Library, format: Format) -> None:
        super().__init__()
        self._library = library
        self._format = format.encode()
        self._sizes = layer.out_features, layer.in_features
        self._bias = None if layer.bias is None else layer.bias.detach().clone()
        layout = Layout(library)
        layout.add("weight", *self._sizes, format)
        self._packed = new_memory(layout.size)
        layout.pack(self._packed, "weight", layer.weight.detach().numpy())

    def forward(self, x: Tensor) -> Tensor:
        outputs, inputs = self._sizes
        x = x.contiguous()
        y = torch.empty(*x.shape[:-1], outputs)
        bias = None if self._bias is None else self._bias.data_ptr()
        done = self._library.multiply(
            self._packed.ctypes.data,
            outputs,
            inputs,
            self._format,
            bias,
            x.data_ptr(),
            x.numel() // inputs,
            y.data_ptr(),
        )
        check_allocation(done)
        return y


def use_engine(model: nn.Module, library: Library, format: Format) -> None:
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, EngineLinear(child, library, format))
