"""Word alignments: `nmtkit align`, and the choice of layers."""

from pathlib import Path

import numpy as np
from helpers import decoder_of, nmtkit, write_pairs

from nmtkit import Translator
from nmtkit.search.request import Hypothesis
from nmtkit.text.links import link_each_word
from nmtkit.translation.seq2seq.alignment import Unaligned
from nmtkit.translation.seq2seq.alignment_layers import alignment_layers


def test_each_pair_gets_a_line_of_links_within_its_words(trained, pairs):
    given = [*pairs[2][:3], ("", "a"), ("Hund " * 500, "dog")]
    write_pairs("text", given)
    result = nmtkit("align", "--model", trained, "text.de", "text.en").ok()
    *lines, blank, too_long = result.out.split("\n")[:-1]
    assert (blank, too_long) == ("", "") and "line 5" in result.err
    for line, (source, target) in zip(lines, given[:3], strict=True):
        links = [tuple(map(int, link.split("-"))) for link in line.split()]
        assert links and all(i < len(source.split()) and j < len(target.split()) for i, j in links)


def test_files_of_different_lengths_are_refused(trained):
    Path("a").write_text("x\ny\n")
    Path("b").write_text("x\n")
    nmtkit("align", "--model", trained, "a", "b").refused("a has 2 lines", "b has 1")


def test_the_words_of_later_sentences_are_counted_on(trained):
    sentence = "Der Hund sieht die Katze."
    (one,), (two,) = Translator.load(trained).hypotheses(
        [sentence, f"{sentence}  {sentence}"], alignments=True
    )
    size = len(one.text.split())
    assert two.alignment == one.alignment + [(i + 5, j + size) for i, j in one.alignment]


def test_links_follow_the_attention_through_subwords(trained):
    decoder = decoder_of(Translator.load(trained))
    line = "Ein Zebra☃  rennt 10\u00a0km!"
    (ids,) = decoder.source_subwords.encode([line.replace("  ", " ")])
    copy = Hypothesis(ids, 0, 0, attention=np.eye(len(ids) + 1))
    links = Unaligned(decoder, line, ids, line, copy)()
    assert link_each_word(line, line, [links]) == [(word, word) for word in range(4)]


def test_a_real_model_aligns_reordered_words_with_its_early_layers(t5, t5_small):
    layers, at_input = alignment_layers(decoder_of(t5))
    assert at_input and layers.stop <= 3
    write_pairs("text", [("I have read the red book", "Ich habe das rote Buch gelesen")], ("en", "de"))
    out = nmtkit("align", "--model", t5_small, "--langs", "en-de", "text.en", "text.de").ok().out
    assert {"0-0", "2-5", "4-3", "5-4"} <= set(out.split())
