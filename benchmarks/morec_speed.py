"""MOREC's speed and memory at the sizes of experiments/morec_mopo.py, beside its peers.

python benchmarks/morec_speed.py [--device cuda] [--kit CHECKOUT] [--only PART ...]

The data is random HalfCheetah steps and the models are barely trained, since speed does not depend
on their weights. No rollout ends early, which is the slowest case. One CPU thread is used.
"""

import argparse
import contextlib
import dataclasses
import importlib.util
import io
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from morec_job import open_job
from morec_peers import kit_update, plain_loop, stable_baselines_update

from gen_sweep.algorithms.common.devices import set_for_training
from gen_sweep.algorithms.common.stopping import StopRequest
from gen_sweep.algorithms.morec.config import MorecConfig, parse_flags
from gen_sweep.algorithms.morec.rollouts import Simulator
from gen_sweep.algorithms.morec.train import Training

FLAGS = """--task halfcheetah-medium-v2 --dataset {0}/data.hdf5 --output_dir {0}/job --auto_alpha
    --dynamics_max_epochs 1 --use_dynamics_reward --dynamics_reward_steps 1 --max_retain_num 400
    --resample_num_in_transition 2 --reward_infer_batch_num 4 --d_clip 1 --penalty_coef 0.5
    --terminal_dynamics_reward 0 --rollout_batch_size 2000 --rollout_length 100"""
APPROXIMATE = {"precision": "auto", "distill_dynamics_reward": True}
NEVER = StopRequest()


def seconds(work: Callable[[], object], times: int = 1, tf32: bool = False) -> float:
    """For one call. Without a GPU this is CPU time, which other work disturbs less."""
    on_gpu = torch.cuda.is_initialized()
    clock = time.perf_counter if on_gpu else time.process_time
    wait = torch.cuda.synchronize if on_gpu else lambda: None
    with set_for_training(1, tf32), contextlib.redirect_stderr(io.StringIO()) as said:
        wait()
        began = clock()
        for _ in range(times):
            work()
        wait()
    if "could not be captured" in said.getvalue():
        print(said.getvalue(), end="")
    return (clock() - began) / times


def start(config: MorecConfig, seeds: int = 1, **changes: Any) -> tuple[Training, bool]:
    """A pack, and whether it uses TF32."""
    with contextlib.redirect_stderr(io.StringIO()):
        config, trainer, models = open_job(dataclasses.replace(config, **changes))
    configs = [dataclasses.replace(config, seed=seed) for seed in range(seeds)]
    return Training(trainer, configs, [models] * seeds, []), trainer.tf32


def updates(config: MorecConfig, kit: Path | None) -> None:
    """Drawing a batch and updating: 2 x 256, batch 256, learned alpha."""

    def ours(seeds: int = 1, **changes: Any) -> tuple[Callable[[], object], bool]:
        mopo = {"use_dynamics_reward": False, "rollout_length": 5}
        training, tf32 = start(config, seeds, **mopo, **changes)
        for buffer in training.buffers:
            buffer.roll_out(0, NEVER)
        training.learner.begin(0)
        steps = itertools.count()
        return lambda: training.learner.update(next(steps)), tf32

    trainer = open_job(config).trainer
    peers = {}
    if importlib.util.find_spec("stable_baselines3"):
        env, device = trainer.task.make_env(), trainer.data.rows.device
        peers["Stable-Baselines3"] = stable_baselines_update(env, device), False
    if kit:
        peers["OfflineRL-Kit"] = kit_update(kit, trainer.data), False
    trials = {**peers, "default": ours(), "--precision auto": ours(precision="auto")}
    trials["a pack of 4"] = ours(4)
    if config.device != "cpu":
        trials |= {"--no_cuda_graphs": ours(cuda_graphs=False), "--compile": ours(compile=True)}
    rounds = [[seconds(work, 100, tf32) for work, tf32 in trials.values()] for _ in range(8)]
    times = dict(zip(trials, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))
    for name, took in times.items():
        ratios = "".join(f", {times[peer] / took:.2f} times {peer}'s" for peer in peers)
        print(f"updates, {name}: {1 / took:.0f} a second{ratios}")
    print(f"a pack's update takes {times['a pack of 4'] / times['default']:.2f} times one seed's")


def rounds(config: MorecConfig) -> None:
    training, _ = start(config)
    _, trainer, models = open_job(config)
    policy, score = training.agent.actor_of(0).explore, plain_loop(models.reward)
    peer = Simulator(trainer.task, models.dynamics, policy, score, config)
    starts = trainer.data.sample(config.rollout_batch_size).observation
    played = []
    plain = seconds(lambda: played.append(peer.play(starts)))
    print(f"round, plain loop: {plain:.2f} s for {len(played[0].transitions):,} steps")

    def timed(name: str, training: Training, tf32: bool, step: int) -> None:
        took = seconds(lambda: played.append(training.buffers[0].roll_out(step, NEVER)), 1, tf32)
        steps = len(played[-1].transitions)
        print(f"round, {name}: {took:.2f} s for {steps:,} steps, {plain / took:.1f} times as fast")

    timed("default", training, False, 0)
    training, tf32 = start(config, **APPROXIMATE)
    for step, name in enumerate(["approximate, the first", "approximate", "approximate"]):
        timed(name, training, tf32, step)


def whole_job(config: MorecConfig) -> None:
    """Epochs of rollouts, updates and an evaluation, after two that warm up."""

    def an_epoch(seeds: int) -> tuple[float, float]:
        (training, tf32), members = start(config, seeds), range(seeds)

        def train() -> None:
            end = training.step + config.step_per_epoch
            while training.step < end:
                training.advance(members, NEVER)
                training.checked_values()

        seconds(train, 2, tf32)
        return seconds(train, 3, tf32), seconds(lambda: training.evaluate(members), 3)

    for seeds in (1,) if config.device == "cpu" else (1, 4):
        training, evaluating = an_epoch(seeds)
        print(
            f"an epoch, pack of {seeds}: {training:.2f} s training and {evaluating:.2f} s "
            f"evaluating, so {config.epoch * (training + evaluating) / 3600:.1f} hours a job"
        )


def memory() -> None:
    """Run every stage briefly, with one snapshot, a full model buffer and a checkpoint."""
    rows, rng = 2_000_000, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        with h5py.File(f"{scratch}/data.hdf5", "w") as file:
            for key, width in {"observations": 17, "next_observations": 17, "actions": 6}.items():
                file[key] = rng.normal(size=(rows, width))
            file["rewards"] = rng.normal(size=rows)
            file["terminals"] = np.zeros(rows, bool)
            file["timeouts"] = np.arange(rows) % 1000 == 999
        flags = f"""{FLAGS.format(scratch)} --device cpu --rollout_freq 1 --epoch 1
            --step_per_epoch 6 --checkpoint_seconds 20 --max_retain_num 1"""
        command = [sys.executable, "-m", "gen_sweep.algorithms.morec", *flags.split()]
        # GNU time starts it, because a child's peak would start from this process's own.
        measure = ["/usr/bin/time", "--format=%M", f"--output={scratch}/peak"]
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([*measure, *command], env=env, check=True, capture_output=True)
        peak = int(Path(scratch, "peak").read_text()) / 2**20
    print(f"peak memory on {rows:,} transitions: {peak:.2f} GB")


def main() -> None:
    parts = ["updates", "rounds", "job", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--kit", type=Path, help="a checkout of yihaosun1124/OfflineRL-Kit")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        flags = f"{FLAGS.format(scratch)} --collect_random 20000 --device {arguments.device}"
        config = parse_flags(flags.split())
        if "updates" in arguments.only:
            updates(config, arguments.kit)
        if "rounds" in arguments.only:
            rounds(config)
        if "job" in arguments.only:
            whole_job(config)
    if "memory" in arguments.only:
        memory()


if __name__ == "__main__":
    main()
