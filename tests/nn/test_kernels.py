"""The compiled kernels of training against torch."""

import ctypes
import itertools
import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from nmtkit.engine import build
from nmtkit.engine.compiler import compile_library
from nmtkit.models.base import Batch
from nmtkit.models.registry import ModelConfig
from nmtkit.nn.device import cpu_has_bf16
from nmtkit.nn.ops import bf16, kernels, linear, rounding
from nmtkit.nn.ops import loss as loss_module
from nmtkit.nn.ops.dropout import add_dropout, dropout
from nmtkit.recipe.schema import TrainSettings
from nmtkit.training.distributed.placement import Placement
from nmtkit.training.distributed.world import World
from nmtkit.training.learner import Learner
from nmtkit.training.optim.muon import orthogonalize
from nmtkit.training.optim.schedule import Schedule
from nmtkit.training.precision import Precision
from nmtkit.vocab import Sizes

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

# The build for VNNI has no plain code for bf16.
OPERANDS = ["fp32", "int16"]
if cpu_has_bf16() or build.chosen_instruction_set("training").name != "vnni":
    OPERANDS.append("bf16")
VARIANTS = {
    "plain": {},
    "rotary": {"positions": "rotary", "norm": "pre", "d_k": 64},
    "wide-values": {"d_v": 96, "output_bias": True, "activation": "gelu"},
    "odd-heads": {"d_model": 13, "d_ff": 7, "heads": 3, "d_k": 5, "d_v": 35},
    "window": {"attention_window": 2, "positions": "alibi"},
}


def every_kernel(library):
    """The kernels, with the matmul that only AMD's processors use by default."""
    bound = kernels.Kernels(library)
    bound.fast_matmul = True
    return bound


@pytest.fixture(scope="module")
def compiled():
    return every_kernel(build.load_library("training"))


@pytest.fixture
def threads():
    yield torch.set_num_threads
    torch.set_num_threads(1)


def laid_out(rows, columns, layout):
    if layout == "columns":
        return torch.randn(columns, rows).T
    return torch.randn(rows, columns) if layout == "rows" else torch.randn(rows + 1, 2 * columns)[1:, ::2]


SIZES = st.sampled_from([1, 2, 5, 6, 16, 47, 48, 100, 385, 800, 1100])
LAYOUTS = st.sampled_from(["rows", "columns", "strided"])


@given(
    st.tuples(SIZES, SIZES, SIZES), st.tuples(LAYOUTS, LAYOUTS), st.tuples(*[st.booleans()] * 4), st.data()
)
def test_a_matmul_of_any_shape_and_layout_is_torchs(compiled, sizes, layouts, options, data):
    rows, depth, columns = sizes
    biased, gated, accumulate, relu = options
    operands = data.draw(st.sampled_from(OPERANDS))
    torch.manual_seed(0)
    a, b = laid_out(rows, depth, layouts[0]), laid_out(depth, columns, layouts[1])
    bias, gate = torch.randn(columns), torch.randn(rows, columns).relu()
    guarded = torch.randn(rows + 2, columns)
    wanted = guarded.clone()
    product = a.bfloat16().float() @ b.bfloat16().float() if operands == "bf16" else a @ b
    result = product + (guarded[1:-1] if accumulate else bias * biased)
    wanted[1:-1] = (result.relu() if relu else result) * (gate != 0 if gated else 1)
    extras = {"bias": bias if biased else None, "gate": gate if gated else None}
    sums = torch.ones(rows + 1)
    with rounding.products_in(operands):
        compiled.matmul(a, b, guarded[1:-1], row_sums=sums[:-1], accumulate=accumulate, relu=relu, **extras)
    assert_close(sums, 1 + torch.cat([a.sum(1), torch.zeros(1)]), atol=3e-4, rtol=0)
    assert_close(guarded, wanted, atol=3e-4 + 2e-4 * depth * (operands == "int16"), rtol=0)


@pytest.fixture(params=OPERANDS)
def either_precision(request):
    with rounding.products_in(request.param):
        yield


def test_int16_rounds_less_than_bf16_at_any_scale_and_never_overflows(compiled):
    scales = 10 ** torch.linspace(-12, 6, 64)
    a, b = torch.randn(64, 512) * scales[:, None], torch.randn(512, 64) * scales
    a[0], b[:, 0] = 7, -7  # the largest sum that there can be
    a[1], b[:, 1] = torch.eye(512)[0], torch.eye(512)[16]  # the largest integers, added to each other
    a[2] = 0
    exact = a.double() @ b.double()
    lengths = a.double().norm(dim=1, keepdim=True) * b.double().norm(dim=0)
    with rounding.products_in("int16"):
        ours = compiled.matmul(a, b)
    errors, bf16_errors = (
        ((product - exact) / lengths)[3:, 3:].std()
        for product in (ours, a.bfloat16().float() @ b.bfloat16().float())
    )
    assert 0 < errors < bf16_errors / 3
    assert ((ours - exact).abs() <= 2e-3 * lengths).all()


def test_no_bit_of_a_matmul_depends_on_the_threads(compiled, threads, either_precision):
    a, b = torch.randn(900, 500).T, torch.randn(900, 700)
    alone = compiled.matmul(a, b)
    for count in (2, 5):
        threads(count)
        assert torch.equal(compiled.matmul(a, b), alone)


@pytest.mark.parametrize("biases", list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("fused", [False, True])
def test_linear_layers_with_and_without_bias_are_torchs(compiled, monkeypatch, biases, fused):
    monkeypatch.setattr(kernels, "_bind", lambda _: compiled)
    inner = linear.Linear(9, 20, bias=biases[0])
    outer = linear.Linear(20, 7, bias=biases[1])
    x = torch.randn(11, 9, requires_grad=True)
    ours = linear.relu_feed_forward(x, inner, outer) if fused else outer(inner(x).relu())
    plain = F.linear(F.linear(x, inner.weight, inner.bias).relu(), outer.weight, outer.bias)
    assert_close(ours, plain)
    inputs = [x, *inner.parameters(), *outer.parameters()]
    upstream = torch.randn_like(plain)
    assert_close(torch.autograd.grad(ours, inputs, upstream), torch.autograd.grad(plain, inputs, upstream))


def loss_and_gradients(settings, monkeypatch, bound, frozen=(), in_bf16=False, noise=0.1):
    monkeypatch.setattr(kernels, "_bind", lambda _: bound)
    torch.manual_seed(0)
    small = {"encoder_layers": 2, "decoder_layers": 2, "d_model": 64, "d_ff": 72, "heads": 2, "dropout": 0}
    model = ModelConfig.parse(small | settings).build(Sizes(150, 30))
    for name, weight in model.named_parameters():
        weight.data += noise * torch.randn_like(weight)
        weight.requires_grad = not name.startswith(frozen)
    sides = ([0, 1, 2, 3, 15, 16, 40], [33, 3, 0, 2, 16, 15, 7])
    batch = Batch.of(*([torch.randint(3, 30, (n,)).tolist() for n in side] for side in sides))
    with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
        loss, nll = model.loss(batch, 0.1)
    loss.backward()
    return loss, nll, {name: weight.grad for name, weight in model.named_parameters()}


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
@pytest.mark.parametrize("frozen", [(), ("source_embedding", "encoder.0", "decoder.1.feed_forward.inner")])
def test_a_models_loss_and_gradients_are_torchs(settings, frozen, compiled, monkeypatch, threads):
    plain = loss_and_gradients(settings, monkeypatch, None, frozen)
    threads(2)
    assert_close(loss_and_gradients(settings, monkeypatch, compiled, frozen), plain, atol=3e-4, rtol=1e-4)


def test_the_compiled_attention_serves_every_layer(compiled, monkeypatch):
    calls = []
    attention = compiled.attention
    monkeypatch.setattr(
        compiled, "attention", lambda *tensors, **options: calls.append(attention(*tensors, **options))
    )
    loss_and_gradients(VARIANTS["rotary"], monkeypatch, compiled)
    assert len(calls) == 2 * (2 + 2 + 2)


@pytest.mark.parametrize("lanes", [4, 16])
def test_other_widths_of_vector_compute_the_same(lanes, tmp_path, monkeypatch):
    """As other processors have them, though without their own instructions."""
    flags = f"-DLANES={lanes}", "-O0", "-fopenmp-simd", "-U__SSE__"
    compile_library("training", tmp_path / "other.so", [flags])
    results = (
        loss_and_gradients(VARIANTS["rotary"], monkeypatch, bound)
        for bound in (every_kernel(ctypes.CDLL(tmp_path / "other.so")), None)
    )
    assert_close(*results, atol=3e-4, rtol=1e-4)
    a, b = torch.randn(53, 700), torch.randn(700, 70)
    with rounding.products_in("int16"):
        for left in (a, a.T.contiguous().T):
            assert_close(
                every_kernel(ctypes.CDLL(tmp_path / "other.so")).matmul(left, b), a @ b, atol=0.1, rtol=0
            )


@pytest.mark.parametrize("operands", OPERANDS[1:])
def test_rounded_products_give_nearly_the_gradients_of_fp32(compiled, monkeypatch, operands):
    tolerance = {"int16": 0.03, "bf16": 0.15}[operands]  # rounding switches a few ReLUs on or off
    wanted_loss, _, wanted = loss_and_gradients({}, monkeypatch, None, noise=0.01)
    with rounding.products_in(operands):
        loss, _, grads = loss_and_gradients({}, monkeypatch, compiled, noise=0.01)
    assert_close(loss, wanted_loss, rtol=tolerance / 100, atol=0)
    assert all(0 < (grads[name] - grad).norm() < tolerance * grad.norm() for name, grad in wanted.items())


@pytest.mark.parametrize("shape", [(3, 20, 20), (2, 24, 100), (5, 100, 24), (1, 1, 7)])
def test_muons_compiled_iteration_is_torchs(shape, compiled, monkeypatch, threads, either_precision):
    torch.manual_seed(0)
    matrices = torch.randn(shape)
    monkeypatch.setattr(kernels, "_bind", lambda _: None)
    wanted = orthogonalize(matrices)
    monkeypatch.setattr(kernels, "_bind", lambda _: compiled)
    threads(2)
    tolerance = {"fp32": 1e-4, "int16": 5e-3, "bf16": 0.05}[rounding.operands()]
    assert_close(orthogonalize(matrices, rounding.operands() == "bf16"), wanted, atol=tolerance, rtol=0)


def test_a_nan_reaches_the_loss(compiled, either_precision):
    poisoned = torch.ones(6, 32)
    poisoned[2, 3] = torch.nan
    assert compiled.softmax_(poisoned.clone())[2].isnan().all()
    assert compiled.matmul(poisoned, torch.ones(32, 40), relu=True)[2].isnan().all()


def test_dropouts_gradient_has_its_mask():
    x, y = (torch.randn(50, 70, requires_grad=True) for _ in range(2))
    out = add_dropout(x, y, 0.3)
    out.sum().backward()
    assert_close(out, x + y * y.grad)
    assert x.grad.eq(1).all() and y.grad.unique().tolist() == pytest.approx([0, 1 / 0.7])


def test_dropouts_masks_are_independent_of_their_neighbours_and_of_one_another():
    torch.manual_seed(0)
    masks = [dropout(torch.ones(2**18), 0.5) - 1 for _ in range(8)]
    shifted = [masks[0].roll(shift) for shift in (1, 2, 128, 512, 2**16)]
    assert all(abs((a * b).mean()) < 0.01 for a, b in itertools.combinations(masks + shifted, 2))


class Operators(TorchDispatchMode):
    """Records the operands of torch's matrix products, and each tensor that is cast to bf16."""

    def __init__(self):
        super().__init__()
        self.products = []
        self.casts = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        name = operator.overloadpacket.__name__
        if name in ("mm", "addmm", "addmm_", "bmm"):
            self.products.append(arguments[-2:])
        if name == "_to_copy" and result.dtype == torch.bfloat16:
            self.casts.append(arguments[0].data_ptr())
        return result


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
@pytest.mark.parametrize("frozen", [(), ("source_embedding", "encoder.0", "decoder.1.feed_forward.inner")])
def test_bf16_gives_nearly_the_gradients_of_fp32(settings, frozen, compiled, monkeypatch):
    monkeypatch.setitem(loss_module._CHUNK_ROWS, "cpu", 49)
    noise = 0.01  # more would make attention sharp, which magnifies rounding
    wanted_loss, wanted_nll, wanted = loss_and_gradients(settings, monkeypatch, None, frozen, noise=noise)
    loss, nll, grads = loss_and_gradients(settings, monkeypatch, compiled, frozen, in_bf16=True, noise=noise)
    assert_close(loss, wanted_loss, rtol=3e-3, atol=0)
    assert_close(nll, wanted_nll, rtol=0, atol=0.15)
    for name, grad in wanted.items():
        if grad is None:
            assert grads[name] is None
        else:  # rounding switches a few ReLUs on or off, so the next test is the strict one
            assert (grads[name] - grad).norm() < 0.15 * grad.norm(), name


@pytest.mark.parametrize("shape", [(67, 5), (3, 11, 5), (0, 5)])
def test_linear_layers_in_bf16_are_exact_on_small_integers(shape):
    shapes = shape, (6, 5), (6,), (4, 6), (4,)
    inputs = [torch.randint(-1, 2, size).float().requires_grad_() for size in shapes]
    ours = bf16.linear_stack(*inputs)
    plain = F.linear(F.linear(*inputs[:3]).relu(), *inputs[3:])
    upstream = torch.randint_like(plain, -1, 2)
    assert_close(ours, plain)
    assert_close(torch.autograd.grad(ours, inputs, upstream), torch.autograd.grad(plain, inputs, upstream))


def test_in_bf16_every_product_is_bf16_and_the_compiled_attention_still_runs(compiled, monkeypatch):
    calls = []
    attention = compiled.attention
    monkeypatch.setattr(
        compiled, "attention", lambda *tensors, **options: calls.append(attention(*tensors, **options))
    )
    monkeypatch.setattr(compiled, "matmul", None)
    with Operators() as operators:
        loss_and_gradients({}, monkeypatch, compiled, in_bf16=True)
    assert len(calls) == 2 * (2 + 2 + 2)
    linear_layers = 2 * 4 + 2 * 7 + 1
    assert len(operators.products) == 3 * linear_layers
    assert {x.dtype for operands in operators.products for x in operands} == {torch.bfloat16}


def test_an_update_in_bf16_casts_each_weight_once():
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 64, "d_ff": 8, "heads": 2}
    model = ModelConfig.parse(sizes).build(Sizes(30))
    schedule = Schedule(TrainSettings(), 64, 10)
    learner = Learner(model, schedule, Precision(torch.bfloat16), World(Placement(), torch.device("cpu")))
    matrices = [weight for weight in model.parameters() if weight.dim() == 2]
    with Operators() as operators:
        for step in (1, 2):
            learner.update([Batch.of([[4, 5]], [[6]])] * 3, 6, step)
    assert {operators.casts.count(weight.data_ptr()) for weight in matrices} == {2}


def test_bf16_products_have_few_shapes_and_little_padding():
    sizes = {rows: len(bf16.cast_rows(torch.ones(rows, 1))) for rows in range(1025, 2049)}
    assert len(set(sizes.values())) == 16
    assert all(rows <= size < 1.07 * rows for rows, size in sizes.items())


def test_the_bf16_softmax_rounds_as_torch_does_and_keeps_a_nan(compiled, threads):
    threads(2)
    logits = (3 * torch.randn(70, 301)).bfloat16()
    logits[2, 3] = torch.nan
    bias = torch.randn(301)
    labels = torch.randint(301, (70,))
    exact = logits.float() + bias
    _, nll = compiled.bf16_logit_gradients_(logits, bias, labels, 0.9)
    assert_close(nll, F.cross_entropy(exact, labels, reduction="none"), equal_nan=True)
    wanted = exact.softmax(1) - 0.9 * F.one_hot(labels, 301)
    assert_close(logits.float(), wanted, rtol=2**-8, atol=1e-7, equal_nan=True)
