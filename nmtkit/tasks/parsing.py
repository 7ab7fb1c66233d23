"""Constituency parsing as translation, from words to a linearised tree (Vinyals et al., 2015)."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, ParallelText
from nmtkit.formats.corpus import trees
from nmtkit.search.rules import SymbolKind, TreeRule
from nmtkit.system.unicode import fold_no_break_spaces
from nmtkit.tasks.base import Scoring, Task
from nmtkit.vocab import Subwords
from nmtkit.vocab.brackets import Brackets


@functools.lru_cache(maxsize=4)
def _symbol_tables(target: Subwords) -> tuple[list[SymbolKind], list[int]]:
    """Each token's kind, and for each opening bracket the token that closes it."""
    ids = {symbol: index for index, symbol in enumerate(target.pieces)}
    brackets = {"(": SymbolKind.OPENING, ")": SymbolKind.CLOSING}
    kinds = [brackets.get(symbol[0], SymbolKind.TAG) for symbol in target.pieces]
    for special in (*target.banned, target.template.end):
        kinds[special] = SymbolKind.SPECIAL
    closers = [ids.get(f"){symbol[1:]}", target.template.end) for symbol in target.pieces]
    return kinds, closers


def _read_pairs(path: Path, encoding: str | None) -> Iterator[Pair]:
    for tree in map(trees.simplify, itertools.chain.from_iterable(trees.read_trees(path, encoding))):
        yield " ".join(trees.words_of(tree)), trees.to_line(tree)


class Part(NamedTuple):
    """The piece of a line that the model reads at once: all of it, unless it is too long."""

    ids: list[int]
    words: Sequence[str]
    """The words that the tree has to cover."""

    @property
    def shortest_output(self) -> int:
        return len(self.words) + 2


def split_into_parts(line: str, subwords: Subwords, limit: int) -> list[Part]:
    """Split a sentence between words, unless a flat tree over all of it is within the limit."""
    room = max(1, limit - 2)  # the root's two brackets take the rest
    words = line.split()
    (ids,) = subwords.encode([line])
    if len(ids) <= room:
        return [Part(ids, words)] if ids else []
    parts: list[Part] = []
    for word, pieces in zip(words, subwords.encode(words), strict=True):
        fits = parts and len(parts[-1].ids) + len(pieces) <= room
        before = parts.pop() if fits else Part([], [])
        parts.append(Part(before.ids + pieces[:room], [*before.words, word]))
    return parts


def tree_rule(part: Part, target: Subwords) -> TreeRule:
    return TreeRule(len(part.words), trees.MAX_DEPTH, *_symbol_tables(target))


def join_trees(parts: Sequence[Part], outputs: Sequence[list[int]], target: Subwords) -> str:
    """One tree for a line, from the outputs for its parts."""
    first, *others = (
        trees.rebuild(target.decode(ids).split(), part.words)
        for part, ids in zip(parts, outputs, strict=True)
    )
    # The first part's root adopts the children of the other parts' roots.
    return trees.to_line([*first[:-1], *(symbol for tree in others for symbol in tree[1:-1]), first[-1]])


class Parsing(Task):
    name = "parse"
    sides = "words", "trees"
    target_kind = Brackets
    writes_trees = True
    metric = "f1"
    defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "data": {"max_length": 500, "max_ratio": None},
        "train": {"select_by": "f1"},
        "search": {"max_extra_tokens": 300},
    }

    def find_text(self, path: str, sides: tuple[str, str], options: PrepareOptions) -> ParallelText:
        return ParallelText(Path(path).name, lambda: _read_pairs(Path(path), options.encoding))

    def read_input(self, line: str) -> str:
        return trees.escape(fold_no_break_spaces(line))  # in a tree, any white space separates words

    def scoring(
        self, references: Sequence[str], language: str, target: Subwords, tokenize: str | None
    ) -> Scoring:
        from nmtkit.scoring.brackets import pair_trees, score_brackets  # sacreBLEU is slow to import

        names = "the references", "the parser's output"
        golds = list(trees.parse_trees(references, names[0]))

        def f1(hypotheses: Sequence[str]) -> float:
            # With its own tags, a poor parser's harder sentences would be skipped, which inflates its F1.
            pairs = pair_trees(golds, trees.parse_trees(hypotheses, names[1]), names)
            return score_brackets(pairs, reference_tags=True).score

        return f1
