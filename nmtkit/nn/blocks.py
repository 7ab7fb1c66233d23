"""The position-wise parts of a Transformer layer. They see [tokens, d_model], and never any padding."""

import functools
from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.nn.ops.dropout import add_dropout
from nmtkit.nn.ops.linear import Linear, relu_feed_forward

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu_,
    "swish": F.silu,
    "gelu": F.gelu,
    "gelu-tanh": functools.partial(F.gelu, approximate="tanh"),
}


class PositionWise(nn.Module):
    """A module whose only varying size is the number of tokens, so torch.compile compiles it once."""

    __call__: Callable[..., Tensor]


class FeedForward(PositionWise):
    """outer(activate(inner(x))). If gated, the second half of `inner` multiplies the activated first."""

    def __init__(self, d_model: int, d_ff: int, activation: str, *, gated: bool, bias: bool) -> None:
        super().__init__()
        self.activation = activation
        self.gated = gated
        self.inner = Linear(d_model, 2 * d_ff if gated else d_ff, bias)
        self.outer = Linear(d_ff, d_model, bias)

    def forward(self, x: Tensor) -> Tensor:
        activate = _ACTIVATIONS[self.activation]
        if self.gated:
            gate, value = self.inner(x).chunk(2, dim=-1)
            return self.outer(activate(gate.clone()) * value)  # ReLU works in place
        if self.activation == "relu":
            return relu_feed_forward(x, self.inner, self.outer)
        return self.outer(activate(self.inner(x)))


class Residual(PositionWise):
    """The residual connection around a sub-layer f: `residual(x, f(residual.sublayer_input(x)))`.

    Post-norm is LayerNorm(x + Dropout(f(x))), and pre-norm x + Dropout(f(LayerNorm(x))).
    """

    def __init__(self, norm: nn.Module, dropout: float, *, pre_norm: bool) -> None:
        super().__init__()
        self.norm: Callable[[Tensor], Tensor] = norm
        self.dropout = dropout
        self.pre_norm = pre_norm

    def sublayer_input(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.pre_norm else x

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        x = add_dropout(x, y, self.dropout if self.training else 0)
        # Normalized values are safe in half precision. Pre-norm's sum grows from layer to layer, and is not.
        return x if self.pre_norm else self.norm(x).to(y.dtype)
