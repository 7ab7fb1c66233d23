"""The vocabulary of a prepared folder: learned from its text, or taken from elsewhere."""

from pathlib import Path

from nmtkit import formats
from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Texts
from nmtkit.data.spool import Spool
from nmtkit.errors import InputError
from nmtkit.log import logger
from nmtkit.text.subwords import KINDS, Subwords, Vocabulary
from nmtkit.text.subwords.base import lower
from nmtkit.text.subwords.words import Words


def learn_vocabulary(spool: Spool, texts: Texts, options: PrepareOptions) -> Vocabulary:
    kind = KINDS[options.subwords]
    logger.info(f"Learning a {kind.kind} vocabulary of at most {options.vocab_size:,}")
    sample = spool.sample(kind.sample_characters)

    def learn(lines: list[str]) -> Subwords:
        size, lines = (
            options.vocab_size,
            [lower(line) if options.lowercase else line for line in lines if line],
        )
        model = Words.learn(lines, size, options.min_count) if kind is Words else kind.learn(lines, size)
        return kind(model.files, lowercase=True) if options.lowercase else model

    if options.separate_vocabularies or texts.target_kind:
        source, target = texts.languages
        learned = texts.target_kind.learn(sample[1::2], options.vocab_size) if texts.target_kind else None
        return Vocabulary({source: learn(sample[::2]), target: learned or learn(sample[1::2])})
    return Vocabulary({"": learn(sample)})


def existing_vocabulary(path: Path, texts: Texts) -> Vocabulary:
    languages = texts.languages
    for kind, folder in ((formats.DATA, path), (formats.MODEL, path), (formats.MODEL, path / "model")):
        if kind.holds(folder):
            vocabulary = Vocabulary.load(folder, kind.read(folder)["subwords"])
            if texts.target_kind and vocabulary.is_joint:
                raise InputError(f"--vocab-from: {path} has no vocabulary of {languages[1]}.")
            if not vocabulary.covers(languages):
                raise InputError(
                    f"--vocab-from: {path} has vocabularies for {' and '.join(vocabulary.models)}, "
                    f"and this text is in {' and '.join(filter(None, languages))}."
                )
            return vocabulary
    raise InputError(f"--vocab-from: {path} is not a prepared folder, a model or a run with a model.")
