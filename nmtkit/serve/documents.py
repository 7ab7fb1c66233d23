"""The documents that clients have sent. They are kept in memory, for a limited time."""

import asyncio
import dataclasses
import re
import secrets
import time
import urllib.parse
from collections.abc import Callable
from pathlib import PurePosixPath

from starlette.responses import Response

from nmtkit.formats.registry import FORMATS, kind_of
from nmtkit.languages import code_with_script, standard_tag
from nmtkit.serve.catalog import Hints
from nmtkit.serve.http.errors import HttpError
from nmtkit.serve.http.keys import is_same_secret

SUFFIXES = [suffix for row in FORMATS.values() for suffix in row.suffixes]
KEPT_SECONDS = 30 * 60
_MAX_DOCUMENTS = 1000
_MAX_WARNINGS = 1000
_MAX_PARTS = 100_000
_PART_MARKS = {
    **dict.fromkeys(["json", "strings", "xcstrings"], (b'"', 4)),
    "po": (b"msgstr", 1),
    **dict.fromkeys(["srt", "vtt"], (b"-->", 1)),
    **dict.fromkeys(["html", "xhtml", "xliff", "android"], (b"<", 4)),
}
"""By kind of file: some bytes, and how often each string or element usually has them."""
_MAX_LARGEST_FILES = 25  # the store holds as many bytes as this many of the largest files
_SECONDS_TO_COLLECT = 15  # at shutdown. DeepL's client asks every five seconds


@dataclasses.dataclass
class DocumentJob:
    name: PurePosixPath
    kind: str
    content: bytes
    """The source, and later the translation."""
    source: str | None
    target: str
    target_tag: str
    """With the region that the client named."""
    hints: Hints = dataclasses.field(default_factory=Hints)
    id: str = dataclasses.field(default_factory=lambda: secrets.token_hex(16).upper())
    key: str = dataclasses.field(default_factory=lambda: secrets.token_hex(32).upper())
    characters: int = 0
    share_done: float = 0
    started: float | None = None
    ended: float | None = None
    error: str | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)
    ticket: str | None = None
    """The page's own name for it, with which it asks for the progress."""
    collected: bool = False
    """Whether the client has had the translation or the error."""
    task: asyncio.Task[None] | None = None

    @classmethod
    def of(cls, name: str, content: bytes, source: str | None, target: str, asked: str) -> "DocumentJob":
        """`asked` is the target language as the client wrote it."""
        path = PurePosixPath(name.replace("\\", "/"))
        kind = kind_of(path.suffix)
        if kind is None:
            raise HttpError(400, f"This kind of file is not supported. Send one of: {', '.join(SUFFIXES)}.")
        tag = standard_tag(asked) if code_with_script(asked) == target else target
        return cls(PurePosixPath(path.name), kind, content, source, target, tag)

    def check_size(self) -> None:
        """Memory grows with the number of strings or paragraphs, so they are counted before any is read."""
        mark, per_part = _PART_MARKS.get(self.kind, (b"\n", 1))
        if self.content.count(mark) > per_part * _MAX_PARTS:
            raise HttpError(413, f"A file may have {_MAX_PARTS:,} strings, lines or elements. Split it.")

    def warn(self, warning: str) -> None:
        if len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(warning)

    def report(self, share_done: float) -> None:
        self.share_done = share_done

    @property
    def seconds_remaining(self) -> int | None:
        if self.started is None or self.ended is not None or not self.share_done:
            return None
        return round((time.monotonic() - self.started) * (1 / self.share_done - 1))

    def download(self) -> Response:
        """The translation as an attachment, so that a browser never runs it as one of this server's pages."""
        self.collected = True
        stem = "".join(filter(str.isprintable, self.name.stem))[:100]
        name = f"{stem}.{self.target}{self.name.suffix}"
        plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
        disposition = (
            f"attachment; filename=\"{plain}\"; filename*=UTF-8''{urllib.parse.quote(name, safe='')}"
        )
        headers = {"Content-Disposition": disposition, "Cache-Control": "no-store"}
        return Response(self.content, media_type="application/octet-stream", headers=headers)


class DocumentStore:
    """It is used only from the event loop."""

    def __init__(self, max_file_bytes: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._max_bytes = _MAX_LARGEST_FILES * max_file_bytes
        self._clock = clock
        self._jobs: dict[str, DocumentJob] = {}

    def __len__(self) -> int:
        return len(self._jobs)

    def add(self, job: DocumentJob) -> None:
        """Documents that have been collected make room for it, the oldest first."""
        size = len(job.content) + sum(len(held.content) for held in self._jobs.values())
        while size > self._max_bytes or len(self._jobs) >= _MAX_DOCUMENTS:
            oldest = next((held for held in self._jobs.values() if held.collected), None)
            if oldest is None:
                raise HttpError(429, "The server holds too many documents. Try again later.")
            size -= len(oldest.content)
            self.remove(oldest)
        self._jobs[job.id] = job

    def get(self, id: str, key: str) -> DocumentJob:
        if id not in self._jobs or not is_same_secret(key, self._jobs[id].key):
            raise HttpError(404, "There is no such document. It may have expired.")
        return self._jobs[id]

    @property
    def unfinished(self) -> int:
        return sum(job.ended is None for job in self._jobs.values())

    def share_done(self, ticket: str) -> float:
        jobs = (job for job in self._jobs.values() if job.ticket and is_same_secret(ticket, job.ticket))
        return next((job.share_done for job in jobs), 0.0)

    def remove(self, job: DocumentJob) -> None:
        self._jobs.pop(job.id, None)

    def _is_older(self, job: DocumentJob, seconds: float) -> bool:
        return job.ended is not None and self._clock() - job.ended > seconds

    def remove_expired(self) -> None:
        self._jobs = {id: job for id, job in self._jobs.items() if not self._is_older(job, KEPT_SECONDS)}

    @property
    def is_settled(self) -> bool:
        """Whether every document has ended, and its client has had the chance to collect it."""
        return all(job.collected or self._is_older(job, _SECONDS_TO_COLLECT) for job in self._jobs.values())
