"""The parameter files of EVALB (Sekine and Collins), which say what counts when brackets are compared."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from nmtkit.errors import InputError, suggest

_VALUES = {
    **dict.fromkeys(("DEBUG", "MAX_ERROR", "CUTOFF_LEN", "LABELED"), "a number"),
    **dict.fromkeys(("DELETE_LABEL", "DELETE_LABEL_FOR_LENGTH", "QUOTE_LABEL"), "one label"),
    **dict.fromkeys(("EQ_LABEL", "EQ_WORD"), "two values"),
}

Pairs = frozenset[frozenset[str]]


@dataclass(frozen=True)
class Params:
    name: str
    labelled: bool = True
    cutoff: int = 40
    deleted: frozenset[str] = frozenset()
    """A phrase with such a label loses its brackets, and a word with such a tag is removed."""
    deleted_for_length: frozenset[str] = frozenset()
    quote_tags: frozenset[str] = frozenset()
    equal_labels: Pairs = frozenset()
    equal_words: Pairs = frozenset()

    def same_label(self, one: str, other: str) -> bool:
        return one == other or frozenset((one, other)) in self.equal_labels

    def same_word(self, one: str, other: str) -> bool:
        return one == other or frozenset((one, other)) in self.equal_words


COLLINS = Params(
    "COLLINS.prm",
    deleted=frozenset(("TOP", "-NONE-", ",", ":", "``", "''", ".")),
    deleted_for_length=frozenset(("-NONE-",)),
    equal_labels=frozenset((frozenset(("ADVP", "PRT")),)),
)


def parse_params(lines: Iterable[str], name: str) -> Params:
    given: dict[str, list[list[str]]] = defaultdict(list)
    for number, line in enumerate(lines, 1):
        key, *values = line.split() or ["#"]
        if key.startswith("#"):
            continue
        if key not in _VALUES:
            raise InputError(f"{name}, line {number}: EVALB has no {key!r:.60}. {suggest(key, _VALUES)}")
        wanted = _VALUES[key]
        if wanted == "a number":  # a comment may follow it. Elsewhere # is a tag
            values = line.partition("#")[0].split()[1:]
        count = 2 if wanted == "two values" else 1
        if len(values) != count or (
            wanted == "a number" and not (values[0].isdecimal() and len(values[0]) < 10)
        ):
            raise InputError(f"{name}, line {number}: {key} takes {wanted}.")
        given[key].append(values)
    if not given:
        raise InputError(f"{name} sets no parameter.")

    def labels(key: str) -> frozenset[str]:
        return frozenset(label for (label,) in given[key])

    def last_number(key: str, default: int) -> int:
        return int(given[key][-1][0]) if given[key] else default

    return Params(
        name,
        bool(last_number("LABELED", Params.labelled)),
        last_number("CUTOFF_LEN", Params.cutoff),
        labels("DELETE_LABEL"),
        labels("DELETE_LABEL_FOR_LENGTH"),
        labels("QUOTE_LABEL"),
        frozenset(map(frozenset, given["EQ_LABEL"])),
        frozenset(map(frozenset, given["EQ_WORD"])),
    )
