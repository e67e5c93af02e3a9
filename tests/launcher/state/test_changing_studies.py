"""What the commands say and do once a study has changed: by an edit, a copy, a pause or a pull."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from support.lab import REPOSITORY
from support.simulation import STEPS, write_experiment

import gen_sweep.launcher as gs

SCRIPT = """import os
open(os.environ["GEN_SWEEP_JOB_DIR"] + "/said", "w").write({text!r} + os.environ.get("NOTE", ""))
"""


def write_script(text, **settings):
    Path("train.py").write_text(SCRIPT.format(text=text))
    write_experiment(command="{python} -S train.py", **settings)


def said(project="."):
    return sorted(path.read_text() for path in Path(project).glob("runs/study/*/said"))


def states(source="exp.py"):
    return {job.params["x"]: job.state for job in gs.status(source)}


@pytest.mark.parametrize("source", ["exp.py", "runs/study"])
@pytest.mark.parametrize("relocate", [shutil.copytree, os.rename], ids=["copy", "move"])
def test_rerun_in_a_copied_or_moved_project_runs_that_projects_script(
    here, monkeypatch, relocate, source
):
    write_script("original")
    assert gs.run("exp.py", tmux=False).ok
    new = here.directory.with_name("new")
    relocate(here.directory, new)
    monkeypatch.chdir(new)
    write_script("edited")
    assert gs.rerun(source, tmux=False).ok
    assert said() == ["edited"]
    assert said(here.directory) == ([] if relocate is os.rename else ["original"])


def test_a_copy_made_while_jobs_run_leaves_the_originals_jobs_alone(here, monkeypatch):
    here.experiment(base={"wait_for": "go"}, exclusive={"x": [1]})
    original = here.start("run", "exp.py", "--no-tmux")
    here.wait_for_starts(1)
    shutil.copytree(here.directory, here.directory.with_name("copy"))
    monkeypatch.chdir(here.directory.with_name("copy"))
    assert states() == {1: "lost"}
    Path("go").touch()
    assert gs.run("exp.py", tmux=False).ok
    assert states(here.directory / "runs/study") == {1: "running"}
    here.touch("go")
    assert original.wait() == 0


@pytest.mark.parametrize(("source", "expected"), [("exp.py", "new 2"), ("runs/study", "old 1")])
def test_rerun_of_a_file_takes_todays_code_and_of_a_folder_the_frozen(here, source, expected):
    write_script("old ", snapshot=True, env={"NOTE": 1})
    gs.run("exp.py", tmux=False)
    write_script("new ", snapshot=True, env={"NOTE": 2})
    assert gs.run("exp.py", tmux=False).granted == 0
    assert gs.rerun(source, tmux=False).ok
    assert said() == [expected]


def test_rerun_of_a_file_refuses_a_job_that_the_file_no_longer_has(workers):
    write_experiment(exclusive={"x": [1]})
    [job_id] = gs.run("exp.py").ids
    workers.finish_all()
    write_experiment(exclusive={"x": [2]})
    with pytest.raises(gs.SweepError, match="Name runs/study"):
        gs.rerun("exp.py", job_id)
    assert states("runs/study") == {1: "done"}


def test_after_an_edit_the_files_jobs_are_not_launched(workers, caplog):
    write_experiment(base={"steps": 1}, exclusive={"x": [1, 2]})
    gs.run("exp.py")
    workers.finish_all()
    write_experiment(base={"steps": 2}, exclusive={"x": [1, 2]})
    seen = sorted((job.params["steps"], job.state, job.in_grid) for job in gs.status("exp.py"))
    assert seen == [(1, "done", False)] * 2 + [(2, "not launched", True)] * 2
    assert "2 jobs not launched" in caplog.text


def test_two_files_with_one_name_each_mean_their_own_jobs(workers):
    write_experiment("a.py", exclusive={"x": [1, 2]})
    write_experiment("b.py", exclusive={"x": [2, 3]})
    gs.run("a.py")
    gs.run("b.py")
    assert workers.finish_all() == [1, 2, 3]
    assert states("a.py") == {1: "done", 2: "done"}
    gs.rerun("b.py")
    assert workers.finish_all() == [2, 3]


def test_an_edit_withdraws_no_job_that_another_file_has_launched_too(workers):
    write_experiment("a.py", exclusive={"x": [1, 2]})
    write_experiment("b.py", exclusive={"x": [2, 3, 4]})
    gs.plan("a.py")
    gs.plan("b.py")
    write_experiment("b.py", exclusive={"x": [3]})
    gs.plan("b.py")
    assert states("runs/study") == {1: "pending", 2: "pending", 3: "pending"}


def test_a_renamed_file_withdraws_the_jobs_that_it_no_longer_has(workers):
    write_experiment(exclusive={"x": [1, 2]})
    gs.plan("exp.py")
    os.remove("exp.py")
    write_experiment("new.py", exclusive={"x": [2]})
    gs.plan("new.py")
    assert states("runs/study") == {2: "pending"}


def test_after_an_edit_is_undone_status_shows_that_grids_search(workers):
    tune = {"budget": 2, "steps": STEPS, "rungs": [[1, 1]]}
    for xs in ([1, 2], [3, 4]):
        write_experiment(exclusive={"x": xs, "seed": [1]}, metric="score", tune=tune)
        gs.run("exp.py")
        workers.finish_all()
    write_experiment(exclusive={"x": [1, 2], "seed": [1]}, metric="score", tune=tune)
    [search] = next(gs.watch("exp.py")).searches
    assert search.candidates[0].settings == gs.best("exp.py")[0].params == {"x": 2}


@pytest.mark.parametrize("paused", [1, 2, 3])
def test_pausing_one_job_stalls_no_other(workers, paused):
    write_experiment(exclusive={"x": [1, 2, 3]})
    gs.run("exp.py")
    workers.settle()
    gs.steer("exp.py", where={"x": paused}, pause=True)
    workers.finish_all()
    assert states() == {1: "done", 2: "done", 3: "done", paused: "pending"}
    gs.steer("exp.py", resume=True)
    assert workers.finish_all() == [paused]


@pytest.mark.parametrize(("flags", "x"), [({"set": {"x": 7}}, 7), ({"where": {"x": 2}}, 2)])
def test_a_launch_into_a_paused_sweep_runs_its_own_jobs_only(workers, flags, x):
    write_experiment(exclusive={"x": [1, 2]})
    gs.run("exp.py")
    gs.steer("exp.py", pause=True)
    workers.finish_all()
    gs.run("exp.py", **flags)
    assert workers.finish_all() == [x]
    assert states()[1] == "pending"


def test_pausing_one_candidate_lets_the_others_run_and_decides_nothing(workers):
    tune = {"budget": 9, "steps": STEPS, "rungs": [[0.5, 1], [1, 1]]}
    write_experiment(exclusive={"x": [1, 2, 3], "seed": [1]}, metric="score", tune=tune)
    gs.run("exp.py")
    gs.steer("exp.py", where={"x": 3}, pause=True)
    assert set(workers.finish_all()) <= {1, 2} and states()[3] == "pending"
    assert not next(gs.watch("exp.py")).searches[0].is_over
    gs.steer("exp.py", resume=True)
    workers.finish_all()
    assert [winner.params["x"] for winner in gs.best("exp.py")] == [3]


def test_what_was_pulled_whole_counts_once_the_host_has_deleted_it(here, workers, host):
    gs.pull("exp.py", where={"x": 1}, checkpoints=True)
    for job in gs.status("exp.py"):
        shutil.rmtree(host / "runs/study" / job.id)
    assert states() == {1: "done", 2: "lost"}
    gs.run("exp.py", hosts="far", sync=True)
    assert workers.finish_all() == [2]
    assert sorted(group.mean for group in gs.report("exp.py").groups) == [1, 2]


def test_an_edit_to_a_pulled_file_is_kept_before_it_is_overwritten(host):
    gs.pull("exp.py")
    log = Path(gs.status("exp.py")[0].dir, "log.csv")
    log.write_text("step,score\n1,99\n")
    gs.report("exp.py")
    assert "99" not in log.read_text()
    kept = [path for path in Path("runs/study/edited").rglob("*") if path.is_file()]
    assert [path.read_text() for path in kept] == ["step,score\n1,99\n"]


def readable_by_others(root, text):
    return [
        path
        for path in Path(root).rglob("*")
        if path.is_file() and text.encode() in path.read_bytes()
        if stat.S_IMODE(path.stat().st_mode) & 0o077
    ]


def test_only_the_owner_can_read_a_stored_variable(here, host, workers, monkeypatch):
    monkeypatch.setenv("HF_WRITE", "carried-value")
    write_experiment(exclusive={"x": [3]}, env={"DB_PASS": "given-value"}, carry_env=["HF_*"])
    gs.run("exp.py", hosts="far", sync=True)
    workers.finish_all()
    gs.run("exp.py", set={"x": 4})
    workers.settle()
    assert workers.busy[0].command.env["DB_PASS"] == "given-value"
    gs.steer("exp.py", env={"OTHER": "steered-value"})
    gs.pull("exp.py")
    for root in (here.directory / "runs", host / "runs"):
        for value in ("carried-value", "given-value", "steered-value"):
            assert readable_by_others(root, value) == []
    assert b"given-value" not in Path("run_all.json").read_bytes()


def test_a_launch_hides_the_variables_that_an_earlier_release_stored(workers):
    shutil.copytree(REPOSITORY / "tests/released/format_1", "runs/study")
    plan = min(Path("runs/study/plans").glob("*.jsonl"))
    plan.write_text(plan.read_text().replace('"env": {}', '"env": {"DB_PASS": "old-value"}', 1))
    assert readable_by_others("runs", "old-value") == [plan]
    before = {job.id: job.state for job in gs.status("runs/study")}
    write_experiment(exclusive={"x": [1]})
    gs.plan("exp.py")
    assert readable_by_others("runs", "old-value") == []
    assert before.items() <= {job.id: job.state for job in gs.status("runs/study")}.items()


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_copy_reads_the_originals_host_and_changes_nothing_there(
    here, workers, host, monkeypatch
):
    write_experiment(exclusive={"x": [1, 2, 3]}, metric="score")
    gs.run("exp.py", hosts=["far"], sync=True)
    copy = here.directory.with_name("copy")
    shutil.copytree(here.directory, copy)
    monkeypatch.chdir(copy)
    before = files_in(host)
    assert gs.pull("exp.py") == {"far": 2}
    for change in (
        lambda: gs.stop("exp.py"),
        lambda: gs.rerun("exp.py", where={"x": 1}),
        lambda: gs.run("exp.py", hosts=["far"], sync=True),
    ):
        with pytest.raises(gs.SweepError, match=f"a copy of {here.directory}"):
            change()
    write_experiment(exclusive={"x": [1, 2, 4]}, metric="score")
    gs.run("exp.py")  # which withdraws a job that is waiting on the host
    gs.status("exp.py")
    assert files_in(host) == before
    assert workers.finish_all() == [3, 4]

    shutil.rmtree(here.directory)
    assert gs.rerun("exp.py", where={"x": 1}).ok
    assert workers.finish_all() == [1]
