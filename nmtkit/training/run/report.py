"""What a run tells its user: log lines and a progress bar, metrics.jsonl and TensorBoard."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from nmtkit.store.runs import METRICS_FILE, score_title
from nmtkit.system import log
from nmtkit.system.log import logger
from nmtkit.training.state import State
from nmtkit.training.validation.sets import by_label
from nmtkit.training.validation.validator import Validation
from nmtkit.translation.seq2seq.likelihood import perplexity


class Report:
    """The report of every worker but the leader: it writes nothing."""

    total_steps = 0
    """It is an estimate until a run with `train.minutes` has settled its length."""

    def advance(self, state: State) -> None: ...

    def forecast(self, seconds: float) -> None: ...

    def training(self, state: State, lr: float, seconds_left: float) -> None: ...

    def validation(self, state: State, result: Validation, averaged: int = 0) -> None: ...

    def sync(self, state: State) -> None: ...


def _truncate_metrics(path: Path, size: int) -> None:
    """Keep the whole lines among the first `size` bytes. Later lines are of steps that will be repeated."""
    with path.open("a+b") as file:
        file.seek(0)
        file.truncate(file.read(size).rfind(b"\n") + 1)


class LeaderReport(Report):
    """The report of worker 0."""

    def __init__(self, run: Path, state: State, total_steps: int, cleanup: contextlib.ExitStack) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.total_steps = total_steps
        self._start_tokens = state.tokens
        self._start_seconds = state.seconds
        _truncate_metrics(run / METRICS_FILE, state.metrics_bytes)
        self._metrics: TextIO = cleanup.enter_context((run / METRICS_FILE).open("a", buffering=1))
        self._board = cleanup.enter_context(
            SummaryWriter(str(run / "tensorboard"), purge_step=state.step + 1 if state.step else 0)
        )
        self._show = cleanup.enter_context(
            log.progress("Training", 100, done=100 * state.step / total_steps, plain_lines=False)
        )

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
        rate = (state.tokens - self._start_tokens) / (state.seconds - self._start_seconds)
        self._show(
            100 * state.step / self.total_steps, f"{state.step:,}/{self.total_steps:,}  {rate:,.0f} tokens/s"
        )

    def forecast(self, seconds: float) -> None:
        logger.info(f"At this speed, the run will take about {log.duration(seconds)} more.")

    def training(self, state: State, lr: float, seconds_left: float) -> None:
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
        epoch = state.epoch + 1 if state.update else state.epoch  # one that is under way counts
        self._record(state, "train", figures, epoch=epoch)
        logger.info(
            f"step {state.step:,}/{self.total_steps:,}  loss {figures['loss']:.3f}  lr {lr:.2e}  "
            f"{figures['tokens_per_second']:,.0f} tokens/s  {log.duration(seconds_left)} left"
        )

    def validation(self, state: State, result: Validation, averaged: int = 0) -> None:
        figures = {f"valid_{name}": value for name, value in result.scores.items()}
        if averaged:
            self._record(state, "average", figures, averaged=averaged)
        else:
            self._record(state, "valid", figures)
        if result.samples and not averaged:
            self._board.add_text("valid/samples", "\n".join(_sample_lines(result)), state.step)
        subject = f"step {state.step:,}"
        if averaged:
            subject = f"average of {averaged} checkpoints" if averaged > 1 else "final model"
        for label, scores in by_label(result.scores).items():
            figures_shown = "  ".join(f"{score_title(name)} {value:,.2f}" for name, value in scores.items())
            logger.info(f"  {label}  {figures_shown}" if label else f"{subject}  validation {figures_shown}")

    def sync(self, state: State) -> None:
        """Flush the logs to disk, and record the size of metrics.jsonl in the state."""
        self._board.flush()
        os.fsync(self._metrics.fileno())
        state.metrics_bytes = os.fstat(self._metrics.fileno()).st_size


def _sample_lines(result: Validation) -> Iterator[str]:
    # TensorBoard reads Markdown, in which indented text is shown as it is.
    for sample in result.samples:
        for label, text in zip(("source", "reference", "output"), sample, strict=True):
            yield f"    {label + ':':11}{log.printable(text)}"
        yield ""
