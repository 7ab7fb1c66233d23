import pytest
import torch
from torch import nn

from nmtkit.models.base import Batch
from nmtkit.models.registry import ModelConfig
from nmtkit.nn.ops.loss import cross_entropy
from nmtkit.nn.positions import sinusoids
from nmtkit.vocab import Sizes
from nmtkit.vocab.base import BOS, EOS


@pytest.mark.parametrize(
    ("arch", "count"), [("transformer-base", 63_082_496), ("transformer-big", 214_245_376)]
)
def test_the_papers_sizes_have_their_counts_and_need_no_value_on_the_host(arch, count):
    with torch.device("meta"):
        model = ModelConfig.parse({"arch": arch}).build(Sizes(37_000))
    assert sum(weight.numel() for weight in model.parameters()) == count

    # The meta device holds no values, so this fails wherever a step would wait for one from a GPU.
    batch = Batch.of([[5] * 30, [6] * 20], [[7] * 25, [8] * 31]).apply(lambda tensor: tensor.to("meta"))
    loss, _ = cross_entropy(model(batch.source, batch.target), model.output_weight, batch.labels, 0.1)
    loss.backward()
    assert all(weight.grad.shape == weight.shape for weight in model.parameters())


def torch_layer(ours, kind, norm):
    theirs = kind(32, 4, 48, dropout=0, norm_first=norm == "pre")
    state = {}

    def take(name, module):
        state.update({f"{name}{key}": value for key, value in module.state_dict().items()})

    take("self_attn.in_proj_", ours.self_attention.qkv)
    take("self_attn.out_proj.", ours.self_attention.out)
    take("linear1.", ours.feed_forward.inner)
    take("linear2.", ours.feed_forward.outer)
    residuals = [ours.around_self, ours.around_feed]
    if kind is nn.TransformerDecoderLayer:
        cross = ours.cross_attention
        for key in ("weight", "bias"):
            state[f"multihead_attn.in_proj_{key}"] = torch.cat(
                [getattr(cross.q, key), getattr(cross.kv, key)]
            )
        take("multihead_attn.out_proj.", cross.out)
        residuals.insert(1, ours.around_cross)
    for number, residual in enumerate(residuals, 1):
        take(f"norm{number}.", residual.norm)
    theirs.load_state_dict(state)
    return theirs


@pytest.mark.parametrize("norm", ["post", "pre"])
def test_it_agrees_with_torchs_layers(norm):
    torch.manual_seed(0)
    model = ModelConfig.parse({"d_model": 32, "heads": 4, "d_ff": 48, "norm": norm}).build(Sizes(50)).eval()
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)  # biases and norms start out trivial

    def embed(ids):
        return (
            model.embedding(torch.tensor(ids)) * 32**0.5 + sinusoids(20, 32, torch.device("cpu"))[: len(ids)]
        )

    def plain(source, target):
        x, y = embed([*source, EOS]), embed([BOS, *target])
        for layer in model.encoder:
            x = torch_layer(layer, nn.TransformerEncoderLayer, norm)(x)
        memory, mask = model.encoder_norm(x), nn.Transformer.generate_square_subsequent_mask(len(y))
        for layer in model.decoder:
            y = torch_layer(layer, nn.TransformerDecoderLayer, norm)(y, memory, tgt_mask=mask)
        return model.decoder_norm(y)

    sources, targets = [[5, 6, 7, 8, 9], [10], [11, 12]], [[20, 21], [22, 23, 24, 25], [26]]
    batch = Batch.of(sources, targets)
    expected = torch.cat(list(map(plain, sources, targets)))
    torch.testing.assert_close(model(batch.source, batch.target), expected, atol=1e-5, rtol=0)
