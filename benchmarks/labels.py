"""How often a model's translation of a short label is the one that an application's translators chose.

python benchmarks/labels.py en-de CATALOGUE.po...
"""

import logging
import random
import re
import sys
from unittest import mock

import polib

from nmtkit import Translator

SAMPLE = 600


def read_labels(paths):
    """Labels of one to three words, without the marks of their access keys."""
    labels = {}
    for path in sorted(paths):
        for entry in polib.mofile(path) if path.endswith(".mo") else polib.pofile(path).translated_entries():
            source, target = (text.replace("_", "") for text in (entry.msgid, entry.msgstr))
            if target and re.fullmatch(r"[A-Z][a-z]+( [A-Za-z][a-z]*){0,2}", source):
                labels.setdefault(source, target)
    return dict(random.Random(0).sample(sorted(labels.items()), min(SAMPLE, len(labels))))


def main(langs, *paths):
    logging.disable(logging.WARNING)
    labels = read_labels(paths)
    translator = Translator.load("google-t5/t5-small", langs=langs, precision="int8")

    def matches():
        return sum(map(str.__eq__, translator.translate(labels), labels.values()))

    with mock.patch("nmtkit.translation.pipeline.is_label", return_value=False):
        alone = matches()
    print(f"of {len(labels)} labels, {alone} match when translated alone, and {matches()} by the vote")


if __name__ == "__main__":
    main(*sys.argv[1:])
