"""Measure the checks and repairs with t5-small. docs/tasks/real-text.md has the figures.

python benchmarks/checks.py newstest2013.en spa_Latn.devtest fra_Latn.devtest zho_Hans.devtest
"""

import logging
import sys
from pathlib import Path

from nmtkit import Translator
from nmtkit.formats.lines import read_lines

LONG_SENTENCES = 16


def groups_of_sentences(lines):
    """Runs of plain statements that have 100 to 140 words together."""
    plain = [line for line in lines if line.find(".") == len(line) - 1 and not set(line) & set('"?!')]
    group = []
    for line in plain[::2]:
        group.append(line)
        words = count_words(group)
        if words >= 100:
            if words <= 140:
                yield group
            group = []


def count_words(lines):
    return sum(len(line.split()) for line in lines)


def joined(group, joiner):
    first, *rest = (line[:-1] for line in group)
    return joiner.join([first, *(line[0].lower() + line[1:] for line in rest)]) + "."


def main(english, *others):
    logging.disable(logging.WARNING)
    translator = Translator.load("google-t5/t5-small", langs="en-de", precision="int8")
    groups = list(groups_of_sentences(read_lines(Path(english))))[:LONG_SENTENCES]
    alone = count_words(translator.translate(line for group in groups for line in group))
    for joiner in (", and ", ", ", " "):
        together = count_words(translator.translate(joined(group, joiner) for group in groups))
        print(f"joined by {joiner!r}: {together / alone:.1%} of the words")
    for path in (*others, english):
        found = translator.hypotheses(read_lines(Path(path)))
        print(f"{path}: {sum(bool(best.warnings) for (best,) in found) / len(found):.2%} have a warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
