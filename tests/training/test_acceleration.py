"""The GPU's way of training against the plain way, on a CPU. Plain attention stands in for FlashAttention."""

import functools
import itertools

import pytest
import torch
from torch.nn.attention import varlen

from nmtkit.models.base import Batch
from nmtkit.models.registry import ModelConfig
from nmtkit.recipe.schema import TrainSettings
from nmtkit.training import acceleration
from nmtkit.training.distributed.placement import Placement
from nmtkit.training.distributed.world import World
from nmtkit.training.learner import Learner
from nmtkit.training.optim.schedule import Schedule
from nmtkit.training.precision import Precision
from nmtkit.vocab import Sizes

SMALL = {"encoder_layers": 2, "decoder_layers": 2, "d_model": 16, "d_ff": 128, "heads": 2, "dropout": 0}
HALF_TOLERANCE = 0.15  # for each weight. Rounding turns some ReLUs on or off, which costs a few percent
MODELS = {
    "paper": SMALL,
    "rotary": SMALL | {"positions": "rotary", "norm": "pre", "attention_window": 2, "output_bias": True},
    "padded": SMALL | {"positions": "bucketed", "norm_kind": "rms", "biases": False, "gated": True},
}


def random_batch(seed):
    generator = torch.Generator().manual_seed(seed)
    lengths = torch.randint(2, 9 + seed, (2, 4 + seed), generator=generator).tolist()
    return Batch.of(
        *([torch.randint(3, 30, (n,), generator=generator).tolist() for n in side] for side in lengths)
    )


def plain_attention(q, k, v, query_starts, key_starts, longest_query, longest_key, causal, window):
    """What torch documents for `varlen_attn`."""
    assert q.dtype == k.dtype == v.dtype and q.element_size() == 2
    assert query_starts.dtype == key_starts.dtype == torch.int32
    assert (longest_query, longest_key) == (query_starts.diff().max(), key_starts.diff().max())
    behind, ahead = (torch.inf if size < 0 else size for size in window)
    assert causal == (tuple(window) == (-1, 0))
    parts = []
    for queries, keys in zip(itertools.pairwise(query_starts), itertools.pairwise(key_starts), strict=True):
        scores = torch.einsum("qhd,khd->hqk", q[slice(*queries)].float(), k[slice(*keys)].float())
        offsets = torch.arange(scores.shape[2]) - torch.arange(scores.shape[1])[:, None]
        scores = scores.masked_fill((offsets < -behind) | (offsets > ahead), -torch.inf) / q.shape[2] ** 0.5
        parts.append(torch.einsum("hqk,khd->qhd", scores.softmax(2), v[slice(*keys)].float()))
    return torch.cat(parts).to(q.dtype)


@varlen._varlen_attn.register_kernel("cpu")
def forward(
    q,
    k,
    v,
    query_starts,
    key_starts,
    longest_query,
    longest_key,
    causal=False,
    scale=None,
    window=(-1, -1),
    *_,
):
    out = plain_attention(q, k, v, query_starts, key_starts, longest_query, longest_key, causal, window)
    return out, torch.empty(q.shape[1], len(q)), torch.zeros(2, dtype=torch.uint64)


@varlen._varlen_attn_backward.register_kernel("cpu")
def backward(
    grad,
    q,
    k,
    v,
    out,
    lse,
    query_starts,
    key_starts,
    longest_query,
    longest_key,
    causal,
    rng,
    scale=None,
    window=(-1, -1),
):
    def attention(q, k, v):
        return plain_attention(q, k, v, query_starts, key_starts, longest_query, longest_key, causal, window)

    return tuple(one.contiguous() for one in torch.func.vjp(attention, q, k, v)[1](grad))


def learner_for(name, dtype, **settings):
    torch.manual_seed(0)
    model = ModelConfig.parse(MODELS[name]).build(Sizes(30))
    schedule = Schedule(TrainSettings(lr=1e-3, warmup_steps=1, **settings), 16, 10)
    return Learner(model, schedule, Precision(dtype), World(Placement(), torch.device("cpu")))


def assert_same_gradients(learner, reference, batches, tolerance):
    for batch in batches:
        results = []
        for one in (learner, reference):
            sums = one.accumulate([batch], len(batch.labels))
            results.append((sums, [weight.grad / one.optimizer.loss_scale for weight in one.weights]))
        (sums, grads), (wanted_sums, wanted_grads) = results
        torch.testing.assert_close(sums, wanted_sums, rtol=min(tolerance, 2e-3), atol=0)
        for grad, wanted in zip(grads, wanted_grads, strict=True):
            assert (grad - wanted).norm() <= tolerance * wanted.norm()


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(acceleration, "has_flash_attention", lambda device: True)
    monkeypatch.setattr(acceleration, "trains_in_half", lambda device, dtype: dtype == torch.float16)


@pytest.fixture
def warnings(monkeypatch):
    logged = []
    monkeypatch.setattr(acceleration.logger, "warning", logged.append)
    return logged


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


@pytest.mark.parametrize("name", MODELS)
def test_half_weights_and_packed_attention_follow_fp32(as_on_a_gpu, name):
    learner, reference = learner_for(name, torch.float16), learner_for(name, torch.float32)
    assert learner.model.decoder[0].self_attention.trains_with_flash == (name != "padded")
    for weight, same in zip(learner.weights, reference.weights, strict=True):  # the copies have to follow
        weight.data += 0.1 * torch.randn_like(weight)
        same.data.copy_(weight)
    assert_same_gradients(learner, reference, [random_batch(0)], HALF_TOLERANCE)


@pytest.mark.parametrize("name", MODELS)
def test_no_later_batch_is_compiled_again(as_on_a_gpu, monkeypatch, name):
    monkeypatch.setattr(
        torch, "compile", functools.partial(torch.compile, backend="aot_eager", fullgraph=True)
    )
    learner, reference = learner_for(name, torch.float16, compile=True), learner_for(name, torch.float16)
    sentences = [[3] * 6] * 5
    learner.accumulate([Batch.of(sentences, sentences)], 35)  # as the trial for memory, whose sides are equal
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_gradients(learner, reference, map(random_batch, range(3)), HALF_TOLERANCE)


def test_generated_kernels_give_the_eager_loss_and_gradients(monkeypatch):
    monkeypatch.setattr("nmtkit.nn.ops.loss._COMPILED_CHUNK_ROWS", 16)
    learner, reference = (
        learner_for("rotary", torch.float32, compile=True),
        learner_for("rotary", torch.float32),
    )
    assert_same_gradients(learner, reference, map(random_batch, range(2)), 1e-4)


def test_compiled_layers_in_half_precision_give_the_eager_results(as_on_a_gpu):
    learner, reference = (
        learner_for("paper", torch.float16, compile=True),
        learner_for("paper", torch.float16),
    )
    assert_same_gradients(learner, reference, map(random_batch, range(2)), HALF_TOLERANCE)


def speed_ups_after_the_check(learner):
    learner.check_speed_ups(random_batch(3))
    assert all(weight.grad is None for weight in learner.weights)
    return learner._acceleration.in_use


def test_speed_ups_that_agree_are_kept_and_so_is_dropout(as_on_a_gpu, monkeypatch):
    monkeypatch.setitem(MODELS, "dropout", SMALL | {"dropout": 0.3})
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="aot_eager"))
    learner = learner_for("dropout", torch.float16, compile=True)
    assert speed_ups_after_the_check(learner) == ["half-precision weights", "FlashAttention", "torch.compile"]
    assert learner.model.encoder[0].around_self.dropout == learner.model.add_positions.dropout == 0.3


def test_a_speed_up_that_disagrees_is_dropped(as_on_a_gpu, monkeypatch, warnings):
    attention = varlen.varlen_attn
    monkeypatch.setattr(
        varlen, "varlen_attn", lambda *tensors, window_size: attention(*tensors)
    )  # not causal
    learner = learner_for("paper", torch.float16)
    assert speed_ups_after_the_check(learner) == ["half-precision weights"]
    assert "without FlashAttention" in warnings[0] and "changed" in warnings[0]
    assert_same_gradients(learner, learner_for("paper", torch.float32), [random_batch(0)], HALF_TOLERANCE)


def test_without_a_compiler_training_runs_eagerly(monkeypatch, warnings):
    def no_compiler(*_):
        raise FileNotFoundError("Python.h")

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=no_compiler))
    learner = learner_for("paper", torch.float32, compile=True)
    assert speed_ups_after_the_check(learner) == []
    assert "without torch.compile" in warnings[0] and "Python.h" in warnings[0]
    assert_same_gradients(learner, learner_for("paper", torch.float32), [random_batch(0)], 0)
