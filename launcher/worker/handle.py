"""Holding on to a run folder, to notice that it has been deleted or moved."""

import os

from ..store.folder import RunFolder


class FolderGone(Exception):
    """The run folder is no longer at its path, so nothing more may be written there."""


class FolderHandle:
    """An open descriptor of a run folder, which follows the folder if that is moved."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.path
        self._descriptor = os.open(folder.path, os.O_PATH)
        self._identity = os.fstat(self._descriptor)

    def is_gone(self) -> bool:
        """Say whether the folder's path now leads elsewhere or nowhere.

        A file server that does not answer counts as neither.
        """
        try:
            return not os.path.samestat(os.stat(self._path), self._identity)
        except OSError as error:
            return isinstance(error, FileNotFoundError)

    def check(self) -> None:
        if self.is_gone():
            raise FolderGone

    def new_place(self) -> RunFolder | None:
        """Return the folder where it is now, or None if it was deleted."""
        folder = RunFolder(os.readlink(f"/proc/self/fd/{self._descriptor}"))
        if folder.exists():
            return folder
        return None
