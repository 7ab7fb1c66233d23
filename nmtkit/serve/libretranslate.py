"""The LibreTranslate API."""

import functools
import re
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Request, Response
from pydantic import Field

from nmtkit.languages import language_name
from nmtkit.serve import detection
from nmtkit.serve.detection import Guess
from nmtkit.serve.documents import SUFFIXES, DocumentJob
from nmtkit.serve.http.errors import HttpError
from nmtkit.serve.http.fields import FORM, JSON, MULTIPART, Described, Fields, File
from nmtkit.serve.service import service_of
from nmtkit.serve.texts import Link, RequestOptions
from nmtkit.text.html import MarkupRules

_MAX_ALTERNATIVES = 9
_TYPING_PAUSE_MS = 300


class LibreTranslateError(Described):
    error: str


router = APIRouter(tags=["LibreTranslate"], responses={"4XX": {"model": LibreTranslateError}})


class _Keyed(Fields):
    api_key: str = ""
    """Needed if the server has a key."""


class _Directed(_Keyed):
    source: str
    """A language code, or `auto` to detect it."""
    target: str
    """A language code."""


class TranslateFields(_Directed):
    q: str | Annotated[list[str], Field(min_length=1)]
    """The text or, in JSON, a list of texts. A list makes each field of the reply a list."""
    format: Literal["text", "html"] = "text"
    """With `html`, the tags are kept around the translated words."""
    alternatives: int = Field(default=0, ge=0)
    """How many other translations to add, at most."""
    alignments: bool = False
    """An extension: add `alignment`, if `q` is one plain text and the model has attention."""
    unwrap: bool = False
    """An extension: join the lines of a sentence that has been wrapped, as in an e-mail."""


class DetectFields(_Keyed):
    q: str
    """The text."""


class FileFields(_Directed):
    file: File
    """The document. Its extension gives its kind."""
    ticket: str | None = Field(default=None, min_length=16, max_length=100)
    """An extension: a secret of the client's choice, with which `/file_progress` can be asked."""


class Detection(Described):
    language: str
    confidence: float
    """From 0 to 100."""

    @classmethod
    def of(cls, guess: Guess) -> "Detection":
        return cls(language=guess.language, confidence=round(100 * guess.probability))


class Translated(Described):
    translatedText: str | list[str]
    detectedLanguage: Detection | list[Detection] | None = None
    """If the source was `auto`."""
    alternatives: list[str] | list[list[str]] | None = None
    alignment: list[Link] | None = None
    """For each two linked words: source start, source end, target start, target end, in code points."""
    warnings: list[str] | list[list[str]] | None = None
    """An extension: what may be wrong with the translation, if anything."""


class TranslatedFile(Described):
    translatedFileUrl: str
    """It needs no key, and works for 30 minutes."""
    warnings: list[str] | None = None


class NamedLanguage(Described):
    code: str
    name: str


class SourceLanguage(NamedLanguage):
    targets: list[str]
    """The codes that it can be translated into."""


class DefaultPair(Described):
    source: NamedLanguage
    target: NamedLanguage


class FrontendSettings(Described):
    charLimit: int
    """The most characters in a request."""
    frontendTimeout: int = _TYPING_PAUSE_MS
    """How many milliseconds a page should wait after a key is pressed."""
    supportedFilesFormat: list[str] = SUFFIXES
    apiKeys: bool
    keyRequired: bool
    suggestions: bool = False
    filesTranslation: bool = True
    language: DefaultPair


Keyed = TypeVar("Keyed", bound=_Keyed)


async def _read(request: Request, kind: type[Keyed], limit: int) -> Keyed:
    """This API may send its key in the body. It is checked as early as it can be."""
    service = service_of(request)
    if early_key := request.query_params.get("api_key"):
        service.check_key(early_key)
    service.check_running()
    given = await kind.read_unchecked(request, limit)
    if service.settings.api_key and not early_key:
        if not isinstance(given.get("api_key"), str):
            raise HttpError(400, "This server needs an API key, in the field api_key.")
        service.check_key(given["api_key"])
    return kind.check(given | {"api_key": ""})


@router.post(
    "/translate",
    response_model_exclude_none=True,
    openapi_extra=TranslateFields.as_body(JSON, FORM, MULTIPART),
)
async def translate(request: Request) -> Translated:
    """Translate a text, or a list of texts."""
    service = service_of(request)
    fields = await _read(request, TranslateFields, service.settings.max_text_body)
    source, target = service.catalog.pair(fields.source, fields.target)
    is_single = isinstance(fields.q, str)
    texts = [fields.q] if isinstance(fields.q, str) else fields.q
    if fields.format == "html":
        request_options = RequestOptions(split="punctuation", tags=MarkupRules("html"))
    else:
        alternatives = min(fields.alternatives, _MAX_ALTERNATIVES)
        request_options = RequestOptions(
            "unwrapped" if fields.unwrap else "everywhere",
            alternatives=alternatives,
            alignments=fields.alignments and is_single,
        )

    work = functools.partial(service.translate_texts, texts, source, target, request_options)
    guesses, results = zip(*await service.translate(request, texts, work), strict=True)
    columns: dict[str, list[Any]] = {"translatedText": [result.text for result in results]}
    if source is None:
        columns["detectedLanguage"] = list(map(Detection.of, guesses))
    if any(result.warnings for result in results):
        columns["warnings"] = [list(result.warnings) for result in results]
    if fields.alternatives:
        columns["alternatives"] = [list(result.alternatives) for result in results]
    reply: dict[str, Any] = {name: column[0] if is_single else column for name, column in columns.items()}
    return Translated(**reply, alignment=results[0].alignment)


@router.post("/detect", openapi_extra=DetectFields.as_body(JSON, FORM, MULTIPART))
async def detect(request: Request) -> list[Detection]:
    """Detect the language of a text."""
    service = service_of(request)
    fields = await _read(request, DetectFields, service.settings.max_text_body)
    guess = await service.short_queue.run(
        lambda _: detection.detect(fields.q, service.catalog.languages), request
    )
    return [Detection.of(guess)]


def _listed(codes: list[str]) -> list[str]:
    """Clients look for Brazilian Portuguese under a code of its own."""
    return [*codes, "pt-BR"] if "pt" in codes else codes


@router.get("/languages")
@router.post("/languages", include_in_schema=False)
async def languages(request: Request) -> list[SourceLanguage]:
    """List the languages. One that is only a target has no `targets`."""
    catalog = service_of(request).catalog
    return [
        SourceLanguage(
            code=code, name=language_name(code), targets=_listed(catalog.targets_for(catalog.language(code)))
        )
        for code in _listed(catalog.languages)
    ]


@router.post("/translate_file", response_model_exclude_none=True, openapi_extra=FileFields.as_body(MULTIPART))
async def translate_file(request: Request) -> TranslatedFile:
    """Translate a document. The reply comes when it is done."""
    service = service_of(request)
    fields = await _read(request, FileFields, service.settings.max_file_body)
    job = DocumentJob.of(*fields.file, *service.catalog.pair(fields.source, fields.target), fields.target)
    job.ticket = fields.ticket
    service.add_document(job)
    try:
        await service.translate_document(job, (), request)
    except BaseException:
        service.documents.remove(job)
        raise
    name = f"{job.id}.{job.key}{job.name.suffix.lower()}"
    url = request.url_for("download_file", name=name)
    prefix = request.headers.get("x-forwarded-prefix", "").rstrip("/")  # the path of a proxy
    url = url.replace(path=prefix + url.path) if re.fullmatch(r"(?:/[\w.-]+)+", prefix) else url
    return TranslatedFile(translatedFileUrl=str(url), warnings=job.warnings or None)


@router.get("/file_progress/{ticket}")
async def file_progress(request: Request, ticket: str) -> float:
    """An extension: the share of a document that is translated, from 0 to 1."""
    return service_of(request).documents.share_done(ticket)


@router.get("/download_file/{name}", response_class=Response)
async def download_file(request: Request, name: str) -> Response:
    """Download a translated document."""
    id, _, rest = name.partition(".")
    return service_of(request).documents.get(id, key=rest.partition(".")[0]).download()


@router.get("/frontend/settings")
async def frontend_settings(request: Request) -> FrontendSettings:
    """Tell a web page what this server offers."""
    service = service_of(request)
    first_pair = next(iter(service.catalog.routes))
    source, target = (NamedLanguage(code=code, name=language_name(code)) for code in first_pair)
    return FrontendSettings(
        charLimit=service.settings.max_characters,
        apiKeys=bool(service.settings.api_key),
        keyRequired=bool(service.settings.api_key),
        language=DefaultPair(source=source, target=target),
    )
