"""Finding which blocks of a translation belong to which blocks of its source, after people have edited it."""

import math
import re
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

_BAND = 30  # how far an alignment may stray from the diagonal, in blocks
_SIZE_SLACK = 20  # characters
# The cost of pairing so many expected blocks with so many found ones. A block that was deleted must not be
# taken for merged, since it would stay missing. So a merge needs the words of both blocks.
_STEP_COSTS = {(1, 1): 0.0, (1, 2): 1.0, (2, 1): 2.2, (1, 3): 1.6, (3, 1): 3.4, (1, 0): 1.2, (0, 1): 1.2}
_OTHER_SHAPE_COST = 1.5
_SIZE_WEIGHT = 2.5
_WORDS_WEIGHT = 2.5
_SKETCH_WORDS = 6
_SURE_SHARE = 0.5  # of a block's words, for it to be found at another place
_MOST_COMPARED = 200  # blocks, each with each


class Print(NamedTuple):
    """What a block is recognized by."""

    text: str
    """A hash. If two are equal, the blocks are the same."""
    shape: str
    size: float
    words: frozenset[str] = frozenset()
    """From `hashed_words`. A block that is expected has only some of them."""

    def share_in(self, others: Sequence["Print"]) -> float:
        kept = sum(any(word in other.words for other in others) for word in self.words)
        return kept / max(2, len(self.words))


def hashed_words(text: str) -> frozenset[str]:
    """Short hashes of the starts of a text's words. A correction usually leaves many of them."""
    starts = {word[:5] for word in re.findall(r"\w{3,}|\d+", text.casefold())}
    return frozenset(f"{zlib.crc32(start.encode(errors='replace')) % 4096:03x}" for start in starts)


def sketch_of(text: str) -> str:
    """A few of its hashed words, for the state."""
    return "".join(sorted(hashed_words(text))[:_SKETCH_WORDS])


class Bead(NamedTuple):
    """Some expected blocks, and the found ones that correspond to them. One side may be empty."""

    expected: range
    found: range


def equal_pairs(old: Sequence[str], new: Sequence[str]) -> tuple[dict[int, int], dict[int, int]]:
    """From indices in `new` to those of equal items in `old`: those still in order, and those moved."""
    in_order = {
        step.dest_start + offset: step.src_start + offset
        for step in Levenshtein.opcodes(old, new)
        if step.tag == "equal"
        for offset in range(step.src_end - step.src_start)
    }
    unused: defaultdict[str, deque[int]] = defaultdict(deque)
    for index in sorted(set(range(len(old))) - set(in_order.values())):
        unused[old[index]].append(index)
    moved = {
        index: unused[item].popleft()
        for index, item in enumerate(new)
        if index not in in_order and unused[item]
    }
    return in_order, moved


def matching_pairs(old: Sequence[str], new: Sequence[str]) -> tuple[dict[int, int], dict[int, int]]:
    """As `equal_pairs`. But an item that recurs goes first with one that follows the same unique item."""
    counts = Counter(old) | Counter(new)

    def in_context(items: Sequence[str]) -> Iterator[str]:
        context = ""
        for item in items:
            context = item if counts[item] == 1 and item in shared else context
            yield item if counts[item] == 1 else f"{context} {item}"

    shared = set(old).intersection(new)
    in_order, moved = equal_pairs(list(in_context(old)), list(in_context(new)))
    olds = sorted(set(range(len(old))) - {*in_order.values(), *moved.values()})
    news = sorted(set(range(len(new))) - {*in_order, *moved})
    for rest in equal_pairs([old[index] for index in olds], [new[index] for index in news]):
        moved |= {news[left]: olds[right] for left, right in rest.items()}
    return in_order, moved


def align(expected: Sequence[Print], found: Sequence[Print]) -> Iterator[Bead]:
    """Blocks that are unchanged are paired first. Those between them are paired by their shapes and sizes."""
    in_order, moved = equal_pairs([block.text for block in expected], [block.text for block in found])
    moved_from = set(moved.values())
    for new, old in moved.items():
        yield Bead(range(old, old + 1), range(new, new + 1))
    old_start = new_start = 0
    for new_end, old_end in [*in_order.items(), (len(found), len(expected))]:
        olds = [index for index in range(old_start, old_end) if index not in moved_from]
        news = [index for index in range(new_start, new_end) if index not in moved]
        for left, right in _by_size(olds, news, expected, found):
            yield Bead(_as_range(left), _as_range(right))
        if new_end < len(found):
            yield Bead(range(old_end, old_end + 1), range(new_end, new_end + 1))
        old_start, new_start = old_end + 1, new_end + 1


def _as_range(indices: Sequence[int]) -> range:
    return range(indices[0], indices[-1] + 1) if indices else range(0)


def _cost(left: Sequence[Print], right: Sequence[Print]) -> float:
    cost = _STEP_COSTS[len(left), len(right)]
    if not (left and right):
        return cost
    sizes = [sum(block.size for block in side) + _SIZE_SLACK for side in (left, right)]
    shared = sum(block.share_in(right) for block in left)
    other_shapes = len({block.shape for block in (*left, *right)}) > 1
    return (
        cost
        + _SIZE_WEIGHT * abs(math.log(sizes[0] / sizes[1]))
        + _OTHER_SHAPE_COST * other_shapes
        - _WORDS_WEIGHT * shared
    )


def _one_to_one(
    olds: list[int], news: list[int], expected: Sequence[Print], found: Sequence[Print]
) -> list[tuple[list[int], list[int]]]:
    """In order, unless the words show that people have also sorted the blocks anew."""
    sure = {}
    for old, usual in zip(olds, news, strict=True) if 1 < len(olds) <= _MOST_COMPARED else ():
        shares = {
            new: expected[old].share_in([found[new]])
            for new in news
            if found[new].shape == expected[old].shape
        }
        best, *others = sorted(shares, key=lambda new: -shares[new])
        is_alone = all(shares[best] > shares[other] for other in others)
        if shares[best] >= _SURE_SHARE and is_alone and (best == usual or 2 * shares[usual] <= shares[best]):
            sure[old] = best
    taken = set(sure.values())
    if len(taken) < len(sure):
        sure, taken = {}, set()
    rest = (new for new in news if new not in taken)
    return [([old], [sure[old] if old in sure else next(rest)]) for old in olds]


def _by_size(
    olds: list[int], news: list[int], expected: Sequence[Print], found: Sequence[Print]
) -> list[tuple[list[int], list[int]]]:
    """The cheapest way to pair two lists of indices, found as Gale and Church (1993) align sentences."""
    if [expected[index].shape for index in olds] == [found[index].shape for index in news]:
        return _one_to_one(olds, news, expected, found)
    slope = len(news) / max(1, len(olds))
    width = _BAND + math.ceil(slope)
    best = {(0, 0): (0.0, 0, 0)}
    for row in range(len(olds) + 1):
        middle = round(row * slope)
        for column in range(max(0, middle - width), min(len(news), middle + width) + 1):
            for rows, columns in _STEP_COSTS:
                if not (earlier := best.get((row - rows, column - columns))):
                    continue
                left, right = olds[row - rows : row], news[column - columns : column]
                if len(_as_range(left)) == rows and len(_as_range(right)) == columns:  # none has moved out
                    cost = earlier[0] + _cost(
                        [expected[index] for index in left], [found[index] for index in right]
                    )
                    best[row, column] = min(best.get((row, column), (math.inf, 0, 0)), (cost, rows, columns))
    pairs = []
    row, column = len(olds), len(news)
    while row or column:
        _, rows, columns = best[row, column]
        pairs.append((olds[row - rows : row], news[column - columns : column]))
        row -= rows
        column -= columns
    return pairs[::-1]
