"""The directions in which a model translates, and choosing one of them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from nmtkit.errors import InputError, option
from nmtkit.languages import find_language, is_group, parse_language, split_pair
from nmtkit.store.documents import DirectionEntry, WithDirections
from nmtkit.vocab import Template

# In a stored template, these stand for the token of whichever language is chosen.
SOURCE_TOKEN = -1
TARGET_TOKEN = -2


class Direction(NamedTuple):
    """One direction. If its template has SOURCE_TOKEN or TARGET_TOKEN, it is a pattern for many."""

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

    def has(self, placeholder: int) -> bool:
        return placeholder in (*self.template.encoder_input([]), *self.template.target_prefix)

    @property
    def is_pattern(self) -> bool:
        return self.has(SOURCE_TOKEN) or self.has(TARGET_TOKEN)


class Directions(NamedTuple):
    """All that a model offers."""

    entries: Sequence[Direction]
    language_tokens: Mapping[str, int]
    """For the patterns: each language's token."""

    @classmethod
    def only(cls, source: str, target: str, template: Template) -> Self:
        return cls((Direction(source, target, template),), {})

    @classmethod
    def parse(cls, document: WithDirections) -> Self:
        return cls(tuple(map(Direction.parse, document["directions"])), document["language_tokens"])

    def dump(self) -> WithDirections:
        return {
            "directions": [entry.dump() for entry in self.entries],
            "language_tokens": dict(self.language_tokens),
        }

    def fit(self, source_size: int, target_size: int) -> bool:
        """Whether every template's ids are within vocabularies of these sizes."""
        largest_token = max(self.language_tokens.values(), default=0)
        return all(
            (largest_token if index < 0 else index) < size
            for _, _, template in self.entries
            for ids, size in (
                (template.encoder_input([]), source_size),
                ((*template.target_prefix, template.end), target_size),
            )
            for index in ids
        )

    @property
    def default(self) -> Direction | None:
        """The direction that needs no choosing, if there is exactly one."""
        plain = [entry for entry in self.entries if not entry.is_pattern]
        return plain[0] if len(plain) == 1 else None

    @property
    def example(self) -> Direction:
        """The first direction, with any language for each language token."""
        first = self.entries[0]
        language = next(iter(self.language_tokens), "")
        return first._replace(template=self.fill(first.template, language, language))

    def choose(self, langs: str | None) -> Direction:
        """The direction that `langs`, such as `en-de`, names. If there is none, those on offer are listed."""
        direction = self.default if langs is None else self.find(langs)
        if direction:
            return direction
        if langs is None:
            problem = f"This model has several directions, so choose one with {option('langs')}."
        elif not split_pair(langs):
            problem = f"{option('langs')}: expected two languages, such as en-de, not {langs!r:.80}."
        else:
            problem = f"This model does not translate {langs:.80}."
        raise InputError(f"{problem} It offers {'; '.join(self.describe())}.")

    def find(self, langs: str, *, named_only: bool = False) -> Direction | None:
        """With `named_only`, a side whose language the model does not name matches nothing."""
        patterns = [entry for entry in self.entries if entry.is_pattern]
        for entry in () if patterns else self.entries:  # the usual case needs no tables of languages
            if langs == f"{entry.source}-{entry.target}":
                return entry
        # Beside a pattern, a plain entry is only the default, for text that carries its own tag.
        for wanted_source, wanted_target in split_pair(langs):
            for entry in patterns or self.entries:
                source = self._match(wanted_source, entry.source, entry.has(SOURCE_TOKEN), named_only)
                if not (source or named_only) and is_group(entry.source) and parse_language(wanted_source):
                    source = wanted_source
                target = self._match(wanted_target, entry.target, entry.has(TARGET_TOKEN), named_only)
                if source and target:
                    return Direction(source, target, self.fill(entry.template, source, target))
        default = self.default
        return default if default and langs == f"{default.source}-{default.target}" else None

    def _match(self, wanted: str, label: str, by_token: bool, named_only: bool) -> str | None:
        if by_token:
            return find_language(wanted, self.language_tokens)
        if parse_language(label) is None and parse_language(wanted) and not named_only:
            return wanted  # the label is a group, such as ROMANCE, or says nothing
        return find_language(wanted, [label])

    def fill(self, template: Template, source: str, target: str) -> Template:
        """The template with the tokens of these two languages."""
        languages = {SOURCE_TOKEN: source, TARGET_TOKEN: target}

        def fill(ids: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(self.language_tokens[languages[index]] if index < 0 else index for index in ids)

        return Template(
            fill(template.source_prefix),
            fill(template.source_suffix),
            fill(template.target_prefix),
            template.end,
        )

    def describe(self) -> Iterator[str]:
        if plain := [f"{entry.source}-{entry.target}" for entry in self.entries if not entry.is_pattern]:
            yield ", ".join(plain)
        languages = ", ".join(self.language_tokens)
        for entry in self.entries:
            if entry.has(SOURCE_TOKEN) and entry.has(TARGET_TOKEN):
                yield f"any two of {languages}"
            elif entry.has(SOURCE_TOKEN):
                yield f"any of {languages} into {entry.target}"
            elif entry.has(TARGET_TOKEN):
                yield f"{entry.source} into any of {languages}"
