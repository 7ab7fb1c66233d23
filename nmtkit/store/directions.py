"""The directions in which a model translates."""

from typing import NamedTuple, Self

from nmtkit.store.documents import DirectionEntry
from nmtkit.vocab import Template


class Direction(NamedTuple):
    source: str
    """The source language. A language model's is empty."""
    target: str
    template: Template

    @classmethod
    def parse(cls, entry: DirectionEntry) -> Self:
        template = Template(
            tuple(entry["source_prefix"]),
            tuple(entry["source_suffix"]),
            tuple(entry["target_prefix"]),
            entry["end"],
        )
        return cls(entry["source"], entry["target"], template)

    def dump(self) -> DirectionEntry:
        return {
            "source": self.source,
            "target": self.target,
            "source_prefix": list(self.template.source_prefix),
            "source_suffix": list(self.template.source_suffix),
            "target_prefix": list(self.template.target_prefix),
            "end": self.template.end,
        }

    def fits(self, source_size: int, target_size: int) -> bool:
        """Whether the template's ids are within vocabularies of these sizes."""
        target_ids = *self.template.target_prefix, self.template.end
        return max(self.template.encoder_input([])) < source_size and max(target_ids) < target_size
