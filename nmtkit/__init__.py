"""Neural machine translation, from raw text to scores.

The names in `__all__` are the public Python API. The modules behind them may change in any release.
"""

import importlib
from typing import TYPE_CHECKING

from nmtkit.errors import NmtkitError

if TYPE_CHECKING:
    from nmtkit.inference.pipeline import Translation
    from nmtkit.inference.tokenizer import Tokenizer
    from nmtkit.inference.translator import Translator

__version__ = "0.1.0"
__all__ = ["NmtkitError", "Tokenizer", "Translation", "Translator"]


def __getattr__(name: str) -> object:
    # Importing torch takes seconds, and most commands do without it.
    if name in __all__:
        return getattr(
            importlib.import_module(
                "nmtkit.inference.tokenizer" if name == "Tokenizer" else "nmtkit.inference.translator"
            ),
            name,
        )
    raise AttributeError(f"module 'nmtkit' has no attribute {name!r}")
