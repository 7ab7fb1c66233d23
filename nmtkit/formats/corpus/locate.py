"""Finding the files that a corpus's path stands for: a prefix, two names, a folder or an archive."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.formats.corpus.corpus_file import check_format, is_workbook
from nmtkit.formats.corpus.labels import is_label_for, known_language
from nmtkit.formats.files import (
    STDIN,
    ZIP_SIGNATURE,
    File,
    Member,
    has_signature,
    list_zip,
    packed_size,
    read_bytes,
    suffix_of,
)
from nmtkit.system.compression import COMPRESSED_SUFFIXES

_SEPARATORS = "._-/"
_ENDING = re.compile(
    rf"(\.txt|\.sgm|\.xml)?({'|'.join(map(re.escape, COMPRESSED_SUFFIXES))})?$", re.IGNORECASE
)
_FAIRSEQ_DICTIONARY = re.compile(rb"\S+ \d+( #fairseq:overwrite)?\r?(\n|$)")  # a token and its count
_MAX_LABEL_WORDS = 3  # as in `ref.pt_BR`
_NOT_CORPORA = re.compile(
    r"(^|/)(\.|__MACOSX|(readme|licen[cs]e|copying|citation|info)(\.[^/]*)?$)", re.IGNORECASE
)


class TwoFiles(NamedTuple):
    """A file for each language, in the order of the languages."""

    name: str
    first: File
    second: File


class OneFile(NamedTuple):
    file: File
    part: str = ""
    """What the path names inside the file, such as a sheet."""


def locate(path: str, languages: tuple[str, str]) -> TwoFiles | OneFile:
    found = _locate(path, languages)
    if isinstance(found, TwoFiles) and _is_fairseq_dictionary(found.first):
        raise InputError(
            f"{path} has no .idx files of fairseq's, and {found.first.name} is only a vocabulary. "
            "Give the whole data-bin folder, or the text files that fairseq-preprocess read."
        )
    return found


def _is_fairseq_dictionary(file: File) -> bool:
    is_so_named = file.name.startswith("dict.") and packed_size(file)
    return bool(is_so_named and _FAIRSEQ_DICTIONARY.match(next(read_bytes(file), b"")))


def _locate(path: str, languages: tuple[str, str]) -> TwoFiles | OneFile:
    whole = Path(path)
    first = _find_side(path, languages[0], ("src", "ref"))
    second = _find_side(path, languages[1], ("ref", "src"))
    if first and second:
        return TwoFiles(whole.name, first, second)
    if whole == STDIN or _is_file(whole):
        return _look_inside(whole, "", languages)
    if named := _named_one_by_one(path, languages):
        return named
    if container := next(filter(_is_file, whole.parents), None):
        return _look_inside(container, str(whole.relative_to(container)), languages)
    if found := _find_among(_files_near(whole), str(whole), languages):
        return found._replace(name=whole.resolve().name)

    if "," in path and (absent := [name for name in path.split(",") if not _is_file(Path(name))]):
        missing = absent if len(absent) < path.count(",") + 1 else [path]
    else:
        missing = [
            f"{path}.{code}" for code, side in zip(languages, (first, second), strict=True) if not side
        ]
    has_one_side = any(_sides_by_prefix(_files_near(whole), code).get(_prefix(whole)) for code in languages)
    raise (MissingLanguageError if first or second or has_one_side else InputError)(
        f"Cannot find {' or '.join(missing)}, compressed or not. Give the prefix of two files, such as "
        f"corpus for corpus.{languages[0]} and corpus.{languages[1]}, two names with a comma between them, "
        "or one file with both sides."
    )


def _is_file(path: Path) -> bool:
    """A pipe counts too. Unlike `Path.exists`, this accepts a name that is too long for any file."""
    return os.path.exists(path) and not path.is_dir()  # noqa: PTH110


def _find_side(prefix: str, language: str, roles: tuple[str, str]) -> Path | None:
    """The file of one side, if it has one of the commonest names."""
    stems = [f"{prefix}.{language}{kind}" for kind in ("", ".txt", ".sgm")]
    stems += [f"{prefix.removesuffix('-')}-{role}.{language}.sgm" for role in roles]  # as WMT names them
    candidates = (Path(stem + compression) for stem in stems for compression in ("", *COMPRESSED_SUFFIXES))
    return next(filter(_is_file, candidates), None)


def _named_one_by_one(path: str, languages: tuple[str, str]) -> TwoFiles | None:
    """The files of `a.txt,b.txt`. They are in the order of `languages`, unless their names say otherwise."""
    for comma in re.finditer(",", path):
        names = (path[: comma.start()], path[comma.end() :].lstrip())
        # A shell leaves a ~ after a comma as it is.
        first, second = (Path(os.path.expanduser(name)) for name in names)  # noqa: PTH111
        if not (_is_file(first) and _is_file(second)):
            continue
        if _is_named_for(first, languages[1]) and _is_named_for(second, languages[0]):
            first, second = second, first
        named = [known_language(next(_splits(file.name))[1]) for file in (first, second)]
        asked = list(map(known_language, languages))
        if all(named) and all(asked) and named[0] != named[1] and named != asked:
            raise MissingLanguageError(
                f"By their names, {first} and {second} hold {named[0]} and {named[1]}, "
                f"and not {' and '.join(languages)}."
            )
        return TwoFiles(f"{first.name},{second.name}", first, second)
    return None


def _is_named_for(file: Path, language: str) -> bool:
    return any(is_label_for(language, label) for _, label in _splits(file.name))


def _look_inside(file: Path, part: str, languages: tuple[str, str]) -> TwoFiles | OneFile:
    """Find the corpus in a file, which may be a zip archive."""
    check_format(file)
    if not has_signature(file, ZIP_SIGNATURE) or is_workbook(file):
        if part and suffix_of(file) != ".json" and not is_workbook(file):
            raise InputError(f"Cannot find {file}/{part}: {file} is not a folder or a zip archive.")
        return OneFile(file, part)
    members = {
        f"{file}/{PurePosixPath(entry.filename)}": Member(file, entry.filename, entry.compress_size)
        for entry in list_zip(file)
        if not _NOT_CORPORA.search(entry.filename.removeprefix("./"))
    }
    path = str(file / part)
    if path in members:
        return OneFile(members[path])
    if found := _find_among(members, path, languages):
        return found
    if not part and len(members) == 1:
        return OneFile(next(iter(members.values())))
    if not members:
        raise InputError(f"{file} holds no corpus.")
    has_one_side = any(_sides_by_prefix(members, language) for language in languages)
    raise (MissingLanguageError if has_one_side else InputError)(
        f"{path} has no pair of files for {' and '.join(languages)}. "
        f"The archive holds {', '.join(member.path for member in members.values()):.300}. "
        f"To read one file with both sides, name it, as in {next(iter(members))}"
    )


def _files_near(path: Path) -> dict[str, File]:
    """The files whose names start with a prefix, and those in the folder of that name."""
    beside = (one for one in path.parent.glob("*") if one.name.startswith(path.name))
    inside = path.glob("*") if os.path.isdir(path) else []  # noqa: PTH112
    return {str(file): file for file in sorted({*beside, *inside}) if _is_file(file)}


def _prefix(path: Path | str) -> str:
    return str(path).rstrip(_SEPARATORS)


def _splits(name: str) -> Iterator[tuple[str, str]]:
    """The ways to read a file's name as a prefix and a language: `corpus` and `en` for `corpus-en.txt`."""
    stem = _ENDING.sub("", name, count=1)
    starts = [0, *(separator.end() for separator in re.finditer(f"[{re.escape(_SEPARATORS)}]", stem))]
    for start in reversed(starts[-_MAX_LABEL_WORDS:]):
        yield _prefix(stem[:start]), stem[start:]


def _sides_by_prefix(files: Mapping[str, File], language: str) -> dict[str, File]:
    sides: dict[str, File] = {}
    for name, file in files.items():
        for prefix, label in _splits(name):
            if is_label_for(language, label):
                sides.setdefault(prefix, file)
    return sides


def _find_among(files: Mapping[str, File], path: str, languages: tuple[str, str]) -> TwoFiles | None:
    """The two files that have this prefix, or else the only two in this folder that share one."""
    firsts, seconds = (_sides_by_prefix(files, language) for language in languages)
    shared = [prefix for prefix in firsts if seconds.get(prefix, firsts[prefix]) != firsts[prefix]]
    if _prefix(path) in shared:
        shared = [_prefix(path)]
    elif path != ".":
        shared = [prefix for prefix in shared if prefix.startswith(f"{path}/")]
    prefixes = {(firsts[prefix], seconds[prefix]): prefix for prefix in shared}
    # A prepared folder has only its validation set as text, and that is not to be taken for its corpus.
    if len(prefixes) > 1 or shared == [f"{path}/valid"]:
        raise InputError(f"{path} is not one corpus. Name one of these: {', '.join(prefixes.values()):.400}")
    return TwoFiles(Path(path).name, *next(iter(prefixes))) if prefixes else None
