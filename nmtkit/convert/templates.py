"""How each family of published models is told which direction to translate in."""

import re
from typing import Any

from pydantic import ConfigDict, Field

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
_MBART_25_LANGUAGES = 25


class Generation(Settings):
    """The keys of generation_config.json that matter. Older checkpoints have them in config.json."""

    model_config = ConfigDict(extra="ignore")

    decoder_start_token_id: int | None = None
    forced_bos_token_id: int | None = None
    bad_words_ids: list[list[int]] | None = None
    suppress_tokens: list[int] | None = None
    num_beams: int | None = Field(None, gt=0, le=10_000)
    min_length: int | None = None
    no_repeat_ngram_size: int | None = None
    repetition_penalty: float | None = None

    @property
    def banned(self) -> list[int]:
        single_tokens = [words[0] for words in self.bad_words_ids or () if len(words) == 1]
        return [*single_tokens, *(self.suppress_tokens or ())]

    def unapplied(self) -> list[str]:
        """The settings that change transformers' output, and that our search does not have."""
        present = {
            "min_length": (self.min_length or 0) > 2,
            "no_repeat_ngram_size": self.no_repeat_ngram_size,
            "repetition_penalty": self.repetition_penalty not in (None, 1),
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
        return Directions(
            (Direction("mul", "mul", _multilingual_template(family, plain, tokens, tokenizer)),), tokens
        )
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


def _multilingual_template(
    family: Family, plain: Template, tokens: dict[str, int], tokenizer: dict[str, Any]
) -> Template:
    end = plain.end
    if family.model_type == "mbart" and len(tokens) == _MBART_25_LANGUAGES:
        return Template((), (end, SOURCE_TOKEN), (TARGET_TOKEN,), end)
    target_prefix = plain.target_prefix[0], TARGET_TOKEN
    if tokenizer.get("legacy_behaviour"):
        return Template((), (end, SOURCE_TOKEN), target_prefix, end)
    return Template((SOURCE_TOKEN,), (end,), target_prefix, end)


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
