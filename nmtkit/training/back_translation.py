"""`train.back_translate`: a reverse model turns text of the target language into more training pairs.

The method is that of Sennrich et al. (2016), with sampled sources (Edunov et al., 2018) and a tag (Caswell et
al., 2019). Each stage leaves its result in the run, so that a stopped job resumes.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path

from nmtkit.data.dataset.mixture import Mixture
from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.data.pairs import ParallelText, Texts
from nmtkit.data.prepare.folder import prepare_texts
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.errors import InputError
from nmtkit.formats.lines import read_lines
from nmtkit.recipe.auto import REVERSE_SHARE, SAMPLING_SHARE
from nmtkit.recipe.loading import WrittenRecipe, find_recipe
from nmtkit.recipe.schema import Recipe
from nmtkit.recipe.source_text import read_sources
from nmtkit.store import formats
from nmtkit.store.runs import BACK_TRANSLATION_FOLDER, REVERSE_RUN, Result
from nmtkit.system.files import fingerprint
from nmtkit.system.log import logger
from nmtkit.training.distributed.signals import StopRequest
from nmtkit.training.distributed.world import World
from nmtkit.training.run import resolution
from nmtkit.training.run.opening import save_recipe
from nmtkit.training.run.progress import Progress
from nmtkit.training.state import State
from nmtkit.training.teacher import translate_sources
from nmtkit.translation.seq2seq.translator import translate_texts

_TOP_K = 10
_TEMPERATURE = 0.5  # a small corpus gives a weak reverse model, whose samples need no more noise
_INHERITED_KEYS = ("seed", "precision", "micro_batch_tokens", "compile", "bleu_tokenize", "valid_lines")


class BackTranslation:
    """Every worker trains the reverse model. The leader does the rest."""

    def __init__(self, recipe: Recipe, data: Mixture, run: Path, world: World, stop: StopRequest) -> None:
        self._recipe = recipe
        self._data = data
        self._run = run
        self._world = world
        self._stop = stop
        self._folder = run / BACK_TRANSLATION_FOLDER
        self._reverse_run = run / REVERSE_RUN
        self._prepared = self._folder / "data"
        self._source, self._target = data.directions[0]

    def add_pairs(self, state: State, started: float, train: Callable[..., None]) -> float:
        """Run the stages that are left, and add their pairs to the data. `train` trains a run.

        Returns when the command would have begun, if it had never been stopped.
        """
        world = self._world
        if not world.on_leader(lambda: self._open(state, started)):
            if not world.on_leader(self._has_reverse_model):
                logger.info(f"Back-translation begins with a model from {self._target} to {self._source}.")
                try:
                    train(self._reverse_recipe(), self._reverse_run, started=time.monotonic())
                finally:
                    if world.is_leader:
                        self._progress.count_time()
            world.on_leader(self._make_pairs)
        self._data.synthetic = PreparedData(self._prepared)
        return time.monotonic() - world.on_leader(lambda: self._progress.seconds)

    def _open(self, state: State, started: float) -> bool:
        """Read the text, and check that the run began with it. Returns whether its pairs are ready."""
        path = Path(str(self._recipe.train.back_translate))
        is_ready = formats.DATA.holds(self._prepared)
        key = None
        if is_ready and not path.exists():
            logger.warning(
                f"train.back_translate: {path} is gone. The run keeps the pairs in {self._prepared}."
            )
        else:
            self._lines = self._read_text(path)
            architecture = self._recipe.model.dump() | {"dropout": None}
            key = fingerprint([self._lines, self._data.hash, self._source, architecture])
        self._progress = Progress(self._folder, key, "text or model", started)
        if is_ready:
            PreparedData(self._prepared).verify()
        elif state.step:
            raise InputError(
                f"{self._run} cannot resume without its back-translated pairs, {self._prepared}."
            )
        else:
            self._folder.mkdir(exist_ok=True)
            save_recipe(self._run, self._recipe)  # so that what `auto` chose holds after a stop
            self._progress.count_time()
        return is_ready

    def _read_text(self, path: Path) -> list[str]:
        """The lines, without those of the validation and test sets."""
        part = self._data.first
        splits = [split for split in ("valid", "test") if split in part.manifest["lengths"]]
        held_out = {target for split in splits for _, target in part.held_out(split)}
        return read_sources([path], (self._target, self._source), held_out, "train.back_translate")

    def _has_reverse_model(self) -> bool:
        return formats.RUN.holds(self._reverse_run) and Result.read(self._reverse_run) is not None

    def _reverse_recipe(self) -> Recipe:
        """The run's own architecture, trained by the rules of `auto`, since it has far less text."""
        settings = self._recipe.train
        written = WrittenRecipe(find_recipe("auto"))
        written.sections["data"] |= {
            "path": str(self._data.first.folder),
            "source": self._target,
            "target": self._source,
            "weights": self._recipe.data.weights,
        }
        written.sections["model"] |= self._recipe.model.dump()
        written.sections["model"].pop("dropout", None)
        train = written.sections["train"]
        train |= {key: getattr(settings, key) for key in _INHERITED_KEYS}
        train["tune_length_penalty"] = False
        if settings.minutes:
            train["minutes"] = settings.minutes * REVERSE_SHARE
        else:
            train["batch_tokens"] = settings.batch_tokens
            train["max_steps"] = max(1, settings.max_steps // 2)
            train["epochs"] = settings.epochs and 2 * settings.epochs
        first = resolution.first_recipe(written)
        return resolution.chosen_recipe(written, first, self._reverse_run, self._world, self._stop)

    def _make_pairs(self) -> None:
        sources = self._folder / f"sampled.{self._source}"
        with self._stop.interruptible():
            if not sources.exists():
                self._sample(sources)
            pairs = list(zip(read_lines(sources), self._lines, strict=False))
            logger.info(f"The reverse model has translated {len(pairs):,} of the {len(self._lines):,} lines")
            part = self._data.first
            text = ParallelText("back-translated", functools.partial(iter, pairs))
            limits = part.options.model_dump(include={"max_length", "max_ratio"})
            texts = Texts((self._source, self._target), [text], None, None)
            prepare_texts(texts, type(part.options)(**limits), self._prepared, vocabulary=part.vocabulary)
        self._progress.count_time()

    def _sample(self, out: Path) -> None:
        """A sample depends on its line's number and not on its block, so a stop changes nothing."""
        settings = self._recipe.train
        runtime = Runtime(str(self._world.device), precision="fp32")
        reverse = Decoder.load([self._reverse_run / "model"], runtime)
        options = reverse.options(seed=settings.seed, sample=True, top_k=_TOP_K, temperature=_TEMPERATURE)
        deadline = time.monotonic() + 60 * SAMPLING_SHARE * (settings.minutes or float("inf"))
        translate_sources(
            lambda lines: translate_texts(reverse, lines, options),
            self._lines,
            out,
            lambda: deadline - time.monotonic(),
            self._progress.count_time,
        )
