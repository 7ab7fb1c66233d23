"""A vocabulary shortlist against the whole output layer, and the cache of packed weights."""

import numpy as np
import pytest
import torch
from helpers import nmtkit
from test_engine import engine_for, make, run

from nmtkit import Translator
from nmtkit.engine import cache
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request
from nmtkit.search.rules import Rules
from nmtkit.store.search_settings import SearchSettings
from nmtkit.vocab import Sizes, Template

TOKENS = 12_345
SIZES = Sizes(target=TOKENS, source=None)
TEMPLATE = Template(source_prefix=(), source_suffix=(2,), target_prefix=(1,), end=2)
SOURCES = np.random.default_rng(0).integers(4, TOKENS, (6, 7)).tolist()


@pytest.fixture(scope="module")
def engines():
    """With and without a shortlist. As in trained models, a few directions explain most of the logits."""
    settings = {"d_model": 264, "encoder_layers": 1, "decoder_layers": 1, "tie_embeddings": False}
    module = make(settings, SIZES)
    module.output.weight.copy_(
        torch.randn(TOKENS, 40) @ torch.randn(40, 264) / 20 + torch.randn(TOKENS, 264) / 40
    )
    module.decoder[-1].around_feed.norm.weight[5] *= 10
    module.output.weight[:, 5] /= 10
    return [
        engine_for(module, sizes=SIZES, int8=True, shortlisted=shortlisted) for shortlisted in (False, True)
    ]


def results(engines, rules, **options):
    requests = [Request(source, TEMPLATE, rules, DecodeOptions(**options)) for source in SOURCES]
    plain, shortlisted = ([best for best, *_ in run(engine, requests, threads=2)] for engine in engines)
    return list(zip(plain, shortlisted, strict=True))


def test_the_shortlist_finds_the_same_outputs_and_drops_only_unlikely_tokens(engines):
    gains = []
    for plain, shortlisted in results(engines, Rules(8)):
        assert shortlisted.tokens == plain.tokens
        assert -1e-5 < shortlisted.log_prob - plain.log_prob < 0.2
        gains.append(shortlisted.log_prob - plain.log_prob)
    assert max(gains) > 1e-4


def test_given_tokens_and_samples_are_scored_by_the_whole_layer(engines):
    for plain, shortlisted in results(engines, Rules(5, forced=[7, 12_000, 99, 12_344, 5])):
        assert shortlisted.token_log_probs == plain.token_log_probs
    for plain, shortlisted in results(engines, Rules(8), sample=True):
        assert shortlisted == plain


def test_required_tokens_always_survive(engines):
    for _, shortlisted in results(engines, Rules(8, required=[(11_111, 222)]), beam=8):
        assert "11111, 222" in str(shortlisted.tokens)


def test_poor_estimates_lead_to_the_whole_layer():
    """No few directions explain a random matrix."""
    module = make({"d_model": 256, "encoder_layers": 1, "decoder_layers": 1, "tie_embeddings": False}, SIZES)
    module.output.weight.normal_(std=0.04)
    engines = [engine_for(module, sizes=SIZES, int8=True, shortlisted=listed) for listed in (False, True)]
    assert all(plain == shortlisted for plain, shortlisted in results(engines, Rules(4)))


def test_estimates_that_tell_nothing_apart_keep_every_token():
    module = make({"d_model": 256, "encoder_layers": 1, "decoder_layers": 1, "tie_embeddings": False}, SIZES)
    module.output.weight.zero_()
    engine = engine_for(module, sizes=SIZES, int8=True, shortlisted=True)
    ((found,),) = run(engine, [Request(SOURCES[0], TEMPLATE, Rules(1), DecodeOptions())])
    assert found.log_prob == pytest.approx(-2 * np.log(TOKENS), abs=1e-3)


def test_the_margin_is_narrowed_unless_it_is_given_or_a_list_is_wanted():
    def margin(models_own=None, **options):
        return DecodeOptions.of(
            SearchSettings(beam_margin=models_own), widest_margin=1, **options
        ).beam_margin

    assert margin() == margin(9) == 1
    assert margin(0.5) == 0.5
    assert margin(beam_margin=7) == 7
    assert margin(n_best=2) is None


def test_the_flag_and_both_keywords_agree(trained):
    line = "Der Hund sieht die Katze."
    (loaded,) = Translator.load(trained, fast=True).hypotheses([line])[0]
    plain = Translator.load(trained)
    assert plain.hypotheses([line], fast=True)[0][0].score == loaded.score
    assert plain.hypotheses([line])[0][0].score != loaded.score
    assert nmtkit("translate", "--model", trained, "--fast", stdin=line).ok().out == loaded.text + "\n"


class TestCache:
    @pytest.fixture(autouse=True)
    def small_files(self, monkeypatch, tmp_path):
        monkeypatch.setattr(cache, "_MIN_BYTES", 1)
        monkeypatch.setenv("NMTKIT_CACHE", str(tmp_path / "cache"))
        self.folder = tmp_path / "cache" / "packed"

    def test_a_model_is_packed_once_and_again_if_the_file_is_damaged(self, trained, monkeypatch):
        def score():
            return Translator.load(trained, precision="int8").score(["Der Hund."], ["The dog."])

        wanted = score()
        (path,) = self.folder.iterdir()
        with monkeypatch.context() as patch:
            patch.setattr(cache, "new_memory", None)
            assert score() == wanted
        whole = path.read_bytes()
        for damaged in (b"", whole[:-1], bytes(len(whole))):
            path.unlink()
            path.write_bytes(damaged)
            assert score() == wanted
            assert path.read_bytes() == whole

    def test_only_the_newest_files_are_kept(self):
        for number in range(20):
            assert cache.cached_memory(f"key{number}", 8, lambda memory: memory.fill(3)).tolist() == [3] * 8
        assert len(list(self.folder.iterdir())) == 12

    def test_a_cache_that_cannot_be_written_is_done_without(self):
        self.folder.parent.write_text("a file is in the way")
        assert cache.cached_memory("key", 2, lambda memory: memory.fill(3)).tolist() == [3, 3]
