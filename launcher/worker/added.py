"""Workers that one pane adds when its program turns out not to take packs."""

import subprocess
import sys

from ..store.folder import RunFolder


class AddedWorkers:
    """The extra workers that this worker has started, which print to its pane."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._processes: list[subprocess.Popen[bytes]] = []

    def add(self, plan_id: str, count: int) -> None:
        """Start `count` more workers on a plan."""
        command = [sys.executable, "-m", "gen_sweep.launcher", "worker", ".", plan_id]
        self._processes += [
            subprocess.Popen(
                [*command, "--shared", "--pane", "1"],
                cwd=self._folder.path,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
            for _ in range(count)
        ]

    def running(self) -> list[int]:
        """Return the pids of the added workers that have not ended."""
        return [process.pid for process in self._processes if process.poll() is None]

    def stop(self) -> None:
        """Tell the added workers to stop, without waiting for them."""
        for process in self._processes:
            process.terminate()
