"""What the scheduler needs from whatever runs a model: the C engine, or torch."""

from collections.abc import Hashable
from typing import Protocol

from nmtkit.search.request import Hypothesis, Request

Finished = list[tuple[Hashable, list[Hypothesis]]]
"""Tickets with their hypotheses, the best first. There are none if the model's scores were not finite."""


class Slots(Protocol):
    """A batch of requests in flight. Each is known by a ticket of the caller's choice."""

    def accepts(self, request: Request) -> bool:
        """Whether the request can be decoded together with those that are here."""

    def add(self, ticket: Hashable, request: Request) -> None: ...

    def remove(self, ticket: Hashable) -> None:
        """Give up on a request that has not finished."""

    def advance(self, threads: int) -> Finished:
        """Decode for a while. The requests that finish leave their slots."""


class Backend(Protocol):
    """A model or an ensemble, ready to run."""

    half_precision: bool

    def limit(self, length: int) -> int:
        """`length`, capped at what the position table allows, leaving one position for BOS or EOS."""

    def batch_fraction(self, request: Request) -> float:
        """How much of a batch's slots the request takes. A full batch is 1."""

    def max_batches(self, threads: int) -> int:
        """How many batches may be decoded at the same time."""

    def new_slots(self) -> Slots: ...
