"""A checkpoint is read as its makers meant: its softmax, its languages and its generation settings."""

import json
import resource
import shutil
from pathlib import Path

import checkpoints
import pytest
import torch
from helpers import nmtkit, spawn

from nmtkit import Translator

SOURCES = ["Der Hund sieht uns.", "Heute hört die alte Frau den kleinen Vogel.", "Wir"]
PLAIN = {"precision": "fp32", "split": "none", "protect": False}


@pytest.fixture
def folder():
    Path("published").mkdir()
    return Path("published")


@pytest.fixture(params=["engine", "torch"])
def search(request, monkeypatch):
    if request.param == "torch":
        monkeypatch.setenv("NMTKIT_NATIVE", "0")


def generate(built, source, **settings):
    """transformers' greedy output, without the target prefix and the end token."""
    inputs = built.tokenizer(built.prefix + source, return_tensors="pt")
    ids = built.model.generate(**inputs, num_beams=1, max_new_tokens=20, forced_eos_token_id=None, **settings)
    return built.tokenizer.convert_ids_to_tokens(ids[0, 1:])


def test_marians_padding_takes_no_share_of_the_softmax(folder, pairs, search):
    built = checkpoints.marian(folder, pairs)
    pad = built.tokenizer.pad_token_id
    built.model.final_logits_bias[0, pad] = 8
    built.model.save_pretrained(folder)
    batch = built.tokenizer(built.prefix + SOURCES[0], text_target="The dog sees us.", return_tensors="pt")
    logits = built.model(**batch).logits[0].detach()
    logits[:, pad] = -torch.inf
    wanted = -torch.nn.functional.cross_entropy(logits, batch["labels"][0], reduction="sum")
    found = Translator.load(folder, langs="de-en").score(SOURCES[:1], ["The dog sees us."])
    assert found == pytest.approx([float(wanted)], abs=1e-3)


def test_a_marian_model_whose_vocabulary_is_the_targets_alone_is_refused(folder, pairs):
    checkpoints.marian(folder, pairs, share_encoder_decoder_embeddings=False)
    shutil.copy(folder / "target_vocab.json", folder / "vocab.json")
    nmtkit("translate", "--model", folder, stdin="Hund").refused("vocab.json has only", "source.spm")


@pytest.mark.parametrize(
    ("code", "token"), [("ko", "kor_Hang"), ("ps", "pbt_Arab"), ("qu", "quy_Latn"), ("ff", "fuv_Latn")]
)
def test_nllb_takes_the_short_code_of_each_language(folder, pairs, code, token):
    checkpoints.nllb(folder, pairs)
    translator = Translator.load(folder)
    scores = [translator.score(["Hund"], ["dog"], langs=f"de-{name}") for name in (code, token, "en")]
    assert scores[0] == scores[1] != scores[2]


def test_a_model_for_a_group_of_languages_takes_its_members(folder, pairs):
    checkpoints.marian(folder, pairs)
    checkpoints.edit_json(folder / "tokenizer_config.json", source_lang="roa")
    assert nmtkit("translate", "--model", folder, "--langs", "pt-en", stdin="O cão.\n").ok().out.strip()


@pytest.mark.parametrize(
    "settings",
    [
        {"no_repeat_ngram_size": 1},
        {"no_repeat_ngram_size": 2},
        {"no_repeat_ngram_size": 3, "repetition_penalty": 1.1},
        {"repetition_penalty": 3.0},
        {"min_length": 12},
        {"min_new_tokens": 9},
    ],
    ids=str,
)
def test_greedy_search_applies_a_checkpoints_settings_as_transformers_does(folder, pairs, search, settings):
    built = checkpoints.marian(folder, pairs)
    banned = [built.tokenizer.convert_tokens_to_ids(piece) for piece in ("<pad>", "<unk>", "▁")]
    built.model.final_logits_bias[0, banned] = -100
    if any(key.startswith("min") for key in settings):
        built.model.final_logits_bias[0, built.tokenizer.eos_token_id] = 20
    built.model.generation_config.eos_token_id = built.tokenizer.eos_token_id
    built.model.save_pretrained(folder)
    checkpoints.edit_json(folder / "generation_config.json", **settings)
    found = Translator.load(folder, langs="de-en").hypotheses(SOURCES, beam=1, **PLAIN)
    wanted = [generate(built, source, **settings) for source in SOURCES]
    assert wanted != [generate(built, source) for source in SOURCES]
    assert [[*best.tokens, "</s>"][:20] for (best,) in found] == wanted


@pytest.mark.parametrize("options", [{"n_best": 3}, {"sample": True, "seed": 1, "top_k": 5}], ids=str)
def test_both_searches_apply_those_settings_alike(folder, pairs, monkeypatch, options):
    checkpoints.bart(folder, pairs)
    settings = {"no_repeat_ngram_size": 2, "repetition_penalty": 1.3, "min_length": 10}
    checkpoints.edit_json(folder / "generation_config.json", **settings)
    results = []
    for native in "10":
        monkeypatch.setenv("NMTKIT_NATIVE", native)
        found = Translator.load(folder).hypotheses(SOURCES, **options, **PLAIN)
        results.append([one for ranked in found for one in ranked])
    assert [one.tokens for one in results[0]] == [one.tokens for one in results[1]]
    assert [one.score for one in results[0]] == pytest.approx([one.score for one in results[1]], abs=1e-3)
    for one in results[0]:
        assert len(one.tokens) >= 8
        assert len(set(zip(one.tokens, one.tokens[1:], strict=False))) == len(one.tokens) - 1


def test_an_mbart_that_forces_its_target_language_keeps_to_it(folder, pairs):
    built = checkpoints.mbart50(folder, pairs)
    wanted = Translator.load(folder).translate(SOURCES, langs="de-en")
    checkpoints.edit_json(folder / "generation_config.json", forced_bos_token_id=built.forced)
    assert Translator.load(folder).translate(SOURCES, langs="de-en") == wanted
    nmtkit("translate", "--model", folder, "--langs", "de-fr", stdin="Hund").refused("into en_XX")


@pytest.mark.parametrize("family", ["mbart50", "m2m100"])
def test_the_language_codes_need_not_be_in_the_files(folder, pairs, family):
    getattr(checkpoints, family)(folder, pairs)
    wanted = Translator.load(folder).score(SOURCES, SOURCES, langs="de-fr")
    (folder / "special_tokens_map.json").unlink()
    assert Translator.load(folder).score(SOURCES, SOURCES, langs="de-fr") == wanted


def test_a_deep_model_loads_with_few_file_descriptors(folder, pairs):
    sizes = {"d_model": 256, "encoder_ffn_dim": 256, "decoder_ffn_dim": 256}
    checkpoints.marian(folder, pairs, encoder_layers=8, decoder_layers=8, **sizes)
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))}
    result = spawn(
        "translate", "--model", folder, "--langs", "de-en", "--beam", 1, stdin=b"Hund\n", **limited
    )
    assert result.ok().out.strip()
    assert json.loads(nmtkit("info", folder, "--json").ok().out)["parameters"] > 5e6
