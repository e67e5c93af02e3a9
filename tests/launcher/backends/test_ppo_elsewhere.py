"""A real PPO sweep, through to `report`: on hosts of which one is cut off, and under Slurm."""

import json
import os
from pathlib import Path

from support.lab import wait_until

PPO = {
    "command": "{python} -m gen_sweep.algorithms.ppo",
    "base": {"task": "CartPole-v1", "total_steps": 30_000, "eval_episodes": 3},
    "exclusive": {"seed": [1, 2]},
    "env": {"OMP_NUM_THREADS": 1},
}


def has_trained(folder):
    return any(path.stat().st_size for path in Path(folder).rglob("metrics.jsonl"))


def check_report(lab):
    row = json.loads(lab.gen_sweep("report", "exp.py", "--metric", "eval/return", "--json").stdout)
    assert row["n"] == 2
    assert row["mean"] > 100


def test_on_two_hosts(lab, fleet):
    _, b = fleet.add("a"), fleet.add("b")
    lab.experiment(**PPO)
    lab.gen_sweep("run", "exp.py", "--hosts", fleet.hosts_file(), "--sync")
    wait_until(lambda: has_trained(b.directory))
    b.cut_off()
    lab.gen_sweep("run", "exp.py", "--hosts", "a", "--hand-over", "b", "--wait")
    check_report(lab)


def test_under_slurm_with_a_requeue(lab, slurm):
    lab.experiment(**PPO, slurm={"gpus": 1})
    lab.gen_sweep("run", "exp.py", "--slurm")
    job = lab.jobs()[0]
    wait_until(lambda: has_trained(job["dir"]))
    slurm.call("scancel", "--batch", "--signal=USR1", job["slurm_job"])
    lab.gen_sweep("run", "exp.py", "--slurm", "--wait")
    assert [job["attempts"] for job in lab.jobs()] == [2, 1]
    assert "esum" in Path(job["dir"], "attempt-2.log").read_text()
    assert os.path.exists(f"{job['dir']}/checkpoint.pt")
    check_report(lab)
