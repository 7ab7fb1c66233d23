"""Penn Treebank trees. A tree is kept flat, as the symbols that a parser writes, so nothing here recurses.

`(NP (DT the) (NN dog))` is the four symbols `(NP`, `DT`, `NN` and `)NP`, of which the tags carry the words.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from nmtkit.errors import InputError
from nmtkit.formats.files import display_name
from nmtkit.formats.lines import MAX_LINE_CHARACTERS, read_lines
from nmtkit.system.compression import COMPRESSED_SUFFIXES
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize

MAX_DEPTH = 500
EMPTY_ELEMENT = "-NONE-"

_SUFFIXES = (".mrg", ".tree", ".trees", ".ptb")
_TOKEN = re.compile(r"\(\s*[^\s()]*|\)|[^\s()]+")
_NOTICE = "*x*"  # the lines of a copyright notice at the top of some distributed files


class Symbol(NamedTuple):
    text: str
    word: str = ""

    @property
    def opens(self) -> bool:
        return self.text[0] == "("

    @property
    def closes(self) -> bool:
        return self.text[0] == ")"


Tree = list[Symbol]


def words_of(tree: Tree) -> list[str]:
    return [symbol.word for symbol in tree if symbol.word]


def escape(word: str) -> str:
    """Write round brackets as the treebank does, so that a word can stand in a tree."""
    return word.replace("(", "-LRB-").replace(")", "-RRB-")


def bare_label(label: str) -> str:
    """A label without function tags and indices: NP-SBJ-1 and NP=2 are NP."""
    return re.split("[-=]", label, maxsplit=1)[0]


def simplify(tree: Tree) -> Tree:
    """Remove function tags, empty elements, and the phrases that hold nothing else."""
    kept: Tree = []
    for symbol in tree:
        if symbol.closes and kept[-1].opens:
            kept.pop()
        elif not symbol.word:
            kept.append(Symbol(bare_label(symbol.text)))
        elif symbol.text != EMPTY_ELEMENT:
            kept.append(symbol)
    return [Symbol("("), *kept, Symbol(")")] if len(kept) == 1 else kept


def rebuild(symbols: Iterable[str], words: Iterable[str]) -> Tree:
    """The tree whose linearisation is `symbols`: each tag takes the next word."""
    remaining = iter(words)
    return [Symbol(text, "" if text[0] in "()" else next(remaining)) for text in symbols]


def to_line(tree: Tree) -> str:
    parts = []
    for symbol in tree:
        if symbol.word:
            parts.append(f" ({symbol.text} {symbol.word})")
        elif symbol.opens:
            parts.append(f" {symbol.text}")
        else:
            parts.append(")")
    return "".join(parts).lstrip()


class _Reader:
    """Reads one line at a time, and returns the trees that end on it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._tree: Tree = []
        self._labels: list[str] = []  # of the open brackets
        self._words: list[str] = []  # in the innermost open bracket
        self._number = 0  # of the current line
        self._start = 0  # the line on which the current tree starts
        self._characters = 0

    @property
    def inside(self) -> bool:
        return bool(self._labels)

    def _refuse(self, cause: str, line: int | None = None) -> NoReturn:
        raise InputError(f"{self._name}, line {line or self._number}: {cause}.")

    def check_closed(self) -> None:
        if missing := len(self._labels):
            self._refuse(f"the tree that starts here lacks {missing} of its closing brackets", self._start)

    def read(self, line: str) -> list[Tree]:
        self._number += 1
        if re.match(r"\((\s*\(|\s*$|TOP\b|ROOT\b)", line):  # a root at the margin starts a new tree
            self.check_closed()
        if line.startswith(_NOTICE) and not self.inside:
            return []
        if not self.inside:
            self._characters = 0
        self._characters += len(line)
        if self._characters > MAX_LINE_CHARACTERS:
            self._refuse(f"this tree has not closed within {MAX_LINE_CHARACTERS:,} characters", self._start)
        trees = []
        for token in _TOKEN.findall(normalize(line)):
            if token[0] == "(":
                self._open(token[1:].strip())
            elif token != ")":
                self._add_word(token)
            else:
                self._close()
                if not self.inside:
                    trees.append(self._tree)
        return trees

    def _open(self, label: str) -> None:
        if self._words:
            self._refuse_untagged(self._words[0])
        if len(self._labels) > MAX_DEPTH:
            self._refuse(f"the tree is nested more than {MAX_DEPTH} deep")
        if not self.inside:
            self._tree = []
            self._start = self._number
        self._labels.append(label)
        self._tree.append(Symbol(f"({label}"))

    def _refuse_untagged(self, word: str) -> NoReturn:
        self._refuse(f"{word!r:.60} has no tag of its own. A word is written as in (NN dog)")

    def _add_word(self, word: str) -> None:
        if not self.inside:
            self._refuse(f"{word!r:.60} stands outside any tree. The file should hold bracketed trees")
        if not (self._tree[-1].opens and self._labels[-1]):
            self._refuse_untagged(word)
        self._words.append(word)

    def _close(self) -> None:
        if not self.inside:
            self._refuse("there is a closing bracket too many")
        label = self._labels.pop()
        if not self._words:
            # A tree of nothing but its root is how some parsers report a failure.
            if self._tree[-1].opens and self.inside and (label or any(self._labels)):
                self._refuse(f"({label:.60}) is empty. A round bracket in a word is written -LRB- or -RRB-")
            self._tree.append(Symbol(f"){label}"))
            return
        word = "_".join(self._words)
        if len(self._words) > 1:  # real treebanks have a few
            logger.warning(
                f"{self._name}, line {self._number}: the tag {label:.60} has {len(self._words)} words. "
                f"They are read as one, {word!r:.60}."
            )
        self._tree[-1] = Symbol(label, word)
        self._words = []


def parse_trees(lines: Iterable[str], name: str) -> Iterator[list[Tree]]:
    """Yield the new trees after each line that ends outside a tree. A blank line gives an empty list."""
    reader = _Reader(name)
    trees = []
    for line in lines:
        trees += reader.read(line)
        if not reader.inside:
            yield trees
            trees = []
    reader.check_closed()


def tree_files(path: Path) -> list[Path]:
    """A file, or the files of trees anywhere under a folder, in the order of their names."""
    if not path.is_dir():
        return [path]
    endings = tuple(
        suffix + compression for suffix in _SUFFIXES for compression in ("", *COMPRESSED_SUFFIXES)
    )
    files = sorted(
        file
        for entry in path.iterdir()
        if not entry.name.startswith(".")
        for file in (entry.rglob("[!.]*") if entry.is_dir() else [entry])  # rglob alone would skip links
        if file.name.lower().endswith(endings) and not file.is_dir()
    )
    if not files:
        raise InputError(f"{path} holds no file whose name ends in {', '.join(_SUFFIXES)}.")
    return files


def read_trees(path: Path, encoding: str | None = None) -> Iterator[list[Tree]]:
    for file in tree_files(path):
        yield from parse_trees(read_lines(file, encoding), display_name(file))
