"""Language modelling: each line or row is a target, and the source is empty."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import ParallelText
from nmtkit.formats.corpus.tables.texts import read_texts
from nmtkit.tasks.base import Task


class LanguageModelling(Task):
    name = "lm"
    sides = "", "text"
    defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "data": {"max_length": 1000, "max_ratio": None},
        "model": {"arch": "transformer-lm"},
        "train": {"label_smoothing": 0.0, "select_by": "perplexity"},
    }

    def find_text(self, path: str, sides: tuple[str, str], options: PrepareOptions) -> ParallelText:
        file = Path(path)
        return ParallelText(
            file.name, lambda: (("", text) for text in read_texts(file, options.column, options.encoding))
        )
