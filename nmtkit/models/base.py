"""What training and search ask of an architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

from torch import Tensor, nn
from torch.nn import functional as F

from nmtkit.models.search.stepper import Stepper
from nmtkit.nn.ops.loss import cross_entropy
from nmtkit.nn.packed import Packed, flatten
from nmtkit.vocab import PLAIN_TEMPLATE, Template


def pack_sources(sentences: Sequence[Sequence[int]], template: Template = PLAIN_TEMPLATE) -> Packed:
    return Packed.of([template.encoder_input(ids) for ids in sentences])


class Batch(NamedTuple):
    source: Packed
    target: Packed
    """What the decoder reads."""
    labels: Tensor
    """The token that follows each of those."""

    @classmethod
    def of(
        cls,
        sources: Sequence[Sequence[int]],
        targets: Sequence[Sequence[int]],
        template: Template = PLAIN_TEMPLATE,
    ) -> Self:
        return cls.of_templates(sources, targets, [template] * len(targets))

    @classmethod
    def of_templates(
        cls, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]], templates: Sequence[Template]
    ) -> Self:
        """A batch in which each pair has a template of its own, since their directions may differ."""
        encoder_inputs = [
            template.encoder_input(ids) for template, ids in zip(templates, sources, strict=True)
        ]
        inputs = [[*template.target_prefix, *ids] for template, ids in zip(templates, targets, strict=True)]
        labels = [[*ids[1:], template.end] for template, ids in zip(templates, inputs, strict=True)]
        return cls(Packed.of(encoder_inputs), Packed.of(inputs), flatten(labels))

    def apply(self, move: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(self.source.apply(move), self.target.apply(move), move(self.labels))

    def halves(self) -> list[Self]:
        """The batch in two parts, or whole if it is a single pair."""
        middle = self.target.layout.sentences // 2
        if not middle:
            return [self]
        labels = self.labels.tensor_split([int(self.target.layout.starts[middle])])
        return list(map(type(self), self.source.split(middle), self.target.split(middle), labels))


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
        "encoder": ("encoder", "encoder_norm", "encoder_embedding_norm", "encoder_position_bias"),
        "decoder": ("decoder", "decoder_norm", "decoder_embedding_norm", "decoder_position_bias"),
    }
    """The names that `train.freeze` accepts, each with the modules that it stands for."""

    @property
    def size(self) -> int:
        return sum(weight.numel() for weight in self.parameters())

    @property
    def has_own_loss(self) -> bool:
        """An architecture of another package may override `loss`."""
        return type(self).loss is not Model.loss

    def limit(self, length: int) -> int:
        """`length`, capped at what the position table allows, leaving one position for BOS or EOS."""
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
        hidden = self(batch.source, batch.target)
        return cross_entropy(hidden, self.output_weight, batch.labels, smoothing, self.output_bias)

    @abstractmethod
    def start(self, source: Packed) -> Stepper:
        """Read the sources, and return the state from which to search."""
