"""Finding the raw text that a recipe names, for each of its language pairs."""

import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from nmtkit.data.corpora.catalog import CORPORA, Corpus
from nmtkit.data.corpora.named import corpus_texts
from nmtkit.data.dataset.mixture import LanguagePair
from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, ParallelText, Texts
from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.recipe.schema import DataSettings
from nmtkit.tasks import TASKS

_PAIRS_COMPARED = 100


def mirror_folder() -> Path | None:
    mirror = os.environ.get("NMTKIT_MIRROR")
    return Path(mirror) if mirror else None


def language_pairs(settings: DataSettings) -> list[LanguagePair]:
    """The pairs of languages to prepare. A direction and its reverse are one pair."""
    if settings.corpus and not settings.directions:
        return [CORPORA[settings.corpus].languages]
    pairs: dict[frozenset[str], LanguagePair] = {}
    for source, target in settings.wanted_directions:
        pairs.setdefault(frozenset((str(source), str(target))), (str(source), str(target)))
    return list(pairs.values())


def find_texts(settings: DataSettings, languages: LanguagePair, scratch: Path) -> Texts:
    """One pair's text, which can be read more than once. A named corpus is unpacked into `scratch`."""
    if settings.corpus:
        corpus = related_corpus(CORPORA[settings.corpus], languages)
        return corpus_texts(corpus, mirror_folder(), scratch, verify=True)
    train = texts_in(settings.train or [], languages, settings, "data.train")
    valid = texts_in([settings.valid], languages, settings, "data.valid")[0] if settings.valid else None
    test = texts_in([settings.test], languages, settings, "data.test")[0] if settings.test else None
    return Texts(languages, train, valid, test)


def texts_in(
    paths: Sequence[str], languages: LanguagePair, options: PrepareOptions, key: str
) -> list[ParallelText]:
    """The texts at those of the paths that hold both languages. There has to be one."""
    texts = []
    errors = []
    for path in paths:
        if path == "-" or Path(path).is_fifo():
            raise InputError(f"{key}: {path} is a pipe, and it has to be read twice. Save it as a file.")
        try:
            text = TASKS[options.task].find_text(path, languages, options)
            next(text.read(), None)
            texts.append(text)
        except MissingLanguageError as error:
            errors.append(error)
    if not texts:
        raise MissingLanguageError(f"{key} has no text for {'-'.join(languages)}. {errors[0]}")
    return texts


def require_named_languages(texts: Iterable[tuple[LanguagePair, ParallelText]]) -> None:
    """Refuse a file that gives the same text for two pairs of languages, as a table with no header does."""
    seen: dict[tuple[str, frozenset[Pair]], LanguagePair] = {}
    for languages, text in texts:
        start = frozenset((min(pair), max(pair)) for pair in itertools.islice(text.read(), _PAIRS_COMPARED))
        other = seen.setdefault((text.name, start), languages)
        if set(other) != set(languages):
            raise InputError(
                f"{text.name} does not name its languages, so it could be {'-'.join(other)} or "
                f"{'-'.join(languages)}. Give it a header, or save it as one file for each language."
            )


def related_corpus(named: Corpus, languages: LanguagePair) -> Corpus:
    """The named corpus or, for other languages, its sibling, such as multi30k-en-fr for multi30k-de-en."""
    if set(named.languages) == set(languages):
        return named
    for order in (languages, languages[::-1]):
        if sibling := CORPORA.get(named.name.replace("-".join(named.languages), "-".join(order))):
            return sibling
    raise InputError(f"data.directions: there is no corpus like {named.name} for {'-'.join(languages)}.")
