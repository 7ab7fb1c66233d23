"""The DeepL API: texts, languages and usage, and what its other routes share with these."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.security import APIKeyHeader
from pydantic import BeforeValidator, Field

from nmtkit.decoding.scheduler import Caller
from nmtkit.languages import language_name, without_script
from nmtkit.serve.catalog import Hints
from nmtkit.serve.glossaries import Dictionary, indexed
from nmtkit.serve.http.errors import HttpError
from nmtkit.serve.http.fields import FORM, JSON, Described, Fields
from nmtkit.serve.http.heartbeat import reply_with_heartbeat
from nmtkit.serve.service import Service, service_of
from nmtkit.serve.settings import SMALL_BODY
from nmtkit.serve.texts import RequestOptions, Split
from nmtkit.text.html import MarkupRules

_MAX_TEXTS = 1000
_MAX_GLOSSARIES = 5
_NO_QUOTA = 10**12  # clients read a limit of 0 as a quota that is spent
_SPLITS: dict[str, Split] = {"0": "nowhere", "1": "everywhere", "nonewlines": "punctuation"}
_TARGET_VARIANTS = {
    "en": ["en-GB", "en-US"],
    "es": ["es", "es-419"],
    "pt": ["pt-BR", "pt-PT"],
    "zh-Hans": ["zh", "zh-Hans"],
}
_FEATURES = {
    "translate_text": ["auto_detection", "glossary", "tag_handling"],
    "translate_document": ["auto_detection", "glossary"],
    "glossary": [],
}
_AUTHORIZATION = APIKeyHeader(
    name="Authorization", scheme_name="DeepL", description="`DeepL-Auth-Key <key>`", auto_error=False
)


class DeepLError(Described):
    message: str


async def _check_key(request: Request, header: Annotated[str | None, Security(_AUTHORIZATION)]) -> None:
    scheme, _, key = (header or "").partition(" ")
    # Headers arrive as Latin-1, whatever the client wrote.
    key = key.encode("latin-1").decode(errors="replace").strip()
    service_of(request).check_key(key if scheme.lower() == "deepl-auth-key" else "")


def keyed_router(prefix: str) -> APIRouter:
    """Its routes check the key before they read a body."""
    return APIRouter(
        prefix=prefix,
        tags=["DeepL"],
        dependencies=[Depends(_check_key)],
        responses={"4XX": {"model": DeepLError}},
    )


router = keyed_router("/v2")
router_v3 = keyed_router("/v3")


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _split_at_commas(value: Any) -> Any:
    items = _as_list(value)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return value
    return [name.strip() for name in ",".join(items).split(",") if name.strip()]


Names = Annotated[list[str], BeforeValidator(_split_at_commas)]


class DirectedFields(Fields):
    """The fields that texts and documents share."""

    target_lang: str
    source_lang: str | None = None
    """Without it, the language is detected."""
    formality: Literal["default", "more", "less", "prefer_more", "prefer_less"] = "default"
    """Only a language model has the choice. Any other refuses `more` and `less`."""
    glossary_id: str | None = None
    """It needs `source_lang`."""
    glossary_ids: Names = Field(default=[], max_length=_MAX_GLOSSARIES)
    """Where several of them have a term, the first one's translation is used."""

    @property
    def hints(self) -> Hints:
        return Hints(None if self.formality == "default" else self.formality.removeprefix("prefer_"))

    def resolve(self, service: Service) -> tuple[str | None, str, tuple[Dictionary, ...]]:
        """The source language if it is given, the target language, and the glossaries' terms for them."""
        source, target = service.catalog.pair(self.source_lang, self.target_lang)
        if self.formality in ("more", "less") and not service.catalog.has_formality(source, target):
            raise HttpError(
                400, f"Formality is not supported. Send prefer_{self.formality}, or leave it out."
            )
        ids = [self.glossary_id, *self.glossary_ids] if self.glossary_id else self.glossary_ids
        if not ids:
            return source, target, ()
        if source is None:
            raise HttpError(400, "A glossary needs source_lang.")
        pair = without_script(source), without_script(target)
        return source, target, tuple(service.glossaries.use(id, pair) for id in ids)


class TextFields(DirectedFields):
    text: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
    split_sentences: Annotated[Literal["0", "1", "nonewlines"], BeforeValidator(str)] | None = None
    """Where sentences end: nowhere, at punctuation and line ends (1), or at punctuation alone.
    The default is `nonewlines` for HTML, and otherwise 1."""
    context: str | None = None
    """Text that a language model reads as background. It is not translated."""
    tag_handling: Literal["xml", "html"] | None = None
    ignore_tags: Names = Field(default=[])
    """The elements whose content is not translated."""
    splitting_tags: Names = Field(default=[])
    """The elements that always end a sentence."""
    non_splitting_tags: Names = Field(default=[])
    """The elements that never end a sentence."""
    outline_detection: bool = True
    """In XML, whether the children of an element with no text of its own are separate sentences."""

    def request_options(self) -> RequestOptions:
        split = _SPLITS[self.split_sentences or ("nonewlines" if self.tag_handling == "html" else "1")]
        if self.tag_handling is None:
            return RequestOptions(split)
        lists = (self.ignore_tags, self.splitting_tags, self.non_splitting_tags)
        is_html = self.tag_handling == "html"
        ignored, splitting, non_splitting = (
            {name.lower() if is_html else name for name in names} for names in lists
        )
        rules = MarkupRules(
            self.tag_handling, ignored, splitting, non_splitting, self.outline_detection and not is_html
        )
        return RequestOptions(split, rules)


class TextTranslation(Described):
    text: str
    detected_source_language: str
    billed_characters: int
    """The length of the source. Nothing is billed."""
    warnings: list[str] | None = None
    """An extension: what may be wrong with the translation, if anything."""


class TextTranslations(Described):
    translations: list[TextTranslation]


@router.post("/translate", response_model=TextTranslations, openapi_extra=TextFields.as_body(JSON, FORM))
async def translate_text(request: Request) -> Response:
    """Translate texts. Without `source_lang`, the language of each is detected separately."""
    service = service_of(request)
    service.check_running()
    fields = await TextFields.read(request, service.settings.max_text_body)
    texts = fields.text
    if len(texts) > _MAX_TEXTS:
        raise HttpError(413, f"A request may have {_MAX_TEXTS:,} texts.")
    source, target, dictionaries = fields.resolve(service)

    def work(caller: Caller) -> TextTranslations:
        request_options = fields.request_options()._replace(
            glossary=indexed(dictionaries) if dictionaries else None,
            hints=fields.hints._replace(context=fields.context),
        )
        return TextTranslations(
            translations=[
                TextTranslation(
                    text=result.text,
                    detected_source_language=without_script(guess.language).upper(),
                    billed_characters=len(text),
                    warnings=list(result.warnings) or None,
                )
                for text, (guess, result) in zip(
                    texts,
                    service.translate_texts(texts, source, target, request_options, caller),
                    strict=True,
                )
            ]
        )

    return await reply_with_heartbeat(service.translate(request, texts, work))


class LanguagesFields(Fields):
    type: Literal["source", "target"] = "source"


class Language(Described):
    language: str
    name: str
    supports_formality: bool | None = None
    """Only targets have it."""


@router.get("/languages", response_model_exclude_none=True, openapi_extra=LanguagesFields.as_query())
@router.post("/languages", response_model_exclude_none=True, include_in_schema=False)
async def list_languages(request: Request) -> list[Language]:
    """List the source or the target languages. All variants of a language get the same translation."""
    catalog = service_of(request).catalog
    fields = await LanguagesFields.read(request, SMALL_BODY)
    if fields.type == "source":
        sources = dict.fromkeys(map(without_script, catalog.sources))
        return [Language(language=code.upper(), name=language_name(code)) for code in sources]
    return [
        Language(
            language=variant.upper(),
            name=language_name(variant),
            supports_formality=catalog.has_formality(None, code),
        )
        for code in catalog.targets
        for variant in _TARGET_VARIANTS.get(code, [code])
    ]


class ResourceFields(Fields):
    resource: Literal["translate_text", "translate_document", "glossary", "voice", "write", "style_rules"]


class ResourceLanguage(Described):
    lang: str
    name: str
    usable_as_source: bool
    usable_as_target: bool
    status: str = "stable"
    features: dict[str, dict[str, str]]


@router_v3.get("/languages", openapi_extra=ResourceFields.as_query())
async def list_resource_languages(request: Request) -> list[ResourceLanguage]:
    """List the languages of one part of the API, each with what it can be used for."""
    catalog = service_of(request).catalog
    features = _FEATURES.get((await ResourceFields.read(request, SMALL_BODY)).resource)
    if features is None:
        return []
    sources = list(map(without_script, catalog.sources))
    targets = [variant for code in catalog.targets for variant in (code, *_TARGET_VARIANTS.get(code, ()))]
    return [
        ResourceLanguage(
            lang=code,
            name=language_name(code),
            usable_as_source=code in sources,
            usable_as_target=code in targets,
            features={name: {"status": "stable"} for name in features},
        )
        for code in dict.fromkeys(sources + targets)
    ]


class Usage(Described):
    character_count: int
    """Since the server started."""
    character_limit: int = _NO_QUOTA


@router.get("/usage")
@router.post("/usage", include_in_schema=False)
async def usage(request: Request) -> Usage:
    """Count the characters that have been translated. There is no quota."""
    return Usage(character_count=service_of(request).metrics.character_count)
