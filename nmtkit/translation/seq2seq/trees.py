"""Parsing lines. A parser reads each line as it is, so it skips the steps that translation takes."""

from collections.abc import Sequence

from nmtkit.decoding.decoder import Decoder
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request
from nmtkit.system.unicode import is_blank, normalize_given
from nmtkit.tasks.parsing import join_trees, split_into_parts, tree_rule
from nmtkit.text.checks import Finding
from nmtkit.translation.protocol import Output, Query
from nmtkit.translation.seq2seq.search import as_output, search


def parse_lines(decoder: Decoder, queries: Sequence[Query], options: DecodeOptions) -> list[list[Output]]:
    """The `n_best` trees for each line."""
    target = decoder.target_subwords
    texts = [
        "" if is_blank(query.text) else decoder.task.read_input(normalize_given(query.text))
        for query in queries
    ]
    parts_by_line = [split_into_parts(text, decoder.source_subwords, decoder.max_length) for text in texts]
    requests = []
    for query, parts in zip(queries, parts_by_line, strict=True):
        for index, part in enumerate(parts):
            rules = decoder.rules(max(options.max_output_length(len(part.ids)), part.shortest_output))
            rules = rules._replace(tree=tree_rule(part, target))
            requests.append(Request(part.ids, decoder.template, rules, options, (*query.sample_key, index)))
    results = search(decoder, requests)

    trees = []
    for parts in parts_by_line:
        message = f"it has over {decoder.max_length} tokens. It is parsed in {len(parts):,} parts."
        warnings = [Finding("input", message)] if len(parts) > 1 else []
        found = []
        for hypotheses in zip(*[next(results) for _ in parts], strict=False):
            tree = join_trees(parts, [hypothesis.tokens for hypothesis in hypotheses], target)
            output = as_output(tree, hypotheses, target)
            found.append(output._replace(warnings=[*warnings, *output.warnings]))
        trees.append(found or [Output("")] * options.n_best)
    return trees
