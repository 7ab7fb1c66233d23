"""Continuing prompts with a language model."""

from collections.abc import Sequence

from nmtkit.decoding.decoder import Decoder
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request
from nmtkit.system.log import logger
from nmtkit.system.unicode import normalize


def generate_lines(
    decoder: Decoder, prompts: Sequence[tuple[int, str]], options: DecodeOptions, max_tokens: int
) -> list[str]:
    """Each prompt with its continuation, which depends on the seed and on the prompt's line number."""
    subwords, limit = decoder.target_subwords, decoder.max_length
    texts = [subwords.fold_spaces(normalize(prompt)) for _, prompt in prompts]
    requests = []
    for (number, _), ids in zip(prompts, subwords.encode(texts), strict=True):
        forced = ids
        if len(ids) >= limit:
            forced = ids[len(ids) - max(limit // 2, limit - max_tokens) :]
            logger.warning(
                f"line {number} has {len(ids):,} tokens, and the model takes {limit}. "
                f"Only its last {len(forced)} are read."
            )
        rules = decoder.rules(min(len(forced) + max_tokens, limit))._replace(forced=forced)
        requests.append(Request([], decoder.template, rules, options, sample_key=(number,)))

    # The prompt stays as it was typed, even where the vocabulary lacks its words or its case.
    return [
        text + subwords.decode(output.tokens)[len(subwords.decode(request.rules.forced)) :]
        for text, request, (output,) in zip(texts, requests, decoder.decode(requests), strict=True)
    ]
