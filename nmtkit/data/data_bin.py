"""fairseq's data-bin folders as parallel text. Their ids are turned back into raw sentences."""

import itertools
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.system.log import logger
from nmtkit.vocab.fairseq_dictionary import SPECIAL_TOKENS, Dictionary

SPLITS = ("train", "valid", "test")
_INDEX_NAME = re.compile(r"train\.(.+)-(.+)\.\1\.idx")
_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}
_MAPPED_HEADER = struct.Struct("<9sQBQ")  # magic, version, dtype, sentences
_OLD_HEADER = struct.Struct("<8sQQQQQ")  # magic, version, dtype, bytes of an id, sentences, sizes
_END = SPECIAL_TOKENS.index("</s>")
_UNKNOWN = SPECIAL_TOKENS.index("<unk>")


def find_split(path: Path) -> tuple[Path, str] | None:
    """The folder and the split that a path names, as `data-bin` or `data-bin/valid` does."""
    for folder, split in ((path, "train"), (path.parent, path.name)):
        if split in SPLITS and folder.is_dir() and any(folder.glob(f"{split}.*-*.*.idx")):
            return folder, split
    return None


def languages_in(folder: Path) -> list[tuple[str, str]]:
    found = (_INDEX_NAME.fullmatch(path.name) for path in sorted(folder.iterdir()))
    return [(name[1], name[2]) for name in found if name]


def read_side(folder: Path, split: str, languages: tuple[str, str], language: str) -> Iterator[str]:
    """One language's sentences. A large split may go on in `train1`, `train2` and so on."""
    pairs = ["-".join(order) for order in (languages, languages[::-1])]
    pair = next((pair for pair in pairs if (folder / f"{split}.{pair}.{language}.idx").exists()), None)
    if pair is None:
        held = " and ".join(map("-".join, languages_in(folder))) or "other languages"
        raise MissingLanguageError(f"{folder} has no {split}.{pairs[0]}.{language}.idx. It holds {held}.")
    dictionary = Dictionary(folder, language)
    conventions = dictionary.conventions()
    tokens = dictionary.tokens
    with_unknown = 0
    # fairseq treats valid1 and test1 as other sets, and not as more of the same.
    for number in itertools.count() if split == "train" else [0]:
        index = folder / f"{split}{number or ''}.{pair}.{language}.idx"
        if not index.exists():
            break
        for ids in _sentences(index):
            if ids and not 0 <= min(ids) <= max(ids) < len(tokens):
                raise InputError(f"{index} has ids beyond the {len(tokens):,} of {dictionary.path}.")
            with_unknown += _UNKNOWN in ids
            yield conventions.join([tokens[token] for token in ids if token != _END])
    if with_unknown:
        logger.warning(
            f"{with_unknown:,} {language} sentences of {folder / split} hold <unk>, "
            "where fairseq lost a token. The raw text is better, if you have it."
        )


def _sentences(index: Path) -> Iterator[list[int]]:
    data = index.with_suffix(".bin")
    content = index.read_bytes()
    try:
        if content.startswith(b"MMIDIDX"):
            _, _, code, count = _MAPPED_HEADER.unpack_from(content)
            lengths = np.frombuffer(content, "<i4", count, _MAPPED_HEADER.size)
            first_id = 0
        elif content.startswith(b"TNTIDX"):
            _, _, code, _, count, _ = _OLD_HEADER.unpack_from(content)
            lengths = np.diff(np.frombuffer(content, "<i8", count + 1, _OLD_HEADER.size + 8 * (count + 1)))
            first_id = 1  # as in Lua
        else:
            raise InputError(f"{index} is in neither of fairseq's formats, mmap and lazy.")
        dtype = np.dtype(_DTYPES[code])
    except (struct.error, ValueError, KeyError, OverflowError):
        raise InputError(f"{index} is damaged or cut short.") from None
    if lengths.min(initial=0) < 0 or lengths.sum(dtype=np.int64) * dtype.itemsize != data.stat().st_size:
        raise InputError(f"{data} does not have the size that {index.name} gives. Copy it again.")
    with data.open("rb") as file:
        for length in lengths:
            ids = np.frombuffer(file.read(int(length) * dtype.itemsize), dtype)
            yield (ids.astype(np.int64) - first_id).tolist()
