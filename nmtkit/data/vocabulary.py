"""The vocabulary of a prepared folder: learned from its text, or taken from elsewhere."""

from pathlib import Path

from nmtkit import formats
from nmtkit.data.options import PrepareOptions
from nmtkit.data.spool import Spool
from nmtkit.errors import InputError
from nmtkit.log import logger
from nmtkit.text.subwords import KINDS, Subwords, Vocabulary
from nmtkit.text.subwords.base import lower
from nmtkit.text.subwords.words import Words


def learn_vocabulary(spool: Spool, languages: tuple[str, str], options: PrepareOptions) -> Vocabulary:
    kind = KINDS[options.subwords]
    logger.info(f"Learning a {kind.kind} vocabulary of at most {options.vocab_size:,}")
    sample = spool.sample(kind.sample_characters)
    if options.lowercase:
        sample = list(map(lower, sample))

    def learn(lines: list[str]) -> Subwords:
        size = options.vocab_size
        model = Words.learn(lines, size, options.min_count) if kind is Words else kind.learn(lines, size)
        return kind(model.files, lowercase=True) if options.lowercase else model

    if options.separate_vocabularies:
        return Vocabulary({language: learn(sample[side::2]) for side, language in enumerate(languages)})
    return Vocabulary({"": learn(sample)})


def existing_vocabulary(path: Path, languages: tuple[str, str]) -> Vocabulary:
    for kind, folder in ((formats.DATA, path), (formats.MODEL, path), (formats.MODEL, path / "model")):
        if kind.holds(folder):
            vocabulary = Vocabulary.load(folder, kind.read(folder)["subwords"])
            if not vocabulary.covers(languages):
                raise InputError(
                    f"--vocab-from: {path} has vocabularies for {' and '.join(vocabulary.models)}, "
                    f"and this text is in {' and '.join(languages)}."
                )
            return vocabulary
    raise InputError(f"--vocab-from: {path} is not a prepared folder, a model or a run with a model.")
