"""Holding on to a run folder, to notice that it has been deleted or moved."""

import os
from pathlib import Path

from ..store.folder import RunFolder


class Anchor:
    def __init__(self, folder: RunFolder) -> None:
        self._path, self._held = folder.path, os.open(folder.path, os.O_PATH)
        self._identity = os.fstat(self._held)

    def has_slipped(self) -> bool:
        """Whether its path now leads elsewhere, or nowhere. A file server's silence is neither."""
        try:
            return not os.path.samestat(os.stat(self._path), self._identity)
        except OSError as error:
            return isinstance(error, FileNotFoundError)

    def found_again(self) -> RunFolder | None:
        """None if it was deleted."""
        folder = RunFolder(Path(os.readlink(f"/proc/self/fd/{self._held}")))
        return folder if folder.exists() else None
