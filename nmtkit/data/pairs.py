"""Parallel text as pairs of normalized sentences, from two files or from one."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nmtkit.errors import InputError
from nmtkit.formats.corpus import sgml
from nmtkit.formats.files import File, display_name
from nmtkit.system.unicode import is_blank, normalize
from nmtkit.vocab import Subwords

Pair = tuple[str, str]


@dataclass(frozen=True)
class ParallelText:
    """A named source of pairs. It may be a pipe, so `read` is called once."""

    name: str
    read: Callable[[], Iterator[Pair]]

    def map_sentences(self, change: Callable[[str], str]) -> "ParallelText":
        return ParallelText(self.name, lambda: ((change(left), change(right)) for left, right in self.read()))


@dataclass(frozen=True)
class Texts:
    """All that goes into a prepared folder. Each pair is in the order of `languages`.

    A side with an empty name has no text: it is a language model's source.
    """

    languages: tuple[str, str]
    train: list[ParallelText]
    valid: ParallelText | None
    test: ParallelText | None
    target_kind: type[Subwords] | None = None
    """The kind of the second side's vocabulary, if the task fixes it."""

    def map_sentences(self, change: Callable[[str], str]) -> "Texts":
        """The same texts, with `change` applied to each sentence as it is read."""
        return replace(
            self,
            train=[text.map_sentences(change) for text in self.train],
            valid=self.valid.map_sentences(change) if self.valid else None,
            test=self.test.map_sentences(change) if self.test else None,
        )


def align(first: Iterable[str], second: Iterable[str], names: tuple[str, str]) -> Iterator[Pair]:
    """Pair two sides line by line, and refuse sides of unequal length. Surplus blank lines are ignored."""
    rows = itertools.zip_longest(first, second)
    for count, (left, right) in enumerate(rows):
        if left is None or right is None:
            longer = 1 if left is None else 0
            counts = [count, count]
            surplus_is_blank = True
            for row in itertools.chain([(left, right)], rows):
                counts[longer] += 1
                if not is_blank(row[longer]):
                    surplus_is_blank = False
            if surplus_is_blank:
                return
            raise InputError(
                f"{names[0]} has {counts[0]:,} lines but {names[1]} has {counts[1]:,}. "
                "The two sides need the same number of lines."
            )
        yield normalize(left), normalize(right)


def read_sides(files: Sequence[File], names: tuple[str, str], encoding: str | None = None) -> Iterator[Pair]:
    """Read pairs from two files, plain or SGML. If one has several references, the first is used."""
    (first, *_), (second, *_) = sgml.read_together(files, encoding)
    yield from align(first, second, names)


def read_held_out(text: ParallelText, languages: tuple[str, str]) -> list[Pair]:
    """Read a validation or test set. Parallel text keeps blank lines, so that line numbers still match."""
    is_parallel = all(languages)
    pairs = [pair for pair in text.read() if is_parallel or any(pair)]
    usable = any(all(pair) for pair in pairs) if is_parallel else bool(pairs)
    if not usable:
        what = "pair of sentences" if is_parallel else "text"
        raise InputError(f"{text.name} holds no {what}. A validation or test set needs at least one.")
    return pairs


def find_text(
    path: str,
    languages: tuple[str, str],
    encoding: str | None,
    columns: Sequence[str] | None = None,
    *,
    header: bool | None = None,
    keeps_markup: bool = False,
) -> ParallelText:
    """Find the text at a path: one file for each language, or one file with both sides.

    `MissingLanguageError` comes from here for two files, and from reading for one, before any pair.
    """
    # Translating imports this module, and should not wait for the readers of every format.
    from nmtkit.data import data_bin
    from nmtkit.formats.corpus.corpus_file import read_corpus_file
    from nmtkit.formats.corpus.locate import TwoFiles, locate
    from nmtkit.formats.corpus.tables.columns import Wanted

    if split := data_bin.find_split(Path(path)):

        def read_data_bin() -> Iterator[Pair]:
            first, second = (data_bin.read_side(*split, languages, language) for language in languages)
            return align(first, second, (f"{path} ({languages[0]})", f"{path} ({languages[1]})"))

        return ParallelText(Path(path).name, read_data_bin)
    found = locate(path, languages)
    if isinstance(found, TwoFiles):
        names = (display_name(found.first), display_name(found.second))
        return ParallelText(found.name, lambda: read_sides((found.first, found.second), names, encoding))
    wanted = Wanted(languages, columns, header, found.part, keeps_markup)
    return ParallelText(Path(path).name, lambda: read_corpus_file(found.file, wanted, encoding))
