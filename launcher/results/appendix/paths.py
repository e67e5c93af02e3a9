"""Showing paths as a paper's reader needs them: by stage, or from the project's folder."""

import os
import re
from collections.abc import Iterable

from ...parameters.rewriting import Rewriter
from ...store.folder import RunFolder


class ShortPaths(Rewriter):
    """This shortens the paths of the stages' jobs, of their projects and of the home folder."""

    def __init__(self, folders: Iterable[RunFolder], projects: Iterable[str]) -> None:
        names = "|".join(re.escape(folder.name) for folder in folders)
        places = sorted(set(projects) - {"/"}, key=lambda path: (-len(path), path))
        starts = "|".join([*map(re.escape, places), r"/[^\s=:,]*"])
        self._job = re.compile(rf"(?:(?:{starts})/)?runs/({names})/[0-9a-f]{{16}}")
        self._prefixes = dict.fromkeys(places, ".")
        self._prefixes.setdefault(os.path.expanduser("~"), "~")

    def text(self, text: str) -> str:
        if "/" not in text:
            return text
        text = self._job.sub(r"<output of \1>", text)
        for prefix, short in self._prefixes.items():
            text = re.sub(rf"(?<![\w./-]){re.escape(prefix)}(?![\w.-])", short, text)
        return text
