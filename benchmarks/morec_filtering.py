"""Does the dynamics reward know good transitions from bad? The simulator is the judge.

python benchmarks/morec_filtering.py JOB_DIR HELD_OUT.hdf5 [--plot FILE.svg]

JOB_DIR is a finished MOREC job on HalfCheetah. Run this where the sweep ran.
"""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib import pyplot
from morec_job import Job, open_job
from scipy.stats import spearmanr

from gen_sweep.algorithms.common.buffers import Transitions
from gen_sweep.algorithms.common.environments import Array
from gen_sweep.algorithms.morec.data.files import read_file
from gen_sweep.algorithms.morec.rollouts import Simulator

STARTS, LENGTH = 300, 100
FEWEST_TO_PLOT = 10


def true_error(env: Any, steps: Transitions) -> Array:
    """The distance from each predicted state to where the simulator goes from that (s, a)."""
    joints = env.model.nq - 1
    reached = []
    for state, action in zip(steps.observation.double().numpy(), steps.action.numpy(), strict=True):
        env.set_state(np.concatenate([[0], state[:joints]]), state[joints:])
        reached.append(env.step(action)[0])
    return np.asarray(np.linalg.norm(np.stack(reached) - steps.next_observation.numpy(), axis=1))


def roll_out(job: Job, filtered: bool, threshold: float) -> list[Transitions]:
    torch.manual_seed(0)
    config = dataclasses.replace(
        job.config, rollout_length=LENGTH, terminal_dynamics_reward=threshold
    )
    simulator = Simulator(job.task, job.dynamics, job.reward if filtered else None, config)
    starts = job.data.sample(STARTS).observation
    return [step.transitions for step in simulator.rollouts(job.actor, starts)]


def score(job: Job, steps: Transitions) -> Array:
    return job.reward(steps.state_action, steps.delta.unsqueeze(1)).squeeze(1).numpy()


def measure(job: Job, held_out: Transitions) -> dict[str, list[Array]]:
    env = job.task.make_env().unwrapped
    env.reset(seed=0)
    threshold = job.config.terminal_dynamics_reward
    rollouts = {
        "unfiltered (MOPO)": roll_out(job, False, 0),
        "best candidate": roll_out(job, True, 0),
        "best candidate, early end (MOREC)": roll_out(job, True, threshold),
    }
    errors = {name: [true_error(env, s) for s in steps] for name, steps in rollouts.items()}

    print(f"the judge's own error on real steps: {true_error(env, held_out[:1000]).mean():.5f}")
    print(f"held-out real steps above {threshold}: {(score(job, held_out) > threshold).mean():.1%}")
    for name, steps in rollouts.items():
        error = np.concatenate(errors[name])
        correlation = spearmanr(score(job, Transitions.join(steps)), -error).statistic
        print(
            f"{name}: true error {error.mean():.2f}, length {len(error) / STARTS:.1f}, "
            f"rank correlation of reward and accuracy {correlation:.2f}"
        )
    return errors


def plot(errors: dict[str, list[Array]], path: Path) -> None:
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(6.5, 3.4), layout="constrained")
    for name, steps in errors.items():
        means = [step.mean() for step in steps if len(step) >= FEWEST_TO_PLOT]
        axes.plot(range(1, len(means) + 1), means, label=name)
    axes.set(xlabel="rollout step", ylabel="mean true one-step error", ylim=(0, None))
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job_dir", type=Path)
    parser.add_argument("held_out", type=Path, help="real data that the job has not seen")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    job = open_job(arguments.job_dir)
    errors = measure(job, read_file(arguments.held_out, job.task).transitions)
    if arguments.plot:
        plot(errors, arguments.plot)


if __name__ == "__main__":
    main()
