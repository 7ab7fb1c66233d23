"""Exported models, run by CTranslate2 itself."""

from pathlib import Path

import ctranslate2
import numpy as np
import pytest
import torch
from helpers import as_model, nmtkit

from nmtkit import Tokenizer, Translator
from nmtkit.convert import ctranslate2 as exporter
from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.models.forced import token_log_probs
from nmtkit.models.registry import ModelConfig
from nmtkit.vocab import PLAIN_TEMPLATE

SMALL = {"encoder_layers": 2, "decoder_layers": 1, "d_model": 16, "d_ff": 24, "heads": 2}


def save(data, settings):
    torch.manual_seed(0)
    spec, vocabulary = ModelConfig.parse(settings), PreparedData(data).vocabulary
    model = spec.build(vocabulary.sizes("de", "en")).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
    as_model(spec, model, vocabulary).save(Path("model"))
    return model


@pytest.mark.parametrize("norm", ["post", "pre"])
@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"positions": kind, "max_distance": 3}
            for kind in ("sinusoidal", "learned", "relative", "rotary", "bucketed")
        ),
        {"gated": True, "activation": "gelu-tanh", "tie_embeddings": False, "embedding_norm": True},
        {"norm_kind": "rms", "biases": False, "scale_outputs": True, "d_k": 4, "d_v": 4},
        *({"activation": kind, "output_bias": True, "scale_embeddings": False} for kind in ("swish", "gelu")),
    ],
)
def test_log_probabilities_match_ours(data, pairs, settings, norm):
    module = save(data, SMALL | settings | {"norm": norm})
    nmtkit("export", "ctranslate2", "model", "--out", "out").ok()
    sides = [list(map(Tokenizer.load("out").encode, side)) for side in zip(*pairs[2], strict=True)]
    subwords = PreparedData(data).vocabulary["de"]
    ours = token_log_probs([module], list(map(subwords.encode, pairs[2])), PLAIN_TEMPLATE)
    for theirs, log_probs in zip(ctranslate2.Translator("out").score_batch(*sides), ours, strict=True):
        assert theirs.log_probs == pytest.approx(log_probs.tolist(), abs=1e-4)


def test_it_translates_as_we_do_and_int8_is_smaller(trained, pairs):
    sources, sizes = [german for german, _ in pairs[2]], []
    wanted = Translator.load(trained).translate(sources, beam=1)
    for options, least in (((), 12), (("--quantize", "int8"), 9)):
        nmtkit("export", "ctranslate2", trained, "--out", "out", *options).ok()
        tokenizer = Tokenizer.load("out")
        # The stored weights are on trial here, and not its int8 products, which vary with the processor.
        results = ctranslate2.Translator("out", compute_type="float32").translate_batch(
            list(map(tokenizer.encode, sources)), beam_size=1
        )
        assert (
            sum(
                tokenizer.decode(one.hypotheses[0]) == text for one, text in zip(results, wanted, strict=True)
            )
            >= least
        )
        sizes.append(Path("out/model.bin").stat().st_size)
    assert sizes[1] < sizes[0]


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        (SMALL | {"attention_window": 4}, "attention_window=4"),
        (SMALL | {"positions": "alibi"}, "alibi"),
        (SMALL | {"d_v": 3}, "d_v"),
        ({"arch": "gru", "d_model": 8, "d_hidden": 8}, "gru"),
    ],
)
def test_what_it_cannot_express_is_refused_by_name(data, settings, name):
    save(data, settings)
    nmtkit("export", "ctranslate2", "model", "--out", "out").refused(name)
    assert not Path("out").exists()


def test_a_wrong_export_is_caught_and_no_other_folder_is_replaced(data, monkeypatch):
    save(data, SMALL)
    nmtkit("export", "ctranslate2", "model", "--out", "model").refused("left alone")
    monkeypatch.setattr(exporter, "sinusoids", lambda length, size: np.zeros((length, size), np.float32))
    nmtkit("export", "ctranslate2", "model", "--out", "out").refused("differ from ours", status=1)
    assert not Path("out").exists()
