"""Subword models. Each turns any normalized text into ids, and those ids into the same text."""

from pathlib import Path
from typing import Any

from nmtkit.files import DamagedError
from nmtkit.text.subwords.base import BOS, EOS, UNK, Subwords
from nmtkit.text.subwords.sentencepiece import SentencePieceBpe, SentencePieceUnigram
from nmtkit.text.subwords.subword_nmt import SubwordNmt
from nmtkit.text.subwords.wordpiece import WordPiece

__all__ = ["BOS", "EOS", "KINDS", "UNK", "Subwords", "load_subwords"]

KINDS: dict[str, type[Subwords]] = {
    model.kind: model for model in (SentencePieceBpe, SentencePieceUnigram, SubwordNmt, WordPiece)
}


def load_subwords(folder: Path, described: dict[str, Any]) -> Subwords:
    """Load the model in a folder whose document holds what `Subwords.describe` gave."""
    kind = described["kind"]
    if kind not in KINDS:
        raise DamagedError(f"{folder} uses subwords of the kind {kind!r}, which this nmtkit does not know.")
    return KINDS[kind].load(folder, described["hash"])
