"""Translation memories in TMX, read as a stream."""

from collections.abc import Iterable, Iterator

from nmtkit.errors import MissingLanguageError, option
from nmtkit.formats.corpus.inline_markup import SegmentReader
from nmtkit.formats.corpus.labels import labels_for
from nmtkit.formats.corpus.tables.columns import Wanted

_MAX_HELD_BACK = 10_000


class _Reader(SegmentReader):
    format = "TMX"
    roots = ("tmx",)

    def __init__(self, name: str, wanted: Wanted) -> None:
        super().__init__(name, wanted)
        self.pairs: list[tuple[str, str]] = []
        self.labels: dict[str, None] = {}
        self._unit: dict[str, list[str]] = {}
        self._label = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        super().start(tag, attributes)
        if tag == "tuv":
            self._label = attributes.get("xml:lang") or attributes.get("lang", "")  # the second is TMX 1.1's
        elif tag == "seg" and self.open[-2] == "tuv":
            if self._label in self._unit and any(labels_for(code, [self._label]) for code in self._languages):
                self.refuse(f"this unit has two texts in {self._label}. Keep one")
            self.collect_into(self._unit.setdefault(self._label, []))

    def end(self, tag: str) -> None:
        super().end(tag)
        if tag == "seg" and self.open[-1] == "tuv":
            self.collect_into(None)
        elif tag == "tu":
            first, second = map(self._side, self._languages)
            self.pairs.append((first, second))
            if len(self.labels) < 50:
                self.labels |= dict.fromkeys(self._unit)
            self._unit = {}

    def _side(self, language: str) -> str:
        labels = labels_for(language, self._unit)
        if len(labels) > 1:
            example = labels[0].replace("-", "_")
            self.refuse(
                f"{language} could be {' or '.join(labels[:5])}. "
                f"Name the variety in {option('langs')}, as {example}"
            )
        return "".join(self._unit[labels[0]]) if labels else ""


def read_tmx(chunks: Iterable[str], name: str, wanted: Wanted) -> Iterator[tuple[str, str]]:
    """A pair for each unit. A side that the unit lacks is blank."""
    reader = _Reader(name, wanted)
    found_a_pair = False
    for _ in reader.read(chunks):
        found_a_pair = found_a_pair or any(map(all, reader.pairs))
        # Wait for a whole pair, so that a memory in other languages gives nothing before the error.
        if found_a_pair or len(reader.pairs) > _MAX_HELD_BACK:
            yield from reader.pairs
            reader.pairs = []
    if not found_a_pair:
        found = (
            f"It has {', '.join(f'{label:.20}' for label in reader.labels)}"
            if reader.labels
            else "It has no text"
        )
        raise MissingLanguageError(f"{name} has no unit in both {' and '.join(wanted.languages)}. {found}.")
