"""Decoding requests with torch: on a GPU, in half precision, or for an architecture that the engine lacks."""

import math
from collections.abc import Hashable, Sequence
from typing import Self

import torch

from nmtkit.errors import is_out_of_memory
from nmtkit.models.base import Model, pack_sources
from nmtkit.models.forced import cross_attention, token_log_probs
from nmtkit.models.search.beam import beam_search
from nmtkit.models.search.ensemble import EnsembleStepper
from nmtkit.models.search.repetition import RepetitionStepper
from nmtkit.models.search.sample import sample
from nmtkit.models.search.stepper import Stepper
from nmtkit.models.transformer import Transformer
from nmtkit.models.weights import build_module
from nmtkit.nn.cuda_graphs import Recorder, graph_recorder
from nmtkit.nn.device import choose_dtype, our_cudnn_settings
from nmtkit.search.backend import Finished
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Hypothesis, Request, length_penalty
from nmtkit.store.model import LoadedModel, loading
from nmtkit.system.log import logger

_BATCH_TOKENS = {"cpu": 2048, "cuda": 8192}
_USUAL_BEAM = 4
_TRIAL_STEPS = 12
_TRIAL_TOLERANCE = 0.1  # in half precision, a near tie may go the other way


def _overflows_in_fp16(model: LoadedModel) -> bool:
    """T5's family, the one with bucketed positions, was trained in bf16. Its activations need that range."""
    return model.architecture.get("positions") == "bucketed"


class TorchBackend:
    """One module, or an ensemble of them, in evaluation mode."""

    _has_tried_replaying = False

    def __init__(self, modules: Sequence[Model]) -> None:
        self.modules = modules
        self.device = modules[0].output_weight.device
        self.half_precision = modules[0].output_weight.dtype != torch.float32
        self._record = (
            graph_recorder(self.device) if all(type(module) is Transformer for module in modules) else None
        )

    @classmethod
    def load(cls, models: Sequence[LoadedModel], device: torch.device, precision: str) -> Self:
        dtype = choose_dtype(precision, device)
        if precision == "auto" and dtype == torch.float16 and any(map(_overflows_in_fp16, models)):
            dtype = torch.float32
        modules = []
        for model in models:
            with loading(model.folder):
                modules.append(build_module(model).to(device, dtype))
        return cls(modules)

    def limit(self, length: int) -> int:
        return min(module.limit(length) for module in self.modules)

    def batch_fraction(self, request: Request) -> float:
        options = request.options
        tokens = max(len(request.source), len(request.rules.forced)) + 1
        if options.batch_tokens:
            return tokens / options.batch_tokens
        if not request.source:  # a language model, most of whose outputs end well short of the limit
            tokens = max(tokens, request.rules.max_length // 8)
        # A wider beam gets fewer sentences, so that it takes about the same memory.
        beams = 1 if options.sample_count else options.beam
        return tokens * max(1, beams / _USUAL_BEAM) / _BATCH_TOKENS[self.device.type]

    def max_batches(self, threads: int) -> int:
        return 1

    def new_slots(self) -> "TorchSlots":
        return TorchSlots(self)

    @torch.inference_mode()
    @our_cudnn_settings()
    def decode(self, requests: Sequence[Request]) -> list[list[Hypothesis]]:
        """The hypotheses for requests that `TorchSlots` accepts together."""
        results = self._score(requests) if requests[0].rules.is_scoring else self._search(requests)
        return [
            [self._with_attention(request, hypothesis) for hypothesis in hypotheses]
            for request, hypotheses in zip(requests, results, strict=True)
        ]

    def _search(self, requests: Sequence[Request]) -> list[list[Hypothesis]]:
        """Replay the steps as a CUDA graph, until that has once failed."""
        rules = requests[0].rules
        has_state_on_host = rules.required or rules.tree or rules.repetition or rules.min_length > 1
        if self._record and not has_state_on_host:
            try:
                if not self._has_tried_replaying:
                    self._try_replaying(requests[0])
                return self._search_with(self._record, requests)
            except RuntimeError as error:
                remark = "it ran out of memory" if is_out_of_memory(error) else f"of this: {error!s:.300}"
            self._record = None
            logger.warning(f"Translating does without CUDA graphs, and is slower, because {remark}")
            torch.cuda.empty_cache()
        return self._search_with(None, requests)

    def _try_replaying(self, request: Request) -> None:
        """Raise RuntimeError if a short search gives another score when it is replayed."""
        self._has_tried_replaying = True
        # A capture cannot free cached memory when it needs some, and training leaves the cache full.
        torch.cuda.empty_cache()
        rules = request.rules._replace(max_length=min(request.rules.max_length, _TRIAL_STEPS), forced=())
        trial = Request(request.source, request.template, rules, DecodeOptions(beam=2))
        (plain,), (replayed,) = (self._search_with(record, [trial]) for record in (None, self._record))
        if plain and not (
            replayed
            and math.isclose(
                plain[0].score, replayed[0].score, rel_tol=_TRIAL_TOLERANCE, abs_tol=_TRIAL_TOLERANCE
            )
        ):
            raise RuntimeError("a trial gave another translation with them")

    def _search_with(self, record: Recorder | None, requests: Sequence[Request]) -> list[list[Hypothesis]]:
        first = requests[0]
        sources = pack_sources([request.source for request in requests], first.template)
        sources = sources.apply(lambda tensor: tensor.to(self.device))
        transformers = [module for module in self.modules if type(module) is Transformer]
        rules = first.rules
        has_one_beam = first.options.sample_count or first.options.beam == 1
        steppers: list[Stepper]
        if record:
            steppers = [module.start_static(sources) for module in transformers]
        elif rules.repetition and has_one_beam and len(self.modules) == len(transformers) == 1:
            steppers = [transformers[0].start_with_logits(sources)]
        else:
            steppers = [module.start(sources) for module in self.modules]
        stepper = EnsembleStepper(steppers) if len(steppers) > 1 else steppers[0]
        if rules.repetition:
            stepper = RepetitionStepper(stepper, rules.repetition, first.template.end)
        search = sample if first.options.sample_count else beam_search
        return search(stepper, requests, self.device, record)

    def _score(self, requests: Sequence[Request]) -> list[list[Hypothesis]]:
        pairs = [(request.source, request.rules.forced) for request in requests]
        alpha = requests[0].options.length_penalty
        results = []
        for (_, target), log_probs in zip(
            pairs, token_log_probs(self.modules, pairs, requests[0].template), strict=True
        ):
            total = float(log_probs.sum())
            score = total / length_penalty(len(target), alpha)
            hypothesis = Hypothesis(list(target), score, total, token_log_probs=log_probs.tolist())
            results.append([hypothesis] if math.isfinite(total) else [])
        return results

    def _with_attention(self, request: Request, hypothesis: Hypothesis) -> Hypothesis:
        if request.attention_layers is None:
            return hypothesis
        pair = request.source, hypothesis.tokens
        attention = cross_attention(self.modules[0], pair, request.template, request.attention_layers)
        return hypothesis._replace(attention=attention)


def _shared_by_a_batch(request: Request) -> tuple[object, ...]:
    # Options are compared by identity. A caller's results then do not vary with the other callers' work.
    rules = request.rules
    return (
        id(request.options),
        request.template,
        rules.banned,
        rules.blank,
        rules.min_length,
        rules.repetition,
        rules.is_scoring,
        bool(rules.required),
    )


class TorchSlots:
    """A stepper cannot take in new sentences, so the whole batch is decoded to its end at once."""

    def __init__(self, backend: TorchBackend) -> None:
        self._backend = backend
        self._requests: dict[Hashable, Request] = {}

    def accepts(self, request: Request) -> bool:
        first = next(iter(self._requests.values()), request)
        if _shared_by_a_batch(request) != _shared_by_a_batch(first):
            return False
        # Every source is padded to the first, which is the longest.
        return (len(self._requests) + 1) * self._backend.batch_fraction(first) <= 1

    def add(self, ticket: Hashable, request: Request) -> None:
        self._requests[ticket] = request

    def remove(self, ticket: Hashable) -> None:
        del self._requests[ticket]

    def advance(self, threads: int) -> Finished:
        results = self._backend.decode(list(self._requests.values()))
        finished = list(zip(self._requests, results, strict=True))
        self._requests = {}
        return finished
