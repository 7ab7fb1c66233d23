"""Subword models. Each turns normalized text into ids, and those ids into the same text."""

from nmtkit.text.subwords.base import BOS, EOS, UNK, Bans, Subwords
from nmtkit.text.subwords.vocabulary import KINDS, Sizes, Vocabulary

__all__ = ["BOS", "EOS", "KINDS", "UNK", "Bans", "Sizes", "Subwords", "Vocabulary"]
