"""What a run tells its user: log lines and a progress bar, metrics.jsonl and TensorBoard."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from nmtkit.inference.likelihood import perplexity
from nmtkit.store.runs import METRICS_FILE, score_title
from nmtkit.system import log
from nmtkit.system.log import logger
from nmtkit.training.state import State
from nmtkit.training.validation import Validation


class Report:
    """The report of every worker but the leader: it says nothing."""

    def advance(self, state: State) -> None: ...

    def training(self, state: State, lr: float) -> None: ...

    def validation(self, state: State, result: Validation, averaged: int = 0) -> None: ...

    def gain(self, before: dict[str, float], after: dict[str, float]) -> None: ...

    def sync(self, state: State) -> None: ...


class LeaderReport(Report):
    def __init__(self, run: Path, state: State, total_steps: int, cleanup: contextlib.ExitStack) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._total = total_steps
        self._start = state.step, state.tokens, state.seconds
        # Lines from after the checkpoint describe steps that are about to be taken again.
        self._metrics: TextIO = cleanup.enter_context((run / METRICS_FILE).open("a", buffering=1))
        self._metrics.truncate(min(state.metrics_bytes, self._size()))
        self._board = cleanup.enter_context(
            SummaryWriter(str(run / "tensorboard"), purge_step=state.step and state.step + 1)
        )
        self._show = cleanup.enter_context(
            log.progress("Training", total_steps, done=state.step, plain_lines=False)
        )

    def _size(self) -> int:
        return os.fstat(self._metrics.fileno()).st_size

    def _record(self, state: State, group: str, figures: dict[str, float], **others: float) -> None:
        line = {
            "step": state.step,
            **figures,
            **others,
            "tokens": state.tokens,
            "seconds": round(state.seconds, 3),
        }
        self._metrics.write(json.dumps(line) + "\n")
        for name, value in figures.items():
            self._board.add_scalar(f"{group}/{name.removeprefix('valid_')}", value, state.step)

    def advance(self, state: State) -> None:
        _, tokens, seconds = self._start
        rate = (state.tokens - tokens) / (state.seconds - seconds)
        self._show(state.step, f"{state.step:,}/{self._total:,}  {rate:,.0f} tokens/s")

    def training(self, state: State, lr: float) -> None:
        window = state.window
        if not window.get("tokens"):  # every step was skipped
            return
        figures = {
            "loss": window["loss"] / window["tokens"],
            "perplexity": perplexity(window["nll"], window["tokens"]),
            "lr": lr,
            "grad_norm": window["norm"] / window["steps"],
            "tokens_per_second": window["tokens"] / window["seconds"],
        }
        self._record(state, "train", figures, epoch=state.epoch + (state.update > 0))
        step, _, seconds = self._start
        left = (state.seconds - seconds) / (state.step - step) * (self._total - state.step)
        logger.info(
            f"step {state.step:,}/{self._total:,}  loss {figures['loss']:.3f}  lr {lr:.2e}  "
            f"{figures['tokens_per_second']:,.0f} tokens/s  {log.duration(left)} left"
        )

    def validation(self, state: State, result: Validation, averaged: int = 0) -> None:
        figures = {f"valid_{name}": value for name, value in result.scores.items()}
        if averaged:
            self._record(state, "average", figures, averaged=averaged)
        else:
            self._record(state, "valid", figures)
        if result.samples and not averaged:
            self._board.add_text("valid/samples", "\n".join(_sample_lines(result)), state.step)
        subject = f"average of {averaged} checkpoints" if averaged else f"step {state.step:,}"
        scores = (f"{score_title(name)} {value:,.2f}" for name, value in result.scores.items())
        logger.info(f"{subject}  validation {'  '.join(scores)}")

    def gain(self, before: dict[str, float], after: dict[str, float]) -> None:
        changes = (f"{score_title(name)} from {before[name]:,.2f} to {after[name]:,.2f}" for name in before)
        logger.info(f"Fine-tuning took validation {', and '.join(changes)}")

    def sync(self, state: State) -> None:
        """Put the log on disk, and note in the state how long it is."""
        self._board.flush()
        os.fsync(self._metrics.fileno())
        state.metrics_bytes = self._size()


def _sample_lines(result: Validation) -> Iterator[str]:
    # TensorBoard reads Markdown, in which indented text is shown as it is.
    for sample in result.samples:
        for label, text in zip(("source", "reference", "output"), sample, strict=True):
            yield f"    {label + ':':11}{log.printable(text)}"
        yield ""
