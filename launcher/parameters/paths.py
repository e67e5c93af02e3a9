"""Rewriting the paths that occur within arguments and parameters."""

import os
import re
from typing import Any


class Mover:
    """A mover rewrites paths inside the folder `ours` as paths inside the folder `theirs`.

    A path may be the whole of a text or a part of it, as in `--data=/ours/file`.
    """

    def __init__(self, ours: str, theirs: str) -> None:
        roots = "|".join(map(re.escape, {ours, os.path.realpath(ours)}))
        # The folder must begin a path, and must not be only the start of a longer name.
        self._pattern = re.compile(rf"""(?<![^=:'"\s,[])(?:{roots})(?![^/:'",\]])""")
        self._theirs = theirs

    def __call__(self, text: str) -> str:
        if "/" not in text:
            return text
        return self._pattern.sub(lambda _: self._theirs, text)

    def within(self, value: Any) -> Any:
        """Rewrite the paths in a value, including those in nested lists and dicts."""
        if isinstance(value, dict):
            return {key: self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.within, value))
        if isinstance(value, str):
            return self(value)
        return value
