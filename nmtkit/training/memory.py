"""How many tokens a worker can take at once, found before step 1 from the worst batch that there could be."""

import math

import torch
from torch import Tensor

from nmtkit.errors import InputError
from nmtkit.models.base import Batch
from nmtkit.recipe.schema import TrainSettings
from nmtkit.training.learner import Learner
from nmtkit.training.world import World

# A CPU gains little from larger batches, and gives no clean error when memory runs out. A fixed amount,
# unlike a share of what is free, also splits updates the same way on resuming.
CPU_ACTIVATION_BYTES = 384 * 2**20
_CPU_ACTIVATIONS_PER_WEIGHT = 3  # a large model gets more, since every micro-batch passes over its weights
_CUDA_SPARE_SHARE = 0.1  # of the card, for fragmentation and NCCL
_PADDING_ALLOWANCE = 1.5


def _worst_batch(tokens: int, width: int) -> Batch:
    """Full on both sides, as ordinary batches are, and as wide as the longest sentence of either."""
    sentences = [[0] * (width - 1)] * max(1, tokens // width)
    return Batch.of(sentences, sentences)


def _weight_bytes(learner: Learner) -> int:
    return sum(weight.nbytes for weight in learner.model.parameters())


def _saved_bytes(learner: Learner, batch: Batch) -> int:
    """What the forward pass keeps for the backward one."""
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        learner.forward(batch)
    return sum(storage.nbytes() for storage in storages.values())


def _fits(learner: Learner, batch: Batch, device: torch.device) -> bool:
    try:
        spare = None
        if device.type == "cuda":
            # While accumulating, gradients are held through the forward pass too, and DDP has its buckets.
            gradients = _weight_bytes(learner)
            card = torch.cuda.get_device_properties(device).total_memory
            spare = torch.empty(
                2 * gradients + int(_CUDA_SPARE_SHARE * card), dtype=torch.uint8, device=device
            )
        learner.accumulate([batch], 1)
        del spare
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        return False
    finally:
        learner.model.zero_grad()
    return True


def find_micro_tokens(
    learner: Learner, settings: TrainSettings, longest: tuple[int, int], world: World
) -> int:
    width = max(longest) + 1
    tokens = math.ceil(_PADDING_ALLOWANCE * settings.batch_tokens / world.size)
    if settings.micro_batch_tokens:
        tokens = min(tokens, settings.micro_batch_tokens)
    elif world.device.type == "cpu":
        one, two = (_saved_bytes(learner, _worst_batch(count * width, width)) for count in (1, 2))
        budget = max(CPU_ACTIVATION_BYTES, _CPU_ACTIVATIONS_PER_WEIGHT * _weight_bytes(learner))
        tokens = min(tokens, max(width, budget * width // max(1, two - one)))

    while world.any(not _fits(learner, _worst_batch(tokens, width), world.device)):
        if tokens <= width:
            cause = (
                f"one pair of {width} tokens. Choose a smaller model, or prepare with a lower --max-length"
            )
            world.fail_together(InputError(f"{world.device} has too little memory for {cause}."))
        if settings.micro_batch_tokens:
            cause = f"train.micro_batch_tokens={settings.micro_batch_tokens}. Lower it, or leave it unset"
            world.fail_together(InputError(f"{world.device} has too little memory for {cause}."))
        tokens = max(width, tokens * 3 // 4)
    torch.cuda.empty_cache()
    return tokens
