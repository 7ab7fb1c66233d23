"""A model or an ensemble on disk. It is found and loaded only when it is needed."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from nmtkit.convert.resolve import ModelName, resolve_model
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.errors import InputError, option
from nmtkit.languages import split_targets
from nmtkit.search.options import DecodeOptions
from nmtkit.store import formats
from nmtkit.store.directions import SOURCE_TOKEN, TARGET_TOKEN, Directions
from nmtkit.system.files import checksum
from nmtkit.translation.options import FLAGS, TranslateOptions
from nmtkit.translation.seq2seq.translator import Seq2SeqTranslator

_SEARCH_OPTIONS = [name for name in FLAGS if name in DecodeOptions.model_fields]


def search_overrides(options: TranslateOptions) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _SEARCH_OPTIONS}


class StoredModel:
    """It makes a segment translator for any options. Those that run alike share one copy of the weights."""

    def __init__(self, names: Sequence[ModelName], langs: str | None, *, owns_process: bool = False) -> None:
        """With no `names`, it is the default model for `langs`."""
        self._names = names
        self._langs = next(iter(split_targets(langs or "")), None)
        self._owns_process = owns_process
        self._others: dict[str | None, Self] = {}
        self._decoders: dict[Runtime, Decoder] = {}
        self._searches: dict[tuple[object, ...], DecodeOptions] = {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """It is pickled as its folders."""
        return type(self), ([folder.absolute() for folder in self.folders], None)

    @functools.cached_property
    def folders(self) -> list[Path]:
        found = list(map(resolve_model, self._names)) or [
            resolve_model(None, self._langs, ["translate", "parse"])
        ]
        # A program may change its working folder between calls.
        return found if self._owns_process else [folder.absolute() for folder in found]

    @functools.cached_property
    def directions(self) -> Directions:
        return Directions.parse(formats.MODEL.read(self.folders[0]))

    @property
    def files(self) -> list[Path]:
        return [path for folder in self.folders for path in folder.iterdir()]

    def for_langs(self, langs: str | None) -> Self:
        """The model for another direction, if none was named."""
        if self._names or langs == self._langs or self._offers(langs):
            return self
        if langs not in self._others:
            self._others[langs] = type(self)((), langs, owns_process=self._owns_process)
        return self._others[langs]

    def _offers(self, langs: str | None) -> bool:
        try:
            self.directions.choose(langs)
        except InputError:
            return False
        return True

    def language_pairs(self) -> list[tuple[str, str]]:
        pairs: list[tuple[str, str]] = []
        for entry in self.directions.entries:
            sources = list(self.directions.language_tokens) if entry.has(SOURCE_TOKEN) else [entry.source]
            targets = list(self.directions.language_tokens) if entry.has(TARGET_TOKEN) else [entry.target]
            pairs += itertools.product(sources, targets)
        return pairs

    def identity(self) -> object:
        return [checksum(folder / formats.MODEL.document) for folder in self.folders]

    def runtime(self, options: TranslateOptions) -> Runtime:
        for name in ("model_name", "prompt", "formality", "context"):
            if getattr(options, name) is not None:
                raise InputError(f"{option(name)} is for a language model, at an address or in a .gguf file.")
        return Runtime(
            options.device, options.precision, options.threads, 0, self._owns_process, options.fast
        )

    def decoder(self, options: TranslateOptions, worker: int = 0) -> Decoder:
        runtime = dataclasses.replace(self.runtime(options), worker=worker)
        if runtime not in self._decoders:
            self._decoders[runtime] = Decoder.load_to_translate(self.folders, runtime, None)
        return self._decoders[runtime].in_direction(options.langs)

    def exact_decoder(self, options: TranslateOptions) -> Decoder:
        """For text that is given. Its scores are in fp32, unless the options ask for less."""
        return self.decoder(options.override(precision=options.precision or "fp32"))

    def configured(self, options: TranslateOptions) -> Seq2SeqTranslator:
        self.directions.choose(options.langs)  # a wrong direction is refused before the weights are loaded
        decoder = self.decoder(options)
        overrides = search_overrides(options)
        key = (self.runtime(options), *overrides.values())
        search = self._searches.get(key) or decoder.options(**overrides)
        if not search.sample_count:  # each call that samples has its own seed
            self._searches[key] = search
        # With a copy, torch keeps this call's batches to itself, so other threads cannot change its scores.
        return Seq2SeqTranslator(decoder, search.model_copy())
