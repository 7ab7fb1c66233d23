"""A translator without a model, which records what it is asked."""

import re

from nmtkit import Translator
from nmtkit.languages import split_pair
from nmtkit.translation.options import TranslateOptions
from nmtkit.translation.protocol import Output, SegmentTranslator


def garbled(text):
    """What `Machine` makes of a text: each word but a mask gains an o."""
    return re.sub(r"\b([A-Za-z]{2,})\b", r"\1o", text)


class Machine(SegmentTranslator):
    def __init__(self, languages=("en", "de"), asked=None):
        self.languages = languages
        self.asked = [] if asked is None else asked

    def configured(self, options):
        return Machine(split_pair(options.langs)[0], self.asked) if options.langs else self

    def is_familiar(self, sentence):
        return True

    def translate(self, queries):
        self.asked += [query.text for query in queries]
        return [[Output(garbled(query.text))] for query in queries]


def machine_translator(**options):
    return Translator(Machine(), TranslateOptions(**options))
