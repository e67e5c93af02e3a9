"""The files that `report` and `best` write with -o."""

import os
from collections.abc import Sequence

from ..errors import SweepError
from ..state import files


def check_output(path: str, endings: Sequence[str]) -> str:
    """Return its ending, which chooses the format."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in endings or os.path.isdir(path):
        raise SweepError(f"-o {path}: name a file that ends in {', '.join(endings)}.")
    return ending


def write_output(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    files.replace(os.path.realpath(path), [content])
