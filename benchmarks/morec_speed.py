"""MOREC's speed and memory, on one thread, beside its peers.

python benchmarks/morec_speed.py JOB_DIR [--bfloat16]

JOB_DIR is a finished MOREC job on HalfCheetah. Run this where the sweep ran.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import stable_baselines3
import torch
from morec_job import Job, open_job
from stable_baselines3.common.logger import Logger
from torch import Tensor

from gen_sweep.algorithms.common.buffers import Transitions
from gen_sweep.algorithms.morec.config import SACSettings
from gen_sweep.algorithms.morec.model.distillation import DistilledReward
from gen_sweep.algorithms.morec.model.reward import DynamicsReward, reward_of_logits
from gen_sweep.algorithms.morec.rollouts import Scorer, Simulator
from gen_sweep.algorithms.morec.sac import SAC

UPDATES = 200
# As in experiments/morec_mopo.py: 40 snapshots and 10 candidates.
SWEEP_SETTINGS = {
    "max_retain_num": 400,
    "ensemble_choosing_interval": 10,
    "resample_num_in_transition": 2,
    "reward_infer_batch_num": 4,
    "rollout_batch_size": 2000,
    "rollout_length": 100,
    "reward_use_type": "select_elite",
}


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def sac_updates(job: Job, bfloat16: bool) -> None:
    """Sampling and updating only: 2 x 256, batch 256, learned alpha. Neither steps the task."""
    peer = stable_baselines3.SAC(
        "MlpPolicy", job.task.make_env(), learning_starts=10**6, device="cpu"
    )
    peer.set_logger(Logger(None, []))
    peer.learn(2000)
    trials: dict[str, Callable[[], object]] = {
        "Stable-Baselines3": lambda: peer.train(UPDATES, 256)
    }

    def ours(settings: SACSettings) -> Callable[[], object]:
        agent = SAC(job.task.make_env(), settings, torch.device("cpu"))
        return lambda: [
            agent.update(Transitions.join([job.data.sample(12), job.data.sample(244)]))
            for _ in range(UPDATES)
        ]

    trials["float32"] = ours(SACSettings(auto_alpha=True))
    if bfloat16:
        trials["bfloat16"] = ours(SACSettings(auto_alpha=True, precision="bfloat16"))
    rounds = [[UPDATES / seconds(trial) for trial in trials.values()] for _ in range(5)]
    rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, rate in zip(trials, rates, strict=True):
        print(f"SAC, {name}: {rate:.0f} updates a second ({rate / rates[0]:.2f}x)")


def plain_loop(reward: DynamicsReward, d_clip: float) -> Scorer:
    """One snapshot after another, each on all of a step's candidates."""
    layers = reward.snapshots.linears

    def logits(snapshot: int, x: Tensor) -> Tensor:
        for layer in layers:
            x = torch.addmm(layer.bias[snapshot], x, layer.weight[snapshot])
            x = x if layer is layers[-1] else x.relu_()
        return x[:, 0]

    def score(state_action: Tensor, deltas: Tensor) -> Tensor:
        x = reward.features.of_candidates(state_action, deltas).flatten(end_dim=1)
        each = torch.stack([logits(snapshot, x) for snapshot in range(len(reward.levels))])
        return reward_of_logits(each, reward.levels, 1, d_clip).view(deltas.shape[:2])

    return score


def rollout_rounds(job: Job, scorers: dict[str, Scorer]) -> None:
    def play(score: Scorer) -> Transitions:
        starts = job.data.sample(job.config.rollout_batch_size).observation
        steps = Simulator(job.task, job.dynamics, score, job.config).rollouts(job.actor, starts)
        played = Transitions.join([step.transitions for step in steps])
        if isinstance(score, DistilledReward):
            score.refit()
        return played

    student = DistilledReward(job.reward, candidates=10)
    print(f"the student's first round, scored exactly: {seconds(lambda: play(student)):.0f} s")
    peer = plain_loop(job.reward, job.config.d_clip)
    peer_rate = None
    for name, score in {"plain loop": peer, **scorers, "distilled": student}.items():
        torch.manual_seed(0)
        began = time.process_time()
        played = play(score)
        took = time.process_time() - began
        peer_rate = peer_rate or len(played) / took
        print(
            f"round, {name}: {took:.1f} s for {len(played):,} steps "
            f"({len(played) / took / peer_rate:.1f}x a step); {agreement(job, played, score, peer)}"
        )


@torch.no_grad()
def agreement(job: Job, played: Transitions, score: Scorer, peer: Scorer) -> str:
    state_action = played.sample(4000).state_action
    deltas = job.dynamics.sample_elites(state_action, 2)[0].flatten(1, 2)[..., :-1]
    exact = peer(state_action, deltas)
    picked = score(state_action, deltas).argmax(dim=1, keepdim=True)
    regret = exact.amax(dim=1) - exact.gather(1, picked)[:, 0]
    blind = (exact.amax(dim=1) - exact.mean(dim=1)).mean()
    return (
        f"same candidate {(regret == 0).float().mean():.1%}, "
        f"reward given up {regret.mean():.4f} (a blind pick: {blind:.3f})"
    )


def memory() -> None:
    """Every stage at the sweep's sizes, briefly, with a full model buffer and a checkpoint."""
    rows, rng = 2_000_000, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        with h5py.File(f"{scratch}/data.hdf5", "w") as file:
            for key, width in {"observations": 17, "next_observations": 17, "actions": 6}.items():
                file[key] = rng.normal(size=(rows, width))
            file["rewards"] = rng.normal(size=rows)
            file["terminals"] = np.zeros(rows, bool)
            file["timeouts"] = np.arange(rows) % 1000 == 999
        flags = f"""--task halfcheetah-medium-expert-v2 --dataset {scratch}/data.hdf5
            --output_dir {scratch}/job --dynamics_max_epochs 1 --use_dynamics_reward
            --dynamics_reward_steps 1 --max_retain_num 400 --ensemble_choosing_interval 400
            --resample_num_in_transition 2 --reward_infer_batch_num 4 --terminal_dynamics_reward 0
            --rollout_batch_size 2000 --rollout_length 100 --rollout_freq 1
            --epoch 1 --step_per_epoch 6 --checkpoint_seconds 20"""
        command = [sys.executable, "-m", "gen_sweep.algorithms.morec", *flags.split()]
        # GNU time starts it, because a child's peak would start from this process's own.
        measure = ["/usr/bin/time", "--format=%M", f"--output={scratch}/peak"]
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([*measure, *command], env=env, check=True, capture_output=True)
        peak = int(Path(scratch, "peak").read_text()) / 2**20
    print(f"peak memory on {rows:,} transitions: {peak:.2f} GB")


def main() -> None:
    parts = ["sac", "rollouts", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job_dir", type=Path)
    parser.add_argument("--bfloat16", action="store_true", help="needs AMX or AVX512-BF16")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    job = open_job(arguments.job_dir, **SWEEP_SETTINGS)
    if "sac" in arguments.only:
        sac_updates(job, arguments.bfloat16)
    if "rollouts" in arguments.only:
        scorers: dict[str, Scorer] = {"float32": job.reward}
        if arguments.bfloat16:
            halved = open_job(arguments.job_dir, **SWEEP_SETTINGS, precision="bfloat16")
            scorers["bfloat16"] = halved.reward
        rollout_rounds(job, scorers)
    if "memory" in arguments.only:
        memory()


if __name__ == "__main__":
    main()
