"""Reading a request's fields from JSON, a form or the query string, and describing them for OpenAPI."""

import asyncio
import time
import typing
import urllib.parse
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, Self

import pydantic_core
from pydantic import BaseModel, ConfigDict, InstanceOf, ValidationError, WithJsonSchema
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.types import Message

from nmtkit.serve.http.errors import HttpError

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_MAX_FIELDS = 1000
_SECONDS_OF_SILENCE = 30
_SLOWEST_BYTES_PER_SECOND = 1000
_SECONDS_WHEN_STOPPING = 5


class _File(NamedTuple):
    name: str
    content: bytes


File = Annotated[InstanceOf[_File], WithJsonSchema({"type": "string", "format": "binary"})]


class Described(BaseModel):
    """A model whose docstrings go into the OpenAPI document."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Fields(Described):
    """The fields of a request. Unknown ones are ignored, and an empty or null one counts as absent."""

    @classmethod
    async def read(cls, request: Request, limit: int) -> Self:
        """`limit` is the most bytes that the body may have."""
        return cls.check(await cls.read_unchecked(request, limit))

    @classmethod
    def check(cls, given: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            name = first["loc"][0]
            if first["type"] == "missing":
                raise HttpError(400, f"The field {first['loc'][-1]} is missing or empty.") from None
            cause = "It has to be an uploaded file" if first["type"] == "is_instance_of" else first["msg"]
            raise HttpError(400, f"The field {name} is not valid. {cause}.") from None

    @classmethod
    async def read_unchecked(cls, request: Request, limit: int) -> dict[str, Any]:
        given = cls._gather(_parse_form(request.scope["query_string"]))
        request = _limited(request, limit)
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind == MULTIPART:
            given |= cls._gather(await _parse_multipart(request))
        elif body := await request.body():
            given |= _parse_json(body) if kind.endswith("json") else cls._gather(_parse_form(body))
        return {name: value for name, value in given.items() if value is not None and value != ""}

    @classmethod
    def _gather(cls, pairs: Iterable[tuple[str, object]]) -> dict[str, Any]:
        """A form repeats a field to make a list."""
        given: dict[str, Any] = {}
        for name, value in pairs:
            field = cls.model_fields.get(name)
            if field and typing.get_origin(field.annotation) is list:
                given.setdefault(name, []).append(value)
            else:
                given[name] = value
        return given

    @classmethod
    def as_body(cls, *kinds: str) -> dict[str, Any]:
        """For a route's `openapi_extra`."""
        schema = cls.model_json_schema()
        schema = _inlined(schema, schema.pop("$defs", {}))
        return {"requestBody": {"required": True, "content": {kind: {"schema": schema} for kind in kinds}}}

    @classmethod
    def as_query(cls) -> dict[str, Any]:
        """For a route's `openapi_extra`."""
        properties = cls.model_json_schema()["properties"]
        parameters = [
            {"name": name, "in": "query", "required": field.is_required(), "schema": properties[name]}
            for name, field in cls.model_fields.items()
        ]
        return {"parameters": parameters}


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """A JSON schema with each reference replaced by its definition."""
    if isinstance(schema, list):
        return [_inlined(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: _inlined(value, definitions) for key, value in schema.items()}


def _limited(request: Request, limit: int) -> Request:
    """The request, with a body that is refused as soon as it is known to be too large, or stalls."""
    too_large = f"The request is over the limit of {limit:,} bytes."
    if int(request.headers.get("content-length", 0)) > limit:
        raise HttpError(413, too_large)
    size = 0
    started = time.monotonic()

    async def receive() -> Message:
        nonlocal size
        elapsed = time.monotonic() - started
        if request.app.state.service.is_stopping and elapsed > _SECONDS_WHEN_STOPPING:
            raise HttpError(503, "The server is shutting down.")
        left = _SECONDS_OF_SILENCE + size / _SLOWEST_BYTES_PER_SECOND - elapsed
        try:
            async with asyncio.timeout(min(_SECONDS_OF_SILENCE, left)):
                message = await request.receive()
        except TimeoutError:
            raise HttpError(408, "The rest of the request did not arrive.") from None
        size += len(message.get("body", b""))
        if size > limit:
            raise HttpError(413, too_large)
        return message

    return Request(request.scope, receive)


def _parse_json(body: bytes) -> dict[str, Any]:
    try:
        # Unlike the standard parser, this one refuses lone surrogates and deep nesting.
        value = pydantic_core.from_json(body, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise HttpError(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise HttpError(400, "The body has to be a JSON object.")
    return value


def _parse_form(encoded: bytes) -> list[tuple[str, str]]:
    try:
        return urllib.parse.parse_qsl(
            encoded.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MAX_FIELDS
        )
    except ValueError:
        raise HttpError(400, f"The form is not in UTF-8, or has over {_MAX_FIELDS:,} fields.") from None


async def _parse_multipart(request: Request) -> list[tuple[str, object]]:
    pairs: list[tuple[str, object]] = []
    try:
        async with request.form(max_files=1, max_fields=_MAX_FIELDS) as form:
            for name, value in form.multi_items():
                if isinstance(value, UploadFile):
                    pairs.append((name, _File(value.filename or "", await value.read())))
                else:
                    value.encode()  # a declared character set can make lone surrogates
                    pairs.append((name, value))
    except (FormParserError, ValueError):
        raise HttpError(400, "The multipart form is not valid.") from None
    return pairs
