"""Word-pieces, learned and applied by the tokenizers library."""

from collections.abc import Iterator

from nmtkit.vocab.base import SPECIAL_PIECES, UNK
from nmtkit.vocab.pretokenized import LONGEST_WORD, VOCABULARY_FILE, Pretokenized


class WordPiece(Pretokenized):
    kind = "wordpiece"
    file_names = (VOCABULARY_FILE,)

    def __init__(self, files: dict[str, bytes], lowercase: bool = False) -> None:
        from tokenizers import models

        super().__init__(files, lowercase)
        self._model = models.WordPiece(
            self._ids, unk_token=SPECIAL_PIECES[UNK], max_input_chars_per_word=LONGEST_WORD
        )

    @classmethod
    def _learn_words(
        cls, words: dict[str, int], alphabet: list[str], merges: int
    ) -> tuple[list[str], dict[str, bytes]]:
        from tokenizers import Tokenizer, models, pre_tokenizers, trainers

        def text() -> Iterator[str]:
            for word, count in words.items():
                for done in range(0, count, 1000):
                    yield f"{word} " * min(1000, count - done)

        # Left alone, the trainer numbers letters in the order of a hash map and breaks ties by those numbers,
        # so that it learns another vocabulary each time. Special tokens are numbered in the order given.
        letters = [prefix + letter for prefix in ("", "##") for letter in alphabet]
        trainer = trainers.WordPieceTrainer(
            vocab_size=len(letters) + merges, min_frequency=2, special_tokens=letters, show_progress=False
        )
        tokenizer = Tokenizer(models.WordPiece())
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        tokenizer.train_from_iterator(text(), trainer)
        ids = tokenizer.get_vocab()
        return sorted(ids, key=ids.__getitem__), {}

    def _segment(self, word: str) -> list[str]:
        tokens = self._model.tokenize(word)
        if tokens[0].id == UNK:  # one unseen letter makes the whole word unknown
            return [word[0], *("##" + letter for letter in word[1:])]
        return [token.value for token in tokens]
