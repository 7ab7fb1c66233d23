"""Embeddings that start from word vectors."""

from pathlib import Path

import pytest
import torch
from helpers import assert_same_weights, load_module, nmtkit
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.errors import InputError
from nmtkit.formats.corpus.vectors import read_vectors
from nmtkit.store.model import LoadedModel

WORDS = {"dog": 1, "hund": 2, "the": 3, "aardvark": 4}


def read(text, words=("a", "B", "missing")):
    return {word: vector.tolist() for word, vector in read_vectors(text.split("\n"), "v", words, 2).items()}


def write_vectors(name="v.txt", sign=1):
    Path(name).write_text("".join(f"{word}{f' {sign * value}' * 16}\n" for word, value in WORDS.items()))


def row(model, language, word):
    source, target = load_module(model.folder).embeddings()
    ((index,),) = model.vocabulary[language].encode([word])
    return (source if language == model.direction.source and source is not None else target)[index]


@pytest.mark.parametrize(
    "text",
    [
        "a 1 2\nb 3 4\n",
        "3 2\na 1.0 2e0 \nb 3 4 \nc 5 6 \n",
        "A 9 9\n\na\t1  2\n. . . 0 0\n\xa0 0 0\nb 9 9\nB 3 4\na 9 9\n12 0 0",
    ],
    ids=["glove", "word2vec", "odd words"],
)
def test_the_formats_agree_and_only_wanted_words_are_kept(text):
    assert read(text) == {"a": [1, 2], "B": [3, 4]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nunwanted 1", "line 2: a vector of 1 numbers, where the embeddings have 2"),
        ("a 1 2\nunwanted 1 2 3", "line 2: a vector of 3"),
        ("a 1 2 3", "line 1: .*model.d_model"),
        ("5 300", "line 1: a vector of 300"),
        ("a 1,5 2", "line 1: these are not 2 numbers"),
        ("\na 1e99 2", "line 2: .*infinite"),
    ],
    ids=range(6),
)
def test_a_bad_vector_is_named_by_its_line(text, message):
    with pytest.raises(InputError, match=f"^v, {message}"):
        read(text)


@given(st.text("aB1.e- \t\n"))
def test_any_text_gives_vectors_or_our_own_error(text):
    try:
        assert all(len(vector) == 2 for vector in read(text).values())
    except InputError as error:
        assert str(error).startswith("v, line")


def test_frozen_vectors_stay_and_a_resumed_run_needs_no_file(recipe):
    write_vectors()
    train = (
        "train",
        recipe,
        "train.embeddings=v.txt",
        "train.rescale_embeddings=false",
        "train.freeze_embeddings=true",
    )
    assert "v.txt covers" in nmtkit(*train, "train.max_steps=4", "--out", "whole").ok().err
    nmtkit(*train, "train.max_steps=2", "--out", "parts").ok()
    Path("v.txt").unlink()
    nmtkit(*train, "train.max_steps=4", "--out", "parts").ok()
    assert_same_weights("whole", "parts")
    model = LoadedModel.load(Path("parts/model"))
    assert [row(model, "en", word).unique().tolist() for word in ("dog", "Hund")] == [[1], [2]]
    nmtkit(*train[:-1], "--out", "parts").refused("train.freeze_embeddings")


@pytest.mark.parametrize("arch", ["transformer-tiny", "gru"])
def test_each_side_can_have_its_own_trainable_vectors(texts, arch):
    write_vectors()
    write_vectors("source.txt", -1)
    Path("r.yaml").write_text(
        f"data: {{train: {texts}/train, rows: 200, hold_out: 2, source: de, target: en, subwords: word,\n"
        "  separate_vocabularies: true}\n"
        f"model: {{arch: {arch}, d_model: 16}}\n"
        "train: {max_steps: 1, warmup_steps: 1, lr: 0.01, embeddings: v.txt, source_embeddings: source.txt}\n"
    )
    nmtkit("train", "r.yaml", "search.max_extra_tokens=0", "train.rescale_embeddings=false").ok()
    model = LoadedModel.load(Path("runs/r/model"))
    for language, word, start in (("de", "Hund", -2), ("en", "dog", 1)):
        assert 0 < (row(model, language, word) - start).abs().max() < 0.02


def test_rescaled_vectors_keep_their_proportions_at_the_models_own_size(recipe):
    write_vectors()
    keys = "train.embeddings=v.txt", "train.freeze_embeddings=true"
    nmtkit("train", recipe, *keys, "train.max_steps=1", "--out", "run").ok()
    model = LoadedModel.load(Path("run/model"))
    torch.testing.assert_close(2 * row(model, "en", "dog"), row(model, "de", "Hund"))
    assert row(model, "de", "Hund").mean().item() == pytest.approx(16**-0.5, rel=0.3)


def test_vectors_that_do_not_suit_the_model_are_refused(recipe):
    Path("v.txt").write_text("aardvark" + " 1" * 16)
    nmtkit("train", recipe, "train.embeddings=v.txt").refused("v.txt", "no entry")
    nmtkit("train", recipe, "train.embeddings=absent.txt").refused("absent.txt")
    nmtkit("train", recipe, "train.source_embeddings=v.txt").refused("data.separate_vocabularies")
    nmtkit("train", recipe, "train.freeze_embeddings=true").refused("Set embeddings")
    nmtkit("train", recipe, "train.embeddings=v.bin.gz").refused("binary")
    Path("v.zip").write_bytes(b"PK\x03\x04")
    nmtkit("train", recipe, "train.embeddings=v.zip").refused("zip archive")
