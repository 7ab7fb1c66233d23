"""Finding the files to translate in a folder."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nmtkit.errors import InputError
from nmtkit.formats.registry import kind_of
from nmtkit.system.log import logger

_ANDROID_ROOT = re.compile(rb"<\0?r\0?e\0?s\0?o\0?u\0?r\0?c\0?e\0?s")  # in UTF-8 or UTF-16
_START_BYTES = 10_000


def _is_known(path: Path) -> bool:
    kind = kind_of(path.suffix)
    if kind is None or not path.is_file() or path.name.startswith("~$"):  # Office's locks
        return False
    if kind == "android":  # most XML is something else
        with path.open("rb") as file:
            return bool(_ANDROID_ROOT.search(file.read(_START_BYTES)))
    return True


def _raise(error: OSError) -> None:
    raise error


def files_in(folder: Path, outputs: Sequence[Path]) -> list[Path]:
    """Those of the known formats, at any depth. Hidden ones are left out, as are the folders of `outputs`."""
    left_out = {output.resolve() for output in outputs}
    found = []
    skipped = Counter[str]()
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and Path(parent, name).resolve() not in left_out
        )
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if _is_known(path):
                found.append(path)
            else:
                skipped[path.suffix.lower() or "without an extension"] += 1
    kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in skipped.most_common(10))
    if not found:
        raise InputError(
            f"{folder} has no file of a format that nmtkit translates." + (kinds and f" It has {kinds}.")
        )
    if skipped:
        logger.info(f"{folder}: skipped {skipped.total():,} of other kinds ({kinds})")
    return found
