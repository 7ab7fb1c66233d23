"""The Python API."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from nmtkit.errors import InputError
from nmtkit.inference.choices import Choices
from nmtkit.inference.ensemble import Ensemble
from nmtkit.inference.likelihood import likelihoods
from nmtkit.inference.pipeline import Translation, translate_lines
from nmtkit.nn.device import choose_device
from nmtkit.store.locate import find_model
from nmtkit.system.unicode import normalize_given

ModelPath = str | os.PathLike[str]


def _listed(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str):
        raise TypeError("This takes a list of sentences. For one, write translate([sentence])[0].")
    return list(lines)


class Translator:
    """A trained model, or an ensemble. Make one with `Translator.load`. Threads may share it."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble

    @classmethod
    def load(
        cls, path: ModelPath | Sequence[ModelPath], *, device: str | None = None, precision: str = "fp32"
    ) -> Self:
        """Open a model folder, a checkpoint or a run. A list of them makes an ensemble.

        `device` is `cpu`, `cuda` or `cuda:N`; by default CUDA, where there is one. `precision` is `fp32`,
        `int8`, `bf16`, `fp16` or `auto`.
        """
        paths = [path] if isinstance(path, str | os.PathLike) else list(path)
        if not paths:
            raise InputError("An ensemble needs at least one model.")
        return cls(Ensemble.load([find_model(Path(one)) for one in paths], choose_device(device), precision))

    def translate(
        self,
        lines: Iterable[str],
        *,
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
        searching = {"beam": beam, "beam_margin": beam_margin, "length_penalty": length_penalty}
        sampling = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
        return [
            best.text
            for (best,) in self._translate(
                lines, batch_tokens=batch_tokens, sample=sample, mbr=mbr, **searching, **sampling
            )
        ]

    def hypotheses(
        self,
        lines: Iterable[str],
        *,
        n_best: int = 1,
        alignments: bool = False,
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
        searching = {"beam": beam, "beam_margin": beam_margin, "length_penalty": length_penalty}
        sampling = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
        return self._translate(
            lines,
            n_best=n_best,
            alignments=alignments,
            batch_tokens=batch_tokens,
            sample=sample,
            mbr=mbr,
            **searching,
            **sampling,
        )

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The natural logarithm of each target's probability, given its source."""
        left, right = _listed(sources), _listed(targets)
        if len(left) != len(right):
            raise InputError(f"There are {len(left):,} sources and {len(right):,} targets.")
        pairs = zip(map(normalize_given, left), map(normalize_given, right), strict=True)
        return [0.0 - one.nll for one in likelihoods(self._ensemble.bundles, pairs)]

    def _translate(self, lines: Iterable[str], **options: object) -> list[list[Translation]]:
        choices = Choices.of(self._ensemble.first.search, options)
        return translate_lines(self._ensemble, list(enumerate(_listed(lines), 1)), choices)
