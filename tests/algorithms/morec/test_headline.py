"""The headline command, from recorded data in the published formats to the table."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.datasets import as_neorl, serving, write
from support.lab import REPOSITORY

from gen_sweep.algorithms.morec.data.recording import Recorder
from gen_sweep.algorithms.morec.data.tasks import PUBLISHED

SHARE = ["HalfCheetah-v3-H", "Walker2d-v3-M", "walker2d-medium-v2"]
SHORTER = """epoch=2 step_per_epoch=20 eval_episodes=1 rollout_batch_size=20 rollout_freq=10
    dynamics_max_epochs=1 dynamics_reward_iterations=2"""


def record(task, folder):
    recorder = Recorder(task, 1000, seed=0)
    recorder.fill(recorder.random_action)
    fields = ("observation", "action", "next_observation", "reward")
    arrays = {f"{name}s": getattr(recorder.transitions, name).numpy() for name in fields}
    arrays["terminals"] = recorder.transitions.terminal.numpy() != 0
    arrays["timeouts"] = np.arange(1000) == 999
    path = folder / task.url.rpartition("/")[2]
    write(path, as_neorl(arrays) if path.suffix == ".npz" else arrays)


@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_the_first_share_trains_in_tmux_and_gives_a_table(lab, on_gpu):
    for name in SHARE:
        record(PUBLISHED[name], lab.directory / "pretrained/d4rl_dataset/datasets")
    (lab.directory / "exp.py").write_text((REPOSITORY / "experiments/morec_mopo.py").read_text())
    for monitor in ("htop", "watch"):
        lab.program(monitor, "")
    if on_gpu:
        (lab.bin / "nvidia-smi").unlink()
        lab.env["PATH"] += f":{os.environ['PATH']}"
        lab.env["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
    else:
        lab.env["CUDA_VISIBLE_DEVICES"] = ""

    with serving(b"", status=404) as (mirror, asked):  # so that no job could reach a real host
        shorter = (f"--set={word}" for word in [*SHORTER.split(), f"dataset_mirror={mirror}"])
        lab.plan_and_load("-idx", "0", "-tn", "8", *shorter)
        jobs = lab.finish()
    assert not asked
    logs = [Path(job["log"]).read_text() for job in jobs]
    assert [job["state"] for job in jobs] == ["done"] * 3, logs
    rows = map(json.loads, lab.gen_sweep("report", "exp.py", "--json").stdout.splitlines())
    assert {row["task"]: row["n"] for row in rows if row["n"]} == dict.fromkeys(SHARE, 1)
    assert not any("could not be captured" in log for log in logs)
    for job in jobs:
        config = json.loads(Path(job["dir"], "config.json").read_text())
        assert (config["precision"], config["distill_dynamics_reward"]) == ("float32", False)
    if on_gpu:
        query = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
        cards = subprocess.check_output(query, text=True).replace(",", " ").split()
        assert all(str(job["gpu"]) in cards for job in jobs)
