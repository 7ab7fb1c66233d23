"""The consistency loss and the sampled gradient, against plain autograd."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from nmtkit.models.base import Batch
from nmtkit.models.registry import ModelConfig
from nmtkit.nn.ops import kernels
from nmtkit.nn.ops import loss as loss_module
from nmtkit.nn.ops.loss import cross_entropy
from nmtkit.recipe.schema import TrainSettings
from nmtkit.training.objectives import SmoothedCrossEntropy
from nmtkit.vocab import Sizes

needs_kernels = pytest.mark.skipif(not kernels.kernels_for(torch.ones(1)), reason="there is no C compiler")


@pytest.fixture
def layer(monkeypatch):
    """Hidden states, the output matrix and its bias, for several chunks."""
    monkeypatch.setitem(loss_module._CHUNK_ROWS, "cpu", 8)
    torch.manual_seed(0)
    return [(torch.randn(shape) / 2).requires_grad_() for shape in ((22, 40), (301, 40), (301,))]


LABELS = torch.arange(11).mul(29).repeat_interleave(2)


def divergence(first, second):
    return F.kl_div(second.log_softmax(1), first.log_softmax(1), log_target=True, reduction="sum")


def plain_loss(layer, consistency):
    logits = F.linear(*layer)
    loss = F.cross_entropy(logits, LABELS, label_smoothing=0.1, reduction="sum")
    first, second = logits[::2], logits[1::2]
    return loss + consistency * (divergence(first, second) + divergence(second, first))


def our_loss(layer, in_bf16=False, **options):
    hidden, weight, bias = layer
    with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
        return cross_entropy(hidden, weight, LABELS, 0.1, bias, **options)


@pytest.mark.parametrize("path", ["compiled", "torch", "bf16"])
def test_the_consistency_loss_is_the_plain_one(layer, path, monkeypatch):
    if path == "torch":
        monkeypatch.setattr(kernels, "_bind", lambda _: None)
    tolerance = 0.03 if path == "bf16" else 1e-5
    loss, nll = our_loss(layer, path == "bf16", consistency=1.5)
    wanted = plain_loss(layer, 1.5)
    assert_close(loss, wanted, rtol=tolerance, atol=0)
    assert_close(nll, F.cross_entropy(F.linear(*layer), LABELS, reduction="none"), rtol=tolerance, atol=0)
    for grad, plain in zip(torch.autograd.grad(loss, layer), torch.autograd.grad(wanted, layer), strict=True):
        assert (grad - plain).norm() < tolerance * plain.norm()


def test_r_drop_compares_two_passes_with_different_dropout():
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 16, "d_ff": 16, "heads": 2, "dropout": 0.3}
    model = ModelConfig.parse(sizes).build(Sizes(30))
    batch = Batch.of([[4, 5, 6], [7]], [[8], [9, 10, 11]])
    torch.manual_seed(0)
    loss, nll = SmoothedCrossEntropy(TrainSettings(consistency=2, label_smoothing=0))(model, batch)
    torch.manual_seed(0)
    first, second = (model.log_probs(model(batch.source, batch.target)) for _ in range(2))
    wanted_nll = sum(F.nll_loss(one, batch.labels, reduction="none") for one in (first, second)) / 2
    mean_divergence = (divergence(first, second) + divergence(second, first)) / 2
    assert mean_divergence > 0.01
    assert_close(nll, wanted_nll)
    assert_close(loss, wanted_nll.sum() + 2 * mean_divergence)


@needs_kernels
@pytest.mark.parametrize("consistency", [0, 1])
@pytest.mark.parametrize("in_bf16", [False, True])
def test_the_sampled_gradient_has_the_exact_one_as_its_mean(layer, consistency, in_bf16):
    wanted = plain_loss(layer, consistency)
    draws = []
    for _ in range(300):
        loss, _ = our_loss(layer, in_bf16, consistency=consistency, sampled=True)
        draws.append(torch.autograd.grad(loss, layer))
    assert_close(loss, wanted, rtol=0.01 if in_bf16 else 1e-5, atol=0)
    for samples, plain in zip(zip(*draws, strict=True), torch.autograd.grad(wanted, layer), strict=True):
        error_of_one = (samples[0] - plain).norm() / plain.norm()
        error_of_mean = (torch.stack(samples).mean(0) - plain).norm() / plain.norm()
        assert 0.01 < error_of_one < 0.15
        assert error_of_mean < (0.02 if in_bf16 else error_of_one / 10)


@needs_kernels
def test_the_sample_follows_the_seed_and_not_the_threads(layer):
    grads = []
    for threads in (3, 1):
        torch.set_num_threads(threads)
        torch.manual_seed(1)
        grads.append(torch.autograd.grad(our_loss(layer, sampled=True)[0], layer))
    assert_close(*grads, rtol=0, atol=0)


@needs_kernels
def test_a_nan_is_never_left_out_of_the_sample(layer):
    layer[0].data[3, 0] = torch.nan
    assert torch.autograd.grad(our_loss(layer, sampled=True)[0], layer)[0][3].isnan().all()
