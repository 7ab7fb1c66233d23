"""Decoding requests in the C engine."""

import array
import weakref
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from nmtkit.engine.library import Library, c_ints, check_allocation
from nmtkit.engine.model import EngineModel
from nmtkit.search.backend import Finished
from nmtkit.search.request import Hypothesis, Request, length_penalty

_BATCH_ROWS = 128  # the beams in flight. Smaller batches are limited by memory bandwidth
_BATCH_TOKENS = 1024  # the source tokens in flight, which bounds the memory that long sentences take
_SECONDS_PER_CALL = 0.02  # return to Python this often, for Ctrl-C and for new or cancelled requests


class EngineBackend:
    """One Transformer, or an ensemble of them."""

    half_precision = False

    def __init__(self, library: Library, models: Sequence[EngineModel]) -> None:
        self.library = library
        self.models = models

    def limit(self, length: int) -> int:
        return min(model.spec.limit(length) for model in self.models)

    def batch_fraction(self, request: Request) -> float:
        options = request.options
        tokens = len(request.source) + 1
        if options.batch_tokens:
            return tokens / options.batch_tokens
        if request.rules.is_scoring:
            # Scoring takes one pass, so a token counts as a quarter of a row.
            rows = request.rules.max_length // 4 + 1
        else:
            rows = 1 if options.sample_count else options.beam
        return max(rows / _BATCH_ROWS, tokens / _BATCH_TOKENS)

    def max_batches(self, threads: int) -> int:
        return threads

    def new_slots(self) -> "EngineSlots":
        return EngineSlots(self)


@dataclass
class _InFlight:
    ticket: Hashable
    request: Request
    borrowed: list[bytes] = field(default_factory=list)
    """The arrays that the C request points into."""

    def keep_alive(self, values: Iterable[int]) -> bytes:
        self.borrowed.append(c_ints(values))
        return self.borrowed[-1]


class EngineSlots:
    def __init__(self, backend: EngineBackend) -> None:
        self._backend = backend
        self._library = backend.library
        self._in_flight: dict[int, _InFlight] = {}  # by the C request's address
        models = np.array([model.handle for model in backend.models], np.uintp)
        self._handle = check_allocation(self._library.new_slots(models.tobytes(), len(models)))
        # At exit, another thread may still be decoding.
        weakref.finalize(self, self._library.free_slots, self._handle).atexit = False

    def accepts(self, request: Request) -> bool:
        return True

    def add(self, ticket: Hashable, request: Request) -> None:
        library = self._library
        template, rules, options = request.template, request.rules, request.options
        source = template.encoder_input(request.source)
        longest = max(len(source), len(template.target_prefix) + rules.max_length) - 1
        assert self._backend.limit(longest) == longest, "the request is too long for the learned positions"

        entry = _InFlight(ticket, request)
        handle = check_allocation(
            library.add_request(
                self._handle,
                source=entry.keep_alive(source),
                source_length=len(source),
                target_prefix=entry.keep_alive(template.target_prefix),
                prefix_length=len(template.target_prefix),
                end=template.end,
            )
        )
        self._in_flight[handle] = entry
        library.set_rules(
            handle,
            min_length=rules.min_length,
            max_length=rules.max_length,
            banned=entry.keep_alive(rules.banned),
            banned_count=len(rules.banned),
            blank=entry.keep_alive(rules.blank),
            blank_count=len(rules.blank),
            forced=entry.keep_alive(rules.forced),
            forced_length=len(rules.forced),
        )
        if repetition := rules.repetition:
            library.set_repetition_rule(handle, repetition.ngram_size, repetition.penalty)
        if tree := rules.tree:
            library.set_tree_rule(
                handle,
                tree.words,
                tree.max_depth,
                entry.keep_alive(tree.kinds),
                entry.keep_alive(tree.closers),
            )
        if rules.required:
            library.set_required_phrases(
                handle,
                tokens=entry.keep_alive(token for phrase in rules.required for token in phrase),
                lengths=entry.keep_alive(map(len, rules.required)),
                count=len(rules.required),
            )
        if options.sample_count:
            entry.borrowed.append(request.uniforms().tobytes())
            top_k = min(options.top_k or 0, 2**30)
            library.set_sampling(
                handle, options.temperature, top_k, options.top_p, uniforms=entry.borrowed[-1]
            )
        else:
            library.set_beam_search(
                handle,
                beam=options.beam,
                n_best=options.n_best,
                length_penalty=options.length_penalty,
                beam_margin=options.effective_beam_margin,
            )
        if layers := self._attention_layers(request):
            library.set_attention_layers(handle, layers.start, layers.stop)

    def _attention_layers(self, request: Request) -> range:
        all_layers = range(self._backend.models[0].spec.decoder_layers)
        return all_layers[request.attention_layers or slice(0)]

    def remove(self, ticket: Hashable) -> None:
        self._remove(next(handle for handle, entry in self._in_flight.items() if entry.ticket == ticket))

    def _remove(self, handle: int) -> None:
        self._library.remove_request(self._handle, handle)
        del self._in_flight[handle]

    def advance(self, threads: int) -> Finished:
        library = self._library
        check_allocation(library.advance(self._handle, threads, _SECONDS_PER_CALL))
        finished: Finished = []
        while handle := library.finished_request(self._handle):
            entry = self._in_flight[handle]
            ranks = range(library.hypothesis_count(handle))
            finished.append((entry.ticket, [self._read(handle, rank, entry.request) for rank in ranks]))
            self._remove(handle)
        return finished

    def _read(self, handle: int, rank: int, request: Request) -> Hypothesis:
        length = self._library.hypothesis_length(handle, rank)
        tokens = array.array("i", bytes(4 * length))
        log_probs = array.array("f", bytes(4 * (length + 1)))
        attention = None
        if layers := self._attention_layers(request):
            attention = np.empty(
                (length + 1, len(request.template.encoder_input(request.source))), np.float32
            )
        cut = self._library.read_hypothesis(
            handle,
            rank,
            tokens=tokens.buffer_info()[0],
            log_probs=log_probs.buffer_info()[0],
            attention=None if attention is None else attention.ctypes.data,
        )
        if attention is not None:
            attention /= len(layers) * self._backend.models[0].spec.heads
        log_prob = sum(log_probs)
        forced = request.rules.is_scoring
        return Hypothesis(
            tokens=tokens.tolist(),
            score=log_prob / length_penalty(length, request.options.length_penalty),
            log_prob=log_prob,
            finish_reason="length" if cut and not forced else "end",
            token_log_probs=log_probs.tolist() if forced else None,
            attention=attention,
        )
