"""Workers, jobs and a host with no processes, on real run folders.

Each worker is the real one, in a thread that runs only while the test waits for it. Only its job's
process, its pid and its clock are made up, so a history goes the same way every time.
"""

import contextlib
import os
import re
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from gen_sweep.launcher.backends.local import worker as local_worker
from gen_sweep.launcher.backends.ssh import agent
from gen_sweep.launcher.backends.ssh.messages import HostReply, HostRequest
from gen_sweep.launcher.records.attempts import Process
from gen_sweep.launcher.store import processes
from gen_sweep.launcher.store.encoding import as_json, decode
from gen_sweep.launcher.store.folder import RunFolder
from gen_sweep.launcher.store.plans import read_plan
from gen_sweep.launcher.worker.child import Exit

LAUNCHER = "gen_sweep.launcher"
FIRST_PID = 5_000_000  # above any pid that Linux gives out
STEPS = 4
TURNS_TO_SETTLE = 4


def write_experiment(file="exp.py", **settings):
    common = {"name": "study", "command": "true", "monitors": [], "gpus": [], "parallel": 1}
    source = f"from gen_sweep.launcher import Sweep\nsweep = Sweep(**{common | settings!r})"
    Path(file).write_text(source)


class Killed(BaseException):
    pass


class SimulatedWorker(threading.Thread):
    def __init__(self, folder, plan_id, pane, pid):
        super().__init__(daemon=True)
        self.folder, self.plan_id, self.pane = folder, plan_id, pane
        self.process = Process(processes.this_host(), processes.this_boot(), pid, 0)
        self.command = None
        """This is the command of the job that it is running."""
        self.is_gone = False
        self.order = self.error = None
        self._may_run, self._has_paused = threading.Semaphore(0), threading.Semaphore(0)
        self.start()

    @property
    def job_id(self):
        return self.command.env["GEN_SWEEP_JOB_ID"]

    def run(self):
        self._may_run.acquire()
        try:
            local_worker.work(self.folder, read_plan(self.folder, self.plan_id), self.pane, True)
        except Killed:
            pass
        except BaseException as error:
            self.error = error
        self.is_gone, self.command = True, None
        self._has_paused.release()

    def turn(self, order=None):
        """Let it run until it next waits. `order` is "finish", "fail" or "kill"."""
        self.order = order
        with mock.patch.dict(os.environ, GEN_SWEEP_HOST=self.process.host):
            self._may_run.release()
            assert self._has_paused.acquire(timeout=20), self._where()
        if self.error:
            raise self.error

    def _where(self):
        stack = traceback.format_stack(sys._current_frames()[self.ident])
        return f"A worker neither waits nor leaves:\n{''.join(stack)}"

    def pause(self):
        self._has_paused.release()
        self._may_run.acquire()
        if self.order == "kill":
            raise Killed


class Simulation:
    """`on_start` is given each worker as its job starts, and `on_end` the job and how it ended."""

    def __init__(self, monkeypatch, on_start, on_end):
        self.workers, self._all = [], {}
        self._on_start, self._on_end = on_start, on_end
        self._now = 0.0
        self._one_request_at_a_time, self._one_thread_at_a_time = threading.Lock(), threading.Lock()
        self._read_real_stat = processes.read_stat
        monkeypatch.setattr("tempfile.tempdir", None)  # so that leases go to the lab's own TMPDIR
        clock = SimpleNamespace(monotonic=lambda: self._now, time=time.time)
        for name, stand_in in {
            "backends.local.tmux.start_session": self._start_session,
            "backends.local.tmux.finished_sessions": lambda _: [],
            "backends.local.backend.tmux_problem": lambda: None,
            "backends.ssh.readiness.tmux_problem": lambda: None,
            "backends.local.worker.Signals": self._signals,
            "backends.ssh.connection.ask": self._ask_host,
            "backends.ssh.outputs.rsync": self._rsync,
            "backends.ssh.rsync.send_code": lambda *_: None,
            "backends.ssh.rsync.code_files": lambda _: [],
            "store.processes.read_stat": self._read_stat,
            "state.study.ProcessTable": lambda: SimpleNamespace(family=lambda *_: []),
            "launch.grants.writing_under": lambda _: [],
            "launch.stops.time": SimpleNamespace(**vars(clock), sleep=lambda _: self.settle()),
            "worker.loop.adopt_orphans": lambda: None,
            "worker.station.identify": lambda _: threading.current_thread().process,
            "worker.running.run_child": self._run_child,
            "worker.view.time": clock,
            "worker.waitlist.time": clock,
        }.items():
            monkeypatch.setattr(f"{LAUNCHER}.{name}", stand_in)

    @property
    def busy(self):
        return [worker for worker in self.workers if worker.command]

    def settle(self):
        """Let every worker notice what has happened, and take a job if it can."""
        with self._one_thread_at_a_time:  # `stop` waits for each stage in a thread of its own
            for _ in range(TURNS_TO_SETTLE):
                for worker in list(self.workers):
                    self.give_turn(worker)

    def give_turn(self, worker, order=None):
        self._now += 2
        try:
            worker.turn(order)
        finally:
            if worker.is_gone:
                self.workers.remove(worker)

    def kill(self, worker):
        if worker.command:
            self._on_end(worker.job_id, "lost")
        self.give_turn(worker, "kill")

    def kill_all(self):
        for worker in list(self.workers):
            self.kill(worker)

    def _start_session(self, workspace):
        for window in workspace["windows"]:
            for pane in window["panes"]:
                line = re.fullmatch(r"sh (.*)/plans/(.*)\.sh --pane (.*)", pane["shell_command"][0])
                pid = FIRST_PID + len(self._all)
                self._all[pid] = SimulatedWorker(RunFolder(line[1]), line[2], int(line[3]), pid)
                self.workers.append(self._all[pid])

    def _signals(self):
        return SimpleNamespace(
            stop_job=False,
            stop_worker=False,
            has_reached_job_too=lambda: False,
            pause=lambda _: threading.current_thread().pause(),
        )

    def _read_stat(self, pid):
        if pid < FIRST_PID:
            return self._read_real_stat(pid)
        return None if self._all[pid].is_gone else processes.Stat(False, 1, pid, 0)

    def _run_child(self, command, pack, _signals, _pane, hooks):
        worker = threading.current_thread()
        worker.command = command
        pack.write_child(worker.process)
        self._on_start(worker)
        ending = None
        while ending is None:
            worker.pause()
            ending = self._run_for_a_while(command, hooks, worker.order)
        how = "stopped" if ending.cause else "failed" if ending.exit_code else "done"
        self._on_end(worker.job_id, how)
        worker.command = None
        return ending

    def _run_for_a_while(self, command, hooks, order):
        if hooks.look():
            return Exit(143, "stop")
        if order != "finish":
            return Exit(1) if order == "fail" else None
        folder = Path(command.env["GEN_SWEEP_JOB_DIR"])
        log = folder / "log.csv"
        rows = log.read_text().splitlines() if log.exists() else ["step,score"]
        for step in range(len(rows), STEPS + 1):
            rows.append(f"{step},{command.argv[command.argv.index('--x') + 1]}")
            log.write_text("\n".join(rows) + "\n")
            (folder / "model.pt").write_text(str(step))
            with open(folder / "notes", "a") as notes:  # the env under which it has trained
                print(command.env.get("NOTE"), file=notes)
            if hooks.watch:
                hooks.watch.due = 0
                if hooks.watch.should_pause():
                    return Exit(143, "pause")
        return Exit(0)

    def _ask_host(self, host, request, _extra_seconds):
        # Hosts are asked from several threads, which share one directory and one environment.
        variables = mock.patch.dict(os.environ, GEN_SWEEP_HOST=host.name)
        with self._one_request_at_a_time, contextlib.chdir("/"), variables:
            return decode(HostReply, as_json(agent._serve(decode(HostRequest, as_json(request)))))

    def _rsync(self, _known, there, names, *arguments):
        command = ["rsync", "--times", "--files-from=-", *arguments[:-2], there, arguments[-1]]
        subprocess.run(command, input="\n".join(names).encode(), check=True)
