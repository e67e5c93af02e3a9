"""The project's code as it is now."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..recorder.gen_sweep_recorder import (
    BUNDLED,
    BUNDLED_FOLDER,
    LARGEST_COPY,
    content_hash,
    masked,
)
from ..records.code import MISSING, CodeFile
from ..store import files
from .fingerprints import fingerprint
from .variables import secrets_in


@dataclass
class Today:
    """This reads each file once, when it is first asked about."""

    directory: str | None
    """This is None if the project is not on this machine."""
    variables: Mapping[str, str] | None
    """This has the hashes of the sweep's `env`, or is None if that cannot be read."""
    _contents: dict[str, bytes | None] = field(default_factory=dict)
    _fingerprints: dict[str, str] = field(default_factory=dict)

    @functools.cached_property
    def secrets(self) -> dict[str, str]:
        """These are masked in stored copies, so they must be in today's files too."""
        return secrets_in(os.environ)

    def path(self, file: CodeFile) -> str | None:
        """Return where a file is now, or None if this machine cannot tell."""
        if not file.place:
            return self.directory and f"{self.directory}/{file.name}"
        places = [file.place]
        if self.directory and file.name.startswith("../"):  # it may have moved with the project
            places.insert(0, self.directory)
        for place in places:
            path = os.path.normpath(f"{place}/{file.name}")
            if os.path.exists(path):
                return path
        if file.name.startswith(f"{BUNDLED}/"):
            return BUNDLED_FOLDER + file.name.removeprefix(BUNDLED)
        return None  # it may be on another host, or have been made for one run

    def followed(self, file: CodeFile) -> CodeFile:
        """Return a module under its present name, if it has become a package or ceased to be one.

        No import has to change for that, so no other file would show the difference.
        """
        if file.place or not self.directory or not file.name.endswith(".py"):
            return file
        if self.content(file) is not None:
            return file
        other = f"{file.name.removesuffix('.py')}/__init__.py"
        if file.name.endswith("/__init__.py"):
            other = f"{os.path.dirname(file.name)}.py"
        moved = replace(file, name=other)
        return file if self.content(moved) is None else moved

    def content(self, file: CodeFile) -> bytes | None:
        """Return what a file holds now, or None if it is gone or cannot be read."""
        path = self.path(file)
        if path is None:
            return None
        if path not in self._contents:
            try:
                self._contents[path] = files.read(path)
            except OSError:
                self._contents[path] = None
        return self._contents[path]

    def fingerprint(self, file: CodeFile) -> str | None:
        """Return a file's present fingerprint, or None if this machine cannot tell."""
        path = self.path(file)
        content = self.content(file)
        if path is None or content is None:
            if path and files.is_gone(path):
                return MISSING
            return None
        digest = content_hash(content)
        if digest == file.content:
            return file.fingerprint
        if len(content) > LARGEST_COPY or file.fingerprint == file.content:
            return digest  # with no copy to parse, every byte counts
        if path not in self._fingerprints:
            self._fingerprints[path] = fingerprint(file.name, masked(content, self.secrets))
        return self._fingerprints[path]
