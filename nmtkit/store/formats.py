"""The kinds of folder that nmtkit writes. Each is recognised by a JSON document that carries a version.

Every released version stays readable. To change a format, add a step to migrations.py and record a fixture.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from nmtkit.errors import InputError, option
from nmtkit.store import documents
from nmtkit.store.migrations import MIGRATIONS, UNSTAMPED_AT_FIRST
from nmtkit.system.files import DamagedError, member, write_atomically

Document = TypeVar("Document", bound=Mapping[str, Any])


class Format(Generic[Document]):
    def __init__(self, name: str, document: str, schema: type[Document], reports: Sequence[str] = ()) -> None:
        self.name = name
        self.document = document
        """The document's file name."""
        self.version = 1 + len(MIGRATIONS[name])
        self._schema = schema
        self._reports = reports
        """Files that are only for the user to read. They have no checksum, and may be edited or removed."""

    @functools.cached_property
    def _validator(self) -> TypeAdapter[Document]:
        return TypeAdapter(self._schema)

    def stamped(self, content: Document) -> dict[str, Any]:
        return {"format": f"nmtkit-{self.name}", "format_version": self.version, **content}

    def write(self, folder: Path, content: Document) -> None:
        write_atomically(folder / self.document, json.dumps(self.stamped(content), indent=2) + "\n")

    def read(self, folder: Path) -> Document:
        """The folder's document, migrated to the current version and checked against the schema."""
        return self.read_file(member(folder, self.document))

    def read_file(self, path: Path) -> Document:
        version, content = self._parse(path)
        try:
            for migrate in MIGRATIONS[self.name][version - 1 :]:
                content = migrate(content)
            self._validator.validate_python(content, strict=True)
        except KeyError as error:
            cause = f"it lacks {error}"
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
        else:
            return cast(Document, content)
        raise DamagedError(f"{path} is damaged: {cause:.200}.")

    def stored_version(self, folder: Path) -> int:
        return self._read_as_stored(folder)[0]

    def _read_as_stored(self, folder: Path) -> tuple[int, dict[str, Any]]:
        return self._parse(member(folder, self.document))

    def _parse(self, path: Path) -> tuple[int, dict[str, Any]]:
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise DamagedError(f"{path} is damaged: {error}") from None
        if self.name in UNSTAMPED_AT_FIRST and isinstance(content, dict) and "format" not in content:
            return 1, content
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
        return version, content

    def holds(self, folder: Path) -> bool:
        """Whether the folder's document says that it is of this kind."""
        try:
            self._read_as_stored(folder)
        except DamagedError:
            return False
        return True

    def check_writable(self, folder: Path) -> None:
        """Refuse a path that holds anything but a folder of this kind."""
        empty = folder.is_dir() and all(
            path.name.startswith(f".{self.document}.") for path in folder.iterdir()
        )
        if folder.exists() and not (empty or self.holds(folder)):
            raise InputError(
                f"{folder} exists and is not an nmtkit {self.name} folder, so it is left alone. "
                f"Choose another {option('out')}."
            )

    def check_replaceable(self, folder: Path) -> None:
        """Also refuse a folder of ours with other files in it, which replacing it would delete."""
        self.check_writable(folder)
        if folder.resolve() == Path.cwd():
            raise InputError(
                f"The output cannot be the current folder. Name a folder inside it with {option('out')}."
            )
        if self.holds(folder):
            _, content = self._read_as_stored(folder)
            listed = content.get("checksums")
            ours = {self.document, *self._reports, *(listed if isinstance(listed, dict) else ())}
            if others := sorted(path.name for path in folder.iterdir() if path.name not in ours):
                raise InputError(
                    f"{folder} also holds {', '.join(others[:5])}, which writing it again would delete. "
                    f"Move that away, or choose another {option('out')}."
                )


WEIGHTS_FILE = "model.safetensors"
DROPPED_FILE = "dropped.tsv"

DATA = Format("data", "manifest.json", documents.DataDocument, reports=[DROPPED_FILE])
MODEL = Format("model", "config.json", documents.ModelDocument)
CHECKPOINT = Format("checkpoint", "training.json", documents.CheckpointDocument)
RUN = Format("run", "run.json", documents.RunDocument)
EXPORT = Format("export", "nmtkit.json", documents.ExportDocument)
GLOSSARY = Format("glossary", "", documents.GlossaryDocument)  # a file of any name, and not a folder
