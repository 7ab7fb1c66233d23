"""The C engine against the torch models, given the same requests."""

import ctypes
import os
import shutil
import typing

import numpy as np
import pytest
import torch
from helpers import NO_SPECIAL_TOKENS, SYMBOLS, nmtkit, requests_for, tree_rules

from nmtkit.decoding.scheduler import Scheduler
from nmtkit.engine import build
from nmtkit.engine.backend import EngineBackend
from nmtkit.engine.compiler import compile_library
from nmtkit.engine.library import Library, find_library
from nmtkit.engine.model import EngineModel
from nmtkit.engine.packing import exact_format
from nmtkit.models.backend import TorchBackend
from nmtkit.models.registry import ModelConfig
from nmtkit.models.weights import ModuleWeights
from nmtkit.search.rules import Rules
from nmtkit.store.specs import TransformerSpec
from nmtkit.vocab import PLAIN_TEMPLATE, Sizes, Template

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

VARIANTS = {
    "plain": {},
    "pre-norm": {"norm": "pre", "d_model": 64, "d_ff": 600},
    "odd-sizes": {"d_model": 13, "d_ff": 7, "heads": 3, "d_k": 5, "d_v": 35},
    "t5": {"norm": "pre", "norm_kind": "rms", "biases": False, "scale_outputs": True, "norm_epsilon": 1e-3},
    "flan": {"gated": True, "activation": "gelu-tanh", "tie_embeddings": False, "biases": False},
    "bart": {"embedding_norm": True, "positions": "learned", "gated": True},
    "marian": {"activation": "swish", "output_bias": True, "scale_embeddings": False},
    "gelu": {"activation": "gelu"},
    "bf16-cache": {"d_k": 64, "d_v": 32, "positions": "rotary", "attention_window": 5},
    **{
        f"{positions}-window-{window}": {
            "positions": positions,
            "attention_window": window,
            "max_distance": 2,
            "position_buckets": 8,
            "max_bucket_distance": 7,
        }
        for positions in typing.get_args(TransformerSpec.model_fields["positions"].annotation)
        for window in (None, 3)
    },
}
SIZES = Sizes(150, 30)
SOURCES = [list(range(5, 25)), [12], [13, 14, 15], [7, 7]]
MAX_LENGTHS = [9, 1, 6, 3]
END = PLAIN_TEMPLATE.end


def make(settings, sizes=SIZES, seed=0):
    torch.manual_seed(seed)
    small = {"encoder_layers": 2, "decoder_layers": 2, "d_model": 24, "d_ff": 40, "heads": 2}
    module = ModelConfig.parse(small | settings).build(sizes).eval().requires_grad_(False)
    for weight in module.parameters():  # biases and norms start too plain to show a mix-up
        weight += 0.1 * torch.randn_like(weight)
    return module


def engine_for(*modules, sizes=SIZES, int8=False, shortlisted=False, library=None):
    if not library and (other := os.environ.get("ENGINE_UNDER_TEST")):  # such as one with sanitizers
        library = Library(ctypes.CDLL(other))
    library = library or find_library()
    models = [
        EngineModel(library, one.spec, sizes, ModuleWeights(one), int8=int8, shortlisted=shortlisted)
        for one in modules
    ]
    return EngineBackend(library, models)


def run(backend, requests, threads=1):
    return Scheduler(backend).run(requests, threads)


def assert_same_results(requests, *modules, sizes=SIZES):
    """Returns the engine's results."""
    found = run(engine_for(*modules, sizes=sizes), requests)
    for ours, theirs in zip(found, run(TorchBackend(modules), requests), strict=True):
        assert ours
        assert [(one.tokens, one.finish_reason) for one in ours] == [
            (one.tokens, one.finish_reason) for one in theirs
        ]
        assert [one.score for one in ours] == pytest.approx([one.score for one in theirs], abs=1e-4)
    return found


def assert_same_log_probs(module, engine, tolerance):
    rng = np.random.default_rng(0)
    targets = [rng.integers(0, 150, length).tolist() for length in (12, 0, 230, 1)]
    requests = [
        request._replace(rules=Rules(len(target), forced=target), attention_layers=slice(-1, None))
        for request, target in zip(requests_for(SOURCES, MAX_LENGTHS), targets, strict=True)
    ]
    for (ours,), (theirs,) in zip(run(engine, requests), run(TorchBackend([module]), requests), strict=True):
        assert ours.token_log_probs == pytest.approx(theirs.token_log_probs, abs=tolerance)
        np.testing.assert_allclose(ours.attention, theirs.attention, atol=tolerance)


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
def test_the_spec_lists_exactly_the_torch_modules_weights(settings):
    module = make(settings)
    listed = {weight.name: weight.shape for weight in module.spec.weights(SIZES)}
    assert listed == {name: tuple(weight.shape) for name, weight in module.state_dict().items()}


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
@pytest.mark.parametrize(("int8", "tolerance"), [(False, 5e-5), (True, 0.4)])
def test_its_log_probabilities_and_attention_are_the_modules(settings, int8, tolerance):
    module = make(settings)
    assert_same_log_probs(module, engine_for(module, int8=int8), tolerance)


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
def test_its_cache_serves_every_kind_of_model(settings):
    assert_same_results(requests_for(SOURCES, MAX_LENGTHS, n_best=3), make(settings))


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_int8_is_not_swamped_by_an_outlier_in_the_last_norm(norm):
    module = make({"norm": norm, "tie_embeddings": False})
    last_norm = module.decoder_norm if norm == "pre" else module.decoder[-1].around_feed.norm
    last_norm.weight[3] *= 200
    module.output.weight[:, 3] /= 200
    assert_same_log_probs(module, engine_for(module, int8=True), 0.4)


def test_weights_that_fit_in_bf16_lose_nothing():
    module = make({"d_model": 48, "heads": 24})  # with so many heads, a long output takes them in turns
    for weight in module.parameters():
        weight.copy_(weight.bfloat16())
    assert exact_format(module.embedding.weight.numpy()) == "bf16"
    assert exact_format(module.embedding.weight.numpy() * 1.001) == "fp32"
    assert_same_log_probs(module, engine_for(module), 5e-5)


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_other_widths_of_vector_compute_the_same(lanes, tmp_path):
    """As other processors have them, though without their own instructions."""
    compile_library("decoder", tmp_path / "other.so", [(f"-DLANES={lanes}", "-O0", "-fopenmp-simd")])
    library = Library(ctypes.CDLL(tmp_path / "other.so"))
    for settings in (VARIANTS["odd-sizes"], VARIANTS["pre-norm"]):
        module = make(settings)
        for int8, tolerance in ((False, 5e-5), (True, 0.4)):
            assert_same_log_probs(module, engine_for(module, int8=int8, library=library), tolerance)


def with_favourites(end_bonus):
    """A model that likes the banned and blank tokens of RULES."""
    module = make(VARIANTS["marian"])
    module.bias[END] += end_bonus
    module.bias[5:9] += 3
    return module


RULES = Rules(0, banned=(0, 1, 5), blank=(6, 7))


@pytest.mark.parametrize(("beam", "n_best"), [(1, 1), (2, 2), (4, 1), (5, 3), (200, 7)])
@pytest.mark.parametrize("alpha", [0, 0.6, 2])
@pytest.mark.parametrize("end_bonus", [0, 4])
@pytest.mark.parametrize("margin", [None, 0.7])
def test_both_beam_searches_find_the_same(beam, n_best, alpha, end_bonus, margin):
    options = {"beam": beam, "n_best": n_best, "length_penalty": alpha, "beam_margin": margin}
    found = assert_same_results(
        requests_for(SOURCES, MAX_LENGTHS, RULES, **options), with_favourites(end_bonus)
    )
    for one in (one for listed in found for one in listed):
        assert not set(one.tokens) & set(RULES.banned)
        assert set(one.tokens[:2]) - set(RULES.blank)


@pytest.mark.parametrize(
    "narrowing",
    [{}, {"temperature": 0}, {"temperature": 0.5, "top_k": 7}, {"top_p": 0.8}, {"top_k": 999, "top_p": 0.5}],
)
def test_both_samplers_draw_the_same(narrowing):
    requests = requests_for(SOURCES * 10, MAX_LENGTHS * 10, RULES, sample=True, seed=3, **narrowing)
    found = assert_same_results(requests, with_favourites(3))
    assert not any(set(one.tokens) & set(RULES.banned) for (one,) in found)


@pytest.mark.parametrize("options", [{"beam": 1}, {"beam": 3, "n_best": 2}, {"sample": True}])
def test_both_searches_follow_a_template_and_forced_tokens(options):
    template = Template(source_prefix=(20, 21), source_suffix=(4,), target_prefix=(9, 10, 11), end=3)
    forced = [[5, 40, 41], [], [6], [0, 0, 0]]
    requests = [
        request._replace(template=template, rules=request.rules._replace(forced=tokens))
        for request, tokens in zip(requests_for(SOURCES, MAX_LENGTHS, RULES, **options), forced, strict=True)
    ]
    for listed, tokens in zip(assert_same_results(requests, with_favourites(0)), forced, strict=True):
        assert all(one.tokens[: len(tokens)] == tokens and template.end not in one.tokens for one in listed)


@pytest.mark.parametrize("options", [{"beam": 1}, {"beam": 5, "n_best": 2}, {"sample": True}])
@pytest.mark.parametrize("seed", range(4))
def test_both_searches_keep_to_the_tree_rule(options, seed):
    sizes = Sizes(len(SYMBOLS), 30)
    shapes = [(14, 5), (7, 1), (20, 3), (6, 2)]
    requests = [
        request._replace(rules=tree_rules(*shape))
        for request, shape in zip(requests_for(SOURCES, MAX_LENGTHS, **options), shapes, strict=True)
    ]
    assert_same_results(requests, make({}, sizes, seed), sizes=sizes)


def test_both_average_an_ensemble_of_unlike_models():
    members = make(VARIANTS["odd-sizes"]), make(VARIANTS["rotary-window-3"], seed=1)
    assert_same_results(requests_for(SOURCES, MAX_LENGTHS, n_best=3), *members)


@pytest.mark.parametrize("int8", [False, True])
def test_no_bit_depends_on_the_batch_or_the_threads(int8):
    engine = engine_for(make(VARIANTS["pre-norm"]), int8=int8)
    requests = requests_for(SOURCES, [8, 2, 30, 5], n_best=2)
    apart = [run(engine, [request])[0] for request in requests]
    assert run(engine, requests, threads=3) == apart
    assert run(engine, requests * 40, threads=2) == apart * 40


@pytest.mark.parametrize("options", [{}, {"sample": True}, {"sample": True, "top_k": 3}])
def test_nan_scores_give_no_hypothesis(options):
    module = make({})
    module.decoder[0].feed_forward.outer.bias[0] = torch.nan
    assert (
        run(engine_for(module), requests_for(SOURCES, MAX_LENGTHS, NO_SPECIAL_TOKENS, **options)) == [[]] * 4
    )


@pytest.fixture
def unbuilt(tmp_path, monkeypatch):
    """No library has been built or loaded yet, and one is built without optimization."""
    monkeypatch.setattr(build, "_HERE", tmp_path)
    monkeypatch.setattr(build, "_load", build._load.__wrapped__)
    monkeypatch.setattr(build, "_attempts", lambda *_: [("-O0",)])


@pytest.mark.parametrize("size", [0, 5000])
def test_a_cached_library_that_was_cut_short_is_built_again(size, unbuilt):
    path = build._compiled("decoder", build.chosen_instruction_set("decoder"))
    path.write_bytes(path.read_bytes()[:size])
    module = make({})
    assert_same_log_probs(module, engine_for(module), 5e-5)


def test_without_a_compiler_torch_translates_the_same_and_int8_falls_back(
    trained, data, request, monkeypatch
):
    command = "translate", "--model", trained
    text = (data / "test.de").read_text()
    wanted = nmtkit(*command, stdin=text).ok()
    assert wanted.err == nmtkit(*command, "--precision", "int8", stdin=text).ok().err == ""
    monkeypatch.setenv("CC", "no-such-compiler")
    request.getfixturevalue("unbuilt")
    result = nmtkit(*command, "--precision", "int8", stdin=text).ok()
    assert result.out == wanted.out
    assert "Install a C compiler" in result.err and "Falling back to fp32" in result.err


@pytest.mark.parametrize("beam", [1, 3, 8])
@pytest.mark.parametrize("phrases", [[(20,)], [(20, 21, 22), (30,)], [(20, 20), (20, 21), (20, 21)]], ids=str)
def test_required_phrases_appear_as_they_do_in_torch(phrases, beam):
    module = make({"output_bias": True})
    module.output_bias[END] += 3  # so that some outputs end before the limit
    rules = NO_SPECIAL_TOKENS._replace(required=phrases)
    requests = requests_for(SOURCES, [14, 7, 9, 20], rules, beam=beam, n_best=min(beam, 2))
    for hypotheses in assert_same_results(requests, module):
        for tokens in (tuple(one.tokens) for one in hypotheses):
            for phrase in phrases:
                times = sum(tokens[start : start + len(phrase)] == phrase for start in range(len(tokens)))
                assert times >= phrases.count(phrase)
