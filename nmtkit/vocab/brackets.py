"""A parser's output vocabulary. It reads a tree as its linearisation, which leaves out the words."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

from nmtkit.vocab.base import SPECIAL_PIECES, UNK, Subwords
from nmtkit.vocab.pretokenized import VOCABULARY_FILE, most_common, vocabulary_file

_SYMBOL = re.compile(r"\(([^ ()]+) [^ ()]+\)|\(([^ ()]*)|\)")


def linearise(line: str) -> Iterator[str]:
    """The symbols of a tree that `trees.to_line` wrote. This is much faster than reading it again."""
    closers: list[str] = []
    for found in _SYMBOL.finditer(line):
        tag, label = found.groups()
        if tag:
            yield tag
        elif label is not None:
            closers.append(f"){label}")
            yield found[0]
        elif closers:
            yield closers.pop()


class Brackets(Subwords):
    kind = "brackets"
    file_names = (VOCABULARY_FILE,)
    keeps_no_break_spaces = False

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        super().__init__(files, lowercase)
        self.pieces = json.loads(files[VOCABULARY_FILE])
        self._ids = {piece: index for index, piece in enumerate(self.pieces)}

    @classmethod
    def learn(cls, lines: Sequence[str], size: int) -> Self:
        """A treebank has few labels, so all are kept, whatever the `size`."""
        counts = Counter(symbol for line in lines for symbol in linearise(line))
        return cls(vocabulary_file([*SPECIAL_PIECES, *(symbol for symbol, _ in most_common(counts))]))

    def _encode(self, lines: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(symbol, UNK) for symbol in linearise(line)] for line in lines]

    def _decode(self, ids: Sequence[int]) -> str:
        return " ".join(self.pieces[index] for index in ids)

    def spellings(self) -> dict[int, str]:
        return {}
