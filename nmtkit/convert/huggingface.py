"""Importing a transformers checkpoint as one of our Transformers."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from nmtkit.convert.checkpoint import CONFIG_FILE, Checkpoint
from nmtkit.convert.families import FAMILIES, T5, Family, Marian
from nmtkit.convert.templates import Generation, read_directions
from nmtkit.convert.vocabularies import Side, read_sides
from nmtkit.convert.weights import Misfit, WeightConverter
from nmtkit.errors import InputError
from nmtkit.store.directions import Directions
from nmtkit.store.documents import Origin
from nmtkit.store.model import LoadedModel, loading
from nmtkit.store.search_settings import USUAL_LENGTH_RATIO, SearchSettings
from nmtkit.store.specs import DEFAULT_ARCHITECTURE, TransformerSpec
from nmtkit.system.log import logger
from nmtkit.vocab import Vocabulary

_USUAL_BEAM = 4
_LENGTH_PENALTY = 1.0  # transformers divides by the length, to which this alpha comes nearest
_T5_LENGTH_PENALTY = 0.6  # it is as good on newstest2013, and rewards a runaway output less


def import_checkpoint(
    name: str,
    languages: tuple[str, str] | None = None,
    model_types: Collection[str] = FAMILIES,
    commit: str | None = None,
) -> LoadedModel:
    """Convert a folder, or a model on the hub. `languages` names those of a model with one direction."""
    checkpoint = Checkpoint(name, commit)
    config = checkpoint.document(CONFIG_FILE, required=True)
    family = _family(name, config, model_types)
    settings = family.settings()
    generation = Generation.parse(
        config | checkpoint.document("generation_config.json"), lambda key: f"{name}: {key}"
    )
    source, target = read_sides(checkpoint, family)
    directions = read_directions(checkpoint, family, generation, (source, target), languages)
    vocabulary = _vocabulary(family, directions, source, target)
    search = SearchSettings(
        beam=generation.num_beams or _USUAL_BEAM,
        length_penalty=_T5_LENGTH_PENALTY if isinstance(family, T5) else _LENGTH_PENALTY,
        max_length_ratio=USUAL_LENGTH_RATIO,
    ).override(lambda key: f"{name}: {key}", **generation.search_settings(directions.entries[0].template))
    origin: Origin = {
        "name": name if checkpoint.commit else Path(name).resolve().name,
        "commit": checkpoint.commit,
        "license": checkpoint.license(),
    }

    # The weights are fetched last, so that a model which cannot be used costs no long download.
    with loading(Path(name)):
        converter = WeightConverter(family, checkpoint.weights(), source, target)
        try:
            settings["tie_embeddings"] = not converter.has_own_output_matrix()
            spec = TransformerSpec.parse(settings, lambda key: f"{name}: {CONFIG_FILE}: {key}".rstrip(": "))
            weights = converter.convert(spec, vocabulary.sizes(*directions.entries[0][:2]))
        except Misfit as error:
            raise InputError(f"{name}: the weights do not fit {CONFIG_FILE}: {error}.") from None

    _announce(origin, generation)
    special_tokens = max(len(entry.template.encoder_input([])) for entry in directions.entries)
    max_length = max(1, min(family.max_tokens, 2**15) - special_tokens)
    return LoadedModel(
        architecture={"arch": DEFAULT_ARCHITECTURE, **spec.model_dump()},
        weights=weights,
        vocabulary=vocabulary,
        directions=directions,
        max_length=max_length,
        longest_source=max_length,
        search=search,
        banned=_banned(family, generation, directions, target),
        origin=origin,
    )


def _family(name: str, config: dict[str, Any], model_types: Collection[str]) -> Family:
    model_type = str(config.get("model_type"))
    if model_type not in model_types:
        is_encoder_decoder = model_type in FAMILIES or config.get("is_encoder_decoder")
        kind = "" if is_encoder_decoder else ", which is not an encoder-decoder model"
        raise InputError(
            f"{name} has the model_type {model_type!r:.40}{kind}. "
            f"Choose a translation model whose type is {' or '.join(map(repr, model_types))}."
            + (kind and " A language model translates as a .gguf file, or by its server's address.")
        )
    return FAMILIES[model_type].parse(config, lambda key: f"{name}: {CONFIG_FILE}: {key}")


def _vocabulary(family: Family, directions: Directions, source: Side, target: Side) -> Vocabulary:
    if not isinstance(family, Marian):
        return Vocabulary({"": source.subwords})
    first = directions.entries[0]
    shared_ids = family.share_encoder_decoder_embeddings and source.rows == target.rows
    return Vocabulary({first.source: source.subwords, first.target: target.subwords}, shared_ids)


def _banned(family: Family, generation: Generation, directions: Directions, target: Side) -> tuple[int, ...]:
    """The tokens that are not text, and those that the checkpoint's own settings ban."""
    subwords = target.subwords
    special = {index for index, piece in enumerate(subwords.pieces) if piece in target.special}
    if not isinstance(family, Marian):  # Marian's tags are ids of the source's vocabulary
        special |= set(directions.language_tokens.values())
    banned = (special - {subwords.unknown}) | set(target.our_ids(generation.banned))
    return tuple(sorted(banned - {subwords.template.end, *subwords.banned}))


def _announce(origin: Origin, generation: Generation) -> None:
    name, license_name = origin["name"], origin["license"]
    if license_name is None:
        logger.info(f"{name} names no licence. Check its terms before you rely on it.")
    elif "-nc" in license_name.lower():
        logger.warning(f"{name} has the licence {license_name}, which forbids commercial use.")
    else:
        logger.info(f"{name} has the licence {license_name}")
    if unapplied := generation.unapplied():
        logger.warning(f"These generation settings of {name} are not applied: {', '.join(unapplied)}.")
