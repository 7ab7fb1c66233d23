"""Reserved tokens, such as `<bt>`, which are one id wherever they stand. Any subword model can have some.

The text between them goes through the subword model. A reserved token is taken to have a space on each
side, and a joiner marks a side that has none: `<bt> a<x>` is `<bt>`, `a`, the joiner, `<x>`.
"""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence

JOINER = "<joiner>"
_MAX_LEADING_TAGS = 8


class Reserved:
    """A model's reserved tokens. Their ids follow the model's own, after one for the joiner."""

    def __init__(self, tokens: Sequence[str], first_id: int, seen: Mapping[str, Sequence[str]]) -> None:
        self.tokens = list(tokens)
        self.seen = {language: sorted(found) for language, found in sorted(seen.items()) if found}
        """By language, the tokens that occur in its training text."""
        self.pieces = [JOINER, *tokens] if tokens else []
        self.first_id = first_id
        self.ids = {piece: index for index, piece in enumerate(self.pieces, first_id)}
        longest_first = sorted(tokens, key=len, reverse=True)
        self._pattern = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def __bool__(self) -> bool:
        return bool(self.tokens)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each reserved token in a text."""
        return [found.span() for found in self._pattern.finditer(text)] if self else []

    def remove_from(self, text: str) -> str:
        """The text with a space in place of each reserved token."""
        return self._pattern.sub(" ", text) if self else text

    def ids_seen_in(self, language: str) -> set[int]:
        """The ids that a model has learned to write in a language."""
        tokens = self.seen.get(language)
        return {index for piece, index in self.ids.items() if tokens and piece in (JOINER, *tokens)}

    def split_tags(self, line: str, target: Sequence[str]) -> tuple[list[int], str]:
        """The ids of the tags that a line starts with, and the rest of it.

        A token that is among those of the `target` is part of the sentence, and so is no tag.
        """
        ids = []
        for _ in range(_MAX_LEADING_TAGS):
            found = self._pattern.match(line.lstrip())
            if not found or found[0] in target:
                break
            line = line.lstrip()[found.end() :]
            ids.append(self.ids[found[0]])
            if line[:1].strip():
                ids.append(self.ids[JOINER])
        return ids, line.lstrip() if ids else line

    def encode(
        self, lines: Sequence[str], encode_text: Callable[[Sequence[str]], list[list[int]]]
    ) -> list[list[int]]:
        split = [self._pattern.split(line) for line in lines]  # text, token, text, and so on
        encoded = iter(encode_text([text.strip() for parts in split for text in parts[::2]]))
        result = []
        for parts in split:
            ids: list[int] = []
            before = ""
            for position, part in enumerate(parts):
                if before[-1:].strip() and part[:1].strip():
                    ids.append(self.ids[JOINER])
                ids += [self.ids[part]] if position % 2 else next(encoded)
                before = part or before
            result.append(ids)
        return result

    def decode(self, ids: Sequence[int], decode_text: Callable[[Sequence[int]], str]) -> str:
        parts = []
        for is_reserved, run in itertools.groupby(ids, lambda index: index >= self.first_id):
            if is_reserved:
                parts += [self.pieces[index - self.first_id] for index in run]
            else:
                parts.append(decode_text(list(run)))
        text = ""
        space = ""
        for part in filter(None, parts):
            if part is JOINER:  # and not text that spells its name
                space = ""
            else:
                text += space + part
                space = " "
        return text
