"""A report's figures, each with a caption.

Each kind of figure is a module whose `draw` adds panels to a `Canvas`, and returns the sentences
that describe them. Those modules import matplotlib, so they load only when a figure is drawn.
"""

import os

from ....errors import needing_extra
from ....runtime import gc_paused
from ....text import as_utf8
from ...drawing import Drawing
from ...table import Tables
from . import captions


def figure_files(tables: Tables, drawing: Drawing, path: str) -> dict[str, bytes]:
    """Return the content of an image and of its caption's file, by their paths."""
    image, sentences = _render(tables, drawing, os.path.splitext(path)[1].lower())
    beside = caption_path(path)
    if beside.endswith(".tex"):
        return {path: image, beside: as_utf8(captions.as_latex(sentences))}
    return {path: image, beside: as_utf8(" ".join(sentences) + "\n")}


def caption_path(path: str) -> str:
    """Return where an image's caption is written. That of a PDF is in LaTeX."""
    stem, ending = os.path.splitext(path)
    if ending.lower() == ".pdf":
        return f"{stem}.caption.tex"
    return f"{stem}.caption.txt"


def as_svg(tables: Tables) -> tuple[bytes, str]:
    """Return the figure for a web page, and its caption as plain text."""
    drawing = tables[0].layout.drawing
    image, sentences = _render(tables, drawing, ".svg", is_for_screen=True)
    return image, " ".join(sentences)


def _render(
    tables: Tables, drawing: Drawing, ending: str, is_for_screen: bool = False
) -> tuple[bytes, list[str]]:
    with gc_paused():  # every collection would walk all the jobs and their curves
        with needing_extra("plot", "drawing a figure"):
            from .rendering import render
        return render(tables, drawing, ending, is_for_screen)
