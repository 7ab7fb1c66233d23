"""Choosing the micro-batch size before step 1, by trying the largest batch that training could meet."""

import math
import weakref
from typing import NoReturn

import torch
from torch import Tensor

from nmtkit.errors import InputError, is_out_of_memory, option
from nmtkit.models.base import Batch
from nmtkit.recipe.schema import TrainSettings
from nmtkit.training.distributed.world import World
from nmtkit.training.learner import Learner
from nmtkit.training.setup.model_size import machine_memory

# A CPU gains little from larger batches, and gives no clean error when memory runs out. A fixed amount,
# unlike a fraction of what is free, also splits updates the same way on resuming.
CPU_ACTIVATION_BYTES = 384 * 2**20
_LORA_ACTIVATION_BYTES = 128 * 2**20  # LoRA is chosen to save memory
_CPU_ACTIVATIONS_PER_WEIGHT = 3  # a large model gets more, since every micro-batch passes over its weights
_CUDA_SPARE_FRACTION = 0.1  # of the GPU's memory, for fragmentation and NCCL
_PADDING_ALLOWANCE = 1.5
_MIXED_PADDING_ALLOWANCE = 4
_ESTIMATE_ABOVE_TOKENS = 2**14  # on a CPU, a larger requested size is estimated before it is tried
_MAX_GPU_TOKENS = 2**22  # a larger trial batch could fill main memory before it reached the GPU


def _worst_case_batch(tokens: int, width: int) -> Batch:
    """A batch of about `tokens` tokens on each side, in sentences of the greatest length."""
    sentences = [[0] * (width - 1)] * max(1, tokens // width)
    return Batch.of(sentences, sentences)


def _gradient_bytes(learner: Learner) -> int:
    return sum(weight.nbytes for weight in learner.weights)


def _saved_bytes(learner: Learner, batch: Batch) -> int:
    """The size of the activations that the forward pass saves for the backward pass."""
    counted: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
    sizes = []

    def count(tensor: Tensor) -> None:
        """It keeps nothing, so that measuring does not take the memory that it measures."""
        storage = tensor.untyped_storage()
        if storage not in counted:
            counted.add(storage)
            sizes.append(storage.nbytes())

    with torch.autograd.graph.saved_tensors_hooks(count, lambda saved: saved):
        learner.forward(batch)
    return sum(sizes)


def _tokens_within(learner: Learner, width: int, budget: int) -> int:
    """How many tokens have activations that fit in `budget` bytes, by extrapolating from two tiny batches."""
    one, two = (_saved_bytes(learner, _worst_case_batch(count * width, width)) for count in (1, 2))
    return max(width, budget * width // max(1, two - one))


def _fits(learner: Learner, batch: Batch, device: torch.device) -> bool:
    try:
        spare = None
        if device.type == "cuda":
            # While accumulating, gradients are held through the forward pass too, and so are their buckets.
            gradients = _gradient_bytes(learner)
            gpu_bytes = torch.cuda.get_device_properties(device).total_memory
            spare = torch.empty(
                2 * gradients + int(_CUDA_SPARE_FRACTION * gpu_bytes), dtype=torch.uint8, device=device
            )
        learner.accumulate([batch], 1)
        del spare
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return False
    finally:
        learner.clear_gradients()
    return True


def find_micro_tokens(
    learner: Learner, settings: TrainSettings, longest: tuple[int, int], world: World
) -> int:
    """The most padded tokens that a worker takes in one forward pass."""

    def refuse(cause: str) -> NoReturn:
        world.fail_together(InputError(f"{world.device} has too little memory for {cause}."))

    width = max(longest) + 1
    requested = settings.micro_batch_tokens
    too_many = f"train.micro_batch_tokens={requested}. Lower it, or leave it unset"
    allowance = _MIXED_PADDING_ALLOWANCE if settings.mix_lengths else _PADDING_ALLOWANCE
    tokens = math.ceil(allowance * settings.batch_tokens / world.size)
    if requested:
        tokens = min(tokens, requested)
    if world.device.type != "cpu":
        tokens = min(tokens, _MAX_GPU_TOKENS)
    elif not requested:
        least = _LORA_ACTIVATION_BYTES if settings.lora_rank else CPU_ACTIVATION_BYTES
        budget = max(least, _CPU_ACTIVATIONS_PER_WEIGHT * _gradient_bytes(learner))
        tokens = min(tokens, _tokens_within(learner, width, budget))
    elif tokens > _ESTIMATE_ABOVE_TOKENS and world.any(
        tokens > _tokens_within(learner, width, machine_memory())
    ):
        refuse(too_many)

    while world.any(not _fits(learner, _worst_case_batch(tokens, width), world.device)):
        if tokens <= width:
            refuse(
                f"one pair of {width} tokens. Choose a smaller model, "
                f"or prepare the data with a lower {option('max_length')}"
            )
        if requested:
            refuse(too_many)
        tokens = max(width, tokens * 3 // 4)
    torch.cuda.empty_cache()
    return tokens
