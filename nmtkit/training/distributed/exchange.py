"""Summing the workers' gradients, while the backward pass is still running.

DistributedDataParallel does this too, but it cannot recover from a pass that fails part of the way through.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, distributed

BUCKET_BYTES = 25 * 2**20


class _Bucket:
    """Weights whose gradients are sent in one all-reduce."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self.weights = weights
        self.gradients_awaited = 0
        sizes = [weight.numel() for weight in weights]
        self._flat = weights[0].new_empty(sum(sizes))
        parts = zip(self._flat.split(sizes), weights, strict=True)
        self._views = [part.view_as(weight) for part, weight in parts]

    @torch.no_grad()
    def send(self) -> None:
        grads = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in self.weights]
        torch._foreach_copy_(self._views, grads)
        for weight in self.weights:
            weight.grad = None
        self._work = distributed.all_reduce(self._flat, async_op=True)

    def receive(self) -> None:
        self._work.wait()  # with NCCL it is the GPU that waits, and not the host
        for weight, view in zip(self.weights, self._views, strict=True):
            weight.grad = view


def _grouped(weights: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    group: list[Tensor] = []
    for weight in weights:
        is_full = sum(member.nbytes for member in group) + weight.nbytes > BUCKET_BYTES
        if group and (is_full or weight.dtype != group[0].dtype):
            yield group
            group = []
        group.append(weight)
    yield group


class GradientExchange:
    """Every worker sends each bucket once in an update, and in the same order."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        # The backward pass reaches the weights in about the reverse of their order in the model.
        self._buckets = [_Bucket(group) for group in _grouped(weights[::-1])]
        self._sent = 0
        self._is_last_pass = False
        for bucket in self._buckets:
            for weight in bucket.weights:
                weight.register_post_accumulate_grad_hook(functools.partial(self._on_gradient, bucket))

    @contextlib.contextmanager
    def last_pass(self) -> Iterator[None]:
        """Wrap an update's last backward pass, to send each bucket as soon as its gradients are complete.

        If the pass fails, the update may be computed again. What was sent is complete, and stands.
        """
        for bucket in self._buckets:
            bucket.gradients_awaited = len(bucket.weights)
        self._is_last_pass = True
        try:
            yield
        finally:
            self._is_last_pass = False

    def _on_gradient(self, bucket: _Bucket, weight: Tensor) -> None:
        if not self._is_last_pass:
            return
        bucket.gradients_awaited -= 1
        while self._sent < len(self._buckets) and not self._buckets[self._sent].gradients_awaited:
            self._buckets[self._sent].send()
            self._sent += 1

    def finish(self) -> None:
        """Send the rest, and give each weight its gradient summed over the workers."""
        for bucket in self._buckets[self._sent :]:
            bucket.send()
        self._sent = 0
        for bucket in self._buckets:
            bucket.receive()
