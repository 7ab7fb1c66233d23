"""Hashes of the text that was prepared, which show later whether its files still hold the same sentences."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterator

from nmtkit.data.pairs import Pair, ParallelText, Texts


class TextHashes:
    """Hashes texts as they are read, because a pipe can be read only once."""

    def __init__(self) -> None:
        self._hashes: dict[str, list[hashlib._Hash]] = collections.defaultdict(list)

    def watch(self, split: str, text: ParallelText) -> ParallelText:
        """The same text. Each pair that is read from it goes into a hash of its own."""
        running = hashlib.sha256()
        self._hashes[split].append(running)

        def read() -> Iterator[Pair]:
            for pair in text.read():
                running.update(f"{pair[0]}\n{pair[1]}\n".encode())
                yield pair

        return dataclasses.replace(text, read=read)

    def watch_all(self, texts: Texts) -> Texts:
        return dataclasses.replace(
            texts,
            train=[self.watch("train", text) for text in texts.train],
            valid=self.watch("valid", texts.valid) if texts.valid else None,
            test=self.watch("test", texts.test) if texts.test else None,
        )

    def by_split(self) -> dict[str, list[str]]:
        """The hash of what has been read of each text."""
        return {split: [digest.hexdigest() for digest in hashes] for split, hashes in self._hashes.items()}
