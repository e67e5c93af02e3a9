"""Measuring and wrapping text. All lengths are in points."""

import functools
import re
from collections.abc import Iterable

from matplotlib.font_manager import get_font
from matplotlib.ft2font import LoadFlags

from .style import FONT_FILE, TEXT_SIZE

LINE_SPACING = 1.2
_MEASURED_AT = 100
_PIECE = re.compile(r"[^\s/_,-]*[\s/_,-]*")  # a line may break after each of these


def width_of(text: str, size: float = TEXT_SIZE) -> float:
    """Return the width of a text's longest line."""
    return size * max(sum(map(_advance, line)) for line in text.split("\n"))


def height_of(text: str, size: float = TEXT_SIZE) -> float:
    """Return the height of a text's lines. An empty text has none."""
    return len(text.splitlines()) * size * LINE_SPACING


def widest(texts: Iterable[str], size: float = TEXT_SIZE) -> float:
    """Return the width of the widest of these texts."""
    return max((width_of(text, size) for text in texts), default=0)


def wrapped(text: str, width: float, size: float = TEXT_SIZE) -> str:
    """Break a text into lines of at most this width. Nothing is left out."""
    lines = [""]
    for piece in _PIECE.findall(text):
        is_too_long = width_of(piece.rstrip(), size) > width
        for part in piece if is_too_long else [piece]:
            if lines[-1] and width_of((lines[-1] + part).rstrip(), size) > width:
                lines.append("")
            lines[-1] += part
    return "\n".join(line.strip() for line in lines)


@functools.cache
def _advance(character: str) -> float:
    """Return a character's width at a size of 1."""
    font = get_font(FONT_FILE)
    if not font.get_char_index(ord(character)):
        return 1.2  # it is drawn as a box, or in the reader's own font
    font.set_size(_MEASURED_AT, 72)
    glyph = font.load_char(ord(character), flags=LoadFlags.NO_HINTING)
    return glyph.linearHoriAdvance / 65536 / _MEASURED_AT
