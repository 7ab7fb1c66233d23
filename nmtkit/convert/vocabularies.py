"""A checkpoint's tokenizer as one of our vocabularies.

Its ids are reordered so that the unknown token, the start or padding token and the end token come first, as
they do in every vocabulary of ours. The embeddings are reordered to match, so no result changes.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from nmtkit.convert import language_codes
from nmtkit.convert.checkpoint import Checkpoint
from nmtkit.convert.families import T5, Family, Marian
from nmtkit.errors import InputError
from nmtkit.vocab.fairseq_dictionary import SPECIAL_TOKENS as FAIRSEQ_SPECIALS
from nmtkit.vocab.imported import (
    MODEL_FILE,
    TOKENIZER_FILE,
    UNUSED,
    Imported,
    ImportedSentencePiece,
    ImportedTokenizer,
    listed,
)
from nmtkit.vocab.marian import MarianSubwords
from nmtkit.vocab.pretokenized import VOCABULARY_FILE

_LANGUAGE_TOKEN = re.compile(r"[a-z]{2}_[A-Z]{2}|__[a-z]{2,3}__|[a-z]{3}_[A-Z][a-z]{3}")
_LEAST_SHARE_OF_PIECES = 0.9  # of a SentencePiece model's pieces that the vocabulary has to have


class Side(NamedTuple):
    subwords: Imported
    rows: list[int]
    """For each of our ids, the checkpoint's."""
    special: frozenset[str]
    """The pieces that are not text, such as padding and language tokens."""

    def our_ids(self, theirs: Iterable[int]) -> tuple[int, ...]:
        try:
            return tuple(map(self.rows.index, theirs))
        except ValueError:
            raise InputError("This model's config names a token that is not in its vocabulary.") from None


def read_sides(checkpoint: Checkpoint, family: Family) -> tuple[Side, Side]:
    """The source's side and the target's. Outside Marian, they are one and the same."""
    try:
        if isinstance(family, Marian):
            return _marian_sides(checkpoint, family)
        side = _joint_side(checkpoint, family)
    except (KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
        raise InputError(f"{checkpoint.name}: the tokenizer's files are damaged ({error!r:.100}).") from None
    return side, side


def _marian_sides(checkpoint: Checkpoint, family: Marian) -> tuple[Side, Side]:
    separate = checkpoint.document("tokenizer_config.json").get("separate_vocabs")
    target_size = family.vocab_size
    if not family.share_encoder_decoder_embeddings:
        target_size = family.decoder_vocab_size or target_size

    def side(model_file: str, vocabulary_file: str, size: int) -> Side:
        ids = checkpoint.document(vocabulary_file, required=True)
        if not all(0 <= index < size for index in ids.values()):
            raise InputError(f"{checkpoint.name}: {vocabulary_file} has ids beyond the {size:,} embeddings.")
        files = {MODEL_FILE: checkpoint.require(model_file).read_bytes()}
        return _side(checkpoint, MarianSubwords, files, ids, size, {"<pad>"})

    source = side("source.spm", "vocab.json", family.vocab_size)
    _require_source_pieces(checkpoint, source)
    target = side("target.spm", "target_vocab.json" if separate else "vocab.json", target_size)
    return source, target


def _require_source_pieces(checkpoint: Checkpoint, source: Side) -> None:
    """Refuse a checkpoint whose vocab.json is the target's alone, as some published ones' are."""
    from sentencepiece import SentencePieceProcessor

    processor = SentencePieceProcessor(model_proto=source.subwords.files[MODEL_FILE])
    pieces = set(processor.id_to_piece(list(range(len(processor))))) - set(FAIRSEQ_SPECIALS)
    share = len(pieces.intersection(source.subwords.pieces)) / max(1, len(pieces))
    if share < _LEAST_SHARE_OF_PIECES:
        raise InputError(
            f"{checkpoint.name} is broken: its vocab.json has only {share:.0%} of the pieces of source.spm, "
            "so it could not read its input. Choose another model."
        )


def _joint_side(checkpoint: Checkpoint, family: Family) -> Side:
    model_path = next(filter(None, map(checkpoint.find, family.sentencepiece_files)), None)
    tokenizer = checkpoint.document(TOKENIZER_FILE)
    if tokenizer:
        ids = _ids_in_tokenizer(tokenizer)
    elif model_path:
        ids = _ids_beside_sentencepiece(checkpoint, family, model_path.read_bytes())
    elif merges := checkpoint.find("merges.txt"):
        tokenizer = _byte_level_tokenizer(
            checkpoint.document("vocab.json", required=True), merges.read_text("utf-8")
        )
        ids = _ids_in_tokenizer(tokenizer)
    else:
        raise checkpoint.lacks(" or ".join([*family.sentencepiece_files, TOKENIZER_FILE]))

    added = [token["content"] for token in tokenizer.get("added_tokens", ()) if token.get("special")]
    languages = _unlisted_languages(checkpoint, family, ids)
    first = max(index for piece, index in ids.items() if piece != "<mask>") + 1
    if languages:
        ids |= {token: index for index, token in enumerate([*languages, "<mask>"], first)}
    special = {*FAIRSEQ_SPECIALS, "<mask>", *added, *languages, *_listed_special_tokens(checkpoint)}
    special &= ids.keys()
    # SentencePiece's own file loads much faster than the same model in tokenizer.json.
    if model_path:
        return _side(
            checkpoint,
            ImportedSentencePiece,
            {MODEL_FILE: model_path.read_bytes()},
            ids,
            family.vocab_size,
            special,
        )
    files = {TOKENIZER_FILE: json.dumps(_for_text_only(tokenizer, special), ensure_ascii=False).encode()}
    return _side(checkpoint, ImportedTokenizer, files, ids, family.vocab_size, special)


def _unlisted_languages(checkpoint: Checkpoint, family: Family, ids: Mapping[str, int]) -> list[str]:
    """The language tokens of a checkpoint whose files name none. They follow its pieces."""
    by_tokenizer = {
        "mbart": {"MBart50Tokenizer": language_codes.MBART_50, "MBartTokenizer": language_codes.MBART_25},
        "m2m_100": {
            "NllbTokenizer": language_codes.NLLB,
            "M2M100Tokenizer": [f"__{code}__" for code in language_codes.M2M100],
        },
    }.get(family.model_type)
    if not by_tokenizer or any(map(_LANGUAGE_TOKEN.fullmatch, ids)):
        return []
    spare_rows = family.vocab_size - len(ids.keys() - {"<mask>"})
    fitting = {name: tokens for name, tokens in by_tokenizer.items() if len(tokens) <= spare_rows}
    named = str(checkpoint.document("tokenizer_config.json").get("tokenizer_class")).removesuffix("Fast")
    return fitting.get(named) or next(iter(fitting.values()), [])


def _ids_in_tokenizer(tokenizer: Mapping[str, Any]) -> dict[str, int]:
    vocabulary = tokenizer["model"]["vocab"]
    if isinstance(vocabulary, list):  # a unigram model lists each piece with its score
        vocabulary = {piece: index for index, (piece, _) in enumerate(vocabulary)}
    return {**vocabulary, **{token["content"]: token["id"] for token in tokenizer.get("added_tokens", ())}}


def _ids_beside_sentencepiece(checkpoint: Checkpoint, family: Family, model: bytes) -> dict[str, int]:
    """The ids that transformers gives the pieces of a checkpoint with no tokenizer.json."""
    from sentencepiece import SentencePieceProcessor

    ids = {} if isinstance(family, T5) else checkpoint.document("vocab.json")
    if not ids:
        try:
            processor = SentencePieceProcessor(model_proto=model)
        except RuntimeError:
            raise _not_a_tokenizer(checkpoint) from None
        pieces = processor.id_to_piece(list(range(len(processor))))
        if not isinstance(family, T5):  # fairseq's four special pieces replace SentencePiece's three
            pieces = [*FAIRSEQ_SPECIALS, *pieces[3:]]
        ids = {piece: index for index, piece in enumerate(pieces)}
    numbered = checkpoint.document("tokenizer_config.json").get("added_tokens_decoder", {})
    ids |= {token["content"]: int(index) for index, token in numbered.items()}
    ids |= checkpoint.document("added_tokens.json")
    unnumbered = [token for token in _listed_special_tokens(checkpoint) if token not in ids]
    return ids | {token: index for index, token in enumerate(unnumbered, max(ids.values()) + 1)}


def _listed_special_tokens(checkpoint: Checkpoint) -> list[str]:
    """Those that the tokenizer's settings list, such as its languages, in their order."""
    settings = [checkpoint.document(file) for file in ("special_tokens_map.json", "tokenizer_config.json")]
    lists = (
        one.get(key) for one in settings for key in ("additional_special_tokens", "extra_special_tokens")
    )
    tokens = [token if isinstance(token, str) else token["content"] for each in lists for token in each or ()]
    return list(dict.fromkeys(tokens))


def _byte_level_tokenizer(ids: dict[str, int], merges: str) -> dict[str, Any]:
    """BART's tokenizer, from the two files that older checkpoints have in place of tokenizer.json."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    pairs = [line for line in merges.split("\n") if line and not line.startswith("#version")]
    model = {"type": "BPE", "vocab": ids, "merges": pairs}
    return {"version": "1.0", "model": model, "pre_tokenizer": byte_level, "decoder": byte_level}


def _for_text_only(tokenizer: dict[str, Any], special: set[str]) -> dict[str, Any]:
    """The tokenizer without its special tokens, so that a `</s>` in a user's text stays text."""
    model = tokenizer["model"]
    if isinstance(model["vocab"], list):  # no text that reaches a unigram model holds a line break
        model = model | {
            "vocab": [[f"\n{piece}" if piece in special else piece, score] for piece, score in model["vocab"]]
        }
    added = [token for token in tokenizer.get("added_tokens", ()) if token["content"] not in special]
    unused = dict.fromkeys(("post_processor", "truncation", "padding"))
    return tokenizer | unused | {"model": model, "added_tokens": added}


def _side(
    checkpoint: Checkpoint,
    kind: type[Imported],
    files: dict[str, bytes],
    ids: Mapping[str, int],
    size: int,
    special: set[str],
) -> Side:
    pieces_by_id = {index: piece for piece, index in ids.items() if 0 <= index < size}
    start = next((piece for piece in ("<s>", "<pad>") if piece in special and piece in ids), "<pad>")
    if missing := [piece for piece in ("<unk>", start, "</s>") if ids.get(piece) not in pieces_by_id]:
        raise InputError(f"{checkpoint.name}: the vocabulary lacks {missing[0]}.")
    first = [ids["<unk>"], ids[start], ids["</s>"]]
    rows = first + [row for row in range(size) if row not in first]
    pieces = [pieces_by_id.get(row) or f"{UNUSED}{row}>" for row in rows]
    try:
        subwords = kind({VOCABULARY_FILE: listed(pieces), **files})
        subwords.encode(["."])
    except (RuntimeError, ValueError, OSError):
        raise _not_a_tokenizer(checkpoint) from None
    return Side(subwords, rows, frozenset(special))


def _not_a_tokenizer(checkpoint: Checkpoint) -> InputError:
    return InputError(f"{checkpoint.name}: its tokenizer is damaged, or is not a SentencePiece model.")
