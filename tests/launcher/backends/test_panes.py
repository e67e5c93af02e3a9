"""What happens in a pane, on a real tmux server."""

import re

from support.lab import is_running, wait_until
from support.values import AWKWARD


def press_ctrl_c(lab):
    lab.tmux("send-keys", "-t", lab.panes()[0], "C-c")


def test_every_job_runs_once_and_gets_its_value_byte_for_byte(lab):
    lab.experiment(exclusive={"value": AWKWARD})
    lab.plan_and_load()
    assert {job["state"] for job in lab.finish()} == {"done"}
    assert sorted(start["arguments"][1] for start in lab.starts()) == sorted(AWKWARD)
    assert "owned" not in lab.files()


def test_a_long_command_survives_a_slow_shell(lab):
    (lab.home / ".bash_profile").write_text("sleep 2\n")
    lab.experiment(base={"value": "x" * 5000})
    lab.plan_and_load()
    assert lab.wait_for_starts(1)[0]["arguments"] == ["--value", "x" * 5000]


def test_output_shows_live_and_in_colour(lab):
    lab.experiment(base={"say": "10%\r\x1b[31m90%\x1b[0m", "wait_for": "go"})
    lab.plan_and_load()
    wait_until(lambda: re.search(r"\x1b\[31m(\x1b\[\d+m)*90%", lab.screen("-e")))
    assert "10%" not in lab.screen()
    assert lab.states() == ["running"]


def test_a_failure_is_announced_and_the_queue_goes_on(lab):
    lab.experiment(exclusive={"exit": [1, 0]}, parallel=1, shuffle_seed=None)
    lab.plan_and_load()
    wait_until(lambda: "This worker's jobs: 1 done, 1 failed." in lab.screen())
    assert "exit code 1" in lab.screen()


def test_a_job_that_reads_stdin_or_enters_pdb_blocks_nothing(lab):
    modes = {"read_stdin": [True, False, False], "debugger": [False, True, False]}
    lab.experiment(aligned=modes, parallel=1, shuffle_seed=None)
    lab.plan_and_load()
    assert [job["state"] for job in lab.finish()] == ["done", "failed", "done"]


def test_ctrl_c_stops_one_job_and_keeps_the_queue(lab):
    lab.experiment(exclusive={"wait_for": ["go", None]}, parallel=1, shuffle_seed=None)
    lab.plan_and_load()
    lab.wait_for_starts(1)
    press_ctrl_c(lab)
    assert [job["state"] for job in lab.finish()] == ["stopped", "done"]


def test_more_ctrl_c_stops_the_worker_and_kills_a_stubborn_job(lab):
    base = {"wait_for": "go", "ignore_sigterm": True}
    lab.experiment(base=base, exclusive={"n": [1, 2]}, parallel=1)
    lab.plan_and_load()
    lab.wait_for_starts(1)
    wait_until(lambda: press_ctrl_c(lab) or "Worker stopped" in lab.screen())
    assert [(job["state"], job["exit_code"]) for job in lab.jobs()] == [
        ("stopped", 137),
        ("pending", None),
    ]


def test_closing_the_session_lets_the_job_save_and_leaves_no_orphan(lab):
    lab.experiment(base={"wait_for": "go", "exit_on_sigterm": 143})
    lab.plan_and_load()
    (start,) = lab.wait_for_starts(1)
    lab.tmux("kill-session")
    (job,) = lab.finish()
    assert (job["state"], job["exit_code"]) == ("stopped", 143)
    assert not is_running(start["pid"])
