"""Importing a fairseq `transformer` checkpoint, with its dictionaries and its subword model."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmtkit.convert.fairseq_checkpoint import FairseqCheckpoint
from nmtkit.convert.vocabularies import Side
from nmtkit.convert.weights import Misfit, WeightConverter
from nmtkit.data.data_bin import languages_in
from nmtkit.errors import InputError, option
from nmtkit.formats.lines import read_lines
from nmtkit.store.directions import Directions
from nmtkit.store.model import LoadedModel, loading
from nmtkit.store.search_settings import USUAL_LENGTH_RATIO, SearchSettings
from nmtkit.store.specs import DEFAULT_ARCHITECTURE, TransformerSpec
from nmtkit.system.log import logger
from nmtkit.vocab import PLAIN_TEMPLATE, Vocabulary
from nmtkit.vocab.base import EOS, SPECIAL_PIECES
from nmtkit.vocab.fairseq import CONVENTIONS_FILE, SPLITTER_FILE, FairseqSubwords
from nmtkit.vocab.fairseq_dictionary import PADDING_TOKEN, SPECIAL_TOKENS, Dictionary
from nmtkit.vocab.imported import MODEL_FILE, UNUSED, Imported, ImportedSentencePiece, listed
from nmtkit.vocab.pretokenized import VOCABULARY_FILE

_TEMPLATE = PLAIN_TEMPLATE._replace(target_prefix=(EOS,))  # fairseq's decoder starts from the end token
_SEARCH = SearchSettings(beam=5, length_penalty=1.0, max_length_ratio=USUAL_LENGTH_RATIO)
_LEAST_SHARE_OF_TOKENS = 0.8  # of a dictionary's tokens that the subword model has to be able to make


class Splitter(NamedTuple):
    """One language's subword model. With no path, the dictionary has whole words."""

    path: Path | None
    is_sentencepiece: bool = False


def import_fairseq(
    path: Path,
    data: Path,
    splitters: tuple[Splitter, Splitter],
    languages: tuple[str, str] | None,
    *,
    moses: bool | None = None,
) -> LoadedModel:
    """`data` has the dictionaries. `languages` are by default the checkpoint's, or else the data's."""
    with loading(path):
        checkpoint = FairseqCheckpoint(path)
    family = checkpoint.family()
    languages = _languages(checkpoint, data, languages)
    dictionaries = [Dictionary(data, language) for language in languages]
    for dictionary, stack in zip(dictionaries, ("encoder", "decoder"), strict=True):
        rows, _ = checkpoint.shape_of(f"{stack}.embed_tokens.weight")
        if len(dictionary.tokens) != rows:
            raise InputError(
                f"{dictionary.path} is not this model's dictionary: with the special tokens it has "
                f"{len(dictionary.tokens):,} entries, and the {stack} has {rows:,} embeddings."
            )
    embeddings = [checkpoint.weights[f"{stack}.embed_tokens.weight"] for stack in ("encoder", "decoder")]
    shared_ids = np.array_equal(embeddings[0], embeddings[1])
    if shared_ids and dictionaries[0].tokens != dictionaries[1].tokens:
        raise InputError(
            f"{dictionaries[0].path} and {dictionaries[1].path} differ, "
            "and this model has one dictionary for both."
        )
    source, target = (_side(*each, moses) for each in zip(dictionaries, splitters, strict=True))
    vocabulary = Vocabulary(dict(zip(languages, (source.subwords, target.subwords), strict=True)), shared_ids)

    converter = WeightConverter(family, checkpoint.weights, source, target)
    settings = family.settings() | {"tie_embeddings": not converter.has_own_output_matrix()}
    spec = TransformerSpec.parse(settings, lambda key: f"{path}: {key}".rstrip(": "))
    try:
        weights = converter.convert(spec, vocabulary.sizes(*languages))
    except Misfit as error:
        raise InputError(f"{path} is not a Transformer that nmtkit can run: {error}.") from None
    max_length = family.max_tokens - 1
    return LoadedModel(
        architecture={"arch": DEFAULT_ARCHITECTURE, **spec.model_dump()},
        weights=weights,
        vocabulary=vocabulary,
        directions=Directions.only(*languages, _TEMPLATE),
        max_length=max_length,
        longest_source=max_length,
        search=_SEARCH,
    )


def _languages(checkpoint: FairseqCheckpoint, data: Path, given: tuple[str, str] | None) -> tuple[str, str]:
    source, target = (checkpoint.arguments.get(f"{side}_lang") for side in ("source", "target"))
    if given and given == (target, source):
        raise InputError(f"{option('langs')}: {checkpoint.path} translates from {source} to {target}.")
    if given:
        return given
    if isinstance(source, str) and isinstance(target, str):
        return source, target
    # fairseq records only the languages that its user names. Otherwise it reads the data's file names.
    if data.is_dir() and len(pairs := languages_in(data)) == 1:
        return pairs[0]
    raise InputError(f"{checkpoint.path} does not name its languages. Add {option('langs')}.")


def _side(dictionary: Dictionary, splitter: Splitter, moses: bool | None) -> Side:
    _require_right_kind(dictionary, splitter)
    rows = [SPECIAL_TOKENS.index(piece) for piece in SPECIAL_PIECES]
    rows += [row for row in range(len(dictionary.tokens)) if row not in rows]
    tokens = [dictionary.tokens[row] for row in rows]
    pieces = [f"{UNUSED}{token}>" if PADDING_TOKEN.fullmatch(token) else token for token in tokens]
    conventions = dictionary.conventions(moses=moses)
    model = _read_splitter(splitter, dictionary)
    files = {VOCABULARY_FILE: listed(pieces)}
    subwords: Imported
    if splitter.is_sentencepiece and not conventions.moses:
        subwords = ImportedSentencePiece(files | {MODEL_FILE: model}, dictionary.is_lowercased)
    else:
        files |= {CONVENTIONS_FILE: json.dumps(conventions._asdict()).encode(), SPLITTER_FILE: model}
        subwords = FairseqSubwords(files, dictionary.is_lowercased)
    case = "lowercased, and " if subwords.lowercase else ""
    logger.info(
        f"Text in {dictionary.language} is {case}{'' if conventions.moses else 'not '}tokenized with Moses"
    )
    return Side(subwords, rows, frozenset(SPECIAL_TOKENS))


def _require_right_kind(dictionary: Dictionary, splitter: Splitter) -> None:
    wanted = None
    if dictionary.has_sentencepiece_marks:
        wanted = "sentencepiece"
    elif dictionary.has_bpe_marks:
        wanted = "bpe_codes"
    given = splitter.path and ("sentencepiece" if splitter.is_sentencepiece else "bpe_codes")
    if wanted and given != wanted:
        raise InputError(
            f"The tokens of {dictionary.path} are subwords. Name their model with {option(wanted)}."
        )
    if given and not wanted:
        raise InputError(
            f"{option(str(given))}: the tokens of {dictionary.path} are whole words. Leave it out."
        )


def _read_splitter(splitter: Splitter, dictionary: Dictionary) -> bytes:
    """The content to store, after checking that it makes the dictionary's tokens."""
    if splitter.path is None:
        return b""
    content, made = (_read_sentencepiece if splitter.is_sentencepiece else _read_codes)(splitter.path)
    longer = [token for token in dictionary.text_tokens if len(token.removesuffix("@@")) > 1]
    share = sum(token in made for token in longer) / max(1, len(longer))
    # A joint dictionary may be from two subword models, one for each language.
    if share < _LEAST_SHARE_OF_TOKENS and len(made.intersection(longer)) < _LEAST_SHARE_OF_TOKENS * len(made):
        raise InputError(
            f"{splitter.path} does not belong with {dictionary.path}: "
            f"it makes only {share:.0%} of its subwords."
        )
    return content


def _read_sentencepiece(path: Path) -> tuple[bytes, set[str]]:
    from sentencepiece import SentencePieceProcessor

    content = path.read_bytes()
    try:
        processor = SentencePieceProcessor(model_proto=content)
        return content, set(processor.id_to_piece(list(range(len(processor)))))
    except RuntimeError:
        raise InputError(f"{path} is not a SentencePiece model.") from None


def _read_codes(path: Path) -> tuple[bytes, set[str]]:
    """subword-nmt's codes, or fastBPE's. Those are its version 0.2, with a count and without the header."""
    lines = [(number, line) for number, line in enumerate(read_lines(path), 1) if line.strip()]
    has_header = bool(lines) and lines[0][1].startswith("#version:")
    merges = []
    for number, line in lines[has_header:]:
        fields = line.strip(" ").split(" ")
        if not (len(fields) == 2 or (len(fields) == 3 and fields[2].isdecimal())):
            raise InputError(f"{path}, line {number}: expected two symbols to merge, not {line!r:.60}.")
        merges.append(fields[:2])
    if not merges:
        raise InputError(f"{path} holds no BPE codes.")
    # In version 0.1, the end of a word is a symbol of its own.
    version = "0.1" if any(right == "</w>" for _, right in merges) else "0.2"
    content = "".join(f"{left} {right}\n" for left, right in [("#version:", version), *merges])
    symbols = [left + right for left, right in merges]
    made = {symbol[:-4] if symbol.endswith("</w>") else symbol + "@@" for symbol in symbols}
    if version == "0.1":
        made |= set(symbols)
    return content.encode(), made
