"""The scheduler: it fills a backend's slots with the requests of any number of callers.

It has no threads of its own between calls. A caller that waits for results does the work meanwhile: it takes
an idle batch, tops it up from the queue, advances it a little, and puts it back. That batch may hold other
callers' requests too. A call with work for several batches starts helpers that do the same.

A step of a full batch is many times slower than a step of one sentence. So background work, such as a
document, has batches of its own, and they pause while there is foreground work.
"""

import contextlib
import math
import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nmtkit.search.backend import Backend, Finished, Slots
from nmtkit.search.request import Hypothesis, Request

_INHERITED: list[object] = []
# While both kinds of work are there, they take turns of these lengths. The foreground goes first.
_FOREGROUND_SECONDS = 1.5
_BACKGROUND_SECONDS = 0.3


@dataclass
class Caller:
    """Someone for whom requests are decoded, over any number of calls."""

    background: bool = False
    cancelled: bool = False
    """Any thread may set it. The caller's slots are then freed, and its calls raise Cancelled."""


class Cancelled(Exception):
    """The caller no longer wants the results."""


class _Job:
    """One call's requests."""

    def __init__(self, requests: Sequence[Request], caller: Caller) -> None:
        self.requests = requests
        self.caller = caller
        # The longest go first, so that neighbours are alike and the job ends on short ones.
        self.waiting = deque(sorted(range(len(requests)), key=lambda index: -_length(requests[index])))
        self.results: dict[int, list[Hypothesis]] = {}
        self.errors: list[Exception] = []
        self.stopped = False

    @property
    def cancelled(self) -> bool:
        return self.stopped or self.caller.cancelled

    def fail(self, error: Exception) -> None:
        self.errors[:] = [error]
        self.stopped = True

    @property
    def is_over(self) -> bool:
        return self.cancelled or len(self.results) == len(self.requests)


def _length(request: Request) -> int:
    return max(len(request.source), len(request.rules.forced))


class _Ticket(NamedTuple):
    job: _Job
    number: int
    """The request's index in its job."""


class _Batch:
    def __init__(self, slots: Slots, *, background: bool) -> None:
        self.slots = slots
        self.background = background
        self.fractions: dict[_Ticket, float] = {}
        """The requests in flight, each with the fraction of the slots that it takes."""


class Scheduler:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._changed = threading.Condition()  # it guards all that follows, and the jobs
        self._queue: deque[_Job] = deque()
        self._idle: list[_Batch] = []
        self._busy: dict[int, _Batch] = {}  # by the id of the thread that is advancing each
        self._running: set[_Job] = set()
        self._foreground_since = 0.0

    def run(
        self, requests: Sequence[Request], threads: int, caller: Caller | None = None
    ) -> list[list[Hypothesis]]:
        """Each request's hypotheses, in order. Any number of threads may call this at once."""
        if self._process != os.getpid():
            # This is a fork. The parent's batches may be in mid-step, so they are neither used nor freed.
            _INHERITED.append(self._busy)
            self._reset()
        job = _Job(requests, caller or Caller())
        batches = math.ceil(sum(map(self._backend.batch_fraction, requests)))
        workers = min(batches, len(requests), self._backend.max_batches(threads))
        helpers = [threading.Thread(target=self._work, args=(job, threads)) for _ in range(workers - 1)]
        try:
            with self._changed:
                if all(other.caller.background for other in self._running):
                    self._foreground_since = time.monotonic()
                self._running.add(job)
                self._queue.append(job)
            with contextlib.suppress(RuntimeError):  # past a limit on threads, fewer do the work
                for helper in helpers:
                    helper.start()
            self._work(job, threads)
        finally:
            with self._changed:
                job.stopped = True  # this stops the helpers, and frees any slots that it still has
                self._running.discard(job)
                if job in self._queue:
                    self._queue.remove(job)
                self._changed.notify_all()
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
        if job.errors:
            raise job.errors.pop()  # left in the job, its traceback would keep the failed batch alive
        if job.caller.cancelled:
            raise Cancelled
        return [job.results[number] for number in range(len(requests))]

    def _work(self, job: _Job, threads: int) -> None:
        """Advance batches until the job is over."""
        while not job.is_over:
            try:
                if batch := self._take_batch(job, self._backend.max_batches(threads)):
                    finished = batch.slots.advance(max(1, threads // len(self._busy)))
                    self._put_back(batch, finished)
            except Exception as error:
                self._discard_batch(job, error)
            except BaseException:  # such as Ctrl-C, which concerns this caller alone
                self._discard_batch(job, None)
                raise

    def _pause(self, *, background: bool) -> float:
        """The seconds until this kind of work has its turn."""
        if all(job.caller.background == background for job in self._running):
            return 0
        cycle = _FOREGROUND_SECONDS + _BACKGROUND_SECONDS
        elapsed = (time.monotonic() - self._foreground_since) % cycle
        if elapsed < _FOREGROUND_SECONDS:
            return _FOREGROUND_SECONDS - elapsed if background else 0
        return 0 if background else cycle - elapsed

    def _take_batch(self, job: _Job, max_batches: int) -> _Batch | None:
        """Wait for an idle batch that has work to do. None if the job is over first."""
        background = job.caller.background
        with self._changed:
            while not job.is_over:
                if pause := self._pause(background=background):
                    self._changed.wait(pause)
                    continue
                if len(self._busy) >= max_batches:
                    self._changed.wait()
                    continue
                batch = self._idle_batch(background=background)
                had_work = bool(batch.fractions)
                self._busy[threading.get_ident()] = batch
                self._idle.remove(batch)
                self._refill(batch)
                if batch.fractions:
                    return batch
                self._release(batch)
                if not had_work and not job.is_over:
                    self._changed.wait()
        return None

    def _idle_batch(self, *, background: bool) -> _Batch:
        """One that has work of this kind in flight, or else an empty one."""
        for batch in self._idle:
            if batch.fractions and batch.background == background:
                return batch
        # Of the empty batches, the one used last is taken, so that the others' threads stay few.
        for batch in reversed(self._idle):
            if not batch.fractions:
                batch.background = background
                return batch
        self._idle.append(_Batch(self._backend.new_slots(), background=background))
        return self._idle[-1]

    def _refill(self, batch: _Batch) -> None:
        """Fill free slots from the jobs in turn, so that a short job is not stuck behind a long one."""
        for ticket in [ticket for ticket in batch.fractions if ticket.job.cancelled]:
            batch.slots.remove(ticket)
            del batch.fractions[ticket]
            self._changed.notify_all()
        room = 1 - sum(batch.fractions.values())
        refused = 0
        while refused < len(self._queue):
            job = self._queue[refused]
            if job.cancelled or not job.waiting:
                del self._queue[refused]
                continue
            if job.caller.background != batch.background:
                refused += 1
                continue
            request = job.requests[job.waiting[0]]
            fraction = self._backend.batch_fraction(request)
            if batch.fractions and not batch.slots.accepts(request):
                refused += 1
                continue
            if batch.fractions and fraction > room:
                return  # it keeps its turn, or smaller requests could pass it for ever
            # A job that is served goes to the back of the queue. One that was refused keeps its turn.
            del self._queue[refused]
            self._queue.append(job)
            ticket = _Ticket(job, job.waiting[0])
            batch.fractions[ticket] = fraction
            job.waiting.popleft()
            self._add(batch, ticket, request)
            room -= fraction

    def _add(self, batch: _Batch, ticket: _Ticket, request: Request) -> None:
        """A request that the slots cannot take fails its own job, and no other."""
        try:
            batch.slots.add(ticket, request)
        except Exception as error:
            with contextlib.suppress(LookupError, StopIteration):  # it may not have got as far as a slot
                batch.slots.remove(ticket)
            del batch.fractions[ticket]
            ticket.job.fail(error)
            self._changed.notify_all()

    def _release(self, batch: _Batch) -> None:
        self._idle.append(batch)
        del self._busy[threading.get_ident()]

    def _put_back(self, batch: _Batch, finished: Finished) -> None:
        with self._changed:
            for ticket, hypotheses in finished:
                assert isinstance(ticket, _Ticket)
                ticket.job.results[ticket.number] = hypotheses
                del batch.fractions[ticket]
            self._release(batch)
            self._changed.notify_all()

    def _discard_batch(self, own_job: _Job, error: Exception | None) -> None:
        """Drop this thread's batch. Its jobs fail with the error. Without one, they queue again."""
        with self._changed:
            batch = self._busy.pop(threading.get_ident(), None)
            if batch in self._idle:  # the interruption came as it was being moved
                self._idle.remove(batch)
            tickets = list(batch.fractions) if batch else []
            for job, number in tickets or [_Ticket(own_job, 0)]:
                if error:
                    job.fail(error)
                elif job is not own_job:
                    job.waiting.appendleft(number)
                    if job not in self._queue:
                        self._queue.append(job)
            self._changed.notify_all()
