"""Raw text in, raw text out. The command line, validation and the Python API all translate through here."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import torch

from nmtkit.checkpoint.folder import Bundle
from nmtkit.checkpoint.locate import find_model
from nmtkit.errors import InputError
from nmtkit.log import logger
from nmtkit.models.base import pack_sources
from nmtkit.nn.device import choose_device, choose_dtype
from nmtkit.search.beam import beam_search
from nmtkit.search.settings import SearchSettings
from nmtkit.tasks import Part
from nmtkit.text.lines import normalize

_BATCH_TOKENS = {"cpu": 2048, "cuda": 8192}


class Translator:
    """A trained model that is ready to translate. Make one with `Translator.load`."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, device: str | None = None, precision: str = "fp32"
    ) -> Self:
        """Open a model folder, a checkpoint or a run.

        `device` is `cpu`, `cuda` or `cuda:N`; by default CUDA, where there is one. `precision` is `fp32`,
        `bf16`, `fp16` or `auto`.
        """
        return cls(load_bundle(find_model(Path(path)), choose_device(device), precision, with_source=True))

    def translate(
        self,
        lines: Iterable[str],
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        batch_tokens: int | None = None,
    ) -> list[str]:
        """A translation for each line, in order. `beam` and `length_penalty` default to the model's own."""
        if isinstance(lines, str):
            raise TypeError("translate takes a list of sentences. For one, write translate([sentence])[0].")
        if batch_tokens is not None and batch_tokens < 1:
            raise InputError(f"batch_tokens: should be greater than 0, not {batch_tokens}.")
        search = self._bundle.search.override(str, beam=beam, length_penalty=length_penalty)
        return translate_lines(self._bundle, list(enumerate(lines, 1)), search, batch_tokens)


def load_bundle(
    folder: Path, device: torch.device, precision: str, *, with_source: bool | None = None
) -> Bundle:
    """`with_source` refuses a language model if true, and any other if false."""
    dtype = choose_dtype(precision, device)
    bundle = Bundle.load(folder)
    if with_source and not bundle.task.has_source:
        raise InputError(f"{folder} is a language model, so it cannot translate. Use `nmtkit generate`.")
    if with_source is False and bundle.task.has_source:
        raise InputError(
            f"{folder} is not a language model: it reads {bundle.source} and writes {bundle.target}. "
            "Use `nmtkit translate`."
        )
    bundle.model.to(device, dtype)
    return bundle


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """The numbers of sentences of similar length, in batches of at most `budget` tokens when padded."""
    order = sorted(range(len(lengths)), key=lambda number: -lengths[number])
    start = 0
    while start < len(order):
        size = max(1, budget // (lengths[order[start]] + 1))
        yield order[start : start + size]
        start += size


@torch.inference_mode()
def translate_lines(
    bundle: Bundle, lines: Sequence[tuple[int, str]], search: SearchSettings, batch_tokens: int | None = None
) -> list[str]:
    """Translate lines, each given with the number by which a warning should name it."""
    task, subwords, target, device = (
        bundle.task,
        bundle.source_subwords,
        bundle.target_subwords,
        bundle.device,
    )
    longest = min(bundle.longest_source, bundle.max_length)
    texts = [task.read_input(normalize(line)) for _, line in lines]
    parts: list[Part] = []
    spans = []  # each line's place in `parts`: none if it is blank, several if it is overlong
    for (number, _), text, ids in zip(lines, texts, subwords.encode(texts), strict=True):
        own = task.parts(text, ids, subwords, longest, bundle.max_length) if ids else []
        if len(own) > 1:
            logger.warning(
                f"line {number} has {len(ids):,} tokens, and the model was trained on at most {longest}. "
                f"It is translated in {len(own):,} parts."
            )
        spans.append(slice(len(parts), len(parts) + len(own)))
        parts += own

    outputs: list[list[int]] = [[] for _ in parts]
    # By default a wider beam gets fewer sentences, so that it takes about the same memory.
    budget = batch_tokens or _BATCH_TOKENS[device.type] * 4 // max(4, search.beam)
    for batch in batches_by_length([len(part.ids) for part in parts], budget):
        chosen = [parts[index] for index in batch]
        source = pack_sources([part.ids for part in chosen]).apply(lambda tensor: tensor.to(device))
        caps = [
            bundle.model.limit(max(len(part.ids) + search.max_extra_tokens, part.shortest_output))
            for part in chosen
        ]
        stepper = task.constrain(bundle.model.start(source), chosen, caps, target, device)
        for index, found in zip(
            batch, beam_search(stepper, caps, search, device, target.blank_ids), strict=True
        ):
            outputs[index] = found.tokens
    return [task.finish(parts[span], outputs[span], target) if parts[span] else "" for span in spans]
