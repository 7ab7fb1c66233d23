"""What every entry of the registry has to do. A new architecture is tested here by being registered."""

import shutil
import typing
from pathlib import Path

import pytest
import torch
import yaml
from helpers import ROOT, as_model, assert_same_weights, load_module, metrics, nmtkit, requests_for
from torch.testing import assert_close

from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.models.base import Batch, pack_sources
from nmtkit.models.registry import ARCHITECTURES, ModelConfig
from nmtkit.models.search.beam import beam_search
from nmtkit.store.model import LoadedModel
from nmtkit.store.specs import TransformerSpec
from nmtkit.vocab import Sizes
from nmtkit.vocab.base import BOS

SMALL = {"encoder_layers": 2, "decoder_layers": 2, "d_model": 16, "d_ff": 24, "heads": 2, "d_hidden": 12}
POSITIONS = typing.get_args(TransformerSpec.model_fields["positions"].annotation)
VARIANTS = {
    **{name: {"arch": name} for name in ARCHITECTURES},
    "t5": {"norm": "pre", "norm_kind": "rms", "biases": False, "scale_outputs": True, "norm_epsilon": 1e-3},
    "flan": {"gated": True, "activation": "gelu-tanh", "tie_embeddings": False, "biases": False},
    "bart": {"embedding_norm": True, "positions": "learned", "gated": True},
    "marian": {"activation": "swish", "output_bias": True, "scale_embeddings": False},
    "pre-norm": {"norm": "pre"},
    "free-heads": {"heads": 3, "d_k": 4, "d_v": 6},
    **{f"gru-{attention}": {"arch": "gru", "attention": attention} for attention in ("none", "mean")},
    "lm-bare": {"arch": "transformer-lm", "d_ff": 0, "heads": 3, "norm": "pre", "tie_embeddings": False},
    **{
        f"{arch}-{positions}-window-{window}": {
            "arch": arch,
            "positions": positions,
            "attention_window": window,
            "max_distance": 2,
            "position_buckets": 8,
            "max_bucket_distance": 7,
        }
        for arch in ("transformer-base", "transformer-lm")
        for positions in POSITIONS
        for window in (None, 3)
    },
}
CPU = torch.device("cpu")
SOURCES = [[5, 6, 7, 8, 9, 10, 11], [12], [13, 14, 15]]
TARGETS = [[20, 21], [22, 23, 24, 25, 26], [27]]


@pytest.fixture(params=VARIANTS.values(), ids=list(VARIANTS))
def config(request):
    keys = ModelConfig.parse({"arch": request.param.get("arch", "transformer-base")}).dump()
    return ModelConfig.parse({key: value for key, value in SMALL.items() if key in keys} | request.param)


@pytest.fixture
def model(config):
    torch.manual_seed(0)
    return config.build(Sizes(40)).eval().requires_grad_(False)


def forced(model, sources, targets):
    batch = Batch.of(sources, targets)
    return model.log_probs(model(batch.source, batch.target))


def test_packed_equals_one_sentence_at_a_time(model):
    apart = [forced(model, [source], [target]) for source, target in zip(SOURCES, TARGETS, strict=True)]
    assert_close(forced(model, SOURCES, TARGETS), torch.cat(apart))


def test_cached_steps_equal_the_full_pass_through_reordering_and_dropping(model):
    stepper = model.start(pack_sources(SOURCES))
    sources = SOURCES
    history = torch.full((3, 1, 1), BOS)
    for step in range(24):
        log_probs = stepper.step(history[:, :, -1])
        for source, beams, rows in zip(sources, history.tolist(), log_probs, strict=True):
            assert_close(
                rows,
                torch.stack([forced(model, [source], [beam[1:]])[-1] for beam in beams]),
                atol=2e-5,
                rtol=0,
            )
        if step in (3, 20):
            kept = torch.arange(1, len(sources))
            stepper.keep(kept)
            sources = sources[1:]
            history = history[kept]
        parents = torch.randint(history.shape[1], (len(sources), 2 + step % 2))
        stepper.reorder(parents)
        history = torch.cat(
            [history.take_along_dim(parents[:, :, None], 1), torch.randint(3, 40, (*parents.shape, 1))], 2
        )


def test_the_searchs_score_equals_the_forced_score(model):
    found = beam_search(model.start(pack_sources(SOURCES)), requests_for(SOURCES, [12, 6, 8], n_best=3), CPU)
    for source, hypotheses in zip(SOURCES, found, strict=True):
        assert len(hypotheses) == 3
        for tokens, score, log_prob, *_ in hypotheses:
            total = -model.loss(Batch.of([source], [tokens]))[1].sum().item()
            assert log_prob == pytest.approx(total, abs=1e-4)
            assert score == pytest.approx(total / ((5 + len(tokens) + 1) / 6) ** 0.6, abs=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_weight_gets_a_gradient_with_separate_vocabularies(config, dtype):
    model = config.build(Sizes(target=30, source=100))
    batch = Batch.of([[99], *SOURCES], [[29], *TARGETS])
    with torch.autocast("cpu", enabled=dtype != torch.float32):
        loss, _ = model.loss(batch, 0.1)
    loss.backward()
    assert len(model.output_weight) == 30
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())


def test_a_pass_needs_no_value_on_the_host(config):
    with torch.device("meta"):
        model = config.build(Sizes(40))
    batch = Batch.of(SOURCES, TARGETS).apply(lambda tensor: tensor.to("meta"))
    assert model(batch.source, batch.target).shape == (len(batch.labels), model.output_weight.shape[1])


def test_it_searches_in_half_precision(model):
    def first_step():
        return model.start(pack_sources(SOURCES)).step(torch.full((3, 1), BOS))

    exact = first_step()
    model.bfloat16()
    assert_close(first_step(), exact, atol=0.2, rtol=0)


def test_the_order_of_what_it_reads_matters(model):
    def last(ids):
        return (forced(model, [ids], [[8]]) if model.reads_source else forced(model, [[]], [ids]))[-1]

    assert not torch.allclose(last([5, 6, 7]), last([6, 5, 7]), atol=1e-4)


def test_no_prediction_depends_on_a_later_token(model):
    target = list(range(10, 22))
    before = forced(model, SOURCES[:1], [target])
    for position in range(len(target)):
        after = forced(model, SOURCES[:1], [target[:position] + [39] * (len(target) - position)])
        # Row `position` predicts the first token that changed.
        assert torch.equal(after[: position + 1], before[: position + 1])
        assert not torch.allclose(after[position + 1], before[position + 1])


def test_saving_and_loading_changes_nothing(config, data):
    vocabulary = PreparedData(data).vocabulary
    module = config.build(vocabulary.sizes("de", "en")).eval()
    saved = as_model(config, module, vocabulary, beam=7)
    saved.save(Path("model"))
    loaded = LoadedModel.load(Path("model"))
    assert torch.equal(forced(load_module("model"), SOURCES, TARGETS), forced(module, SOURCES, TARGETS))
    assert (loaded.spec, loaded.search, loaded.max_length) == (config.spec, saved.search, 99)
    assert loaded.directions == saved.directions


@pytest.fixture(scope="module")
def one_side(texts):
    files = "--train", texts / "train.en", "--valid", texts / "valid.en"
    nmtkit("prepare", "--task", "lm", *files, "--subwords", "word", "--out", texts / "one-side").ok()
    return texts / "one-side"


def test_resumed_equals_uninterrupted(config, model, recipe, data, one_side):
    own = {"data": {"path": str(data if model.reads_source else one_side)}, "model": config.dump()}
    Path("recipe.yaml").write_text(yaml.safe_dump(yaml.safe_load(recipe.read_text()) | own))
    for run, steps in (("whole", 4), ("parts", 2), ("parts", 4)):
        nmtkit("train", "recipe.yaml", "train.optimizer=muon", f"train.max_steps={steps}", "--out", run).ok()
    assert_same_weights("whole", "parts")


def test_another_package_can_add_an_architecture(recipe, tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests" / "injected" / "bag_of_words.py", tmp_path)
    Path("outside-1.dist-info").mkdir()
    Path("outside-1.dist-info/METADATA").write_text("Name: outside\nVersion: 1\n")
    Path("outside-1.dist-info/entry_points.txt").write_text(
        "[nmtkit.architectures]\nbag = bag_of_words:BAG\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    model = {"arch": "bag", "size": 24}
    Path("recipe.yaml").write_text(yaml.safe_dump(yaml.safe_load(recipe.read_text()) | {"model": model}))
    nmtkit("train", "recipe.yaml", "--out", "run").ok()
    perplexities = metrics("run", "valid_perplexity")
    assert perplexities[20] < perplexities[5]
    assert load_module("run/model").output_weight.shape[1] == 24
    assert nmtkit("translate", "--model", "run", stdin="Der Hund.\nDie Katze.\n").ok().out.count("\n") == 2
