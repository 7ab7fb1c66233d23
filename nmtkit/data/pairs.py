"""Parallel text as pairs of normalized sentences, from two files or from one."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.readers import lines, sgml
from nmtkit.readers.json_lines import read_json_lines
from nmtkit.readers.lines import COMPRESSED_SUFFIXES, STDIN, display_name
from nmtkit.readers.parallel_table import read_table
from nmtkit.readers.tmx import read_tmx
from nmtkit.system.unicode import normalize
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
    """Pair two sides line by line, and refuse sides of unequal length."""
    rows = itertools.zip_longest(first, second)
    for count, (left, right) in enumerate(rows):
        if left is None or right is None:
            longer = 1 if left is None else 0
            counts = [count, count]
            surplus_is_blank = True
            for row in itertools.chain([(left, right)], rows):
                counts[longer] += 1
                if row[longer].strip():
                    surplus_is_blank = False
            if surplus_is_blank:
                remedy = f"Remove the blank lines that end {names[longer]}"
            else:
                remedy = "The two sides need the same number of lines"
            raise InputError(
                f"{names[0]} has {counts[0]:,} lines but {names[1]} has {counts[1]:,}. {remedy}."
            )
        yield normalize(left), normalize(right)


def read_sides(files: Sequence[Path], names: tuple[str, str], encoding: str | None = None) -> Iterator[Pair]:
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


def _read_single_file(
    path: Path,
    languages: tuple[str, str],
    columns: Sequence[str] | None,
    encoding: str | None,
    header: bool | None,
) -> Iterator[Pair]:
    """Read a file that has both sides. Its start decides its format too, because a pipe has no suffix."""
    name = display_name(path)
    suffix = lines.suffix_of(path)
    start, chunks = lines.peek(lines.read_chunks(path, encoding))
    if sgml.is_sgml(start, path):
        raise InputError(
            f"{name} is SGML, which holds one language. Give the prefix of both files, such as "
            "newstest2014-deen for newstest2014-deen-src.en.sgm and newstest2014-deen-ref.de.sgm."
        )
    tabbed = "\t" in start.partition("\n")[0].strip()
    if suffix == ".tmx" or (
        re.match(r"<(\?xml|!DOCTYPE|!--|tmx)\b", start) and not (tabbed and suffix == ".tsv")
    ):
        pairs = read_tmx(chunks, name, languages)
    elif suffix in (".jsonl", ".ndjson", ".json") or (re.match(r'(\[\s*)?\{\s*"', start) and not tabbed):
        pairs = read_json_lines(lines.lines_of(chunks, name), name, languages, columns)
    else:
        yield from read_table(lines.lines_of(chunks, name), name, suffix, languages, columns, header)
        return
    yield from ((normalize(left), normalize(right)) for left, right in pairs)


def _find_side(prefix: str, language: str, roles: tuple[str, str]) -> Path | None:
    stems = [f"{prefix}.{language}{kind}" for kind in ("", ".txt", ".sgm")]
    stems += [f"{prefix.removesuffix('-')}-{role}.{language}.sgm" for role in roles]  # as WMT names them
    candidates = (Path(stem + compression) for stem in stems for compression in ("", *COMPRESSED_SUFFIXES))
    return next((path for path in candidates if path.exists()), None)


def find_text(
    path: str,
    languages: tuple[str, str],
    encoding: str | None,
    columns: Sequence[str] | None = None,
    *,
    header: bool | None = None,
) -> ParallelText:
    """Find the text at a path: the prefix of one file for each language, or one file with both sides.

    `MissingLanguageError` comes from here for a prefix, and from reading for a file, before any pair.
    """
    whole = Path(path)
    first = _find_side(path, languages[0], ("src", "ref"))
    second = _find_side(path, languages[1], ("ref", "src"))
    if first and second:
        return ParallelText(
            whole.name, lambda: read_sides((first, second), (str(first), str(second)), encoding)
        )
    if whole == STDIN or (whole.exists() and not whole.is_dir()):
        return ParallelText(
            whole.name, lambda: _read_single_file(whole, languages, columns, encoding, header)
        )
    missing = [f"{path}.{code}" for code, side in zip(languages, (first, second), strict=True) if not side]
    raise (MissingLanguageError if first or second else InputError)(
        f"Cannot find {' or '.join(missing)}, compressed or not. Give the prefix of two files, such as "
        f"corpus for corpus.{languages[0]} and corpus.{languages[1]}, or one file with both sides."
    )
