"""Subword models. Each turns normalized text into ids, and those ids into the same text."""

from nmtkit.vocab.base import GAP, PLAIN_TEMPLATE, Subwords
from nmtkit.vocab.template import Template
from nmtkit.vocab.vocabulary import KINDS, Sizes, Vocabulary, VocabularyDescription, by_language

__all__ = [
    "GAP",
    "KINDS",
    "PLAIN_TEMPLATE",
    "Sizes",
    "Subwords",
    "Template",
    "Vocabulary",
    "VocabularyDescription",
    "by_language",
]
