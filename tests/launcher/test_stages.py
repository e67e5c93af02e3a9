"""Studies of several stages, run on this machine."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from support.lab import wait_until
from support.stages import MAKER, is_made_from_its_needs, made, starts, study
from support.tuning import XS

import gen_sweep.launcher as gs

ONCE = {"data": 2, "model": 2, "policy": 4}


def run(source="exp.py", **keywords):
    return gs.run(source, tmux=False, **keywords)


def states():
    return Counter((job.stage, job.params["task"], job.state) for job in gs.status("exp.py"))


def test_a_job_starts_when_its_own_needs_are_done_in_one_tmux_session(lab):
    lab.gpus(0, 0)
    study(lab, data={"gpus": []}, model={"gpus": [1], "parallel": 2}, policy={"parallel": 3})
    lab.touch("hold-model-b")
    lab.plan_and_load()
    wait_until(lambda: [j["state"] for j in lab.jobs("--where", "task=a")] == ["done"] * 4)
    windows = lab.tmux("list-windows", "-a", "-F", "#S #W #{window_panes}").splitlines()
    assert [line.split(" ", 1)[1] for line in windows] == ["data 2", "model 2", "policy 3"]
    assert len({line.split()[0] for line in windows}) == 1

    [model] = lab.jobs("--stage", "model", "--where", "task=b")
    waiting = lab.jobs("--state", "pending")
    assert [(j["waits_for"], j["held_back"]) for j in waiting] == [([model["id"]], False)] * 2
    board = lab.gen_sweep("status", "exp.py").stdout
    assert board.count(f"waits for model {model['id'][:8]}") == 2
    assert lab.gen_sweep("logs", "exp.py", "--stage", "data").stdout.count("making") == 2

    (lab.directory / "hold-model-b").unlink()
    jobs = lab.finish()
    assert {job["state"] for job in jobs} == {"done"} and starts(lab.directory) == ONCE
    assert {job["gpu"] for job in jobs if job["stage"] != "policy"} == {None, "1"}


def test_a_failure_holds_back_only_what_needs_it_and_rerun_goes_on(here, caplog):
    study(here)
    here.touch("fail-data-b")
    launch = run()
    assert (launch.ok, launch.counts) == (False, {"done": 4, "failed": 1, "pending": 3})
    [failed] = gs.status("exp.py", state="failed")
    assert f"1 job of model held back by {failed.id[:8]} of data (failed)" in caplog.text
    assert [job.held_back for job in gs.status("exp.py", state="pending")] == [True] * 3
    assert len(list(gs.logs("exp.py", follow=True))) == 5

    (here.directory / "fail-data-b").unlink()
    assert gs.rerun("exp.py", state="failed", tmux=False).counts == {"done": 4}
    assert starts(here.directory) == ONCE and is_made_from_its_needs(gs.status("exp.py"))


def test_a_rerun_makes_what_was_made_from_it_stale_until_the_next_launch(here, caplog):
    study(here)
    assert run().ok
    assert gs.rerun("exp.py", stage="data", where={"task": "a"}, tmux=False).ok
    assert "2 jobs of policy stale" in caplog.text
    assert Counter(job.stage for job in gs.status("exp.py", state="stale")) == {
        "model": 1,
        "policy": 2,
    }
    for keywords in ({}, {"unfinished": True}):
        report = gs.report("exp.py", **keywords)
        assert {group.task: group.n for group in report.groups} == {"a": 0, "b": 2}
        assert "2 stale" in " ".join(report.notes)

    assert run("runs/policy").granted == 3
    assert is_made_from_its_needs(gs.status("exp.py"))
    assert len(list(here.directory.glob("runs/*/earlier/*/made"))) == 4
    assert gs.rerun("exp.py", tmux=False).counts == {"done": 4}


def test_a_job_that_was_running_on_a_rerun_input_ends_stale(here):
    study(here, tasks=["a"], seeds=[1])
    here.touch("hold-policy-a")
    gs.run("exp.py")
    wait_until(lambda: starts(here.directory)["policy"])
    assert gs.rerun("exp.py", stage="model", tmux=False).ok
    (here.directory / "hold-policy-a").unlink()
    wait_until(lambda: states()["policy", "a", "stale"])


def test_two_files_that_are_launched_at_once_share_their_upstream_jobs(lab):
    study(lab)
    other = f"name: other\ncommand: '{MAKER}'\nneeds: [exp.py]\nbase: {{from: '{{needs.policy}}'}}"
    (lab.directory / "other.yaml").write_text(other)
    launches = [lab.start("run", name, "--no-tmux") for name in ("other.yaml", "exp.py")]
    assert [launch.wait() for launch in launches] == [0, 0]
    assert starts(lab.directory) == ONCE | {"other": 1}
    [folder] = lab.directory.glob("runs/other/*/made")
    assert len(made(folder.parent)["from"]) == 4


def test_a_changed_model_makes_new_policies_that_no_report_mixes_with_the_old(here):
    for width in (8, 9):
        study(here, tasks=["a"], model={"base": {"from": "{needs.data}", "width": width}})
        assert run().ok
    assert starts(here.directory) == {"data": 1, "model": 2, "policy": 4}
    assert [group.n for group in gs.report("exp.py").groups] == [2]
    groups = gs.report("runs/policy").groups
    assert [(group.settings, group.n) for group in groups] == [
        ({"model:width": w}, 2) for w in (8, 9)
    ]
    assert gs.report("runs/policy", stage="data", metric="score").groups[0].n == 1


def test_more_seeds_with_a_model_each_are_averaged_with_the_first(here):
    for seeds in ([1, 2], [3]):
        study(here, ["a"], seeds, model={"exclusive": {"task": ["a"], "seed": seeds}})
        assert run().ok
    assert [(group.n, group.mean) for group in gs.report("runs/policy").groups] == [(3, 2)]


def test_deleted_inputs_are_made_again_only_for_a_job_that_needs_them(here):
    study(here, tasks=["a"], seeds=[1])
    run()
    shutil.rmtree(here.directory / "runs/data")
    study(here, tasks=["a"], seeds=[1, 2])
    assert run().counts == {"done": 3} and starts(here.directory) == {"model": 1, "policy": 2}
    shutil.rmtree(gs.status("exp.py", stage="model")[0].dir)
    study(here, tasks=["a"], seeds=[1, 2, 3])
    assert run().ok and is_made_from_its_needs(gs.status("exp.py"))


def test_stop_takes_every_stage_or_one(here):
    study(here)
    here.touch("hold-data-a"), here.touch("hold-data-b")
    gs.run("exp.py")
    wait_until(lambda: starts(here.directory)["data"] == 2)
    assert len(gs.stop("exp.py", stage="model", where={"task": "a"}).pending) == 1
    assert [j.params["task"] for j in gs.status("exp.py") if j.held_back] == ["a", "a"]
    stopped = gs.stop("exp.py")
    assert (len(stopped.running), len(stopped.pending)) == (2, 5)
    assert {job.state for job in gs.status("exp.py")} == {"stopped"}


def test_ctrl_c_stops_every_stage_of_a_foreground_launch(lab):
    study(lab, tasks=["a"])
    lab.touch("hold-data-a")
    launch = lab.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: len(lab.jobs()) == 4 and lab.starts())
    launch.send_signal(2)
    assert launch.wait() == 1
    assert lab.states() == ["pending"] * 3 + ["stopped"]


def test_smoke_tries_every_stage_and_leaves_nothing(here):
    study(here, smoke={"steps": 1})
    launch = gs.run("exp.py", smoke=True)
    assert launch.ok and launch.counts == {"done": 6}
    assert not list(here.directory.glob("runs/*/*"))


def test_debug_gives_a_job_its_inputs_or_says_what_is_missing(here):
    study(here, tasks=["a"], seeds=[1])
    with pytest.raises(gs.SweepError, match="of model, which is not done"):
        gs.debug("exp.py")
    assert run(stage="model").counts == {"done": 2}
    assert gs.debug("exp.py") == gs.debug("exp.py", gs.jobs("exp.py")[0].id) == 0
    assert len(list(here.directory.glob("runs/.debug/*/*/made"))) == 2


def test_folders_reach_a_shell_and_the_environment_as_text(lab):
    own = {"directory": "it's $a; b"}
    (lab.directory / own["directory"]).mkdir()
    up = {"name": "up", "command": "true", "exclusive": {"n": [1, 2]}, **own}
    script = "printf '%s\\n' {needs.up}/x \"$ALL\" > {job_dir}/out; : {args}"
    down = {"name": "down", "command": script, "shell": True, "env": {"ALL": "{needs.up}"}, **own}
    lab.write(f"sweep = Sweep(**{down!r}, needs=[Sweep(**{up!r})])")
    lab.run()
    *ups, last = sorted(lab.jobs(), key=lambda job: job["params"].get("n", 3))
    folders = [job["dir"] for job in ups]
    expected = [*(f"{folder}/x" for folder in folders), ":".join(folders)]
    assert Path(last["dir"], "out").read_text().splitlines() == expected


def test_one_file_tunes_runs_final_seeds_and_reports(here):
    shutil.copy(Path(__file__).parents[1] / "support/learner.py", here.directory)
    common = {"command": "{python} -S learner.py", "metric": "score", "parallel": 2}
    luck = {f"{x} {seed}": 2 * seed - 15 for x in (0.3, 0.8) for seed in (7, 8)}
    common["env"] = {"LUCK": json.dumps(luck)}  # or the final seeds would be twins
    tasks = {"task": ["near", "far"]}
    tune = {"exclusive": tasks | {"x": XS[1::2], "seed": [1]}, "tune": {"budget": 4, "steps": 100}}
    final = {"exclusive": tasks | {"seed": [7, 8]}, "good_config": {"near": {"x": 0.9}}}  # outdated
    here.write(
        f"tuned = Sweep('tuned', **{common | tune!r})\n"
        f"sweep = Sweep('final', **{common | final!r}, needs=[tuned])"
    )
    assert run().ok
    assert gs.best("exp.py", stage="tuned").good_config == {"near": {"x": 0.3}, "far": {"x": 0.8}}
    for job in gs.status("exp.py", stage="final"):
        x = {"near": 0.3, "far": 0.8}[job.params["task"]]
        assert job.params["x"] == json.loads(Path(job.dir, "params.json").read_text())["x"] == x
    assert [(group.n, group.mean) for group in gs.report("exp.py").groups] == [(2, 100)] * 2
    assert run().granted == 0

    both = {"x": ["{needs.tuned.x}", 0.5]}
    assert run(set=both).ok
    assert "| x=tuned | x=0.5 |" in " ".join(gs.report("exp.py", set=both).text().split())
