"""The translated units of XLIFF 1.2 and 2.0, read as a stream."""

from collections.abc import Iterable, Iterator

from nmtkit.formats.corpus.inline_markup import PairReader
from nmtkit.formats.corpus.tables.columns import Wanted

_UNITS = ("trans-unit", "segment")
_SIDES = ("source", "seg-source", "target")

_Sentences = dict[str | None, list[str]]
"""The pieces of a side's text, by the id of the <mrk> that holds them. Any other text is under None."""


def needs_translation(state: str | None, *, is_copy: bool) -> bool:
    """Whether a unit's target is only a filler. Many tools copy the source there, and give no state."""
    return state == "needs-translation" or (is_copy and (state or "new") in ("new", "initial"))


class _Reader(PairReader):
    format = "XLIFF"
    roots = ("xliff",)

    def __init__(self, name: str, wanted: Wanted) -> None:
        super().__init__(name, wanted)
        self._attributes: list[dict[str, str]] = []  # of each open element
        self._unit: dict[str, _Sentences] = {}
        self._side: _Sentences | None = None
        self._declared = {"source": "", "target": ""}
        self._state = ""
        self._is_machine_output = False

    def _inherited(self, *keys: str) -> str:
        return next((tag[key] for tag in reversed(self._attributes) for key in keys if tag.get(key)), "")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        super().start(tag, attributes)
        self._attributes.append(attributes)
        if tag in _SIDES and self.open[-2] in _UNITS:
            self._side = self._unit[tag] = {None: []}
            self.collect_into(self._side[None])
            keys = ("target-language", "trgLang") if tag == "target" else ("source-language", "srcLang")
            self._declared[tag.removeprefix("seg-")] = self._inherited(*keys) or attributes.get(
                "xml:lang", ""
            )
            if tag == "target":
                self._state = self._inherited("state")
                is_suggestion = attributes.get(
                    "state-qualifier"
                ) == "mt-suggestion" and self._state.startswith("needs")
                is_ours = self._inherited("subState") == "nmtkit:needs-review" and self._state == "translated"
                self._is_machine_output = is_suggestion or is_ours
        elif self._side is not None and _is_sentence(tag, attributes):
            self.collect_into(self._side.setdefault(attributes.get("mid", ""), []))

    def end(self, tag: str) -> None:
        super().end(tag)
        if tag in _UNITS and self._inherited("translate") != "no":
            self._add_unit()
        attributes = self._attributes.pop()
        if tag in _UNITS:
            self._unit = {}
        elif tag in _SIDES and self.open[-1] in _UNITS:
            self._side = None
            self.collect_into(None)
        elif self._side is not None and _is_sentence(tag, attributes):
            self._side[None].append(" ")
            self.collect_into(self._side[None])

    def _add_unit(self) -> None:
        for source, target in _sentence_pairs(self._unit):
            is_filler = needs_translation(self._state, is_copy=source.split() == target.split())
            if not source.strip():
                continue
            if is_filler or self._is_machine_output or not target.strip():
                self.left_out += 1
            else:
                self.add_pairs((self._declared["source"], self._declared["target"]), [(source, target)])


def _is_sentence(tag: str, attributes: dict[str, str]) -> bool:
    return tag == "mrk" and attributes.get("mtype") == "seg"


def _sentence_pairs(unit: dict[str, _Sentences]) -> list[tuple[str, str]]:
    """A pair for each sentence if a translation tool has split both sides, and otherwise one pair."""
    sources = unit.get("seg-source", {})
    targets = unit.get("target", {})
    if len(sources) > 1 and len(targets) > 1:
        return [("".join(sources[key]), "".join(targets.get(key, []))) for key in sources if key is not None]
    source, target = (" ".join(map("".join, side.values())) for side in (unit.get("source", {}), targets))
    return [(source, target)]


def read_xliff(chunks: Iterable[str], name: str, wanted: Wanted) -> Iterator[tuple[str, str]]:
    return _Reader(name, wanted).read_pairs(chunks, "translated unit", "units as untranslated")
