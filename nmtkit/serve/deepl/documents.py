"""The DeepL API's documents: a client uploads one, asks until it is done, and downloads it."""

from typing import Literal

from fastapi import Request, Response

from nmtkit.formats.registry import kind_of
from nmtkit.serve.deepl.texts import DirectedFields, keyed_router
from nmtkit.serve.documents import DocumentJob
from nmtkit.serve.http.errors import HttpError
from nmtkit.serve.http.fields import FORM, JSON, MULTIPART, Described, Fields, File
from nmtkit.serve.service import service_of
from nmtkit.serve.settings import SMALL_BODY

router = keyed_router("/v2/document")


class UploadFields(DirectedFields):
    file: File
    """The document. Its extension gives its kind."""
    filename: str | None = None
    """A name to use in place of the upload's."""
    output_format: str | None = None
    """An extension. Documents are not converted, so it has to be of the same kind."""


class DocumentFields(Fields):
    document_key: str


class DocumentHandle(Described):
    document_id: str
    document_key: str


class DocumentStatus(Described):
    document_id: str
    status: Literal["queued", "translating", "done", "error"]
    seconds_remaining: int | None = None
    billed_characters: int | None = None
    error_message: str | None = None
    warnings: list[str] | None = None
    """An extension: what may be wrong with the translation, if anything."""


@router.post("", openapi_extra=UploadFields.as_body(MULTIPART))
async def upload_document(request: Request) -> DocumentHandle:
    """Start to translate a document."""
    service = service_of(request)
    service.check_running()
    fields = await UploadFields.read(request, service.settings.max_file_body)
    source, target, dictionaries = fields.resolve(service)
    job = DocumentJob.of(
        fields.filename or fields.file.name, fields.file.content, source, target, fields.target_lang
    )
    if fields.output_format and kind_of(f".{fields.output_format}") != job.kind:
        raise HttpError(400, "A document cannot be converted to another format. Leave out output_format.")
    job.hints = fields.hints
    service.add_document(job)
    service.start_document(job, dictionaries)
    return DocumentHandle(document_id=job.id, document_key=job.key)


async def _find(request: Request, document_id: str) -> DocumentJob:
    fields = await DocumentFields.read(request, SMALL_BODY)
    return service_of(request).documents.get(document_id, fields.document_key)


@router.post(
    "/{document_id}", response_model_exclude_none=True, openapi_extra=DocumentFields.as_body(JSON, FORM)
)
async def document_status(request: Request, document_id: str) -> DocumentStatus:
    """Say how far a document has got."""
    job = await _find(request, document_id)
    if job.error:
        job.collected = True
        return DocumentStatus(document_id=job.id, status="error", error_message=job.error)
    if job.ended is not None:
        return DocumentStatus(
            document_id=job.id, status="done", billed_characters=job.characters, warnings=job.warnings or None
        )
    if job.started is None:
        return DocumentStatus(document_id=job.id, status="queued")
    return DocumentStatus(document_id=job.id, status="translating", seconds_remaining=job.seconds_remaining)


@router.post(
    "/{document_id}/result", response_class=Response, openapi_extra=DocumentFields.as_body(JSON, FORM)
)
async def download_document(request: Request, document_id: str) -> Response:
    """Download a translated document, which is then deleted. Until it is done, the status is 503."""
    job = await _find(request, document_id)
    if job.error:
        job.collected = True
        raise HttpError(400, job.error)
    if job.ended is None:
        raise HttpError(503, "The document is not translated yet.")
    service_of(request).documents.remove(job)
    return job.download()
