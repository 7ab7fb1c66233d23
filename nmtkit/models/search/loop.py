"""The loop that beam search and sampling share.

A step keeps all its state on the device, and reads none of it. So on a GPU the host runs ahead, and the step
can be recorded once and replayed. The host looks only now and then at which sentences have ended.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeVar, cast

import torch
from torch import Tensor

from nmtkit.models.search.rules import Length, RuleMask
from nmtkit.models.search.stepper import StaticStepper, Stepper, feed_prefix
from nmtkit.nn.cuda_graphs import Recorder, Step
from nmtkit.search.request import Hypothesis, Request

STEPS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 4}
_FIRST_RESERVED_STEPS = 32
_ENDED_BEFORE_RESHAPING = 0.75  # a share of the batch. Dropping sentences means recording the step again


@dataclass
class SearchState:
    """Every field is a tensor with a row for each sentence in the batch."""

    live: Tensor
    """Whether the sentence is still being searched. If not, later steps leave its results alone."""
    tokens: Tensor
    """[sentences, beams]: each beam's last token."""

    def tensors(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in dataclasses.fields(self)]

    def apply(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*map(change, self.tensors()))

    def rows(self, indices: Tensor) -> Self:
        return self.apply(lambda tensor: tensor.index_select(0, indices))

    def shapes(self) -> list[torch.Size]:
        return [tensor.shape for tensor in self.tensors()]


State = TypeVar("State", bound=SearchState)


class Search(ABC, Generic[State]):
    """A search for requests that have the same options and template."""

    def __init__(self, stepper: Stepper, requests: Sequence[Request], device: torch.device) -> None:
        self.stepper = stepper
        self.requests = requests
        self.device = device
        self.options = requests[0].options
        self.template = requests[0].template
        self.rules = RuleMask(requests, device)
        self.max_steps = max(request.rules.max_length for request in requests) + 1
        self.in_batch = list(range(len(requests)))
        """The index of the request in each row."""
        self._length = torch.zeros(1, dtype=torch.long, device=device)
        self._results: list[list[Hypothesis]] = [[] for _ in requests]

    @abstractmethod
    def first_state(self, tokens: Tensor) -> State:
        """The state before any output, given the last token of the target prefix."""

    @abstractmethod
    def step(self, state: State, length: Length) -> State:
        """Extend the outputs by one token."""

    @abstractmethod
    def hypotheses(self, ended: State) -> list[list[Hypothesis]]:
        """The results of the sentences in a state, the best first."""

    def run(self, record: Recorder | None = None) -> list[list[Hypothesis]]:
        """The hypotheses for each request. With `record`, the stepper has to be a `StaticStepper`."""
        reserved_steps = self._reserve(_FIRST_RESERVED_STEPS) if record else self.max_steps
        state = self.first_state(feed_prefix(self.stepper, self.template, len(self.requests), self.device))
        replay: Step | None = None
        is_steady = False  # whether the last step left every tensor the shape that it will keep
        for length in range(self.max_steps):
            if length == reserved_steps:
                reserved_steps = self._reserve(2 * reserved_steps)
                replay = None
                is_steady = False

            if replay:
                replay()
            elif record and is_steady:
                state = state.apply(torch.clone)
                replay = record(self._step_in_place(state))
            else:
                before = state.shapes()
                state = self._advance(state, length)
                is_steady = length >= Length.FIRST_ORDINARY - 1 and state.shapes() == before

            if (length + 1) % STEPS_BETWEEN_LOOKS[self.device.type]:
                continue
            live = state.live.tolist()
            if not any(live):
                break
            ended = live.count(False)
            if ended and (not record or ended >= _ENDED_BEFORE_RESHAPING * len(live)):
                state = self._drop_ended(state, live)
                replay = None
                is_steady = False
        self._collect(state, self.in_batch)
        return self._results

    def _reserve(self, steps: int) -> int:
        steps = min(steps, self.max_steps)
        beams = 1 if self.options.sample_count else self.options.beam
        cast(StaticStepper, self.stepper).reserve(len(self.template.target_prefix) + steps * beams)
        return steps

    def _advance(self, state: State, length: int | None) -> State:
        state = self.step(state, Length(self._length, length))
        self._length += 1
        return state

    def _step_in_place(self, state: State) -> Step:
        def step() -> None:
            for old, new in zip(state.tensors(), self._advance(state, None).tensors(), strict=True):
                if new is not old:
                    old.copy_(new)

        return step

    def _collect(self, ended: State, indices: Sequence[int]) -> None:
        for index, found in zip(indices, self.hypotheses(ended), strict=True):
            self._results[index] = found

    def _drop_ended(self, state: State, live: list[bool]) -> State:
        ended = [row for row, is_live in enumerate(live) if not is_live]
        kept = [row for row, is_live in enumerate(live) if is_live]
        self._collect(
            state.rows(torch.tensor(ended, device=self.device)), [self.in_batch[row] for row in ended]
        )
        self.in_batch = [self.in_batch[row] for row in kept]
        rows = torch.tensor(kept, device=self.device)
        self.stepper.keep(rows)
        self.rules.keep(rows)
        return state.rows(rows)
