"""`logs`, `attach`, `stop`, `rerun` and `--smoke`."""

import os
import signal
import subprocess

from support.lab import BIN, is_running, wait_until


def by(lab, key):
    return {job["params"][key]: (job["state"], job["attempts"]) for job in lab.jobs()}


def test_logs_by_id_condition_attempt_and_length(lab):
    lab.experiment(aligned={"say": ["a\nb\n\udcff", "c"], "exit": [0, 1]})
    lab.run(code=1)
    lab.run(code=1)
    (first,) = lab.jobs("--state", "done")

    def logs(*arguments, **options):
        return lab.gen_sweep("logs", "runs/study", *arguments, **options).stdout

    assert logs(first["id"][:6]) == "a\nb\n\udcff\n"
    assert logs("-n", "2", first["id"]) == "b\n\udcff\n"
    assert logs("--where", "exit=1", "--attempt", "1") == "c\n"
    assert "say=c exit=1, attempt 2 <==\nc\n" in logs()
    logs("--attempt", "3", code=2)
    logs("zz", code=2)


def test_a_launchs_set_chooses_its_jobs_later(lab):
    lab.experiment(base={"size": "large"}, exclusive={"n": [1, 2]})
    quick = ("--set", "size=small")
    lab.run()
    lab.run(*quick)
    assert [job["params"]["size"] for job in lab.jobs(*quick)] == ["small"] * 2

    lab.gen_sweep("rerun", "exp.py", *quick, "--where", "n=2", "--no-tmux")
    assert [job["params"] for job in lab.jobs() if job["attempts"] > 1] == [
        {"size": "small", "n": 2}
    ]
    assert "no job" in lab.gen_sweep("stop", "exp.py", "--set", "size=tiny", code=2).stderr
    assert "--where" in lab.gen_sweep("stop", "runs/study", *quick, code=2).stderr


def test_stopping_one_launchs_jobs_spares_the_others(lab):
    lab.experiment(base={"wait_for": "go", "size": "large"})
    lab.gen_sweep("run", "exp.py")
    lab.gen_sweep("run", "exp.py", "--set", "size=small")
    lab.wait_for_starts(2)
    lab.gen_sweep("stop", "exp.py", "--set", "size=small")
    assert by(lab, "size") == {"large": ("running", 1), "small": ("stopped", 1)}


def test_following_goes_through_retries_and_ends_with_the_job(lab):
    lab.experiment(base={"say": "hi", "wait_for": "go", "exit": 1}, retries=1, retry_backoff=0)
    lab.start("run", "exp.py", "--no-tmux")
    lab.wait_for_starts(1)
    command = [BIN / "gen-sweep", "logs", "exp.py", "-f"]
    with subprocess.Popen(command, cwd=lab.directory, stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == b"hi\n"
        lab.touch("go")
        assert follower.stdout.read() == b"hi\n"


def test_attach_goes_to_the_jobs_pane(lab):
    lab.experiment(base={"wait_for": "go"}, exclusive={"n": [1, 2]}, panes_per_window=1)
    lab.gen_sweep("run", "exp.py")
    starts = lab.wait_for_starts(2)
    env = max((start["env"] for start in starts), key=lambda env: env["TMUX_PANE"])
    attach = f"env -u TMUX gen-sweep attach exp.py {env['GEN_SWEEP_JOB_ID']}"
    lab.tmux("new-session", "-d", attach)
    wait_until(lambda: lab.tmux("list-clients", "-F", "#{pane_id}").strip() == env["TMUX_PANE"])


def test_stop_lets_jobs_save_kills_the_stubborn_and_leaves_no_grandchild(lab):
    kinds = {
        "exit_on_sigterm": [0, None, 0],
        "ignore_sigterm": [False, True, False],
        "n": [1, 2, 3],
    }
    base = {"wait_for": "go", "daemon": True}
    lab.experiment(base=base, aligned=kinds, grace=2, retries=3, shuffle_seed=None)
    launch = lab.start("run", "exp.py", "--no-tmux")
    starts = lab.wait_for_starts(2)
    lab.gen_sweep("stop", "exp.py")
    assert not any(is_running(start[key]) for start in starts for key in ("pid", "daemon"))
    assert [job["exit_code"] for job in lab.jobs()] == [0, 137, None]
    assert lab.states() == ["stopped"] * 3
    assert launch.wait() == 1
    lab.touch("go")
    lab.run()


def test_stop_some_now_and_the_rest_after_their_jobs(lab):
    lab.experiment(base={"wait_for": "go"}, exclusive={"n": [1, 2, 3, 4]}, shuffle_seed=None)
    launch = lab.start("run", "exp.py", "--no-tmux")
    lab.wait_for_starts(2)
    lab.gen_sweep("stop", "exp.py", "--where", "n=1")
    lab.wait_for_starts(3)
    lab.gen_sweep("stop", "exp.py", "--after")
    lab.touch("go")
    launch.wait()
    assert by(lab, "n") == {1: ("stopped", 1), 2: ("done", 1), 3: ("done", 1), 4: ("stopped", 0)}


def test_stop_ends_orphans_and_reaches_another_host(lab):
    lab.experiment(base={"wait_for": "go", "daemon": True}, exclusive={"n": [1, 2]})
    lab.start("run", "exp.py", "--no-tmux", "--where", "n=1")
    os.kill(lab.wait_for_starts(1)[0]["worker"], signal.SIGKILL)
    lab.start("run", "exp.py", "--no-tmux", "--where", "n=2", env={"GEN_SWEEP_HOST": "node2"})
    starts = lab.wait_for_starts(2)
    lab.gen_sweep("stop", "runs/study")
    assert not any(is_running(start[key]) for start in starts for key in ("pid", "daemon"))
    assert lab.states() == ["stopped"] * 2


def test_rerun_sets_the_old_output_aside_and_needs_no_experiment_file(lab):
    lab.experiment(base={"say": "hi"}, exclusive={"n": [1, 2]})
    lab.run()
    (lab.directory / "exp.py").rename(lab.directory / "gone.py")
    lab.gen_sweep("rerun", "runs/study", "--where", "n=1", "--wait")
    assert lab.gen_sweep("logs", "runs/study", "--where", "n=1", "--attempt", "1").stdout == "hi\n"
    (lab.directory / "gone.py").rename(lab.directory / "exp.py")
    assert by(lab, "n") == {1: ("done", 2), 2: ("done", 1)}
    assert len(lab.starts()) == 2
    assert len(list(lab.directory.glob("runs/study/earlier/*.1/starts.jsonl"))) == 1


def test_a_run_folder_launches_the_rest_of_each_plan_with_its_own_settings(lab):
    for number in (1, 2):
        lab.experiment(env={"WHICH": number})
        lab.gen_sweep("exp.py", "--set", f"n={number}")
    (lab.directory / "exp.py").unlink()
    lab.gen_sweep("run", "runs/study", "--no-tmux")
    assert sorted((s["arguments"][1], s["env"]["WHICH"]) for s in lab.starts()) == [
        ("1", "1"),
        ("2", "2"),
    ]


def test_a_lost_job_of_another_host_runs_again_only_on_request(lab):
    lab.experiment(base={"wait_for": "go"})
    lab.start("run", "exp.py", "--no-tmux", env={"GEN_SWEEP_HOST": "node2"})
    (start,) = lab.wait_for_starts(1)
    for key in ("worker", "pid"):
        os.kill(start[key], signal.SIGKILL)
    lab.touch("go")
    (claim,) = lab.directory.glob("runs/study/attempts/*.claim")
    os.utime(claim, (0, 0))
    lab.run(code=1)
    assert by(lab, "wait_for") == {"go": ("lost", 1)}
    lab.gen_sweep("rerun", "exp.py", "--state", "lost", "--resume", "--no-tmux")
    assert len(lab.starts()) == 2


def test_smoke_runs_each_task_once_and_touches_nothing_real(lab):
    settings = {
        "command": """sh -c 'echo "$*" >> seen; [ $2 != typo ]' sh""",
        "good_config": {"a": {"epoch": 500}},
        "smoke": {"epoch": 1},
        "on_finish": "touch notified",
    }
    lab.experiment(exclusive={"task": ["a", "b"], "seed": [1, 2]}, shuffle_seed=None, **settings)
    lab.gen_sweep("exp.py", "--smoke")
    seen = sorted((lab.directory / "seen").read_text().splitlines())
    assert seen == [f"--task {task} --seed 1 --epoch 1" for task in "ab"]
    assert lab.files() == ["exp.py", "probe.py", "runs", "seen"]
    assert not list(lab.directory.glob("runs/**/gen-sweep.json"))
    failed = lab.gen_sweep("run", "exp.py", "--smoke", "--set", "task=typo", code=1)
    assert "gen-sweep status runs/.smoke/" in failed.stderr
