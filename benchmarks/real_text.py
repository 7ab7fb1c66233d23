"""Measure the text pipeline with a real model. docs/tasks/real-text.md describes the sets and the figures.

python benchmarks/real_text.py sentences newstest2014.en newstest2014.de
python benchmarks/real_text.py tags dev.en dev.de
python benchmarks/real_text.py terms iate.414.en iate.414.de iate.414.terminology.tsv
python benchmarks/real_text.py alignments enfr.src-tgt enfr.gold --langs en-fr
"""

import argparse
import html
import logging
import re
import time
from pathlib import Path
from xml.etree import ElementTree

from sacrebleu import corpus_bleu

from nmtkit import Translator
from nmtkit.formats.corpus.glossary import load_glossary
from nmtkit.formats.lines import read_lines
from nmtkit.text.glossary import Glossary, Term
from nmtkit.translation.seq2seq.alignment import align_pairs

BLOCK = 500  # two ways of translating take turns at this many lines, because a machine's speed drifts


def bleu(outputs, references):
    return f"{corpus_bleu(outputs, [references]).score:.2f}"


def take_turns(count, *ways):
    """For each way of translating a slice of the lines: its outputs, and its seconds."""
    outputs = [[] for _ in ways]
    seconds = [0.0 for _ in ways]
    for start in range(0, count, BLOCK):
        for index, way in enumerate(ways):
            began = time.perf_counter()
            outputs[index] += way(slice(start, start + BLOCK))
            seconds[index] += time.perf_counter() - began
    return outputs, seconds


def in_fives(lines):
    return [" ".join(lines[start : start + 5]) for start in range(0, len(lines), 5)]


def sentences(translator, sources, references):
    (bare, full), (bare_seconds, full_seconds) = take_turns(
        len(sources),
        lambda part: translator.translate(sources[part], split="none", protect=False),
        lambda part: translator.translate(sources[part]),
    )
    print(f"without the pipeline: BLEU {bleu(bare, references)}, {bare_seconds:.0f} s")
    print(f"with the pipeline: BLEU {bleu(full, references)}, {full_seconds:.0f} s")
    paragraphs = translator.translate(in_fives(sources))
    print(f"five to a line: BLEU {bleu(paragraphs, in_fives(references))}")
    print(f"one to a line, then joined: BLEU {bleu(in_fives(full), in_fives(references))}")


def without_tags(line):
    return html.unescape(re.sub("<[^<>]*>", "", line))


def structure(line):
    """The elements, nested and in order. None if the line is not well formed."""

    def of(element):
        return element.tag, sorted(element.attrib.items()), [of(child) for child in element]

    try:
        return of(ElementTree.fromstring(f"<root>{line}</root>"))
    except ElementTree.ParseError:
        return None


def tags(translator, sources, references):
    pairs = [pair for pair in zip(sources, references, strict=True) if "<" in pair[0]]
    sources, references = zip(*pairs, strict=True)
    outputs = translator.translate(sources, markup="xml")
    bare = translator.translate(map(without_tags, sources))
    whole = sum(
        structure(output) is not None
        and sorted(re.findall("<[^<>]*>", output)) == sorted(re.findall("<[^<>]*>", source))
        for source, output in zip(sources, outputs, strict=True)
    )
    same = sum(structure(one) == structure(other) for one, other in zip(outputs, references, strict=True))
    plain = list(map(without_tags, references))
    print(f"{len(sources)} lines with tags; {whole} well formed with all their tags")
    print(f"the reference's structure: {same / len(sources):.1%}")
    print(f"BLEU without the tags {bleu(list(map(without_tags, outputs)), plain)}, bare {bleu(bare, plain)}")


class GlossaryByLine(Glossary):
    """These sets give each line its own terms."""

    def __init__(self, sources, terms):
        self.glossaries = {
            source: load_glossary(own, ("", "")) for source, own in zip(sources, terms, strict=True)
        }

    def find(self, sentence, excluded) -> list[Term]:
        own = self.glossaries.get(sentence) or next(
            glossary for source, glossary in self.glossaries.items() if sentence in source
        )
        return own.find(sentence, excluded)


def terms(translator, sources, references, rows):
    cells = [[cell for cell in row.split("\t")[2:] if cell] for row in rows]
    wanted = [dict(zip(own[::2], own[1::2], strict=True)) for own in cells]
    glossary = GlossaryByLine(sources, wanted)

    def with_glossary(part):
        return translator.translate(sources[part], glossary=glossary)

    results = take_turns(len(sources), lambda part: translator.translate(sources[part]), with_glossary)
    for name, outputs, seconds in zip(("without", "with"), *results, strict=True):
        hits = [term in output for own, output in zip(wanted, outputs, strict=True) for term in own.values()]
        print(
            f"{name}: {sum(hits) / len(hits):.1%} of terms, BLEU {bleu(outputs, references)}, {seconds:.0f} s"
        )


def alignments(translator, lines, gold):
    pairs = [tuple(line.split("|||")) for line in lines]
    right = total = 0
    for links, line in zip(
        align_pairs(translator.model.decoder(translator.options), list(enumerate(pairs))), gold, strict=True
    ):
        found = {f"{source + 1}-{target + 1}" for source, target in links}
        sure = {link for link in line.split() if "-" in link}
        possible = set(line.replace("p", "-").split())
        right += len(found & sure) + len(found & possible)
        total += len(found) + len(sure)
    print(f"AER {100 * (1 - right / total):.1f}")


def main():
    measures = {measure.__name__: measure for measure in (sentences, tags, terms, alignments)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--langs", default="en-de")
    arguments = parser.parse_args()
    logging.getLogger("nmtkit").setLevel(logging.ERROR)
    translator = Translator.load(arguments.model, langs=arguments.langs, precision="int8")
    measures[arguments.measure](translator, *(list(read_lines(path)) for path in arguments.files))


if __name__ == "__main__":
    main()
