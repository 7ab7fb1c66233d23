"""Parsing lines. A parser reads each line as it is, so it skips the steps that translation takes."""

from collections.abc import Sequence

from nmtkit.decoding.decoder import Decoder
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request
from nmtkit.system.unicode import is_blank, normalize_given
from nmtkit.tasks.parsing import join_trees, split_into_parts, tree_rule
from nmtkit.translation.result import Translation, combine
from nmtkit.translation.seq2seq.search import search


def parse_lines(
    decoder: Decoder, lines: Sequence[tuple[int, str]], options: DecodeOptions
) -> list[list[Translation]]:
    """The `n_best` trees for each numbered line."""
    target = decoder.target_subwords
    texts = ["" if is_blank(line) else decoder.task.read_input(normalize_given(line)) for _, line in lines]
    parts_by_line = [split_into_parts(text, decoder.source_subwords, decoder.max_length) for text in texts]
    requests = []
    for (number, _), parts in zip(lines, parts_by_line, strict=True):
        for index, part in enumerate(parts):
            rules = decoder.rules(max(options.max_output_length(len(part.ids)), part.shortest_output))
            rules = rules._replace(tree=tree_rule(part, target))
            requests.append(Request(part.ids, decoder.template, rules, options, (number, index)))
    results = search(decoder, requests)

    trees = []
    for parts in parts_by_line:
        warnings = []
        if len(parts) > 1:
            warnings.append(f"it has over {decoder.max_length} tokens. It is parsed in {len(parts):,} parts.")
        ranked = [next(results) for _ in parts]
        found = [
            combine(
                join_trees(parts, [one.tokens for one in outputs], target), outputs, target, None, warnings
            )
            for outputs in zip(*ranked, strict=False)
        ]
        trees.append(found or [combine("", [], target, None, [])] * options.n_best)
    return trees
