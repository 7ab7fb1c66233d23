"""The cache of converted models. A published model is converted once, and again if its copy is of no use."""

from pathlib import Path

from nmtkit.convert.hub import HubName, HubUnreachable, NotOnHub
from nmtkit.store import formats
from nmtkit.store.model import LoadedModel, is_verified
from nmtkit.system.files import DamagedError, cache_folder, fingerprint, locked, remove_folder
from nmtkit.system.log import logger

# A conversion in an older format lacks some of its checkpoint's settings, so it is made again.
_OLDEST_COMPLETE_FORMAT = 3


def _root() -> Path:
    return cache_folder() / "models-1"  # runs and prepared data record paths inside it


def hub_cache(name: HubName) -> Path:
    return _root() / f"{name.repository}@{name.revision or 'main'}".replace("/", "--")


def converted_from_hub(name: HubName) -> Path:
    return _converted(str(name), hub_cache(name))


def converted_from_folder(source: Path) -> Path:
    """The copy's name changes when any of the folder's files does."""
    files = {path.name: path.stat() for path in source.iterdir() if path.is_file()}
    state = {name: (status.st_size, status.st_mtime_ns) for name, status in files.items()}
    copies = _root() / f"folder-{fingerprint(str(source.resolve()))[:12]}"
    folder = _converted(str(source), copies / fingerprint(state)[:12])
    for stale in set(copies.glob("[!.]*")) - {folder}:
        remove_folder(stale)
    return folder


def _is_intact(folder: Path) -> bool:
    try:
        return is_verified(folder) or bool(LoadedModel.load(folder))
    except DamagedError:
        return False


def _is_usable(folder: Path) -> bool:
    return _is_intact(folder) and formats.MODEL.stored_version(folder) >= _OLDEST_COMPLETE_FORMAT


def _earlier_commit(folder: Path) -> str | None:
    """The commit that a name stood for when it was first converted. The name keeps to it."""
    try:
        origin = formats.MODEL.read(folder)["origin"]
    except DamagedError:
        return None
    return origin["commit"] if origin else None


def _converted(name: str, folder: Path) -> Path:
    if _is_usable(folder):
        return folder
    from nmtkit.convert.huggingface import import_checkpoint
    from nmtkit.convert.precision import with_fastest_precision

    with locked(folder, wait=True):
        if _is_usable(folder):  # another job has converted it meanwhile
            return folder
        try:
            model = import_checkpoint(name, commit=_earlier_commit(folder))
        except (HubUnreachable, NotOnHub) as error:
            if not _is_intact(folder):
                raise
            logger.warning(f"An older conversion of {name} is used, which may lack some settings. {error}")
            return folder
        with_fastest_precision(model).save(folder)
        logger.info(f"Converted {name}, and kept it in {folder}")
    return folder
