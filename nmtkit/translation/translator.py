"""The Python API."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from nmtkit.convert.resolve import resolve_model
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.errors import InputError
from nmtkit.search.options import DecodeOptions
from nmtkit.system.unicode import normalize_given
from nmtkit.text.glossary import GlossarySource
from nmtkit.text.html import Markup
from nmtkit.translation.options import Split, TextOptions
from nmtkit.translation.pipeline import translate_lines
from nmtkit.translation.result import Translation
from nmtkit.translation.seq2seq.likelihood import likelihoods

ModelPath = str | os.PathLike[str]


def _as_list(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str):
        raise TypeError("This takes a list of sentences. For one, write translate([sentence])[0].")
    listed = list(lines)
    for number, line in enumerate(listed, 1):
        if not isinstance(line, str):
            raise TypeError(f"Each sentence has to be a str, but number {number} is {line!r:.40}.")
    return listed


class Translator:
    """A model or an ensemble, made with `Translator.load`. Threads may share it, and it can be pickled."""

    def __init__(self, folders: Sequence[Path], runtime: Runtime, langs: str | None) -> None:
        self._decoder = Decoder.load_to_translate(folders, runtime, langs)
        self._langs = langs
        self._folders = [folder.absolute() for folder in folders]
        self._runtime = runtime
        self._other_ensemble: Decoder | None = None

    def _ensemble_for(self, fast: bool) -> Decoder:
        """`fast` decides how the weights are packed, so a call that differs in it loads them again, once."""
        if fast == self._runtime.fast:
            return self._decoder
        if self._other_ensemble is None:
            runtime = dataclasses.replace(self._runtime, fast=fast)
            self._other_ensemble = Decoder.load_to_translate(self._folders, runtime, self._langs)
        return self._other_ensemble

    def __reduce__(self) -> tuple[type[Self], tuple[list[Path], Runtime, str | None]]:
        """It is pickled as its folders, and unpickling loads them again."""
        return type(self), (self._folders, self._runtime, self._langs)

    @classmethod
    def load(
        cls,
        path: ModelPath | Sequence[ModelPath] | None = None,
        *,
        device: str | None = None,
        precision: str = "fp32",
        langs: str | None = None,
        fast: bool = False,
    ) -> Self:
        """Open a model folder, a checkpoint, a run, or a model on the hub by its name. A list is an ensemble.

        `device` is `cpu`, `cuda` or `cuda:N`; by default CUDA, where there is one. `precision` is `fp32`,
        `int8`, `bf16`, `fp16` or `auto`. `langs`, such as `en-de`, and `fast` hold for calls that give none.
        With no `path`, the model is chosen as `nmtkit translate` chooses it.
        """
        if path is None:
            folders = [resolve_model(None, langs, ["translate", "parse"])]
        else:
            paths = [path] if isinstance(path, str | os.PathLike) else path
            folders = [resolve_model(one) for one in paths]
        if not folders:
            raise InputError("An ensemble needs at least one model.")
        return cls(folders, Runtime(device, precision, fast=fast), langs)

    def translate(
        self,
        lines: Iterable[str],
        *,
        langs: str | None = None,
        split: Split = "sentences",
        protect: bool = True,
        markup: Markup | None = None,
        glossary: GlossarySource | None = None,
        fast: bool | None = None,
        beam: int | None = None,
        beam_margin: float | None = None,
        length_penalty: float | None = None,
        batch_tokens: int | None = None,
        sample: bool = False,
        mbr: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> list[str]:
        """A translation for each line, in order. The arguments are the options of `nmtkit translate`."""
        found = self.hypotheses(
            lines,
            langs=langs,
            split=split,
            protect=protect,
            markup=markup,
            glossary=glossary,
            fast=fast,
            beam=beam,
            beam_margin=beam_margin,
            length_penalty=length_penalty,
            batch_tokens=batch_tokens,
            sample=sample,
            mbr=mbr,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
        )
        return [best.text for (best,) in found]

    def hypotheses(
        self,
        lines: Iterable[str],
        *,
        langs: str | None = None,
        n_best: int = 1,
        alignments: bool = False,
        split: Split = "sentences",
        protect: bool = True,
        markup: Markup | None = None,
        glossary: GlossarySource | None = None,
        fast: bool | None = None,
        beam: int | None = None,
        beam_margin: float | None = None,
        length_penalty: float | None = None,
        batch_tokens: int | None = None,
        sample: bool = False,
        mbr: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> list[list[Translation]]:
        """For each line its `n_best` translations, with their scores. Samples come as they were drawn."""
        fast = self._runtime.fast if fast is None else fast
        options = DecodeOptions.of(
            self._decoder.first.search,
            fast=fast,
            n_best=n_best,
            alignments=alignments,
            beam=beam,
            beam_margin=beam_margin,
            length_penalty=length_penalty,
            batch_tokens=batch_tokens,
            sample=sample,
            mbr=mbr,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
        )
        numbered = list(enumerate(_as_list(lines), 1))
        decoder = self._ensemble_for(fast).in_direction(langs)
        text_options = TextOptions.of(
            decoder.direction, split=split, protect=protect, markup=markup, glossary=glossary
        )
        return translate_lines(decoder, numbered, options, text_options)

    def score(
        self, sources: Iterable[str], targets: Iterable[str], *, langs: str | None = None
    ) -> list[float]:
        """The natural logarithm of each target's probability, given its source."""
        sources, targets = _as_list(sources), _as_list(targets)
        if len(sources) != len(targets):
            raise InputError(f"There are {len(sources):,} sources and {len(targets):,} targets.")
        pairs = zip(map(normalize_given, sources), map(normalize_given, targets), strict=True)
        return [0.0 - one.nll for one in likelihoods(self._decoder.in_direction(langs), pairs)]
