"""Workers that one pane adds when its program turns out not to take packs."""

import subprocess
import sys

from ..store.folder import RunFolder


class AddedWorkers:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._processes: list[subprocess.Popen[bytes]] = []

    def add(self, plan_id: str, count: int) -> None:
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
        return [process.pid for process in self._processes if process.poll() is None]

    def stop(self) -> None:
        for process in self._processes:
            process.terminate()
