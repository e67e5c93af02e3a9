"""Sharing a card where nvidia-smi's processes cannot be traced to jobs, and on unified memory."""

import os
from types import SimpleNamespace

import pytest

from gen_sweep import launcher
from gen_sweep.launcher.gpus import nvidia_smi
from gen_sweep.launcher.gpus.pool import GpuPool
from gen_sweep.launcher.records.attempts import Process
from gen_sweep.launcher.state.inputs import Assignment, Inputs
from gen_sweep.launcher.store.attempts import Attempt
from gen_sweep.launcher.store.hints import known_peak, note_peak
from gen_sweep.launcher.store.plans import read_jobs, read_plans

HOST_PID = 5_000_000  # above any pid that Linux gives out
JOB_MIB = 9000


class Card:
    """A card of 40,000 MiB, with workers that lease it in this process and a clock of their own."""

    def __init__(self, lab, monkeypatch):
        self._lab = lab
        self.now = 1000.0
        self.held = {}
        self.listing = "host pids"
        self.is_unified = False
        self.pools = []
        monkeypatch.setattr(nvidia_smi, "_ask", self._answer)
        monkeypatch.setattr(
            "gen_sweep.launcher.gpus.pool.time", SimpleNamespace(monotonic=lambda: self.now)
        )
        monkeypatch.setattr("gen_sweep.launcher.gpus.leases.is_alive", lambda _: True)

    def _answer(self, _environment, query, *_):
        if "=index" in query and self.is_unified:
            return "0, GPU-0, [N/A], [N/A], 0, NVIDIA GB10", 0
        if "=index" in query:
            return f"0, GPU-0, {sum(self.held.values())}, 40000, 0, A100", 0
        if "-apps" in query and self.listing == "host pids":
            return "\n".join(f"GPU-0, {pid}, {mib}" for pid, mib in self.held.items()), 0
        if "-apps" in query and self.listing == "no memory":
            return "\n".join(f"GPU-0, {pid}, [N/A]" for pid in self.held), 0
        return "", 0

    def plan(self, **settings):
        self._lab.experiment(**settings)
        self.folder = launcher.plan("exp.py").starts[0].draft.folder
        plan = read_plans(self.folder)[-1]
        (job,) = read_jobs(self.folder, plan.id)
        self.assignment = Assignment(plan, job, Attempt(self.folder, job.id, 1), Inputs(job))

    def worker(self):
        process = Process("host", "boot", 2 * HOST_PID + len(self.pools), 0)
        self.pools.append(GpuPool(self.folder, self.assignment.plan, os.environ, process))
        return self.pools[-1]

    def start(self, pool):
        """Do as a worker does, and return whether the job started."""
        while pool.has_room(self.assignment):
            with pool.leasing(self.assignment) as leased:
                if leased:
                    return True
        return False

    def fill(self, mib=JOB_MIB):
        """Start jobs until one must wait, and return how many. Each takes `mib` at once."""
        for started in range(8):
            if not self.start(self.worker()):
                return started
            self.held[HOST_PID + len(self.pools)] = mib
        raise AssertionError("the card never filled")

    def wait(self, seconds):
        self.now += seconds
        for pool in self.pools:
            pool.look(self.assignment)

    def learnt_peak(self):
        return known_peak(self.folder, self.assignment.plan, self.assignment.job)


@pytest.fixture
def card(here, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", here.env["TMPDIR"])  # where the leases are
    return Card(here, monkeypatch)


@pytest.fixture(params=["host pids", "no memory", "nothing"])
def container(card, request):
    card.listing = request.param
    return card


def test_auto_runs_four_jobs_where_four_fit(container):
    container.plan(jobs_per_gpu="auto")
    assert container.fill() == 1
    container.wait(61)
    assert container.fill() == 3
    container.wait(61)
    assert container.learnt_peak() == JOB_MIB


@pytest.mark.parametrize("mib", [0, JOB_MIB])
def test_a_colleagues_memory_is_not_taken_for_ours(container, mib):
    container.held[HOST_PID] = 15_000
    container.plan(jobs_per_gpu="auto")
    note_peak(container.folder, container.assignment.plan, container.assignment.job, JOB_MIB)
    assert container.fill(mib) == 2


def test_a_job_that_has_just_ended_is_not_taken_for_a_colleague(container):
    container.plan(jobs_per_gpu="auto")
    assert container.fill() == 1
    container.wait(61)
    waiting = container.worker()
    container.held.clear()
    container.pools[0].release()
    assert container.start(waiting)
    container.held[HOST_PID] = JOB_MIB
    assert container.fill() == 3


def test_avoid_used_gpus_does_not_avoid_our_own_jobs(container):
    container.plan(avoid_used_gpus=True, jobs_per_gpu=3)
    assert container.fill() == 3


def test_avoid_used_gpus_sees_a_colleague_who_was_there_first(container):
    container.held[HOST_PID] = 2000
    container.plan(avoid_used_gpus=True)
    assert container.fill() == 0


def test_avoid_used_gpus_sees_a_colleague_who_comes_later(card):
    card.plan(avoid_used_gpus=True)
    assert card.start(card.worker())
    card.held = {HOST_PID: JOB_MIB, HOST_PID + 1: 300}
    assert card.fill() == 0


@pytest.mark.parametrize(
    ("settings", "fitting"),
    [
        ({"jobs_per_gpu": "auto"}, 3),
        ({"min_free_memory": 15_000}, 2),
        ({"avoid_used_gpus": True, "jobs_per_gpu": 4}, 4),
    ],
)
def test_unified_memory_is_shared_out_as_a_cards_is(card, here, monkeypatch, settings, fitting):
    meminfo = here.home / "meminfo"
    meminfo.write_text(f"MemTotal: {40_000 * 1024} kB\nMemAvailable: {32_000 * 1024} kB\n")
    monkeypatch.setattr(nvidia_smi, "MEMINFO", str(meminfo), raising=False)
    card.is_unified = True
    card.plan(**settings)
    note_peak(card.folder, card.assignment.plan, card.assignment.job, JOB_MIB)
    assert card.fill(0) == fitting
