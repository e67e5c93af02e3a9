"""Replacing absolute paths, so that those which differ still differ, and in the same way."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

# A path starts after a space, a quote or a sign such as =, or else after a scheme such as file://.
_START = r"(?:(?<![\w./~>})\]*$\\<-])|(?<=:\/\/)|(?<=:\/\/\/)|(?<=\s-[A-Za-z])|(?<=:-)|(?<=\\[nt]))"
_PART = r"[\w.@+%~-]+"
_PATH = re.compile(rf"{_START}(?:/{_PART})+")
_APPENDED = re.compile(r"\+ *f?['\"]$")
_USUAL_ROOTS = re.compile(
    r"(home|users|root|mnt|media|data|scratch|work|nfs|net|afs|gpfs|lustre|srv|opt|tmp|var|private"
    r"|project|storage|share|cluster|volumes|export|local|raid|ssd|disk)(s|sets|space|d)?[\d_-]*",
    re.IGNORECASE,
)
_SYSTEM = re.compile(r"/(dev|proc|sys|etc|s?bin|lib(64)?|usr/(s?bin|lib|share|include))(/|$)")
_FILE_NAME = re.compile(r".+\.[a-z][a-z0-9]{0,3}|.+\.safetensors|python[\d.]*")
_DIGITS = re.compile(r"\d+")


class HiddenPaths:
    """This puts `<project>` or `<home>` for a known folder, and `<path1>` for any other.

    `folders` has the kind of each known one. `others` has the paths in variables' values.
    """

    def __init__(self, folders: Mapping[str, str], others: Sequence[str]) -> None:
        self.known: dict[str, str] = {}
        """This has each known folder's placeholder."""
        projects = tuple(f"{folder}/" for folder, kind in folders.items() if kind == "project")
        kinds = dict(folders)
        for path in map(os.path.normpath, others):
            if path.count("/") > 1 and not (_SYSTEM.match(path) or path.startswith(projects)):
                kinds.setdefault(path, "folder")
        for folder, kind in kinds.items():
            number = sum(name.startswith(f"<{kind}") for name in self.known.values())
            if folder.strip("/"):
                self.known[folder.rstrip("/")] = f"<{kind}{number + 1 if number else ''}>"
        self._roots = {path.split("/")[1] for path in (*self.known, *others)}
        self._numbers_by_shape: dict[str, set[tuple[str, ...]]] = defaultdict(set)

    def in_data(self, text: str) -> str:
        """Replace every absolute path in a text."""
        if "/" not in text:
            return text
        return _PATH.sub(lambda match: self._hidden(match[0]), self._without_known(text))

    def in_code(self, source: str) -> str:
        """Replace the paths in a file that lead somewhere, unlike `/bin/sh` or `folder + "/a"`."""

        def replacement(match: re.Match[str]) -> str:
            path = match[0]
            root = path.split("/")[1]
            is_real = root in self._roots or bool(_USUAL_ROOTS.fullmatch(root))
            is_real = is_real or (path.count("/") > 1 and os.path.isdir(f"/{root}"))
            is_appended = _APPENDED.search(match.string[max(0, match.start() - 8) : match.start()])
            if is_appended or _SYSTEM.match(path) or not is_real or path == "/tmp":
                return path
            return self._hidden(path)

        return _PATH.sub(replacement, self._without_known(source))

    def pattern_of(self, folder: str) -> str:
        """Return a pattern for a known folder. One such as /root may also end another path."""
        start = _START if folder.count("/") == 1 else ""
        return rf"{start}{re.escape(folder)}(?![\w-]|\.\w)"

    def _without_known(self, text: str) -> str:
        for folder in sorted(self.known, key=len, reverse=True):
            if folder in text:
                text = re.sub(self.pattern_of(folder), self.known[folder], text)
        return text

    def _hidden(self, path: str) -> str:
        """Keep a file's own name, and those numbers in its folder that differ from path to path.

        A report sees by such numbers that models/seed1/a.pt follows from the seed. They are known
        only once every path has been through here, so all is rewritten twice.
        """
        folder, _, name = path.rpartition("/")
        if not (folder and _FILE_NAME.fullmatch(name)):  # a folder may be named after anybody
            folder, name = path, ""
        shape = _DIGITS.sub("\0", folder)
        numbers = tuple(_DIGITS.findall(folder))
        seen = self._numbers_by_shape[shape]
        seen.add(numbers)
        varying = [n for place, n in enumerate(numbers) if any(s[place] != n for s in seen)]
        label = "_".join([f"path{list(self._numbers_by_shape).index(shape) + 1}", *varying])
        return f"<{label}>/{name}" if name else f"<{label}>"
