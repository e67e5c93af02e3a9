"""A researcher's machine in a temporary folder, with a home and a tmux server of its own."""

import atexit
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from .fork_server import ForkServer

REPOSITORY = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
PROBE = "{python} -S probe.py"
PATIENCE_SECONDS = int(os.environ.get("GEN_SWEEP_TEST_PATIENCE", 90))
SYSTEM_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])

_FORK_SERVER = ForkServer()
atexit.register(_FORK_SERVER.close)


def wait_until(condition, seconds=PATIENCE_SECONDS):
    deadline = (began := time.monotonic()) + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        # A condition that runs a command would otherwise take a core from what it waits for.
        time.sleep(min(max(0.05, 3 * (time.monotonic() - began)), 1))
        began = time.monotonic()
    return result


def require_programs(*names):
    if missing := [name for name in names if not shutil.which(name, path=SYSTEM_PATH)]:
        unavailable(f"{', '.join(missing)} not installed")


def unavailable(reason):
    """In CI, conftest.py makes this a failure."""
    pytest.skip(reason)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _leaves_jobs_running(arguments):
    is_launch = arguments[:1] in (("run",), ("rerun",))
    return is_launch and {"--no-tmux", "--wait", "--dry-run"}.isdisjoint(arguments)


def _expecting(code, result):
    assert code is None or result.returncode == code, result.stdout + result.stderr
    return result


class Lab:
    def __init__(self, root):
        self.directory = root / "project"
        self.home = root / "home"
        self.bin = root / "bin"
        for folder in (self.directory, self.home, self.bin):
            folder.mkdir()
        shutil.copy(Path(__file__).with_name("probe.py"), self.directory)
        self._private = tempfile.mkdtemp(prefix="lab-")  # a socket's path must be short
        tmux_folder = Path(shutil.which("tmux") or "/usr/bin/tmux").parent
        self.env = {
            "PATH": f"{self.bin}:{BIN}:{tmux_folder}:/usr/bin:/bin",
            "HOME": str(self.home),
            "SHELL": "/bin/bash",
            "TERM": "xterm",
            "LANG": "C.UTF-8",
            "TMUX_TMPDIR": self._private,
            "TMPDIR": self._private,
            "OPENBLAS_NUM_THREADS": "1",  # or numpy's idle threads spin as it is imported
        }
        self.forks = not os.environ.get("GEN_SWEEP_TEST_NO_FORKS")
        self.program("nvidia-smi", "echo No devices were found; exit 6")

    def program(self, name, script):
        path = self.bin / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def gpus(self, *used_mib):
        """Script cards of 40,000 MiB. Files in `bin` hold each of nvidia-smi's answers."""
        rows = (f"{i}, GPU-{i}f0e-aa, {used}, 40000, 0, A100\n" for i, used in enumerate(used_mib))
        (self.bin / "cards.new").write_text("".join(rows))
        (self.bin / "cards.new").rename(self.bin / "cards")
        if not (self.bin / "listing").exists():
            for name in ("listing", "modes", "processes", "driver", "capabilities", "table"):
                (self.bin / name).touch()
            cases = "*=index*) cat cards;; *mode*) cat modes;; *-apps*) cat processes;;"
            cases += " *driver*) cat driver;; *_cap) cat capabilities;; '') cat table;;"
            self.program("nvidia-smi", f"cd {self.bin}; case $1 in {cases} -L) cat listing;; esac")

    def experiment(self, **settings):
        settings = {"name": "study", "command": PROBE, "monitors": [], "parallel": 2, **settings}
        self.write(f"sweep = Sweep(**{settings!r})")

    def write(self, source):
        text = f"from gen_sweep.launcher import Sweep\n{source}\n"
        (self.directory / "exp.py").write_text(text, encoding="utf-8")

    def call(self, *command, code=0, env=None):
        result = subprocess.run(
            command,
            cwd=self.directory,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=4 * PATIENCE_SECONDS,
        )
        return _expecting(code, result)

    def gen_sweep(self, *arguments, code=0, env=None):
        """Run the command, in a fork of the fork server where that makes no difference.

        A launch that leaves jobs running starts the executable, so that it meets earlier launches
        at a user's pace. So does every command if `forks` is False.
        """
        command, variables = [BIN / "gen-sweep", *arguments], self.env | (env or {})
        if self.forks and not _leaves_jobs_running(arguments):
            result = _FORK_SERVER.run(command, self.directory, variables, 4 * PATIENCE_SECONDS)
            if result is not None:
                return _expecting(code, result)
        return self.call(*command, code=code, env=env)

    def run(self, *arguments, **options):
        return self.gen_sweep("run", "exp.py", "--no-tmux", *arguments, **options)

    def start(self, *arguments, env=None):
        return subprocess.Popen(
            [BIN / "gen-sweep", *arguments],
            cwd=self.directory,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # Tests that a shell runs in the background inherit an ignored Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def plan_and_load(self, *arguments, env=None):
        self.gen_sweep("exp.py", *arguments, env=env)
        self.load()

    def load(self, file="run_all.json", env=None):
        self.call(BIN / "tmuxp", "load", "-d", file, env=env)

    def workspace(self):
        return json.loads((self.directory / "run_all.json").read_text())

    def tmux(self, *arguments, **options):
        return self.call("tmux", *arguments, **options).stdout

    def panes(self):
        return self.tmux("list-panes", "-a", "-F", "#{pane_id}").split()

    def screen(self, *flags):
        return "".join(  # a pane may close between the listing and its capture
            self.tmux("capture-pane", "-p", "-J", "-S", "-", *flags, "-t", pane, code=None)
            for pane in self.panes()
        )

    def jobs(self, *arguments, env=None):
        listing = self.gen_sweep("status", "exp.py", "--json", *arguments, env=env).stdout
        return [json.loads(line) for line in listing.splitlines()]

    def states(self):
        return sorted(job["state"] for job in self.jobs())

    def finish(self):
        wait_until(lambda: not {"pending", "running"} & set(self.states()))
        return self.jobs()

    def starts(self, runs="runs"):
        """What the probe recorded, each time that it started."""
        texts = (path.read_text() for path in self.directory.glob(f"{runs}/*/*/starts.jsonl"))
        return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]

    def wait_for_starts(self, count):
        wait_until(lambda: len(self.starts()) >= count)
        return self.starts()

    def touch(self, name):
        (self.directory / name).touch()

    def files(self):
        return sorted(path.name for path in self.directory.iterdir())

    def close(self):
        """End what this lab started: only its processes have its private folder as TMPDIR."""
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TMPDIR") == self._private:
                    process.kill()
        shutil.rmtree(self._private, ignore_errors=True)
