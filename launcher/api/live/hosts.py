"""Asking ssh hosts in a thread of its own, so that one which does not answer holds up no view."""

import threading
from collections.abc import Sequence

from ...backends.registry import SSH, open_backend, open_study
from ...errors import ActionFailed, SweepError
from ...state.copies import best_copies
from ...store.folder import RunFolder


class HostRounds:
    """A round asks every host for its state, and copies its jobs' output into the run folder."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self.finished = 0
        """This counts the rounds that have ended."""
        self.troubles = ["The hosts have not all answered yet, so this may be out of date."]
        """The last round has left these things for the user to know."""

    @property
    def is_under_way(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, folders: Sequence[RunFolder], patience: float) -> None:
        """Start a round, and wait for its end for at most `patience` seconds."""
        self._thread = threading.Thread(target=self._ask, args=[folders], daemon=True)
        self._thread.start()
        self._thread.join(patience)

    def _ask(self, folders: Sequence[RunFolder]) -> None:
        troubles = []
        for folder in folders:
            backend = open_backend(SSH, folder)
            try:
                troubles += backend.refresh()
                troubles += backend.fetch(best_copies(open_study().look(), folder))
            except (SweepError, ActionFailed, OSError) as error:
                troubles.append(str(error))
        self.troubles = troubles
        self.finished += 1
