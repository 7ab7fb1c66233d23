"""How text is cleaned and segmented: the options of `prepare`, which are also keys of a recipe's `data`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from nmtkit.languages import LABEL
from nmtkit.settings import Settings
from nmtkit.system.unicode import fold_no_break_spaces, normalize


def _check_language(code: str) -> str:
    if not re.fullmatch(LABEL, code):
        raise ValueError(f"{code!r} is not a language code, such as de or pt_BR.")
    return code


def _two_columns(value: object) -> list[str] | None:
    if value is None:
        return None
    given = value if isinstance(value, list) else str(value).split(",")
    columns = [fold_no_break_spaces(normalize(str(one))) for one in given]
    if len(set(columns)) != 2 or len(columns) != 2 or not all(columns):
        raise ValueError(f"expected two different columns, such as 1,2 or German,English, not {value!r:.80}.")
    if any(column.isdecimal() and not (len(column) < 9 and int(column)) for column in columns):
        raise ValueError("columns are numbered from 1.")
    return columns


def _reserved_tokens(value: object) -> list[str] | None:
    if value is None:
        return None
    given = value if isinstance(value, list) else str(value).split(",")
    for one in given:
        if not isinstance(one, str):
            raise ValueError(f"expected tokens such as <bt>, not {one!r:.80}. Put each in quotes.")
    tokens = list(dict.fromkeys(filter(None, map(normalize, given))))
    for token in tokens:
        if len(token.split()) > 1 or not token.isprintable():
            raise ValueError(f"{token!r:.80} is not one token. Separate tokens with commas.")
    return tokens or None


Language = Annotated[str, AfterValidator(_check_language)]


class PrepareOptions(Settings):
    task: Literal["translate", "lm", "parse"] = Field(
        "translate", description="What the text is for: translation, a language model or a parser."
    )
    column: str | None = Field(None, description="For `lm`: the column of a CSV that holds the text.")
    columns: Annotated[list[str] | None, BeforeValidator(_two_columns)] = Field(
        None, description="The two columns of a table, or keys of JSON Lines, by name or by number from 1."
    )
    header: bool | None = Field(
        None, description="Whether a table's first row is a header. If unset, its words decide."
    )
    rows: int | None = Field(
        None, gt=0, le=2**40, description="Take only this many rows from the start of each training corpus."
    )
    hold_out: int | None = Field(
        None,
        gt=0,
        description="Use this many rows from the end of each training corpus for validation instead.",
    )
    hold_out_sample: int | None = Field(
        None,
        gt=0,
        description="Use a seeded sample of this many training pairs for validation instead.",
    )
    subwords: Literal["bpe", "unigram", "subword-nmt", "wordpiece", "word"] = Field(
        "bpe", description="The kind of vocabulary."
    )
    vocab_size: int = Field(
        8000, gt=0, le=2**24, description="The most entries that the vocabulary may have."
    )
    separate_vocabularies: bool = Field(
        False, description="Learn a vocabulary for each language, not one for both."
    )
    lowercase: bool = Field(False, description="Lowercase all text, in training and in translating.")
    min_count: int = Field(
        1, gt=0, description="For `word`: a word that occurs fewer times than this is unknown."
    )
    reserved: Annotated[list[str] | None, BeforeValidator(_reserved_tokens)] = Field(
        None, description="Tokens that are never split, such as tags for a domain or for back-translation."
    )
    vocab_from: str | None = Field(
        None, description="A prepared folder, model or run whose vocabulary is used instead of a new one."
    )
    add_characters: bool = Field(
        False, description="With `vocab_from`: add the characters that a published model's vocabulary lacks."
    )
    max_length: int = Field(
        250, gt=0, le=2**15, description="Drop training pairs with more subwords than this on either side."
    )
    max_ratio: float | None = Field(
        4.0,
        ge=1,
        description="Drop training pairs whose length ratio is over this many times the corpus's usual one.",
    )
    keep_duplicates: bool = Field(False, description="Keep every copy of a repeated training pair.")
    keep_held_out: bool = Field(
        False, description="Keep the training pairs that share a sentence with the validation or test set."
    )
    drop_held_out: bool = Field(
        False, description="Drop those pairs even from the WMT14 corpora, which keep them as the paper did."
    )
    encoding: str | None = Field(
        None, description="The encoding of files with no byte order mark, if not UTF-8."
    )

    @model_validator(mode="after")
    def _refuse_options_without_effect(self) -> Self:
        if self.min_count > 1 and self.subwords != "word":
            raise ValueError(f"a minimum count is for the subwords `word`, not `{self.subwords}`.")
        if self.column and self.task != "lm":
            raise ValueError(
                f"a column is for the task `lm`, not `{self.task}`. Parallel text has `columns`."
            )
        if self.columns and self.task != "translate":
            raise ValueError(f"two columns are for the task `translate`, not `{self.task}`.")
        if self.hold_out and self.hold_out_sample:
            raise ValueError("hold out either the last rows or a sample, not both.")
        if self.drop_held_out and self.keep_held_out:
            raise ValueError("either drop the pairs that share a held-out sentence or keep them, not both.")
        if self.reserved and self.task == "parse":
            raise ValueError("a parser reads a tree's words, so it takes no reserved tokens.")
        if self.task == "lm" and (self.separate_vocabularies or self.max_ratio):
            raise ValueError(
                "a language model's text has one side, so it takes no second vocabulary and no length ratio."
            )
        if self.vocab_from and (self.lowercase or self.separate_vocabularies or self.min_count > 1):
            raise ValueError(
                "an existing vocabulary keeps its own case, counts and languages. Leave those options out."
            )
        return self
