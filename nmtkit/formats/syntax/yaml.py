"""YAML whose scalars stay text, for a schema to convert: `no` may be Norwegian, `1e-3` a number."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from nmtkit.errors import InputError
from nmtkit.formats.lines import read_lines

MAX_CHARACTERS = 100_000
MAX_VALUES = 10_000  # with aliases expanded
MAX_DEPTH = 20


@dataclass
class Document:
    name: str
    value: Any = None
    lines: dict[str, int] = field(default_factory=dict)
    """The line of each key, by its dotted path."""
    _values: int = 0

    def convert(self, node: yaml.Node, path: tuple[str, ...] = ()) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or len(path) > MAX_DEPTH:
            raise InputError(
                f"{self.name}, line {node.start_mark.line + 1}: more than {MAX_VALUES:,} values or "
                f"{MAX_DEPTH} levels, with aliases expanded."
            )
        if isinstance(node, yaml.ScalarNode):
            return (
                None if node.style is None and node.value in ("", "~", "null", "Null", "NULL") else node.value
            )
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*path, str(index))) for index, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{self.name}, line {line}: a key should be a plain name.")
            dotted = ".".join((*path, key.value))
            if key.value in mapping:
                raise InputError(
                    f"{self.name}, line {line}: {dotted} is repeated from line {self.lines[dotted]}."
                )
            self.lines[dotted] = line
            mapping[key.value] = self.convert(value, (*path, key.value))
        return mapping


@contextlib.contextmanager
def reporting_faults(text: str, name: str) -> Iterator[None]:
    """Turn PyYAML's errors about a text into messages that start with `name`."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = "YAML takes no tabs here: use spaces" if "'\\t'" in str(error.problem) else error.problem
        raise InputError(f"{name}, line {line}: {cause}.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(
            f"{name}, line {line}: YAML does not allow the character U+{error.character:04X}."
        ) from None
    except (RecursionError, ValueError, OverflowError):
        raise InputError(
            f"{name}: it has more than {MAX_DEPTH} levels, or an invalid character escape."
        ) from None


def parse_yaml(text: str, name: str) -> Document:
    document = Document(name)
    with reporting_faults(text, name):
        if root := yaml.compose(text, yaml.BaseLoader):
            document.value = document.convert(root)
    return document


def read_yaml(path: Path) -> Document:
    lines = []
    size = 0
    for line in read_lines(path):
        size += len(line) + 1
        if size > MAX_CHARACTERS:
            raise InputError(f"{path} has more than {MAX_CHARACTERS:,} characters, so it is not a recipe.")
        lines.append(line.rstrip())
    return parse_yaml("\n".join(lines), str(path))
