"""What training and search ask of an architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Self

from torch import Tensor, nn

from nmtkit.nn.packed import Packed, flatten
from nmtkit.search.stepper import Stepper
from nmtkit.text.subwords import BOS, EOS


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

    def embeddings(self) -> tuple[Tensor | None, Tensor]:
        """The matrices that word vectors can fill: the source's, if it has its own, and the target's."""
        return None, self.output_weight

    def log_probs(self, hidden: Tensor) -> Tensor:
        """[tokens, vocabulary], in fp32."""
        return (hidden @ self.output_weight.T).float().log_softmax(1)

    @abstractmethod
    def start(self, source: Packed) -> Stepper:
        """Read the sources, and return the state from which to search."""
