"""Writing the files that a command was asked for."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import SweepError
from ..store import files


def ending_of(path: str | os.PathLike[str], endings: Sequence[str], flag: str = "-o") -> str:
    """Return the ending of a file that is to be written, and refuse any but these endings."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in endings or os.path.isdir(path):
        raise SweepError(f"{flag} {path}: name a file that ends in {', '.join(endings)}.")
    return ending


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file in one step. One that already has this content keeps its time, for `make`."""
    if os.path.isfile(path) and Path(path).read_bytes() == content:
        return
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    files.replace(os.path.realpath(path), [content])
