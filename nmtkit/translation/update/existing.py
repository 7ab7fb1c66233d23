"""What a translation has now: each of its strings or blocks, with the source that it was made from."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nmtkit.errors import InputError
from nmtkit.formats.layout import Layout, Unit
from nmtkit.translation.update.aligning import Print, align, equal_pairs, hashed_words, sketch_of
from nmtkit.translation.update.state import Record, digest

_PLAIN_KEY = re.compile(r"[\w.#-]{1,60}")


def source_hash(unit: Unit, layout: Layout) -> str:
    """A paragraph that has only been wrapped again has not changed. In a string or in code, spaces count."""
    text = unit.source_text.replace("\r\n", "\n")
    if layout.has_keys:
        return digest(f"{unit.shape}\n{text}")
    text = re.sub(r"(?<=\S)  +\n", "\\\\\n", text)  # Markdown's two ways to break a line
    return digest(" ".join(text.split()) if unit.segments else text)


def output_hash(unit: Unit) -> str:
    return digest(" ".join(unit.text.split()))


def stored_key(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else digest(key)


def print_of(unit: Unit) -> Print:
    return Print(output_hash(unit), digest(unit.shape.rstrip()), len(unit.text), hashed_words(unit.text))


@dataclass(eq=False)
class Existing:
    """The translation of a source, as it stands in an output."""

    records: list[Record]
    """One, unless several blocks of the source have one translation."""
    units: Sequence[Unit]
    """One, unless a person has split a block."""
    layout: Layout
    additions: list["Existing"] = field(default_factory=list)
    """The blocks that people have added after it. They go where it goes."""

    @property
    def by_person(self) -> bool:
        first = self.records[0]
        return first.by_person or first.outputs != tuple(map(output_hash, self.units))

    @property
    def is_addition(self) -> bool:
        return not self.records[0].source

    @property
    def text(self) -> str:
        return " ".join(unit.text for unit in self.units)


def _with_lists_in_place(output: Layout, recorded: dict[str, Record]) -> Iterator[Unit]:
    """An item of a list is known by its place, which changes when people delete one before it."""
    lists = defaultdict(list)
    for unit in output.units:
        lists[re.sub(r"#\d+$", "", unit.key)].append(unit)
    for name, items in lists.items():
        places = (name if number == 1 else f"{name}#{number}" for number in itertools.count(1))
        keys = list(itertools.takewhile(lambda key: stored_key(key) in recorded, places))
        known = [recorded[stored_key(key)].outputs[0] for key in keys]
        hashes = list(map(output_hash, items))
        in_order, moved = equal_pairs(known, hashes) if len(known) > 1 else ({}, {})
        if len(in_order) + len(moved) == len(items):
            yield from (
                item._replace(key=keys[(in_order | moved)[index]]) for index, item in enumerate(items)
            )
        elif len(known) in (0, len(items)) or known == hashes[: len(known)]:
            yield from items
        else:
            raise InputError(
                f"Its list {name.strip('.')!r:.80} has {len(items)} items in place of {len(known)}, so they "
                "cannot be matched with their sources. Add and delete items in the source alone."
            )


def existing_strings(source: Layout, output: Layout, records: Sequence[Record]) -> list[Existing]:
    """A string that the state does not know is a person's translation of the source as it is now."""
    recorded = {record.key: record for record in records}
    sources = {unit.key: unit for unit in source.units}
    found = []
    keys = {stored_key(unit.key) for unit in output.units}
    vanished = {record.outputs: record for record in records if record.key not in keys}
    for unit in _with_lists_in_place(output, recorded):
        original = sources.get(unit.key)
        is_blank = not unit.text.strip() and (original is None or bool(original.segments))
        if is_blank or not unit.spans:
            continue
        # A file that holds both languages tells what was translated.
        translated = original and (original if unit.source is None else original._replace(source=unit.source))
        adopted = Record(
            stored_key(unit.key), source_hash(translated, source) if translated else "", (), True
        )
        # People may have renamed its key in both files.
        renamed = vanished.get((output_hash(unit),)) if unit.source is None else None
        found.append(Existing([recorded.get(adopted.key) or renamed or adopted], [unit], output))
    return found


def adopted_blocks(source: Layout, output: Layout) -> list[Record]:
    """The records of a translation that was made by people, as far as they can be guessed from its source."""
    sizes = [sum(len(unit.text) for unit in layout.units) for layout in (source, output)]
    records = []
    for unit in source.units:
        text, shape, size, _ = print_of(unit)
        size = round(size * sizes[1] / max(1, sizes[0])) if unit.segments else size
        records.append(
            Record("", source_hash(unit, source), (text,), True, shape, int(size), sketch_of(unit.text))
        )
    return records


def existing_blocks(output: Layout, records: Sequence[Record]) -> list[Existing]:
    """They are in the order of the records, with each addition after the block that it follows."""
    groups: list[list[Record]] = []
    for record in records:
        if groups and not record.outputs:
            groups[-1].append(record)
        else:
            groups.append([record])
    owners = [index for index, group in enumerate(groups) for _ in group[0].outputs]
    expected = [
        Print(text, first.shape, first.size / len(first.outputs), frozenset(re.findall("...", first.words)))
        for first, *_ in groups
        for text in first.outputs
    ]
    owned: dict[int, list[int]] = {}  # from a group to its units
    for bead in align(expected, list(map(print_of, output.units))):
        if bead.expected and bead.found:
            first, *others = dict.fromkeys(owners[index] for index in bead.expected)
            owned.setdefault(first, []).extend(bead.found)
            for other in others:  # a person has merged their blocks
                if groups[other][0].source and groups[first][0].source and len(groups[other][0].outputs) == 1:
                    groups[first] += groups[other]
    owner_of = {unit: group for group, units in owned.items() for unit in units}
    placed = [
        ((group, -1), Existing(groups[group], [output.units[unit] for unit in sorted(units)], output))
        for group, units in owned.items()
    ]
    previous = -1
    for index, unit in enumerate(output.units):
        previous = owner_of.get(index, previous)
        if index not in owner_of:
            placed.append(((previous, index), Existing([Record("", "", (), True)], [unit], output)))
    return [existing for _, existing in sorted(placed, key=lambda pair: pair[0])]
