"""Saving a figure with its fonts embedded, and with nothing that varies from run to run."""

import base64
import io
import re

from fontTools import subset
from fontTools.ttLib import TTFont
from matplotlib.figure import Figure
from matplotlib.text import Text

from .style import FONT, FONT_FILE

_DPI = 300
_NO_METADATA = {
    ".pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    ".svg": {"Date": None, "Creator": None},
    ".png": {"Software": None},
}


def as_bytes(figure: Figure, ending: str) -> bytes:
    """Return the figure at exactly its size, in the format that a file's ending names."""
    file = io.BytesIO()
    figure.savefig(file, format=ending[1:], dpi=_DPI, metadata=_NO_METADATA[ending])
    if ending != ".svg":
        return file.getvalue()
    font = _font_for("".join(text.get_text() for text in figure.findobj(Text)))
    rule = f"@font-face{{font-family: '{FONT}'; src: url(data:font/woff;base64,{font})}}"
    return re.sub(rb"(?=</style>)", rule.encode(), file.getvalue(), count=1)


def _font_for(text: str) -> str:
    """Return the font with only these characters, in base 64."""
    options = subset.Options(hinting=False, layout_features=["kern"])
    options.drop_tables += ["FFTM", "MATH"]  # the first has dates, and the second is large
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=text)
    file = io.BytesIO()
    with TTFont(FONT_FILE, recalcTimestamp=False, lazy=True) as font:
        subsetter.subset(font)
        font.flavor = "woff"
        font.save(file)
    return base64.b64encode(file.getvalue()).decode()
