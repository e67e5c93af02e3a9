"""Results stay true, and work is kept, when a study's jobs lie on more than one disk."""

import os
import shutil
from pathlib import Path

import pytest
from support.simulation import STEPS, write_experiment

import gen_sweep.launcher as gs

SEARCH = {"exclusive": {"x": [1, 2]}, "tune": {"budget": 2, "steps": STEPS, "rungs": [[1, 1]]}}


def write_stages(seeds, note="old", **first):
    common = {"command": "true", "monitors": [], "gpus": [], "parallel": 1, "metric": "score"}
    first = {"exclusive": {"x": [1]}, "env": {"NOTE": note}} | first
    second = {"exclusive": {"seed": seeds}, "needs": ["first"]}
    if "tune" not in first:
        second["base"] = {"x": 7}
    Path("exp.py").write_text(
        "from gen_sweep.launcher import Sweep\n"
        f"first = Sweep('first', **{first | common})\n"
        f"sweep = Sweep('second', **{second | common})\n"
    )


@pytest.fixture
def far(here, host):
    return {"hosts": here.home / "hosts.yaml", "sync": True}


def seeds_by_column():
    return sorted(group.n for group in gs.report("exp.py").groups)


@pytest.mark.parametrize("is_wiped", [False, True])
def test_a_curve_that_was_pulled_halfway_is_not_scored_as_done(workers, host, far, is_wiped):
    write_experiment(exclusive={"x": [1, 2, 3]}, metric="score")
    gs.run("exp.py", **far)
    workers.settle()
    [running] = workers.busy
    Path(running.command.env["GEN_SWEEP_JOB_DIR"], "log.csv").write_text("step,score\n1,0\n")
    gs.pull("exp.py")
    workers.finish_all()
    assert {job.state for job in gs.status("exp.py")} == {"done"}
    if is_wiped:
        shutil.rmtree(host / "runs/study")
        (host / "runs/study").mkdir()
    report = gs.report("exp.py", ssh=is_wiped)
    assert [group.mean for group in report.groups] == [1, 2, None]
    assert "1 not pulled" in report.text()
    if not is_wiped:
        assert [group.mean for group in gs.report("exp.py").groups] == [1, 2, 3]


def test_a_copy_of_a_moved_project_is_known_for_a_copy(here, far, monkeypatch):
    moved, copy = here.directory.with_name("moved"), here.directory.with_name("copy")
    os.rename(here.directory, moved)
    monkeypatch.chdir(moved)
    gs.status("exp.py")
    monkeypatch.chdir(shutil.copytree(moved, copy))
    with pytest.raises(gs.SweepError, match=f"a copy of {moved}"):
        gs.run("exp.py", **far)


def test_a_rerun_of_a_folders_outdated_jobs_sends_todays_code(here, workers, far, monkeypatch):
    write_experiment(exclusive={"x": [1, 2, 3]}, metric="score", env={"NOTE": "new"})
    gs.run("exp.py", **far)
    workers.finish_all()
    sent = []
    monkeypatch.setattr(
        "gen_sweep.launcher.backends.ssh.rsync.code_files", lambda ours: sent.append(ours) or []
    )
    gs.rerun("runs/study", outdated=True)
    assert sent == [str(here.directory)]
    assert workers.finish_all() == [1, 2]


def test_a_job_has_the_code_of_the_upstream_copy_that_it_was_made_from(workers, far):
    write_stages([1, 2])
    gs.run("exp.py")
    assert workers.finish_all() == [1, 7, 7]
    write_stages([1, 2, 3], note="new")
    gs.run("exp.py", **far)
    assert workers.finish_all() == [1, 7]
    assert seeds_by_column() == [1, 2]

    write_stages([1, 2, 3])
    assert [job.params.get("seed") for job in gs.status("exp.py") if job.outdated] == [3]
    gs.rerun("exp.py", outdated=True)
    assert workers.finish_all() == [1, 7]
    assert seeds_by_column() == [3]
    assert len(list(Path("runs/first").glob("*/model.pt"))) == 1


@pytest.mark.parametrize("way_out", ["rerun", "accept"])
def test_one_command_brings_the_copies_on_both_disks_up_to_date(workers, far, way_out):
    write_stages([1])
    gs.run("exp.py")
    workers.finish_all()
    write_stages([1, 2], note="other")
    gs.run("exp.py", **far)
    workers.finish_all()
    write_stages([1, 2], note="new")
    if way_out == "rerun":
        gs.rerun("exp.py", outdated=True)
        assert workers.finish_all() == [1, 1, 7, 7]
    else:
        gs.accept("exp.py")
    assert {(job.state, job.outdated) for job in gs.status("exp.py")} == {("done", False)}
    assert seeds_by_column() == [2]


def test_a_pull_leaves_an_upstream_job_that_was_repeated_here(workers, far):
    write_stages([1])
    gs.run("exp.py", **far)
    workers.finish_all()
    write_stages([1, 2])
    gs.run("exp.py")
    workers.settle()
    workers.give_turn(workers.busy[0], "finish")
    gs.pull("exp.py")
    assert len(list(Path("runs/first").glob("*/model.pt"))) == 1
    assert workers.finish_all() == [1, 7]


def test_a_search_on_a_hosts_disk_is_not_repeated_here(workers, far):
    write_stages([1], **SEARCH)
    gs.run("exp.py", **far)
    assert workers.finish_all() == [1, 2, 2]
    assert gs.run("exp.py").granted == 0
    write_stages([1, 2], **SEARCH)
    with pytest.raises(gs.SweepError, match="first has begun on the own disk of far"):
        gs.run("exp.py")
    gs.run("exp.py", **far)
    assert workers.finish_all() == [2]


def test_seeds_that_ran_with_different_winners_are_kept_apart(workers, host, far):
    write_stages([1, 2], **SEARCH)
    gs.run("exp.py")
    assert workers.finish_all() == [1, 2, 2, 2]
    write_stages([1, 2, 3], **SEARCH)
    gs.run("exp.py", **far)
    while workers.settle() or workers.busy:
        command = workers.busy[0].command
        if command.argv[command.argv.index("--x") + 1] == "1":  # it is lucky on this host
            rows = "".join(f"{step},9\n" for step in range(1, STEPS + 1))
            Path(command.env["GEN_SWEEP_JOB_DIR"], "log.csv").write_text(f"step,score\n{rows}")
        workers.give_turn(workers.busy[0], "finish")
    report = gs.report("exp.py")
    assert sorted((group.mean, group.n) for group in report.groups) == [(2, 2), (9, 1)]
    assert "repeated on another disk" in report.text()


def test_a_run_folder_knows_the_stages_that_its_hosts_plans_need(workers, far):
    write_stages([1])
    gs.run("exp.py", **far)
    workers.settle()
    workers.kill_all()
    assert workers.finish_all() == [1]  # which was killed
    gs.rerun("runs/second")
    assert workers.finish_all() == [1, 7]
