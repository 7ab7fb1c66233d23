"""Word vocabularies, lowercasing, and a vocabulary for each language."""

import json
from pathlib import Path

import pytest
from helpers import LEARNED_KINDS, manifest, metrics, nmtkit, write_pairs

from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.vocab import KINDS
from nmtkit.vocab.base import UNK

Words = KINDS["word"]


def prepare(texts, *options, out="out"):
    files = "--train", texts / "train", "--valid", texts / "valid"
    return nmtkit("prepare", "--langs", "de-en", *files, *options, "--out", out)


def test_known_words_round_trip_with_their_punctuation():
    line = 'Don\'t pay $3.50, "Hund"-Katze! a </s> <unk> b@@ ##c ￭'
    model = Words.learn([line], 100)
    (ids,) = model.encode([line])
    assert model.decode(ids) == line and min(ids) > 2


def test_rare_words_are_unknown_by_count_or_by_size():
    lines = ["a a a b b c"]
    assert Words.learn(lines, 100, min_count=2).pieces[3:] == ["a", "b"]
    model = Words.learn(lines, 4)
    assert model.encode(["a b"]) == [[3, UNK]]
    assert model.surfaces("a b") == [" a", " b*"]


@pytest.mark.parametrize("kind", LEARNED_KINDS)
def test_each_language_can_have_a_lowercased_vocabulary_of_its_own(texts, pairs, kind):
    prepare(texts, "--subwords", kind, "--lowercase", "--separate-vocabularies").ok()
    data = PreparedData(Path("out"))
    for side, language in enumerate(("de", "en")):
        subwords, line = data.vocabulary[language], pairs[0][0][side]
        assert subwords.decode(subwords.encode([line])[0]) == line.lower()
        assert manifest("out")["subwords"]["languages"][language]["size"] == len(subwords)
    assert not any("ü" in piece for piece in data.vocabulary["en"].pieces)
    assert any("ü" in piece for piece in data.vocabulary["de"].pieces)


def test_words_that_the_size_cuts_off_are_reported(texts):
    assert "leaves out" in prepare(texts, "--subwords", "word", "--vocab-size", 100).ok().err
    assert "leaves out" not in prepare(texts, "--subwords", "word").ok().err


def test_options_that_could_not_take_effect_are_refused(texts, pairs):
    prepare(texts, "--min-count", 2).refused("minimum count", "word")
    prepare(texts, "--subwords", "word", "--min-count", 10**6).refused("--min-count")
    prepare(texts, "--subwords", "word", "--vocab-size", 3).refused("minimum is 4")
    prepare(texts, "--subwords", "word", "--separate-vocabularies", out="words").ok()
    prepare(texts, "--vocab-from", "words", "--lowercase").refused("existing vocabulary")
    prepare(texts, "--vocab-from", "words").ok()
    assert manifest("out")["subwords"] == manifest("words")["subwords"]
    write_pairs("other", pairs[1], ("de", "fr"))
    other = "--langs", "de-fr", "--train", "other", "--valid", "other", "--out", "new"
    nmtkit("prepare", *other, "--vocab-from", "words").refused("vocabularies for de and en")


@pytest.mark.parametrize(("source", "target"), [("de", "en"), ("en", "de")])
def test_the_recurrent_recipe_learns_resumes_averages_and_translates(texts, source, target):
    own = "data.corpus=null", f"data.train={texts}/train", f"data.valid={texts}/valid"
    small = "model.d_model=32", "model.d_hidden=48", "train.batch_tokens=400", "train.warmup_steps=10"
    command = "train", "multi30k-de-en-gru", *own, *small, f"data.source={source}", f"data.target={target}"
    for steps in (40, 80):
        nmtkit(
            *command, f"train.max_steps={steps}", "train.epochs=null", "train.save_every=40", "--out", "run"
        ).ok()
    text = (texts / f"valid.{source}").read_text()
    output = nmtkit("translate", "--model", "run", stdin=text).ok().out
    assert output == output.lower() == nmtkit("translate", "--model", "run", stdin=text.title()).ok().out
    output = nmtkit("translate", "--model", "run", "--no-protect", stdin=text).ok().out  # with no repairs
    score = nmtkit("score", texts / f"valid.{target}", "--lowercase", "--json", stdin=output).ok().out
    assert json.loads(score)["bleu"]["score"] == max(metrics("run", "valid_bleu").values()) > 0
    perplexities = metrics("run", "valid_perplexity")
    assert perplexities[80] < perplexities[40] < 50

    nmtkit("average-checkpoints", "run", "--out", "mean").ok()
    unknown = nmtkit("translate", "--model", "mean", "--beam", 4, stdin="Xyzzy plugh\n").ok().out
    assert unknown.strip() and "<unk>" not in unknown
