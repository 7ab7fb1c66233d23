"""The stages of `nmtkit distill`. Each leaves its result in the run, so that a stopped job resumes."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nmtkit.convert.resolve import resolve_model
from nmtkit.data.pairs import Pair, find_text, read_held_out
from nmtkit.decoding.runtime import Runtime
from nmtkit.errors import InputError, option
from nmtkit.formats.lines import read_lines
from nmtkit.recipe.loading import WrittenRecipe, find_recipe
from nmtkit.recipe.source_text import read_sources
from nmtkit.store import formats
from nmtkit.store.model import LoadedModel
from nmtkit.store.runs import DISTILLING_FOLDER
from nmtkit.system.files import fingerprint, locked, write_atomically
from nmtkit.system.log import logger
from nmtkit.system.tsv import tsv_writer
from nmtkit.training.distill.comparison import Figures, measure
from nmtkit.training.distill.student import choose_d_ff, choose_decoder_layers, make_student
from nmtkit.training.distill.teachers import Teacher
from nmtkit.training.distributed.signals import StopRequest
from nmtkit.training.distributed.world import World
from nmtkit.training.job import train
from nmtkit.training.run import resolution
from nmtkit.training.run.progress import PROGRESS_FILE, Progress
from nmtkit.training.teacher import faults, translate_sources

# The shares of the time. Translating takes about this much for as many lines as the student can see once.
_TRANSLATING_SHARE = 0.3
_COMPARING_SHARE = 0.02
_MOST_HELD_OUT = 500
_FEWEST_SCORED = 100
_LINES_SCORED_PER_MINUTE = 6


@dataclass(frozen=True)
class Job:
    teacher: Teacher
    student: str | None
    """The model to start from, or `none`. By default it is the teacher, if that can be."""
    texts: Sequence[Path]
    valid: str | None
    minutes: float
    decoder_layers: int | None
    d_ff: int | None
    overrides: Sequence[str]
    """For the student's recipe."""
    runtime: Runtime


class Distillation:
    def __init__(self, job: Job, run: Path, started: float) -> None:
        """Check the job, and read its text. `started` is when the command began."""
        self._job = job
        self._run = run
        self._folder = run / DISTILLING_FOLDER
        self._languages = job.teacher.languages
        self._base = None if job.student else job.teacher.model
        """None for a student that starts from nothing."""
        wanted_layers = job.decoder_layers
        if job.student and job.student.lower() != "none":
            self._base = LoadedModel.load(resolve_model(job.student))
            self._languages = self._base.directions.choose("-".join(self._languages))[:2]
            wanted_layers = wanted_layers or getattr(self._base.spec, "decoder_layers", None)
        self._layers = choose_decoder_layers(self._base, wanted_layers) if self._base else []
        # A starting model that the user names is as narrow as they want it.
        minutes_to_narrow = 0 if job.student else job.minutes
        self._d_ff = choose_d_ff(self._base, job.d_ff, minutes_to_narrow) if self._base else 0
        self._valid: list[Pair] = []
        if job.valid:
            self._valid = read_held_out(find_text(job.valid, self._languages, None), self._languages)
        held_out = {source for source, _ in self._valid}
        self._sources = read_sources(job.texts, self._languages, held_out, option("text"))

        formats.RUN.check_writable(run)
        if formats.RUN.holds(run) and not self._folder.is_dir():
            raise InputError(f"{run} is another kind of run. Choose another {option('out')}.")
        settings = [
            job.teacher.identity(),
            self._languages,
            self._sources,
            self._valid,
            self._layers,
            job.minutes,
        ]
        key = fingerprint([*settings, *filter(None, (job.student, job.d_ff))])
        self._progress = Progress(self._folder, key, "teacher, text, student or time", started)

    def run(self, world: World, stop: StopRequest) -> dict[str, Figures]:
        """Returns the figures of the teacher and of the student."""
        if not formats.RUN.holds(self._run):
            self._run.mkdir(parents=True, exist_ok=True)
            formats.RUN.write(self._run, {})
        self._folder.mkdir(exist_ok=True)
        try:
            with locked(self._folder / PROGRESS_FILE, wait=False):
                with stop.interruptible():
                    if not self._has_begun:
                        self._begin_student(self._keep_good(self._translate()))
                self._train(world, stop)
                return self._compare()
        except BlockingIOError:
            raise InputError(f"Another job is distilling in {self._run}.") from None

    @property
    def _has_begun(self) -> bool:
        """Whether the last thing that training needs has been written."""
        if self._base:
            return formats.MODEL.holds(self._folder / "start")
        return (self._folder / f"train.{self._languages[1]}").exists()

    @property
    def _scored_lines(self) -> int:
        """How many lines a validation, or the comparison, has time for."""
        return round(min(_MOST_HELD_OUT, max(_FEWEST_SCORED, _LINES_SCORED_PER_MINUTE * self._job.minutes)))

    def _translate(self) -> list[Pair]:
        path = self._folder / "teacher.txt"
        if not path.exists():
            job = self._job
            self._progress.count_time()
            with job.teacher.translating(self._folder) as translate:
                translate_sources(
                    translate,
                    self._sources,
                    path,
                    lambda: 60 * job.minutes * _TRANSLATING_SHARE - self._progress.seconds,
                    self._progress.count_time,
                )
        pairs = list(zip(self._sources, read_lines(path), strict=False))
        logger.info(f"The teacher has translated {len(pairs):,} of the {len(self._sources):,} lines")
        return pairs

    def _keep_good(self, pairs: list[Pair]) -> list[Pair]:
        warned = [output.partition("\t")[2] for _, output in pairs]
        pairs = [(source, output.partition("\t")[0]) for source, output in pairs]
        judged = [
            (pair, kind or fault) for pair, kind, fault in zip(pairs, warned, faults(pairs), strict=True)
        ]
        with tsv_writer(self._folder / "dropped.tsv", ("reason", *self._languages)) as write_row:
            for pair, fault in judged:
                if fault:
                    write_row((fault, *pair))
        counts = Counter(fault for _, fault in judged if fault)
        reasons = ", ".join(f"{count:,} {fault}" for fault, count in counts.most_common())
        if counts.total() > len(pairs) / 2:
            raise InputError(
                f"Most of the teacher's outputs are bad: {reasons}. Check that the text is in "
                f"{self._languages[0]}. They are in {self._folder / 'dropped.tsv'}."
            )
        if counts:
            logger.info(f"Dropped {reasons}. They are in {self._folder / 'dropped.tsv'}")
        return [pair for pair, fault in judged if not fault]

    def _begin_student(self, pairs: list[Pair]) -> None:
        held_out = 0 if self._valid else min(_MOST_HELD_OUT, len(pairs) // 10)
        for split, rows in (("valid", self._valid or pairs[:held_out]), ("train", pairs[held_out:])):
            for side, language in enumerate(self._languages):
                text = "".join(f"{pair[side]}\n" for pair in rows)
                write_atomically(self._folder / f"{split}.{language}", text)
        if self._base is None:
            self._progress.count_time()
            return
        direction = self._base.directions.choose("-".join(self._languages))
        student = make_student(self._base, direction, self._layers, self._d_ff, pairs)
        self._progress.count_time()
        student.save(self._folder / "start")
        logger.info(
            f"The student has {len(self._layers)} decoder layers, a d_ff of {self._d_ff:,}, and "
            f"{len(student.target_subwords):,} of the {len(self._base.target_subwords):,} subwords"
        )

    def _train(self, world: World, stop: StopRequest) -> None:
        minutes = self._job.minutes
        left = max(minutes / 2, minutes * (1 - _COMPARING_SHARE) - self._progress.seconds / 60)
        overrides = [
            f"data.train={self._folder / 'train'}",
            f"data.valid={self._folder / 'valid'}",
            f"train.minutes={left:.3g}",
            f"train.valid_lines={self._scored_lines}",
        ]
        if self._base:
            overrides.append(f"train.init_from={self._folder / 'start'}")
        else:
            overrides += [f"data.source={self._languages[0]}", f"data.target={self._languages[1]}"]
            sizes = {"decoder_layers": self._job.decoder_layers, "d_ff": self._job.d_ff}
            overrides += [f"model.{key}={size}" for key, size in sizes.items() if size]
        if self._base and world.device.type == "cpu":  # the time is better spent on more text
            # With the embeddings fixed too, the encoder needs no backward pass at all.
            overrides.append("train.freeze=[encoder, embeddings]")
        written = WrittenRecipe(
            find_recipe("student" if self._base else "auto"), [*overrides, *self._job.overrides]
        )
        started = time.monotonic()
        recipe = resolution.chosen_recipe(written, resolution.first_recipe(written), self._run, world, stop)
        train(recipe, self._run, world, stop, started)

    def _compare(self) -> dict[str, Figures]:
        text = find_text(str(self._folder / "valid"), self._languages, None)
        pairs = read_held_out(text, self._languages)
        pairs = pairs[:: math.ceil(len(pairs) / self._scored_lines)]
        references = self._job.valid or f"the teacher's own outputs. For true scores, give {option('valid')}"
        logger.info(f"Comparing the models on {len(pairs):,} lines, against {references}")
        langs = "-".join(self._languages)
        return {
            "teacher": self._job.teacher.measure(pairs),
            "student": measure([self._run / "model"], self._job.runtime, langs, pairs),
        }
