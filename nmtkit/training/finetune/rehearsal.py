"""Rehearsal against forgetting: every update also trains to predict as the starting model does."""

import dataclasses
import shutil
import time
from pathlib import Path

from nmtkit.data.dataset.mixture import Example
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.errors import InputError
from nmtkit.formats.lines import read_lines
from nmtkit.models.base import Model
from nmtkit.recipe.schema import GENERATED_REHEARSAL, TrainSettings
from nmtkit.recipe.source_text import read_sources
from nmtkit.store.directions import Directions
from nmtkit.store.model import LoadedModel
from nmtkit.store.runs import REHEARSAL_FOLDER
from nmtkit.system.files import write_atomically
from nmtkit.system.log import logger
from nmtkit.training.batches import TrainingBatches
from nmtkit.training.finetune.base_model import base_in_directions_of
from nmtkit.training.finetune.general_text import generate_text
from nmtkit.training.state import State
from nmtkit.training.teacher import faults, greedy_translator, translate_sources

_TRANSLATING_SHARE = 0.025  # of the run's time. It gives about as many lines as the run can rehearse once
_MINUTES_IF_UNTIMED = 60
_MOST_GENERATED_LINES = 10_000


@dataclasses.dataclass(frozen=True)
class Rehearsal:
    """Makes the pairs that a run rehearses, and keeps them in the run's folder."""

    run: Path
    model: LoadedModel
    module: Model
    settings: TrainSettings
    batches: TrainingBatches

    def examples(self, state: State, total_steps: int, held_out: set[str], device: str) -> list[Example]:
        """The pairs of all directions. A resumed run has them already."""
        parts = range(len(self.model.directions.entries))
        if not (state.step and all((self._folder(part) / "source.txt").exists() for part in parts)):
            self._write(state, total_steps, held_out, device)
        examples = [example for part in parts for example in self._read(part)]
        if examples:
            return examples
        if self._is_generated:
            logger.warning("The starting model translates too badly to be rehearsed, so it is not.")
            return []
        raise InputError(
            f"train.rehearse: every line is badly translated, or is longer than any training pair. "
            f"Check that the text is in {self.model.direction.source}, with a sentence on each line."
        )

    @property
    def _is_generated(self) -> bool:
        return self.settings.rehearse == GENERATED_REHEARSAL

    def _folder(self, part: int) -> Path:
        directions = self.model.directions.entries
        source, target, _ = directions[part]
        return self.run / REHEARSAL_FOLDER / (f"{source}-{target}" if len(directions) > 1 else "")

    def _write(self, state: State, total_steps: int, held_out: set[str], device: str) -> None:
        directions = self.model.directions.entries
        if not self._is_generated and len({direction.source for direction in directions}) > 1:
            raise InputError(
                "train.rehearse names text in one language, and this run translates from several. "
                f"Set train.rehearse={GENERATED_REHEARSAL}."
            )
        shutil.rmtree(self.run / REHEARSAL_FOLDER, ignore_errors=True)
        base = base_in_directions_of(self.model, self.settings, state)
        backend = Runtime(device, fast=True).backend([base])
        seconds = 60 * (self.settings.minutes or _MINUTES_IF_UNTIMED) * _TRANSLATING_SHARE / len(directions)
        for part, direction in enumerate(directions):
            if self._is_generated:
                sources = self._generate(part, total_steps)
            else:
                path = Path(str(self.settings.rehearse))
                sources = read_sources([path], direction[:2], held_out, "train.rehearse")
            teacher = Decoder([dataclasses.replace(base, directions=Directions.only(*direction))], backend)
            done = _translate(teacher, sources, self._folder(part), seconds)
            name = "generated text" if self._is_generated else self.settings.rehearse
            logger.info(f"The run rehearses {done:,} of the {len(sources):,} lines of {name}")

    def _generate(self, part: int, total_steps: int) -> list[str]:
        direction = self.model.directions.entries[part]
        wanted = self.batches.rehearsed_lines(total_steps) // len(self.model.directions.entries) + 1
        subwords = self.model.vocabulary[direction.source]
        sources = self.batches.sample_sources(part, min(wanted, _MOST_GENERATED_LINES))
        separate, shared = self.module.embeddings()
        embeddings = (shared if separate is None else separate).detach().float().cpu().numpy()
        sentences = [subwords.decode(ids) for ids in sources]
        lines = generate_text(sentences, direction.source, subwords, embeddings, self.settings.seed)
        return list(filter(None, lines))

    def _read(self, part: int) -> list[Example]:
        """The good pairs. One that outgrows the longest training pair might not fit in memory."""
        folder = self._folder(part)
        pairs = list(zip(read_lines(folder / "source.txt"), read_lines(folder / "target.txt"), strict=True))
        if not pairs:
            return []
        good = [pair for pair, fault in zip(pairs, faults(pairs), strict=True) if not fault]
        sources = self.model.source_subwords.encode([source for source, _ in good])
        targets = self.model.target_subwords.encode([target for _, target in good])
        longest_source, longest_target = self.batches.longest
        return [
            Example(part, source, target)
            for source, target in zip(sources, targets, strict=True)
            if len(source) <= longest_source and len(target) <= longest_target
        ]


def _translate(teacher: Decoder, sources: list[str], folder: Path, seconds: float) -> int:
    """Write as many pairs as the time allows, and return their number."""
    folder.mkdir(parents=True)
    deadline = time.monotonic() + seconds
    translate_sources(
        greedy_translator(teacher), sources, folder / "target.txt", lambda: deadline - time.monotonic()
    )
    done = sources[: sum(1 for _ in read_lines(folder / "target.txt"))]
    write_atomically(folder / "source.txt", "".join(f"{line}\n" for line in done))
    return len(done)
