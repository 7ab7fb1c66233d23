"""The scheduler, on a backend whose requests each take a known number of steps."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import requests_for, wait_until

from nmtkit.decoding.scheduler import Scheduler


class Countdown:
    """A request takes `max_length` steps, and its result is its source. A batch has four slots."""

    def __init__(self, before_step=lambda batch: None):
        self.before_step = before_step
        self.sizes = []

    def batch_fraction(self, request):
        return 1 / 4

    def max_batches(self, threads):
        return threads

    def new_slots(self):
        return CountdownSlots(self)


class CountdownSlots:
    def __init__(self, backend):
        self.backend = backend
        self.steps_left = {}
        self.sources = {}

    def accepts(self, request):
        return True

    def add(self, ticket, request):
        self.steps_left[ticket] = request.rules.max_length
        self.sources[ticket] = request.source

    def remove(self, ticket):
        del self.steps_left[ticket]
        return self.sources.pop(ticket)

    def advance(self, threads):
        self.backend.before_step(list(self.sources.values()))
        self.backend.sizes.append(len(self.sources))
        self.steps_left = {ticket: left - 1 for ticket, left in self.steps_left.items()}
        return [(ticket, self.remove(ticket)) for ticket, left in list(self.steps_left.items()) if not left]


def work(name, steps):
    return requests_for([[name, number] for number in range(len(steps))], steps)


def sources(requests):
    return [request.source for request in requests]


def test_a_slot_is_refilled_as_soon_as_its_sentence_ends():
    backend = Countdown()
    requests = work("a", [10] + [1] * 30)
    assert Scheduler(backend).run(requests, 1) == sources(requests)
    assert backend.sizes == [4] * 10


def test_no_requests_need_no_batch():
    assert Scheduler(Countdown()).run([], 2) == []


@pytest.mark.parametrize("threads", [1, 3])
def test_every_caller_gets_its_own_results(threads):
    scheduler = Scheduler(Countdown())
    jobs = [
        work(caller, [1 + (caller * number) % 7 for number in range(caller % 23)]) for caller in range(200)
    ]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda job: scheduler.run(job, threads), jobs)) == list(map(sources, jobs))


def join_later(scheduler, pool, requests):
    """Start a second caller, and wait until its requests are queued."""
    queued = len(scheduler._queue)
    future = pool.submit(scheduler.run, requests, 1)
    wait_until(lambda: len(scheduler._queue) > queued, pause=0.001)
    return future


def test_a_short_call_shares_a_batch_with_a_long_one_and_does_not_wait_for_it():
    batches = []
    short = work("short", [2])
    futures = []

    def before_step(batch):
        batches.append({name for name, _ in batch})
        if len(batches) == 3:
            futures.append(join_later(scheduler, pool, short))

    scheduler = Scheduler(Countdown(before_step))
    with ThreadPoolExecutor(1) as pool:
        scheduler.run(work("long", [2] * 400), 1)
    assert futures[0].result() == sources(short)
    assert batches[4:6] == [{"long", "short"}] * 2


def test_an_interrupted_caller_frees_its_slots_and_costs_the_others_nothing():
    other = work("other", [5] * 6)
    futures = []
    batches = []

    def before_step(batch):
        batches.append({name for name, _ in batch})
        if threading.current_thread() is not threading.main_thread():
            return
        if futures:
            raise KeyboardInterrupt
        futures.append(join_later(scheduler, pool, other))

    scheduler = Scheduler(Countdown(before_step))
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        scheduler.run(work("own", [10**9] * 2), 1)
    assert futures[0].result() == sources(other)
    assert batches[-1] == {"other"}


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failure_reaches_the_caller_and_the_next_call_works(threads):
    def before_step(batch):
        if ["bad", 9] in batch:
            raise MemoryError

    scheduler = Scheduler(Countdown(before_step))
    with pytest.raises(MemoryError):
        scheduler.run(work("bad", [3] * 40), threads)
    requests = work("good", [3] * 9)
    assert scheduler.run(requests, threads) == sources(requests)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_can_translate_while_a_thread_of_its_parent_does():
    parent = os.getpid()
    forked = threading.Event()
    backend = Countdown(lambda batch: os.getpid() == parent and forked.wait())
    scheduler = Scheduler(backend)
    requests = work("a", [2] * 3)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(scheduler.run, requests, 1)
        wait_until(lambda: scheduler._busy, pause=0.001)
        child = os.fork()
        if child == 0:
            os._exit(scheduler.run(requests, 1) != sources(requests))
        forked.set()
    assert os.waitpid(child, 0)[1] == 0
