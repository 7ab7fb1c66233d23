"""How each family of published models is told which direction to translate in."""

import re
from typing import Any

from pydantic import ConfigDict, Field

from nmtkit.convert import language_codes
from nmtkit.convert.checkpoint import Checkpoint
from nmtkit.convert.families import T5, Family, Marian
from nmtkit.convert.vocabularies import Side
from nmtkit.settings import Settings
from nmtkit.store.directions import SOURCE_TOKEN, TARGET_TOKEN, Direction, Directions
from nmtkit.vocab import Template

_UNNAMED = "src", "tgt"
_LANGUAGE_TOKENS = {
    "t5": re.compile(r"▁?<2([a-z]{2,3}(?:[_-]\w+)*)>"),  # MADLAD-400's <2de>
    "marian": re.compile(r">>(\w+)<<"),
    "m2m_100": re.compile(r"__([a-z]{2,3})__|([a-z]{3}_[A-Z][a-z]{3})"),  # its own __de__, or NLLB's deu_Latn
    "mbart": re.compile(r"([a-z]{2}_[A-Z]{2})"),
}


class Generation(Settings):
    """The keys of generation_config.json that matter. Older checkpoints have them in config.json."""

    model_config = ConfigDict(extra="ignore")

    decoder_start_token_id: int | None = None
    forced_bos_token_id: int | None = None
    bad_words_ids: list[list[int]] | None = None
    suppress_tokens: list[int] | None = None
    num_beams: int | None = Field(None, gt=0, le=10_000)
    min_length: int | None = None
    min_new_tokens: int | None = None
    no_repeat_ngram_size: int | None = None
    repetition_penalty: float | None = None
    begin_suppress_tokens: list[int] | None = None
    encoder_no_repeat_ngram_size: int | None = None
    encoder_repetition_penalty: float | None = None
    sequence_bias: list[Any] | None = None

    @property
    def banned(self) -> list[int]:
        single_tokens = [words[0] for words in self.bad_words_ids or () if len(words) == 1]
        return [*single_tokens, *(self.suppress_tokens or ())]

    def search_settings(self, template: Template) -> dict[str, float]:
        """The rules for length and repetition, as keys of our `search`."""
        # transformers counts the target prefix: all of it in min_length, and all but its start otherwise.
        min_length = self.min_new_tokens + 1 if self.min_new_tokens else self.min_length or 0
        return {
            "min_length": max(0, min_length - len(template.target_prefix)),
            "no_repeat_ngram_size": self.no_repeat_ngram_size or 0,
            "repetition_penalty": max(1, self.repetition_penalty or 1),
        }

    def unapplied(self) -> list[str]:
        """The settings that change transformers' output, and that our search does not have."""
        present = {
            "a repetition_penalty below 1": (self.repetition_penalty or 1) < 1,
            "begin_suppress_tokens": self.begin_suppress_tokens,
            "encoder_no_repeat_ngram_size": self.encoder_no_repeat_ngram_size,
            "encoder_repetition_penalty": self.encoder_repetition_penalty not in (None, 1),
            "sequence_bias": self.sequence_bias,
            "bad_words_ids of several tokens": any(len(words) > 1 for words in self.bad_words_ids or ()),
        }
        return [name for name, is_set in present.items() if is_set]


def read_directions(
    checkpoint: Checkpoint,
    family: Family,
    generation: Generation,
    sides: tuple[Side, Side],
    languages: tuple[str, str] | None,
) -> Directions:
    """`languages` names those of a model that has only one direction."""
    source, target = sides
    tokenizer = checkpoint.document("tokenizer_config.json")
    tokens = _language_tokens(family, source)
    plain = _plain_template(family, generation, source, target)

    if isinstance(family, Marian):
        # Without a chosen direction, a line may name its target language itself, by starting with the tag.
        default = Direction(*(languages or _marian_languages(checkpoint.name, tokenizer)), plain)
        tagged = default._replace(template=plain._replace(source_prefix=(TARGET_TOKEN,)))
        return Directions((default, tagged), tokens) if tokens else Directions((default,), {})
    if isinstance(family, T5):
        if tokens:
            # The tag is read as the text "<2de> ", which SentencePiece may begin with a lone space mark.
            *before, _ = source.subwords.encode([source.subwords.decode([next(iter(tokens.values()))])])[0]
            return Directions(
                (Direction("mul", "mul", plain._replace(source_prefix=(*before, TARGET_TOKEN))),), tokens
            )
        prefixed = _t5_tasks(family, plain, source)
        chosen = [one for one in prefixed if one[:2] == languages]
        if chosen or (prefixed and not languages):
            return Directions(tuple(chosen or prefixed), {})
    elif tokens:
        return Directions((_multilingual_direction(family, plain, tokens, tokenizer),), tokens)
    return Directions.only(*(languages or _UNNAMED), plain)


def _language_tokens(family: Family, side: Side) -> dict[str, int]:
    pattern = _LANGUAGE_TOKENS.get(family.model_type)
    if pattern is None:
        return {}
    matches = ((pattern.fullmatch(piece), index) for index, piece in enumerate(side.subwords.pieces))
    return {found[found.lastindex or 0]: index for found, index in matches if found}


def _plain_template(family: Family, generation: Generation, source: Side, target: Side) -> Template:
    end = target.subwords.template.end
    (other,) = target.subwords.template.target_prefix  # <s>, or the padding of a model that has none
    start: tuple[int, ...] = (other,) if isinstance(family, T5 | Marian) else (end,)
    if generation.decoder_start_token_id is not None:
        start = target.our_ids([generation.decoder_start_token_id])
    forced = target.our_ids(
        [] if generation.forced_bos_token_id is None else [generation.forced_bos_token_id]
    )
    if family.model_type == "bart":  # it was trained on text that starts with <s>, on both sides
        return Template((other,), (end,), start + (forced or (other,)), end)
    return Template((), source.subwords.template.source_suffix, start + forced, end)


def _multilingual_direction(
    family: Family, plain: Template, tokens: dict[str, int], tokenizer: dict[str, Any]
) -> Direction:
    """The pattern for any two languages. If the checkpoint forces a target language, it keeps to that."""
    end = plain.end
    is_mbart_25 = family.model_type == "mbart" and len(tokens) == len(language_codes.MBART_25)
    if is_mbart_25 or tokenizer.get("legacy_behaviour"):
        template = plain._replace(source_prefix=(), source_suffix=(end, SOURCE_TOKEN))
    else:
        template = plain._replace(source_prefix=(SOURCE_TOKEN,), source_suffix=(end,))
    forced = next((language for language, index in tokens.items() if index in plain.target_prefix), None)
    if forced or len(plain.target_prefix) > 1:
        return Direction("mul", forced or "mul", template)
    start = () if is_mbart_25 else plain.target_prefix
    return Direction("mul", "mul", template._replace(target_prefix=(*start, TARGET_TOKEN)))


def _t5_tasks(family: T5, plain: Template, side: Side) -> list[Direction]:
    """The directions for which the config gives a prefix, such as "translate English to German: "."""
    directions = []
    for task, settings in (family.task_specific_params or {}).items():
        if found := re.fullmatch(r"translation_([A-Za-z]+)_to_([A-Za-z]+)", task):
            (prefix,) = side.subwords.encode([str(settings.get("prefix") or "").strip()])
            directions.append(Direction(found[1], found[2], plain._replace(source_prefix=tuple(prefix))))
    return directions


def _marian_languages(name: str, tokenizer: dict[str, Any]) -> tuple[str, str]:
    """A model for many languages lists them all, so there the code for the group is taken from its name."""
    pairs = [(str(tokenizer.get("source_lang") or ""), str(tokenizer.get("target_lang") or ""))]
    pairs += re.findall(r"opus-mt-(?:tc-\w+-)?(\w+)-(\w+)(?:@.*|/*)$", name)
    for source, target in pairs:
        if source != target and all(
            re.fullmatch(r"[A-Za-z]\w*", code, re.ASCII) for code in (source, target)
        ):
            return source, target
    return _UNNAMED
