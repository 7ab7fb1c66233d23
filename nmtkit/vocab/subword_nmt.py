"""Byte-pair encoding as Sennrich et al. published it, learned and applied by subword-nmt."""

import contextlib
import io

from nmtkit.vocab.pretokenized import VOCABULARY_FILE, Pretokenized

_CODES_FILE = "bpe.codes"


class SubwordNmt(Pretokenized):
    kind = "subword-nmt"
    file_names = (VOCABULARY_FILE, _CODES_FILE)

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        from subword_nmt.apply_bpe import BPE

        super().__init__(files, lowercase)
        codes = files[_CODES_FILE].decode()
        # Given codes with no merges, subword-nmt exits the process.
        self._bpe = BPE(io.StringIO(codes)) if codes.count("\n") > 1 else None

    @classmethod
    def _learn_words(
        cls, words: dict[str, int], alphabet: list[str], merges: int
    ) -> tuple[list[str], dict[str, bytes]]:
        from subword_nmt.learn_bpe import learn_bpe

        codes = io.StringIO()
        if counts := [f"{word} {count}\n" for word, count in words.items() if len(word) > 1]:
            with contextlib.redirect_stderr(io.StringIO()):  # it draws a progress bar of its own
                learn_bpe(io.StringIO("".join(counts)), codes, merges, is_dict=True)
        merged = [line.replace(" ", "") for line in codes.getvalue().split("\n")[1:-1]]
        symbols = [letter + end for letter in alphabet for end in ("", "</w>")] + merged
        pieces = [symbol[:-4] if symbol.endswith("</w>") else symbol + "@@" for symbol in symbols]
        return pieces, {_CODES_FILE: codes.getvalue().encode()}

    def _segment(self, word: str) -> list[str]:
        if self._bpe is None:
            return [letter + "@@" for letter in word[:-1]] + [word[-1]]
        self._bpe.cache.clear()  # it would grow with the corpus
        return list(self._bpe.segment_tokens([word]))
