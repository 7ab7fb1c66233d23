"""fairseq's dict.LANG.txt, and what its tokens tell of how the text was prepared."""

import re
from pathlib import Path

from nmtkit.errors import InputError
from nmtkit.languages import language_code
from nmtkit.vocab.fairseq import Conventions

SPECIAL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>")
"""They have the first ids, and are not in the file."""
PADDING_TOKEN = re.compile(r"madeupword\d+")
_ENTRY = re.compile(r"(.+) (-?\d+)( #fairseq:overwrite)?")
_FEWEST_JOINED_MARKS = 3
_MOST_JOINED_STOPS = 0.2  # of all full stops. In tokenized text, only abbreviations have one


class Dictionary:
    def __init__(self, folder: Path, language: str) -> None:
        self.path = folder / f"dict.{language}.txt"
        self.language = language
        if not self.path.is_file():
            others = ", ".join(sorted(path.name for path in folder.glob("dict.*.txt"))) or "no dictionary"
            raise InputError(f"There is no {self.path}. {folder} has {others}.")
        self.tokens = list(SPECIAL_TOKENS)
        self._counts: dict[str, int] = {}
        try:
            lines = self.path.read_bytes().decode("utf-8-sig").rstrip().split("\n")
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not a fairseq dictionary: it is not in UTF-8.") from None
        for number, line in enumerate(lines, 1):
            entry = _ENTRY.fullmatch(line.rstrip())
            if not entry:
                raise InputError(
                    f"{self.path}, line {number}: expected a token and its count, not {line!r:.60}."
                )
            self.tokens.append(entry[1])
            if not PADDING_TOKEN.fullmatch(entry[1]):
                self._counts[entry[1]] = int(entry[2])

    @property
    def text_tokens(self) -> list[str]:
        return list(self._counts)

    @property
    def has_sentencepiece_marks(self) -> bool:
        return sum(token.startswith("▁") for token in self._counts) > len(self._counts) / 20

    @property
    def has_bpe_marks(self) -> bool:
        return any(token.endswith("@@") for token in self._counts)

    @property
    def is_lowercased(self) -> bool:
        text = "".join(self._counts)
        return text == text.lower() != text.upper()

    def conventions(self, *, moses: bool | None = None) -> Conventions:
        """Unless `moses` says, the text counts as tokenized if punctuation stands apart from words."""
        words = {token.strip("▁") for token in self._counts}
        return Conventions(
            language=language_code(self.language),
            sentencepiece=self.has_sentencepiece_marks,
            moses=self._is_tokenized() if moses is None else moses,
            escapes=not any(mark in word for word in words for mark in "\"'"),
            splits_hyphens="@-@" in words,
        )

    def _is_tokenized(self) -> bool:
        counts = self._counts
        if self.has_sentencepiece_marks:
            return (
                counts.get("▁,", 0) + counts.get("▁.", 0) > 2 * (counts.get(",", 0) + counts.get(".", 0)) + 2
            )
        if sum(bool(re.search(r"[^\W\d][,?!]$", token)) for token in counts) >= _FEWEST_JOINED_MARKS:
            return False
        joined = sum(count for token, count in counts.items() if re.search(r"[^\W\d]\.$", token))
        has_real_counts = len(set(counts.values())) > 1
        return not has_real_counts or joined <= _MOST_JOINED_STOPS * (joined + counts.get(".", 0))
