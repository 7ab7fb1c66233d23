"""The data of a run: it is found or prepared, and then checked."""

from pathlib import Path

from nmtkit.data.corpora.catalog import find_corpus
from nmtkit.data.corpora.named import default_folder
from nmtkit.data.dataset.mixture import Mixture, pair_folder
from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.data.prepare.folder import prepare_corpus, prepare_texts
from nmtkit.errors import InputError
from nmtkit.recipe.multilingual import prepare_pairs
from nmtkit.recipe.schema import DataSettings
from nmtkit.recipe.texts import language_pairs, mirror_folder, related_corpus
from nmtkit.store import formats
from nmtkit.tasks import TASKS
from nmtkit.training.run.changed_text import require_same_text


def open_data(settings: DataSettings, run: Path, *, resuming: bool) -> Mixture:
    data = Mixture(_data_folder(settings, run, resuming=resuming), settings.wanted_directions)
    data.verify()
    for part in data.parts:
        _check_weights(settings, part)
    return data


def _data_folder(settings: DataSettings, run: Path, *, resuming: bool) -> Path:
    if settings.path:
        return Path(settings.path)
    pairs = language_pairs(settings)
    if settings.corpus and len(pairs) == 1:
        corpus = related_corpus(find_corpus(settings.corpus), pairs[0])
        options = settings.options
        if not settings.directions and not {settings.source, settings.target} <= {None, *corpus.languages}:
            raise InputError(
                f"{corpus.name} holds {' and '.join(corpus.languages)}. Check data.source and data.target."
            )
        folder = default_folder(corpus, options)
        prepare_corpus(corpus, options, folder, mirror_folder(), verify=True, replace=False)
        prepared = PreparedData(folder)
        if prepared.manifest["corpus"] != corpus.name or prepared.options != options:
            raise InputError(
                f"{folder} was prepared from other text or with other options than the recipe's. "
                f"To train on it as it is, add: data.corpus=null data.path={folder}"
            )
        return folder
    folders = [pair_folder(run / "data", pair) for pair in pairs] if len(pairs) > 1 else [run / "data"]
    if resuming and all(map(formats.DATA.holds, folders)):
        for folder in folders:
            require_same_text(settings, folder)
    elif len(pairs) > 1:
        prepare_pairs(settings, run / "data")
    else:
        task = TASKS[settings.task]
        sides = task.sides or pairs[0]
        texts = task.find_texts(sides, settings.train or [], settings.valid, settings.test, settings.options)
        prepare_texts(texts, settings.options, run / "data")
    return run / "data"


def _check_weights(settings: DataSettings, data: PreparedData) -> None:
    if settings.weights is None:
        return
    names = [corpus["name"] for corpus in data.manifest["corpora"]]
    if len(settings.weights) != len(names):
        raise InputError(
            f"data.weights needs a number for each training corpus, in order: {', '.join(names)}."
        )
    if not any(weight * size for weight, size in zip(settings.weights, data.corpus_sizes(), strict=True)):
        raise InputError(
            "data.weights leaves no pair to train on: cleaning emptied every corpus with a weight above 0."
        )
