"""The compiled decoder against the plain one."""

import ctypes
import shutil
import typing

import pytest
import torch
from helpers import nmtkit
from torch.testing import assert_close

from nmtkit.engine import build
from nmtkit.engine.engine import Engine
from nmtkit.errors import NmtkitError
from nmtkit.models.base import pack_sources
from nmtkit.models.registry import ModelSpec
from nmtkit.models.search.beam import beam_search
from nmtkit.models.transformer import TransformerConfig
from nmtkit.search.settings import SearchSettings
from nmtkit.vocab import BOS, EOS, Bans, Sizes

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

VARIANTS = {
    "plain": {},
    "pre-norm": {"norm": "pre", "d_model": 64, "d_ff": 600},
    "odd-sizes": {"d_model": 13, "d_ff": 7, "heads": 3, "d_k": 5, "d_v": 35},
    "marian": {"activation": "swish", "output_bias": True, "scale_embeddings": False},
    "gelu": {"activation": "gelu"},
    **{
        f"{positions}-window-{window}": {
            "positions": positions,
            "attention_window": window,
            "max_distance": 2,
        }
        for positions in typing.get_args(TransformerConfig.model_fields["positions"].annotation)
        for window in (None, 3)
    },
}
SOURCES = [list(range(5, 25)), [12], [13, 14, 15], [7, 7]]


def make(settings, sizes=Sizes(150, 30)):  # noqa: B008
    torch.manual_seed(0)
    small = {"encoder_layers": 2, "decoder_layers": 2, "d_model": 24, "d_ff": 40, "heads": 2}
    model = ModelSpec.parse(small | settings).build(sizes).eval().requires_grad_(False)
    for weight in model.parameters():  # biases and norms start too plain to show a mix-up
        weight += 0.1 * torch.randn_like(weight)
    return model


def assert_same_steps(model, engine, tolerance, threads=1):
    steppers, tokens = (
        [model.start(pack_sources(SOURCES)), engine.start(SOURCES, threads)],
        torch.full((4, 1), BOS),
    )
    for step in range(12):
        assert_close(*(stepper.step(tokens) for stepper in steppers), atol=tolerance, rtol=0)
        kept = torch.arange(step in (3, 7, 10), len(tokens))
        parents = torch.randint(tokens.shape[1], (len(kept), 1 + step % 5))
        for stepper in steppers:
            stepper.keep(kept)
            stepper.reorder(parents)
        tokens = torch.randint(3, 150, parents.shape)


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
@pytest.mark.parametrize(("int8", "tolerance"), [(False, 5e-5), (True, 0.4)])
def test_its_steps_are_the_models(settings, int8, tolerance):
    model = make(settings)
    assert_same_steps(model, model.engine(int8=int8), tolerance)


@pytest.mark.parametrize("lanes", [4, 16])
def test_other_widths_of_vector_compute_the_same(lanes, tmp_path):
    """As other processors have them, though without their own instructions."""
    build.compile_library("decoder", tmp_path / "other.so", [(f"-DLANES={lanes}", "-O0", "-fopenmp-simd")])
    for settings in (VARIANTS["odd-sizes"], VARIANTS["pre-norm"]):
        model = make(settings)
        for int8, tolerance in ((False, 5e-5), (True, 0.4)):
            assert_same_steps(model, Engine(ctypes.CDLL(tmp_path / "other.so"), model, int8=int8), tolerance)


@pytest.mark.parametrize(("beam", "n_best"), [(1, 1), (2, 2), (4, 1), (5, 3), (200, 7)])
@pytest.mark.parametrize("alpha", [0, 0.6, 2])
@pytest.mark.parametrize("ending", [0, 4])
@pytest.mark.parametrize("margin", [None, 0.7])
def test_its_search_finds_what_the_plain_one_finds(beam, n_best, alpha, ending, margin):
    model = make(VARIANTS["marian"])
    model.bias[EOS] += ending
    model.bias[5:9] += 3
    settings, caps, bans = (
        SearchSettings(beam=beam, length_penalty=alpha, beam_margin=margin),
        [9, 1, 6, 3],
        Bans([0, 1, 5], [6, 7]),
    )
    plain = beam_search(model.start(pack_sources(SOURCES)), caps, settings, torch.device("cpu"), bans, n_best)
    found = model.engine(int8=False).start(SOURCES, 1).beam_search(caps, settings, bans, n_best)
    for ours, theirs in zip(found, plain, strict=True):
        assert [one.tokens for one in ours] == [one.tokens for one in theirs]
        assert [one.score for one in ours] == pytest.approx([one.score for one in theirs], abs=1e-4)


@pytest.mark.parametrize("int8", [False, True])
def test_no_bit_depends_on_the_batch_or_the_threads(int8):
    engine, settings = make(VARIANTS["pre-norm"]).engine(int8=int8), SearchSettings()
    apart = [engine.start([ids], 1).beam_search([8], settings, Bans(), 2)[0] for ids in SOURCES]
    assert engine.start(SOURCES * 20, 2).beam_search([8] * 80, settings, Bans(), 2) == apart * 20


def test_d6_nan_scores_are_named():
    model = make({})
    model.decoder[0].feed_forward.outer.bias[0] = torch.nan
    with pytest.raises(NmtkitError, match="NaN"):
        model.engine(int8=False).start(SOURCES, 1).beam_search([5] * 4, SearchSettings(), Bans())


def test_without_a_compiler_torch_translates_the_same_and_int8_falls_back(
    trained, data, tmp_path, monkeypatch
):
    command, text = ("translate", "--model", trained), (data / "test.de").read_text()
    wanted = nmtkit(*command, stdin=text).ok()
    assert wanted.err == nmtkit(*command, "--precision", "int8", stdin=text).ok().err == ""
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setattr(build, "_HERE", tmp_path)
    monkeypatch.setattr(build, "_load", build._load.__wrapped__)
    result = nmtkit(*command, "--precision", "int8", stdin=text).ok()
    assert result.out == wanted.out
    assert "Install a C compiler" in result.err and "Falling back to fp32" in result.err
