import copy

import pytest
import torch
from torch.testing import assert_close

from nmtkit.models.registry import ModelConfig
from nmtkit.recipe.schema import TrainSettings
from nmtkit.training.optim.optimizer import LossScale, Optimizer
from nmtkit.training.optim.schedule import Schedule
from nmtkit.vocab import Sizes


def build(scale_loss=False, **settings):
    torch.manual_seed(0)
    model = ModelConfig.parse(
        {"encoder_layers": 1, "decoder_layers": 1, "d_model": 8, "d_ff": 24, "heads": 2}
    ).build(Sizes(11))
    schedule = Schedule(TrainSettings(warmup_steps=2, **settings), 8, 100)
    return model, Optimizer(model, schedule, scale_loss=scale_loss), schedule


def give_gradients(model):
    for weight in model.parameters():
        weight.grad = torch.randn_like(weight)


@pytest.mark.parametrize("scale_loss", [False, True])
def test_adam_with_clipping_and_decay_is_torchs(scale_loss):
    model, optimizer, schedule = build(scale_loss, clip_norm=1, weight_decay=0.1)
    plain = copy.deepcopy(model)
    groups = [
        {"params": [weight], "weight_decay": 0.1 if weight.dim() == 2 and "embedding" not in name else 0}
        for name, weight in plain.named_parameters()
    ]
    reference = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-9)
    for step in range(1, 5):
        give_gradients(plain)
        for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
            ours.grad = theirs.grad * optimizer.loss_scale
        for group in reference.param_groups:
            group["lr"] = schedule.adam(step)
        assert_close(optimizer.step(step), torch.nn.utils.clip_grad_norm_(plain.parameters(), 1))
        reference.step()
    assert_close(model.state_dict(), plain.state_dict())


def test_batched_muon_is_the_plain_algorithm_with_q_k_and_v_apart():
    model, optimizer, schedule = build(optimizer="muon", weight_decay=0.1)
    layer = model.encoder[0]
    watched = [(layer.self_attention.qkv.weight, slice(8, 16))]
    watched += [
        (linear.weight, slice(None)) for linear in (layer.feed_forward.inner, layer.feed_forward.outer)
    ]
    expected = [[weight[rows].detach().clone(), 0] for weight, rows in watched]
    for step in range(1, 4):
        give_gradients(model)
        for (weight, rows), plain in zip(watched, expected, strict=True):
            plain[1] = 0.95 * plain[1] + weight.grad[rows]
            x = weight.grad[rows] + 0.95 * plain[1]
            x = x / x.norm()
            for _ in range(5):
                x = 3.4445 * x - 4.7750 * x @ x.T @ x + 2.0315 * x @ x.T @ x @ x.T @ x
            lr = schedule.muon(step)
            plain[0] = plain[0] * (1 - lr * 0.1) - lr * max(1, x.shape[0] / x.shape[1]) ** 0.5 * x
        optimizer.step(step)
    assert_close([weight[rows] for weight, rows in watched], [plain[0] for plain in expected])


def test_muon_leaves_a_matrix_with_no_gradient_alone_and_updates_the_others():
    model, optimizer, _ = build(optimizer="muon")
    give_gradients(model)
    reference, reference_optimizer, _ = build(optimizer="muon")
    give_gradients(reference)
    unused = "encoder.0.feed_forward.inner.weight"
    expected_unused = model.get_parameter(unused).detach().clone()
    model.get_parameter(unused).grad = None
    optimizer.step(1)
    reference_optimizer.step(1)
    assert_close(model.state_dict(), reference.state_dict() | {unused: expected_unused})


@pytest.mark.parametrize("name", ["adam", "muon"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_bad_gradient_changes_nothing(name, value):
    model, optimizer, _ = build(optimizer=name, weight_decay=0.1, clip_norm=1)
    give_gradients(model)
    optimizer.step(1)
    before = copy.deepcopy([model.state_dict(), optimizer.state])
    model.encoder[0].feed_forward.inner.weight.grad[0, 0] = value
    assert not optimizer.step(2).isfinite()
    assert_close([model.state_dict(), optimizer.state], before, rtol=0, atol=0)


def test_the_loss_scale_halves_on_overflow_and_grows_back(monkeypatch):
    monkeypatch.setattr(LossScale, "GROWTH_INTERVAL", 2)
    scale = LossScale(torch.device("cpu"))
    seen = []
    for overflowed in (0.0, 1.0, 0.0, 0.0, 0.0):
        scale.update(torch.tensor(overflowed))
        seen.append(scale.value.item() / LossScale.INITIAL)
    assert seen == [1, 0.5, 0.5, 1, 1]


def test_hold_decay_warms_up_holds_and_falls():
    schedule = Schedule(
        TrainSettings(schedule="hold-decay", lr=1, warmup_steps=10, decay_fraction=0.5), 8, 100
    )
    assert [schedule.adam(step) for step in (1, 10, 51, 76, 100)] == pytest.approx([0.1, 1, 1, 0.5, 0.02])
