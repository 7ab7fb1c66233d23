"""The special tokens that go around a source and a target."""

from collections.abc import Sequence
from typing import NamedTuple


class Template(NamedTuple):
    """The ids of the special tokens around a source and a target, in one direction."""

    source_prefix: tuple[int, ...]
    source_suffix: tuple[int, ...]
    target_prefix: tuple[int, ...]
    """What the decoder reads before it writes: its start token, and any language token."""
    end: int
    """The token with which the decoder ends its output."""

    def encoder_input(self, source: Sequence[int]) -> list[int]:
        return [*self.source_prefix, *source, *self.source_suffix]

    @property
    def most_added(self) -> int:
        """The tokens that it adds to the side that gets more of them."""
        return max(len(self.encoder_input([])), len(self.target_prefix))
