"""From what a user calls a model to something that translates: one of our own, or a language model."""

import os
from collections.abc import Sequence

from nmtkit.convert.resolve import ModelName, is_language_model
from nmtkit.errors import InputError, option
from nmtkit.translation.options import TranslateOptions
from nmtkit.translation.protocol import SegmentTranslator
from nmtkit.translation.seq2seq.stored import StoredModel

Model = StoredModel | SegmentTranslator


def open_model(names: Sequence[ModelName], options: TranslateOptions, *, owns_process: bool = False) -> Model:
    """Nothing is loaded yet. With no `names`, it is the default model."""
    locations = [os.fspath(name) for name in names] or [os.environ.get("NMTKIT_MODEL", "")]
    if not any(map(is_language_model, locations)):
        return StoredModel(names, options.langs, owns_process=owns_process)
    from nmtkit.translation.llm.client import is_loopback
    from nmtkit.translation.llm.engine import Engine
    from nmtkit.translation.llm.translator import LlmTranslator

    if len(locations) > 1:
        raise InputError("A language model cannot be part of an ensemble.")
    engine = Engine(locations[0], options)
    if not (names or engine.file or is_loopback(locations[0])):
        raise InputError(
            f"NMTKIT_MODEL is on another machine. Only {option('model')} may send your text there."
        )
    return LlmTranslator(engine, options.for_first_target())
