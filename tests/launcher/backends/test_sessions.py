"""Building sessions with tmuxp, past each of its traps."""

import shutil

import pytest
from support.lab import wait_until

import gen_sweep.launcher as gs
from gen_sweep.launcher.backends.local.workspace import tmux_problem
from gen_sweep.launcher.parameters.checks import LAYOUTS


def windows(lab):
    return lab.tmux("list-windows", "-F", "#{window_name} #{window_panes}").splitlines()


def test_windows_of_workers_come_before_one_of_installed_monitors(lab):
    monitors = ["cat", "no-such-monitor", "watch -n 1 no-such-program", "sleep 600"]
    lab.experiment(exclusive={"n": range(5)}, parallel=5, panes_per_window=2, monitors=monitors)
    summary = lab.gen_sweep("exp.py").stderr
    assert "5 panes in 3 windows, then monitors" in summary
    assert summary.endswith("tmuxp load run_all.json\n")
    lab.load()
    assert windows(lab) == ["workers-1 2", "workers-2 2", "workers-3 1", "monitors 3"]


def test_32_panes_each_run_a_job(lab):
    lab.experiment(base={"wait_for": "go"}, exclusive={"n": range(32)}, panes_per_window=32)
    lab.gen_sweep("run", "exp.py", "--parallel", "32")
    assert windows(lab) == ["workers 32"]
    assert len({start["worker"] for start in lab.wait_for_starts(32)}) == 32


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_has_room_for_its_fullest_window(lab, layout):
    lab.env["SHELL"] = "/bin/sh"
    (lab.home / ".profile").write_text("exec cat\n")  # only the panes matter here
    lab.experiment(exclusive={"n": range(64)}, parallel=64, panes_per_window=64, layout=layout)
    lab.plan_and_load()
    assert len(lab.panes()) == 64


def test_the_file_does_not_grow_with_the_jobs_and_never_makes_tmuxp_sleep(lab):
    texts = []
    for jobs in (21, 1000):
        lab.experiment(exclusive={"n": range(jobs)})
        lab.gen_sweep("exp.py")
        texts.append((lab.directory / "run_all.json").read_text())
    assert len(texts[0]) == len(texts[1])
    assert "sleep_" not in texts[1]


@pytest.mark.parametrize("name", ["a.b:c #S $HOME", "é;'\"!\\"])
def test_any_name_and_directory_load(lab, name):
    lab.directory = lab.directory.rename(lab.directory.with_name(name))
    lab.experiment(name=name)
    lab.plan_and_load()
    assert lab.wait_for_starts(1)[0]["cwd"] == str(lab.directory)


def test_a_monitor_is_typed_as_it_was_written(lab):
    lab.experiment(monitors=["printf %s '$HOME; !x ~' > seen; touch end"])
    lab.plan_and_load()
    wait_until(lambda: "end" in lab.files())
    assert (lab.directory / "seen").read_text() == "$HOME; !x ~"


def test_a_second_launch_loads_while_the_first_session_is_open(lab):
    lab.experiment(exclusive={"seed": [1, 2]})
    lab.plan_and_load("--where", "seed=1")
    lab.plan_and_load("--where", "seed=2")
    assert [job["state"] for job in lab.finish()] == ["done", "done"]


def test_loading_an_old_file_revives_nothing(lab):
    lab.experiment(base={"exit": 1})
    lab.plan_and_load()
    lab.finish()
    lab.tmux("rename-session", "earlier")
    lab.load()
    wait_until(lambda: "This worker's jobs: none." in lab.screen())
    assert len(lab.starts()) == 1


def test_jobs_never_run_in_another_directory_when_theirs_is_gone(lab):
    (lab.directory / "code").mkdir()
    lab.experiment(command="touch ran", directory="code")
    lab.gen_sweep("exp.py")
    shutil.rmtree(lab.directory / "code")
    lab.load()
    wait_until(lambda: "No such file" in lab.screen())
    assert "ran" not in lab.files()


def test_jobs_get_the_callers_environment_and_not_that_of_an_old_server(lab):
    lab.gpus(0, 0, 0)
    stale = {"VIRTUAL_ENV": "/old", "CONDA_PREFIX": "/old", "CUDA_VISIBLE_DEVICES": "0"}
    lab.tmux("new-session", "-d", "cat", env={"PATH": "/usr/bin:/bin:" + lab.env["PATH"], **stale})
    lab.experiment(command="python -S probe.py", carry_env=["MY_*"], env={"N": 1, "R": ".5"})
    caller = {"VIRTUAL_ENV": "/new", "CUDA_VISIBLE_DEVICES": "2", "MY_DATA": "$x"}
    lab.plan_and_load(env=caller)
    env = lab.wait_for_starts(1)[0]["env"]
    assert env.items() >= {"PATH": lab.env["PATH"], "N": "1", "R": ".5", **caller}.items()
    assert "CONDA_PREFIX" not in env


def test_run_hands_a_secret_to_jobs_without_storing_it(lab):
    lab.tmux("new-session", "-d", "cat")
    secret = 's3cr3t "$x;\\'
    lab.experiment(command="""sh -c 'printf %s "$WANDB_API_KEY" > seen'""", carry_env=["WANDB_*"])
    lab.gen_sweep("run", "exp.py", "--wait", env={"WANDB_API_KEY": secret})
    files = (path for path in lab.directory.rglob("*") if path.is_file())
    assert [path.name for path in files if b"s3cr3t" in path.read_bytes()] == ["seen"]
    assert (lab.directory / "seen").read_text() == secret


def test_run_works_from_inside_tmux(lab):
    lab.experiment(exclusive={"n": [1, 2]})
    lab.tmux("new-session", "-d", "gen-sweep run exp.py --wait; echo exit $?; cat")
    wait_until(lambda: "exit 0" in lab.screen())
    assert "tmux switch-client -t study-" in lab.screen()
    assert lab.states() == ["done", "done"]


def test_wait_exits_1_if_a_job_failed(lab):
    lab.experiment(exclusive={"exit": [0, 1]})
    assert "1 done, 1 failed" in lab.gen_sweep("run", "exp.py", "--wait", code=1).stderr


def test_wait_ends_when_the_session_is_killed(lab):
    lab.experiment(base={"wait_for": "go"}, exclusive={"n": [1, 2]}, parallel=1)
    waiting = lab.start("run", "exp.py", "--wait")
    lab.wait_for_starts(1)
    lab.tmux("kill-server")
    assert waiting.wait(60) == 1


def test_without_tmux_run_says_how_to_go_on(lab):
    lab.experiment()
    result = lab.gen_sweep("run", "exp.py", code=1, env={"PATH": str(lab.bin)})
    assert "apt install tmux" in result.stderr
    assert "runs" not in lab.files()


def test_a_host_whose_file_was_overwritten_runs_its_own_plan(lab):
    lab.experiment(exclusive={"n": range(6)}, shuffle_seed=None)
    here, there = {"GEN_SWEEP_HOST": "node0"}, {"GEN_SWEEP_HOST": "node1"}
    lab.gen_sweep("exp.py", "-idx", "0", "-tn", "2", "--parallel", "3", env=here)
    lab.gen_sweep("exp.py", "-idx", "1", "-tn", "2", "--parallel", "1", env=there)
    lab.load(env=here)
    wait_until(lambda: lab.screen().count("No jobs left") == 3)
    assert "This session was planned on node1" in lab.screen()
    assert sorted(start["arguments"][1] for start in lab.starts()) == ["0", "1", "2"]


@pytest.mark.parametrize("version", ["2.9a", "3.0a", "3.1", "3.2", "next-3.2"])
def test_an_old_tmux_is_refused_before_anything_starts(here, caplog, version):
    here.program("tmux", f'[ "$1" = -V ] && echo tmux {version} || touch asked')
    here.experiment()
    with pytest.raises(gs.ActionFailed, match=rf"tmux {version} is too old: .* 3\.2a or later"):
        gs.run("exp.py")
    assert here.files() == ["exp.py", "probe.py"]
    assert gs.plan("exp.py").ok
    assert "`tmuxp load` will fail here" in caplog.text


@pytest.mark.parametrize("version", ["3.2a", "3.10", "next-3.6", "master"])
def test_a_newer_or_unknown_tmux_is_taken(here, version):
    here.program("tmux", f"echo tmux {version}")
    assert tmux_problem() is None


def test_a_session_that_cannot_be_built_is_not_left_behind(lab):
    lab.tmux("new-session", "-d", "-s", "mine", "cat")
    lab.program("tmux", f'[ "$1" = source-file ] && exit 1; exec {shutil.which("tmux")} "$@"')
    lab.experiment()
    assert "did not take the environment" in lab.gen_sweep("run", "exp.py", code=1).stderr
    assert lab.tmux("list-sessions", "-F", "#{session_name}") == "mine\n"


def test_a_copy_of_the_project_does_not_own_the_originals_session(lab):
    lab.experiment(exclusive={"seed": [1]})
    lab.gen_sweep("run", "exp.py", "--wait")
    wait_until(lambda: "tmux session" in lab.gen_sweep("clean", "exp.py", code=None).stdout)
    lab.directory = shutil.copytree(lab.directory, lab.directory.with_name("copy"))
    lab.gen_sweep("clean", "exp.py", "--yes")
    assert lab.panes()
