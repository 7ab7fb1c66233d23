"""The vocabulary of a prepared folder: learned from its text, or taken from elsewhere."""

from pathlib import Path

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Texts
from nmtkit.data.spool import Spool
from nmtkit.errors import InputError, option
from nmtkit.store import formats
from nmtkit.system.log import logger
from nmtkit.vocab import KINDS, Subwords, Vocabulary
from nmtkit.vocab.base import lower
from nmtkit.vocab.marian import MarianSubwords
from nmtkit.vocab.words import Words


def learn_vocabulary(spool: Spool, texts: Texts, options: PrepareOptions) -> Vocabulary:
    kind = KINDS[options.subwords]
    logger.info(f"Learning a {kind.kind} vocabulary of at most {options.vocab_size:,}")
    sample = spool.sample(kind.sample_characters)

    def learn(lines: list[str]) -> Subwords:
        size = options.vocab_size
        lines = [lower(line) if options.lowercase else line for line in lines if line]
        model = Words.learn(lines, size, options.min_count) if kind is Words else kind.learn(lines, size)
        return kind(model.files, lowercase=True) if options.lowercase else model

    if options.separate_vocabularies or texts.target_kind:
        source, target = texts.languages
        learned = texts.target_kind.learn(sample[1::2], options.vocab_size) if texts.target_kind else None
        return Vocabulary({source: learn(sample[::2]), target: learned or learn(sample[1::2])})
    return Vocabulary({"": learn(sample)})


def _renamed(vocabulary: Vocabulary, languages: tuple[str, str]) -> Vocabulary:
    """Rename an imported model's languages, such as `eng` or `ROMANCE`, to those of the text."""
    models = vocabulary.models
    theirs = list(models)
    if vocabulary.covers(languages) or not all(
        isinstance(model, MarianSubwords) for model in models.values()
    ):
        return vocabulary
    source, target = languages[::-1] if theirs[0] == languages[1] or theirs[1] == languages[0] else languages
    logger.info(f"Reading {source} as the model's {theirs[0]}, and {target} as its {theirs[1]}")
    return Vocabulary(dict(zip((source, target), models.values(), strict=True)), vocabulary.shared_ids)


def existing_vocabulary(path: Path, texts: Texts) -> Vocabulary:
    """Load the vocabulary of a prepared folder, a model or a run, and check that it suits the texts."""
    languages = texts.languages
    for kind, folder in ((formats.DATA, path), (formats.MODEL, path), (formats.MODEL, path / "model")):
        if (folder / kind.document).is_file():
            document = kind.read(folder)
            vocabulary = Vocabulary.load(folder, document["subwords"])
            vocabulary = _renamed(vocabulary, languages)
            if texts.target_kind and vocabulary.is_joint:
                raise InputError(f"{option('vocab_from')}: {path} has no vocabulary of {languages[1]}.")
            if not vocabulary.covers(languages):
                raise InputError(
                    f"{option('vocab_from')}: {path} has vocabularies for {' and '.join(vocabulary.models)}, "
                    f"and this text is in {' and '.join(filter(None, languages))}."
                )
            return vocabulary
    raise InputError(
        f"{option('vocab_from')}: {path} is not a prepared folder, a model or a run with a model."
    )
