"""The tokenizers of published models. A library splits the text, and a list of pieces gives the ids.

Unlike a model that nmtkit learns, these may change the text, and may have no pieces for rare characters.
"""

import itertools
import json
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from sentencepiece import SentencePieceProcessor

from nmtkit.system.unicode import normalize
from nmtkit.vocab.base import BOS, EOS, GAP, UNK, Subwords
from nmtkit.vocab.pretokenized import VOCABULARY_FILE

MODEL_FILE = "sentencepiece.model"
TOKENIZER_FILE = "tokenizer.json"
UNUSED = "<unused-"  # begins the name of a row that the checkpoint's vocabulary has no piece for


def listed(pieces: Sequence[str]) -> bytes:
    return json.dumps(list(pieces), indent=0).encode()


class Imported(Subwords):
    keeps_no_break_spaces = False

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        super().__init__(files, lowercase)
        self.pieces = json.loads(files[VOCABULARY_FILE])
        self._ids = dict(zip(self.pieces[EOS + 1 :], itertools.count(EOS + 1)))
        bracketed = [
            (index, piece) for index, piece in enumerate(self.pieces) if "<" in piece and index > EOS
        ]
        unused = {index: piece for index, piece in bracketed if piece == "<pad>" or piece.startswith(UNUSED)}
        for piece in set(unused.values()):
            del self._ids[piece]
        self.banned = (BOS, *unused)

    @classmethod
    def learn(cls, lines: Sequence[str], size: int) -> Self:
        raise TypeError("A published model's vocabulary is only ever imported.")

    @abstractmethod
    def _split(self, line: str) -> list[str]: ...

    @abstractmethod
    def _join(self, pieces: list[str]) -> str: ...

    @abstractmethod
    def unknown_characters(self, line: str) -> list[str]:
        """The characters of a line that have no id, as the library's normalization leaves them."""

    @abstractmethod
    def with_characters(self, characters: Sequence[str]) -> Self:
        """A copy with these as new pieces, after all the others."""

    def extends(self, other: Subwords) -> bool:
        if len(self) == len(other):
            return super().extends(other)
        return self.kind == other.kind and self.pieces[: len(other)] == other.pieces

    def _encode(self, lines: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(piece, UNK) for piece in self._split(line)] for line in lines]

    def _decode(self, ids: Sequence[int]) -> str:
        return self._decode_with_gaps([index for index in ids if index != UNK])

    def _decode_with_gaps(self, ids: Sequence[int]) -> str:
        pieces = [
            GAP if index == UNK else self.pieces[index]
            for index in ids
            if index == UNK or self.pieces[index] in self._ids
        ]
        return self.fold_spaces(normalize(self._join(pieces))) if pieces else ""


class ImportedSentencePiece(Imported):
    kind = "imported-sentencepiece"
    file_names = (VOCABULARY_FILE, MODEL_FILE)

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        # Loading the model is a tenth of `translate`'s start-up, so the pieces are read meanwhile.
        with ThreadPoolExecutor(1) as thread:
            loading = thread.submit(SentencePieceProcessor, model_proto=files[MODEL_FILE])
            super().__init__(files, lowercase)
        self._model = loading.result()

    def _split(self, line: str) -> list[str]:
        return list(self._model.encode(line, out_type=str))

    def unknown_characters(self, line: str) -> list[str]:
        unknown = "".join(piece for piece in self._split(line) if piece not in self._ids)
        return [character for character in unknown if character not in self._ids]

    def with_characters(self, characters: Sequence[str]) -> Self:
        return self.with_pieces([*self.pieces, *characters])

    def with_pieces(self, pieces: Sequence[str]) -> Self:
        """A copy whose ids are those of `pieces`. Text is split only into these."""
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        proto = ModelProto.FromString(self.files[MODEL_FILE])
        kinds = ModelProto.SentencePiece
        dropped = set(self.pieces) - set(pieces)
        for entry in proto.pieces:
            if entry.type == kinds.NORMAL and entry.piece in dropped:
                entry.type = kinds.UNUSED
        known = {*self.pieces, *(entry.piece for entry in proto.pieces)}
        lowest_score = min(entry.score for entry in proto.pieces)
        proto.pieces.extend(kinds(piece=piece, score=lowest_score) for piece in pieces if piece not in known)
        return type(self)({VOCABULARY_FILE: listed(pieces), MODEL_FILE: proto.SerializeToString()})

    def _join(self, pieces: list[str]) -> str:
        # SentencePiece leaves its space mark in pieces that it does not know, such as another language's.
        return str(self._model.decode_pieces(pieces)).replace("▁", " ")


class ImportedTokenizer(Imported):
    """A model of the tokenizers library, such as BART's byte-level BPE."""

    kind = "imported-tokenizer"
    file_names = (VOCABULARY_FILE, TOKENIZER_FILE)

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        from tokenizers import Tokenizer

        super().__init__(files, lowercase)
        try:
            self._model = Tokenizer.from_buffer(files[TOKENIZER_FILE])
        except Exception as error:  # the library raises no narrower kind
            raise ValueError(error) from None

    def _split(self, line: str) -> list[str]:
        return [str(self._model.id_to_token(index)) for index in self._model.encode(line).ids]

    def _join(self, pieces: list[str]) -> str:
        return str(self._model.decoder.decode(pieces)) if self._model.decoder else " ".join(pieces)

    def unknown_characters(self, line: str) -> list[str]:
        if UNK not in self._encode([line])[0]:
            return []
        normalizer = self._model.normalizer
        text = normalizer.normalize_str(line) if normalizer else line
        return [one for one in text if one not in self._ids and UNK in self._encode([one])[0]]

    def with_characters(self, characters: Sequence[str]) -> Self:
        tokenizer = json.loads(self.files[TOKENIZER_FILE])
        vocabulary = tokenizer["model"]["vocab"]
        if isinstance(vocabulary, list):  # a unigram model lists each piece with its score
            lowest_score = min(score for _, score in vocabulary)
            vocabulary += [[character, lowest_score] for character in characters]
        else:
            vocabulary |= {one: index for index, one in enumerate(characters, self._model.get_vocab_size())}
        content = json.dumps(tokenizer, ensure_ascii=False).encode()
        return type(self)({VOCABULARY_FILE: listed([*self.pieces, *characters]), TOKENIZER_FILE: content})
