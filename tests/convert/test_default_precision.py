"""A converted model translates in int8 by default, unless that changes its predictions."""

import dataclasses
from pathlib import Path

import checkpoints
import numpy as np
import pytest
from helpers import nmtkit

from nmtkit import Translator
from nmtkit.convert import precision
from nmtkit.convert.resolve import resolve_model
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.store.model import LoadedModel

LINE = "Der Hund sieht die Katze."


@pytest.fixture
def checked(trained):
    model = precision.with_fastest_precision(LoadedModel.load(trained / "model"))
    model.save(Path("checked"))
    return model


def score_of(model, **options):
    return Translator.load(model, **options).hypotheses([LINE])[0][0].score


def test_a_model_that_agrees_translates_in_int8_and_fp32_is_as_before(checked, trained):
    assert LoadedModel.load(Path("checked")).precision == "int8"
    assert score_of("checked") == score_of(trained, precision="int8") != score_of(trained)
    assert score_of("checked", precision="fp32") == score_of(trained)


def test_given_text_is_still_scored_in_fp32(checked, trained):
    ours, exact = (Translator.load(one).score([LINE], ["The dog sleeps."]) for one in ("checked", trained))
    assert ours == exact


def test_a_model_that_int8_ruins_keeps_fp32(checked):
    """Scaling one input of a matrix up, and its weights down, changes nothing in fp32."""
    weights = dict(checked.weights)
    for name in [name for name in weights if name.endswith("feed_forward.inner.weight")]:
        factors = np.ones(len(weights[name]), np.float32)
        factors[::8] = 1e4
        weights[name] = weights[name] * factors[:, None]
        weights[name.replace("weight", "bias")] = weights[name.replace("weight", "bias")] * factors
        weights[name.replace("inner", "outer")] = weights[name.replace("inner", "outer")] / factors
    assert precision.with_fastest_precision(dataclasses.replace(checked, weights=weights)).precision == "fp32"


def test_only_the_default_prunes_the_beam(checked, trained):
    def margin(folders, **runtime):
        return Decoder.load(folders, Runtime("cpu", **runtime)).options().beam_margin

    both = [Path("checked"), trained / "model"]
    assert margin(both[:1], precision=None, fast=True) < margin(both[:1], precision=None) <= 2
    own = checked.search.beam_margin
    assert margin(both[:1], precision="fp32") == margin(both[:1], precision="int8") == own
    assert margin(both, precision=None) == own


@pytest.mark.parametrize(
    ("gap", "wanted"), [((0, 1), "int8"), ((1, 0), "fp32"), ((0, 5), "fp32"), (None, "fp32")]
)
def test_the_cache_and_import_both_check(pairs, monkeypatch, gap, wanted):
    monkeypatch.setattr(precision, "disagreement", lambda _: gap and precision.Disagreement(*gap))
    Path("published").mkdir()
    checkpoints.t5(Path("published"), pairs)
    assert LoadedModel.load(resolve_model(Path("published"))).precision == wanted
    nmtkit("import", "huggingface", "published", "--out", "imported").ok()
    assert LoadedModel.load(Path("imported")).precision == wanted
