"""The folders that users keep, and the version of each one's format.

A released version stays readable for ever: raising a number here takes a migration and a test of it.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nmtkit.errors import InputError
from nmtkit.system.files import DamagedError, member, write_atomically


@dataclass(frozen=True)
class Format:
    """A kind of folder that we write, known by a JSON document in it that carries a version."""

    name: str
    document: str
    version: int

    def write(self, folder: Path, content: dict[str, Any]) -> None:
        stamped = {"format": f"nmtkit-{self.name}", "format_version": self.version, **content}
        write_atomically(folder / self.document, json.dumps(stamped, indent=2) + "\n")

    def read(self, folder: Path) -> dict[str, Any]:
        path = member(folder, self.document)
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise DamagedError(f"{path} is damaged: {error}") from None
        if not isinstance(content, dict) or content.pop("format", None) != f"nmtkit-{self.name}":
            raise DamagedError(f"{path} is not in nmtkit's {self.name} format.")
        version = content.pop("format_version", None)
        if not isinstance(version, int) or version < 1:
            raise DamagedError(f"{path} is damaged: it has no format version.")
        if version > self.version:
            raise InputError(
                f"{path} has format version {version}, which is newer than this nmtkit reads "
                f"({self.version}). Upgrade nmtkit."
            )
        return content

    @contextlib.contextmanager
    def reading(self, folder: Path) -> Iterator[dict[str, Any]]:
        """Yield the document. A value that the block misses, or cannot use, means that it is damaged."""
        content = self.read(folder)
        try:
            yield content
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise DamagedError(
                f"{folder / self.document} is damaged: a value is missing or wrong ({error!s:.200})."
            ) from None

    def holds(self, folder: Path) -> bool:
        try:
            self.read(folder)
        except DamagedError:
            return False
        return True

    def check_writable(self, folder: Path) -> None:
        """Refuse a place that holds anything but a folder of this kind."""
        empty = folder.is_dir() and all(
            path.name.startswith(f".{self.document}.") for path in folder.iterdir()
        )
        if folder.exists() and not (empty or self.holds(folder)):
            raise InputError(
                f"{folder} exists and is not an nmtkit {self.name} folder, so it is left alone. "
                "Choose another --out."
            )

    def check_replaceable(self, folder: Path) -> None:
        """Also refuse a folder of ours with other files in it, which replacing it would delete."""
        self.check_writable(folder)
        if folder.resolve() == Path.cwd():
            raise InputError("The output cannot be the current folder. Name a folder inside it with --out.")
        if self.holds(folder):
            ours = {self.document, *self.read(folder).get("checksums", ())}
            if others := sorted(path.name for path in folder.iterdir() if path.name not in ours):
                raise InputError(
                    f"{folder} also holds {', '.join(others[:5])}, which writing it again would delete. "
                    "Move that away, or choose another --out."
                )


WEIGHTS_FILE = "model.safetensors"

DATA = Format("data", "manifest.json", 1)
MODEL = Format("model", "config.json", 1)
CHECKPOINT = Format("checkpoint", "training.json", 1)
RUN = Format("run", "run.json", 1)
EXPORT = Format("export", "nmtkit.json", 1)
