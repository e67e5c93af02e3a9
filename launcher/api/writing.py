"""Writing the files that a command was asked for."""

import itertools
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..errors import SweepError
from ..runtime import log
from ..store import files

_DOCUMENT = re.compile(rb"^[^%\n]*\\(documentclass|begin\{document\})", re.MULTILINE)
# Every table and appendix that a release has written has one of these lines.
_OURS = re.compile(
    rb"^(% Needs \\usepackage\{booktabs\}\.|Table: .* over seeds|<!-- Written by gen-sweep)",
    re.MULTILINE,
)


def ending_of(path: str | os.PathLike[str], endings: Sequence[str], flag: str = "-o") -> str:
    """Return the ending of a file that is to be written, and refuse any but these endings."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in endings or os.path.isdir(path):
        raise SweepError(f"{flag} {path}: name a file that ends in {', '.join(endings)}.")
    return ending


def check_not_a_document(path: str | os.PathLike[str]) -> None:
    """Refuse to write over a LaTeX document, which no output of ours is."""
    is_latex = os.fspath(path).lower().endswith(".tex") and os.path.isfile(path)
    if is_latex and _DOCUMENT.search(Path(path).read_bytes()):
        raise SweepError(f"{path} is a LaTeX document, so it is kept. Name another file.")


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file in one step. One that already has this content keeps its time, for `make`.

    Text that we did not write is first copied to a name that ends in `.bak`.
    """
    if os.path.isfile(path):
        before = Path(path).read_bytes()
        if before == content:
            return
        if _may_be_handwritten(os.fspath(path), before):
            numbered = (f"{path}.{number}.bak" for number in itertools.count(2))
            names = itertools.chain([f"{path}.bak"], numbered)
            backup = next(name for name in names if not os.path.lexists(name))
            shutil.copy2(path, backup)
            log.warning("gen-sweep did not write %s, so it is kept as %s.", path, backup)
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    files.replace(os.path.realpath(path), [content])


def _may_be_handwritten(path: str, content: bytes) -> bool:
    is_text = path.lower().endswith((".tex", ".md")) and not path.endswith(".caption.tex")
    return is_text and bool(content.strip()) and not _OURS.search(content)
