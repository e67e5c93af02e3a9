"""Paths within arguments and parameters."""

import os
import re
from typing import Any


class Mover:
    """Rewrites paths inside our directory, whole or within a value, as paths inside theirs."""

    def __init__(self, ours: str, theirs: str) -> None:
        roots = "|".join(map(re.escape, {ours, os.path.realpath(ours)}))
        self._pattern = re.compile(rf"""(?<![^=:'"\s,[])(?:{roots})(?![^/:'",\]])""")
        self._theirs = theirs

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda _: self._theirs, text) if "/" in text else text

    def within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.within, value))
        return self(value) if isinstance(value, str) else value
