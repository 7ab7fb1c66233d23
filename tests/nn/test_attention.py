"""Self-attention, with each kind of position and with a window, against its equations."""

import math

import pytest
import torch
from helpers import nmtkit
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from nmtkit.nn import dot_product as kernels
from nmtkit.nn import recording
from nmtkit.nn.attention import SelfAttention
from nmtkit.nn.cache import BeamHistory, KeyValueCache
from nmtkit.nn.packed import Layout
from nmtkit.nn.positions import Alibi, RelativePositions, Rotary, Shaw

HEADS, D_K, CLIP = 2, 4, 3
RELATIONS = {"none": RelativePositions, "rotary": Rotary, "alibi": Alibi, "relative": Shaw}


def build(name, *, causal, window, d_v=D_K):
    torch.manual_seed(0)
    relation = Shaw(CLIP, D_K, d_v) if name == "relative" else RELATIONS[name]()
    return SelfAttention(7, HEADS, D_K, d_v, causal=causal, relation=relation, window=window).double()


def rotated(x):
    angles = torch.arange(len(x))[:, None, None] * 10_000 ** (-torch.arange(0, D_K, 2).double() / D_K)
    even, odd = x[..., ::2], x[..., 1::2]
    pairs = even * angles.cos() - odd * angles.sin(), even * angles.sin() + odd * angles.cos()
    return torch.stack(pairs, 3).flatten(2)


def equations(layer, name, sentence):
    """The output and the weights, with a key and a value of its own for each pair of tokens."""
    q, k, v = (part.unflatten(1, (HEADS, -1)) for part in layer.qkv(sentence).split(layer.qkv.parts, 1))
    offsets = torch.arange(len(sentence)) - torch.arange(len(sentence))[:, None]
    if name == "rotary":
        q, k = rotated(q), rotated(k)
    k, v = (x.expand(len(sentence), -1, -1, -1) for x in (k, v))
    if name == "relative":
        rows = offsets.clamp(-CLIP, CLIP)[:, :, None] + CLIP
        k, v = k + layer.relation.to_keys(rows), v + layer.relation.to_values(rows)
    scores = torch.einsum("qhd,qkhd->hqk", q, k) / math.sqrt(D_K)
    if name == "alibi":
        scores = scores - torch.tensor([1 / 16, 1 / 256])[:, None, None] * offsets.abs()
    hidden = (offsets.abs() > (layer.window or math.inf)) | ((offsets > 0) & layer.causal)
    weights = scores.masked_fill(hidden, -math.inf).softmax(2)
    return layer.out(torch.einsum("hqk,qkhd->qhd", weights, v).flatten(1)), weights


@pytest.mark.parametrize("name", RELATIONS)
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("lengths", "window", "d_v"),
    [([3, 1, 9], None, 4), ([4, 4], None, 5), ([9, 2], 2, 5), ([101, 3, 64], 5, 4), ([250, 170], 40, 4)],
)
@pytest.mark.parametrize("kernel_limit", [0, 10**6])
def test_packed_attention_is_the_equations_on_each_sentence(
    monkeypatch, name, causal, lengths, window, d_v, kernel_limit
):
    monkeypatch.setattr(kernels, "_MAX_UNFUSED_SCORES", kernel_limit)
    layer = build(name, causal=causal, window=window, d_v=d_v)
    x = torch.randn(sum(lengths), 7, dtype=torch.float64, requires_grad=True)
    with recording.record() as recorded:
        ours = layer(x, Layout.of(lengths))
    outputs, weights = zip(*(equations(layer, name, sentence) for sentence in x.split(lengths)), strict=True)
    close = {"atol": 2e-5, "rtol": 0}
    assert_close(ours, torch.cat(outputs), **close)
    inputs, upstream = [x, *layer.parameters()], torch.randn_like(ours)
    assert_close(*(torch.autograd.grad(y, inputs, upstream) for y in (ours, torch.cat(outputs))), **close)
    (kept,) = recorded["decoder" if causal else "encoder"]
    for number, length in enumerate(lengths):
        assert_close(kept[:, number, :length, :length], weights[number], **close)


@pytest.mark.parametrize("name", RELATIONS)
@pytest.mark.parametrize("causal", [False, True])
def test_the_arithmetic_of_a_window_is_linear_in_length(name, causal):
    def operations(length):
        with FlopCounterMode(display=False) as counter:
            build(name, causal=causal, window=8)(
                torch.zeros(length, 7).double(), Layout.of([length])
            ).sum().backward()
        return counter.get_flop_counts()["Global"][torch.ops.aten.bmm]

    assert operations(2048) == 4 * operations(512) > 0


@torch.no_grad()
def test_a_cache_forgets_what_has_left_the_window():
    layer = build("alibi", causal=True, window=3)
    x = torch.randn(100, 7).double()
    cache = KeyValueCache(BeamHistory(3))
    steps = []
    for row in x:
        cache.history.advance(torch.zeros(1, 1))
        steps.append(layer(row[None], cache))
    assert_close(torch.cat(steps), equations(layer, "alibi", x)[0])
    assert cache.history.mask.shape[3] == 4 and cache._buffers[0].shape[2] < 25


def test_a_short_table_of_positions_splits_input_and_caps_output(recipe):
    command = "train", recipe, "model.positions=learned", "train.max_steps=1", "search.max_extra_tokens=500"
    nmtkit(*command, "model.max_positions=5").refused(
        "model.max_positions to at least", "max_length at most 4"
    )
    nmtkit(*command, "model.max_positions=50").ok()
    result = nmtkit("translate", stdin=f"Hund\n{'Hund ' * 49}\n{'Hund ' * 100}\n").ok()
    assert (
        result.out.count("\n") == 3 and "line 3: it has" in result.err and "line 2: it has" not in result.err
    )


def test_rotary_positions_need_an_even_size(recipe):
    nmtkit("train", recipe, "model.positions=rotary", "model.d_k=5").refused("d_k (5)", "even")
