"""What all plots share: the style, fonts for the scripts in their labels, and writing the files."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from nmtkit.errors import InputError
from nmtkit.system.files import write_atomically
from nmtkit.system.log import logger
from nmtkit.system.outputs import note_output

try:
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise InputError("Plotting needs matplotlib. Run: pip install matplotlib") from None

_BASE_FONT = "DejaVu Sans"  # it comes with matplotlib
_DOTS_PER_INCH = 150
_MAX_PIXELS = 8000  # along a side
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def _missing_characters(family: str, characters: set[str]) -> set[str]:
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    covered = font_manager.get_font(path).get_charmap()
    return {character for character in characters if ord(character) not in covered}


def _installed_families() -> list[str]:
    # matplotlib caches its list of fonts, so it would miss one that was installed later.
    manager = font_manager.fontManager
    installed = set(font_manager.findSystemFonts())
    for path in installed - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # such as a bitmap font
            manager.addfont(path)
    families = {font.name for font in manager.ttflist if font.fname in installed}
    return sorted(families, key=lambda name: ("Sans" not in name, name))


def fonts_for(texts: Iterable[str]) -> list[str]:
    """The base font, and as many installed ones as it takes to show every character."""
    families = [_BASE_FONT]
    missing = _missing_characters(_BASE_FONT, set(filter(str.isprintable, "".join(texts))))
    for family in _installed_families() if missing else []:
        if missing and (rest := _missing_characters(family, missing)) != missing:
            families.append(family)
            missing = rest
    if missing:
        logger.warning(
            f"No installed font has {' '.join(sorted(missing)[:10])}, which will show as boxes. "
            "Install one that does, such as Noto."
        )
    return families


def save_picture(draw: Callable[[Figure], None], texts: Iterable[str], paths: Sequence[Path]) -> None:
    """Draw on an empty figure, and write it to each path. `texts` are the users' words that it shows."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # it remarks on each font's weight
    with matplotlib.rc_context(_STYLE | {"font.family": fonts_for(texts)}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # fonts_for has said so, once
        figure = Figure()
        draw(figure)
        dpi = min(_DOTS_PER_INCH, _MAX_PIXELS / max(figure.get_size_inches()))
        for path in paths:
            content = io.BytesIO()
            figure.savefig(content, format=path.suffix[1:].lower(), dpi=dpi, bbox_inches="tight")
            write_output(path, content.getvalue())


def write_output(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    note_output(path)
    logger.info(f"Wrote {path}")
