"""Random faults against running sweeps, and the promises that must hold afterwards."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import gen_sweep.launcher as gs
from gen_sweep.launcher.records.attempts import Process
from gen_sweep.launcher.store.encoding import read_record
from gen_sweep.launcher.store.processes import is_alive

from .lab import wait_until

# A grandchild in a session of its own inherits the lock, so any survivor shows as an overlap. On a
# signal the job exits 0, so that only `finished` tells that it did all of its work.
JOB = """card=$CUDA_VISIBLE_DEVICES; top=$PWD; cd "$GEN_SWEEP_JOB_DIR"
exec 9>> lock; flock -n 9 || touch overlap; trap 'exit 0' TERM
[ -e "$top/broken-$card" ] && { echo broken card >> "$top/hits"; echo CUDA error: lost; exit 1; }
[ -e "$top/full-$card" ] && { echo full card >> "$top/hits"; echo CUDA out of memory; exit 1; }
setsid sleep 600 > /dev/null 2>&1 &
[ -e inputs ] || { (IFS=:; cat /dev/null $INPUTS) > new; mv new inputs; }
[ -s log.csv ] || echo step,score > log.csv
for step in $(seq $(wc -l < log.csv) 4); do sleep 0.1; echo $step,$2 >> log.csv; done
echo $GEN_SWEEP_JOB_ID $$ > finished"""
FLAKY = """code=$(cat {top}/down-{name} 2> /dev/null)
[ -z "$code" ] || {{ echo failed {name} >> {top}/hits; exit $code; }}
exec {real} "$@\""""
KINDS = {
    "job": 40,
    "worker": 3,
    "worker and job": 3,
    "tmux server": 0.3,
    "full disk": 6,
    "cards": 6,
    "queries": 6,
    "steering": 2,
    "upstream rerun": 0.5,
}


class Campaign:
    def __init__(self, lab, seed, cluster=None):
        self.lab, self.rng, self.cluster = lab, random.Random(seed), cluster
        self.faults, self.rounds, self.jobs = Counter(), 0, 0
        lab.env |= {"SHELL": "/bin/sh", **(cluster.env if cluster else {})}
        lab.program("job", JOB)
        lab.gpus(0, 0, 0, 0)
        real = {"nvidia-smi": (lab.bin / "nvidia-smi").rename(lab.bin / "cards-smi")}
        for name, path in (real | {"squeue": shutil.which("squeue")}).items():
            lab.program(name, FLAKY.format(top=lab.directory, name=name, real=path))

    def play_round(self, blows=400, is_tuned=None, on_slurm=None, is_staged=None):
        rng, self.rounds = self.rng, self.rounds + 1
        is_tuned = rng.random() < 0.3 if is_tuned is None else is_tuned
        self.on_slurm = bool(self.cluster) and (
            self.rounds % 3 == 1 if on_slurm is None else on_slurm
        )
        is_staged = rng.random() < 0.5 if is_staged is None else is_staged
        xs, self.stages = range(max(6, blows // (40 if self.on_slurm else 10))), []
        if is_staged:  # every model needs all of the data, and each policy its own model
            self._add_stage("data", exclusive={"part": [1, 2, 3]})
            self._add_stage("model", exclusive={"x": xs})
        tune = {"budget": len(xs), "steps": 4, "confirm": 1} if is_tuned else None
        self._add_stage("policy", exclusive={"x": xs, "seed": [1, 2]}, metric="score", tune=tune)
        self.sweep = self.stages[-1]
        self.folders = [self.lab.directory / "runs" / stage.name for stage in self.stages]
        with (
            contextlib.chdir(self.lab.directory),
            mock.patch.dict(os.environ, self.lab.env, clear=True),
        ):
            self._strike(blows)
            self._heal()
            wait_until(self._finish)
            self._check(is_tuned)
            self.lab.tmux("kill-server", code=None)

    def _add_stage(self, name, **settings):
        needs = self.stages[-1:]
        settings |= {"parallel": 6, "retries": 50, "retry_backoff": 0, "grace": 1, "monitors": []}
        env = {"INPUTS": f"{{needs.{needs[0].name}}}/finished"} if needs else {}
        self.stages.append(
            gs.Sweep(f"{name}-{self.rounds}", "job", needs=needs, env=env, **settings)
        )

    def _strike(self, blows):
        idle_since, idle_launches = 0, 0
        while blows:
            if not (running := self._live()):
                if time.monotonic() - idle_since > 1.5:
                    idle_launches += 1
                    assert idle_launches < 30, f"launches get nowhere: {gs.status(self.sweep)}"
                    self._heal()
                    with contextlib.suppress(gs.ActionFailed):  # tmux may be dying
                        if not gs.run(self.sweep, slurm=self.on_slurm).granted and self._is_over():
                            return
                    idle_since = time.monotonic()
                time.sleep(0.02)
                continue
            [kind] = self.rng.choices(list(KINDS), KINDS.values())
            with contextlib.suppress(ProcessLookupError):
                self.faults.update(self._inflict(kind, *self.rng.choice(running)))
            blows, idle_since, idle_launches = blows - 1, time.monotonic(), 0
            time.sleep(self.rng.uniform(0, 0.04))

    def _inflict(self, kind, worker, job):
        """Returns what has hit so far. Cards and queries count when something runs into them."""
        lab, rng = self.lab, self.rng
        if kind in ("job", "worker", "worker and job"):
            for pid in {"job": [job], "worker": [worker]}.get(kind, [worker, job]):
                os.kill(pid, signal.SIGKILL)
            return [f"killed {kind}"]
        if kind == "tmux server":
            for pid in (pids := lab.tmux("display", "-p", "#{pid}", code=None).split()):
                os.kill(int(pid), signal.SIGKILL)
            return ["killed tmux server"] * len(pids)
        if kind == "full disk":  # each write of the worker's fails, just as it has one to make
            limits = resource.prlimit(worker, resource.RLIMIT_FSIZE)
            resource.prlimit(worker, resource.RLIMIT_FSIZE, (0, limits[1]))
            try:
                os.kill(job, signal.SIGKILL)
                time.sleep(0.05)
            finally:
                resource.prlimit(worker, resource.RLIMIT_FSIZE, limits)
            return ["full disk"]
        if kind == "steering":
            changes = [
                {"parallel": rng.randint(3, 8)},
                {"pause": True},
                {"first": True, "where": "seed=2"},
            ]
            changes += [{"release": str(rng.randrange(4))}, {"gpus": "0,1,2,3", "parallel": 6}]
            with contextlib.suppress(gs.SweepError, gs.ActionFailed):
                gs.steer(self.sweep, **(change := rng.choice(changes)))
                if "pause" in change:
                    time.sleep(0.6)
                    gs.steer(self.sweep, resume=True)
                return ["steering"]
            return []
        if kind == "upstream rerun":
            models = gs.status(self.sweep, stage=self.stages[1].name) if self.stages[1:] else []
            if self.sweep.tune or not (done := [job.id for job in models if job.state == "done"]):
                return []
            with contextlib.suppress(gs.ActionFailed):
                gs.rerun(self.sweep, rng.choice(done))
            return [kind]
        names = [f"{how}-{card}" for how in ("broken", "full") for card in range(3)]
        name = rng.choice(names if kind == "cards" else ["down-nvidia-smi", "down-squeue"])
        if (path := lab.directory / name).exists():
            path.unlink()
        else:
            path.write_text(rng.choice("09"))  # an exit code, with nothing said
        if name == "down-squeue" and self.on_slurm:
            with contextlib.suppress(gs.ActionFailed):
                gs.run(self.sweep, slurm=True)
        return []

    def _heal(self):
        for pattern in ("broken-*", "full-*", "down-*"):
            for path in self.lab.directory.glob(pattern):
                path.unlink()

    def _live(self):
        names = {str(path) for folder in self.folders for path in folder.glob("attempts/*")}
        stems = [n[:-6] for n in names if n.endswith(".child") and f"{n[:-6]}.outcome" not in names]
        pairs = ([read_record(f"{s}.{end}", Process) for end in ("claim", "child")] for s in stems)
        return sorted((w.pid, job.pid) for w, job in pairs if is_alive(w) and is_alive(job))

    def _finish(self):
        """Killed attempts may leave a search with no winner, and then its launch is not ok."""
        launch = gs.run(self.sweep, slurm=self.on_slurm, wait=True)
        return launch.ok or (self.sweep.tune and next(gs.watch(self.sweep)).searches[0].is_over)

    def _is_over(self):
        return {job.state for job in gs.status(self.sweep)} <= {"done", "pruned"}

    def _check(self, is_tuned):
        jobs = gs.status(self.sweep)
        assert self._is_over() and not list(self.lab.directory.glob("runs/**/overlap"))
        assert is_tuned or len(jobs) == len(gs.jobs(self.sweep))
        done = Counter(
            path.name[:16]
            for folder in self.folders
            for path in folder.glob("attempts/*.outcome")
            if json.loads(path.read_text())["state"] == "done"
            and not path.with_suffix(".void").exists()
        )
        assert done == Counter(job.id for job in jobs if job.state == "done")
        folders = {job.id: Path(job.dir) for job in jobs}
        for job in jobs:
            if job.state == "done":  # begun on the inputs that are there now, and no earlier ones
                needs = (folders[need] / "finished" for ids in job.needs.values() for need in ids)
                assert Path(job.dir, "inputs").read_text() == "".join(map(Path.read_text, needs))
            assert job.state == "pruned" or os.path.exists(f"{job.dir}/finished")
            self.lab.call("flock", "-n", f"{job.dir}/lock", "true")
        if is_tuned:
            [search] = next(gs.watch(self.sweep)).searches
            folder = self.folders[-1]
            records = (json.loads(path.read_text()) for path in folder.glob("decisions/*.json"))
            asks = Counter((j, r["step"]) for r in records if r["kind"] == "ask" for j in r["jobs"])
            rows = sum(path.read_text().count("\n") - 1 for path in folder.glob("*/log.csv"))
            assert max(asks.values()) == 1 and rows / 4 <= search.budget + 8
            has_run = any(job.state == "done" for job in gs.status(self.sweep, stage=folder.name))
            winners = [one for one in gs.best(self.sweep) if one.confirmed] if has_run else []
            assert all(winner.mean == winner.params["x"] for winner in winners)
            assert winners or search.spent > search.budget - 1  # killed attempts may use it all
        if (hits := self.lab.directory / "hits").exists():
            self.faults.update(hits.read_text().splitlines())
            hits.unlink()
        self.jobs += len(jobs)
