"""Each fast path against a plain reference."""

import math

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from nmtkit.errors import InputError
from nmtkit.models.search.top import top_candidates
from nmtkit.nn import device
from nmtkit.nn.ops import loss
from nmtkit.nn.ops.dropout import add_dropout, dropout
from nmtkit.nn.positions import sinusoids


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("tokens", [1, 512, 1100])
@pytest.mark.parametrize("with_bias", [False, True])
def test_the_chunked_loss_and_its_gradients_are_torchs(smoothing, tokens, with_bias):
    hidden = torch.randn(tokens, 8, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(37, 8, dtype=torch.float64, requires_grad=True)
    bias = torch.randn(37, dtype=torch.float64, requires_grad=True) if with_bias else None
    inputs = [x for x in (hidden, weight, bias) if x is not None]
    labels = torch.randint(37, (tokens,))
    logits = F.linear(hidden, weight, bias)
    ours, nll = loss.cross_entropy(hidden, weight, labels, smoothing, bias)
    plain = F.cross_entropy(logits, labels, label_smoothing=smoothing, reduction="sum")
    assert_close(ours, plain)
    assert_close(nll, F.cross_entropy(logits, labels, reduction="none"))
    assert_close(torch.autograd.grad(ours * 0.3, inputs), torch.autograd.grad(plain * 0.3, inputs))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_chunked_loss_in_each_precision(dtype):
    inputs = [(torch.randn(shape) * 0.4).requires_grad_() for shape in [(600, 32), (300, 32), (300,)]]
    hidden, weight, bias = inputs
    labels = torch.randint(300, (600,))
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        ours, _ = loss.cross_entropy(hidden, weight, labels, 0.1, bias)
    plain = F.cross_entropy(F.linear(*inputs), labels, label_smoothing=0.1, reduction="sum")
    tolerance = 1e-5 if dtype == torch.float32 else 1e-2
    assert ours.dtype == torch.float32 and ours.item() == pytest.approx(plain.item(), rel=tolerance)
    for got, wanted in zip(
        torch.autograd.grad(ours, inputs), torch.autograd.grad(plain, inputs), strict=True
    ):
        assert (got - wanted).norm() < tolerance * wanted.norm()


def test_dropout_has_its_rate_and_follows_torchs_seed():
    x = torch.ones(999, 501, requires_grad=True)
    first = dropout(x, 0.1)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert_close(torch.autograd.grad(first.sum(), x)[0], first)
    assert not torch.equal(dropout(x, 0.1), first)
    torch.manual_seed(0)
    assert_close(add_dropout(2 * x, x, 0.1), 2 + first)


@pytest.mark.parametrize("d_model", [8, 7])
def test_sinusoids_are_the_papers(d_model):
    table = sinusoids(1000, d_model, torch.device("cpu"))
    for position in (0, 1, 257, 999):
        wanted = [
            (math.cos if i % 2 else math.sin)(position / 10_000 ** (i // 2 * 2 / d_model))
            for i in range(d_model)
        ]
        assert table[position].tolist() == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("vocabulary", [9, 1024, 1100])
@pytest.mark.parametrize("beams", [1, 4])
def test_top_candidates_are_topks(vocabulary, beams):
    log_probs, scores = torch.randn(50, beams, vocabulary), torch.randn(50, beams)
    best, indices = (log_probs + scores[:, :, None]).flatten(1).topk(4)
    assert_close(top_candidates(log_probs, scores, 4), (best, indices // vocabulary, indices % vocabulary))


def test_devices_workers_and_precision_follow_the_gpus(monkeypatch):
    assert device.count_workers(None, None) == 1
    with pytest.raises(InputError, match="sees 0 CUDA"):
        device.choose_device("cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    assert [device.count_workers(None, name) for name in (None, "cuda:2", "cpu")] == [8, 1, 1]
    assert device.choose_device(None, 5) == torch.device("cuda:5")
    with pytest.raises(InputError, match="GPU of its own"):
        device.count_workers(9, None)
    for capability, dtype in {(9, 0): torch.bfloat16, (7, 5): torch.float16, (6, 1): torch.float32}.items():
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, found=capability: found)
        assert device.choose_dtype("auto", torch.device("cuda")) == dtype
