"""A named corpus as parallel text, and the folder in which it is prepared."""

import contextlib
import functools
import gzip
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from nmtkit.data.corpora import grammar
from nmtkit.data.corpora.catalog import Corpus, Part, Published
from nmtkit.data.corpora.download import Download, fetch, local_path
from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, ParallelText, Texts, read_sides
from nmtkit.errors import InputError
from nmtkit.system.files import fingerprint
from nmtkit.system.log import logger
from nmtkit.system.unicode import fold_no_break_spaces

# Rough figures for WMT's text, to estimate disk space from the number of pairs.
_TEXT_BYTES_PER_PAIR = 340
_SHARD_BYTES_PER_PAIR = 130


def default_folder(corpus: Corpus, options: PrepareOptions) -> Path:
    """The folder data/NAME, with a suffix if the options differ from the corpus's defaults."""
    usual = options == PrepareOptions(**corpus.options)
    suffix = "" if usual else "-" + fingerprint(options.model_dump(exclude_defaults=True))[:8]
    return Path("data", corpus.name + suffix)


def corpus_texts(corpus: Corpus, mirror: Path | None, scratch: Path, *, verify: bool) -> Texts:
    """Fetch a corpus. Each part is unpacked into `scratch` when it is read, and only for that long."""
    logger.info(corpus.credit)
    if corpus.published is None:
        train, valid, test = (
            ParallelText("generated", functools.partial(iter, pairs)) for pairs in grammar.generate()
        )
        return Texts(corpus.languages, [train], valid, test)
    paths = fetch(corpus.published.downloads, mirror, verify=verify)

    def read(part: Part) -> Iterator[Pair]:
        pairs = _read_part(part, paths, scratch)
        return _tokenized(pairs, corpus.languages) if corpus.tokenized else pairs

    *parts, valid, test = (
        ParallelText(part.name, functools.partial(read, part)) for part in corpus.published.parts
    )
    return Texts(corpus.languages, parts, valid, test)


def _tokenized(pairs: Iterator[Pair], languages: tuple[str, str]) -> Iterator[Pair]:
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    def tokenizer(language: str) -> Callable[[str], str]:
        punctuation, words = MosesPunctNormalizer(language), MosesTokenizer(language)

        def tokenize(line: str) -> str:
            # Moses's rule for a closing quotation mark needs the line end.
            line = fold_no_break_spaces(line).lower() + "\n"
            return str(words.tokenize(punctuation.normalize(line), return_str=True))

        return tokenize

    first, second = map(tokenizer, languages)
    return ((first(left), second(other)) for left, other in pairs)


def _read_part(part: Part, paths: dict[Download, Path], scratch: Path) -> Iterator[Pair]:
    first, second = part.sides
    if first.name is None or second.name is None:
        files = paths[first.download], paths[second.download]
        yield from read_sides(files, (str(files[0]), str(files[1])))
        return
    names = first.name, second.name
    with _unpacked(paths[first.download], names, scratch) as copies:
        yield from read_sides(copies, names)


@contextlib.contextmanager
def _unpacked(archive: Path, names: tuple[str, str], scratch: Path) -> Iterator[list[Path]]:
    """Copy out the named members and no others. No path from inside the archive is ever written to."""
    logger.info(f"Unpacking {' and '.join(names)}")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        copies = {name: Path(folder, Path(name).name) for name in names}
        wanted = set(names)
        try:
            with tarfile.open(archive, "r:*") as tar:
                while wanted and (entry := tar.next()):
                    name = entry.name.removeprefix("./")
                    if name in wanted and entry.isfile() and (content := tar.extractfile(entry)):
                        wanted.remove(name)
                        with copies[name].open("wb") as copy:
                            shutil.copyfileobj(content, copy)
        except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{archive} is not a whole tar archive. Fetch it again.") from None
        if wanted:
            raise InputError(f"{archive} lacks {' and '.join(sorted(wanted))}. Fetch it again.")
        yield list(copies.values())


def describe_fetch(published: Published | None, mirror: Path | None) -> Iterator[str]:
    """What preparing would fetch, and the disk space that it would take."""
    if published is None:
        yield "Nothing to fetch: the text is generated."
        return
    to_fetch = 0
    for download in published.downloads:
        if local_path(download, mirror).is_file():
            state = "in the mirror" if mirror else "cached"
        else:
            state = "missing from the mirror" if mirror else "to fetch"
            to_fetch += download.size or 0
        size = f"{download.size / 1e6:,.1f} MB" if download.size else "size unknown"
        yield f"{download.url}  ({size}, {state})"
    lines = [part.lines for part in published.train]
    yield f"Disk needed for downloads: {to_fetch / 1e6:,.0f} MB"
    yield f"Disk needed for the prepared folder: about {sum(lines) * _SHARD_BYTES_PER_PAIR / 1e6:,.0f} MB"
    scratch = (sum(lines) + max(lines)) * _TEXT_BYTES_PER_PAIR
    yield f"Disk needed beside it while preparing: up to about {scratch / 1e6:,.0f} MB"
