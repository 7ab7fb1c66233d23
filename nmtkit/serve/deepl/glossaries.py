"""The DeepL API's glossaries. In version 2 each has one direction, and in version 3 any number of them."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Request, Response
from pydantic import Field

from nmtkit.languages import code_with_script, without_script
from nmtkit.serve.catalog import Catalog
from nmtkit.serve.deepl.texts import keyed_router
from nmtkit.serve.glossaries import MAX_GLOSSARY_BYTES, Dictionary, StoredGlossary, parse_dictionary
from nmtkit.serve.http.errors import HttpError
from nmtkit.serve.http.fields import FORM, JSON, Described, Fields
from nmtkit.serve.service import Service, service_of
from nmtkit.serve.settings import SMALL_BODY

Result = TypeVar("Result")
Name = Annotated[str, Field(max_length=1024)]

_MAX_BODY = 3 * MAX_GLOSSARY_BYTES  # escapes take room
_MAX_DICTIONARIES = 1000

router = keyed_router("")


class PairFields(Fields):
    source_lang: str
    target_lang: str

    @property
    def pair(self) -> tuple[str, str]:
        """A glossary serves every region and script of its languages."""
        source, target = map(without_script, map(code_with_script, (self.source_lang, self.target_lang)))
        return source, target


class DictionaryFields(PairFields):
    entries: str
    """A line for each entry: a source term and a target term."""
    entries_format: Literal["tsv", "csv"] = "tsv"

    def parse(self, catalog: Catalog) -> Dictionary:
        for code in self.pair:
            if code not in map(without_script, catalog.languages):
                raise HttpError(400, f"The language {code!r} is not supported.")
        return parse_dictionary(self.pair, self.entries, is_csv=self.entries_format == "csv")


class GlossaryFields(DictionaryFields):
    name: Name


class MultilingualGlossaryFields(Fields):
    name: Name
    dictionaries: list[DictionaryFields] = Field(min_length=1, max_length=_MAX_DICTIONARIES)


class ChangeFields(Fields):
    name: Name | None = None
    dictionaries: list[DictionaryFields] = Field(default=[], max_length=_MAX_DICTIONARIES)
    """Their entries are added to the glossary's, and replace those with the same source term."""


class LanguagePair(Described):
    source_lang: str
    target_lang: str


class LanguagePairs(Described):
    supported_languages: list[LanguagePair]


class DictionaryInfo(LanguagePair):
    entry_count: int

    @classmethod
    def of(cls, dictionary: Dictionary) -> "DictionaryInfo":
        return cls(source_lang=dictionary.source, target_lang=dictionary.target, entry_count=dictionary.size)


class _Identity(Described):
    glossary_id: str
    name: str
    creation_time: str


class GlossaryInfo(_Identity, DictionaryInfo):
    ready: bool = True


class MultilingualGlossaryInfo(_Identity):
    dictionaries: list[DictionaryInfo]


class GlossaryList(Described):
    glossaries: list[GlossaryInfo]


class MultilingualGlossaryList(Described):
    glossaries: list[MultilingualGlossaryInfo]


class DictionaryEntries(LanguagePair):
    entries: str
    entries_format: Literal["tsv"] = "tsv"


class Entries(Described):
    dictionaries: list[DictionaryEntries]


def _only_dictionary(glossary: StoredGlossary) -> Dictionary:
    if len(glossary.dictionaries) != 1:
        raise HttpError(400, "This glossary does not have exactly one direction. Use /v3/glossaries.")
    return glossary.dictionaries[0]


def _identity(glossary: StoredGlossary) -> dict[str, Any]:
    return {"glossary_id": glossary.id, "name": glossary.name, "creation_time": glossary.creation_time}


def _info(glossary: StoredGlossary) -> GlossaryInfo:
    return GlossaryInfo(**_identity(glossary), **dict(DictionaryInfo.of(_only_dictionary(glossary))))


def _multilingual_info(glossary: StoredGlossary) -> MultilingualGlossaryInfo:
    dictionaries = list(map(DictionaryInfo.of, glossary.dictionaries))
    return MultilingualGlossaryInfo(**_identity(glossary), dictionaries=dictionaries)


async def _write(service: Service, work: Callable[[], Result]) -> Result:
    """Parsing and saving take time, so they run in a thread. They finish even if the client leaves."""
    service.check_running()
    return await service.glossary_queue.run(lambda _: work(), None)


def _merged(glossary: StoredGlossary, given: Sequence[DictionaryFields], catalog: Catalog) -> StoredGlossary:
    for fields in given:
        glossary = glossary.merging(fields.parse(catalog))
    return glossary


async def _create(service: Service, name: str, given: Sequence[DictionaryFields]) -> StoredGlossary:
    empty = StoredGlossary(name=name, dictionaries=[])
    return await _write(service, lambda: service.glossaries.save(_merged(empty, given, service.catalog)))


async def _change(
    service: Service, id: str, edit: Callable[[StoredGlossary], StoredGlossary]
) -> StoredGlossary:
    return await _write(service, lambda: service.glossaries.change(id, edit))


@router.get("/v2/glossary-language-pairs")
async def glossary_language_pairs(request: Request) -> LanguagePairs:
    """List the directions in which glossaries are used."""
    routes = service_of(request).catalog.routes
    pairs = dict.fromkeys((without_script(source), without_script(target)) for source, target in routes)
    return LanguagePairs(
        supported_languages=[LanguagePair(source_lang=source, target_lang=target) for source, target in pairs]
    )


@router.post("/v2/glossaries", status_code=201, openapi_extra=GlossaryFields.as_body(JSON, FORM))
async def create_glossary(request: Request) -> GlossaryInfo:
    """Make a glossary with one direction."""
    fields = await GlossaryFields.read(request, _MAX_BODY)
    return _info(await _create(service_of(request), fields.name, [fields]))


@router.get("/v2/glossaries")
async def list_glossaries(request: Request) -> GlossaryList:
    """List the glossaries that have one direction."""
    glossaries = service_of(request).glossaries.all()
    return GlossaryList(glossaries=[_info(kept) for kept in glossaries if len(kept.dictionaries) == 1])


@router.get("/v2/glossaries/{glossary_id}")
async def get_glossary(request: Request, glossary_id: str) -> GlossaryInfo:
    """Describe a glossary with one direction."""
    return _info(service_of(request).glossaries.get(glossary_id))


@router.get("/v2/glossaries/{glossary_id}/entries", response_class=Response)
async def get_glossary_entries(request: Request, glossary_id: str) -> Response:
    """Give the entries of a glossary with one direction, as tab-separated text."""
    dictionary = _only_dictionary(service_of(request).glossaries.get(glossary_id))
    return Response(dictionary.tsv, media_type="text/tab-separated-values")


@router.delete("/v2/glossaries/{glossary_id}", status_code=204)
@router.delete("/v3/glossaries/{glossary_id}", status_code=204)
async def delete_glossary(request: Request, glossary_id: str) -> None:
    """Delete a glossary."""
    service = service_of(request)
    await _write(service, lambda: service.glossaries.remove(glossary_id))


@router.post("/v3/glossaries", status_code=201, openapi_extra=MultilingualGlossaryFields.as_body(JSON))
async def create_multilingual_glossary(request: Request) -> MultilingualGlossaryInfo:
    """Make a glossary with a dictionary for each of its directions."""
    fields = await MultilingualGlossaryFields.read(request, _MAX_BODY)
    return _multilingual_info(await _create(service_of(request), fields.name, fields.dictionaries))


@router.get("/v3/glossaries")
async def list_multilingual_glossaries(request: Request) -> MultilingualGlossaryList:
    """List all the glossaries."""
    glossaries = service_of(request).glossaries.all()
    return MultilingualGlossaryList(glossaries=list(map(_multilingual_info, glossaries)))


@router.get("/v3/glossaries/{glossary_id}")
async def get_multilingual_glossary(request: Request, glossary_id: str) -> MultilingualGlossaryInfo:
    """Describe a glossary."""
    return _multilingual_info(service_of(request).glossaries.get(glossary_id))


@router.patch("/v3/glossaries/{glossary_id}", openapi_extra=ChangeFields.as_body(JSON))
async def change_glossary(request: Request, glossary_id: str) -> MultilingualGlossaryInfo:
    """Rename a glossary, or add entries to it."""
    service = service_of(request)
    fields = await ChangeFields.read(request, _MAX_BODY)

    def edit(glossary: StoredGlossary) -> StoredGlossary:
        renamed = glossary.model_copy(update={"name": fields.name or glossary.name})
        return _merged(renamed, fields.dictionaries, service.catalog)

    return _multilingual_info(await _change(service, glossary_id, edit))


@router.get("/v3/glossaries/{glossary_id}/entries", openapi_extra=PairFields.as_query())
async def get_dictionary_entries(request: Request, glossary_id: str) -> Entries:
    """Give a glossary's entries for one direction."""
    fields = await PairFields.read(request, SMALL_BODY)
    found = service_of(request).glossaries.get(glossary_id).dictionary(fields.pair)
    entries = DictionaryEntries(source_lang=found.source, target_lang=found.target, entries=found.tsv)
    return Entries(dictionaries=[entries])


@router.put("/v3/glossaries/{glossary_id}/dictionaries", openapi_extra=DictionaryFields.as_body(JSON, FORM))
async def replace_dictionary(request: Request, glossary_id: str) -> DictionaryInfo:
    """Set all of a glossary's entries for one direction."""
    service = service_of(request)
    fields = await DictionaryFields.read(request, _MAX_BODY)
    glossary = await _change(service, glossary_id, lambda old: old.replacing(fields.parse(service.catalog)))
    return DictionaryInfo.of(glossary.dictionary(fields.pair))


@router.delete(
    "/v3/glossaries/{glossary_id}/dictionaries", status_code=204, openapi_extra=PairFields.as_query()
)
async def delete_dictionary(request: Request, glossary_id: str) -> None:
    """Delete a glossary's entries for one direction."""
    fields = await PairFields.read(request, SMALL_BODY)
    await _change(service_of(request), glossary_id, lambda old: old.without(old.dictionary(fields.pair).pair))
