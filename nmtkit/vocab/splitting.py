"""Splitting a line that is longer than a model has learned to read."""

import re

from nmtkit.vocab import Subwords

_SENTENCE_END = re.compile(r"(?<=[.!?…]) |(?<=[。！？]) ?")


def split_line(line: str, subwords: Subwords, limit: int) -> list[list[int]]:
    """Split a line into sentences. One of over `limit` ids is split between words, or inside a word."""
    tag, line = subwords.split_tag(subwords.fold_spaces(line))
    limit = max(1, limit - len(tag))
    parts: list[list[int]] = []
    for sentence in filter(None, _SENTENCE_END.split(line)):
        parts.append([])
        for word in subwords.encode_words(sentence):
            for start in range(0, len(word), limit):
                ids = word[start : start + limit]
                if len(parts[-1]) + len(ids) > limit:
                    parts.append([])
                parts[-1] += ids
    return [tag + part for part in parts if part]
