"""Labelled precision, recall and F1 of brackets, by EVALB's rules."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from nmtkit.errors import InputError, option
from nmtkit.formats.corpus.trees import EMPTY_ELEMENT, Symbol, Tree, bare_label
from nmtkit.scoring.base import Score
from nmtkit.scoring.evalb_params import COLLINS, Params
from nmtkit.system.log import logger

_QUOTES = ("'", '"', "/")


def pair_trees(
    references: Iterable[list[Tree]], hypotheses: Iterable[list[Tree]], names: tuple[str, str]
) -> list[tuple[Tree, Tree]]:
    """Pair each reference tree with its hypothesis.

    To EVALB, a blank hypothesis is a failed parse, and several trees on a line are one sentence. If the
    counts do not agree that way, blank lines are skipped, and then each tree is taken as a sentence.
    """
    sides = list(references), list(hypotheses)
    gold_lines, test_lines = ([[*itertools.chain(*trees)] for trees in side] for side in sides)
    real_golds, real_tests = ([*itertools.chain(*side)] for side in sides)
    if not real_golds:
        raise InputError(f"{names[0]} holds no tree, so there is nothing to score.")
    for tests in (test_lines, list(filter(None, test_lines)), real_tests):
        for golds in (real_golds, list(filter(None, gold_lines)), gold_lines):
            if len(golds) == len(tests) and (golds is not gold_lines or _blank_lines_agree(golds, tests)):
                return [(gold, test) for gold, test in zip(golds, tests, strict=True) if gold]
    raise InputError(
        f"{names[1]} has {len(real_tests):,} trees but {names[0]} has {len(real_golds):,}. "
        "Each reference needs one hypothesis."
    )


def _blank_lines_agree(golds: list[Tree], tests: list[Tree]) -> bool:
    return all(gold or not test for gold, test in zip(golds, tests, strict=True))


def _word_positions(tree: Tree) -> list[int]:
    """The positions of a tree's words, without its empty elements."""
    return [position for position, symbol in enumerate(tree) if symbol.word and symbol.text != EMPTY_ELEMENT]


def _with_tags_of(gold: Tree, test: Tree) -> Tree:
    tags = dict(
        zip(_word_positions(test), (gold[position].text for position in _word_positions(gold)), strict=False)
    )
    return [Symbol(tags.get(position, text), word) for position, (text, word) in enumerate(test)]


def _counted_words(gold: Tree, test: Tree, params: Params) -> tuple[set[int], set[int]]:
    """The positions of each tree's words that are not deleted."""
    left, right = (
        {
            position
            for position, symbol in enumerate(tree)
            if symbol.word and symbol.text not in params.deleted
        }
        for tree in (gold, test)
    )
    if len(left) != len(right):  # a mark that only one tree takes for a quotation mark stays in both
        for one, other in zip(_word_positions(gold), _word_positions(test), strict=False):
            marks = all(
                tag in params.quote_tags and word in _QUOTES for tag, word in (gold[one], test[other])
            )
            if marks and (one in left or other in right):
                left.add(one)
                right.add(other)
    return left, right


def _labels_by_span(tree: Tree, words: set[int], params: Params) -> dict[tuple[int, int], list[str]]:
    """The labels over each span of counted words, the outermost first."""
    spans: dict[tuple[int, int], list[str]] = defaultdict(list)
    starts = []
    count = 0
    for position, symbol in enumerate(tree):
        if position in words:
            count += 1
        if symbol.opens:
            starts.append(count)
        elif symbol.closes and (start := starts.pop()) < count:
            label = bare_label(symbol.text[1:])
            if not any(params.same_label(label, deleted) for deleted in params.deleted):
                spans[start, count].insert(0, label)
    return spans


def _compare(gold: Tree, test: Tree, params: Params) -> Counter[str]:
    left, right = _counted_words(gold, test, params)
    if not right:
        return Counter(sentences=1, skipped=1)
    leaves = [(gold[one], test[other]) for one, other in zip(sorted(left), sorted(right), strict=False)]
    if len(left) != len(right) or not all(params.same_word(one.word, other.word) for one, other in leaves):
        return Counter(sentences=1, errors=1)

    wanted = _labels_by_span(gold, left, params)
    found = _labels_by_span(test, right, params)
    counts = Counter(sentences=1, gold=sum(map(len, wanted.values())), test=sum(map(len, found.values())))
    for span, labels in wanted.items():
        for label in labels:
            fitting = (
                other for other in found[span] if not params.labelled or params.same_label(label, other)
            )
            if (match := next(fitting, None)) is not None:
                found[span].remove(match)
                counts["matched"] += 1
    counts["complete"] = int(counts["matched"] == counts["gold"] == counts["test"])
    counts["words"] = len(leaves)
    counts["tags"] = sum(params.same_label(one.text, other.text) for one, other in leaves)
    return counts


def _figures(sentences: Iterable[Counter[str]]) -> dict[str, Any]:
    counts = sum(sentences, Counter())

    def percent(part: int, whole: int) -> float:
        return 100 * part / whole if whole else 0.0

    return {
        "score": percent(2 * counts["matched"], counts["gold"] + counts["test"]),
        "precision": percent(counts["matched"], counts["test"]),
        "recall": percent(counts["matched"], counts["gold"]),
        "complete_match": percent(
            counts["complete"], counts["sentences"] - counts["errors"] - counts["skipped"]
        ),
        "tag_accuracy": percent(counts["tags"], counts["words"]),
        **{key: counts[key] for key in ("sentences", "errors", "skipped")},
    }


def _describe(figures: dict[str, Any]) -> str:
    scored = figures["sentences"] - figures["errors"] - figures["skipped"]
    return (
        f"F1 = {figures['score']:.2f} (precision {figures['precision']:.2f}, recall {figures['recall']:.2f}, "
        f"{scored:,} of {figures['sentences']:,} sentences)"
    )


def _compare_all(
    pairs: Sequence[tuple[Tree, Tree]], params: Params, reference_tags: bool
) -> list[Counter[str]]:
    return [
        _compare(gold, _with_tags_of(gold, test) if reference_tags else test, params) for gold, test in pairs
    ]


def f1_by_tree(pairs: Sequence[tuple[Tree, Tree]], params: Params, *, reference_tags: bool) -> list[float]:
    """The F1 of each tree. One that EVALB would leave out gets 0."""
    return [_figures([counts])["score"] for counts in _compare_all(pairs, params, reference_tags)]


def score_brackets(
    pairs: Sequence[tuple[Tree, Tree]], params: Params = COLLINS, *, reference_tags: bool = False
) -> Score:
    """Score all the trees. With `reference_tags`, the references decide which words are punctuation."""
    sentences = _compare_all(pairs, params, reference_tags)
    if errors := [number for number, counts in enumerate(sentences, 1) if counts["errors"]]:
        remedy = (
            "" if reference_tags else f" If only the tags differ, {option('reference_tags')} scores them too."
        )
        logger.warning(
            f"{len(errors):,} of the trees, first number {errors[0]:,}, have other words than their "
            f"references once punctuation is deleted. EVALB's rules leave them out.{remedy}"
        )
    lengths = (
        sum(1 for tag, word in gold if word and tag not in params.deleted_for_length) for gold, _ in pairs
    )
    whole = _figures(sentences)
    short = _figures(itertools.compress(sentences, (length <= params.cutoff for length in lengths)))
    summary = f"brackets {_describe(whole)}; up to {params.cutoff} words: {_describe(short)}"
    signature = f"params:{params.name}|tags:{'reference' if reference_tags else 'own'}"
    return Score(whole.pop("score"), signature, summary, whole | {"short": {"words": params.cutoff, **short}})
