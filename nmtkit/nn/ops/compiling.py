"""torch.compile, for code that meets a new number of tokens in every batch."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compile_for_any_size(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    from torch.fx.experimental import _config  # it is slow to import

    # Otherwise two sizes that happen to be equal in the first batch are compiled as one.
    _config.use_duck_shape = False
    # Under DDP, torch would split each graph at the buckets' edges. Ours are single layers already.
    torch._dynamo.config.optimize_ddp = False
    return torch.compile(function, dynamic=True)
