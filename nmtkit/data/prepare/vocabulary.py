"""The vocabulary of a prepared folder: learned from its text, or taken from elsewhere."""

from collections.abc import Sequence
from pathlib import Path

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Texts
from nmtkit.data.prepare.spool import Spool
from nmtkit.errors import InputError, option
from nmtkit.store import formats
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize
from nmtkit.vocab import KINDS, Subwords, Vocabulary
from nmtkit.vocab.base import TooSmallError, lower
from nmtkit.vocab.marian import MarianSubwords
from nmtkit.vocab.reserved import Reserved
from nmtkit.vocab.words import Words


def _learn_subwords(lines: Sequence[str], options: PrepareOptions) -> Subwords:
    kind = KINDS[options.subwords]
    reserved = Reserved(options.reserved or (), 0, {})
    if reserved:
        lines = [normalize(reserved.remove_from(line)) for line in lines]
    lines = [lower(line) if options.lowercase else line for line in lines if line]
    size = options.vocab_size - len(reserved.pieces)
    try:
        model = Words.learn(lines, size, options.min_count) if kind is Words else kind.learn(lines, size)
    except TooSmallError as error:
        raise TooSmallError(options.vocab_size, error.minimum + len(reserved.pieces)) from None
    if options.lowercase:
        model = kind(model.files, lowercase=True)
    return model.with_reserved(reserved.tokens)


def _announce(options: PrepareOptions) -> None:
    logger.info(f"Learning a {options.subwords} vocabulary of at most {options.vocab_size:,}")


def learn_vocabulary(sample: Sequence[str], options: PrepareOptions) -> Vocabulary:
    """Learn one vocabulary for all the languages of a sample of normalized lines."""
    _announce(options)
    return Vocabulary({"": _learn_subwords(sample, options)})


def learn_from_spool(spool: Spool, texts: Texts, options: PrepareOptions) -> Vocabulary:
    sample = spool.sample(KINDS[options.subwords].sample_characters)
    if not (options.separate_vocabularies or texts.target_kind):
        return learn_vocabulary(sample, options)
    _announce(options)
    source, target = texts.languages
    models = {source: _learn_subwords(sample[::2], options)}
    if texts.target_kind:
        models[target] = texts.target_kind.learn(sample[1::2], options.vocab_size)
    else:
        models[target] = _learn_subwords(sample[1::2], options)
    return Vocabulary(models)


def require_reserved(vocabulary: Vocabulary, options: PrepareOptions) -> None:
    """Refuse reserved tokens that an existing vocabulary lacks: its model has no embedding for them."""
    for model in vocabulary.models.values():
        if new := [token for token in options.reserved or () if token not in model.reserved.tokens]:
            raise InputError(
                f"{option('reserved')}: the vocabulary of {options.vocab_from or 'this data'} does not "
                f"reserve {', '.join(new)}, and an existing vocabulary cannot gain tokens. "
                "Leave them out: in the text they then work as ordinary words."
            )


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
