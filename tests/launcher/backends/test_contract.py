"""What every backend must do, through the library and from a thread. A new one adds a `place`."""

import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import project
from support.lab import wait_until
from support.results import SCORER
from support.settling import settling, verdicts
from support.stages import is_made_from_its_needs, study
from support.stages import starts as stage_starts
from support.studies import write_study
from support.tuning import tuned

import gen_sweep.launcher as gs
from gen_sweep.launcher.backends.protocol import Backend
from gen_sweep.launcher.backends.registry import BACKENDS, open_backend
from gen_sweep.launcher.store.folder import RunFolder


@dataclass
class Place:
    backend: str
    keywords: dict
    directory: Path
    """Where its jobs run."""

    def run(self, **more):
        return in_thread(gs.run, "exp.py", **self.keywords, **more)


def in_thread(function, *arguments, **keywords):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **keywords).result()


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow) for name in BACKENDS])
def place(request, lab, capfd):
    keywords, directory = {}, lab.directory
    if request.param == "ssh":
        fleet = request.getfixturevalue("fleet")
        directory = fleet.add("a").directory
        keywords = {"hosts": fleet.hosts_file(), "sync": True}
    elif request.param == "slurm":
        request.getfixturevalue("slurm")
        keywords = {"slurm": True}
    request.getfixturevalue("here")
    yield Place(request.param, keywords, directory)
    assert capfd.readouterr() == ("", "")


def states():
    jobs = sorted(gs.status("exp.py"), key=lambda job: job.params["seed"])
    return [(job.state, job.attempts) for job in jobs]


@pytest.mark.parametrize("name", BACKENDS)
def test_it_has_the_protocols_methods(name, tmp_path):
    backend = type(open_backend(name, RunFolder(tmp_path)))
    for method, declared in inspect.getmembers(Backend, inspect.isfunction):
        if not method.startswith("_"):
            assert inspect.signature(getattr(backend, method)).parameters.keys() == (
                inspect.signature(declared).parameters.keys()
            )


def test_a_dry_run_and_a_refusal_write_nothing(lab, place):
    lab.experiment(exclusive={"seed": [1, 2]})
    assert len(place.run(dry_run=True).ids) == 2
    with pytest.raises(gs.SweepError, match="no job of"):
        place.run(where={"seed": 3})
    assert lab.files() == ["exp.py", "probe.py"]


def test_it_runs_what_is_not_done_brings_the_results_and_reruns_in_place(lab, place):
    (lab.directory / "scorer.py").write_text(SCORER)
    settings = {"command": "{python} -S scorer.py", "shuffle_seed": None}
    lab.experiment(exclusive={"seed": [10, 13]}, **settings)
    events = []
    launch = place.run(wait=True, progress=events.append)
    assert (launch.ok, launch.granted, launch.counts) == (False, 2, {"done": 1, "failed": 1})
    assert [event.backend for event in events if isinstance(event, gs.Started)] == [place.backend]
    assert events[-1] == gs.Waiting(launch.counts)
    assert (Path(gs.status("exp.py")[0].dir) / "metrics.jsonl").exists()

    lab.experiment(exclusive={"seed": [10, 30]}, **settings)
    launch = place.run(wait=True)
    assert (launch.ok, launch.granted) == (True, 1)
    [group] = in_thread(gs.report, "exp.py", metric="eval/return").groups
    assert (group.n, group.mean) == (2, 3)

    launch = in_thread(gs.rerun, "runs/study", where={"seed": 10}, wait=True)
    assert (launch.ok, launch.starts[0].backend) == (True, place.backend)
    assert states() == [("done", 2), ("failed", 1), ("done", 1)]
    assert list(place.directory.glob("runs/study/earlier/*.1/metrics.jsonl"))


def test_stop_lets_a_job_save_and_the_run_folder_starts_it_again(lab, place):
    base = {"say": "hello", "wait_for": "gate", "exit_on_sigterm": 0}
    lab.experiment(base=base, exclusive={"seed": [1, 2]}, parallel=1, shuffle_seed=None)
    assert place.run().ok
    wait_until(lambda: [chunk.data for chunk in gs.logs("exp.py")] == [b"hello\n"])
    assert place.run().granted in (0, 1)  # the waiting job may be granted anew, the live one not
    if place.backend == "slurm":
        with pytest.raises(gs.ActionFailed, match="no tmux pane"):
            gs.attach_command("exp.py")
    else:
        assert "attach" in " ".join(gs.attach_command("exp.py"))

    first, second = (job.id for job in gs.jobs("exp.py"))
    assert in_thread(gs.stop, "exp.py") == gs.Stopped(pending=[second], running=[first])
    assert states() == [("stopped", 1), ("stopped", 0)]
    assert (place.directory / "runs/study" / first / "saved").exists()

    (place.directory / "gate").touch()
    launch = in_thread(gs.run, "runs/study", wait=True)
    assert (launch.ok, launch.starts[0].backend) == (True, place.backend)
    assert states() == [("done", 2), ("done", 1)]


def test_it_tunes_and_goes_on_with_a_larger_budget(lab, place):
    spent = []
    for budget in (4, 8):
        tuned(lab, budget, {"confirm": 1})
        assert place.run(wait=True).ok
        [search] = in_thread(gs.report, "exp.py").searches
        assert search.is_over and budget - 2 < search.spent <= budget + 2
        spent.append(search.spent)
    [winner] = in_thread(gs.best, "exp.py")
    assert (winner.params, winner.confirmed) == ({"x": 0.3}, True) and spent[1] > spent[0]
    assert {job.state for job in gs.status("exp.py")} == {"done", "pruned"}
    launch = place.run(wait=True)
    assert (launch.ok, launch.granted) == (True, 0)


def test_it_settles_and_goes_on_with_a_longer_seed_axis(lab, place):
    for seeds in (5, 7):
        settling(lab, [100, 140, 101], seeds)
        assert place.run(wait=True).ok
        found = in_thread(verdicts)
        assert found == {100: (None, None), 140: ("better", 5), 101: ("open", seeds)}
    jobs = gs.status("exp.py")
    assert {(job.state, job.attempts) for job in jobs} == {("done", 1)} and len(jobs) == 7 + 5 + 7
    launch = place.run(wait=True)
    assert (launch.ok, launch.granted) == (True, 0)


def test_it_runs_stages_holds_back_what_a_failure_feeds_and_renews_what_is_stale(lab, place):
    study(lab, seeds=[1])
    place.directory.mkdir(exist_ok=True)
    (place.directory / "fail-data-b").touch()
    launch = place.run(wait=True)
    assert (launch.ok, launch.counts) == (False, {"done": 3, "failed": 1, "pending": 2})
    assert [job.stage for job in gs.status("exp.py") if job.held_back] == ["model", "policy"]

    (place.directory / "fail-data-b").unlink()
    assert in_thread(gs.rerun, "exp.py", state="failed", wait=True).counts == {"done": 3}
    assert stage_starts(place.directory) == {"data": 2, "model": 2, "policy": 2}

    assert in_thread(gs.rerun, "exp.py", stage="model", where={"task": "a"}, wait=True).ok
    assert [job.stage for job in gs.status("exp.py", state="stale")] == ["policy"]
    launch = place.run(wait=True)
    assert (launch.ok, launch.granted) == (True, 1)
    assert is_made_from_its_needs(gs.status("exp.py"))


def test_it_runs_a_studys_sweeps_and_the_stage_that_they_share_once(lab, place):
    one_task = {"exclusive": {"task": ["a"]}}
    write_study(lab, "base, other", other=one_task)
    launch = place.run(wait=True)
    assert (launch.ok, launch.counts) == (True, {"done": 5})

    write_study(lab, "base, other, plain", other=one_task)
    if place.backend == "ssh":  # the new sweep gets the settings that the others remember
        place.keywords["hosts"] = "a"
    launch = place.run(wait=True)
    assert (launch.ok, launch.granted) == (True, 2)
    assert stage_starts(place.directory) == {"data": 2, "base": 2, "other": 1, "plain": 2}
    assert is_made_from_its_needs(gs.status("exp.py"))


def test_it_pauses_and_goes_on_with_other_settings(lab, place):
    def starts():
        texts = (path.read_text() for path in place.directory.glob("runs/*/*/starts.jsonl"))
        return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]

    base = {"wait_for": "gate", "exit_on_sigterm": 0}
    lab.experiment(base=base, exclusive={"seed": [1, 2]}, parallel=1, shuffle_seed=None)
    place.run()
    wait_until(starts)
    assert in_thread(gs.steer, "exp.py", pause=True).ok
    wait_until(lambda: states() == [("pending", 1), ("pending", 0)])
    assert "Paused" in " ".join(next(gs.watch("exp.py")).reasons)
    (place.directory / "gate").touch()
    assert in_thread(gs.steer, "exp.py", resume=True, env={"NOTE": "new"}).ok
    wait_until(lambda: states() == [("done", 2), ("done", 1)])
    assert sorted(start["env"].get("NOTE", "") for start in starts()) == ["", "new", "new"]


def test_its_jobs_record_their_code(place):
    env = {"BONUS": 1, "DATA": str(Path.cwd() / "data")}
    project.write_project(exclusive={"seed": [1, 2]}, env=env)
    assert place.run(where={"seed": 1}, wait=True).ok
    assert project.outdated() == [False]
    project.edit("model.py", "100", "200")
    assert place.run(wait=True).ok
    assert project.outdated() == [True, False] and project.means() == [(102, 1), (203, 1)]
    old, new = gs.changes("exp.py")
    assert "-    return 100" in old.diff and not new.diff and old.setups[0].python
    assert in_thread(gs.rerun, "exp.py", outdated=True, wait=True).granted == 1
    assert project.means() == [(202.5, 2)]
