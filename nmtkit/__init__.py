"""Neural machine translation, from raw text to scores.

The names in `__all__` are the public Python API. The modules behind them may change in any release.
"""

import importlib
from typing import TYPE_CHECKING

from nmtkit.errors import NmtkitError

if TYPE_CHECKING:
    from nmtkit.inference.tokenizer import Tokenizer
    from nmtkit.inference.translation import Translation
    from nmtkit.inference.translator import Translator

__version__ = "0.1.0"
__all__ = ["NmtkitError", "Tokenizer", "Translation", "Translator"]


def __getattr__(name: str) -> object:
    # Each class is imported on first use, so that commands that need none of them start quickly.
    if name in __all__:
        return getattr(importlib.import_module(f"nmtkit.inference.{name.lower()}"), name)
    raise AttributeError(f"module 'nmtkit' has no attribute {name!r}")
