"""A prepared folder, opened for training in one direction."""

from pathlib import Path

from nmtkit.data.dataset.shards import Shards
from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, align
from nmtkit.errors import InputError
from nmtkit.formats.lines import read_lines
from nmtkit.store import formats
from nmtkit.system.files import DamagedError, fingerprint, member, verify
from nmtkit.vocab import Vocabulary


class PreparedData:
    def __init__(self, folder: Path, source: str | None = None, target: str | None = None) -> None:
        """One of `source` and `target` implies the other. With neither, the prepared order is used."""
        if not (folder / formats.DATA.document).is_file():
            raise InputError(f"{folder} is not a prepared folder. Make one with `nmtkit prepare`.")
        self.folder = folder
        manifest = formats.DATA.read(folder)
        self.manifest = manifest
        self.options = PrepareOptions.parse(manifest["options"], lambda key: f"{folder}: options.{key}")
        self.vocabulary = Vocabulary.load(folder, manifest["subwords"])
        self.hash = fingerprint(dict(manifest["checksums"]))
        first, second = manifest["languages"]
        self.vocabulary.sizes(first, second)
        if sum(self.corpus_sizes()) != sum(shard["pairs"] for shard in manifest["shards"]):
            raise DamagedError(f"{folder / formats.DATA.document} is damaged: its counts of pairs disagree.")
        if self.options.task != "translate" and (source not in (None, first) or target not in (None, second)):
            raise InputError(
                f"{folder} is for the task {self.options.task}. Unset data.source and data.target."
            )
        self.source_side = 1 if source == second or target == first else 0
        self.source, self.target = (second, first) if self.source_side else (first, second)
        if source not in (None, self.source) or target not in (None, self.target):
            raise InputError(
                f"{folder} holds {first} and {second}, so data.source and data.target cannot be "
                f"{source or 'unset'} and {target or 'unset'}."
            )
        self.max_length = self.options.max_length

    def verify(self) -> None:
        verify(self.folder, self.manifest["checksums"])

    def shards(self) -> Shards:
        return Shards(self.folder, self.manifest["shards"])

    def corpus_sizes(self) -> list[int]:
        """The number of pairs in each training corpus. The shards hold the corpora in this order."""
        return [corpus["kept"] for corpus in self.manifest["corpora"]]

    def held_out(self, split: str) -> list[Pair]:
        """The source and target sentences of `valid` or `test`."""
        if not self.source:
            return [("", line) for line in read_lines(member(self.folder, f"{split}.{self.target}"))]
        source, target = (member(self.folder, f"{split}.{code}") for code in (self.source, self.target))
        return list(align(read_lines(source), read_lines(target), (str(source), str(target))))
