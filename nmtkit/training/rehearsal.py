"""Rehearsal against forgetting: every update also trains on the starting model's own translations."""

import time
from pathlib import Path

from nmtkit.data.mixture import Example
from nmtkit.errors import InputError
from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.runtime import Runtime
from nmtkit.readers.lines import read_lines
from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.model import LoadedModel
from nmtkit.store.runs import REHEARSAL_FOLDER
from nmtkit.system.files import write_atomically
from nmtkit.system.log import logger
from nmtkit.training.base_model import base_in_directions_of
from nmtkit.training.source_text import read_sources
from nmtkit.training.state import State
from nmtkit.training.teacher import faults, translate_sources

_TRANSLATING_SHARE = 0.05  # of the run's time. It gives about as many lines as the run can rehearse once
_MINUTES_IF_UNTIMED = 60


def write_rehearsal(
    run: Path, model: LoadedModel, settings: TrainSettings, state: State, held_out: set[str], device: str
) -> None:
    """Translate the text of `train.rehearse` with the starting model, unless a resumed run has done so."""
    folder = run / REHEARSAL_FOLDER
    if state.step and (folder / "source.txt").exists():
        return
    if len(model.directions.entries) > 1:
        raise InputError("train.rehearse is for a run in one direction, and this one has several.")
    languages = model.direction.source, model.direction.target
    sources = read_sources([Path(str(settings.rehearse))], languages, held_out, "train.rehearse")
    base = base_in_directions_of(model, settings, state)
    teacher = Ensemble([base], Runtime(device, fast=True).backend([base]))

    folder.mkdir(exist_ok=True)
    for stale in folder.iterdir():
        stale.unlink()
    deadline = time.monotonic() + 60 * (settings.minutes or _MINUTES_IF_UNTIMED) * _TRANSLATING_SHARE
    translate_sources(teacher, sources, folder / "target.txt", lambda: deadline - time.monotonic())
    done = sources[: sum(1 for _ in read_lines(folder / "target.txt"))]
    write_atomically(folder / "source.txt", "".join(f"{line}\n" for line in done))
    logger.info(f"The run rehearses {len(done):,} of the {len(sources):,} lines of {settings.rehearse}")


def read_rehearsal(run: Path, model: LoadedModel, longest: tuple[int, int]) -> list[Example]:
    """The good pairs. One that outgrows the longest training pair might not fit in memory."""
    folder = run / REHEARSAL_FOLDER
    pairs = list(zip(read_lines(folder / "source.txt"), read_lines(folder / "target.txt"), strict=True))
    good = [pair for pair, fault in zip(pairs, faults(pairs), strict=True) if not fault]
    sources = model.source_subwords.encode([source for source, _ in good])
    targets = model.target_subwords.encode([target for _, target in good])
    examples = [
        Example(0, source, target)
        for source, target in zip(sources, targets, strict=True)
        if len(source) <= longest[0] and len(target) <= longest[1]
    ]
    if not examples:
        raise InputError(
            f"train.rehearse: every line is badly translated, or is longer than any training pair. "
            f"Check that the text is in {model.direction.source}, with a sentence on each line."
        )
    return examples
