"""No job is lost, a done job never runs again, and no job ever has two live attempts."""

import itertools
import json
import os
import resource
import signal
from pathlib import Path

import psutil
import pytest
from support.campaign import Campaign
from support.lab import is_running, wait_until
from support.training import read_metrics


@pytest.mark.parametrize(
    ("is_tuned", "is_staged"), list(itertools.product([False, True], repeat=2))
)
def test_a_short_campaign_of_random_faults(lab, is_tuned, is_staged):
    campaign = Campaign(lab, seed=is_tuned)
    while campaign.faults.total() < 30:
        campaign.play_round(80, is_tuned, is_staged=is_staged)


def test_the_same_under_slurm(lab, slurm):
    campaign = Campaign(lab, 0, slurm)
    campaign.play_round(25, is_tuned=False, on_slurm=True, is_staged=False)
    assert campaign.faults


@pytest.mark.parametrize("change", [{"boot": "an earlier one"}, {"start": 1}], ids=["boot", "pid"])
def test_after_a_reboot_a_stranger_with_the_old_pid_is_neither_trusted_nor_killed(lab, change):
    lab.experiment(name="stranger", base={"wait_for": "never"})
    lab.start("run", "exp.py", "--no-tmux")
    (stranger,) = lab.wait_for_starts(1)
    lab.experiment()
    lab.run()
    (child,) = wait_until(lambda: list(lab.directory.glob("runs/stranger/attempts/*.child")))
    (outcome,) = lab.directory.glob("runs/study/attempts/*.outcome")
    outcome.unlink()
    for path in (outcome.with_suffix(".claim"), outcome.with_suffix(".child")):
        path.write_text(
            json.dumps(json.loads(path.read_text()) | json.loads(child.read_text()) | change)
        )
    assert lab.states() == ["lost"]
    lab.run()
    assert is_running(stranger["pid"])


def test_a_full_disk_is_waited_out_and_nothing_runs_twice(lab):
    lab.experiment(base={"wait_for": "go", "say": "x"}, exclusive={"n": [1, 2]}, parallel=1)
    lab.gen_sweep("run", "exp.py")
    worker = lab.wait_for_starts(1)[0]["worker"]
    limits = resource.prlimit(worker, resource.RLIMIT_FSIZE)
    resource.prlimit(worker, resource.RLIMIT_FSIZE, (0, limits[1]))  # each write of its now fails
    lab.touch("go")
    wait_until(lambda: "Waiting for room" in lab.screen())
    resource.prlimit(worker, resource.RLIMIT_FSIZE, limits)
    assert [(job["state"], job["attempts"]) for job in lab.finish()] == [("done", 1)] * 2


def test_cut_off_and_foreign_files_lose_no_job_and_repeat_no_done_one(lab):
    lab.experiment(exclusive={"n": range(4)}, shuffle_seed=None)
    lab.run("--where", "n=0,1")
    lab.gen_sweep("exp.py")
    folder = lab.directory / "runs/study"
    first, second = sorted(folder.glob("plans/*.jsonl"))
    os.truncate(first, 30)
    os.truncate(second, second.stat().st_size - 30)
    os.truncate(next(folder.glob("attempts/*.claim")), 10)
    for part in ("", "plans", "attempts", "workers", "stops", "events"):
        (folder / part).mkdir(exist_ok=True)
        for name in (".DS_Store", "notes.json", "9-abc.jsonl", "abc.1.claim"):
            (folder / part / name).write_bytes(b"\xff[1")
    assert "is damaged" in lab.gen_sweep("status", "exp.py").stderr
    lab.run()
    assert sorted(start["arguments"][1] for start in lab.starts()) == ["0", "1", "2", "3"]


def test_a_worker_stays_small_while_its_job_prints_a_gigabyte(lab):
    lab.program("job", "head -c 1000000000 /dev/zero; touch printed; exec sleep 600")
    lab.experiment(command="job")
    launch = lab.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: "printed" in lab.files(), seconds=400)
    (worker,) = psutil.Process(launch.pid).children()
    peak_kb = Path(f"/proc/{worker.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    lab.gen_sweep("stop", "exp.py")
    log = Path(lab.jobs()[0]["log"])
    assert (log.stat().st_size, int(peak_kb) < 60_000) == (10**9, True)
    log.unlink()


def test_a_killed_ppo_job_resumes_and_logs_no_step_twice(lab):
    base = {"total_steps": 6000, "num_envs": 2, "rollout_steps": 100, "eval_episodes": 1}
    command = "{python} -m gen_sweep.algorithms.ppo --evaluations 1 --checkpoint_seconds 0.2"
    lab.experiment(command=command, base=base, retries=1, retry_backoff=0)
    launch = lab.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: list(lab.directory.glob("runs/study/*/checkpoint.pt")))
    os.kill(
        json.loads(next(lab.directory.glob("runs/study/attempts/*.child")).read_text())["pid"],
        signal.SIGKILL,
    )
    assert launch.wait() == 0
    (job,) = lab.jobs()
    assert "Resuming at step" in Path(job["log"]).read_text()
    assert [row["step"] for row in read_metrics(Path(job["dir"]))] == list(range(200, 6001, 200))
