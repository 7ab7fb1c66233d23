"""Refusing a model that is too large for memory, and warning of one that is too large for its data."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

from nmtkit.errors import InputError, is_out_of_memory
from nmtkit.recipe.schema import Recipe
from nmtkit.system.log import logger
from nmtkit.vocab import Sizes

_MAX_TENSORS = 50_000  # some 3,000 layers; it bounds the time that counting takes
_MOST_PARAMETERS_PER_TOKEN = 30  # the best models of Multi30k have under 10
_HARMLESS_PARAMETERS = 5_000_000
_ADVICE = "Choose smaller sizes or fewer layers in the recipe's `model` section."


def machine_memory() -> int:
    """The machine's physical memory, in bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class _SkipInitialization(TorchFunctionMode):
    """Skips random initialization, which on the meta device does nothing but is slow to import."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def check_model_size(recipe: Recipe, sizes: Sizes, device: torch.device) -> None:
    """Build the model without storage, and stop as soon as its parameters outgrow the machine's memory."""
    settings = recipe.train
    if device.type != "cpu" or settings.freeze or settings.freeze_embeddings or settings.lora_rank:
        copies = 1  # only the weights are sure to be in main memory
    else:
        copies = 3 if settings.optimizer == "muon" else 4  # weights, gradients, and one or two moments
    memory = machine_memory()
    seen: set[nn.Parameter] = set()
    total_bytes = 0

    def count(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        nonlocal total_bytes
        if weight in seen:
            return
        seen.add(weight)
        total_bytes += copies * weight.nbytes
        if total_bytes > memory:
            raise InputError(
                f"The model is too large for memory: training it needs at least "
                f"{total_bytes / 2**30:,.1f} GiB, and this machine has {memory / 2**30:,.1f} GiB. {_ADVICE}"
            )
        if len(seen) > _MAX_TENSORS:
            raise InputError(f"The model is too large: it has over {_MAX_TENSORS:,} tensors. {_ADVICE}")

    try:
        with register_module_parameter_registration_hook(count), torch.device("meta"), _SkipInitialization():
            recipe.model.build(sizes)
    except (RuntimeError, TypeError, ValueError) as error:
        # Any other error is left to the real build: an outside architecture may need values in its tensors.
        if "overflow" in str(error).lower():
            raise InputError(f"The model is too large: a weight's size is past 64 bits. {_ADVICE}") from None


def warn_if_oversized(parameters: int, target_tokens: int) -> None:
    """Warn of a new model that could only learn its training text by heart."""
    if parameters > max(_HARMLESS_PARAMETERS, _MOST_PARAMETERS_PER_TOKEN * target_tokens):
        logger.warning(
            f"The model is far too large for the data: it has {parameters:,} parameters, and there are "
            f"{target_tokens:,} target tokens to learn from. A smaller one would be faster, "
            "and probably better. `nmtkit train auto` chooses one."
        )


@contextlib.contextmanager
def reporting_out_of_memory() -> Iterator[None]:
    """Turn a failure to allocate the model, or its optimiser's state, into a message."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"The model is too large for the memory that is free. {_ADVICE}") from None
