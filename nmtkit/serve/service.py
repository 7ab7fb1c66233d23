"""What the server does, whichever API asks for it."""

import asyncio
import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from starlette.requests import Request

from nmtkit.decoding.scheduler import Caller
from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.encodings import EncodingError
from nmtkit.formats.registry import read_document
from nmtkit.serve.catalog import Catalog
from nmtkit.serve.detection import Guess, detect
from nmtkit.serve.documents import DocumentJob, DocumentStore
from nmtkit.serve.glossaries import Dictionary, GlossaryStore, indexed
from nmtkit.serve.http.errors import HttpError, as_http_error
from nmtkit.serve.http.keys import is_same_secret
from nmtkit.serve.metrics import Metrics
from nmtkit.serve.queues import WorkQueue
from nmtkit.serve.settings import ServerSettings
from nmtkit.serve.texts import RequestOptions, TranslatedText, translate_texts
from nmtkit.translation.files.documents import translate_document

Result = TypeVar("Result")

_SHORT_CHARACTERS = 1000
_MAX_WAITING_DOCUMENTS = 32
# Preparing text holds Python's lock, so only a few threads may do it for long work.
_BACKGROUND_THREADS = 4
_SEGMENTS_TO_DETECT = 200


class Service:
    def __init__(self, catalog: Catalog, settings: ServerSettings) -> None:
        self.catalog = catalog
        self.settings = settings
        self.documents = DocumentStore(settings.max_file_bytes)
        self.glossaries = GlossaryStore(settings.data_folder / "glossaries")
        self.metrics = Metrics()
        self.is_stopping = False
        self.open_requests = 0
        self.short_queue = WorkQueue(settings.max_requests, settings.max_requests, background=False)
        self.long_queue = WorkQueue(settings.max_requests, _BACKGROUND_THREADS, background=True)
        self.document_queue = WorkQueue(_MAX_WAITING_DOCUMENTS, _BACKGROUND_THREADS, background=True)
        self.glossary_queue = WorkQueue(_MAX_WAITING_DOCUMENTS, 1, background=True)
        self.metrics.queued.labels("short").set_function(lambda: self.short_queue.size)
        self.metrics.queued.labels("long").set_function(lambda: self.long_queue.size)
        self.metrics.queued.labels("documents").set_function(lambda: self.document_queue.size)
        self.metrics.documents.set_function(lambda: len(self.documents))

    def check_key(self, given: str) -> None:
        if self.settings.api_key and not is_same_secret(given, self.settings.api_key):
            raise HttpError(403, "The API key is missing or wrong.")

    def check_running(self) -> None:
        if self.is_stopping:
            raise HttpError(503, "The server is shutting down.")

    @property
    def is_idle(self) -> bool:
        return not self.open_requests and self.documents.is_settled

    async def translate(
        self, request: Request, texts: Sequence[str], work: Callable[[Caller], Result]
    ) -> Result:
        """Run the work that translates these texts, in the queue for their size."""
        characters = sum(map(len, texts))
        if characters > self.settings.max_characters:
            limit = self.settings.max_characters
            raise HttpError(413, f"The text has {characters:,} characters, and the limit is {limit:,}.")
        queue = self.short_queue if characters + len(texts) <= _SHORT_CHARACTERS else self.long_queue
        result = await queue.run(work, request)
        self.metrics.characters.inc(characters)
        return result

    def detect_source(self, text: str, target: str) -> Guess:
        return detect(text, self.catalog.sources_for(target))

    def translate_texts(
        self, texts: Sequence[str], source: str | None, target: str, options: RequestOptions, caller: Caller
    ) -> list[tuple[Guess, TranslatedText]]:
        """Without a `source`, each text has its own. In a batch, one that no model reads is copied."""
        guesses = [Guess(source, 1) if source else self.detect_source(text, target) for text in texts]
        results: dict[int, TranslatedText] = {}
        for language in dict.fromkeys(guess.language for guess in guesses):
            indices = [index for index, guess in enumerate(guesses) if guess.language == language]
            own = [texts[index] for index in indices]
            try:
                route = self.catalog.route(language, target)
            except HttpError as error:
                if len(own) == len(texts):
                    raise
                translated = [
                    TranslatedText(text, warnings=[f"{error.message} It is copied."]) for text in own
                ]
            else:
                translated = translate_texts(route, own, options, caller)
            results.update(zip(indices, translated, strict=True))
        return [(guess, results[index]) for index, guess in enumerate(guesses)]

    def add_document(self, job: DocumentJob) -> None:
        if len(job.content) > self.settings.max_file_bytes:
            raise HttpError(413, f"A file may have {self.settings.max_file_bytes >> 20} MiB.")
        job.check_size()
        if self.documents.unfinished >= _MAX_WAITING_DOCUMENTS:  # some may not have reached the queue yet
            raise HttpError(429, "The server is busy. Try again shortly.")
        self.documents.add(job)

    async def translate_document(
        self, job: DocumentJob, dictionaries: tuple[Dictionary, ...], request: Request | None
    ) -> None:
        """Replace a job's content by its translation. With a request, it stops if that client leaves."""
        try:
            work = functools.partial(self._translated, job, dictionaries)
            job.content = await self.document_queue.run(work, request)
            self.metrics.characters.inc(job.characters)
        finally:
            job.ended = time.monotonic()

    def start_document(self, job: DocumentJob, dictionaries: tuple[Dictionary, ...]) -> None:
        """Translate a document while its client is away. A failure is kept for when it asks."""

        async def translate() -> None:
            try:
                await self.translate_document(job, dictionaries, None)
            except Exception as error:
                job.error = as_http_error(error).message
                job.content = b""

        job.task = asyncio.create_task(translate())

    def _translated(self, job: DocumentJob, dictionaries: tuple[Dictionary, ...], caller: Caller) -> bytes:
        job.started = time.monotonic()
        source = job.source or self.catalog.sources_for(job.target)[0]
        document = _read(job, source)
        if job.source is None:
            segments = itertools.islice(document.segments, _SEGMENTS_TO_DETECT)
            detected = self.detect_source(" ".join(segment.text for segment in segments), job.target).language
            if detected != source:
                source = detected
                document = _read(job, source)
        job.characters = sum(len(segment.text) for segment in document.segments)
        route = self.catalog.route(source, job.target)
        if route is None:
            raise HttpError(400, "The document is already in the target language.")
        pipeline = route.pipeline(
            caller, glossary=indexed(dictionaries) if dictionaries else None, **route.usable(job.hints)
        )
        return translate_document(document, pipeline.translate_segments, job.report, job.warn)


def _read(job: DocumentJob, source: str) -> Document:
    try:
        return read_document(job.kind, Source(job.content, source, job.target_tag))
    except EncodingError as error:
        raise HttpError(400, f"The file cannot be read, at {error.problem} Send it in UTF-8.") from None
    except InputError as error:
        raise HttpError(400, f"The file cannot be read. {error}") from None


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
