"""Neural machine translation, from raw text to scores.

The names in `__all__` are the public Python API. The modules behind them may change in any release.
"""

import importlib
from typing import TYPE_CHECKING

from nmtkit.errors import NmtkitError, require_posix

if TYPE_CHECKING:
    from nmtkit.translation.result import Translation
    from nmtkit.translation.seq2seq.tokenizer import Tokenizer
    from nmtkit.translation.translator import Translator

__version__ = "0.1.0"
__all__ = ["NmtkitError", "Tokenizer", "Translation", "Translator"]
_MODULES = {
    "Tokenizer": "nmtkit.translation.seq2seq.tokenizer",
    "Translation": "nmtkit.translation.result",
    "Translator": "nmtkit.translation.translator",
}


def __getattr__(name: str) -> object:
    # Each class is imported on first use, so that commands that need none of them start quickly.
    if name in _MODULES:
        require_posix()
        return getattr(importlib.import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'nmtkit' has no attribute {name!r}")
