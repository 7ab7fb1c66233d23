"""The workers of a run, and their collective operations other than the all-reduce of gradients."""

import contextlib
import logging
import os
import re
import traceback
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, NoReturn, TypeVar

import torch
from torch import distributed

from nmtkit.errors import NmtkitError, from_os_error
from nmtkit.system.log import logger
from nmtkit.training.distributed.interfaces import follow_nccl_interface
from nmtkit.training.distributed.placement import Placement

Value = TypeVar("Value")

_STEP_TIMEOUT = timedelta(minutes=30)
_LEADER_TIMEOUT = timedelta(days=2)  # it may be downloading and preparing a corpus
_LOST_PEER = re.compile(r"(closed|reset) by (remote )?peer|Broken pipe|Read error|Write error")


class World:
    def __init__(self, placement: Placement, device: torch.device) -> None:
        self.rank = placement.rank
        self.size = placement.size
        self.device = device
        self.is_leader = self.rank == 0
        self._failed_together = False
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if not self.is_leader:
            logger.setLevel(logging.ERROR)
        if self.size > 1:
            follow_nccl_interface(os.environ)
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, placement.rendezvous, _STEP_TIMEOUT, self.size, self.rank)
            self._long_timeout_group = distributed.new_group(backend="gloo", timeout=_LEADER_TIMEOUT)

    def any(self, flag: bool) -> bool:
        """Whether `flag` is true on any worker. It is reduced on the CPU, so no worker waits for its GPU."""
        if self.size == 1:
            return flag
        votes = torch.tensor([int(flag)])
        distributed.all_reduce(votes)
        return bool(votes)

    def gather(self, value: Value) -> list[Value]:
        """Every worker's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, self._long_timeout_group)
        return values

    def on_leader(self, work: Callable[[], Value]) -> Value:
        """Run `work` on worker 0 only. Every worker gets its result, or its error."""
        outcome: Any = None
        if self.is_leader:
            try:
                outcome = work()
            except NmtkitError as error:
                outcome = error
            except OSError as error:
                outcome = from_os_error(error)
        result: Value = self.gather(outcome)[0]
        if isinstance(result, NmtkitError):
            self.fail_together(result)
        return result

    def fail_together(self, error: NmtkitError) -> NoReturn:
        """Raise an error that every worker meets at this point. The leader alone reports it."""
        self._failed_together = True
        if self.size > 1:
            distributed.destroy_process_group()
        raise error if self.is_leader else SystemExit(error.exit_status)

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        """Wrap a run, so that a worker that fails alone is named and exits without waiting for the others."""
        try:
            yield
        except Exception as error:
            if self.size == 1 or self._failed_together:
                raise
            if isinstance(error, NmtkitError):
                logger.error(f"Worker {self.rank} failed: {error}")
            elif _LOST_PEER.search(str(error)):
                logger.error(f"Worker {self.rank} stops, because another worker has gone.")
            else:
                logger.error(f"Worker {self.rank} failed:\n{traceback.format_exc()}")
            os._exit(1)
        if self.size > 1:
            distributed.destroy_process_group()
