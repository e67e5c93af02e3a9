"""Random histories of a study, checked after each step against a small model of their own.

No finished work is lost or redone unasked, every ready job can start, and all commands agree.
A new operation is one more method of `History` and a weight in `OPERATIONS`.
"""

import os
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.lab import require_programs
from support.simulation import STEPS, Simulation

import gen_sweep.launcher as gs

SEEDS = range(int(os.environ.get("GEN_SWEEP_TEST_HISTORIES", 2)))
LENGTH = 40
XS = (1, 2, 3, 4)
OPERATIONS = {
    "edit": 3,
    "launch": 5,
    "finish": 12,
    "fail": 3,
    "kill": 1,
    "pause": 2,
    "resume": 1,
    "stop": 2,
    "rerun": 3,
    "clean": 1,
    "copy": 0.7,
    "move": 0.7,
    "pull": 1.5,
    "accept": 1.5,
    "rerun_outdated": 1.5,
}


@dataclass
class ModelJob:
    stage: str
    x: int
    need: "ModelJob | None"
    last: str | None = None
    """This is how its last attempt stands."""
    is_granted: bool = False
    """It has an attempt coming, or had one until it was stopped."""
    is_retry: bool = False
    is_stopped: bool = False
    is_paused: bool | None = False
    """In this field and the next, None means that either answer is right."""
    note: str | None = None
    started_with: str | None = None
    """Its last attempt had this note in its `env`, which stands for its code."""
    retries: int = 0
    generation: int = 0
    made_from: int = 0

    @property
    def has_old_input(self):
        return bool(self.last and self.need) and self.made_from != self.need.generation

    @property
    def state(self):
        if self.last == "done" and self.has_old_input:
            return "stale"
        if self.is_granted and not self.is_stopped:
            return "pending"
        if self.is_granted and not self.is_retry:
            return "stopped"
        return self.last

    @property
    def is_ready(self):
        has_input = self.need is None or self.need.state == "done"
        return self.state == "pending" and has_input and self.is_paused is False

    def launch(self, again=False):
        """Grant an attempt unless it is running or done, and return whether one was granted."""
        self.is_stopped, self.is_paused, self.retries = False, False, 1
        if self.state == "running" or (self.state == "done" and not again):
            return False
        if self.last == "done":
            self.generation += 1
        if self.last == "done" or self.has_old_input:
            self.last = "stopped"
        self.is_granted, self.is_retry = True, False
        return True


class History:
    def __init__(self, lab, monkeypatch, kind, is_on_host, seed):
        self.random, self.monkeypatch = random.Random(f"{kind} {is_on_host} {seed}"), monkeypatch
        self.is_staged, self.is_tuned = kind in ("staged", "study"), kind == "tuned"
        self.is_study = kind == "study"
        self.project, self.host = lab.directory, None
        self.place = {}
        if is_on_host:
            self.host = lab.home / "host"
            self.host.mkdir()
            (lab.home / "hosts.yaml").write_text(f"far: {{directory: {self.host}}}")
            self.place = {"hosts": lab.home / "hosts.yaml", "sync": True}
        self.xs, self.size, self.note = XS[:3], 1, "0"
        self.jobs, self.steps = {}, []
        self.accepted = {}
        """This maps a stage and a note to the later note that it was accepted as."""
        self.simulation = Simulation(monkeypatch, self.note_start, self.note_end)
        self.write_experiment()

    def play(self):
        self.launch()
        for _ in range(LENGTH):
            self.simulation.settle()
            self.check()
            [name] = self.random.choices(list(OPERATIONS), OPERATIONS.values())
            self.steps.append(name)
            getattr(self, name)()
        self.steps.append("the end")
        self.see_it_through()

    # The operations

    def edit(self):
        self.note = str(len(self.steps))
        if self.random.random() < 0.3:
            self.size = 3 - self.size
        elif self.random.random() < 0.7:
            self.xs = tuple(sorted(self.random.sample(XS, 3)))
        self.write_experiment()

    def launch(self, is_whole=False):
        x = None if is_whole or self.is_tuned else self.random.choice([None, None, *self.xs])
        launched = gs.run("exp.py", where=self.where(x), **self.place)
        for job_id, job in self.jobs.items():
            if job.state == "pending" and job_id not in self.grid:
                job.is_granted = False
        granted = 0
        for job in map(self.jobs.get, self.grid):
            if x in (None, job.x):
                was_done = job.state == "done"
                granted += job.launch()
                job.note = None if was_done and self.host else self.note  # a host is not told
        assert self.is_tuned or launched.granted == granted
        self.simulation.settle()
        self.check_workers_for([job for job in map(self.jobs.get, self.grid) if x in (None, job.x)])

    def finish(self):
        self.end_a_job("finish")

    def fail(self):
        self.end_a_job("fail")

    def kill(self):
        if self.simulation.workers:
            self.simulation.kill(self.random.choice(self.simulation.workers))

    def pause(self):
        self.steer(pause=True)

    def resume(self):
        self.steer(resume=True)

    def stop(self):
        x, chosen = self.choose()
        if chosen:
            live = {s: {job.id for job in chosen if job.state == s} for s in ("pending", "running")}
            for job in chosen:
                self.jobs[job.id].is_stopped = True
            stopped = gs.stop("exp.py", where=self.where(x))
            assert {"pending": set(stopped.pending), "running": set(stopped.running)} == live

    def accept(self):
        outdated = [job for job in gs.status("exp.py") if job.outdated]
        assert set(gs.accept("exp.py").jobs) == {job.id for job in outdated}
        for job in outdated:
            for note in self.code_of(job.id) - {self.note}:
                self.accepted[job.stage, note] = self.note
        assert not any(job.outdated for job in gs.status("exp.py"))

    def rerun_outdated(self):
        self.rerun(outdated=True)

    def rerun(self, outdated=False):
        stage = self.random.choice(self.stages)
        x, chosen = self.choose(stage)
        is_of_file = outdated or self.random.random() < 0.6
        chosen = [job for job in chosen if job.id in self.grid or not is_of_file]
        if outdated:
            chosen = [job for job in chosen if job.outdated and job.state != "running"]
        if not chosen:
            return
        source = "exp.py" if is_of_file else f"runs/{stage}"
        try:
            gs.rerun(source, stage=stage, where=self.where(x), outdated=outdated)
        except gs.SweepError as error:  # the comparison after this step shows that nothing moved
            others = {job.id for job in gs.status(source) if job.outdated}
            others -= {job.id for job in chosen}
            assert self.is_tuned and others and "never mixes" in str(error)
            return
        chosen = [self.jobs[job.id] for job in chosen]
        needs = {id(job.need): job.need for job in chosen if job.need and job.need.state != "done"}
        for job in [*needs.values(), *chosen]:
            if job.state == "done" and not self.is_tuned:  # from a folder, it runs as it did
                job.note = None
            job.launch(again=job.stage == stage)
            if is_of_file:
                job.note = self.note
        for job in self.jobs.values():
            is_brought_along = job.state == "pending" and any(job.need is c for c in chosen)
            if is_brought_along or self.is_tuned:  # if it was held back, or is in the same search
                job.note, job.is_paused = None, job.is_paused and None
                job.retries = job.retries or None
            if self.is_tuned:  # its search has been launched again, as a whole
                job.is_stopped = False
        self.simulation.settle()
        self.check_workers_for(chosen)

    def clean(self):
        before = {job.id: job for job in gs.status("exp.py") if os.path.exists(job.dir)}
        gs.clean("exp.py", remove=True)
        for job in before.values():
            if not os.path.exists(job.dir):
                assert job.state == "pruned" or not (job.in_grid or job.state == "done")

    def copy(self):
        original = self.project
        self.relocate(lambda old, new: shutil.copytree(old, new, symlinks=True))
        if self.host:  # whose jobs are the original's for as long as that exists
            with pytest.raises(gs.SweepError, match=f"a copy of {original}"):
                gs.run("exp.py", **self.place)
            self.check()
            shutil.rmtree(original)
            gs.status("exp.py")  # by which the copy learns that it has taken the original's place

    def move(self):
        self.relocate(os.rename)

    def pull(self):
        if self.host:
            gs.pull("exp.py", checkpoints=True)
            done = [job for job in gs.status("exp.py") if job.state == "done"]
            assert all(Path(job.dir, "model.pt").read_text() == str(STEPS) for job in done)
            for job in done:
                if not (self.is_staged or self.is_tuned):  # which may yet need the folder there
                    shutil.rmtree(self.host / "runs/study" / job.id, ignore_errors=True)

    # What the operations share

    @property
    def stages(self):
        if self.is_study:
            return ["model", "other", "study"]
        return ["model", "study"] if self.is_staged else ["study"]

    def write_experiment(self):
        common = {"env": {"NOTE": self.note}, "monitors": [], "gpus": [], "parallel": 2}
        common |= {"retries": 1, "retry_backoff": 0, "metric": "score"}
        study = {"base": {"size": self.size}, "exclusive": {"x": self.xs, "seed": [1, 2]}}
        lines = ["from gen_sweep.launcher import Study, Sweep"]
        if self.is_staged:
            lines.append(
                f"model = Sweep('model', 'true', exclusive={ {'x': self.xs} }, **{common})"
            )
            study["needs"] = ["model"]
        if self.is_tuned:
            study["tune"] = {"budget": 5, "steps": STEPS, "rungs": [[0.5, 1], [1, 1], [1, 2]]}
        lines.append(f"sweep = Sweep('study', 'true', **{study | common})")
        if self.is_study:
            other = {"base": {"is": "other"}, "exclusive": {"x": self.xs}}
            lines.append(f"other = Sweep('other', 'true', **{other | common})")
            lines.append("study = Study([sweep, other, model])")
        Path("exp.py").write_text("\n".join(lines))
        self.grid = []
        for job in gs.jobs("exp.py"):
            need = self.jobs[job.needs["model"][0]] if job.needs else None
            self.jobs.setdefault(job.id, ModelJob(job.stage, job.params["x"], need))
            self.grid.append(job.id)

    def where(self, x):
        return None if x is None else {"x": x}

    def choose(self, stage=None):
        x = self.random.choice([None, *XS])
        launched = [job for job in gs.status("exp.py", stage=stage) if job.state != "not launched"]
        return x, [job for job in launched if x in (None, job.params["x"])]

    def end_a_job(self, order):
        if self.simulation.busy:
            self.simulation.give_turn(self.random.choice(self.simulation.busy), order)

    def steer(self, **change):
        x, chosen = self.choose()
        live = [self.jobs[job.id] for job in chosen if job.state in ("pending", "running")]
        if live:
            gs.steer("exp.py", where=self.where(x), **change)
            for job in live:
                job.launch()
                job.is_paused = "pause" in change
            for job in self.jobs.values():
                if self.is_tuned:  # its search has been launched again, as a whole
                    job.is_stopped = False
            self.simulation.settle()
            self.check_workers_for(live)

    def relocate(self, how):
        if not self.host:
            self.simulation.kill_all()
        new = self.project.with_name(f"project-{len(self.steps)}")
        how(self.project, new)
        self.project = new
        self.monkeypatch.chdir(new)

    def note_start(self, worker):
        job = self.jobs[worker.job_id]
        assert job.state not in ("done", "running") and not (job.is_paused or job.is_stopped)
        assert self.is_tuned or job.state == "pending"
        assert job.need is None or job.need.state == "done"
        assert worker.command.directory == str(self.host or self.project)
        assert job.note in (None, worker.command.env["NOTE"])
        job.last, job.is_granted = "running", False
        job.started_with = worker.command.env["NOTE"]
        job.made_from = job.need.generation if job.need else 0

    def note_end(self, job_id, how):
        job = self.jobs[job_id]
        job.last = how
        if how == "failed" and job.retries is None:
            job.is_granted = None
        elif how == "failed" and job.retries:
            job.retries -= 1
            job.is_granted = job.is_retry = True
        elif how == "stopped" and job.is_paused:
            job.is_granted = job.is_retry = True

    def code_of(self, key):
        """Return the notes that a job's output was made under, as acceptances have renamed them."""
        job = self.jobs[key]
        notes = {job.started_with}
        for disk in (self.host or self.project, self.project):
            path = disk / "runs" / job.stage / key / "notes"
            if path.exists():
                notes.update(path.read_text().split())
                break
        while any((job.stage, note) in self.accepted for note in notes):
            notes = {self.accepted.get((job.stage, note), note) for note in notes}
        return notes

    def whole_code_of(self, key):
        need = self.jobs[key].need
        upstream = [other for other, job in self.jobs.items() if job is need]
        return [self.code_of(each) for each in (key, *upstream)]

    # The checks

    def check(self):
        listed = {job.id: job for job in gs.status("exp.py")}
        states = {key: job.state for key, job in listed.items() if job.state != "not launched"}
        expected = {key: job.state for key, job in self.jobs.items() if job.state}
        if self.is_tuned:  # which of its other jobs run is the search's own affair
            states = {key: s for key, s in states.items() if s in ("done", "running")}
            expected = {key: s for key, s in expected.items() if s in ("done", "running")}
        assert states == expected
        assert all(job.in_grid == (key in self.grid) for key, job in listed.items())
        of_folder = {job.id: job.state for job in gs.status("runs/study", stage="*", ssh=False)}
        assert of_folder == {k: job.state for k, job in listed.items() if k in of_folder}
        done = {key for key, state in states.items() if state == "done"}
        reported = self.stages if self.is_study else ["study"]
        scored = {key for key in done if key in self.grid and self.jobs[key].stage in reported}
        if scored and not self.is_tuned:
            groups = gs.report("exp.py").groups
            assert {key for group in groups for key in group.scores} == scored
            for group in groups:
                codes = [self.whole_code_of(key) for key in group.scores]
                assert all(code == codes[0] for code in codes)
        for key in done:
            is_outdated = any(notes != {self.note} for notes in self.whole_code_of(key))
            assert listed[key].outdated == is_outdated
            disks = (self.project, self.host or self.project)
            stage = self.jobs[key].stage
            assert any((disk / "runs" / stage / key / "model.pt").exists() for disk in disks)
        self.check_nothing_is_stuck(listed)

    def check_nothing_is_stuck(self, listed):
        """A job that could start waits behind busy workers, or `status` says that it has none."""
        reasons = " ".join(next(gs.watch("exp.py", ssh=False)).reasons)
        for key, job in self.jobs.items():
            if job.is_ready and not self.is_tuned and "There is no worker" not in reasons:
                assert self.busy_in(job.stage) >= 1, listed[key]

    def check_workers_for(self, jobs):
        """After a launch, each of its jobs that could start waits only behind running ones."""
        for job in jobs:
            assert self.is_tuned or not job.is_ready or self.busy_in(job.stage) >= 1

    def busy_in(self, stage):
        """Count the running jobs that a job of this stage may have to wait behind."""
        if self.is_study:
            assert len(self.simulation.busy) <= 2
            return len(self.simulation.busy)
        return sum(worker.folder.name == stage for worker in self.simulation.busy)

    def see_it_through(self):
        for _ in range(2):  # a job that was running on an old input is stale once it is done
            self.accept()  # or a search would not go on
            self.launch(is_whole=True)
            while self.simulation.busy:
                self.finish()
                self.simulation.settle()
        self.check()
        today = {job.state for job in gs.status("exp.py") if job.in_grid}
        assert "done" in today or self.is_tuned
        assert today <= ({"done", "pruned", "failed", "stopped"} if self.is_tuned else {"done"})
        assert all(search.is_over for search in next(gs.watch("exp.py")).searches[-1:])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_on_host", [False, True], ids=["here", "host"])
@pytest.mark.parametrize("kind", ["plain", "staged", "tuned", "study"])
def test_a_random_history(here, monkeypatch, kind, is_on_host, seed):
    require_programs("rsync")
    history = History(here, monkeypatch, kind, is_on_host, seed)
    try:
        history.play()
    except BaseException as error:
        error.add_note(f"The history was: {', '.join(history.steps)}")
        raise
    finally:
        history.simulation.kill_all()
