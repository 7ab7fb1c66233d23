"""The schemas of the JSON documents in stored folders, at their current versions."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict  # before Python 3.12, pydantic needs this one

from nmtkit.vocab import VocabularyDescription

Count = Annotated[int, Field(ge=0)]
TemplateId = Annotated[int, Field(ge=-2)]
"""A token's id. -1 stands for the source language's token, and -2 for the target language's."""
Checksums = dict[str, str]
"""The SHA-256 of each file, by its name."""
Section = dict[str, Any]
"""A section of a recipe. Its own `Settings` class checks the keys."""


class PairCounts(TypedDict):
    read: Count
    kept: Count
    dropped: NotRequired[dict[str, Count]]
    overlap: NotRequired[Count]


class CorpusCounts(PairCounts):
    name: str


class Lengths(TypedDict):
    tokens: Count
    median: Count
    longest: Count


class Shard(TypedDict):
    name: str
    corpus: Count
    pairs: Count


class DataDocument(TypedDict):
    corpus: str | None
    languages: Annotated[list[str], Field(min_length=2, max_length=2)]
    options: Section
    subwords: VocabularyDescription
    pairs: dict[str, PairCounts]
    """By split."""
    lengths: dict[str, dict[str, Lengths]]
    """By split, and then by language."""
    corpora: list[CorpusCounts]
    shards: list[Shard]
    text_hashes: NotRequired[dict[str, list[str]]]
    """By split, the SHA-256 of the sentences that were read from each text."""
    checksums: Checksums


class DirectionEntry(TypedDict):
    """Two languages, and the ids of their template."""

    source: str
    target: str
    source_prefix: list[TemplateId]
    source_suffix: Annotated[list[TemplateId], Field(min_length=1)]
    target_prefix: Annotated[list[TemplateId], Field(min_length=1)]
    end: Count


class WithDirections(TypedDict):
    directions: Annotated[list[DirectionEntry], Field(min_length=1)]
    language_tokens: dict[str, Count]


class Origin(TypedDict):
    """The published model that a model was imported or fine-tuned from."""

    name: str
    commit: str | None
    license: str | None


class ModelDocument(WithDirections):
    task: str
    model: Section
    banned: list[Count]
    origin: Origin | None
    invisible_in_sources: str | None
    precision: NotRequired[Literal["fp32", "int8"]]
    max_length: Annotated[int, Field(gt=0, le=2**15)]
    longest_source: Count
    search: Section
    subwords: VocabularyDescription
    checksums: Checksums


class CheckpointDocument(TypedDict):
    state: dict[str, Any]
    """The fields of the trainer's `State`."""
    checksums: Checksums
    fingerprint: str
    """The hash of the other two, which shows whether they were edited."""


class RunResult(TypedDict):
    parameters: Count
    seconds: float
    perplexity: float
    bleu: NotRequired[float]
    f1: NotRequired[float]
    data: str
    data_hash: str
    weights_checksum: str


class RunDocument(TypedDict):
    result: NotRequired[RunResult]
    """It is absent until the run has finished."""


class GlossaryDictionary(TypedDict):
    source: str
    target: str
    tsv: str


class GlossaryDocument(TypedDict):
    """One of the server's glossaries."""

    creation_time: str
    name: str
    dictionaries: list[GlossaryDictionary]


class ExportDocument(WithDirections):
    subwords: VocabularyDescription
    checksums: Checksums
