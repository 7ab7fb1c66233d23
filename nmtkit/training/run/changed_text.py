"""Noticing, when a run resumes, that the user's files no longer hold the text that it began with."""

import itertools
from pathlib import Path

from nmtkit.data.prepare.text_hashes import TextHashes
from nmtkit.errors import InputError, MissingLanguageError, option
from nmtkit.recipe.schema import DataSettings
from nmtkit.store import formats
from nmtkit.system.log import logger
from nmtkit.tasks import TASKS


def _hash_of(path: str, split: str, languages: tuple[str, str], settings: DataSettings) -> str:
    hashes = TextHashes()
    text = hashes.watch(split, TASKS[settings.task].find_text(path, languages, settings.options))
    for _ in itertools.islice(text.read(), settings.rows if split == "train" else None):
        pass
    return hashes.by_split()[split][0]


def require_same_text(settings: DataSettings, folder: Path) -> None:
    """Refuse files whose sentences are not those that were prepared into `folder`. Files may be gone."""
    manifest = formats.DATA.read(folder)
    recorded = manifest.get("text_hashes", {})
    first, second = manifest["languages"]
    paths = [("train", path) for path in settings.train or []]
    paths += [("valid", settings.valid or ""), ("test", settings.test or "")]
    for split, path in paths:
        if split not in recorded or path == "-" or Path(path).is_fifo():
            continue
        try:
            found = _hash_of(path, split, (first, second), settings)
        except MissingLanguageError:  # it is for another pair of languages
            continue
        except (InputError, OSError):
            logger.warning(f"data.{split}: {path} can no longer be read. The run keeps the text in {folder}.")
            continue
        if found not in recorded[split]:
            raise InputError(
                f"data.{split}: the text of {path} has changed since this run began. To train on the new "
                f"text, choose another {option('out')}. To resume with the old, put it back or move the new "
                "files away."
            )
