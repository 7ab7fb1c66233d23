"""The state of a project's translations: one sorted text file that is committed with them.

docs/reference/formats.md describes it.
"""

import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nmtkit.errors import InputError
from nmtkit.formats.lines import read_lines
from nmtkit.system.files import write_atomically

NAME = ".nmtkit-state"
CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)
"""How git marks a merge conflict."""

_HEADER = "! nmtkit state, format 1. Commit this file with the translations."
_HASH = r"[0-9a-f]{12}"
_PATH = r'"(?:[^"\\\t]|\\["\\bfnrt]|\\u[0-9a-f]{4})*+"'
_LINE = re.compile(
    rf"(?P<output>{_PATH})\t(?:\t(?P<language>\S+)\t(?P<origin>{_PATH})"
    rf"|(?P<key>[^\t]+)\t(?P<source>{_HASH}|-)\t(?P<outputs>{_HASH}(?:,{_HASH})*|-)\t(?P<author>machine|person)"
    rf"(?:\t(?P<shape>{_HASH})\t(?P<size>\d{{1,10}})\t(?P<words>(?:[0-9a-f]{{3}})+|-))?)"
)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


class Record(NamedTuple):
    """What the last update knew about one string or block."""

    key: str
    """For a block, a number that gives its place."""
    source: str
    """The hash of its source. It is empty for something that a person has added to the translation."""
    outputs: tuple[str, ...]
    """The hashes of what translates it. A block has none if it is translated together with the one before."""
    by_person: bool
    shape: str = ""
    size: int = 0
    words: str = ""
    """These three help to find a block again after it has been edited. The last is from `sketch_of`."""


@dataclass
class FileState:
    source: Path
    language: str
    records: list[Record] = field(default_factory=list)


class State:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files: dict[Path, FileState] = {}
        """By the absolute path of the output."""
        self._paths: dict[str, Path] = {}
        self._saved = list(filter(None, read_lines(path))) if path.exists() else []
        if any(map(CONFLICT.match, self._saved)):
            raise InputError(
                f"{path} has merge conflicts. For each, keep the side whose translations you kept."
            )
        if self._saved and self._saved[0] != _HEADER:
            raise InputError(f"{path} is from a later version of nmtkit, or its first line has been changed.")
        for line in sorted(set(self._saved[1:])):
            self._read(line)

    def _absolute(self, written: str) -> Path:
        if written not in self._paths:
            self._paths[written] = Path(os.path.normpath(self.path.parent / json.loads(written)))
        return self._paths[written]

    def _relative(self, path: Path) -> str:
        written = json.dumps(os.path.relpath(path, self.path.parent), ensure_ascii=False)
        return written.encode(errors="backslashreplace").decode()

    def _read(self, line: str) -> None:
        found = _LINE.fullmatch(line)
        output = self._absolute(found["output"]) if found else self.path
        if not found or (found["key"] and output not in self.files):
            number = self._saved.index(line) + 1
            raise InputError(f"{self.path} is damaged at line {number}. Restore it from version control.")
        if found["language"]:
            self.files[output] = FileState(self._absolute(found["origin"]), found["language"])
            return
        outputs = () if found["outputs"] == "-" else tuple(found["outputs"].split(","))
        source = found["source"].strip("-")
        by_person = found["author"] == "person"
        print_of_block = found["shape"] or "", int(found["size"] or 0), (found["words"] or "").strip("-")
        record = Record(found["key"], source, outputs, by_person, *print_of_block)
        self.files[output].records.append(record)

    def save(self) -> None:
        """It is written only if it has changed."""
        lines = []
        for output, file in self.files.items():
            name = self._relative(output)
            lines.append(f"{name}\t\t{file.language}\t{self._relative(file.source)}")
            for record in file.records:
                author = "person" if record.by_person else "machine"
                columns = [name, record.key, record.source or "-", ",".join(record.outputs) or "-", author]
                lines.append(
                    "\t".join(
                        [*columns, record.shape, str(record.size), record.words or "-"]
                        if record.shape
                        else columns
                    )
                )
        lines = [_HEADER, *sorted(lines)]
        if lines != self._saved:
            write_atomically(self.path, "".join(f"{line}\n" for line in lines))
            self._saved = lines


def state_path(start: Path, default_folder: Path) -> Path:
    """The nearest state in or above a folder, inside its repository. If there is none, where to put one."""
    for folder in (start, *start.parents):
        if (folder / NAME).exists():
            return folder / NAME
        if (folder / ".git").exists():
            break
    return default_folder / NAME
