"""Summing the workers' gradients with torch's DistributedDataParallel."""

import contextlib
from collections.abc import Callable

from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from nmtkit.models.base import Batch

Loss = Callable[[Batch], tuple[Tensor, Tensor]]


class _LossModule(nn.Module):
    """The loss uses the output matrix outside the model's `forward`, and DDP has to see all that is used."""

    def __init__(self, trained: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.trained = trained
        self._loss = loss

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self._loss(batch)


class DataParallel:
    """DDP gives each weight the mean of the workers' gradients, during an update's last backward pass."""

    def __init__(self, trained: nn.Module, loss: Loss, *, may_skip_weights: bool) -> None:
        self._module = DistributedDataParallel(
            _LossModule(trained, loss),
            broadcast_buffers=False,
            find_unused_parameters=may_skip_weights,
            gradient_as_bucket_view=True,
        )

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        result: tuple[Tensor, Tensor] = self._module(batch)
        return result

    def passes(self, *, is_last: bool) -> contextlib.AbstractContextManager[None]:
        """Wrap a forward and a backward pass. Before the last, gradients only accumulate on this worker."""
        return contextlib.nullcontext() if is_last else self._module.no_sync()
