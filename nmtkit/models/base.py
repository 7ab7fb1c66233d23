"""What training and search ask of an architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.engine.engine import Engine
from nmtkit.models.search.stepper import Stepper
from nmtkit.nn.ops.loss import cross_entropy
from nmtkit.nn.packed import Packed, flatten
from nmtkit.vocab import BOS, EOS


def pack_sources(sentences: Sequence[Sequence[int]]) -> Packed:
    return Packed.of([[*ids, EOS] for ids in sentences])


class Batch(NamedTuple):
    source: Packed
    target: Packed
    """What the decoder reads: the labels, one place later."""
    labels: Tensor

    @classmethod
    def of(cls, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> Self:
        inputs = Packed.of([[BOS, *ids] for ids in targets])
        return cls(pack_sources(sources), inputs, flatten([[*ids, EOS] for ids in targets]))

    def apply(self, move: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(self.source.apply(move), self.target.apply(move), move(self.labels))


class Model(nn.Module, ABC):
    reads_source: ClassVar[bool] = True
    parts: ClassVar[Mapping[str, Sequence[str]]] = {
        "embeddings": (
            "embedding",
            "source_embedding",
            "positions",
            "source_positions",
            "target_positions",
            "output",
            "bias",
        ),
        "encoder": ("encoder", "encoder_norm"),
        "decoder": ("decoder", "decoder_norm"),
    }
    """What a recipe can freeze by one name, with the modules that it means."""

    @property
    def size(self) -> int:
        return sum(weight.numel() for weight in self.parameters())

    def limit(self, length: int) -> int:
        """`length`, or the most tokens that a sentence can have, without BOS or EOS, if that is fewer."""
        return length

    @abstractmethod
    def forward(self, source: Packed, target: Packed) -> Tensor:
        """The hidden state, [tokens, d_model], that predicts what follows each target token."""

    @property
    @abstractmethod
    def output_weight(self) -> Tensor:
        """[vocabulary, d_model]: it turns hidden states into logits."""

    @property
    def output_bias(self) -> Tensor | None:
        return None

    def embeddings(self) -> tuple[Tensor | None, Tensor]:
        """The matrices that word vectors can fill: the source's, if it has its own, and the target's."""
        return None, self.output_weight

    def log_probs(self, hidden: Tensor) -> Tensor:
        """[tokens, vocabulary], in fp32."""
        return F.linear(hidden, self.output_weight, self.output_bias).float().log_softmax(1)

    def loss(self, batch: Batch, smoothing: float = 0) -> tuple[Tensor, Tensor]:
        """The summed smoothed loss, and each token's negative log-likelihood."""
        hidden, weight = self(batch.source, batch.target), self.output_weight
        if self.output_bias is not None:  # the weight of an input that is always 1, with zeros for alignment
            hidden = F.pad(F.pad(hidden, (0, 1), value=1), (0, 7))
            weight = F.pad(torch.cat([weight, self.output_bias[:, None]], dim=1), (0, 7))
        return cross_entropy(hidden, weight, batch.labels, smoothing)

    @abstractmethod
    def start(self, source: Packed) -> Stepper:
        """Read the sources, and return the state from which to search."""

    def engine(self, *, int8: bool) -> Engine | None:
        """The model in compiled code, if there is any for it here."""
        return None
